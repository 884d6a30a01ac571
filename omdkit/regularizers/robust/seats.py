"""Kernels that change who sits in `robust`'s block, and in what frame. The intercept has seat 0.

A seat's feature enters as (x − anchor)/width, or as `vacant` in a row where it is 0.
"""

import math

from omdkit.plugin import Row, State, kernel
from omdkit.regularizers.block import TIE, observe, padded, rank
from omdkit.regularizers.robust.columns import DISTANT, fill_of, needs_seat, shift_of
from omdkit.regularizers.robust.shrinkage import (
    factor_of_seat,
    is_off,
    likeness,
    precision_to_add,
    shrink_factor,
)

EARNED = 2.0
"""After the first row, a feature needs more values than this for a seat."""
MIN_STRENGTH = 1e-9


@kernel
def merit(feature: State) -> float:
    """The most often present come first, and among equals the best known."""
    return float(feature.count + 1 / (1 + feature.variance))


@kernel
def describe_zero(state: State, feature: State, i: int) -> None:
    state.tenure[i] = feature.count + feature.gaps
    state.distant[i] = 1.0 * (feature.frame == DISTANT)
    state.vacant[i] = (fill_of(feature) - state.anchor[i]) / feature.width


@kernel
def restart(state: State, i: int, width: float, anchor: float, variance: float) -> None:
    """The intercept takes over the weight's part of the score at `anchor`, and the weight is 0.

    What the others learned stays: they keep their marginal.
    """
    lower, variances, n = state.lower, state.variances, int(state.seated)
    move = (anchor - state.anchor[i]) / width
    state.centre[0] += move * state.centre[i]
    for k in range(i, n):
        lower[k, 0] += move * lower[k, i]
        lower[k, i] = 1.0 * (k == i)
    for k in range(i):
        state.column[k], lower[i, k] = lower[i, k], 0.0
    _add_variance(state, i, variances[i])
    variances[i], state.anchor[i] = variance, anchor
    state.centre[i] = state.gap_point[i] = state.gap_gain[i] = 0.0
    state.zero_point[i] = state.zero_gain[i] = state.misses[i] = 0.0
    state.seat_shrinkage[i] = state.seat_likeness[i] = 0.0


@kernel
def _add_variance(state: State, n: int, spare: float) -> None:
    """A⁻¹ += spare·vvᵀ, for v the first n entries of `column` (Agee and Turner 1972)."""
    lower, variances, lost = state.lower, state.variances, state.column
    for r in range(n - 1, -1, -1):
        entry = lost[r]
        total = variances[r] + spare * entry * entry
        gain = spare * entry / total
        for k in range(r):
            lost[k] -= entry * lower[r, k]
            lower[r, k] += gain * lost[k]
        spare, variances[r] = spare * variances[r] / total, total


@kernel
def loosen(state: State, feature: State, i: int, variance: float) -> None:
    """Add to a weight's variance, and leave the score at its column's shift as sure as it was."""
    for k in range(i):
        state.column[k] = 0.0
    state.column[0] = (state.anchor[i] - shift_of(feature)) / feature.width
    state.column[i] = 1.0
    _add_variance(state, i + 1, variance)


@kernel
def variance_of(state: State, i: int) -> float:
    variance = 0.0
    for k in range(i, int(state.seated)):
        variance += state.variances[k] * state.lower[k, i] * state.lower[k, i]
    return variance


@kernel
def _tighten(state: State, i: int, added: float) -> None:
    """Add to the precision of a weight's prior, as an observation of 0."""
    n = int(state.seated)
    for k in range(padded(n)):
        state.column[k], state.gain[k] = state.lower[k, i], 0.0
    observe(state, state.lower, state.variances, state.column, n, 1.0, added)
    step = added * state.centre[i] / state.totals[n]
    for k in range(n):
        state.centre[k] -= step * state.gain[k]


@kernel
def shrink_block(state: State, a: float) -> None:
    """Bring each seat's shrinkage up to date, where it is far from the current one."""
    state.block_shrinkage = state.shrinkage
    for i in range(int(state.intercept), int(state.seated)):
        if state.holder[i] == 0:
            continue
        state.seat_likeness[i] = likeness(state.at(int(state.holder[i]) - 1, 0.0), state.shrinkage)
        given, wanted = state.seat_shrinkage[i], state.shrinkage * state.seat_likeness[i]
        if is_off(given, wanted, a):
            _tighten(state, i, precision_to_add(given, wanted, variance_of(state, i), a))
            state.seat_shrinkage[i] = wanted


