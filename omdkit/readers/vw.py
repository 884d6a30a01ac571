"""Vowpal Wabbit's text format: `label importance 'tag|namespace:scale name:value ...`.

A compiled pass converts plain values and numbers the distinct names, namespaces and labels. What
those mean is then worked out in Python, once for each.
"""

import math
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from omdkit.data.batch import Batch, Work
from omdkit.data.rows import Cell, Input, Parsed, Reading, Rows
from omdkit.engine.matrix import Matrix
from omdkit.engine.native.calls import unpack
from omdkit.engine.native.loader import native
from omdkit.errors import DataError, brief
from omdkit.protocols.state import Array, kernel
from omdkit.readers.cell_scanner import code_of
from omdkit.readers.decimals import byte_at, read_float, scan_number
from omdkit.readers.options import ReadOptions
from omdkit.readers.source import NOT_UTF8, Chunk, Source, is_undecoded

_NEWLINE, _SPACE, _TAB, _BAR, _COLON, _POINT = b"\n \t|:."
# The slots of what is numbered. A feature's is the code of its namespace.
_LABEL, _NAMESPACE = -1, -2
_NUMBER = r"[-+.0-9eE]+"
_OTHER_LABELS = {
    r"ccb\b": "conditional contextual bandit",
    r"slates\b": "slates",
    r"ca\b": "continuous action",
    r"shared\b": "shared (multiline)",
    rf"[^\s:]+:{_NUMBER}:{_NUMBER}": "contextual bandit",
    rf"(\S+\s+)*[^\s:']+:{_NUMBER}": "cost-sensitive",
    r"[0-9]+,[0-9]": "multilabel",
}


class _Arguments(NamedTuple):
    data: NDArray[np.uint8]
    heads: NDArray[np.int64]
    """For each line, the code of what stands before its first bar."""
    indptr: NDArray[np.int64]
    codes: NDArray[np.int64]
    values: Array
    places: NDArray[np.int64]
    """A value without a name is called by its place among such in its namespace. Others have −1."""
    latest: NDArray[np.int64]
    """The entry that each code last had, from 1."""
    table: NDArray[np.int32]
    spans: NDArray[np.int64]


@kernel
def _token_end(data: Any, i: int, stop: int) -> int:
    """A token also ends at the byte `stop`."""
    while True:
        own = byte_at(data, i)
        if own == _SPACE or own == _TAB or own == _BAR or own == _NEWLINE or own == stop:  # noqa: SIM109
            return i
        i += 1


@kernel
def _scan(arguments: _Arguments) -> int:
    """The number of distinct tokens. The data's last newline bounds every scan."""
    data, heads, indptr, codes, values, places, latest, table, spans = unpack(arguments)
    i = k = count = space = nameless = 0
    for line in range(heads.size):
        start = i
        while byte_at(data, i) != _BAR and byte_at(data, i) != _NEWLINE:
            i += 1
        heads[line] = code_of(data, start, i + 1, _LABEL, table, spans, count)
        count += heads[line] == count
        while byte_at(data, i) != _NEWLINE:
            start = i
            if byte_at(data, i) == _BAR:
                i = _token_end(data, i + 1, _BAR)
                space = code_of(data, start + 1, i, _NAMESPACE, table, spans, count)
                count, nameless = count + (space == count), 0
            elif byte_at(data, i) == _SPACE or byte_at(data, i) == _TAB:
                i += 1
            else:
                end, values[k] = _token_end(data, i, _COLON), 1.0
                i = _token_end(data, end, _BAR)
                if i > end:
                    number, after = scan_number(data, end + 1, _POINT)
                    if after == i and not math.isnan(number):
                        values[k] = number
                    else:
                        end = i
                places[k], nameless = nameless if end == start else -1, nameless + (end == start)
                codes[k] = code = code_of(data, start, end, space, table, spans, count)
                count += code == count
                if end > start and latest[code] > indptr[line]:
                    values[latest[code] - 1] += values[k]
                else:
                    latest[code] = k = k + 1
        i, indptr[line + 1] = i + 1, k
    return count


def _head(text: str) -> tuple[float, float, str]:
    """The label, importance and tag. The text ends in its bar or newline."""
    if is_undecoded(text):
        raise DataError(NOT_UTF8)
    tokens, tag = text[:-1].split(), ""
    if tokens and (tokens[-1][0] == "'" or (text[-1] == "|" and not text[-2].isspace())):
        tag = tokens.pop().removeprefix("'")
    numbers = list(map(read_float, tokens))
    if None in numbers or len(numbers) > 3:
        written = " ".join(tokens)
        if kind := next((v for k, v in _OTHER_LABELS.items() if re.match(k, written)), None):
            raise DataError(f"{brief(written)} is a {kind} label, and a row has one number here")
        raise DataError(f"expected a label, an importance and a tag before |, not {brief(written)}")
    label, importance, initial = numbers + [math.nan, 1.0, 0.0][len(numbers) :]
    if initial:
        raise DataError(f"it has an initial prediction, {initial:g}, which no model here takes")
    return label, importance, tag  # type: ignore[return-value]


def _namespace(text: str) -> tuple[str, float]:
    """What its features' names start with, and its scale."""
    name, colon, written = text.partition(":")
    if colon and not name:
        raise DataError(f"a namespace with a scale needs a name, and {brief(text)} has none")
    if (scale := read_float(written) if colon else 1.0) is None or not math.isfinite(scale):
        raise DataError(f"the scale of a namespace is a finite number, not {brief(written)}")
    return f"{name}^" if name else "", scale


