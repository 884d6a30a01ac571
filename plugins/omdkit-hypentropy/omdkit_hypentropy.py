import attrs
import numpy as np

from omdkit import plugin
from omdkit.plugin import Array, State, Trait, Values, kernel

OMDKIT_API = 1


@attrs.frozen
class Hypentropy(plugin.CoordinateWise):
    """Σ wᵢ·asinh(wᵢ/β) − √(wᵢ² + β²) + β, on the box |wᵢ| ≤ radius (Ghai et al. 2020)"""

    name = "hypentropy"
    provides = (Trait.FIXED, Trait.GROWING, Trait.NONNEGATIVE, Trait.TAKES_THRESHOLD)
    beta: float = attrs.field(default=0.1, validator=plugin.positive)
    radius: float = attrs.field(default=10.0, validator=plugin.positive)

    @property
    def domain(self) -> plugin.Box:
        return plugin.Box(self.radius)

    def value(self, w: Array, state: State) -> float:
        return float(np.sum(w * np.arcsinh(w / self.beta) - np.hypot(w, self.beta) + self.beta))

    def conjugate(self, theta: Array, state: State) -> float:
        w = self.mirror(theta, state)
        return float(np.vdot(w, theta)) - self.value(w, state)

    @kernel
    def mirror(self, theta: Values, state: State) -> Values:
        return np.minimum(np.maximum(self.beta * np.sinh(theta), -self.radius), self.radius)

    @kernel
    def curvature(self, state: State) -> Values:
        # g'' = 1/√(w² + β²) falls to 0 far out, so g is strongly convex only on a bounded set.
        return 1 / np.sqrt(self.radius * self.radius + self.beta * self.beta)


@plugin.hookimpl
def omdkit_regularizers() -> list[type[Hypentropy]]:
    return [Hypentropy]
