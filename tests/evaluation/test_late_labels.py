"""Tickets, and `evaluate` against a loop over them."""

import json
import pickle
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from streams import ROOT
from support import as_dicts, few_of, state_of, stream

import omdkit
from omdkit.errors import DataError, RowError, SpecError
from omdkit.evaluation import late_labels

TRACKER = {"preset": "auto", "walk": 0.1, "walk_intercept": 0.1}
SPECS = {
    "single": {"preset": "auto"},
    "mix": {"mix": {"a": "auto", "b": {**TRACKER, "above": "a"}, "c": {"mix": ["auto", TRACKER]}}},
}
kinds = pytest.mark.parametrize("kind", SPECS)
X, SIGNS = stream(80, 4)
LABELS = {
    "binary": SIGNS,
    "multiclass": np.minimum(X.argmax(axis=1), np.arange(80) // 12),
    "regression": X @ [1.0, -2.0, 3.0, 0.0] + SIGNS,
}
SECONDS = np.cumsum(np.random.default_rng(0).choice([0, 30, 60, 600], 80))
MOMENTS = [datetime(2024, 3, 20) + timedelta(seconds=second) for second in SECONDS.tolist()]


def blank(kind, task="binary", **options):
    return omdkit.from_spec({**SPECS[kind], "task": task, **options})


def by_tickets(model, rows, y, weight, clock, delay):
    tickets, learned = [], 0
    for t, x in enumerate(rows):
        while learned < t and clock[learned] + delay <= clock[t]:
            model.redeem(tickets[learned], y[learned], weight[learned])
            learned += 1
        tickets.append(model.issue(x))
    for k in range(learned, len(rows)):
        model.redeem(tickets[k], y[k], weight[k])
    return [ticket.score for ticket in tickets]


@kinds
@pytest.mark.parametrize("task", LABELS)
@pytest.mark.parametrize(
    "lateness", few_of([(7, None), (500, None), (900, SECONDS)], lambda case: case[0] == 7)
)
def test_evaluate_is_a_loop_over_tickets(kind, task, lateness, monkeypatch):
    delay, time = lateness
    monkeypatch.setattr(late_labels, "_PIECE_ROWS", 1)
    rows = [x | {f"new{k // 9}": 1.0} for k, x in enumerate(as_dicts(X))]
    y, weight = LABELS[task], np.random.default_rng(0).choice([0.5, 1, 2], 80)
    options = {"positive": 1.0} if task == "binary" else {}
    looped, model = blank(kind, task, **options), blank(kind, task, **options)
    wanted = by_tickets(looped, rows, y, weight, range(80) if time is None else time, delay)
    result = omdkit.evaluate(model, rows, y, weight, delay=delay, time=time)
    assert [row[row > -np.inf].tolist() for row in result.scores.reshape(80, -1)] == [
        np.ravel(score).tolist() for score in wanted
    ]
    assert state_of(model) == state_of(looped)


@kinds
@pytest.mark.parametrize("task", LABELS)
@pytest.mark.full
def test_a_ticket_redeemed_at_once_is_learn(kind, task):
    model, plain, y = blank(kind, task), blank(kind, task), LABELS[task]
    scores = plain.learn(X[:40], y[:40])
    for x, label in zip(X[:40], y[:40], strict=True):
        before, ticket = state_of(model), model.issue(x)
        assert state_of(model) == before
        assert not model.rounds or ticket.prediction == model.predict_one(x)
        model.redeem(ticket, label)
    assert state_of(model) == state_of(plain)
    for delay in None, 0, 1:
        found = omdkit.evaluate(blank(kind, task), X[:40], y[:40], delay=delay).scores
        np.testing.assert_array_equal(found, scores)


RAW = [
    x | {"note": f"order {k % 5} is very late", "at": pd.Timestamp(MOMENTS[k]), 7: np.int8(k % 3)}
    for k, x in enumerate(as_dicts(X))
]
FORMS = {"dense": X, "sparse": [scipy.sparse.csr_array(x[None]) for x in X], "raw": RAW}


@kinds
@pytest.mark.parametrize("form", few_of(FORMS, "raw".__eq__))
def test_tickets_are_plain_data_and_come_back_in_any_order(kind, form):
    rows, y, kept = FORMS[form], LABELS["multiclass"], blank(kind, "multiclass")
    for k in range(20):
        kept.learn_one(rows[k], y[k])
    tickets = {k: kept.issue(rows[k]) for k in range(20, 45)}
    moved, plain = (pickle.loads(pickle.dumps(kept)) for _ in range(2))
    for k in np.random.default_rng(0).permutation(list(tickets)):
        assert pickle.loads(pickle.dumps(tickets[k])).prediction == tickets[k].prediction
        kept.redeem(tickets[k], y[k])
        moved.redeem(json.loads(json.dumps(tickets[k], allow_nan=False)), y[k])
        plain.learn_one(rows[k], y[k])
    assert state_of(moved) == state_of(kept)
    assert (state_of(plain) == state_of(kept)) == (kind == "single")


def test_a_ticket_keeps_its_own_copy_of_the_row():
    model, plain, x = blank("single"), blank("single"), {"a": 1.0}
    ticket = model.issue(x)
    plain.learn_one(x, 1)
    x["a"] = 5.0
    model.redeem(ticket, 1)
    assert state_of(model) == state_of(plain)


def test_a_mix_judges_by_the_scores_on_arrival():
    """In runs of one label, a tracker is the best only while it has the previous label."""
    y = np.repeat(np.random.default_rng(0).choice([-1, 1], 400), 10)
    spec = {"mix": {"steady": "auto", "tracker": {**TRACKER, "walk_intercept": 3.0}}}
    prompt, late = (omdkit.evaluate(spec, np.ones((4000, 1)), y, delay=d) for d in (None, 50))
    assert prompt.model.shares["tracker"] > 0.5 > 0.1 > late.model.shares["tracker"]
    steady = omdkit.evaluate("auto", np.ones((4000, 1)), y, delay=50).metrics["log_loss"]
    assert prompt.metrics["log_loss"] < 0.5 < late.metrics["log_loss"] < 1.05 * steady


def test_a_wrong_ticket_or_label_changes_nothing():
    (model := blank("mix")).learn(X, SIGNS)
    before, ticket = state_of(model), model.issue(X[0])
    for wrong, message in [
        ({"f0": 1.0}, "takes a ticket from `issue`"),
        (blank("single").issue(X[0]), "other members"),
        ({**ticket, "notes": 3}, "damaged"),
        ({k: value for k, value in ticket.items() if k != "values"}, "damaged"),
    ]:
        with pytest.raises(DataError, match=message):
            model.redeem(wrong, 1.0)
    with pytest.raises(RowError):
        model.redeem(ticket, 5.0)
    with pytest.raises(RowError):
        model.issue(X[0] + np.inf)
    assert state_of(model) == before


@pytest.mark.parametrize(
    ("time", "delay"),
    [
        (MOMENTS, "10m"),
        (np.array(MOMENTS, "M8[ns]"), np.timedelta64(10, "m")),
        (pd.Series(MOMENTS).dt.tz_localize("Asia/Tokyo"), pd.Timedelta("10min")),
        ([moment.isoformat() for moment in MOMENTS], "600 s"),
        ([moment.strftime("%d/%m/%Y %H:%M:%S") for moment in MOMENTS], "10 minutes"),
        (SECONDS + 1.7e9, "10min"),
        (SECONDS * 1000 + 1.7e12, 600_000),
        (SECONDS.astype(str), "600"),
    ],
)
def test_times_however_they_are_written(time, delay):
    wanted = omdkit.evaluate("auto", X, SIGNS, delay=600, time=SECONDS).scores
    found = omdkit.evaluate("auto", X, SIGNS, delay=delay, time=time).scores
    np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize(
    ("delay", "time", "error", "message"),
    [
        (-1, None, SpecError, "delay: must be a number of rows"),
        (2.5, None, SpecError, "whole number"),
        ("2M", MOMENTS, SpecError, "a duration such as"),
        ("2h", None, SpecError, "needs each row's time"),
        (None, MOMENTS, SpecError, "needs a delay"),
        (5, MOMENTS, DataError, "needs a unit"),
        ("2h", SECONDS + 1.7e12, DataError, "too much for seconds"),
        ("2h", SECONDS / 86400 + 45371, DataError, "seconds or a spreadsheet's days"),
        ("2h", [None, *MOMENTS[1:]], RowError, "row 0.*is missing"),
        ("2h", "when", DataError, "no such column"),
        ("2h", MOMENTS[::-1], RowError, "sort the rows by time"),
        ("2h", [*MOMENTS[:-1], "soon"], RowError, "row 79.*neither a date nor a number"),
    ],
)
def test_a_wrong_delay_or_time(delay, time, error, message):
    with pytest.raises(error, match=message):
        omdkit.evaluate("auto", X, SIGNS, delay=delay, time=time)


@kinds
def test_bad_rows_under_a_delay(kind):
    rows, y = X.copy(), SIGNS.copy()
    rows[30, 0], y[50] = np.inf, np.nan
    good = ~np.isin(np.arange(80), [30, 50])
    clean = omdkit.evaluate(blank(kind), X[good], y[good], delay=600, time=SECONDS[good])
    found = omdkit.evaluate(blank(kind), rows, y, delay=600, time=SECONDS, on_bad="skip")
    assert (found.skipped, found.metrics) == (2, pytest.approx(clean.metrics))
    np.testing.assert_array_equal(found.scores[good], clean.scores)
    assert state_of(found.model) == state_of(clean.model)
    with pytest.raises(RowError, match="row 30") as caught:
        omdkit.evaluate(model := blank(kind), rows, y, delay=9)
    assert model.rounds == caught.value.scores.size == 30


@pytest.mark.parametrize("flags", [("--delay", 9), ("--delay", "10m", "--time", "at")])
def test_train_gives_what_evaluate_gives(cli, flags):
    frame, spec = pd.DataFrame(X).add_prefix("x").assign(at=MOMENTS), ROOT / "docs/examples"
    frame.assign(y=SIGNS).to_csv("d.csv", index=False)
    outputs = "--scores", "s.txt", "--save", "m.omd", "--plot", "p.png", "--json"
    result = cli("train", "d.csv", "--spec", spec / "tracking.yaml", *flags, *outputs).json
    time = "at" if "--time" in flags else None
    wanted = omdkit.evaluate(spec / "tracking.yaml", frame, SIGNS, delay=flags[1], time=time)
    np.testing.assert_allclose(np.loadtxt("s.txt"), wanted.scores, atol=1e-9)
    assert {key: result[key] for key in wanted.metrics} == pytest.approx(wanted.metrics)
    assert result["last_label"] == pytest.approx(wanted.baselines["last_label"])
    assert omdkit.load("m.omd").rounds == 80
    assert np.fromfile("p.png", "S4")[0] == b"\x89PNG"
