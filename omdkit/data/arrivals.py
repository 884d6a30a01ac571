"""What a learner notes when a row arrives, and gets back with the row's late label."""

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
        late, new = np.flatnonzero(self.is_late), np.flatnonzero(~self.is_late)
        for head, own in zip(heads, scores, strict=True):
            noted = self.notes[head][:, self.first_note + place]
            noted[self.tickets[new]] = own[new]
            then = noted[self.tickets[late]]
            own[late] = np.where(np.isnan(then) | np.isnan(own[late]), own[late], then)

    def lines(self, heads: Sequence[Label | None], count: int) -> list[Array]:
        """Each head's first so many notes on the first row."""
        ticket, own = self.tickets[0], slice(self.first_note, self.first_note + count)
        return [self.notes[head][ticket, own] for head in heads]


def notes_of(notes: Notes, head: Label | None) -> Array:
    """NaN stands for a score that was never made."""
    own = notes.get(head, notes.get(None))
    return np.full_like(next(iter(notes.values())), np.nan) if own is None else own
