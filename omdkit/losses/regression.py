"""Losses of the residual r = s − y."""

import attrs

from omdkit.plugin import Loss, Trait, kernel, positive, within


@attrs.frozen
class Squared(Loss):
    """r²/2, with r = s − y"""

    name = "squared"
    provides = (Trait.CURVED, Trait.SQUARED)

    @kernel
    def value(self, s: float, y: float) -> float:
        return 0.5 * (s - y) * (s - y)

    @kernel
    def derivative(self, s: float, y: float) -> float:
        return s - y

    @kernel
    def curvature(self, s: float, y: float) -> float:
        return 1.0


@attrs.frozen
class Absolute(Loss):
    """|r|"""

    name = "absolute"
    lipschitz = 1.0

    @kernel
    def value(self, s: float, y: float) -> float:
        return abs(s - y)

    @kernel
    def derivative(self, s: float, y: float) -> float:
        return 1.0 if s > y else -1.0 if s < y else 0.0


@attrs.frozen
class Huber(Loss):
    """r²/2 up to |r| = delta, and linear beyond"""

    name = "huber"
    delta: float = attrs.field(default=1.0, validator=positive)

    @property
    def lipschitz(self) -> float:
        return self.delta

    @kernel
    def value(self, s: float, y: float) -> float:
        inner = min(abs(s - y), self.delta)
        return inner * (abs(s - y) - 0.5 * inner)

    @kernel
    def derivative(self, s: float, y: float) -> float:
        return min(max(s - y, -self.delta), self.delta)


@attrs.frozen
class Quantile(Loss):
    """max(−tau·r, (1 − tau)·r)"""

    name = "quantile"
    tau: float = attrs.field(default=0.5, validator=within("between 0 and 1", lambda t: 0 < t < 1))

    @property
    def lipschitz(self) -> float:
        return max(self.tau, 1 - self.tau)

    @kernel
    def value(self, s: float, y: float) -> float:
        return self.derivative(s, y) * (s - y)

    @kernel
    def derivative(self, s: float, y: float) -> float:
        return 1 - self.tau if s > y else -self.tau if s < y else 0.0
