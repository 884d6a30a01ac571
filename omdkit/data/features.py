"""A model's features: which column of its state each position or name has."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from omdkit.data.hashing import bucket_names, buckets_of
from omdkit.data.name_index import NameIndex
from omdkit.data.rows import Name, Rows
from omdkit.data.texts import Texts
from omdkit.engine.matrix import Matrix
from omdkit.errors import DataError
from omdkit.protocols import limits
from omdkit.protocols.chained import parts_of, taken


@attrs.frozen(eq=False)
class Placed:
    """Rows in the model's columns, and the names that get the next columns if they are learned."""

    matrix: Matrix
    first_new: int | None = None
    """None for rows that have no names."""
    new_names: Sequence[Name] = ()
    filled_at: int | None = None
    """The rows after which there is no room for names, so that the rest must be placed anew."""


@attrs.define(eq=False)
class Features:
    limit: int
    by_position: bool
    """Whether the regularizer treats columns differently, so that key order must not matter."""
    max_names: int | None
    """A row that comes once there are so many has its new names hashed into as many buckets."""
    width: int = 0
    names: list[Name] = attrs.Factory(list)
    columns: dict[Name, int] = attrs.Factory(dict)
    _index: NameIndex = attrs.field(factory=NameIndex, init=False)
    _bucket_columns: NDArray[np.int32] | None = attrs.field(default=None, init=False)

    @property
    def is_full(self) -> bool:
        return self.max_names is not None and len(self.names) >= self.max_names

    def lower_max_names(self, most: int) -> None:
        """Only the first so many names stay. It is safe to do twice."""
        if self.width > most and self.names:
            self.names, self._index = self.names[:most], NameIndex()
            self.columns = {name: j for j, name in enumerate(self.names)}
            self.width = most
        self._bucket_columns = None
        self.max_names = most

    def _folded(self, names: Sequence[Name]) -> list[Name]:
        assert self.max_names is not None
        folded = np.array(names, object)
        is_new = ~np.fromiter(map(self.columns.__contains__, names), np.bool_, len(names))
        folded[is_new] = bucket_names(buckets_of(folded[is_new].tolist(), self.max_names))
        return list(folded)

    def _folded_row(self, row: dict[Name, float]) -> dict[Name, float]:
        summed: dict[Name, float] = {}
        for name, value in zip(self._folded(list(row)), row.values(), strict=True):
            summed[name] = summed.get(name, 0.0) + value
        return summed

    def place_one(self, row: dict[Name, float]) -> tuple[list[int], list[float], list[Name]]:
        """As `place`: one row's columns and values, and the names that get the next columns."""
        known, is_full = self.columns, self.is_full
        row = self._folded_row(row) if is_full else row
        new = [name for name in row if name not in known]
        self.check_limit(self.width + len(new))
        lent = {
            name: j
            for j, name in enumerate(
                sorted(new, key=_order) if self.by_position else new, self.width
            )
        }
        columns, values = (
            [lent[name] if name in lent else known[name] for name in row],
            [*row.values()],
        )
        if is_full and row:
            columns, values = map(
                list, zip(*sorted(zip(columns, values, strict=True)), strict=True)
            )
        return columns, values, list(lent)

    def check_limit(self, count: int) -> None:
        if count > self.limit:
            raise DataError(too_wide(count, self.limit))

    def place(self, rows: Rows, learned: NDArray[np.bool_]) -> Placed:
        """New names take columns in their order of appearance in the rows that will be learned."""
        matrix = rows.matrix
        if rows.names is None:
            self.check_limit(matrix.columns)
            return Placed(attrs.evolve(matrix, min_width=matrix.columns))
        names, columns = self._look_up(rows.names)
        if self.is_full:
            matrix = attrs.evolve(matrix, distinct=False)
        new_names: list[Name] = []
        filled_at = None
        if (columns < 0).any() and learned.any():
            new_names = self._arrivals(matrix, names, columns, learned)
            own = dict(zip(new_names, range(self.width, self.width + len(new_names)), strict=True))
            unknown = np.flatnonzero(columns < 0)
            columns[unknown] = list(map(own.get, names[unknown], repeat(-1)))
            if self.max_names and self.width < self.max_names <= self.width + len(new_names):
                holders = matrix.rows_of(
                    np.flatnonzero(columns[matrix.indices] == self.max_names - 1)
                )
                filled_at = int(holders[learned[holders]][0]) + 1
        count = self.width + len(new_names)
        if (columns < 0).any():
            indices = _renumbered(matrix, columns)
            count = self._lend_columns(matrix, names, indices, count)
        elif np.array_equal(columns, np.arange(columns.size)):
            indices = matrix.indices
        elif (key := columns.tobytes()) in rows.shared:
            indices = rows.shared[key]
        else:
            indices = rows.shared[key] = _renumbered(matrix, columns)
        self.check_limit(count)
        matrix = attrs.evolve(matrix, columns=count, indices=indices)
        return Placed(matrix, self.width, new_names, filled_at)

    def _columns_of(self, names: Sequence[Name]) -> NDArray[np.int64]:
        if isinstance(names, Texts):
            return self._index.places(names, self.names)
        return np.fromiter(map(self.columns.get, names, repeat(-1)), np.int64, len(names))

    def _look_up(self, names: Sequence[Name]) -> tuple[NDArray[Any], NDArray[np.int64]]:
        """What each name without a column would be kept as; and the columns, with −1 for those."""
        spelled = np.empty(len(names), object)
        columns = np.concatenate([self._columns_of(part) for _, part in parts_of(names)])
        unknown = np.flatnonzero(columns < 0)
        if not self.is_full:
            spelled[unknown] = list(taken(names, unknown))
            return spelled, columns
        assert self.max_names is not None
        if self._bucket_columns is None:
            self._bucket_columns = np.full(self.max_names, -1, np.int32)
        buckets = buckets_of(taken(names, unknown), self.max_names)
        unseen = self._bucket_columns[buckets] < 0
        spelled[unknown[unseen]] = own = bucket_names(buckets[unseen])
        self._bucket_columns[buckets[unseen]] = self._columns_of(own)
        columns[unknown] = self._bucket_columns[buckets]
        return spelled, columns

    def _arrivals(
        self,
        matrix: Matrix,
        names: NDArray[Any],
        columns: NDArray[np.int64],
        learned: NDArray[np.bool_],
    ) -> list[Name]:
        wanted = (columns < 0)[matrix.indices] & np.repeat(learned, np.diff(matrix.indptr))
        entries, firsts = np.flatnonzero(wanted), np.full(columns.size, wanted.size)
        np.minimum.at(firsts, matrix.indices[entries], entries)
        firsts = np.sort(firsts[firsts < wanted.size])
        arrivals = names[matrix.indices[firsts]].tolist()
        if self.by_position:
            row_of = np.searchsorted(matrix.indptr, firsts, "right").tolist()
            pairs = sorted(zip(row_of, arrivals, strict=True), key=lambda p: (p[0], _order(p[1])))
            arrivals = [name for _, name in pairs]
        return list(dict.fromkeys(arrivals))

    def _lend_columns(
        self, matrix: Matrix, spelled: NDArray[Any], indices: NDArray[np.uint32], count: int
    ) -> int:
        """Give names that are only scored the blank columns after `count`, row by row."""
        entries = np.flatnonzero(indices.view(np.int32) < 0)
        row_of = np.searchsorted(matrix.indptr, entries, "right")
        if self.by_position:
            names = spelled[matrix.indices[entries]].tolist()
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
        self.columns.update(zip(names, range(first, first + len(names)), strict=True))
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
