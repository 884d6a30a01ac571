import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from support import first_order, run_python

import omdkit
from omdkit.data.hashing import hash_name, hash_positions
from omdkit.errors import DataError

EVENTS = [
    {"size": 2.0, "city": "Oslo", "member": True, "zip": 10},
    {"size": None, "city": "Lima", "member": False, "zip": 20},
    {"size": 0.5, "city": None, "member": True, "zip": 10},
]
SPELLED_OUT = [
    {"size": 2.0, "city=Oslo": 1, "member": 1, "zip=10": 1},
    {"city=Lima": 1, "member": 0, "zip=20": 1},
    {"size": 0.5, "member": 1, "zip=10": 1},
]
FORMS = [
    list,
    pd.DataFrame,
    lambda rows: pd.DataFrame(rows).convert_dtypes(),
    pl.DataFrame,
    pa.Table.from_pylist,
]


@pytest.mark.parametrize("form", FORMS)
def test_text_codes_and_missing_values_mean_the_same_in_every_form(form):
    model, plain = first_order(missing="absent", categorical=["zip"]), first_order()
    assert np.array_equal(model.learn(form(EVENTS), [1, 0, 1]), plain.learn(SPELLED_OUT, [1, 0, 1]))
    assert model.named_weights() == plain.named_weights()
    assert model.decision_one(EVENTS[1]) == model.decision_function(form(EVENTS))[1]
    with pytest.raises(omdkit.RowError, match="row 1: feature 'size' is missing"):
        first_order().learn(form(EVENTS), [1, 0, 1])


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array, np.ma.masked_invalid])
def test_an_absent_value_in_an_array_is_a_zero(form):
    X = np.array([[1, np.nan], [np.nan, 2], [1, 1]])
    scores = first_order(missing="absent").learn(form(X), [1, 0, 1])
    assert np.array_equal(scores, first_order().learn(np.nan_to_num(X), [1, 0, 1]))
    assert np.isnan(X[0, 1])


def test_a_name_that_equals_a_text_feature_adds_to_it():
    for rows in ([{"a": "b", "a=b": 2.0}], pd.DataFrame({"a": ["b"], "a=b": [2.0]})):
        model = omdkit.preset("passive_aggressive", intercept=False)
        model.learn(rows, [1])
        assert model.named_weights() == {"a=b": pytest.approx(1 / 3)}


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame({"when": pd.to_datetime(["2020-01-01"])}), "'when' holds timestamp"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "several columns"),
        (pd.DataFrame({"a": [1, "x"]}), "'a' must be all numbers or all text"),
    ],
)
def test_frames_that_cannot_be_used(frame, message):
    with pytest.raises(DataError, match=message):
        first_order().learn(frame, [1] * len(frame))


def test_hashing_adds_colliding_features_and_keeps_no_names():
    rows = [{f"word{j}": 1.0 + j for j in range(k, k + 9)} | {"kind": "x"} for k in range(30)]
    folded = np.zeros((30, 8))
    for i, row in enumerate(rows):
        for name, value in row.items():
            folded[i, hash_name("kind=x" if value == "x" else name, 3)] += (
                1 if value == "x" else value
            )
    y, whole, single = (
        np.arange(30) % 2,
        omdkit.preset("auto", hash_bits=3),
        omdkit.preset("auto", hash_bits=3),
    )
    wanted = omdkit.preset("auto").learn(folded, y)
    np.testing.assert_allclose(whole.learn(rows, y), wanted, atol=1e-10)
    np.testing.assert_allclose(
        [single.learn_one(*pair) for pair in zip(rows, y, strict=True)], wanted, atol=1e-10
    )
    assert (whole.weights.size, whole.feature_names) == (8, None)


def test_hashing_takes_any_index():
    X = scipy.sparse.csr_array(([2.0], [10**15], [0, 1]), shape=(1, 10**16))
    model = omdkit.preset("perceptron", hash_bits=10)
    model.learn(X, [1])
    assert model.weights[hash_positions(np.array([10**15]), 10)[0]] == 2


def test_hashes_are_the_same_in_every_process():
    script = "from omdkit.data.hashing import hash_name; print(hash_name('city=Oslo', 20))"
    assert int(run_python("-c", script, env={"PYTHONHASHSEED": 7}).stdout) == hash_name(
        "city=Oslo", 20
    )
