"""The machine's other cores. No result depends on how many there are."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST = 8


def core_count() -> int:
    """Those that this process may use, up to a number past which Python's share is the limit."""
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
    return min(len(allowed) or os.cpu_count() or 1, _MOST)


def in_background(work: Callable[[], object]) -> None:
    """For work that only saves time. With one core it is left undone."""
    if core_count() > 1:
        threading.Thread(target=work, name="omdkit-ahead").start()
