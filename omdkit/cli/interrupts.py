"""Ctrl-C and SIGTERM, held back while a model and its figures are out of step."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Interrupts:
    def __init__(self) -> None:
        self._holding = self.is_waiting = False

    def _receive(self, *_: object) -> None:
        if not self._holding:
            raise KeyboardInterrupt
        self.is_waiting = True

    @contextmanager
    def caught(self) -> Iterator[None]:
        numbers = (signal.SIGINT, signal.SIGTERM)
        on_main_thread = threading.current_thread() is threading.main_thread()
        before = {
            number: signal.signal(number, self._receive) for number in numbers if on_main_thread
        }
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    @contextmanager
    def held(self) -> Iterator[None]:
        self._holding = True
        try:
            yield
        finally:
            self._holding = False
        if self.is_waiting:
            self.is_waiting = False
            raise KeyboardInterrupt
