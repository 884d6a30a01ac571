"""Finds the words of many texts in compiled code, as the `words` stage defines them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from omdkit.data.labels import composed
from omdkit.data.numbering import code_of, is_full, key_of, numbering
from omdkit.data.texts import Texts
from omdkit.engine.bits import byte_at
from omdkit.engine.native.loader import Routine
from omdkit.engine.records import Record
from omdkit.protocols.chained import FEWEST_PACKED
from omdkit.protocols.stage import Entries
from omdkit.protocols.state import kernel

_SPACE, _END = b" \1"
# For ASCII as it is written, and then for a text that has been made ready.
_SPELLINGS = np.array(
    [ord(c.lower() if c.isalnum() or c == "_" else " ") for c in map(chr, range(128))]
    + [_SPACE] * 128
    + [*range(256)],
    np.uint8,
)
_IS_BLANK = np.array([chr(byte).isspace() or byte > 127 for byte in range(256)], np.int64)


class TextCounts(NamedTuple):
    """Of each text's ASCII characters, but for the last."""

    words: NDArray[np.int64]
    """Runs between blanks. There are at least so many, whatever the other characters are."""
    digits: NDArray[np.int64]
    visible: NDArray[np.int64]
    other_bytes: NDArray[np.int64]


class _Counting(Record):
    data: NDArray[np.uint8]
    spans: NDArray[np.int64]
    counts: NDArray[np.int64]


@Routine
@kernel
def _count(given: _Counting) -> int:
    data, spans, counts = given.data, given.spans, given.counts
    for row in range(spans.size // 3):
        words = digits = visible = others = inside = 0
        for i in range(spans[3 * row + 1], spans[3 * row + 2]):
            byte = byte_at(data, i)
            is_visible, is_other = 1 - _IS_BLANK[np.uint64(byte)], byte >> 7
            words, inside = words + (is_visible & ~inside), is_visible | inside & is_other
            digits += (byte >= 48) & (byte <= 57)
            visible, others = visible + is_visible, others + is_other
        counts[4 * row], counts[4 * row + 1] = words, digits
        counts[4 * row + 2], counts[4 * row + 3] = visible, others
    return 0


def count_characters(values: Sequence[str]) -> tuple[Sequence[str], TextCounts] | None:
    """The same texts, packed, and their counts. None if they are few, or nothing compiles here."""
    if len(values) < FEWEST_PACKED or not _count.is_native:
        return None
    texts, counts = Texts.of(values), np.empty((len(values), 4), np.int64)
    _count(_Counting(*texts.arrays, counts))
    return texts, TextCounts(*counts.T)


class _Arguments(Record):
    data: NDArray[np.uint8]
    texts: NDArray[np.int64]
    """Spans, each after 1 if it has been made ready."""
    pairs: int
    spelled: NDArray[np.uint8]
    """Gets the tokens, each with one space after it, so that a pair is a span too."""
    starts: NDArray[np.int64]
    keys: NDArray[np.int64]
    features: NDArray[np.int64]
    sizes: NDArray[np.int64]
    latest: NDArray[np.int32]
    """The text that each name was last in, from 1."""
    table: NDArray[np.int64]
    spans: NDArray[np.int64]


@kernel
def _spell(given: _Arguments, row: int, at: int) -> int:
    """Write a text's tokens from `at` on, and list where they start. Gives their number."""
    data, spelled, starts = given.data, given.spelled, given.starts
    first, tokens, inside = 256 * given.texts[3 * row], 0, 0
    for i in range(given.texts[3 * row + 1], given.texts[3 * row + 2]):
        byte = _SPELLINGS[np.uint64(first + byte_at(data, i))]
        is_letter = int(byte != _SPACE)
        spelled[np.uint64(at)], starts[np.uint64(tokens)] = byte, at
        at, tokens, inside = at + (is_letter | inside), tokens + (is_letter & ~inside), is_letter
    spelled[at], starts[tokens] = _SPACE, at + inside
    return tokens


@kernel
def _span(starts: NDArray[np.int64], words: int, pairs: int, k: int) -> tuple[int, int]:
    """Of a text's name k: the words come first, then the pairs, and then the other tokens."""
    is_pair = (words <= k) & (k < words + pairs)
    token = k if k < words else k - words if is_pair else k - pairs + 1
    return starts[np.uint64(token)], starts[np.uint64(token + 1 + is_pair)] - 1


@Routine
@kernel
def _scan_words(given: _Arguments) -> int:
    """Gives the number of distinct names."""
    spelled, starts, latest = given.spelled, given.starts, given.latest
    at = entries = count = 0
    for row in range(given.sizes.size):
        tokens, words, before = _spell(given, row, at), 0, entries
        while words < tokens and byte_at(spelled, starts[words]) != _END:
            words += 1
        pairs = max(words - 1, 0) * given.pairs
        names = words + pairs + max(tokens - words - 1, 0)
        for k in range(names):  # all their places are fetched at once
            start, end = _span(starts, words, pairs, k)
            given.keys[k] = key_of(spelled, start, end, 0, given.table)
        for k in range(names):
            start, end = _span(starts, words, pairs, k)
            code = code_of(spelled, start, end, 0, given.keys[k], given.table, given.spans, count)
            given.features[entries], count = code, count + (code == count)
            entries, latest[code] = entries + (latest[code] != row + 1), row + 1
        given.sizes[row], at = entries - before, starts[tokens]
        if is_full(given.table, count):
            break
    return count


def scan_words(
    values: Sequence[str], prefix: str, pairs: bool, rows: NDArray[np.intp], ready: Sequence[str]
) -> Entries:
    """For texts from `count_characters`: each one's distinct words and pairs, with the value 1.

    A word is a run of ASCII letters, digits and underscores, in lower case. The texts at `rows` are
    replaced by `ready` ones, which are only split at spaces. Tokens after "\\1" form no pairs.
    """
    texts = Texts.of(values)
    whole, places = texts + ready, np.arange(len(texts))
    whole.spans[len(texts) :, 0], places[rows] = 1, len(texts) + np.arange(rows.size)
    whole = whole.take(places)
    size, longest = int(whole.sizes.sum()) + len(whole) + 8, int(whole.sizes.max())

    def scan(table: Any, spans: Any) -> tuple[int, _Arguments]:
        given = _Arguments(
            *whole.arrays,
            int(pairs),
            spelled=np.empty(size, np.uint8),
            starts=np.empty(longest + 2, np.int64),
            keys=np.empty(longest + 2, np.int64),
            features=np.empty(size, np.int64),
            sizes=np.zeros(len(whole), np.int64),
            latest=np.zeros(table.size // 3 + 1, np.int32),
            table=table,
            spans=spans,
        )
        return _scan_words(given), given

    spans, given = numbering(scan, size // 10)
    row_of = np.repeat(np.arange(len(whole)), given.sizes)
    names = Texts(given.spelled.tobytes(), spans, [composed(prefix)])
    return Entries(row_of, given.features[: row_of.size], np.ones(row_of.size), names)
