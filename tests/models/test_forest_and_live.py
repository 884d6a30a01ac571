"""The presets with trees are models like any other, and can be frozen."""

import json
import pickle
import textwrap

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from streams import ROOT, load, mean_loss
from support import as_dicts, state_of, stream

import omdkit
from omdkit.errors import CompositionError, RowError
from omdkit.models.model import driver_of

pytestmark = pytest.mark.full  # these presets compile for long

tasks = pytest.mark.parametrize("task", ["regression", "binary", "multiclass"])


def table(task, rows=300):
    """Numbers, a category and blanks. Of several classes, some come late."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(rows, 3)), columns=[*"abc"])
    X["city"] = rng.choice(["Oslo", "Lima", "Pune"], rows)
    amount = 3 * np.abs(X.a) * (X.city == "Lima") + (X.b > 0) + 0.2 * rng.normal(size=rows)
    X.loc[rng.random(rows) < 0.2, "c"] = np.nan
    classes = np.clip(amount.round(), 0, np.minimum(1 + np.arange(rows) // 40, 3))
    return X, {"regression": amount, "binary": amount > 1, "multiclass": classes}[task].to_numpy()


def live(task, **options):
    return omdkit.preset("live", task=task, missing="absent", **options)


@tasks
def test_one_stream_one_model(task, tmp_path):
    (X, y), weight = table(task, 150), np.random.default_rng(0).choice([0, 0.5, 1, 1, 2], 150)
    whole, single, resumed, ticketed = (live(task) for _ in range(4))
    scores, rows = whole.learn(X, y, weight), X.to_dict("records")
    for x, label, row_weight in zip(rows, y, weight, strict=True):
        single.learn_one(x, label, row_weight)
        ticketed.redeem(json.loads(json.dumps(ticketed.issue(x))), label, row_weight)
    for start in range(0, 150, 50):
        resumed.save(tmp_path / "live.omd")
        resumed = pickle.loads(pickle.dumps(omdkit.load(tmp_path / "live.omd")))
        resumed.learn(X[start : start + 50], y[start : start + 50], weight[start : start + 50])
    assert state_of(single) == state_of(resumed) == state_of(ticketed) == state_of(whole)
    turned = [dict(reversed(x.items())) for x in rows]
    np.testing.assert_allclose(live(task).learn(turned, y, weight), scores, atol=1e-7)
    plain = live(task, engine="reference").learn(X[:60], y[:60], weight[:60])
    wanted = live(task).learn(X[:60], y[:60], weight[:60])
    np.testing.assert_allclose(plain, wanted, atol=1e-7)


@tasks
def test_a_bad_row_changes_nothing(task):
    X, y = table(task, 80)
    rows, labels, clean, model = X.to_dict("records"), y.tolist(), live(task), live(task)
    clean.learn(rows, labels)
    rows[50:50], labels[50:50] = [{"new": np.inf}, {"a": [1]}, {"other": 1.0}], [1, 1, None]
    with pytest.raises(RowError, match="row 50"):
        model.learn(rows, labels)
    assert np.isnan(model.learn(rows[50:], labels[50:], on_bad="skip")[:3]).all()
    assert state_of(model) == state_of(clean)


@tasks
def test_no_unit_matters(task):
    X, y = table(task, 2000)
    unit = 1e7 if task == "regression" else 1
    scores = live(task).learn(X.assign(a=X.a * 1e-9, c=X.c * 3e11), y * unit)
    np.testing.assert_allclose(scores / unit, live(task).learn(X, y), atol=1e-6)


@tasks
def test_frozen_live_is_frozen_forest_and_learns_nothing_more(task):
    (X, y), model = table(task, 600), live(task)
    forest = omdkit.preset("forest", task=task, missing="absent")
    for learner in model, forest:
        omdkit.evaluate(learner, X[:500], y[:500], delay=7)
    before, frozen = state_of(model), pickle.loads(pickle.dumps(model.frozen()))
    assert state_of(frozen) == state_of(forest.frozen()) == state_of(frozen.frozen())
    assert frozen.decision_function(X).tolist() == forest.decision_function(X).tolist()
    assert frozen.decision_function(X).tolist() != model.decision_function(X).tolist()
    x = X.iloc[0].to_dict()
    for call in (
        lambda: frozen.learn(X, y),
        lambda: frozen.learn_one(x, y[0]),
        lambda: frozen.redeem(frozen.issue(x), y[0]),
        lambda: omdkit.evaluate(frozen, X, y, delay=3),
    ):
        with pytest.raises(CompositionError, match="frozen model learns nothing more"):
            call()
    assert state_of(model) == before


def test_one_composition_frozen_is_the_same_and_does_not_follow_its_source():
    (X, y), model = table("regression"), omdkit.preset("auto", task="regression", missing="absent")
    model.learn(X, y)
    x, wanted, frozen = {"a": 1.0}, model.predict(X).tolist(), model.frozen()
    model.learn(X, -y)
    assert frozen.predict(X).tolist() == wanted
    for call in lambda: frozen.learn_one(x, 1.0), lambda: omdkit.merge([model, frozen]):
        with pytest.raises(CompositionError, match="frozen"):
            call()


def test_the_trees_class_probabilities_add_up_as_they_are():
    X, y = table("multiclass", 1000)
    rule, options = {"name": "newton", "loss": "logistic"}, {"missing": "absent"}
    model = omdkit.compose("diagonal_kalman", rule, features="trees", task="multiclass", **options)
    model.learn(X, y)
    np.testing.assert_allclose(expit(model.decision_function(X)).sum(axis=1), 1)


def test_counts():
    X = np.random.default_rng(0).normal(size=(20_000, 2))
    rate = np.exp(1 + 2 * (X[:, 0] > 0) * (X[:, 1] > 0))
    model = omdkit.preset("forest", loss="poisson")
    model.learn(X, np.random.default_rng(1).poisson(rate))
    assert np.median(np.abs(model.predict(X) / rate - 1)) < 0.1


@pytest.mark.parametrize(
    ("name", "task", "peer"),
    [
        ("california", "regression", 70314),
        pytest.param("elec2", "binary", 0.34366, marks=pytest.mark.full),
    ],
)
def test_far_ahead_of_the_best_linear_peer(name, task, peer):
    X, y = load(name)
    assert mean_loss(task, live(task).learn(X, y), y) < 0.85 * peer


@pytest.mark.parametrize(
    "spec",
    [
        {"preset": "live", "task": "multiclass", "categorical": ["id"], "class_weight": {"a": 2}},
        {"preset": "forest", "loss": "poisson", "features": [], "max_names": None},
        {"mix": ["live", "perceptron", {"mix": ["auto"], "stack": None}], "experts": "entropy"},
        {"mix": ["rls", "exponentiated_gradient", "rda"], "loss": "absolute"},
    ],
)
def test_explain_prints_a_short_spec_of_the_same_model(spec, tmp_path):
    model = omdkit.from_spec(spec)
    text = textwrap.dedent(model.explain().split("change:\n\n")[1].split("\n\n")[0])
    (tmp_path / "copied.yaml").write_text(text)
    assert omdkit.from_spec(tmp_path / "copied.yaml").spec == model.spec
    assert "package" not in text


def test_the_commands(cli):
    X, y = table("regression", 3000)
    X.assign(y=y).to_csv("rows.csv", index=False)
    assert "model: live" in cli("train", "rows.csv").err
    shown = cli("train", "rows.csv", "--preset", "live", "--save", "m.omd").out
    assert "--preset" not in shown
    assert "quick_trees" in shown
    ranked = [line.split()[0] for line in shown.split("matter most")[1].splitlines()[1:]]
    assert ranked == ["city", "a", "b", "c"]
    model = omdkit.load("m.omd")
    for flags, scorer in ([], model.frozen()), (["--latest"], model):
        cli("predict", "m.omd", "rows.csv", "--output", "out.csv", *flags)
        np.testing.assert_allclose(pd.read_csv("out.csv").prediction, scorer.predict(X), atol=1e-9)
    model.frozen().save("frozen.omd")
    assert "frozen" in cli("train", "rows.csv", "--resume", "frozen.omd", code=2).err


@pytest.mark.parametrize("suffix", ["csv", "svm"])
def test_among_many_columns_a_linear_mix_has_the_effects_of_its_weights(cli, tmp_path, suffix):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(1500, 60)) * rng.uniform(1, 5, 60)).round(3)
    effects = {41: 8.0, 7: 4.0, 59: 2.0}
    y = sum(size * X[:, j] / X[:, j].std() for j, size in effects.items())
    if suffix == "csv":
        pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv("rows.csv", index=False)
    else:
        cells = (" ".join(f"{j}:{v}" for j, v in enumerate(x)) for x in X)
        (tmp_path / "rows.svm").write_text("".join(map("{} {}\n".format, y, cells)))
    spec = ROOT / "docs/examples/tracking.yaml"
    found = cli("train", f"rows.{suffix}", "--spec", spec, "--json").json["heaviest"]
    found = {int(str(reason["name"]).lstrip("x")): reason["effect"] for reason in found[:3]}
    assert found == pytest.approx(effects, rel=0.1)


@tasks
@pytest.mark.parametrize("options", [{}, {"max_names": 12}])
def test_single_rows_and_tickets_in_batches_agree_to_the_bit(task, options):
    """Single rows take a way of their own. New names keep coming, and may be hashed."""
    X, y = table(task, 400)
    rows = [x | {"city": f"{x['city']}{k // 30}"} for k, x in enumerate(X.to_dict("records"))]
    single, batched = live(task, **options), live(task, **options)
    for start in range(0, 400, 80):
        now, late = slice(start, start + 40), slice(start + 40, start + 80)
        tickets = batched.issue_many(rows[late])
        assert [single.issue(x) for x in rows[late]] == tickets
        frame = pd.DataFrame(rows[late])
        assert [ticket["score"] for ticket in batched.issue_many(frame)] == [
            t["score"] for t in tickets
        ]
        batched.learn(rows[now], y[now])
        batched.redeem_many(tickets[::-1], y[late][::-1])
        for x, label in zip(rows[now], y[now], strict=True):
            single.learn_one(x, label)
        for ticket, label in zip(tickets[::-1], y[late][::-1], strict=True):
            single.redeem(ticket, label)
        assert state_of(single) == state_of(batched)
    predictions, chances = single.interpret(single.decision_function(rows))
    assert predictions.tolist() == [single.predict_one(x) for x in rows]
    assert (
        chances is None if task == "regression" else (chances == single.predict_proba(rows)).all()
    )


def test_the_trees_start_afresh_on_the_same_single_row():
    X = np.random.default_rng(0).normal(size=(3000, 2))
    y, rows = np.sign(X[:, 0]) * np.repeat([1, 1, -9], 1000) + X[:, 1] ** 2, as_dicts(X)
    small = {
        "reg": "diagonal_kalman",
        "rule": "newton",
        "features": [{"name": "trees", "leaves": 4}],
    }
    single, whole = omdkit.mix([small]), omdkit.mix([small])
    assert list(map(single.learn_one, rows, y)) == whole.learn(rows, y).tolist()
    assert state_of(single) == state_of(whole)
    assert driver_of(whole).snapshot().arrays["member0/0/counts"][0] < 1000


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_tickets_in_batches_take_any_form(form):
    X, y = np.random.default_rng(0).normal(size=(30, 3)).clip(0), np.arange(30.0)
    late, prompt = (omdkit.preset("auto", task="regression") for _ in range(2))
    late.redeem_many(json.loads(json.dumps(late.issue_many(form(X)))), y)
    prompt.learn(form(X), y)
    np.testing.assert_allclose(late.weights, prompt.weights)
    with pytest.raises(RowError, match="row 2"):
        late.redeem_many(late.issue_many(form(X[:3])), [1.0, 2.0, None])
    assert late.rounds == 32


@pytest.mark.parametrize("form", ["dicts", "arrays"])
@pytest.mark.parametrize("labels", ["signs", "constant", "huge"])
def test_rows_of_numbers_one_by_one_give_the_batch(form, labels):
    """Constant and huge labels make the mixer's own rows extreme, which stops a program midway."""
    X, y = stream(150, 4)
    y = {"signs": y, "constant": 0 * y, "huge": y * 10.0 ** (np.arange(150) % 7 * 12)}[labels]
    X[70, 1], X[90, 2] = 1e80, np.nan
    X = as_dicts(X, zeros=True) if form == "dicts" else X
    spec = {"reg": "euclidean", "rule": {"name": "gradient", "eta": 0.1}, "schedule": "sqrt"}
    trees = {**spec, "features": [{"name": "trees", "count": 2}], "above": "a"}
    batch, apart = (omdkit.mix({"a": spec, "b": trees}, missing="absent") for _ in range(2))
    scores = [
        (apart.decision_one(x), apart.learn_one(x, label))
        for x, label in zip(X, y.tolist(), strict=True)
    ]
    assert scores == [(score, score) for score in batch.learn(X, y).tolist()]
    assert state_of(apart) == state_of(batch)
