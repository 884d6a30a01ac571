"""Values far outside a seated column's range, once its slope has failed to explain them.

They then count as gaps. The gap's weight learns what they mean: nothing if they are slips, or a
second mode's level. Both engines run these.
"""

import math

from omdkit.plugin import Round, State, kernel
from omdkit.regularizers.robust.columns import is_far

_TOO_MANY, _MOST = 2.25, 8.0


@kernel
def is_set_apart(state: State, column: State) -> bool:
    has_missed = column.seat != 0 and state.misses[int(column.seat) - 1] > _TOO_MANY
    return bool(has_missed and is_far(column))


@kernel
def judge_slope(state: State, column: State, held: float, score: float, round: Round) -> None:
    """Count a miss if a far value's label shows under half, or over twice, the slope's effect.

    `held` is the value within its reach, and `score` is the row's before the step.
    """
    i = int(column.seat) - 1
    slope = state.centre[i] / column.width
    used = state.gap_point[i] if is_set_apart(state, column) else slope * (held - column.mean)
    # A class cannot show more of an effect than the score has claimed.
    effect = slope * ((column.row if round.lipschitz == math.inf else held) - column.mean)
    shown = (round.c - round.h * (score - used)) * math.copysign(1.0, effect)
    is_hit = 0.5 * round.h * abs(effect) <= shown <= 2 * round.h * abs(effect)
    state.misses[i] = min(max(state.misses[i] + (-0.5 if is_hit else 1.0), 0.0), _MOST)
