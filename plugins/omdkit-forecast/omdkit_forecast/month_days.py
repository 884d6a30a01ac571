"""Times that keep to some days of the month, such as paydays or its last working day."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from omdkit.plugin import Array

Dates: TypeAlias = NDArray[np.datetime64]
_LAST, _MOST_DAYS = 31, 4
_LEAST_SHARE = 0.75
"""Of the dates, which a rule must give. Holidays move the others."""


class MonthDays(NamedTuple):
    days: tuple[int, ...]
    """In order. 31 is the last of any month."""
    roll: Any
    """Where one goes that falls on a weekend: "backward", "forward", or None if it stays."""

    @classmethod
    def of(cls, dates: Dates) -> "MonthDays | None":
        """The rule that gives most of the dates, if there is one."""
        dates = np.unique(dates)
        fits = (_fit(dates, roll) for roll in (None, "backward", "forward"))
        count, rule = max(fits, key=lambda fit: fit[0])
        return rule if count >= _LEAST_SHARE * dates.size else None

    def dates(self, places: NDArray[np.int64]) -> Dates:
        """A place counts the rule's dates from 1970."""
        months, which = np.divmod(places, len(self.days))
        first = months.astype("datetime64[M]").astype("datetime64[D]")
        last = (months + 1).astype("datetime64[M]").astype("datetime64[D]") - 1
        dates: Dates = np.minimum(first + np.array(self.days)[which] - 1, last)
        return np.busday_offset(dates, 0, roll=self.roll) if self.roll else dates

    def places(self, dates: Dates) -> Array:
        """A date between two of the rule's has a place between theirs."""
        months = dates.astype("datetime64[M]").astype(np.int64)
        first, last = (months.min() - 1, months.max() + 2) if months.size else (0, 1)
        around = np.arange(first * len(self.days), last * len(self.days))
        return np.interp(dates.astype(np.int64), self.dates(around).astype(np.int64), around)

    def is_near(self, offsets: Array) -> NDArray[np.bool_]:
        """Whether a holiday could have moved a date so many days from the rule's."""
        earliest, latest = {"backward": (-4, 0), "forward": (0, 4), None: (-2, 2)}[self.roll]
        return (earliest <= offsets) & (offsets <= latest)


def _fit(dates: Dates, roll: str | None) -> tuple[int, MonthDays]:
    """How many of the dates its rule gives. Each day in turn is the one that adds most."""
    months = np.unique(dates.astype("datetime64[M]").astype(np.int64))
    by_day = {day: MonthDays((day,), roll).dates(months) for day in range(_LAST, 0, -1)}
    days, left = list[int](), dates
    while len(days) < _MOST_DAYS:
        counts = {day: np.isin(given, left).sum() for day, given in by_day.items()}
        day = max(counts, key=counts.__getitem__)
        if counts[day] < max(months.size / 2, 2):
            break
        days.append(day)
        left = np.setdiff1d(left, by_day[day])
    return dates.size - left.size, MonthDays(tuple(sorted(days)), roll)
