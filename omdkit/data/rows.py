"""A block of rows after any input form has been read, and the options that say how to read it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import attrs
import numpy as np
from numpy.typing import NDArray

from omdkit.data.labels import composed
from omdkit.engine.matrix import Matrix
from omdkit.errors import Problem, SpecError, brief

Name: TypeAlias = str | int
Form: TypeAlias = Literal["dense", "sparse", "named"]

BLOCK_CELLS = 2**18
"""Input that has to be converted is converted this much at a time."""


@attrs.frozen
class Reading:
    """The options of a spec that turn values into features."""

    missing: str = "error"
    categorical: tuple[Name, ...] = ()
    hash_bits: int | None = None


@attrs.frozen(eq=False)
class Rows:
    matrix: Matrix
    names: Sequence[Name] | None = None
    """The name of each of the matrix's columns; None if they are positions or hashes."""
    problems: Mapping[int, Problem] = attrs.Factory(dict)
    """Why each row that cannot be used cannot."""
    absent: int = 0
    """How many missing values were left out."""
    placings: dict[bytes, Any] = attrs.field(factory=dict, init=False)
    """The indices in a model's columns, kept for other models that have the same."""

    def take(self, rows: slice | NDArray[np.intp]) -> "Rows":
        """Some good rows, with few enough names that the work on them is in proportion."""
        if isinstance(rows, slice) and rows.stop - rows.start == self.matrix.rows:
            return self
        matrix, names = self.matrix.take(rows), self.names
        if names is not None and matrix.indices.size < len(names):
            used, indices = np.unique(matrix.indices, return_inverse=True)
            matrix = attrs.evolve(matrix, columns=used.size, indices=indices.astype(np.uint32))
            names = [names[k] for k in used.tolist()]
        return Rows(matrix, names)

    def not_finite(self) -> dict[int, Problem]:
        """The rows that hold NaN or infinity."""
        matrix = self.matrix
        entries = np.flatnonzero(~np.isfinite(matrix.values))
        rows, firsts = np.unique(matrix.rows_of(entries), return_index=True)
        columns = entries % matrix.columns if matrix.dense else matrix.indices[entries]
        found = zip(rows.tolist(), columns[firsts].tolist(), entries[firsts], strict=True)
        names = self.names
        return {i: value_problem(names[j] if names else j, matrix.values[k]) for i, j, k in found}


@attrs.frozen(eq=False)
class Input:
    count: int
    form: Form
    width: int
    """The number of columns of positional input, before any hashing."""
    blocks: Iterable[Rows]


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


def category(name: Name, value: object) -> str:
    """The feature for a text value. 3 and 3.0 are one category."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return composed(f"{name}={value}")


def skips_bad_rows(on_bad: object) -> bool:
    if on_bad not in ("raise", "skip"):
        raise SpecError(f"must be 'raise' or 'skip', not {brief(on_bad)}", ("on_bad",))
    return on_bad == "skip"
