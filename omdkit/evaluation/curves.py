"""Learning curves, which take little room however long the stream."""

from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from omdkit.errors import needs_extra
from omdkit.protocols.state import Array

_MARKS = np.unique(np.arange(1, 128)[:, None] << np.arange(48))
"""64 for each doubling of the rows, which suits a linear axis as well as a logarithmic one."""


@attrs.define
class Curve:
    """One metric's running totals at each mark, and after the last row."""

    metric: str
    _rows: list[int] = attrs.Factory(lambda: [0])
    _sums: list[float] = attrs.Factory(lambda: [0.0])
    _weights: list[float] = attrs.Factory(lambda: [0.0])

    def add(self, values: NDArray[Any], weights: Array) -> None:
        """A row whose value is NaN is left out."""
        seen = self._rows[-1]
        first, last = np.searchsorted(_MARKS, [seen + 1, seen + values.size])
        marks = _MARKS[first:last]
        starts, is_usable = np.append(0, marks - seen), ~np.isnan(values) & (weights > 0)
        with np.errstate(all="ignore"):
            sums = np.add.reduceat(np.where(is_usable, values * weights, 0.0), starts)
            sums = self._sums[-1] + np.cumsum(sums)
        counted = self._weights[-1] + np.cumsum(np.add.reduceat(weights * is_usable, starts))
        at = len(self._rows) - bool(seen and _MARKS[first - 1] != seen)
        self._rows[at:] = [*marks.tolist(), seen + values.size]
        self._sums[at:], self._weights[at:] = sums.tolist(), counted.tolist()

    def points(self, window: float = np.inf) -> tuple[list[int], list[float]]:
        """Rows seen, and the mean up to there: of all rows, or of about the last `window`."""
        rows, sums, weights = map(np.array, (self._rows, self._sums, self._weights))
        since = np.maximum(np.searchsorted(rows, rows - window, "right") - 1, 0)
        with np.errstate(all="ignore"):
            means = (sums - sums[since]) / (weights - weights[since])
            means = np.sqrt(means) if self.metric == "rmse" else means
        return rows[1:].tolist(), means[1:].tolist()


def axes_or_new(ax: Any) -> Any:
    with needs_extra("plot"):
        from matplotlib import pyplot

    return ax or pyplot.subplots(figsize=(9, 5), layout="constrained")[1]
