"""A gap is not a zero, and the same rows give the same model from every source."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from support import few_of, state_of

import omdkit

presets = pytest.mark.parametrize("preset", few_of(["auto", "forest", "live"], "auto".__eq__))
FORMS = {
    "frame": lambda X: X,
    "array": pd.DataFrame.to_numpy,
    "dicts": lambda X: X.to_dict("records"),
    "absent keys": lambda X: [row.dropna().to_dict() for _, row in X.iterrows()],
}


def fitted(preset, X, y):
    model = omdkit.preset(preset, task="regression", missing="absent")
    model.learn(X, y)
    return model.frozen()


@presets
@pytest.mark.parametrize("form", FORMS)
def test_a_gap_and_a_zero_each_get_their_own_answer(preset, form):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"temp": rng.normal(5, 8, 2000).round(), "other": rng.normal(size=2000)})
    is_gap = rng.random(2000) < 0.05
    y = np.where(is_gap, 100, 3 * X.temp) + rng.normal(size=2000)
    X.loc[is_gap, "temp"] = np.nan
    asked = pd.DataFrame({"temp": [np.nan, 0.0, -0.0], "other": 0.1})
    found = fitted(preset, FORMS[form](X), y).predict(FORMS[form](asked))
    np.testing.assert_allclose(found, [100, 0, 0], atol=5)


@presets
@pytest.mark.parametrize("width", [0, 100])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_a_first_zero_lies_on_the_line_and_a_first_gap_is_the_mean(preset, width, form):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(4000, width)), rng.uniform(50, 100, 4000)])
    model = fitted(preset, form(X), 2 * X[:, -1] + rng.normal(size=4000))
    asked = np.column_stack([np.full((3, width), 0.01), [0.001, 0, np.nan]])
    near_zero, zero, gap = model.predict(form(asked))
    assert zero == pytest.approx(near_zero, abs=2)
    assert preset != "auto" or abs(zero) < 5
    assert preset != "auto" or gap == pytest.approx(150, abs=5)


def wide_table(rows=4000):
    """The last column is the least known, so it starts with no seat."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(rows, 100)), rng.uniform(80, 100, rows)])
    X[:6, -1] = 90
    return X, 2 * X[:, -1] + rng.normal(size=rows)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_a_first_zero_lies_on_the_line_of_a_distant_column_with_no_seat(form):
    X, y = wide_table()
    asked = np.column_stack([np.full((2, 100), 0.01), [0.001, 0]])
    np.testing.assert_allclose(fitted("auto", form(X), y).predict(form(asked)), 0, atol=5)


@pytest.mark.parametrize("value", [np.nan, 0, 5000])
def test_a_column_in_a_wide_table_earns_a_seat_for_its_special_values(value):
    X, y = wide_table()
    X[300::25, -1], y[300::25] = value, 150
    asked = np.column_stack([np.full((2, 100), 0.01), [value, 95]])
    np.testing.assert_allclose(fitted("auto", X, y).predict(asked), [150, 190], atol=2)


def test_a_column_far_from_zero_learns_its_zeros_and_its_gaps_apart():
    rng = np.random.default_rng(0)
    year, kind = (
        rng.integers(1990, 2020, 3000).astype(float),
        rng.choice(3, 3000, p=[0.8, 0.1, 0.1]),
    )
    X = np.choose(kind, [year, 0, np.nan])[:, None]
    y = np.choose(kind, [year - 2000, 40, -40]) + rng.normal(size=3000)
    found = fitted("auto", X, y).predict([[2010], [0], [np.nan]])
    np.testing.assert_allclose(found, [10, 40, -40], atol=1)


@pytest.mark.parametrize("gaps", [1, 30])
def test_gaps_before_a_columns_first_value_do_no_lasting_harm(gaps):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"km": rng.uniform(1, 40, 700), "toll": rng.uniform(0, 1500, 700)})
    y = 60 * X.km.to_numpy() + 200 + rng.normal(0, 30, 700)
    X.loc[: gaps - 1, "km"] = np.nan
    errors = fitted("auto", X[:200], y[:200]).predict(X[200:]) - y[200:]
    assert np.sqrt(np.mean(errors**2)) < (36 if gaps == 1 else 120)  # the noise is 30, y's 680


def test_trees_learn_what_a_gap_does_together_with_another_column():
    rng = np.random.default_rng(0)
    X, is_gap = rng.integers(-2, 3, (8000, 2)).astype(float), rng.random(8000) < 0.3
    y = np.where(is_gap, 1, -1) * X[:, 1] + rng.normal(0, 0.1, 8000)
    X[is_gap, 0] = np.nan
    found = fitted("forest", X, y).predict([[np.nan, 2], [0, 2]])
    np.testing.assert_allclose(found, [2, -2], atol=0.3)


@pytest.mark.parametrize("first_gaps", [0, 1])
def test_a_gap_in_text_is_not_just_an_unknown_category(first_gaps):
    cities = np.array([None] * first_gaps + ["Oslo", "Lima", None] * 200)
    model = fitted("auto", pd.DataFrame({"city": cities}), np.where(pd.isna(cities), 30.0, 0.0))
    found = model.predict([{"city": None}, {"city": ""}, {}, {"city": "Rome"}])
    np.testing.assert_allclose(found, [30, 30, 30, 10], atol=2)


def test_a_long_start_of_gaps_does_not_become_the_average_category():
    cities = np.array([None] * 1000 + [*"ABCDEFGH", None] * 100)
    model = fitted("auto", pd.DataFrame({"city": cities}), np.where(pd.isna(cities), 30.0, 0.0))
    np.testing.assert_allclose(model.predict([{}, {"city": "Z"}]), [30, 30 / 9], atol=2)


