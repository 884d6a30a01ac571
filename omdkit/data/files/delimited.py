"""CSV, TSV and their kin.

`cell_scanner` takes each chunk. One that holds a bad row is read again cell by cell, which finds
that row's line and cause.
"""

import csv
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from typing import Any

import attrs
import numpy as np
import pyarrow as pa

from omdkit.data.files.batch import Batch, Work
from omdkit.data.files.cell_scanner import NUMBER, SKIP, TEXT, scan_cells
from omdkit.data.files.cells import Notation, decimal_mark, looks_numeric
from omdkit.data.files.columns import Columns, TableState, known_spelling, plan_columns
from omdkit.data.files.dialect import Dialect, Record, records, sniff
from omdkit.data.files.options import Kind, ReadOptions
from omdkit.data.files.source import NOT_UTF8, Chunk, Source, is_undecoded, whole_lines
from omdkit.data.files.tables import table_batch
from omdkit.errors import DataError

_TEXT = pa.dictionary(pa.int32(), pa.string())
_TYPES = {"number": pa.float64(), "bool": pa.bool_(), "text": _TEXT}
_FILLER = {"number": 0.0, "bool": False, "text": "?"}


def delimited_work(source: Source, options: ReadOptions, state: TableState) -> Iterator[Work]:
    head = source.head()
    if not source.finished:  # its last line is probably cut
        head = head[: whole_lines(head)] or head
    try:
        dialect = sniff(Chunk(head, 1, 0).text(), options, state.memo)
        if dialect is None:
            return
        parser = _plan(source.name, dialect, options, state)
    except (DataError, csv.Error) as error:
        raise DataError(f"{source.name}: {error}") from None
    for chunk in source.chunks(dialect.skip, _record_boundary(dialect.delimiter)):
        yield partial(parser.parse, chunk)


def _plan(source: str, dialect: Dialect, options: ReadOptions, state: TableState) -> "_Parser":
    names = _names(dialect, state)
    sample = dict(zip(names, dialect.sample, strict=False))
    # Nameless columns: the row numbers that pandas and R write, and what trailing separators leave.
    nameless = [not cell for cell in dialect.header or [""] * dialect.width]
    ignored = [names[0]] if dialect.header and nameless[0] else []
    for name, blank in zip(names[::-1], nameless[::-1], strict=True):
        if not blank or sample.get(name):
            break
        ignored.append(name)
    cells = (cell for column in dialect.sample for cell in column)
    notation = Notation(options.decimal or decimal_mark(cells), options.na)
    is_first = state.memo is None
    columns = plan_columns(
        names, lambda name: notation.kind(sample.get(name, [])), options, state, ignored
    )
    if is_first:
        state.notes += _notes(dialect, notation, columns, sample, ignored)
    return _Parser(source, dialect.delimiter, notation, columns)


def _names(dialect: Dialect, state: TableState) -> list[str]:
    if dialect.header is None and (memo := state.memo):
        unlabelled = [name for name in memo["header"] if name != memo["target"]]
        for known in (memo["header"], unlabelled):
            if len(known) == dialect.width:
                return known
    header = dialect.header or [""] * dialect.width
    return known_spelling([cell or f"column{j}" for j, cell in enumerate(header)], state.memo)


def _notes(
    dialect: Dialect,
    notation: Notation,
    columns: Columns,
    sample: dict[str, list[str]],
    ignored: list[str],
) -> Iterator[str]:
    if dialect.titles:
        yield f"left out {dialect.titles} title row(s) above the table"
    if dialect.header is None:
        yield "found no header, so columns are called column0, column1 and so on"
    if notation.decimal == ",":
        yield "read ',' as the decimal mark"
    if any(sample.get(name) for name in ignored):
        yield "left out the first column, which has no name"
    for name in (name for name, kind in columns.kinds.items() if kind == "text"):
        spellings: dict[str, str] = {}
        for cell in sample.get(name, []):
            if (other := spellings.setdefault(cell.casefold(), cell)) != cell:
                yield f"column {name!r} has {other!r} and {cell!r}, which count as different values"
                break


@cache
def _well_quoted(delimiter: str) -> re.Pattern[str]:
    mark, padding = re.escape(delimiter), "" if delimiter == " " else " *+"
    field = rf'(?:{padding}"(?:[^"]++|"")*+"{padding}|(?!{padding}")[^{mark}\n]*+)'
    return re.compile(rf"{field}(?:{mark}{field})*+")


def _record_boundary(delimiter: str) -> Callable[[bytes], int]:
    mark = re.escape(delimiter)
    field = rf'(?: *+"(?:[^"]++|"")*+"|(?! *"))[^{mark}\n]*+'
    whole_records = re.compile(rf"(?:{field}(?:{mark}{field})*+\n)*+".encode())

    def boundary(data: bytes) -> int:
        end = whole_lines(data)
        if b'"' in data and data.count(b'"', 0, end) % 2:  # a quoted cell may hold that newline
            return match.end() if (match := whole_records.match(data)) else 0
        return end

    return boundary


