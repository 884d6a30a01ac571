"""Snapshots, rollbacks, new models, and guesses that can be undone."""

import asyncio
import json
import shutil
import signal
from contextlib import closing
from pathlib import Path

import pytest
from omdkit_serve import limits
from omdkit_serve.snapshots import Snapshot, thinned
from servers import Server, examples, opened, outcomes
from support import state_of

import omdkit
from omdkit.errors import FileError, SpecError

ROWS = [row | {"id": k} for k, row in enumerate(examples(300))]


def asked(rows):
    return [{"id": row["id"], "x": row["x"]} for row in rows]


def labels(rows, is_wrong=False):
    other = {"yes": "no", "no": "yes"}
    return [{"id": row["id"], "y": other[row["y"]] if is_wrong else row["y"]} for row in rows]


def learned(rows):
    model = omdkit.preset("auto")
    model.learn([row["x"] for row in rows], [row["y"] for row in rows])
    return model


def repeats(answers):
    return {answer["repeat"] for answer in answers}


@pytest.mark.full
def test_wrong_labels_are_rolled_back_and_corrected(tmp_path):
    with Server(tmp_path, "--preset", "auto") as client:
        client("/learn", ROWS[:100])
        good = client("/snapshots", {})["snapshot"]
        client("/predict", asked(ROWS[100:250]))
        client("/label", labels(ROWS[100:200], is_wrong=True))
        client("/learn", [row | {"y": "no"} for row in ROWS[250:]])
        assert client.ask("/rollback", {"snapshot": 99})[0] == 404
        assert client.ask("/rollback", {"snapshot": "0"})[0] == 422
        assert client("/rollback", {"snapshot": good})["rounds"] == 100
    with (server := Server(tmp_path, "--preset", "auto")) as client:
        assert state_of(client.model()) == state_of(learned(ROWS[:100]))
        assert client("/status")["pending"] == 200
        assert repeats(client("/label", labels(ROWS[:100]))) == {True}
        assert repeats(client("/label", labels(ROWS[100:]))) == {False}
        assert state_of(client.model()) == state_of(learned(ROWS))

        # The rollback itself can be undone, and then the wrong labels are the learned ones.
        (spoilt,) = (
            snapshot["snapshot"] for snapshot in client("/snapshots") if snapshot["rounds"] == 250
        )
        client("/rollback", {"snapshot": spoilt})
        assert repeats(client("/label", labels(ROWS[100:200], is_wrong=True))) == {True}
        assert [client("/status")[key] for key in ("rounds", "pending")] == [250, 50]
        client("/label", labels(ROWS[200:250]))
        server.send_signal(signal.SIGHUP)
        assert (server.wait(60), server.stderr.read()) == (0, "")
    with closing((service := opened(tmp_path)).folder):
        assert service.folder.snapshots[-1].number == service.folder.last


@pytest.mark.full
def test_a_new_model_takes_over_the_waiting_tickets(tmp_path):
    new, folder = learned(ROWS[:50]), tmp_path / "folder"
    new.save(path := tmp_path / "new.omd")
    new.frozen().save(tmp_path / "frozen.omd")
    with Server(folder) as client:
        client("/learn", ROWS[200:])
        client("/predict", asked(ROWS[50:100]))
        for bad in b"", path.read_bytes()[:999], (tmp_path / "frozen.omd").read_bytes():
            status, answer = client.ask("/model", bad, "PUT")
            assert (status, str(folder) in answer["detail"]) == (422, False)
        assert client("/model", path.read_bytes(), "PUT")["rounds"] == 50
        assert not list(folder.glob(".*"))
        client.connection.putrequest("PUT", "/model")
        client.connection.putheader("Content-Length", limits.MODEL_BYTES + 1)
        client.connection.endheaders()
        assert client.connection.getresponse().status == 413
    with Server(folder) as client:
        client("/label", labels(ROWS[50:100]))
        assert repeats(client("/learn", ROWS[200:])) == {True}
        assert state_of(client.model()) == state_of(learned(ROWS[:100]))


def test_the_same_from_the_command_line(cli):
    with closing((service := opened(Path("folder"), preset="auto")).folder):
        outcomes(service, ("learn", ROWS[:30]))
        assert "another server" in cli("snapshots", "folder", code=2).err
    learned(ROWS[:7]).save("new.omd")
    for flags, rounds in [
        (["--take"], [0, 30]),
        (["--model", "new.omd"], [0, 30, 7]),
        (["--rollback", 1], [0, 30, 7, 30]),
    ]:
        assert [
            snapshot["rounds"] for snapshot in cli("snapshots", "folder", *flags, "--json").json
        ] == rounds
    assert "log_loss" in cli("snapshots", "folder").out
    assert "no snapshot has" in cli("snapshots", "folder", "--rollback", 9, code=2).err
    assert "no server's folder" in cli("snapshots", ".", code=2).err


