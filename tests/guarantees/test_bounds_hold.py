"""No bound is ever violated."""

import os

import numpy as np
import pandas as pd
import pytest
from streams import data_file, load, svmlight
from support import (
    WITH_TREES,
    builtins,
    covering_sample,
    defined,
    every,
    few_of,
    name_of,
    presets,
    stream_for,
)

import omdkit
from omdkit.engine import reference
from omdkit.models.model import driver_of
from omdkit.protocols import composite, run
from omdkit.spec.building import label

# Without it the worst u is not searched for.
SEARCH_EVERYWHERE = bool(os.environ.get("OMDKIT_EXHAUSTIVE"))


def adversarial(spec, rows, seed, model=None):
    """Rows that repeat, grow and vanish, each with the label that hurts the model most.

    The model, which is by default a new one, learns them.
    """
    rng, model = np.random.default_rng(seed), model or composed(spec)
    X, y = stream_for(spec, rows, seed)[0], np.ones(rows)
    if spec["rule"].loss.name != "log_wealth":
        X = X[rng.integers(0, 3, rows)] * rng.choice([0, 0.1, 1, 1, 3], (rows, 1))
        X[-1, 0] = 1.0
    for t, x in enumerate(X):
        lowest = 0.0 if spec["rule"].loss.name == "poisson" else -1.0
        y[t] = lowest if model.decision_one(x) > 0 else lowest + 2
        model.learn_one(x, y[t])
    return X, y


def composed(spec, **options):
    classes = (-1, 1) if spec["rule"].loss.task == "binary" else None
    return omdkit.compose(**spec, classes=classes, **options)


def assert_holds(spec, X, y, u, **options):
    report = omdkit.certify(composed(spec, **options), X, y, u)
    assert report.holds, f"{name_of(spec)}\n{report}"
    assert "linear_regret" in report.bounds
    assert not any("too large" in why for why in report.skipped.values())


def playing_once():
    """One composition's rounds are replayed five times, and the solver takes most of the time."""
    played = {}

    def play(reg, theta, state, round):
        arrays = theta, state.row, *state._arrays.values()
        key = *(np.asarray(array).tobytes() for array in arrays), round.t, round.scale
        if key not in played:
            played[key] = composite.play(reg, theta, state, round)
        return played[key].copy()

    return play


@pytest.mark.parametrize(
    "reg",
    few_of(every("regularizer"), lambda reg: reg == omdkit.regularizers.Kalman()),
    ids=label,
)
@pytest.mark.usefixtures("unchecked_types")
def test_every_composition(reg, monkeypatch):
    """On the engine that users get. test_grid.py holds each against the other engine."""
    for seed, spec in enumerate(defined(reg)):
        monkeypatch.setattr(reference, "play", play := playing_once())
        monkeypatch.setattr(run, "play", play)
        model = composed(spec)
        if seed % 2:
            X, y = adversarial(spec, 8, seed, model)
        else:
            X, y = stream_for(spec, 8, seed)
            model.learn(X, y)
        # Where the run ends is the worst u for Lemma 1, from which all the others follow.
        ending = [*model.weights, *[model.bias] * model.spec["intercept"]]
        assert_holds(spec, X, y, "tightest" if SEARCH_EVERYWHERE else ending)


@pytest.mark.full
@pytest.mark.parametrize("spec", covering_sample(), ids=name_of)
def test_the_worst_u_found_on_the_compiled_engine(spec):
    for X, y in (stream_for(spec, 60), adversarial(spec, 60, 1)):
        assert_holds(spec, X, y, "tightest", engine="compiled")


@pytest.mark.parametrize("name", presets("auto", "vaw", "perceptron", but=WITH_TREES))
def test_the_worst_u_found_for_each_preset(name):
    parts = driver_of(omdkit.preset(name)).blueprint.parts
    spec = {key: getattr(parts, key) for key in ("reg", "rule", "schedule", "penalty")}
    for X, y in (stream_for(spec, 80), adversarial(spec, 80, 2)):
        assert_holds(spec, X, y, "tightest", engine="reference")


def a1a():
    return svmlight("a1a.libsvm")


def nyse():
    return pd.read_csv(data_file("nyse_o.csv.gz"))[:1000], None


REAL = {
    "composite_regret": (
        {"preset": "exponentiated_gradient", "loss": "log_wealth", "eta": 0.05},
        nyse,
    ),
    "sqrt_regret": ({"preset": "rda", "loss": "logistic"}, a1a),
    "log_regret": ({"preset": "pegasos", "strength": 0.1}, a1a),
    "vaw_regret": ({"preset": "vaw"}, lambda: load("trump")),
    "scale_invariant_regret": ({"preset": "scale_invariant"}, lambda: load("trump")),
    "mistakes": ({"preset": "perceptron"}, lambda: load("rcv1_small")),
    "weighted_updates": ({"preset": "passive_aggressive"}, lambda: load("svmguide3")),
    "filtering": ({"preset": "adaptive_filter"}, lambda: load("trump")),
    "second_order_mistakes": ({"preset": "second_order_perceptron"}, lambda: load("svmguide3")),
    "linear_regret": ({"preset": "auto", "loss": "squared"}, lambda: load("trump")),
}


@pytest.mark.parametrize(
    "name", few_of([entry.name for entry in builtins("theorem")], "linear_regret".__eq__)
)
@pytest.mark.full
def test_every_theorem_on_a_real_stream(name):
    spec, data = REAL[name]
    report = omdkit.certify(spec, *data())
    assert report.holds, report
    assert np.isfinite(report.bounds[name].curve).all()
