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
    State,
    Trait,
    Values,
    kernel,
    p_norm,
    play_the_mean,
)
from omdkit.regularizers.ranges import feature_range, safe_range
from omdkit.regularizers.running_norm import RunningNorm, norm_gradient


@attrs.frozen
class ScaleInvariantPNorm(Regularizer):
    """½‖b·w‖_q², with bᵢ = max |xᵢ| so far and p = max(2, 2 ln(most non-zeros in a row))"""

    name = "scale_invariant_pnorm"
    provides = (
        Trait.RANGE_SCALED_PNORM,
        Trait.GROWING,
        Trait.NONNEGATIVE,
        Trait.HOMOGENEOUS,
        Trait.TAKES_THRESHOLD,
    )
    needs = (Trait.ROWS,)
    fields = {"b": Field((FEATURES,), combine="max"), "most": Field(combine="max")}

    def _p(self, state: State) -> float:
        return _order(float(max(state.most, np.count_nonzero(state.row))))

    def value(self, w: Array, state: State) -> float:
        p = state.cached(self._p)
        return 0.5 * float(np.square(p_norm(w * state.cached(feature_range), p / (p - 1))))

    def gradient(self, w: Array, state: State) -> Values:
        p, b = state.cached(self._p), feature_range(state)
        return b * norm_gradient(w * b, p / (p - 1))

    def conjugate(self, theta: Array, state: State) -> float:
        return 0.5 * float(np.square(self.dual_norm(theta, state)))

    def mirror(self, theta: Array, state: State) -> Values:
        b = state.cached(safe_range)
        return norm_gradient(theta / b, state.cached(self._p)) / b

    def dual_norm(self, z: Array, state: State) -> float:
        return p_norm(z / state.cached(safe_range), state.cached(self._p))

    def axis_norms(self, state: State) -> Values:
        return 1 / state.cached(safe_range)

    def sigma(self, state: State) -> float:
        return 1 / (state.cached(self._p) - 1)

    def norm_bound(self, state: State) -> float:
        return math.e * (state.cached(self._p) - 1)

    def update(self, state: State, z: Array, w: Array, round: Round) -> None:
        state.b = feature_range(state)
        state.most = max(state.most, np.count_nonzero(state.row))

    def merge(self, merged: State, shards: Sequence[Shard], round: Round) -> None:
        play_the_mean(self, merged, shards, round)

    @property
    def kernels(self) -> Kernels:
        return _Kernels()


@kernel
def _order(most: float) -> float:
    return 2 * math.log(most) if most > math.e else 2.0


@kernel
def _most(state: State, x: Row) -> float:
    count = 0
    for _, value in x:
        count += value != 0
    return max(float(count), float(state.most))


@attrs.frozen
class _Kernels(RunningNorm):
    follows_rows = True

    @kernel
    def order(self, state: State) -> float:
        return _order(state.most)

    @kernel
    def order_with(self, state: State, x: Row, round: Round) -> float:
        p = _order(_most(state, x))
        round.norm_bound = math.e * (p - 1)
        return p

    @kernel
    def unit(self, feature: State) -> Values:
        return safe_range(feature)

    @kernel
    def convexity(self, p: float) -> float:
        return 1 / (p - 1)

    @kernel
    def record_row(self, state: State, x: Row) -> None:
        state.most = _most(state, x)

    @kernel
    def record(self, feature: State) -> None:
        feature.b = feature_range(feature)