@pytest.mark.parametrize("room", [1e9, 12])
def test_snapshots_thin_out_with_age_and_stay_in_their_room(room):
    kept = []
    for k in range(3000):
        new = Snapshot(k, str(k), 1e9 + 60 * k, k, k in (0, 1500), 1, {})
        kept = thinned([*kept, new], new.time, room, -1)
    ages = [2999 - snapshot.number for snapshot in kept]
    assert len(kept) <= min(room, 40)
    assert {0, 1499, 2999} <= set(ages)
    assert all(any(age <= kept_age < 6 * age for kept_age in ages) for age in (3, 10, 30, 100, 300))


def test_a_replaced_file_to_resume_or_a_lost_log_is_refused(tmp_path):
    folder, path = tmp_path / "folder", str(tmp_path / "m.omd")
    learned(ROWS[:9]).save(path)
    with closing((service := opened(folder, resume=path)).folder):
        outcomes(service, ("learn", ROWS[9:20]))
        asyncio.run(service.history.snapshot())
        shutil.copytree(folder, tmp_path / "copy", ignore=shutil.ignore_patterns("*-wal"))
    with pytest.raises(FileError, match="newer than its database"):
        opened(tmp_path / "copy")
    learned(ROWS[:30]).save(path)
    with pytest.raises(SpecError, match=r"from another .*PUT /model"):
        opened(folder, resume=path)


def one_by_one(service, *ys):
    found = [outcomes(service, ("learn", [{"x": {"a": k}, "y": y}]))[0] for k, y in enumerate(ys)]
    return [200 if isinstance(outcome, list) else outcome for outcome in found]


@pytest.mark.parametrize(
    ("ys", "statuses", "task"),
    [
        ([20, "20.5", 0.5], [422, 422, 200], "regression"),
        ([0, 1, 0, 2.5], [200] * 4, "regression"),
        (["cat", "dog", "cat", "bird"], [200] * 4, "multiclass"),
        (["frad", "fine", "fraud", 1.5], [200, 200, 422, 422], "binary"),
        (["a", "b", "c", 1, "1"], [200, 200, 200, 200, 422], "multiclass"),
    ],
)
def test_a_task_is_never_guessed_wrongly_for_good(tmp_path, ys, statuses, task):
    with closing((service := opened(tmp_path, preset="auto")).folder):
        outcomes(service, ("predict", [{"id": "early", "x": {"a": 9}}]))
        assert (one_by_one(service, *ys), service.served.task) == (statuses, task)
        taken = [(k, y) for k, y in enumerate(ys) if statuses[k] == 200]
        assert outcomes(service, ("label", [{"id": "early", "y": taken[0][1]}])) != [422]
    wanted = omdkit.preset("auto", task=task)
    for a, y in *taken, (9, taken[0][1]):
        wanted.learn_one({"a": a}, y)
    with closing((service := opened(tmp_path)).folder):
        assert state_of(service.served.model) == state_of(wanted)


def test_a_task_that_is_stated_later_keeps_what_was_learned(tmp_path):
    with closing((service := opened(tmp_path, preset="auto")).folder):
        assert one_by_one(service, 0, 1, 0, 3) == [200, 200, 200, 422]
        asyncio.run(service.history.snapshot())
    for flags in {"task": "regression"}, {"preset": "auto"}:
        with closing((service := opened(tmp_path, **flags)).folder):
            assert (service.served.task, service.served.model.rounds) == ("regression", 3)


def test_a_refused_list_does_not_touch_the_model(tmp_path, monkeypatch):
    spec = tmp_path / "spec.yaml"
    spec.write_text(json.dumps({"preset": "auto", "loss": "poisson"}))
    with closing((service := opened(tmp_path / "folder", spec=str(spec))).folder):
        monkeypatch.delattr(type(service), "_go_back")
        good = {"x": {"t": "a"}, "y": 1}
        flaws = {"y": "typo"}, {"y": -1}, {"y": 1e200}, {"x": {"t": "a b " * 600_000}}
        for flaw in flaws:
            assert outcomes(service, ("learn", [good, good | flaw])) == [422]
        assert service.served.model.rounds == 0
