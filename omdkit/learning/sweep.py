"""One call's rows, taken through the engine in order."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import attrs
import numpy as np
from numpy.typing import NDArray

from omdkit.data.features import Placed
from omdkit.data.inputs import as_input
from omdkit.data.labels import Label
from omdkit.data.rows import Rows
from omdkit.engine.matrix import NO_ENTRIES, Job, Status
from omdkit.engine.runner import run, run_together
from omdkit.errors import RowError
from omdkit.learning.faults import row_problem
from omdkit.learning.heads import REST, Heads
from omdkit.learning.learner import Learner
from omdkit.learning.targets import Targets
from omdkit.state import Array

OnBad: TypeAlias = Callable[[int, str], None] | None
"""Told the row and the cause of each row that is skipped. None stops at the first."""


def score(learner: Learner, X: Any, on_bad: OnBad = None) -> Array:
    given, heads = as_input(X, learner.reading), learner.heads
    if given.count:
        learner.features.check(given)
    scores = np.empty((len(heads.shown), given.count))
    result: Array = scores.T if heads.task == "multiclass" else scores[0]
    offset = 0
    for rows in given.blocks:
        count, bad = rows.matrix.rows, dict(rows.problems)
        matrix = learner.features.place(rows, np.zeros(count, np.bool_)).matrix
        for own, positive in zip(scores, heads.shown, strict=True):
            job, i = Job(matrix, NO_ENTRIES, NO_ENTRIES, own[offset : offset + count]), 0
            while i < count:
                i, status = run(learner.engine, heads.memories[positive], job, i, count)
                if status:
                    bad.setdefault(i, row_problem(learner, rows, i, status))
                    i = i + 1 if on_bad else count
            matrix = job.matrix
        for i, cause in sorted(bad.items()):
            if on_bad is None:
                raise RowError(offset + i, cause, result[: offset + i].copy())
            result[offset + i] = math.nan
            on_bad(offset + i, cause)
        offset += count
    return result


class Sweep:
    """Test, then train, on each row."""

    def __init__(self, learner: Learner, X: Any, y: Any, weight: Any, on_bad: OnBad) -> None:
        self._learner, self._on_bad = learner, on_bad
        self._given = given = as_input(X, learner.reading)
        self._targets = Targets(learner.composition, given.count, y, weight)
        self._scores = {key: np.empty(given.count) for key in learner.heads.memories}
        self._labels: dict[tuple[Label | None, bool], Array] = {}
        self._skipped: list[int] = []

    def run(self) -> Array:
        if self._given.count:
            self._learner.features.check(self._given)
        offset = 0
        for rows in self._given.blocks:
            self._learn_block(rows, slice(offset, offset + rows.matrix.rows))
            offset += rows.matrix.rows
        return self._result(offset)

    def _result(self, count: int) -> Array:
        heads = self._learner.heads
        shown = [self._scores[key][:count] for key in heads.shown]
        scores = (
            np.reshape(shown, (len(shown), count)).T if heads.task == "multiclass" else shown[0]
        )
        scores[self._skipped] = math.nan
        return scores

    def _learn_block(self, rows: Rows, span: slice) -> None:
        learner, targets, count = self._learner, self._targets, rows.matrix.rows
        weights, usable = targets.weights[span], targets.usable(learner.heads, span)
        if rows.problems:
            weights = weights.copy() if weights.size else np.ones(count)
            weights[list(rows.problems)], usable[list(rows.problems)] = math.nan, False
        placed = learner.features.place(rows, usable)
        start, arrival, self._labels = 0, -1, {}
        while start < count:
            if arrival < start:
                arrival = self._next_arrival(span, usable, start)
            heads, stop = learner.heads, min(start + learner.pace.rows, arrival)
            if start == arrival:
                heads, stop = heads.with_class(targets.label(span.start + start)), start + 1
            placed, start, status = self._learn_stretch(heads, placed, span, weights, start, stop)
            if status:
                self._refuse(rows, span.start, start, status)
                start += 1
                named = placed.matrix.row(start - 1)[0] >= learner.features.width
                if usable[start - 1] and placed.new_names and named.any():
                    usable[:start] = False  # its names must not keep the columns meant for them
                    placed = learner.features.place(rows, usable)

    def _next_arrival(self, span: slice, usable: NDArray[np.bool_], start: int) -> int:
        """The next row that brings a new class, or the block's end."""
        rest = slice(span.start + start, span.stop)
        strangers = self._targets.strangers(self._learner.heads, rest)
        if strangers is None or not (strangers := strangers & usable[start:]).any():
            return usable.size
        return start + int(strangers.argmax())

    def _learn_stretch(
        self, heads: Heads, placed: Placed, span: slice, weights: Array, start: int, stop: int
    ) -> tuple[Placed, int, Status]:
        learner = self._learner
        new = [key for key in heads.memories if key not in learner.heads.memories]
        for key in new:
            self._scores[key] = np.empty(self._given.count)
            self._scores[key][: span.start + start] = self._scores[REST][: span.start + start]
        jobs = [
            Job(placed.matrix, self._signs(heads, key, span), weights, self._scores[key][span])
            for key in heads.memories
        ]
        memories, rounds = list(heads.memories.values()), heads.first.rounds
        finish = learner.pace.start()
        try:
            end, status = run_together(learner.engine, memories, jobs, start, stop)
        finally:  # even if interrupted, names and classes stay in step with the state
            if heads.first.rounds > rounds:
                learner.heads = heads
                used = heads.first.width - learner.composition.parts.intercept
                learner.features.keep(self._given.form, self._given.width, placed, used)
        finish(end - start)
        if heads.task == "multiclass":
            for key in new:
                self._scores[key][: span.start + end] = -math.inf
        return attrs.evolve(placed, matrix=jobs[0].matrix), end, status

    def _signs(self, heads: Heads, key: Label | None, span: slice) -> Array:
        # Unknown labels turn from negative to bad when the last class arrives.
        if (key, heads.has_room) not in self._labels:
            self._labels[key, heads.has_room] = self._targets.for_learner(heads, key, span)
        return self._labels[key, heads.has_room]

    def _refuse(self, rows: Rows, offset: int, i: int, status: Status) -> None:
        if i in rows.problems:
            cause = rows.problems[i]
        elif status is Status.BAD_TARGET:
            cause = self._targets.problem(self._learner.heads, offset + i)
        else:
            cause = row_problem(self._learner, rows, i, status)
        if self._on_bad is None:
            raise RowError(offset + i, cause, self._result(offset + i).copy())
        self._skipped.append(offset + i)
        self._on_bad(offset + i, cause)
