"""What `robust` knows of each column, and the frame in which it learns that column's weight.

Every rule compares a column with itself, so none depends on a unit. Only values other than 0
count, since a sparse row does not show the others. Both engines run these, an entry at a time.
"""

import math

import numpy as np

from omdkit.plugin import State, kernel
from omdkit.regularizers.block import TIE

FIELDS = "count", "width", "low", "high", "frame", "mean", "next_low", "next_high"
"""`next_low` and `next_high` are the runners-up, or lie outside the range after a wild value."""
PLAIN, CENTRED, DISTANT = 0.0, 1.0, 2.0
"""A column is learned about 0; about its mean; or about its mean, with 0 taken for missing."""
YOUNG = 10
"""With fewer values, a column may learn only from later ones that one was wild."""
WILD = 2 * TIE
"""A value this many widths outside the range is wild."""
LEAP = 64 * TIE
"""A range that grows by this factor keeps nothing of the weight that was learned in it."""
NARROWEST = 1e-300
"""So that a width has a reciprocal."""


@kernel
def shift_of(column: State) -> float:
    """The value about which the weight is learned."""
    return 0.0 if column.frame == PLAIN else float(column.mean)


@kernel
def fill_of(column: State) -> float:
    """The value that a row without one is scored with."""
    return float(column.mean) if column.frame == DISTANT else 0.0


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
    # A long tail earns little, since a few rows have set its end.
    up, down = min(high - low, 2 * below), min(high - low, 2 * above)
    return float(min(max(value, low - 0.02 * column.count * down), high + 0.02 * column.count * up))


@kernel
def begin(column: State) -> None:
    column.width, column.mean = max(abs(column.row), NARROWEST), column.row
    column.low = column.high = column.next_low = column.next_high = column.row


@kernel
def is_calm(column: State) -> bool:
    """Whether the row's value leaves range and frame alone. Some have the frame reviewed."""
    count = int(column.count)
    is_due = (count < YOUNG) | (count & (15 if count < 256 else 127) == 0)
    is_inside = (column.low <= column.row) & (column.row <= column.high)
    return bool(is_inside & ((column.low == column.high) | (not is_due)))


@kernel
def admit(column: State, t: float, may_centre: bool) -> tuple[float, bool]:
    """Take the row's value into the range, and choose the frame. `settle` counts it later.

    Gives how wild the value is, which is above 1 for one that stays out of the range; and whether
    the weight must start afresh.
    """
    value, frame, width = column.row, column.frame, column.width
    count = column.count + 1
    if count > YOUNG and not column.low <= value <= column.high:
        top, bottom = max(column.high, column.next_high), min(column.low, column.next_low)
        room = WILD * max(width, top - bottom)
        beyond = max(value - top, bottom - value)
        if beyond > room:
            # Each makes more room, so that a new level gets in after a few rows.
            column.next_high = top + room if value > top else column.next_high
            column.next_low = bottom - room if value < bottom else column.next_low
            return beyond / room, False

    is_common = may_centre and count > (0.4 if frame == PLAIN else 0.2) * TIE * t
    if frame == PLAIN and count < YOUNG:  # in a sparse stream, words start out common
        is_common = is_common and count == t > 2
    _widen_range(column)
    if 2 < count <= YOUNG:
        _drop_a_lone_extreme(column, is_common)
    column.frame = frame_of(column, count / t) if is_common else PLAIN
    wanted = span(column.low, column.high, column.frame != PLAIN)
    afresh = (frame == PLAIN != column.frame) or wanted * TIE < width or wanted > LEAP * width
    column.width = wanted if afresh else max(wanted, width)
    outside = max(value - column.high, column.low - value)
    return max(outside / (WILD * column.width), TIE) if outside > 0 else 0.0, afresh


@kernel
def settle(column: State) -> None:
    column.count += 1
    if column.low <= column.row <= column.high:
        column.mean += (column.row - column.mean) / column.count


