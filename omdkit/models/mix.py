"""The learner that mixes others."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from omdkit.data.arrivals import Arrivals
from omdkit.data.rows import Name, Rows
from omdkit.models.classes import Head
from omdkit.models.few_rows import FewRows, Owner
from omdkit.models.learner import LEARNERS, Front, Learner, Lesson, Reach
from omdkit.models.lockstep import Lockstep, Seat
from omdkit.models.mix_row import MixRow, Steady
from omdkit.models.mix_state import MixState
from omdkit.models.mixer import Mixer
from omdkit.models.mixer_bench import MixerState
from omdkit.models.pace import Pace
from omdkit.protocols.state import Array
from omdkit.spec.building import under
from omdkit.spec.explanation import explain_mixture
from omdkit.spec.mixture import Mixture
from omdkit.storage.archive import Snapshot, grouped, stored_count

_STRETCH_SCORES = 2**20
"""Members × heads × the rows that are taken at a time."""


class Mix(Learner, Owner):
    def __init__(self, mixture: Mixture, front: Front, engine: object) -> None:
        self._mixture, self._front, self._pace = mixture, front, Pace()
        self._names = [member.name for member in mixture.members]
        size, steady = len(self._names), mixture.steady
        self._mixer, self._steady_places = Mixer(mixture, range(size), engine), steady
        self._steady = Mixer(mixture, steady, engine) if 0 < len(steady) < size else None
        """Weighs the steady members alone, for the frozen model."""
        seats, self.note_count = {}, size + Mixer.own_notes * (2 if self._steady else 1)
        for k, member in enumerate(mixture.members):
            with under("mix"), under(member.name):
                learner = LEARNERS[type(member.blueprint)](member.blueprint, front, engine)
            seats[k] = Seat(learner, member.above, self.note_count)
            self.note_count += learner.note_count
        self._steady_shift = size + Mixer.own_notes - len(steady)
        """Its own notes follow those of the other mixer."""
        self._few = FewRows(self, front)
        self.state = MixState(
            self._names,
            seats,
            {},
            self._mixer.blank(),
            self._steady.blank() if self._steady else None,
        )

    @property
    def engine(self) -> str:
        names = {seat.learner.engine for seat in self.state.seats.values()}
        names |= {engine.name for engine in self._mixer.engines.values()}
        return "compiled" if names == {"compiled"} else "reference"

    @property
    def rounds(self) -> int:
        return self.state.rounds

    @property
    def shares(self) -> dict[str, float]:
        is_seated = np.isin(np.arange(len(self._names)), list(self.state.seats))
        shares = self._mixer.shares(self.state.mixer, is_seated)
        return dict(zip(self._names, shares.tolist(), strict=True))

    @property
    def names(self) -> Sequence[Name]:
        return next(iter(self.state.seats.values())).learner.names

    def describe(self) -> str:
        seated = {self._names[k]: seat.learner.describe() for k, seat in self.state.seats.items()}
        return explain_mixture(self._mixture, self.shares, seated, self.state.aside)

    def _most_rows(self, heads: Sequence[Head]) -> int:
        return max(_STRETCH_SCORES // (len(self._names) * len(heads) or 1), 64)

    def score(
        self,
        rows: Rows,
        heads: Sequence[Head],
        scores: Array,
        arrivals: Arrivals | None,
        offsets: Array | None = None,
    ) -> Reach:
        state, problem = self.state, None
        start = self._few.of_batch(rows, heads, scores, arrivals)
        while start < rows.matrix.rows and not problem:
            span = slice(start, min(start + self._most_rows(heads), rows.matrix.rows))
            own = arrivals and arrivals.take(span)
            members = Lockstep(state.seats, len(self._names), rows.take(span), heads, own)
            done, problem = members.run(self._front.journal)
            if done and heads:
                said, own = members.scores[..., :done], own and own.take(slice(0, done))
                scores[:, start : start + done] = self._mixer.mix(state.mixer, said, heads, own)
                if own:
                    self._mix_steady(state.steady, said, heads, own)
            start += done
        return start, problem

    def _mix_steady(
        self,
        state: MixerState | None,
        said: Array,
        heads: Sequence[Head],
        arrivals: Arrivals | None,
        lesson: Lesson | None = None,
    ) -> None:
        if self._steady and state:
            own = arrivals and arrivals.shifted(self._steady_shift)
            self._steady.mix(state, said[self._steady_places], heads, own, lesson)

    def learn(self, lesson: Lesson) -> Reach:
        journal, heads, count = self._front.journal, lesson.classes.heads, lesson.rows.matrix.rows
        start, problem, before = 0, None, self.state
        _ = self._mixer.setup  # a loss that does not compile must raise before any member learns
        self._few.unsettle()
        if not lesson.firsts:
            start = self._few.of_batch(
                lesson.rows, heads, lesson.scores, lesson.arrivals, lesson.targets
            )
        while start < count and not problem and not (start and lesson.should_stop(start)):
            stop = min(start + self._pace.begin(), start + self._most_rows(heads), count)
            part, state, reach = lesson.part(start, stop), self.state, list[Reach]()
            members = Lockstep(state.seats, len(self._names), part.rows, heads, part.arrivals, part)
            # Members cannot go back, so the repair for an interrupt is to finish the stretch.
            mark = len(journal)
            journal.append(partial(self._finish, state, state.way_back(), members, part, reach))
            journal.mend(mark)
            done, problem = reach[-1]
            self._pace.end(done, len(heads) * len(state.seats))
            start += done
        self.state.warn_of_failures_since(before)
        return start, problem

    def _finish(
        self,
        state: MixState,
        go_back: Callable[[], None],
        members: Lockstep,
        part: Lesson,
        reach: list[Reach],
    ) -> None:
        if self.state is not state:
            return
        reach.append(members.run(self._front.journal))
        if not (done := reach[-1][0]):
            return
        go_back()
        rounds = state.rounds
        part, said = part.part(0, done), members.scores[..., :done]
        part.scores[:] = self._mixer.mix(state.mixer, said, part.classes.heads, part.arrivals, part)
        self._mix_steady(state.steady, said, part.classes.heads, part.arrivals, part)

        def rounds_at(row: int) -> int:
            return rounds + int(np.count_nonzero(part.targets.weights[:row]))

        failures = {k: (rounds_at(row), cause) for k, (row, cause) in members.failures.items()}
        self.state = state.after(failures)

    def lay_out(self, width: int | None) -> MixRow:
        state, classes, steady = self.state, self._front.classes, None
        if self._steady and state.steady:
            steady = Steady(self._steady, state.steady, self._steady_places, self._steady_shift)
        return MixRow(state, classes, self._mixer, steady, self.note_count, width)

    def shortcut(self) -> Callable[..., Any]:
        return self._few.of_one

    def snapshot(self) -> Snapshot:
        state = self.state
        arrays = self._mixer.export(state.mixer)
        if self._steady and state.steady:
            arrays |= {f"steady/{k}": own for k, own in self._steady.export(state.steady).items()}
        members = {k: seat.learner.snapshot() for k, seat in state.seats.items()}
        return self._joined(range(len(self._names)), members, arrays)

    def steady(self, arguments: Mapping[str, Any]) -> tuple[Mapping[str, Any], Snapshot]:
        state, places = self.state, self._steady_places
        if state.seats.keys().isdisjoint(places):
            return arguments, self.snapshot()
        specs, members = {self._names[k]: arguments["mix"][self._names[k]] for k in places}, {}
        for k in (k for k in places if k in state.seats):
            name = self._names[k]
            specs[name], members[k] = state.seats[k].learner.steady(specs[name])
        mixer, weighing = self._steady or self._mixer, state.steady or state.mixer
        has_fallback = self._mixture.fallback in state.seats
        arrays = mixer.export(mixer.hedged(weighing) if has_fallback else weighing)
        return {**arguments, "mix": specs}, self._joined(places, members, arrays)

    def _joined(
        self, places: Sequence[int], members: Mapping[int, Snapshot], arrays: dict[str, Any]
    ) -> Snapshot:
        """Of the members at some places, and their mixer's arrays."""
        headers = {}
        for place, k in enumerate(places):
            name = self._names[k]
            own = members.get(k) or Snapshot({"aside": self.state.aside[name]}, {})
            headers[name] = own.header
            arrays |= {f"member{place}/{key}": array for key, array in own.arrays.items()}
        return Snapshot({"rounds": self.state.rounds, "members": headers}, arrays)

    def restore(self, snapshot: Snapshot) -> None:
        rounds, groups = stored_count(snapshot.header, "rounds", 2**53), grouped(snapshot.arrays)
        seats: dict[int, Seat] = {}
        aside = {}
        for k, seat in self.state.seats.items():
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
        steady = self._steady.restored(grouped(groups["steady"])) if self._steady else None
        self.state = MixState(self._names, seats, aside, self._mixer.restored(groups), steady)
        if self.rounds != rounds:
            raise ValueError("its mixer is out of step with its members")


LEARNERS[Mixture] = Mix
