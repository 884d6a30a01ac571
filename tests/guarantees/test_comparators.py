"""The best u in hindsight, against other solvers; and the report."""

import json
import tracemalloc

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from sklearn.linear_model import Lasso, LogisticRegression, QuantileRegressor
from support import as_dicts, stream

import omdkit
from omdkit.engine.search import comparators, smoothing
from omdkit.errors import DataError
from omdkit.protocols import limits

pytestmark = pytest.mark.full

X, SIGNS = stream(300)
Y = X @ np.arange(6) + np.random.default_rng(1).normal(size=300)


def best(loss, y, reg="euclidean", X=X, **options):
    model = omdkit.compose(
        reg,
        {"name": "gradient", "loss": loss, "eta": 1e-12},
        intercept=False,
        engine="reference",
        **options,
    )
    bound = omdkit.certify(model, X, y).bounds["composite_regret"]
    assert bound.converged
    assert bound.note == "best in hindsight"
    return bound.u


def test_least_squares_on_raw_columns():
    raw = X * np.logspace(-5, 5, 6)
    np.testing.assert_allclose(
        best("squared", Y, X=raw) * np.logspace(-5, 5, 6), np.linalg.lstsq(X, Y)[0], atol=1e-6
    )


def test_logistic_regression():
    peer = LogisticRegression(C=np.inf, fit_intercept=False, tol=1e-10, max_iter=1000).fit(X, SIGNS)
    np.testing.assert_allclose(best("logistic", SIGNS), peer.coef_[0], atol=1e-4)


def test_a_loss_with_a_kink():
    peer = QuantileRegressor(quantile=0.8, alpha=0, fit_intercept=False).fit(X, Y)
    np.testing.assert_allclose(best({"name": "quantile", "tau": 0.8}, Y), peer.coef_, atol=1e-4)


def test_the_hinge_loss_reaches_its_linear_programme():
    rows = np.hstack([-SIGNS[:, None] * X, -np.eye(300)])
    peer = scipy.optimize.linprog(
        [0] * 6 + [1] * 300, rows, -np.ones(300), bounds=[(None, None)] * 6 + [(0, None)] * 300
    )
    assert np.maximum(1 - SIGNS * (X @ best("hinge", SIGNS)), 0).sum() == pytest.approx(
        peer.fun, rel=1e-6
    )


@pytest.mark.parametrize("first_reach", [0.03, 1e-5])
def test_rows_far_from_the_kink_are_set_aside_without_moving_the_answer(first_reach, monkeypatch):
    # The smaller reach keeps too few rows, so that answer has to be thrown away.
    monkeypatch.setattr(smoothing, "_REACHES", (first_reach, 0.3))
    rng = np.random.default_rng(0)
    tall = rng.normal(size=(2000, 8)) * (rng.random((2000, 8)) < 0.2)
    y = tall @ np.arange(8) + rng.standard_t(3, 2000)
    peer = QuantileRegressor(alpha=0, fit_intercept=False).fit(tall, y).coef_
    ours, theirs = (np.abs(tall @ u - y).sum() for u in (best("absolute", y, X=tall), peer))
    assert ours == pytest.approx(theirs, rel=1e-7)


def test_an_l1_penalty_gives_exact_zeros():
    u = best("squared", Y, penalty={"name": "l1", "strength": 0.15})
    peer = Lasso(0.15, fit_intercept=False, tol=1e-12).fit(X, Y).coef_
    np.testing.assert_allclose(u, peer, atol=1e-3)
    assert np.array_equal(u == 0, peer == 0)
    assert (u == 0).any()


def test_a_penalty_and_a_kink_together():
    u = best("absolute", Y, penalty={"name": "l1", "strength": 0.05})
    peer = QuantileRegressor(alpha=0.025, fit_intercept=False).fit(X, Y).coef_
    ours, theirs = (np.abs(X @ v - Y).mean() + 0.05 * np.abs(v).sum() for v in (u, peer))
    assert ours == pytest.approx(theirs, rel=1e-5)


@pytest.mark.parametrize(
    ("reg", "constraint", "bounds"),
    [
        ({"name": "euclidean", "radius": 2}, {"type": "ineq", "fun": lambda u: 4 - u @ u}, None),
        ("entropy", {"type": "eq", "fun": lambda u: u.sum() - 1}, [(0, 1)] * 6),
    ],
)
def test_the_ball_and_the_simplex(reg, constraint, bounds):
    def loss(u):
        return np.square(X @ u - Y / 2).mean()

    peer = scipy.optimize.minimize(
        loss, np.ones(6) / 6, constraints=constraint, bounds=bounds, tol=1e-12
    )
    assert loss(best("squared", Y / 2, reg)) == pytest.approx(peer.fun, rel=1e-6)


