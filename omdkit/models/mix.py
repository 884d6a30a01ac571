"""The learner that mixes others."""

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import attrs
import numpy as np

from omdkit.data.arrivals import Arrivals
from omdkit.data.dicts import cells_of
from omdkit.data.rows import Name, Rows
from omdkit.data.targets import Targets
from omdkit.errors import DataError, warn_of_data
from omdkit.models.classes import Head
from omdkit.models.learner import LEARNERS, SCORE_ONLY, Front, Learner, Lesson, Reach
from omdkit.models.lockstep import Lockstep, Seat
from omdkit.models.mix_row import MixRow, Steady
from omdkit.models.mixer import Mixer
from omdkit.models.mixer_bench import MixerState
from omdkit.models.one_row import LABEL_TYPES, NUMBER_TYPES
from omdkit.models.pace import Pace
from omdkit.protocols.state import Array
from omdkit.spec.building import under
from omdkit.spec.explanation import explain_mixture
from omdkit.spec.mixture import Mixture
from omdkit.storage.archive import Snapshot, grouped, stored_count

_STRETCH_SCORES = 2**20
"""Members × heads × the rows that are taken at a time."""
_FEW_ROWS = 12
"""Up to so many are quicker one by one."""


@attrs.frozen(eq=False)
class _State:
    """Replaced in one step, once the members and the mixers have learned the same rows."""

    seats: dict[int, Seat]
    aside: Mapping[str, str]
    """The members that have lost their seats, each with when and why."""
    mixer: MixerState
    steady: MixerState | None
    rounds: int

    def way_back(self) -> Callable[[], None]:
        """To the mixers as they are now."""
        arrays = self.mixer.arrays + (self.steady.arrays if self.steady else [])
        saved = [own.copy() for own in arrays]
        return lambda: deque(map(np.copyto, arrays, saved), maxlen=0).clear()


