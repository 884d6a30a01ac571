"""Each pair of features, in each use of a model: it works, or is refused with its reason."""

import itertools
import json
import pickle

import numpy as np
import pandas as pd
import pytest

import omdkit
from omdkit.adapters import dask, sklearn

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
}
REFUSED_PAIRS = {
    ("forgetting", "penalty"): "penalty",
    ("counts", "multiclass"): "amounts",
    ("counts", "class_weight"): "class",
}
# For each use, the features that it refuses, with a word of the reason.
REFUSED_USES = {
    "merged": {"mix": "one composition", "trees": "one composition", "forgetting": "forget"},
    "certified": {
        "mix": "one composition",
        "trees": "one composition",
        "multiclass": "one score",
        "class_weight": "weight",
    },
}
REFUSED_USES["on_dask"] = REFUSED_USES["merged"]


def spec_of(pair):
    spec = {"reg": "diagonal", "rule": {"name": "gradient", "loss": "logistic"}}
    spec |= {key: own for name in pair for key, own in FEATURES[name].items()}
    spec["features"] = [own for name in pair for own in FEATURES[name].get("features", ())]
    if "mix" not in pair:
        return spec
    member = {key: spec.pop(key) for key in ("reg", "rule", "features")}
    return spec | {"mix": {"first": member, "second": member | {"above": "first"}}}


def table(pair):
    rng, k = np.random.default_rng(0), np.arange(ROWS)
    X = {"size": rng.normal(size=ROWS).round(3), "city": np.array(["Oslo", "Lima"])[k % 2]}
    X["note"] = [f"order {n % 5} has not come" for n in k]
    X["sent"] = [f"2024-03-{n % 28 + 1:02} 08:00" for n in k]
    return pd.DataFrame(X), (k + 1) % (3 if "multiclass" in pair else 2)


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
    np.testing.assert_allclose([own.score for own in tickets[12:]], result.scores[12:], atol=1e-12)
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


def certified(spec, X, y, wanted):
    assert omdkit.certify(omdkit.from_spec(spec), X, y).bounds["linear_regret"].holds


@pytest.mark.usefixtures("unchecked_types")
@pytest.mark.full
@pytest.mark.parametrize("pair", list(itertools.combinations(FEATURES, 2)), ids="+".join)
def test_a_pair_works_or_is_refused(pair, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spec, (X, y) = spec_of(pair), table(pair)
    if pair in REFUSED_PAIRS:
        with pytest.raises(omdkit.OmdkitError, match=REFUSED_PAIRS[pair]):
            omdkit.from_spec(spec)
        return
    wanted = omdkit.from_spec(spec).learn(X, y)
    for use in (saved, late, in_scikit_learn, in_river, merged, on_dask, certified):
        refused = REFUSED_USES.get(use.__name__, {})
        if reasons := [refused[name] for name in pair if name in refused]:
            with pytest.raises(omdkit.OmdkitError, match="|".join(reasons)):
                use(spec, X, y, wanted)
        else:
            use(spec, X, y, wanted)
