"""Choosing and learning."""

import datetime
import json
import pickle
from collections import Counter, deque
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from omdkit_bandit import Bandit, delays, load, models
from scipy.stats import chisquare
from worlds import arms, labelled, offers, play

import omdkit
from omdkit.errors import DataError, ModelFileError, SpecError

STORED = Path(__file__).with_name("format1")


def test_actions_are_drawn_with_the_stated_probabilities():
    bandit = Bandit("auto")
    play(bandit, arms([0.5, 0.48, 0.0], 60))
    choices = [bandit.choose({}, ["arm 0", "arm 1", "arm 2", "new"]) for _ in range(20_000)]
    stated, counts = choices[0].probabilities, Counter(choice.action for choice in choices)
    assert min(stated.values()) > 0
    assert sum(stated.values()) == pytest.approx(1, abs=1e-12)
    assert all(choice.probability == stated[choice.action] for choice in choices)
    expected = [20_000 * chance for chance in stated.values()]
    assert chisquare([counts[name] for name in stated], expected).pvalue > 0.01


def test_draws_follow_from_the_seed_or_a_key():
    def drawn(bandit, keys):
        return [bandit.choose({}, range(50), key).action for key in keys]

    first, other = (drawn(Bandit("auto", seed=seed), [None] * 9) for seed in (1, 2))
    bandit = Bandit("auto", seed=1)
    assert drawn(bandit, "abc") == drawn(bandit, "cba")[::-1]
    assert drawn(bandit, [None] * 9) == first != other


def test_words_and_dates_decide():
    rng, rows, labels = np.random.default_rng(0), [], []
    for _ in range(700):
        word, day = rng.choice(["refund", "crash"]), int(rng.integers(365))
        at = datetime.datetime(2024, 1, 1, int(rng.choice([3, 15]))) + datetime.timedelta(day)
        rows.append({"mail": {"text": f"please help with my {word} number {day}"}, "at": at})
        labels.append("night" if at.hour == 3 else str(word))
    assert play(Bandit(), labelled(rows, labels))[1][-200:].mean() < 0.03


def test_features_carry_over_to_offers_that_are_seen_once_with_late_rewards():
    regrets = play(bandit := Bandit(), offers(1000), delay=50)[1]
    assert regrets[-300:].mean() < 0.02  # by chance it is 0.3
    topics = {name: {"topic": name, "price": 25} for name in ("sport", "music")}
    means = bandit.estimates({"taste": "B", "age": 40}, topics)
    assert means["music"] == pytest.approx(0.65, abs=0.1)


def test_an_action_that_is_better_than_its_features_say_is_found():
    actions = {name: {"price": 5} for name in "abc"}
    rounds = [
        ({"n": n}, actions, {"a": 0.5, "b": 0.9 if n else 0.1, "c": 0.3}) for n in [0, 1] * 600
    ]
    assert play(Bandit(), rounds)[1][-300:].mean() < 0.03


@pytest.mark.parametrize("later", [[0.1, 0.3, 0.2], [0.6, 0.3, 0.9]])
@pytest.mark.full
def test_it_notices_when_the_best_action_changes(later):
    regrets = play(Bandit(), arms([0.6, 0.3, 0.2], 4000) + arms(later, 2500))[1]
    assert max(regrets[3000:4000].mean(), regrets[-500:].mean()) < 0.03


@pytest.mark.parametrize(
    "model",
    [
        "live",
        "forest",
        "adagrad",
        "arow",
        {"preset": "live", "task": "binary"},
        omdkit.preset("rls"),
    ],
)
def test_any_spec_learns_rewards_in_any_range(model):
    bandit, rng, earned = Bandit(model, rewards=(-10, 90)), np.random.default_rng(0), []
    for side in rng.choice(["l", "r"], 600):
        choice = bandit.choose({"side": side}, ["l", "r"])
        earned.append(rng.uniform(50, 90) if choice.action == side else rng.uniform(-10, 30))
        bandit.reward(choice, earned[-1])
    assert np.mean(earned[-200:]) > 64


