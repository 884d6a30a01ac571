import numpy as np
import pandas as pd
import pytest
from support import as_dicts, first_order, state_of, stream

import omdkit

PAIRS = [(0, 1), (False, True), ("no", "yes"), ("No", "yes"), (1, 2), ("cat", "dog"), (-2.5, -1.5)]


@pytest.mark.parametrize("pair", PAIRS, ids=str)
@pytest.mark.parametrize("flip", [1, -1])
def test_any_two_labels_in_either_order_make_one_model(pair, flip):
    X, y = stream()
    y[:5] = 1
    y, signs, whole, single = flip * y, first_order(), first_order(), first_order()
    labels = [pair[int(sign > 0)] for sign in y]
    assert np.array_equal(whole.learn(X, labels), signs.learn(X, y))
    for x, label in zip(X, labels, strict=True):
        single.learn_one(x, label)
    assert state_of(single) == state_of(whole)
    assert whole.classes == list(pair)
    assert whole.predict(X).tolist() == [pair[int(sign > 0)] for sign in signs.predict(X)]
    assert type(whole.predict_one(X[0])) is type(pair[0])


def test_positive_picks_the_sign_and_the_last_column():
    X, y = stream()
    model = first_order(positive="a")
    scores = model.learn(X, pd.Series(np.where(y > 0, "a", "b"), dtype="category"))
    assert np.array_equal(scores, first_order().learn(X, y))
    assert model.classes == ["b", "a"]
    table = model.predict_proba(X)
    np.testing.assert_allclose(table[:, 1], 1 / (1 + np.exp(-model.decision_function(X))))
    np.testing.assert_allclose(table.sum(axis=1), 1)
    np.testing.assert_allclose(model.predict_proba_one(X[0]), table[0])


def test_only_the_logistic_loss_has_probabilities():
    with pytest.raises(omdkit.OmdkitError, match="no probabilities"):
        omdkit.preset("perceptron").predict_proba([[1.0]])


def test_text_is_no_regression_target():
    with pytest.raises(omdkit.RowError, match="row 1: .*'high'.*task 'binary'"):
        omdkit.preset("vaw").learn([[1.0], [2.0]], [1, "high"])


@pytest.mark.parametrize("name", ["auto", "perceptron", "arow"])
def test_multiclass_is_each_class_against_the_rest_however_late_it_comes(name):
    X = stream(1500)[0]
    y = np.array([*"bca"], object)[X[:, :3].argmax(axis=1)]
    y[1200::7] = "A late one"
    whole, single = (omdkit.preset(name, task="multiclass") for _ in range(2))
    scores = whole.learn(as_dicts(X), y)
    assert whole.classes == ["a", "A late one", "b", "c"]
    for k, label in enumerate(whole.classes):
        alone, first = omdkit.preset(name), int((y == label).argmax())
        assert np.array_equal(
            scores[first + 1 :, k], alone.learn(as_dicts(X), y == label)[first + 1 :]
        )
        assert np.isneginf(scores[: first + 1, k]).all()
        assert np.array_equal([*whole.weights[k], whole.bias[k]], [*alone.weights, alone.bias])
    for x, label in zip(as_dicts(X), y, strict=True):
        single.learn_one(x, label)
    assert state_of(single) == state_of(whole)
    assert (whole.predict(as_dicts(X[:1000])) == y[:1000]).mean() > 0.6


def test_multiclass_probabilities_and_declared_classes():
    X = stream()[0]
    model = omdkit.preset("auto", task="multiclass", classes=[2, 0, 1])
    assert np.isfinite(model.learn(X, X[:, :3].argmax(axis=1))).all()
    odds = 1 / (1 + np.exp(-model.decision_function(X)))
    np.testing.assert_allclose(model.predict_proba(X), odds / odds.sum(axis=1, keepdims=True))
    with pytest.raises(omdkit.RowError, match="not among the declared classes"):
        model.learn_one(X[0], 3)


def test_a_row_that_one_class_refuses_enters_none():
    X, y = stream(30)[0], np.arange(30) % 3
    X[20] *= 1e308 / np.abs(X[20]).max()
    skipping, without = (
        omdkit.preset("adagrad", loss="hinge", task="multiclass") for _ in range(2)
    )
    assert np.isnan(skipping.learn(X, y, on_bad="skip")[20]).all()
    without.learn(np.delete(X, 20, 0), np.delete(y, 20))
    assert state_of(skipping) == state_of(without)


def test_labels_given_in_python_stay_as_they_are_and_lookalikes_are_named():
    model = omdkit.preset("perceptron")
    model.learn(np.eye(2), ["si\u0301", "no"])
    assert model.classes == ["no", "si\u0301"]
    with pytest.raises(omdkit.RowError, match="differ only in Unicode normal form"):
        model.learn(np.eye(2), ["no", "s\xed"])
