from collections.abc import Collection, Sequence

import attrs
import numpy as np

from omdkit.plugin import (
    Array,
    Ball,
    DiagonalQuadratic,
    Domain,
    Kernels,
    Round,
    Shard,
    State,
    Trait,
    Values,
    WholeSpace,
    kernel,
    p_norm,
    play_the_mean,
    positive,
)
from omdkit.regularizers.running_norm import RunningNorm


@attrs.frozen
class Euclidean(DiagonalQuadratic):
    """strength/2·‖w‖², on a ball if a radius is given"""

    name = "euclidean"
    examples = ({"strength": 2.0, "radius": 0.5},)
    strength: float = attrs.field(default=1.0, validator=positive)
    radius: float | None = attrs.field(default=None, validator=positive)

    @property
    def provides(self) -> Collection[str]:
        on_ball = Trait.NONNEGATIVE, Trait.TAKES_THRESHOLD, Trait.TAKES_ELASTIC_NET
        return (Trait.FIXED, Trait.GROWING, *(on_ball if self.radius else super().provides))

    @property
    def domain(self) -> Domain:
        return WholeSpace() if self.radius is None else Ball(self.radius)

    @kernel
    def curvature(self, state: State) -> Values:
        return self.strength

    def conjugate(self, theta: Array, state: State) -> float:
        w = self.mirror(theta, state)
        return float(np.vdot(w, theta)) - self.value(w, state)

    def mirror(self, theta: Array, state: State) -> Array:
        return self.domain.project(theta / self.strength)

    def play(self, theta: Array, state: State, round: Round) -> Array:
        return self.domain.project(super().play(theta, state, round))

    def dual_norm(self, z: Array, state: State) -> float:
        return p_norm(z, 2.0)

    def sigma(self, state: State) -> float:
        return self.strength

    def merge(self, merged: State, shards: Sequence[Shard], round: Round) -> None:
        play_the_mean(self, merged, shards, round)

    @property
    def kernels(self) -> Kernels:
        return _Free(self.strength) if self.radius is None else _OnBall(self.strength, self.radius)


@attrs.frozen
class _Free(DiagonalQuadratic):
    name = "euclidean"
    strength: float

    @kernel
    def curvature(self, state: State) -> Values:
        return self.strength


@attrs.frozen
class _OnBall(RunningNorm):
    strength: float
    radius: float

    @kernel
    def order(self, state: State) -> float:
        return 2.0

    @kernel
    def convexity(self, p: float) -> float:
        return self.strength

    @kernel
    def ratio(self, feature: State, round: Round) -> float:
        """With a penalty, the weight before the projection."""
        curvature = round.scale * self.strength if round.penalized else 1.0
        return float(round.shrink(feature.theta, curvature))

    @kernel
    def gain(self, p: float, length: float, round: Round) -> float:
        free = 1.0 if round.penalized else 1.0 / (round.scale * self.strength)
        return free if free * length <= self.radius else self.radius / length
