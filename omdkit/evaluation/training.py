"""A model learning from a file's batches, with the figures that a summary needs."""

from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from omdkit.data.batch import Batch
from omdkit.data.feed import Feed
from omdkit.data.rows import Rows
from omdkit.evaluation.advice import LabelOrder
from omdkit.evaluation.metrics import ConstantPredictor, Meter, Tally
from omdkit.models.model import Model, driver_of
from omdkit.models.steps import Step

_EXAMPLES = 3
_SAMPLE_ROWS, _SAMPLE_ENTRIES = 1000, 2**20


@attrs.define
class Record:
    """What has happened so far."""

    model: Tally = attrs.Factory(Tally)
    constant: Tally = attrs.Factory(Tally)
    missing: int = 0
    skipped: int = 0
    examples: list[str] = attrs.Factory(list)
    """The first few skipped rows, with their causes."""
    order: LabelOrder = attrs.Factory(LabelOrder)
    sample: list[Rows] = attrs.Factory(list)
    """The first rows that were learned."""

    def keep_sample(self, rows: Rows) -> None:
        room = _SAMPLE_ROWS - sum(own.matrix.rows for own in self.sample)
        entries = _SAMPLE_ENTRIES - sum(own.matrix.values.size for own in self.sample)
        if room := min(room, int(np.searchsorted(rows.matrix.indptr, entries)), rows.matrix.rows):
            self.sample.append(rows.take(np.arange(room)))

    def count(self, step: Step) -> None:
        self.missing += step.absent
        self.skipped += len(step.skipped)
        self.examples += map(str, step.skipped[: _EXAMPLES - len(self.examples)])

    def absorb(self, other: "Record") -> None:
        self.model.absorb(other.model)
        self.constant.absorb(other.constant)
        self.order.absorb(other.order)
        self.sample = self.sample or other.sample
        self.missing += other.missing
        self.skipped += other.skipped
        self.examples = (self.examples + other.examples)[:_EXAMPLES]


class Training:
    def __init__(self, model: Model, skip_bad: bool) -> None:
        self.model, self.record = model, Record()
        self.last_place: str | None = None
        """The last row that was dealt with."""
        self._driver, self._skip_bad = driver_of(model), skip_bad
        self._meter = Meter(self._driver.blueprint)
        self._constant = ConstantPredictor(self._driver.blueprint.task)

    def steps(self, batch: Batch, **options: Any) -> Iterator[Step]:
        """`Driver.learn`, with each step accounted for before it is given."""
        for step in self._driver.learn(Feed.of(batch), self._skip_bad, **options):
            self.record.count(step)
            self.last_place = batch.place(step.stop - 1)
            if step.rows and (truth := step.targets) and truth.weights.size:
                self.record.keep_sample(step.rows)
                self.record.model.add(self._meter(step.classes, step.scores, truth), truth.weights)
                if self._driver.blueprint.loss.default_label is None:
                    self.record.constant.add(self._constant(truth), truth.weights)
                    self.record.order.add(truth.y, step.classes.task)
            yield step
