"""A mix is a model like any other, and close to its best member whatever the others do."""

import pickle
from contextlib import nullcontext

import attrs
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from local_parts import Unlisted
from scipy.special import expit, logit, softmax
from streams import ROOT, STREAMS, load, mean_loss
from support import LOGISTIC, as_dicts, few_of, state_of, stream

import omdkit
from omdkit.errors import CompositionError, DataWarning, ModelFileError, RowError, SpecError
from omdkit.models import pace
from omdkit.models.model import driver_of
from omdkit.plugin import kernel
from omdkit.rules import Gradient
from omdkit.spec.files import spec_text
from omdkit.storage.archive import Snapshot

TRACKING = ROOT / "docs/examples/tracking.yaml"
AUTO, TRACKER = {"preset": "auto"}, {"preset": "auto", "walk": 0.1, "walk_intercept": 0.1}
LAYERED = {
    "auto": AUTO,
    "rest": {**TRACKER, "above": "auto"},
    "inner": {"mix": [AUTO, TRACKER]},
}
tasks = pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])


def labelled(task, rows=90):
    X, y = stream(rows, 4)
    if task == "multiclass":  # the classes keep coming
        return X, np.minimum(X.argmax(axis=1), np.arange(rows) // 12)
    return X, y if task == "binary" else X @ [1.0, -2.0, 3.0, 0.0] + y


def adagrad(eta, loss="logistic"):
    return {"preset": "adagrad", "loss": loss, "eta": eta}


@tasks
@pytest.mark.full
def test_one_stream_one_model(task, monkeypatch, tmp_path):
    (X, y), weight = labelled(task), np.random.default_rng(0).choice([0, 0.5, 1, 1, 2], 90)
    whole, single, resumed, cut = (omdkit.mix(LAYERED, task=task) for _ in range(4))
    scores = whole.learn(X, y, weight)
    for x, label, row_weight, wanted in zip(X, y, weight, scores, strict=True):
        if single.rounds > 3:
            before = state_of(single)
            assert set(np.ravel(single.decision_one(x))) <= set(np.ravel(wanted))
            assert state_of(single) == before
        single.learn_one(x, label, row_weight)
    for start in range(0, 90, 30):
        resumed.save(tmp_path / "mix.omd")
        resumed = pickle.loads(pickle.dumps(omdkit.load(tmp_path / "mix.omd")))
        resumed.learn(X[start : start + 30], y[start : start + 30], weight[start : start + 30])
    monkeypatch.setattr(pace.Pace, "begin", lambda _: 7)
    np.testing.assert_array_equal(cut.learn(X, y, weight), scores)
    assert state_of(single) == state_of(resumed) == state_of(cut) == state_of(whole)
    assert whole.rounds == np.count_nonzero(weight)


@tasks
@pytest.mark.full
def test_forms_and_engines_agree(task, tmp_path):
    X, y = labelled(task, 50)
    model = omdkit.mix(LAYERED, task=task)
    (tmp_path / "mix.yaml").write_text(spec_text(model.spec))
    wanted, dicts = model.learn(X, y), [dict(reversed(x.items())) for x in as_dicts(X)]
    for rows, engine in (scipy.sparse.csr_array(X), None), (dicts, None), (X, "reference"):
        other = omdkit.from_spec(tmp_path / "mix.yaml", engine=engine)
        np.testing.assert_allclose(other.learn(rows, y), wanted, rtol=1e-6, atol=1e-8)
        assert (other.spec, other.engine) == (model.spec, engine or "compiled")
    assert sum(model.shares.values()) == pytest.approx(1)


@tasks
def test_a_mix_of_one_is_that_member(task):
    X, y = labelled(task)
    alone = omdkit.preset("auto", task=task).learn(X, y)
    np.testing.assert_allclose(omdkit.mix(["auto"], task=task).learn(X, y), alone, atol=1e-12)


def test_without_stack_or_forgetting_it_is_bayes_rule():
    X, y = stream(200, 4)
    specs = [{"reg": {"name": "robust", "a": a}, "rule": "newton"} for a in (30, 100, 300)]
    specs = [spec | {"rule": {"name": "newton", "loss": "logistic"}} for spec in specs]
    said = np.transpose([omdkit.from_spec(spec).learn(X, y) for spec in specs])
    losses = np.logaddexp(0, -y[:, None] * said)
    posterior = softmax(losses - np.cumsum(losses, axis=0), axis=1)
    model = omdkit.mix(specs, stack=None, experts="entropy", engine="reference")
    scores = model.learn(X, y)
    np.testing.assert_allclose(scores, logit((posterior * expit(said)).sum(axis=1)), atol=1e-9)
    np.testing.assert_allclose([*model.shares.values()], softmax(-losses.sum(axis=0)))
    assert np.logaddexp(0, -y * scores).sum() <= losses.sum(axis=0).min() + np.log(3)


def test_a_member_above_another_learns_what_that_one_leaves():
    X, y = labelled("regression", 60)
    below, ridge = {"preset": "rls", "a": 50.0}, {"preset": "rls"}
    first = omdkit.from_spec(below, engine="reference").learn(X, y)
    alone = omdkit.from_spec(ridge, engine="reference")
    wanted = first + alone.learn(X, y - first)
    model = omdkit.mix({"a": below, "b": {**ridge, "above": "a"}}, engine="reference")
    model.learn(X[:-1], y[:-1])
    ((_, notes),) = model.issue(X[-1])["notes"]
    assert notes[:2] == pytest.approx([first[-1], wanted[-1]])


def test_the_unit_of_the_target_does_not_matter():
    X, y = labelled("regression", 400)
    wanted = omdkit.mix([AUTO, TRACKER], task="regression").learn(X, y)
    for unit in 1e-9, 1e12:
        scores = omdkit.mix([AUTO, TRACKER], task="regression").learn(X, unit * y)
        np.testing.assert_allclose(scores / unit, wanted, atol=1e-6)


@pytest.mark.parametrize("name", few_of(STREAMS, ("cpusmall", "svmguide3").__contains__))
@pytest.mark.filterwarnings("ignore:the member .* is set aside")
@pytest.mark.full
def test_within_5_percent_of_the_best_beside_wild_members(name):
    (X, y), task = load(name), STREAMS[name][2]
    loss, options = "logistic" if task == "binary" else "squared", {"missing": "absent"}
    tame = [AUTO | {"task": task}, TRACKER | {"task": task}]
    best = min(mean_loss(task, omdkit.from_spec(spec | options).learn(X, y), y) for spec in tame)
    wild = [adagrad(1e3, loss), adagrad(1e100, loss), adagrad(1e6, loss) | {"preset": "rda"}]
    model = omdkit.mix([*wild, *tame], **options)
    assert mean_loss(task, model.learn(X, y), y) < 1.05 * best


@pytest.mark.parametrize("delay", [None, 48])
def test_trackers_beat_the_best_linear_peer_on_elec2_and_cost_nothing_when_labels_are_late(delay):
    (X, y), (*_, peer) = load("elec2"), STREAMS["elec2"]
    scores = [omdkit.evaluate(model, X, y, delay=delay).scores for model in (TRACKING, "auto")]
    mixed, auto = (mean_loss("binary", by_row, y) for by_row in scores)
    assert mixed < (auto if delay else peer)


def test_a_member_that_overflows_is_set_aside_with_one_warning():
    X, y = labelled("regression", 300)
    members = {"wild": adagrad(1e306, "squared"), "auto": AUTO}
    members["rest"] = {**AUTO, "above": "wild"}
    model, single = omdkit.mix(members), omdkit.mix(members)
    with pytest.warns(DataWarning) as caught:
        scores = model.learn(X, y)
    assert [str(warning.message).partition(" after")[0] for warning in caught] == [
        "the member 'wild' is set aside",
        "the member 'rest' is set aside",
    ]
    assert np.isfinite(scores).all()
    assert model.shares == pytest.approx({"wild": 0, "auto": 1, "rest": 0})
    assert "wild, set aside after" in model.explain()
    with pytest.warns(DataWarning):
        assert list(map(single.learn_one, X, y)) == scores.tolist()
    assert state_of(pickle.loads(pickle.dumps(model))) == state_of(model) == state_of(single)


def test_a_plugin_that_raises_fails_alone():
    @attrs.frozen
    class Brittle(Unlisted):
        def update(self, state, z, w, round):
            if round.t == 20:
                raise KeyError("oops")

    X, y = stream(40)
    model = omdkit.mix({"auto": "auto", "own": {"reg": Brittle(), "rule": LOGISTIC}})
    with pytest.warns(DataWarning, match="'own' is set aside after 19 rows: .*oops"):
        model.learn(X, y)
    assert (model.rounds, model.shares["auto"]) == (40, 1)


def test_parts_from_plugins_and_without_kernels():
    X, y = stream(40)
    model = omdkit.mix(
        ["auto", *({"reg": r, "rule": LOGISTIC} for r in (Unlisted(), "hypentropy"))]
    )
    model.learn(X, y)
    assert model.engine == "reference"
    assert pickle.loads(pickle.dumps(model)).decision_one(X[0]) == model.decision_one(X[0])


@tasks
def test_a_bad_row_changes_nothing(task):
    X, y = labelled(task, 40)
    rows, labels = as_dicts(X), y.tolist()
    clean, model = (omdkit.mix(LAYERED, task=task, missing="error") for _ in range(2))
    clean.learn(rows, labels)
    rows[10:10], labels[10:10] = [{"new": np.nan}, {"other": np.inf}, {"f0": 1.0}], [1, 1, None]
    with pytest.raises(RowError, match="row 10"):
        model.learn(rows, labels)
    assert np.isnan(model.learn(rows[10:], labels[10:], on_bad="skip")[:3]).all()
    assert state_of(model) == state_of(clean)


def test_a_row_that_no_member_can_take_is_bad_and_no_member_is_blamed():
    model = omdkit.mix([adagrad(1, "squared"), adagrad(2, "squared")])
    model.learn(*stream(20, 2))
    before = state_of(model)
    with pytest.raises(RowError, match="overflow"):
        model.learn_one(np.array([1e300, -1e300]), 1.0)
    assert state_of(model) == before


def test_members_keep_their_own_stages_and_the_same_ones_run_once():
    frame = pd.read_csv(ROOT / "docs/examples/tickets.csv")
    y = frame.pop(frame.columns[-1]).tolist()
    specs = {"a": AUTO, "b": TRACKER, "plain": {**AUTO, "features": []}}
    model = omdkit.mix(specs, task="multiclass")
    model.learn(frame[:-1], y[:-1])
    notes = dict(model.issue(last := frame.iloc[-1].to_dict())["notes"])
    for k, spec in enumerate(specs.values()):
        alone = omdkit.from_spec(spec | {"task": "multiclass"})
        alone.learn(frame[:-1], y[:-1])
        assert [notes[c][k] for c in model.classes] == alone.decision_one(last).tolist()
    assert len(driver_of(model).front.encoder.views) == 2


@pytest.mark.full
def test_counts_are_mixed_on_their_own_scale():
    X = np.random.default_rng(0).normal(size=(3000, 2))
    y = np.random.default_rng(1).poisson(np.exp(2 + X[:, 0]))
    model = omdkit.mix([AUTO | {"loss": "poisson"}, adagrad(3, "poisson")])
    assert np.exp(model.learn(X, y)).max() < 3 * y.max()
    assert model.predict_one(np.zeros(2)) == pytest.approx(np.exp(2), rel=0.03)


def nested(depth):
    return [{"mix": nested(depth - 1)}] if depth else ["auto"]


@pytest.mark.parametrize(
    ("members", "options", "message"),
    [
        ([], {}, "must list specs"),
        ("auto", {}, "must list specs"),
        (["auot"], {}, "auot.*'auto'"),
        ([3], {}, "a member is a preset's name or a spec"),
        (["auto"] * 257, {}, "at most 256 members"),
        (nested(4), {}, "nest at most 4 deep"),
        ({"a": {**AUTO, "above": "b"}, "b": AUTO}, {}, "no earlier member is called 'b'"),
        ({"a": AUTO, "b": {"mix": [AUTO], "above": "a"}}, {}, "only one composition"),
        ([AUTO | {"task": "binary"}, AUTO | {"task": "regression"}], {}, "share one `task`"),
        ([AUTO | {"loss": "poisson"}, "rls"], {}, "another scale"),
        (["auto"], {"tsak": "binary"}, "tsak.*'task'"),
        (["auto"], {"experts": "euclidean"}, "experts: needs"),
    ],
)
def test_a_wrong_spec_is_refused_with_its_place(members, options, message):
    with pytest.raises(SpecError, match=message):
        omdkit.mix(members, **options)


def test_what_only_one_composition_has_is_refused_with_the_way_out():
    model, (X, y) = omdkit.mix([AUTO, TRACKER]), stream(10)
    for call in (
        lambda: model.weights,
        lambda: omdkit.merge([model, model]),
        lambda: omdkit.certify(model, X, y),
    ):
        with pytest.raises(CompositionError, match="one composition"):
            call()
    with pytest.raises(CompositionError, match="only a mix has shares"):
        _ = omdkit.preset("auto").shares


@pytest.mark.parametrize(
    "damage",
    [
        lambda header, arrays: header["members"]["auto"].update(rounds=3),
        lambda header, arrays: header["members"].update(auto={"aside": "so rest has no floor"}),
        lambda header, arrays: header["members"].pop("inner"),
        lambda header, arrays: arrays.update(form=np.zeros(2)),
        lambda header, arrays: arrays.update(form=-arrays["form"]),
        lambda header, arrays: arrays.pop("stack/reg.known"),
    ],
)
def test_a_damaged_file_is_refused(damage, monkeypatch, tmp_path):
    (model := omdkit.mix(LAYERED)).learn(*stream(10))
    header, arrays = attrs.astuple(model._driver.snapshot(), recurse=False)
    damage(header, arrays)
    monkeypatch.setattr(model, "_snapshot", lambda: nullcontext(Snapshot(header, arrays)))
    model.save(tmp_path / "mix.omd")
    with pytest.raises(ModelFileError):
        omdkit.load(tmp_path / "mix.omd")


@pytest.mark.full
def test_every_command_takes_a_mix(cli):
    data = ROOT / "docs/examples/breast_cancer.csv"
    trained = cli("train", data, "--spec", TRACKING, "--save", "m.omd", "--json").json
    assert trained["shares"] == omdkit.load("m.omd").shares
    assert list(trained["shares"]) == ["steady", "slow", "quick"]
    assert f"{trained['shares']['slow']:7.3f}  slow" in cli("explain", "--resume", "m.omd").out
    assert cli("predict", "m.omd", data, "--json").json["error_rate"] < 0.05
    ranked = cli("compare", data, "--spec", TRACKING, "--preset", "auto", "--json").json["results"]
    assert trained["log_loss"] in [pytest.approx(entry["log_loss"]) for entry in ranked]
    assert "one composition" in cli("certify", data, "--spec", TRACKING, code=2).err


@attrs.frozen
class RaisesAt20(Gradient):
    name = "brittle"

    @kernel
    def update(self, state, round):
        if round.t == 20:
            raise ValueError


BRITTLE = {"reg": "euclidean", "rule": RaisesAt20()}


@pytest.mark.parametrize("spec", [BRITTLE, {"mix": {"a": BRITTLE, "b": BRITTLE}}])
def test_a_row_at_which_every_kernel_raises_changes_nothing(spec):
    rows, y = [{"a": 0.1, f"new{k}": 0.1} for k in range(30)], np.arange(30.0)
    model, clean = omdkit.from_spec(spec), omdkit.from_spec(spec)
    clean.learn(rows[:19], y[:19])
    with pytest.raises(omdkit.OmdkitError, match="a kernel raised"):
        model.learn(rows, y)
    with pytest.raises(omdkit.OmdkitError, match="a kernel raised"):
        model.learn_one(rows[25], y[25])
    assert (model.rounds, state_of(model)) == (19, state_of(clean))


def test_a_row_too_wide_for_a_full_matrix_grows_nothing_and_fails_that_member_alone():
    model, wide = omdkit.mix(["perceptron", "arow"]), {f"f{j}": 1.0 for j in range(9000)}
    model.learn([{"f0": 1.0}, {"f1": 1.0}], [1, 0])
    assert np.isfinite(model.decision_one(wide))
    assert model._driver.plan.record.nodes[1].loop.first.capacity < 1000
    with pytest.warns(DataWarning, match="'arow' is set aside.*past a full matrix's limit"):
        model.learn_one(wide, 1)


def test_a_member_whose_kernel_raises_on_a_single_row_is_set_aside():
    members = {"sound": "adagrad", "brittle": BRITTLE}
    rows, y = [{"a": k / 30} for k in range(30)], np.arange(30.0)
    single, whole = omdkit.mix(members), omdkit.mix(members)
    with pytest.warns(DataWarning, match="'brittle' is set aside after 19 rows"):
        scores = list(map(single.learn_one, rows, y))
    with pytest.warns(DataWarning, match="'brittle' is set aside"):
        wanted = whole.learn(rows, y)
    assert scores == wanted.tolist()
    assert (single.rounds, single.shares["brittle"]) == (30, 0)