class Mix(Learner):
    def __init__(self, mixture: Mixture, front: Front, engine: object) -> None:
        self._mixture, self._front, self._pace = mixture, front, Pace()
        self._names = [member.name for member in mixture.members]
        size, steady = len(self._names), mixture.steady
        self._mixer, self._steady_places = Mixer(mixture, size, engine), steady
        self._steady = Mixer(mixture, len(steady), engine) if 0 < len(steady) < size else None
        """Weighs the steady members alone, for the frozen model."""
        seats, self.note_count = {}, size + Mixer.own_notes * (2 if self._steady else 1)
        for k, member in enumerate(mixture.members):
            with under("mix"), under(member.name):
                learner = LEARNERS[type(member.blueprint)](member.blueprint, front, engine)
            seats[k] = Seat(learner, member.above, self.note_count)
            self.note_count += learner.note_count
        self._steady_shift = size + Mixer.own_notes - len(steady)
        """Its own notes follow those of the other mixer."""
        self._row: MixRow | None = None
        self._state = _State(
            seats, {}, self._mixer.blank(), self._steady.blank() if self._steady else None, 0
        )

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

    @property
    def names(self) -> Sequence[Name]:
        return next(iter(self._state.seats.values())).learner.names

    def describe(self) -> str:
        seated = {self._names[k]: seat.learner.describe() for k, seat in self._state.seats.items()}
        return explain_mixture(self._mixture, self.shares, seated, self._state.aside)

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
        state, problem = self._state, None
        start = self._one_by_one(rows, heads, scores, arrivals)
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
        start, problem, aside = 0, None, self._state.aside
        _ = self._mixer.setup  # a loss that does not compile must raise before any member learns
        if not lesson.firsts:
            start = self._one_by_one(
                lesson.rows, heads, lesson.scores, lesson.arrivals, lesson.targets
            )
        while start < count and not problem and not (start and lesson.should_stop(start)):
            stop = min(start + self._pace.begin(), start + self._most_rows(heads), count)
            part, state, reach = lesson.part(start, stop), self._state, list[Reach]()
            members = Lockstep(state.seats, len(self._names), part.rows, heads, part.arrivals, part)
            # Members cannot go back, so the repair for an interrupt is to finish the stretch.
            mark = len(journal)
            journal.append(partial(self._finish, state, state.way_back(), members, part, reach))
            journal.mend(mark)
            done, problem = reach[-1]
            self._pace.end(done, len(heads) * len(state.seats))
            start += done
        self._warn_of_members_aside(aside)
        return start, problem

    def _warn_of_members_aside(self, before: Mapping[str, str]) -> None:
        for name in (name for name in self._state.aside if name not in before):
            warn_of_data(f"the member {name!r} is set aside {self._state.aside[name]}")

    def _finish(
        self,
        state: _State,
        go_back: Callable[[], None],
        members: Lockstep,
        part: Lesson,
        reach: list[Reach],
    ) -> None:
        if self._state is not state:
            return
        reach.append(members.run(self._front.journal))
        if not (done := reach[-1][0]):
            return
        go_back()
        part, said = part.part(0, done), members.scores[..., :done]
        part.scores[:] = self._mixer.mix(state.mixer, said, part.classes.heads, part.arrivals, part)
        self._mix_steady(state.steady, said, part.classes.heads, part.arrivals, part)

        def rounds_at(row: int) -> int:
            return state.rounds + int(np.count_nonzero(part.targets.weights[:row]))

        failures = {k: (rounds_at(row), cause) for k, (row, cause) in members.failures.items()}
        self._move_on(state, rounds_at(done), failures)

    def _move_on(self, state: _State, rounds: int, failures: Mapping[int, tuple[int, str]]) -> None:
        seats, aside = state.seats, state.aside
        if failures:
            seats = {k: seat for k, seat in seats.items() if k not in failures}
            causes = {
                self._names[k]: f"after {n:,} rows: {why}" for k, (n, why) in failures.items()
            }
            aside = {**aside, **causes}
        self._state = _State(seats, aside, state.mixer, state.steady, rounds)

    def _laid_out(self) -> MixRow | None:
        state, classes, row = self._state, self._front.classes, self._row
        if not (row and row.seats is state.seats and row.classes is classes):
            if not state.rounds or (classes.task == "binary" and len(classes.heads) > 1):
                return None
            steady = None
            if self._steady and state.steady:
                steady = Steady(self._steady, state.steady, self._steady_places, self._steady_shift)
            row = MixRow(state.seats, len(self._names), classes, self._mixer, state.mixer, steady)
            self._row = row
        return row if row.is_possible else None

    def _take_row(
        self, row: MixRow, given: tuple[Any, Any, float, Arrivals | None], out: Array
    ) -> bool:
        """`given` is as `MixRow.rehearse` takes it. `out` gets a score for each head."""
        state, journal, (*_, weight, arrivals) = self._state, self._front.journal, given
        with np.errstate(all="ignore"):
            if not row.rehearse(*given):
                return False
            if not weight:
                out[:] = row.mix(False, arrivals)
                return True
        mark = len(journal)
        journal.append(partial(self._finish_row, state, state.way_back(), row, arrivals, out))
        journal.mend(mark)
        return self._state is not state

    def _finish_row(
        self,
        state: _State,
        go_back: Callable[[], None],
        row: MixRow,
        arrivals: Arrivals | None,
        out: Array,
    ) -> None:
        if self._state is state and len(failures := row.teach_members(state.rounds)) < len(
            row.seats
        ):
            go_back()
            with np.errstate(all="ignore"):
                out[:] = row.mix(True, arrivals)
            self._move_on(
                state, state.rounds + 1, {k: (state.rounds, why) for k, why in failures.items()}
            )

    def _one_by_one(
        self,
        rows: Rows,
        heads: Sequence[Head],
        scores: Array,
        arrivals: Arrivals | None,
        targets: Targets | None = None,
    ) -> int:
        """As many of a few named rows as are ordinary."""
        count, views = rows.matrix.rows, [rows, *rows.views.values()]
        if count > _FEW_ROWS or not all(own.names and own.matrix.distinct for own in views):
            return 0
        weights, labels = [0.0] * count, list[Any]([None] * count)
        if targets:
            is_regression, y = self._front.classes.task == "regression", targets.y
            weights = targets.weights.tolist()
            labels = y.numbers.tolist() if is_regression else [y.distinct[k] for k in y.factors[0]]
        for i in range(count):
            if not (row := self._laid_out()):
                return i
            out = scores[:, i] if heads == row.classes.heads else np.empty(len(row.classes.heads))
            own = arrivals and arrivals.take(slice(i, i + 1))
            if not self._take_row(row, (partial(rows.named, i), labels[i], weights[i], own), out):
                return i
            if heads != row.classes.heads:
                scores[:, i] = out[row.lines_of(heads)]
        return count

    def shortcut(self) -> Callable[..., Any]:
        return self._shortcut

    def _shortcut(self, x: Any, y: Any, weight: Any, arrivals: Arrivals | None = None) -> Any:
        self._front.journal.mend()
        schema, classes, aside = self._front.schema, self._front.classes, self._state.aside
        if type(x) is not dict or not schema.named or schema.views or schema.reading.hash_bits:
            return None
        is_label = type(y) in LABEL_TYPES and (
            type(y) in NUMBER_TYPES if classes.task == "regression" else y in classes.labels
        )
        if not (
            (is_label or y is SCORE_ONLY)
            and type(weight) in NUMBER_TYPES
            and 0 <= weight < math.inf
        ):
            return None
        out = np.empty(len(classes.heads))
        try:
            cells = cells_of(x, schema.reading)[0]
            may_be_news = schema.reading.categorical or not schema.columns.keys() >= x.keys()
            if (weight and may_be_news and schema.news(cells)) or not (row := self._laid_out()):
                return None
            features, label = (
                schema.read_one(cells),
                y if y is SCORE_ONLY or classes.task != "regression" else float(y),
            )
        except (DataError, OverflowError):
            return None
        if arrivals:
            arrivals.add_heads(classes.heads, classes.heads)
        if not self._take_row(row, (lambda view: features, label, weight, arrivals), out):
            return None
        if self._state.aside is not aside:
            self._warn_of_members_aside(aside)
        return out[row.lines_of(classes.shown)] if classes.task == "multiclass" else out.item()

    def snapshot(self) -> Snapshot:
        state = self._state
        arrays = self._mixer.export(state.mixer)
        if self._steady and state.steady:
            arrays |= {f"steady/{k}": own for k, own in self._steady.export(state.steady).items()}
        members = {k: seat.learner.snapshot() for k, seat in state.seats.items()}
        return self._joined(range(len(self._names)), members, arrays)

    def steady(self, arguments: Mapping[str, Any]) -> tuple[Mapping[str, Any], Snapshot]:
        state, places = self._state, self._steady_places
        if state.seats.keys().isdisjoint(places):
            return arguments, self.snapshot()
        specs, members = {self._names[k]: arguments["mix"][self._names[k]] for k in places}, {}
        for k in (k for k in places if k in state.seats):
            name = self._names[k]
            specs[name], members[k] = state.seats[k].learner.steady(specs[name])
        arrays = (self._steady or self._mixer).export(state.steady or state.mixer)
        return {**arguments, "mix": specs}, self._joined(places, members, arrays)

    def _joined(
        self, places: Sequence[int], members: Mapping[int, Snapshot], arrays: dict[str, Any]
    ) -> Snapshot:
        """Of the members at some places, and their mixer's arrays."""
        headers = {}
        for place, k in enumerate(places):
            name = self._names[k]
            own = members.get(k) or Snapshot({"aside": self._state.aside[name]}, {})
            headers[name] = own.header
            arrays |= {f"member{place}/{key}": array for key, array in own.arrays.items()}
        return Snapshot({"rounds": self._state.rounds, "members": headers}, arrays)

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
        steady = self._steady.restored(grouped(groups["steady"])) if self._steady else None
        self._state = _State(seats, aside, self._mixer.restored(groups), steady, rounds)


LEARNERS[Mixture] = Mix
