from collections.abc import Collection

import attrs

from omdkit.losses import Hinge as HingeLoss
from omdkit.plugin import InputRule, Round, State, Trait, kernel, positive


@attrs.frozen
class Hinge(InputRule):
    """z = eta·y·x if y·s < 1"""

    name = "hinge"
    loss = HingeLoss()
    eta: float = attrs.field(default=1.0, validator=positive)

    @property
    def provides(self) -> Collection[str]:
        unit = [Trait.UNIT_RATE, Trait.UNIT_ON_MISTAKES, Trait.UNIT_STEPS]
        return (Trait.SUBGRADIENT, Trait.MARGIN, *(unit if self.eta == 1 else []))

    @kernel
    def step(self, state: State, round: Round) -> tuple[float, float]:
        return (self.eta * round.label, 1.0) if round.label * round.score < 1 else (0.0, 0.0)
