"""Several files as one stream of batches."""

import os
import re
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal

import attrs
import numpy as np

from omdkit.data.atomic import PathLike
from omdkit.data.batch import Batch, Work
from omdkit.data.rows import Input, InputOptions, skips_bad_rows
from omdkit.data.schema import TableMemo
from omdkit.errors import DataError, RowError, file_errors
from omdkit.readers.ahead import ahead
from omdkit.readers.columns import TableState
from omdkit.readers.date_orders import with_date_orders
from omdkit.readers.folders import DataFile, parts_of
from omdkit.readers.options import ReadOptions
from omdkit.readers.source import STDIN, PipeEnd, Source, open_source
from omdkit.readers.totals import with_totals_unlabelled, without_totals
from omdkit.readers.trail import ReadProgress

_SUFFIXES = {
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".libsvm", ".svm", ".svmlight"), "svmlight"),
    ".vw": "vw",
    ".arff": "arff",
}
_WORKBOOK = re.compile(rb"PK\x03\x04|\xd0\xcf\x11\xe0")
_ARFF = re.compile(rb"(?i)(\s*+%.*\n)*+\s*@relation\b")
_JSON_ARRAY = re.compile(rb"\s*\[\s*(\{|\[|\]\s*$|$)")
_ONE_OBJECT = re.compile(rb"\s*\{([ \t]*\n|.*+\s*\Z)")
_MULTILABEL = re.compile(
    rb"(?m)(.*\n){0,50}?[0-9]+(,[0-9]+)+[ \t]+[0-9]+:[-+.0-9eE]+([ \t]+[0-9]+:\S+)*[ \t]*$"
)
_SVMLIGHT = re.compile(rb"^[ \t]*[-+.\w]+[ \t]+(qid|[0-9]+):[-+.\w]+([ \t#]|$)", re.MULTILINE)
_VW_LINE = re.compile(
    rb"\s*(?:(?:[-+.0-9][-+.:,0-9eE]*|shared)\s+)*(?:(?<=\s)\S+?|'\S*\s*)?\|\S*\s+\S"
)
_VW_SIGN = re.compile(rb"\|[^\s|]+\s|\|.*\s[^\s|:]*[^\s|:0-9][^\s|:]*:[-+.0-9]")


