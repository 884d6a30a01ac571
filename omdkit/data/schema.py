"""What a model knows of its columns. Each cell gets its meaning here, whatever it came in."""

import difflib
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, compress, repeat
from typing import Any, NamedTuple, NotRequired, TypedDict

import attrs
import numpy as np
from numpy.typing import NDArray

from omdkit.data.by_column import ByColumn
from omdkit.data.codes import code_of, spelled, spelling_of
from omdkit.data.hashing import hash_name
from omdkit.data.labels import composed
from omdkit.data.name_index import NameIndex
from omdkit.data.notation import BOOLS, Kind, Notation
from omdkit.data.rows import Cell, Input, Name, Reading, Rows
from omdkit.data.staging import Stages
from omdkit.data.texts import TextCells, Texts
from omdkit.errors import DataError, Problem, suggest, warn_of_data
from omdkit.protocols.chained import chained, parts_of
from omdkit.protocols.stage import Value

_NOTED_CATEGORIES = 2**14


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
    date_orders: NotRequired[dict[str, str]]
    """Likewise, which of the day and the month comes first."""


class Column(NamedTuple):
    is_text: bool
    """As its first learned value was."""
    spelling: str = ""
    """The format of codes such as 01, so that the number 1 can be told to be that code."""


NUMBERS, TEXT = Column(False), Column(True)


