"""Some consecutive rows of a file."""

import json
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, TypeAlias

import attrs
import numpy as np
from numpy.typing import NDArray

from omdkit.data.cells import Name
from omdkit.data.rows import Input, InputOptions, Parsed
from omdkit.errors import Problem, RowError

DATE_ORDERS = b"omdkit.date_orders"
"""The key under which an Arrow table carries what its reader settled."""


def place_number(file: int, line: int) -> int:
    return file << 40 | line


class Records(list[Any]):
    """A list of dicts that carries the date orders that its reader settled."""

    def __init__(self, rows: Iterable[Any], date_orders: Mapping[Name, str]) -> None:
        super().__init__(rows)
        self.date_orders = date_orders


@attrs.frozen(eq=False, slots=False)
class Batch:
    """`X`, `y`, `weight`, `source`, `lines` and `place` are public."""

    data: Any
    y: NDArray[Any] | None
    weight: NDArray[Any] | None
    source: str
    lines: NDArray[np.int64]
    """Each row's line in `source`, or its row number where there are no lines."""
    unit: str = "line"
    problems: Mapping[int, str] = attrs.Factory(dict)
    """Rows that could not be read. Their bad cells hold filler, so that positions stay right."""
    kept: Mapping[str, NDArray[Any]] = attrs.Factory(dict)
    units_line: int = 0
    """A line that, if it turns out bad, is probably the second row of a header."""
    date_orders: Mapping[Name, str] = attrs.Factory(dict)
    file: int = 0
    origin: Any = None
    """With a trail, its file's number in the stream, and the text that it was parsed from."""
    inputs: Mapping[InputOptions, Input] = attrs.Factory(dict)
    """`data`, where it has been converted ahead."""

    @cached_property
    def places(self) -> NDArray[np.int64]:
        """A number for each row, which rises along the stream."""
        return place_number(self.file, 0) + self.lines

    @cached_property
    def X(self) -> Any:
        """A SciPy CSR array for svmlight, a list of dicts for JSON Lines, or an Arrow table."""
        X = self.data.export() if isinstance(self.data, Parsed) else self.data
        if not self.date_orders:
            return X
        if isinstance(X, list):
            return Records(X, self.date_orders)
        return X.replace_schema_metadata({DATE_ORDERS: json.dumps(self.date_orders)})

    def __len__(self) -> int:
        return self.lines.size

    def place(self, row: int) -> str:
        return f"{self.source}, {self.unit} {self.lines[row]}"

    def error(self, row: int, problem: Problem | None = None) -> RowError:
        kind, cause = problem or Problem("unreadable", self.problems[row])
        if self.units_line and self.lines[row] == self.units_line:
            cause += ". This row has no numbers: if it holds units, remove it or pass --skip-bad"
        return RowError(row, cause, place=self.place(row), kind=kind)

    def readable(self, stop: int | None = None) -> "Batch":
        """The rows that could be read, of all or of the first few."""
        if not self.problems:
            return self
        rows = np.delete(np.arange(len(self)), list(self.problems))[:stop]
        return attrs.evolve(self.take(rows), kept={}, units_line=0)

    def take(self, rows: NDArray[np.intp]) -> "Batch":
        y, weight = (None if column is None else column[rows] for column in (self.y, self.weight))
        if isinstance(data := self.data, list):
            data = [data[i] for i in rows]
        else:
            data = data.take(rows) if hasattr(data, "schema") else data[rows]
        bad = np.flatnonzero(np.isin(rows, list(self.problems))).tolist()
        return attrs.evolve(
            self,
            data=data,
            inputs={},
            y=y,
            weight=weight,
            lines=self.lines[rows],
            problems={i: self.problems[rows[i]] for i in bad},
            kept={name: column[rows] for name, column in self.kept.items()},
        )


Work: TypeAlias = Callable[[], Batch]
"""What is left to do for a batch once its bytes are read. It may run on any thread."""
