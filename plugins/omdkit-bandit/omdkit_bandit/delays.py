"""Holds back good news that comes sooner than bad news.

A click is reported at once, and a silence only after a timeout. Learned as they come, they would
make whatever was chosen of late look best. So while the better rewards are the quicker ones, every
reward waits until it is as old as the others usually are, and the choices are learned in order.
Time is counted in the bandit's draws and rewards, so no result depends on a clock.
"""

import heapq
from bisect import bisect_left
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from omdkit_bandit.rows import Cells

_RECENT, _FEWEST = 100, 10
"""How many delays of each kind are compared: at most, and at least."""
_SLOW_SHARES = 0.5, 0.25, 0.1
"""Of the worse rewards, since some may be reported at once too."""
_MEAN_RATE = 0.005
_MOST_CELLS = 1_000_000
"""Of the choices that are held. Past it, the oldest are learned early."""


class Outcome(NamedTuple):
    x: Cells
    offers: Mapping[str, Cells]
    """Only the action that was taken needs its features."""
    action: str
    share: float
    """The reward, from 0 to 1."""

    @property
    def cells(self) -> int:
        return len(self.x) + len(self.offers) + len(self.offers[self.action])


class Delays:
    def __init__(self, state: Mapping[str, Any]) -> None:
        self._mean_share: float = state.get("mean_share", 0.0)
        self._better = deque[int](state.get("better", ()), _RECENT)
        self._worse = deque[int](state.get("worse", ()), _RECENT)
        """The recent delays of the rewards above the mean, and of the others."""
        self.held = [(time, k, Outcome(*rest)) for time, k, rest in state.get("held", ())]
        """A heap of outcomes, by the time of their choice and then in their order of coming."""
        self._count: int = state.get("count", 0)
        self._cells = sum(outcome.cells for *_, outcome in self.held)

    def state(self) -> dict[str, Any]:
        delays = {"better": list(self._better), "worse": list(self._worse)}
        return {"mean_share": self._mean_share, **delays, "count": self._count, "held": self.held}

    def note(self, delay: int, share: float) -> None:
        (self._better if share > self._mean_share else self._worse).append(delay)
        self._mean_share += _MEAN_RATE * (share - self._mean_share)

    def wait(self) -> int:
        """The usual delay of the slower worse rewards, if hardly any better one takes as long."""
        if len(self._worse) < _FEWEST or not any(self._worse):
            return 0
        better, worse = sorted(self._better), sorted(self._worse)
        for share in _SLOW_SHARES:
            delay = worse[-round(share * len(worse))]
            by_chance, as_slow = share * len(better), len(better) - bisect_left(better, delay)
            if by_chance >= _FEWEST / 2 and as_slow <= by_chance / 10:
                return delay
        return 0

    def hold(self, outcome: Outcome, chosen_at: int) -> None:
        self._count += 1
        heapq.heappush(self.held, (chosen_at, self._count, outcome))
        self._cells += outcome.cells

    def release(self, now: int) -> Iterator[Outcome]:
        until = now - self.wait() if self.held else now
        while self.held and (self.held[0][0] <= until or self._cells > _MOST_CELLS):
            *_, outcome = heapq.heappop(self.held)
            self._cells -= outcome.cells
            yield outcome
