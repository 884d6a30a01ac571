"""A mixer at work on some rows: its state, and the arrays between its kernels and its loops."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from omdkit.data.arrivals import Arrivals
from omdkit.engine.compiled import CompiledEngine
from omdkit.engine.journal import Journal
from omdkit.engine.loop import CAREFUL, STATUS_BITS
from omdkit.engine.losses import OverRows
from omdkit.engine.matrix import NO_ENTRIES, Job, Matrix
from omdkit.engine.memory import Memory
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
    framing: Sequence[OverRows]
    """The kernels that make the two compositions' rows."""
    setting: Mapping[str, int]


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
        """A line that overflows is passed over."""
        count, at = self.scores.size, 0
        self.scores.fill(0.0)
        if self._call:
            at = self._call.result(start=0, stop=count, mode=CAREFUL) >> STATUS_BITS
        while at < count:
            at = run(self._engine, self._memory, self._job, at, count, Journal())[0] + 1
        return self.scores


class Bench:
    """The working arrays for some rows. One for a single row is filled and run again and again."""

    def __init__(self, setup: Setup, state: MixerState, said: Array, truth: Truth | None) -> None:
        size, count, rows = said.shape
        stack_lines, width = 2 * count if truth and count > 1 else count, setup.setting["experts"]
        offsets, labels, self._stack_weights = np.zeros((3, rows, stack_lines))
        gaps = np.zeros((rows, stack_lines, size))
        values = np.zeros((rows, count + bool(truth), width))
        padded = np.zeros((3, -(-rows * count * width // kernels.LANES) * kernels.LANES))
        self._weights = truth.weights if truth else np.zeros(rows)
        self._stacked = np.empty((rows, count) if "stack" in setup.engines else 0)
        arrays = {
            "form": state.form,
            "said": said,
            "noise": np.empty(rows),
            "stack_values": gaps,
            "stack_offsets": offsets,
            "stack_labels": labels,
            "stack_weights": self._stack_weights,
            "stacked": self._stacked,
            "expert_values": values,
            **dict(zip(("tamed", "targets", "results"), padded, strict=True)),
            **(truth._asdict() if truth else {"weights": self._weights}),
        }
        given: dict[str, Any] = {name: own.ravel() for name, own in arrays.items()}
        given |= setup.setting
        given |= {"heads": count, "stack_lines": stack_lines, "expert_lines": values.shape[1]}
        self._frame, self._judge = (own.prepared(rows == 1, **given) for own in setup.framing)
        self._stack = None
        if "stack" in setup.engines:
            self._stack = Layer(
                setup.engines["stack"],
                state.memories["stack"],
                gaps,
                labels,
                self._stack_weights,
                offsets,
            )
        weights = np.zeros(values.shape[:2])
        self._experts = Layer(
            setup.engines["experts"],
            state.memories["experts"],
            values,
            np.ones(weights.shape),
            weights,
        )
        self._expert_weights, self._means = weights[:, count:].T, offsets[:, :count]
        self._form, self._size, self._count = state.form, size, count
        self._is_log_loss = setup.setting["is_log_loss"]

    def run(self, heads: Sequence[Head], arrivals: Arrivals | None) -> None:
        # Rows that wait together tend to err together, so a late label is worth less.
        waited = self._waited(heads, arrivals) if arrivals else None
        self._frame()
        if self._stack:
            if waited is not None:
                self._stack_weights /= waited[:, None]
            np.add(self._means, self._stack.run()[:, : self._count], self._stacked)
            if arrivals:
                arrivals.exchange(self._size, heads, self._stacked.T)
        self._judge()
        self._expert_weights[:] = (
            self._weights if waited is None else self._weights / np.sqrt(waited)
        )
        self._experts.run()

    def scores(self) -> Array:
        """A line for each head."""
        mixed = self._experts.scores[:, : self._count].T
        if not self._is_log_loss:
            return mixed
        chances = np.minimum(mixed, 1 - 2**-53, order="C")
        scores: Array = np.log(chances / (1 - chances))
        return np.negative(scores, out=scores, where=self._means.T > 0)

    def _waited(self, heads: Sequence[Head], arrivals: Arrivals) -> Array:
        """1 more than the labels that were learned between each row's arrival and now."""
        now = np.full(self._weights.size, self._form[kernels.ROUNDS])
        if now.size > 1:
            now[1:] += np.cumsum(self._weights[:-1] > 0)
        arrivals.exchange(self._size + 1, heads, then := now[None].repeat(len(heads), 0))
        waited: Array = np.maximum(now - then[-1], 0.0) + 1
        return waited
