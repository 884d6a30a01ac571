"""Pickles that releases have written. They are never changed, and must open for good.

To add this release's: PYTHONPATH=tests python tests/storage/test_released_pickles.py
"""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from local_parts import Unlisted
from support import as_dicts, stream

import omdkit
from omdkit import plugin
from omdkit.adapters import river, sklearn

RELEASED = Path(__file__).parent / "released"
X, Y = stream(45, 4)
WORDS = np.where(Y > 0, "yes", "no").tolist()
EVENTS = [x | {"city": "ÅBC"[k % 3]} for k, x in enumerate(as_dicts(X, zeros=True))]
FRAME = pd.DataFrame(EVENTS)


def trained(model, rows, y):
    (model.fit if hasattr(model, "fit") else model.learn)(rows[:40], y[:40])
    return model


def one_by_one(estimator, y):
    for x, label in zip(EVENTS[:40], y, strict=False):
        estimator.learn_one(x, label)
    return estimator


def played_game():
    game = omdkit.MirrorDescent("adagrad", (4,), "sqrt", penalty="l1")
    game.update(X[0])
    return game


def game_goes_on(game):
    game.update(X[1])
    return game.play()


def plugin_names():
    """cloudpickle stores a notebook's part whole, with the names of all that it takes from here."""
    things = {name: getattr(plugin, name) for name in plugin.__all__}
    is_named = {name: getattr(thing, "__name__", None) == name for name, thing in things.items()}
    return {name: thing for name, thing in things.items() if is_named[name]}


def refusal():
    with pytest.raises(omdkit.RowError) as caught:
        omdkit.preset("vaw").learn([[1.0], [np.inf]], [1.0, 2.0])
    return caught.value


def goes_on(rows, y):
    return lambda model: model.learn(rows[40:], y[40:])


def refits(rows, y):
    def use(estimator):
        before = estimator.score(rows, y)
        after = estimator.partial_fit(rows[40:], y[40:]).model_.decision_function(rows)
        return [before, *after, len(repr(estimator.get_params())) > 0]

    return use


def river_goes_on(y):
    def use(estimator):
        estimator.learn_one(EVENTS[40], y[40])
        return [*np.ravel(estimator.model.decision_one(EVENTS[41])), estimator.clone().model.rounds]

    return use


# name: how it was made, and the numbers that using it gives.
KINDS = {
    "model": (lambda: trained(omdkit.preset("auto"), EVENTS, WORDS), goes_on(EVENTS, WORDS)),
    "blank_model": (lambda: omdkit.preset("rda", engine="reference"), goes_on(X, Y)),
    "multiclass_model": (
        lambda: trained(omdkit.preset("arow", task="multiclass"), X, np.arange(45) % 3),
        goes_on(X, np.arange(45) % 3),
    ),
    "plugin_model": (lambda: trained(omdkit.preset("ftrl"), X, Y), goes_on(X, Y)),
    "unlisted_part": (
        lambda: trained(omdkit.compose(Unlisted({2.0}), "hinge"), X, Y),
        goes_on(X, Y),
    ),
    "plugin_names": (
        plugin_names,
        lambda things: [getattr(plugin, n) is things[n] for n in things],
    ),
    "game": (played_game, game_goes_on),
    "parts": (
        lambda: (omdkit.regularizers.Hybrid(block=3), omdkit.rules.Newton()),
        lambda parts: omdkit.compose(*parts).learn(X, Y),
    ),
    "sklearn_classifier": (
        lambda: trained(sklearn.OMDClassifier(), FRAME, WORDS),
        refits(FRAME, WORDS),
    ),
    "sklearn_regressor": (
        lambda: trained(sklearn.OMDRegressor(omdkit.regularizers.Hybrid()), X, Y),
        refits(X, Y),
    ),
    "sklearn_forest": (
        lambda: trained(sklearn.OMDRegressor(preset="forest"), FRAME, 50 + X[:, 0]),
        refits(FRAME, 50 + X[:, 0]),
    ),
    "river_classifier": (lambda: one_by_one(river.OMDClassifier(), WORDS), river_goes_on(WORDS)),
    "river_regressor": (lambda: one_by_one(river.OMDRegressor(), Y), river_goes_on(Y)),
    "ranking": (
        lambda: omdkit.compare(["vaw", "rls"], X, Y),
        lambda ranking: [ranking.to_dict()["results"][0]["rmse"], *ranking.winner.model.weights],
    ),
    "report": (
        lambda: omdkit.certify("vaw", X, Y),
        lambda report: [bound["bound"] for bound in report.to_dict()["bounds"].values()],
    ),
    "row_error": (refusal, lambda error: [error.row, *error.scores, "infinite" in error.cause]),
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize(
    "path", sorted(RELEASED.glob("pickles-*/*.pkl")), ids=lambda p: f"{p.parent.name}/{p.stem}"
)
@pytest.mark.full
def test_opens_and_goes_on_as_it_did(path):
    wanted = json.loads((path.parent / "outcomes.json").read_text())[path.stem]
    opened = pickle.loads(path.read_bytes())
    again = pickle.loads(pickle.dumps(opened))
    stored = path.parent / "scores.json"
    scores = json.loads(stored.read_text()).get(path.stem) if stored.exists() else None
    for each in (opened, again):
        if scores:  # it holds `robust`, and so goes on by rules that have been corrected
            np.testing.assert_allclose(scores_of(each), scores, rtol=1e-8)
        found = KINDS[path.stem][1](each)
        np.testing.assert_allclose(found, wanted, rtol=1e-8, atol=0.02 if scores else 1e-12)


def scores_of(opened):
    """Those of the rows that it had learned."""
    model = getattr(opened, "model_", None) or getattr(opened, "model", opened)
    return model.decision_function(EVENTS[:40])


def test_there_is_one_of_each_kind():
    assert {path.stem for path in RELEASED.glob("pickles-*/*.pkl")} == KINDS.keys()


if __name__ == "__main__":
    (folder := RELEASED / f"pickles-{omdkit.__version__}").mkdir()
    outcomes = {}
    for name, (make, use) in KINDS.items():
        if name in ("plugin_names", "row_error"):
            continue  # they hold no model
        (folder / f"{name}.pkl").write_bytes(pickle.dumps(made := make()))
        outcomes[name] = np.array(use(made), float).tolist()
    (folder / "outcomes.json").write_text(json.dumps(outcomes) + "\n")
