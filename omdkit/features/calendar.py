"""The parts of a date or a time."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import attrs
import numpy as np

from omdkit.plugin import (
    Cell,
    Column,
    Dates,
    Entries,
    FeatureStage,
    Known,
    check_format,
    read_date,
    read_dates,
)

_DAY = 86_400
_YEAR_2000 = 946_684_800
_WEEKDAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
_MISSING = frozenset(("?", "-", ".", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none"))


def _since(unit: str, dates: Dates) -> Any:
    """Whole days since the month or the year began."""
    days = np.asarray(dates.clock // _DAY).astype("M8[D]")
    return (days - days.astype(f"M8[{unit}]")).astype(np.int64)


def _month(dates: Dates) -> Any:
    return np.asarray(dates.clock).astype("M8[s]").astype("M8[M]").astype(np.int64) % 12


class _Part(NamedTuple):
    needs: Known
    value: Callable[[Dates], Any]
    labels: list[Any] | range | None = None
    """A category's, which its value counts through. None for a number."""


_PARTS = {
    "minute": _Part(Known.TIME, lambda d: d.clock // 60 % 60, range(60)),
    "hour": _Part(Known.TIME, lambda d: d.clock // 3600 % 24, range(24)),
    "weekday": _Part(Known.DATE, lambda d: (d.clock // _DAY + 3) % 7, _WEEKDAYS),
    "day": _Part(Known.DATE, lambda d: _since("M", d), range(1, 32)),
    "month": _Part(Known.DATE, _month, range(1, 13)),
    "hour_of_week": _Part(
        Known.DATE,
        lambda d: (d.clock // 3600 + 72) % 168,
        [f"{day} {hour}" for day in _WEEKDAYS for hour in range(24)],
    ),
    "time_of_day": _Part(Known.TIME, lambda d: d.clock % _DAY / _DAY),
    "time_of_year": _Part(Known.DATE, lambda d: _since("Y", d) / 366),
    "elapsed": _Part(Known.DATE, lambda d: (d.clock - d.offset - _YEAR_2000) / (365.25 * _DAY)),
}
PartName = Literal[
    "minute",
    "hour",
    "weekday",
    "day",
    "month",
    "hour_of_week",
    "time_of_day",
    "time_of_year",
    "elapsed",
]


@attrs.frozen
class Calendar(FeatureStage):
    """The hour, weekday and month of a date or a time, and the years elapsed since 2000."""

    name = "calendar"
    examples = ({"column": "sent"}, {"column": "sent", "format": "unix", "parts": tuple(_PARTS)})

    column: str | int
    format: str | None = attrs.field(default=None, validator=lambda _, __, own: check_format(own))
    parts: tuple[PartName, ...] = attrs.field(
        default=("hour", "weekday", "month", "hour_of_week", "elapsed"),
        validator=attrs.validators.min_len(1),
    )

    def features(self, cells: Sequence[Cell]) -> dict[str, float]:
        date, value = read_date(cells[0], self.format), cells[0].value
        if date.known == Known.EITHER_ORDER:
            raise ValueError(
                f"{value!r} could have its day or its month first; give the format 'day_first' or "
                f"'month_first', as in --date '{self.column}=day_first'"
            )
        if not date.known and str(value).strip().lower() not in _MISSING:
            wanted = f"in the format {self.format!r}" if self.format else "that is known"
            flag = f"--date '{self.column}={'%d/%m/%Y' if isinstance(value, str) else 'unix'}'"
            raise ValueError(
                f"{value!r:.60} is no date or time {wanted}; give its format, as in {flag}"
            )
        return self.features_of(date)

    def batch(self, columns: Sequence[Column]) -> Entries:
        dates = read_dates(columns[0], self.format)
        (doubtful,) = np.nonzero((dates.known != Known.DATE) & (dates.known != Known.TIME))
        texts = map(str.strip, map(str, map(columns[0].values.__getitem__, doubtful.tolist())))
        is_missing = np.fromiter(map(_MISSING.__contains__, map(str.lower, texts)), np.bool_)
        return self.entries_of(dates)._replace(bad_rows=doubtful[~is_missing].tolist())

    def role(self, column: Column) -> str:
        order = None if self.format or column.date_order == "time" else column.date_order
        return f"dates ({order.replace('_', ' ')})" if order else "dates"

    def features_of(self, date: Dates) -> dict[str, float]:
        found = {}
        for name in self.parts:
            needs, value, labels = _PARTS[name]
            if date.known >= needs:
                label = f"={labels[value(date)]}" if labels else ""
                found[f"{self.column}:{name}{label}"] = 1.0 if labels else float(value(date))
        return found

    def entries_of(self, dates: Dates) -> Entries:
        pieces = []
        for name in dict.fromkeys(self.parts):
            needs, value, labels = _PARTS[name]
            (rows,) = np.nonzero(dates.known >= needs)
            values, prefix = value(dates)[rows], f"{self.column}:{name}"
            if labels:
                names = [f"{prefix}={label}" for label in labels]
                pieces.append(Entries(rows, values, np.ones(rows.size), names))
            else:
                pieces.append(Entries(rows, np.zeros_like(rows), values, [prefix]))
        return Entries.joined(pieces)
