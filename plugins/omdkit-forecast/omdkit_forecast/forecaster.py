"""The `Forecaster`: frames in, frames out."""

import os
import warnings
from collections import defaultdict
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from omdkit.errors import DataError, DataWarning, RowError, SpecError
from omdkit.plugin import Array
from omdkit_forecast import frames, storage
from omdkit_forecast.features import Places
from omdkit_forecast.learner import Learner
from omdkit_forecast.opening import Opening
from omdkit_forecast.rows import Columns, Rows, read_rows
from omdkit_forecast.steps import HOUR, LONGEST_SEASON, Step

LONGEST_HORIZON = 10_080


def _count(name: str, value: Any, least: int, most: int) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, int | np.integer)
        or not least <= value <= most
    ):
        raise SpecError(f"{name} is a number of steps from {least} to {most:,}, not {value!r}")
    return int(value)


class Forecaster:
    """One model for all series, each in its own scale.

    Args:
        horizon: how many steps ahead it forecasts.
        time: the column of times, dates or numbers.
        target: the column to forecast.
        series: the column that tells the series apart, if there are several.
        season: one or two lengths in steps. By default they follow from the step.
        interval: the share of the values that its bands are to cover.
        known: the columns that are known ahead. By default all the others may be.
    """

    def __init__(
        self,
        horizon: int,
        time: str,
        target: str,
        series: str | None = None,
        season: int | Sequence[int] | None = None,
        interval: float | None = None,
        known: Sequence[str] | None = None,
    ) -> None:
        self.horizon = _count("horizon", horizon, 1, LONGEST_HORIZON)
        self.columns, self.interval = Columns(time, target, series), interval
        self.known = None if known is None else [known] if isinstance(known, str) else list(known)
        named = [*filter(None, self.columns), *(self.known or ())]
        if len(set(named)) < len(named):
            raise SpecError("time, target, series and known must name different columns")
        if {time, series} & {"prediction", "low", "high"}:
            raise SpecError("the forecast has its own prediction, low and high; rename that column")
        self.season = None
        if season is not None:
            lengths = np.atleast_1d(season).tolist()
            self.season = sorted(
                {_count("season", length, 1, LONGEST_SEASON) for length in lengths} - {1}
            )
            if len(self.season) > 2:
                raise SpecError("season has one length or two")
        self._new_learner(Step("number", 1))  # which checks the interval
        self.form: dict[str, Any] = {}
        """The kind of frame that it was last given, and the kind and zone of its times."""
        self.state: Opening | Learner = Opening()

    def _new_learner(self, step: Step) -> Learner:
        seasons = step.seasons if self.season is None else self.season
        return Learner(step, seasons, self.horizon, self.interval)

    def learn(self, frame: Any, on_bad: Literal["raise", "skip"] = "raise") -> list[RowError]:
        """Learn rows that are in time order within each series. One with no target is passed over.

        A bad row raises a `RowError` once the earlier rows are learned. With `on_bad="skip"` it
        goes on, and gives the errors.
        """
        if on_bad not in ("raise", "skip"):
            raise SpecError(f"on_bad is 'raise' or 'skip', not {on_bad!r}")
        if not (table := frames.as_table(frame)).num_rows:
            return []
        times = self._times(table)
        rows, errors = read_rows(table, self.columns, times)
        for name in self.known or ():
            frames.column_of(table, name)
        kind = times.kind if self.form.get("time") not in ("time", "number") else self.form["time"]
        zone = times.zone or self.form.get("zone")
        self.form = {"frame": frames.kind_of(frame), "time": kind, "zone": zone}

        stop = min(errors, default=None) if on_bad == "raise" else None
        places = np.setdiff1d(np.flatnonzero(~np.isnan(rows.values[:stop])), list(errors))
        with closing(self._learn(rows.take(places))) as refusals:
            for error in refusals:
                row = int(places[error.row])
                errors[row] = RowError(row, error.cause)
                if on_bad == "raise":
                    break
        if errors and on_bad == "raise":
            raise errors[min(errors)]
        return [errors[row] for row in sorted(errors)]

    def _times(self, table: Any) -> frames.Times:
        times = frames.Times.of(table, self.columns.time, self.form.get("time"))
        numbers = "integer", "number"
        if self.form and (times.kind in numbers) != (self.form["time"] in numbers):
            raise DataError(f"{self.columns.time!r} has had both plain numbers and times")
        return times

    def _learn(self, rows: Rows) -> Generator[RowError, None, None]:
        start = 0
        if isinstance(self.state, Opening):
            start = yield from self.state.take(rows)
            if not self.state.is_full:
                return
            self.state = self.settled()
        rest = rows.take(np.arange(start, len(rows.names)))
        with closing(self.state.learn(rest, self.known)) as refusals:
            for error in refusals:
                yield RowError(start + error.row, error.cause)

    def settled(self) -> Learner:
        """While the step is still open, a learner for the rows so far."""
        if isinstance(self.state, Learner):
            return self.state
        learner = self._new_learner(self.state.step(self.form.get("time")))
        errors = [error for rows in self.state.parts for error in learner.learn(rows, self.known)]
        if errors:
            message = f"{len(errors)} of the first rows are left out: {errors[0].cause}"
            warnings.warn(message, DataWarning, stacklevel=2)
        return learner

    def forecast(self, future: Any = None) -> Any:
        """The next `horizon` steps of each series, as the kind of frame that it last learned.

        `future` has those rows' columns that are known ahead. Without it they are not used.
        """
        learner = self.settled()
        instants, clocks, steps = self.coming(learner)
        names = [series.name for series in learner.series.values() for _ in range(self.horizon)]
        times = frames.time_column(instants, self.form["time"], self.form["zone"])
        ahead = None
        if future is not None:
            ahead = self._matched(future, learner, names, instants, steps)
        columns = {self.columns.time: times}
        if self.columns.series:
            is_mixed = len(set(map(type, names))) > 1
            columns = {self.columns.series: list(map(str, names)) if is_mixed else names} | columns
        lines = learner.forecast(clocks, steps, ahead)
        columns |= zip(("prediction", "low", "high"), lines.T, strict=False)
        return frames.as_kind(pa.table(columns), self.form["frame"])

    def coming(self, learner: Learner) -> tuple[Array, Array, Places]:
        """Series by series, each future time's instant, its clock, and its steps on that clock."""
        everyone = learner.series.values()
        lasts = np.repeat([(series.instant, series.clock) for series in everyone], self.horizon, 0)
        ahead = np.tile(np.arange(1, self.horizon + 1), len(everyone))
        by_step = defaultdict[Step, list[int]](list)
        for k, series in enumerate(everyone):
            by_step[series.step or learner.step] += range(k * self.horizon, (k + 1) * self.horizon)
        found = np.zeros((3, ahead.size))
        for step, rows in by_step.items():
            found[:, rows] = self._later(step, lasts[rows, 0], lasts[rows, 1], ahead[rows])
        return found[0], found[1], found[2].astype(np.intp)

    def _later(
        self, step: Step, instant: Array, clock: Array, steps: Places
    ) -> tuple[Array, Array, Places]:
        zone = self.form["zone"]
        clocks = step.later(clock, steps)
        if zone in (None, "UTC"):
            return clocks + (instant - clock), clocks, steps
        if step.unit != "time" or step.size > HOUR:
            return frames.instants_at(clocks, zone), clocks, steps
        clocks = frames.clocks_at(instants := step.later(instant, steps), zone)
        steps = np.rint((clocks - clock) / step.size).astype(np.intp)
        return instants, clocks, steps.clip(1, self.horizon + 1)

    def _matched(
        self, future: Any, learner: Learner, names: list[Any], instants: Array, steps: Places
    ) -> Any:
        """The known columns for each forecast, or None if none of them varies."""
        table = frames.as_table(future)
        wanted = [name for name in learner.known if name in learner.varying]
        if lacking := [name for name in wanted if name not in table.column_names]:
            raise DataError(
                f"the future rows lack {', '.join(map(repr, lacking))}. If only some columns "
                "are known ahead, name those in `known` before learning"
            )
        keys = list(filter(None, (self.columns.time, self.columns.series)))
        for name in keys:
            frames.column_of(table, name)
        table = table.select([*keys, *wanted])
        rows, errors = read_rows(table, self.columns._replace(target=""), self._times(table))
        if errors:
            raise errors[min(errors)]
        given = zip(map(str, rows.names), rows.instants.round(6).tolist(), strict=True)
        by_key = {key: row for row, key in enumerate(given)}
        asked = zip(map(str, names), instants.round(6).tolist(), strict=True)
        places = np.array([by_key.get(key, -1) for key in asked])
        is_lacking = places < 0
        if is_lacking.any() and not is_lacking.all():
            is_lacking &= ~learner.are_closed(steps)
        if is_lacking.any():
            k = int(is_lacking.argmax())
            (time,) = frames.time_column(instants[[k]], self.form["time"], self.form["zone"])
            whose = f" in series {names[k]!r}" if self.columns.series else ""
            raise DataError(f"the future rows have none for {time}{whose}")
        return frames.rows_or_gaps(rows.others, places) if wanted else None

    def backtest(self, frame: Any, on_bad: Literal["raise", "skip"] = "raise") -> Any:
        """Learn the rows, forecasting from up to 30 times in their last third as it goes.

        Gives a row for each step ahead, with the mean absolute error of the model and of the naive
        forecasts, and the coverage of any band.
        """
        from omdkit_forecast.backtest import backtest

        return frames.as_kind(backtest(self, frame, on_bad)[0], frames.kind_of(frame))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it for `load`. If that fails, an older file there stays whole."""
        options = {"horizon": self.horizon, **self.columns._asdict(), "season": self.season}
        options |= {"interval": self.interval, "known": self.known}
        storage.write(path, options, self.form, self.state)


def load(path: str | os.PathLike[str]) -> Forecaster:
    """The forecaster that was saved there. No code in the file is ever run."""
    with storage.reading(path) as (header, archive):
        forecaster = Forecaster(**header["options"])
        forecaster.form = header["form"]
        if "step" in header:
            forecaster.state = forecaster._new_learner(Step.from_json(*header["step"]))  # noqa: SLF001
        storage.restore(forecaster.state, header, archive)
    return forecaster
