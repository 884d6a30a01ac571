"""A node's average row, from which reasons are measured. It costs a row next to nothing."""

import numpy as np
from numpy.typing import NDArray

from omdkit.engine.bits import scrambled
from omdkit.engine.matrix import NO_INDICES
from omdkit.engine.records import Record
from omdkit.engine.rows import RowBuffer, slot_at
from omdkit.protocols.state import Array, is_gap, kernel

SLOT, COUNT, MEAN, GAPS, LINE = range(5)
"""A feature's line: slot + 1, the count and mean of its nonzero values, and its count of gaps."""
_ROWS, _USED = range(2)
_ALL_ROWS, _WIDEST_STRIDE = 4096, 32
"""The first `_ALL_ROWS` rows all count. Later ones are sampled, down to 1 in `_WIDEST_STRIDE`."""
MOST_FEATURES = 4096


class Averages(Record):
    lines: Array
    """In their order of arrival. A feature that finds no room is taken to average 0."""
    totals: Array
    places: NDArray[np.uint32] = NO_INDICES
    """Each slot's line. It is never cleared: a place counts only if that line names the slot."""

    def __init__(self, most: int = MOST_FEATURES) -> None:
        Record.__init__(self, np.zeros(LINE * most), np.zeros(2))

    @property
    def rows(self) -> float:
        return float(self.totals[_ROWS])

    def table(self) -> tuple[NDArray[np.intp], Array]:
        """The slots in order, and their lines."""
        lines = self._used_lines()
        lines = lines[np.argsort(lines[:, SLOT])]
        return lines[:, SLOT].astype(np.intp) - 1, lines

    def _used_lines(self) -> Array:
        return self.lines.reshape(-1, LINE)[: int(self.totals[_USED])]

    def reserve(self, slots: int) -> None:
        if slots != self.places.size:
            self._index(slots)

    def _index(self, slots: int) -> None:
        places, found = np.zeros(slots, np.uint32), self._used_lines()[:, SLOT].astype(np.intp) - 1
        (lines,) = np.nonzero(found < slots)
        places[found[lines]] = lines
        self.places = places

    def keep_first(self, slots: int) -> None:
        found, lines = self.table()
        self.fill(lines[found < slots], self.rows)

    def clear(self) -> None:
        self.lines[:] = self.totals[:] = 0.0

    def fill(self, lines: Array, rows: float) -> None:
        """Replace the content by the most frequent of these lines, as many as there is room for."""
        order = np.argsort(-lines[:, COUNT] - lines[:, GAPS], kind="stable")
        kept = lines[order[: self.lines.size // LINE]]
        self.clear()
        self.lines[: kept.size], self.totals[:] = kept.ravel(), (rows, len(kept))
        self._index(self.places.size)


@kernel
def _line_of(averages: Averages, slot: int) -> int:
    """Where a slot's line starts. A new slot gets one, or −1 if there is no room."""
    lines, used = averages.lines, int(averages.totals[_USED])
    line = LINE * int(np.int64(averages.places[np.uint64(slot)]))
    if lines[np.uint64(line + SLOT)] == slot + 1:
        return line
    if LINE * used == lines.size:
        return -1
    lines[LINE * used + SLOT], averages.places[slot] = slot + 1, used
    averages.totals[_USED] += 1
    return LINE * used


@kernel
def sampling_weight(rounds: int) -> float:
    """The next row's weight in the averages: the stride if it is sampled, and else 0."""
    stride = min(1 + rounds // _ALL_ROWS, _WIDEST_STRIDE)
    return float(stride) if stride == 1 or (scrambled(rounds) >> 32 & 0xFFFF) % stride == 0 else 0.0


@kernel
def add_row(averages: Averages, row: RowBuffer, weight: float) -> None:
    lines = averages.lines
    averages.totals[_ROWS] += weight
    for k in range(row.intercept, row.size):
        value = row.values[k]
        if value == 0 and not is_gap(value):
            continue
        line = _line_of(averages, slot_at(row, k))
        if line < 0:
            continue
        if value == 0:
            lines[line + GAPS] += weight
        else:
            lines[line + COUNT] += weight
            share, mean = weight / lines[line + COUNT], lines[line + MEAN]
            lines[line + MEAN] = mean + (share * value - share * mean)
