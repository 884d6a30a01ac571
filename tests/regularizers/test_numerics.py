import mpmath
import numpy as np
import pytest
import scipy.sparse
from support import hybrid_ridge, stream

import omdkit
from omdkit.losses import Logistic
from omdkit.rules import Newton

engines = pytest.mark.parametrize("engine", ["compiled", "reference"])


@engines
@pytest.mark.parametrize("name", ["scale_invariant", "scale_invariant_pnorm", "auto"])
@pytest.mark.full
def test_rescaling_columns_changes_no_score(engine, name):
    X, y = stream()
    factors = 10.0 ** np.array([100, -100, 0, 50, -100, 100])
    plain, scaled = (omdkit.preset(name, engine=engine).learn(rows, y) for rows in (X, X * factors))
    np.testing.assert_allclose(scaled, plain, rtol=1e-9, atol=1e-12)


def test_a_million_rows_of_columns_that_differ_by_1e10():
    rng, scales = np.random.default_rng(0), np.array([1e-5, 1e-2, 1, 1e3, 1e5])
    X = (rng.normal(size=(1_000_000, 5)) + 3) * scales
    y = X @ (rng.normal(size=5) / scales) + rng.normal(size=len(X))
    stacked = np.vstack([X, np.eye(5)]) / scales
    wanted = np.linalg.lstsq(stacked, np.append(y, np.zeros(5)))[0] / scales
    model = omdkit.preset("rls", intercept=False)
    model.learn(X, y)
    np.testing.assert_allclose(model.weights, wanted, rtol=1e-10)


@pytest.mark.full
def test_hybrid_and_auto_stay_right_over_a_million_collinear_rows():
    rng = np.random.default_rng(0)
    codes = np.eye(3)[rng.integers(0, 3, 1_000_000)]  # they add up to the intercept
    X = np.column_stack(
        [np.ones(len(codes)), codes, 1e9 + np.arange(len(codes)), 1e-5 * rng.random(len(codes))]
    )
    y = codes @ [1, 2, 4] + 1e5 * X[:, 5] + 1e-6 * np.arange(len(X)) + rng.normal(size=len(X))
    b = np.abs(X).max(axis=0)
    wanted = np.linalg.lstsq(np.vstack([X / b, 0.05**0.5 * np.eye(6)]), np.append(y, np.zeros(6)))[
        0
    ]
    model = hybrid_ridge()
    model.learn(X, y)
    np.testing.assert_allclose(
        model.decision_function(X[::9973]), X[::9973] / b @ wanted, rtol=1e-8
    )
    (auto := omdkit.preset("auto", loss="squared")).learn(X[:, 1:], y)
    truth = codes @ [1, 2, 4] + 1e5 * X[:, 5] + 1e-6 * np.arange(len(X))
    np.testing.assert_allclose(auto.decision_function(X[::9973, 1:]), truth[::9973], atol=0.02)


def exact_pnorm_score(theta, x, p):
    with mpmath.workdps(60):
        theta, p = [mpmath.mpf(float(v)) for v in theta], mpmath.mpf(p)
        norm = sum(abs(v) ** p for v in theta) ** (1 / p)
        terms = [
            mpmath.sign(v) * abs(v) ** (p - 1) * float(entry)
            for v, entry in zip(theta, x, strict=True)
        ]
        return float(sum(terms) * norm ** (2 - p) / (p - 1))


@engines
@pytest.mark.parametrize(
    ("p", "size"), [(3, 1e120), (50, 1e10), (50, 1e-10), (2000, 1e3), (2.5, 1e-120)]
)
@pytest.mark.full
def test_pnorms_do_not_overflow(engine, p, size):
    X, y = stream(30, density=1)
    model = omdkit.compose({"name": "pnorm", "p": p}, "vaw", intercept=False, engine=engine)
    model.learn(X * size, y)
    assert model.decision_one(X[0]) == pytest.approx(
        exact_pnorm_score(y @ (X * size), X[0], p), rel=1e-9, abs=0
    )


@pytest.mark.parametrize("spike", [1e4, 1e8, 1e30])
@pytest.mark.full
def test_a_running_norm_survives_cancellation(spike):
    X = scipy.sparse.csr_array([[0, 0.3, -0.2], [spike, 0, 0], [-spike, 0, 0]] * 20)
    model = omdkit.compose({"name": "pnorm", "p": 4}, "vaw", intercept=False)
    model.learn(X, np.ones(60))
    wanted = exact_pnorm_score([0, 6, -4], [1, 1, 2], 4)
    assert model.decision_function(scipy.sparse.csr_array([[1.0, 1, 2]]))[0] == pytest.approx(
        wanted, rel=1e-12
    )


def test_the_implicit_point_is_solved_to_convergence():
    rule = Newton(Logistic())
    for s in (-700.0, -30.0, -2.5, 0.0, 4.0, 40.0):
        for reach in (1e-9, 1.0, 17.0, 1e4, 1e12, 1e100):
            v = rule.implicit_point(s, 1.0, reach)
            with mpmath.workdps(50):
                below, above = (u - s - reach / (1 + mpmath.exp(u)) for u in (v - 1e-10, v + 1e-10))
            assert below <= 0 <= above, (s, reach)
