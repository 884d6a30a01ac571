"""Named input in columns: pandas, polars, and whatever else exports an Arrow stream."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from omdkit.data.grid import grid_rows
from omdkit.data.rows import BLOCK_CELLS, Input, Name, Reading, Rows, category
from omdkit.errors import DataError

_NUMERIC = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal)
_TEXT = (pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view)


def is_numeric(kind: Any) -> bool:
    return pa.types.is_null(kind) or any(test(kind) for test in _NUMERIC)


def is_text(kind: Any) -> bool:
    return pa.types.is_dictionary(kind) or any(test(kind) for test in _TEXT)


def frame_input(frame: Any, reading: Reading) -> Input:
    if hasattr(frame, "iloc"):  # pandas' own export would add the index as a column
        names = [name if isinstance(name, int) else str(name) for name in frame.columns.tolist()]
        count, columns = len(frame), [_from_pandas(*item) for item in frame.items()]
    else:
        table = frame if isinstance(frame, pa.Table) else pa.table(frame)
        count, names, columns = table.num_rows, table.column_names, table.columns
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise DataError(f"several columns are called {repeated[0]!r}")
    for name, column in zip(names, columns, strict=True):
        if not (is_numeric(column.type) or is_text(column.type)):
            raise DataError(
                f"column {name!r} holds {column.type}, which is neither numbers nor text; "
                "drop or convert it"
            )
    return Input(count, "named", 0, _blocks(count, names, columns, reading))


def _from_pandas(name: object, series: Any) -> Any:
    if hasattr(series, "sparse"):
        series = series.sparse.to_dense()
    try:
        return pa.chunked_array([pa.array(series, from_pandas=True)])
    except (pa.ArrowException, OverflowError) as error:
        raise DataError(f"column {name!r} must be all numbers or all text: {error}") from None


def _blocks(count: int, names: list[Any], columns: list[Any], reading: Reading) -> Iterator[Rows]:
    step = max(BLOCK_CELLS // max(len(names), 1), 1024)
    for start in range(0, count, step):
        block = [column.slice(start, step) for column in columns]
        yield _rows(min(step, count - start), names, block, reading)


def _rows(count: int, names: list[Name], columns: list[Any], reading: Reading) -> Rows:
    by_column = np.empty((len(names), count))
    indices = np.empty((count, len(names)), np.uint32)
    features: list[Name] = []
    firsts, codes = [], {}
    for j, (name, column) in enumerate(zip(names, columns, strict=True)):
        firsts.append(len(features))
        if is_text(column.type) or name in reading.categorical:
            codes[j], values = _encoded(column)
            known = [np.nan if v is None or v == "" or v != v else 1.0 for v in values]
            by_column[j] = np.take(known, codes[j])
            features += [category(name, int(v) if isinstance(v, bool) else v) for v in values[:-1]]
        else:
            floats = (
                column if column.type == pa.float64() else column.cast(pa.float64(), safe=False)
            )
            by_column[j] = floats.to_numpy()
            features.append(name)
    indices[:] = np.array(firsts, np.uint32)
    for j, own in codes.items():
        indices[:, j] += own

    return grid_rows(names, features, np.ascontiguousarray(by_column.T), indices, reading)


def _encoded(column: Any) -> tuple[NDArray[np.uint32], list[Any]]:
    """Each cell's index into the column's distinct values, the last of which is None."""
    column = column.combine_chunks()
    if not pa.types.is_dictionary(column.type):
        column = pc.dictionary_encode(column)
    elif len(column.dictionary) > len(column):  # keep a block's work in proportion to its rows
        used = pc.dictionary_encode(column.indices)
        column = pa.DictionaryArray.from_arrays(
            used.indices, column.dictionary.take(used.dictionary)
        )
    values = [*column.dictionary.to_pylist(), None]
    codes = column.indices.cast(pa.uint32()).fill_null(len(values) - 1)
    return codes.to_numpy(), values
