"""Leaves out a table's last row if it holds the sums of the others, whatever it is called."""

from collections.abc import Iterable, Iterator

import numpy as np

from omdkit.data.batch import Batch
from omdkit.protocols.state import Array
from omdkit.readers.grid import Grid

_MOST_ROWS = 2**20
"""No spreadsheet has more, so a longer file is spared the sums."""
_ROUNDING = 1e-3
"""Of a sum. A sheet adds up its cells before it rounds them for showing."""


def without_totals(batches: Iterable[Batch], notes: list[str]) -> Iterator[Batch]:
    sums = _Sums("")
    for batch in batches:
        if batch.source != sums.source:
            sums = _Sums(batch.source)
        if isinstance(batch.data, Grid) and sums.rows < _MOST_ROWS and sums.end_with_total(batch):
            place = batch.place(len(batch) - 1)
            notes.append(f"left out {place}, which holds the sums of the rows above")
            batch = batch.take(np.arange(len(batch) - 1))
        if len(batch):
            yield batch


class _Sums:
    def __init__(self, source: str) -> None:
        self.source, self.rows = source, 0
        self._sums: Array | float = 0.0
        self._largest: Array | float = 0.0

    @np.errstate(all="ignore")
    def end_with_total(self, batch: Batch) -> bool:
        """Add the batch's rows. Only a sum far larger than any of its terms can be no accident."""
        numbers = _numbers(batch)
        if np.ndim(self._sums) and np.size(self._sums) != numbers.shape[1]:
            return False
        above, last = numbers[:-1], numbers[-1]
        sums = self._sums + above.sum(axis=0)
        largest = np.maximum(self._largest, np.abs(above).max(axis=0, initial=0))
        self._sums, self._largest = sums + last, np.maximum(largest, np.abs(last))
        self.rows += len(batch)
        is_sum = np.abs(last - sums) <= _ROUNDING * np.abs(sums)
        in_terms = np.abs(last[is_sum]) / largest[is_sum]
        return bool(np.sum(in_terms > 2) > 1 or np.any(in_terms > 4))


def _numbers(batch: Batch) -> Array:
    """The columns that are not text, with 0 for a gap."""
    grid = batch.data
    columns = [grid.values[:, [kind == "number" for kind in grid.kinds]]]
    columns += [one for one in (batch.y, batch.weight) if one is not None and one.dtype == float]
    numbers = np.column_stack(columns)
    numbers[np.isnan(numbers)] = 0.0
    return numbers
