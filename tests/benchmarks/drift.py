"""`live` beside its peers on a stream that drifts. Draws docs/drift.svg."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import vowpalwabbit
from measuring import table
from river import forest, linear_model, preprocessing
from scipy.special import expit
from streams import ROOT, load

import omdkit

WINDOW, DELAY = 3000, 48


def run(folder):
    X, y = load("elec2")
    rows = X.to_dict("records")
    models = {
        "omdkit live": lambda delay: expit(omdkit.evaluate("live", X, y, delay=delay).scores),
        "River ARFClassifier": lambda delay: _river(forest.ARFClassifier(seed=0), rows, y, delay),
        "River LogisticRegression": lambda delay: _river(
            preprocessing.StandardScaler() | linear_model.LogisticRegression(), rows, y, delay
        ),
        "Vowpal Wabbit --coin": lambda delay: _vowpal_wabbit(rows, y, delay),
    }
    on_time, late = ({n: _losses(make(d), y) for n, make in models.items()} for d in (1, DELAY))
    means = ([name, f"{on_time[name].mean():.3f}", f"{late[name].mean():.3f}"] for name in models)
    table(["Log loss on elec2", "Labels at once", f"{DELAY} rows late"], means)
    _draw(on_time)


def _losses(chances, y):
    return -np.log(np.maximum(np.where(y > 0, chances, 1 - np.array(chances)), 0.001))


def _in_turn(score, learn, count, delay):
    for t in range(count):
        if t >= delay:
            learn(t - delay)
        yield score(t)


def _river(model, rows, y, delay):
    def score(t):
        return model.predict_proba_one(rows[t]).get(True, 0.5)

    return list(_in_turn(score, lambda t: model.learn_one(rows[t], bool(y[t] > 0)), y.size, delay))


def _vowpal_wabbit(rows, y, delay):
    model = vowpalwabbit.Workspace("--quiet --coin --loss_function logistic --link logistic")
    lines = ["| " + " ".join(f"{name}:{value}" for name, value in x.items()) for x in rows]

    def learn(t):
        model.learn(f"{y[t]:g} {lines[t]}")

    return list(_in_turn(lambda t: model.predict(lines[t]), learn, y.size, delay))


def _draw(losses):
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "omdkit"})
    figure, axes = plt.subplots(figsize=(8, 2.8), layout="constrained")
    for k, (name, by_row) in enumerate(losses.items()):
        recent = pd.Series(by_row).rolling(WINDOW).mean()[WINDOW::200]
        axes.plot(recent, linewidth=1.2 if k else 2.5, label=f"{name} ({by_row.mean():.2f})")
    axes.set(xlabel="rows of the electricity market (elec2), with labels at once", ylim=(0, None))
    axes.set_ylabel(f"log loss, last {WINDOW:,} rows")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(ROOT / "docs" / "drift.svg", metadata={"Date": None, "Creator": None})
