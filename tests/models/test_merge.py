import numpy as np
import pytest
import scipy.sparse
from streams import load, mean_loss, rows_of
from support import as_dicts, defined, every, forgets, name_of, state_of, stream, stream_for

import omdkit
from omdkit.errors import CompositionError, DataError
from omdkit.spec.building import label


def trained(spec, X, y, **options):
    model = omdkit.from_spec(spec, **options)
    model.learn(X, y)
    return model


@pytest.mark.parametrize("name", ["vaw", "rls"])
def test_ridge_merges_exactly_by_name_and_goes_on(name):
    X, y = stream(900)
    X *= np.logspace(-5, 5, 6)
    X[:300, 0] = X[300:600, 4] = 0
    rows, spec = as_dicts(X), {"preset": name, "a": 0.5}
    shards = [trained(spec, rows[k : k + 300], y[k : k + 300]) for k in (0, 300, 600)]
    before = [state_of(shard) for shard in shards]
    merged, single = omdkit.merge([omdkit.merge(shards[:2]), shards[2]]), trained(spec, rows, y)
    assert merged.named_weights() == pytest.approx(single.named_weights(), rel=1e-9, abs=0)
    np.testing.assert_allclose(merged.learn(rows, y), single.learn(rows, y), atol=1e-9)
    assert [state_of(shard) for shard in shards] == before


SECOND_ORDER = "second_order", "hybrid", "robust"


@pytest.mark.parametrize(
    "reg",
    [r for r in every("regularizer") if r.name not in SECOND_ORDER and not forgets(r)],
    ids=label,
)
@pytest.mark.full
def test_first_order_models_merge_to_their_mean_weights(reg):
    for spec in defined(reg)[::7]:
        X, y = stream_for(spec, 30)
        shards = [
            trained(spec, X[span], y[span], engine="reference")
            for span in (slice(10), slice(10, 30))
        ]
        merged = omdkit.merge(shards)
        mean = (shards[0].weights + 2 * shards[1].weights) / 3
        np.testing.assert_allclose(merged.weights, mean, atol=1e-10, err_msg=name_of(spec))
        assert merged.rounds == 30


def test_shards_that_each_saw_one_class():
    X, y = stream(600)
    labels = np.array([*"abc"])[X[:, :3].argmax(axis=1)]
    for task, y in (("multiclass", labels), ("binary", np.where(labels == "a", "cat", "dog"))):
        spec = {"preset": "rls", "task": task}
        merged = omdkit.merge(
            trained(spec, X[y == label], y[y == label]) for label in np.unique(y)[::-1]
        )
        assert merged.classes == np.unique(y).tolist()
        np.testing.assert_allclose(merged.weights, trained(spec, X, y).weights, atol=1e-10)


@pytest.mark.full
def test_hybrid_is_exact_for_squares_while_every_feature_has_a_seat():
    X, y = stream(600)
    spec, order = (
        {"reg": "hybrid", "rule": {"name": "newton", "loss": "squared"}},
        np.argsort(X[:, 0]),
    )
    merged = omdkit.merge(
        trained(spec, scipy.sparse.csr_array(X[rows]), y[rows]) for rows in np.split(order, 4)
    )
    np.testing.assert_allclose(merged.learn(X, y), trained(spec, X, y).learn(X, y), atol=1e-9)


def test_auto_merges_shards_whose_columns_lie_apart_or_hold_a_wild_cell():
    X, noise = stream(2000, density=1)
    y = X @ np.arange(1, 7) + 0.1 * noise[::-1]
    X, spec = X + np.array([2010, 0, 0, 0, 1.7e9, 3]), {"preset": "auto", "loss": "squared"}
    spoiled = X.copy()
    spoiled[77, 1] = 1e9
    parts = np.split(np.argsort(X[:, 0]), 4)
    merged = omdkit.merge(trained(spec, spoiled[rows], y[rows]) for rows in parts)
    assert mean_loss("regression", merged.predict(X), y) < 0.11
    assert mean_loss("regression", merged.learn(X, y), y) < 0.11


@pytest.mark.parametrize("name", ["adult", "a1a.t"])
def test_auto_from_8_shards_is_within_3_percent_and_goes_on(name):
    X, y = load(name)
    learned, held = np.split(np.arange(y.size), [y.size * 4 // 5])
    single, *shards = (
        trained({"preset": "auto"}, rows_of(X, r), y[r])
        for r in [learned, *np.array_split(learned, 8)]
    )
    models = single, omdkit.merge(shards)
    for scores in (
        [m.decision_function(rows_of(X, held)) for m in models],
        [m.learn(rows_of(X, held), y[held]) for m in models],
    ):
        assert mean_loss("binary", scores[1], y[held]) < 1.03 * mean_loss(
            "binary", scores[0], y[held]
        )


def test_refusals():
    X, y = stream()
    with pytest.raises(CompositionError, match="`reg` is .*'a': 1.0.*'a': 2.0"):
        omdkit.merge([omdkit.preset("vaw"), omdkit.preset("vaw", a=2)])
    with pytest.raises(CompositionError, match="hypentropy does not say how to merge"):
        omdkit.merge([omdkit.compose("hypentropy", "hinge")] * 2)
    with pytest.raises(CompositionError, match="'mistakes' has no `combine`"):
        omdkit.merge([omdkit.compose("euclidean", "fading")] * 2)
    with pytest.raises(DataError, match="named features and others positional"):
        omdkit.merge(trained({"preset": "vaw"}, rows, y) for rows in (X, as_dicts(X)))
    with pytest.raises(DataError, match="third label"):
        omdkit.merge(trained({"preset": "arow"}, X, labels) for labels in (y, y > 0))
    with pytest.raises(DataError, match="one or more models"):
        omdkit.merge([])
