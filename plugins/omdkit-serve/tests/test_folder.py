"""What survives: kills, a full disk, and time."""

import ast
import asyncio
import importlib
import json
import random
import resource
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import omdkit_serve
import pytest
from omdkit_serve import history as history_module
from servers import Server, examples, kill_under_load, opened, outcomes
from support import few_of, state_of

import omdkit


@pytest.mark.parametrize("preset", few_of(["auto", "live"], "auto".__eq__))
def test_requests_that_come_together_are_each_whole_and_replay_to_the_bit(tmp_path, preset):
    rng, rows, service = (
        random.Random(0),
        examples(100),
        opened(tmp_path, preset=preset, task="binary"),
    )
    learned, issued = {"first", "second"}, set()
    outcomes(
        service,
        (
            "learn",
            [{"id": id, "x": {}, "y": y} for id, y in zip(learned, ("no", "yes"), strict=True)],
        ),
    )

    def request():
        route, body = rng.choice(["predict", "label", "learn"]), []
        for _ in range(rng.choice([1, 1, 3])):
            k = rng.randrange(100)
            k = int(rng.choice(sorted(issued))) if route == "label" and issued else k
            flaw = rng.choice([{"y": "third"}, {"x": {"x0": np.inf}}]) if rng.random() < 0.1 else {}
            row = {"id": str(k), **rows[k], **flaw}
            row.pop({"predict": "y", "label": "x"}.get(route), None)
            body.append(row)
        return route, body

    statuses = set()
    for _ in range(12):
        requests = [request() for _ in range(8)]
        for (route, body), outcome in zip(requests, outcomes(service, *requests), strict=True):
            if isinstance(outcome, list):
                (issued if route == "predict" else learned).update(row["id"] for row in body)
            statuses.add(200 if isinstance(outcome, list) else outcome)
        assert service.served.model.rounds == len(learned)
        assert service.pending == len(issued - learned)
    assert {200, 409, 422} <= statuses <= {200, 404, 409, 422}
    service.folder.close()
    with closing((again := opened(tmp_path)).folder):
        assert state_of(again.served.model) == state_of(service.served.model)
        assert (again.served.losses.recent(), again.pending) == (
            service.served.losses.recent(),
            service.pending,
        )


@pytest.mark.full
def test_a_full_disk_gives_503_and_loses_nothing(tmp_path):
    rows, model = examples(3000), omdkit.preset("auto", missing="absent")
    with (server := Server(tmp_path, "--preset", "auto")) as client:
        client("/predict", {"id": "early", "x": rows[0]["x"]})
        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (200_000, resource.RLIM_INFINITY))
        done = 0
        while (status := client.ask("/learn", rows[done : done + 100])[0]) == 200:
            done += 100
        assert (status, client("/status")["rounds"]) == (503, done)
        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        label = {"id": "early", "y": "yes"}
        for path, body in ("/label", label), ("/model", None), ("/health", None):
            assert client.ask(path, body)[0] == 503
        model.learn([row["x"] for row in rows[:done]], [row["y"] for row in rows[:done]])
        assert client("/predict", {"x": rows[0]["x"]})["score"] == model.decision_one(rows[0]["x"])
        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        while client.ask("/health")[0] != 200:
            time.sleep(0.1)
        assert not client("/label", label)["repeat"]
    model.learn_one(rows[0]["x"], "yes")
    with Server(tmp_path) as client:
        assert done
        assert state_of(client.model()) == state_of(model)


@pytest.mark.full
def test_ids_expire_and_the_folder_stays_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(history_module, "REPLAY_SECONDS", 0)
    monkeypatch.setattr(history_module, "SNAPSHOT_COST", 0)
    service, rows, sizes, now = opened(tmp_path, 150), examples(200), [], [0.0]
    monkeypatch.setattr(time, "time", lambda: now[0])
    for turn in range(20):
        now[0] += 100
        asked = [{"id": f"{turn}-{k}", "x": row["x"]} for k, row in enumerate(rows)]
        outcomes(service, ("predict", asked), ("learn", rows))
        asyncio.run(service.history.keep_house())
        sizes.append(service.folder.bytes_used)
    assert (service.pending, service.expired) == (400, 18 * 200)
    assert max(sizes[15:]) < 1.25 * sizes[12]
    assert len(list(tmp_path.glob("*.omd"))) == len(service.folder.snapshots) < 16
    labels = (("label", [{"id": f"{turn}-0", "y": "no"}]) for turn in (17, 18))
    assert outcomes(service, *labels) == [404, [{"id": "18-0", "repeat": False}]]
    service.folder.close()
    with closing((service := opened(tmp_path, 150, most_bytes=1000)).folder):
        service.keep_house()
        new, old = ("predict", [{"id": "new", "x": {}}]), ("label", [{"id": "19-0", "y": "no"}])
        assert outcomes(service, new, old) == [503, [{"id": "19-0", "repeat": False}]]