def clicks_at_once(bandit, count, rng, silences):
    """A silence is reported 400 rounds late. Gives each round's regret."""
    means, regrets = {"a": 0.05, "b": 0.1, "c": 0.2}, []
    for _ in range(count):
        choice = bandit.choose({}, list(means))
        if is_click := rng.random() < means[choice.action]:
            bandit.reward(choice, 1)
        silences.append(None if is_click else choice)
        if len(silences) > 400 and (silent := silences.popleft()):
            bandit.reward(silent, 0)
        regrets.append(0.2 - means[choice.action])
    return regrets


@pytest.mark.parametrize("seed", range(3))
def test_clicks_that_come_before_the_silences_do_not_mislead_it(seed):
    bandit = Bandit("auto", seed=seed)
    regrets = clicks_at_once(bandit, 5000, np.random.default_rng(seed), deque())
    assert np.mean(regrets[2500:]) < 0.02  # by chance it is 0.083
    assert bandit.estimates({}, ["c"])["c"] == pytest.approx(0.2, abs=0.03)


def test_it_favours_no_action_while_only_clicks_have_come():
    bandit, rng = Bandit("auto"), np.random.default_rng(0)
    for _ in range(300):
        choice = bandit.choose({}, rates := ["a", "b", "c"])
        assert choice.probability == pytest.approx(1 / 3)
        if rng.random() < 0.05 + 0.1 * rates.index(choice.action):
            bandit.reward(choice, 1)
    assert bandit.rounds > 20


@pytest.mark.parametrize(
    ("better", "worse", "wait"),
    [
        ([0], [900], 900),
        (range(0, 900, 100), [900], 900),
        ([0], [0, 0, 0, 900, 900], 900),
        ([900], [0], 0),
        (range(7), range(7), 0),
    ],
)
def test_it_waits_as_long_as_silences_take(better, worse, wait):
    seen = delays.Delays({})
    for k in range(100):
        seen.note(better[k % len(better)], 1.0)
        seen.note(worse[k % len(worse)], 0.0)
    assert seen.wait() == wait


def test_held_rewards_are_bounded_and_saved(monkeypatch):
    monkeypatch.setattr(delays, "_MOST_CELLS", 3 * 20)
    bandit, silences = Bandit("auto"), deque()
    clicks_at_once(bandit, 900, np.random.default_rng(0), silences)
    assert 15 < bandit.held <= 20
    pair = bandit, pickle.loads(pickle.dumps(bandit))
    for twin in pair:
        clicks_at_once(twin, 300, np.random.default_rng(1), silences.copy())
    assert pair[0].choose({}, [*"abc"]) == pair[1].choose({}, [*"abc"])


def test_nothing_stays_held_when_delays_have_nothing_to_do_with_rewards():
    bandit, rng = Bandit("auto"), np.random.default_rng(0)
    for _ in range(5):
        for choice in rng.permutation([bandit.choose({}, ["a", "b"]) for _ in range(200)]):
            bandit.reward(choice, rng.random() < 0.3)
        assert bandit.held == 0


def test_small_differences_in_a_wide_range_are_found():
    bandit, rng, chosen = Bandit(rewards=(0, 1000)), np.random.default_rng(0), []
    for _ in range(500):
        chosen.append((choice := bandit.choose({}, [4, 5, 6])).action)
        bandit.reward(choice, choice.action + rng.uniform(-1, 1))
    assert chosen[-200:].count(6) > 180


@pytest.mark.full
def test_it_settles_among_hundreds_of_actions():
    regrets = play(Bandit("auto"), arms([0.8] * 10 + [0.1] * 290, 2000))[1]
    assert regrets[500:].mean() < 0.3  # by chance it is 0.68


