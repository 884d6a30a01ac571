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
    Shard,
    State,
    Trait,
    Values,
    kernel,
    p_norm,
    play_the_mean,
    positive,
    within,
)
from omdkit.regularizers.running_norm import RunningNorm, norm_gradient


@attrs.frozen
class PNorm(Regularizer):
    """(Σ aᵢ|wᵢ|^q)^(2/q) / (2(q − 1)), with q = p/(p − 1) and a = weights

    With uᵢ = aᵢ^(1/q) this is ‖u·w‖_q² / (2(q − 1)), and the dual norm is ‖θ/u‖_p.
    """

    name = "pnorm"
    examples = ({"p": 4.5, "weights": (0.5, 3.0)},)
    provides = (
        Trait.FIXED,
        Trait.GROWING,
        Trait.NONNEGATIVE,
        Trait.HOMOGENEOUS,
        Trait.TAKES_THRESHOLD,
    )
    p: float = attrs.field(default=3.0, validator=within("finite and at least 2", lambda p: p >= 2))
    weights: tuple[float, ...] | None = attrs.field(default=None, validator=positive)

    @property
    def fields(self) -> dict[str, Field]:
        units = tuple(a ** (1 - 1 / self.p) for a in self.weights or ())
        return {"unit": Field((FEATURES,), start=units)}

    def value(self, w: Array, state: State) -> float:
        length = p_norm(w * _unit(state), self.p / (self.p - 1))
        return 0.5 * (self.p - 1) * length * length

    def gradient(self, w: Array, state: State) -> Values:
        return (self.p - 1) * _unit(state) * norm_gradient(w * _unit(state), self.p / (self.p - 1))

    def conjugate(self, theta: Array, state: State) -> float:
        return float(np.square(self.dual_norm(theta, state))) / (2 * (self.p - 1))

    def mirror(self, theta: Array, state: State) -> Values:
        return norm_gradient(theta / _unit(state), self.p) / _unit(state) / (self.p - 1)

    def dual_norm(self, z: Array, state: State) -> float:
        return p_norm(z / _unit(state), self.p)

    def axis_norms(self, state: State) -> Values:
        return 1 / _unit(state)

    def merge(self, merged: State, shards: Sequence[Shard], round: Round) -> None:
        play_the_mean(self, merged, shards, round)

    @property
    def kernels(self) -> Kernels:
        return _Kernels(self.p, bool(self.weights))


@kernel
def _unit(state: State) -> Values:
    """A stored 0 stands for 1: the intercept, and every column past the end of `weights`."""
    return state.unit + (state.unit == 0)


@attrs.frozen
class _Kernels(RunningNorm):
    p: float
    weighted: bool

    @kernel
    def order(self, state: State) -> float:
        return self.p

    @kernel
    def unit(self, feature: State) -> Values:
        return _unit(feature) if self.weighted else 1.0
