"""Parquet, whose columns come with their types."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from omdkit.data.files.batch import Work
from omdkit.data.files.columns import TableState, known_spelling, plan_columns
from omdkit.data.files.options import Kind, ReadOptions
from omdkit.data.files.source import CHUNK, Source
from omdkit.data.files.tables import table_batch
from omdkit.data.frames import is_numeric, is_text
from omdkit.data.rows import BLOCK_CELLS
from omdkit.errors import DataError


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
        kept = {name: np.fromiter(table[name].to_pylist(), object) for name in columns.kept}
        numbers = first + np.arange(rows.num_rows)
        yield partial(table_batch, table, columns, source.name, numbers, kept=kept, unit="row")
        first += rows.num_rows
