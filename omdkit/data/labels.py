"""Labels and row weights, from whatever holds them."""

import math
import numbers
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import cached_property
from types import NoneType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from omdkit.errors import DataError
from omdkit.protocols.state import Array

Label: TypeAlias = bool | int | float | str
NUMBERS = (numbers.Real, Decimal, np.bool_)


def as_label(value: object) -> Label | None:
    """The plain Python value of a class label, or None if it cannot be one."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str):
        return str(value) or None
    if isinstance(value, int):
        return value if isinstance(value, bool) else int(value)
    return number if math.isfinite(number := as_number(value)) else None


def as_number(value: Any) -> float:
    """NaN for anything but a number."""
    try:
        return float(value) if isinstance(value, NUMBERS) else math.nan
    except OverflowError:
        return math.inf


def rank(label: Label) -> tuple[Any, ...]:
    """Sorts labels so that the usual positive comes last: 1, True, "yes", "spam"."""
    return (1, label.casefold(), label) if isinstance(label, str) else (0, label)


def looks_positive(label: Label) -> bool:
    """A guess at whether a lone label will turn out to be the greater of two."""
    return label.casefold() >= "o" if isinstance(label, str) else label > 0


def composed(text: str) -> str:
    """One spelling for an accent, which some systems store apart from its letter."""
    return unicodedata.normalize("NFC", text)


def lookalikes(labels: Sequence[object]) -> str:
    """A complaint, if two labels are one word with its accents stored in two ways."""
    seen: dict[str, str] = {}
    for label in (label for label in labels if isinstance(label, str)):
        if (other := seen.setdefault(composed(label), label)) != label:
            return f"{other!a} and {label!a} differ only in Unicode normal form; write both alike"
    return ""


def is_masked(values: object) -> bool:
    # A plain array is told apart first, since `np.ma` is imported when it is first named.
    return type(values) is not np.ndarray and isinstance(values, np.ma.MaskedArray)


def as_column(values: Any, rows: int, name: str) -> NDArray[Any]:
    """One value a row, as a 1-D array."""
    try:
        column = np.asarray(values)
    except ValueError:
        raise DataError(f"{name} must hold one value a row") from None
    if column.dtype.kind == "U" and isinstance(values, list | tuple):
        column = np.array(values, dtype=object)  # NumPy would have spelled NaN as "nan"
    if is_masked(values):
        column = np.where(np.ma.getmaskarray(values), np.array(None), column)
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    if column.ndim != 1:
        raise DataError(f"{name} must hold one value a row, and its shape is {column.shape}")
    if column.size != rows:
        raise DataError(f"X has {rows:,} rows and {name} has {column.size:,}")
    return column


def as_numbers(column: NDArray[Any]) -> Array:
    if column.dtype.kind in "biuf":
        return np.require(column, np.float64, ["C", "A"])
    return np.array([as_number(value) for value in column], np.float64)


def factorize(column: NDArray[Any]) -> tuple[NDArray[Any], list[Label | None]]:
    """Each row's index into a list of the distinct labels, where None stands for a bad one."""
    if column.dtype.kind in "biufO" and column.size:  # spare binary labels a sort
        # A file's text labels are a few objects repeated, so their addresses tell them apart.
        keys = np.frombuffer(column.tobytes(), np.intp) if column.dtype == object else column
        is_other = keys != keys[0]
        other = is_other.argmax()
        if np.array_equal(is_other, keys == keys[other]) or not (other or is_other[0]):
            return is_other.view(np.uint8), [as_label(column[0]), as_label(column[other])]
    if column.dtype.kind in "biufU":
        values, codes = np.unique(column, return_inverse=True)
        return codes, [as_label(value) for value in values]
    items = column.tolist()
    if set(map(type, items)) - {str, bool, NoneType}:  # others may be unhashable, or NaN
        items = [as_label(item) for item in items]
    code_of = {item: code for code, item in enumerate(dict.fromkeys(items))}
    codes = np.fromiter(map(code_of.__getitem__, items), np.intp, len(items))
    return codes, [as_label(item) for item in code_of]


class LabelColumn:
    """Some rows' labels, read once for all the models and metrics that use them."""

    def __init__(self, values: NDArray[Any]) -> None:
        self.values = values

    def take(self, rows: Any) -> "LabelColumn":
        part = LabelColumn(self.values[rows])
        if "numbers" in vars(self):
            part.numbers = self.numbers[rows]
        if "factors" in vars(self) and len(self.distinct) <= max(part.values.size, 2):
            part.factors = self.factors[0][rows], self.distinct
        return part

    @cached_property
    def numbers(self) -> Array:
        return as_numbers(self.values)

    @cached_property
    def factors(self) -> tuple[NDArray[Any], list[Label | None]]:
        return factorize(self.values)

    @property
    def distinct(self) -> list[Label | None]:
        return self.factors[1]

    @cached_property
    def _codes(self) -> dict[Label | None, int]:
        return {label: code for code, label in enumerate(self.distinct)}

    def signs(self, positive: Label | None) -> Array:
        """+1 for one label, and −1 for all others."""
        if len(self.distinct) <= 2:
            return self.each([1.0 if label == positive else -1.0 for label in self.distinct])
        return np.where(self.factors[0] == self._codes.get(positive, -1), 1.0, -1.0)

    def positions(self, labels: Iterable[Label | None]) -> NDArray[Any]:
        """Each row's place among the labels, or −1."""
        places = {label: place for place, label in enumerate(labels)}
        return self.each([places.get(label, -1) for label in self.distinct])

    def each(self, meanings: list[Any]) -> NDArray[Any]:
        """Each row's meaning, given that of each `distinct` label: a flag or a small number."""
        codes, table = self.factors[0], np.array(meanings)
        if table.dtype == self.values.dtype == np.float64 and meanings == self.distinct:
            return as_numbers(self.values)
        if codes.dtype != np.uint8:
            return table.take(codes)
        # For two labels, arithmetic is several times as fast as looking up.
        if table.dtype == np.bool_:
            return codes == table[1] if table[0] != table[1] else np.full(codes.size, table[0])
        values = codes.astype(table.dtype)
        values *= table[1] - table[0]
        values += table[0]
        return values
