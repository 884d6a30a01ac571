"""Runs `staged_loop` over a stage's memory and each head's, as machine code where it can."""

from collections.abc import Sequence
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from omdkit.engine import staged_loop
from omdkit.engine.assembly import has_kernels
from omdkit.engine.compiled import CompiledEngine, Interpreted
from omdkit.engine.journal import Journal
from omdkit.engine.loop import STATUS_BITS
from omdkit.engine.matrix import Job, Matrix, Mode, Status
from omdkit.engine.memory import Checkpoint, Layout, Memory
from omdkit.engine.native.calls import Call, Native
from omdkit.engine.native.fingerprint import shape_of
from omdkit.engine.native.loader import native
from omdkit.engine.runner import Engine, protect, run
from omdkit.errors import PluginError
from omdkit.protocols.learning_stage import FIRST_FEATURE, LearningStage
from omdkit.protocols.state import Array

_FIRST_ROOM = 1024
STAGE_KERNELS = ("expand", "learn")


@attrs.frozen(eq=False)
class StagedJob:
    """`labels`, `scores` and any `offsets` are contiguous, with a line for each head."""

    matrix: Matrix
    labels: Array
    weights: Array
    scores: Array
    offsets: Array


@attrs.frozen(eq=False)
class Heads:
    """The memories that rows go through. The rest is as in `staged_loop.Arguments`."""

    memories: Sequence[Memory]
    lines: NDArray[np.int64]
    first_rival: int
    last_rival: int
    grows: bool