def test_memory_is_bounded_and_frequent_actions_keep_their_models(monkeypatch):
    monkeypatch.setattr(models, "MOST_MODELS", 3)
    monkeypatch.setattr(models, "MOST_RECORDS", 50)
    bandit = Bandit("auto")
    for t in range(400):
        for action in [t // 2] if t < 300 else ["late"]:
            bandit.reward({"x": {}, "actions": [action], "action": action}, 1)
    state = bandit._models
    assert (len(state.records), len(state.by_action)) == (50, 3)
    assert "late" in state.by_action


def test_it_resumes_exactly_with_choices_from_json_in_any_order(tmp_path):
    def go_on(bandit, choices):
        for k, choice in enumerate(reversed(choices)):
            bandit.reward(choice, k % 3 / 2)
        return play(bandit, [*offers(20), *arms([0.2, 0.7], 20)], delay=3)[0]

    play(bandit := Bandit(seed=3), [*offers(30), *arms([0.2, 0.7], 30)])
    x = {"at": pd.Timestamp("2024-03-01", tz="CET"), "n": np.float32(2), "gap": np.nan, 7: pd.NA}
    actions = {1: {"tags": ("a", "b")}, 2.5: None, np.str_("c"): {"d": np.datetime64("2024-01-02")}}
    choices = [bandit.choose(x, actions) for _ in range(9)]
    bandit.save(tmp_path / "b")
    twins = load(tmp_path / "b"), pickle.loads(pickle.dumps(bandit))
    wanted = go_on(bandit, choices)
    for twin in twins:
        assert go_on(twin, json.loads(json.dumps(choices, allow_nan=False))) == wanted


@pytest.mark.parametrize(
    ("x", "actions", "reward", "cause"),
    [
        ({}, [], 1, "from 1 to 10,000 actions"),
        ({}, range(10_001), 1, "from 1 to 10,000 actions"),
        ({}, "ab", 1, "list of names"),
        ({}, pd.DataFrame({"a": [1]}), 1, "list of names"),
        ({}, [1, "1"], 1, "'1' is on offer twice"),
        ({}, [None], 1, "text or a number"),
        ({}, {"a": 3}, 1, "the action 'a' must be a dict"),
        ([1], ["a"], 1, "the context must be a dict"),
        ({"n": np.inf}, ["a"], 1, "'n' in the context is inf"),
        ({"n": 1e200}, {"a": {"m": 1e200}}, 1, "inf"),
        (dict.fromkeys(range(101), 1), {"a": dict.fromkeys(range(100), 1)}, 1, "10,000 pairs"),
        *(({}, ["a"], reward, "from 0 to 1") for reward in (1.01, -1, np.nan, "1", None)),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(x, actions, reward, cause):
    play(bandit := Bandit("auto"), arms([0.2, 0.7], 5))
    twin = pickle.loads(pickle.dumps(bandit))
    if reward == 1:
        with pytest.raises(DataError, match=cause):
            bandit.choose(x, actions)
    with pytest.raises(DataError, match=cause):
        bandit.reward({"x": x, "actions": actions, "action": "a"}, reward)
    assert play(bandit, offers(9))[0] == play(twin, offers(9))[0]


@pytest.mark.parametrize(
    "options",
    [
        {"rewards": (1, 1)},
        {"rewards": 5},
        {"seed": "a"},
        {"model": {"preset": "auto", "task": "multiclass"}},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(SpecError):
        Bandit(**options)


def test_a_file_of_format_1_opens_and_others_are_refused(tmp_path):
    bandit, wanted = load(STORED / "bandit.omb"), json.loads((STORED / "choice.json").read_text())
    choice = bandit.choose(wanted["x"], wanted["actions"])
    assert choice.probabilities == pytest.approx(wanted["probabilities"])
    bandit.reward(wanted, 1)
    assert bandit.rounds == 81
    omdkit.preset("arow").save(tmp_path / "model")
    (tmp_path / "cut").write_bytes((STORED / "bandit.omb").read_bytes()[:-50])
    for name in "model", "cut":
        with pytest.raises(ModelFileError, match="not a bandit"):
            load(tmp_path / name)