@kernel
def _widen_range(column: State) -> None:
    lesser, greater = min(column.row, column.high), max(column.row, column.low)
    column.next_low = min(column.next_low, greater) if column.count > 1 else greater
    column.next_high = max(column.next_high, lesser) if column.count > 1 else lesser
    column.low, column.high = min(column.low, column.row), max(column.high, column.row)


@kernel
def _drop_a_lone_extreme(column: State, is_common: bool) -> None:
    """The first values may just lie close, so while it is young each drop makes room for more."""
    is_last = column.count + 1 == YOUNG
    limit = WILD if is_last else LEAP
    top, bottom = max(column.high, column.next_high), min(column.low, column.next_low)
    up = limit * span(bottom, column.next_high, is_common)
    down = limit * span(column.next_low, top, is_common)
    if column.high - column.next_high > up:
        column.high, column.next_high = column.next_high, column.next_high + up
        column.mean = 0.5 * column.low + 0.5 * column.high
    elif column.next_low - column.low > down:
        column.low, column.next_low = column.next_low, column.next_low - down
        column.mean = 0.5 * column.low + 0.5 * column.high
    if is_last:
        column.next_low = max(column.next_low, column.low)
        column.next_high = min(column.next_high, column.high)


@kernel
def span(low: float, high: float, is_centred: bool) -> float:
    """A range's width, which takes in 0 unless the column is centred."""
    width = high - low if is_centred and high > low else max(high, 0.0) - min(low, 0.0)
    return max(width, NARROWEST)


@kernel
def frame_of(column: State, share: float) -> float:
    """For a column that has a value in a good share of the rows."""
    low, high = column.low, column.high
    if low == high:
        return PLAIN
    distance = max(low, -high) / (high - low)
    if distance > TIE:
        return DISTANT
    if not _has_zero_on_its_scale(column):
        if distance > 0.6 * TIE and column.seat != 0:  # only a seat can mend a wrong guess at a gap
            return DISTANT
        # Where zeros are many they are more likely true, as for common words.
        has_gaps = (0.5 if column.frame == DISTANT else 0.65) * TIE < share < 1
        if has_gaps and _gaps_matter(column, distance):
            return DISTANT
    return CENTRED if share >= (1 if column.frame == PLAIN else 0.875) else PLAIN


@kernel
def _has_zero_on_its_scale(column: State) -> bool:
    """As counts do, and other values that go in steps."""
    if column.low < 0 < column.high:
        return bool(column.next_low == column.low or column.next_high == column.high)
    is_positive = column.low > 0
    step = column.low if is_positive else column.high
    far, nearer = (column.high, column.next_high) if is_positive else (column.low, column.next_low)
    is_gate = not column.low <= nearer <= column.high
    return _is_whole(far / step) and (is_gate or _is_whole(nearer / step))


@kernel
def _is_whole(ratio: float) -> bool:
    return bool(abs(ratio - np.rint(ratio)) < 1e-7)


@kernel
def _gaps_matter(column: State, distance: float) -> bool:
    """Whether, beyond chance, the values stop short of 0, or lie about a mean far from it."""
    is_distant = column.frame == DISTANT
    if distance > 0:
        return bool(distance * column.count > (0.5 if is_distant else 5.0) * TIE)
    least = 0.05 if is_distant else 0.1 + 0.5 / math.sqrt(column.count)
    return bool(abs(column.mean) > least * (column.high - column.low))


@kernel
def pivot_of(column: State, t: float, old_frame: float, may_centre: bool) -> float:
    """The value whose score stays as it is when the weight shrinks or starts afresh."""
    is_usual = old_frame != PLAIN or column.frame != PLAIN or (may_centre and column.count + 1 == t)
    return float(column.mean) if is_usual else 0.0


@kernel
def crowding(new: float) -> float:
    """What a row's new features multiply their a by, lest a long text be overconfident."""
    return max(1.0, new / 16)


@kernel
def new_doubt(kept: float) -> float:
    """The variance that a centred column's weight gains as its range grows, in a full block.

    Diagonal features that come and go with time hide a trend's wrong slope, and so confirm it.
    """
    return 2 * min(1 - kept, 0.1)