@pytest.mark.parametrize("loss", ["logistic", "linear"])
def test_where_no_u_is_best_the_tightest_is_used(loss):
    report = omdkit.certify(
        {"preset": "adagrad", "loss": loss}, X, np.where(X[:, 0] + X[:, 1] > 0.01, 1, -1)
    )
    bound = report.bounds["composite_regret"]
    assert "no u is best" in bound.note
    assert 0 < bound.observed < bound.bound < 1e4


def test_a_solver_that_stops_early_says_so(monkeypatch):
    monkeypatch.setattr(comparators, "_ROUNDINGS", (1.0,))
    report = omdkit.certify({"preset": "adagrad", "loss": "absolute"}, X, Y)
    assert "did not converge" in str(report)


@pytest.mark.parametrize(
    ("spec", "name"),
    [
        ("perceptron", "mistakes"),
        ("pnorm_perceptron", "mistakes"),
        ({"preset": "rda", "loss": "hinge"}, "composite_regret"),
    ],
)
def test_no_nearby_u_is_much_tighter(spec, name):
    found, rng = omdkit.certify(spec, X, SIGNS, "tightest").bounds[name], np.random.default_rng(0)
    for u in (0.9 * found.u, 1.1 * found.u, *(found.u + 0.1 * rng.normal(size=(4, 7)))):
        other = omdkit.certify(spec, X, SIGNS, u).bounds[name]
        assert other.bound - other.observed > 0.995 * (found.bound - found.observed)


def test_a_given_u_has_the_intercept_last_or_goes_by_name():
    model, u = omdkit.preset("vaw"), np.arange(7.0)
    bound = omdkit.certify(model, X, Y, u).bounds["vaw_regret"]
    regret = np.cumsum(np.square(model.learn(X, Y) - Y) - np.square(X @ u[:6] + 6 - Y)) / 2
    np.testing.assert_allclose(bound.curve.observed, regret)
    assert (bound.u.tolist(), bound.curve.t.tolist()) == (u.tolist(), list(range(1, 301)))
    named = omdkit.certify(model, as_dicts(X), Y, {None: 6} | {f"f{j}": j for j in range(6)})
    assert (named.bounds["vaw_regret"].bound, model.rounds) == (pytest.approx(bound.bound), 300)


@pytest.mark.parametrize(
    ("u", "message"), [([0.5] * 6, "outside.*simplex"), ([1.0], "shape"), ([np.nan] * 6, "NaN")]
)
def test_a_bad_u_is_refused(u, message):
    with pytest.raises(DataError, match=message):
        omdkit.certify("exponentiated_gradient", X, Y, u)


def test_failing_premises_are_named():
    report = omdkit.certify("diagonal_arow", X, SIGNS)
    assert "never falls" in report.skipped["composite_regret"]
    assert (
        f"composite_regret: {report.skipped['composite_regret']}"
        in omdkit.preset("diagonal_arow").explain()
    )
    assert (
        "at least the 7"
        in omdkit.certify({"preset": "scale_invariant", "d": 3}, X, Y).skipped[
            "scale_invariant_regret"
        ]
    )


def test_the_report_as_json_html_and_a_plot():
    report = omdkit.certify("pegasos", X, SIGNS)
    assert (
        json.loads(report.to_json())["bounds"]["log_regret"]["bound"]
        == report.bounds["log_regret"].bound
    )
    assert "<td>log_regret</td>" in report._repr_html_()
    drawn = {line.get_label(): line.get_ydata() for line in report.plot().lines}
    assert np.array_equal(drawn["log_regret: bound"], report.bounds["log_regret"].curve.bound)


def test_a_game_is_certified_with_lemma_1():
    Z = np.random.default_rng(0).normal(size=(50, 2, 3))
    report = omdkit.certify(omdkit.MirrorDescent("euclidean", (2, 3)), Z)
    (bound,) = report.bounds.values()
    np.testing.assert_allclose(bound.u, Z.sum(axis=0))
    assert bound.observed == pytest.approx(
        (np.square(Z.sum(axis=0)).sum() + np.square(Z).sum()) / 2
    )


def test_sparse_data_is_never_made_dense_and_limits_are_refused():
    rows = scipy.sparse.random_array((1500, 20_000), density=3e-4, format="csr", rng=0)
    omdkit.certify("perceptron", rows[:9], np.resize(SIGNS, 9))
    tracemalloc.start()
    omdkit.certify("perceptron", rows, np.resize(SIGNS, 1500))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1500 * np.unique(rows.indices).size * 8 / 4
    with pytest.raises(DataError, match="at most 5,000,000 rows"):
        omdkit.certify("perceptron", np.broadcast_to(1.0, (limits.CERTIFY_ROWS + 1, 1)), [])
