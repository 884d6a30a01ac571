"""What the presets promise about rows that come later, and about the figures that they report."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer
from streams import data_file, mean_loss

import omdkit

pytestmark = pytest.mark.full
presets = pytest.mark.parametrize("preset", ["auto", "forest", "live"])
seeds = st.integers(0, 2**16)
levels = st.floats(-1e7, 1e7)


def regressor(preset="auto"):
    return omdkit.preset(preset, task="regression", missing="absent")


def fitted(model, X, y):
    model.learn(X, y)
    return model.frozen()


def shops(seed, rows):
    """Numbers, gaps, a category, ids and a time. The target has both signs."""
    rng = np.random.default_rng(seed)
    x, shop = rng.normal(size=rows), rng.integers(4, size=rows)
    columns = {
        "x": x,
        "age": np.where(rng.random(rows) < 0.2, np.nan, rng.normal(30, 2, rows)),
        "shop": np.array(list("ABCD"))[shop],
        "buyer": [f"b{k}" for k in rng.integers(100, size=rows)],
        "at": pd.date_range("2024-01-25", periods=rows, freq="h"),
    }
    return pd.DataFrame(columns), 3 * x + np.sin(3 * x) + shop - 1.5 + rng.normal(size=rows)


@presets
@settings(max_examples=6)
@given(seed=seeds, level=levels, delay=st.sampled_from([1, 12]))
def test_adding_a_constant_to_the_target_only_shifts_the_scores(preset, seed, level, delay):
    """On too few rows for the rule about signs."""
    X, y = shops(seed, 190)
    plain, shifted = (omdkit.evaluate(regressor(preset), X, y + c, delay=delay) for c in (0, level))
    np.testing.assert_allclose(shifted.scores[delay:] - level, plain.scores[delay:], atol=1e-5)
    later = shops(seed + 1, 20)[0].assign(shop="new")
    wanted = plain.model.frozen().predict(later)
    np.testing.assert_allclose(shifted.model.frozen().predict(later) - level, wanted, atol=1e-5)


@presets
@settings(max_examples=4)
@given(seed=seeds, level=levels)
def test_the_first_row_does_not_decide_the_figures(preset, seed, level):
    X, y = shops(seed, 190)
    plain, shifted = (omdkit.evaluate(regressor(preset), X, y + c) for c in (0, level))
    assert shifted.blind == 1
    assert shifted.metrics == pytest.approx(plain.metrics, rel=1e-5)
    assert shifted.recent == pytest.approx(plain.recent, rel=1e-5)
    for name, figures in plain.baselines.items():
        assert shifted.baselines[name] == pytest.approx(figures, rel=1e-5)
    ranked = omdkit.compare([regressor(preset).spec], X, y + level).winner
    assert ranked.metrics["rmse"] == pytest.approx(plain.metrics["rmse"], rel=1e-5)


@presets
@settings(max_examples=4)
@given(seed=seeds, level=levels, count=st.sampled_from([3, 12, 150]))
def test_a_category_never_seen_scores_as_an_average_one(preset, seed, level, count):
    rng = np.random.default_rng(seed)
    effects, shop = rng.normal(size=count), rng.integers(count, size=3000)
    y = level + effects[shop] + rng.normal(size=shop.size)
    model = fitted(regressor(preset), pd.DataFrame({"shop": [f"s{k}" for k in shop]}), y)
    assert model.predict_one({"shop": "new"}) == pytest.approx(y.mean(), abs=np.ptp(effects) / 2)


@presets
@pytest.mark.parametrize("level", [0, 1000, -1e6])
def test_a_month_never_seen_scores_as_an_average_one(preset, level):
    X = pd.DataFrame({"at": pd.date_range("2024-01-01", "2024-03-31 23:00", freq="h")})
    model = fitted(regressor(preset), X, level + np.random.default_rng(0).normal(size=len(X)))
    assert model.predict_one({"at": "2024-04-01"}) == pytest.approx(level, abs=0.7)


@presets
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_noise_does_not_become_a_trend(preset, is_shuffled):
    for rng in map(np.random.default_rng, range(6)):
        days = rng.uniform(0, 14, 2000)
        days = pd.to_timedelta(days if is_shuffled else np.sort(days), "D")
        X = pd.DataFrame({"at": pd.Timestamp("2024-01-01") + days})
        model = fitted(omdkit.preset(preset), X, rng.random(2000) < 0.1)
        assert 0.06 < model.predict_proba(X + pd.Timedelta(days=90))[:, 1].mean() < 0.16


@presets
def test_a_random_walk_is_not_carried_on_and_a_trend_is(preset):
    X = pd.DataFrame({"counter": np.arange(1.0, 3001)})
    for rng in map(np.random.default_rng, range(6)):
        y = np.cumsum(rng.normal(0, 0.05, 3000)) + rng.normal(size=3000)
        model = fitted(regressor(preset), X, y)
        assert y.min() < model.predict_one({"counter": 15_000}) < y.max()
    model = fitted(regressor(preset), X, X.counter / 500 + rng.normal(size=3000))
    assert model.predict_one({"counter": 4500}) == pytest.approx(9, abs=0.3)


def test_a_year_is_carried_on_once_it_has_risen_often():
    for years, wanted in (2, 2), (10, 20):
        year = np.repeat(np.arange(years), 200)
        y = 2 * year + np.random.default_rng(0).normal(size=year.size)
        model = fitted(regressor(), 2010 + year[:, None], y)
        assert model.predict([[2010 + years]]) == pytest.approx(wanted, abs=0.3)


@pytest.mark.full
@pytest.mark.parametrize("preset", ["auto", "forest"])
def test_the_year_of_hotel_bookings_costs_under_a_tenth(preset):
    X = pd.read_csv(data_file("streams/hotel_cancel.csv.gz"))
    y, losses = 2 * X.pop("is_canceled").to_numpy() - 1, []
    for rows in X, X.drop(columns="arrival_date_year"):
        blank = omdkit.preset(preset, missing="absent", categorical=["agent", "company"])
        scores = fitted(blank, rows[:48_000], y[:48_000]).decision_function(rows[48_000:])
        losses.append(mean_loss("binary", scores, y[48_000:]))
    assert losses[0] < 1.1 * losses[1]


@presets
def test_predictions_stay_within_reach_of_the_labels(preset):
    rng = np.random.default_rng(0)
    x = rng.uniform(4, 8, (3000, 1))
    counts = rng.poisson(np.exp(x[:, 0] - 3))
    model = fitted(omdkit.preset(preset, loss="poisson"), x, counts)
    assert model.predict([[6.0]]) == pytest.approx(np.exp(3), rel=0.05)
    assert counts.max() / 2 < model.predict([[58.0]]) <= 9 * counts.max()
    model = fitted(regressor(preset), x, y := 2 * x[:, 0] - 12)
    assert np.abs(model.predict([[1e30], [-1e30]])).max() <= 65 * np.ptp(y)


@presets
@pytest.mark.parametrize("sign", [1, -1])
def test_predictions_keep_the_sign_that_very_many_labels_have_had(preset, sign):
    X = np.random.default_rng(0).lognormal(size=(3000, 3))
    model = fitted(regressor(preset), X[:2000], sign * X[:2000].prod(axis=1))
    assert (sign * model.predict(X[2000:])).min() >= 0
    assert sign * model.predict_one(np.full(3, 0.01)) >= 0


def test_a_few_labels_of_one_sign_or_one_of_the_other_leave_it_free():
    x = np.random.default_rng(0).uniform(1, 9, (1000, 1))
    assert fitted(regressor(), x[:100], x[:100, 0]).predict([[-2.0]]) == pytest.approx(-2, abs=0.1)
    x[500] = -1
    assert fitted(regressor(), x, x[:, 0]).predict([[-2.0]]) == pytest.approx(-2, abs=0.1)


@pytest.mark.parametrize("task", ["binary", "regression"])
@pytest.mark.parametrize(("rows", "ids", "columns"), [(12_000, 1000, 2), (2000, 50, 3)])
def test_useless_ids_do_not_lose_to_the_constant(task, rows, ids, columns):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(ids, size=(rows, columns))).add_prefix("id").astype(str)
    X = ("u" + X).assign(x=rng.normal(size=rows))
    y = 0.3 * X.x + rng.normal(size=rows)
    result = omdkit.evaluate({"preset": "auto", "task": task}, X, y > 0 if task == "binary" else y)
    key = "log_loss" if task == "binary" else "rmse"
    assert result.metrics[key] < result.baselines["constant"][key]


def test_short_noisy_texts_are_learned_as_well_as_by_vowpal_wabbit():
    vowpalwabbit = pytest.importorskip("vowpalwabbit")
    rng, shares = np.random.default_rng(0), 1 / np.arange(1, 20_001)
    effects = rng.normal(size=shares.size) * (rng.random(shares.size) < 0.1)
    words = rng.choice(shares.size, (10_000, 14), p=shares / shares.sum())
    y = np.sign(effects[words].sum(axis=1) + rng.logistic(size=len(words)))
    texts = [" ".join(f"w{k}" for k in row) for row in words]
    peer, theirs = vowpalwabbit.Workspace("--quiet --loss_function logistic --ngram 2"), []
    for text, label in zip(texts, y, strict=True):
        theirs.append(peer.predict(f"| {text}"))
        peer.learn(f"{label:g} | {text}")
    ours = omdkit.preset("auto").learn(pd.DataFrame({"text": texts}), y)
    assert mean_loss("binary", ours, y) <= mean_loss("binary", np.array(theirs), y)


def test_long_noisy_texts_do_not_lose_to_the_constant():
    """Common words' values vary with a text's length, and must not pass for numbers with gaps."""
    rng, shares = np.random.default_rng(0), 1 / np.arange(1, 20_001)
    effects = 0.3 * rng.normal(size=shares.size) * (rng.random(shares.size) < 0.1)
    words = [rng.choice(shares.size, n, p=shares / shares.sum()) for n in rng.poisson(150, 2000)]
    evidence = np.array([effects[np.unique(row)].sum() for row in words])
    y = np.sign(evidence - np.median(evidence) + rng.logistic(size=len(words)))
    texts = [" ".join(f"w{k}" for k in row) for row in words]
    scores = omdkit.preset("auto").learn(pd.DataFrame({"text": texts}), y)
    assert mean_loss("binary", scores[500:], y[500:]) < np.log(2)


def test_tf_idf_of_long_texts_that_say_nothing_costs_no_more_than_the_constant():
    rng, shares = np.random.default_rng(0), 1 / np.arange(1, 20_001)
    words = rng.choice(shares.size, (2000, 400), p=shares / shares.sum())
    X = TfidfVectorizer().fit_transform(" ".join(f"w{k}" for k in row) for row in words)
    y = rng.choice([-1.0, 1.0], len(words))
    scores = omdkit.preset("auto").learn(X, y)
    assert mean_loss("binary", scores[500:], y[500:]) < 1.02 * np.log(2)


@pytest.mark.parametrize("preset", ["forest", "live"])
def test_frozen_trees_do_not_take_the_last_block_for_the_future(preset):
    rng = np.random.default_rng(0)
    X, rates = rng.normal(size=(2400, 3)), np.repeat([0.9, 0.1, 0.9, 0.1, 0.9, 0.03], 400)
    (model := omdkit.preset(preset)).learn(X, rng.random(2400) < rates)
    assert model.predict_proba(X)[:, 1].mean() < 0.15
    assert model.frozen().predict_proba(X)[:, 1].mean() > 0.25
    assert model.frozen().shares["auto"] > 0.5
    assert sum(model.frozen().shares.values()) == pytest.approx(1)
