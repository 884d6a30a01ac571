"""The label gate: it stands in front of all the members of a regression model, and of its mixer.

It holds back wild labels, and keeps scores within reach of the labels that it has let in.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from omdkit.data.labels import LabelColumn
from omdkit.data.targets import Targets
from omdkit.engine.journal import Journal
from omdkit.engine.losses import OverRows
from omdkit.models import gate_kernels as kernels
from omdkit.models.gate_kernels import (
    FORGOTTEN,
    HIGH,
    IS_SETTLED,
    IS_SPOILT,
    LEAST_SCORE,
    LOW,
    MOST_SCORE,
    NEXT_HIGH,
    NEXT_LOW,
    ROUNDS,
    SIGNS,
    UNBOUNDED,
    VARIETY,
)
from omdkit.models.learner import SCORE_ONLY, Learner
from omdkit.models.one_row import NUMBER_TYPES
from omdkit.protocols import Loss, limits
from omdkit.protocols.parts import has_link
from omdkit.protocols.state import Array
from omdkit.storage.state import check_array


class Review(NamedTuple):
    """For the first of some rows: what is to be learned, and the bounds on each one's score."""

    targets: Targets
    least_scores: Array
    most_scores: Array


class LabelGate:
    """It sees rows before the learner does, and `settle` forgets those that were not learned."""

    def __init__(self, loss: Loss, is_compiled: bool) -> None:
        self._loss, self._is_compiled = loss, is_compiled
        self._rows: OverRows | None = None
        self.state = np.zeros(kernels.SIZE)
        self.state[LEAST_SCORE], self.state[MOST_SCORE] = -UNBOUNDED, UNBOUNDED
        self._before = self.state.copy()
        self._unsettled: tuple[Any, Any] | None = None
        """The labels and weights that have been seen since `_before`."""

    @property
    def forgotten(self) -> int:
        return int(self.state[FORGOTTEN])

    @property
    def is_spoilt(self) -> bool:
        """Whether the learner has learned a wild label, and must be replaced."""
        return bool(self.state[IS_SPOILT])

    @property
    def bounds(self) -> tuple[float, float]:
        return self.state[LEAST_SCORE], self.state[MOST_SCORE]

    def _prepare(self, state: Array, lines: Array, brief: bool = False) -> Callable[[], int]:
        """The lines are labels, weights, and room for the two bounds."""
        if not self._rows:
            arguments = kernels.GateArguments
            self._rows = OverRows(kernels.gate_rows, self._loss, self._is_compiled, arguments)
        arrays = dict(zip(("labels", "weights", "least_scores", "most_scores"), lines, strict=True))
        return self._rows.prepared(brief, has_link=has_link(self._loss), state=state, **arrays)

    def _run(self, state: Array, labels: Any, weights: Any) -> Array:
        lines = np.empty((4, len(labels)))
        lines[0], lines[1] = labels, weights
        with np.errstate(all="ignore"):
            return lines[:, : self._prepare(state, lines)()]

    def review(self, targets: Targets) -> Review:
        self._before[:] = self.state
        self._unsettled = targets.y.numbers, targets.weights
        labels, weights, least_scores, most_scores = self._run(self.state, *self._unsettled)
        given = targets.take(slice(0, labels.size))
        if not np.array_equal(labels, given.y.numbers):
            given = attrs.evolve(given, y=LabelColumn(labels), given_weights=LabelColumn(weights))
        return Review(given, least_scores, most_scores)

    def settle(self, rounds: int) -> None:
        """Come in step with a learner that has so many rounds. It is safe to do twice."""
        if self._unsettled and self.state[ROUNDS] != rounds:
            labels, weights = self._unsettled
            learned = np.flatnonzero(weights)[: rounds - int(self._before[ROUNDS])]
            state = self._before.copy()
            self._run(state, np.take(labels, learned), np.take(weights, learned))
            self.state[:] = state
        self._unsettled = None

    def restarted(self, rounds: int) -> "LabelGate":
        """For a new learner, which has learned only the last so many rows."""
        gate = LabelGate(self._loss, self._is_compiled)
        gate.state[:] = self.state
        gate.state[FORGOTTEN] += gate.state[ROUNDS] - rounds
        gate.state[ROUNDS], gate.state[IS_SPOILT] = rounds, 0.0
        return gate

    def shortcut(self, learner: Learner, journal: Journal) -> Callable[..., Any]:
        """The learner's short cut, behind the gate."""
        run, lines, review = learner.shortcut(), np.zeros((4, 1)), None
        row: Any = lines.ravel().data
        state, before = self.state.data, self._before.data

        def gated(x: Any, y: Any, weight: Any, *more: Any) -> Any:
            nonlocal review
            if journal or self._unsettled:
                journal.mend()
                if self.is_spoilt and not self._unsettled:  # the repair has replaced the learner
                    return None
                self.settle(learner.rounds)
            least, most = state[LEAST_SCORE], state[MOST_SCORE]
            if y is SCORE_ONLY:
                score = run(x, y, weight, *more)
                return None if score is None else min(max(score, least), most)
            is_plain = type(y) in NUMBER_TYPES and type(weight) in NUMBER_TYPES
            if not (is_plain and abs(y) <= limits.GATED_LABEL and 0 <= weight < 1e300):
                return None
            review = review or self._prepare(self.state, lines, brief=True)
            before[:], row[0], row[1] = state, float(y), float(weight)
            self._unsettled = [row[0]], [row[1]]
            review()
            if state[IS_SPOILT] or (score := run(x, row[0], row[1], *more)) is None:
                return None
            self._unsettled = None
            return min(max(score, least), most)

        return gated

    def restore(self, state: Array, rounds: int) -> None:
        check_array("gate", state, self.state.shape)
        is_in_order = state[LOW] <= state[HIGH] and state[LEAST_SCORE] <= state[MOST_SCORE]
        if state[ROUNDS] != rounds or state[FORGOTTEN] < 0 or state[IS_SPOILT] or not is_in_order:
            raise ValueError("its label gate cannot have this state")
        self.state[:] = state

    def start_from(self, low: float, high: float, rounds: int, variety: float) -> None:
        """For a learner whose labels lay in about this range, and whose first rows are past."""
        state = self.state
        state[[LOW, NEXT_LOW]], state[[HIGH, NEXT_HIGH]] = low, high
        state[ROUNDS], state[VARIETY], state[IS_SETTLED] = rounds, variety, 1.0
        if has_link(self._loss):
            kernels.bound_through_link(state, self._loss)
        else:
            kernels.bound_amounts(state)

    def merge(self, gates: Sequence["LabelGate"]) -> None:
        states = np.array([gate.state for gate in gates])
        totals = states.sum(axis=0)
        self.state[[FORGOTTEN, SIGNS]] = totals[[FORGOTTEN, SIGNS]]
        low, high = states[:, LOW].min(), states[:, HIGH].max()
        self.start_from(low, high, int(totals[ROUNDS]), max(states[:, VARIETY].max(), 2.0))
