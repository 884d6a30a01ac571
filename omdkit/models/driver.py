"""The one way that rows go through a learner.

The driver converts each block of rows once, holds back the rows that are bad on their face, and
hands the rest to the learner in steps. The steps depend on the rows alone, never on the clock.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import attrs
import numpy as np

from omdkit.data.feed import Feed
from omdkit.data.labels import Label
from omdkit.data.rows import Input, Rows
from omdkit.data.schema import Schema
from omdkit.data.targets import Targets
from omdkit.engine.locks import fork_safe_lock
from omdkit.errors import Problem, RowError
from omdkit.models.classes import Classes
from omdkit.models.learner import LEARNERS, Front, Lesson
from omdkit.models.steps import STEP_SCORES, Step, screen
from omdkit.spec.blueprint import Blueprint
from omdkit.storage.archive import Snapshot, stored_count

# After the learner refuses a row, steps start small and grow, so that little work is thrown away.
_RESTART, _GROWTH = 16, 4


def _never(rows_done: int) -> bool:
    return False


class Driver:
    def __init__(self, blueprint: Blueprint, engine: str | None) -> None:
        self.blueprint, self.wanted_engine = blueprint, engine
        self.front = Front(Schema(blueprint.reading), Classes.blank(blueprint))
        self.learner = LEARNERS[type(blueprint)](blueprint, self.front, engine)
        self.lock = fork_safe_lock()

    @contextmanager
    def whole(self) -> Iterator[Front]:
        """The model to itself, with nothing left half done by an interrupt."""
        with self.lock:
            self.front.journal.mend()
            yield self.front

    def score(self, feed: Feed, skip_bad: bool, cuts: Sequence[int] = ()) -> Iterator[Step]:
        """A bad row raises once the rows before it have been given. Steps also end at `cuts`."""
        return self._steps(feed, False, skip_bad, cuts, _never)

    def learn(
        self,
        feed: Feed,
        skip_bad: bool,
        cuts: Sequence[int] = (),
        should_stop: Callable[[int], bool] = _never,
    ) -> Iterator[Step]:
        """As `score`. `should_stop` is told several times a second how far the feed has got."""
        waiting: list[Step] = []
        refusal = None
        try:
            for step in self._steps(feed, True, skip_bad, cuts, should_stop):
                waiting.append(step)
                # Until a second label comes, the sign of a binary model's scores is a guess.
                if step.stop in cuts or not (step.classes.task == "binary" and step.classes.room):
                    yield from (attrs.evolve(own, classes=step.classes) for own in waiting)
                    waiting.clear()
        except RowError as error:
            refusal = error
        yield from (attrs.evolve(own, classes=waiting[-1].classes) for own in waiting)
        if refusal:
            raise refusal

    def _steps(
        self,
        feed: Feed,
        learning: bool,
        skip_bad: bool,
        cuts: Sequence[int],
        should_stop: Callable[[int], bool],
    ) -> Iterator[Step]:
        with feed.named_in_errors():
            given, at = feed.input(self.front.schema.reading), 0
            targets = feed.targets(given.count, self.blueprint.loss) if learning else None
            for rows in given.blocks:
                block = _Block(feed, given, rows, at, targets, skip_bad)
                while at < block.stop:
                    later = cuts[bisect_right(cuts, at) :]
                    with self.whole() as front:
                        front.schema.check(given)
                        step = self._step(block, at, later[0] if later else block.stop, should_stop)
                    if step.stop > at:
                        yield step
                    if should_stop(at := step.stop):
                        return

    def _step(
        self, block: "_Block", start: int, stop: int, should_stop: Callable[[int], bool]
    ) -> Step:
        classes = self.front.classes
        stop = min(stop, block.stop, start + min(block.pace, STEP_SCORES // len(classes.heads)))
        bad = block.is_bad[start - block.start : stop - block.start]
        firsts: dict[Label, int] = {}
        if targets := block.targets and block.targets.take(slice(start, stop)):
            bad, firsts = screen(targets, classes, bad)
        skipped = np.flatnonzero(bad)
        if skipped.size and not block.skip_bad:
            if bad[0]:
                raise block.error(start, classes)
            bad, skipped = bad[: skipped[0]], skipped[:0]
        good = np.flatnonzero(~bad) if skipped.size else slice(0, bad.size)
        rows, targets = block.take(start, good), targets and targets.take(good)

        if targets:
            firsts = {
                c: i - int(skipped.searchsorted(i)) for c, i in firsts.items() if i < bad.size
            }
            after = classes.with_labels(list(firsts))
            heads, scores = after.heads, np.empty((len(after.heads), rows.matrix.rows))
            lesson = Lesson(rows, targets, after, firsts, scores, lambda n: should_stop(start + n))
            done, problem = self._teach(lesson, block.given)
        else:
            heads, scores = classes.shown, np.empty((len(classes.shown), rows.matrix.rows))
            done, problem = self.learner.score(rows, heads, scores)
        by_head = dict(zip(heads, scores[:, :done], strict=True))
        for label, first in firsts.items() if classes.task == "multiclass" else ():
            by_head[label][: first + 1] = -math.inf

        count, block.pace = bad.size, min(block.pace * _GROWTH, STEP_SCORES)
        if done < rows.matrix.rows:
            count = int(np.flatnonzero(~bad)[done])
            rows, targets = rows.take(slice(0, done)), targets and targets.take(slice(done))
            if problem:
                block.refuse(start + count, problem)
        errors = [block.error(start + i, classes) for i in skipped[skipped < count].tolist()]
        absent = block.rows.absent if start + count == block.stop else 0
        return Step(
            start, start + count, errors, absent, rows, targets, by_head, self.front.classes
        )

    def _teach(self, lesson: Lesson, given: Input) -> tuple[int, Problem | None]:
        front = self.front
        before = front.classes, self.learner.rounds
        front.journal.append(partial(self._catch_up, lesson, given, *before))
        try:
            return self.learner.learn(lesson)
        finally:
            front.journal.mend()

    def _catch_up(self, lesson: Lesson, given: Input, classes: Classes, rounds: int) -> None:
        """Bring the front in step with as many rows as the learner has taken."""
        if learned := self.learner.rounds - rounds:
            weights = lesson.targets.loop_weights
            last = np.flatnonzero(weights)[learned - 1] if weights.size else learned - 1
            new = [label for label, first in lesson.firsts.items() if first <= last]
            self.front.classes = classes.with_labels(new)
            self.front.schema.keep(given)

    def snapshot(self) -> Snapshot:
        with self.whole() as front:
            own = self.learner.snapshot()
            header = {
                "engine": self.wanted_engine,
                "named": front.schema.named,
                "input_width": front.schema.input_width,
                "table": front.schema.table,
                "classes": list(front.classes.labels),
                "learners": list(front.classes.heads),
            }
        return Snapshot(header | own.header, own.arrays)

    def restore(self, snapshot: Snapshot) -> None:
        header, front = snapshot.header, self.front
        front.schema.named = None if header["named"] is None else bool(header["named"])
        front.schema.input_width = stored_count(header, "input_width", 2**63)
        front.schema.table = header["table"]
        labels, heads = tuple(header["classes"]), tuple(header["learners"])
        if not front.classes.can_become(labels, heads):
            raise ValueError("its classes do not match its learners")
        front.classes = Classes(front.classes.task, labels, heads)
        self.learner.restore(snapshot)


class _Block:
    """A block of a feed, and what is known to be wrong with its rows. They count as in the feed."""

    def __init__(
        self,
        feed: Feed,
        given: Input,
        rows: Rows,
        start: int,
        targets: Targets | None,
        skip_bad: bool,
    ) -> None:
        self.feed, self.given, self.rows, self.targets = feed, given, rows, targets
        self.start, self.stop, self.skip_bad = start, start + rows.matrix.rows, skip_bad
        self.pace, self._is_scanned = STEP_SCORES, False
        self.is_bad = np.zeros(rows.matrix.rows, np.bool_)
        self._problems: dict[int, Problem] = {}
        self._mark({**rows.problems, **feed.unreadable(start, rows.matrix.rows)})

    def _mark(self, problems: Mapping[int, Problem]) -> None:
        self._problems.update((i, why) for i, why in problems.items() if not self.is_bad[i])
        self.is_bad[list(problems)] = True

    def take(self, start: int, rows: Any) -> Rows:
        first = start - self.start
        is_slice = isinstance(rows, slice)
        return self.rows.take(slice(first, first + rows.stop) if is_slice else first + rows)

    def refuse(self, row: int, problem: Problem) -> None:
        """The loops find NaN and infinity in passing. Once there is one, all are looked for."""
        if not self._is_scanned:
            self._mark(self.rows.not_finite())
        self._mark({row - self.start: problem})
        self.pace, self._is_scanned = _RESTART, True

    def error(self, row: int, classes: Classes) -> RowError:
        if not (problem := self._problems.get(row - self.start)):
            assert self.targets is not None
            label = Problem("label", classes.refusal(self.targets.y.values[row]))
            problem = self.targets.weight_problem(row) or label
        return self.feed.error(row, problem)
