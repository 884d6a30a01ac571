"""Comparing, merging, and training on Dask."""

import itertools
import json
import logging
import pickle
from functools import partial

import numpy as np
from distributed import Client
from measuring import OMDKIT, process, race, sparse_rows, table, write_csv
from streams import load, mean_loss, rows_of

import omdkit
from omdkit.adapters.dask import train


def run(folder):
    _compare(folder)
    _workers(folder)
    table(
        ["Held-out log loss", "One pass", "8 shards", "Ratio"],
        map(merged_loss_row, ("adult", "a1a.t")),
    )
    table(["Model", "File, kB", "Merging 8, ms"], _merge_costs(folder))


def _compare(folder):
    path, flags = write_csv(folder / "rows.csv", 300), []
    for k, (reg, eta) in enumerate(
        itertools.product(("euclidean", "adagrad"), np.geomspace(0.01, 3, 8))
    ):
        rule = {"name": "gradient", "loss": "logistic", "eta": eta}
        (folder / f"{k}.yaml").write_text(
            json.dumps({"reg": reg, "rule": rule, "schedule": "sqrt"})
        )
        flags += ["--spec", folder / f"{k}.yaml"]
    one, all_ = race(
        process(*OMDKIT, "train", path, *flags[:2]),
        process(*OMDKIT, "compare", path, *flags),
        repeats=2,
        warm_up=False,
    )
    print(f"16 specs on 300 MB of CSV: {all_:.1f} s, or {all_ / one:.2f} times training one.")


def _workers(folder):
    shards = [write_csv(folder / f"shard{k}.csv", 100) for k in range(8)]
    options = {
        "threads_per_worker": 1,
        "dashboard_address": "127.0.0.1:0",
        "silence_logs": logging.ERROR,
    }
    with Client(n_workers=1, **options) as one, Client(n_workers=2, **options) as two:
        alone, both = race(
            *(partial(train, "auto", shards, client=c) for c in (one, two)),
            repeats=2,
            warm_up=False,
        )
    print(f"auto on 8 shards of 100 MB: {alone:.1f} s on one worker, {both:.1f} s on two.\n")


def merged_loss_row(name):
    X, y = load(name)
    learned, held = np.split(np.arange(y.size), [y.size * 4 // 5])
    models = [omdkit.preset("auto") for _ in range(9)]
    for model, rows in zip(models, [learned, *np.array_split(learned, 8)], strict=True):
        model.learn(rows_of(X, rows), y[rows])
    one, merged = (
        mean_loss("binary", model.decision_function(rows_of(X, held)), y[held])
        for model in (models[0], omdkit.merge(models[1:]))
    )
    return [name, f"{one:.4f}", f"{merged:.4f}", f"{merged / one:.3f}"]


def _merge_costs(folder):
    for name, (X, y) in {
        "108": load("adult"),
        "1,000,000": sparse_rows(100_000, 1_000_000, 40),
    }.items():
        model = omdkit.preset("auto")
        model.learn(X, y)
        model.save(folder / "model.omd")
        (seconds,) = race(partial(omdkit.merge, [pickle.loads(pickle.dumps(model))] * 8), repeats=3)
        size = (folder / "model.omd").stat().st_size / 1e3
        yield [f"`auto`, {name} features", f"{size:,.0f}", f"{seconds * 1e3:,.0f}"]
