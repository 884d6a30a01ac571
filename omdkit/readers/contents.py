"""What `totals` asks of a batch, whether its rows are a grid, dicts or an Arrow table."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from omdkit.data.batch import Batch
from omdkit.data.cells import Name
from omdkit.protocols.state import Array
from omdkit.readers.grid import Grid

_MOST_KEYS = 64
"""Dicts may be sparse and wide, so only some of their keys become columns."""
_LARGEST = 1e300
_TOTAL = re.compile(r"(?i)\b(sub)?totals?\b")


def has_columns(batch: Batch) -> bool:
    return isinstance(batch.data, Grid | list) or hasattr(batch.data, "schema")


def number_keys(batch: Batch) -> list[Name]:
    """For dicts, the keys that hold numbers in the first rows."""
    rows = batch.data[:10] if isinstance(batch.data, list) else []
    keys = (key for row in rows for key, cell in row.items() if type(cell) in (int, float))
    return list(dict.fromkeys(keys))[:_MOST_KEYS]


def numbers_of(batch: Batch, keys: Sequence[Name]) -> Array:
    """With the target and the weight, and with 0 for a gap and for text."""
    data, columns = batch.data, list[Any]()
    if isinstance(data, Grid):
        columns.append(data.values * [kind == "number" for kind in data.kinds])
    elif isinstance(data, list):
        for key in keys:
            cells = [row.get(key) for row in data]
            columns.append(np.array([c if type(c) is float else _whole(c) for c in cells]))
    else:
        from pyarrow import types

        numeric = (c for c in data.columns if types.is_integer(c.type) or types.is_floating(c.type))
        columns += (column.to_numpy() for column in numeric)
    columns += (c for c in (batch.y, batch.weight) if c is not None and c.dtype.kind in "fiu")
    numbers = np.column_stack([np.zeros((len(batch), 0)), *columns])
    numbers[np.isnan(numbers)] = 0.0
    return numbers


def _whole(cell: Any) -> float:
    return float(cell) if type(cell) is int and abs(cell) < _LARGEST else 0.0


def says_total(cell: Any) -> bool:
    return isinstance(cell, str) and "total" in cell.lower() and bool(_TOTAL.search(cell))


def rows_called_total(batch: Batch) -> list[int]:
    data, found = batch.data, np.zeros(len(batch), np.bool_)
    if isinstance(data, list):
        texts = {cell for row in data for cell in row.values() if type(cell) is str}
        if any(map(says_total, texts)):
            found[:] = [any(map(says_total, row.values())) for row in data]
    elif not isinstance(data, Grid):
        import pyarrow.compute as pc

        from omdkit.data.frames import is_text

        for column in (column for column in data.columns if is_text(column.type)):
            has_word = pc.match_substring_regex(column.cast("large_string"), _TOTAL.pattern)
            found |= has_word.fill_null(False).to_numpy()
    elif b"total" in data.cells.data.tobytes().lower():
        has_word = np.array(list(map(says_total, data.cells.texts())))
        found |= (has_word[data.indices] & ~np.isnan(data.values)).any(axis=1)
    rows: list[int] = np.flatnonzero(found).tolist()
    return rows


def cells_of(batch: Batch, row: int) -> list[Any]:
    """Its features and its target, with None for a gap."""
    alone = batch.take(np.array([row]))
    data = alone.data.export() if isinstance(alone.data, Grid) else alone.data
    (cells,) = data if isinstance(data, list) else data.to_pylist() or [{}]
    return [*cells.values(), *([] if alone.y is None else alone.y.tolist())]
