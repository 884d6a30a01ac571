"""Kernels for a full matrix over a bounded block of features, each of which has a seat in it.

The block is A⁻¹ = LᵀDL, with L unit lower triangular, and rows join by Bierman's update (1977).
That is as stable as rotating A's own factor, and its loops have no chain of divisions.
"""

import numpy as np

from omdkit.plugin import Field, State, Values, kernel

TIE = 1 + 1e-9
"""Figures within this factor are equal, so that rounding never picks between them."""


def workspace(size: int) -> dict[str, Field]:
    vectors = "white", "spread", "column", "gain", "pull", "push"
    return dict.fromkeys(vectors, Field((size,), "scratch")) | {
        "totals": Field((size + 1,), "scratch")
    }


@kernel
def padded(n: int) -> int:
    """The block's arrays have zeros up to here, so that vector loops leave no remainder."""
    return (n + 7) & ~7


@kernel
def _four(i: int) -> Values:
    """Unsigned, so that indexing needs no test for a negative."""
    return np.uint64(i), np.uint64(i + 1), np.uint64(i + 2), np.uint64(i + 3)


@kernel(fast=True)
def project(
    state: State, lower: Values, variances: Values, centre: Values, n: int
) -> tuple[float, float]:
    """white = L·spread, four rows at a time; and the block's part of the score and of χ."""
    x, white = state.spread, state.white
    for i in range(0, n, 4):
        a, b, c, d = _four(i)
        first = second = third = fourth = 0.0
        for k in range(np.uint64(padded(i + 1))):
            first += lower[a, k] * x[k]
            second += lower[b, k] * x[k]
            third += lower[c, k] * x[k]
            fourth += lower[d, k] * x[k]
        white[a], white[b], white[c], white[d] = first, second, third, fourth
    score = chi = 0.0
    for i in range(n):
        score += centre[i] * x[i]
        chi += white[i] * white[i] * variances[i]
    return score, chi


@kernel(fast=True)
def observe(
    state: State, lower: Values, variances: Values, white: Values, n: int, total: float, h: float
) -> None:
    """A += (h/total)·xxᵀ, where white = L·x. Adds the old A⁻¹x to `gain`, and fills `totals`."""
    gain, pull, push, totals = state.gain, state.pull, state.push, state.totals
    totals[0] = total
    for i in range(n):
        push[i] = white[i] * variances[i]
        totals[i + 1] = h * white[i] * push[i]
    for i in range(n):
        total += totals[i + 1]
        totals[i + 1] = total
    for i in range(n):
        pull[i] = h * white[i] / totals[i]
        variances[i] *= totals[i] / totals[i + 1]
    for i in range(n, (n + 3) & ~3):
        pull[i], push[i] = 0.0, 0.0
    for i in range(0, n, 4):
        a, b, c, d = _four(i)
        for k in range(np.uint64(padded(i + 1))):
            # Written out, since a loop over the four would keep this one from being vectorised.
            first, second, third, fourth = lower[a, k], lower[b, k], lower[c, k], lower[d, k]
            so_far = gain[k]
            lower[a, k], so_far = first - pull[a] * so_far, so_far + push[a] * first
            lower[b, k], so_far = second - pull[b] * so_far, so_far + push[b] * second
            lower[c, k], so_far = third - pull[c] * so_far, so_far + push[c] * third
            lower[d, k], gain[k] = fourth - pull[d] * so_far, so_far + push[d] * fourth


@kernel
def rank(state: State, merit: float, count: int, room: int) -> tuple[int, float]:
    """Keep the greatest merits in `column`. Gives their count, and the merit left out or 0."""
    leaders = state.column
    for k in range(count):
        leaders[k], merit = max(leaders[k], merit), min(leaders[k], merit)
    if count == room:
        return count, merit
    leaders[count] = merit
    return count + 1, 0.0
