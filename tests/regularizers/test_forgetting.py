"""Forgetting, against padasip and the textbook filters."""

import copy
import pickle

import numpy as np
import padasip
import pytest
import scipy.sparse
from support import few_of, is_finite, state_of, stream

import omdkit
from omdkit.errors import CompositionError, SpecError
from omdkit.models.model import driver_of

pytestmark = pytest.mark.full

engines = pytest.mark.parametrize("engine", ["compiled", "reference"])
FORGETTING = {
    "rls": {"preset": "rls", "forget": 0.98},
    "vaw": {"preset": "vaw", "forget": 0.98},
    "auto": {"preset": "auto", "task": "regression", "walk": 0.01},
    "kalman": {"reg": "kalman", "rule": "newton"},
    "diagonal forget": {
        "reg": {"name": "diagonal", "forget": 0.98, "lookahead": False},
        "rule": "vaw",
    },
    "diagonal walk": {
        "reg": {"name": "diagonal", "walk": 0.001, "lookahead": False},
        "rule": "vaw",
    },
}
forgetting = pytest.mark.parametrize("name", few_of(FORGETTING, ("rls", "auto").__contains__))


@pytest.mark.parametrize("engine", ["compiled", "reference"])
@pytest.mark.parametrize("units", [1.0, 1e-4, 1e5])
@pytest.mark.parametrize("forget", [0.9, 0.99])
def test_rls_is_padasips_filter(engine, units, forget):
    X, y = stream(1500, 4, density=1)
    X, a = units * X, 0.1 * units**2
    wanted = padasip.filters.FilterRLS(4, mu=forget, eps=a, w="zeros").run(y, X)[0]
    model = omdkit.preset("rls", a=a, forget=forget, intercept=False, engine=engine)
    np.testing.assert_allclose(model.learn(X, y), wanted, atol=1e-8)


def test_rls_stays_bounded_where_one_direction_is_excited_and_then_learns_the_others():
    rng = np.random.default_rng(0)
    model = omdkit.preset("rls", forget=0.95, intercept=False)
    X = rng.normal(size=(3_000_000, 1)) * [1.0, -2.0, 0.5, 0.0]
    y = 3 * X[:, 0] + 0.1 * rng.normal(size=len(X))
    assert np.sqrt(np.mean((model.learn(X, y) - y)[-100_000:] ** 2)) < 0.105
    assert is_finite(model)
    assert np.abs(model.weights).max() < 3
    X = rng.normal(size=(400, 4))
    model.learn(X, X @ [1.0, 2.0, 3.0, 4.0])
    np.testing.assert_allclose(model.weights, [1, 2, 3, 4], atol=1e-6)


@engines
def test_kalman_is_the_textbook_filter(engine):
    (X, y), wanted = stream(300, 4), []
    w, P = np.zeros(4), np.eye(4) / 0.5
    for x, label in zip(X, y, strict=True):
        wanted.append(w @ x)
        gain = P @ x / (1 + x @ P @ x)
        w, P = w + gain * (label - w @ x), P - np.outer(gain, x @ P)
        np.fill_diagonal(P, np.minimum(P.diagonal() + 0.01, 1 / 0.5))
    reg = {"name": "kalman", "a": 0.5, "walk": 0.01}
    model = omdkit.compose(reg, "newton", intercept=False, engine=engine)
    np.testing.assert_allclose(model.learn(X, y), wanted, atol=1e-10)


@engines
@pytest.mark.parametrize("rate", [{"forget": 0.97}, {"walk": 0.02}], ids=str)
def test_the_lazy_diagonal_equals_one_that_ages_every_feature_in_every_round(engine, rate):
    (X, y), wanted = stream(200, 8, density=0.2), []
    w, A = np.zeros(8), np.ones(8)
    for x, label in zip(X, y, strict=True):
        A = A * rate["forget"] if "forget" in rate else np.maximum(1 / (1 / A + rate["walk"]), 1)
        wanted.append(w @ x)
        w, A = (A * w + label * x) / (A + x * x), A + x * x
    reg = {"name": "diagonal", "lookahead": False, **rate}
    model = omdkit.compose(reg, "vaw", intercept=False, engine=engine)
    np.testing.assert_allclose(model.learn(scipy.sparse.csr_array(X), y), wanted, atol=1e-10)


@pytest.mark.parametrize(
    "name", few_of(["auto", "diagonal forget", "diagonal walk"], "auto".__eq__)
)
def test_a_sparse_round_leaves_other_features_alone(name):
    X = scipy.sparse.random_array((300, 5000), density=0.004, format="csr", rng=0)
    model = omdkit.from_spec(FORGETTING[name])
    model.learn(X, np.arange(300) % 3)
    table = driver_of(model).learner.loop.first.table
    before = table.copy()
    model.learn(X[:1], [5.0])
    assert X[:1].nnz <= np.count_nonzero((table != before).any(axis=1)) <= X[:1].nnz + 65


@forgetting
def test_it_follows_a_rule_that_turns_round(name):
    X = np.random.default_rng(0).normal(size=(6000, 1))
    model = omdkit.from_spec(FORGETTING[name])
    model.learn(X, np.repeat([2, -2], [5000, 1000]) * X[:, 0])
    assert model.weights[0] == pytest.approx(-2, abs=0.01)


@forgetting
def test_it_resumes_exactly_is_certified_and_refuses_to_merge(name):
    (X, y), spec = stream(600), FORGETTING[name]
    whole, first = omdkit.from_spec(spec), omdkit.from_spec(spec)
    scores = whole.learn(X, y)
    first.learn(X[:401], y[:401])
    resumed = pickle.loads(pickle.dumps(first))
    np.testing.assert_array_equal(resumed.learn(X[401:], y[401:]), scores[401:])
    assert state_of(resumed) == state_of(whole)
    report = omdkit.certify(spec, X[:60], y[:60], "tightest")
    assert report.holds, report
    assert list(report.bounds) == ["linear_regret"]
    with pytest.raises(CompositionError, match="forgets, so .* cannot be merged"):
        omdkit.merge([whole, copy.copy(whole)])


@pytest.mark.parametrize("forget", [0, -0.5, 1.01, float("nan"), "0.9"])
@pytest.mark.usefixtures("unchecked_types")
def test_a_factor_out_of_range_is_refused(forget):
    with pytest.raises(SpecError, match="^forget: must be"):
        omdkit.preset("rls", forget=forget)


def test_a_factor_of_one_forgets_nothing():
    X, y = stream()
    scores = [omdkit.preset("rls", **options).learn(X, y) for options in ({}, {"forget": 1})]
    np.testing.assert_array_equal(*scores)
