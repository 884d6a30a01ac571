import attrs

from omdkit.losses import Squared
from omdkit.plugin import InputRule, Round, State, Trait, kernel


@attrs.frozen
class Vaw(InputRule):
    """z = y·x"""

    name = "vaw"
    loss = Squared()
    provides = (Trait.LABEL_INPUT, Trait.KEEPS_ROWS, Trait.TAKES_OFFSET)

    @kernel
    def step(self, state: State, round: Round) -> tuple[float, float]:
        return round.label - round.offset, 1.0
