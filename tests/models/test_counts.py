"""The poisson loss, and a loss's link."""

import io

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import mean_poisson_deviance

import omdkit
from omdkit.adapters import river, sklearn
from omdkit.errors import CompositionError

pytestmark = pytest.mark.full

RNG = np.random.default_rng(0)
Z = RNG.normal(size=(4000, 4))
X = Z * [1, 5, 1e6, 1e-4] + [0, 2010, 1.7e9, 0]
LEVELS = Z @ [0.5, -0.3, 0.2, 0.0]
Y = RNG.poisson(np.exp(LEVELS + 1)).astype(float)
POISSON = {"name": "auto", "loss": "poisson"}


@pytest.mark.parametrize("level", [-2, 1, 8, 20])
@pytest.mark.full
def test_one_pass_on_raw_columns_matches_scikit_learns_fit_on_scaled_ones(level):
    y = np.random.default_rng(1).poisson(np.exp(LEVELS + level))
    (model := omdkit.preset("auto", loss="poisson")).learn(X[:3000], y[:3000])
    peer = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-6).fit(Z[:3000], y[:3000])
    ours, theirs = model.predict(X[3000:]), peer.predict(Z[3000:])
    assert mean_poisson_deviance(y[3000:], ours) < 1.02 * mean_poisson_deviance(y[3000:], theirs)
    np.testing.assert_allclose(model.weights * [1, 5, 1e6, 1e-4], peer.coef_, atol=0.02)


@pytest.mark.parametrize("engine", ["compiled", "reference"])
def test_a_score_whose_exponential_overflows_is_still_learned(engine):
    model, x = omdkit.preset("auto", loss="poisson", engine=engine), np.arange(1000) % 2 + 1.0
    model.learn(x[:, None], np.where(x == 2, 1e30, 1))
    assert 50 * model.weights[0] + model.bias > 710
    assert model.predict([[50.0]]) == pytest.approx(9e30)
    model.learn_one(np.array([50.0]), 3)
    assert model.rounds == 1001


def test_predictions_and_metrics_are_counts_and_scores_their_logarithms(cli):
    frame = pd.DataFrame(X).add_prefix("x")
    frame.assign(y=Y).to_csv("d.csv", index=False)
    result = cli("train", "d.csv", "--set", "loss=poisson", "--save", "m.omd", "--json").json
    scores = omdkit.preset("auto", loss="poisson").learn(frame, Y)
    assert result["mae"] == pytest.approx(np.abs(np.exp(scores) - Y)[1:].mean())
    assert result["rmse"] < result["constant"]["rmse"]
    model, out = (
        omdkit.load("m.omd"),
        pd.read_csv(io.StringIO(cli("predict", "m.omd", "d.csv").out)),
    )
    wanted, row = np.exp(model.decision_function(frame)), frame.iloc[0].to_dict()
    (online := river.OMDRegressor(preset=POISSON)).learn_many(frame, Y)
    batch = sklearn.OMDRegressor(preset=POISSON, shuffle=False).fit(frame, Y)
    for found in (out["prediction"], np.exp(out["score"]), model.predict(frame)):
        np.testing.assert_allclose(found, wanted)
    np.testing.assert_allclose([online.predict_many(frame), batch.predict(frame)], [wanted] * 2)
    np.testing.assert_allclose([online.predict_one(row), model.predict_one(row)], wanted[0])


def test_a_negative_count_and_classes_are_refused():
    with pytest.raises(omdkit.RowError, match="row 1: the poisson loss needs a label of 0 or more"):
        omdkit.preset("auto", loss="poisson").learn(X[:2], [1, -1])
    with pytest.raises(CompositionError, match="predicts amounts"):
        omdkit.preset("auto", loss="poisson", task="binary")
