from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import checks, datasets, evaluate, metrics, preprocessing
from support import as_dicts, stream

import omdkit
from omdkit.adapters.river import OMDClassifier, OMDRegressor


@pytest.mark.parametrize(
    "estimator",
    [OMDClassifier(), OMDClassifier(multiclass=False), OMDRegressor()],
    ids=["multiclass", "binary", "regression"],
)
@pytest.mark.filterwarnings("ignore:the table lacks")  # the checks drop columns on purpose
@pytest.mark.full
def test_check_estimator(estimator):
    checks.check_estimator(estimator)


def test_progressive_validation_gives_the_models_own_loss():
    X, y = zip(*datasets.Phishing(), strict=True)
    scores = omdkit.preset("auto").learn(X, y)
    found = evaluate.progressive_val_score(
        datasets.Phishing(), OMDClassifier(multiclass=False), metrics.LogLoss()
    )
    assert found.get() == pytest.approx(np.logaddexp(0, np.where(y, -scores, scores)).mean())


def test_a_pipeline_with_classes_that_come_as_they_like():
    pipeline = preprocessing.StandardScaler() | OMDClassifier()
    assert (
        evaluate.progressive_val_score(datasets.ImageSegments(), pipeline, metrics.Accuracy()).get()
        > 0.85
    )


def test_any_hashable_is_a_key():
    odd, plain = OMDRegressor(), OMDRegressor()
    for k in range(20):
        odd.learn_one({("red", "boat"): k % 3, "red": 1, 2.5: k % 2, None: k}, k % 5)
        plain.learn_one({"a": k % 3, "b": 1, "c": k % 2, "d": k}, k % 5)
    assert odd.predict_one({("red", "boat"): 2}) == pytest.approx(plain.predict_one({"a": 2}))


def test_many_rows_are_learned_as_one_by_one():
    rows, labels = zip(*datasets.Phishing().take(100), strict=True)
    frame, many, one = pd.DataFrame(rows, range(5, 105)), OMDClassifier(), OMDClassifier()
    many.learn_many(frame, pd.Series(labels, frame.index))
    for x, y in zip(rows, labels, strict=True):
        one.learn_one(x, y)
    wanted = pd.DataFrame(map(one.predict_proba_one, rows), frame.index)
    pd.testing.assert_frame_equal(many.predict_proba_many(frame), wanted)
    assert many.predict_many(frame).tolist() == list(map(one.predict_one, rows))


def test_text_dates_and_crosses_reach_the_model():
    features = ["auto", {"name": "cross", "columns": ["a", "b"]}]
    x = {"note": "where is my order", "sent": pd.Timestamp("2024-03-25 08:00"), "a": 2, "b": 3}
    for estimator in (OMDClassifier(features=features), OMDRegressor(features=features).clone()):
        estimator.learn_one(x, 1)
        assert {"note:order", "sent:hour=8", "a*b"} < set(estimator.model.feature_names)


@pytest.mark.full
def test_a_spec_gives_any_kind_of_model():
    spec = {"mix": ["auto", {"preset": "auto", "walk": 0.1}]}
    X, y = zip(*datasets.Phishing().take(40), strict=True)
    scores = omdkit.from_spec(spec).learn(X, y)
    found = evaluate.progressive_val_score(
        zip(X, y, strict=True), OMDClassifier(spec=spec, multiclass=False), metrics.LogLoss()
    )
    assert found.get() == pytest.approx(np.logaddexp(0, np.where(y, -scores, scores)).mean())


@pytest.mark.full
@pytest.mark.usefixtures("unchecked_types")
@pytest.mark.filterwarnings("ignore:the table lacks")
@pytest.mark.parametrize(
    "estimator",
    [OMDRegressor(preset="live"), OMDClassifier(preset="forest", multiclass=False)],
    ids=["live", "forest"],
)
def test_check_estimator_with_trees(estimator):
    checks.check_estimator(estimator)


@pytest.mark.parametrize("by_time", [False, True])
@pytest.mark.parametrize("task", ["binary", "regression"])
def test_late_labels_as_river_has_them(task, by_time):
    X, signs = stream(80, 4)
    rows, y = as_dicts(X), (signs > 0 if task == "binary" else X[:, 0] + signs).tolist()
    seconds = np.cumsum(np.random.default_rng(0).choice([0, 30, 60, 600], 80)).tolist()
    times = [datetime(2024, 3, 20) + timedelta(seconds=second) for second in seconds]
    delay, moments = timedelta(minutes=10) if by_time else 9, iter(times)
    steps = evaluate.iter_progressive_val_score(
        zip(rows, y, strict=True),
        OMDClassifier(multiclass=False) if task == "binary" else OMDRegressor(),
        metrics.LogLoss() if task == "binary" else metrics.RMSE(),
        moment=(lambda x: next(moments)) if by_time else None,
        delay=delay,
    )
    power = 1 if task == "binary" else 2
    totals = [0, *(k * next(iter(step.values())).get() ** power for k, step in enumerate(steps, 1))]
    model = omdkit.preset("auto", task=task)
    result = omdkit.evaluate(model, rows, y, delay=delay, time=times if by_time else None)
    found = result.metrics["log_loss" if task == "binary" else "rmse"]
    blind, first = np.argmax(result.scores != 0), int(task == "binary")  # River counts them all
    assert result.blind == blind - first > 0
    wanted = (totals[-1] - totals[blind] + totals[first]) / (80 - result.blind)
    assert found**power == pytest.approx(wanted, rel=1e-9)


def test_polars_is_answered_in_polars():
    X = pl.DataFrame({"a": [1.0, None, 3.0]})
    (estimator := OMDClassifier()).learn_many(X, ["x", "y", "x"])
    assert estimator.predict_many(X).to_list() == estimator.model.predict(X).tolist()
    assert estimator.predict_proba_many(X).columns == ["x", "y"]


def test_a_class_that_has_not_come_is_left_out():
    (estimator := OMDClassifier(multiclass=False)).learn_one({"a": 1.0}, "spam")
    assert list(estimator.predict_proba_one({"a": 1.0})) == ["spam"]
    assert list(estimator.predict_proba_many(pd.DataFrame({"a": [1.0]}))) == ["spam"]
