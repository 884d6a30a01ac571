"""Reasons beside LightGBM's `pred_contrib` on real tables, and the time that they take."""

import lightgbm
import numpy as np
import pandas as pd
from measuring import race, table
from real import Real

ROWS = 500


def agreement(real):
    """Of `forest`'s reasons with LightGBM's, over rows that neither has learned."""
    X = real.X.select_dtypes("number")
    order = np.random.default_rng(0).permutation(len(X))
    later, X, y = X.iloc[order[:ROWS]], X.iloc[order[ROWS:]], real.y[order[ROWS:]]
    kind = lightgbm.LGBMRegressor if real.task == "regression" else lightgbm.LGBMClassifier
    theirs = kind(verbose=-1).fit(X, y).predict(later, pred_contrib=True)[:, :-1]
    real.ids = ()
    (model := real.model("forest")).learn(X, y)
    rows = later.to_dict("records")
    ours = pd.DataFrame([model.reasons(x).columns for x in rows], columns=X.columns).fillna(0)
    ours = ours.to_numpy()
    top_three = np.argsort(-np.abs(ours))[:, :3]
    is_among = (top_three == np.abs(theirs).argmax(axis=1)[:, None]).any(axis=1)
    jobs = (lambda f=f: list(map(f, rows)) for f in (model.reasons, model.predict_one))
    seconds = race(*jobs, repeats=3) / ROWS
    return [
        real.name,
        f"{np.corrcoef(ours.ravel(), theirs.ravel())[0, 1]:.2f}",
        f"{is_among.mean():.0%}",
        *(f"{1e6 * duration:.0f} µs" for duration in seconds),
    ]


def run(folder):
    header = [
        "Table",
        "Correlation",
        "Its first is in our first three",
        "`reasons`",
        "`predict_one`",
    ]
    names = "king_county", "credit_default", "beijing_pm25", "hotel_cancel"
    table(header, [agreement(Real(name)) for name in names])