@attrs.frozen
class _Parser:
    source: str
    delimiter: str
    notation: Notation
    columns: Columns

    def parse(self, chunk: Chunk) -> Batch:
        try:
            if not chunk.data.isascii():
                chunk.data.decode()
            lines, columns = self._scanned(chunk, self.columns.kinds, self.notation)
            kept = (
                self._scanned(chunk, dict.fromkeys(self.columns.kept, "text"), Notation())[1]
                if self.columns.kept
                else {}
            )
        except (DataError, UnicodeError):
            return self._by_cell(chunk)
        texts = {name: np.array(column.to_pylist(), object) for name, column in kept.items()}
        return table_batch(pa.table(columns), self.columns, self.source, lines, kept=texts)

    def _scanned(
        self, chunk: Chunk, kinds: Mapping[str, Kind], notation: Notation
    ) -> tuple[Any, dict[str, Any]]:
        names = self.columns.names
        # A marker such as -999 has to be seen as it is written.
        numbers = TEXT if any(map(looks_numeric, notation.na)) else NUMBER
        roles = [{"number": numbers, None: SKIP}.get(kinds.get(name), TEXT) for name in names]
        cells = scan_cells(chunk, roles, self.delimiter, notation.decimal)
        if cells is None or b"\0" in chunk.data:
            raise DataError("a row is not whole")
        values: dict[int, list[Any]] = {j: [] for j, role in enumerate(roles) if role != SKIP}
        places = np.zeros(len(cells.others), np.int32)  # among the values of its own column
        for code, (j, written) in enumerate(cells.others):
            text = written.decode().strip()
            text = text[1:-1].replace('""', '"').strip() if written.startswith(b'"') else text
            places[code] = len(values[j])
            values[j].append(notation.value(text, kinds[names[j]], names[j]))
        columns = {}
        for j, own in values.items():
            if kinds[names[j]] != "number":
                column = _array(own, kinds[names[j]]).take(places[cells.codes[j]])
            elif own:
                coded = cells.codes[j] >= 0
                cells.numbers[j, coded] = np.array(own, np.float64)[places[cells.codes[j, coded]]]
                column = pa.array(cells.numbers[j], from_pandas=True)
            else:
                column = pa.array(cells.numbers[j])
            columns[names[j]] = column
        return cells.lines, columns

    def _by_cell(self, chunk: Chunk) -> Batch:
        kinds, text = self.columns.kinds, chunk.text()
        position = {name: j for j, name in enumerate(self.columns.names)}
        wanted = [(position[name], kind, name) for name, kind in kinds.items()]
        filler = [_FILLER[kind] for kind in kinds.values()]
        found, physical = list(records(text, self.delimiter, chunk.first_line)), text.split("\n")
        rows: list[list[Any]] = []
        problems = {}
        for i, record in enumerate(found):
            try:
                span = slice(
                    record.line - chunk.first_line, record.last_line - chunk.first_line + 1
                )
                self._check(record, physical[span])
                rows.append(
                    [self.notation.value(record.cells[j], kind, name) for j, kind, name in wanted]
                )
            except DataError as error:
                problems[i] = str(error)
                rows.append(filler)
        arrays = {
            name: _array([row[k] for row in rows], kind)
            for k, (name, kind) in enumerate(kinds.items())
        }
        kept = {
            name: np.array([_cell(record, position[name]) for record in found], object)
            for name in self.columns.kept
        }
        lines = np.array([record.line for record in found], np.int64)
        return table_batch(pa.table(arrays), self.columns, self.source, lines, problems, kept)

    def _check(self, record: Record, lines: list[str]) -> None:
        text, width = "\n".join(lines), len(self.columns.names)
        if is_undecoded(text):
            raise DataError(NOT_UTF8)
        if '"' in text and not _well_quoted(self.delimiter).fullmatch(text.rstrip("\n")):
            raise DataError("a quote opens here and is not closed at the end of its cell")
        if len(record.cells) < width or any(record.cells[width:]):
            hint = f"; quote any cell that holds {self.delimiter!r}" * (len(record.cells) > width)
            raise DataError(f"it has {len(record.cells)} cells and the table has {width}{hint}")


def _array(values: list[Any], kind: Kind) -> Any:
    if kind == "bool" and any(type(value) is float for value in values):
        return pa.array([value if value is None else float(value) for value in values])
    return pa.array(values, _TYPES[kind])


def _cell(record: Record, j: int) -> str:
    return record.cells[j] if j < len(record.cells) else ""
