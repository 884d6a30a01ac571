"""A cell means the same whether it comes in a dict, a frame or a file."""

import io
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import state_of

import omdkit
from omdkit.errors import DataError, DataWarning

FRAME = pd.DataFrame({"amount": np.arange(1.0, 61), "city": ["7", "Oslo", "Lima"] * 20})
Y = FRAME["amount"] + 9 * (FRAME["city"] == "7")


def trained(rows=FRAME, **options):
    (model := omdkit.preset("auto", task="regression", **options)).learn(rows, Y)
    return model


@pytest.mark.parametrize("options", [{}, {"hash_bits": 12}])
@pytest.mark.parametrize("form", [list, pd.DataFrame, pl.DataFrame, pa.Table.from_pylist])
def test_digits_are_a_number_where_numbers_were_learned_and_else_a_category(options, form):
    model = pickle.loads(pickle.dumps(trained(**options)))
    written = [{"amount": text, "city": "7"} for text in ("30", " 3e1 ", "$30.00")]
    np.testing.assert_allclose(model.predict(form(written)), 39, atol=0.2)
    assert model.predict_one(written[0]) == model.predict_one({"amount": 30, "city": "7"})


def test_learning_digits_as_text_is_learning_the_numbers():
    rows = FRAME.to_dict("records")
    mixed = [x | {"amount": str(x["amount"])} if k else x for k, x in enumerate(rows)]
    assert state_of(trained(mixed)) == state_of(trained(rows))


CELLS = st.sampled_from([1, 2.5, "1", "01", "2.50", "x", "", None])


@given(st.lists(st.dictionaries(st.sampled_from("abc"), CELLS), max_size=8), st.integers(0, 8))
@pytest.mark.full
def test_what_a_cell_means_does_not_depend_on_where_batches_end(rows, cut):
    options = {"task": "regression", "missing": "absent", "categorical": ["c"]}
    batched, singly = (omdkit.preset("auto", **options) for _ in range(2))
    y = np.arange(len(rows)) % 3
    scores = [*batched.learn(rows[:cut], y[:cut]), *batched.learn(rows[cut:], y[cut:])]
    np.testing.assert_allclose(scores, list(map(singly.learn_one, rows, y)), atol=1e-9)
    assert state_of(batched)[0]["columns"] == state_of(singly)[0]["columns"]
    assert {*(batched.feature_names or ())} == {*(singly.feature_names or ())}


@pytest.mark.parametrize(
    ("frame", "remark"),
    [
        (FRAME[["city"]], "lacks 'amount'. "),
        (FRAME.rename(columns={"amount": "Amount "}), "lacks 'amount' and has 'Amount '"),
        (FRAME.rename(columns={"city": "citty"}), "lacks 'city' and has 'citty'"),
        (FRAME.assign(AMOUNT=1), "has 'AMOUNT' beside 'amount'"),
    ],
)
def test_a_lost_or_misnamed_column_gets_one_warning(frame, remark):
    model = trained()
    for call in (model.predict, lambda X: model.learn(X, Y)):
        with pytest.warns(DataWarning, match=remark) as caught:
            call(frame)
        assert [warning.filename for warning in caught] == [__file__]


def test_sparse_dicts_other_orders_and_new_columns_get_none():
    model = trained()
    with warnings.catch_warnings(action="error"):
        rows = [{"amount": 3}], FRAME[["city", "amount"]], FRAME.assign(note="x")
        assert [len(model.predict(X)) for X in rows] == [1, 60, 60]


@pytest.mark.parametrize("codes", [("01", "02"), ("1.0", "2.0"), ("007", "120")])
def test_a_files_codes_score_alike_as_the_numbers_that_pandas_makes_of_them(cli, codes):
    Path("d.csv").write_text("shop,y\n" + "{},no\n{},yes\n".format(*codes) * 20)
    cli("train", "d.csv", "--categorical", "shop", "--save", "m.omd")
    wanted = pd.read_csv(io.StringIO(cli("predict", "m.omd", "d.csv").out))["score"]
    found = omdkit.load("m.omd").frozen().decision_function(pd.read_csv("d.csv")[["shop"]])
    np.testing.assert_allclose(found, wanted)
    assert found[0] < -1 < 1 < found[1]


def test_a_name_with_an_equals_sign_is_a_column(cli):
    frame = FRAME.rename(columns={"amount": "age>=65", "city": "a=b"})
    (model := trained(frame)).save("m.omd")
    frame.to_csv("d.csv", index=False)
    found = pd.read_csv(io.StringIO(cli("predict", "m.omd", "d.csv").out))["score"]
    np.testing.assert_allclose(found, model.predict(frame))


def test_every_kind_of_text_column_reads_alike():
    cities, model = ["Oslo", None, "7", "Lima"], trained(missing="absent")
    wanted = model.predict([{"amount": 1, "city": city} for city in cities])
    with_null = pa.DictionaryArray.from_arrays([1, 0, 2, 3], [None, "Oslo", "7", "Lima"])
    columns = [
        pl.Series(cities, dtype=pl.Enum([*map(str, range(900)), "Lima", "Oslo"])),
        pl.Series(cities, dtype=pl.Categorical),
    ]
    tables = [pl.DataFrame({"amount": 1, "city": column}) for column in columns]
    chunks = [pa.array(chunk).dictionary_encode() for chunk in (cities[:2], cities[2:])]
    for column in (pa.array(cities, pa.string_view()), pa.chunked_array(chunks), with_null):
        tables.append(pa.table({"amount": [1] * 4, "city": column}))
    for table in tables:
        np.testing.assert_allclose(model.predict(table), wanted)


def test_a_column_that_arrow_cannot_hold_is_refused_by_name():
    frame = pl.DataFrame({"city": ["7"], "amount": pl.Series([1], dtype=pl.Int128)})
    with pytest.raises(DataError, match="column 'amount' cannot be read"):
        trained().predict(frame)
