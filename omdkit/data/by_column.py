"""A block of rows, looked at by column, as feature stages want it."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from omdkit.data.rows import Name, Rows
from omdkit.protocols import stage as api
from omdkit.protocols.stage import Value

_ENTRY = object()
"""In place of a number's value, which is its entry in the matrix."""


class ByColumn:
    def __init__(
        self,
        rows: Rows,
        value_of: Callable[[Any], Value],
        is_only_text: Callable[[Name], bool],
        orders: Mapping[Name, str],
    ) -> None:
        """`value_of` gives a cell's meaning, which in some columns is just its text."""
        self.rows, self.matrix, self.cells = rows, rows.matrix, list(rows.cells or ())
        self._orders = orders
        self._names = [cell[0] if type(cell) is tuple else cell for cell in self.cells]
        self.values = np.fromiter(
            (cell[1] if type(cell) is tuple else _ENTRY for cell in self.cells), object
        )
        self._is_entry = self.values == _ENTRY
        (written,) = np.nonzero(~self._is_entry)
        codes, names = api.numbered(list(map(self._names.__getitem__, written.tolist())))
        groups = np.split(written[np.argsort(codes, kind="stable")], np.cumsum(np.bincount(codes)))
        self.with_text: dict[Name, NDArray[np.intp]] = {}
        """Each column's cells that hold text."""
        for name, own in zip(names, groups, strict=False):
            if not (is_only_text(name) and all(map(isinstance, self.values[own], repeat(str)))):
                self.values[own] = [value_of(self.cells[k]) for k in own.tolist()]
            is_text = np.fromiter(map(isinstance, self.values[own], repeat(str)), np.bool_)
            if is_text.any():
                self.with_text[name] = own[is_text]

    @cached_property
    def row_of(self) -> NDArray[np.intp]:
        return np.repeat(np.arange(self.matrix.rows), np.diff(self.matrix.indptr))

    def cells_of(self, names: set[Name]) -> NDArray[np.bool_]:
        return np.fromiter(map(names.__contains__, self._names), np.bool_, len(self.cells))

    def column(self, name: Name, values: NDArray[Any]) -> api.Column:
        return api.Column(name, values.tolist(), self._orders.get(name))

    def combinations(
        self, names: Sequence[Name]
    ) -> tuple[NDArray[np.intp], NDArray[np.intp], list[api.Column]]:
        """The rows with any of some columns, each one's place in the columns, and those.

        Rows with the same text share a place.
        """
        matrix, row_of = self.matrix, self.row_of
        values = np.full((len(names), matrix.rows), None, object)
        keys, has_any = np.zeros(matrix.rows, np.int64), np.zeros(matrix.rows, np.bool_)
        for line, name in zip(values, names, strict=True):
            (entries,) = np.nonzero(self.cells_of({name})[matrix.indices])
            cells, rows = matrix.indices[entries].astype(np.int64), row_of[entries]
            is_entry = self._is_entry[cells]
            line[rows] = np.where(
                is_entry, matrix.values[entries].astype(object), self.values[cells]
            )
            has_any[rows] |= np.not_equal(line[rows], None)  # type: ignore[call-overload]
            keys *= len(self.cells) + matrix.rows + 1
            keys[rows] += 1 + np.where(is_entry, len(self.cells) + rows, cells)
            keys = np.unique(keys, return_inverse=True)[1]
        (rows,) = np.nonzero(has_any)
        _, firsts, picks = np.unique(keys[rows], return_index=True, return_inverse=True)
        distinct = values[:, rows[firsts]]
        return rows, picks, [self.column(*own) for own in zip(names, distinct, strict=True)]
