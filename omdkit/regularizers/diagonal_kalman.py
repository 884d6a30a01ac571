from collections.abc import Collection

import attrs
import numpy as np

from omdkit.plugin import (
    FEATURES,
    Array,
    Field,
    Kernels,
    Round,
    Row,
    State,
    Trait,
    kernel,
    nonnegative,
    positive,
)
from omdkit.regularizers.metric import Metric, MovingQuadratic

_SUREST = 1e-10
"""The least share of its prior that a variance keeps, so that rounding leaves it positive."""


@attrs.frozen
class DiagonalKalman(MovingQuadratic, Kernels):
    """½(w − m)ᵀA(w − m), where each row keeps only the diagonal of kalman's new A⁻¹

    Features that come together share their row's evidence, where `diagonal` gives each all of it.
    A row adds `walk` to the variances of its own features, up to 1/a. Columns must be of like size.
    """

    name = "diagonal_kalman"
    examples = ({"walk": 0.05},)
    needs = (Trait.ROWS, Trait.CONSTANT, Trait.NO_PENALTY)
    fields = {"known": Field((FEATURES,)), "point": Field((FEATURES,))}  # 1/a − 1/A, and w
    a: float = attrs.field(default=1.0, validator=positive)
    walk: float = attrs.field(default=0.0, validator=nonnegative)

    @property
    def provides(self) -> Collection[str]:
        own = Trait.NONNEGATIVE, Trait.TAKES_NEWTON_STEPS
        return (*own, Trait.FORGETS) if self.walk else own

    def _measure(self, state: State) -> Metric:
        ones, stiffness = np.ones(state.point.size), 1 / (1 / self.a - state.known)
        return Metric(ones, np.arange(0), np.empty((0, 0)), stiffness, state.point.copy(), ones)

    def update(self, state: State, z: Array, w: Array, round: Round) -> None:
        pull, spread = (1 / self.a - state.known) * state.row, 1 + round.h * round.chi
        state.point += pull * (round.c - round.h * round.score) / spread
        known = state.known + pull * pull * round.h / spread - self.walk * (state.row != 0)
        state.known = np.clip(known, 0, (1 - _SUREST) / self.a)

    @kernel
    def look(self, state: State, x: Row, round: Round) -> tuple[float, float]:
        score, chi, prior = 0.0, 0.0, 1 / self.a
        for j, value in x:
            feature = state.at(j, value)
            score += feature.point * value
            chi += (prior - feature.known) * value * value
        return score, chi

    @kernel
    def commit(self, state: State, x: Row, round: Round) -> None:
        c, spread, prior, walk = round.c, 1 + round.h * round.chi, 1 / self.a, self.walk
        step, rate = (c - round.h * round.score) / spread, round.h / spread
        for j, value in x:
            feature = state.at(j, value)
            pull = (prior - feature.known) * value
            known = feature.known + pull * pull * rate - (walk if value != 0 else 0.0)
            feature.known = min(max(known, 0.0), (1 - _SUREST) * prior)
            feature.point += step * pull
            feature.theta += c * value