class Stream:
    """Batches in which rows that could not be read are marked, for the caller to stop or skip."""

    def __init__(
        self,
        paths: Sequence[PathLike | DataFile],
        options: ReadOptions,
        memo: TableMemo | None = None,
        trail: ReadProgress | None = None,
        end: PipeEnd | None = None,
    ) -> None:
        """With a trail, batches know their places. `end` makes a pipe raise KeyboardInterrupt."""
        self.trail, self.end = trail, end or PipeEnd()
        self.parts = all_parts(paths)
        self.paths = [part.path for part in self.parts]
        self.options = options.with_memo(memo)
        self.table = TableState(memo)
        self.format: str | None = None
        self.prepare: Callable[[Any, Mapping[Any, str]], Mapping[InputOptions, Input]] | None = None
        """A model's work on a batch's data and date orders, which the parsing threads then do."""
        self.bytes_read = 0
        self.size = 0
        """The bytes of all the files, or 0 if that is unknown."""
        for path in (path for path in self.paths if path != STDIN):
            with file_errors("read", path):  # a mistyped last name should not wait for the first
                self.size += Path(path).stat().st_size
        if STDIN in self.paths:
            self.size = 0

    @property
    def is_stored(self) -> bool:
        """Whether it can be read twice, as a pipe cannot."""
        return all(path != STDIN and Path(path).is_file() for path in self.paths)

    def batches(self) -> Generator[Batch, None, None]:
        # Once glibc has seen a block this large freed, it reuses the memory of smaller ones. Until
        # then, every chunk's arrays are fresh pages. This one is never touched, so it is free.
        np.empty(30 * 2**20, np.uint8)
        with closing(self._as_read()) as batches:
            if not self.options.takes_dates:
                yield from batches
                return
            again = self.look_ahead if self.is_stored else None
            yield from with_date_orders(batches, self.table, dict(self.options.date_orders), again)

    def _as_read(self) -> Generator[Batch, None, None]:
        with closing(ahead(self._work())) as batches:
            filled = filter(len, batches)
            if not self.options.predicting:
                yield from without_totals(filled, self.table.notes)
            elif self.is_stored:
                yield from with_totals_unlabelled(filled)
            else:  # whoever writes the pipe may wait for each row's answer
                yield from filled

    def look_ahead(self) -> Generator[Batch, None, None]:
        """Read from the start again. Errors are left for the main reading to report in turn."""
        with suppress(DataError):
            yield from Stream(self.parts, self.options, self.table.memo)._as_read()  # noqa: SLF001

    def _work(self) -> Generator[Work, None, None]:
        trail = self.trail
        for k, (path, keys) in enumerate(self.parts, 1):
            before = self.bytes_read
            with open_source(path, self.options.encoding) as source:
                source.needs_labels = not self.options.has_task
                source.needs_kinds = self.table.memo is None
                source.end, self.end.is_open = self.end, source.may_stall
                if trail:
                    trail.begin(source)
                self.format = self.options.format or _format(source)
                if self.format:
                    for work in self._file_work(source, keys):
                        self.bytes_read = before + source.position
                        stamp = trail.stamp() if trail else {}
                        if source.unit != "line":
                            stamp["unit"] = source.unit
                        yield partial(self._finished, work, stamp)
            if source.may_stall and self.end.is_asked:
                raise KeyboardInterrupt
            if trail:
                trail.end_file(k == len(self.parts))

    def _finished(self, work: Work, stamp: Mapping[str, Any]) -> Batch:
        batch = attrs.evolve(work(), **stamp)
        if not self.prepare:
            return batch
        orders = self.table.memo.get("date_orders", {}) if self.table.memo else {}
        return attrs.evolve(batch, inputs=self.prepare(batch.data, orders))

    def _file_work(self, source: Source, keys: Mapping[str, Any]) -> Iterator[Work]:
        if keys and self.format != "parquet":
            raise DataError(f"{source.name} is in key=value folders, which need Parquet files")
        if self.options.sheet is not None and self.format != "workbook":
            raise DataError(f"{source.name} is no workbook; leave --sheet out")
        # Imported here, so that no format pays for loading another's libraries.
        if self.format == "svmlight":
            from omdkit.readers.svmlight import svmlight_work

            return svmlight_work(source, self.options)
        if self.format == "vw":
            from omdkit.readers.vw import vw_work

            return vw_work(source, self.options)
        if self.format == "jsonl":
            from omdkit.readers.json_array import items_as_lines
            from omdkit.readers.jsonl import jsonl_work

            head = source.head(_has_content)
            if _JSON_ARRAY.match(head) or (source.suffix == ".json" and _ONE_OBJECT.match(head)):
                source.replace(items_as_lines(source), "item")
            return jsonl_work(source, self.options, self.table)
        if self.format == "parquet":
            from omdkit.readers.parquet import parquet_work

            is_stored = not (source.is_pipe or source.is_packed)
            if self.trail and is_stored and not self.trail.needs_whole_file():
                return iter(())
            return parquet_work(source, keys, self.options, self.table)
        if self.format == "arff":
            from omdkit.readers.arff import arff_work

            return arff_work(source, self.options, self.table)
        from omdkit.readers.delimited import delimited_work

        if is_sheet := self.format == "workbook":
            from omdkit.readers.workbook import sheet_as_csv

            source.replace(sheet_as_csv(source, self.options, self.table.notes), "row")
        return delimited_work(source, self.options, self.table, is_sheet)


def all_parts(paths: Iterable[PathLike | DataFile]) -> list[DataFile]:
    each = ([path] if isinstance(path, DataFile) else parts_of(os.fspath(path)) for path in paths)
    return [part for parts in each for part in parts]


