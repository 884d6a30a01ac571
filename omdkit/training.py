"""A model learning from a file's batches, with the figures that a summary needs."""

import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from omdkit.data.files.batch import Batch
from omdkit.data.inputs import as_shared_input
from omdkit.data.rows import Input
from omdkit.errors import DataError, RowError
from omdkit.learning.targets import labels_for
from omdkit.metrics import ConstantPredictor, Meter, Tally, Truth
from omdkit.model import Model
from omdkit.state import Array

_EXAMPLES = 3


@attrs.define
class Record:
    """What has happened so far."""

    model: Tally = attrs.Factory(Tally)
    constant: Tally = attrs.Factory(Tally)
    missing: int = 0
    skipped: int = 0
    examples: list[str] = attrs.Factory(list)
    """The first few skipped rows, with their causes."""

    def skip(self, error: RowError) -> None:
        self.skipped += 1
        self.examples += [str(error)][: _EXAMPLES - len(self.examples)]

    def absorb(self, other: "Record") -> None:
        self.model.absorb(other.model)
        self.constant.absorb(other.constant)
        self.missing += other.missing
        self.skipped += other.skipped
        self.examples = (self.examples + other.examples)[:_EXAMPLES]


def marked_weights(batch: Batch) -> Any:
    """The batch's weights, with NaN at unreadable rows, so that no model learns them."""
    if not batch._problems:
        return batch.weight
    weights = np.ones(len(batch)) if batch.weight is None else batch.weight.astype(np.float64)
    weights[list(batch._problems)] = math.nan
    return weights


def batch_input(model: Model, batch: Batch) -> Input:
    try:
        given = as_shared_input(batch._data, model._learner.reading)
        model._learner.features.check(given)
    except DataError as error:
        raise DataError(f"{batch.source}: {error}") from None
    return given


class Training:
    def __init__(
        self, model: Model, skip_bad: bool, on_scores: Callable[[Array], None] | None = None
    ) -> None:
        self.model, self.record = model, Record()
        self.last_place: str | None = None
        """The last row that was dealt with."""
        self._skip_bad, self._on_scores = skip_bad, on_scores
        self._composition = model._learner.composition
        self._meter = Meter(self._composition)
        self._constant = ConstantPredictor(self._composition.task)

    def learn(self, batch: Batch) -> None:
        """A bad row raises with its file and line, once the rows before it are accounted for."""
        given, skipped = batch_input(self.model, batch), []
        truth = Truth.of(
            labels_for(self._composition, batch.y, len(batch)), batch.weight, len(batch)
        )

        def skip(row: int, cause: str) -> None:
            self.record.skip(batch._error(row, cause))
            skipped.append(row)

        try:
            scores = self.model._learn(
                given, truth.y, marked_weights(batch), skip if self._skip_bad else None
            )
        except RowError as error:
            self._account(batch, truth, error.scores, [])
            raise batch._error(error.row, error.cause) from None
        self.record.missing += sum(rows.absent for rows in given.blocks)
        self._account(batch, truth, scores, skipped)

    def _account(self, batch: Batch, truth: Truth, scores: Array, skipped: list[int]) -> None:
        if not len(scores):
            return
        self.last_place, learned = batch._place(len(scores) - 1), scores
        if skipped or len(scores) < len(batch):
            rows = np.delete(np.arange(len(scores)), skipped)
            learned, truth = scores[rows], truth.at(rows)
        if len(learned):
            values = self._meter(self.model._learner.heads, learned, truth)
            self.record.model.add(values, truth.weights)
            if self._composition.parts.rule.loss.default_label is None:
                self.record.constant.add(self._constant(truth), truth.weights)
        if self._on_scores:
            self._on_scores(scores)
