"""`forest` and `live` on the real streams: with labels on time, late, and stopped."""

import time

import numpy as np
from measuring import race, table
from real import Real
from streams import RAW_TABLES, STREAMS, rows_of

import omdkit

PRESETS = "auto", "forest", "live"
DELAY = 48


def run(folder):
    header = ["Stream", "Best peer", *(f"`{name}` (µs)" for name in PRESETS)]
    header += [*(f"{DELAY} late: `{name}`" for name in PRESETS), "Frozen over `auto`"]
    for names in RAW_TABLES, STREAMS:
        streams = list(map(Real, names))
        figures = np.array(list(map(_figures, streams)))
        rows = [_row(s.name, f"{s.peer:.4g}", f) for s, f in zip(streams, figures, strict=True)]
        rows.append(_row("geometric mean", "", np.exp(np.log(figures).mean(axis=0))))
        table(header, [*rows, _row("worst", "", figures.max(axis=0))])
    _ten_columns()


def _ten_columns():
    X = np.random.default_rng(0).normal(size=(100_000, 10))
    amounts = (
        X[:, 0] * X[:, 1] + np.abs(X[:, 2]) - 0.8 + np.random.default_rng(1).normal(size=len(X))
    )

    def times(task, y):
        jobs = [lambda p=name: omdkit.preset(p, task=task).learn(X, y) for name in PRESETS]
        return [task, *(f"{own / len(X) * 1e6:.2f}" for own in race(*jobs, repeats=3))]

    header = ["µs a row of ten columns", *(f"`{name}`" for name in PRESETS)]
    table(header, [times("regression", amounts), times("binary", amounts > 0)])


def _row(name, peer, figures):
    on_time, times, late, (frozen,) = np.split(figures, [3, 6, 9])
    timed = (f"{loss:.3f} ({own:.3g})" for loss, own in zip(on_time, times, strict=True))
    return [name, peer, *timed, *(f"{own:.3f}" for own in (*late, frozen))]


def loss_and_microseconds(stream, preset):
    stream.model(preset).learn(rows_of(stream.X, slice(100)), stream.y[:100])  # loads its code
    times = []
    for _ in range(3):
        model, began = stream.model(preset), time.perf_counter()
        scores = model.learn(stream.X, stream.y)
        times.append(time.perf_counter() - began)
    return stream.loss(scores, model.classes), min(times) / stream.y.size * 1e6


def _figures(stream):
    losses, times = np.transpose([loss_and_microseconds(stream, name) for name in PRESETS])
    late = np.array([stream.progressive_loss(name, DELAY) for name in PRESETS])
    auto, forest, live = (_frozen_loss(stream, name) for name in PRESETS)
    assert live == forest
    return [*losses / stream.peer, *times, *late / stream.peer, live / auto]


def _frozen_loss(stream, preset):
    """On the last fifth."""
    model, cut = stream.model(preset), stream.y.size * 4 // 5
    model.learn(rows_of(stream.X, slice(cut)), stream.y[:cut])
    scores = model.frozen().decision_function(rows_of(stream.X, rest := slice(cut, None)))
    return stream.loss(scores, model.classes, rest)
