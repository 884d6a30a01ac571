"""Parquet, whose columns come with their types."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from omdkit.data.batch import Batch, Work
from omdkit.data.frames import is_numeric, is_text
from omdkit.data.rows import BLOCK_CELLS
from omdkit.errors import DataError
from omdkit.readers.columns import Columns, TableState, known_spelling, label_array, plan_columns
from omdkit.readers.options import Kind, ReadOptions
from omdkit.readers.source import CHUNK, Source


def parquet_work(source: Source, options: ReadOptions, state: TableState) -> Iterator[Work]:
    if source.is_pipe:
        raise DataError(f"{source.name}: Parquet keeps its layout at the end, so it must be a file")
    try:
        yield from _work(source, options, state)
    except DataError as error:
        raise DataError(f"{source.name}: {error}") from None
    except (pa.ArrowException, UnicodeError) as error:
        raise DataError(f"{source.name} is cut, damaged or not Parquet: {error}") from None


def _work(source: Source, options: ReadOptions, state: TableState) -> Iterator[Work]:
    file = pyarrow.parquet.ParquetFile(source.stream, buffer_size=CHUNK, pre_buffer=False)
    schema = file.schema_arrow
    names = known_spelling(schema.names, state.memo)
    stored = dict(zip(names, schema, strict=True))

    def kind_of(name: str) -> Kind:
        kind = stored[name].type
        if not (is_numeric(kind) or is_text(kind)):
            raise DataError(
                f"column {name!r} holds {kind}, which is neither numbers nor text; "
                f"pass --drop {name!r}"
            )
        return "text" if is_text(kind) else "bool" if pa.types.is_boolean(kind) else "number"

    index = [name for name in names if name.startswith("__index_level_")]  # pandas' row labels
    columns = plan_columns(names, kind_of, options, state, index)
    coded = {*state.categorical, *options.categorical}
    for name, kind in columns.kinds.items():
        typed = name not in coded and not pa.types.is_null(stored[name].type)
        if (kind == "text") != (kind_of(name) == "text") and typed:
            raise DataError(f"column {name!r} should hold {kind}, and holds {stored[name].type}")

    wanted = list(dict.fromkeys([*columns.kinds, *columns.kept]))
    size, first = max(BLOCK_CELLS // max(len(wanted), 1), 1024), 1
    for rows in file.iter_batches(
        size, columns=[stored[n].name for n in wanted], use_threads=False
    ):
        table = pa.table({name: rows.column(stored[name].name) for name in wanted})
        yield partial(_batch, table, columns, source.name, first)
        first += rows.num_rows


def _batch(table: Any, columns: Columns, source: str, first_row: int) -> Batch:
    y, weight = (None if n is None else _values(table[n]) for n in (columns.target, columns.weight))
    kept = {name: np.fromiter(table[name].to_pylist(), object) for name in columns.kept}
    numbers = first_row + np.arange(table.num_rows)
    return Batch(table.select(columns.features), y, weight, source, numbers, "row", {}, kept)


def _values(column: Any) -> Any:
    array = column.combine_chunks()
    if pa.types.is_dictionary(array.type) or is_text(array.type):
        array = array.dictionary_encode()  # one Python object a distinct value, not one a row
        distinct = label_array([*array.dictionary.to_pylist(), None], "text")
        return distinct[array.indices.cast(pa.int64()).fill_null(-1).to_numpy()]
    return np.asarray(array.to_numpy(zero_copy_only=False))