@attrs.define(eq=False)
class Schema:
    reading: Reading
    stages: Stages
    most_columns: int | None
    """A model that hashes names keeps only so many of its columns'."""
    views: Sequence[Stages] = ()
    """Where the members of a mix differ in their stages, each set. `stages` then has them all."""
    named: bool | None = None
    """None until the first row is learned."""
    input_width: int = 0
    """The columns of positional input, before any hashing."""
    columns: dict[Name, Column] = attrs.Factory(dict)
    date_orders: dict[Name, str] = attrs.Factory(dict)
    """Those that a reader settled."""
    table: TableMemo | None = None
    """How the model's file was read, if it came from one."""
    _categories: dict[Cell, Name] = attrs.field(factory=dict, init=False)
    """Spares single rows the stages."""
    _index: NameIndex = attrs.field(factory=NameIndex, init=False)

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
        if self.stages.named and self.named is None:
            self._check_staged(given)
        if given.form == "dense" and self.named is False and given.width != self.input_width:
            raise DataError(
                f"the model has {self.input_width:,} features and this input has {given.width:,}"
            )

    def _check_staged(self, given: Input) -> None:
        if given.form != "named":
            raise DataError(
                "feature stages need columns with names: a frame, dicts or a table file"
            )
        for stage in self.stages.named if given.columns is not None else ():
            for name in (name for name in stage.reads if name not in (given.columns or ())):
                raise DataError(
                    f"the stage {stage.name} reads the column {name!r}, and there is none. "
                    f"{suggest(name, map(str, given.columns or ()))}"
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

    def _value(self, cell: Any, columns: Mapping[Name, Column]) -> Value:
        """Of a cell with text or a code: a category's text, a number, or None if it is missing."""
        (name, value), column = cell, columns.get(cell[0], TEXT)
        if not isinstance(value, str):
            return spelled(value, column.spelling)
        if column.is_text:
            return value
        if name in self.reading.categorical:
            return spelled(code, "") if (code := code_of(value.strip())) is not None else value
        number = self._number(value.strip())
        return value if number is None else float(number) if number == number else None

    def _known_value(self, cell: Any) -> Value:
        return self._value(cell, self.columns)

    def _is_only_text(self, name: Name) -> bool:
        return self.columns.get(name, TEXT).is_text and name not in self.reading.categorical

    def _meaning(self, cell: Any) -> tuple[Name, float]:
        """The feature, and what the cell's entry is multiplied by."""
        if isinstance(value := self._known_value(cell), str):
            return composed(f"{cell[0]}={value}"), 1.0
        return cell[0], value or 0.0

    def _number(self, text: str) -> float | None:
        """Read as in the model's files. NaN for a missing value, if such values may be."""
        table: Mapping[str, Any] = self.table or {}
        mark = table.get("decimal") or table.get("found_decimal") or "."
        notation = Notation(mark, tuple(table.get("na", ())))
        number = math.nan if notation.is_missing(text) else notation.number(text)
        if number is None or math.isinf(number):
            return BOOLS.get(text.casefold())
        return number if number == number or self.reading.missing == "absent" else None

    def read_one(self, cells: Mapping[Cell, float]) -> dict[Name, float]:
        """One row's features, or a `RowError`."""
        noted = self._categories
        plain: dict[Any, float] = {noted.get(cell, cell): entry for cell, entry in cells.items()}
        if len(plain) == len(cells) and tuple not in map(type, plain) and not self.stages.named:
            return plain
        row: dict[Name, float] = {}
        for cell, entry in self.stages.one_row(cells, self._known_value, self.date_orders):
            name, factor = self._meaning(cell) if isinstance(cell, tuple) else (cell, 1.0)
            row[name] = row.get(name, 0.0) + entry * factor
            if isinstance(cell, tuple) and self._is_settled(cell[0]):
                noted[cell] = name
        return row

    def _is_settled(self, name: Name) -> bool:
        """Whether a cell of this column that stayed a category always will, and is worth noting."""
        is_text = name in self.columns and self._is_only_text(name)
        is_whole = not any(stage.keeps_columns for stage in self.stages.open)
        return is_text and is_whole and len(self._categories) < _NOTED_CATEGORIES

    def read(self, rows: Rows, given: Input) -> Rows:
        """The rows with features in place of their cells, and any `problems` that stages found."""
        if rows.cells is None:
            return rows
        views = {own.key: self._view(rows, given, own) for own in self.views or [self.stages]}
        first = views.pop(next(iter(views)))
        problems = {i: why for own in (*views.values(), first) for i, why in own.problems.items()}
        return attrs.evolve(first, problems=problems, views=views) if views else first

    def read_ahead(self, rows: Rows, given: Input) -> None:
        """Leave the stages' work with the rows, for `read`. It may run on any thread."""
        is_one_step = self.stages.stop(rows, 0) == rows.matrix.rows
        if self.stages.all and is_one_step and self._is_only_plain_text(_columns_with_text(rows)):
            self.read(rows, given)

    def _is_only_plain_text(self, columns: Iterable[Name]) -> bool:
        """Such text means the same to every model with these stages."""
        return all(self.columns.get(name, TEXT) == TEXT for name in columns)

    def _view(self, rows: Rows, given: Input, stages: Stages) -> Rows:
        coded, orders = _columns_with_text(rows), {**self.date_orders, **given.date_orders}
        key = stages.key, repr(orders)
        if not self._is_only_plain_text(coded):
            return self._read(rows, stages, bool(coded), orders)
        if key not in rows.shared:
            rows.shared[key] = self._read(rows, stages, bool(coded), orders)
        features: Rows = rows.shared[key]
        return features

    def _read(self, rows: Rows, stages: Stages, has_text: bool, orders: Mapping[Name, str]) -> Rows:
        problems: Mapping[int, Problem] = {}
        if stages.named or (stages.open and has_text):
            table = ByColumn(rows, self._known_value, self._is_only_text, orders)
            rows, problems = stages.block(table)
        cells, matrix = rows.cells or (), rows.matrix
        factors = np.ones(len(cells))
        names = chained(self._names(part, factors[first:]) for first, part in parts_of(cells))
        if (factors != 1).any():
            matrix = attrs.evolve(matrix, values=matrix.values * factors[matrix.indices])
        if bits := self.reading.hash_bits:
            slots = np.array([hash_name(name, bits) for name in names], np.uint32)[matrix.indices]
            matrix = attrs.evolve(matrix, columns=1 << bits, indices=slots, distinct=False)
            return Rows(matrix, None, problems)
        if matrix.distinct and _may_meet(names, cells):
            matrix = attrs.evolve(matrix, distinct=False)
        return Rows(matrix, names, problems, cells=cells)

    def _names(self, cells: Sequence[Cell], factors: NDArray[Any]) -> Sequence[Name]:
        """Also fills in what their entries are multiplied by."""
        if isinstance(cells, Texts):
            return cells
        names: list[Any] = list(cells)
        for k in compress(range(len(names)), map(isinstance, names, repeat(tuple))):
            names[k], factors[k] = self._meaning(names[k])
        return names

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
        if self.most_columns is None:
            return names
        room = iter(range(self.most_columns - len(self.columns)))
        return [name for name in names if name in self.columns or next(room, None) is not None]

    def preview(
        self, rows: Rows, weights: NDArray[Any]
    ) -> tuple[list[tuple[int, Name, Column]], int]:
        """What learning the rows will add, each with its row; and how many can be read as one.

        They stop after a row that changes what a later one may mean.
        """
        matrix, cells = rows.matrix, rows.cells or ()
        unsettled = dict(self._unsettled(cells))
        shown = {k: own for k, c in unsettled.items() if (own := self._shown_by(c)) is not None}
        if not shown:
            return [], matrix.rows
        firsts = np.full(len(cells), matrix.rows)
        row_of = np.arange(matrix.rows)
        row_of[np.flatnonzero(weights == 0)] = matrix.rows  # these are only scored
        np.minimum.at(firsts, matrix.indices, np.repeat(row_of, np.diff(matrix.indptr)))
        # A column's first value settles its kind, and then only its first spelling matters.
        earliest: dict[tuple[Name, Column], int] = {}
        for (k, own), row in zip(shown.items(), firsts[list(shown)].tolist(), strict=True):
            key = column_of(unsettled[k]), own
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
            for cell in unsettled.values()
            if isinstance(cell, tuple) and after.get(cell[0], TEXT) != TEXT
            if self._value(cell, after) != self._known_value(cell)
        }
        ends = (row + 1 for row, name, own in news if name in changed and own != TEXT)
        return news, min(ends, default=matrix.rows)

    def _unsettled(self, cells: Sequence[Cell]) -> Iterator[tuple[int, Cell]]:
        """Those of columns that are new or hold codes, each after its place."""
        known, coded = self.columns, self.reading.categorical
        for first, part in parts_of(cells):
            if isinstance(part, Texts):
                if len(known) != self.most_columns:
                    (new,) = np.nonzero(self._index.places(part, known) < 0)
                    yield from zip((first + new).tolist(), part.take(new), strict=True)
            elif not (isinstance(part, TextCells) and part.column in known) or coded:
                for k, cell in enumerate(part, first):
                    if (
                        name := cell[0] if type(cell) is tuple else cell
                    ) not in known or name in coded:
                        yield k, cell

    def keep(self, given: Input, news: Mapping[Name, Column]) -> None:
        """Record that rows of this input were learned."""
        self.named = given.form == "named"
        self.input_width = max(self.input_width, given.width)
        self.columns.update(news)
        self.date_orders.update(given.date_orders)


