"""How far past its range a column's slope is carried: as far as is both earned and proven.

Both engines run the rules for one column. `carried_share` is the kernels' own.
"""

import math

from omdkit.plugin import Row, State, kernel
from omdkit.regularizers.robust.columns import PLAIN, TRENDING, age_of, is_trending
from omdkit.regularizers.robust.far import is_set_apart
from omdkit.regularizers.robust.noise import noise_of
from omdkit.regularizers.robust.shrinkage import shrink_factor

PROVEN = 3.0
"""A slope within so many standard errors of 0 is not carried past the range at all."""


@kernel
def nearest_in_range(column: State) -> float:
    """A column that is learned about 0 has seen 0 too."""
    low, high = column.low, column.high
    if column.frame == PLAIN:
        low, high = min(low, 0.0), max(high, 0.0)
    return float(min(max(column.row, low), high))


@kernel
def within_reach(column: State) -> float:
    """The row's value, held to as far outside the range as the column has earned."""
    low, high, mean, value = column.low, column.high, column.mean, column.row
    if low <= value <= high:
        return float(value)
    below, above = mean - low, high - mean
    if column.frame == PLAIN:
        low, high = min(low, 0.0), max(high, 0.0)
        below, above = max(below, abs(mean)), max(above, abs(mean))
    widths = 0.02 * age_of(column)
    if is_trending(column):  # a year that has risen once or twice has shown little
        widths = min(widths, 0.25 * (abs(column.steps) - TRENDING))
    # A long tail earns little, since a few rows have set its end.
    up, down = min(high - low, 2 * below), min(high - low, 2 * above)
    return float(min(max(value, low - widths * down), high + widths * up))


@kernel
def proven_share(effect: float, variance: float) -> float:
    """How much to believe of an effect with this variance: none, rising quickly to all."""
    bar = PROVEN * math.sqrt(variance)
    return 1 - (bar / effect) ** 4 if abs(effect) > bar else 0.0


@kernel
def first_zero(state: State, column: State, weight: float, variance: float) -> float:
    """What a distant column's 0 adds to the score at its mean, until one has been learned."""
    edge = nearest_in_range(column)
    excess = (within_reach(column) - edge) / column.width
    noise = noise_of(state, is_trending(column))
    share = proven_share(weight * excess, variance * excess * excess * noise)
    return float(weight * ((edge - column.mean) / column.width + share * excess))


@kernel
def carried_share(state: State, x: Row, trending: bool) -> float:
    """The share of the way past their ranges that a row's columns of one kind are carried.

    They are judged together, since columns that move together may have slopes that cancel.
    """
    n, effect, variance = int(state.seated), 0.0, 0.0
    for k in range(n):
        state.column[k] = 0.0
    for j, value in x:
        feature = state.at(j, value)
        if value == 0 or feature.count == 0 or is_trending(feature) != trending:
            continue
        excess = (within_reach(feature) - nearest_in_range(feature)) / feature.width
        if excess == 0 or is_set_apart(state, feature):
            continue
        if feature.seat == 0:
            factor = shrink_factor(feature, feature.variance, state.shrinkage)
            effect += excess * factor * feature.point
            variance += excess * excess * factor * feature.variance
        else:
            i = int(feature.seat) - 1
            effect += excess * state.centre[i]
            for k in range(i, n):
                state.column[k] += excess * state.lower[k, i]
    for k in range(n):
        variance += state.variances[k] * state.column[k] * state.column[k]
    return proven_share(effect, variance * noise_of(state, trending))
