"""A mix laid out for one row: the steps of `Lockstep` and `Mixer`, as one program.

Setting up a batch takes a millisecond or two, which a few rows cannot repay. This takes only rows
that every member finds ordinary in a rehearsal, and leaves the others to the batch's way.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from omdkit.data.rows import Name
from omdkit.engine import program
from omdkit.engine.matrix import NO_ENTRIES
from omdkit.engine.program import Program, Step
from omdkit.errors import DataError
from omdkit.models.classes import Classes
from omdkit.models.member_row import MemberRow, Places
from omdkit.models.mix_state import MixState
from omdkit.models.mixer import Mixer, counted_from
from omdkit.models.mixer_bench import Bench, MixerState, Truth, exchanged
from omdkit.models.one_row import MOST_ENTRIES, packer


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
        state: MixState,
        classes: Classes,
        mixer: Mixer,
        steady: Steady | None,
        note_count: int,
        width: int | None,
    ) -> None:
        """`width` is that of dense rows, or None for rows with names."""
        self.seats, self.classes, self.width = state.seats, classes, width
        self._mixer, self._mixer_state, self._steady = mixer, state.mixer, steady
        heads, size = classes.heads, len(state.names)
        self._lines = {head: k for k, head in enumerate(heads)}
        self.labels, self.weight, self.scores = (
            np.zeros(len(heads)),
            np.zeros(1),
            np.zeros(len(heads)),
        )
        self.notes = np.full((note_count, len(heads)), np.nan)
        self.values: dict[str, Any] = defaultdict(lambda: np.zeros(MOST_ENTRIES))
        """The row's, after each set of stages."""
        self._said, self._own = np.full((2, size, len(heads)), np.nan)
        self.members: dict[int, MemberRow] = {}
        for k, seat in state.seats.items():
            below = NO_ENTRIES if seat.above is None else self._said[seat.above]
            places = Places(
                heads, self.labels, self.weight, self._own[k], below, self.values, width
            )
            self.members[k] = seat.learner.member_row(places)
        self.is_possible = all(self.members.values()) and mixer.setup.is_native
        self.failures: dict[int, str] = {}
        """The members whose kernels raised on a row that they had rehearsed, and those above."""
        self._programs: dict[tuple[bool, bool | None], Program] = {}
        self._calls: list[object] = []

    def lines_of(self, heads: Sequence[Any]) -> list[int]:
        return [self._lines[head] for head in heads]

    def place(self, row_of: Callable[[str], dict[Name, float]]) -> bool:
        """`row_of` gives the features after a member's stages. Gives whether the row fits."""
        view = None
        try:
            for member in self.members.values():
                if member.view != view:
                    names = [*(row := row_of(view := member.view))]
                    if len(names) > MOST_ENTRIES:
                        return False
                    packer(len(names), "d")(self.values[view].data.cast("B"), 0, *row.values())
                member.place(row, names)
        except DataError:
            return False
        if (calls := [member.calls for member in self.members.values()]) != self._calls:
            self._programs, self._calls = {}, list(calls)
        return True

    def set_label(self, label: Any, weight: float) -> None:
        """A number or a class."""
        self.weight[0] = weight
        if self.classes.task == "regression":
            self.labels[0] = label if weight else 0.0
        elif weight:
            self.labels.fill(-1.0)
            if label in self._lines:
                self.labels[self._lines[label]] = 1.0

    def program(self, learns: bool, is_late: bool | None = None) -> Program:
        """It fills `scores`. Unless `is_late` is None, it reads or fills `notes`."""
        if (learns, is_late) not in self._programs:
            self._programs[learns, is_late] = self._new_program(learns, is_late)
        return self._programs[learns, is_late]

    def _new_program(self, learns: bool, is_late: bool | None) -> Program:
        trials: list[Step] = []
        steps: list[Step] = []
        said, has_notes = self._said, is_late is not None
        for k, member in self.members.items():
            seat, own = self.seats[k], self._own[k]
            trials += member.steps(learns=False)
            if seat.above is None or seat.learner.adds_offsets:
                trials.append(program.copy(said[k], own))
            else:
                trials.append(program.add(said[k], own, said[seat.above]))
            trials += exchanged(said[k], self.notes[k] if has_notes else None, bool(is_late))
            if learns:
                fail = partial(self._fail, k, "a kernel raised an exception")
                steps += (step._replace(recover=fail) for step in member.steps(learns=True))

        truth = Truth(self.labels, self.weight, counted_from(self.classes, {})) if learns else None
        bench = Bench(self._mixer.setup, self._mixer_state, said[..., None], truth)
        steps += bench.steps(self.notes[len(said) :] if has_notes else None, bool(is_late))
        steps.append(program.copy(self.scores, bench.mixed.ravel()))
        if (steady := self._steady) and (learns or has_notes):
            chosen = said[steady.places]
            steps += map(program.copy, chosen, (said[k] for k in steady.places))
            bench = Bench(steady.mixer.setup, steady.state, chosen[..., None], truth)
            notes = self.notes[steady.shift + len(chosen) :] if has_notes else None
            steps += bench.steps(notes, bool(is_late))
        for member in self.members.values() if learns else ():
            steps += member.last_steps()
        return Program(trials, steps)

    def _fail(self, k: int, cause: str) -> None:
        self.failures.setdefault(k, cause)
        self._said[k] = np.nan
        for above in (j for j, seat in self.seats.items() if seat.above == k):
            self._fail(above, "the member below it has failed")

    def has_members_left(self) -> bool:
        return len(self.failures) < len(self.seats)
