"""A kind of model that is no composition works everywhere, with no other code changed."""

import copy
import pickle

import attrs
import numpy as np
import pandas as pd
import pytest
from support import stream, write_spec

import omdkit
from omdkit.errors import CompositionError
from omdkit.losses import Logistic, Squared
from omdkit.models.classes import REST
from omdkit.models.learner import LEARNERS, Learner
from omdkit.spec.blueprint import Blueprint, resolve_options
from omdkit.spec.resolving import KINDS
from omdkit.storage.archive import Snapshot


@attrs.frozen
class MeanSpec(Blueprint):
    prior: float
    title = "running mean"

    @property
    def loss(self):
        return Squared() if self.task == "regression" else Logistic()

    def arguments(self):
        return {"mean": self.prior, **super().arguments()}


def resolve_mean(mean, **options):
    return MeanSpec(prior=mean, **resolve_options(Logistic(), **options))


class RunningMean(Learner):
    """Scores the weighted mean of the labels so far, with `prior` rows of 0 before them."""

    engine = "reference"

    def __init__(self, blueprint, front, engine):
        self.front = front
        self.state = 0, blueprint.prior, dict.fromkeys(front.classes.heads, 0.0)

    @property
    def rounds(self):
        return self.state[0]

    def score(self, rows, heads, scores, arrivals, offsets=None):
        for head, own in zip(heads, scores, strict=True):
            own[:] = self.state[2][head] / self.state[1]
        return rows.matrix.rows, None

    def learn(self, lesson):
        (rounds, mass, old), weights, totals = self.state, lesson.targets.weights, {}
        masses = np.cumsum([mass, *weights])
        for head, own in zip(lesson.classes.heads, lesson.scores, strict=True):
            sums = np.cumsum([old.get(head, old.get(REST)), *weights * lesson.labels(head)])
            own[:], totals[head] = (sums / masses)[:-1], sums[-1]
        self.state = rounds + int(np.count_nonzero(weights)), masses[-1], totals
        return weights.size, None

    def snapshot(self):
        rounds, mass, totals = self.state
        return Snapshot({"rounds": rounds}, {"sums": np.array([mass, *totals.values()])})

    def restore(self, snapshot):
        mass, *totals = snapshot.arrays["sums"]
        by_head = dict(zip(self.front.classes.heads, totals, strict=True))
        self.state = snapshot.header["rounds"], mass, by_head

    def describe(self):
        return "The mean of the labels so far."


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    monkeypatch.setitem(KINDS, "mean", resolve_mean)
    monkeypatch.setitem(LEARNERS, MeanSpec, RunningMean)


X, Y = stream(60)


def test_it_learns_skips_bad_rows_and_is_stored(tmp_path):
    model = omdkit.from_spec({"mean": 1.0, "task": "regression"})
    scores = model.learn(X[:4], [2.0, None, 4.0, 6.0], on_bad="skip")
    np.testing.assert_array_equal(scores, [0, np.nan, 1, 2])
    assert (model.learn_one(X[4], 8.0), model.rounds) == (3, 4)
    model.save(tmp_path / "m.omd")
    for twin in (
        omdkit.load(tmp_path / "m.omd"),
        pickle.loads(pickle.dumps(model)),
        copy.copy(model),
    ):
        assert (twin.predict(X[:2]).tolist(), twin.spec) == ([4, 4], model.spec)


def test_it_gets_classes_and_probabilities_from_the_driver():
    model = omdkit.from_spec({"mean": 1.0, "task": "multiclass"})
    scores = model.learn(X[:4], [*"bbab"])
    np.testing.assert_allclose(scores.T, [[-np.inf] * 3 + [-1 / 4], [-np.inf, 1 / 2, 2 / 3, 1 / 4]])
    assert (model.classes, model.predict_one(X[0])) == (["a", "b"], "b")
    assert model.predict_proba(X).sum(axis=1) == pytest.approx(1)


def test_it_is_compared_with_compositions():
    ranking = omdkit.compare([{"mean": 1.0}, "auto"], X, Y)
    assert [result.name for result in ranking.results] == ["auto", "running mean"]
    assert "running mean" in str(ranking)


def test_what_it_cannot_offer_is_refused_with_the_reason():
    model = omdkit.from_spec({"mean": 1.0})
    for call in (
        lambda: model.weights,
        lambda: omdkit.merge([model, model]),
        lambda: omdkit.certify(model, X, Y),
    ):
        with pytest.raises(CompositionError, match="one composition.*'auto'.*running mean"):
            call()


def test_the_commands_take_it(cli, tmp_path):
    pd.DataFrame({"x": X[:, 0], "y": np.where(Y > 0, "yes", "no")}).to_csv("d.csv", index=False)
    spec = write_spec(tmp_path / "s.yaml", mean=1.0)
    assert "running mean" in cli("train", "d.csv", "--spec", spec, "--save", "m.omd").out
    lines = cli("predict", "m.omd", "d.csv").out.splitlines()
    assert float(lines[1].split(",")[1]) == pytest.approx(Y.sum() / 61)
    assert cli("explain", "--resume", "m.omd").out == "The mean of the labels so far.\n"
    results = cli("compare", "d.csv", "--spec", spec, "--preset", "auto", "--json").json["results"]
    assert {result["nonzero_weights"] for result in results} == {1, None}
