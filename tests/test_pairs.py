"""Each pair of features, in each use of a model: it works, or is refused with its reason."""

import asyncio
import itertools
import json
import pickle
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from servers import opened, outcomes

import omdkit
from omdkit.adapters import dask, sklearn
from omdkit.spec.files import spec_text

ROWS = 40
FEATURES = {
    "stages": {"features": ["auto", {"name": "cross", "columns": ["city", "size"]}]},
    "trees": {"features": [{"name": "trees", "count": 2, "leaves": 4}]},
    "mix": {},
    "forgetting": {"reg": {"name": "diagonal", "forget": 0.9}},
    "penalty": {"penalty": {"name": "l1", "strength": 0.01}},
    "counts": {"rule": {"name": "gradient", "loss": "poisson", "eta": 0.1}},
    "multiclass": {"task": "multiclass"},
    "class_weight": {"class_weight": {1: 2.0}},
    "hashing": {"hash_bits": 5},
    "max_names": {"max_names": 4},
    "interval": {"interval": 0.8},
    "threshold": {},
    "gaps": {"missing": "absent"},
}
REFUSED_PAIRS = {
    ("forgetting", "penalty"): "penalty",
    ("counts", "multiclass"): "amounts",
    ("counts", "class_weight"): "class",
    ("multiclass", "interval"): "regression",
    ("class_weight", "interval"): "class",
    ("counts", "threshold"): "threshold",
    ("multiclass", "threshold"): "threshold",
    ("interval", "threshold"): "threshold",
}
# For each use, the features that it refuses, with a word of the reason.
REFUSED_USES = {
    "merged": {
        "mix": "one composition",
        "trees": "one composition",
        "forgetting": "forget",
        "interval": "interval",
    },
    "certified": {
        "mix": "one composition",
        "trees": "one composition",
        "multiclass": "one score",
        "class_weight": "weight",
    },
}
REFUSED_USES["on_dask"] = REFUSED_USES["merged"]


def spec_of(pair):
    loss = "squared" if "interval" in pair else "logistic"
    spec = {"reg": "diagonal", "rule": {"name": "gradient", "loss": loss}}
    spec |= {key: value for name in pair for key, value in FEATURES[name].items()}
    spec["features"] = [stage for name in pair for stage in FEATURES[name].get("features", ())]
    if "mix" not in pair:
        return spec
    member = {key: spec.pop(key) for key in ("reg", "rule", "features")}
    return spec | {"mix": {"first": member, "second": member | {"above": "first"}}}


def table(pair):
    rng, k = np.random.default_rng(0), np.arange(ROWS)
    X = {"size": rng.normal(size=ROWS).round(3), "city": np.array(["Oslo", "Lima"])[k % 2]}
    X["note"] = [f"order {n % 5} has not come" for n in k]
    X["sent"] = [f"2024-03-{n % 28 + 1:02} 08:00" for n in k]
    if "gaps" in pair:
        X["size"][3::5] = np.nan
    return pd.DataFrame(X), (k + 1) % (3 if "multiclass" in pair else 2)


def model_of(spec, pair):
    model = omdkit.from_spec(spec)
    if "threshold" in pair:
        model.threshold = 0.3
    return model


def saved(spec, X, y, wanted):
    model = omdkit.from_spec(spec)
    model.learn(X[:25], y[:25])
    model.save("half.omd")
    model = pickle.loads(pickle.dumps(omdkit.load("half.omd")))
    np.testing.assert_array_equal(model.learn(X[25:], y[25:]), wanted[25:])
    assert np.isfinite(model.frozen().decision_function(X)).all()


def late(spec, X, y, wanted):
    """Tickets go through JSON, and the model through its file."""
    result, model, tickets = omdkit.evaluate(spec, X, y, delay=7), omdkit.from_spec(spec), []
    for t, x in enumerate(X.to_dict("records")):
        if t >= 7:
            model.redeem(json.loads(json.dumps(tickets[t - 7])), y[t - 7])
        if t == 20:
            model = pickle.loads(pickle.dumps(model))
        tickets.append(model.issue(x))
    np.testing.assert_allclose(
        [ticket.score for ticket in tickets[12:]], result.scores[12:], atol=1e-12
    )
    ranked = omdkit.compare([spec], X, y, delay=7).winner
    assert ranked.metrics.items() <= result.metrics.items()
    assert ranked.model.rounds == ROWS


def in_scikit_learn(spec, X, y, wanted):
    is_regression = omdkit.from_spec(spec).classes is None
    estimator = (sklearn.OMDRegressor if is_regression else sklearn.OMDClassifier)(spec=spec)
    assert estimator.fit(X, y).predict(X).shape == (ROWS,)
    assert pickle.loads(pickle.dumps(estimator)).model_.rounds == ROWS


