"""`robust`'s round, at the cost of a row's non-zeros and a bounded amount for the block."""

import attrs
import numpy as np

from omdkit.plugin import Field, Kernels, Round, Row, State, Values, kernel
from omdkit.regularizers.block import observe, padded, project, workspace
from omdkit.regularizers.robust import seats
from omdkit.regularizers.robust.columns import (
    DISTANT,
    PLAIN,
    admit,
    begin,
    crowding,
    fill_of,
    is_calm,
    new_doubt,
    pivot_of,
    settle,
    within_reach,
)

# What `look` leaves for `commit`: the diagonal's, block's and gaps' parts of the score and of χ,
# whether every entry is calm, whether the row's new features all get seats, and their a if not.
_NOTES = "score", "chi", "block_score", "block_chi", "gap_score", "gap_chi", "calm", "fits", "prior"
SUREST = 1e-12
"""The most that one row may shrink a variance to, which keeps rounding from making it 0."""


@attrs.frozen
class RobustKernels(Kernels):
    a: float
    a_diagonal: float
    block: int

    @property
    def fields(self) -> dict[str, Field]:
        size = padded(self.block)
        return {
            **workspace(size),
            "gap": Field((size,), "scratch"),  # 1 for a distant seat that the row lacks
            **dict.fromkeys(_NOTES, Field((), "scratch")),
        }

    def beyond_row(self, state: State) -> Values:
        return state.holder[state.holder > 0].astype(np.intp) - 1

    @kernel
    def look(self, state: State, x: Row, round: Round) -> tuple[float, float]:
        for i in range(padded(int(state.seated))):
            state.spread[i], state.gap[i] = state.vacant[i], state.distant[i]
        score, chi, new, calm, per_round = 0.0, 0.0, 0, True, state.intercept / round.t
        for j, value in x:
            feature = state.at(j, value)
            if value == 0:
                continue
            if not is_calm(feature):
                calm = False
                if feature.count == 0:
                    new += 1
                    continue
                value = within_reach(feature)
            if feature.seat != 0:
                _spread(state, feature, value)
            else:
                own_score, own_chi = _terms(feature, value, per_round)
                score, chi = score + own_score, chi + own_chi
        state.score, state.chi, state.calm = score, chi, 1.0 * calm
        state.fits = 1.0 * (state.started == 0 and new <= self.block)
        seated = new if state.fits else state.intercept * (state.started == 0)
        _project(state)
        _weigh_gaps(state, self.a)
        if not calm:
            state.prior = self.a_diagonal * crowding(new * state.started)
            chi += seated / self.a + (new - seated) / state.prior
        return score + state.gap_score + state.block_score, chi + state.gap_chi + state.block_chi

    @kernel
    def commit(self, state: State, x: Row, round: Round) -> None:
        trust = 1.0 if state.calm else self._admit_row(state, x, round.t)
        n, gap_score, gap_chi = int(state.seated), state.gap_score, state.gap_chi
        h, outside = trust * round.h, state.chi + gap_chi
        chi, score = outside + state.block_chi, state.score + gap_score + state.block_score
        slope, rate = (h * score - trust * round.c) / (1 + h * chi), h / (1 + h * chi)

        most, bias, is_trusted, per_round = 0.0, 0.0, trust == 1, state.intercept / round.t
        for j, value in x:
            if value == 0:
                continue
            feature = state.at(j, value)
            feature.theta += round.c * value
            if feature.seat == 0:
                held = value if is_trusted else within_reach(feature)
                bias += _learn_on_diagonal(feature, held, slope, rate, per_round)
                most = max(most, feature.count)
            else:
                settle(feature)
                state.tenure[np.uint64(int(feature.seat) - 1)] = feature.count
                if feature.frame == DISTANT:
                    seats.describe_gap(state, feature, int(feature.seat) - 1)
        state.centre[0] += bias
        for i in range(n if gap_chi else 0):
            state.gap_point[i] -= state.gap[i] * slope / (self.a + state.gap_gain[i])
            state.gap_gain[i] += state.gap[i] * h
        for k in range(padded(n)):
            state.gain[k] = 0.0
        # To the block, the doubt about all other weights is more noise.
        observe(state, state.lower, state.variances, state.white, n, 1.0, h / (1 + h * outside))
        for k in range(n):
            state.centre[k] -= slope * state.gain[k]
        if most > max(state.bar, seats.EARNED):
            seats.promote(state, x, self.block)
        self.wander(state, x, round.t)

    @kernel
    def wander(self, state: State, x: Row, t: float) -> None:
        """Ends the round, for a subclass whose weights take a random walk."""
        return

    @kernel
    def _admit_row(self, state: State, x: Row, t: float) -> float:
        """Give each column its frame, and mend `look`'s notes. Gives how far to trust the row."""
        wildness, moved, bias, per_round = 1.0, False, state.centre[0], state.intercept / t
        score = chi = 0.0
        for j, value in x:
            feature, changed = state.at(j, value), False
            if value == 0:
                continue
            if feature.count == 0:
                begin(feature)
                feature.variance, state.started, changed = 1 / state.prior, 1.0, True
                if state.fits or j < state.intercept:
                    feature.variance = 1 / self.a
                    seats.take_seat(state, feature, j)
            elif not is_calm(feature):
                own, changed = self._admit(state, feature, t)
                wildness, value = max(wildness, own), within_reach(feature)
            if feature.seat == 0:
                own_score, own_chi = _terms(feature, value, per_round)
                score, chi = score + own_score, chi + own_chi
            else:
                moved |= _spread(state, feature, value) or changed
        state.score, state.chi = score, chi
        if moved:
            _project(state)
        else:
            state.block_score += state.centre[0] - bias
        _weigh_gaps(state, self.a)
        return 1 / (wildness * wildness * wildness * wildness)

    @kernel
    def _admit(self, state: State, feature: State, t: float) -> tuple[float, bool]:
        """Carry a weight into its column's new frame. Also gives whether the block has moved."""
        frame, width, fill = feature.frame, feature.width, fill_of(feature)
        wildness, afresh = admit(feature, t, state.intercept != 0)
        if not afresh and (feature.frame, feature.width, fill_of(feature)) == (frame, width, fill):
            return wildness, False
        pivot, kept = pivot_of(feature, t, frame, state.intercept != 0), width / feature.width
        if feature.seat != 0:
            i = int(feature.seat) - 1
            if afresh:
                seats.restart(state, i, width, pivot, 1 / self.a)
            elif kept < 1:
                seats.widen(state, i, kept, self.a)
                if feature.frame != PLAIN and state.seated == self.block:
                    seats.loosen(state, feature, i, new_doubt(kept))
            seats.describe_gap(state, feature, i)
            return wildness, True
        state.centre[0] += feature.point * ((pivot - fill) / width)
        kept = 0.0 if afresh else kept
        factor = 1 / (kept * kept + feature.variance * self.a_diagonal * (1 - kept * kept))
        feature.point, feature.variance = feature.point * kept * factor, feature.variance * factor
        state.centre[0] -= feature.point * ((pivot - fill_of(feature)) / feature.width)
        return wildness, True


