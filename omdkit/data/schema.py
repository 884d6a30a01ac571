"""What a model knows of its columns. Each cell gets its meaning here, whatever it came in."""

import difflib
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, NotRequired, TypedDict

import attrs
import numpy as np
from numpy.typing import NDArray

from omdkit.data.hashing import hash_name
from omdkit.data.labels import composed
from omdkit.data.notation import BOOLS, Kind, Notation
from omdkit.data.rows import Cell, Input, Name, Reading, Rows
from omdkit.errors import DataError, warn_of_data
from omdkit.protocols import limits

_DIGITS = re.compile(r"-?([0-9]{1,18})(?:\.([0-9]{0,18}))?")


class TableMemo(TypedDict):
    """Later files are held to the first: its columns, their kinds, and the options given for it."""

    header: list[str]
    features: list[str]
    kinds: dict[str, Kind]
    target: str | None
    weight: str | None
    drop: list[str]
    na: list[str]
    decimal: str | None
    delimiter: str | None
    encoding: str | None
    found_decimal: NotRequired[str | None]
    """The mark that the first file showed, for later ones that show none."""


class Column(NamedTuple):
    is_text: bool
    """As its first learned value was."""
    spelling: str = ""
    """The format of codes such as 01, so that the number 1 can be told to be that code."""


NUMBERS, TEXT = Column(False), Column(True)


