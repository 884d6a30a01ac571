"""Sharp cases, the errata of the published talk, and a regularizer that lies."""

import attrs
import numpy as np
import pytest
from support import stream

import omdkit
from omdkit.plugin import DiagonalQuadratic, Trait
from omdkit.regularizers import Entropy, ScaleInvariantPNorm

pytestmark = pytest.mark.full


@pytest.mark.parametrize(
    "reg", ["euclidean", "second_order", "diagonal", "adagrad", "scale_invariant"]
)
@pytest.mark.parametrize("schedule", ["constant", "sqrt", "adaptive"])
def test_lemma_1_is_an_equality_for_quadratic_regularizers(reg, schedule):
    model = omdkit.compose(reg, "hinge", schedule, engine="reference")
    bound = omdkit.certify(model, *stream(80), u="tightest").bounds["linear_regret"]
    assert bound.observed == pytest.approx(bound.bound, rel=1e-9)


@attrs.frozen
class Stranger(DiagonalQuadratic):
    name = "stranger"
    provides = (Trait.FIXED, Trait.GROWING, Trait.NONNEGATIVE, Trait.HOMOGENEOUS)
    claimed: float = 1.0

    def curvature(self, state):
        return 2.0

    def sigma(self, state):
        return self.claimed


def test_a_stranger_earns_the_theorems_and_an_overstated_sigma_is_caught():
    honest, boastful = (
        omdkit.certify({"reg": Stranger(s), "rule": "hinge"}, *stream()) for s in (1.0, 1.01)
    )
    assert set(honest.bounds) == {
        "linear_regret",
        "composite_regret",
        "mistakes",
        "weighted_updates",
    }
    assert honest.holds
    assert not boastful.bounds["linear_regret"].holds
    assert "VIOLATED linear_regret: at round" in str(boastful)


def theorem_1(reg, X, y, u):
    model = omdkit.compose(
        reg, {"name": "gradient", "loss": "linear"}, "adaptive", intercept=False, engine="reference"
    )
    return omdkit.certify(model, X, y, u).bounds["scale_invariant_regret"]


@attrs.frozen
class PrintedGradient(ScaleInvariantPNorm):
    def mirror(self, theta, state):
        return super().mirror(theta, state) / (self._p(state) - 1)


def test_erratum_1_the_spurious_factor_in_the_gradient():
    X, u = np.vstack([np.ones(10), np.tile(np.eye(10)[0], (199, 1))]), 4.506 * np.eye(10)[0]
    printed = theorem_1(PrintedGradient(), X, None, u)
    assert (printed.observed, printed.bound) == pytest.approx((634.4, 495.0), abs=0.1)
    assert not printed.holds
    assert theorem_1(ScaleInvariantPNorm(), X, None, u).holds


@attrs.frozen
class UnclampedOrder(ScaleInvariantPNorm):
    def _p(self, state):
        return 2 * np.log(2)


def test_erratum_2_p_must_be_at_least_2():
    X, y = np.ones((2, 2)), [1, -1]
    printed_bound = np.sqrt(np.e * 3 * (2 * np.log(2) - 1))
    assert (theorem_1(UnclampedOrder(), X, y, [0, 0]).observed, printed_bound) == pytest.approx(
        (1.876, 1.775), abs=1e-3
    )
    assert theorem_1(ScaleInvariantPNorm(), X, y, [0, 0]).holds


def test_erratum_3_d_alone_is_too_low():
    model, X = omdkit.compose("euclidean", "hinge", intercept=False), np.array([[1.0], [0.1]])
    bound = omdkit.certify(model, X, [1, 1], u=[0]).bounds["mistakes"]
    printed_bound = 2 + (0.1**2 + 2 * model.learn(X, [1, 1])[1] - 2)
    assert (bound.observed, printed_bound, bound.bound) == pytest.approx((1, 0.21, 1))
    assert bound.holds


@attrs.frozen
class NegativeEntropy(Entropy):
    def value(self, w, state):
        return super().value(w, state) - np.log(w.size)

    def conjugate(self, theta, state):
        return super().conjugate(theta, state) + np.log(theta.size)


def test_erratum_4_g_must_not_be_negative():
    def regret(reg):
        model = omdkit.compose(
            reg, {"name": "gradient", "loss": "linear", "eta": 0.1}, "sqrt", engine="reference"
        )
        return omdkit.certify(model, [[1.0, 0.0]] * 4, u=[1, 0]).bounds

    assert not regret(NegativeEntropy())["composite_regret"].holds
    assert not regret(NegativeEntropy())["sqrt_regret"].holds
    assert all(bound.holds for bound in regret(Entropy()).values())


def test_erratum_4_the_penalty_in_7_is_g_over_eta():
    eta, rows = 0.01, 50
    model = omdkit.compose(
        "euclidean", {"name": "gradient", "loss": "linear", "eta": eta}, "linear", intercept=False
    )
    assert omdkit.certify(model, np.ones((rows, 1))).bounds["log_regret"].holds
    w = model.learn(np.ones((rows, 1)))
    regret_with_g = (w * w / 2 - w).sum() - rows * (1 / 2 - 1)
    assert regret_with_g > (1 + np.log(rows)) / 2
