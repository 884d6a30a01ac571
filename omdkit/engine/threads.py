"""The machine's other cores. No result depends on how many there are."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from omdkit.engine.journal import Journal

Result = TypeVar("Result")

_MOST = 8


def core_count() -> int:
    """Those that this process may use, up to a number past which Python's share is the limit."""
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
    return min(len(allowed) or os.cpu_count() or 1, _MOST)


def has_spare_cores() -> bool:
    """Whoever runs models on threads, as `compare` and Dask do, has filled them already."""
    return core_count() > 1 and threading.current_thread() is threading.main_thread()


def in_background(work: Callable[[], object]) -> None:
    """For work that only saves time. With no core to spare it is left undone."""
    if has_spare_cores():
        threading.Thread(target=work, name="omdkit-ahead").start()


def side_by_side(jobs: Sequence[Callable[[], Result]], journal: Journal) -> list[Result]:
    """Should this be interrupted, the journal's next repair waits for the jobs that have begun."""
    locks, is_off = [threading.Lock() for _ in jobs], threading.Event()

    def guarded(job: Callable[[], Result], lock: Any) -> Any:
        with lock:
            return None if is_off.is_set() else job()

    def call_off() -> None:
        is_off.set()
        for lock in locks:
            with lock:
                pass

    journal.append(call_off)
    with ThreadPoolExecutor(core_count(), "omdkit-heads") as pool:
        return list(pool.map(guarded, jobs, locks))
