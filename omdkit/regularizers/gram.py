"""A matrix kept as A = UᵀDU, with U unit upper triangular, and A⁻¹θ as U⁻¹·centre.

Rows join by Givens rotations, whose error is small relative to each column on its own. Updating
A⁻¹ directly, as in Sherman–Morrison, loses the small columns beside the large ones.
Only the part of U above the diagonal is stored, so zeros are the identity.
"""

import math
from functools import cache

import numpy as np

from omdkit.plugin import Array, Row, State, Values, kernel


@cache
def _blas() -> Values:
    from scipy.linalg import blas  # slow to import, and compiled runs never need it

    return blas


def solve_upper(upper: Array, right: Array, transposed: bool = False) -> Array:
    """U⁻¹·right, or U⁻ᵀ·right."""
    if not right.size:
        return right
    solution: Array = _blas().dtrsv(upper.T, right, lower=1, trans=int(not transposed), diag=1)
    return solution


def with_row(
    upper: Array, pivots: Array, centre: Array, x: Array, h: float, c: float
) -> tuple[Array, Array, Array]:
    """U, D and the centre for A + h·xxᵀ and θ + c·x, in NumPy."""
    from scipy.linalg import qr_insert

    if h == 0 or not x.size:
        return upper, pivots, centre + c * solve_upper(upper, x, transposed=True) / pivots
    n, root = x.size, math.sqrt(h)
    stacked = np.sqrt(pivots)[:, None] * np.column_stack([upper + np.eye(n), centre])
    row = np.append(root * x, c / root)
    return factored(qr_insert(np.eye(n), stacked, row, n, check_finite=False)[1][:n])


def factored(root: Array) -> tuple[Array, Array, Array]:
    """U, D and the centre from [R, R·A⁻¹θ], where R is upper triangular and A = RᵀR."""
    diagonal = np.diag(root)
    scaled = root / diagonal[:, None]
    return np.triu(scaled[:, :-1], 1), diagonal * diagonal, scaled[:, -1]


@kernel(fast=True)
def eliminate(work: Values, upper: Values, i: int, n: int) -> None:
    """One step of U⁻ᵀ·work, in place."""
    pivot = work[i]
    for k in range(np.uint64(i + 1), np.uint64(n)):
        work[k] -= pivot * upper[i, k]


@kernel(fast=True)
def rotate(work: Values, upper: Values, i: int, n: int, keep: float, take: float) -> None:
    """`eliminate`, while row i of U becomes keep·itself + take·work."""
    pivot = work[i]
    for k in range(np.uint64(i + 1), np.uint64(n)):
        old, entry = upper[i, k], work[k]
        work[k] = entry - pivot * old
        upper[i, k] = keep * old + take * entry


@kernel
def spread(x: Row, work: Values, width: int) -> None:
    for j in range(width):
        work[j] = 0.0
    for j, value in x:
        work[j] = value


@kernel
def join(state: State, prior: float, width: int, c: float, h: float) -> None:
    """`with_row` for the row in `state.work`, where D is `prior` + `gain`."""
    work = state.work
    for i in range(width):
        pivot = work[i]
        if pivot != 0:
            feature = state.at(i, pivot)
            before, added = prior + feature.gain, h * pivot * pivot
            inverse = 1 / (before + added)
            keep, centre = before * inverse, feature.centre
            feature.gain += added
            feature.centre = keep * centre + c * pivot * inverse
            rotate(work, state.upper, i, width, keep, h * pivot * inverse)
            c, h = keep * (c - h * pivot * centre), keep * h


def unit_inverse(upper: Array) -> Values:
    """Of a unit upper triangle. Both are given by what lies above the diagonal."""
    from scipy.linalg.lapack import dtrtri

    if not upper.size:
        return upper
    inverse = dtrtri(upper.T, lower=1, unitdiag=1)[0].T
    np.fill_diagonal(inverse, 0.0)
    return inverse
