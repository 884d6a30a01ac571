"""Losses of the margin y·s."""

import math

import attrs
import numpy as np

from omdkit.plugin import Array, Loss, Trait, kernel


@attrs.frozen
class Logistic(Loss):
    """ln(1 + exp(−y·s))"""

    name = "logistic"
    task = "binary"
    provides = (Trait.CURVED, Trait.LOG_LOSS)
    lipschitz = 1.0

    @kernel(fast=True)
    def value(self, s: float, y: float) -> float:
        return max(-y * s, 0.0) + math.log1p(math.exp(-abs(s)))

    @kernel
    def derivative(self, s: float, y: float) -> float:
        odds = math.exp(-abs(s))
        return -y * (odds if y * s > 0 else 1.0) / (1 + odds)

    @kernel
    def curvature(self, s: float, y: float) -> float:
        odds = math.exp(-abs(s))
        return odds / ((1 + odds) * (1 + odds))

    def log_probability(self, s: Array) -> Array:
        logarithm: Array = -np.logaddexp(0.0, -s)
        return logarithm


@attrs.frozen
class Hinge(Loss):
    """max(0, 1 − y·s)"""

    name = "hinge"
    task = "binary"
    lipschitz = 1.0

    @kernel
    def value(self, s: float, y: float) -> float:
        return max(1 - y * s, 0.0)

    @kernel
    def derivative(self, s: float, y: float) -> float:
        return -y if y * s < 1 else 0.0
