"""Regularizers on matrices, with the inner product ⟨A, B⟩ = tr(AᵀB). NumPy maths only."""

import math
from abc import abstractmethod

import attrs
import numpy as np

from omdkit import plugin
from omdkit.plugin import Array, State, Trait, Values

OMDKIT_API = 1


@attrs.frozen
class _MixedNorm(plugin.Regularizer):
    """‖sizes(W)‖_q²/(2(q − 1)), which is 1-strongly convex (Kakade et al. 2012)."""

    needs = (Trait.MATRICES,)
    provides = (Trait.FIXED, Trait.GROWING, Trait.NONNEGATIVE, Trait.HOMOGENEOUS)
    p: float = attrs.field(default=4.0, validator=plugin.within("at least 2", lambda p: p >= 2))

    @abstractmethod
    def sizes(self, matrix: Array) -> Array: ...

    def gains(self, sizes: Array) -> Values:
        """What the mirror map multiplies each size by."""
        return (sizes / (plugin.p_norm(sizes, self.p) or 1.0)) ** (self.p - 2) / (self.p - 1)

    def value(self, w: Array, state: State) -> float:
        return (self.p - 1) / 2 * plugin.p_norm(self.sizes(w), self.p / (self.p - 1)) ** 2

    def conjugate(self, theta: Array, state: State) -> float:
        return self.dual_norm(theta, state) ** 2 / (2 * (self.p - 1))

    def dual_norm(self, z: Array, state: State) -> float:
        return plugin.p_norm(self.sizes(z), self.p)


@attrs.frozen
class Schatten(_MixedNorm):
    """The squared q-norm of the singular values. A large p favours low rank."""

    name = "schatten"

    def sizes(self, matrix: Array) -> Values:
        return np.linalg.svd(matrix, compute_uv=False)

    def mirror(self, theta: Array, state: State) -> Values:
        left, sizes, right = np.linalg.svd(theta, full_matrices=False)
        return left * (sizes * self.gains(sizes)) @ right


@attrs.frozen
class GroupNorm(_MixedNorm):
    """The squared q-norm of the rows' lengths. A large p favours few non-zero rows."""

    name = "group_norm"

    def sizes(self, matrix: Array) -> Values:
        return np.hypot.reduce(matrix, axis=1, initial=0.0)

    def mirror(self, theta: Array, state: State) -> Values:
        return theta * self.gains(self.sizes(theta))[:, None]


def _spectrum(matrix: Array) -> tuple[Array, Array]:
    """Of the symmetric part, which is all that a symmetric W sees."""
    return np.linalg.eigh((matrix + matrix.T) / 2)


@attrs.frozen
class DensityMatrices(plugin.Domain):
    def project(self, u: Array) -> Values:
        values, vectors = _spectrum(u)
        return vectors * plugin.Simplex().project(values) @ vectors.T

    def __str__(self) -> str:
        return "the symmetric matrices with trace 1 and no negative eigenvalue"


@attrs.frozen
class VonNeumann(plugin.Regularizer):
    """tr(W ln W) + ln n, on density matrices (Tsuda, Rätsch and Warmuth 2005)."""

    name = "von_neumann"
    needs = (Trait.MATRICES, Trait.SQUARE_MATRICES)
    provides = (Trait.FIXED, Trait.GROWING, Trait.NONNEGATIVE)
    domain = DensityMatrices()

    def value(self, w: Array, state: State) -> float:
        values = _spectrum(w)[0]
        return float(values[values > 0] @ np.log(values[values > 0])) + math.log(len(w))

    def conjugate(self, theta: Array, state: State) -> float:
        return float(np.logaddexp.reduce(_spectrum(theta)[0])) - math.log(len(theta))

    def mirror(self, theta: Array, state: State) -> Values:
        values, vectors = _spectrum(theta)
        odds = np.exp(values - values.max())
        return vectors * (odds / odds.sum()) @ vectors.T

    def dual_norm(self, z: Array, state: State) -> float:
        return float(np.linalg.norm(z, 2))


@plugin.hookimpl
def omdkit_regularizers() -> list[type[plugin.Regularizer]]:
    return [Schatten, GroupNorm, VonNeumann]
