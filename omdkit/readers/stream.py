"""Several files as one stream of batches."""

import os
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from pathlib import Path, PurePath
from typing import Any, Literal

import numpy as np

from omdkit.data.batch import Batch, Work
from omdkit.data.rows import skips_bad_rows
from omdkit.errors import DataError, file_errors
from omdkit.readers.ahead import ahead
from omdkit.readers.columns import TableState
from omdkit.readers.options import ReadOptions, TableMemo
from omdkit.readers.source import STDIN, Source, open_source
from omdkit.storage.atomic import PathLike

_SUFFIXES = {
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".libsvm", ".svm", ".svmlight"), "svmlight"),
}
_OTHER_FILES = {
    b"PK\x03\x04": "a zip archive or a workbook; unpack it, or save the sheet as CSV",
    b"BZh9": "compressed with bzip2; pipe it in through bzcat",
    b"\xfd7zXZ": "compressed with xz; pipe it in through xzcat",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; pipe it in through zstdcat",
}
_SVMLIGHT = re.compile(rb"^[ \t]*[-+.\w]+[ \t]+(qid|[0-9]+):[-+.\w]+([ \t#]|$)", re.MULTILINE)


class Stream:
    """Batches in which rows that could not be read are marked, for the caller to stop or skip."""

    def __init__(
        self, paths: Sequence[PathLike], options: ReadOptions, memo: TableMemo | None = None
    ) -> None:
        self.paths = [os.fspath(path) for path in paths]
        self.options = options.with_memo(memo)
        self.table = TableState(memo)
        self.format: str | None = None
        self.bytes_read = 0
        self.size = 0
        """Of all the files, or 0 if it is unknown."""
        for path in (path for path in self.paths if path != STDIN):
            with file_errors("read", path):  # a mistyped last name should not wait for the first
                self.size += Path(path).stat().st_size
        if STDIN in self.paths:
            self.size = 0

    def batches(self) -> Generator[Batch, None, None]:
        # Once glibc has seen a block this large freed, it reuses the memory of smaller ones. Until
        # then, every chunk's arrays are fresh pages. This one is never touched, so it is free.
        np.empty(30 * 2**20, np.uint8)
        with closing(ahead(self._work())) as batches:
            yield from filter(len, batches)

    def _work(self) -> Generator[Work, None, None]:
        for path in self.paths:
            before = self.bytes_read
            with open_source(path, self.options.encoding) as source:
                self.format = self.options.format or _format(source)
                for work in self._file_work(source):
                    self.bytes_read = before + source.position
                    yield work

    def _file_work(self, source: Source) -> Iterator[Work]:
        # Imported here, so that no format pays for loading another's libraries.
        if self.format == "svmlight":
            from omdkit.readers.svmlight import svmlight_work

            return svmlight_work(source, self.options)
        if self.format == "jsonl":
            from omdkit.readers.jsonl import jsonl_work

            return jsonl_work(source, self.options, self.table)
        if self.format == "parquet":
            from omdkit.readers.parquet import parquet_work

            return parquet_work(source, self.options, self.table)
        from omdkit.readers.delimited import delimited_work

        return delimited_work(source, self.options, self.table)


def _format(source: Source) -> str:
    start = source.stream.peek(8)
    suffix = PurePath(source.name.lower().removesuffix(".gz")).suffix
    if start.startswith(b"PAR1") or suffix == ".parquet":
        return "parquet"
    for magic, description in _OTHER_FILES.items():
        if start.startswith(magic):
            raise DataError(f"{source.name} is {description}")
    if suffix in _SUFFIXES:
        return _SUFFIXES[suffix]
    head = source.head()[:65536]
    if head.lstrip().startswith(b"{"):
        return "jsonl"
    only_labels = re.fullmatch(rb"[-+.0-9\s]*", head) and not re.search(rb"\S[ \t]+\S", head)
    return "svmlight" if only_labels or _SVMLIGHT.search(head) else "csv"


def read(
    paths: PathLike | Sequence[PathLike],
    target: str | int | None = None,
    *,
    weight: str | int | None = None,
    drop: Sequence[str | int] = (),
    categorical: Sequence[str | int] = (),
    format: Literal["csv", "jsonl", "parquet", "svmlight"] | None = None,
    header: bool | None = None,
    skip_lines: int | None = None,
    delimiter: str | None = None,
    decimal: Literal[".", ","] | None = None,
    na: Sequence[str] = (),
    encoding: str | None = None,
    labelled: bool = True,
    on_bad: Literal["raise", "skip"] = "raise",
) -> Iterator[Batch]:
    """Stream files in constant memory, as batches with `X`, `y`, `weight`, `source` and `lines`.

    The options are the command line's flags of the same names, and "-" is standard input. Columns
    are given by name or position. The target is by default the last, unless not `labelled`.
    A line that cannot be read raises a `RowError` after the rows before it, or is skipped.
    """
    options = read_options(
        target=target,
        weight=weight,
        drop=drop,
        categorical=categorical,
        format=format,
        header=header,
        skip_lines=skip_lines,
        delimiter=delimiter,
        decimal=decimal,
        na=na,
        encoding=encoding,
        labelled=labelled,
    )
    return _readable(Stream(several(paths), options), skips_bad_rows(on_bad))


def read_options(**options: Any) -> ReadOptions:
    for key in {"drop", "categorical", "na"} & options.keys():
        options[key] = several(options[key])
    return ReadOptions(**options)


def several(given: Any) -> tuple[Any, ...]:
    return (given,) if isinstance(given, str | int | os.PathLike) else tuple(given)


def _readable(stream: Stream, skip: bool) -> Iterator[Batch]:
    with closing(stream.batches()) as batches:
        for batch in batches:
            first = None if skip else min(batch.problems, default=None)
            if len(readable := batch.readable(first)):
                yield readable
            if first is not None:
                raise batch.error(first)
