"""Compiled code cannot be interrupted, so it is given a fraction of a second's rows at a time."""

import time

_SECONDS, _FIRST_ROWS, _GROWTH = 0.2, 64, 16
_SECONDS_A_HEAD, _MOST_SECONDS = 0.005, 1.5
"""Each head has an overhead for each stretch, which longer stretches keep small."""


class Pace:
    def __init__(self) -> None:
        self._rows, self._began = _FIRST_ROWS, 0.0

    def begin(self) -> int:
        """How many rows to take next."""
        self._began = time.perf_counter()
        return self._rows

    def end(self, rows: int, heads: int) -> None:
        seconds = time.perf_counter() - self._began
        allowed = min(_SECONDS + _SECONDS_A_HEAD * heads, _MOST_SECONDS)
        if seconds > allowed or rows == self._rows:  # a short stretch says little
            pace = int(rows * min(allowed / seconds, _GROWTH))
            self._rows = max(pace, min(heads, _FIRST_ROWS))
