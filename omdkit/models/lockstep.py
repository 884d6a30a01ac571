"""Takes all the members of a mix through the same rows.

A row is bad if no member gets past it. A member that stops at a row which another passes has
failed: for good if the row is to be learned, and for that row alone if it is only scored.
"""

from collections.abc import Sequence

import attrs
import numpy as np

from omdkit.data.arrivals import Arrivals
from omdkit.data.rows import Rows
from omdkit.engine.journal import Journal
from omdkit.errors import DataError, OmdkitError, Problem
from omdkit.models.classes import REST, Head
from omdkit.models.learner import Learner, Lesson, Reach

_GROWTH = 4


@attrs.frozen(eq=False)
class Seat:
    learner: Learner
    above: int | None
    first_note: int
    """Where its own notes begin among those of the mix."""


class Lockstep:
    """`run` may be interrupted anywhere and called again: a member's rounds tell where it is."""

    def __init__(
        self,
        seats: dict[int, Seat],
        size: int,
        rows: Rows,
        heads: Sequence[Head],
        arrivals: Arrivals | None,
        lesson: Lesson | None = None,
    ) -> None:
        self._seats, self._rows, self._heads = seats, rows, heads
        self._arrivals, self._lesson, self._count = arrivals, lesson, rows.matrix.rows
        self.scores = np.full((size, len(heads), self._count), np.nan)
        """With any offset, and for a late row as on its arrival. NaN where a member gave none."""
        self.failures: dict[int, tuple[int, str]] = {}
        """The members that failed for good, each with its row and the cause."""
        self._own = np.empty_like(self.scores)
        self._is_learned = lesson.targets.weights > 0 if lesson else np.zeros(self._count, np.bool_)
        self._learned = np.flatnonzero(self._is_learned)
        self._rounds = {k: seat.learner.rounds for k, seat in seats.items()}
        self._reached, self._spans = dict.fromkeys(seats, 0), dict.fromkeys(seats, self._count)

    def run(self, journal: Journal) -> Reach:
        stuck: dict[int, Problem] = {}
        while True:
            for k, seat in self._seats.items():
                if seat.above in self.failures:
                    row = self.failures[seat.above][0]
                    self.failures.setdefault(k, (row, "the member below it has failed"))
                stop = self._count if seat.above is None else self._reached[seat.above]
                if k not in stuck and (problem := self._advance(k, stop, journal)):
                    stuck[k] = problem
            furthest = max(self._reached.values())
            behind = [k for k in stuck if self._reached[k] < furthest and k not in self.failures]
            if not behind:
                return furthest, next((stuck[k] for k in stuck if k not in self.failures), None)
            for k in behind:
                if self._is_learned[row := self._reached[k]]:
                    self.failures[k] = row, stuck[k].cause
                else:
                    self._own[k, :, row] = np.nan
                    self._record(k, row + 1)
                    del stuck[k]

    def _advance(self, k: int, stop: int, journal: Journal) -> Problem | None:
        """After trouble it goes on from one row up, which finds the row that an error is about."""
        while True:
            if learned := self._seats[k].learner.rounds - self._rounds[k]:
                self._record(k, int(self._learned[learned - 1]) + 1)
            if (start := self._reached[k]) >= stop:
                return None
            end, mark = min(start + self._spans[k], stop), len(journal)
            try:
                done, problem = self._take(k, start, end)
            except Exception as error:  # a plugin's fault must not leave the others ahead of it
                done, problem = 0, _as_problem(error) if end == start + 1 else None
            journal.mend(mark)
            self._record(k, start + done)
            self._spans[k] = _GROWTH * done if done and not problem else 1
            if problem:
                return problem

    def _take(self, k: int, start: int, stop: int) -> Reach:
        seat, rows = self._seats[k], slice(start, stop)
        scores, arrivals = self._own[k, :, rows], self._arrivals and self._arrivals.take(rows)
        if arrivals:
            arrivals = arrivals.shifted(seat.first_note)
        offsets = None if seat.above is None else self.scores[seat.above, :, rows]
        if self._lesson is None:
            return seat.learner.score(self._rows.take(rows), self._heads, scores, arrivals, offsets)
        part = self._lesson.part(start, stop)
        return seat.learner.learn(
            attrs.evolve(part, scores=scores, arrivals=arrivals, offsets=offsets)
        )

    def _record(self, k: int, stop: int) -> None:
        """Work out a member's `scores` as far as it has got."""
        if stop <= (start := self._reached[k]):
            return
        scores, rows = self.scores[k], slice(start, stop)
        scores[:, rows] = self._own[k, :, rows]
        for head, first in self._lesson.firsts.items() if self._lesson else ():
            if first > start:
                unborn = slice(start, min(first, stop))
                scores[self._heads.index(head), unborn] = scores[self._heads.index(REST), unborn]
        if (above := self._seats[k].above) is not None and not self._seats[k].learner.adds_offsets:
            with np.errstate(all="ignore"):
                scores[:, rows] += self.scores[above, :, rows]
        if self._arrivals:
            self._arrivals.take(rows).exchange(k, self._heads, scores[:, rows])
        self._reached[k] = stop


def _as_problem(error: Exception) -> Problem:
    cause = str(error) if isinstance(error, OmdkitError) else f"{type(error).__name__}: {error}"
    return Problem("new_feature" if isinstance(error, DataError) else "domain", cause)
