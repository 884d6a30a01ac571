"""The public data sets that sit beside the checkout, for tests and benchmarks."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.datasets import load_svmlight_file

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("OMDKIT_DATA", ROOT.parent / "shared" / "data"))

# name: file, target, task, whether it is shuffled, and the best peer's progressive loss.
STREAMS = {
    "a1a.t": ("a1a.t.libsvm.gz", None, "binary", False, 0.3319),
    "svmguide3": ("svmguide3.libsvm.gz", None, "binary", True, 0.50727),
    "rcv1_small": ("rcv1_small.libsvm.gz", None, "binary", False, 0.42939),
    "spambase": ("spambase.csv.gz", 57, "binary", True, 0.29127),
    "adult": ("adult.csv.gz", 14, "binary", False, 0.34159),
    "cpusmall": ("cpusmall.libsvm.gz", None, "regression", False, 10.763),
    "california": ("california_housing.csv.gz", "median_house_value", "regression", True, 70314),
    "wine": ("winequality-white.csv.gz", "quality", "regression", False, 0.7686),
    "trump": ("trump_approval.csv", "five_thirty_eight", "regression", False, 1.5377),
    "elec2": ("elec2.csv.gz", "class", "binary", False, 0.34366),
}
# name: target, task, columns of ids, and the best linear peer's loss on features made by hand.
RAW_TABLES = {
    "occupancy": ("Occupancy", "binary", (), 0.03935),
    "outdoor": ("object", "multiclass", (), 1.518),
    "hotel_cancel": ("is_canceled", "binary", ("agent", "company"), 0.3789),
    "beijing_pm25": ("pm2.5", "regression", (), 68.22),
    "metro_traffic": ("traffic_volume", "regression", (), 908.6),
    "king_county": ("price", "regression", ("zipcode",), 275370),
    "nyc_flights": ("arr_delay", "regression", ("flight",), 39.15),
    "clickbait": ("clickbait", "binary", (), 0.111),
    "banking77": ("category", "multiclass", (), 1.113),
    "insteval": ("y", "regression", ("s", "d", "dept"), 1.235),
    "credit_default": (
        "default_payment_next_month",
        "binary",
        ("SEX", "EDUCATION", "MARRIAGE"),
        0.4696,
    ),
    "diamonds": ("price", "regression", (), 1297),
    "pendigits": ("class", "multiclass", (), 0.5077),
}
# The best of all peers on each, with River's forests and a refitted LightGBM.
BEST_OF_ALL = {
    "occupancy": 0.03039,
    "outdoor": 0.8419,
    "hotel_cancel": 0.355,
    "beijing_pm25": 51.98,
    "metro_traffic": 666.3,
    "king_county": 138210,
    "nyc_flights": 37.52,
    "clickbait": 0.111,
    "banking77": 1.113,
    "insteval": 1.235,
    "credit_default": 0.4519,
    "diamonds": 621.1,
    "pendigits": 0.1035,
}


def data_file(name):
    if not (DATA / name).exists():
        pytest.skip(f"{name} is not in {DATA}; OMDKIT_DATA names the folder of data sets")
    return DATA / name


def svmlight(name):
    X, y = load_svmlight_file(str(data_file(name)), zero_based=True)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X, y


def rows_of(X, rows):
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


def load(name):
    """Raw X, read by other libraries than ours, and y, which is ±1 for a binary stream."""
    file, target, task, shuffled, _ = STREAMS[name]
    if target is None:
        X, y = svmlight(file)
    else:
        header = None if isinstance(target, int) else 0
        separator = ";" if name == "wine" else ","
        X = pd.read_csv(data_file(file), sep=separator, header=header, skipinitialspace=True)
        y = X.pop(target).to_numpy()
    y = np.where(y == max(y), 1.0, -1.0) if task == "binary" else y.astype(float)
    order = np.random.default_rng(0).permutation(len(y)) if shuffled else np.arange(len(y))
    return rows_of(X, order), y[order]


def mean_loss(task, scores, y):
    """Log loss, or root mean squared error."""
    if task == "binary":
        return float(np.logaddexp(0, -y * scores).mean())
    return float(np.sqrt(np.square(scores - y).mean()))


def raw_labels(name):
    target = RAW_TABLES[name][0]
    return pd.read_csv(data_file(f"streams/{name}.csv.gz"), usecols=[target])[target].to_numpy()


def floored_loss(task, scores, y):
    """As the peers were scored: no probability is under 0.001, and no class's first row counts.

    A multiclass score is a mapping from each label, as text.
    """
    if task == "regression":
        return mean_loss(task, np.array(scores), y)
    if task == "binary":
        chances = expit(np.where(y == max(y), 1, -1) * np.array(scores))
    else:
        rows = zip(scores, map(str, y), strict=True)
        chances = np.array(
            [
                expit(scores[c]) / expit([*scores.values()]).sum() if c in scores else 0
                for scores, c in rows
            ]
        )
    return float(-np.log(np.maximum(chances, 0.001))[pd.Series(y).duplicated()].mean())