def column_of(cell: Cell) -> Name:
    return cell[0] if isinstance(cell, tuple) else cell


def _columns_with_text(rows: Rows) -> set[Name]:
    columns: set[Name] = set()
    for _, part in parts_of(rows.cells or ()):
        if isinstance(part, TextCells):
            columns.add(part.column)
        elif not isinstance(part, Texts):
            columns.update(cell[0] for cell in part if isinstance(cell, tuple))
    return columns


def _may_meet(names: Sequence[Name], cells: Sequence[Cell]) -> bool:
    """Whether a row could have one name twice: "a=b" may be a column, and a value of a."""
    packed = [part.prefixes for _, part in parts_of(names) if isinstance(part, Texts)]
    plain = [name for _, part in parts_of(names) if not isinstance(part, Texts) for name in part]
    # A packed part's own names differ, so only its prefixes need to be told from the rest.
    are_apart = not any(
        str(other).startswith(tuple(own))
        for k, own in enumerate(packed)
        for other in chain(plain, *packed[:k], *packed[k + 1 :])
    )
    if are_apart and len(set(plain)) == len(plain):
        return False
    # Several values of one column are never in one row.
    pairs = enumerate(zip(names, cells, strict=True))
    owners = {(name, (cell[0],) if isinstance(cell, tuple) else k) for k, (name, cell) in pairs}
    return len(owners) > len(set(names))


def _folded(name: Name) -> str:
    return re.sub(r"[\s_-]", "", composed(str(name)).casefold())
