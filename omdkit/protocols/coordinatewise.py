"""Bases for regularizers that are a sum over the weights: one formula serves both engines.

Their kernels use NumPy's element-wise functions and no `if`. The reference engine calls them on
whole arrays, and the compiled engine on one feature's scalars.
"""

import math
from abc import abstractmethod
from collections.abc import Collection

import numpy as np

from omdkit.protocols.parts import Kernels, Regularizer
from omdkit.protocols.state import Array, Round, Row, State, Values, kernel
from omdkit.protocols.traits import Trait


class CoordinateWise(Regularizer, Kernels):
    """Give `value` and `conjugate`, and as kernels `mirror`, `curvature` and perhaps `update`.

    `mirror(0)` need not be 0, but `update` must leave a feature alone where x_j and z_j are 0.
    """

    @abstractmethod
    def curvature(self, state: State) -> Values:
        """A lower bound on the second derivative of g along each weight, over the domain."""

    def dual_norm(self, z: Array, state: State) -> float:
        return math.sqrt(float((z * z / self.curvature(state)).sum()))

    def axis_norms(self, state: State) -> Array:
        return np.asarray(np.ones(state.theta.shape) / np.sqrt(self.curvature(state)))

    def drop_features(self, state: State, first: int) -> None:
        """No other weight depends on them."""

    @property
    def reads_rows(self) -> bool:
        return Trait.ROWS in self.needs

    @kernel(fast=True)
    def look(self, state: State, x: Row, round: Round) -> tuple[float, float]:
        score = norm = 0.0
        for j, value in x:
            feature = state.at(j, value)
            score += self.play(feature.theta, feature, round) * value
            norm += value * value * (1.0 / self.curvature(feature))
        return score, norm

    @kernel
    def commit(self, state: State, x: Row, round: Round) -> None:
        if round.c == 0 and not self.reads_rows:
            return
        for j, value in x:
            feature = state.at(j, value)
            z = round.c * value
            self.update(feature, z, self.play(feature.theta, feature, round), round)
            feature.theta += z


class DiagonalQuadratic(CoordinateWise):
    """g(w) = ½ Σ Dᵢwᵢ². Give D as `curvature`, and perhaps `update`; it takes every penalty."""

    @property
    def provides(self) -> Collection[str]:
        return (Trait.NONNEGATIVE, Trait.HOMOGENEOUS, Trait.TAKES_THRESHOLD, Trait.TAKES_PENALTY)

    @kernel
    def remembered(self, theta: Values, state: State) -> Values:
        """θ − d, where d is the input that has been forgotten. g then gains ⟨d, w⟩.

        One that overrides this provides `Trait.FORGETS` alone, and needs a constant schedule.
        """
        return theta

    def _forgotten(self, state: State) -> Values:
        return -self.remembered(np.zeros_like(state.theta), state)

    def value(self, w: Array, state: State) -> float:
        return float(np.vdot(0.5 * (w * self.curvature(state)) + self._forgotten(state), w))

    def gradient(self, w: Array, state: State) -> Values:
        return w * self.curvature(state) + self._forgotten(state)

    def conjugate(self, theta: Array, state: State) -> float:
        held = self.remembered(theta, state)
        return 0.5 * float(np.vdot(held / self.curvature(state), held))

    @kernel
    def mirror(self, theta: Values, state: State) -> Values:
        return self.remembered(theta, state) / self.curvature(state)

    @kernel
    def play(self, theta: Values, state: State, round: Round) -> Values:
        return round.shrink(self.remembered(theta, state), round.scale * self.curvature(state))
