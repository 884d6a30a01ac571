"""The learner that is a composition over a stage that learns."""

from collections.abc import Sequence
from functools import partial

import attrs
import numpy as np

from omdkit.data.arrivals import Arrivals
from omdkit.data.features import Features, Placed
from omdkit.data.rows import Name, Rows
from omdkit.data.staging import key_of
from omdkit.engine import staged_loop
from omdkit.engine.matrix import NO_ENTRIES, Matrix, Status
from omdkit.engine.memory import Memory
from omdkit.engine.program import Step, when_set
from omdkit.engine.staged import Heads, StagedEngine, StagedJob
from omdkit.errors import CompositionError
from omdkit.models.classes import REST, Head
from omdkit.models.columns import export_features, import_features, problem_at
from omdkit.models.learner import LEARNERS, Front, Learner, Lesson, Reach
from omdkit.models.member_row import MemberRow, Places
from omdkit.models.one_row import FINISHED
from omdkit.models.pace import Pace
from omdkit.models.single import choose_engine
from omdkit.protocols import limits
from omdkit.protocols.learning_stage import FIRST_FEATURE
from omdkit.protocols.parts import has_link
from omdkit.protocols.state import Array
from omdkit.protocols.traits import Trait
from omdkit.spec.explanation import explain_staged
from omdkit.spec.staged import StagedComposition
from omdkit.storage.archive import Snapshot, grouped, stored_count
from omdkit.storage.state import export_memory, export_stage, import_memory, import_stage


@attrs.frozen(eq=False)
class _State:
    """Replaced in one step when the heads change, or when the stage starts afresh."""

    stage: Memory
    """Its counts are those of the rows learned, and of the columns that they had."""
    heads: dict[Head, Memory]


class Staged(Learner):
    adds_offsets = True

    def __init__(self, blueprint: StagedComposition, front: Front, engine: object) -> None:
        self._blueprint, self._front, self._pace = blueprint, front, Pace()
        runner, stage = choose_engine(blueprint.composition, engine), blueprint.stage
        if stage.width > (most := runner.layout.max_features):
            raise CompositionError(
                f"{stage.name} makes up to {stage.width:,} features, and "
                f"{runner.parts.reg.name} takes {most:,}; use a diagonal regularizer",
                ("features",),
            )
        self._runner = StagedEngine(stage, runner, _kind_of_scores(blueprint))
        self._features = Features(limits.FEATURES, False, True, blueprint.max_names)
        self._state, self._view = self._blank(front.classes.heads), key_of(blueprint.features)

    def _blank(self, heads: Sequence[Head]) -> _State:
        layout = self._runner.engine.layout
        return _State(Memory(self._runner.layout), {head: Memory(layout) for head in heads})

    @property
    def engine(self) -> str:
        return self._runner.engine.name

    @property
    def rounds(self) -> int:
        return self._state.stage.rounds

    @property
    def names(self) -> Sequence[Name]:
        return self._features.names

    def describe(self) -> str:
        return explain_staged(self._blueprint, self.engine)

    def score(
        self,
        rows: Rows,
        heads: Sequence[Head],
        scores: Array,
        arrivals: Arrivals | None,
        offsets: Array | None = None,
    ) -> Reach:
        rows = rows.views.get(self._view, rows)
        matrix = self._features.place(rows, NO_ENTRIES > 0).matrix
        job = _job(matrix, NO_ENTRIES, np.zeros(matrix.rows), len(heads), offsets)
        done, status = 0, Status.DONE
        while done < matrix.rows and not status:
            done, status = self._run(job, heads, done, matrix.rows)
        scores[:] = job.scores
        return done, problem_at(rows, done, status, self._runner.engine.parts, self._features)

    def learn(self, lesson: Lesson) -> Reach:
        rows, heads = lesson.rows.views.get(self._view, lesson.rows), lesson.classes.heads
        journal, weights = self._front.journal, lesson.targets.weights
        placed = self._features.place(rows, weights > 0)
        labels = np.array([lesson.labels(head) for head in heads])
        job = _job(placed.matrix, labels, weights, len(heads), lesson.offsets)
        births = {row: label for label, row in lesson.firsts.items()}
        done, status, end = 0, Status.DONE, placed.filled_at or rows.matrix.rows
        while done < end and not status and not (done and lesson.should_stop(done)):
            start, mark = done, len(journal)
            journal.append(partial(self._catch_up, placed, self._state, self.rounds))
            if start in births:
                self._add_head(births[start], heads)
            later = [row + (row == start) for row in births if row >= start]
            stop = min(start + self._pace.begin(), end, *later)
            journal.append(
                partial(np.copyto, lesson.scores[:, start:stop], job.scores[:, start:stop])
            )
            done, status = self._run(job, heads, start, stop, start in births)
            self._pace.end(done - start, len(heads))
            journal.mend(mark)
        return done, problem_at(rows, done, status, self._runner.engine.parts, self._features)

    def _add_head(self, new: Head, heads: Sequence[Head]) -> None:
        memories = dict(self._state.heads)
        if new in heads and new not in memories:
            memories[new] = memories[REST].copy()
        kept = {head: memories[head] for head in heads if head in memories}
        self._state = _State(self._state.stage, kept)

    def _run(
        self, job: StagedJob, heads: Sequence[Head], start: int, stop: int, is_birth: bool = False
    ) -> tuple[int, Status]:
        taking_part, journal = self._taking_part(heads, is_birth), self._front.journal
        return self._runner.run(self._state.stage, taking_part, job, start, stop, journal)

    def _taking_part(self, heads: Sequence[Head], is_birth: bool = False) -> Heads:
        """The row that brings a class is scored as it was before, so that class is no rival yet."""
        memories, lines = self._state.heads, {head: k for k, head in enumerate(heads)}
        is_binary = self._blueprint.task == "binary"
        return Heads(
            list(memories.values()),
            np.array([lines.get(head, -1) for head in memories], np.int64),
            first_rival=int(self._blueprint.task == "multiclass" and REST in memories),
            last_rival=len(memories) - is_birth,
            # Until a second label comes, the sign of a binary model's scores is a guess.
            grows=not (is_binary and REST in memories),
        )

    def member_row(self, places: Places) -> MemberRow | None:
        return _StagedRow(self, places) if self._runner.is_native else None

    def _catch_up(self, placed: Placed, before: _State, rounds: int) -> None:
        """Keep the names of the rows that were learned, and start afresh if the stage asks."""
        if self.rounds == rounds:
            self._state = before
            return
        self._features.keep(placed, self._state.stage.width)
        self._start_afresh_if_stale()

    def _start_afresh_if_stale(self) -> None:
        memory = self._state.stage
        if memory.state("host").is_stale:
            fresh = self._blank(list(self._state.heads))
            fresh.stage.set_counts(memory.rounds, memory.width)
            for name in staged_loop.FIELDS.keys() - {"is_stale"}:
                setattr(fresh.stage.state("host"), name, getattr(memory.state("host"), name))
            self._state = fresh

    def snapshot(self) -> Snapshot:
        stage, memories = (
            self._state.stage,
            [self._state.heads[h] for h in self._front.classes.heads],
        )
        header = {"rounds": stage.rounds, "used": stage.width}
        arrays = {f"stage/{name}": array for name, array in export_stage(stage).items()}
        for k, memory in enumerate(memories):
            arrays[f"{k}/counts"] = np.array([memory.rounds, memory.width], np.int64)
            arrays |= {f"{k}/{name}": array for name, array in export_memory(memory).items()}
        return Snapshot(header | export_features(self._features), arrays)

    def restore(self, snapshot: Snapshot) -> None:
        header, groups, runner = snapshot.header, grouped(snapshot.arrays), self._runner
        import_features(self._features, header, self._front.schema)
        stage = import_stage(runner.layout, groups["stage"])
        used = stored_count(header, "used", self._features.width)
        stage.set_counts(stored_count(header, "rounds", 2**53), used)
        is_sound = runner.stage.is_sound(stage.state("stage"), FIRST_FEATURE + used)
        if stage.state("host").is_stale or not is_sound:
            raise ValueError(f"{runner.stage.name} cannot have this state")
        memories = {}
        for k, head in enumerate(self._front.classes.heads):
            counts = dict(zip(("rounds", "slots"), groups[str(k)]["counts"].tolist(), strict=True))
            rounds = stored_count(counts, "rounds", stage.rounds)
            slots = stored_count(counts, "slots", runner.stage.width + 1)
            memories[head] = import_memory(runner.engine, groups[str(k)], rounds, slots)
        self._state = _State(stage, memories)


