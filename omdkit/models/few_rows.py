"""Takes one row, or a few rows of a batch, through a mix that is laid out for single rows."""

import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from omdkit.data.arrivals import Arrivals
from omdkit.data.dicts import cells_of
from omdkit.data.rows import Name, Rows
from omdkit.data.targets import Targets
from omdkit.engine.native.calls import RESULT
from omdkit.engine.program import Program
from omdkit.errors import DataError
from omdkit.models.classes import Head
from omdkit.models.learner import SCORE_ONLY, Front
from omdkit.models.mix_row import MixRow
from omdkit.models.mix_state import MixState
from omdkit.models.one_row import LABEL_TYPES, MOST_ENTRIES, NUMBER_TYPES, packer
from omdkit.protocols.state import Array

_FEW_ROWS = 12
"""Up to so many are quicker one by one."""


class Owner(Protocol):
    """What the short cut needs of its mix."""

    state: MixState

    def lay_out(self, width: int | None) -> MixRow:
        raise NotImplementedError


class _Settled(NamedTuple):
    """What a dict of known numbers leaves in place for the next that is like it."""

    keys: list[Name]
    row: MixRow
    pack: Callable[..., None]
    labels: Any
    weight: Any
    scores: Any
    signs: dict[Any, float] | None
    repairs: dict[bool, tuple[Program, Callable[[], None]]]


