"""The convex sets that regularizers live on."""

import math
from typing import ClassVar, Protocol

import attrs
import numpy as np

from omdkit.protocols.state import Array
from omdkit.protocols.traits import Trait


class Domain(Protocol):
    """A closed convex set. `str` describes it."""

    provides: ClassVar[tuple[str, ...]] = ()
    allows_intercept: ClassVar[bool] = True

    def project(self, u: Array) -> Array:
        """The nearest point of the set."""


@attrs.frozen
class WholeSpace(Domain):
    """Every u."""

    provides = (Trait.WHOLE_SPACE,)

    def project(self, u: Array) -> Array:
        return u

    def __str__(self) -> str:
        return "the whole space"


@attrs.frozen
class Ball(Domain):
    """‖u‖₂ ≤ radius."""

    radius: float

    def project(self, u: Array) -> Array:
        length = p_norm(u, 2.0)
        return u * (self.radius / length) if length > self.radius else u

    def __str__(self) -> str:
        return f"the ball ‖w‖₂ ≤ {self.radius:g}"


@attrs.frozen
class Box(Domain):
    """Every |uᵢ| ≤ radius."""

    radius: float

    def project(self, u: Array) -> Array:
        return np.clip(u, -self.radius, self.radius)

    def __str__(self) -> str:
        return f"the box |wᵢ| ≤ {self.radius:g}"


@attrs.frozen
class Simplex(Domain):
    """Every uᵢ ≥ 0, and Σ uᵢ = 1."""

    provides = (Trait.SIMPLEX,)
    allows_intercept = False

    def project(self, u: Array) -> Array:
        # Shifting changes nothing, and keeps the 1 from being lost beside huge entries.
        shifted = u - u.max()
        falling = np.sort(shifted, axis=None)[::-1]
        level = float(((np.cumsum(falling) - 1) / np.arange(1, u.size + 1)).max())
        projected: Array = np.maximum(shifted - level, 0.0)
        return projected

    def __str__(self) -> str:
        return "the simplex"


def p_norm(values: Array, p: float) -> float:
    """‖values‖_p over all entries, with no overflow or underflow on the way."""
    sizes = np.abs(values).ravel()
    top = float(sizes[sizes.argmax()]) if sizes.size else 0.0  # a third of the time of `max`
    if not 0 < top < math.inf:
        return top
    ratios = sizes / top
    return top * float(ratios.dot(ratios ** (p - 1)) ** (1 / p))
