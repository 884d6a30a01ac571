"""The one way that rows go through a learner.

The driver converts each block of rows once, holds back the rows that are bad on their face, and
hands the rest to the learner in steps. The steps depend on the rows alone, never on the clock.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import attrs
import numpy as np

from omdkit.data.feed import Feed
from omdkit.data.inputs import as_input
from omdkit.data.labels import as_label
from omdkit.data.rows import Input, Name, Reading
from omdkit.data.schema import Schema
from omdkit.data.staging import Stages
from omdkit.engine.locks import fork_safe_lock
from omdkit.errors import CompositionError, DataError, brief, warn_of_data
from omdkit.models.classes import Classes
from omdkit.models.learner import LEARNERS, SCORE_ONLY, Front, Lesson, never
from omdkit.models.screening import Block
from omdkit.models.steps import STEP_SCORES, Step
from omdkit.protocols import limits
from omdkit.spec.blueprint import Blueprint
from omdkit.storage.archive import FORMAT, Snapshot
from omdkit.storage.schema import export_schema, import_schema


class Driver:
    def __init__(self, blueprint: Blueprint, engine: str | None) -> None:
        self.blueprint, self.wanted_engine = blueprint, engine
        stages = Stages(blueprint.features, blueprint.categorical)
        most_columns = limits.HASHED_COLUMNS if blueprint.hash_bits else blueprint.max_names
        views = [Stages(own, blueprint.categorical) for own in blueprint.stage_sets]
        schema = Schema(blueprint.reading, stages, most_columns, views if len(views) > 1 else ())
        self.front = Front(schema, Classes.blank(blueprint))
        self.learner = LEARNERS[type(blueprint)](blueprint, self.front, engine)
        self.lock = fork_safe_lock()
        self._class_weights = dict(blueprint.class_weight or ())
        self.is_frozen = False

    def shortcut(self) -> Callable[..., Any]:
        run, by_class = self.learner.shortcut(), self._class_weights

        def weighted(x: Any, y: Any, weight: Any, *more: Any) -> Any:
            if type(weight) not in (float, int):
                return None
            return run(x, y, weight * by_class.get(as_label(y), 1.0), *more)  # type: ignore[arg-type]

        if self.is_frozen:
            return lambda x, y, *more: run(x, y, *more) if y is SCORE_ONLY else None
        return weighted if by_class else run

    def prepare(self, X: Any, date_orders: Mapping[Name, str]) -> dict[Reading, Input]:
        """Convert and stage rows ahead of their turn. It needs no lock, and changes no result."""
        schema, heads = self.front.schema, len(self.front.classes.heads)
        with suppress(Exception):  # it comes again in its turn, with the place
            given = as_input(X, schema.reading)
            given = attrs.evolve(given, blocks=list(given.blocks), date_orders=date_orders)
            for rows in given.blocks:
                if rows.cells and not rows.problems and rows.matrix.rows * heads <= STEP_SCORES:
                    schema.read_ahead(rows, given)
            return {schema.reading: given}
        return {}

    def check_not_frozen(self) -> None:
        if self.is_frozen:
            raise CompositionError(
                "a frozen model learns nothing more; go on with the model that it was made from"
            )

    @contextmanager
    def whole(self) -> Iterator[Front]:
        """The model to itself, with nothing left half done by an interrupt."""
        with self.lock:
            self.front.journal.mend()
            yield self.front

    def score(self, feed: Feed, skip_bad: bool, cuts: Sequence[int] = ()) -> Iterator[Step]:
        """A bad row raises once the rows before it have been given. Steps also end at `cuts`."""
        return self._steps(feed, False, skip_bad, cuts, never)

    def learn(
        self,
        feed: Feed,
        skip_bad: bool,
        cuts: Sequence[int] = (),
        should_stop: Callable[[int], bool] = never,
    ) -> Iterator[Step]:
        """As `score`. `should_stop` is told several times a second how far the feed has got."""
        self.check_not_frozen()
        waiting: list[Step] = []
        refusal = None
        try:
            for step in self._steps(feed, True, skip_bad, cuts, should_stop):
                waiting.append(step)
                # Until a second label comes, the sign of a binary model's scores is a guess.
                if step.stop in cuts or not (step.classes.task == "binary" and step.classes.room):
                    yield from (attrs.evolve(own, classes=step.classes) for own in waiting)
                    waiting.clear()
        except DataError as error:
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
            with self.whole() as front:
                front.schema.remark_on(given)
            for rows in given.blocks:
                block = Block(feed, given, rows, at, targets, skip_bad)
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
        self, block: Block, start: int, stop: int, should_stop: Callable[[int], bool]
    ) -> Step:
        schema, classes = self.front.schema, self.front.classes
        stop = min(stop, start + STEP_SCORES // len(classes.heads))
        stop = min(stop, block.start + schema.stages.stop(block.rows, start - block.start))
        piece = block.piece(start, stop, classes)
        if piece.targets:
            news, count = schema.preview(piece.rows, piece.targets.loop_weights)
            piece = piece.first(count)
        if (rows := schema.read(piece.rows, block.given)).problems:
            good = start + np.flatnonzero(~piece.is_bad)
            block.mark({int(good[i]): problem for i, problem in rows.problems.items()})
            return Step(start, start, [], 0, None, None, {}, classes)
        after = classes.with_labels(list(piece.firsts))
        heads = after.heads if piece.targets or block.feed.arrivals else classes.shown
        scores = np.empty((len(heads), rows.matrix.rows))
        if arrivals := block.feed.arrivals:
            arrivals = arrivals.take(start + np.flatnonzero(~piece.is_bad))
            arrivals.add_heads(heads, classes.heads)
        if piece.targets:
            targets = piece.targets.scaled(self._class_weights)
            lesson = Lesson(
                rows,
                targets,
                after,
                piece.firsts,
                scores,
                lambda n: should_stop(start + n),
                arrivals,
            )
            before = classes, self.learner.rounds
            self.front.journal.append(partial(self._catch_up, lesson, block.given, news, *before))
            try:
                done, problem = self.learner.learn(lesson)
            finally:
                self.front.journal.mend()
            if piece.firsts and not self.front.classes.room:
                self.remark_on_class_weights()
        else:
            done, problem = self.learner.score(rows, heads, scores, arrivals)

        by_head = dict(zip(heads, scores[:, :done], strict=True))
        for label, first in piece.firsts.items() if classes.task == "multiclass" else ():
            by_head[label][: first + 1] = -math.inf
        piece = piece.first(done)
        stop = start + piece.is_bad.size
        if problem:
            block.refuse(stop, problem)
        errors = [block.error(start + i, classes) for i in np.flatnonzero(piece.is_bad).tolist()]
        absent, rows = block.rows.absent if stop == block.stop else 0, rows.take(slice(0, done))
        return Step(start, stop, errors, absent, rows, piece.targets, by_head, self.front.classes)

    def remark_on_class_weights(self) -> None:
        labels = self.front.classes.labels
        for label in (label for label in self._class_weights if label not in labels):
            known = ", ".join(map(brief, labels[:10]))
            warn_of_data(f"the class weight of {label!r} does nothing: the classes are {known}")

    def _catch_up(
        self, lesson: Lesson, given: Input, news: list[Any], classes: Classes, rounds: int
    ) -> None:
        """Bring the front in step with as many rows as the learner has taken."""
        if learned := self.learner.rounds - rounds:
            weights = lesson.targets.loop_weights
            last = np.flatnonzero(weights)[learned - 1] if weights.size else learned - 1
            new = [label for label, first in lesson.firsts.items() if first <= last]
            self.front.classes = classes.with_labels(new)
            self.front.schema.keep(given, {name: own for row, name, own in news if row <= last})

    def snapshot(self) -> Snapshot:
        with self.whole():
            return self._with_front(self.learner.snapshot(), self.is_frozen)

    def steady(self) -> tuple[Mapping[str, Any], Snapshot]:
        """The arguments and the snapshot of the frozen model."""
        with self.whole():
            arguments, own = self.learner.steady(self.blueprint.arguments())
            return arguments, self._with_front(own, True)

    def _with_front(self, own: Snapshot, is_frozen: bool) -> Snapshot:
        header = {
            "format": FORMAT,
            "engine": self.wanted_engine,
            **export_schema(self.front.schema),
            "classes": list(self.front.classes.labels),
            "learners": list(self.front.classes.heads),
            **({"frozen": True} if is_frozen else {}),
        }
        return Snapshot(header | own.header, own.arrays)

    def restore(self, snapshot: Snapshot) -> None:
        header, front = snapshot.header, self.front
        self.is_frozen = bool(header.get("frozen"))
        import_schema(front.schema, header)
        labels, heads = tuple(header["classes"]), tuple(header["learners"])
        if not front.classes.can_become(labels, heads):
            raise ValueError("its classes do not match its learners")
        front.classes = Classes(front.classes.task, labels, heads)
        self.learner.restore(snapshot)