class StagedEngine:
    def __init__(self, stage: LearningStage, engine: Engine, kind: int) -> None:
        self.stage, self.engine, self._kind = stage, engine, kind
        self.layout = Layout({"host": staged_loop.FIELDS, "stage": stage.fields}, False)
        self._loss, self._x = engine.parts.rule.loss, np.zeros(FIRST_FEATURE)
        room = stage.most_entries
        self._row = Matrix(1, 0, np.zeros(room), np.zeros(2, np.int64), np.zeros(room, np.uint32))
        self._round = np.zeros(staged_loop.SCORE + 1)

    @cached_property
    def _shapes(self) -> list[Any]:
        return [shape_of(self.stage), shape_of(self._loss)]

    @cached_property
    def _numbers(self) -> Array:
        return np.array([n for shape in self._shapes for n in shape.numbers], np.float64)

    @cached_property
    def _code(self) -> Native | None:
        engine, shapes, layout, empty = self.engine, self._shapes, self.layout, np.empty(0)
        is_compiled = isinstance(engine, CompiledEngine) and engine.loop(False)
        if not (is_compiled and has_kernels(self.stage, STAGE_KERNELS)):
            return None
        heads = Heads([], np.empty(0, np.int64), 0, 0, False)
        job = StagedJob(Matrix(0, 0, empty), empty, empty, empty, empty)
        return native(
            staged_loop.stage_rows,
            self._arguments(self._numbers, empty, heads.lines, heads, job),
            f"the stage {self.stage.name}",
            shapes,
            layout.key,
            lambda jit: jit.staged_loop_bindings(shapes, layout),
        )

    def run(
        self, memory: Memory, heads: Heads, job: StagedJob, start: int, stop: int, journal: Journal
    ) -> tuple[int, Status]:
        """Rows from `start`, up to `stop` or a bad one. It may end sooner, with no status."""
        self._reserve(max(job.matrix.columns, memory.width))
        if self._code is None:
            return self._run_plainly(memory, heads, job, start, stop, journal)
        room = _FIRST_ROOM
        while True:
            loop, call = self._loop_for(heads.memories, room)
            arguments = self._arguments(self._numbers, memory.buffer, loop, heads, job)
            start, status = _parted(Call(self._code, arguments).result(start=start, stop=stop))
            if status == staged_loop.NEEDS_ROOM:
                if call.arguments.columns >= self.stage.width:
                    raise PluginError(f"{self.stage.name} made a feature beyond its `width`")
                room = 2 * call.arguments.columns
            elif status is not Status.EXTREME:
                return start, status
            else:
                return self._run_plainly(memory, heads, job, start, start + 1, journal)

    def _reserve(self, columns: int) -> None:
        if self._x.size < (size := FIRST_FEATURE + columns):
            self._x = np.zeros(max(size, 2 * self._x.size))

    @property
    def is_native(self) -> bool:
        return self._code is not None

    def prepare(self, memory: Memory, heads: Heads, job: StagedJob) -> tuple[Call, Call]:
        """For row after row, up to the job's width: the call, and one that must outlive it."""
        assert self._code is not None
        self._reserve(job.matrix.columns)
        loop, inner = self._loop_for(heads.memories, self.stage.width)
        arguments = self._arguments(self._numbers, memory.buffer, loop, heads, job)
        held = np.empty(job.matrix.values.size, np.int64)
        return Call(self._code, arguments._replace(held=held), brief=True), inner

    def _job(self, columns: int) -> Job:
        """The loop's one row."""
        least = self.stage.width if self.engine.parts.fixed_width else 0
        row = attrs.evolve(self._row, columns=max(columns, least), distinct=True, min_width=least)
        label, weight, offset, score = self._round[:, None]
        return Job(row, label, weight, score, offset)

    def _loop_for(self, memories: Sequence[Memory], room: int) -> tuple[NDArray[np.int64], Call]:
        """What `call_loop` takes, and the call that has to outlive it."""
        assert isinstance(self.engine, CompiledEngine)
        first = int(self.engine.parts.intercept)
        job = self._job(min(max(room, memories[0].capacity - first), self.stage.width))
        for own in memories:
            own.reserve(job.matrix.columns + first)
        call = self.engine.prepare(memories[0], job)
        assert call is not None
        places = call.at["buffer"], call.at["mode"]
        return np.array([*call.addresses, *places, *(own.address for own in memories)]), call

    def _run_plainly(
        self, memory: Memory, heads: Heads, job: StagedJob, start: int, stop: int, journal: Journal
    ) -> tuple[int, Status]:
        """Python can be interrupted inside a row, so the journal gets the way back."""
        mark, engine = len(journal), self.engine
        journal.append(partial(self._x.fill, 0.0))
        if job.weights[start:stop].any():
            journal.append(Checkpoint(memory, slice(0)).restore)
            for own in heads.memories:
                own.reserve(self.stage.width + engine.parts.intercept)
                journal.append(Checkpoint(own, slice(None)).restore)

        def loop(head: int, mode: int) -> int:
            made = self._row.indices[: self._row.indptr[1]]
            row, before = self._job(int(made.max(initial=0)) + 1), len(journal)
            if mode == Mode.REHEARSE and row.weights[0]:
                protect(engine, [heads.memories[head]], row.matrix.take(slice(0, 1)), journal)
            status = run(engine, heads.memories[head], row, 0, 1, journal)[1]
            journal.mend(before)
            return status

        parts = SimpleNamespace(stage=self.stage, loss=self._loss)
        arguments = self._arguments(parts, Interpreted(memory), loop, heads, job)
        with np.errstate(all="ignore"):
            code = staged_loop.stage_rows(arguments._replace(start=start, stop=stop))
        journal.commit(mark)
        return _parted(code)

    def _arguments(
        self, parameters: Any, buffer: Any, loop: Any, heads: Heads, job: StagedJob
    ) -> staged_loop.Arguments:
        matrix, row = job.matrix, self._row
        longest = matrix.columns if matrix.dense else np.diff(matrix.indptr).max(initial=0)
        own, slopes, curvatures = np.empty((3, heads.lines.size))
        return staged_loop.Arguments(
            parameters=parameters,
            buffer=buffer,
            loop=loop,
            made_indptr=row.indptr,
            made=row.indices,
            made_values=row.values,
            round=self._round,
            x=self._x,
            held=np.empty(longest, np.int64),
            own=own,
            slopes=slopes,
            curvatures=curvatures,
            lines=heads.lines,
            columns=matrix.columns,
            indptr=matrix.indptr,
            indices=matrix.indices,
            values=matrix.values,
            labels=job.labels.ravel(),
            weights=job.weights,
            scores=job.scores.ravel(),
            offsets=job.offsets.ravel(),
            kind=self._kind,
            first_rival=heads.first_rival,
            last_rival=heads.last_rival,
            grows=int(heads.grows),
        )


def _parted(code: int) -> tuple[int, Status]:
    row, status = divmod(int(code), 1 << STATUS_BITS)
    if status > max(Status):
        raise PluginError("a kernel raised an exception; engine='reference' shows which")
    return row, Status(status)
