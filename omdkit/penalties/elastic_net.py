"""‖w‖₁, ‖w‖²/2 and their sum. The weights that l1 removes are exactly 0."""

import attrs
import numpy as np

from omdkit.plugin import Array, Penalty, Trait, Values, kernel, nonnegative


@kernel
def soft(theta: Values, threshold: float) -> Values:
    return theta - np.minimum(np.maximum(theta, -threshold), threshold)


@attrs.frozen
class L1(Penalty):
    """strength·‖w‖₁"""

    name = "l1"
    needs = (Trait.TAKES_THRESHOLD,)
    strength: float = attrs.field(default=1e-4, validator=nonnegative)

    def value(self, w: Array) -> float:
        return self.strength * float(np.abs(w).sum())

    def gradient(self, w: Array) -> Values:
        return self.strength * np.sign(w)

    @kernel
    def prox(self, theta: Values, curvature: Values, amount: float) -> Values:
        return soft(theta, amount * self.strength) * (1.0 / curvature)


@attrs.frozen
class L2(Penalty):
    """strength/2·‖w‖²"""

    name = "l2"
    needs = (Trait.TAKES_ELASTIC_NET,)
    strength: float = attrs.field(default=1e-4, validator=nonnegative)

    @property
    def convexity(self) -> float:
        return self.strength

    def value(self, w: Array) -> float:
        return self.strength / 2 * float(np.vdot(w, w))

    def gradient(self, w: Array) -> Values:
        return self.strength * w

    @kernel
    def prox(self, theta: Values, curvature: Values, amount: float) -> Values:
        return theta * (1.0 / (curvature + amount * self.strength))


@attrs.frozen
class ElasticNet(Penalty):
    """l1·‖w‖₁ + l2/2·‖w‖²"""

    name = "elastic_net"
    needs = (Trait.TAKES_ELASTIC_NET,)
    l1: float = attrs.field(default=1e-4, validator=nonnegative)
    l2: float = attrs.field(default=1e-4, validator=nonnegative)

    @property
    def convexity(self) -> float:
        return self.l2

    def value(self, w: Array) -> float:
        return self.l1 * float(np.abs(w).sum()) + self.l2 / 2 * float(np.vdot(w, w))

    def gradient(self, w: Array) -> Values:
        return self.l1 * np.sign(w) + self.l2 * w

    @kernel
    def prox(self, theta: Values, curvature: Values, amount: float) -> Values:
        return soft(theta, amount * self.l1) * (1.0 / (curvature + amount * self.l2))
