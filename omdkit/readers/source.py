"""A file or standard input, compressed or not, as runs of whole lines."""

import codecs
import io
import os
import select
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np

from omdkit.errors import DataError, file_errors
from omdkit.protocols import limits
from omdkit.readers.packing import unpacked

STDIN = "-"
CHUNK = 2**22
_PATIENCE = 0.5  # seconds
_LINES_TO_SNIFF = 20
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
NOT_UTF8 = "it holds NUL or is not UTF-8; name its encoding, as in --encoding cp1252 or utf-16"


class Chunk(NamedTuple):
    """UTF-8 text that ends in a newline. Bytes that were not valid are still in it."""

    data: bytes
    first_line: int
    lines: int

    def text(self) -> str:
        return self.data.decode("utf-8", "surrogateescape")


def is_undecoded(text: str) -> bool:
    """Whether text from `Chunk.text` shows that the encoding is wrong."""
    return "\0" in text or (not text.isascii() and any("\udc80" <= c <= "\udcff" for c in text))


def whole_lines(data: bytes) -> int:
    return data.rfind(b"\n") + 1


class Source:
    def __init__(self, name: str, suffix: str, stream: Any, raw: Any, encoding: str | None) -> None:
        self.name, self.suffix, self.stream, self._raw = name, suffix, stream, raw
        self.is_packed = stream is not raw
        decoder = codecs.getincrementaldecoder(encoding or "utf-8")("surrogateescape")
        self._decoder = io.IncrementalNewlineDecoder(decoder, translate=True)
        self._head: bytes | None = None
        self._may_stall = self.is_pipe and os.name == "posix"  # where a pipe can be polled
        self.finished = False

    @property
    def position(self) -> int:
        """Bytes taken from the file as it is stored."""
        return int(self._raw.tell()) if self._raw.seekable() else 0

    @property
    def is_pipe(self) -> bool:
        return not self._raw.seekable()

    def head(self) -> bytes:
        """The start of the text, which stays to be read."""
        if self._head is None:
            self._head = self._read(_LINES_TO_SNIFF).removeprefix("\ufeff".encode())
            if b"\0" in self._head[:256]:
                raise DataError(f"{self.name}: {NOT_UTF8}")
        return self._head

    def _read(self, least_lines: int = 1) -> bytes:
        """A chunk's worth. From a slow pipe, what has come so far, so that it is learned now."""
        pieces, size, lines, deadline = [], 0, 0, time.monotonic() + _PATIENCE
        while size < CHUNK and not self.finished:
            pieces.append(piece := self.stream.read1(CHUNK - size))
            size, self.finished = size + len(piece), not piece
            if self._may_stall and (lines := lines + piece.count(b"\n")) >= least_lines:
                wait = deadline - time.monotonic()
                if wait <= 0 or not select.select([self._raw], [], [], wait)[0]:
                    break
        text = self._decoder.decode(b"".join(pieces), self.finished)
        return text.encode("utf-8", "surrogateescape")

    def chunks(
        self, skip: int = 0, boundary: Callable[[bytes], int] = whole_lines
    ) -> Iterator[Chunk]:
        """All but the first `skip` lines. `boundary` says where the last whole record ends."""
        pending, line, more = b"", 1, self.head()
        while more:
            pending += more
            while line <= skip and (end := pending.find(b"\n") + 1):
                pending, line = pending[end:], line + 1
            if not self.finished and (end := boundary(pending)):
                yield (chunk := _chunk(pending[:end], line))
                pending, line = pending[end:], line + chunk.lines
            if len(pending) > limits.LINE_BYTES + CHUNK * self.finished:
                raise DataError(
                    f"{self.name}, line {line}: it runs past the limit of {limits.LINE_BYTES:,} "
                    "bytes a line; is a quote left open?"
                )
            more = self._read()
        if pending and line > skip:
            yield _chunk(pending if pending.endswith(b"\n") else pending + b"\n", line)


def _chunk(data: bytes, first_line: int) -> Chunk:
    return Chunk(data, first_line, int(np.count_nonzero(np.frombuffer(data, np.uint8) == 10)))


def name_of(path: str) -> str:
    return "standard input" if path == STDIN else path


@contextmanager
def open_source(path: str, encoding: str | None) -> Iterator[Source]:
    name = name_of(path)
    with file_errors("read", name), ExitStack() as stack:
        # A descriptor of our own, since a thread that waits on sys.stdin would block the exit.
        own = os.dup(sys.stdin.fileno()) if path == STDIN else path
        raw = stack.enter_context(open(own, "rb"))  # noqa: PTH123
        stream, suffix = stack.enter_context(unpacked(raw, name))
        marked = (codec for mark, codec in _MARKS.items() if stream.peek(4).startswith(mark))
        encoding = encoding or next(marked, None)
        try:
            yield Source(name, suffix, stream, raw, encoding)
        except UnicodeError as error:
            raise DataError(f"{name}: it is not {encoding} text: {error}") from None
