"""Takes one dict, or a few rows of a batch, through a mix that is laid out for single rows."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np

from omdkit.data.arrivals import Arrivals
from omdkit.data.dicts import cells_of
from omdkit.data.rows import Name, Rows
from omdkit.data.targets import Targets
from omdkit.errors import DataError
from omdkit.models.classes import Head
from omdkit.models.learner import SCORE_ONLY, Front
from omdkit.models.mix_row import MixRow
from omdkit.models.mix_state import MixState
from omdkit.models.one_row import LABEL_TYPES, NUMBER_TYPES
from omdkit.protocols.state import Array

_FEW_ROWS = 12
"""Up to so many are quicker one by one."""


class Owner(Protocol):
    """What the short cut needs of its mix."""

    state: MixState

    def lay_out(self) -> MixRow:
        raise NotImplementedError


class FewRows:
    def __init__(self, mix: Owner, front: Front) -> None:
        self._mix, self._front = mix, front
        self._row: MixRow | None = None

    def _laid_out(self) -> MixRow | None:
        state, classes, row = self._mix.state, self._front.classes, self._row
        if not (row and row.seats is state.seats and row.classes is classes):
            if not state.rounds or (classes.task == "binary" and len(classes.heads) > 1):
                return None
            self._row = row = self._mix.lay_out()
        return row if row.is_possible else None

    def of_batch(
        self,
        rows: Rows,
        heads: Sequence[Head],
        scores: Array,
        arrivals: Arrivals | None,
        targets: Targets | None = None,
    ) -> int:
        """Gives how many it took: those of a few named rows that come before any odd one."""
        count, views = rows.matrix.rows, [rows, *rows.views.values()]
        if count > _FEW_ROWS or not all(own.names and own.matrix.distinct for own in views):
            return 0
        weights, labels = [0.0] * count, list[Any]([None] * count)
        if targets:
            is_regression, y = self._front.classes.task == "regression", targets.y
            weights = targets.weights.tolist()
            labels = y.numbers.tolist() if is_regression else [y.distinct[k] for k in y.factors[0]]
        for i in range(count):
            if not (row := self._laid_out()):
                return i
            has_all = heads == row.classes.heads
            out = scores[:, i] if has_all else np.empty(len(row.classes.heads))
            own = arrivals and arrivals.take(slice(i, i + 1))
            if not self._take(row, partial(rows.named, i), labels[i], weights[i], own, out):
                return i
            if not has_all:
                scores[:, i] = out[row.lines_of(heads)]
        return count

    def of_dict(self, x: Any, y: Any, weight: Any, arrivals: Arrivals | None = None) -> Any:
        """The row's score, or None if it was declined."""
        self._front.journal.mend()
        schema, classes, before = self._front.schema, self._front.classes, self._mix.state
        if type(x) is not dict or not schema.named or schema.views or schema.reading.hash_bits:
            return None
        if not (self._is_plain(y, weight) and (row := self._laid_out())):
            return None
        try:
            cells = cells_of(x, schema.reading)[0]
            features = schema.read_one(cells)
            y = float(y) if weight and classes.task == "regression" else y
        except (DataError, OverflowError):
            return None
        may_be_news = schema.reading.categorical or not schema.columns.keys() >= x.keys()
        if weight and may_be_news and schema.news(cells):
            return None
        if arrivals:
            arrivals.add_heads(classes.heads, classes.heads)
        out = np.empty(len(classes.heads))
        if not self._take(row, lambda view: features, y, weight, arrivals, out):
            return None
        self._mix.state.warn_of_failures_since(before)
        return out[row.lines_of(classes.shown)] if classes.task == "multiclass" else out.item()

    def _is_plain(self, y: Any, weight: Any) -> bool:
        if y is SCORE_ONLY:
            return True
        if not (type(weight) in NUMBER_TYPES and 0 < weight < 1e300):
            return False
        if self._front.classes.task == "regression":
            return type(y) in NUMBER_TYPES
        return type(y) in LABEL_TYPES and y in self._front.classes.labels

    def _take(
        self,
        row: MixRow,
        features_of: Callable[[str], dict[Name, float]],
        label: Any,
        weight: float,
        arrivals: Arrivals | None,
        out: Array,
    ) -> bool:
        """`out` gets a score for each head."""
        state, journal = self._mix.state, self._front.journal
        with np.errstate(all="ignore"):
            if not row.rehearse(features_of, label, weight, arrivals):
                return False
            if not weight:
                out[:] = row.mix(False, arrivals)
                return True
        # Members cannot go back, so the repair for an interrupt is to finish the row.
        mark = len(journal)
        journal.append(partial(self._finish, state, state.way_back(), row, arrivals, out))
        journal.mend(mark)
        return self._mix.state is not state

    def _finish(
        self,
        state: MixState,
        go_back: Callable[[], None],
        row: MixRow,
        arrivals: Arrivals | None,
        out: Array,
    ) -> None:
        if self._mix.state is not state:
            return
        failures = {k: (state.rounds, why) for k, why in row.teach_members(state.rounds).items()}
        if len(failures) < len(row.seats):
            go_back()
            with np.errstate(all="ignore"):
                out[:] = row.mix(True, arrivals)
            self._mix.state = state.after(state.rounds + 1, failures)
