"""A mixer at work on some rows: its state, and the arrays between its kernels and its loops."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from omdkit.data.arrivals import Arrivals
from omdkit.engine import program
from omdkit.engine.compiled import CompiledEngine
from omdkit.engine.journal import Journal
from omdkit.engine.loop import CAREFUL, STATUS_BITS
from omdkit.engine.losses import OverRows
from omdkit.engine.matrix import NO_ENTRIES, Job, Matrix
from omdkit.engine.memory import Memory
from omdkit.engine.program import Step
from omdkit.engine.runner import Engine, run
from omdkit.models import mixer_kernels as kernels
from omdkit.models.classes import Head
from omdkit.protocols.state import Array


@attrs.define(eq=False)
class MixerState:
    """It is changed in place, and never grows."""

    form: Array
    memories: Mapping[str, Memory]
    arrays: list[Array] = attrs.field(factory=list, init=False)

    def __attrs_post_init__(self) -> None:
        self.arrays += self.form, *(own.buffer for own in self.memories.values())


class Truth(NamedTuple):
    labels: Array
    weights: Array
    firsts: Array


class Setup(NamedTuple):
    """What is the same for all of a mixer's benches."""

    engines: Mapping[str, Engine]
    framing: OverRows
    """The kernels that make the two compositions' rows."""
    setting: Mapping[str, int]

    @property
    def is_native(self) -> bool:
        return self.framing.is_native and all(own.is_native for own in self.engines.values())


class Layer:
    """One of the two compositions, over lines that are filled in place."""

    def __init__(self, engine: Engine, memory: Memory, values: Array, *targets: Array) -> None:
        labels, weights, offsets = (*(own.ravel() for own in targets), *[NO_ENTRIES] * 3)[:3]
        self._engine, self._memory = engine, memory
        self.scores = np.zeros(values.shape[:-1])
        matrix = Matrix(self.scores.size, values.shape[-1], values.ravel())
        self._job, self._call = Job(matrix, labels, weights, self.scores.ravel(), offsets), None
        if isinstance(self._engine, CompiledEngine):
            self._call = self._engine.prepare(self._memory, self._job, brief=len(values) == 1)

    def run(self) -> Array:
        call, count = self._call, self.scores.size
        self._run_from(call(start=0, stop=count, mode=CAREFUL) >> STATUS_BITS if call else 0)
        return self.scores

    def _run_from(self, at: int) -> None:
        """A line that overflows is passed over."""
        self.scores.flat[at:] = 0.0
        while at < self.scores.size:
            job = attrs.evolve(self._job, call=None)
            at = run(self._engine, self._memory, job, at, self.scores.size, Journal())[0] + 1

    def steps(self, learns: bool) -> list[Step]:
        """`run`, for a program. If a line needs Python, all are run again there."""
        call, buffer, count = self._call, self._memory.buffer, self.scores.size
        assert call is not None
        buffer = buffer if learns else NO_ENTRIES
        before = buffer.copy()

        def run_again() -> None:
            buffer[:] = before
            self._run_from(0)

        step = Step(call, count << STATUS_BITS, ("stop", count), run_again)
        return [program.copy(before, buffer), step] if learns else [step]


class Bench:
    """The working arrays for some rows. One for a single row serves one program."""

    def __init__(self, setup: Setup, state: MixerState, said: Array, truth: Truth | None) -> None:
        size, count, rows = said.shape
        stack_lines, width = 2 * count if truth and count > 1 else count, setup.setting["experts"]
        offsets, labels, stack_weights = np.zeros((3, rows, stack_lines))
        gaps = np.zeros((rows, stack_lines, size))
        values = np.zeros((rows, count + bool(truth), width))
        padded = np.zeros((3, -(-rows * count * width // kernels.LANES) * kernels.LANES))
        self._weights = truth.weights if truth else np.zeros(rows)
        self._stacked = np.empty((rows, count) if "stack" in setup.engines else 0)
        self._learns = bool(truth)
        self._issued, self.mixed = np.full(rows, np.nan), np.empty((count, rows))
        weights, engines, memories = np.zeros(values.shape[:2]), setup.engines, state.memories
        self._experts = Layer(
            engines["experts"], memories["experts"], values, np.ones(weights.shape), weights
        )
        self._stack = None
        if "stack" in engines:
            targets = labels, stack_weights, offsets
            self._stack = Layer(engines["stack"], memories["stack"], gaps, *targets)
        arrays = {
            "form": state.form,
            "said": said,
            "issued": self._issued,
            "noise": np.empty(rows),
            "stack_values": gaps,
            "stack_offsets": offsets,
            "stack_labels": labels,
            "stack_weights": stack_weights,
            "stacked": self._stacked,
            "expert_values": values,
            "expert_weights": weights,
            "expert_scores": self._experts.scores,
            "mixed": self.mixed,
            **dict(zip(("tamed", "targets", "results"), padded, strict=True)),
            **(truth._asdict() if truth else {"weights": self._weights}),
        }
        given: dict[str, Any] = {name: own.ravel() for name, own in arrays.items()}
        given |= setup.setting
        given |= {"heads": count, "stack_lines": stack_lines, "expert_lines": values.shape[1]}
        self._phases: list[Any] = [
            setup.framing.prepared(rows == 1, phase=phase, **given)
            for phase in (kernels.FRAME, kernels.JUDGE, kernels.CONCLUDE)
        ]
        self._means, self._form, self._size, self._count = (
            offsets[:, :count],
            state.form,
            size,
            count,
        )

    def run(self, heads: Sequence[Head], arrivals: Arrivals | None) -> Array:
        """Gives a line of scores for each head."""
        frame, judge, conclude = self._phases
        if arrivals:
            now = self._form[kernels.ROUNDS] + np.append(0, np.cumsum(self._weights[:-1] > 0))
            now[arrivals.is_late] = 0.0  # a row with no note arrived before any label
            arrivals.exchange(self._size + 1, heads, then := now[None].repeat(len(heads), 0))
            self._issued[:] = then[-1]
        frame()
        if self._stack:
            np.add(self._means, self._stack.run()[:, : self._count], self._stacked)
            if arrivals:
                arrivals.exchange(self._size, heads, self._stacked.T)
        judge()
        self._experts.run()
        conclude()
        return self.mixed

    def steps(self, notes: Array | None, is_late: bool) -> list[Step]:
        """`run` for one row, as a program. `notes` has a line for each of the mixer's own."""
        frame, judge, conclude = map(Step, self._phases)
        steps = [frame]
        if notes is not None:
            rounds = self._form[kernels.ROUNDS :][:1]
            recall = (
                program.copy(self._issued, np.zeros(1)),
                program.recall(self._issued, notes[1, -1:]),
            )
            steps[:0] = recall if is_late else [program.copy(notes[1], rounds)]
        if self._stack:
            stacked, own = self._stacked[0], self._stack.scores[0, : self._count]
            steps += *self._stack.steps(self._learns), program.add(stacked, self._means[0], own)
            steps += exchanged(stacked, None if notes is None else notes[0], is_late)
        return [*steps, judge, *self._experts.steps(self._learns), conclude]


def exchanged(scores: Array, notes: Array | None, is_late: bool) -> list[Step]:
    """`Arrivals.exchange`, for a program."""
    if notes is None:
        return []
    return [program.recall(scores, notes) if is_late else program.copy(notes, scores)]
