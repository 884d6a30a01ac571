"""Stages in a model: what they give, and that every way in gives the same."""

import pickle

import attrs
import numpy as np
import pandas as pd
import pytest
from support import features_of, state_of

import omdkit
from omdkit.adapters import dask, sklearn
from omdkit.data.encoder.replies import Replier
from omdkit.errors import DataError, RowError, SpecError
from omdkit.plugin import FeatureStage

CROSS = {"name": "cross", "columns": ["city", "device", "price"]}
STAGES = ["auto", CROSS, {"name": "calendar", "column": "paid", "format": "unix"}]


def mails(rows=120, seed=0):
    rng = np.random.default_rng(seed)
    words = np.array(["refund", "Order", "late", "thanks", "café", "退款退货", "now!", "my"])
    sent = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 10**7, rows), unit="s")
    X = pd.DataFrame(
        {
            "subject": [" ".join(rng.choice(words, rng.integers(1, 9))) for _ in range(rows)],
            "price": rng.exponential(20, rows).round(2),
            "sent": sent,
            "city": rng.choice(["New York", "Oslo", "Lima"], rows),
            "paid": rng.integers(10**9, 2 * 10**9, rows).astype(float),
            "device": rng.choice(["ios", "web"], rows),
        }
    )
    y = np.where(X["subject"].str.contains("refund") ^ (rng.random(rows) < 0.1), 1, -1)
    return X.mask((rng.random(X.shape) < 0.1) & (np.arange(rows) > 0)[:, None]), y


def staged(**options):
    return omdkit.preset("auto", **{"missing": "absent", "features": STAGES, **options})


@pytest.mark.parametrize(
    "text",
    [
        "New York",
        "Rio de Janeiro",
        "18 to 24",
        "Married-civ-spouse",
        "N14228",
        "北京市",
        "a,b,c,d,e",
    ],
)
def test_short_values_stay_categories(text):
    assert features_of({"c": text, "n": 2.5}, "auto") == {f"c={text}": 1, "n": 2.5}


def test_auto_decides_cell_by_cell_and_is_overruled():
    x = {"a": "Cancel my order", "d": "Where Is My Order", "b": "今天天气很好", "c": "8:30"}
    assert {"d:where", "a:my order", "b:天气", "c:hour=8"} < features_of(x, "auto").keys()
    as_written = {f"{name}={value}": 1 for name, value in x.items()}
    assert features_of(x, "auto", categorical=[*x]) == features_of(x) == as_written
    words = {"name": "words", "column": "c"}
    assert features_of({"c": "8:30"}, "auto", words).keys() == {"c:8", "c:30", "c:8 30"}


def test_only_auto_has_stages_by_default_and_without_them_dates_are_refused():
    assert omdkit.preset("auto").spec["features"] == [{"name": "auto", "package": "omdkit"}]
    for model in (omdkit.compose("robust", "newton"), omdkit.preset("auto", features=[])):
        assert model.spec["features"] == []
        with pytest.raises(DataError, match="'sent' holds timestamp.*features='auto'"):
            model.learn(*mails())


def test_cross_takes_each_pair_that_the_row_has():
    x = {"city": "Oslo", "device": "ios", "price": 3.0}
    itself = {"city=Oslo": 1, "device=ios": 1, "price": 3}
    pairs = {"city=Oslo*device=ios": 1, "city=Oslo*price": 3, "device=ios*price": 3}
    assert features_of(x, CROSS) == itself | pairs
    assert features_of({"city": 2, "price": 3}, CROSS) == {"city": 2, "price": 3, "city*price": 6}
    assert features_of({"city": 2, "price": 3}, CROSS, categorical=["city"])["city=2*price"] == 3
    coded = pd.DataFrame({"city": pd.Categorical([2]), "price": [3]})
    assert features_of(coded, CROSS)["city=2*price"] == 3


def test_a_stage_sees_what_the_schema_makes_of_a_cell():
    model = omdkit.preset("auto", task="regression", features=[CROSS], missing="absent")
    model.learn([{"city": "Oslo", "price": 2.0}, {"city": "Oslo", "price": "$1,000"}], [1, 9])
    assert model.feature_names == ["city=Oslo", "price", "city=Oslo*price"]
    for given, meant in (("990", 990.0), ("n/a", None)):
        x, plain = ({"city": "Oslo", "price": price} for price in (given, meant))
        assert model.decision_one(x) == model.decision_function([x]) == model.decision_one(plain)


