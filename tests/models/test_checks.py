"""What a model says of rows without learning them, and which tickets it takes."""

import copy

import numpy as np
import pandas as pd
import pytest
from support import state_of

import omdkit
from omdkit.errors import DataError, RowError

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "size": RNG.uniform(10, 20, 300),
        "city": RNG.choice(["Oslo", "Lima"], 300),
        "note": RNG.choice(["all is well here", "it came too late"], 300),
    }
)
Y = RNG.integers(0, 2, 300)


@pytest.mark.parametrize("preset", ["auto", "live"])
def test_a_survey_counts_rows_by_column(preset):
    (model := omdkit.preset(preset)).learn(FRAME, Y)
    rows = [
        {"size": 29, "city": "Oslo", "note": "well then my dear friend"},
        {"size": 31, "city": "Rome", "note": "nothing known in these words"},
        {"size": None, "note": "it came", "tags": ["a", "b"]},
    ]
    before = state_of(model)
    assert model.survey(rows) == {
        "size": {"absent": 1, "unseen": 0, "far": 1},
        "city": {"absent": 1, "unseen": 1, "far": 0},
        "note": {"absent": 0, "unseen": 1, "far": 0},
        "tags": {"absent": 0, "unseen": 1, "far": 0},
    }
    assert model.survey(FRAME) == {name: {"absent": 0, "unseen": 0, "far": 0} for name in FRAME}
    assert (state_of(model), model.usual_columns) == (before, list(FRAME))


def test_predict_reports_the_same(cli):
    FRAME.assign(y=Y).to_csv("a.csv", index=False)
    FRAME.assign(size=FRAME["size"].mask(Y == 1) * 100, city="Rome").to_csv("b.csv", index=False)
    cli("train", "a.csv", "--save", "m.omd")
    assert cli("predict", "m.omd", "a.csv", "--json").json["columns"] == {}
    done = cli("predict", "m.omd", "b.csv", "--json")
    wanted = {"absent": Y.mean(), "unseen": 0, "far": 1 - Y.mean()}
    assert done.json["columns"]["size"] == pytest.approx(wanted)
    assert "'city' is never seen before in 100%" in done.err


@pytest.mark.parametrize(
    ("x", "y", "weight"),
    [
        ({"a": np.inf}, "no", 1),
        ({"t": "soon"}, "no", 1),
        ({"text": "a b " * 600_000}, "no", 1),
        ({}, "maybe", 1),
        ({}, None, 1),
        ({}, "no", -1),
    ],
    ids=range(6),
)
def test_check_raises_what_learn_does(x, y, weight):
    model = omdkit.preset("auto", features=["auto", {"name": "calendar", "column": "t"}])
    given = [{"a": 1}, {"a": 2}, x], ["yes", "no", y], [1, 1, weight]
    model.check(*(argument[:2] for argument in given))
    with pytest.raises(RowError) as checked:
        model.check(*given)
    assert (model.rounds, model.classes) == (0, [-1, 1])
    with pytest.raises(RowError) as learned:
        model.learn(*given)
    assert (str(checked.value), checked.value.row) == (str(learned.value), 2)


def test_a_ticket_knows_its_model():
    X = RNG.normal(size=(30, 2))
    models = [omdkit.preset("live", task="regression"), omdkit.preset("live")]
    models += omdkit.preset("auto"), omdkit.preset("arow")
    for model in models:
        model.learn(X, X[:, 0] > 0)
    for model in models:
        for other in set(models) - {model}:
            with pytest.raises(DataError, match="comes from a model with"):
                model.redeem(other.issue(X[0]), 1)
        copy.copy(model).redeem(model.issue(X[0]), 1)
    (damaged := models[0].issue(X[0]))["notes"][0][1][0] = np.inf
    with pytest.raises(DataError, match="damaged"):
        models[0].redeem(damaged, 1)
    assert {model.rounds for model in models} == {30}
    assert damaged.row.tolist() == X[0].tolist()
