import math

import numpy as np
import pytest

import omdkit
import omdkit.checks

pytestmark = pytest.mark.full


@pytest.mark.parametrize("case", omdkit.checks.cases("omdkit-ftrl"), ids=str)
def test_conforms(case):
    case.run()


def published_update(rows, labels, alpha, beta, l1, l2):
    """Algorithm 1 of the paper, in its own symbols."""
    z, n = {}, {}
    for x, y in zip(rows, labels, strict=True):
        w = {}
        for i in x:
            size = max(abs(z.setdefault(i, 0.0)) - l1, 0.0)
            w[i] = -math.copysign(size, z[i]) / (
                (beta + math.sqrt(n.setdefault(i, 0.0))) / alpha + l2
            )
        yield (p := 1 / (1 + math.exp(-sum(w[i] * x[i] for i in x))))
        for i in x:
            g = (p - y) * x[i]
            z[i] += g - (math.sqrt(n[i] + g * g) - math.sqrt(n[i])) / alpha * w[i]
            n[i] += g * g


@pytest.mark.parametrize("engine", ["compiled", "reference"])
def test_follows_the_published_update(engine):
    rng = np.random.default_rng(0)
    rows = [{f"f{j}": rng.normal() for j in rng.choice(30, 5, replace=False)} for _ in range(400)]
    labels = [int(x.get("f0", 0) + x.get("f1", 0) + 0.2 * rng.normal() > 0) for x in rows]
    parameters = {"alpha": 0.7, "beta": 0.5, "l1": 1.5, "l2": 0.3}
    model = omdkit.preset("ftrl", **parameters, intercept=False, engine=engine)
    probabilities = 1 / (1 + np.exp(-model.learn(rows, labels)))
    np.testing.assert_allclose(
        probabilities, list(published_update(rows, labels, **parameters)), 1e-10
    )
    assert 0 < np.count_nonzero(model.weights) < 30