def _feature(text: str) -> tuple[str, float]:
    """A value that is no number makes a category."""
    name, colon, written = text.partition(":")
    if colon and not (name and written):
        raise DataError(f"expected name or name:value, not {brief(text)}")
    number = read_float(written) if colon else 1.0
    return (f"{name}={written}", 1.0) if number is None else (name, number)


def _scanned(chunk: Chunk) -> tuple[_Arguments, list[list[int]]]:
    most = len(chunk.data) // 2 + chunk.data.count(b"|") + chunk.lines
    given = _Arguments(
        data=np.frombuffer(chunk.data, np.uint8),
        heads=np.empty(chunk.lines, np.int64),
        indptr=np.zeros(chunk.lines + 1, np.int64),
        codes=np.empty(most, np.int64),
        values=np.empty(most),
        places=np.empty(most, np.int64),
        latest=np.zeros(most, np.int64),
        table=np.zeros(2 * most, np.int32),
        spans=np.empty(3 * most, np.int64),
    )
    count = (native(_scan, given, "the Vowpal Wabbit reader") or _scan)(given)
    return given, given.spans[: 3 * count].reshape(-1, 3).tolist()


def parse_chunk(chunk: Chunk, source: str, keep: Sequence[str | int] = ()) -> Batch:
    given, spans = _scanned(chunk)
    # For each code: a label and an importance, or a feature's column and factor.
    numbers, tags = np.zeros((len(spans), 2)), np.full(len(spans), None, object)
    causes: dict[int, str] = {}
    spaces: dict[int, tuple[str, float]] = {}
    names: dict[Cell, int] = {}
    for code, (slot, start, end) in enumerate(spans):
        text = chunk.data[start:end].decode("utf-8", "surrogateescape")
        try:
            if slot in causes or is_undecoded(text):
                raise DataError(causes.get(slot, NOT_UTF8))
            if slot == _NAMESPACE:
                spaces[code] = _namespace(text)
            elif slot != _LABEL:
                (prefix, scale), (name, value) = spaces[slot], _feature(text)
                numbers[code] = names.setdefault(prefix + name, len(names)), scale * value
            elif text.strip():
                *numbers[code], tags[code] = _head(text)
        except DataError as error:
            causes[code], tags[code] = str(error), ""

    codes, values = given.codes[: given.indptr[-1]], given.values[: given.indptr[-1]]
    (lines,) = np.nonzero(np.not_equal(tags[given.heads], None))  # type: ignore[call-overload]
    heads, indptr = given.heads[lines], np.append(0, given.indptr[lines + 1])
    with np.errstate(all="ignore"):
        values = values * numbers[codes, 1]
    indices, places = numbers[codes, 0].astype(np.uint32), given.places[: codes.size]
    if (nameless := np.flatnonzero(places >= 0)).size:
        pairs, each = np.unique(codes[nameless] << 32 | places[nameless], return_inverse=True)
        called = (
            f"{spaces.get(spans[p >> 32][0], '?')[0]}{p & 0xFFFFFFFF}" for p in pairs.tolist()
        )
        indices[nameless] = np.array([names.setdefault(own, len(names)) for own in called])[each]
    is_distinct = not nameless.size and len(names) == sum(slot >= 0 for slot, _, _ in spans)
    matrix = Matrix(lines.size, len(names), values, indptr, indices, is_distinct)
    wrong = np.flatnonzero(np.isin(codes, list(causes)))[::-1]
    problems = dict(zip(matrix.rows_of(wrong).tolist(), codes[wrong].tolist(), strict=True))
    problems |= {i: heads[i] for i in np.flatnonzero(np.isin(heads, list(causes))).tolist()}
    y, weights = numbers[heads].T.copy()
    return Batch(
        _Named(matrix, list(names) or [""]),
        y,
        None if (weights == 1).all() else weights,
        source,
        chunk.first_line + lines,
        problems={row: causes[code] for row, code in problems.items()},
        kept={"tag": tags[heads]} if keep else {},
    )


@attrs.frozen(eq=False)
class _Named(Parsed):
    matrix: Matrix
    names: Sequence[Cell]

    def __getitem__(self, rows: Any) -> "_Named":
        return _Named(self.matrix.take(rows), self.names)

    def as_input(self, reading: Reading) -> Input | None:
        if reading.categorical or not np.isfinite(self.matrix.values).all():
            return None
        return Input(self.matrix.rows, "named", 0, [Rows(self.matrix, cells=self.names)])

    def export(self) -> list[dict[Cell, float]]:
        """A name that a line repeats has the sum of its values."""
        entries = list(zip(self.matrix.indices.tolist(), self.matrix.values.tolist(), strict=True))
        rows: list[dict[Cell, float]] = [{} for _ in range(self.matrix.rows)]
        for row, span in zip(rows, pairwise(self.matrix.indptr.tolist()), strict=True):
            for k, value in entries[slice(*span)]:
                row[self.names[k]] = row.get(self.names[k], 0.0) + value
        return rows


def vw_work(source: Source, options: ReadOptions) -> Iterator[Work]:
    flags = [
        flag for flag in ("target", "weight", "drop") if getattr(options, flag) not in (None, ())
    ]
    flags += [flag for flag, _ in options.written] + [
        options.keep_flag for own in options.keep if own != "tag"
    ]
    if flags:
        raise DataError(
            f"{source.name} is in Vowpal Wabbit's format, which has no columns but the tag; "
            f"leave --{flags[0]} out"
        )
    for chunk in source.chunks(options.skip_lines or 0):
        yield partial(parse_chunk, chunk, source.name, options.keep)