def _format(source: Source) -> str | None:
    """None for an empty file."""
    start = source.stream.peek(512)
    if re.match(rb"PAR1[^\t\r\n -~]", start) or (start and source.suffix == ".parquet"):
        return "parquet"
    if _WORKBOOK.match(start):
        return "workbook"
    if start[257:262] == b"ustar":
        raise DataError(f"{source.name} is a tar archive; unpack it and name the files to read")
    if not (head := source.head(_has_content)[:65536]).strip() and source.finished:
        return None
    if _MULTILABEL.match(head):
        raise DataError(
            f"{source.name} is multilabel svmlight, and a row has one label here; "
            "train one model for each label"
        )
    if _ARFF.match(head):
        return "arff"
    if _JSON_ARRAY.match(head):
        return "jsonl"
    if source.suffix in _SUFFIXES:
        return _SUFFIXES[source.suffix]
    if head.lstrip().startswith(b"{"):
        return "jsonl"
    if _is_vw(head):
        return "vw"
    only_labels = re.fullmatch(rb"[-+.0-9\s]*", head) and not re.search(rb"\S[ \t]+\S", head)
    return "svmlight" if only_labels or _SVMLIGHT.search(head) else "csv"


def _has_content(head: bytes) -> bool:
    return any(line.strip()[:1] not in b"#" for line in head.split(b"\n"))


def _is_vw(head: bytes) -> bool:
    """Whether it is Vowpal Wabbit's format, and not a table with bars between its cells."""
    lines = [line for line in head.split(b"\n")[:50] if line.strip()]
    lines = lines[:-1] or lines
    has_one_bar = all(line.count(b"|") == 1 for line in lines)
    return all(map(_VW_LINE.match, lines)) and (has_one_bar or any(map(_VW_SIGN.search, lines)))


def read(
    paths: PathLike | Sequence[PathLike],
    target: str | int | None = None,
    *,
    weight: str | int | None = None,
    drop: Sequence[str | int] = (),
    categorical: Sequence[str | int] = (),
    numeric: Sequence[str | int] = (),
    format: Literal["csv", "jsonl", "parquet", "workbook", "arff", "svmlight", "vw"] | None = None,
    sheet: str | int | None = None,
    header: bool | None = None,
    skip_lines: int | None = None,
    delimiter: str | None = None,
    decimal: Literal[".", ","] | None = None,
    na: Sequence[str] = (),
    encoding: str | None = None,
    labelled: bool = True,
    on_bad: Literal["raise", "skip"] | Callable[[RowError], object] = "raise",
) -> Iterator[Batch]:
    """Stream files in constant memory, as batches with `X`, `y`, `weight`, `source` and `lines`.

    The options are the command line's flags of the same names, and "-" is standard input. Columns
    are given by name or position. The target is by default the last, unless not `labelled`.
    A line that cannot be read raises a `RowError` after the rows before it, or is skipped.
    A function as `on_bad` is given each skipped line's error. `batch.place(row)` names a row.

    Examples:
        >>> (batch,) = omdkit.read("docs/examples/tickets.csv", target="escalated")
        >>> len(batch), batch.y[0]
        (240, 'yes')
    """
    options = read_options(
        target=target,
        weight=weight,
        drop=drop,
        categorical=categorical,
        numeric=numeric,
        format=format,
        sheet=sheet,
        header=header,
        skip_lines=skip_lines,
        delimiter=delimiter,
        decimal=decimal,
        na=na,
        encoding=encoding,
        labelled=labelled,
    )
    report = on_bad if callable(on_bad) else None
    skips = callable(on_bad) or skips_bad_rows(on_bad)
    return _readable(Stream(several(paths), options), skips, report)


def read_options(**options: Any) -> ReadOptions:
    for key in {"drop", "categorical", "numeric", "na"} & options.keys():
        options[key] = several(options[key])
    return ReadOptions(**options)


def several(given: Any) -> tuple[Any, ...]:
    return (given,) if isinstance(given, str | int | os.PathLike) else tuple(given)


def _readable(
    stream: Stream, skips: bool, report: Callable[[RowError], object] | None
) -> Iterator[Batch]:
    with closing(stream.batches()) as batches:
        for batch in batches:
            first = None if skips else min(batch.problems, default=None)
            if report:
                for row in sorted(batch.problems):
                    report(batch.error(row))
            if len(readable := batch.readable(first)):
                yield readable
            if first is not None:
                raise batch.error(first)
