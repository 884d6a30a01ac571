"""What the Encoder knows of each column: what it has held, and how often it has been there."""

import math
import re
from collections.abc import Mapping
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from omdkit.data.buffer import Buffer, Bytes, put_word
from omdkit.data.cells import Name, name_of
from omdkit.data.vocabulary import Names, Vocabulary, forget_new, hash_of, number_of
from omdkit.data.zones import NO_ZONE
from omdkit.engine.bits import word_at
from omdkit.engine.records import Record
from omdkit.protocols.state import kernel

NO_KIND, NUMBERS, TEXTS, DIGITS, CODES = range(5)
"""A column's kind, by what it has held: only gaps; numbers; texts, none of them digits; only whole
numbers as text; or other codes. Higher kinds are codes with a spelling. See `kinds.py`."""
KIND, IS_PROSE, IS_DATED, ZONE, FIRST_TIME, LAST_TIME, COUNT, STAMP, LINE = range(9)
MAYBE_DATED = 2
"""A value of `IS_DATED`: the column has held one date among other values, or its last number was
none."""
_YOUNG = 20


class ColumnTraits(NamedTuple):
    kind: int
    is_prose: int = 0
    is_dated: int = 0
    zone: int = NO_ZONE
    first_time: int = 0
    last_time: int = 0
    """While its zone is a fixed offset, the earliest and the latest instants that have had it."""

    @property
    def is_text(self) -> bool:
        return self.kind > NUMBERS


def spelling_in(kind: int) -> str:
    """The format of codes such as 01, so that the number 1 can be told to be that code."""
    return f"0{kind // 100}.{kind % 100}f" if kind > CODES else ""


def kind_of_codes(spelling: str) -> int:
    if not spelling:
        return CODES
    width, decimals = map(int, re.findall(r"\d+", spelling))
    return 100 * max(width, 1) + decimals


class Columns(Record):
    names: Vocabulary
    most: int
    """A model that hashes names takes no more columns once it has so many."""
    changes: Buffer
    """What the current row shows, as pairs of a place in `lines` and its new value."""
    lines: NDArray[np.int64]
    present: NDArray[np.int64]
    """The columns of the current row."""
    usual: NDArray[np.int64]
    """The columns that nearly every row has had. A row that lacks one has a gap there."""
    present_count: int = 0
    usual_count: int = 0
    rows: int = 0
    stamp: int = 0
    """Marks the current row's columns."""

    def __init__(self, most: int | None) -> None:
        Record.__init__(self, Vocabulary(), most or 2**62, Buffer())
        self.lines = self.present = self.usual = np.zeros(0, np.int64)
        self.make_room()

    @property
    def table(self) -> NDArray[np.int64]:
        return self.lines.reshape(-1, LINE)[: self.names.kept]

    def by_name(self) -> dict[Name, ColumnTraits]:
        distinct, each = np.unique(self.table[:, :COUNT], axis=0, return_inverse=True)
        columns = list(map(ColumnTraits._make, distinct.tolist()))
        found = map(columns.__getitem__, each.ravel().tolist())
        return dict(zip(Names(self.names), found, strict=True))

    def with_kinds(self) -> list[Name]:
        has_kind = (self.table[:, KIND] != NO_KIND).tolist()
        return list(compress(Names(self.names), has_kind))

    def name_at(self, column: int) -> Name:
        return name_of(self.names.strings(column, column + 1)[0])

    def usual_names(self) -> list[Name]:
        return list(map(self.name_at, sorted(self.usual[: self.usual_count].tolist())))

    def counts(self) -> dict[Name, int]:
        return dict(zip(Names(self.names), self.table[:, COUNT].tolist(), strict=True))

    def fill(
        self, columns: Mapping[Name, ColumnTraits], counts: Mapping[Name, int], rows: int
    ) -> None:
        """Load stored columns. The table must still be empty."""
        Names(self.names).extend(list(columns))
        self.make_room()
        self.table[:, :COUNT] = np.array(list(columns.values()), np.int64).reshape(-1, COUNT)
        self.table[:, COUNT] = [counts.get(name, 0) for name in columns]
        (usual,) = np.nonzero(self.table[:, COUNT] >= _least_for_usual(max(rows, 1)))
        self.usual[: usual.size], self.usual_count, self.rows = usual, usual.size, rows

    def make_room(self) -> None:
        """Kernels go by the size of `present`, so that comes last."""
        self.names.make_room()
        self.changes.make_room()
        if (room := self.names.starts.size) > self.present.size:
            self.lines = np.append(self.lines, np.zeros(LINE * room - self.lines.size, np.int64))
            self.usual = np.resize(self.usual, room)
            self.present = np.zeros(room, np.int64)


