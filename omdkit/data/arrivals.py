"""What a learner notes when a row arrives, and gets back with the row's late label."""

import math
from collections.abc import Collection, Sequence
from typing import TypeAlias

import attrs
import numpy as np
from numpy.typing import NDArray

from omdkit.data.labels import Label
from omdkit.protocols.state import Array

Notes: TypeAlias = dict[Label | None, Array]
"""For each head, a line for each ticket. Under None is the head from which new ones are copied."""


@attrs.frozen(eq=False)
class Arrivals:
    """For each of some rows: its ticket, and whether it is back with its label or has just come."""

    notes: Notes
    tickets: NDArray[np.intp]
    is_late: NDArray[np.bool_]
    first_note: int = 0
    """Where in a line this learner's notes begin."""

    def take(self, rows: slice | NDArray[np.intp]) -> "Arrivals":
        return Arrivals(self.notes, self.tickets[rows], self.is_late[rows], self.first_note)

    def shifted(self, notes: int) -> "Arrivals":
        return Arrivals(self.notes, self.tickets, self.is_late, self.first_note + notes)

    def add_heads(self, heads: Sequence[Label | None], known: Collection[Label | None]) -> None:
        for head in heads:
            if head not in known or head not in self.notes:
                self.notes[head] = notes_of(self.notes, None).copy()

    def exchange(self, place: int, heads: Sequence[Label | None], scores: Array) -> None:
        """Note the scores of rows that have just come, and put noted ones in for late rows."""
        if self.tickets.size == 1:  # for which NumPy's indexing is slow
            self._exchange_one(self.first_note + place, heads, scores)
            return
        late, new = np.flatnonzero(self.is_late), np.flatnonzero(~self.is_late)
        for head, own in zip(heads, scores, strict=True):
            noted = self.notes[head][:, self.first_note + place]
            noted[self.tickets[new]] = own[new]
            then = noted[self.tickets[late]]
            own[late] = np.where(np.isnan(then) | np.isnan(own[late]), own[late], then)

    def _exchange_one(self, place: int, heads: Sequence[Label | None], scores: Array) -> None:
        ticket, is_late = self.tickets.item(), self.is_late.item()
        for k, head in enumerate(heads):
            if not is_late:
                self.notes[head][ticket, place] = scores.item(k)
            elif not (
                math.isnan(then := self.notes[head].item(ticket, place))
                or math.isnan(scores.item(k))
            ):
                scores[k, 0] = then


def notes_of(notes: Notes, head: Label | None) -> Array:
    """NaN stands for a score that was never made."""
    own = notes.get(head, notes.get(None))
    return np.full_like(next(iter(notes.values())), np.nan) if own is None else own
