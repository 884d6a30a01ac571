"""Thresholds, intervals and reasons through every door."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_score, recall_score

import omdkit
from omdkit.adapters import sklearn
from omdkit.errors import SpecError

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(1500, 2)), columns=["debt", "age"])
AMOUNTS = 2 * X.debt + RNG.logistic(size=len(X))
LABELS = np.where(AMOUNTS > 3, "late", "fine")
ROWS = X[:200].to_dict("records")


def train(cli, y, *flags, **options):
    X.assign(y=y).to_csv("d.csv", index=False)
    return cli("train", "d.csv", "--preset", "auto", "--save", "m.omd", *flags, **options)


def predictions(cli, *flags):
    return pd.read_csv(io.StringIO(cli("predict", "m.omd", "d.csv", *flags).out))


def test_every_way_of_predicting_follows_the_threshold():
    model = omdkit.preset("live")
    model.learn(X, LABELS)
    assert model.threshold == 0.5
    model.threshold = 0.2
    for twin in model, model.frozen(), pickle.loads(pickle.dumps(model)):
        chances = twin.predict_proba(ROWS)[:, 1]
        assert ((chances > 0.2) & (chances < 0.5)).any()
        wanted = np.where(chances >= 0.2, "late", "fine").tolist()
        assert twin.predict(ROWS).tolist() == [twin.predict_one(x) for x in ROWS] == wanted
        assert twin.interpret(twin.decision_function(ROWS))[0].tolist() == wanted
    for tickets in model.issue_many(ROWS), map(model.issue, ROWS):
        assert [ticket.prediction for ticket in tickets] == model.predict(ROWS).tolist()


def test_the_adapters_take_both():
    fitted = sklearn.OMDClassifier(threshold=0.2).fit(X, LABELS)
    np.testing.assert_array_equal(fitted.predict(X) == "late", fitted.predict_proba(X)[:, 1] >= 0.2)
    low, high = sklearn.OMDRegressor(interval=0.8).fit(X, AMOUNTS).predict_interval(X).T
    assert AMOUNTS.between(low, high).mean() == pytest.approx(0.8, abs=0.04)
    pytest.importorskip("river")  # whose lowest version needs a later NumPy than ours
    from omdkit.adapters import river

    flagger, ranger = river.OMDClassifier(threshold=0.2), river.OMDRegressor(interval=0.8)
    flagger.learn_many(X, pd.Series(LABELS))
    ranger.learn_many(X, AMOUNTS)
    for x in ROWS:
        assert (flagger.predict_one(x) == "late") == (flagger.predict_proba_one(x)["late"] >= 0.2)
        low, high = ranger.predict_interval_one(x)
        assert low < ranger.predict_one(x) < high


@pytest.mark.parametrize(
    ("model", "threshold", "cause"),
    [
        (omdkit.preset("auto"), 1.0, "between 0 and 1"),
        (omdkit.preset("auto"), np.nan, "threshold"),
        (omdkit.preset("auto", task="multiclass"), 0.2, "is for task 'binary'"),
        (omdkit.preset("perceptron"), 0.2, "loss gives none"),
    ],
)
def test_a_threshold_with_no_meaning_is_refused(model, threshold, cause):
    with pytest.raises(SpecError, match=cause):
        model.threshold = threshold


def test_the_summarys_thresholds_are_scikit_learns(cli):
    flags = "--threshold", 0.25, "--json", "--scores", "s.txt", "--plot", "p.png"
    result, chances = train(cli, LABELS, *flags).json, 1 / (1 + np.exp(-np.loadtxt("s.txt")))
    assert 0.25 in [line["threshold"] for line in result["thresholds"]]
    for line in result["thresholds"]:
        truth, is_flagged = LABELS == "late", chances >= line["threshold"]
        assert line["recall"] == pytest.approx(recall_score(truth, is_flagged))
        assert line["precision"] == pytest.approx(precision_score(truth, is_flagged))
        assert line["flagged"] == pytest.approx(is_flagged.mean())
    groups = pd.DataFrame(result["calibration"])
    assert groups.share @ groups.predicted == pytest.approx(chances.mean())
    assert groups.share @ groups.observed == pytest.approx(truth.mean())
    for flags, threshold in ((), 0.25), (("--threshold", 0.7), 0.7):
        found = predictions(cli, *flags)
        assert ((found.prediction == "late") == (found.probability >= threshold)).all()


def test_predict_adds_the_ends_and_the_reasons(cli):
    result = train(cli, AMOUNTS, "--interval", 0.9, "--json", "--plot", "p.png").json
    assert result["coverage"] == pytest.approx(0.9, abs=0.01)
    found, model = predictions(cli, "--reasons", 3), omdkit.load("m.omd")
    np.testing.assert_allclose(found[["low", "high"]], model.frozen().predict_interval(X))
    for k in range(5):
        wanted = model.reasons(ROWS[k]).columns
        assert [found.reason_1[k], found.reason_2[k]] == list(wanted)
        assert [found.effect_1[k], found.effect_2[k]] == pytest.approx(list(wanted.values()))
    assert found.reason_3.isna().all()


def test_the_wrong_task_is_refused(cli):
    assert "is for --task binary" in train(cli, AMOUNTS, "--threshold", 0.2, code=2).err
    assert "is for --task regression" in train(cli, LABELS, "--interval", 0.9, code=2).err
    assert "between 0 and 1" in train(cli, AMOUNTS, "--interval", 90, code=2).err
