"""All the series and their shared models, once the step is known."""

import hashlib
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from omdkit.errors import RowError
from omdkit.plugin import Array
from omdkit_forecast.corrector import Corrector
from omdkit_forecast.features import Examples, Lags, Past, Places
from omdkit_forecast.frames import as_texts, numbers_in
from omdkit_forecast.rows import Rows, order_error
from omdkit_forecast.series import Series
from omdkit_forecast.steps import Step

_ROWS_AT_ONCE, _VALUES_AT_ONCE = 1024, 2**21
"""They bound the memory of a call, and change no result."""
_TIMES_FOR_A_STEP = 6
"""So many first times can show that a series has a step of its own."""


def _drawn(key: str, tick: int) -> int:
    """A random number that belongs to the row, however the rows were cut into frames."""
    return int.from_bytes(hashlib.blake2b(f"{key} {tick}".encode(), digest_size=4).digest())


class _Piece:
    """Consecutive rows that have been placed in their series, and are yet to be learned."""

    def __init__(self) -> None:
        self.values: dict[Series, list[float]] = {}
        """Each series' new ones, with NaN for a missing time."""
        self.size = 0
        self.targets: list[tuple[int, Series, int, int]] = []
        """A row, its series, its origin's place among the new values, and the steps from there."""
        self.unusual: list[list[float]] = []

    def add(self, series: Series, gap: int, value: float) -> int:
        if series not in self.values:
            self.values[series] = []
            self.size += series.window.size
        self.values[series] += [np.nan] * (gap - 1) + [value]
        self.size += gap
        return len(self.values[series]) - 1