@pytest.mark.parametrize("levels", [3, 20])
def test_crossed_probabilities_are_calibrated(levels):
    rng, rows = np.random.default_rng(0), 40_000
    a, b, x = rng.integers(0, levels, rows), rng.integers(0, levels, rows), rng.normal(size=rows)
    truth = rng.normal(size=(levels, levels))[a, b] + rng.normal(size=levels)[a] * x
    y = np.where(rng.random(rows) < 1 / (1 + np.exp(-truth)), 1, -1)
    stage = {"name": "cross", "columns": ["a", "b", "x"]}
    model = omdkit.preset("auto", features=[stage], categorical=["a", "b"])
    late = slice(rows // 2, None)
    scores = model.learn(pd.DataFrame({"a": a, "b": b, "x": x}), y)[late]
    loss, least = (np.logaddexp(0, -y[late] * guess).mean() for guess in (scores, truth[late]))
    assert loss < 1.04 * least
    bins = pd.DataFrame({"said": 1 / (1 + np.exp(-scores)), "seen": y[late] > 0})
    means = bins.groupby(pd.qcut(scores, 10), observed=True).mean()
    assert (means["said"] - means["seen"]).abs().max() < 0.04


@pytest.mark.parametrize("options", [{}, {"max_names": 100}, {"hash_bits": 8}], ids=str)
def test_one_stream_one_model(options, tmp_path):
    X, y = mails()
    whole, chunked, single, filed = (staged(**options) for _ in range(4))
    scores, dicts = whole.learn(X, y), X.to_dict("records")
    for rows in np.array_split(np.arange(len(y)), 7):
        chunked.learn(X.iloc[rows], y[rows])
        chunked = pickle.loads(pickle.dumps(chunked))
    assert state_of(chunked) == state_of(whole)
    for x, label, score in zip(dicts, y, scores, strict=True):
        assert single.decision_one(x) == pytest.approx(score, abs=1e-7)
        single.learn_one(dict(reversed(x.items())), label)
    assert set(single.feature_names or ()) == set(whole.feature_names or ())

    table = X.assign(y=y)
    table.to_csv(tmp_path / "a.csv", index=False, date_format="%m/%d/%Y %I:%M:%S %p")
    table.to_json(tmp_path / "a.jsonl", orient="records", lines=True, date_format="iso")
    table.to_parquet(tmp_path / "a.parquet")
    for path in tmp_path.iterdir():
        filed = staged(**options)
        found = [filed.learn(batch.X, batch.y) for batch in omdkit.read(path, "y")]
        assert np.concatenate(found) == pytest.approx(scores, abs=1e-7)


def test_everything_that_takes_a_model_sees_its_features(tmp_path):
    X, y = mails(80)
    model = staged()
    scores = model.learn(X, y)
    loss, final = np.logaddexp(0, -y * scores).mean(), model.decision_function(X)
    assert omdkit.compare([model.spec], X, y).winner.metrics["log_loss"] == pytest.approx(loss)
    report = omdkit.certify(model.spec, X.iloc[:20], y[:20])
    (short := staged()).learn(X.iloc[:20], y[:20])
    assert report.holds
    assert len(report.bounds["linear_regret"].u) == len(short.feature_names) + 1

    options = {"features": STAGES, "missing": "absent", "shuffle": False}
    assert sklearn.OMDClassifier(**options).fit(X, y).decision_function(X) == pytest.approx(final)
    dated = sklearn.OMDRegressor(missing="absent").fit(X[["sent", "price"]], y)
    assert "sent:elapsed" in dated.model_.feature_names

    shards = [staged(), staged()]
    for k, shard in enumerate(shards):
        shard.learn(X.iloc[k::2], y[k::2])
        X.assign(y=y).iloc[k::2].to_parquet(tmp_path / f"{k}.parquet")
    merged = omdkit.merge(shards)
    assert set(merged.feature_names) == set(model.feature_names)
    trained = dask.train(model, tmp_path, "y", client="synchronous")
    assert trained.decision_function(X) == pytest.approx(merged.decision_function(X))


def test_a_row_that_a_stage_refuses_changes_nothing():
    X, y = mails(30)
    rows, bad = X.to_dict("records"), [3, 4, 29]
    for k in bad:
        rows[k] |= {"paid": 1e30, "subject": "never seen before at all"}
    with pytest.raises(RowError, match="row 3: column 'paid': 1e[+]30 is no date") as caught:
        staged().learn(rows, y)
    assert len(caught.value.scores) == 3
    skipping, clean = staged(), staged()
    assert np.flatnonzero(np.isnan(skipping.learn(rows, y, on_bad="skip"))).tolist() == bad
    clean.learn([x for k, x in enumerate(rows) if k not in bad], np.delete(y, bad))
    with pytest.raises(RowError, match="column 'paid'"):
        skipping.learn_one(rows[3], 1)
    assert state_of(skipping) == state_of(clean)


def test_a_stage_needs_its_columns():
    X, y = mails(5)
    with pytest.raises(DataError, match="reads the column 'Subject'.*Did you mean 'subject'"):
        staged(features=[{"name": "words", "column": "Subject"}]).learn(X, y)
    with pytest.raises(DataError, match="columns with names"):
        staged().learn(np.eye(5), y)
    with pytest.raises(SpecError, match="features.1: cross: .*2 to 64 different"):
        staged(features=["auto", {"name": "cross", "columns": ["a", "a"]}])


def test_past_the_cap_names_are_hashed_and_still_learned():
    rng = np.random.default_rng(0)
    model = omdkit.preset("auto", max_names=500)
    for k in range(8):
        model.learn([{f"key{k}-{i}": 1.0} for i in range(1000)], rng.choice([0, 1], 1000))
    names = model.feature_names
    assert names[:500] == [f"key0-{i}" for i in range(500)]
    assert set(names[500:]) <= {f"hashed#{k}" for k in range(500)}
    assert len(state_of(model)[0]["columns"]["number"]) == 500
    model.learn([{"late": "good"}, {"late": "bad"}] * 200, [1, 0] * 200)
    assert model.predict([{"late": "good"}, {"late": "bad"}]).tolist() == [1, 0]
    assert len(model.feature_names) <= 1000


@pytest.mark.parametrize(
    ("stage", "values"),
    [
        ("auto", "text number {0} is long, 第一个"),
        ("auto", "{0}-01-01 08:00"),
        ({"name": "words", "column": "a", "characters": 3}, "word{0}"),
        ({"name": "cross", "columns": ["a", "b"]}, "value {0}"),
    ],
)
def test_python_is_asked_nothing_for_each_cell(monkeypatch, stage, values):
    asked, replies = [], Replier.replies
    monkeypatch.setattr(Replier, "replies", lambda *a: asked.extend(a[1]) or replies(*a))
    X = pd.DataFrame({name: [values.format(2000 + k) for k in range(3000)] for name in "ab"})
    omdkit.preset("perceptron", features=[stage]).learn(X, np.arange(3000) % 2)
    assert len(asked) < 5


@attrs.frozen
class Initial(FeatureStage):
    name = "initial"
    column: str

    def features(self, cells):
        return {f"initial={cells[0].value[0]}": 1.0}


def test_a_stage_from_a_script_pickles_and_must_be_registered_to_be_saved(tmp_path):
    model = omdkit.preset("auto", features=["auto", Initial("name")])
    model.learn([{"name": "Ann"}, {"name": "Bo"}], [1, 0])
    assert pickle.loads(pickle.dumps(model)).predict_one({"name": "Al"}) == 1
    with pytest.raises(omdkit.errors.ModelFileError, match="pass Initial to omdkit.register"):
        model.save(tmp_path / "model.omd")


def test_a_plugins_stage_is_found_by_name_and_saved(tmp_path):
    x = {"a": "Oslo", "b": "8:30"}
    both = {"a:length": 4, "a=Oslo": 1, "b:length": 4, "b:hour=8": 1, "b": 30_600}
    assert features_of(x, "length", "auto") == both
    model = omdkit.preset("auto", features=["length", "auto"])
    model.learn([x, {"a": "Rio"}], [1, 0])
    model.save(tmp_path / "model.omd")
    loaded = omdkit.load(tmp_path / "model.omd")
    assert loaded.spec["features"][0] == {"name": "length", "package": "omdkit-sample"}
    scores = [loaded.decision_one(x), loaded.decision_one(x)]
    assert scores == pytest.approx(model.decision_function([x, x]))