@kernel
def _project(state: State) -> None:
    n = int(state.seated)
    state.block_score, state.block_chi = project(
        state, state.lower, state.variances, state.centre, n
    )


@kernel
def _spread(state: State, feature: State, value: float) -> bool:
    """Put a seated feature's entry in its place. Gives whether that changed."""
    i = np.uint64(int(feature.seat) - 1)
    old, entry = state.spread[i], (value - state.anchor[i]) / feature.width
    state.spread[i], state.gap[i] = entry, 0.0
    return bool(entry != old)


@kernel(fast=True)
def _weigh_gaps(state: State, a: float) -> None:
    """The score and χ of the weights for values that the row lacks."""
    count = score = chi = 0.0
    for i in range(padded(int(state.seated))):
        count += state.gap[i]
    for i in range(padded(int(state.seated)) if count else 0):
        score += state.gap[i] * state.gap_point[i]
        chi += state.gap[i] / (a + state.gap_gain[i])
    state.gap_score, state.gap_chi = score, chi


@kernel
def _usual(feature: State, per_round: float) -> float:
    """The value about which a diagonal feature steps. A plain one's mean counts its zeros too.

    Steps about 0 would make the mean score drift, and the block would credit any counter with that.
    """
    return float(feature.mean * (feature.count * per_round if feature.frame == PLAIN else 1.0))


@kernel
def _terms(feature: State, value: float, per_round: float) -> tuple[float, float]:
    """A diagonal feature's part of the score and of χ."""
    unit = 1 / feature.width
    direction = (value - _usual(feature, per_round)) * unit
    entry = direction if feature.frame == DISTANT else value * unit
    return feature.point * entry, direction * direction * feature.variance


@kernel
def _learn_on_diagonal(
    feature: State, value: float, slope: float, rate: float, per_round: float
) -> float:
    """Gives what the intercept must gain for the score at the usual value to stay as it was."""
    usual, unit, variance = _usual(feature, per_round), 1 / feature.width, feature.variance
    direction = (value - usual) * unit
    step = slope * direction * variance
    feature.point -= step
    feature.variance = variance * max(1 - rate * direction * direction * variance, SUREST)
    settle(feature)
    change = feature.point * (feature.mean - usual) if feature.frame == DISTANT else step * usual
    return float(change * unit)
