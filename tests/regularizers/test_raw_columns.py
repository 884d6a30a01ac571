"""`auto` on columns as they come: wild, shifted, holed, useless, or past their range."""

import numpy as np
import pandas as pd
import pytest
from streams import mean_loss

import omdkit

pytestmark = pytest.mark.full

TASKS = "binary", "regression"
WIDTHS = 3, 150  # all in the block, and most of them outside it


def table(task, width, rows, seed, noise=0.3):
    """The first column matters most."""
    rng = np.random.default_rng(seed)
    X, w = rng.normal(size=(rows, width)), rng.normal(size=width) / np.sqrt(width)
    y = X @ w + X[:, 0] + noise * rng.normal(size=rows)
    return X, np.sign(y) if task == "binary" else y


def auto(task):
    return omdkit.preset("auto", task=task, missing="absent")


def loss(task, X, y, start=0):
    return mean_loss(task, auto(task).learn(X, y)[start:], y[start:])


def test_scores_go_on_linearly_and_then_stay():
    x = np.random.default_rng(0).integers(1, 51, 3000).astype(float)
    (model := auto("regression")).learn(x[:, None], 2 * x - 10)
    np.testing.assert_allclose(
        model.predict([[100], [1000], [-500]]), [190, 1990, -1010], rtol=0.01
    )


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("rows", [5, 40, 1500])
@pytest.mark.parametrize("offset", [0, 3, 2000])
def test_scores_never_fall_back_as_a_value_grows(width, rows, offset):
    X, y = table("binary", width, rows, 1)
    (model := auto("binary")).learn(X + offset, y)
    steps = np.geomspace(1e-3, 1e300, 200)
    for j in (0, 1, width - 1):
        probes = np.tile(X[0] + offset, (400, 1))
        probes[:, j] = np.concatenate([-steps[::-1], steps]) + offset
        moves = np.diff(model.decision_function(probes)) * np.sign(model.weights[j])
        assert moves.min() > -1e-9
        assert moves.sum() > 0


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("row", [0, 1, 2, 5, 9, 10, 50])
def test_one_wild_cell_costs_under_a_tenth(task, width, row):
    """On average, since any change to a wide table's first rows changes who gets a seat."""
    tables = [table(task, width, 1000, seed) for seed in range(5)]
    clean = sum(loss(task, X, y, 400) for X, y in tables)
    for wild in (30, -1e6, 1e150):
        for X, _ in tables:
            X[row, 0] = wild
        assert sum(loss(task, X, y, 400) for X, y in tables) < 1.1 * clean, wild


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("holes", [0, 0.2])
def test_adding_a_constant_hardly_matters_and_a_unit_not_at_all(task, width, holes):
    X, y = table(task, width, 2000, 2)
    X[np.random.default_rng(0).random(2000) < holes, 0] = np.nan
    wanted, only_first = loss(task, X, y), np.eye(width)[0]
    for constant in (1, 3, -5, 20, -2010, 1.7e9):
        shifted = X + constant * only_first
        assert loss(task, shifted, y) == pytest.approx(wanted, rel=0.05), constant
    units = 10 ** np.random.default_rng(0).uniform(-9, 9, width)
    shifted = X + 2010 * only_first
    np.testing.assert_allclose(
        auto(task).learn(shifted * units, y), auto(task).learn(shifted, y), atol=1e-6
    )


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(("numbers", "texts"), [(5, 0), (30, 40), (200, 10)])
@pytest.mark.usefixtures("unchecked_types")
@pytest.mark.full
def test_a_counter_or_an_id_costs_under_a_tenth(task, numbers, texts):
    rng, (X, y) = np.random.default_rng(3), table("regression", numbers, 2000, 3)
    levels = rng.choice(5, (2000, texts), p=[0.7, *[0.075] * 4])
    y = y + np.take_along_axis(rng.normal(0, 0.2, (5, texts)), levels, 0).sum(axis=1)
    y = np.sign(y) if task == "binary" else y + 20
    rows = [
        dict(enumerate(x)) | {f"kind{k}": f"v{v}" for k, v in enumerate(kinds)}
        for x, kinds in zip((X + 6).tolist(), levels, strict=True)
    ]

    def losses(rows):
        model = auto(task)
        progressive = model.learn(rows[:1500], y[:1500])
        scores = model.decision_function(rows)
        parts = (progressive, y[:1500]), (scores[:1500], y[:1500]), (scores[1500:], y[1500:])
        return np.array([mean_loss(task, *part) for part in parts])

    without = losses(rows)
    for name in (lambda k: k + 1, lambda k: 10**9 + k, "u{}".format):
        assert (losses([x | {"id": name(k)} for k, x in enumerate(rows)]) < 1.1 * without).all()


