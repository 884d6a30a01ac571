"""A model's features: which column of its state each position or name has."""

from collections.abc import Sequence

import attrs
import numpy as np
from numpy.typing import NDArray

from omdkit.data.rows import Name, Rows
from omdkit.engine.matrix import Matrix
from omdkit.errors import DataError
from omdkit.protocols import limits


@attrs.frozen(eq=False)
class Placed:
    """Rows in the model's columns, and the names that get the next columns if they are learned."""

    matrix: Matrix
    first_new: int | None = None
    """None for rows that have no names."""
    new_names: Sequence[Name] = ()


@attrs.define(eq=False)
class Features:
    limit: int
    fixed_width: bool
    by_position: bool
    """Whether the regularizer treats columns differently, so that key order must not matter."""
    width: int = 0
    names: list[Name] = attrs.Factory(list)
    columns: dict[Name, int] = attrs.Factory(dict)

    def check_limit(self, count: int) -> None:
        if count > self.limit:
            raise DataError(too_wide(count, self.limit))

    def place(self, rows: Rows, learned: NDArray[np.bool_]) -> Placed:
        """New names take columns in their order of appearance in the rows that will be learned."""
        matrix = rows.matrix
        if rows.names is None:
            self.check_limit(matrix.columns)
            wide = attrs.evolve(matrix, min_width=matrix.columns) if self.fixed_width else matrix
            return Placed(wide)
        columns = np.array([self.columns.get(name, -1) for name in rows.names], np.int64)
        new_names: list[Name] = []
        if (columns < 0).any() and learned.any():
            new_names = self._arrivals(rows, columns, learned)
            own = {name: self.width + k for k, name in enumerate(new_names)}
            unknown = np.flatnonzero(columns < 0).tolist()
            columns[unknown] = [own.get(rows.names[k], -1) for k in unknown]
        count = self.width + len(new_names)
        if (columns < 0).any():
            indices = _renumbered(matrix, columns)
            count = self._lend_columns(rows, indices, count)
        elif np.array_equal(columns, np.arange(columns.size)):
            indices = matrix.indices
        elif (key := columns.tobytes()) in rows.shared:
            indices = rows.shared[key]
        else:
            indices = rows.shared[key] = _renumbered(matrix, columns)
        self.check_limit(count)
        return Placed(attrs.evolve(matrix, columns=count, indices=indices), self.width, new_names)

    def _arrivals(
        self, rows: Rows, columns: NDArray[np.int64], learned: NDArray[np.bool_]
    ) -> list[Name]:
        matrix, names = rows.matrix, rows.names or ()
        wanted = (columns < 0)[matrix.indices] & np.repeat(learned, np.diff(matrix.indptr))
        entries, firsts = np.flatnonzero(wanted), np.full(columns.size, wanted.size)
        np.minimum.at(firsts, matrix.indices[entries], entries)
        firsts = np.sort(firsts[firsts < wanted.size])
        arrivals = [names[k] for k in matrix.indices[firsts].tolist()]
        if self.by_position:
            row_of = np.searchsorted(matrix.indptr, firsts, "right").tolist()
            pairs = sorted(zip(row_of, arrivals, strict=True), key=lambda p: (p[0], _order(p[1])))
            arrivals = [name for _, name in pairs]
        return list(dict.fromkeys(arrivals))

    def _lend_columns(self, rows: Rows, indices: NDArray[np.uint32], count: int) -> int:
        """Give names that are only scored the blank columns after `count`, row by row."""
        entries = np.flatnonzero(indices.view(np.int32) < 0)
        row_of = np.searchsorted(rows.matrix.indptr, entries, "right")
        if self.by_position:
            names = [(rows.names or ())[k] for k in rows.matrix.indices[entries]]
            order = sorted(range(entries.size), key=lambda k: (row_of[k], _order(names[k])))
            entries = entries[order]
        places = np.arange(entries.size) - np.searchsorted(row_of, row_of)
        indices[entries] = count + places
        return count + int(places.max(initial=-1)) + 1

    def keep(self, placed: Placed, used: int) -> None:
        """Record that rows were learned, which brought the state to `used` columns."""
        if placed.first_new is None:
            self.width = max(self.width, placed.matrix.columns)
        else:
            self.add(placed.new_names[: max(used - placed.first_new, 0)], placed.first_new)

    def add(self, names: Sequence[Name], first: int = 0) -> None:
        """Give names the columns from `first` on. Doing so twice changes nothing."""
        self.columns.update({name: first + k for k, name in enumerate(names)})
        self.names[first:] = names
        self.width = len(self.names)


def _renumbered(matrix: Matrix, columns: NDArray[np.int64]) -> NDArray[np.uint32]:
    return columns.astype(np.uint32).take(matrix.indices, mode="clip")


def _order(name: Name) -> tuple[bool, Name]:
    return isinstance(name, str), name


def too_wide(count: int, limit: int) -> str:
    if limit == limits.MATRIX_FEATURES:
        way_out = "a diagonal regularizer, the preset 'auto', or hash_bits of at most 13"
        return f"{count:,} features are past a full matrix's limit of {limit:,}; use {way_out}"
    return f"{count:,} features are past the limit of {limit:,}; hash_bits folds any number in"
