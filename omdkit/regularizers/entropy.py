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
    provides = (Trait.FIXED, Trait.GROWING, Trait.NONNEGATIVE, Trait.FIXED_WIDTH)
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

    def dual_norm(self, z: Array, state: State) -> float:
        return float(np.abs(z).max(initial=0.0))

    def merge(self, merged: State, shards: Sequence[Shard], round: Round) -> None:
        play_the_mean(self, merged, shards, round)

    @kernel
    def look(self, state: State, x: Row, round: Round) -> tuple[float, float]:
        top, rate = -math.inf, 1.0 / round.scale
        for j in range(round.width):
            top = max(top, state.at(j, 0.0).theta)
        total = score = largest = 0.0
        for j in range(round.width):
            state.odds[j] = math.exp((state.at(j, 0.0).theta - top) * rate)
            total += state.odds[j]
        for j, value in x:
            score += state.odds[j] * value
            largest = max(largest, abs(value))
        return score / total, largest * largest

    @kernel
    def commit(self, state: State, x: Row, round: Round) -> None:
        for j, value in x:
            state.at(j, value).theta += round.c * value
