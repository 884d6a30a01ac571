"""What each route answers, against the library's own model."""

import json
import math
import socket

import numpy as np
import pytest
from omdkit_serve import limits
from prometheus_client.parser import text_string_to_metric_families
from servers import Client, Server, examples
from support import state_of

import omdkit


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("served"), "--task", "binary") as client:
        client("/learn", examples(20))
        yield client


def labelled(task, count):
    rows = examples(count)
    for row in rows:
        x = row["x"]
        several = "abc"[(x["x0"] > 0) + (x["x1"] > 0)]
        row["y"] = {"binary": row["y"], "multiclass": several, "regression": x["x0"] + 0.1}[task]
        x |= {"city": "Oslo" if x["x2"] > 0 else None, "x3": "NA" if x["x4"] > 1.5 else x["x3"]}
    return rows


@pytest.mark.full
@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_it_is_the_librarys_model_through_kills_and_stops(tmp_path, task):
    rows, model = labelled(task, 160), omdkit.preset("live", task=task, missing="absent")
    X, y, tickets, made = [row["x"] for row in rows], [row["y"] for row in rows], {}, {}
    with Server(tmp_path, "--preset", "live") as client:  # the first labels show the task
        assert client("/learn", rows[:100]) == [{"repeat": False}] * 100
        scores = model.learn(X[:100], y[:100])
        asked = [{"id": k, "x": X[k]} for k in range(100, 160)]
        for answer in [client("/predict", asked[0]), *client("/predict", asked[1:])]:
            tickets[k], made[k] = model.issue(X[k := answer["id"]]), answer
            score = list(answer["score"].values()) if task == "multiclass" else answer["score"]
            assert (answer["prediction"], score) == (tickets[k].prediction, tickets[k]["score"])
            if task != "regression":
                wanted = dict(zip(model.classes, model.predict_proba_one(X[k]), strict=True))
                assert answer["probabilities"] == pytest.approx(wanted)
        client("/label", [{"id": k, "y": y[k]} for k in range(159, 130, -1)])
        status = client("/status") | {"columns": {}}  # those start afresh
    with (server := Server(tmp_path, "--preset", "live")) as client:
        assert client("/status") == status
        for k in range(130, 109, -1):
            client("/label", {"id": k, "y": y[k]})
        status = client("/status")
        server.terminate()
        assert server.wait(60) == 0
    for k in range(159, 109, -1):
        model.redeem(tickets[k], y[k])
    with Server(tmp_path) as client:
        assert client("/status") == status
        assert state_of(client.model()) == state_of(model)
        assert client("/predict", asked) == list(made.values())
    assert (status["rounds"], status["pending"], status["task"]) == (150, 10, task)
    scores = np.concatenate([scores, [tickets[k].score for k in range(110, 160)]])
    truth = np.array(y[:100] + y[110:])
    if task == "regression":
        assert status["metrics"]["rmse"] == pytest.approx(
            np.sqrt(np.mean((scores - truth)[1:] ** 2))
        )
    elif task == "binary":
        margins = np.where(truth == "yes", scores, -scores)
        assert status["metrics"]["log_loss"] == pytest.approx(np.logaddexp(0, -margins).mean())


def test_retries_are_harmless_and_conflicts_are_told(client):
    rounds, x = client("/status")["rounds"], {"x0": 1.0, "x1": 2}
    first = client("/predict", {"id": "a'; --\0", "x": x})
    again = {"id": first["id"], "x": {"x1": 2.0, "x0": 1}}
    label, example = {"id": first["id"], "y": "no"}, {"id": "b", "x": x, "y": "yes"}
    assert [answer["repeat"] for answer in client("/label", [label, label])] == [False, True]
    assert [client("/learn", example)["repeat"] for _ in range(2)] == [False, True]
    assert client("/learn", again | label)["repeat"]
    assert client("/predict", again) == first
    for path, body, status in [
        ("/predict", again | {"x": {}}, 409),
        ("/label", label | {"y": "yes"}, 409),
        ("/learn", example | {"x": {}}, 409),
        ("/label", {"id": "nobody", "y": "no"}, 404),
    ]:
        assert client.ask(path, body)[0] == status
    pending = client("/status")["pending"]
    assert "id" not in client("/predict", {"x": x})
    assert [client("/status")[key] for key in ("rounds", "pending")] == [rounds + 2, pending]
    assert client("/learn", []) == []


GOOD = {"x": {"x0": 1.0, "new": 2.0}, "y": "yes"}
BAD = [
    ("/learn", GOOD | {"y": "maybe"}, 422, "third label"),
    ("/learn", GOOD | {"y": None}, 422, "a label is"),
    ("/learn", GOOD | {"x": {"x0": math.inf}}, 422, "'x0' is infinite"),
    ("/learn", GOOD | {"x": {"x0": 10**400}}, 422, "'x0' is infinite"),
    ("/learn", GOOD | {"x": {"a": {"b": [1]}}}, 422, "'a.b' is a list that holds 1"),
    ("/learn", GOOD | {"x": {"a": ["b"] * limits.CELLS}}, 422, "10,000 names"),
    ("/learn", GOOD | {"x": [1.0]}, 422, "x is an object"),
    ("/learn", GOOD | {"x": {"k" * 300: 1}}, 422, "256 characters"),
    ("/learn", GOOD | {"x": dict.fromkeys(map(str, range(limits.CELLS + 1)))}, 422, "10,000 names"),
    ("/learn", GOOD | {"weight": -1}, 422, "a weight is"),
    ("/learn", GOOD | {"id": 1.5}, 422, "an id is"),
    ("/learn", GOOD | {"ID": "a"}, 422, "'ID' is not one of"),
    ("/learn", {"x": {}}, 422, "'y' is missing"),
    ("/learn", "text", 422, "expected an object"),
    ("/predict", {"id": "c", "x": {"x0": -math.inf}}, 422, "'x0' is infinite"),
    ("/label", {"id": "waits", "y": "maybe"}, 422, "third label"),
    ("/label", {"id": "nobody", "y": "no"}, 404, "no ticket"),
]


