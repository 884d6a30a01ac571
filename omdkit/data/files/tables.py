"""From an Arrow table with all its columns to a batch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from omdkit.data.files.batch import Batch
from omdkit.data.files.columns import Columns


def table_batch(
    table: Any,
    columns: Columns,
    source: str,
    lines: NDArray[np.int64],
    problems: Mapping[int, str] | None = None,
    kept: Mapping[str, NDArray[Any]] | None = None,
    unit: str = "line",
) -> Batch:
    y, weight = (None if n is None else _values(table[n]) for n in (columns.target, columns.weight))
    X = table.select(columns.features)
    return Batch(X, y, weight, source, lines, unit, problems or {}, kept or {})


def _values(column: Any) -> Any:
    array = column.combine_chunks()
    if pa.types.is_dictionary(array.type):  # one Python object a distinct value, not one a row
        distinct = np.array([*array.dictionary.to_pylist(), None], object)
        return distinct[array.indices.cast(pa.int64()).fill_null(-1).to_numpy()]
    return np.asarray(array.to_numpy(zero_copy_only=False))
