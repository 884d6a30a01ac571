"""The compiled engine: `loop.learn_rows` over the parts' kernels."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from omdkit.engine import loop
from omdkit.engine.assembly import Assembly, NoPenalty
from omdkit.engine.fingerprint import shape_of
from omdkit.engine.matrix import Job, Mode, Status
from omdkit.engine.memory import ROUNDS, WIDTH, Layout, Memory
from omdkit.engine.native import FIRST_ARGUMENT, Call, Native, jit_is_on, native
from omdkit.state import Array, State
from omdkit.traits import Trait

# Where the loop's arguments are in its block. An array takes two words.
MEMORY, COLUMNS, MODE, START, STOP = (FIRST_ARGUMENT + words for words in (2, 4, 5, 8, 9))
_STATUSES = tuple(Status)


class CompiledEngine:
    """With `interpret`, or with numba's JIT off, the same kernels run as plain Python."""

    name = "compiled"

    def __init__(self, parts: Assembly, interpret: bool = False) -> None:
        self.parts = parts
        self.layout = Layout(parts.fields(parts.reg.kernels), parts.intercept)
        self._interpret = interpret
        self._loops: dict[bool, tuple[Native, Array] | None] = {}

    def native_loop(self, dense: bool) -> tuple[Native, Array] | None:
        """The loop and its first argument, compiled on first use; None when interpreting."""
        if dense not in self._loops:
            self._loops[dense] = (
                self._compile(dense) if jit_is_on() and not self._interpret else None
            )
        return self._loops[dense]

    def _compile(self, dense: bool) -> tuple[Native, Array]:
        parts, flags, penalized = self.parts, self._flags(dense), self.parts.penalty is not None
        members = parts.reg.kernels, parts.rule, parts.schedule, parts.penalty or NoPenalty()
        shapes = [shape_of(member) for member in members]

        def bindings() -> dict[str, Any]:
            from omdkit.engine.jit import loop_bindings

            return loop_bindings(shapes, penalized, self.layout, flags)

        places = [
            (o, n, p.area, p.offset, p.field.shape, p.field.role)
            for o, own in self.layout.places.items()
            for n, p in own.items()
        ]
        key = [shape.key for shape in shapes], penalized, places, flags
        names = " + ".join(part.name for part in (parts.reg, parts.rule, parts.schedule))
        numbers = np.array([number for shape in shapes for number in shape.numbers], np.float64)
        return native(loop.learn_rows, loop.ARGUMENTS, names, key, bindings), numbers

    def _flags(self, dense: bool) -> dict[str, bool | int]:
        return {
            "dense": dense,
            "intercept": self.parts.intercept,
            "fixed_width": self.parts.fixed_width,
            "scale_needs_norm": Trait.ROWS in self.parts.schedule.needs,
            "table_columns": self.layout.columns,
        }

    def prepare(self, memory: Memory, job: Job, brief: bool = False) -> Call | None:
        """The call for these rows, which the job keeps for its next; None when interpreting."""
        buffer, matrix, call = job.prepared
        if buffer is not memory.buffer or matrix is not job.matrix:
            if not (compiled := self.native_loop(job.matrix.dense)):
                return None
            given = compiled[1], memory.buffer, *_arguments(job, Mode.CAREFUL, 0, job.matrix.rows)
            call = compiled[0].prepare(*given, brief=brief)
            job.prepared = memory.buffer, job.matrix, call
        return call

    def run(
        self, memory: Memory, job: Job, start: int, stop: int, mode: Mode = Mode.CAREFUL
    ) -> tuple[int, Status]:
        """Test, then train, on each row in turn. Gives the row that it stopped at, and why."""
        rows = job.matrix
        if call := self.prepare(memory, job):
            call.block[MODE], call.block[START], call.block[STOP] = int(mode), start, stop
            code = call.result()
        else:
            parts = self.parts
            bound = SimpleNamespace(reg=parts.reg.kernels, rule=parts.rule, schedule=parts.schedule)
            vars(bound).update(self._flags(rows.dense), round=parts.new_round())
            with np.errstate(all="ignore"):
                given = _arguments(job, int(mode), start, stop)
                code = loop.learn_rows((bound, _Interpreted(memory), *given))
        return code >> loop.STATUS_BITS, _STATUSES[code % (1 << loop.STATUS_BITS)]


def _arguments(job: Job, mode: int, start: int, stop: int) -> tuple[Any, ...]:
    rows = job.matrix
    arrays = rows.indptr, rows.indices, rows.values, job.labels, job.weights, job.scores
    return rows.columns, mode, rows.min_width, rows.distinct, start, stop, *arrays


class _Interpreted(State):
    """A memory as kernels see it."""

    def __init__(self, memory: Memory) -> None:
        super().__init__({"rounds": memory.buffer[ROUNDS, ...], "width": memory.buffer[WIDTH, ...]})
        vars(self).update(
            reg=_FeatureStates(memory), rule=memory.state("rule"), schedule=memory.state("schedule")
        )


class _FeatureStates(State):
    def __init__(self, memory: Memory) -> None:
        places = memory.layout.places["reg"]
        arrays = {name: memory.array(place, memory.capacity) for name, place in places.items()}
        own = {name: arrays.pop(name) for name, place in places.items() if place.area == "table"}
        super().__init__(arrays)
        vars(self)["_own"] = own

    def at(self, j: int, row: float) -> State:
        if j < 0:
            raise IndexError(f"a kernel asked for feature {j}")
        return State(self._arrays | {name: own[j, ...] for name, own in self._own.items()}, row)