@pytest.mark.parametrize("seed", range(5))
def test_first_values_that_happen_to_lie_close_hold_no_later_row_back(seed):
    X, y = table("regression", 30, 12, seed)
    X[1, 5] = X[0, 5] + 1e-3
    (model := auto("regression")).learn(X, y)
    np.testing.assert_allclose(model.predict(X[5:]), y[5:], atol=0.3)


@pytest.mark.parametrize("draw", [np.random.Generator.random, lambda rng, n: rng.poisson(3, n)])
def test_true_zeros_stay_on_the_line_that_the_weights_give(draw):
    rng = np.random.default_rng(0)
    X = draw(rng, (2000, 5)) * (rng.random((2000, 5)) < 0.9)
    (model := auto("regression")).learn(X, X @ [1, 2, 3, 4, 5] + rng.normal(size=2000))
    np.testing.assert_allclose(model.predict(X), X @ model.weights + model.bias)


def unruly(seed, rows=150):
    """Columns of every kind that has a rule of its own."""
    rng = np.random.default_rng(seed)
    normal, uniform = rng.normal(size=(rows, 9)), rng.random((rows, 9))
    X = normal + rng.choice([0, 3, 2010], 9)
    X[:, 1], X[:, 2], X[:, 3] = np.arange(rows), np.exp(3 * normal[:, 2]), uniform[:, 3] < 0.7
    X[rng.integers(rows) :, 4] += 500
    X[rng.integers(0, 14, 2), rng.integers(5, 9, 2)] = 1e7, -90
    X *= rng.random((rows, 9)) < rng.choice([1, 1, 0.8, 0.2], 9)
    return X, np.sign(normal @ rng.normal(size=9))


@pytest.mark.usefixtures("unchecked_types")
@pytest.mark.full
@pytest.mark.parametrize("seed", range(30))
def test_on_unruly_columns_engines_agree_units_do_not_matter_and_lemma_1_holds(seed):
    X, y = unruly(seed)
    spec = {"reg": {"name": "robust", "block": 4}, "rule": {"name": "newton", "loss": "logistic"}}
    wanted = omdkit.from_spec(spec, engine="reference").learn(X, y)
    units = np.random.default_rng(seed).choice([-1, 1], 9) * np.geomspace(1e-30, 1e30, 9)
    for rows in (X, X * units):
        np.testing.assert_allclose(omdkit.from_spec(spec).learn(rows, y), wanted, atol=1e-6)
    assert omdkit.certify(omdkit.from_spec(spec), X, y).holds


@pytest.mark.parametrize("kind", ["seasons", "batches"])
def test_categories_that_come_and_go_do_not_lock_in_a_trends_first_slope(kind):
    """Without `trend_variance` the errors are 2.1 and 1.5 times the noise."""
    rng, t = np.random.default_rng(0), np.arange(20_000)
    codes = t // 30 % 200 if kind == "seasons" else t // 100
    effects = np.sin(np.arange(200) * np.pi / 100) if kind == "seasons" else rng.normal(size=200)
    y = t / 2000 + 5 * effects[codes] + rng.normal(size=t.size)
    X = pd.DataFrame({"time": t + 1e5, "code": codes})
    model = omdkit.preset("auto", task="regression", categorical=["code"])
    assert mean_loss("regression", model.learn(X, y), y) < 1.3


def test_after_the_first_row_many_new_features_share_the_prior_of_sixteen():
    def first_step(count):
        # With a walk, however short, no further prior is learned.
        model = omdkit.compose({"name": "robust", "walk": 1e-300}, "newton", intercept=False)
        model.learn_one({"first": 1.0}, 0.0)
        model.learn_one(row := dict.fromkeys(range(count), 1.0), 1.0)
        return model.decision_one(row)

    for count in (4, 16, 17, 1000):
        chi = min(count, 16) / 0.3
        assert first_step(count) == pytest.approx(chi / (1 + chi))