@attrs.define(eq=False)
class Schema:
    reading: Reading
    named: bool | None = None
    """None until the first row is learned."""
    input_width: int = 0
    """The columns of positional input, before any hashing."""
    columns: dict[Name, Column] = attrs.Factory(dict)
    table: TableMemo | None = None
    """How the model's file was read, if it came from one."""

    def check(self, given: Input) -> None:
        if self.named is not None and self.named != (given.form == "named"):
            forms = [
                "positional (an array, a sparse matrix or svmlight)",
                "named (dicts or a table)",
            ]
            raise DataError(
                f"the model's features are {forms[self.named]}, and this input is "
                f"{forms[not self.named]}; the two cannot be matched"
            )
        if given.form == "dense" and self.named is False and given.width != self.input_width:
            raise DataError(
                f"the model has {self.input_width:,} features and this input has {given.width:,}"
            )

    def remark_on(self, given: Input) -> None:
        """Warn once if a table lacks a column that was learned, or nearly has its name."""
        if given.columns is None or self.columns.keys() == (own := set(given.columns)):
            return
        lacking = [name for name in self.columns if name not in own]
        new = {_folded(name): name for name in given.columns if name not in self.columns}
        remarks = []
        for name in lacking[:5]:
            near = difflib.get_close_matches(_folded(name), new, n=1, cutoff=0.8)
            remarks.append(f"lacks {name!r}" + (f" and has {new[near[0]]!r}" if near else ""))
        if len(lacking) > 5:
            remarks.append(f"lacks {len(lacking) - 5:,} more")
        twins = (name for name in self.columns if name in own and _folded(name) in new)
        if new and (twin := next(twins, None)) is not None:
            remarks.append(f"has {new[_folded(twin)]!r} beside {twin!r}")
        if remarks:
            warn_of_data(
                f"the table {'; '.join(remarks)}. A learned column that it lacks counts as "
                "missing, and another name as a new column; rename or add what should be there"
            )

    def meaning(self, cell: Cell, columns: Mapping[Name, Column]) -> tuple[Name, float]:
        """The feature, and what the cell's entry is multiplied by."""
        if not isinstance(cell, tuple):
            return cell, 1.0
        (name, value), column = cell, columns.get(cell[0], TEXT)
        if not isinstance(value, str):
            value = _spelled(value, column.spelling)
        elif column.is_text:
            pass
        elif name in self.reading.categorical:
            value = _spelled(code, "") if (code := _code_of(value.strip())) is not None else value
        elif (number := self._number(value.strip())) is not None:
            return name, number
        return composed(f"{name}={value}"), 1.0

    def _number(self, text: str) -> float | None:
        """Read as in the model's files. A missing value is left out, if such values may be."""
        table: Mapping[str, Any] = self.table or {}
        mark = table.get("decimal") or table.get("found_decimal") or "."
        notation = Notation(mark, tuple(table.get("na", ())))
        number = math.nan if notation.is_missing(text) else notation.number(text)
        if number is None or math.isinf(number):
            return BOOLS.get(text.casefold())
        return number if number == number else 0.0 if self.reading.missing == "absent" else None

    def read(self, rows: Rows) -> Rows:
        """The rows with features in place of their cells."""
        if rows.cells is None:
            return rows
        coded = {cell[0] for cell in rows.cells if isinstance(cell, tuple)}
        key = frozenset(
            (name, own) for name in coded if (own := self.columns.get(name, TEXT)) != TEXT
        )
        if key or key not in rows.shared:  # text that is only text means the same to every model
            rows.shared[key] = self._read(rows, rows.cells)
        features: Rows = rows.shared[key]
        return features

    def _read(self, rows: Rows, cells: Sequence[Cell]) -> Rows:
        meanings = [self.meaning(cell, self.columns) for cell in cells]
        names, matrix = [name for name, _ in meanings], rows.matrix
        if any(factor != 1 for _, factor in meanings):
            factors = np.array([factor for _, factor in meanings], np.float64)
            matrix = attrs.evolve(matrix, values=matrix.values * factors[matrix.indices])
        if bits := self.reading.hash_bits:
            slots = np.array([hash_name(name, bits) for name in names], np.uint32)[matrix.indices]
            return Rows(attrs.evolve(matrix, columns=1 << bits, indices=slots, distinct=False))
        if (count := len(set(names))) < len(names):  # "a=b" may be a column, and a value of a
            owners = set(zip(names, map(column_of, cells), strict=True))
            matrix = attrs.evolve(matrix, distinct=len(owners) == count)
        return Rows(matrix, names, cells=cells)

    def news(self, cells: Iterable[Cell]) -> dict[Name, Column]:
        """What learning one row would add or change."""
        found = {column_of(c): own for c in cells if (own := self._shown_by(c)) is not None}
        return {name: found[name] for name in self._fitting(sorted(found, key=repr))}

    def _shown_by(self, cell: Cell) -> Column | None:
        if not isinstance(cell, tuple):
            return None if cell in self.columns else NUMBERS
        (name, value), known = cell, self.columns.get(cell[0])
        if not isinstance(value, str):
            return None if known else NUMBERS
        is_open = known in (None, TEXT) and name in self.reading.categorical
        if is_open and (spelling := spelling_of(value)):
            return Column(True, spelling)
        return None if known else TEXT

    def _fitting(self, names: list[Name]) -> list[Name]:
        """A hashed model keeps no names of features, and only so many of columns."""
        if not self.reading.hash_bits:
            return names
        room = iter(range(limits.HASHED_COLUMNS - len(self.columns)))
        return [name for name in names if name in self.columns or next(room, None) is not None]

    def preview(
        self, rows: Rows, weights: NDArray[Any]
    ) -> tuple[list[tuple[int, Name, Column]], int]:
        """What learning the rows will add, each with its row; and how many can be read as one.

        They stop after a row that changes what a later one may mean.
        """
        matrix, cells = rows.matrix, rows.cells or ()
        shown = {k: own for k, c in enumerate(cells) if (own := self._shown_by(c)) is not None}
        if not shown:
            return [], matrix.rows
        firsts = np.full(len(cells), matrix.rows)
        row_of = np.arange(matrix.rows)
        row_of[np.flatnonzero(weights == 0)] = matrix.rows  # these are only scored
        np.minimum.at(firsts, matrix.indices, np.repeat(row_of, np.diff(matrix.indptr)))
        # A column's first value settles its kind, and then only its first spelling matters.
        earliest: dict[tuple[Name, Column], int] = {}
        for (k, own), row in zip(shown.items(), firsts[list(shown)].tolist(), strict=True):
            key = column_of(cells[k]), own
            earliest[key] = min(row, earliest.get(key, row))
        news = []
        after: dict[Name, Column] = {}
        for (name, own), row in sorted(earliest.items(), key=lambda p: (p[1], repr(p[0][0]))):
            if row < matrix.rows and (name not in after or (after[name] == TEXT and own.spelling)):
                after[name] = own
                news.append((row, name, own))
        fitting = set(self._fitting(list(after)))
        news = [change for change in news if change[1] in fitting]
        changed = {
            cell[0]
            for cell in cells
            if isinstance(cell, tuple) and after.get(cell[0], TEXT) != TEXT
            if self.meaning(cell, after) != self.meaning(cell, self.columns)
        }
        ends = (row + 1 for row, name, own in news if name in changed and own != TEXT)
        return news, min(ends, default=matrix.rows)

    def keep(self, given: Input, news: Mapping[Name, Column]) -> None:
        """Record that rows of this input were learned."""
        self.named = given.form == "named"
        self.input_width = max(self.input_width, given.width)
        self.columns.update(news)


def column_of(cell: Cell) -> Name:
    return cell[0] if isinstance(cell, tuple) else cell


def _folded(name: Name) -> str:
    return re.sub(r"[\s_-]", "", composed(str(name)).casefold())


def _code_of(text: str) -> int | float | None:
    found = _DIGITS.fullmatch(text)
    return None if not found else int(text) if found[2] is None else float(text)


def _spelled(code: int | float, spelling: str) -> str:
    """3 and 3.0 are one code."""
    if spelling and abs(code) < 2**53 and _code_of(padded := format(code, spelling)) == code:
        return padded
    return str(int(code) if isinstance(code, float) and code.is_integer() else code)


def spelling_of(text: str) -> str:
    """The format that gives a code's text from its number, unless it is the plain one."""
    if not (found := _DIGITS.fullmatch(text)) or text == _spelled(_code_of(text) or 0, ""):
        return ""
    return f"0{len(text) if found[1][0] == '0' else 1}.{len(found[2] or '')}f"
