"""Reads and parses on other threads while the caller learns, keeping the order."""

import queue
import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

Result = TypeVar("Result")

_WORKERS = 2
_DEPTH = 4


def ahead(tasks: Generator[Callable[[], Result], None, None]) -> Generator[Result, None, None]:
    """Each task's result. An error comes out in its turn, after the results before it."""
    waiting: queue.Queue[Future[Result] | None] = queue.Queue(_DEPTH)
    abandoned = threading.Event()
    pool = ThreadPoolExecutor(_WORKERS, "omdkit-parse")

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
