"""Some consecutive rows of a file."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, TypeAlias

import attrs
import numpy as np
from numpy.typing import NDArray

from omdkit.data.rows import Parsed
from omdkit.errors import Problem, RowError


@attrs.frozen(eq=False, slots=False)
class Batch:
    """`X`, `y`, `weight`, `source` and `lines` are public."""

    data: Any
    y: NDArray[Any] | None
    weight: NDArray[Any] | None
    source: str
    lines: NDArray[np.int64]
    """Each row's line in `source`, or its row number where there are no lines."""
    unit: str = "line"
    problems: Mapping[int, str] = attrs.Factory(dict)
    """Rows that could not be read. They hold filler, so that positions stay right."""
    kept: Mapping[str, NDArray[Any]] = attrs.Factory(dict)
    wordy_line: int = 0
    """A line that, if it turns out bad, is probably the second row of a header."""

    @cached_property
    def X(self) -> Any:
        """A SciPy CSR array for svmlight, a list of dicts for JSON Lines, or an Arrow table."""
        return self.data.export() if isinstance(self.data, Parsed) else self.data

    def __len__(self) -> int:
        return self.lines.size

    def place(self, row: int) -> str:
        return f"{self.source}, {self.unit} {self.lines[row]}"

    def error(self, row: int, problem: Problem | None = None) -> RowError:
        kind, cause = problem or Problem("unreadable", self.problems[row])
        if self.wordy_line and self.lines[row] == self.wordy_line:
            cause += ". This row has no numbers: if it holds units, remove it or pass --skip-bad"
        return RowError(row, cause, place=self.place(row), kind=kind)

    def readable(self, stop: int | None = None) -> "Batch":
        """The rows that could be read, of all or of the first few."""
        if not self.problems:
            return self
        rows, data = np.delete(np.arange(len(self)), list(self.problems))[:stop], self.data
        y, weight = (None if column is None else column[rows] for column in (self.y, self.weight))
        X = [data[i] for i in rows] if isinstance(data, list) else data[rows]
        return Batch(X, y, weight, self.source, self.lines[rows], self.unit)

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():  # in 0.1.0's pickles, some start with an underscore
            object.__setattr__(self, name.removeprefix("_"), value)


Work: TypeAlias = Callable[[], Batch]
"""What is left to do for a batch once its bytes are read. It may run on any thread."""
