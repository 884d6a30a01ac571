"""Finds the rows of sums that spreadsheets put under a table, or under each of its groups."""

from collections.abc import Iterable, Iterator
from datetime import date

import attrs
import numpy as np

from omdkit.data.batch import Batch
from omdkit.protocols.state import Array
from omdkit.readers.contents import (
    cells_of,
    has_columns,
    number_keys,
    numbers_of,
    rows_called_total,
    says_total,
)

_MOST_LINES = 2**20
"""No spreadsheet has more, so a longer file is spared the sums."""
_ROUNDING, _STALE = 1e-3, 1e-2
"""Of a sum. A sheet adds up its cells before it rounds them, and a pasted total may be older."""
_ALONE, _IN_TWO_COLUMNS = 4, 2
"""A sum is no accident if it is over so many times its largest term, and its terms differ."""


def without_totals(batches: Iterable[Batch], notes: list[str]) -> Iterator[Batch]:
    for batch, totals in _with_totals(batches):
        if totals:
            more = f", and {len(totals) - 1:,} more like it" if len(totals) > 1 else ""
            notes.append(f"left out {batch.place(totals[0])}, which sums up other rows{more}")
            batch = batch.take(np.delete(np.arange(len(batch)), totals))
        if len(batch):
            yield batch


def with_totals_unlabelled(batches: Iterable[Batch]) -> Iterator[Batch]:
    """For predicting, where each row has a line of output but a total is not to be judged."""
    for batch, totals in _with_totals(batches):
        if totals and batch.y is not None and batch.y.dtype.kind in "fiu":
            y = batch.y.astype(np.float64)
            y[totals] = np.nan
            batch = attrs.evolve(batch, y=y)
        yield batch


def _with_totals(batches: Iterable[Batch]) -> Iterator[tuple[Batch, list[int]]]:
    """A batch that ends in sums waits for the next, which shows whether its table ends there."""
    table: _Table | None = None
    waiting: list[tuple[Batch, list[int]]] = []
    for batch in batches:
        if table and table.goes_on_in(batch):
            yield from ((earlier, totals[:-1]) for earlier, totals in waiting)
        else:
            yield from waiting
            table = _Table(batch)
        totals, may_end_in_total = table.add(batch)
        waiting = [(batch, [*totals, len(batch) - 1])] if may_end_in_total else []
        if not waiting:
            yield batch, totals
    yield from waiting


class _Sums:
    """For each column of numbers: its sum, and its largest and smallest size apart from 0."""

    def __init__(self) -> None:
        self.rows = 0
        self.sums, self._largest, self._smallest = np.array([[0.0], [0.0], [np.inf]])

    def add(self, numbers: Array) -> None:
        sizes = np.abs(numbers)
        self.rows += len(numbers)
        self.sums = self.sums + numbers.sum(axis=0)
        self._largest = np.maximum(self._largest, sizes.max(axis=0, initial=0))
        smallest = sizes.min(axis=0, initial=np.inf, where=sizes > 0)
        self._smallest = np.minimum(self._smallest, smallest)

    def are_clearly_in(self, row: Array) -> bool:
        """Up to half of a total's numbers may be something else, such as means."""
        is_sum = (row != 0) & (np.abs(row - self.sums) <= _ROUNDING * np.abs(row))
        ratios = (np.abs(row) / self._largest)[is_sum & (self._smallest < self._largest)]
        is_clear = np.any(ratios > _ALONE) or np.sum(ratios > _IN_TWO_COLUMNS) >= 2
        return bool(is_clear and 2 * is_sum.sum() >= np.count_nonzero(row))


class _Table:
    """A total is any row of nothing but sums that is called one.

    A last row needs no such name, if it clearly has sums, or has the means after a total.
    """

    def __init__(self, first: Batch) -> None:
        self._source, self._keys, self._line = first.source, number_keys(first), 0
        self._all = _Sums()
        self._before_group, self._rows_before_group = self._all.sums, 0
        """The sums of the ordinary rows, and what they were at the last total."""
        self._total_is_a_name = False

    def goes_on_in(self, batch: Batch) -> bool:
        return batch.source == self._source and int(batch.lines[0]) > self._line

    @np.errstate(all="ignore")
    def add(self, batch: Batch) -> tuple[list[int], bool]:
        """Gives its totals, and whether its last row is one more if the table ends there."""
        self._line = int(batch.lines[-1])
        if not has_columns(batch) or self._line > _MOST_LINES:
            return [], False
        numbers, totals, start = numbers_of(batch, self._keys), list[int](), 0
        for row in () if self._total_is_a_name else rows_called_total(batch):
            self._all.add(numbers[start:row])
            start = row
            if not (self._is_total(numbers, row) and _is_only_labelled(batch, row)):
                self._total_is_a_name = True
                break
            totals.append(row)
            self._before_group, self._rows_before_group = self._all.sums, self._all.rows
            start = row + 1
        if start == len(batch):
            return totals, False
        self._all.add(numbers[start:-1])
        follows_total = self._all.rows > 0 and self._all.rows == self._rows_before_group
        is_mean = follows_total and _match(numbers[-1], self._all.sums / self._all.rows)
        is_summary = is_mean or self._all.are_clearly_in(numbers[-1])
        self._all.add(numbers[-1:])
        return totals, is_summary and _is_only_labelled(batch, len(batch) - 1)

    def _is_total(self, numbers: Array, row: int) -> bool:
        if not self._all.rows:  # it may stand above its rows
            return len(numbers) > row + 2 and _match(numbers[row], numbers[row + 1 :].sum(axis=0))
        wanted = self._all.sums - self._before_group, self._all.sums
        return self._all.rows > 1 and any(_match(numbers[row], sums) for sums in wanted)


def _match(row: Array, wanted: Array) -> bool:
    """Whether it has numbers, and all are the wanted ones."""
    return bool(row.any() and np.all((row == 0) | (np.abs(row - wanted) <= _STALE * np.abs(row))))


def _is_only_labelled(batch: Batch, row: int) -> bool:
    """A total has one label or an empty cell, where an ordinary row has a date, an id or more."""
    cells = cells_of(batch, row)
    texts = [cell for cell in cells if isinstance(cell, str)]
    if any(isinstance(cell, date) for cell in cells):
        return False
    if not texts:  # a label in a column of numbers makes the row a bad one
        return row in batch.problems or None in cells
    is_date_or_id = texts[0][:1].isdigit() and not says_total(texts[0])
    return len(texts) == 1 and not is_date_or_id
