"""Several calls of machine code as one, with no Python and so no interrupt between them."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from omdkit.engine.bits import call_loop
from omdkit.engine.matrix import NO_ENTRIES
from omdkit.engine.native.calls import RESULT, Call, unpack
from omdkit.engine.native.loader import native
from omdkit.protocols.state import Array, kernel

_WORDS = 7
_COPY, _ADD, _RECALL, _TEST = range(4)


class Step(NamedTuple):
    call: Call
    expected: int = 0
    setting: tuple[str, int] | None = None
    """An argument that differs between the steps that share the call."""
    recover: Callable[[], object] | None = None
    """What to do on any other result, before the next step. It may be run twice."""

    @property
    def words(self) -> list[int]:
        """As `call_loop` takes them, then its mode, then the result that lets the program go on."""
        place, value = (self.call.at[self.setting[0]], self.setting[1]) if self.setting else (0, 0)
        return [*self.call.addresses, RESULT, place, 0, value, self.expected]


class _Steps(NamedTuple):
    words: NDArray[np.int64]
    trials: int
    cursor: NDArray[np.int64]


@kernel
def _run_steps(arguments: _Steps) -> int:
    words, trials, cursor = unpack(arguments)
    for k in range(abs(cursor[0]), words.size // _WORDS):
        step = words[k * _WORDS :]
        if call_loop(step, 0, step[5]) != step[6]:
            cursor[0] = k if k >= trials else 0
            return 1
    cursor[0] = 0
    return 0


class Program:
    """If one of the `trials` gives another result, it ends there. The other `steps` all happen."""

    def __init__(self, trials: Sequence[Step], steps: Sequence[Step]) -> None:
        self._steps, self._cursor = [*trials, *steps], np.zeros(1, np.int64)
        words = np.array([step.words for step in self._steps], np.int64).ravel()
        call = _call(_run_steps, _Steps(words, len(trials), self._cursor))
        self.enter, self.block, self._call = call.enter, call.block, call
        """After `enter`, `block[RESULT]` is 0 if every step went as expected."""

    @property
    def is_stopped(self) -> bool:
        """After its trials, and before its end."""
        return bool(self._cursor[0])

    def finish(self, may_go_on: Callable[[], bool]) -> None:
        while k := int(self._cursor[0]):
            if k > 0:  # below 0 is a step that has not been tried
                if recover := self._steps[k].recover:
                    recover()
                self._cursor[0] = -(k + 1) if may_go_on() else -len(self._steps)
            self.enter()


class _Move(NamedTuple):
    kind: int
    out: Array
    given: Array
    more: Array = NO_ENTRIES


@kernel
def _move(arguments: _Move) -> int:
    kind, out, given, more = unpack(arguments)
    for k in range(out.size):
        value = given[min(k, given.size - 1)]
        if kind != _RECALL or not (math.isnan(value) or math.isnan(out[k])):
            out[k] = value + more[k] if kind == _ADD else value
    return int(kind == _TEST and given[0] != 0)


def _call(function: object, arguments: object) -> Call:
    compiled = native(function, arguments, "the steps for single rows")
    assert compiled is not None
    return Call(compiled, arguments, brief=True)


def copy(out: Array, given: Array) -> Step:
    """One number fills all of `out`."""
    return Step(_call(_move, _Move(_COPY, out, given)))


def add(out: Array, given: Array, more: Array) -> Step:
    return Step(_call(_move, _Move(_ADD, out, given, more)))


def recall(out: Array, given: Array) -> Step:
    """`copy`, but for the places where either has NaN."""
    return Step(_call(_move, _Move(_RECALL, out, given)))


def when_set(flag: Array, then: Callable[[], object]) -> Step:
    return Step(_call(_move, _Move(_TEST, NO_ENTRIES, flag)), recover=then)
