import numpy as np
import pytest
import scipy.sparse

import omdkit
import omdkit.checks


@pytest.mark.parametrize("case", omdkit.checks.cases("omdkit-hypentropy"), ids=str)
@pytest.mark.full
def test_conforms(case):
    case.run()


def test_weights_are_beta_sinh_theta_inside_the_box():
    model = omdkit.compose({"name": "hypentropy", "beta": 0.5, "radius": 3}, "vaw", intercept=False)
    model.learn(scipy.sparse.csr_array([[1.0, 0, -2, 900]]), [1.0])
    assert model.engine == "compiled"
    np.testing.assert_allclose(model.weights, [0.5 * np.sinh(1), 0, 0.5 * np.sinh(-2), 3])


@pytest.mark.full
def test_earns_corollary_1_but_no_theorem_about_the_whole_space():
    X = np.random.default_rng(0).normal(size=(200, 5))
    report = omdkit.certify(
        {"reg": "hypentropy", "rule": "hinge", "schedule": "sqrt"}, X, X[:, 0] > 0
    )
    assert set(report.bounds) == {"linear_regret", "composite_regret", "sqrt_regret"}
    assert report.holds
    assert "whole space" in report.skipped["weighted_updates"]
