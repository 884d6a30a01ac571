"""Margin rules whose step depends on χ, the row's squared dual norm."""

import attrs

from omdkit.losses import Hinge as HingeLoss
from omdkit.plugin import Field, InputRule, Round, State, Trait, kernel, positive


@attrs.frozen
class Aggressive(InputRule):
    """z = clip((max χ_r − y·s)/χ, 0, 1)·y·x if y·s < 1"""

    name = "aggressive"
    loss = HingeLoss()
    provides = (Trait.MARGIN, Trait.UNIT_ON_MISTAKES)
    fields = {"largest": Field(combine="max")}

    @kernel
    def step(self, state: State, round: Round) -> tuple[float, float]:
        margin = round.label * round.score
        room = max(round.chi, state.largest) - margin
        if margin >= 1 or round.chi == 0 or room <= 0:
            return 0.0, 0.0
        rate = room / round.chi
        return round.label * (1.0 if rate > 1 else rate), 1.0

    @kernel
    def update(self, state: State, round: Round) -> None:
        state.largest = max(round.chi, state.largest)


@attrs.frozen
class PassiveAggressive(InputRule):
    """z = min(C, (1 − y·s)/χ)·y·x if y·s < 1"""

    name = "passive_aggressive"
    loss = HingeLoss()
    provides = (Trait.MARGIN,)
    C: float = attrs.field(default=1.0, validator=positive)

    @kernel
    def step(self, state: State, round: Round) -> tuple[float, float]:
        shortfall = 1 - round.label * round.score
        if shortfall <= 0 or round.chi == 0:
            return 0.0, 0.0
        # A row's weight raises the cap, not the step that reaches the margin.
        rate = min(shortfall / round.chi / round.weight, self.C)
        return round.label * rate, 1.0 if rate != 0 else 0.0
