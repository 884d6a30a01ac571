"""From the members' scores to one: a stack over the members, and experts over them and the stack.

The stack often beats every member, but one wild member can spoil it. The experts bound that.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from omdkit.data.arrivals import Arrivals
from omdkit.data.labels import Label
from omdkit.engine.losses import OverRows
from omdkit.engine.memory import Memory
from omdkit.models import mixer_kernels as kernels
from omdkit.models.classes import REST, Classes, Head
from omdkit.models.learner import Lesson
from omdkit.models.mixer_bench import Bench, Layer, MixerState, Setup, Truth
from omdkit.models.single import choose_engine
from omdkit.protocols.parts import has_link
from omdkit.protocols.state import Array
from omdkit.protocols.traits import Trait
from omdkit.spec.mixture import Mixture
from omdkit.storage.state import check_array, export_memory, import_memory

_PIECE_SCORES = 2**16
"""So many keep the working arrays in the cache."""
_RUNS = 2.0
"""Errors come in runs if their sums vary so many times as much as they would by chance."""
_MOST_HEDGE = 2 / 3


class Mixer:
    own_notes = 2
    """After the members' scores come the stack's, and the number of rounds so far."""

    def __init__(self, mixture: Mixture, places: Sequence[int], engine: object) -> None:
        """It weighs the members at these places."""
        self._mixture, self._size, loss = mixture, len(places), mixture.loss
        layers = {"stack": mixture.stack, "experts": mixture.experts}
        self.engines = {k: choose_engine(own, engine) for k, own in layers.items() if own}
        self._widths = {"stack": self._size, "experts": self._size + bool(mixture.stack)}
        amounts = kernels.LINKED if has_link(loss) else kernels.AMOUNTS
        kind = amounts if mixture.task == "regression" else kernels.CLASSES
        self._setting = {
            "kind": kind if loss.default_label is None else kernels.REWARDS,
            "is_curved": int(Trait.CURVED in loss.provides),
            "is_log_loss": int(Trait.LOG_LOSS in loss.provides),
            "is_multiclass": int(mixture.task == "multiclass"),
            "members": self._size,
            "experts": self._widths["experts"],
            "fallback": -1 if mixture.fallback is None else places.index(mixture.fallback),
        }

    @cached_property
    def setup(self) -> Setup:
        loss, is_compiled = self._mixture.loss, self.engines["experts"].is_native
        framing = OverRows(kernels.mix_rows, loss, is_compiled, kernels.MixArguments)
        return Setup(self.engines, framing, self._setting)

    def blank(self) -> MixerState:
        memories = {k: Memory(own.layout, self._widths[k]) for k, own in self.engines.items()}
        return MixerState(np.zeros(kernels.BY_MEMBER + kernels.RECORDS * self._size), memories)

    def mix(
        self,
        state: MixerState,
        said: Array,
        heads: Sequence[Head],
        arrivals: Arrivals | None,
        lesson: Lesson | None = None,
    ) -> Array:
        """A line of scores for each head. With a lesson, the state learns each row in turn."""
        size, count, rows = said.shape
        scores, most = np.empty((count, rows)), max(_PIECE_SCORES // (size * count), 16)
        for start in range(0, rows, most):
            own, part = slice(start, start + most), lesson and lesson.part(start, start + most)
            bench = Bench(
                self.setup,
                state,
                np.ascontiguousarray(said[..., own]),
                _truth(part) if part else None,
            )
            with np.errstate(all="ignore"):
                scores[:, own] = bench.run(heads, arrivals and arrivals.take(own))
        return scores

    def shares(self, state: MixerState, is_seated: NDArray[np.bool_]) -> Array:
        """Each member's weight in the stack and with the experts, taken together."""
        weights = {
            layer: Layer(self.engines[layer], state.memories[layer], np.eye(width)).run()
            for layer, width in self._widths.items()
            if layer in self.engines
        }
        shares = weights["experts"][: self._size]
        if "stack" in weights:
            shares = shares + weights["experts"][-1] * weights["stack"]
        # What is left is the weight of the mean, which also stands in for an absent member.
        spread = (1 - shares[is_seated].sum()) / is_seated.sum()
        shares = np.where(is_seated, shares + spread, 0.0)
        if hedge := state.form[kernels.HEDGE]:
            shares *= 1 - hedge
            shares[self._setting["fallback"]] += hedge
        return shares

    def hedged(self, state: MixerState) -> MixerState:
        """For a frozen mix. Where errors come in runs, trees win by following the latest run.

        That is worth nothing once labels stop, so part of the weight goes to the fallback.
        """
        form = state.form.copy()
        if form[kernels.RUN_SQUARES] > _RUNS * form[kernels.CHANCE_SQUARES]:
            chance = _RUNS * form[kernels.CHANCE_SQUARES] / form[kernels.RUN_SQUARES]
            form[kernels.HEDGE] = _MOST_HEDGE * (1 - chance)
        return MixerState(form, state.memories)

    def export(self, state: MixerState) -> dict[str, NDArray[Any]]:
        arrays = {"form": state.form.copy()}
        for layer, memory in state.memories.items():
            arrays[f"{layer}/rounds"] = np.array([memory.rounds], np.int64)
            arrays |= {f"{layer}/{name}": own for name, own in export_memory(memory).items()}
        return arrays

    def restored(self, groups: Mapping[str, Any]) -> MixerState:
        check_array("form", form := groups["form"][""], self.blank().form.shape)
        if min(form[kernels.ROUNDS], *form[kernels.BY_MEMBER :]) < 0:
            raise ValueError("its members' errors are below 0")
        if not 0 <= form[kernels.HEDGE] <= (self._setting["fallback"] >= 0):
            raise ValueError(f"its hedge cannot be {form[kernels.HEDGE]}")
        memories = {}
        for layer, engine in self.engines.items():
            if not 0 <= (rounds := int(groups[layer]["rounds"].item())) <= 2**53:
                raise ValueError(f"its {layer} cannot have {rounds} rounds")
            width = self._widths[layer] if rounds else 0
            memories[layer] = import_memory(engine, groups[layer], rounds, width)
            memories[layer].reserve(self._widths[layer])
        return MixerState(form.astype(np.float64), memories)


def counted_from(classes: Classes, firsts: Mapping[Label, int]) -> Array:
    """Of several classes, those count that have come. Otherwise the last head says all there is."""
    if classes.task != "multiclass":
        return np.array([*[np.inf] * (len(classes.heads) - 1), 0.0])
    return np.array([np.inf if own is REST else firsts.get(own, 0) for own in classes.heads], float)


def _truth(lesson: Lesson) -> Truth:
    labels = np.array([lesson.labels(head) for head in lesson.classes.heads])
    return Truth(labels, lesson.targets.weights, counted_from(lesson.classes, lesson.firsts))
