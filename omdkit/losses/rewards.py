"""Losses that reward a high score and need no label."""

import math

import attrs

from omdkit.plugin import Loss, Trait, kernel


@attrs.frozen
class Linear(Loss):
    """−y·s, where y defaults to 1"""

    name = "linear"
    default_label = 1.0
    condition = "a label from −1 to 1"
    lipschitz = 1.0

    @kernel
    def admits(self, s: float, y: float) -> bool:
        return abs(y) <= 1

    @kernel
    def value(self, s: float, y: float) -> float:
        return -y * s

    @kernel
    def derivative(self, s: float, y: float) -> float:
        return -y


@attrs.frozen
class LogWealth(Loss):
    """−ln s, for portfolios: a row holds price relatives"""

    name = "log_wealth"
    default_label = 1.0
    condition = "a score above 0"
    needs = (Trait.SIMPLEX,)

    @kernel
    def admits(self, s: float, y: float) -> bool:
        return s > 0

    @kernel
    def value(self, s: float, y: float) -> float:
        return -math.log(s)

    @kernel
    def derivative(self, s: float, y: float) -> float:
        return -1 / s
