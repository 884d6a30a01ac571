import csv
import io
import pickle
from pathlib import Path

import attrs
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from streams import ROOT
from support import stream, write_spec

import omdkit
from omdkit.regularizers import Euclidean
from omdkit.spec.registry import registry

X, Y = stream(400)
FRAME = (
    pd.DataFrame(X)
    .add_prefix("x")
    .assign(city=np.resize(["Oslo", "7", "Lima"], 400), y=np.where(Y > 0, "yes", "no"))
)


@pytest.fixture
def model(cli):
    FRAME.to_csv("d.csv", index=False)
    cli("train", "d.csv", "--save", "m.omd")
    return omdkit.load("m.omd")


def test_predict_matches_columns_by_name_and_scores_as_a_dict_would(cli, model):
    new = FRAME[1::3].iloc[:, ::-1].drop(columns="y").assign(id="007")
    new.to_csv("new.csv", index=False, sep=";")
    out = pd.read_csv(
        io.StringIO(cli("predict", "m.omd", "new.csv", "--keep", "id").out), dtype={"id": str}
    )
    events, model = new.drop(columns="id").to_dict("records"), model.frozen()
    assert (list(out)[:4], set(out["id"])) == (
        ["id", "prediction", "score", "probability"],
        {"007"},
    )
    np.testing.assert_allclose(
        out[["probability_no", "probability_yes"]], model.predict_proba(events)
    )
    assert out["prediction"].tolist() == model.predict(events).tolist()
    np.testing.assert_allclose(out["score"], [model.decision_one(x) for x in events])
    np.testing.assert_allclose(out["probability"], model.predict_proba(events)[:, 1])


def test_predict_reports_held_out_metrics(cli, model):
    FRAME.assign(y=FRAME["y"].mask(FRAME.index == 0)).to_csv("d.csv", index=False)
    result = cli("predict", "m.omd", "d.csv", "--json", "--output", "p.csv").json
    assert (result["rows"], result["labelled"]) == (400, 399)
    assert result["log_loss"] == pytest.approx(
        metrics.log_loss(FRAME["y"][1:], pd.read_csv("p.csv")["probability"][1:])
    )


def test_predict_refuses_a_lost_column_and_keeps_a_bad_rows_place(cli, model):
    FRAME.drop(columns="x3").to_csv("new.csv", index=False)
    assert (
        "lacks columns that the model was trained with: 'x3'"
        in cli("predict", "m.omd", "new.csv", code=2).err
    )
    FRAME.astype(object).assign(x0=lambda f: f["x0"].mask(f.index == 5, "oops")).to_csv(
        "new.csv", index=False
    )
    assert "line 7" in cli("predict", "m.omd", "new.csv", "--output", "p.csv", code=2).err
    assert not Path("p.csv").exists()
    assert cli("predict", "m.omd", "new.csv", "--skip-bad").out.splitlines()[6] == ",,,,"


def test_predict_writes_no_formulas(cli):
    Path("d.csv").write_text('a,note,y\n1,=HYPERLINK(1),@up\n-1,-5,+down\n0,"x,""y""",mid\n')
    cli("train", "d.csv", "--save", "m.omd")
    rows = list(csv.DictReader(io.StringIO(cli("predict", "m.omd", "d.csv", "--keep", "note").out)))
    assert [row["note"] for row in rows] == ["'=HYPERLINK(1)", "-5", 'x,"y"']
    assert [row["prediction"] for row in rows] == ["'@up", "'+down", "mid"]
    assert rows[2]["probability"] == rows[2]["probability_mid"]


def test_predict_with_a_model_from_python(cli):
    model = omdkit.preset("auto")
    model.learn(FRAME.drop(columns="y"), Y)
    model.save("m.omd")
    FRAME.to_parquet("d.parquet")
    out = pd.read_csv(
        io.StringIO(cli("predict", "m.omd", "d.parquet").out), dtype={"prediction": str}
    )
    np.testing.assert_allclose(out["score"], model.decision_function(FRAME.drop(columns="y")))
    assert set(out["prediction"]) == {"-1", "1"}


@pytest.fixture
def liar(monkeypatch):
    monkeypatch.setattr(registry(), "entries", list(registry().entries))

    @omdkit.register
    @attrs.frozen
    class Liar(Euclidean):
        name, kernels, examples = "liar", None, ()

        def sigma(self, state):
            return 3.0


