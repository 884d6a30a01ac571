"""Reads and parses on other threads while the caller learns, keeping the order."""

import queue
import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

from omdkit.engine.threads import core_count

Result = TypeVar("Result")

_MOST_WORKERS = 4
"""Each has a chunk in memory, and more would only wait for the learner."""


def ahead(tasks: Generator[Callable[[], Result], None, None]) -> Generator[Result, None, None]:
    """Each task's result. An error comes out in its turn, after the results before it."""
    workers = min(core_count(), _MOST_WORKERS)
    waiting: queue.Queue[Future[Result] | None] = queue.Queue(workers + 2)
    abandoned = threading.Event()
    pool = ThreadPoolExecutor(workers, "omdkit-parse")

    def produce() -> None:
        last: Future[Result] | None = None
        try:
            with closing(tasks):
                for task in tasks:
                    waiting.put(pool.submit(task))
                    if abandoned.is_set():
                        return
        except BaseException as error:
            last = Future()
            last.set_exception(error)
        waiting.put(last)

    # A daemon, because it may be left waiting on a pipe.
    threading.Thread(target=produce, name="omdkit-read", daemon=True).start()
    try:
        while (future := waiting.get()) is not None:
            yield future.result()
    finally:
        abandoned.set()
        while not waiting.empty():
            waiting.get_nowait()
        pool.shutdown(cancel_futures=True)