@pytest.mark.parametrize(("share", "factor"), [(0.002, 0.1), (0.01, -1), (0.03, 10), (0.03, 1e4)])
def test_cells_that_are_wild_now_and_then_do_not_wear_the_gate_down(share, factor):
    rng = np.random.default_rng(0)
    X = rng.normal(50, 5, (8000, 3))
    y, slipped = X @ [1, -2, 0.5] + rng.normal(size=8000), rng.random(X.shape) < share
    scores = auto("regression").learn(np.where(slipped, X * factor, X), y)
    clean = ~slipped.any(axis=1) & (np.arange(8000) > 4000)
    assert mean_loss("regression", scores[clean], y[clean]) < 1.1
    # With no cell to go by, the best guess is off by that column's whole effect: 5 to 10 here.
    late = slipped.any(axis=1) & (np.arange(8000) > 4000)
    assert mean_loss("regression", scores[late], y[late]) < 8


def two_modes(rows, share):
    rng = np.random.default_rng(0)
    X, is_far = rng.gamma(4, size=(rows, 3)), rng.random(rows) < share
    y = np.where(is_far, -50, X @ [2, -1, 0.5]) + rng.normal(size=rows)
    X[is_far, 0] = rng.uniform(150, 3000, is_far.sum())
    return X, y, is_far


@pytest.mark.parametrize("share", [0.005, 0.04, 0.1])
def test_a_second_mode_far_out_is_learned_and_leaves_the_slope_alone(share):
    X, y, is_far = two_modes(20_000, share)
    (model := auto("regression")).learn(X[:16_000], y[:16_000])
    errors, is_far = model.predict(X[16_000:]) - y[16_000:], is_far[16_000:]
    assert np.sqrt(np.mean(errors[~is_far] ** 2)) < 1.05
    assert np.sqrt(np.mean(errors[is_far] ** 2)) < 3  # the other columns' slopes apply there too


def test_far_values_that_lie_on_the_line_keep_its_slope():
    X, _, is_far = two_modes(6000, 0.04)
    y = X @ [2, -1, 0.5] + np.random.default_rng(1).normal(size=6000)
    X[is_far, 0] /= 10
    y[is_far] = X[is_far] @ [2, -1, 0.5]
    (model := auto("regression")).learn(X[:5000], y[:5000])
    late = is_far & (np.arange(6000) >= 5000)
    np.testing.assert_allclose(model.predict(X[late]), y[late], rtol=0.05)


def test_after_many_slips_a_new_level_still_gets_in():
    X, y, _ = two_modes(6000, 0.04)
    X[3000:, 0] = np.random.default_rng(1).normal(5000, 500, 3000)
    y[3000:] = X[3000:] @ [0.02, -1, 0.5]
    assert mean_loss("regression", auto("regression").learn(X, y)[5000:], y[5000:]) < 3


@pytest.mark.parametrize("block", [2, 8])
def test_engines_agree_on_far_values(block):
    X, y, _ = two_modes(400, 0.05)
    X[300:, 0] += 1000
    spec = {"reg": {"name": "robust", "block": block}, "rule": "newton"}
    wanted = omdkit.from_spec(spec, engine="reference").learn(X, y)
    np.testing.assert_allclose(omdkit.from_spec(spec).learn(X, y), wanted, atol=1e-6)
    assert omdkit.certify(omdkit.from_spec(spec), X, y).holds


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("offset", [0, 10])
@pytest.mark.parametrize("factor", [1e-3, 0.1, 10, 1e3])
def test_a_column_whose_unit_has_changed_is_learned_again(width, offset, factor):
    X, y = table("regression", width, 12_000, 0)
    X[:, 0] += offset
    wanted = loss("regression", X, y, 10_000)
    X[4000:, 0] *= factor
    assert loss("regression", X, y, 10_000) < 1.1 * wanted


def test_engines_agree_on_a_change_of_unit_and_a_learned_prior():
    rng, (X, y) = np.random.default_rng(0), table("regression", 3, 900, 0)
    X[200:, :2] *= 1e-3
    X = np.hstack([X, np.eye(30)[rng.zipf(1.5, 900) % 30], np.arange(900)[:, None] // 300 + 2020])
    for block in 2, 8:
        spec = {"reg": {"name": "robust", "block": block}, "rule": "newton"}
        wanted = omdkit.from_spec(spec, engine="reference").learn(X, y)
        np.testing.assert_allclose(omdkit.from_spec(spec).learn(X, y), wanted, atol=1e-6)
