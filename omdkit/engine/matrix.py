"""Rows in the one form that the loops read, and what a loop can report about a row."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from omdkit.engine.native.calls import Call
from omdkit.protocols.state import Array

NO_ENTRIES = np.empty(0)
_NO_POINTERS = np.empty(0, np.int64)
NO_INDICES = np.empty(0, np.uint32)


class Status(IntEnum):
    DONE = 0
    EXTREME = 1  # magnitudes at which the update might overflow; nothing was written
    UNSORTED = 2
    BAD_INDEX = 3
    BAD_TARGET = 4  # the label or the weight
    NEW_FEATURE = 5
    OUTSIDE_LOSS = 6
    NOT_FINITE = 7
    NOT_CONVEX = 8  # the rule gave no c, and an h below 0


class Mode(IntEnum):
    CAREFUL = 0  # stop before an update whose magnitudes are extreme
    BOLD = 1
    REHEARSE = 2  # as CAREFUL, but leave out the update itself


@attrs.frozen(eq=False)
class Matrix:
    """Dense rows laid end to end, or CSR whose `indptr` has been checked.

    The loops check the indices: that they are under `columns`, and that they rise along each row,
    unless they are known to be `distinct`. Every row counts as at least `min_width` columns wide.
    """

    rows: int
    columns: int
    values: Array
    indptr: NDArray[np.int64] = _NO_POINTERS
    indices: NDArray[np.uint32] = NO_INDICES
    distinct: bool = False
    min_width: int = 0

    @property
    def dense(self) -> bool:
        return not self.indptr.size

    def row(self, i: int) -> tuple[NDArray[np.intp], Array]:
        """The columns and values of a row's stored entries."""
        if self.dense:
            return np.arange(self.columns), self.values[i * self.columns : (i + 1) * self.columns]
        span = slice(self.indptr[i], self.indptr[i + 1])
        return self.indices[span].astype(np.intp), self.values[span]

    def take(self, rows: slice | NDArray[np.intp]) -> "Matrix":
        """Some of the rows. A slice copies no entry."""
        if self.dense:
            values = self.values.reshape(self.rows, self.columns)[rows]
            return attrs.evolve(self, rows=len(values), values=values.ravel())
        begins, ends = self.indptr[:-1][rows], self.indptr[1:][rows]
        entries: Any = slice(0)
        indptr = np.append(0, np.cumsum(ends - begins))
        if not isinstance(rows, slice):
            entries = np.arange(indptr[-1]) + np.repeat(begins - indptr[:-1], ends - begins)
        elif begins.size:
            entries = slice(begins[0], ends[-1])
        values, indices = self.values[entries], self.indices[entries]
        return attrs.evolve(self, rows=begins.size, values=values, indptr=indptr, indices=indices)

    @staticmethod
    def joined(parts: Sequence["Matrix"]) -> "Matrix":
        """One after another. All are dense and equally wide, or all are sparse."""
        rows, values = sum(own.rows for own in parts), np.concatenate([own.values for own in parts])
        if parts[0].dense:
            return attrs.evolve(parts[0], rows=rows, values=values)
        return Matrix(
            rows,
            max(own.columns for own in parts),
            values,
            np.cumsum(np.concatenate([[0], *(np.diff(own.indptr) for own in parts)])),
            np.concatenate([own.indices for own in parts]),
            all(own.distinct for own in parts),
        )

    def rows_of(self, entries: NDArray[np.intp]) -> NDArray[np.intp]:
        if self.dense:
            return entries // self.columns
        return np.searchsorted(self.indptr, entries, "right") - 1

    def canonical(self) -> "Matrix":
        """A copy with each row's entries in order and repeated columns added up."""
        first, last = self.indptr[0], self.indptr[-1]
        rows = np.repeat(np.arange(self.rows, dtype=np.int64), np.diff(self.indptr))
        keys = rows << 32 | self.indices[first:last]
        keys = keys[order := np.argsort(keys, kind="stable")]  # which is quick on short runs
        is_first = np.diff(keys, prepend=-1) != 0
        keys, entry = keys[is_first], np.cumsum(is_first) - 1
        return attrs.evolve(
            self,
            values=np.bincount(entry, self.values[first:last][order], keys.size).astype(np.float64),
            indptr=np.searchsorted(keys >> 32, np.arange(self.rows + 1)).astype(np.int64),
            indices=keys.astype(np.uint32),
            distinct=True,
        )


@attrs.define(eq=False)
class Job:
    """Rows with their labels and weights, and where their scores go.

    Without labels the rows are only scored. Without weights each has weight 1.
    """

    matrix: Matrix
    labels: Array
    weights: Array
    scores: Array
    offsets: Array = NO_ENTRIES
    """What the rule sees added to each score. `scores` are without them."""
    verdicts: NDArray[np.uint32] = NO_INDICES
    """On the matrix's rows, from `inspect_ahead`."""
    call: Call | None = None
    """The compiled engine's last."""
