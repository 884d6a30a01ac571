"""Forecasts from times in the past, each judged by what came next."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from omdkit.errors import DataError, RowError
from omdkit.plugin import Array
from omdkit_forecast import frames
from omdkit_forecast.rows import Rows, read_rows

if TYPE_CHECKING:
    from omdkit_forecast.forecaster import Forecaster

_ORIGINS = 30


def _origins(instants: Array, horizon: int) -> Array:
    """Drawn from the last third, so that they fall in all phases of a season."""
    times = np.unique(instants[~np.isnan(instants)])
    first, last = times.size * 2 // 3, max(times.size - horizon, times.size * 2 // 3 + 1)
    if not 2 <= first < times.size - 1:
        raise DataError(f"a backtest needs more than {times.size} different times")
    chosen = np.random.default_rng(0).permutation(np.arange(first, last))[:_ORIGINS]
    origins: Array = times[np.sort(chosen)]
    return origins


def backtest(
    forecaster: "Forecaster",
    frame: Any,
    on_bad: Any,
    advance: Callable[[int], None] = lambda _: None,
) -> tuple[Any, list[RowError]]:
    """Gives its table, and the errors of skipped rows. `advance` is told of the rows learned."""
    table = frames.as_table(frame)
    times = frames.Times.of(table, forecaster.columns.time)
    rows, bad = read_rows(table, forecaster.columns, times)
    if bad and (on_bad == "raise" or len(bad) == table.num_rows):
        raise bad[min(bad)]
    origins = _origins(times.instants, forecaster.horizon)
    # A row goes with the latest of its series so far, so that one out of order is still refused.
    latest: dict[Any, float] = {}
    reached = np.zeros(table.num_rows)
    for row, (name, instant) in enumerate(zip(rows.names, rows.instants.tolist(), strict=True)):
        reached[row] = latest[name] = max(latest.get(name, -np.inf), instant)
    folds, places = np.searchsorted(origins, reached), _places(rows, reached)
    found, skipped = [], []
    for fold in range(origins.size + 1):
        (in_fold,) = np.nonzero(folds == fold)
        try:
            errors = forecaster.learn(table.take(in_fold), on_bad)
        except RowError as error:
            raise RowError(int(in_fold[error.row]), error.cause, kind=error.kind) from None
        skipped += [RowError(int(in_fold[error.row]), error.cause) for error in errors]
        advance(in_fold.size)
        if fold < origins.size:
            found.append(_judged(forecaster, rows, places, origins[fold]))
    forecaster.form["frame"] = frames.kind_of(frame)
    # The step, and with it the seasons, may have changed on the way.
    alike = [scored for scored in found if scored.keys() == found[-1].keys()]
    return _by_step(alike, forecaster.horizon), sorted(skipped, key=lambda error: error.row)


def _places(rows: Rows, reached: Array) -> dict[tuple[str, float], int]:
    """Each series' first good row for each of its times."""
    (good,) = np.nonzero((rows.instants == reached) & (np.abs(rows.values) < np.inf))
    instants = rows.instants.round(6).tolist()
    return {(str(rows.names[row]), instants[row]): row for row in good[::-1].tolist()}


def _judged(
    forecaster: "Forecaster", rows: Rows, places: dict[tuple[str, float], int], origin: float
) -> dict[str, Array]:
    """For each series and step, the errors; or NaN where the truth is not known."""
    learner, horizon = forecaster.settled(), forecaster.horizon
    instants, clocks, steps = forecaster.coming(learner)
    keys = zip(
        np.repeat(list(learner.series), horizon).tolist(), instants.round(6).tolist(), strict=True
    )
    later = np.array([places.get(key, -1) for key in keys])
    truth = np.where((later >= 0) & (instants > origin), rows.values[later], np.nan)
    future = None
    if forecaster.known:
        future = frames.rows_or_gaps(rows.others.select(forecaster.known), later)
    prediction, *ends = learner.forecast(clocks, steps, future).T
    naive = np.hstack([past.naive(origins, steps[part]) for part, past, origins in learner.pasts()])
    names = "model", "naive", *(f"seasonal naive {season}" for season in learner.lags.seasons)
    errors = dict(zip(names, np.abs(truth - [prediction, *naive]), strict=True))
    if ends:
        errors["coverage"] = np.where(
            np.isnan(truth), np.nan, (ends[0] <= truth) & (truth <= ends[1])
        )
    return errors


def _by_step(found: list[dict[str, Array]], horizon: int) -> Any:
    errors = {
        n: np.concatenate([scored[n] for scored in found]).reshape(-1, horizon) for n in found[0]
    }
    counts = (~np.isnan(errors["model"])).sum(axis=0)
    (steps,) = np.nonzero(counts)
    if not steps.size:
        raise DataError("no forecast's time is among the rows' times, so none can be judged")
    means = {name: np.nanmean(by_step[:, steps], axis=0) for name, by_step in errors.items()}
    return pa.table({"ahead": steps + 1, "forecasts": counts[steps], **means})
