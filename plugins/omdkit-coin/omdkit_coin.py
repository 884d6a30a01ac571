"""Coin betting (Orabona and Pál 2016), with one bettor a feature (Orabona and Tommasi 2017)."""

from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from omdkit import plugin
from omdkit.plugin import FEATURES, Field, Round, Shard, State, Trait, Values, kernel

OMDKIT_API = 1
_FAINT = 1e-100  # a smaller c could make D underflow, and opens no bet


@attrs.frozen
class Coin(plugin.DiagonalQuadratic):
    """½ Σ Dᵢwᵢ², with Dᵢ = Lᵢ(Lᵢ + Σ |zᵢ|)/wealthᵢ, so that each weight bets a share of its wealth

    L bounds a feature's inputs: its range, the current row included, times the largest |c| it met.
    """

    name = "coin"
    needs = (Trait.ROWS, Trait.CONSTANT)
    fields = {
        **dict.fromkeys(
            ("range", "steepest", "stake", "reward"), Field((FEATURES,), combine="max")
        ),
        "travel": Field((FEATURES,), combine="sum"),
    }
    budget: float = attrs.field(default=3.0, validator=plugin.positive)
    """A feature's first stake is its first |c|. New ones share this many if their row is fuller."""

    @kernel
    def curvature(self, state: State) -> Values:
        size, is_new = np.maximum(state.range, np.abs(state.row)), state.steepest == 0
        size, steepest = size + (size == 0), state.steepest + is_new
        wealth = state.stake + is_new + state.reward / steepest
        return size * (size * steepest + state.travel) / wealth

    @kernel
    def update(self, state: State, z: Values, w: Values, round: Round) -> None:
        slope = (state.row != 0) * (abs(round.c) > _FAINT) * abs(round.c)
        state.stake += (state.steepest == 0) * slope * self.budget / max(round.chi, self.budget)
        state.range = np.maximum(state.range, np.abs(state.row))
        state.steepest = np.maximum(state.steepest, slope)
        state.reward = np.maximum(state.reward + z * w, 0.0)
        state.travel += np.abs(z)

    def merge(self, merged: State, shards: Sequence[Shard], round: Round) -> None:
        plugin.play_the_mean(self, merged, shards, round)


def coin(loss: Any = None, task: str | None = None) -> dict[str, Any]:
    """Coin betting: no step size and no scaling. The loss is logistic or squared by default."""
    usual = "omdkit:squared" if task == "regression" else "omdkit:logistic"
    rule = {"name": "omdkit:gradient", "loss": loss or usual}
    return {"reg": "omdkit-coin:coin", "rule": rule, "task": task}


@plugin.hookimpl
def omdkit_regularizers() -> list[type[Coin]]:
    return [Coin]


@plugin.hookimpl
def omdkit_presets() -> list[Callable[..., Any]]:
    return [coin]
