"""FTRL-Proximal (McMahan et al., "Ad click prediction: a view from the trenches", 2013)."""

from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from omdkit import plugin
from omdkit.plugin import FEATURES, Array, Field, Round, Shard, State, Trait, Values, kernel

OMDKIT_API = 1


@attrs.frozen
class Proximal(plugin.CoordinateWise):
    """½ Σ Dᵢ(wᵢ − mᵢ)², with Dᵢ = (beta + √Σ ℓ'ᵢ²)/alpha, and m a mean of the past w

    Each round adds ½σ(w − w_t)², where σ is that round's rise in D. `pull` is Σ σ·w_t, or D·m.
    The paper's l1 and l2 do not grow with t, as omdkit's penalties do, so they are part of g.
    """

    name = "ftrl_proximal"
    needs = (Trait.CONSTANT,)
    fields = {"root": Field((FEATURES,)), "pull": Field((FEATURES,))}
    examples = ({"alpha": 0.5, "l1": 0.2, "l2": 0.5},)
    alpha: float = attrs.field(default=0.1, validator=plugin.positive)
    beta: float = attrs.field(default=1.0, validator=plugin.positive)
    l1: float = attrs.field(default=0.0, validator=plugin.nonnegative)
    l2: float = attrs.field(default=0.0, validator=plugin.nonnegative)

    def value(self, w: Array, state: State) -> float:
        return float(np.sum((self.curvature(state) * w / 2 - state.pull) * w + self.l1 * np.abs(w)))

    def gradient(self, w: Array, state: State) -> Values:
        return self.curvature(state) * w - state.pull + self.l1 * np.sign(w)

    def conjugate(self, theta: Array, state: State) -> float:
        return float(np.sum(self.curvature(state) * self.mirror(theta, state) ** 2) / 2)

    @kernel
    def curvature(self, state: State) -> Values:
        return (self.beta + state.root) / self.alpha + self.l2

    @kernel
    def mirror(self, theta: Values, state: State) -> Values:
        total = theta + state.pull  # the paper's −z
        return (total - np.minimum(np.maximum(total, -self.l1), self.l1)) / self.curvature(state)

    @kernel
    def update(self, state: State, z: Values, w: Values, round: Round) -> None:
        root = np.sqrt(state.root * state.root + z * z)
        state.pull += (root - state.root) / self.alpha * w
        state.root = root

    def merge(self, merged: State, shards: Sequence[Shard], round: Round) -> None:
        merged.root = np.hypot.reduce([shard.state.root for shard in shards])
        plugin.play_the_mean(self, merged, shards, round)


def ftrl(
    loss: Any = "logistic", alpha: float = 0.1, beta: float = 1.0, l1: float = 0.0, l2: float = 0.0
) -> dict[str, Any]:
    """FTRL-Proximal: a step size for each feature, and exact zeros from l1."""
    reg = {"name": "omdkit-ftrl:ftrl_proximal", "alpha": alpha, "beta": beta, "l1": l1, "l2": l2}
    return {"reg": reg, "rule": {"name": "omdkit:gradient", "loss": loss}}


@plugin.hookimpl
def omdkit_regularizers() -> list[type[Proximal]]:
    return [Proximal]


@plugin.hookimpl
def omdkit_presets() -> list[Callable[..., Any]]:
    return [ftrl]
