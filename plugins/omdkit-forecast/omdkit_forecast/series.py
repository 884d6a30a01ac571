"""What is kept of one series, and which rows may follow it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from omdkit.plugin import Array
from omdkit_forecast.steps import Step

_USUAL_RATE = 0.02
_WILD, _ABSURD, _VALUES_TO_JUDGE = 3.0, 100.0, 10
"""The first two are distances outside the series' range, in widths of that range."""


@dataclass(eq=False)
class Series:
    name: Any
    first_cells: dict[str, str]
    """The other columns of its first row. One that is fixed for the series is all there."""
    first_place: float
    tick: int = -1
    """The last value's place, in steps from the first."""
    step: Step | None = None
    """If its times keep to a longer one than the other series'."""
    first_clocks: list[float] = field(default_factory=list)
    instant: float = -np.inf
    clock: float = -np.inf
    least: float = np.inf
    most: float = -np.inf
    count: int = 0
    wild_run: int = 0
    wild_tick: int | None = None
    """How many values in a row have been wild, and where the last wild one was."""
    usual: dict[str, list[float]] = field(default_factory=dict)
    """For each other column of numbers, its count, running mean and mean deviation."""
    window: Array = field(default_factory=lambda: np.zeros(0))

    def admit(self, value: float, memory: int) -> float:
        """The value at the current tick, or NaN if it is a lone wild one.

        A new level gets in at its second value, or its third if it is absurdly far. A spike gets
        in if there has been another within `memory` steps.
        """
        width, outside = self.most - self.least, max(self.least - value, value - self.most)
        if self.count >= _VALUES_TO_JUDGE and 0 < _WILD * width < outside:
            recurs = self.wild_tick is not None and self.tick - self.wild_tick <= memory
            self.wild_run, self.wild_tick = self.wild_run + 1, self.tick
            if self.wild_run < 3 and not (recurs and outside < _ABSURD * width):
                return np.nan
        self.least, self.most = min(self.least, value), max(self.most, value)
        self.count, self.wild_run = self.count + 1, 0
        return value

    def unusual(self, name: str, value: float) -> float:
        """How far a cell is from what this series usually has, in its own unit."""
        count, mean, deviation = self.usual.get(name, (0, 0.0, 0.0))
        if not count or value == mean or value != value:
            return 0.0
        return 10 * (value - mean) / (10 * deviation + abs(value - mean))

    def note(self, name: str, value: float) -> None:
        if value == value:
            count, mean, deviation = self.usual.get(name, (0, value, 0.0))
            rate, gap = max(1 / (count + 1), _USUAL_RATE), value - mean
            deviation += rate * (abs(gap) - deviation)
            self.usual[name] = [count + 1, mean + rate * gap, deviation]
