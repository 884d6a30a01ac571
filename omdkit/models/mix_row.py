"""A mix laid out for one row: the steps of `Lockstep` and `Mixer`, on arrays and calls that stay.

Setting up a batch takes a millisecond or two, which a few rows cannot repay. This takes only rows
that every member finds ordinary in a rehearsal, and leaves the others to the batch's way.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from omdkit.data.arrivals import Arrivals
from omdkit.data.rows import Name
from omdkit.engine.matrix import NO_ENTRIES
from omdkit.errors import DataError
from omdkit.models.classes import Classes
from omdkit.models.lockstep import Seat
from omdkit.models.member_row import Places
from omdkit.models.mixer import Mixer, counted_from
from omdkit.models.mixer_bench import Bench, MixerState, Truth
from omdkit.models.one_row import MOST_ENTRIES
from omdkit.protocols.state import Array


class Steady(NamedTuple):
    """The mixer of the steady members."""

    mixer: Mixer
    state: MixerState
    places: Sequence[int]
    shift: int
    """Of its notes."""


class MixRow:
    def __init__(
        self,
        seats: Mapping[int, Seat],
        size: int,
        classes: Classes,
        mixer: Mixer,
        state: MixerState,
        steady: Steady | None,
    ) -> None:
        self.seats, self.classes, self._steady = seats, classes, steady
        self._heads = heads = classes.heads
        self._lines = {head: k for k, head in enumerate(heads)}
        self._labels, self._weight = np.zeros(len(heads)), np.zeros(1)
        self._said, own = np.full((2, size, len(heads), 1), np.nan)
        self._members = {}
        for k, seat in seats.items():
            below = NO_ENTRIES if seat.above is None else self._said[seat.above].ravel()
            row = seat.learner.member_row(
                Places(heads, self._labels, self._weight, own[k].ravel(), below)
            )
            adds = seat.above is not None and not seat.learner.adds_offsets
            self._members[k] = row, own[k], self._said[k], self._said[seat.above] if adds else None
        self.is_possible = all(row for row, *_ in self._members.values())
        truth = Truth(self._labels, self._weight, counted_from(classes, {}))
        self._benches = [Bench(mixer.setup, state, self._said, own) for own in (None, truth)]
        if steady:
            self._steady_said, setup = self._said[steady.places], steady.mixer.setup
            self._steady_benches = [
                Bench(setup, steady.state, self._steady_said, own) for own in (None, truth)
            ]

    def lines_of(self, heads: Sequence[Any]) -> list[int]:
        return [self._lines[head] for head in heads]

    def rehearse(
        self,
        row_of: Callable[[str], dict[Name, float]],
        label: Any,
        weight: float,
        arrivals: Arrivals | None,
    ) -> bool:
        """`row_of` gives the features after a member's stages. A label is a number or a class."""
        self._weight[0], view = weight, None
        if self.classes.task == "regression":
            self._labels[0] = label if weight else 0.0
        elif weight:
            self._labels.fill(-1.0)
            if label in self._lines:
                self._labels[self._lines[label]] = 1.0
        for k, (member, own, said, below) in self._members.items():
            if member.view != view:
                names = [*(row := row_of(view := member.view))]
            try:
                if len(names) > MOST_ENTRIES or not member.rehearse(row, names):
                    return False
            except DataError:
                return False
            said[:] = own if below is None else own + below
            if arrivals:
                arrivals.exchange(k, self._heads, said)
        return True

    def teach_members(self, rounds: int) -> dict[int, str]:
        """Gives those that failed, each with the cause."""
        failures = {}
        for k, (member, _, said, _) in self._members.items():
            if self.seats[k].above in failures:
                failures[k], said[:] = "the member below it has failed", np.nan
            elif not member.learn(rounds):
                failures[k], said[:] = "a kernel raised an exception", np.nan
        return failures

    def mix(self, learns: bool, arrivals: Arrivals | None) -> Array:
        """One score a head."""
        (bench := self._benches[learns]).run(self._heads, arrivals)
        if (steady := self._steady) and (learns or arrivals):
            self._said.take(steady.places, 0, self._steady_said)
            self._steady_benches[learns].run(
                self._heads, arrivals and arrivals.shifted(steady.shift)
            )
        return bench.scores()[:, 0]
