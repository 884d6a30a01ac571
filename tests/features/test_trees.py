"""Trees against a second implementation, in any unit, and on a stream with no end."""

import pickle
from contextlib import nullcontext

import attrs
import numpy as np
import pytest
from plain_forest import PlainForest
from scipy.special import expit
from support import as_dicts, state_of

import omdkit
from omdkit.errors import CompositionError, ModelFileError, SpecError
from omdkit.models.model import driver_of
from omdkit.storage.archive import Snapshot

SMALL = {"count": 3, "leaves": 6, "depth": 3, "patience": 1.0}
LOSSES = {
    "squared": lambda s, y: (s - y, 1.0),
    "logistic": lambda s, y: (-y * expit(-y * s), expit(s) * expit(-s)),
}


def over_trees(loss="squared", trees=SMALL, a=4.0, **options):
    reg, rule = {"name": "diagonal_kalman", "a": a}, {"name": "newton", "loss": loss}
    stages = [{"name": "trees", **trees}]
    return omdkit.compose(reg, rule, features=stages, intercept=False, **options)


def checkered(rows, seed=0, noise=0.2):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4))
    X[:, 3] *= rng.random(rows) < 0.3
    return X, np.sign(X[:, 0]) * (X[:, 1] > -0.5) + X[:, 3] + noise * rng.normal(size=rows)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.full
def test_against_a_second_implementation_through_a_change_of_rule(loss):
    X, y = checkered(3000)
    y[2000:] *= -3
    options = {}
    if loss == "logistic":  # from a rule that is easy to none at all
        y, options = np.sign(np.append(X[:2000, 0], X[:1000, 2])), {"classes": [-1, 1]}
    weight = np.random.default_rng(1).choice([0.5, 1, 2], y.size)
    trees = SMALL | {"leaves": 6 if loss == "squared" else 3}
    plain = PlainForest(LOSSES[loss], 4.0 if loss == "squared" else 1.0, **trees)
    wanted = list(map(plain.learn, X, y, weight))
    assert plain.plantings > 1
    assert min(plain.sizes) > 2
    for engine, rows in ("compiled", 3000), ("reference", 150):
        model = over_trees(loss, trees, plain.a, engine=engine, **options)
        scores = model.learn(X[:rows], y[:rows], weight[:rows])
        np.testing.assert_allclose(scores, wanted[:rows], atol=1e-8)


def test_the_weights_lie_between_the_filters_and_their_mean_where_that_fits_best():
    X, y = checkered(400, noise=2.0)
    point, mean, variance, fit, wanted = np.zeros(4), np.zeros(4), np.ones(4), np.zeros(2), []
    for t, (x, label) in enumerate(zip(X, y, strict=True), 1):
        error, lag = label - point @ x, (mean - point) @ x
        wanted.append(point @ x + lag * (np.clip(fit[0] / fit[1], 0, 1) if fit[1] else 0))
        fit = 0.9995 * fit + lag * np.array([error, lag])
        gain = variance * x / (1 + variance @ x**2)
        point, variance = point + gain * error, variance * (1 - gain * x)
        mean += (point - mean) * 8 / (t + 8)
    assert fit[0] > 0
    for engine in "compiled", "reference":
        reg = {"name": "diagonal_kalman", "average": True}
        model = omdkit.compose(reg, "newton", intercept=False, engine=engine)
        np.testing.assert_allclose(model.learn(X, y), wanted, atol=1e-10)


def test_a_restart_falls_on_the_same_row_however_the_stream_is_cut():
    X, y = checkered(3000)
    y[2000:] *= -3
    whole, cut = over_trees(), over_trees()
    wanted, scores = whole.learn(X, y), []
    for start in range(0, 3000, 37):
        scores += cut.learn(X[start : start + 37], y[start : start + 37]).tolist()
        cut = pickle.loads(pickle.dumps(cut))
    assert scores == wanted.tolist()
    assert state_of(cut) == state_of(whole)


def test_no_unit_matters_nor_the_order_of_keys():
    X, y = checkered(2000)
    wanted = over_trees().learn(X, y)
    scores = over_trees().learn(X * [1e-12, 1, 1e15, 7], y * 1e9)
    np.testing.assert_allclose(scores / 1e9, wanted, atol=1e-8)
    rows = as_dicts(X)
    turned = [dict(reversed(x.items())) for x in rows]
    assert over_trees().learn(turned, y).tolist() == over_trees().learn(rows, y).tolist()


