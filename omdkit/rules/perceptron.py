import attrs

from omdkit.losses import Hinge as HingeLoss
from omdkit.plugin import InputRule, Round, State, Trait, kernel


@attrs.frozen
class Perceptron(InputRule):
    """z = y·x if y·s ≤ 0"""

    name = "perceptron"
    loss = HingeLoss()
    provides = (Trait.MARGIN, Trait.UNIT_ON_MISTAKES, Trait.UNIT_STEPS)

    @kernel
    def step(self, state: State, round: Round) -> tuple[float, float]:
        return (round.label, 1.0) if round.label * round.score <= 0 else (0.0, 0.0)
