"""River's forests and a refitted LightGBM beside our presets. Draws docs/loss-and-time.svg."""

import time
from collections import deque

import lightgbm
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from measuring import table
from real import Real
from river import forest
from scipy.special import logit
from streams import ROOT
from trees import DELAY, PRESETS, loss_and_microseconds

# The tables with no text and few ids, each with its column of dates.
TABLES = {
    "occupancy": "date",
    "outdoor": None,
    "hotel_cancel": None,
    "beijing_pm25": None,
    "metro_traffic": "date_time",
    "king_county": "date",
    "nyc_flights": "time_hour",
    "credit_default": None,
    "diamonds": None,
    "pendigits": None,
}
PEERS = "River ARF", "River AMF", "LightGBM"


def run(folder):
    streams = list(map(Real, TABLES))
    figures = np.array([list(_figures(stream)) for stream in streams])
    figures = np.append(figures, [np.exp(np.log(figures).mean(axis=0))], axis=0)
    header = ["Table", *(f"{name} (µs)" for name in PEERS), f"ARF, {DELAY} late"]
    table(
        header,
        (
            [name, *(f"{loss:.3f} ({spent:,.0f})" for loss, spent in own[3:6]), f"{own[6, 0]:.3f}"]
            for name, own in zip([*TABLES, "geometric mean"], figures, strict=True)
        ),
    )
    points = dict(zip((*PRESETS, *PEERS), figures[-1], strict=False))
    print(*(f"{name}: {loss:.3f} at {spent:.3g} µs" for name, (loss, spent) in points.items()))
    _draw(points)


def _figures(stream):
    """Loss over the best peer's, and microseconds a row."""
    for name in PRESETS:
        loss, spent = loss_and_microseconds(stream, name)
        yield loss / stream.peer, spent
    X = _by_hand(stream)
    for peer in _adaptive, _mondrian, _lightgbm, lambda *given: _adaptive(*given, DELAY):
        answers, seconds = peer(stream, X)
        yield _loss(stream, answers) / stream.peer, seconds / len(X) * 1e6


def _by_hand(stream):
    X = stream.X.copy()
    if column := TABLES[stream.name]:
        dates = pd.to_datetime(X.pop(column))
        X["hour_of_day"], X["weekday"] = dates.dt.hour, dates.dt.weekday
        X["day_of_year"], X["days"] = dates.dt.dayofyear, (dates - dates[0]).dt.days
    for name in X:
        is_number = pd.api.types.is_numeric_dtype(X[name]) and name not in stream.ids
        X[name] = X[name].fillna(0) if is_number else X[name].map(str).astype("category")
    return X


def _river(stream, model, rows, delay=1):
    score = model.predict_one if stream.task == "regression" else model.predict_proba_one
    answers, waiting, began = [], deque(), time.perf_counter()
    for x, y in zip(rows, stream.y.tolist(), strict=True):
        answers.append(score(x))
        waiting.append((x, y))
        if len(waiting) == delay:
            model.learn_one(*waiting.popleft())
    return answers, time.perf_counter() - began


def _adaptive(stream, X, delay=1):
    options = {"nominal_attributes": list(X.select_dtypes("category")), "seed": 0}
    if stream.task == "regression":
        model = forest.ARFRegressor(leaf_prediction="mean", **options)
    else:
        model = forest.ARFClassifier(**options)
    return _river(stream, model, X.to_dict("records"), delay)


def _mondrian(stream, X):
    """It takes numbers from 0 to 1, so it gets each column's range in advance, and codes."""
    X = X.apply(lambda own: own.cat.codes if own.dtype == "category" else own).astype(float)
    X = ((X - X.min()) / (X.max() - X.min())).fillna(0)
    kind = forest.AMFRegressor if stream.task == "regression" else forest.AMFClassifier
    return _river(stream, kind(seed=0), X.to_dict("records"))


def _lightgbm(stream, X):
    """Fitted afresh each time the rows have grown by a quarter."""
    is_regression, y = stream.task == "regression", stream.y
    kind = lightgbm.LGBMRegressor if is_regression else lightgbm.LGBMClassifier
    answers, began = [None] * 50, time.perf_counter()
    while (seen := len(answers)) < y.size:
        rows = X[seen : seen * 5 // 4]
        if not is_regression and len(set(y[:seen])) == 1:
            answers += [{y[0]: 1.0}] * len(rows)
            continue
        model = kind(n_jobs=1, verbose=-1).fit(X[:seen], y[:seen])
        if is_regression:
            answers += model.predict(rows).tolist()
        else:
            answers += pd.DataFrame(model.predict_proba(rows), columns=model.classes_).to_dict(
                "records"
            )
    return answers, time.perf_counter() - began


def _loss(stream, answers):
    """A peer that has no answer yet gets the mean so far, or even chances."""
    if stream.task == "regression":
        means = pd.Series(stream.y).expanding().mean().shift(fill_value=0)
        return stream.loss(pd.Series(answers, dtype=float).fillna(means).to_numpy(), None)
    classes = np.unique(stream.y)
    chances = np.array([[(own or {}).get(c, 0) for c in classes] for own in answers]) + 1e-12
    scores = logit(np.minimum(chances / chances.sum(axis=1, keepdims=True), 1 - 1e-12))
    return stream.loss(scores[:, 1] if stream.task == "binary" else scores, classes)


def _draw(points):
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "omdkit"})
    figure, axes = plt.subplots(figsize=(6.4, 3.6), layout="constrained")
    for name, (loss, spent) in points.items():
        axes.scatter(spent, loss, color="tab:blue" if name in PRESETS else "tab:gray")
        axes.annotate(name, (spent, loss), (0, 7), textcoords="offset points", ha="center")
    axes.set(xscale="log", xlabel="µs a row", ylabel="loss over the best peer's")
    axes.margins(0.15)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(ROOT / "docs" / "loss-and-time.svg", metadata={"Date": None, "Creator": None})
