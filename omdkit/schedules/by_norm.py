"""Schedules that grow with the rows' dual norms."""

import math

import attrs

from omdkit.plugin import Field, Round, Schedule, State, Trait, kernel


@attrs.frozen
class MaxNorm(Schedule):
    """max ‖x_r‖*²/σ over r ≤ t"""

    name = "max_norm"
    provides = (Trait.MAX_NORM, Trait.NONDECREASING)
    needs = (Trait.ROWS,)
    fields = {"largest": Field(combine="max")}

    @kernel
    def scale(self, state: State, round: Round) -> float:
        return max(round.norm, float(state.largest))

    @kernel
    def update(self, state: State, round: Round) -> None:
        state.largest = self.scale(state, round)


@attrs.frozen
class Adaptive(Schedule):
    """√(L²·B_t + Σ ‖ℓ'_r‖*²/σ over r < t), where B_t bounds ‖x‖*²/σ"""

    name = "adaptive"
    provides = (Trait.ADAPTIVE, Trait.NONDECREASING)
    needs = (Trait.ROWS, Trait.LIPSCHITZ)
    fields = {"largest": Field(combine="max"), "squares": Field(combine="sum")}

    @kernel
    def scale(self, state: State, round: Round) -> float:
        bound = max(round.norm, round.norm_bound, state.largest)
        return math.sqrt(round.lipschitz * round.lipschitz * bound + state.squares)

    @kernel
    def update(self, state: State, round: Round) -> None:
        state.largest = max(round.norm, state.largest)
        state.squares += round.slope * round.slope * round.norm
