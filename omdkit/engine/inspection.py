"""The checks on a row's entries. For a large batch another thread makes them ahead of the loop.

Neither waits for the other: the loop itself inspects any row that it finds no verdict on.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from omdkit.engine.matrix import NO_INDICES, Matrix
from omdkit.engine.native.calls import unpack
from omdkit.engine.native.loader import native
from omdkit.engine.threads import in_background
from omdkit.protocols.state import Array, kernel

CALM = 1e120
"""Under this, no product of a few of x, c and h can overflow, so an update needs no checking."""

MANY_ENTRIES = 2**19


@kernel(fast=True)
def squares(values: Array, begin: int, end: int) -> float:
    size = 0.0
    for k in range(np.uint64(begin), np.uint64(end)):
        size += values[k] * values[k]
    return size


@kernel
def width_and_order(indices: NDArray[np.uint32], begin: int, end: int) -> tuple[int, bool]:
    """1 more than a row's highest index, and whether its indices rise."""
    if begin == end:
        return 0, True
    first, one = np.uint64(begin), np.uint64(1)
    top, falls = indices[first], False
    for k in range(first + one, np.uint64(end)):
        top, falls = max(top, indices[k]), falls | (indices[k] <= indices[k - one])
    return int(np.int64(top)) + 1, not falls


class _Arguments(NamedTuple):
    columns: int
    distinct: int
    indptr: NDArray[np.int64]
    indices: NDArray[np.uint32]
    values: Array
    verdicts: NDArray[np.uint32]


@kernel
def _inspect_rows(arguments: _Arguments) -> int:
    columns, distinct, indptr, indices, values, verdicts = unpack(arguments)
    for i in range(verdicts.size):
        begin, end, width, rises = i * columns, (i + 1) * columns, columns, True
        if indptr.size:
            begin, end = indptr[i], indptr[i + 1]
            width, rises = width_and_order(indices, begin, end)
        if width <= columns and (rises or distinct) and squares(values, begin, end) < CALM:
            verdicts[i] = width + 1
    return 0


def inspect_ahead(matrix: Matrix) -> NDArray[np.uint32]:
    """Fills, in time, with 1 more than the width of each ordinary row. Any other keeps its 0."""
    if matrix.values.size < MANY_ENTRIES:
        return NO_INDICES
    rows, verdicts = (
        (matrix.indptr, matrix.indices, matrix.values),
        np.zeros(matrix.rows, np.uint32),
    )
    given = _Arguments(matrix.columns, matrix.distinct, *rows, verdicts)
    if inspect := native(_inspect_rows, given, "the checks on rows"):
        in_background(lambda: inspect(given))
    return verdicts
