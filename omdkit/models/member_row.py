"""A mix's member with its calls laid out for one row, which it first rehearses and then learns."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from omdkit.data.features import Features
from omdkit.data.rows import Name
from omdkit.engine.matrix import Matrix
from omdkit.models.classes import Head
from omdkit.models.one_row import MOST_ENTRIES, packer
from omdkit.protocols.state import Array


class Places(NamedTuple):
    """Where the mix keeps a row's numbers for one member. All but `weight` have one a head."""

    heads: Sequence[Head]
    labels: Array
    weight: Array
    scores: Array
    offsets: Array
    """Empty if it is above no other."""


class MemberRow(ABC):
    def __init__(self, features: Features, view: str) -> None:
        self._features, self.view = features, view
        values, indices = np.zeros(MOST_ENTRIES), np.zeros(MOST_ENTRIES, np.uint32)
        self._matrix = Matrix(1, 0, values, np.zeros(2, np.int64), indices, distinct=True)
        self._values = values.data.cast("B")
        self._names: list[Name] | None = None
        """Those whose columns are in place. Most streams repeat them."""
        self._pack = packer(0, "d")
        self._new_names: list[Name] = []
        self._first_new = 0

    def _place(self, row: dict[Name, float], names: list[Name]) -> int:
        """Gives the number of columns."""
        features = self._features
        if names == self._names and not features.is_full:
            self._pack(self._values, 0, *row.values())
            return features.width
        self._names, self._first_new = None, features.width
        columns, values, self._new_names = features.place_one(row)
        packer(len(columns), "I")(self._matrix.indices.data.cast("B"), 0, *columns)
        self._matrix.indptr[1], self._pack = len(columns), packer(len(columns), "d")
        self._pack(self._values, 0, *values)
        self._names = None if self._new_names else names
        return features.width + len(self._new_names)

    def _keep_names(self) -> None:
        if self._new_names:
            self._features.add(self._new_names, self._first_new)

    @abstractmethod
    def rehearse(self, row: dict[Name, float], names: list[Name]) -> bool:
        """Write the scores and change nothing. Gives whether the row is an ordinary one."""

    @abstractmethod
    def learn(self, rounds: int) -> bool:
        """The rehearsed row, unless it is already past `rounds`. False if a kernel raised."""