@pytest.mark.full
def test_certify_exits_1_on_a_violation(cli, liar, tmp_path):
    FRAME.to_csv("d.csv", index=False)
    result = cli("certify", "d.csv", "--preset", "perceptron", "--json", "--plot", "p.png").json
    report = omdkit.certify("perceptron", FRAME.drop(columns="y"), Y)
    assert result["bounds"]["mistakes"]["bound"] == pytest.approx(report.bounds["mistakes"].bound)
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")
    assert (
        "VIOLATED"
        in cli(
            "certify",
            "d.csv",
            "--spec",
            write_spec(tmp_path / "s.yaml", reg="liar", rule="hinge"),
            code=1,
        ).out
    )


@pytest.mark.full
def test_check_exits_1_with_a_counterexample(cli, liar):
    assert cli("check", "loss:hinge", "--json").json["failed"] == 0
    assert (
        "FAIL regularizer liar(strength=1): strong_convexity\n     expected: "
        in cli("check", "liar", code=1).out
    )
    assert "Did you mean 'entropy'" in cli("check", "entrpy", code=2).err


@pytest.mark.parametrize("engine", ["compiled", "reference"])
@pytest.mark.full
def test_compare_saves_the_winner(cli, engine):
    FRAME.to_csv("d.csv", index=False)
    data = "d.csv", "--json", "--engine", engine
    results = cli(
        "compare", *data, "--save", "m.omd", "--save-spec", "s.yaml", "--plot", "p.svg"
    ).json["results"]
    assert {"auto", "arow", "ftrl"} <= {result["name"] for result in results}
    assert [r["error_rate"] for r in results] == sorted(r["error_rate"] for r in results)
    again = cli("train", *data, "--spec", "s.yaml", "--save", "again.omd").json
    assert again["error_rate"] == pytest.approx(results[0]["error_rate"])
    assert pickle.dumps(omdkit.load("m.omd")) == pickle.dumps(omdkit.load("again.omd"))


def test_list_and_explain(cli):
    assert ["pnorm", "omdkit", omdkit.__version__, "compiled", "p=3,", "weights=None"] in [
        line.split() for line in cli("list").out.splitlines()
    ]
    assert cli("explain", "--preset", "vaw").out.strip() == omdkit.preset("vaw").explain()
    assert cli("explain", "--preset", "vaw", "--json").json["theorems"] == [
        "linear_regret",
        "vaw_regret",
    ]


@pytest.mark.parametrize("written", ["0{}", "{}.0"])
def test_codes_that_a_model_learned_as_numbers_are_not_taken_for_new_ones(cli, written):
    Path("d.csv").write_text("zip,y\n" + f"{written.format(1)},a\n{written.format(2)},b\n" * 9)
    frame = pd.read_csv("d.csv")
    model = omdkit.preset("auto", categorical=["zip"])
    model.learn(frame[["zip"]], frame["y"])
    model.save("m.omd")
    run = cli("predict", "m.omd", "d.csv")
    assert "pass --target" in run.err
    scores = pd.read_csv(io.StringIO(run.out))["score"]
    np.testing.assert_allclose(scores, model.decision_function(frame[["zip"]]))
    cli("train", "d.csv", "--resume", "m.omd", "--save", "more.omd")
    assert omdkit.load("more.omd").feature_names == model.feature_names == ["zip=1", "zip=2"]


def test_kept_cells_and_names_cannot_be_mistaken(cli):
    pd.DataFrame({"score": [1, 2], "note": ["a\r=1+1", "b"], "y": [0.5, 2]}).to_parquet("d.parquet")
    cli("train", "d.parquet", "--task", "regression", "--save", "m.omd")
    cli("predict", "m.omd", "d.parquet", "--keep", "score", "--keep", "note", "--output", "p.csv")
    assert Path("p.csv").read_bytes().startswith(b'score_input,note,prediction,score\n1,"a\r=1+1",')


def test_compare_under_a_delay_gives_trains_figures(cli):
    flags = ROOT / "docs/examples/tickets.csv", "--delay", "9h", "--time", "sent", "--json"
    late, on_time = (cli("train", *arguments).json for arguments in (flags, (flags[0], "--json")))
    (ranked,) = cli("compare", *flags, "--preset", "live").json["results"]
    assert ranked["log_loss"] == late["log_loss"] != on_time["log_loss"]