class Learner:
    def __init__(
        self, step: Step, seasons: Sequence[int], horizon: int, level: float | None
    ) -> None:
        self.step, self.horizon = step, horizon
        self.lags = Lags(seasons, horizon + 1)  # a day on which the clocks go forward is short
        self.series: dict[str, Series] = {}
        self.plain, self.informed = Corrector(level), Corrector(level)
        """The second also sees the `known` columns of the row that it forecasts."""
        self.known: list[str] = []
        self.varying: set[str] = set()
        """Those of them that have changed within some series."""

    def learn(self, rows: Rows, known: Sequence[str] | None) -> Generator[RowError, None, None]:
        """Gives each bad row's error, once the rows before it have been placed.

        Closing the iterator there leaves out the later ones.
        """
        ahead = rows if known is None else rows._replace(others=rows.others.select(known))
        self.known += [name for name in ahead.others.column_names if name not in self.known]
        piece, numbers = _Piece(), numbers_in(ahead.others)
        arrays = rows.instants, rows.clocks, self.step.places(rows.clocks), rows.values
        cells = zip(rows.names, *(array.tolist() for array in arrays), strict=True)
        try:
            for row, (name, instant, clock, place, value) in enumerate(cells):
                if not (series := self.series.get(key := str(name))):
                    (first,) = rows.others.slice(row, 1).to_pylist() or [{}]
                    series = self.series[key] = Series(name, as_texts(first), place)
                if series.step:
                    series, place = self._on_own_step(series, piece, clock, place)
                gap = round(place - series.first_place) - series.tick
                were_clocks_set_back = clock - instant < series.clock - series.instant
                if instant <= series.instant or (gap < 1 and not were_clocks_set_back):
                    yield self._refusal(row, series, instant)
                    continue
                series.instant, series.clock = instant, clock
                if gap < 1:  # the hour that comes twice keeps its first value
                    continue
                moved = self.lags.shortened(gap) if series.tick >= 0 else 1
                last_tick, series.tick = series.tick, series.tick + gap
                at = piece.add(series, moved, series.admit(value, self.lags.window))
                if age := series.window.size + at:
                    steps = 1 + _drawn(key, last_tick) % min(self.horizon, age)
                    piece.targets.append((row, series, at - steps, steps))
                    piece.unusual.append(
                        [series.unusual(n, amounts[row]) for n, amounts in numbers.items()]
                    )
                for column, amounts in numbers.items():
                    series.note(column, amounts[row])
                if len(series.first_clocks) < _TIMES_FOR_A_STEP:
                    self._look_for_own_step(series, piece)
                if piece.size > _VALUES_AT_ONCE:
                    piece, full = _Piece(), piece
                    self._learn_piece(full, ahead, list(numbers))
        finally:
            self._learn_piece(piece, ahead, list(numbers))

    def _look_for_own_step(self, series: Series, piece: _Piece) -> None:
        series.first_clocks.append(series.clock)
        gap_count = len(series.first_clocks) - 1
        if gap_count + 1 == _TIMES_FOR_A_STEP and series.tick >= 2 * gap_count:
            clocks = np.array(series.first_clocks)
            step = Step.of(np.diff(clocks), clocks, self.step.unit == "number")
            is_longer = np.diff(self.step.places(clocks)).min() > 1.5
            if is_longer and step.is_kept_by(clocks):
                self._with_step(series, piece, step)

    def _on_own_step(
        self, series: Series, piece: _Piece, clock: float, shared_place: float
    ) -> tuple[Series, float]:
        """The series and the row's place. A row between its steps shows that it had only gaps."""
        assert series.step
        place = series.step.place(clock)
        gap = place - series.first_place - series.tick
        is_between = gap < 0.5 or abs(gap - round(gap)) > 0.4
        if is_between and round(shared_place - self.step.place(series.clock)) >= 1:
            return self._with_step(series, piece, None), shared_place
        return series, place

    def _with_step(self, series: Series, piece: _Piece, step: Step | None) -> Series:
        """A new record takes its place, since the piece's rows still need the old one."""
        values = np.append(series.window, piece.values.get(series, []))[-self.lags.window :]
        window = values[~np.isnan(values)] if step else self._spread_out(series, values)
        first_place = (step or self.step).place(series.clock) - series.tick
        # Its next times may show again that it has a step of its own.
        clocks = series.first_clocks if step else []
        new = replace(
            series, step=step, first_place=first_place, window=window, first_clocks=clocks
        )
        self.series[str(series.name)] = new
        return new

    def _spread_out(self, series: Series, values: Array) -> Array:
        """Values that were a step of its own apart, with gaps for the shared steps between them."""
        assert series.step
        places = self.step.places(series.step.later(np.full(2, series.clock), np.arange(2)))
        stride = self.lags.shortened(round(places[1] - places[0]))
        values = values[-1 - self.lags.window // stride :]
        window = np.full(stride * (values.size - 1) + 1, np.nan)
        window[::stride] = values
        return window[-self.lags.window :]

    def _refusal(self, row: int, series: Series, instant: float) -> RowError:
        if instant <= series.instant:
            return order_error(row, series.name, instant == series.instant)
        cause = f"it falls in the same step as its series' last row, and a step is {self.step}"
        return RowError(row, f"{cause}. If that is too long, give this series' rows first")

    def _learn_piece(self, piece: _Piece, rows: Rows, numbers: Sequence[str]) -> None:
        if not piece.values:
            return
        whole = [np.append(series.window, new) for series, new in piece.values.items()]
        past, firsts = Past(whole, self.lags), {}
        for (series, new), values, end in zip(piece.values.items(), whole, past.ends, strict=True):
            series.window, firsts[series] = values[-self.lags.window :].copy(), end - len(new)
        for start in range(0, len(piece.targets), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            places, owners, origins, steps = zip(*piece.targets[part], strict=True)
            starts = np.array([firsts[series] for series in owners])
            examples, taken = past.examples(starts + origins, np.array(steps)), rows.take(places)
            labels, has_moved = examples.labels(taken.values), examples.scale > 0
            columns = self._columns(examples, owners, taken.clocks)
            uninformed = self.plain.learn(columns, labels, has_moved)
            if self.known:
                self._note_varying(taken.others, owners)
                unusual = dict(zip(numbers, np.transpose(piece.unusual[part]), strict=True))
                columns |= _known_columns(taken.others, unusual)
                self.informed.learn(columns, labels, has_moved, uninformed)

    def _note_varying(self, others: Any, owners: Sequence[Series]) -> None:
        names = [name for name in others.column_names if name not in self.varying]
        for cells, series in zip(others.select(names).to_pylist(), owners, strict=False):
            texts = as_texts(cells)
            self.varying.update(n for n in names if texts.get(n) != series.first_cells.get(n))

    def _columns(
        self, examples: Examples, owners: Sequence[Series], clocks: Array
    ) -> dict[str, Any]:
        columns: dict[str, Any] = examples.features | {"calendar": self.step.calendar(clocks)}
        for name in dict.fromkeys(name for series in owners for name in series.first_cells):
            columns[f"first {name}"] = [series.first_cells.get(name) for series in owners]
        return columns

    def pasts(self) -> Iterator[tuple[slice, Past, Places]]:
        """For some series at a time: their forecasts' rows, their windows, and the origins."""
        windows = [series.window for series in self.series.values()]
        count = max(min(8 * _ROWS_AT_ONCE // self.horizon, _VALUES_AT_ONCE // self.lags.window), 1)
        for start in range(0, len(windows), count):
            rows = slice(start * self.horizon, (start + count) * self.horizon)
            past = Past(windows[start : start + count], self.lags)
            yield rows, past, np.repeat(past.ends - 1, self.horizon)

    def are_closed(self, steps: Places) -> NDArray[np.bool_]:
        """For each series and step, whether no recent season has had a value at such a time."""
        return np.concatenate(
            [past.are_closed(origins, steps[rows]) for rows, past, origins in self.pasts()]
        )

    def forecast(self, clocks: Array, steps: Places, future: Any) -> Array:
        """A line for each series and step: the prediction, and any interval's ends.

        `future` is None, or a table with the known columns for each line.
        """
        plain, found = self.plain.frozen(), []
        informed = None if future is None else self.informed.frozen()
        everyone = [series for series in self.series.values() for _ in range(self.horizon)]
        numbers = numbers_in(future) if informed else {}
        for rows, past, origins in self.pasts():
            examples = past.examples(origins, steps[rows])
            columns = self._columns(examples, everyone[rows], clocks[rows])
            labels = plain(columns, None)
            if informed:
                unusual = {
                    name: list(
                        map(Series.unusual, everyone[rows], [name] * len(amounts), amounts[rows])
                    )
                    for name, amounts in numbers.items()
                }
                for name in set(self.known) - self.varying:
                    columns[f"known {name}"] = [
                        series.first_cells.get(name) for series in everyone[rows]
                    ]
                columns |= _known_columns(future[rows], unusual)
                labels = informed(columns, labels[0])
            found.append(examples.values(labels))
        floors = [0.0 if series.least >= 0 else -np.inf for series in everyone]
        lines: Array = np.maximum(np.hstack(found), floors).T
        return lines


def _known_columns(others: Any, unusual: Mapping[str, Any]) -> dict[str, Any]:
    columns = {f"known {name}": others[name] for name in others.column_names}
    return columns | {f"unusual {name}": amounts for name, amounts in unusual.items()}