@kernel
def widen(state: State, i: int, kept: float, a: float) -> None:
    """Add the prior that a wider range brings, and change the unit."""
    _tighten(state, i, a * (1 / (kept * kept) - 1))
    for k in range(int(state.seated)):
        if k < i:
            state.lower[i, k] *= kept
        elif k > i:
            state.lower[k, i] /= kept
    state.variances[i] /= kept * kept
    state.centre[i] /= kept
    state.seat_shrinkage[i] *= kept * kept
    state.misses[i] *= kept


@kernel
def take_seat(state: State, feature: State, j: int) -> None:
    i = 0
    while state.holder[i] != 0:
        i += 1
    state.seated, state.holder[i] = max(state.seated, i + 1.0), j + 1.0
    state.anchor[i] = shift_of(feature)
    factor = shrink_factor(feature, feature.variance, state.shrinkage)
    state.lower[i, i], state.variances[i] = 1.0, factor * feature.variance
    state.centre[i] = factor * feature.point
    state.seat_likeness[i] = likeness(feature, state.shrinkage) if j >= state.intercept else 0.0
    state.seat_shrinkage[i] = state.shrinkage * state.seat_likeness[i]
    state.centre[0] += feature.point * ((shift_of(feature) - fill_of(feature)) / feature.width)
    feature.seat, feature.variance, feature.point = i + 1.0, 0.0, 0.0
    feature.is_seated = 1.0
    describe_zero(state, feature, i)


@kernel
def _evict(state: State, i: int, a: float) -> None:
    feature = state.at(int(state.holder[i]) - 1, 0.0)
    weight, variance = state.centre[i], variance_of(state, i)
    factor = factor_of_seat(state.seat_shrinkage[i], variance, a)
    feature.seat, feature.variance, feature.point = 0.0, variance / factor, weight / factor
    feature.is_seated = 0.0
    restart(state, i, feature.width, shift_of(feature), 1.0)
    state.centre[0] -= weight * ((shift_of(feature) - fill_of(feature)) / feature.width)
    state.holder[i] = state.distant[i] = state.vacant[i] = 0.0


@kernel
def is_rising(feature: State, bar: float) -> bool:
    return bool(feature.seat == 0 and feature.row != 0 and feature.count > max(bar, EARNED))


@kernel
def promote(state: State, x: Row, block: int, a: float) -> None:
    """Seat the row's features by merit. In a full block, they evict those seen half as often."""
    room, least, most = 0, 2.0**52, 0.0
    for i in range(int(state.intercept), block):
        room += state.holder[i] == 0
        least = min(least, state.tenure[i])
    bar = state.bar
    if room == 0:
        state.bar = bar = max(bar, 2 * least)
        for j, value in x:
            most = max(most, state.at(j, value).count * is_rising(state.at(j, value), bar))
        if most == 0:
            return
        for i in range(int(state.intercept), block):
            if state.tenure[i] == least:
                _evict(state, i, a)
                room += 1
        state.bar = least
    count, left_out = 0, 0.0
    for j, value in x:
        if is_rising(state.at(j, value), bar):
            count, dropped = rank(state, merit(state.at(j, value)), count, room)
            left_out = max(left_out, dropped)
    for j, value in x:
        feature = state.at(j, value)
        if is_rising(feature, bar) and merit(feature) > left_out * TIE:
            take_seat(state, feature, j)


@kernel
def _can_be_ousted(state: State, i: int) -> bool:
    j = int(state.holder[i]) - 1
    return j > 0 and not needs_seat(state.at(j, 0.0), state.tenure[0])


@kernel
def _strength(state: State, i: int) -> float:
    """How clearly a seat's weight differs from 0. Those that are all but 0 tie."""
    return float(state.centre[i] * state.centre[i] / variance_of(state, i) + MIN_STRENGTH)


@kernel
def _is_needy(state: State, feature: State) -> bool:
    return bool(feature.seat == 0 and feature.row != 0 and needs_seat(feature, state.tenure[0]))


@kernel
def seat_the_needy(state: State, x: Row, block: int, a: float) -> None:
    """Seat the row's features that `needs_seat` picks, all or none, evicting the weakest others."""
    lacking, spare = 0, 0
    for j, value in x:
        lacking += _is_needy(state, state.at(j, value))
    for i in range(1, block):
        lacking -= state.holder[i] == 0
        spare += _can_be_ousted(state, i)
    if lacking > spare:
        return
    while lacking > 0:
        weakest = math.inf
        for i in range(1, block):
            if _can_be_ousted(state, i):
                weakest = min(weakest, _strength(state, i))
        for i in range(1, block):
            if _can_be_ousted(state, i) and not _strength(state, i) > weakest * TIE:
                _evict(state, i, a)
                lacking -= 1
    for j, value in x:
        if _is_needy(state, state.at(j, value)):
            take_seat(state, state.at(j, value), j)
