"""Corollary 1 and Lemma 1, with the penalty's strong convexity in β."""

import attrs
import numpy as np
import pytest
from support import few_of, stream

import omdkit

pytestmark = pytest.mark.full

X, Y = stream(120, 4)
RULE = {"name": "gradient", "loss": "absolute", "eta": 0.5}


@pytest.mark.parametrize(("schedule", "scale"), [("constant", np.ones_like), ("sqrt", np.sqrt)])
def test_euclidean_with_l2_has_the_corollarys_own_bound(schedule, scale):
    penalty, u = {"name": "l2", "strength": 3.0}, np.array([0.1, -0.2, 0.0, 0.3])
    reg, t = {"name": "euclidean", "strength": 2.0}, np.arange(1.0, 121)
    model = omdkit.compose(
        reg, RULE, schedule, penalty=penalty, intercept=False, engine="reference"
    )
    beta = 2.0 * scale(t) + 0.5 * t * 3.0
    wanted = scale(t)[-1] * (u @ u) / 0.5 + 0.5 * np.sum(np.square(X).sum(axis=1) / (2 * beta))
    assert omdkit.certify(model, X, Y, u).bounds["composite_regret"].bound == pytest.approx(wanted)
    # All of f is then a quadratic, so Lemma 1 is an equality at the worst u.
    lemma = omdkit.certify(model, X, Y, "tightest").bounds["linear_regret"]
    assert lemma.observed == pytest.approx(lemma.bound)


REGULARIZERS = ["adagrad", "entropy", "pnorm", "second_order", {"name": "euclidean", "radius": 0.1}]


@pytest.mark.parametrize("reg", few_of(REGULARIZERS, ["adagrad", "entropy"].__contains__), ids=str)
@pytest.mark.parametrize("l2", [0.05, 20.0])
@pytest.mark.usefixtures("unchecked_types")
def test_both_hold_against_the_worst_u_and_the_worst_labels(reg, l2):
    penalty = {"name": "elastic_net", "l1": 0.01, "l2": l2}
    model, y = omdkit.compose(reg, RULE, penalty=penalty, engine="reference"), np.empty(30)
    for t, x in enumerate(X[:30]):
        y[t] = -9 if model.decision_one(x) > 0 else 9
        model.learn_one(x, y[t])
    for labels in (y, Y[:30]):
        report = omdkit.certify(model, X[:30], labels, "tightest")
        assert report.holds, report
        assert {"composite_regret", "linear_regret"} <= report.bounds.keys()


def test_a_penalty_that_claims_too_much_is_caught():
    @attrs.frozen
    class Boastful(omdkit.penalties.L2):
        convexity = 3.0

    model = omdkit.compose("euclidean", RULE, penalty=Boastful(1.0), engine="reference")
    bounds = omdkit.certify(model, X, Y, "tightest").bounds
    assert not bounds["linear_regret"].holds
