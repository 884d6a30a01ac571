"""What the text in a table's cell means, and whether a column holds numbers or text."""

import math
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Literal, TypeAlias

import attrs

from omdkit.errors import DataError, brief
from omdkit.readers.options import Kind

CellKind: TypeAlias = Kind | Literal["blank"]

MISSING_NUMBERS = frozenset(("", "?", "-", ".", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"))
"""In any letter case. In a text column they are values like any other: NA may be Namibia."""
BOOLS = {"true": True, "false": False}

# With digit groups, a currency, a percent sign or brackets: meant as a number, but not plain.
_DRESSED = re.compile(r"[-+−(]*[$€£¥]? ?[-+−]?[.,]?\d[\d.,'_\s]*([eE][-+]?\d+)? ?[%$€£¥]?[-)]?")
_DOTTED_CODE = re.compile(r"\d+\.\d{1,2}\.\d.*|\d+(\.\d+){3}")  # a date, version or address
_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_POINT = re.compile(r"[-+]?\d*\.\d+([eE][-+]?\d+)?")


def looks_numeric(cell: str) -> bool:
    if cell.lstrip("+-").casefold() in ("inf", "infinity"):
        return True
    return bool(_DRESSED.fullmatch(cell)) and not _DOTTED_CODE.fullmatch(cell)


def decimal_mark(cells: Iterable[str]) -> str:
    """A comma only if no cell has a point and some comma cannot be a thousands separator."""
    certain = False
    for cell in cells:
        if _POINT.fullmatch(cell):
            return "."
        certain = certain or bool(_COMMA.fullmatch(cell) and not _GROUPED.fullmatch(cell))
    return "," if certain else "."


@attrs.frozen
class Notation:
    decimal: str = "."
    na: tuple[str, ...] = ()

    @cached_property
    def _plain(self) -> re.Pattern[str]:
        mark = re.escape(self.decimal)
        digits = rf"(\d+{mark}?\d*|{mark}\d+)(e[-+]?\d+)?"
        return re.compile(rf"[-+]?({digits}|inf|infinity|nan)", re.ASCII | re.IGNORECASE)

    def is_missing(self, cell: str) -> bool:
        return cell in self.na or cell.casefold() in MISSING_NUMBERS

    def kind(self, cells: Sequence[str]) -> Kind:
        """From a sample without missing cells. In doubt it is numbers, where text is refused."""
        distinct = set(cells)
        if distinct and all(cell.casefold() in BOOLS for cell in distinct):
            return "bool"
        numeric = set(filter(looks_numeric, distinct))
        most = 2 * sum(cell in numeric for cell in cells) >= len(cells)
        return "number" if most or 2 * len(numeric) >= len(distinct) else "text"

    def value(self, cell: str, kind: CellKind, column: str) -> float | str | None:
        """A stripped cell's value, None if it is missing, or a `DataError` with the cause."""
        if kind == "text":
            return None if not cell or cell in self.na else cell
        if self.is_missing(cell):
            return None
        if kind == "blank":
            raise DataError(
                f"it has {brief(cell)} in a column that has no name and starts empty; "
                f"name the column, or pass --drop {column}"
            )
        if self._plain.fullmatch(cell):
            number = float(cell.replace(",", "."))
            return None if math.isnan(number) else number
        if kind == "bool" and cell.casefold() in BOOLS:
            return BOOLS[cell.casefold()]
        raise DataError(self._refusal(cell, kind, column))

    def _refusal(self, cell: str, kind: Kind, column: str) -> str:
        held = "true and false" if kind == "bool" else "numbers"
        if (_COMMA if self.decimal == "." else _POINT).fullmatch(cell):
            other = "," if self.decimal == "." else "."
            way = f"If {other!r} is the file's decimal mark, pass --decimal {other!r}"
        elif looks_numeric(cell):
            way = "Write it with no digit groups, currency or percent sign"
        else:
            way = f"If it marks a missing value, pass --na {brief(cell)}"
        return (
            f"column {column!r} holds {held}, and {brief(cell)} is not one. {way}; "
            f"if the column is text, pass --categorical {column!r}"
        )