LEARNERS[StagedComposition] = Staged


class _StagedRow(MemberRow):
    def __init__(self, learner: Staged, places: Places) -> None:
        super().__init__(learner._features, learner._view, places)
        self._learner, self._room = learner, 0
        self._state: _State | None = None

    def _make_room(self, width: int) -> None:
        learner, places = self._learner, self._places
        addresses = [memory.address for memory in learner._state.heads.values()]
        if self._state is learner._state and width <= self._room and addresses == self._heads_at:
            return
        self._state, self._room = None, places.width or 2 * width
        matrix = attrs.evolve(self._matrix, columns=self._room)
        job = StagedJob(matrix, places.labels, places.weight, places.scores, places.offsets)
        heads = learner._taking_part(places.heads)
        call, self._inner = learner._runner.prepare(learner._state.stage, heads, job)
        self._heads_at: list[int] = [memory.address for memory in heads.memories]
        self.calls, self._state = [call], learner._state

    def steps(self, learns: bool) -> list[Step]:
        return [Step(self.calls[0], FINISHED, ("rehearses", int(not learns)))]

    def last_steps(self) -> list[Step]:
        memory = self._learner._state.stage
        flag = memory.array(memory.layout.places["host"]["is_stale"], 0).reshape(1)
        return [when_set(flag, self._learner._start_afresh_if_stale)]


def _job(
    matrix: Matrix, labels: Array, weights: Array, heads: int, offsets: Array | None
) -> StagedJob:
    below = NO_ENTRIES if offsets is None else np.ascontiguousarray(offsets)
    return StagedJob(
        matrix, labels, np.ascontiguousarray(weights), np.zeros((heads, matrix.rows)), below
    )


def _kind_of_scores(blueprint: StagedComposition) -> int:
    if blueprint.task == "regression":
        return staged_loop.LINKED if has_link(blueprint.loss) else staged_loop.AMOUNTS
    is_shared_out = blueprint.task == "multiclass" and Trait.LOG_LOSS in blueprint.loss.provides
    return staged_loop.SHARED_OUT if is_shared_out else staged_loop.FREE
