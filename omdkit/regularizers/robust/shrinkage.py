"""The prior of categories and words, which `robust` learns: useless ids make it tight.

`shrinkage` is a precision that is added to their priors. A diagonal feature is stored without it,
so that a change reaches all of them at once. The block is given it whenever it has moved far.
Both engines run these.
"""

import math

from omdkit.plugin import Field, State, kernel
from omdkit.regularizers.robust.columns import PLAIN
from omdkit.regularizers.robust.noise import noise_of

FIELDS = {
    "shrinkage": Field(),
    "shrinkage_evidence": Field(),  # the loss's recent curvature in it
    "block_shrinkage": Field(),  # what it was when the block was last given it
}
_WARM_UP = 16
"""For so many rounds it is set by the rows' size, since their labels cannot yet tell."""
_MOST_AT_FIRST, _MOST = 12.0, 1e4
_LONGEST_STEP = 0.25
_LARGEST = 1e130


@kernel
def leniency(shrinkage: float) -> float:
    """How far uneven columns are spared. Under a tight prior, common words must not be."""
    return max(1 / (1 + (shrinkage / 20) * (shrinkage / 20)), 0.03)


@kernel
def likeness(column: State, shrinkage: float) -> float:
    """How like a category a column is, from 0 to 1. It gets that share of the shrinkage.

    A sparse column whose usual value is a sliver of its width needs a large weight to matter. So
    the share is that ratio's fourth power, or with no leniency its square.
    """
    if column.frame != PLAIN:
        return 0.0
    if column.mean == column.width:  # which spares most entries two divisions
        return 1.0
    square = (column.mean / column.width) ** 2
    return float(square * square / (square + leniency(shrinkage) * (1 - square)))


@kernel
def shrink_factor(column: State, variance: float, shrinkage: float) -> float:
    """What a diagonal feature's stored weight and variance are multiplied by."""
    return 1 / (1 + shrinkage * likeness(column, shrinkage) * variance)


@kernel
def learn_shrinkage(
    state: State, a: float, crowd: float, sensitivity: float, residual: float, h: float, t: float
) -> None:
    """A Gauss–Newton step on the logarithm of the whole precision, a + shrinkage.

    `crowd` is the likeness of the row's diagonal features, summed, and `sensitivity` is the
    score's derivative in the shrinkage.
    """
    if t <= _WARM_UP:
        state.shrinkage += (min(4 * h * crowd, _MOST_AT_FIRST) - state.shrinkage) / t
        return
    precision = a + state.shrinkage
    pull = min(max(precision * sensitivity, -_LARGEST), _LARGEST)
    evidence = t / (t + 2) * state.shrinkage_evidence + min(h * pull * pull, _LARGEST * _LARGEST)
    state.shrinkage_evidence = evidence
    # Half the plain curvature, because the loss flattens out as the prior tightens.
    curvature = 0.5 * evidence + noise_of(state, False)
    if curvature > 0:
        step = min(max(residual * pull / curvature, -_LONGEST_STEP), _LONGEST_STEP)
        state.shrinkage = min(max(state.shrinkage + precision * math.expm1(step), 0.0), _MOST)


@kernel
def is_off(given: float, wanted: float, a: float) -> bool:
    """Whether a shrinkage is far enough from the wanted one to be worth an update of the block."""
    return abs(wanted - given) > 0.25 * (a + min(wanted, given))


@kernel
def is_block_due(state: State, a: float, t: float) -> bool:
    """Now and then too, because a seat's likeness changes."""
    return is_off(state.block_shrinkage, state.shrinkage, a) or t % 64 == 0


@kernel
def precision_to_add(given: float, wanted: float, variance: float, a: float) -> float:
    """For a seat with this variance. Taking shrinkage away never leaves it over its prior's."""
    return max(wanted - given, min(a + wanted - 1 / variance, 0.0))


@kernel
def factor_of_seat(given: float, variance: float, a: float) -> float:
    """`shrink_factor`, worked back from the variance of a seat that has been given so much."""
    return max(1 - given * variance, 1 / (1 + given / a))
