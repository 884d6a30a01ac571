"""The compiled engine: `loop.learn_rows` over the parts' kernels."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from omdkit.engine import loop
from omdkit.engine.assembly import Assembly, NoPenalty
from omdkit.engine.fingerprint import shape_of
from omdkit.engine.matrix import Job, Mode, Status
from omdkit.engine.memory import ROUNDS, WIDTH, Layout, Memory
from omdkit.engine.native import Native, jit_is_on, native
from omdkit.state import Array, State
from omdkit.traits import Trait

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
            (o, n, p.area, p.offset, p.field.shape)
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

    def run(
        self, memory: Memory, job: Job, start: int, stop: int, mode: Mode = Mode.CAREFUL
    ) -> tuple[int, Status]:
        """Test, then train, on each row in turn. Gives the row that it stopped at, and why."""
        rows = job.matrix
        arrays = rows.indptr, rows.indices, rows.values, job.labels, job.weights, job.scores
        settings = rows.columns, int(mode), rows.min_width, rows.distinct, start, stop
        if compiled := self.native_loop(rows.dense):
            code = compiled[0]((compiled[1], memory.buffer, *settings, *arrays))
        else:
            parts = self.parts
            bound = SimpleNamespace(reg=parts.reg.kernels, rule=parts.rule, schedule=parts.schedule)
            vars(bound).update(self._flags(rows.dense), round=parts.new_round())
            with np.errstate(all="ignore"):
                code = loop.learn_rows((bound, _Interpreted(memory), *settings, *arrays))
        return code >> loop.STATUS_BITS, _STATUSES[code % (1 << loop.STATUS_BITS)]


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
