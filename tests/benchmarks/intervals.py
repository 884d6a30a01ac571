"""Intervals at 90% on the real regression streams, beside three other ways to get them."""

import itertools

import lightgbm
import numpy as np
import pandas as pd
from measuring import table
from real import Real
from river.conf import RegressionJackknife
from streams import RAW_TABLES, STREAMS

import omdkit
from omdkit.adapters.river import OMDRegressor

LEVEL, TAILS, LATE = 0.9, (0.05, 0.95), 48
FIRST, REFITS = 200, 20
"""Scores are counted from the first, where LightGBM is first fitted."""
NAMES = [name for name, traits in (STREAMS | RAW_TABLES).items() if "regression" in traits]


def judge(intervals, y):
    """The coverage, and Gneiting and Raftery's interval score."""
    low, high = intervals.T
    outside = np.maximum(np.maximum(low - y, y - high), 0)
    scores = high - low + 2 / (1 - LEVEL) * outside
    return np.mean(outside[~np.isnan(low)] == 0), scores[FIRST:].mean()


def last_errors(predictions, y, delay):
    errors = pd.Series(y - predictions)
    errors[: max(delay, 1)] = np.nan  # those rows were scored before any label
    window = errors.shift(max(delay, 1)).rolling(1000, min_periods=1)
    return np.column_stack([predictions + window.quantile(tail) for tail in TAILS])


def as_frame(X):
    return (
        X if isinstance(X, pd.DataFrame) else pd.DataFrame(X.toarray() if hasattr(X, "nnz") else X)
    )


def jackknife(real):
    """Around the same model, so that only the intervals differ."""
    peer, ends = RegressionJackknife(OMDRegressor(spec=real.model("live").spec), LEVEL), []
    for x, y in zip(as_frame(real.X).to_dict("records"), real.y.tolist(), strict=True):
        interval = peer.predict_one(x, with_interval=True)
        ends.append((interval.lower, interval.upper))
        peer.learn_one(x, y)
    return np.array(ends)


def quantile_lightgbm(real):
    frame = as_frame(real.X).copy()
    for name in list(frame.select_dtypes(exclude="number")):
        times = pd.to_datetime(frame[name], format="ISO8601", errors="coerce")
        if times.notna().all():
            frame[f"{name} hour"], frame[f"{name} day"] = times.dt.hour, times.dt.dayofweek
            frame[name] = times.dt.dayofyear
        else:
            frame[name] = frame[name].astype("category")
    frame = frame.astype(dict.fromkeys(real.ids, "category"))
    frame.columns = range(frame.shape[1])
    ends = np.full((len(frame), 2), np.nan)
    starts = np.geomspace(FIRST, len(frame), REFITS + 1).round().astype(int)
    for start, stop in itertools.pairwise(starts):
        for side, tail in enumerate(TAILS):
            peer = lightgbm.LGBMRegressor(objective="quantile", alpha=tail, verbose=-1)
            peer.fit(frame[:start], real.y[:start])
            ends[start:stop, side] = peer.predict(frame[start:stop])
    return np.sort(ends)


def ours(real, delay, preset="live"):
    """Its coverage and score, and the score of the last 1,000 errors' quantiles."""
    model = real.model({"preset": preset, "interval": LEVEL})
    result = omdkit.evaluate(model, real.X, real.y, delay=delay or None)
    plain = last_errors(result.scores, real.y, delay)
    return *judge(result.intervals, real.y), judge(plain, real.y)[1]


def run(folder):
    rows, ratios = [], []
    for real in map(Real, NAMES):
        *now, plain = ours(real, 0)
        *late, plain_late = ours(real, LATE)
        peers = (judge(peer(real), real.y) for peer in (jackknife, quantile_lightgbm))
        shares, scores = zip(now, late, *peers, strict=True)
        scores = np.divide(scores, [plain, plain_late, plain, plain])
        cells = [f"{share:.1%}, {score:.2f}" for share, score in zip(shares, scores, strict=True)]
        rows.append([real.name, *cells])
        ratios.append(scores)
    rows.append(
        ["geometric mean", *(f"{mean:.2f}" for mean in np.exp(np.log(ratios).mean(axis=0)))]
    )
    models = "`live`", f"{LATE} rows late", "River's jackknife", "Quantile LightGBM"
    table(["Stream", *models], rows)
