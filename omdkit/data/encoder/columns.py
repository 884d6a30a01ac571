"""What the Encoder knows of each column: its kind, and how often it has been there."""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from omdkit.data.buffer import Bytes
from omdkit.data.cells import Name
from omdkit.data.vocabulary import Names, Vocabulary, forget_new, hash_of, number_of
from omdkit.engine.records import Record
from omdkit.protocols.state import kernel

NUMBERS, TEXTS = 0, 1
"""A column's kind, which is that of its first learned value. Higher ones also spell its codes."""
KIND, NEXT_KIND, COUNT, STAMP, LINE = range(5)


class Column(NamedTuple):
    is_text: bool
    spelling: str = ""
    """The format of codes such as 01, so that the number 1 can be told to be that code."""

    @classmethod
    def of(cls, kind: int) -> "Column":
        return cls(kind != NUMBERS, f"0{kind // 100}.{kind % 100}f" if kind > TEXTS else "")

    @property
    def kind(self) -> int:
        if not self.spelling:
            return TEXTS if self.is_text else NUMBERS
        width, decimals = map(int, re.findall(r"\d+", self.spelling))
        return 100 * max(width, 1) + decimals


class Columns(Record):
    names: Vocabulary
    most: int
    """A model that hashes names takes no more columns once it has so many."""
    lines: NDArray[np.int64]
    present: NDArray[np.int64]
    """Those of the current row."""
    usual: NDArray[np.int64]
    """Those that nearly every row has had. A row that lacks one has a gap there."""
    present_count: int = 0
    usual_count: int = 0
    rows: int = 0
    stamp: int = 0
    """Marks the current row's columns."""

    def __init__(self, most: int | None) -> None:
        Record.__init__(self, Vocabulary(), most or 2**62)
        self.lines = self.present = self.usual = np.zeros(0, np.int64)
        self.make_room()

    @property
    def table(self) -> NDArray[np.int64]:
        return self.lines.reshape(-1, LINE)[: self.names.kept]

    def by_name(self) -> dict[Name, Column]:
        kinds = self.table[:, KIND].tolist()
        columns = {kind: Column.of(kind) for kind in set(kinds)}
        return dict(zip(Names(self.names), map(columns.__getitem__, kinds), strict=True))

    def counts(self) -> dict[Name, int]:
        return dict(zip(Names(self.names), self.table[:, COUNT].tolist(), strict=True))

    def fill(self, columns: Mapping[Name, Column], counts: Mapping[Name, int], rows: int) -> None:
        """For a blank one."""
        Names(self.names).extend(list(columns))
        self.make_room()
        self.table[:, KIND] = [own.kind for own in columns.values()]
        self.table[:, COUNT] = [counts.get(name, 0) for name in columns]
        (usual,) = np.nonzero(self.table[:, COUNT] >= _least_for_usual(max(rows, 1)))
        self.usual[: usual.size], self.usual_count, self.rows = usual, usual.size, rows

    def make_room(self) -> None:
        """Kernels go by the size of `present`, so that comes last."""
        self.names.make_room()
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
    columns.stamp, columns.present_count = columns.stamp + 1, 0


@kernel
def column_of(columns: Columns, data: Bytes, start: int, end: int, kind: int) -> int:
    """−1 if it is not known. A new one is added on trial, unless it has no `kind` yet."""
    names, size = columns.names, columns.names.size
    may_add = kind >= 0 and names.kept < columns.most
    if may_add and size == columns.present.size:
        names.is_short, may_add = True, False
    column = number_of(names, data, start, end, hash_of(data, start, end), may_add)
    if column == size:
        line = LINE * column
        columns.lines[line + KIND], columns.lines[line + COUNT] = kind, 0
    return column


@kernel
def note_present(columns: Columns, column: int) -> None:
    lines, line = columns.lines, LINE * column
    if column >= 0 and lines[np.uint64(line + STAMP)] != columns.stamp:
        lines[np.uint64(line + STAMP)] = columns.stamp
        lines[np.uint64(line + NEXT_KIND)] = lines[np.uint64(line + KIND)]
        columns.present[np.uint64(columns.present_count)] = column
        columns.present_count += 1


@kernel
def is_lacking(columns: Columns, column: int) -> bool:
    """For one of the usual ones."""
    return bool(columns.lines[np.uint64(LINE * column + STAMP)] != columns.stamp)


@kernel
def keep_row(columns: Columns, is_counted: bool) -> None:
    columns.names.kept = columns.names.size
    if not is_counted:
        return
    columns.rows += 1
    lines, usual, least, count = columns.lines, columns.usual, _least_for_usual(columns.rows), 0
    for k in range(columns.usual_count):
        line = LINE * usual[k]
        is_absent = lines[np.uint64(line + STAMP)] != columns.stamp
        if is_absent and lines[np.uint64(line + COUNT)] >= least:
            usual[count], count = usual[k], count + 1
    for k in range(columns.present_count):
        line = LINE * columns.present[k]
        lines[np.uint64(line + KIND)] = lines[np.uint64(line + NEXT_KIND)]
        lines[np.uint64(line + COUNT)] += 1
        if lines[np.uint64(line + COUNT)] >= least:
            usual[count], count = columns.present[k], count + 1
    columns.usual_count = count
