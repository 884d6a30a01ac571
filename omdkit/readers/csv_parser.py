"""From a chunk of delimited text to a batch.

`cell_scanner` takes each chunk. One that holds a bad row is read again cell by cell, which finds
that row's line and cause.
"""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from omdkit.data.batch import Batch
from omdkit.data.cells import NUMBER, TEXT, Cells
from omdkit.data.notation import CellKind, Kind, Notation
from omdkit.errors import DataError, brief
from omdkit.readers.cell_scanner import SKIP, Scanned, is_worth_scanning, scan_cells
from omdkit.readers.columns import ColumnPlan, label_array
from omdkit.readers.dialect import CsvRecord, records
from omdkit.readers.grid import Grid
from omdkit.readers.prose import with_values
from omdkit.readers.source import NOT_UTF8, Chunk, is_undecoded

_FILLER = {"number": 0.0, "bool": False, "text": "?", "blank": None}


@attrs.frozen
class CsvParser:
    source: str
    delimiter: str
    notation: Notation
    columns: ColumnPlan
    lenient: str | None = None
    """A column in which a cell that cannot be read is a gap: the target, when it is not learned."""
    units_line: int = 0
    is_ragged: bool = False
    """Whether rows leave their last cells off when those are empty."""
    date_formats: Mapping[str, str] = attrs.Factory(dict)
    """The formats of dates that a header declares, by column."""

    @property
    def _kinds(self) -> dict[str, CellKind]:
        """Each column's kind, in the order of the slots, which start with the features."""
        return {**self.columns.kinds, **dict.fromkeys(self.columns.blank, "blank")}

    def value(self, cell: str, name: str) -> float | str | None:
        try:
            value = self.notation.value(cell, self.columns.kinds.get(name, "blank"), name)
            is_date = value is not None and name in self.date_formats
            return _as_iso(cell, self.date_formats[name], name) if is_date else value
        except DataError:
            if name == self.lenient:
                return None
            raise

    def parse(self, chunk: Chunk) -> Batch:
        if not is_worth_scanning(chunk):
            return self._by_cell(chunk)
        kept = {}
        try:
            if not chunk.data.isascii():
                chunk.data.decode()
            cells = self._scanned(chunk, self._kinds, self.notation, self.columns.features)
            if texts := dict.fromkeys(self.columns.kept, "text"):
                written = self._scanned(chunk, texts, Notation())
                kept = {name: _column(written, k, "text") for k, name in enumerate(texts)}
        except (DataError, UnicodeError):
            return self._by_cell(chunk)
        return self._batch(cells, {}, kept)

    def _scanned(
        self, chunk: Chunk, kinds: Mapping[str, Any], notation: Notation, packed: Sequence[str] = ()
    ) -> Scanned:
        names = list(kinds)
        slot_of = {name: slot for slot, name in enumerate(names)}
        slots = [slot_of.get(name, SKIP) for name in self.columns.names]
        # A marker such as -999 has to be seen as it is written.
        convert = not notation.na_numbers
        numeric = [convert and kind == "number" for kind in kinds.values()]
        found = scan_cells(
            chunk, slots, numeric, self.delimiter, notation.decimal or ".", self.is_ragged
        )
        may_join_rows = found and self.delimiter == "\t" and found[0].lines.size < chunk.lines
        if found is None or b"\0" in chunk.data or (may_join_rows and b'"' in chunk.data):
            raise DataError("a row is not whole")

        def value_of(slot: int, written: bytes) -> Any:
            text, name = written.decode().strip(), names[slot]
            text = text[1:-1].replace('""', '"').strip() if written.startswith(b'"') else text
            return self.value(text, name) if notation is self.notation else text or None

        texts = {
            slot_of[name]: name
            for name in packed
            if kinds[name] == "text" and name not in self.date_formats
        }
        return with_values(found[0], chunk.data, found[1], texts, notation.na, value_of)

    def _by_cell(self, chunk: Chunk) -> Batch:
        kinds, text = self._kinds, chunk.text()
        position = {name: j for j, name in enumerate(self.columns.names)}
        found = list(records(text, self.delimiter, chunk.first_line))
        physical = text.split("\n")
        others: list[tuple[int, Any]] = []
        row: list[Any]
        problems: dict[int, str] = {}
        for i, record in enumerate(found):
            first, last = (line - chunk.first_line for line in (record.line, record.last_line))
            row = [_FILLER[kind] for kind in kinds.values()]
            try:
                self._check(record, physical[first : last + 1])
            except DataError as error:
                problems[i] = str(error)
            for slot, name in enumerate(() if i in problems else kinds):
                try:
                    row[slot] = self.value(_cell(record, position[name]), name)
                except DataError as error:  # its other cells may show that the row is a total
                    problems.setdefault(i, str(error))
            others += enumerate(row)
        kept = {
            name: np.array([_cell(record, position[name]) for record in found], object)
            for name in self.columns.kept
        }
        lines = np.array([record.line for record in found], np.int64)
        codes = len(kinds) + np.arange(len(others)).reshape(len(found), len(kinds))
        return self._batch(Scanned(lines, np.ones(codes.shape), codes, others), problems, kept)

    def _check(self, record: CsvRecord, lines: list[str]) -> None:
        text, width = "\n".join(lines), len(self.columns.names)
        if is_undecoded(text):
            raise DataError(NOT_UTF8)
        if not record.is_well_quoted:
            raise DataError("a quote opens here and is not closed at the end of its cell")
        if (len(record.cells) < width and not self.is_ragged) or any(record.cells[width:]):
            is_long = len(record.cells) > width
            hint = f"; quote any cell that holds {self.delimiter!r}" if is_long else ""
            raise DataError(f"it has {len(record.cells)} cells and the table has {width}{hint}")

    def _batch(self, cells: Scanned, problems: dict[int, str], kept: dict[str, Any]) -> Batch:
        columns, kinds = self.columns, self.columns.kinds
        y, weight = (
            None if name is None else _column(cells, list(kinds).index(name), kinds[name])
            for name in (columns.target, columns.weight)
        )
        X = _grid(cells, columns.features, [kinds[name] for name in columns.features])
        return Batch(
            X, y, weight, self.source, cells.lines, "line", problems, kept, self.units_line
        )


