"""Schedules that depend on the round's number alone."""

import math

import attrs

from omdkit.plugin import Round, Schedule, State, Trait, kernel


@attrs.frozen
class Constant(Schedule):
    """1"""

    name = "constant"
    provides = (Trait.CONSTANT, Trait.NONDECREASING)

    @kernel
    def scale(self, state: State, round: Round) -> float:
        return 1.0


@attrs.frozen
class Sqrt(Schedule):
    """√t"""

    name = "sqrt"
    provides = (Trait.SQRT, Trait.NONDECREASING)

    @kernel
    def scale(self, state: State, round: Round) -> float:
        return math.sqrt(round.t)


@attrs.frozen
class Linear(Schedule):
    """t"""

    name = "linear"
    provides = (Trait.LINEAR, Trait.NONDECREASING)

    @kernel
    def scale(self, state: State, round: Round) -> float:
        return round.t
