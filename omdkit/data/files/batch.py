"""Some consecutive rows of a file."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, TypeAlias

import attrs
import numpy as np
from numpy.typing import NDArray

from omdkit.data.rows import Parsed
from omdkit.errors import RowError


@attrs.frozen(eq=False)
class Batch:
    _data: Any
    y: NDArray[Any] | None
    weight: NDArray[Any] | None
    source: str
    lines: NDArray[np.int64]
    """Each row's line in `source`, or its row number where there are no lines."""
    _unit: str = "line"
    _problems: Mapping[int, str] = attrs.Factory(dict)
    """Rows that could not be read. They hold filler, so that positions stay right."""
    _kept: Mapping[str, NDArray[Any]] = attrs.Factory(dict)
    _wordy_line: int = 0
    """A line that, if it turns out bad, is probably the second row of a header."""

    @cached_property
    def X(self) -> Any:
        """A SciPy CSR array for svmlight, a list of dicts for JSON Lines, or an Arrow table."""
        return self._data.export() if isinstance(self._data, Parsed) else self._data

    def __len__(self) -> int:
        return self.lines.size

    def _place(self, row: int) -> str:
        return f"{self.source}, {self._unit} {self.lines[row]}"

    def _error(self, row: int, cause: str = "") -> RowError:
        cause = self._problems.get(row, cause)
        if self._wordy_line and self.lines[row] == self._wordy_line:
            cause += ". This row has no numbers: if it holds units, remove it or pass --skip-bad"
        return RowError(row, cause, place=self._place(row))

    def _slice(self, start: int, stop: int) -> "Batch":
        if start == 0 and stop >= len(self):
            return self
        problems = {i - start: why for i, why in self._problems.items() if start <= i < stop}
        return self._select(slice(start, stop), self._data[start:stop], problems)

    def _without(self, problems: Mapping[int, str]) -> "Batch":
        rows = np.delete(np.arange(len(self)), list(problems))
        if isinstance(data := self._data, list):
            return self._select(rows, [data[i] for i in rows], {})
        return self._select(rows, data.take(rows) if hasattr(data, "schema") else data[rows], {})

    def _select(self, rows: Any, X: Any, problems: Mapping[int, str]) -> "Batch":
        y, weight = (None if column is None else column[rows] for column in (self.y, self.weight))
        kept = {name: column[rows] for name, column in self._kept.items()}
        chosen = {"y": y, "weight": weight, "lines": self.lines[rows], "kept": kept}
        return attrs.evolve(self, data=X, problems=problems, **chosen)


Work: TypeAlias = Callable[[], Batch]
"""What is left to do for a batch once its bytes are read. It may run on any thread."""
