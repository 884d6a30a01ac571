"""Every built-in regularizer's time a row, beside the floor of reading the data once."""

from functools import partial

import attrs
import numpy as np
from measuring import LOGISTIC, dense_rows, first_order, race, sparse_rows, table

import omdkit
from omdkit.plugin import DiagonalQuadratic, kernel
from omdkit.spec.registry import registry


@attrs.frozen
class EuclideanCopy(DiagonalQuadratic):
    name = "euclidean_copy"
    strength: float = 1.0

    @kernel
    def curvature(self, state):
        return self.strength


def _model(name):
    if name in ("diagonal_kalman", "hybrid", "kalman", "robust"):
        return omdkit.compose(name, {"name": "newton", "loss": "logistic"})
    return omdkit.compose(name, LOGISTIC)


def _nanoseconds(name, X, y):
    if X.shape[1] > 1000 and name in (
        "entropy",
        "kalman",
        "second_order",
    ):  # their rounds touch every weight
        return "-"
    (seconds,) = race(lambda: _model(name).learn(X, y), repeats=5)
    return f"{seconds / y.size * 1e9:,.0f}"


def run(folder):
    shapes = {
        "CSR × 123, 11 a row": sparse_rows(100_000, 123, 11),
        "CSR × 47k, 73 a row": sparse_rows(100_000, 47_000, 73),
        "dense × 50": dense_rows(100_000, 50),
    }
    floors = [race(partial(X.dot, np.ones(X.shape[1])))[0] / y.size for X, y in shapes.values()]
    rows = [["`X @ w`", *(f"{floor * 1e9:,.0f}" for floor in floors)]]
    for entry in registry().of_kind("regularizer"):
        if entry.package == "omdkit":
            title = "`robust`, as `auto`" if entry.name == "robust" else f"`{entry.name}`"
            rows.append([title, *(_nanoseconds(entry.name, *data) for data in shapes.values())])
    table(["ns a row", *shapes], rows)

    X, y = sparse_rows(200_000, 47_000, 73)
    ours, theirs = race(
        lambda: first_order().learn(X, y),
        lambda: first_order(EuclideanCopy()).learn(X, y),
        repeats=15,
    )
    print(f"A plugin's copy of euclidean takes {theirs / ours:.2f} times the built-in's time.")
