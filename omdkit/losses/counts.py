import attrs
import numpy as np

from omdkit.plugin import Array, Loss, Trait, kernel


@attrs.frozen
class Poisson(Loss):
    """eˢ − y·s, for counts and rates; it predicts eˢ"""

    name = "poisson"
    provides = (Trait.CURVED,)
    condition = "a label of 0 or more"

    @kernel
    def admits(self, s: float, y: float) -> bool:
        return y >= 0

    @kernel
    def value(self, s: float, y: float) -> float:
        return self.curvature(s, y) - y * s

    @kernel
    def derivative(self, s: float, y: float) -> float:
        return self.curvature(s, y) - y

    @kernel
    def curvature(self, s: float, y: float) -> float:
        return float(np.exp(s))  # which overflows to infinity, where math.exp raises

    def link(self, s: Array) -> Array:
        return np.exp(np.minimum(s, 709.0))  # the most that stays finite