def _as_iso(cell: str, format: str, name: str) -> str:
    try:
        return datetime.strptime(cell, format).isoformat(" ")
    except ValueError:
        raise DataError(
            f"column {name!r} has {brief(cell)}, which is no date as declared"
        ) from None


def _grid(scanned: Scanned, names: list[str], kinds: list[Kind]) -> Grid:
    """The first cells are the columns themselves, for their numbers and their gaps."""
    width, slots = len(names), scanned.codes.shape[1]
    cells = [(NUMBER, name, "") for name in names]
    indices, factors = [], []  # for each code
    for slot, value in [*((slot, 1.0) for slot in range(slots)), *scanned.others]:
        is_text = slot < width and isinstance(value, str)
        indices.append(len(cells) if is_text else slot)
        if is_text:
            cells.append((TEXT, names[slot], str(value)))
        if is_text or slot >= width:
            factors.append(1.0)
        else:
            factors.append(math.nan if value is None else value)
    values = np.ascontiguousarray(scanned.numbers[:, :width])
    if any(factor != 1 for factor in factors):  # the codes of prose are clipped to the extra 1.0
        values *= np.array([*factors, 1.0]).take(scanned.codes, mode="clip")[:, :width]
    prose = len(cells) + np.arange(sum(map(len, scanned.prose)))
    each = np.append(indices, prose).astype(np.uint32).take(scanned.codes, mode="clip")[:, :width]
    table = Cells.joined([Cells.of(cells), *scanned.prose])
    return Grid(names, kinds, values, np.ascontiguousarray(each), table)


def _column(cells: Scanned, slot: int, kind: Kind) -> NDArray[Any]:
    others = [value if at == slot else None for at, value in cells.others]
    meanings = label_array([1.0] * cells.codes.shape[1] + others, kind)
    column: NDArray[Any] = meanings.take(cells.codes[:, slot])
    if kind == "number":
        column *= cells.numbers[:, slot]
    elif kind == "bool" and all(type(value) is bool for at, value in cells.others if at == slot):
        column = column.astype(np.bool_)
    return column


def _cell(record: CsvRecord, j: int) -> str:
    return record.cells[j] if j < len(record.cells) else ""
