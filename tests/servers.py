"""`omdkit serve` on loopback with real HTTP clients, for its tests and its benchmark."""

import asyncio
import http.client
import json
import os
import random
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
from omdkit_serve.calls import Call
from omdkit_serve.opening import open_folder
from omdkit_serve.origin import Origin

import omdkit


class Client:
    def __init__(self, port):
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)

    def ask(self, path, body=None, method=None, **headers):
        """The status and the answer. It is a POST if there is a body."""
        content = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        self.connection.request(
            method or ("GET" if body is None else "POST"), path, content, headers
        )
        answer = self.connection.getresponse()
        is_json = answer.headers["content-type"] == "application/json" and method != "HEAD"
        return answer.status, json.loads(answer.read()) if is_json else answer.read()

    def __call__(self, path, body=None, method=None, **headers):
        status, answer = self.ask(path, body, method, **headers)
        assert status == 200, answer
        return answer

    def model(self):
        return omdkit.loads(self("/model"))


class Server(subprocess.Popen):
    def __init__(self, folder, *flags, command=("-m", "omdkit", "serve"), env=(), **options):
        arguments = [sys.executable, *command, folder, "--port", 0, *flags]
        env = os.environ | dict(env)
        super().__init__(map(str, arguments), stderr=subprocess.PIPE, text=True, env=env, **options)
        self.said = ""
        while not (found := re.search(r"http://\S+:(\d+)", self.said)):
            line = self.stderr.readline()
            assert line, self.said
            self.said += line
        self.port = int(found[1])

    def __enter__(self):
        return Client(self.port)

    def __exit__(self, *details):
        self.kill()
        super().__exit__(*details)


def opened(path, keep_seconds=3600, most_bytes=1e9, **flags):
    """A folder's service, in this process."""
    history = asyncio.run(open_folder(path, Origin(**flags), keep_seconds, most_bytes))
    history.service.history = history
    return history.service


def outcomes(service, *requests):
    calls = [Call(route, rows, True) for route, rows in requests]
    found = dict(service.run(calls))
    return [getattr(found[call], "status", found[call]) for call in calls]


def examples(count, seed=0):
    """Ten number columns, and one of two labels."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 10)).round(4)
    y = np.where(X[:, 0] * X[:, 1] + X[:, 2] + 0.5 * rng.normal(size=count) > 0, "yes", "no")
    rows = [{f"x{j}": value for j, value in enumerate(x)} for x in X.tolist()]
    return [{"x": x, "y": label} for x, label in zip(rows, y.tolist(), strict=True)]


class _Caller:
    """Keeps its own books, and sends again whatever got no answer."""

    def __init__(self, name):
        self.name, self.rng, self.rows = name, random.Random(name), examples(500, name)
        self.unanswered, self.tickets, self.learned, self.sent = None, {}, [], 0

    def _next(self):
        count, route = (
            self.rng.choice([1, 1, 20]),
            self.rng.choice(["/predict", "/label", "/learn"]),
        )
        if route == "/label" and self.tickets:
            ids = self.rng.sample(list(self.tickets), min(count, len(self.tickets)))
            return route, [{"id": id, "y": self.rng.choice(["yes", "no"])} for id in ids]
        first, self.sent = self.sent, self.sent + count
        rows = [{"id": f"{self.name}-{k}", **self.rows[k % 500]} for k in range(first, self.sent)]
        if route == "/learn":
            return route, rows
        return "/predict", [{"id": row["id"], "x": row["x"]} for row in rows]

    def send(self, client):
        route, rows = self.unanswered = self.unanswered or self._next()
        answers = client(route, rows if len(rows) > 1 else rows[0])
        for row, answer in zip(rows, answers if len(rows) > 1 else [answers], strict=True):
            if route == "/predict":
                self.tickets[row["id"]] = row, answer
            else:
                self.tickets.pop(row["id"], None)
                self.learned.append({"id": row["id"], "y": row["y"]})
        self.unanswered = None

    def keep_sending(self, port):
        client = Client(port)
        try:
            while True:
                self.send(client)
        except (OSError, http.client.HTTPException):
            client.connection.close()


def kill_under_load(folder, kills, *flags):
    """Checks the books after each restart. Gives the labels learned and the tickets left.

    Of every four kills, one falls near a download, one near a rollback and one near a swap.
    """
    callers, rng = list(map(_Caller, range(6))), random.Random(0)
    change, given_up = None, 0
    for turn in range(kills + 1):
        with (server := Server(folder, *flags)) as client:
            has_changed = bool(change) and change.has_happened(client)
            for caller in callers:
                caller.send(client)
            labels = [label for caller in callers for label in caller.learned]
            undone = _send_again(labels, client)
            assert not undone or (has_changed and change.path == "/rollback")
            if has_changed and change.path == "/model":
                given_up = len(labels) - client("/status")["rounds"]
            counts = [len(labels) - given_up, sum(len(caller.tickets) for caller in callers)]
            assert [client("/status")[key] for key in ("rounds", "pending")] == counts
            if turn == kills:
                for caller in callers:
                    _check_tickets(caller, client)
                return len(labels), counts[1]
            change = _Change(client, turn % 4) if turn % 4 else None
            with ThreadPoolExecutor(len(callers) + 1) as pool:
                sending = [pool.submit(caller.keep_sending, server.port) for caller in callers]
                time.sleep(rng.uniform(0.05, 1.0))
                if change:
                    sending.append(pool.submit(change.send, client))
                    time.sleep(rng.uniform(0, 0.6))
                server.kill()
            for caller in sending:
                caller.result()
    raise AssertionError


class _Change:
    """A request about the model as it is while nothing else is sent."""

    def __init__(self, client, kind):
        self.number, self.is_answered = client("/snapshots", {})["snapshot"], False
        self.rounds = client("/status")["rounds"]
        self.path, self.body, self.method = [
            ("/model", None, "GET"),
            ("/rollback", {"snapshot": self.number}, "POST"),
            ("/model", client("/model"), "PUT"),
        ][kind - 1]

    def send(self, client):
        with suppress(OSError, http.client.HTTPException):
            client(self.path, self.body, self.method)
            self.is_answered = self.method != "GET"

    def has_happened(self, client):
        later = (
            snapshot for snapshot in client("/snapshots") if snapshot["snapshot"] > self.number
        )
        has_happened = any(snapshot["rounds"] == self.rounds for snapshot in later)
        assert has_happened or not self.is_answered
        return has_happened


def _send_again(labels, client):
    """Gives how many were not yet learned."""
    lists = (labels[start : start + 5000] for start in range(0, len(labels), 5000))
    return sum(not answer["repeat"] for some in lists for answer in client("/label", some))


def _check_tickets(caller, client):
    rows, answers = zip(*caller.tickets.values(), strict=True) if caller.tickets else ((), ())
    assert client("/predict", rows) == list(answers)
