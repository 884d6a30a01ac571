"""The learner that mixes others."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import attrs
import numpy as np

from omdkit.data.arrivals import Arrivals
from omdkit.data.rows import Rows
from omdkit.errors import warn_of_data
from omdkit.models.classes import Head
from omdkit.models.learner import LEARNERS, Front, Learner, Lesson, Reach
from omdkit.models.lockstep import Lockstep, Seat
from omdkit.models.mixer import Mixer, MixerState
from omdkit.models.pace import Pace
from omdkit.protocols.state import Array
from omdkit.spec.building import under
from omdkit.spec.explanation import explain_mixture
from omdkit.spec.mixture import Mixture
from omdkit.storage.archive import Snapshot, grouped, stored_count

_STRETCH_SCORES = 2**20
"""Members × heads × the rows that are taken at a time."""


@attrs.frozen(eq=False)
class _State:
    """Replaced in one step, once the members and the mixer have learned the same rows."""

    seats: dict[int, Seat]
    aside: Mapping[str, str]
    """The members that have lost their seats, each with when and why."""
    mixer: MixerState
    rounds: int


class Mix(Learner):
    def __init__(self, mixture: Mixture, front: Front, engine: object) -> None:
        self._mixture, self._front, self._pace = mixture, front, Pace()
        self._names = [member.name for member in mixture.members]
        self._mixer = Mixer(mixture, engine)
        seats, self.note_count = {}, len(self._names) + Mixer.own_notes
        for k, member in enumerate(mixture.members):
            with under("mix"), under(member.name):
                learner = LEARNERS[type(member.blueprint)](member.blueprint, front, engine)
            seats[k] = Seat(learner, member.above, self.note_count)
            self.note_count += learner.note_count
        self._state = _State(seats, {}, self._mixer.blank(), 0)

    @property
    def engine(self) -> str:
        names = {seat.learner.engine for seat in self._state.seats.values()}
        names |= {engine.name for engine in self._mixer.engines.values()}
        return "compiled" if names == {"compiled"} else "reference"

    @property
    def rounds(self) -> int:
        return self._state.rounds

    @property
    def shares(self) -> dict[str, float]:
        is_seated = np.isin(np.arange(len(self._names)), list(self._state.seats))
        shares = self._mixer.shares(self._state.mixer, is_seated)
        return dict(zip(self._names, shares.tolist(), strict=True))

    def describe(self) -> str:
        seated = {self._names[k]: seat.learner.describe() for k, seat in self._state.seats.items()}
        return explain_mixture(self._mixture, self.shares, seated, self._state.aside)

    def _most_rows(self, heads: Sequence[Head]) -> int:
        return max(_STRETCH_SCORES // (len(self._names) * len(heads) or 1), 64)

    def score(
        self, rows: Rows, heads: Sequence[Head], scores: Array, arrivals: Arrivals | None
    ) -> Reach:
        state, start, problem = self._state, 0, None
        while start < rows.matrix.rows and not problem:
            span = slice(start, min(start + self._most_rows(heads), rows.matrix.rows))
            own = arrivals and arrivals.take(span)
            members = Lockstep(state.seats, len(self._names), rows.take(span), heads, own)
            done, problem = members.run(self._front.journal)
            if done and heads:
                said, own = members.scores[..., :done], own and own.take(slice(0, done))
                scores[:, start : start + done] = self._mixer.mix(state.mixer, said, heads, own)
            start += done
        return start, problem

    def learn(self, lesson: Lesson) -> Reach:
        journal, heads, count = self._front.journal, lesson.classes.heads, lesson.rows.matrix.rows
        start, problem, aside = 0, None, self._state.aside
        _ = self._mixer.framing  # a loss that does not compile must raise before any member learns
        while start < count and not problem and not (start and lesson.should_stop(start)):
            stop = min(start + self._pace.begin(), start + self._most_rows(heads), count)
            part, state, reach = lesson.part(start, stop), self._state, list[Reach]()
            members = Lockstep(state.seats, len(self._names), part.rows, heads, part.arrivals, part)
            # Members cannot go back, so the repair for an interrupt is to finish the stretch.
            mark = len(journal)
            journal.append(partial(self._finish, state, members, part, reach))
            journal.mend(mark)
            done, problem = reach[-1]
            self._pace.end(done, len(heads) * len(state.seats))
            start += done
        for name in (name for name in self._state.aside if name not in aside):
            warn_of_data(f"the member {name!r} is set aside {self._state.aside[name]}")
        return start, problem

    def _finish(self, state: _State, members: Lockstep, part: Lesson, reach: list[Reach]) -> None:
        if self._state is not state:
            return
        reach.append(members.run(self._front.journal))
        if not (done := reach[-1][0]):
            return
        part, mixer, said = part.part(0, done), state.mixer.copy(), members.scores[..., :done]
        part.scores[:] = self._mixer.mix(mixer, said, part.classes.heads, part.arrivals, part)

        def rounds_at(row: int) -> int:
            return state.rounds + int(np.count_nonzero(part.targets.weights[:row]))

        aside = {
            self._names[k]: f"after {rounds_at(row):,} rows: {cause}"
            for k, (row, cause) in members.failures.items()
        }
        seats = {k: seat for k, seat in state.seats.items() if k not in members.failures}
        self._state = _State(seats, {**state.aside, **aside}, mixer, rounds_at(done))

    def snapshot(self) -> Snapshot:
        state = self._state
        members: dict[str, Any] = {name: {"aside": state.aside.get(name)} for name in self._names}
        arrays = self._mixer.export(state.mixer)
        for k, seat in state.seats.items():
            members[self._names[k]] = (own := seat.learner.snapshot()).header
            arrays |= {f"member{k}/{name}": array for name, array in own.arrays.items()}
        return Snapshot({"rounds": state.rounds, "members": members}, arrays)

    def restore(self, snapshot: Snapshot) -> None:
        rounds, groups = stored_count(snapshot.header, "rounds", 2**53), grouped(snapshot.arrays)
        seats: dict[int, Seat] = {}
        aside = {}
        for k, seat in self._state.seats.items():
            header = snapshot.header["members"][name := self._names[k]]
            if "aside" in header:
                aside[name] = str(header["aside"])
                continue
            seat.learner.restore(Snapshot(header, groups[f"member{k}"]))
            if seat.learner.rounds != rounds or seat.above not in (None, *seats):
                raise ValueError(f"its member {name!r} is out of step with the others")
            seats[k] = seat
        if not seats:
            raise ValueError("all its members are set aside")
        self._state = _State(seats, aside, self._mixer.restored(groups), rounds)


LEARNERS[Mixture] = Mix
