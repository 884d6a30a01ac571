"""CSV, TSV and their kin: what the start of a file says about reading the rest."""

import csv
from collections.abc import Iterator
from functools import partial

from omdkit.data.batch import Work
from omdkit.errors import DataError
from omdkit.readers.cells import Notation, decimal_mark
from omdkit.readers.columns import Columns, TableState, known_spelling, plan_columns
from omdkit.readers.csv_parser import CsvParser
from omdkit.readers.dialect import Dialect, sniff, whole_records
from omdkit.readers.options import ReadOptions
from omdkit.readers.source import Chunk, Source, whole_lines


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
    for chunk in source.chunks(dialect.skip, partial(whole_records, delimiter=dialect.delimiter)):
        yield partial(parser.parse, chunk)


def _plan(source: str, dialect: Dialect, options: ReadOptions, state: TableState) -> CsvParser:
    names = _names(dialect, state)
    sample = dict(zip(names, dialect.sample, strict=False))
    # Nameless columns: the row numbers that pandas and R write, and what trailing separators leave.
    nameless = [not cell for cell in dialect.header or [""] * dialect.width]
    trailing = []
    for name, blank in zip(names[::-1], nameless[::-1], strict=True):
        if not blank or sample.get(name):
            break
        trailing.append(name)
    ignored = names[:1] if dialect.header and nameless[0] else []
    cells = (cell for column in dialect.sample for cell in column)
    notation = Notation(options.decimal or decimal_mark(cells), options.na)
    is_first = state.memo is None
    columns = plan_columns(
        names,
        lambda name: notation.kind(sample.get(name, [])),
        options,
        state,
        ignored,
        blank=trailing,
    )
    if is_first:
        state.notes += _notes(dialect, notation, columns, sample, ignored)
    return CsvParser(source, dialect.delimiter, notation, columns, dialect.wordy_line)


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