def test_a_name_that_a_line_of_vowpal_wabbit_lacks_is_zero(tmp_path):
    values = np.random.default_rng(0).uniform(1, 9, 300)
    (tmp_path / "b.vw").write_text("0 | b\n")
    (asked,) = omdkit.read(tmp_path / "b.vw")
    model = fitted("auto", [{"a": value, "b": 1.0} for value in values], 3 * values)
    assert model.predict(asked.X) == pytest.approx(0, abs=0.5)
    assert model.predict_one(asked.X[0]) == pytest.approx(0, abs=0.5)
    assert model.predict_one({"b": 1.0}) == pytest.approx(15, abs=1)
    at_once, late = (omdkit.preset("auto", task="regression") for _ in range(2))
    for learner in at_once, late:
        learner.learn([{"a": value} for value in values], values)
    at_once.learn(asked.X, [7])
    late.redeem(json.loads(json.dumps(late.issue(asked.X[0]))), 7)
    assert state_of(late) == state_of(at_once)


def holed(seed, rows=120):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 7)) * [1, 1, 1, 5, 1, 9, 1] + [0, 3, 40, 2000, 0, 9, 6]
    X[rng.random(X.shape) < [0.3, 0, 0.1, 0.1, 0, 0, 0]] = 0
    X[rng.random(X.shape) < [0.1, 0.3, 0.1, 0, 0, 0.6, 0]] = np.nan
    X[: rng.integers(1, 9), 4], X[90, 6] = np.nan, 0
    return X, np.nan_to_num(X[:, :3]) @ [1, 1, 0.1] + np.isnan(X[:, 1]) + rng.normal(size=rows)


@pytest.mark.parametrize("block", [3, 6, 16])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.full
def test_engines_agree_on_gaps_and_lemma_1_holds(block, intercept):
    X, y = holed(block)
    spec = {"reg": {"name": "robust", "block": block}, "rule": "newton", "missing": "absent"}
    spec["intercept"] = intercept
    wanted = omdkit.from_spec(spec, engine="reference").learn(X, y)
    for rows in X, scipy.sparse.csr_array(X), pd.DataFrame(X):
        np.testing.assert_allclose(omdkit.from_spec(spec).learn(rows, y), wanted, atol=1e-6)
    assert omdkit.certify(omdkit.from_spec(spec), X, y).holds


def test_merged_shards_keep_what_a_gap_means():
    rng = np.random.default_rng(0)
    X, is_gap = rng.normal(50, 5, (4000, 2)), rng.random(4000) < 0.2
    y = np.where(is_gap, 0, X[:, 0]) + rng.normal(size=4000)
    X[is_gap, 0] = np.nan
    shards = [omdkit.preset("auto", task="regression", missing="absent") for _ in range(2)]
    for k, shard in enumerate(shards):
        shard.learn(X[k::2], y[k::2])
    found = omdkit.merge(shards).predict([[np.nan, 50], [60, 50]])
    np.testing.assert_allclose(found, [0, 60], atol=1)


COLUMNS = {
    "amount": st.sampled_from([0.0, 1.5, -20.25, 3e5, None]),
    "city": st.sampled_from(["Oslo", "Zürich", "New York", "a,b", None]),
    "note": st.sampled_from(['say "hi" to them all', "Где мой заказ и деньги", "ok", None]),
    "sent": st.sampled_from(["2024-03-25 20:05:00", "2023-12-31 01:00:00", None]),
}
FIRST = {"amount": 2.5, "city": "Lima", "note": "fine", "sent": "2024-01-01 00:00:00"}


@presets
@settings(max_examples=8)
@given(st.lists(st.fixed_dictionaries(COLUMNS), min_size=3, max_size=40), st.integers(0, 3))
@pytest.mark.full
def test_the_same_rows_give_the_same_model_from_every_source(tmp_path_factory, preset, rows, at):
    # In one order of keys, since sums in another would round differently.
    rows = [{name: x[name] for name in COLUMNS} for x in (*rows[:at], FIRST, *rows[at:])]
    y, folder = np.arange(len(rows)) % 2, tmp_path_factory.mktemp("rows")
    frame, new = pd.DataFrame(rows), lambda: omdkit.preset(preset, missing="absent")
    frame.assign(y=y).to_csv(folder / "a.csv", index=False)
    frame.assign(y=y).to_parquet(folder / "a.parquet")
    lines = (json.dumps(x | {"y": int(label)}) for x, label in zip(rows, y, strict=True))
    (folder / "a.jsonl").write_text("\n".join(lines))
    sources = [frame, frame.astype({"city": "category"}), pl.from_pandas(frame), pa.table(frame)]
    for path in folder.iterdir():
        (batch,) = omdkit.read(path, "y")
        sources += batch.X, batch.data

    (wanted := new()).learn(rows, y)
    for X in sources:
        (model := new()).learn(X, y)
        assert state_of(model) == state_of(wanted)
    single, ticketed = new(), new()
    for k, (x, label) in enumerate(zip(rows, y, strict=True)):
        single.learn_one(x, label)
        (ticket,) = ticketed.issue_many(frame[k : k + 1])
        ticketed.redeem(json.loads(json.dumps(ticket)), label)
    assert state_of(single) == state_of(wanted)
    assert ticketed.decision_function(rows) == pytest.approx(wanted.decision_function(rows))
