"""`omdkit serve` on loopback with real HTTP clients, for its tests and its benchmark."""

import http.client
import json
import os
import random
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import omdkit


class Client:
    def __init__(self, port):
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)

    def ask(self, path, body=None, **headers):
        """The status and the answer. It is a POST if there is a body."""
        content = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        self.connection.request("GET" if body is None else "POST", path, content, headers)
        answer = self.connection.getresponse()
        is_json = answer.headers["content-type"] == "application/json"
        return answer.status, json.loads(answer.read()) if is_json else answer.read()

    def __call__(self, path, body=None, **headers):
        status, answer = self.ask(path, body, **headers)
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
    """Checks the books after each restart. Gives the labels learned and the tickets left."""
    callers, rng = list(map(_Caller, range(6))), random.Random(0)
    for turn in range(kills + 1):
        with (server := Server(folder, *flags)) as client:
            assert client("/status")["rounds"] >= sum(len(own.learned) for own in callers)
            for own in callers:
                own.send(client)
            counts = [sum(len(getattr(c, key)) for c in callers) for key in ("learned", "tickets")]
            assert [client("/status")[key] for key in ("rounds", "pending")] == counts
            if turn == kills:
                for own in callers:
                    _check_books(own, client)
                return counts
            with ThreadPoolExecutor(len(callers)) as pool:
                sending = [pool.submit(own.keep_sending, server.port) for own in callers]
                wait = rng.uniform(0.05, 1.2)
                if turn % 4 == 3:  # a download takes a snapshot, so some kills fall in one
                    time.sleep(wait)
                    client.connection.request("GET", "/model")
                    wait = rng.uniform(0, 0.08)
                time.sleep(wait)
                server.kill()
            for own in sending:
                own.result()
    raise AssertionError


def _check_books(caller, client):
    for start in range(0, len(caller.learned), 5000):
        assert all(own["repeat"] for own in client("/label", caller.learned[start : start + 5000]))
    rows, answers = zip(*caller.tickets.values(), strict=True) if caller.tickets else ((), ())
    assert client("/predict", rows) == list(answers)