@pytest.mark.full
def test_categories_words_and_missing_values_all_split():
    rng = np.random.default_rng(0)
    is_north, is_late, is_known = rng.random((3, 6000)) < 0.5
    rows = [
        {
            "region": "north" if north else str(rng.choice(["south", "east"])),
            "note": f"my order {k % 7} is {'late' if late else 'here'} today",
            "age": rng.uniform(18, 80) if known else None,
        }
        for k, (north, late, known) in enumerate(zip(is_north, is_late, is_known, strict=True))
    ]
    y = 1.0 * (is_north & (is_late == is_known))
    stages = [{"name": "words", "column": "note"}, "trees"]
    model = omdkit.compose("diagonal_kalman", "newton", features=stages, missing="absent")
    # A fit that lacks any one of the three is off by 0.25 or more.
    assert np.abs(model.learn(rows, y) - y)[-1000:].mean() < 0.05


@pytest.mark.full
def test_on_a_million_rows_the_last_of_ten_rules_is_learned_like_the_second():
    rng, model, errors, sizes = np.random.default_rng(0), over_trees(trees={}, a=100.0), [], []
    for _ in range(10):
        X = rng.normal(size=(100_000, 10))
        a, b, c, d = (X[:, rng.permutation(10)[:4]] * rng.choice([-1, 1], 4)).T
        y = 2 * (a > 0) * (b > -0.5) + np.abs(c) * (d > 0) + 0.3 * rng.normal(size=100_000)
        errors.append(np.sqrt(np.mean(np.square(model.learn(X, y) - y))))
        sizes.append(sum(array.nbytes for array in driver_of(model).snapshot().arrays.values()))
    assert max(errors[1:]) < 1.1 * errors[1] < 0.45
    assert max(sizes) < 11e6


def test_extreme_numbers_leave_it_able_to_learn():
    X, y = checkered(4000)
    X[50, 0], X[60, 1], X[70, 2] = 1e308, -1e308, 5e-324
    model = over_trees()
    assert np.std(model.learn(X, y)[-1000:] - y[-1000:]) < 0.6 * y.std()
    y[100] = 1e200
    assert np.isfinite(over_trees().learn(X, y)).all()


@pytest.mark.parametrize(
    ("name", "place", "value"),
    [
        ("nodes", (0, 0), 1e9),  # a column that x lacks
        ("nodes", (3, 2), 3),  # its own child
        ("nodes", (0, 2), 0),  # orphans
        ("place", (-1,), 99),
        ("leaves", (0, 5), 16),
        ("leaves", (0, 0), -1),
        ("candidates", (0, 0, 0), 0.5),
        ("splits", (0,), 0),
    ],
)
def test_a_damaged_forest_is_refused(name, place, value, monkeypatch, tmp_path):
    (model := over_trees()).learn(*checkered(500))
    header, arrays = attrs.astuple(model._driver.snapshot(), recurse=False)
    arrays[f"stage/stage.{name}"][place] = value
    monkeypatch.setattr(model, "_snapshot", lambda: nullcontext(Snapshot(header, arrays)))
    model.save(tmp_path / "trees.omd")
    with pytest.raises(ModelFileError):
        omdkit.load(tmp_path / "trees.omd")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"trees": {"count": 0}}, "count: must be from 1 to 512"),
        ({"trees": {"count": 512, "leaves": 10**6}}, "at most 131,072"),
    ],
)
def test_a_wrong_spec_is_refused(arguments, message):
    with pytest.raises(SpecError, match=message):
        over_trees(**arguments)


def test_what_trees_cannot_offer_is_refused_with_the_way_out():
    with pytest.raises(CompositionError, match="use a diagonal regularizer"):
        omdkit.compose("kalman", "newton", features=["trees"])
    with pytest.raises(CompositionError, match="stage trees.* needs a loss with a second deriv"):
        omdkit.compose("adagrad", "hinge", features=["trees"])
    with pytest.raises(CompositionError, match="only one stage can learn"):
        omdkit.compose("kalman", "newton", features=["trees", {"name": "trees", "seed": 1}])
    model, (X, y) = over_trees(), checkered(10)
    for call in (
        lambda: model.weights,
        lambda: omdkit.merge([model, model]),
        lambda: omdkit.certify(model, X, y),
    ):
        with pytest.raises(CompositionError, match="with no trees.*'auto'"):
            call()
