from collections.abc import Collection

import attrs

from omdkit.losses import Squared
from omdkit.plugin import InputRule, Loss, Round, State, Trait, kernel, positive


@attrs.frozen
class Gradient(InputRule):
    """z = −eta·ℓ'(s, y)·x"""

    name = "gradient"
    loss: Loss = attrs.field(default=Squared())
    eta: float = attrs.field(default=1.0, validator=positive)

    @property
    def provides(self) -> Collection[str]:
        return (Trait.SUBGRADIENT, Trait.KEEPS_ROWS, *([Trait.UNIT_RATE] if self.eta == 1 else []))

    @kernel
    def step(self, state: State, round: Round) -> tuple[float, float]:
        return -self.eta * self.loss.derivative(round.score, round.label), 1.0
