"""A served bandit."""

import json
import shutil
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import omdkit_bandit
import pytest
from omdkit_serve.timeouts import Timeouts
from servers import Server, opened, outcomes

import omdkit
from omdkit.errors import SpecError

ACTIONS = {"mail": {"cost": 1}, "call": {"cost": 5}}


def offer(k):
    return {"id": k, "x": {"age": 20.0 + k % 50}, "actions": ACTIONS}


def choose(service, *ids, actions=("a", "b")):
    rows = [{"id": id, "x": {"x": {}, "actions": list(actions)}} for id in ids]
    return outcomes(service, ("predict", rows))[0]


@pytest.fixture
def clock(monkeypatch):
    now = [time.time()]
    monkeypatch.setattr(time, "time", lambda: now[0])
    return now


def test_it_keeps_the_servers_promises_and_exports_a_log(tmp_path, cli):
    twin, rewards = omdkit_bandit.Bandit("auto", (0, 10)), []
    with Server("f", "--bandit", "--preset", "auto", "--rewards", 0, 10) as client:
        for k in range(40):
            answer, choice = (
                client("/choose", offer(k)),
                twin.choose(offer(k)["x"], ACTIONS, str(k)),
            )
            assert answer["probabilities"] == choice.probabilities
            assert (answer["id"], answer["action"]) == (k, choice.action)
            rewards.append({"id": k, "reward": 7.0 * (choice.action == "call")})
            if k != 30:
                client("/reward", rewards[-1])
                twin.reward(choice, rewards[-1]["reward"])
            if k == 19:
                snapshot = client("/snapshots", {})["snapshot"]
        for route, body, status in [
            ("/choose", offer(1) | {"actions": ["x"]}, 409),
            ("/choose", [offer(90), {"actions": []}], 422),
            ("/reward", {"id": 90, "reward": 1}, 404),
            ("/reward", {"id": 1, "reward": 3}, 409),
            ("/reward", {"id": 30, "reward": 11}, 422),
            ("/predict", {"x": {}}, 404),
        ]:
            assert client.ask(route, body)[0] == status
        assert client.ask("/choices", Host="example.org")[0] == 403
    with Server("f") as client:  # after a kill
        assert client("/choose", offer(39)) == answer
        assert client("/reward", rewards[0])["repeat"]
        assert [client("/status")[key] for key in ("rounds", "pending")] == [39, 1]
        Path("b").write_bytes(client("/model"))
        assert omdkit_bandit.load("b").estimates({}, ACTIONS) == twin.estimates({}, ACTIONS)
        assert len(client("/choices").splitlines()) == 30
        client("/reward", rewards[30])
        Path("log").write_bytes(client("/choices"))
        assert client("/rollback", {"snapshot": snapshot})["rounds"] == 20
        assert not client("/reward", {"id": 25, "reward": 1})["repeat"]
        assert client("/model", Path("b").read_bytes(), "PUT")["rounds"] == 39
        assert client.ask("/model", omdkit.preset("auto").dumps(), "PUT")[0] == 422
        assert len(client("/choose", {"actions": [1, 2]})["id"]) == 32
    logging = cli("bandit", "log", "--rewards", 0, 10, "--json").json[0]
    assert logging["doubly_robust"]["value"] == pytest.approx(
        np.mean([r["reward"] for r in rewards])
    )


def test_a_choice_with_no_reward_gets_the_default_once(tmp_path, clock):
    with closing((service := opened(tmp_path, bandit=True, preset="auto")).folder):
        choose(service, *range(600))
        outcomes(service, ("label", [{"id": 0, "y": 1.0}]))
    clock[0] += 1000  # which is no wait, since no reward could have been sent
    with closing((service := opened(tmp_path)).folder):
        service.timeouts = Timeouts(service, 60, 0.25)
        for seconds, counts in (59, (1, 599)), (2, (600, 0)), (100, (600, 0)):
            clock[0] += seconds
            while service.keep_house():
                pass
            assert (service.served.model.rounds, service.pending) == counts
        assert outcomes(service, ("label", [{"id": 1, "y": 1.0}])) == [409]
        assert service.served.losses.long_run()["reward"] == pytest.approx((1 + 599 * 0.25) / 600)


@pytest.mark.full
def test_clicks_that_come_before_the_silences_do_not_mislead_it(tmp_path, clock):
    rng, means, regrets = np.random.default_rng(0), {"a": 0.05, "b": 0.1, "c": 0.2}, []
    with closing((service := opened(tmp_path, bandit=True, preset="auto")).folder):
        service.timeouts = Timeouts(service, 20, None)
        for second in range(250):
            answers = choose(service, *range(20 * second, 20 * second + 20), actions=means)
            clicks = [row for row in answers if rng.random() < means[row["action"]]]
            outcomes(service, ("label", [{"id": row["id"], "y": 1.0} for row in clicks]))
            regrets += [0.2 - means[row["action"]] for row in answers]
            clock[0] += 1
            service.keep_house()
        assert np.mean(regrets[2500:]) < 0.02  # by chance it is 0.083
        state, estimates = service.served.state(), service.served.model.estimates({}, [*means])
        held = service.served.status()["held"]
        assert held
    with closing((service := opened(tmp_path)).folder):
        assert json.dumps(service.served.state()) == json.dumps(state)
        assert service.served.model.estimates({}, [*means]) == estimates
        assert service.served.status()["held"] == held
        service.timeouts = Timeouts(service, 20, None)
        clock[0] += 21
        service.keep_house()
        assert service.served.model.rounds == 5000


def test_a_folder_is_for_a_model_or_for_a_bandit(tmp_path):
    opened(tmp_path / "model").folder.close()
    opened(tmp_path / "bandit", bandit=True, preset="auto").folder.close()
    for name, flags in ("model", {"bandit": True}), ("bandit", {"task": "binary"}):
        with pytest.raises(SpecError, match="--bandit"):
            opened(tmp_path / name, **flags)


@pytest.mark.parametrize(("name", "y"), [("format2", "yes"), ("format2-bandit", 1.0)])
def test_a_folder_of_format_2_opens(name, y, tmp_path):
    """It was left by a kill, with 20 rounds in a snapshot, 10 in its log, and 5 ids that wait."""
    shutil.copytree(Path(__file__).with_name(name), tmp_path / name)
    with closing((service := opened(tmp_path / name, keep_seconds=np.inf)).folder):
        assert (service.served.model.rounds, service.pending) == (30, 5)
        outcomes(service, ("label", [{"id": k, "y": y} for k in range(30, 35)]))
        assert (service.served.model.rounds, service.pending) == (35, 0)
        assert [snapshot.rounds for snapshot in service.folder.snapshots] == [0, 20]