@pytest.mark.full
def test_what_cannot_be_served_is_refused(cli, tmp_path):
    def refusal(*flags):
        return cli("serve", *flags, code=2).err

    with (server := Server("folder", "--preset", "auto")) as client:
        client("/learn", examples(5))
        assert "another server is using it" in refusal("folder")
        assert "Address already in use" in refusal("other", "--port", server.port)
    assert "made with other flags" in refusal("folder", "--preset", "arow")
    (positional := omdkit.preset("auto")).learn(np.eye(2), [0, 1])
    positional.save("positional.omd")
    positional.frozen().save("frozen.omd")
    assert "rows come as JSON objects" in refusal("new", "--resume", "positional.omd")
    assert "frozen" in refusal("new", "--resume", "frozen.omd")
    with closing(sqlite3.connect("folder/omdkit.sqlite")) as db:
        db.execute("PRAGMA user_version = 3")
    assert "it has format 3" in refusal("folder")
    Path("folder/omdkit.sqlite").write_text("damaged" * 100)
    assert "not a database" in refusal("folder")
    Path("folder/omdkit.sqlite").unlink()
    assert "no omdkit.sqlite" in refusal("folder")


def test_it_starts_from_a_model_of_the_command_line_only_once(cli, tmp_path):
    Path("rows.csv").write_text("a,y\n1,1\n-1,0\n2,1\n")
    cli("train", "rows.csv", "--save", "m.omd")
    for rounds in 4, 5:
        with closing((service := opened(tmp_path / "folder", resume="m.omd")).folder):
            rows = [{"x": {"a": 3}}]
            (answer,), _ = outcomes(service, ("predict", rows), ("learn", [rows[0] | {"y": 1}]))
            assert (answer["prediction"], list(answer["probabilities"])) == (1, ["0", "1"])
            assert service.served.model.rounds == rounds


def test_a_folder_of_format_1_opens(tmp_path):
    """It was left by a kill, with a snapshot, later lessons and tickets."""
    shutil.copytree(Path(__file__).with_name("format1"), tmp_path / "folder")
    rows, model = examples(60), omdkit.load(next(tmp_path.glob("*/*.omd")))
    with closing(sqlite3.connect(tmp_path / "folder" / "omdkit.sqlite")) as database:
        stored = database.execute("SELECT ticket FROM ids WHERE ticket IS NOT NULL ORDER BY id")
        tickets = [json.loads(ticket) for (ticket,) in stored]
        (last,) = database.execute("SELECT lesson FROM lessons WHERE number = 3").fetchone()
    later = rows[model.rounds : 49]
    model.learn([row["x"] for row in later], [row["y"] for row in later])
    model.redeem(json.loads(last)[0]["ticket"], rows[49]["y"])
    with closing((service := opened(tmp_path / "folder", keep_seconds=np.inf)).folder):
        assert (service.served.model.rounds, service.pending) == (50, 10)
        outcomes(service, ("label", [{"id": k, "y": rows[k]["y"]} for k in range(50, 60)]))
    model.redeem_many(tickets, [row["y"] for row in rows[50:]])
    X = [row["x"] for row in rows]
    np.testing.assert_allclose(
        service.served.model.decision_function(X), model.decision_function(X)
    )


def test_a_folder_of_format_1_with_a_live_regression_opens(tmp_path):
    """It holds 120 rows of 40 − 3·price + 5·shop and noise, and the tickets of ten more."""
    shutil.copytree(Path(__file__).with_name("format1-live"), tmp_path / "folder")
    with closing((service := opened(tmp_path / "folder", keep_seconds=np.inf)).folder):
        assert (service.served.model.rounds, service.pending) == (120, 10)
        row = {"price": 5.0, "age": 50, "order": 60, "day": "2024-01-08", "shop": "B"}
        assert service.served.model.predict_one(row) == pytest.approx(30, abs=1.5)
        outcomes(service, ("label", [{"id": str(k), "y": 30.0} for k in range(120, 130)]))
        assert (service.served.model.rounds, service.pending) == (130, 0)


def test_rows_scored_before_any_label_are_left_out_of_the_recent_loss(tmp_path):
    with closing((service := opened(tmp_path / "folder", task="regression")).folder):
        rows = [{"x": {"a": k % 3}, "y": 1000.0 + k % 3} for k in range(30)]
        outcomes(service, ("predict", [{"id": "early", "x": rows[0]["x"]}]))
        outcomes(service, ("learn", rows), ("label", [{"id": "early", "y": 1000.0}]))
        assert service.served.losses.recent()["rmse"] < 1


def test_it_uses_the_public_api_alone():
    for path in Path(omdkit_serve.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "omdkit":
                assert node.module in ("omdkit.errors", "omdkit.plugin")
                assert {alias.name for alias in node.names} <= {
                    *importlib.import_module(node.module).__all__
                }
            elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "omdkit":
                assert node.attr in omdkit.__all__


@pytest.mark.full
def test_kills_under_load(tmp_path):
    assert min(kill_under_load(tmp_path, 8, "--preset", "live")) > 0