def test_nested_rows_mean_what_they_do_in_python(client):
    x = {"user": {"age": 30, "tags": [" new ", "paid"]}}
    client("/predict", {"id": "n", "x": x})
    client("/label", {"id": "n", "y": "yes"})
    client("/learn", {"x": {"user": {"age": 70, "tags": []}}, "y": "no"})
    nested, flat = client(
        "/predict", [{"x": x}, {"x": {"user.age": 30, "user.tags": ["new", "paid"]}}]
    )
    assert nested == flat != client("/predict", {"x": {"user.age": 30}})


def test_a_bad_row_changes_nothing_alone_or_in_a_list(client):
    client("/predict", [{"id": id, "x": GOOD["x"]} for id in ("waits", "too")])
    sound = {"/learn": GOOD | {"id": "d"}, "/predict": {"id": "d", "x": {}}}
    before = state_of(client.model()), client("/status") | {"columns": 0}
    for path, row, status, cause in BAD:
        alone = client.ask(path, row)
        assert (alone[0], cause in alone[1]["detail"]) == (status, True), alone
        listed = client.ask(path, [sound.get(path, {"id": "too", "y": "no"}), row])
        assert listed == (status, alone[1] | {"row": 1})
    for body in b"", b"{", b"[" * 10**5, b'{"x": {"a": "\\ud800"}}', b'{"x": {"a": "\xff"}}':
        assert client.ask("/predict", body)[0] == 422
    assert client.ask("/predict", [{"x": {}}] * (limits.ROWS + 1))[0] == 413
    assert (state_of(client.model()), client("/status") | {"columns": 0}) == before
    assert not client("/learn", sound["/learn"])["repeat"]
    assert len(client("/predict", [{"x": GOOD["x"]}] * limits.ROWS)) == limits.ROWS


def test_a_long_body_is_refused_before_it_is_sent(client):
    with socket.create_connection(("127.0.0.1", client.connection.port), 20) as raw:
        raw.sendall(b"POST /learn HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % (limits.BODY_BYTES + 1))
        assert raw.recv(12) == b"HTTP/1.1 413"


def test_monitoring_and_the_openapi_page(client):
    client("/predict", {"x": GOOD["x"]})  # columns are watched only once the model has learned
    status, text = client("/status"), client("/metrics").decode()
    samples = [
        sample for family in text_string_to_metric_families(text) for sample in family.samples
    ]
    values = {(sample.name, *sample.labels.values()): sample.value for sample in samples}
    assert values["omdkit_rounds_total",] == status["rounds"]
    assert values["omdkit_recent_loss", "log_loss"] == status["metrics"]["log_loss"]
    assert values["omdkit_request_seconds_count", "learn", "200"] >= 1
    assert values["omdkit_long_run_loss", "log_loss"] == status["long_run"]["log_loss"]
    assert values["omdkit_constant_loss", "log_loss"] == status["constant"]["log_loss"]
    assert values["omdkit_column_share", "x0", "absent"] == status["columns"]["x0"]["absent"]
    assert values["omdkit_worse_of_late",] == 0
    assert client("/health") == {"ok": True}
    assert Client(client.connection.port).ask("/health", None, "HEAD")[0] == 200
    assert b"openapi.json" in client("/docs")
    described = json.dumps(client("/openapi.json")["paths"]["/label"])
    assert '"required": ["id", "y"]' in described


def test_a_web_page_cannot_reach_it(client):
    assert client.ask("/learn", GOOD, Origin="https://example.org")[0] == 403
    assert client.ask("/status", Host="example.org")[0] == 403
    assert client("/status", Origin="http://localhost:1", Host="localhost:1")


@pytest.mark.full
def test_a_token_guards_all_but_health_and_the_docs(tmp_path, cli, monkeypatch):
    monkeypatch.delenv("OMDKIT_SERVE_TOKEN", raising=False)
    assert "OMDKIT_SERVE_TOKEN" in cli("serve", "folder", "--host", "0.0.0.0", code=2).err
    with Server(tmp_path, env={"OMDKIT_SERVE_TOKEN": "sesame"}) as client:
        assert client.ask("/model", b"", "PUT")[0] == 401
        asked = dict.fromkeys(["/status", "/metrics", "/model", "/snapshots"]) | {"/learn": GOOD}
        for path, body in *asked.items(), ("/snapshots", {}), ("/rollback", {"snapshot": 0}):
            assert client.ask(path, body)[0] == 401
            assert client.ask(path, body, Authorization="Bearer sesamE")[0] == 401
            client(path, body, Authorization="Bearer sesame", Host="example.org")
        assert client("/health")
        assert client("/openapi.json")["components"]["securitySchemes"]