def in_river(spec, X, y, wanted):
    from omdkit.adapters import river

    is_regression = omdkit.from_spec(spec).classes is None
    estimator = (river.OMDRegressor if is_regression else river.OMDClassifier)(spec=spec)
    for x, label in zip(X.to_dict("records"), y.tolist(), strict=True):
        estimator.learn_one(x, label)
    assert np.isfinite(estimator.predict_one(x))
    assert estimator.model.rounds == ROWS


def merged(spec, X, y, wanted):
    shards = [omdkit.from_spec(spec) for _ in range(2)]
    for k, shard in enumerate(shards):
        shard.learn(X[20 * k :][:20], y[20 * k :][:20])
    assert np.isfinite(omdkit.merge(shards).learn(X, y)).all()


def on_dask(spec, X, y, wanted):
    X.assign(y=y).to_csv("rows.csv", index=False)
    assert dask.train(spec, ["rows.csv"] * 2).rounds == 2 * ROWS


def explained(model, X, y):
    model.learn(X, y)
    for x in X[:4].to_dict("records"):
        reasons = model.reasons(x)
        assert reasons.base + sum(reasons.columns.values()) == pytest.approx(reasons.score)


def served(model, X, y):
    """Through a restart and a rollback, it answers as the model itself does."""
    model.save("first.omd")
    rows = [{"x": x, "y": label} for x, label in zip(as_json(X), y.tolist(), strict=True)]
    with closing((service := opened(Path("folder"), resume="first.omd")).folder):
        outcomes(service, ("learn", rows[:25]))
        snapshot = asyncio.run(service.history.snapshot())
        outcomes(service, ("learn", rows[:5]))
        asyncio.run(service.history.roll_back(snapshot.number))
    with closing((service := opened(Path("folder"))).folder):
        ((answer,),) = outcomes(service, ("predict", [{"id": 1, "x": rows[25]["x"], "reasons": 2}]))
        assert outcomes(service, ("label", [{"id": 1, "y": rows[25]["y"]}]))[0][0]["id"] == 1
    model.learn(X[:25], y[:25])
    assert answer["prediction"] == pytest.approx(model.predict_one(rows[25]["x"]))
    assert ("interval" in answer) == bool(model.spec["interval"])


def as_json(X):
    return json.loads(X.to_json(orient="records"))


def continued(cli, spec, pair, X, y):
    """A file that grows gives what the whole one does."""
    Path("spec.yaml").write_text(spec_text(omdkit.from_spec(spec).spec))
    flags = ["rows.csv", "--spec", "spec.yaml", "--json", "--delay", 3]
    flags += ["--threshold", 0.3] if "threshold" in pair else []
    for stop in 25, ROWS:
        X.assign(y=y)[:stop].to_csv("rows.csv", index=False)
        found = cli("train", *flags, "--save", "run.omd", "--continue").json
    whole = cli("train", *flags).json
    assert found["rounds"] == ROWS
    for key in whole.keys() & {"loss", "error_rate", "coverage", "interval_width"}:
        assert found[key] == pytest.approx(whole[key])
    assert "reason_2" in cli("predict", "run.omd", "rows.csv", "--reasons", 2).out


def certified(spec, X, y, wanted):
    assert omdkit.certify(omdkit.from_spec(spec), X, y).bounds["linear_regret"].holds


@pytest.mark.usefixtures("unchecked_types")
@pytest.mark.full
@pytest.mark.parametrize("pair", list(itertools.combinations(FEATURES, 2)), ids="+".join)
def test_a_pair_works_or_is_refused(pair, cli):
    spec, (X, y) = spec_of(pair), table(pair)
    if pair in REFUSED_PAIRS:
        with pytest.raises(omdkit.OmdkitError, match=REFUSED_PAIRS[pair]):
            model_of(spec, pair)
        return
    wanted = omdkit.from_spec(spec).learn(X, y)
    explained(model_of(spec, pair), X, y)
    served(model_of(spec, pair), X, y)
    continued(cli, spec, pair, X, y)
    for use in (saved, late, in_scikit_learn, in_river, merged, on_dask, certified):
        refused = REFUSED_USES.get(use.__name__, {})
        if reasons := [refused[name] for name in pair if name in refused]:
            with pytest.raises(omdkit.OmdkitError, match="|".join(reasons)):
                use(spec, X, y, wanted)
        else:
            use(spec, X, y, wanted)
