"""Named input: one mapping a row."""

import math
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime, time
from itertools import count
from typing import Any

import numpy as np

from omdkit.data.labels import NUMBERS, as_number
from omdkit.data.rows import Cell, Name, Reading, Rows, value_problem
from omdkit.engine.matrix import Matrix
from omdkit.errors import Problem, RowError, brief

_BLOCK_ROWS = 4096
FOR_DATES = "; features='auto' reads dates"


def cells_of(x: Any, reading: Reading) -> tuple[dict[Cell, float], int]:
    """A row's cells and the count of its missing values, or a `RowError` with the cause."""
    if type(x) is not dict and not isinstance(x, Mapping):
        raise RowError(0, f"expected a dict like the other rows, not {brief(x)}")
    cells: dict[Cell, float] = {}
    absent, coded = 0, reading.categorical
    for key, value in x.items():
        if type(value) is float and type(key) is str and value - value == 0.0 and key not in coded:
            cells[key] = value  # a finite number, as most cells are
            continue
        name = key if type(key) is str else _name(key)
        if type(value) is not float and type(value) is not str:
            value = _plain(name, value, reading)
        if value != value or value == "":
            if reading.missing == "error":
                raise _refusal(value_problem(name, math.nan))
            absent += 1
            continue
        if type(value) is str or name in coded:
            cells[name, value] = 1.0
        elif math.isfinite(value := value if type(value) is float else as_number(value)):
            cells[name] = value
        else:
            raise _refusal(value_problem(name, value))
    return cells, absent


def plain_cells(cells: Mapping[Cell, float]) -> list[list[Any]]:
    """A row's names and values as JSON can hold them."""
    return [list(cell) if type(cell) is tuple else [cell, own] for cell, own in cells.items()]


def _refusal(problem: Problem) -> RowError:
    return RowError(0, problem.cause, kind=problem.kind)


def _name(key: object) -> Name:
    if isinstance(key, str):
        return str(key)
    if isinstance(key, int | np.integer):
        return int(key)
    raise RowError(0, f"a feature's name is text or a whole number, not {brief(key)}")


def _plain(name: Name, value: object, reading: Reading) -> int | float | str:
    if isinstance(value, str):
        return str(value)
    if isinstance(value, int | np.integer):
        return int(value)  # as a category, a long identifier must keep its digits
    if isinstance(value, NUMBERS):
        return as_number(value)
    if value is None or value is getattr(sys.modules.get("pandas"), "NA", None):
        return math.nan
    is_date = isinstance(value, date | time | np.datetime64)
    if is_date and reading.takes_dates:
        return math.nan if value != value else iso_text(value)
    cause = f"feature {name!r} is {brief(value)}, which is neither a number nor text"
    raise RowError(0, cause + (FOR_DATES if is_date else ""))


def iso_text(value: Any) -> str:
    if isinstance(value, np.datetime64):
        return str(value.astype("M8[s]")).replace("T", " ")
    return value.isoformat(" ") if isinstance(value, datetime) else str(value.isoformat())


def dict_blocks(rows: Sequence[Any], reading: Reading) -> Iterator[Rows]:
    for start in range(0, len(rows), _BLOCK_ROWS):
        columns: dict[Cell, int] = defaultdict(count().__next__)
        indptr, problems, absent = [0], {}, 0
        indices: list[int] = []
        values: list[float] = []
        for i, x in enumerate(rows[start : start + _BLOCK_ROWS]):
            try:
                cells, missing = cells_of(x, reading)
            except RowError as error:
                problems[i] = Problem(error.kind, error.cause)
            else:
                indices += map(columns.__getitem__, cells)
                values += cells.values()
                absent += missing
            indptr.append(len(values))
        matrix = Matrix(
            len(indptr) - 1,
            len(columns),
            np.array(values, np.float64),
            np.array(indptr, np.int64),
            np.array(indices, np.uint32),
            distinct=True,
        )
        yield Rows(matrix, None, problems, absent, list(columns))
