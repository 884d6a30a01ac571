"""The learner that is one composition: a memory for each head, and an engine to run them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from omdkit.data.arrivals import Arrivals
from omdkit.data.features import Features, Placed
from omdkit.data.rows import Name, Rows
from omdkit.data.staging import key_of
from omdkit.engine.compiled import CompiledEngine
from omdkit.engine.inspection import inspect_ahead
from omdkit.engine.loop import CAREFUL, REHEARSE
from omdkit.engine.matrix import NO_ENTRIES, NO_INDICES, Job, Status
from omdkit.engine.memory import Memory
from omdkit.engine.program import Step
from omdkit.engine.reference import ReferenceEngine, begin_round
from omdkit.engine.runner import Engine, run
from omdkit.errors import CompositionError, SpecError, brief, suggest
from omdkit.models.classes import Head
from omdkit.models.columns import export_features, import_features, problem_at
from omdkit.models.learner import LEARNERS, Front, Learner, Lesson, Reach
from omdkit.models.member_row import MemberRow, Places
from omdkit.models.one_row import FINISHED, Holder, OneRow
from omdkit.models.pace import Pace
from omdkit.models.turns import Turns
from omdkit.protocols.state import Array
from omdkit.spec.composition import Composition
from omdkit.spec.explanation import explain
from omdkit.storage.archive import Snapshot, grouped, stored_count
from omdkit.storage.state import export_memory, import_memory

ENGINES = ("compiled", "reference")


class Single(Learner, Holder):
    def __init__(self, composition: Composition, front: Front, engine: object) -> None:
        self.composition, self.front = composition, front
        self.runner = choose_engine(composition, engine)
        layout, bits = self.runner.layout, composition.hash_bits
        if bits and 1 << bits > layout.max_features:
            most = layout.max_features.bit_length() - 1
            raise CompositionError(f"a full matrix takes at most {most}", ("hash_bits",))
        by_position, is_fixed = layout.preset_features > 0, composition.parts.fixed_width
        self.features = Features(layout.max_features, is_fixed, by_position, composition.max_names)
        self.memories = {head: Memory(layout) for head in front.classes.heads}
        """Replaced, never changed, when the heads do."""
        self._pace, self._view = Pace(), key_of(composition.features)

    @property
    def engine(self) -> str:
        return self.runner.name

    @property
    def first(self) -> Memory:
        return next(iter(self.memories.values()))

    @property
    def rounds(self) -> int:
        return self.first.rounds

    @property
    def slots(self) -> int:
        return self.features.width + self.composition.parts.intercept

    @property
    def names(self) -> Sequence[Name]:
        return self.features.names

    def describe(self) -> str:
        return explain(self.composition, self.engine)

    def shortcut(self) -> Callable[[Any, Any, Any], Any]:
        return OneRow(self, self.front).run

    def member_row(self, places: Places) -> MemberRow | None:
        runner = self.runner
        is_native = isinstance(runner, CompiledEngine) and runner.loop(places.width is not None)
        return _SingleRow(self, places) if is_native else None

    def _place(self, rows: Rows, learned: Array) -> Placed:
        """Also falls back to the reference engine if machine code turns out not to run here."""
        placed, runner = self.features.place(rows, learned > 0), self.runner
        dense = rows.matrix.dense
        if isinstance(runner, CompiledEngine) and runner.is_native and not runner.loop(dense):
            runner = ReferenceEngine(runner.parts)
            memories = {
                head: import_memory(runner, export_memory(own), own.rounds, own.width)
                for head, own in self.memories.items()
            }
            vars(self).update(runner=runner, memories=memories)
        return placed

    def score(
        self,
        rows: Rows,
        heads: Sequence[Head],
        scores: Array,
        arrivals: Arrivals | None,
        offsets: Array | None = None,
    ) -> Reach:
        rows = rows.views.get(self._view, rows)
        matrix = self._place(rows, NO_ENTRIES).matrix
        done, status = matrix.rows, Status.DONE
        for head, own in zip(heads, scores, strict=True):
            job = Job(matrix, NO_ENTRIES, NO_ENTRIES, own)
            done, fault = run(self.runner, self.memories[head], job, 0, done, self.front.journal)
            matrix, status = job.matrix, fault or status
        return done, problem_at(rows, done, status, self.runner.parts, self.features)

    def learn(self, lesson: Lesson) -> Reach:
        rows, heads = lesson.rows.views.get(self._view, lesson.rows), lesson.classes.heads
        journal, weights = self.front.journal, lesson.targets.loop_weights
        offsets = np.empty((len(heads), 0)) if lesson.offsets is None else lesson.offsets
        placed = self._place(rows, lesson.targets.weights if rows.names else NO_ENTRIES)
        journal.append(keep_names := partial(self._keep_names, placed, self.rounds))
        verdicts = NO_INDICES if rows.names else inspect_ahead(placed.matrix)
        jobs = {
            head: Job(placed.matrix, lesson.labels(head), weights, own, offset, verdicts)
            for head, own, offset in zip(heads, lesson.scores, offsets, strict=True)
        }
        done, status, end = 0, Status.DONE, placed.filled_at or rows.matrix.rows
        while done < end and not status and not (done and lesson.should_stop(done)):
            start, stop = done, min(done + self._pace.begin(), end)
            if len(heads) == 1 and self.runner.is_native and not lesson.firsts:
                done, status = run(self.runner, self.first, jobs[heads[0]], start, stop, journal)
            else:
                done, status = self._learn_together(
                    Turns(self.runner, lesson, jobs, journal), start, stop
                )
            self._pace.end(done - start, len(heads))
        keep_names()
        return done, problem_at(rows, done, status, self.runner.parts, self.features)

    def _learn_together(self, turns: Turns, start: int, stop: int) -> tuple[int, Status]:
        """If one head refuses a row, all go back and learn the rows before it."""
        journal, status = self.front.journal, Status.DONE
        mark = len(journal)
        while start < stop:
            journal.append(partial(setattr, self, "memories", self.memories))
            stop, fault = turns.learn(memories := dict(self.memories), start, stop)
            if not fault:
                self.memories = {head: memories[head] for head in turns.jobs if head in memories}
                journal.commit(mark)
                break
            status = fault
            journal.mend(mark)
        return stop, status

    def _keep_names(self, placed: Placed, rounds: int) -> None:
        if self.rounds > rounds:
            self.features.keep(placed, self.first.width - self.composition.parts.intercept)

    def weights(self, head: Head) -> Array:
        """w at t + 1 with no row in view. The intercept comes first."""
        if not self.slots:
            return np.empty(0)
        (memory := self.memories[head]).reserve(self.slots)
        with np.errstate(all="ignore"):
            # Adding 0 turns the −0 that a threshold can leave into 0.
            return begin_round(self.composition.parts, memory, np.zeros(self.slots))[1] + 0.0

    def snapshot(self) -> Snapshot:
        header = {"rounds": self.rounds, "slots": self.first.width}
        arrays = {
            f"{k}/{name}": array
            for k, head in enumerate(self.front.classes.heads)
            for name, array in export_memory(self.memories[head]).items()
        }
        return Snapshot(header | export_features(self.features), arrays)

    def restore(self, snapshot: Snapshot) -> None:
        import_features(self.features, snapshot.header, self.front.schema)
        rounds = stored_count(snapshot.header, "rounds", 2**53)
        slots = stored_count(snapshot.header, "slots", self.slots)
        groups = grouped(snapshot.arrays)
        self.memories = {
            head: import_memory(self.runner, groups[str(k)], rounds, slots)
            for k, head in enumerate(self.front.classes.heads)
        }


LEARNERS[Composition] = Single


class _SingleRow(MemberRow):
    def __init__(self, learner: Single, places: Places) -> None:
        super().__init__(learner.features, learner._view, places)
        engine, blank = learner.runner, Memory(learner.runner.layout)
        assert isinstance(engine, CompiledEngine)
        self._learner, self._intercept = learner, engine.parts.intercept
        self.calls = []
        for k in range(len(places.heads)):
            label, score, offset = (
                own[k : k + 1] for own in (places.labels, places.scores, places.offsets)
            )
            job = Job(self._matrix, label, places.weight, score, offset)
            self.calls += filter(None, [engine.prepare(blank, job, brief=True)])

    def _make_room(self, width: int) -> None:
        for head, call in zip(self._places.heads, self.calls, strict=True):
            (memory := self._learner.memories[head]).reserve(width + self._intercept)
            call.block[call.at["buffer"]], call.block[call.at["columns"]] = memory.address, width

    def steps(self, learns: bool) -> list[Step]:
        mode = "mode", CAREFUL if learns else REHEARSE
        return [Step(call, FINISHED, mode) for call in self.calls]


def choose_engine(composition: Composition, wanted: object) -> Engine:
    if wanted is not None and wanted not in ENGINES:
        raise SpecError(f"cannot be {brief(wanted)}. {suggest(wanted, ENGINES)}", ("engine",))
    why = composition.parts.why_not_compiled()
    if why and wanted == "compiled":
        raise CompositionError(
            f"the compiled engine cannot run this, because {why}; "
            "leave `engine` out to run on the reference engine"
        )
    kind = ReferenceEngine if why or wanted == "reference" else CompiledEngine
    return kind(composition.parts)
