"""The step between a series' times, and the seasons that come with it."""

from typing import Any, NamedTuple

import numpy as np

from omdkit.plugin import Array
from omdkit_forecast.month_days import MonthDays

SECOND = 1e6
"""Times are microseconds from 1970, as floats, which hold them exactly."""
MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND
MONTH = 30.4375 * DAY
_MONTHS = [MONTH * count for count in (1, 2, 3, 4, 6, 12)]
_ROUND_STEPS = np.array(
    [unit * count for unit in (SECOND, MINUTE) for count in (1, 2, 3, 5, 10, 15, 20, 30)]
    + [HOUR * count for count in (1, 2, 3, 4, 6, 8, 12)]
    + [DAY * count for count in (1, 7, 14, 28)]
    + _MONTHS
)
LONGEST_SEASON = 10_080


def _dates(clocks: Array, unit: str) -> np.ndarray:
    return clocks.astype(np.int64).astype("datetime64[us]").astype(f"datetime64[{unit}]")


def _clocks(dates: np.ndarray) -> Array:
    return dates.astype("datetime64[us]").astype(np.int64).astype(np.float64)


def _months_later(clocks: Array, months: np.ndarray) -> Array:
    month = _dates(clocks, "M")
    last_day = _clocks(month + months + 1) - DAY + clocks % DAY
    same_day = np.minimum(_clocks(month + months) + clocks - _clocks(month), last_day)
    return np.where(_clocks(month + 1) - clocks <= DAY, last_day, same_day)


def _keeps_its_days(days: np.ndarray) -> bool:
    """Whether days of the month recur. Each is taken a day later, so that month ends are alike."""
    later = np.unique(days) + 1
    days_of_month = np.unique(later - later.astype("datetime64[M]"))
    return 2 * len(days_of_month) <= len(later) + 1


def _keeps_its_weekday(days: np.ndarray) -> bool:
    weekdays = np.unique(days).astype(np.int64) % 7
    return bool(np.bincount(weekdays).max() >= 0.75 * weekdays.size)


class Step(NamedTuple):
    unit: str
    """One of time, weekday and month; or number, if the times are plain numbers."""
    size: float
    month_days: MonthDays | None = None
    """For months. With none, each series keeps to its own day."""

    @classmethod
    def from_json(cls, unit: str, size: float, month_days: Any) -> "Step":
        return cls(unit, size, month_days and MonthDays(tuple(month_days[0]), month_days[1]))

    @classmethod
    def of(cls, gaps: Array, clocks: Array, is_number: bool) -> "Step":
        """The shortest gap that is common, since the longer ones have times missing."""
        short = np.quantile(gaps, 0.1, method="lower")
        common = gaps[(gaps >= short) & (gaps <= 1.25 * short)]
        size = float(common.mean())
        if is_number:
            return cls("number", float(f"{size:.10g}"))
        nearest = _ROUND_STEPS[np.abs(np.log(_ROUND_STEPS / size)).argmin()]
        days = _dates(clocks, "D")
        is_exact = common.size >= 4 and not np.ptp(common)
        is_exact = is_exact and not (nearest in _MONTHS and _keeps_its_days(days))
        size = float(nearest) if abs(size / nearest - 1) < 0.12 and not is_exact else size
        is_uneven = size > 5 * DAY and np.any(gaps % gaps.min())
        rule = MonthDays.of(days) if is_uneven else None
        if size in _MONTHS:
            avoids_weekends = rule and rule.roll and len(rule.days) == 1
            return cls("month", round(size / MONTH), rule if avoids_weekends else None)
        if rule and len(rule.days) > 1 and size < MONTH and not _keeps_its_weekday(days):
            return cls("month", 1 / len(rule.days), rule)
        is_weekly_work = np.ptp(clocks) >= 14 * DAY and np.is_busday(days).all()
        return cls("weekday", 1) if size == DAY and is_weekly_work else cls("time", size)

    def __str__(self) -> str:
        size, unit = self.size, self.unit
        if unit == "month" and size < 1:
            return f"1/{1 / size:g} of a month"
        if unit == "time":
            units = {"week": 7 * DAY, "day": DAY, "hour": HOUR, "minute": MINUTE}
            unit = next((name for name, length in units.items() if size % length == 0), "second")
            size /= units.get(unit, SECOND)
        return f"{size:g}" if unit == "number" else f"{size:g} {unit}" + "s" * (size != 1)

    @property
    def seasons(self) -> tuple[int, ...]:
        """In steps: the two shortest of a day, a week and a year."""
        if self.unit == "weekday":
            return 5, 260
        if self.unit == "time":
            lengths = [days * DAY / self.size for days in (1, 7, 364)]
        else:  # numbers such as 1949.25 count years
            lengths = [(12 if self.unit == "month" else 1) / self.size]
        whole = [round(length) for length in lengths if abs(length - round(length)) < 0.01]
        return tuple(length for length in whole if 2 <= length <= LONGEST_SEASON)[:2]

    def place(self, clock: float) -> float:
        return float(self.places(np.array([clock]))[0])

    def is_kept_by(self, clocks: Array) -> bool:
        """Whether the times are a step apart, but for one gap of several."""
        gaps = np.diff(self.places(clocks))
        return bool(np.all(np.abs(gaps - gaps.round()) < 0.15) and np.sum(gaps.round() != 1) <= 1)

    def places(self, clocks: Array) -> Array:
        """In steps, from a fixed start. Only their rounded differences mean anything."""
        if self.unit == "weekday":
            days = _dates(clocks, "D")
            return np.busday_count("1970-01-01", days).astype(np.float64)
        if rule := self.month_days:
            return rule.places(_dates(clocks, "D")) / (self.size * len(rule.days))
        if self.unit == "month":
            return clocks / (MONTH * self.size)
        return clocks / self.size

    def later(self, clocks: Array, steps: np.ndarray) -> Array:
        if self.unit == "weekday":
            days = np.busday_offset(_dates(clocks, "D"), steps, roll="backward")
            return _clocks(days) + clocks % DAY
        if self.unit != "month":
            later: Array = clocks + steps * self.size
            return later
        if not (rule := self.month_days):
            return _months_later(clocks, steps * int(self.size))
        places = rule.places(_dates(clocks, "D")).round().astype(np.int64)
        offsets = clocks - _clocks(rule.dates(places))
        by_rule = _clocks(rule.dates(places + steps * round(self.size * len(rule.days))))
        # A series that is not near the rule's dates keeps to days of its own.
        own_days = (
            by_rule + offsets if self.size < 1 else _months_later(clocks, steps * int(self.size))
        )
        return np.where(rule.is_near(offsets // DAY), by_rule + clocks % DAY, own_days)

    def calendar(self, clocks: Array) -> Array:
        """Errors are larger at some hours, or on some days, than at others."""
        if self.unit == "time" and self.size < DAY:
            return clocks % DAY / HOUR
        return (clocks // DAY + 3) % 7 if self.size == DAY else np.zeros_like(clocks)
