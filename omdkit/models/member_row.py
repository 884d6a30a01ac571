"""A mix's member with its calls laid out for one row, which it first rehearses and then learns."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from omdkit.data.features import Features
from omdkit.data.rows import Name
from omdkit.engine.matrix import Matrix
from omdkit.engine.native.calls import Call
from omdkit.engine.program import Step
from omdkit.models.classes import Head
from omdkit.models.one_row import MOST_ENTRIES, packer
from omdkit.protocols.state import Array


class Places(NamedTuple):
    """Where the mix keeps a row's numbers for one member."""

    heads: Sequence[Head]
    labels: Array
    weight: Array
    scores: Array
    offsets: Array
    """Empty if it is above no other."""
    values: Mapping[str, Array]
    """The row's in its own order, after each set of stages."""
    width: int | None
    """That of dense rows. None if rows have names."""


class MemberRow(ABC):
    calls: Sequence[Call]
    """Another list once the steps have changed."""

    def __init__(self, features: Features, view: str, places: Places) -> None:
        self._features, self.view, self._places = features, view, places
        values = places.values[view]
        self._matrix = Matrix(1, places.width or 0, values)
        if places.width is None:
            indptr, indices = np.zeros(2, np.int64), np.zeros(MOST_ENTRIES, np.uint32)
            self._matrix = Matrix(1, 0, values, indptr, indices, distinct=True)
        self._sorted = np.zeros(MOST_ENTRIES)
        self._addresses = values.ctypes.data, self._sorted.ctypes.data
        self.names: list[Name] | None = None
        """Those whose columns are in place, for values in the row's order. Streams repeat them."""
        self._new_names: list[Name] = []
        self._first_new = 0

    def place(self, row: dict[Name, float], names: list[Name]) -> None:
        """Make the calls ready for a row. A dense one needs no names."""
        features, self._new_names = self._features, []
        is_folded = features.is_full
        if self._places.width is None and (names != self.names or is_folded):
            self.names, self._first_new = None, features.width
            columns, values, self._new_names = features.place_one(row)
            packer(len(columns), "I")(self._matrix.indices.data.cast("B"), 0, *columns)
            self._matrix.indptr[1] = len(columns)
            if is_folded:
                self._sorted[: len(values)] = values
            self.names = None if self._new_names or is_folded else names
        self._make_room(self._places.width or features.width + len(self._new_names))
        for call in self.calls:
            call.block[call.at["values"]] = self._addresses[is_folded]

    def keep_names(self) -> None:
        if self._new_names:
            self._features.add(self._new_names, self._first_new)

    @abstractmethod
    def _make_room(self, width: int) -> None: ...

    @abstractmethod
    def steps(self, learns: bool) -> list[Step]:
        """Without `learns` they only write the scores. They expect an ordinary row."""

    def last_steps(self) -> list[Step]:
        return []
