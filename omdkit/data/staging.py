"""Runs a model's feature stages on a row, or on a block of rows, with the same result."""

import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from omdkit.data.by_column import ByColumn
from omdkit.data.rows import Cell, Name, Rows
from omdkit.data.texts import TextCells, Texts
from omdkit.engine.matrix import Matrix
from omdkit.errors import Problem, RowError
from omdkit.protocols import stage as api
from omdkit.protocols.chained import chained, parts_of, taken
from omdkit.protocols.stage import Entries, FeatureStage, Value

STEP_CHARACTERS = 2**22 + 2**18
"""The text that stages are given at a time, which bounds the memory of its features.

It is a little more than a reader's chunk, so that a chunk can be staged whole, ahead of its turn.
"""


def key_of(stages: Sequence[FeatureStage]) -> str:
    """What rows that have been through these stages are kept under."""
    return repr(stages)


class Stages:
    """In a row, a cell's features take its place. Those of stages that name columns come last."""

    def __init__(self, stages: Sequence[FeatureStage], categorical: Sequence[Name]) -> None:
        self.all, self.key = stages, key_of(stages)
        self.named = [stage for stage in stages if stage.reads]
        self.open = [stage for stage in stages if not stage.reads]
        self.replaced = {n for stage in self.named if not stage.keeps_columns for n in stage.reads}
        self.columns = list(dict.fromkeys(name for stage in self.named for name in stage.reads))
        self._not_offered = {*self.replaced, *categorical}

    def offers(self, column: Name) -> bool:
        """Whether its text goes to the stages that name no column."""
        return bool(self.open) and column not in self._not_offered

    def one_row(
        self,
        cells: Mapping[Cell, float],
        value_of: Callable[[Any], Value],
        orders: Mapping[Name, str],
    ) -> Iterator[tuple[Cell, float]]:
        """The cells that stay, and the new features as cells of numbers."""
        values: dict[Name, Value] = {}
        for cell, entry in cells.items():
            name, value = (cell[0], value_of(cell)) if isinstance(cell, tuple) else (cell, entry)
            values[name], stays = value, name not in self.replaced
            for stage in self.open if isinstance(value, str) and self.offers(name) else ():
                made = _features(stage, [api.Cell(name, value, orders.get(name))]) if stays else []
                stays = stays and (stage.keeps_columns or not made)
                yield from made
            if stays:
                yield cell, entry
        for stage in self.named:
            given = [api.Cell(name, values.get(name), orders.get(name)) for name in stage.reads]
            if any(cell.value is not None for cell in given):
                yield from _features(stage, given)

    def block(self, table: ByColumn) -> tuple[Rows, dict[int, Problem]]:
        """As `one_row`, and the rows that a stage refuses."""
        matrix, pieces = table.matrix, []
        stays = ~table.cells_of(self.replaced)
        problems: dict[int, Problem] = {}
        for stage in self.open:
            made, refused = self._offer(stage, table, stays)
            if refused:
                problems = _by_row(refused, table.row_of, matrix.indices) | problems
            if made.rows.size:
                stays[made.rows] = stage.keeps_columns
                pieces.append(_with_composed_names(made))
        if not (pieces or self.named):
            return table.rows, problems

        if (kept := np.flatnonzero(stays)).size:
            cells = taken(table.cells, kept)
            pieces.append(Entries(kept, np.arange(kept.size), np.ones(kept.size), cells))
        matrix = attrs.evolve(matrix, columns=stays.size)
        for stage in self.named:
            rows, picks, columns = table.combinations(stage.reads)
            if rows.size:
                made = stage.batch(columns)
                problems = _by_row(_causes(stage, columns, made), rows, picks) | problems
                pieces.append(_with_composed_names(made._replace(rows=made.rows + matrix.columns)))
                matrix = _with_last_entries(matrix, rows, picks, len(columns[0].values))
        return _expanded(matrix, Entries.joined(pieces)), problems

    def _offer(
        self, stage: FeatureStage, table: ByColumn, stays: NDArray[np.bool_]
    ) -> tuple[Entries, dict[int, Problem]]:
        """The features of each distinct cell, as if it were a row; and the cells refused."""
        pieces = []
        refused: dict[int, Problem] = {}
        for name in filter(self.offers, table.with_text):
            if (offered := table.with_text[name][stays[table.with_text[name]]]).size:
                made = stage.batch(columns := [table.column(name, offered)])
                pieces.append(made._replace(rows=offered[made.rows]))
                refused |= {
                    int(offered[k]): why for k, why in _causes(stage, columns, made).items()
                }
        return Entries.joined(pieces), refused

    def stop(self, rows: Rows, first: int) -> int:
        """Where a step that starts at a row of a block has to end."""
        if not self.all or not rows.cells:
            return rows.matrix.rows
        if (key := ("sizes", self.key)) not in rows.shared:
            matrix = rows.matrix
            sizes = np.concatenate([_text_sizes(part) for _, part in parts_of(rows.cells)])
            each = sum(len(stage.reads) ** 2 for stage in self.named)
            if sizes.max() * matrix.indices.size + each * matrix.rows <= STEP_CHARACTERS:
                return matrix.rows
            text = np.append(0, np.cumsum(sizes[matrix.indices]))[matrix.indptr]
            rows.shared[key] = text + each * np.arange(text.size)
        before = rows.shared[key]
        return max(int(np.searchsorted(before, before[first] + STEP_CHARACTERS)) - 1, first + 1)


