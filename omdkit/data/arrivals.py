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

    def take(self, rows: slice | NDArray[np.intp]) -> "Arrivals":
        return Arrivals(self.notes, self.tickets[rows], self.is_late[rows])

    def add_heads(self, heads: Sequence[Label | None], known: Collection[Label | None]) -> None:
        for head in heads:
            if head not in known or head not in self.notes:
                self.notes[head] = notes_of(self.notes, None).copy()


def notes_of(notes: Notes, head: Label | None) -> Array:
    """NaN stands for a score that was never made."""
    own = notes.get(head, notes.get(None))
    return np.full_like(next(iter(notes.values())), np.nan) if own is None else own
