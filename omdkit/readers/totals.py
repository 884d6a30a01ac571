"""Leaves out a table's last row if it holds the sums of the others, whatever it is called."""

from collections.abc import Iterable, Iterator

import numpy as np

from omdkit.data.batch import Batch
from omdkit.protocols.state import Array
from omdkit.readers.grid import Grid

_MOST_LINES = 2**20
"""No spreadsheet has more, so a longer file is spared the sums."""
_ROUNDING = 1e-3
"""Of a sum. A sheet adds up its cells before it rounds them for showing."""
_ALONE, _IN_TWO_COLUMNS = 4, 2
"""A sum is no accident if it is over so many times its largest term, and its terms differ."""


def without_totals(batches: Iterable[Batch], notes: list[str]) -> Iterator[Batch]:
    """A batch that ends in sums waits for the next, which shows whether its table ends there."""
    table: _Table | None = None
    waiting: list[Batch] = []
    for batch in batches:
        if table and table.goes_on_in(batch):
            yield from waiting
        else:
            yield from _without_last_row(waiting, notes)
            table = _Table(batch.source)
        waiting = [batch] if table.add(batch) else []
        if not waiting:
            yield batch
    yield from _without_last_row(waiting, notes)


def _without_last_row(batches: list[Batch], notes: list[str]) -> Iterator[Batch]:
    for batch in batches:
        last = len(batch) - 1
        notes.append(f"left out {batch.place(last)}, which holds the sums of the rows above")
        if last:
            yield batch.take(np.arange(last))


class _Table:
    """For each column of numbers: its sum, and its largest and smallest size apart from 0."""

    def __init__(self, source: str) -> None:
        self._source, self._line = source, 0
        self._sums, self._largest, self._smallest = np.array([[0.0], [0.0], [np.inf]])

    def goes_on_in(self, batch: Batch) -> bool:
        return batch.source == self._source and batch.lines[0] > self._line

    @np.errstate(all="ignore")
    def add(self, batch: Batch) -> bool:
        """Gives whether its last row could be a total."""
        self._line = int(batch.lines[-1])
        if not isinstance(batch.data, Grid) or self._line > _MOST_LINES:
            return False
        numbers = _numbers(batch)
        self._add_rows(numbers[:-1])
        could_be_total = self._are_sums(numbers[-1]) and _is_only_labelled(batch)
        self._add_rows(numbers[-1:])
        return could_be_total

    def _add_rows(self, numbers: Array) -> None:
        sizes = np.abs(numbers)
        self._sums = self._sums + numbers.sum(axis=0)
        self._largest = np.maximum(self._largest, sizes.max(axis=0, initial=0))
        smallest = sizes.min(axis=0, initial=np.inf, where=sizes > 0)
        self._smallest = np.minimum(self._smallest, smallest)

    def _are_sums(self, row: Array) -> bool:
        """Up to half of a total's numbers may be something else, such as means."""
        is_sum = (row != 0) & (np.abs(row - self._sums) <= _ROUNDING * np.abs(row))
        ratios = (np.abs(row) / self._largest)[is_sum & (self._smallest < self._largest)]
        is_clear = np.any(ratios > _ALONE) or np.sum(ratios > _IN_TWO_COLUMNS) >= 2
        return bool(is_clear and 2 * is_sum.sum() >= np.count_nonzero(row))


def _numbers(batch: Batch) -> Array:
    """With 0 for a gap and for text."""
    columns = [batch.data.values * [kind == "number" for kind in batch.data.kinds]]
    columns += [one for one in (batch.y, batch.weight) if one is not None and one.dtype == float]
    numbers = np.column_stack(columns)
    numbers[np.isnan(numbers)] = 0.0
    return numbers


def _is_only_labelled(batch: Batch) -> bool:
    """A total has one label or an empty cell, where an ordinary row has a date, an id or more."""
    row = batch.take(np.array([len(batch) - 1]))
    cells = [column[0].as_py() for column in row.data.export().columns]
    cells += [] if row.y is None else row.y.tolist()
    texts = [cell for cell in cells if isinstance(cell, str)]
    if not texts:  # a label in a column of numbers makes the row a bad one
        return bool(row.problems or None in cells)
    return len(texts) == 1 and not texts[0][:1].isdigit()