def _features(stage: FeatureStage, cells: Sequence[api.Cell]) -> list[tuple[Cell, float]]:
    try:
        made = stage.features(cells)
    except ValueError as error:
        columns = " and ".join(repr(cell.column) for cell in cells)
        raise RowError(0, f"column {columns}: {error}") from None
    return list(zip(_composed(made), made.values(), strict=True))


def _composed(names: Any) -> list[str]:
    return list(map(partial(unicodedata.normalize, "NFC"), names))


def _causes(
    stage: FeatureStage, columns: Sequence[api.Column], made: Entries
) -> dict[int, Problem]:
    causes = {}
    for k in made.bad_rows:
        try:
            _features(stage, [column.cell(k) for column in columns])
            causes[k] = Problem("unreadable", f"the stage {stage.name} refuses it")
        except RowError as error:
            causes[k] = Problem(error.kind, error.cause)
    return causes


def _by_row(
    causes: Mapping[int, Problem], rows: NDArray[np.intp], picks: NDArray[Any]
) -> dict[int, Problem]:
    bad = np.isin(picks, list(causes))
    return {row: causes[k] for row, k in zip(rows[bad].tolist(), picks[bad].tolist(), strict=True)}


def _with_composed_names(made: Entries) -> Entries:
    parts = (own if isinstance(own, Texts) else _composed(own) for _, own in parts_of(made.names))
    return made._replace(names=chained(parts))


def _text_sizes(cells: Sequence[Cell]) -> NDArray[np.int64]:
    if isinstance(cells, TextCells):
        return cells.texts.sizes
    if isinstance(cells, Texts):
        return np.zeros(len(cells), np.int64)
    return np.array([len(str(c[1])) if type(c) is tuple else 0 for c in cells], np.int64)


def _with_last_entries(
    matrix: Matrix, rows: NDArray[np.intp], picks: NDArray[np.intp], count: int
) -> Matrix:
    """Some rows each end in one of so many new columns."""
    ends = matrix.indptr[rows + 1]
    return attrs.evolve(
        matrix,
        columns=matrix.columns + count,
        values=np.insert(matrix.values, ends, 1.0),
        indices=np.insert(matrix.indices, ends, matrix.columns + picks),
        indptr=matrix.indptr + np.searchsorted(rows, np.arange(matrix.rows + 1)),
    )


def _expanded(matrix: Matrix, made: Entries) -> Rows:
    """Each entry gives way to the features of its column, which is its row in `made`."""
    sizes = np.bincount(made.rows, minlength=matrix.columns)
    begins, sizes = (np.cumsum(sizes) - sizes)[matrix.indices], sizes[matrix.indices]
    marks = np.append(0, np.cumsum(sizes))
    own = np.repeat(begins - marks[:-1], sizes)
    own += np.arange(own.size)
    if (made.rows[1:] < made.rows[:-1]).any():
        own = np.argsort(made.rows, kind="stable").take(own)
    values = np.repeat(matrix.values, sizes)
    if (made.values != 1).any():
        values *= made.values.take(own)
    indices = made.features.astype(np.uint32).take(own)
    staged = Matrix(matrix.rows, len(made.names), values, marks[matrix.indptr], indices)
    return Rows(attrs.evolve(staged, distinct=matrix.distinct), cells=chained([made.names]))
