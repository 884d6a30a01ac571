"""Products of columns."""

from collections.abc import Sequence
from itertools import combinations, repeat
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from omdkit.plugin import Array, Cell, Column, Entries, FeatureStage, numbered

_MOST_COLUMNS = 64


class _Factors(NamedTuple):
    """A column as features. Row i has `labels[codes[i]]` with `values[i]`, or NaN for none."""

    codes: NDArray[np.intp]
    values: Array
    labels: NDArray[Any]

    @classmethod
    def of(cls, column: Column) -> "_Factors":
        cells = np.array(column.values, object)
        is_text = np.fromiter(map(isinstance, cells, repeat(str)), np.bool_, cells.size)
        own, texts = numbered(cells[is_text].tolist())
        codes, cells[is_text] = np.zeros(cells.size, np.intp), 1.0
        codes[is_text] = own + 1
        labels = [str(column.name), *map(f"{column.name}=".__add__, texts)]
        return cls(codes, cells.astype(np.float64), np.array(labels, object))


@attrs.frozen
class Cross(FeatureStage):
    """Each pair of its columns: a feature for two categories together, a product for numbers."""

    name = "cross"
    keeps_columns = True
    examples = ({"columns": ("a", "b")}, {"columns": ("a", "b", "c")})

    columns: tuple[str | int, ...] = attrs.field()

    @columns.validator
    def _are_several(self, _: object, columns: tuple[str | int, ...]) -> None:
        if not 2 <= len(columns) == len(set(columns)) <= _MOST_COLUMNS:
            raise ValueError(f"`columns` lists from 2 to {_MOST_COLUMNS} different columns")

    @property
    def reads(self) -> tuple[str | int, ...]:
        return self.columns

    def features(self, cells: Sequence[Cell]) -> dict[str, float]:
        factors = [
            (f"{name}={value}", 1.0) if isinstance(value, str) else (name, value)
            for name, value, _ in cells
            if value is not None
        ]
        return {f"{a}*{b}": x * y for (a, x), (b, y) in combinations(factors, 2)}

    def batch(self, columns: Sequence[Column]) -> Entries:
        pieces = []
        for a, b in combinations(map(_Factors.of, columns), 2):
            with np.errstate(over="ignore"):
                (rows,) = np.nonzero(~np.isnan(products := a.values * b.values))
            keys = a.codes[rows] * b.labels.size + b.codes[rows]
            pairs, features = np.unique(keys, return_inverse=True)
            names = a.labels[pairs // b.labels.size] + "*" + b.labels[pairs % b.labels.size]
            pieces.append(Entries(rows, features, products[rows], names.tolist()))
        return Entries.joined(pieces)

    def role(self, column: Column) -> str:
        return "crossed"
