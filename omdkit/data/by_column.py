"""A block of rows, looked at by column, as feature stages want it."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from omdkit.data.rows import Name, Rows
from omdkit.data.texts import TextCells, Texts
from omdkit.protocols import stage as api
from omdkit.protocols.chained import parts_of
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
        self.rows, self.matrix, self.cells = rows, rows.matrix, rows.cells or ()
        self._orders = orders
        self._packed: dict[Name, tuple[int, Texts]] = {}
        """Columns that have no `values`, each with its first cell."""
        self._names: list[Name] = []
        self.values = np.full(len(self.cells), _ENTRY)
        for first, part in parts_of(self.cells):
            if isinstance(part, TextCells) and is_only_text(part.column):
                self._packed[part.column] = first, part.texts
                self._names += [part.column] * len(part)
                continue
            self._names += (cell[0] if type(cell) is tuple else cell for cell in part)
            self.values[first : first + len(part)] = np.fromiter(
                (cell[1] if type(cell) is tuple else _ENTRY for cell in part), object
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
        for name, (first, texts) in self._packed.items():
            self.with_text[name] = own = np.arange(first, first + len(texts))
            self._is_entry[own] = False

    @cached_property
    def row_of(self) -> NDArray[np.intp]:
        return np.repeat(np.arange(self.matrix.rows), np.diff(self.matrix.indptr))

    def cells_of(self, names: set[Name]) -> NDArray[np.bool_]:
        return np.fromiter(map(names.__contains__, self._names), np.bool_, len(self.cells))

    def column(self, name: Name, cells: NDArray[np.intp]) -> api.Column:
        if name not in self._packed:
            return api.Column(name, self.values[cells].tolist(), self._orders.get(name))
        first, texts = self._packed[name]
        return api.Column(name, texts.take(cells - first), self._orders.get(name))

    def combinations(
        self, names: Sequence[Name]
    ) -> tuple[NDArray[np.intp], NDArray[np.intp], list[api.Column]]:
        """The rows with any of some columns, each one's place in the columns, and those.

        Rows with the same text share a place.
        """
        matrix, row_of = self.matrix, self.row_of
        for name in self._packed.keys() & set(names):
            own = self.with_text[name]
            if len(names) == 1:
                (entries,) = np.nonzero((own[0] <= matrix.indices) & (matrix.indices <= own[-1]))
                return row_of[entries], matrix.indices[entries] - own[0], [self.column(name, own)]
            self.values[own] = list(self._packed[name][1])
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
        distinct = zip(names, values[:, rows[firsts]].tolist(), strict=True)
        return rows, picks, [api.Column(n, own, self._orders.get(n)) for n, own in distinct]
