from collections import defaultdict

import numpy as np
import pytest

import omdkit
import omdkit.checks

pytestmark = pytest.mark.full


@pytest.mark.parametrize("case", omdkit.checks.cases("omdkit-coin"), ids=str)
def test_conforms(case):
    case.run()


def test_on_coin_flips_it_is_the_krichevsky_trofimov_bettor():
    """Orabona and Pál's Algorithm 1, for as long as the bettor is not behind."""
    coins = np.append(np.ones(5), np.random.default_rng(0).choice([1, -1], 60, p=[0.8, 0.2]))
    wealth, wanted = 1.0, []
    for t, coin in enumerate(coins, 1):
        wanted.append(coins[: t - 1].sum() / t * wealth)
        wealth += coin * wanted[-1]
        assert wealth >= 1
    model = omdkit.preset("coin", loss="linear", intercept=False, engine="reference")
    np.testing.assert_allclose(model.learn(np.ones((65, 1)), coins), wanted)


def cocob(rows, labels):
    """Orabona and Tommasi's COCOB-Backprop in its own symbols, with α = 1 and gradients of ±1."""
    G, reward, theta = (defaultdict(float) for _ in range(3))
    for x, y in zip(rows, labels, strict=True):
        w = {i: theta[i] / (G[i] + 1) * (1 + reward[i]) for i in x}
        yield (score := sum(w[i] * x[i] for i in x))
        for i in x:
            g = np.sign(y - score) * x[i]
            G[i], reward[i], theta[i] = G[i] + abs(g), max(reward[i] + w[i] * g, 0), theta[i] + g


@pytest.mark.parametrize("engine", ["compiled", "reference"])
def test_on_unit_features_it_is_cocob(engine):
    rng = np.random.default_rng(0)
    rows = [{f"f{j}": rng.choice([-1, 1]) for j in rng.choice(9, 3, False)} for _ in range(300)]
    labels = [5 * x.get("f0", 0) - 2 * x.get("f1", 0) + rng.normal() for x in rows]
    reg, rule = {"name": "coin", "budget": 1e9}, {"name": "gradient", "loss": "absolute"}
    model = omdkit.compose(reg, rule, intercept=False, engine=engine)
    np.testing.assert_allclose(model.learn(rows, labels), list(cocob(rows, labels)), atol=1e-9)


@pytest.mark.parametrize("width", [5, 2000])
def test_no_unit_of_a_column_or_of_the_target_matters(width):
    rng = np.random.default_rng(0)
    X = rng.random((2000, width))
    y = (X[:, :5] - 0.5) @ [1, 2, 3, -4, 5]
    plain = omdkit.preset("coin", task="regression").learn(X, y)
    assert np.std((plain - y)[1000:]) < 0.6 * np.std(y)
    for unit in (2.0**-40, 2.0**40):
        rows = X * 2.0 ** rng.integers(-99, 99, width)
        scaled = omdkit.preset("coin", task="regression").learn(rows, unit * y)
        np.testing.assert_allclose(scaled / unit, plain)
