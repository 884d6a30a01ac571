"""The recent past, the forecast and any band, for the first few series."""

from pathlib import Path
from typing import Any

import numpy as np

from omdkit.errors import MissingExtraError, SpecError
from omdkit.plugin import replacing
from omdkit_forecast.forecaster import Forecaster

_MOST_SERIES = 6


def plot_forecast(forecaster: Forecaster, found: Any, path: str) -> None:
    try:
        from matplotlib.dates import ConciseDateFormatter
        from matplotlib.figure import Figure
    except ModuleNotFoundError as error:
        raise MissingExtraError("--plot needs matplotlib, from omdkit's 'plot' extra") from error

    learner, horizon = forecaster.settled(), forecaster.horizon
    shown, clocks = list(learner.series.values())[:_MOST_SERIES], forecaster.coming(learner)[1]
    figure = Figure(figsize=(9, 1 + 2 * len(shown)), layout="constrained")
    if (format := Path(path).suffix[1:].lower()) not in figure.canvas.get_supported_filetypes():
        raise SpecError(f"--plot takes a name such as forecast.png or forecast.svg, not {path!r}")
    for k, (series, ax) in enumerate(
        zip(shown, figure.subplots(len(shown), squeeze=False)[:, 0], strict=True)
    ):
        values, rows = series.window[-4 * horizon :], slice(k * horizon, (k + 1) * horizon)
        step, future = series.step or learner.step, clocks[rows]
        past = step.later(np.full(values.size, series.clock), np.arange(1 - values.size, 1))
        if learner.step.unit != "number":
            past, future = (
                times.astype(np.int64).astype("datetime64[us]") for times in (past, future)
            )
        ax.plot(past, values, "C7.-", markersize=3)
        ax.plot(future, found["prediction"][rows].to_numpy(), "C0.-", markersize=3)
        if forecaster.interval:
            low, high = (found[end][rows].to_numpy() for end in ("low", "high"))
            ax.fill_between(future, low, high, color="C0", alpha=0.2, linewidth=0)
        if learner.step.unit != "number":
            labels = ConciseDateFormatter(ax.xaxis.get_major_locator())  # type: ignore[no-untyped-call]
            ax.xaxis.set_major_formatter(labels)
        ax.set_title(str(series.name) or forecaster.columns.target, loc="left", parse_math=False)
        ax.grid(alpha=0.3)
    with replacing(path) as file:
        figure.savefig(file, format=format)
