"""CSV, TSV and their kin.

Arrow parses each chunk. One that it refuses, or in which rows are not one a line, is read again
cell by cell, which finds each bad row's line and cause.
"""

import csv
import io
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from omdkit.data.files.batch import Batch, Work
from omdkit.data.files.cells import MISSING_NUMBERS, Notation, decimal_mark, looks_numeric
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
        if (table := self._by_arrow(chunk)) is None:
            return self._by_cell(chunk)
        lines = chunk.first_line + np.arange(chunk.lines)
        kept = self._read(chunk, dict.fromkeys(self.columns.kept, pa.string()), [])
        texts = {name: pc.utf8_trim_whitespace(kept[name]).to_numpy() for name in self.columns.kept}
        return table_batch(table, self.columns, self.source, lines, kept=texts)

    def _read(self, chunk: Chunk, types: dict[str, Any], nulls: list[str]) -> Any:
        if not types:
            return None
        return pyarrow.csv.read_csv(
            pa.BufferReader(chunk.data),
            pyarrow.csv.ReadOptions(
                column_names=self.columns.names, use_threads=False, block_size=len(chunk.data) + 1
            ),
            pyarrow.csv.ParseOptions(delimiter=self.delimiter),
            pyarrow.csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=nulls,
                decimal_point=self.notation.decimal,
            ),
        )

    def _by_arrow(self, chunk: Chunk) -> Any:
        kinds, na = self.columns.kinds, self.notation.na
        # Arrow would not see a quote after a space, nor a numeric marker that is padded.
        hidden_quote = b'"' in chunk.data and f'{self.delimiter} "'.encode() in chunk.data
        padded = any(map(looks_numeric, na)) and b" " in chunk.data
        if hidden_quote or padded or b"\0" in chunk.data or _ends_in_open_quote(chunk.data):
            return None
        spellings = {f(n) for n in MISSING_NUMBERS for f in (str, str.upper, str.title)}
        nulls = [pad + marker for marker in {*spellings, *na} for pad in ("", " ")]
        types = dict.fromkeys(self.columns.kept, pa.string())
        try:
            table = self._read(chunk, types | {n: _TYPES[k] for n, k in kinds.items()}, nulls)
        except pa.ArrowInvalid:
            return None
        if table is None or table.num_rows != chunk.lines:
            return None
        columns = {name: table[name].combine_chunks() for name in kinds}
        columns |= {n: _trimmed(columns[n], na) for n, kind in kinds.items() if kind == "text"}
        if all(column.null_count for column in columns.values()):  # a row may be empty
            return None
        return pa.table(columns)

    def _by_cell(self, chunk: Chunk) -> Batch:
        kinds, text = self.columns.kinds, chunk.text()
        position = {name: j for j, name in enumerate(self.columns.names)}
        wanted = [(position[name], kind, name) for name, kind in kinds.items()]
        filler = [_FILLER[kind] for kind in kinds.values()]
        found, physical = list(records(text, self.delimiter, chunk.first_line)), text.split("\n")
        rows, problems = [], {}
        for i, record in enumerate(found):
            try:
                span = slice(
                    record.line - chunk.first_line, record.last_line - chunk.first_line + 1
                )
                self._check(record, physical[span])
                rows.append([self.notation.value(record.cells[j], *about) for j, *about in wanted])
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
        if len(lines) > 1 or text.count('"') % 2:
            stream = io.StringIO(text)
            try:
                list(
                    csv.reader(stream, delimiter=self.delimiter, skipinitialspace=True, strict=True)
                )
            except csv.Error:
                raise DataError("a quote opens here and is not closed") from None
        if len(record.cells) < width or any(record.cells[width:]):
            hint = f"; quote any cell that holds {self.delimiter!r}" * (len(record.cells) > width)
            raise DataError(f"it has {len(record.cells)} cells and the table has {width}{hint}")


def _ends_in_open_quote(data: bytes) -> bool:
    return data.count(b'"', data.rfind(b"\n", 0, -1) + 1) % 2 == 1


def _trimmed(column: Any, na: tuple[str, ...]) -> Any:
    """A text column with its values stripped, and the missing ones null."""
    values = pc.utf8_trim_whitespace(column.dictionary)
    missing = pc.is_in(values, pa.array(["", *na]))
    recoded = pc.dictionary_encode(pc.if_else(missing, None, values))
    return pa.DictionaryArray.from_arrays(recoded.indices.take(column.indices), recoded.dictionary)


def _array(values: list[Any], kind: Kind) -> Any:
    if kind == "bool" and any(type(value) is float for value in values):
        return pa.array([value if value is None else float(value) for value in values])
    return pa.array(values, _TYPES[kind])


def _cell(record: Record, j: int) -> str:
    return record.cells[j] if j < len(record.cells) else ""
