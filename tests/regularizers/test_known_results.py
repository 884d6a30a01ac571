"""Results that come from elsewhere: scikit-learn, closed forms and published tables."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Perceptron, SGDClassifier
from streams import data_file, svmlight
from support import stream

import omdkit

engines = pytest.mark.parametrize("engine", ["compiled", "reference"])


@engines
def test_perceptron_weights_are_scikit_learns(engine):
    X, y = stream()
    peer = Perceptron(shuffle=False).partial_fit(X, y, [-1, 1])
    model = omdkit.preset("perceptron", engine=engine)
    model.learn(X, y)
    np.testing.assert_allclose(
        [*model.weights, model.bias], [*peer.coef_[0], *peer.intercept_], atol=1e-12
    )


@engines
def test_passive_aggressive_weights_are_scikit_learns(engine):
    X, y = stream()
    peer = SGDClassifier(
        penalty=None, learning_rate="pa1", eta0=0.7, fit_intercept=False, shuffle=False
    )
    model = omdkit.preset("passive_aggressive", C=0.7, intercept=False, engine=engine)
    model.learn(X, y)
    np.testing.assert_allclose(model.weights, peer.partial_fit(X, y, [-1, 1]).coef_[0], 1e-10)


@engines
@pytest.mark.parametrize(("name", "ahead"), [("rls", 0), ("vaw", 1)])
def test_rls_and_vaw_are_ridge_regression(engine, name, ahead):
    X, y = stream(60)
    ridge = [
        X[t] @ np.linalg.solve(0.3 * np.eye(6) + X[: t + ahead].T @ X[: t + ahead], X[:t].T @ y[:t])
        for t in range(60)
    ]
    scores = omdkit.preset(name, a=0.3, intercept=False, engine=engine).learn(X, y)
    np.testing.assert_allclose(scores, ridge, atol=1e-11)


def test_arow_is_the_published_update():
    (X, y), r = stream(), 2.0
    mean, covariance = np.zeros(6), np.eye(6)
    for x, label in zip(X, y, strict=True):
        if (loss := 1 - label * mean @ x) > 0:
            pull = covariance @ x
            mean += loss / (x @ pull + r) * label * pull
            covariance -= np.outer(pull, pull) / (x @ pull + r)
    model = omdkit.preset("arow", a=r, intercept=False)
    model.learn(X, y)
    np.testing.assert_allclose(model.weights, mean, 1e-10)


def mistake_rate(name, file, **keywords):
    (X, y), rates = svmlight(file), []
    for seed in range(20):
        order = np.random.default_rng(seed).permutation(y.size)
        scores = omdkit.preset(name, intercept=False, **keywords).learn(X[order], y[order])
        rates.append(np.mean((scores >= 0) != (y[order] > 0)))  # ties are common, and count as +1
    return np.mean(rates)


@pytest.mark.full
def test_published_mistake_rates():
    """From the LIBOL manual's Table 3, and the README of SOL."""
    assert mistake_rate("perceptron", "svmguide3.libsvm.gz") == pytest.approx(0.332, abs=0.012)
    assert 1 - mistake_rate("perceptron", "a1a.libsvm") == pytest.approx(0.7713, abs=0.0054)
    assert 1 - mistake_rate("arow", "a1a.libsvm", a=4) == pytest.approx(0.8211, abs=0.0061)


def test_exponentiated_gradients_wealth_on_nyse():
    model = omdkit.preset("exponentiated_gradient", loss="log_wealth", eta=0.05)
    assert model.learn(pd.read_csv(data_file("nyse_o.csv.gz"))).prod() == pytest.approx(
        27.0949, abs=5e-5
    )


@engines
def test_two_experts_with_huge_total_losses(engine):
    model = omdkit.preset("exponentiated_gradient", loss="linear", engine=engine)
    model.learn([[-10000.0, -10001.0]])
    np.testing.assert_allclose(model.weights, [0.7310585786, 0.2689414214])


@engines
def test_dual_averaging_with_a_penalty_in_closed_form(engine):
    penalty = {"name": "elastic_net", "l1": 0.5, "l2": 2}
    model = omdkit.compose(
        "euclidean", "vaw", "sqrt", penalty=penalty, intercept=False, engine=engine
    )
    model.learn([[1.0, 0.5, -2.0]] * 3, [1, 1, 1])
    assert model.weights.tolist() == pytest.approx([1 / 10, 0, -4 / 10], abs=0)


@pytest.mark.parametrize("engine", ["compiled", "reference"])
@pytest.mark.parametrize("b", [1.0, 6.0])
def test_narow_is_orabona_and_crammers_algorithm(engine, b):
    (X, y), A, theta, wanted = stream(150), np.eye(6), np.zeros(6), []
    for x, label in zip(X := 2 * X, y, strict=True):
        chi = x @ np.linalg.solve(A, x)
        ahead = A + np.outer(x, x) * (b * chi - 1) / chi if b * chi > 1 else A
        wanted.append(x @ np.linalg.solve(ahead, theta))
        if label * wanted[-1] < 1:
            A, theta = ahead, theta + label * x
    model = omdkit.preset("narow", b=b, intercept=False, engine=engine)
    np.testing.assert_allclose(model.learn(X, y), wanted, atol=1e-10)
    assert np.linalg.det(A) > 2
