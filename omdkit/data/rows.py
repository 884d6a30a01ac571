"""A block of rows after any input form has been read, and the options that say how to read it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import attrs

from omdkit.data.labels import composed
from omdkit.engine.matrix import Matrix
from omdkit.errors import SpecError, brief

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
    problems: Mapping[int, str] = attrs.Factory(dict)
    """Why each row that cannot be used cannot."""
    absent: int = 0
    """How many missing values were left out."""
    placings: dict[bytes, Any] = attrs.field(factory=dict, init=False)
    """The indices in a model's columns, kept for other models that have the same."""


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
        """The rows of a slice, or of an array of positions."""

    @abstractmethod
    def as_input(self, reading: Reading) -> Input | None:
        """None if this reading has to go by way of `export`."""

    @abstractmethod
    def export(self) -> Any:
        """The same rows in a type that users know."""


def missing_problem(name: object) -> str:
    return f"feature {name!r} is missing (NaN or empty); missing='absent' leaves such values out"


def infinite_problem(name: object) -> str:
    return f"feature {name!r} is infinite"


def category(name: Name, value: object) -> str:
    """The feature for a text value. 3 and 3.0 are one category."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return composed(f"{name}={value}")


def skips_bad_rows(on_bad: object) -> bool:
    if on_bad not in ("raise", "skip"):
        raise SpecError(f"must be 'raise' or 'skip', not {brief(on_bad)}", ("on_bad",))
    return on_bad == "skip"