class FewRows:
    def __init__(self, mix: Owner, front: Front) -> None:
        self._mix, self._front, self._journal = mix, front, front.journal
        self._row: MixRow | None = None
        self._settled: _Settled | None = None

    def unsettle(self) -> None:
        """Before anything else touches the members."""
        self._settled = None

    def _laid_out(self, width: int | None) -> MixRow | None:
        state, classes, row = self._mix.state, self._front.classes, self._row
        if not (row and row.seats is state.seats and row.classes is classes and row.width == width):
            if not state.rounds or (classes.task == "binary" and len(classes.heads) > 1):
                return None
            self._row = row = self._mix.lay_out(width)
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
        self.unsettle()
        count, views = rows.matrix.rows, [rows, *rows.views.values()]
        if count > _FEW_ROWS or not all(own.names and own.matrix.distinct for own in views):
            return 0
        weights, labels = [0.0] * count, list[Any]([None] * count)
        if targets:
            is_regression, y = self._front.classes.task == "regression", targets.y
            weights = targets.weights.tolist()
            labels = y.numbers.tolist() if is_regression else [y.distinct[k] for k in y.factors[0]]
        for i in range(count):
            if not ((row := self._laid_out(None)) and row.place(partial(rows.named, i))):
                return i
            has_all = heads == row.classes.heads
            out = scores[:, i] if has_all else np.empty(len(row.classes.heads))
            own = arrivals and arrivals.take(slice(i, i + 1))
            if not self._take(row, labels[i], weights[i], own, out):
                return i
            if not has_all:
                scores[:, i] = out[row.lines_of(heads)]
        return count

    def of_one(self, x: Any, y: Any, weight: Any, arrivals: Arrivals | None = None) -> Any:
        """A dict's or an array's score, or None if it was declined."""
        if journal := self._journal:
            journal.mend()
        if self._settled and not arrivals and type(x) is dict and type(weight) is float:
            keys, row, pack, labels, weights, scores, signs, repairs = self._settled
            learns = y is not SCORE_ONLY
            if [*x] == keys and (not learns or (type(y) in LABEL_TYPES and 0 < weight < 1e300)):
                try:
                    pack(*x.values())
                    weights[0] = weight
                    labels[0] = 0.0 if not learns else y if signs is None else signs[y]
                except (KeyError, TypeError, ValueError, OverflowError, struct.error):
                    return self._settle(x, y, weight, arrivals)
                steps, repair = repairs[learns]
                before = self._mix.state
                journal.append(repair)
                steps.enter()
                if not steps.block[RESULT]:
                    journal.pop()
                    return scores[0]
                if self._went_on(steps, row):
                    self._mix.state.warn_of_failures_since(before)
                    return scores[0]
        return self._settle(x, y, weight, arrivals)

    def _settle(self, x: Any, y: Any, weight: Any, arrivals: Arrivals | None) -> Any:
        """`of_one`, putting the row's columns in place first."""
        self.unsettle()
        schema, classes, before = self._front.schema, self._front.classes, self._mix.state
        if schema.views or schema.reading.hash_bits or not self._is_plain(y, weight):
            return None
        try:
            y = float(y) if weight and classes.task == "regression" else y
            row = self._with_dict(x, weight) if type(x) is dict else self._with_array(x)
        except (DataError, OverflowError):
            return None
        if not row:
            return None
        if arrivals:
            arrivals.add_heads(classes.heads, classes.heads)
        if not self._take(row, y, weight, arrivals, out := np.empty(len(classes.heads))):
            return None
        self._mix.state.warn_of_failures_since(before)
        if classes.task == "multiclass":
            return out[row.lines_of(classes.shown)]
        if type(x) is dict and not arrivals and row.seats is self._mix.state.seats:
            self._keep_settled(row, [*x])
        return out.item()

    def _with_dict(self, x: dict[Any, Any], weight: float) -> MixRow | None:
        schema = self._front.schema
        if not (schema.named and (row := self._laid_out(None))):
            return None
        features = schema.read_one(cells := cells_of(x, schema.reading)[0])
        may_be_news = schema.reading.categorical or not schema.columns.keys() >= x.keys()
        if weight and may_be_news and schema.news(cells):
            return None
        return row if row.place(lambda view: features) else None

    def _with_array(self, x: Any) -> MixRow | None:
        schema = self._front.schema
        is_usual = type(x) is np.ndarray and x.dtype == np.float64 and schema.named is False
        if not (is_usual and x.shape == (schema.input_width,) and 0 < x.size <= MOST_ENTRIES):
            return None
        if not ((row := self._laid_out(x.size)) and row.place(lambda view: {})):
            return None
        for values in row.values.values():
            values[: x.size] = x
        return row

    def _keep_settled(self, row: MixRow, keys: list[Name]) -> None:
        schema, classes = self._front.schema, row.classes
        is_as_given = all(member.names == keys for member in row.members.values())
        if not is_as_given or schema.stages.named or not schema.columns.keys() >= set(keys):
            return
        (values,), signs = row.values.values(), None
        if classes.task == "binary":
            signs = {own: 1.0 if own in classes.heads else -1.0 for own in classes.labels}
        row.place(lambda view: dict.fromkeys(keys, 0.0))  # a stage may have started afresh
        programs = {learns: row.program(learns) for learns in (False, True)}
        self._settled = _Settled(
            keys,
            row,
            partial(packer(len(keys), "d"), values.data.cast("B"), 0),
            row.labels.data,
            row.weight.data,
            row.scores.data,
            signs,
            {key: (own, partial(self._finish, own, row)) for key, own in programs.items()},
        )

    def _is_plain(self, y: Any, weight: Any) -> bool:
        if y is SCORE_ONLY:
            return True
        if not (type(weight) in NUMBER_TYPES and 0 < weight < 1e300):
            return False
        if self._front.classes.task == "regression":
            return type(y) in NUMBER_TYPES
        return type(y) in LABEL_TYPES and y in self._front.classes.labels

    def _take(
        self, row: MixRow, label: Any, weight: float, arrivals: Arrivals | None, out: Array
    ) -> bool:
        """A row that is in place. `out` gets a score for each head."""
        row.set_label(label, weight)
        is_late, lines = None, []
        if arrivals:
            is_late, lines = (
                bool(arrivals.is_late[0]),
                arrivals.lines(row.classes.heads, len(row.notes)),
            )
            row.notes.T[:] = lines
        steps, rounds = row.program(bool(weight), is_late), self._mix.state.rounds

        def keep() -> None:
            if not weight or self._mix.state.rounds > rounds:
                out[:] = row.scores
                for line, notes in zip(lines, row.notes.T, strict=False):
                    line[:] = notes
                for member in row.members.values() if weight else ():
                    member.keep_names()

        mark = len(self._journal)
        self._journal += keep, partial(self._finish, steps, row)
        steps.enter()
        is_done = not steps.block[RESULT] or self._went_on(steps, row)
        if not is_done:
            self._journal.commit(mark)
        self._journal.mend(mark)
        return is_done

    def _went_on(self, steps: Program, row: MixRow) -> bool:
        """Whether a program that stopped had got past its trials. Its repair is the latest."""
        was_begun = steps.is_stopped
        self._journal.mend(len(self._journal) - 1)
        return was_begun and row.has_members_left()

    def _finish(self, steps: Program, row: MixRow) -> None:
        """Members cannot go back, so the repair for an interrupt is to finish the row."""
        if steps.is_stopped:
            self.unsettle()
            with np.errstate(all="ignore"):
                steps.finish(row.has_members_left)
        if (
            row.failures
            and row.has_members_left()
            and row.seats is (state := self._mix.state).seats
        ):
            causes = {k: (state.rounds - 1, cause) for k, cause in row.failures.items()}
            self._mix.state = state.after(causes)
