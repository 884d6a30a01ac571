"""Takes the requests that are waiting through the model together, and then through one commit.

Learning comes first, so the log holds only what the model took. If the commit then fails, the model
goes back to what the folder holds. One thread at a time may use a service.
"""

import logging
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from omdkit.errors import DataError, RowError
from omdkit_serve import limits
from omdkit_serve.calls import Call
from omdkit_serve.choices import ServedBandit
from omdkit_serve.columns import ColumnWatch
from omdkit_serve.folder import Folder
from omdkit_serve.ids import Known
from omdkit_serve.limits import Refusal
from omdkit_serve.served import Batch, Served, UnreadableTicket
from omdkit_serve.timeouts import Timeouts

log = logging.getLogger("omdkit_serve")

DISK_ERRORS = sqlite3.DatabaseError, OSError
Learner: TypeAlias = Served | ServedBandit


class Service:
    def __init__(self, folder: Folder, served: Learner, keep_seconds: float) -> None:
        self.folder, self.served, self.keep_seconds = folder, served, keep_seconds
        self.timeouts: Timeouts | None = None
        """For a bandit."""
        self._unsaved: list[Batch] = []
        self.learning_seconds = 0.0
        """About what a replay of the log would take."""
        self.pending, self.expired, self.columns = folder.ids.pending(), 0, ColumnWatch()
        self.trouble: str | None = None
        """Why the last write failed, until one succeeds."""
        self._is_full = self._is_ahead = self._is_damaged = False

    def replay(self, after: int) -> None:
        began = time.perf_counter()
        for batch in self.folder.batches(after):
            self.served = self.served.learn(batch)
        self.learning_seconds = time.perf_counter() - began

    def _go_back(self) -> None:
        """To the folder's model, and the batches that are about to be committed."""
        self._is_ahead, current = True, self.folder.snapshots[-1]
        self.served = self.served.load(self.folder.path / current.file, self.folder.state(current))
        self.replay(current.number)
        for batch in self._unsaved:
            self.served = self.served.learn(batch)
        self._is_ahead = False

    def settle(self) -> None:
        """Leave the model with just what the folder holds."""
        self._unsaved = []
        if self._is_ahead:
            self._go_back()

    def replace(self, served: Learner) -> None:
        """With the folder's new current model."""
        self.served, self.learning_seconds, self._is_ahead = served, 0.0, False
        self.pending, self.columns = self.folder.ids.pending(), ColumnWatch()

    def run(self, calls: Sequence[Call]) -> Iterator[tuple[Call, Any]]:
        """Each call with its reply or its failure, once that is durable."""
        while calls:
            group, later, named, rows = [], [], set[str](), 0
            for call in calls:  # those that share an id take turns
                if rows < limits.ROWS and named.isdisjoint(call.named):
                    group.append(call)
                    rows += len(call.rows)
                else:
                    later.append(call)
                named |= call.named
            try:
                known = self._run_group(group)
            except Exception as error:
                log.exception("a group of requests failed")
                self._is_ahead, known = True, {}
                for call in group:
                    call.failure = self.refusal(error) if isinstance(error, DISK_ERRORS) else error
            yield from ((call, call.failure or call.reply(known)) for call in group)
            calls = later

    def _run_group(self, calls: list[Call]) -> dict[str, Known]:
        self.settle()
        known = self.folder.ids.find({id for call in calls for id in call.named})
        for call in calls:
            try:
                call.plan(known)
                if self._is_full and not known.keys() >= call.named:
                    raise Refusal(503, "the ids that are kept have reached --max-gb")
            except Refusal as refusal:
                call.failure = refusal
        arrived = (row for call in calls if call.route != "label" for row in call.todo.values())
        if isinstance(self.served, Served):
            self.columns.look_at(self.served.model, [row["x"] for row in arrived])
        for route in "predict", "label", "learn":
            act = self._predict if route == "predict" else self._learn
            self._each(act, [c for c in calls if c.route == route and c.todo and not c.failure])
        writers = [c for c in calls if not c.failure and (c.changes or (c.todo and not c.answers))]
        if writers:
            self._commit(writers, known)
        return known

    def _each(self, act: Callable[[list[Call]], list[Call]], calls: list[Call]) -> None:
        """`act` gives the calls that are left. An error that names no row is traced by halves."""
        while calls:
            try:
                calls = act(calls)
            except DataError as error:
                if self._is_ahead:
                    self._go_back()
                if len(calls) == 1:
                    calls[0].failure = Refusal(422, str(error))
                    return
                self._each(act, calls[: len(calls) // 2])
                calls = calls[len(calls) // 2 :]

    def _predict(self, calls: list[Call]) -> list[Call]:
        places = [(call, k) for call in calls for k in call.todo]
        try:
            rows = [call.todo[k] for call, k in places]
            made = self.served.answer(rows, any(call.changes for call in calls))
        except RowError as error:
            return _without_refused(calls, places, error)
        for (call, k), answer, ticket in zip(places, *made, strict=True):
            call.take_prediction(k, answer, ticket)
        return []

    def _learn(self, calls: list[Call]) -> list[Call]:
        places = [(call, k) for call in calls for k in call.todo]
        batch = [call.todo[k] for call, k in places]
        served, began = self.served, time.perf_counter()
        try:
            # A bad row changes nothing, but those before it in its list would be learned.
            served.check(batch, is_whole=len(places) > len(calls))
        except RowError as error:
            return _without_refused(calls, places, error)
        self._is_ahead, left = True, []
        try:
            self.served = served.learn(batch)
        except UnreadableTicket as error:
            batch, left = [], _without_refused(calls, places, error)
        except RowError as error:
            (call, k), left = places[error.row], _without_refused(calls, places, error)
            if served.is_task_open or k != next(iter(call.todo)):
                self._go_back()
                return left
            batch, left = batch[: error.row], calls[calls.index(call) + 1 :]
        self._is_ahead = False
        self.learning_seconds += time.perf_counter() - began
        if batch:
            self._unsaved.append(batch)
        return left

    def _commit(self, calls: list[Call], known: dict[str, Known]) -> None:
        changes = {id: change for call in calls for id, change in call.changes.items()}
        batches, self._unsaved = self._unsaved, []
        try:
            self.folder.commit(batches, changes, time.time())
        except DISK_ERRORS as error:
            for call in calls:
                call.failure = self.refusal(error)
            if batches:
                self._go_back()
            return
        self.trouble = self.trouble if self._is_damaged else None
        self.pending += sum(not change.y for change in changes.values())
        self.pending -= len(changes.keys() & known.keys())

    def refusal(self, error: Exception) -> Refusal:
        """For an error of the disk, which /health then tells of."""
        if not self.trouble:
            log.error("cannot use %s: %s", self.folder.path, error)
        if type(error) is sqlite3.DatabaseError:
            self.trouble, self._is_damaged = f"the server's database is damaged: {error}", True
        elif not self._is_damaged:
            cause = getattr(error.__cause__ or error, "strerror", None) or error
            self.trouble = f"the server cannot write to its disk: {cause}"
        return Refusal(503, str(self.trouble))

    def keep_house(self) -> bool:
        """To be called every second or so, and again at once if it gives True."""
        try:
            if self.timeouts and self.timeouts.give_defaults():
                return True
            count, has_more = self.folder.expire(time.time() - self.keep_seconds)
            self.pending, self.expired = self.pending - count, self.expired + count
            self._is_full = self.folder.bytes_used > self.folder.most_bytes
            if self.trouble and not self._is_damaged:
                self.folder.probe()  # a load balancer sends nothing more until /health is well
                self.trouble = None
        except DISK_ERRORS as error:
            self.refusal(error)
            return False
        return has_more


def _without_refused(
    calls: list[Call], places: list[tuple[Call, int]], error: RowError
) -> list[Call]:
    call, k = places[error.row]
    call.failure = call.refusal(422, error.cause, k)
    return [other for other in calls if other is not call]
