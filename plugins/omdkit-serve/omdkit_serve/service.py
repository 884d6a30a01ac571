"""Takes the requests that are waiting through the model together, and then through one commit.

Learning comes first, so the log holds only what the model took. If the commit then fails, the model
goes back to what the folder holds.
"""

import logging
import math
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import omdkit
from omdkit.errors import DataError, RowError
from omdkit_serve import limits
from omdkit_serve.folder import Folder, Known
from omdkit_serve.limits import Refusal
from omdkit_serve.orders import Order
from omdkit_serve.served import Lesson, Served

log = logging.getLogger("omdkit_serve")

REPLAY_SECONDS, SNAPSHOT_COST = 5.0, 20
"""A snapshot is due after so much learning, or so many times what the last one took if longer."""
_RETRY_SECONDS = 10.0
DISK_ERRORS = sqlite3.OperationalError, OSError


class Service:
    def __init__(self, folder: Folder, keep_seconds: float, most_bytes: float) -> None:
        self.folder, self._keep_seconds, self._most_bytes = folder, keep_seconds, most_bytes
        self._fallback: tuple[Served, int] | None = None
        """A model and its last lesson, so that going back again does not replay the whole log."""
        self._unsaved: list[Lesson] = []
        self._learning = self._saving = 0.0
        self._next_try = -math.inf
        self.pending, self.expired = folder.pending(), 0
        self.trouble: str | None = None
        """Why the last write failed, until one succeeds."""
        self._is_full = self._is_ahead = False
        self.served = self._replayed()

    def _replayed(self) -> Served:
        facts, began = self.folder.facts, time.perf_counter()
        if self._fallback:
            served, after = self._fallback[0].copy(), self._fallback[1]
        else:
            model, after = omdkit.load(self.folder.snapshot), facts["snapshot"]
            served = Served(model, facts["recent"], facts["open_preset"])
        for lesson in self.folder.lessons(after):
            served.learn(lesson)
        self._learning = max(self._learning, time.perf_counter() - began)
        return served

    def _go_back(self) -> None:
        """To the folder's model, and the lessons that are about to be committed."""
        self._is_ahead = True
        self.served = self._replayed()
        self._fallback = self.served.copy(), self.folder.last
        for lesson in self._unsaved:
            self.served.learn(lesson)
        self._is_ahead = False

    def run(self, orders: Sequence[Order]) -> Iterator[tuple[Order, Any]]:
        """Each order with its reply or its failure, once that is durable."""
        while orders:
            group, later, named, rows = [], [], set[str](), 0
            for order in orders:  # those that share an id take turns
                if rows < limits.ROWS and named.isdisjoint(order.named):
                    group.append(order)
                    rows += len(order.rows)
                else:
                    later.append(order)
                named |= order.named
            try:
                known = self._run_group(group)
            except Exception as error:
                log.exception("a group of requests failed")
                self._is_ahead, known = True, {}
                for order in group:
                    order.failure = error
            yield from ((order, order.failure or order.reply(known)) for order in group)
            orders = later

    def _run_group(self, orders: list[Order]) -> dict[str, Known]:
        self._unsaved = []
        if self._is_ahead:
            self._go_back()
        known = self.folder.find({id for order in orders for id in order.named})
        for order in orders:
            try:
                order.plan(known)
                if self._is_full and not known.keys() >= order.named:
                    raise Refusal(503, "the ids that are kept have reached --max-gb")
            except Refusal as refusal:
                order.failure = refusal
        for route in "predict", "label", "learn":
            act = self._predict if route == "predict" else self._learn
            self._each(act, [o for o in orders if o.route == route and o.todo and not o.failure])
        writers = [o for o in orders if not o.failure and (o.changes or (o.todo and not o.answers))]
        if writers:
            self._commit(writers, known)
        return known

    def _each(self, act: Callable[[list[Order]], list[Order]], orders: list[Order]) -> None:
        """`act` gives the orders that are left. An error that names no row is traced by halves."""
        while orders:
            try:
                orders = act(orders)
            except DataError as error:
                self._go_back()
                if len(orders) == 1:
                    orders[0].failure = Refusal(422, str(error))
                    return
                self._each(act, orders[: len(orders) // 2])
                orders = orders[len(orders) // 2 :]

    def _predict(self, orders: list[Order]) -> list[Order]:
        places = [(order, k) for order in orders for k in order.todo]
        try:
            rows = [order.todo[k]["x"] for order, k in places]
            made = self.served.predict(rows, any(order.changes for order in orders))
        except RowError as error:
            order, k = places[error.row]
            order.failure = order.refusal(422, error.cause, k)
            return [own for own in orders if own is not order]
        for (order, k), answer, ticket in zip(places, *made, strict=True):
            order.take_prediction(k, answer, ticket)
        return []

    def _learn(self, orders: list[Order]) -> list[Order]:
        places = [(order, k) for order in orders for k in order.todo]
        lesson, left = [order.todo[k] for order, k in places], []
        was_task_open, began = self.served.is_task_open, time.perf_counter()
        try:
            self.served.learn(lesson)
        except RowError as error:
            order, k = places[error.row]
            order.failure = order.refusal(422, error.cause, k)
            if was_task_open or k != next(iter(order.todo)):
                self._go_back()
                return [own for own in orders if own is not order]
            lesson, left = lesson[: error.row], orders[orders.index(order) + 1 :]
        self._learning += time.perf_counter() - began
        if lesson:
            self._unsaved.append(lesson)
        return left

    def _commit(self, orders: list[Order], known: dict[str, Known]) -> None:
        changes = {id: own for order in orders for id, own in order.changes.items()}
        lessons, self._unsaved = self._unsaved, []
        try:
            self.folder.commit(lessons, changes, time.time())
        except DISK_ERRORS as error:
            for order in orders:
                order.failure = self._refusal(error)
            if lessons:
                self._go_back()
            return
        self.trouble = None
        self.pending += sum(bool(own.ticket) for own in changes.values())
        self.pending -= sum(bool(known[id].ticket) for id in changes.keys() & known.keys())

    def _refusal(self, error: Exception) -> Refusal:
        if not self.trouble:
            log.error("cannot write to %s: %s", self.folder.path, error)
        cause = getattr(error.__cause__, "strerror", None) or error
        self.trouble = f"the server cannot write to its disk: {cause}"
        return Refusal(503, self.trouble)

    def snapshot(self) -> None:
        """Unless the last one is current."""
        if self.folder.facts["snapshot"] == self.folder.last:
            return
        if self._is_ahead:
            self._unsaved = []
            self._go_back()
        began = time.perf_counter()
        try:
            self.folder.save(self.served.model, recent=list(self.served.recent))
        except DISK_ERRORS as error:
            self._next_try = time.monotonic() + _RETRY_SECONDS
            raise self._refusal(error) from None
        finally:
            self.folder.tidy()
        self._learning, self._saving, self._fallback = 0.0, time.perf_counter() - began, None

    def keep_house(self) -> None:
        """To be called every second or so."""
        try:
            count = self.folder.expire(time.time() - self._keep_seconds)
            self.pending, self.expired = self.pending - count, self.expired + count
            self._is_full = self.folder.bytes_used > self._most_bytes
            is_due = self._learning > max(REPLAY_SECONDS, SNAPSHOT_COST * self._saving)
            if (is_due or self.folder.has_long_log) and time.monotonic() > self._next_try:
                self.snapshot()
            elif self.trouble:  # a load balancer sends nothing more until /health is well again
                self.folder.probe()
                self.trouble = None
        except DISK_ERRORS as error:
            self._refusal(error)
        except Refusal:
            pass
