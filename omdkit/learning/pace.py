"""Sizes pieces of work by the clock, since compiled code cannot be interrupted."""

import time
from collections.abc import Callable

import attrs

_SECONDS = 0.2
_GROWTH = 16


@attrs.define
class Pace:
    rows: int = 64
    """How many to take next."""

    def start(self) -> Callable[[int], None]:
        """Gives the function to call, with the rows that were done, when the piece ends."""
        began = time.perf_counter()

        def finish(done: int) -> None:
            seconds = time.perf_counter() - began
            if seconds > _SECONDS or done == self.rows:  # a short piece says little
                self.rows = max(1, int(done * _SECONDS / max(seconds, _SECONDS / _GROWTH)))

        return finish
