"""Classes share their records of the columns, and `max_weights` bounds the rest."""

import gc
import pickle
import weakref

import numpy as np
import pytest
import scipy.sparse
from support import state_of, stream

import omdkit
from omdkit.errors import CompositionError, DataWarning
from omdkit.models.model import driver_of

pytestmark = [pytest.mark.full, pytest.mark.filterwarnings("ignore:.*keep their names")]


def texts(rows, classes):
    """Classes keep coming, each with a word of its own that comes as late as it does."""
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2 + np.arange(rows) * classes // rows).tolist()
    words = (" ".join(f"w{k}" for k in rng.zipf(1.2, 6)) for _ in y)
    return [{"text": f"topic{c} {text}"} for c, text in zip(y, words, strict=True)], y


def test_each_class_scores_as_a_model_of_its_own_would():
    X, _ = stream(400, 12)
    X[:, 0] += 50 * (X[:, 0] != 0)
    y = np.minimum(X[:, 1:6].argmax(axis=1), np.arange(400) // 30)
    scores = omdkit.preset("auto", task="multiclass").learn(X, y)
    for c in range(5):
        alone = omdkit.preset("auto", classes=[False, True]).learn(X, y == c)
        np.testing.assert_array_equal(scores[200:, c], alone[200:])


def test_a_further_class_costs_a_file_25_bytes_for_each_name():
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array((400, 40_000), density=0.005, rng=rng, format="csr")
    sizes = []
    for classes in 3, 13:
        (model := omdkit.preset("auto", task="multiclass")).learn(X, np.arange(400) % classes)
        sizes.append(len(pickle.dumps(model)))
    assert (sizes[1] - sizes[0]) / 10 < 25 * np.unique(X.indices).size + 60_000


@pytest.mark.parametrize("preset", ["auto", "live"])
def test_names_are_dropped_alike_however_the_rows_come(preset):
    X, y = texts(300, 20)
    options = {"task": "multiclass", "max_weights": 4000}
    whole, single, resumed = (omdkit.preset(preset, **options) for _ in range(3))
    whole.learn(X, y)
    for x, label in zip(X, y, strict=True):
        single.learn_one(x, label)
        names = len(driver_of(single).learner.names)
        assert (names - 13) * (len(single.classes) + 1) <= 4000  # one row has 13 names
    for start in range(0, 300, 70):
        resumed = pickle.loads(pickle.dumps(resumed))
        resumed.learn(X[start : start + 70], y[start : start + 70])
    assert state_of(single) == state_of(resumed) == state_of(whole)


def test_dropping_names_keeps_the_weights_of_the_others():
    X, y = texts(200, 5)
    capped = omdkit.preset("auto", task="multiclass", max_weights=2 * 1024 * 8)
    free = omdkit.preset("auto", task="multiclass")
    first = [{"text": "the first words of all"}]
    for model in capped, free:
        model.learn(first + X[:120] + first * 2, [0, *np.minimum(y[:120], 3), "e", "f"])
    assert 512 < len(capped.feature_names) == len(free.feature_names) <= 1024
    more = [f"class{k}" for k in range(12)]
    free.learn(first * 12, more)
    with pytest.warns(DataWarning, match="16 classes, only the first 256 features keep"):
        capped.learn(first * 12, more)
    kept, all_ = capped.named_weights(), free.named_weights()
    assert list(kept) == list(all_)[: len(kept)]
    assert len(kept) < len(all_)
    np.testing.assert_allclose(capped.decision_one(first[0]), free.decision_one(first[0]), atol=0.1)


def test_the_engines_agree_after_seated_names_are_dropped():
    X, y = texts(120, 12)
    compiled, reference = (
        omdkit.preset("auto", task="multiclass", max_weights=600, engine=engine).learn(X, y)
        for engine in ("compiled", "reference")
    )
    np.testing.assert_allclose(compiled, reference, atol=1e-7)


def test_a_regularizer_that_cannot_drop_features_is_refused():
    with pytest.raises(CompositionError, match="max_weights: second_order cannot drop"):
        omdkit.preset("arow", task="multiclass", max_weights=1000)


@pytest.mark.usefixtures("unchecked_types")
@pytest.mark.parametrize("engine", [None, "reference"])
@pytest.mark.parametrize(("preset", "task"), [("auto", "regression"), ("live", "multiclass")])
def test_a_dropped_model_is_freed_at_once_and_keeps_no_rows_alive(preset, task, engine):
    X, y = stream(12)[0], np.arange(12) % 3
    omdkit.preset(preset, task=task, engine=engine).learn(X.copy(), y)  # numba makes cycles
    gc.disable()
    try:
        model = omdkit.preset(preset, task=task, engine=engine)
        model.learn(X, y)
        model.learn_one(X[0], 1)
        model.redeem(model.issue(X[1]), 2)
        omdkit.evaluate(model, X, y, delay=2)
        try:
            model.learn(X + np.inf, y)
        except omdkit.RowError:
            model.learn(X, y)
        rows, X = weakref.ref(X), None
        assert rows() is None
        held = [weakref.ref(part) for part in (model, *driver_of(model).plan.record.nodes)]
        del model
        assert not any(reference() for reference in held)
    finally:
        gc.enable()
