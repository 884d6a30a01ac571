"""Which columns a model of any kind leans on: how far its scores move when one is shuffled."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from omdkit.data.cells import Name
from omdkit.data.feed import Feed
from omdkit.data.rows import Input, Parsed, Reading, Rows
from omdkit.models.driver import Driver
from omdkit.protocols.state import Array

_MOST_ROWS, _FEWEST_ROWS = 400, 24
_MOST_SCORES, _MOST_SIZE = 2**12, 2**16
"""Of the rows that are scored: their number times the heads, and their cells and words."""
_GROUPS = 48


class RowSample:
    """Rows from all over a stream, before any stage: those that drew the lowest lots."""

    def __init__(self) -> None:
        self.rows: Rows | None = None
        self.lots, self.places = np.empty(0), np.empty(0, np.int64)
        self.draws = 0

    def add(self, feed: Feed, reading: Reading, lots: Array | None = None) -> None:
        """`lots` are those of rows that have drawn before."""
        assert feed.batch is not None
        start, given = 0, feed.input(reading)
        if lots is None:
            lots = np.random.Generator(np.random.PCG64(0).advance(self.draws)).random(given.count)
            self.draws += given.count
        for block in given.blocks:
            own = lots[start : start + (count := block.matrix.rows)]
            own[[*block.problems, *feed.unreadable(start, count)]] = 1.0
            bar = self.lots[-1] if self.lots.size == _MOST_ROWS else 1.0
            if (drawn := np.flatnonzero(own < bar)).size:
                drawn = drawn[np.argsort(own[drawn])[:_MOST_ROWS]]
                rows = Rows.joined([*filter(None, [self.rows]), block.take(drawn)])
                kept = np.argsort(own := np.append(self.lots, own[drawn]))[:_MOST_ROWS]
                self.rows, self.lots = rows.take(kept), own[kept]
                self.places = np.append(self.places, feed.batch.places[start + drawn])[kept]
            start += count


@attrs.frozen(eq=False)
class _Ready(Parsed):
    rows: Rows

    def __getitem__(self, rows: Any) -> "_Ready":
        return _Ready(self.rows.take(rows))

    def as_input(self, reading: Reading) -> Input:
        matrix = self.rows.matrix
        if self.rows.cells is None:
            return Input(matrix.rows, "sparse", matrix.columns, [self.rows])
        return Input(matrix.rows, "named", 0, [self.rows])

    def export(self) -> Any:
        return self


def column_effects(driver: Driver, sample: RowSample, most: int) -> dict[Name, float]:
    """The columns with the largest effects, in order.

    In a linear model a column's effect is its weight times its standard deviation. Among many
    columns, groups are shuffled together, and those with the largest effects are split.
    """
    if not (rows := sample.rows) or (rows.cells is None and driver.blueprint.hash_bits):
        return {}
    rows = _affordable(rows, len(driver.front.classes.shown))
    used, of_entry = np.unique(rows.matrix.indices, return_inverse=True)
    names = used.tolist() if rows.cells is None else rows.cells.names(used.astype(np.intp))
    columns = {name: k for k, name in enumerate(sorted(set(names), key=repr))}
    of_entry = np.array([columns[name] for name in names], int)[of_entry]
    before = _scores(driver, rows)

    def effect(group: Sequence[int]) -> float:
        with np.errstate(all="ignore"):
            squares = np.square(_scores(driver, _shuffled(rows, np.isin(of_entry, group))) - before)
        squares = squares[np.isfinite(squares).all(axis=1)]
        return float(np.sqrt(squares.mean(axis=0).max() / 2)) if squares.size else 0.0

    left = list(range(len(columns)))
    while len(left) > _GROUPS:
        groups = sorted((left[k::_GROUPS] for k in range(_GROUPS)), key=effect, reverse=True)
        left = sorted(k for group in groups[: _GROUPS // 4] for k in group)
    names = list(columns)
    found = sorted(((names[k], effect([k])) for k in left), key=lambda pair: -pair[1])
    return {name: size for name, size in found[:most] if size}


def _affordable(rows: Rows, heads: int) -> Rows:
    size = rows.matrix.indices.size
    if rows.cells is not None:
        size += int((rows.cells.text_sizes // 16)[rows.matrix.indices].sum())
    count = min(_MOST_SCORES // heads, rows.matrix.rows * _MOST_SIZE // max(size, 1))
    return rows.take(np.arange(min(max(count, _FEWEST_ROWS), rows.matrix.rows)))


def _shuffled(rows: Rows, moves: NDArray[np.bool_]) -> Rows:
    """Some entries go to the next row. The sample is in random order, so that is a shuffle."""
    matrix = rows.matrix
    row_of = (np.repeat(np.arange(matrix.rows), np.diff(matrix.indptr)) + moves) % matrix.rows
    order = (
        np.lexsort((matrix.indices, row_of))
        if rows.cells is None
        else np.argsort(row_of, kind="stable")
    )
    moved = attrs.evolve(
        matrix,
        values=matrix.values[order],
        indices=matrix.indices[order],
        indptr=np.searchsorted(row_of[order], np.arange(matrix.rows + 1)).astype(np.int64),
    )
    return Rows(moved, cells=rows.cells)


def _scores(driver: Driver, rows: Rows) -> Array:
    steps = driver.score(Feed(_Ready(rows)), skip_bad=True)
    scores = np.concatenate([step.spread(step.scores) for step in steps])
    return scores.reshape(rows.matrix.rows, -1)
