"""Intervals: the guarantee on hostile streams, widths that follow the row, and tickets."""

import json
import math
import pickle

import numpy as np
import pytest
from scipy.stats import norm
from support import state_of

import omdkit
from omdkit.errors import CompositionError, OmdkitError, SpecError

RNG = np.random.default_rng(0)
X = RNG.normal(size=(12_000, 3))
NOISE = RNG.normal(size=len(X))
TIME = np.arange(len(X))
Y = X[:, 0] + NOISE * np.where(X[:, 1] > 0, 3.0, 1.0)


def new(preset="auto", interval=0.9, **options):
    return omdkit.preset(preset, task="regression", interval=interval, **options)


def plain(level):
    rule = {"name": "gradient", "loss": "absolute"}
    return omdkit.compose("euclidean", rule, "sqrt", interval=level)


def covered(intervals, y):
    return (intervals[:, 0] <= y) & (y <= intervals[:, 1])


def bound(rounds, late=0):
    """As docs/intervals.md states it."""
    return (7 + late / 2) * math.sqrt(1 + min(late, 99)) / (0.03 * rounds)


@pytest.mark.parametrize("level", [0.5, 0.9])
@pytest.mark.parametrize(
    "y",
    [
        pytest.param(NOISE * 1.003**TIME, id="ever wilder"),
        pytest.param(NOISE * 0.997**TIME, id="ever calmer"),
        pytest.param(NOISE * 1e6 ** (TIME // 500 % 2), id="regimes"),
        pytest.param(RNG.standard_cauchy(len(X)), id="no mean"),
        pytest.param(np.cumsum(NOISE) + TIME**2.0, id="runs away"),
    ],
)
def test_the_guarantee_holds_on_any_stream(y, level):
    for model, late in (new(interval=level), 0), (plain(level), 0), (new(interval=level), 3):
        result = omdkit.evaluate(model, X, y, delay=late or None)
        assert abs(covered(result.intervals, y).mean() - level) <= bound(len(y), late)


def test_a_label_chosen_to_fall_outside_every_finite_interval_cannot_break_it():
    model, hits = plain(0.8), []
    for x in X[:4000]:
        ticket = model.issue(x)
        low, high = ticket.interval
        y = min(2 * abs(high) + 1, 1e100) if high < math.inf else 0.0
        hits.append(low <= y <= high)
        model.redeem(ticket, y)
    assert abs(np.mean(hits) - 0.8) <= bound(len(hits))


@pytest.mark.parametrize("preset", ["auto", "forest", "live"])
def test_widths_follow_the_row_as_the_true_quantiles_do(preset):
    model = new(preset)
    result = omdkit.evaluate(model, X, Y)
    for ends in result.intervals[6000:], model.frozen().predict_interval(X[6000:]):
        for side, deviation in (1, 3.0), (-1, 1.0):
            rows = side * X[6000:, 1] > 0.5
            assert np.diff(ends[rows]).mean() == pytest.approx(2 * norm.ppf(0.95) * deviation, 0.15)
            assert covered(ends, Y[6000:])[rows].mean() == pytest.approx(0.9, abs=0.04)


def test_the_metrics_are_their_definitions():
    result = omdkit.evaluate(new(), X[:900], y := Y[:900])
    assert np.isinf(result.intervals[:2]).all()
    (low, high), y = result.intervals[2:].T, y[2:]
    score = high - low + 20 * (np.maximum(low - y, 0) + np.maximum(y - high, 0))
    assert result.metrics["interval_score"] == pytest.approx(score.mean())
    assert result.metrics["interval_width"] == pytest.approx((high - low).mean())
    assert result.metrics["coverage"] == pytest.approx(
        covered(result.intervals, Y[:900])[1:].mean()
    )


def test_it_changes_no_prediction_and_follows_the_labels_unit():
    result = omdkit.evaluate(new("live"), X[:900], Y[:900])
    np.testing.assert_array_equal(result.scores, new("live", None).learn(X[:900], Y[:900]))
    scaled = omdkit.evaluate(new("live"), X[:900], 1024 * Y[:900])
    np.testing.assert_allclose(scaled.intervals, 1024 * result.intervals, rtol=1e-6)


def test_counts_get_no_negative_end():
    counts = RNG.poisson(np.exp(X[:3000, 0]))
    intervals = omdkit.evaluate(new(loss="poisson"), X[:3000], counts).intervals
    assert intervals[2:].min() == 0
    assert covered(intervals, counts).mean() == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("preset", ["auto", "live"])
def test_one_stream_one_model(preset, tmp_path):
    whole, single = new(preset), new(preset)
    wanted = omdkit.evaluate(whole, X[:300], Y[:300]).intervals
    for k in range(300):
        assert single.predict_interval_one(X[k]) == single.issue(X[k]).interval == tuple(wanted[k])
        single.learn_one(X[k], Y[k])
        if k % 100 == 1:
            single.save(tmp_path / "model.omd")
            single = pickle.loads(pickle.dumps(omdkit.load(tmp_path / "model.omd")))
    np.testing.assert_equal(state_of(single), state_of(whole))


def test_the_engines_agree():
    found = [omdkit.evaluate(new(engine=e), X[:80], Y[:80]) for e in ("compiled", "reference")]
    np.testing.assert_allclose(found[0].intervals, found[1].intervals, rtol=1e-7)


def test_the_interval_that_was_issued_is_the_one_that_is_judged():
    """The model moves on while the ticket waits, so both labels miss any fresh interval."""
    model = new(walk=0.1)
    model.learn(X[:2000], NOISE[:2000])
    ticket = json.loads(json.dumps(issued := model.issue(X[0])))
    model.learn(X[2000:6000], 30 + NOISE[2000:6000])
    widths = []
    for label in issued.interval[1] - 1e-9, issued.interval[1] + 1e-9:
        (copy := pickle.loads(pickle.dumps(model))).redeem(ticket, label)
        widths.append(np.diff(copy.predict_interval(X[:1])).item())
    assert widths[1] > 1.002 * widths[0]


def test_evaluate_with_a_delay_is_issuing_and_redeeming():
    result, model, tickets = (
        omdkit.evaluate(new("live"), X[:200], Y[:200], delay=7),
        new("live"),
        [],
    )
    for k in range(200):
        if k >= 7:
            model.redeem(tickets[k - 7], Y[k - 7])
        tickets.append(model.issue(X[k]))
    np.testing.assert_array_equal([ticket.interval for ticket in tickets], result.intervals)


def test_a_bad_row_changes_nothing():
    model = new("live")
    model.learn(X[:50], Y[:50])
    before = state_of(model)
    model.learn(X[:2], [np.nan, 1e200], on_bad="skip")
    np.testing.assert_equal(state_of(model), before)


@pytest.mark.parametrize("level", [0, 1, 90, -0.1, math.nan, "wide"])
def test_a_level_out_of_range_is_refused(level):
    with pytest.raises(SpecError, match="interval"):
        new(interval=level)


def test_what_has_no_intervals_says_why():
    with pytest.raises(SpecError, match="is for task 'regression'"):
        omdkit.preset("auto", interval=0.9)
    with pytest.raises(CompositionError, match="has no intervals"):
        new(interval=None).predict_interval(X)
    with pytest.raises(OmdkitError, match="interval"):
        omdkit.merge([new(), new()])
