"""`hybrid`'s round, at the cost of a row's non-zeros and a bounded amount for the block."""

import math

import attrs

from omdkit.plugin import Field, Kernels, Round, Row, State, Values, kernel
from omdkit.regularizers.gram import eliminate, rotate

MATURE = math.pi
"""The energy that earns a seat: a few full-sized values. No sum of round numbers ties with π."""
TIE = 1 + 1e-9
"""Energies within this factor are equal, so that rounding never picks between them."""


@attrs.frozen
class HybridKernels(Kernels):
    a: float
    a_diagonal: float
    block: int

    @property
    def fields(self) -> dict[str, Field]:
        vector, matrix = Field((self.block,), "scratch"), Field((self.block, self.block), "scratch")
        return {
            "work": vector,
            "trial_upper": matrix,
            "trial_pivots": vector,
            "trial_centre": vector,
        }

    @kernel
    def _newcomers_fit(self, state: State, x: Row) -> bool:
        if state.crowded:
            return False
        new = 0
        for j, value in x:
            new += (value != 0) & (state.at(j, value).b == 0)
        return bool(new <= self.block - state.seated)

    @kernel
    def look(self, state: State, x: Row, round: Round) -> tuple[float, float]:
        n, work = int(state.seated), state.work
        upper, pivots, centre = state.upper, state.pivots, state.centre
        prior = self.a if self._newcomers_fit(state, x) else self.a_diagonal
        score, chi, copied = 0.0, 0.0, False
        for j, value in x:
            feature = state.at(j, value)
            if feature.seat == 0:
                if value != 0:
                    b, stiffness, point = _diagonal_with_row(feature, prior)
                    ratio = value / b
                    score += point * ratio
                    chi += ratio * ratio / stiffness
            elif abs(value) > feature.b:
                if not copied:
                    _copy_block(state, n)
                    upper, pivots, centre = (
                        state.trial_upper,
                        state.trial_pivots,
                        state.trial_centre,
                    )
                    copied = True
                _widen(work, upper, pivots, centre, n, feature, self.a)
        _spread(state, x, n)
        for i in range(n):
            pivot = work[i]
            if pivot != 0:
                score += pivot * centre[i]
                chi += pivot * (pivot / pivots[i])
                eliminate(work, upper, i, n)
        return score, chi

    @kernel
    def commit(self, state: State, x: Row, round: Round) -> None:
        work, upper, pivots, centre = state.work, state.upper, state.pivots, state.centre
        fits, c, h = self._newcomers_fit(state, x), round.c, round.h
        state.crowded = 0.0 if fits else 1.0
        slope = (h * round.score - c) / (1 + h * round.chi)
        for j, value in x:
            if value == 0:
                continue
            feature = state.at(j, value)
            if feature.seat == 0 and fits:
                _take_seat(state, feature, self.a, 0.0)
            elif feature.seat == 0:
                b, stiffness, point = _diagonal_with_row(feature, self.a_diagonal)
                ratio = value / b
                feature.point = point - slope * ratio / stiffness
                feature.stiffness = stiffness + h * ratio * ratio
                c -= h * feature.point * ratio
            elif abs(value) > feature.b:
                _widen(work, upper, pivots, centre, int(state.seated), feature, self.a)
            if abs(value) > feature.b:
                feature.energy *= (feature.b / value) * (feature.b / value)
                feature.b = abs(value)
            feature.energy += (value / feature.b) * (value / feature.b)
            feature.theta += round.c * value
        n = int(state.seated)
        _spread(state, x, n)
        _absorb(work, upper, pivots, centre, 0, n, h, c)
        if not fits and n < self.block:
            _promote(state, x, self.block - n)


@kernel
def _diagonal_with_row(feature: State, prior: float) -> tuple[float, float, float]:
    """b, A/b² and w·b, once the row's value is in the range."""
    size = abs(feature.row)
    if size <= feature.b:
        return feature.b, feature.stiffness, feature.point
    kept = feature.b / size
    stiffness = feature.stiffness * kept * kept + prior * (1 - kept * kept)
    return size, stiffness, feature.point * feature.stiffness * kept / stiffness


@kernel
def _copy_block(state: State, n: int) -> None:
    for i in range(n):
        state.trial_pivots[i], state.trial_centre[i] = state.pivots[i], state.centre[i]
        for k in range(i + 1, n):
            state.trial_upper[i, k] = state.upper[i, k]


@kernel
def _spread(state: State, x: Row, n: int) -> None:
    for i in range(n):
        state.work[i] = 0.0
    for j, value in x:
        feature = state.at(j, value)
        if feature.seat != 0:
            state.work[int(feature.seat) - 1] = value / max(feature.b, abs(value))


@kernel
def _widen(
    work: Values, upper: Values, pivots: Values, centre: Values, n: int, feature: State, a: float
) -> None:
    """Change a seated feature's unit to its new range, and add the prior that it gains.

    The first rotation is merged with the change of unit, so nothing is divided by `kept`.
    """
    i, kept = int(feature.seat) - 1, feature.b / abs(feature.row)
    before, added = pivots[i], a * (1 - kept * kept)
    pivots[i] = before * kept * kept + added
    shrink, h = before * kept / pivots[i], before * added / pivots[i]
    for k in range(i):
        upper[k, i] *= kept
    for k in range(i + 1, n):
        work[k] = upper[i, k]
        upper[i, k] *= shrink
    c = h * centre[i]
    centre[i] *= shrink
    _absorb(work, upper, pivots, centre, i + 1, n, h, c)


@kernel
def _absorb(
    work: Values,
    upper: Values,
    pivots: Values,
    centre: Values,
    first: int,
    n: int,
    h: float,
    c: float,
) -> None:
    """A += h·work·workᵀ and θ += c·work."""
    for i in range(first, n):
        pivot = work[i]
        if pivot != 0:
            before, old = pivots[i], centre[i]
            pivots[i] = before + h * pivot * pivot
            inverse = 1 / pivots[i]
            keep = before * inverse
            centre[i] = keep * old + c * pivot * inverse
            rotate(work, upper, i, n, keep, h * pivot * inverse)
            c, h = keep * (c - h * pivot * old), keep * h


@kernel
def _take_seat(state: State, feature: State, stiffness: float, point: float) -> None:
    i = int(state.seated)
    state.pivots[i], state.centre[i] = stiffness, point
    feature.seat, state.seated = i + 1.0, i + 1.0
    feature.stiffness, feature.point = 0.0, 0.0


@kernel
def _is_rising(feature: State, bar: float) -> bool:
    return bool(feature.seat == 0 and feature.row != 0 and feature.energy > bar)


@kernel
def _promote(state: State, x: Row, room: int) -> None:
    """Seat the row's mature features. If too many are, those clearly above the first left out."""
    leaders, count = state.work, 0  # the greatest energies, in falling order
    left_out = 0.0
    for j, value in x:
        if _is_rising(state.at(j, value), MATURE):
            energy = state.at(j, value).energy
            for k in range(count):
                leaders[k], energy = max(leaders[k], energy), min(leaders[k], energy)
            if count < room:
                leaders[count] = energy
                count += 1
            else:
                left_out = max(left_out, energy)
    for j, value in x:
        feature = state.at(j, value)
        if _is_rising(feature, max(MATURE, left_out * TIE)):
            _take_seat(state, feature, feature.stiffness, feature.point)
