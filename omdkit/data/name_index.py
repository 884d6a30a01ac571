"""Finds packed names in a list that only grows, without making strings of them."""

from collections.abc import Collection
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from omdkit.data.numbering import code_of, is_full, key_of, new_table, place_of
from omdkit.data.rows import Name
from omdkit.data.texts import Texts
from omdkit.engine.bits import set_word, word_at
from omdkit.engine.native.loader import Routine
from omdkit.engine.records import Record
from omdkit.protocols.state import kernel

_NAMES, _BYTES = range(2)
_GROUP = 32


class _Table(NamedTuple):
    table: NDArray[np.int64]
    spans: NDArray[np.int64]
    pool: NDArray[np.uint8]
    """The names, and room after them for a group that is being looked for."""
    used: NDArray[np.int64]


class _Arguments(Record):
    table: NDArray[np.int64]
    spans: NDArray[np.int64]
    pool: NDArray[np.uint8]
    used: NDArray[np.int64]
    prefix_data: NDArray[np.uint8]
    prefixes: NDArray[np.int64]
    data: NDArray[np.uint8]
    asked: NDArray[np.int64]
    places: NDArray[np.int64]
    """Empty if the names are to be added."""
    scratch: NDArray[np.int64]


@kernel
def _copy(data: Any, spans: Any, span: int, pool: Any, at: int) -> int:
    """Up to seven bytes after it may be overwritten."""
    start, size = spans[span + 1], spans[span + 2] - spans[span + 1]
    if start + size + 8 <= data.size:
        for i in range(0, size, 8):
            set_word(pool, at + i, word_at(data, start + i))
    else:
        for i in range(size):
            pool[at + i] = data[start + i]
    return int(at + size)


@Routine
@kernel
def _look_up(given: _Arguments) -> int:
    """A few names at a time are spelled out, so that their places are fetched at once."""
    table, spans, pool, used, asked = given.table, given.spans, given.pool, given.used, given.asked
    keys, marks = given.scratch[:_GROUP], given.scratch[_GROUP:]
    for first in range(0, asked.size // 3, _GROUP):
        count, marks[0] = min(_GROUP, asked.size // 3 - first), used[_BYTES]
        for k in range(count):
            at = 3 * (first + k)
            end = _copy(given.prefix_data, given.prefixes, 3 * asked[at], pool, marks[k])
            marks[k + 1] = _copy(given.data, asked, at, pool, end)
        for k in range(count):
            keys[k] = key_of(pool, marks[k], marks[k + 1], 0, table)
        for k in range(count):
            if given.places.size:
                place = place_of(pool, marks[k], marks[k + 1], 0, keys[k], table, spans)
                given.places[first + k] = table[place] - 1
            else:
                code_of(pool, marks[k], marks[k + 1], 0, keys[k], table, spans, used[_NAMES])
                used[_BYTES], used[_NAMES] = marks[k + 1], used[_NAMES] + 1
    return 0


def _blank(names: int, size: int) -> _Table:
    return _Table(*new_table(names), np.empty(size, np.uint8), np.zeros(2, np.int64))


def _run(own: _Table, names: Texts, places: NDArray[np.int64]) -> None:
    prefixes, scratch = Texts.of([*names.prefixes, " " * 8]), np.empty(2 * _GROUP + 1, np.int64)
    given = _Arguments(*own, *prefixes.arrays, *names.arrays, places, scratch)
    _look_up(given)


class NameIndex:
    def __init__(self) -> None:
        self._own = _blank(0, 0)

    def places(self, names: Texts, known: Collection[Name]) -> NDArray[np.int64]:
        """Each name's place among those known, or −1."""
        count, size = self._own.used.tolist()
        new = list(islice(reversed(known), len(known) - count))[::-1]  # type: ignore[call-overload]
        # A whole number is spelled as no text from a file is.
        added = Texts.of([own if isinstance(own, str) else f"\ud800{own}" for own in new])
        group = np.add.reduceat(names.sizes, np.arange(0, len(names), _GROUP)).max(initial=0)
        group += _GROUP * 4 * max(map(len, names.prefixes)) + 8
        room, nowhere = size + len(added.data) + int(group), np.empty(0, np.int64)
        if is_full(self._own.table, len(known)) or room > self._own.pool.size:
            old, larger = self._own, _blank(len(known), 2 * room)
            _run(
                larger,
                Texts(old.pool[:size].tobytes(), old.spans[: 3 * count].reshape(-1, 3)),
                nowhere,
            )
            self._own = larger
        _run(self._own, added, nowhere)
        _run(self._own, names, places := np.empty(len(names), np.int64))
        return places
