"""A block of rows after any input form has been read, and the options that say how to read it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import attrs
import numpy as np
from numpy.typing import NDArray

from omdkit.engine.matrix import Matrix
from omdkit.errors import Problem, SpecError, brief
from omdkit.protocols.chained import taken

Name: TypeAlias = str | int
Cell: TypeAlias = Name | tuple[Name, str | int | float]
"""A number's column; or a column with the text or the code that it holds, whose entry is 1."""
Form: TypeAlias = Literal["dense", "sparse", "named"]

BLOCK_CELLS = 2**18
"""Input that has to be converted is converted this much at a time."""


@attrs.frozen
class Reading:
    """The options of a spec that turn values into features."""

    missing: str = "error"
    categorical: tuple[Name, ...] = ()
    hash_bits: int | None = None
    takes_dates: bool = False
    """Whether objects that are dates or times become ISO text, or are refused."""


@attrs.frozen(eq=False)
class Rows:
    matrix: Matrix
    names: Sequence[Name] | None = None
    """The feature in each of the matrix's columns, once the schema has read their `cells`."""
    problems: Mapping[int, Problem] = attrs.Factory(dict)
    """Why each row that cannot be used cannot."""
    absent: int = 0
    """How many missing values were left out."""
    cells: Sequence[Cell] | None = None
    """None if the columns are positions or hashes."""
    views: Mapping[str, "Rows"] = attrs.Factory(dict)
    """The same rows after other feature stages, for the members of a mix that have those."""
    shared: dict[object, Any] = attrs.field(factory=dict, init=False)
    """Work that one model has done on these rows, for others that would do the same."""

    def take(self, rows: slice | NDArray[np.intp]) -> "Rows":
        """Some good rows, with few enough cells that the work on them is in proportion."""
        if isinstance(rows, slice) and rows.stop - rows.start == self.matrix.rows:
            return self
        matrix, names, cells = self.matrix.take(rows), self.names, self.cells
        if cells is not None and matrix.indices.size < len(cells):
            used, indices = np.unique(matrix.indices, return_inverse=True)
            matrix = attrs.evolve(matrix, columns=used.size, indices=indices.astype(np.uint32))
            names, cells = names and taken(names, used), taken(cells, used)
        views = {key: own.take(rows) for key, own in self.views.items()}
        return Rows(matrix, names, cells=cells, views=views)

    @staticmethod
    def joined(parts: Sequence["Rows"]) -> "Rows":
        """Good rows that the schema has not yet read, one after another."""
        if parts[0].cells is None:
            return Rows(Matrix.joined([own.matrix for own in parts]))
        places: dict[Cell, int] = {}
        matrices = []
        for own in parts:
            new = [places.setdefault(cell, len(places)) for cell in own.cells or ()]
            indices = np.array(new, np.uint32)[own.matrix.indices]
            matrices.append(attrs.evolve(own.matrix, columns=len(places), indices=indices))
        return Rows(Matrix.joined(matrices), cells=list(places))

    def not_finite(self) -> dict[int, Problem]:
        """The rows that hold NaN or infinity."""
        matrix = self.matrix
        entries = np.flatnonzero(~np.isfinite(matrix.values))
        rows, firsts = np.unique(matrix.rows_of(entries), return_index=True)
        columns = entries % matrix.columns if matrix.dense else matrix.indices[entries]
        found = zip(rows.tolist(), columns[firsts].tolist(), entries[firsts], strict=True)
        cells = self.cells
        return {i: value_problem(cells[j] if cells else j, matrix.values[k]) for i, j, k in found}


@attrs.frozen(eq=False)
class Input:
    count: int
    form: Form
    width: int
    """The number of columns of positional input, before any hashing."""
    blocks: Iterable[Rows]
    columns: Sequence[Name] | None = None
    """Those of a table, which every row has."""
    date_orders: Mapping[Name, str] = attrs.Factory(dict)
    """What a reader has settled, such as that a column's dates have the day first."""


class Parsed(ABC):
    """Rows as a file's scanner leaves them. Learning from these imports neither SciPy nor Arrow."""

    @abstractmethod
    def __getitem__(self, rows: Any) -> Any:
        """The rows at an array of positions."""

    @abstractmethod
    def as_input(self, reading: Reading) -> Input | None:
        """None if this reading has to go by way of `export`."""

    @abstractmethod
    def export(self) -> Any:
        """The same rows in a type that users know."""


def value_problem(name: object, value: float) -> Problem:
    """For a value that is NaN or infinite."""
    if value == value:
        return Problem("infinite", f"feature {name!r} is infinite")
    way_out = "missing='absent' leaves such values out"
    return Problem("missing", f"feature {name!r} is missing (NaN or empty); {way_out}")


def skips_bad_rows(on_bad: object) -> bool:
    if on_bad not in ("raise", "skip"):
        raise SpecError(f"must be 'raise' or 'skip', not {brief(on_bad)}", ("on_bad",))
    return on_bad == "skip"
