"""A frame's rows, checked one by one against the rows before them."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from omdkit.errors import DataError, RowError
from omdkit.plugin import Array
from omdkit_forecast.frames import Times, amounts_of, column_of, is_number


class Columns(NamedTuple):
    time: str
    target: str
    series: str | None


class Rows(NamedTuple):
    names: list[Any]
    """Each row's series."""
    instants: Array
    clocks: Array
    values: Array
    others: Any
    """An Arrow table."""

    def take(self, rows: Any) -> "Rows":
        rows = np.asarray(rows, np.intp)
        others = self.others.take(rows) if self.others.num_columns else self.others
        names = [self.names[row] for row in rows.tolist()]
        return Rows(names, self.instants[rows], self.clocks[rows], self.values[rows], others)


def _name(cell: Any) -> Any:
    """As JSON can hold it. A frame with a gap in this column makes floats of whole numbers."""
    if isinstance(cell, float) and cell.is_integer():
        return int(cell)
    return cell if cell is None or isinstance(cell, int) else str(cell)


def read_rows(table: Any, columns: Columns, times: Times) -> tuple[Rows, dict[int, RowError]]:
    """With the errors of those that are bad in themselves."""
    names = [""] * table.num_rows
    if columns.series:
        names = list(map(_name, column_of(table, columns.series).to_pylist()))
    others = table.select([name for name in table.column_names if name not in columns])
    if nested := [field.name for field in others.schema if pa.types.is_nested(field.type)]:
        raise DataError(f"{nested[0]!r} holds lists or objects; give one value a cell, or drop it")
    values, causes = np.zeros(table.num_rows), dict[int, str]()
    if columns.target:
        values, causes = amounts_of(table, columns.target)
    for name in others.column_names:
        causes |= amounts_of(others, name)[1] if is_number(others[name]) else {}
    errors = {row: RowError(row, cause, kind="infinite") for row, cause in causes.items()}
    for row in np.flatnonzero(np.isnan(times.instants)).tolist():
        cell = table[columns.time][row].as_py()
        errors[row] = RowError(row, f"{columns.time!r} has {cell!r}, which is not a time")
    for row in (row for row, name in enumerate(names) if name is None):
        errors[row] = RowError(row, f"{columns.series!r} is empty", kind="missing")
    return Rows(names, times.instants, times.clocks, values, others), errors


def order_error(row: int, name: Any, is_repeat: bool) -> RowError:
    whose = f"series {name!r}" if name != "" else "the series"
    if is_repeat:
        hint = "If the clocks went back then, give the times with their zone"
        return RowError(row, f"{whose} already has a value for this time. {hint}")
    hint = "sort the rows by time, or mend a mistyped earlier one"
    return RowError(row, f"{whose} has already had a later time; {hint}")
