"""A table whose every cell is one feature with a value."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from omdkit.data.rows import (
    Cell,
    Input,
    Name,
    Parsed,
    Reading,
    Rows,
    value_problem,
)
from omdkit.data.texts import TextCells, Texts
from omdkit.engine.matrix import Matrix
from omdkit.protocols.chained import chained
from omdkit.protocols.state import Array


@attrs.frozen(eq=False, slots=False)
class Grid(Parsed):
    columns: Sequence[str]
    kinds: Sequence[str]
    entries: Sequence[tuple[int, str | None]]
    """Each feature's column, and its text unless the column holds numbers."""
    values: Array
    """One row a row of the table, with NaN for a missing cell and 1 for text."""
    indices: NDArray[np.uint32]
    """Each cell's index into `entries`, which go on with those of `prose`."""
    prose: Mapping[int, Texts] = attrs.Factory(dict)

    def __getitem__(self, rows: Any) -> "Grid":
        return attrs.evolve(self, values=self.values[rows], indices=self.indices[rows])

    def as_input(self, reading: Reading) -> Input | None:
        pairs = zip(self.columns, self.kinds, strict=True)
        if any(kind != "text" and name in reading.categorical for name, kind in pairs):
            return None
        names = self.columns
        cells = [names[j] if text is None else (names[j], text) for j, text in self.entries]
        packed = (TextCells(names[j], texts) for j, texts in self.prose.items())
        rows = grid_rows(names, chained([cells, *packed]), self.values, self.indices, reading)
        return Input(len(self.values), "named", 0, [rows], names)

    def export(self) -> Any:
        import pyarrow as pa

        texts: list[list[str | None]] = [[] for _ in self.columns]
        entries = [*self.entries, *((j, text) for j, own in self.prose.items() for text in own)]
        places = np.zeros(len(entries) + 1, np.int32)  # among the texts of its own column
        for index, (j, text) in enumerate(entries):
            places[index] = len(texts[j])
            texts[j].append(text)
        arrays = []
        for j, kind in enumerate(self.kinds):
            values = self.values[:, j]
            missing = np.isnan(values)
            if kind == "text":
                codes = pa.array(places[self.indices[:, j]], mask=missing)
                arrays.append(pa.DictionaryArray.from_arrays(codes, pa.array(texts[j], "string")))
            else:
                is_bool = kind == "bool" and np.isin(values[~missing], (0, 1)).all()
                arrays.append(pa.array(values == 1 if is_bool else values, mask=missing))
        return pa.table(arrays, list(self.columns))


def grid_rows(
    columns: Sequence[Name],
    cells: Sequence[Cell],
    values: Array,
    indices: NDArray[np.uint32],
    reading: Reading,
) -> Rows:
    """Cells that are not finite are left out, and make their row bad unless they may be absent."""
    indptr = np.arange(len(values) + 1, dtype=np.int64) * len(columns)
    problems, absent = {}, 0
    if not (finite := np.isfinite(values)).all():
        bad = ~finite if reading.missing == "error" else np.isinf(values)
        for i in np.flatnonzero(bad.any(axis=1)).tolist():
            j = int(bad[i].argmax())
            problems[i] = value_problem(columns[j], values[i, j])
        absent = int(np.count_nonzero(~finite & ~bad))
        indptr[1:] = np.cumsum(finite.sum(axis=1))
        values, indices = values[finite], indices[finite]
    matrix = Matrix(indptr.size - 1, len(cells), values.ravel(), indptr, indices.ravel(), True)
    return Rows(matrix, None, problems, absent, cells)
