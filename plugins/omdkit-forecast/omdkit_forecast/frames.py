"""Users' frames as arrays of times and values, and forecasts as the same kind of frame."""

import json
from collections.abc import Mapping
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omdkit.errors import DataError
from omdkit.plugin import Array, Column, Known, read_dates
from omdkit_forecast.steps import DAY, SECOND

_LARGEST = 1e100
_ORDERS = b"omdkit.date_orders"
"""Where `omdkit.read` notes whether a column's dates have the day or the month first."""


def kind_of(frame: Any) -> str:
    return "list" if isinstance(frame, list) else type(frame).__module__.partition(".")[0]


def as_table(frame: Any) -> Any:
    try:
        if isinstance(frame, list):
            keys = dict.fromkeys(name for row in frame for name in row)
            columns = {name: [row.get(name) for row in frame] for name in keys}
            frame = {name: pa.array(cells, from_pandas=True) for name, cells in columns.items()}
        elif kind_of(frame) == "pandas":
            periods = [name for name, kind in frame.dtypes.items() if "period" in str(kind)]
            frame = frame.assign(**{name: frame[name].dt.to_timestamp() for name in periods})
        table = pa.table(frame)
    except (pa.ArrowException, TypeError, ValueError, AttributeError) as error:
        raise DataError(f"the rows must be a frame or a list of dicts: {error}") from None
    names = [name for name in table.column_names if not name.startswith("__index_")]
    orders = {key: value for key, value in (table.schema.metadata or {}).items() if key == _ORDERS}
    return pa.table({name: _plain(table[name]) for name in names}, metadata=orders)


def _plain(column: Any) -> Any:
    """Arrow cannot take rows from polars' kind of text, nor join a dictionary to plain text."""
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if pa.types.is_dictionary(column.type) and pa.types.is_string_view(kind):
        column = column.cast(pa.dictionary(column.type.index_type, pa.large_string()))
    return column.cast(pa.large_string() if pa.types.is_string_view(kind) else kind)


def as_kind(table: Any, kind: str) -> Any:
    if kind == "list":
        return table.to_pylist()
    if kind == "polars":
        return import_module("polars").from_arrow(table)
    return table.to_pandas() if kind == "pandas" else table


def column_of(table: Any, name: str) -> Any:
    if name not in table.column_names:
        raise DataError(f"there is no column {name!r}; there are {', '.join(table.column_names)}")
    return table[name].combine_chunks()


def is_number(column: Any) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    return any(test(column.type) for test in tests)


def floats(column: Any) -> Array:
    values: Array = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return values


def numbers_in(table: Any) -> dict[str, list[float]]:
    columns = zip(table.column_names, table.columns, strict=True)
    return {name: floats(column).tolist() for name, column in columns if is_number(column)}


def rows_or_gaps(table: Any, rows: np.ndarray) -> Any:
    """A row of gaps stands for each −1."""
    return table.take(pa.array(rows, mask=rows < 0))


def with_date_order(table: Any, name: str, order: str) -> Any:
    return table.replace_schema_metadata({_ORDERS: json.dumps({name: order})})


def amounts_of(table: Any, name: str) -> tuple[Array, dict[int, str]]:
    """NaN for an empty cell; and why each bad row is bad."""
    column = column_of(table, name)
    try:
        values = floats(column)
    except pa.ArrowException as error:
        raise DataError(f"{name!r} must hold numbers: {error}") from None
    rows = np.flatnonzero(np.abs(values) > _LARGEST).tolist()
    return values, {row: f"{name!r} is {values[row]}, which is too large" for row in rows}


class Times(NamedTuple):
    kind: str
    """One of integer, number, date and time."""
    zone: str | None
    instants: Array
    """They put rows in order. NaN where there is none."""
    clocks: Array
    """As the wall's clock shows them, which is what seasons follow."""

    @classmethod
    def of(cls, table: Any, name: str, kind: str | None = None) -> "Times":
        """`kind` is that of the earlier times, if there were any."""
        column = column_of(table, name)
        if is_number(column) and kind in (None, "date"):
            column = _as_dates(column)
        if is_number(column):
            kind, values = (
                "integer" if pa.types.is_integer(column.type) else "number",
                floats(column),
            )
            values = np.where(np.isinf(values), np.nan, values)
            _check_not_weeks(name, values)
            return cls(kind, None, values, values)
        if pa.types.is_date(column.type) or pa.types.is_timestamp(column.type):
            kind = "date" if pa.types.is_date(column.type) else "time"
            zone = getattr(column.type, "tz", None)
            column = column.cast(pa.timestamp("us", zone), safe=False)
            clocks = pc.local_timestamp(column) if zone else column
            return cls(
                kind, zone, *(floats(stamps.cast(pa.int64())) for stamps in (column, clocks))
            )
        orders = json.loads((table.schema.metadata or {}).get(_ORDERS, "{}"))
        texts = [str(cell or "") for cell in column.to_pylist()]
        dates = read_dates(Column(name, texts, orders.get(name)))
        if (dates.known == Known.EITHER_ORDER).any():
            raise DataError(
                f"the dates in {name!r} could have the day or the month first; give them as "
                "dates, or pass --date-order to the command"
            )
        clocks = np.where(dates.known == Known.DATE, dates.clock * SECOND, np.nan)
        kind = "time" if (clocks % DAY > 0).any() or dates.offset.any() else "date"
        zone = "UTC" if dates.offset.any() else None
        return cls(kind, zone, clocks - dates.offset * SECOND, clocks)


def _as_dates(column: Any) -> Any:
    """Numbers such as 20240325 or 202403 are dates, if they all are."""
    known = (values := floats(column))[~np.isnan(values)]
    for scale, format in (10_000, "%Y%m%d"), (100, "%Y%m"):
        if known.size and ((known % 1 == 0) & (abs(known // scale - 2000) <= 100)).all():
            texts = column.cast(pa.int64()).cast(pa.string())
            dates = pc.strptime(texts, format, "s", error_is_null=True)
            if pc.strftime(dates, format).equals(texts):
                return dates.cast(pa.date32())
    return column


def _check_not_weeks(name: str, values: Array) -> None:
    """As plain numbers, 202452 and 202501 would be 49 steps apart."""
    years, weeks = np.divmod(values[~np.isnan(values)], 100)
    are_weeks = np.all((abs(years - 2000) <= 100) & np.isin(weeks, range(1, 54)))
    if are_weeks and np.unique(years).size > 1:
        raise DataError(f"{name!r} seems to hold years and weeks; give a date for each week")


def _stamps(times: Array, zone: str | None = None) -> Any:
    return pa.array(times.astype(np.int64), pa.timestamp("us", zone))


def clocks_at(instants: Array, zone: str) -> Array:
    return floats(pc.local_timestamp(_stamps(instants, zone)).cast(pa.int64()))


def instants_at(clocks: Array, zone: str) -> Array:
    zoned = pc.assume_timezone(_stamps(clocks), zone, ambiguous="earliest", nonexistent="latest")
    return floats(zoned.cast(pa.int64()))


def time_column(instants: Array, kind: str, zone: str | None) -> Any:
    if kind in ("integer", "number"):
        return pa.array(instants.round().astype(np.int64) if kind == "integer" else instants)
    return _stamps(instants).cast(pa.date32()) if kind == "date" else _stamps(instants, zone)


def as_texts(cells: Mapping[str, Any]) -> dict[str, str]:
    """So that omdkit reads a number as one, whatever type its column had in each frame."""
    known = {name: cell for name, cell in cells.items() if cell is not None and cell == cell}
    return {n: str(float(c) if isinstance(c, int) else c) for n, c in known.items()}