@kernel
def _least_for_usual(rows: int) -> float:
    """Over four rows in five, and by more than chance: all of 16, or 88 of 100."""
    return 0.8 * (rows + math.sqrt(rows))


@kernel
def begin_row(columns: Columns) -> None:
    forget_new(columns.names)
    columns.stamp, columns.present_count, columns.changes.size = columns.stamp + 1, 0, 0


@kernel
def column_of(columns: Columns, data: Bytes, start: int, end: int) -> int:
    """A column's number. A new one is added on trial, or is −1 if there is no room for it."""
    names, size = columns.names, columns.names.size
    may_add = names.kept < columns.most
    if may_add and size == columns.present.size:
        names.is_short, may_add = True, False
    column = number_of(names, data, start, end, hash_of(data, start, end), may_add)
    if column == size:
        for place in range(LINE * size, LINE * (size + 1)):
            columns.lines[place] = 0
    return column


@kernel
def trait_of(columns: Columns, column: int, trait: int) -> int:
    """One trait of a column, such as its `KIND`, as it was before the current row."""
    return int(columns.lines[LINE * column + trait]) if column >= 0 else 0


@kernel
def is_young(columns: Columns, column: int) -> bool:
    """Whether it has had so few rows that the first may have been the odd one."""
    return trait_of(columns, column, COUNT) < _YOUNG


@kernel
def has_written_dates(columns: Columns, column: int) -> bool:
    """Whether it is a column of dates as text, and not one of codes or prose with a stray date."""
    is_dated = trait_of(columns, column, IS_DATED) == 1 and trait_of(columns, column, KIND) == TEXTS
    return is_dated and not trait_of(columns, column, IS_PROSE)


@kernel
def propose_trait(columns: Columns, column: int, trait: int, value: int) -> None:
    """Propose a trait's new value. It holds from the next row on, if this one is learned."""
    if column >= 0 and trait_of(columns, column, trait) != value:
        put_word(columns.changes, LINE * column + trait)
        put_word(columns.changes, value)


@kernel
def note_present(columns: Columns, column: int) -> None:
    if column >= 0 and columns.lines[np.uint64(LINE * column + STAMP)] != columns.stamp:
        columns.lines[np.uint64(LINE * column + STAMP)] = columns.stamp
        columns.present[np.uint64(columns.present_count)] = column
        columns.present_count += 1


@kernel
def is_lacking(columns: Columns, column: int) -> bool:
    """Whether the current row lacks this column, which is one of the usual ones."""
    return bool(columns.lines[np.uint64(LINE * column + STAMP)] != columns.stamp)


@kernel
def keep_changes(columns: Columns) -> bool:
    """Commit the row's changes. Gives whether a known column's cells now mean something else."""
    data, has_changed = columns.changes.data, False
    for i in range(0, columns.changes.size, 16):
        place = word_at(data, i)
        has_changed |= place % LINE < ZONE and columns.lines[place - place % LINE] != NO_KIND
    for i in range(0, columns.changes.size, 16):
        columns.lines[word_at(data, i)] = word_at(data, i + 8)
    columns.names.kept = columns.names.size
    return has_changed


@kernel
def count_row(columns: Columns) -> None:
    columns.rows += 1
    lines, usual = columns.lines, columns.usual
    least = _least_for_usual(columns.rows)
    count = 0
    for k in range(columns.usual_count):
        line = LINE * usual[k]
        is_absent = lines[np.uint64(line + STAMP)] != columns.stamp
        if is_absent and lines[np.uint64(line + COUNT)] >= least:
            usual[count], count = usual[k], count + 1
    for k in range(columns.present_count):
        line = LINE * columns.present[k]
        lines[np.uint64(line + COUNT)] += 1
        if lines[np.uint64(line + COUNT)] >= least:
            usual[count], count = columns.present[k], count + 1
    columns.usual_count = count
