"""The compiled engine: `loop.learn_rows` over the parts' kernels."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from omdkit.engine import loop
from omdkit.engine.assembly import Assembly, NoPenalty
from omdkit.engine.matrix import NO_ENTRIES, Job, Matrix, Mode, Status
from omdkit.engine.memory import ROUNDS, WIDTH, Layout, Memory
from omdkit.engine.native.cache import jit_is_on
from omdkit.engine.native.calls import Call, Native
from omdkit.engine.native.fingerprint import shape_of
from omdkit.engine.native.loader import native
from omdkit.protocols.state import State
from omdkit.protocols.traits import Trait

_STATUSES = tuple(Status)


class CompiledEngine:
    """With `interpret`, or with numba's JIT off, the same kernels run as plain Python."""

    name = "compiled"

    def __init__(self, parts: Assembly, interpret: bool = False) -> None:
        self.parts = parts
        self.layout = Layout(parts.fields(parts.reg.kernels), parts.intercept)
        self.is_native = not interpret and jit_is_on()
        """If so, no interrupt can fall inside a row."""
        members = parts.reg.kernels, parts.rule, parts.schedule, parts.penalty or NoPenalty()
        self._shapes = [shape_of(member) for member in members] if self.is_native else []
        self._numbers = np.array([n for shape in self._shapes for n in shape.numbers], np.float64)
        self._loops: dict[bool, Native | None] = {}

    def loop(self, dense: bool) -> Native | None:
        """Loaded or compiled on first use. None where there is no machine code."""
        if self.is_native and dense not in self._loops:
            parts, shapes, layout, flags = self.parts, self._shapes, self.layout, self._flags(dense)
            penalized, empty = parts.penalty is not None, NO_ENTRIES
            self._loops[dense] = native(
                loop.learn_rows,
                _arguments(self._numbers, empty, Job(Matrix(0, 0, empty), empty, empty, empty)),
                " + ".join(part.name for part in (parts.reg, parts.rule, parts.schedule)),
                shapes,
                (penalized, layout.key, flags),
                lambda jit: jit.loop_bindings(shapes, penalized, layout, flags),
            )
        return self._loops.get(dense)

    def _flags(self, dense: bool) -> dict[str, bool | int]:
        return {
            "dense": dense,
            "intercept": self.parts.intercept,
            "fixed_width": self.parts.fixed_width,
            "scale_needs_norm": Trait.ROWS in self.parts.schedule.needs,
        }

    def prepare(self, memory: Memory, job: Job, brief: bool = False) -> Call | None:
        """The call for these rows, which the job keeps for its next."""
        if (compiled := self.loop(job.matrix.dense)) is None:
            return None
        kept = job.call and job.call.arguments
        if not (kept and kept.buffer is memory.buffer and kept.values is job.matrix.values):
            job.call = Call(compiled, _arguments(self._numbers, memory.buffer, job), brief)
        return job.call

    def run(
        self, memory: Memory, job: Job, start: int, stop: int, mode: Mode = Mode.CAREFUL
    ) -> tuple[int, Status]:
        """Test, then train, on each row in turn. Gives the row that it stopped at, and why."""
        span = {"mode": int(mode), "start": start, "stop": stop}
        if call := self.prepare(memory, job):
            code = call.result(**span)
        else:
            parts = self.parts
            bound = SimpleNamespace(reg=parts.reg.kernels, rule=parts.rule, schedule=parts.schedule)
            vars(bound).update(self._flags(job.matrix.dense), round=parts.new_round())
            with np.errstate(all="ignore"):
                code = loop.learn_rows(_arguments(bound, Interpreted(memory), job, **span))
        return code >> loop.STATUS_BITS, _STATUSES[code % (1 << loop.STATUS_BITS)]


def _arguments(parameters: Any, buffer: Any, job: Job, **span: Any) -> loop.Arguments:
    matrix = job.matrix
    shape = matrix.columns, matrix.min_width, matrix.distinct
    rows = matrix.indptr, matrix.indices, matrix.values
    targets = job.labels, job.weights, job.scores, job.offsets
    return loop.Arguments(parameters, buffer, *shape, *rows, *targets, job.verdicts, **span)


class Interpreted(State):
    """A memory as kernels see it."""

    def __init__(self, memory: Memory) -> None:
        super().__init__({"rounds": memory.buffer[ROUNDS, ...], "width": memory.buffer[WIDTH, ...]})
        for owner in memory.layout.places:
            vars(self)[owner] = _FeatureStates(memory) if owner == "reg" else memory.state(owner)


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
