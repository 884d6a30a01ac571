"""How a delimited file is laid out: its separator, title rows and header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, pairwise
from typing import Literal, NamedTuple

import attrs

from omdkit.errors import DataError
from omdkit.protocols import limits
from omdkit.readers.cells import Notation, looks_numeric
from omdkit.readers.options import ReadOptions, TableMemo
from omdkit.readers.source import NOT_UTF8, is_undecoded, whole_lines

# On a tie the earlier wins: commas also turn up inside numbers, and spaces inside text.
_DELIMITERS = "\t;|,"
_SAMPLE = 500


class Record(NamedTuple):
    line: int
    last_line: int
    cells: list[str]


def records(text: str, delimiter: str, first_line: int = 1) -> Iterator[Record]:
    """The rows that are not empty, with their cells stripped."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * limits.LINE_BYTES))
    lines = (line.strip(" \n") + "\n" if delimiter == " " else line for line in io.StringIO(text))
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), first_line
    for row in reader:
        after = first_line + reader.line_num
        if any(cells := [cell.strip() for cell in row]):
            yield Record(line, after - 1, cells)
        line = after


def _record_pattern(delimiter: str, after_quote: Literal["spaces", "anything"]) -> str:
    mark, padding = re.escape(delimiter), "" if delimiter == " " else " *+"
    plain = rf"[^{mark}\n]*+"
    tail = plain if after_quote == "anything" else padding
    cell = rf'(?:{padding}"(?:[^"]++|"")*+"{tail}|(?!{padding}"){plain})'
    return rf"{cell}(?:{mark}{cell})*+"


def is_well_quoted(record: str, delimiter: str) -> bool:
    return bool(re.fullmatch(_record_pattern(delimiter, after_quote="spaces"), record))


def whole_records(data: bytes, delimiter: str) -> int:
    """Where the last whole record ends."""
    end = whole_lines(data)
    if b'"' in data and data.count(b'"', 0, end) % 2:  # a quoted cell may hold that newline
        record = _record_pattern(delimiter, after_quote="anything")
        return match.end() if (match := re.match(rf"(?:{record}\n)*+".encode(), data)) else 0
    return end


@attrs.frozen
class Dialect:
    delimiter: str
    header: list[str] | None
    width: int
    titles: int
    skip: int
    """Lines before the first row of data."""
    sample: list[list[str]]
    """For each column, its first cells that are not missing."""
    wordy_line: int = 0
    """The line under the header, if it has no number and the next has."""


def sniff(text: str, options: ReadOptions, memo: TableMemo | None) -> Dialect | None:
    """None if there are no rows."""
    skip, delimiter = options.skip_lines or 0, options.delimiter
    if declared := re.match(r'"?sep=(.)"?\n', text, re.IGNORECASE):  # spreadsheets write this
        skip, delimiter = max(skip, 1), delimiter or declared[1]
    text = "".join(islice(io.StringIO(text), skip, None))
    delimiter = delimiter or _delimiter(text)
    if not (rows := list(islice(records(text, delimiter, skip + 1), 20 * _SAMPLE))):
        return None
    width = _usual_width(rows[:_SAMPLE])[0]
    notation = Notation(na=options.na)
    titles = 0 if options.skip_lines is not None else _count_titles(rows, width)
    first = rows[titles]
    if is_undecoded("".join(first.cells)):
        raise DataError(f"line {first.line}: {NOT_UTF8}")
    below = [row.cells for row in rows[titles + 1 :] if len(row.cells) == width]
    sample = [
        list(islice((row[j] for row in below if not notation.is_missing(row[j])), _SAMPLE))
        for j in range(width)
    ]
    has_header = options.header
    if has_header is None:
        named = [options.target, *(memo["header"] if memo else [])]
        has_header = _is_header(first, sample, notation, named)
    if has_header:
        header, top = first.cells, rows[titles + 1 : titles + 3]
        is_wordy = [any(map(looks_numeric, row.cells)) for row in top] == [False, True]
        wordy_line = top[0].line if is_wordy else 0
        return Dialect(delimiter, header, len(header), titles, first.last_line, sample, wordy_line)
    if options.header is None:  # with no header to mark the start, only a bare title is left out
        bare = (i for i, row in enumerate(rows[:titles]) if sum(map(bool, row.cells)) > 1)
        titles = next(bare, titles)
    for column, cell in zip(sample, first.cells, strict=False):
        column[:0] = [] if notation.is_missing(cell) else [cell]
    return Dialect(delimiter, None, width, titles, rows[titles].line - 1, sample)


def _usual_width(rows: Sequence[Record]) -> tuple[int, float]:
    """The commonest number of cells, and the share of rows with it. Titles have only one."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    width = max(widths, key=lambda width: widths[width], default=1)
    return width, widths[width] / max(len(rows), 1)


def _delimiter(text: str) -> str:
    shares = {}
    for mark in _DELIMITERS + " ":
        with suppress(csv.Error):
            shares[mark] = _usual_width(list(islice(records(text, mark), 100)))[1]
    best = max(_DELIMITERS, key=lambda mark: shares.get(mark, 0))
    return " " if shares.get(" ", 0) > 0.5 > 4 * shares.get(best, 0) else best


def _count_titles(rows: Sequence[Record], width: int) -> int:
    def is_title(cells: list[str]) -> bool:
        filled = [cell for cell in cells if cell]
        if cells[0].startswith("#") and len(cells) != width:
            return True
        sparse = len(filled) == 1 < width - 1 or len(cells) == 1 < width or 2 * len(filled) < width
        short = len(cells) < width - 1
        return (sparse or short) and not looks_numeric(filled[0])

    return next((i for i, row in enumerate(rows[:50]) if not is_title(row.cells)), 0)


def _is_header(
    first: Record, sample: list[list[str]], notation: Notation, names: Sequence[object]
) -> bool:
    words = {name.casefold() for name in names if isinstance(name, str) and not looks_numeric(name)}
    if any(cell.casefold() in words for cell in first.cells):
        return True
    tops = [
        (cell, column)
        for cell, column in zip(first.cells, sample, strict=False)
        if not notation.is_missing(cell)
    ]
    numbers = [cell for cell, _ in tops if looks_numeric(cell)]
    misfits = [
        cell
        for cell, column in tops
        if column and notation.kind(column) not in ("text", notation.kind([cell]))
    ]
    recurs = any(cell in column for cell, column in tops if not looks_numeric(cell))
    if not numbers:
        return bool(misfits) or not (recurs or any(notation.kind([c]) == "bool" for c, _ in tops))
    whole = all(cell.isascii() and cell.isdigit() and len(cell) < 9 for cell in numbers)
    counts_up = whole and all(int(b) == int(a) + 1 for a, b in pairwise(numbers))
    if misfits and counts_up and len(numbers) > 1:  # columns named by position or by year
        return True
    if misfits or (counts_up and len(numbers) > 2 and numbers[0] == "0" and not recurs):
        raise DataError(
            f"line {first.line} could be the columns' names or a row of data; "
            "pass --header or --no-header"
        )
    return False
