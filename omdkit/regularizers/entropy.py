import math
from collections.abc import Sequence

import attrs
import numpy as np

from omdkit.plugin import (
    FEATURES,
    Array,
    Field,
    Kernels,
    Regularizer,
    Round,
    Row,
    Shard,
    Simplex,
    State,
    Trait,
    Values,
    kernel,
    play_the_mean,
)


@attrs.frozen
class Entropy(Regularizer, Kernels):
    """Σ wᵢ ln wᵢ + ln d, on the simplex"""

    name = "entropy"
    provides = (
        Trait.FIXED,
        Trait.GROWING,
        Trait.NONNEGATIVE,
        Trait.FIXED_WIDTH,
        Trait.TAKES_THRESHOLD,
    )
    fields = {"odds": Field((FEATURES,), "scratch")}
    domain = Simplex()

    def value(self, w: Array, state: State) -> float:
        held = w[w > 0]
        return float(held @ np.log(held)) + math.log(w.size)

    def gradient(self, w: Array, state: State) -> Values:
        return np.log(np.maximum(w, np.finfo(float).tiny))  # up to a constant, which changes no w

    def conjugate(self, theta: Array, state: State) -> float:
        top = theta.max()
        return float(top + np.log(np.exp(theta - top).mean()))

    def mirror(self, theta: Array, state: State) -> Array:
        odds: Array = np.exp(theta - theta.max())
        return odds / float(odds.sum())

    def play(self, theta: Array, state: State, round: Round) -> Array:
        return self.mirror(theta * (1.0 / round.scale), state)  # l1 is constant on the simplex

    def dual_norm(self, z: Array, state: State) -> float:
        return float(np.abs(z).max(initial=0.0))

    def axis_norms(self, state: State) -> Array:
        return np.ones(state.theta.shape)

    def merge(self, merged: State, shards: Sequence[Shard], round: Round) -> None:
        play_the_mean(self, merged, shards, round)

    @kernel(fast=True)
    def look(self, state: State, x: Row, round: Round) -> tuple[float, float]:
        top, rate = _top(state, round.width), 1.0 / round.scale
        total = score = largest = 0.0
        for j in range(round.width):
            state.odds[j] = odds = math.exp(_below(state.at(j, 0.0).theta, top, rate))
            total += odds
        for j, value in x:
            score += state.odds[j] * value
            largest = max(largest, abs(value))
        return score / total, largest * largest

    @kernel
    def commit(self, state: State, x: Row, round: Round) -> None:
        for j, value in x:
            state.at(j, value).theta += round.c * value


@kernel
def _top(state: State, width: int) -> float:
    """max θ, in two chains that run side by side."""
    even = odd = state.at(width - 1, 0.0).theta
    for j in range(0, width - 1, 2):
        even, odd = max(even, state.at(j, 0.0).theta), max(odd, state.at(j + 1, 0.0).theta)
    return float(max(even, odd))


@kernel
def _below(theta: float, top: float, rate: float) -> float:
    """Strict, so that the top is exactly 0 however large θ is."""
    return (theta - top) * rate
