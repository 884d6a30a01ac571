"""A short cut for one ordinary row: no array is made, and the compiled loop is called once a head.

It declines whatever is not ordinary, having changed nothing, and the driver then takes that row.
"""

import struct
from collections import deque
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, Protocol, TypeAlias

import numpy as np

from omdkit.data.dicts import cells_of
from omdkit.data.features import Features
from omdkit.data.hashing import hash_name
from omdkit.data.rows import Name
from omdkit.data.schema import Column
from omdkit.engine.compiled import CompiledEngine
from omdkit.engine.loop import CAREFUL, REHEARSE, STATUS_BITS
from omdkit.engine.matrix import Job, Matrix
from omdkit.engine.memory import Memory
from omdkit.engine.native.calls import RESULT, Call
from omdkit.engine.runner import Engine
from omdkit.errors import DataError
from omdkit.models.classes import Classes, Head
from omdkit.models.learner import SCORE_ONLY, Front

MOST_ENTRIES = 2048
FINISHED = 1 << STATUS_BITS
NUMBER_TYPES = {float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_}
LABEL_TYPES = NUMBER_TYPES | {str, np.str_}
_FLOAT64 = np.dtype(np.float64)
_SCORE, _LABEL, _WEIGHT, _VALUES = range(4)
_News: TypeAlias = tuple[list[Name], dict[Name, Column]]
"""A row's new features, and what it shows of its columns."""
_UNSETTLED = (None,) * 9


@lru_cache(maxsize=512)
def packer(count: int, code: str) -> Callable[..., None]:
    return struct.Struct(f"{count}{code}").pack_into


class Holder(Protocol):
    """What the short cut needs of its learner."""

    runner: Engine
    features: Features
    memories: dict[Head, Memory]


class OneRow:
    def __init__(self, learner: Holder, front: Front) -> None:
        self._learner, self._front, self._journal = learner, front, front.journal
        self._intercept = int(learner.runner.parts.intercept)
        # Python's struct fills these several times faster than NumPy would.
        self._floats: Any = memoryview(bytearray(8 * (_VALUES + MOST_ENTRIES))).cast("d")
        self._columns = bytearray(4 * MOST_ENTRIES)
        self._pointers = memoryview(bytearray(16)).cast("q")
        self._score, self._label, self._weight, self._values = np.split(
            np.asarray(self._floats), [_LABEL, _WEIGHT, _VALUES]
        )
        self._indices = np.frombuffer(self._columns, np.uint32)
        self._indptr = np.frombuffer(self._pointers, np.int64)
        self._keys: list[Name] | None = None
        """The keys whose columns are in place. Most streams repeat them."""
        self._pack = packer(2, "d")
        self._loops: dict[bool, Call | None] = {}
        self._classes: Classes | None = None
        self._settled: tuple[Any, ...] = _UNSETTLED
        """What the last row left in place, if it was a dict of known numbers for one head."""

    def _prepare(self, classes: Classes) -> None:
        self._regression = classes.task == "regression"
        heads = set(classes.heads)
        self._signs: dict[Any, float] = {c: 1.0 if c in heads else -1.0 for c in classes.labels}
        self._classes = classes

    def _loop(self, dense: bool) -> Call | None:
        """A call with every argument in place but the memory, the width and the mode."""
        if isinstance(engine := self._learner.runner, CompiledEngine):
            sparse = () if dense else (self._indptr, self._indices, True)
            job = Job(Matrix(1, 0, self._values, *sparse), self._label, self._weight, self._score)
            self._loops[dense] = engine.prepare(Memory(engine.layout), job, brief=True)
        return self._loops.get(dense)

    def run(self, x: Any, y: Any, weight: Any) -> Any:
        """The row's score, or None if it was declined."""
        if self._journal:
            self._journal.mend()
        keys, memories, memory, address, enter, block, pack, floats, signs = self._settled
        if (
            type(x) is dict
            and [*x] == keys
            and memories is self._learner.memories
            and address == memory.address
            and type(weight) is float
            and (y is SCORE_ONLY or type(y) in LABEL_TYPES)
        ):
            try:
                pack(*x.values())
                floats[_WEIGHT] = weight
                floats[_LABEL] = 0.0 if y is SCORE_ONLY else signs[y] if signs else y
            except (KeyError, TypeError, ValueError, OverflowError, struct.error):
                return self._settle(x, y, weight)
            return None if enter() or block[RESULT] != FINISHED else floats[_SCORE]
        return self._settle(x, y, weight)

    def _settle(self, x: Any, y: Any, weight: Any) -> Any:
        """`run`, putting in place first the columns, the loop and the memory."""
        self._settled, learner = _UNSETTLED, self._learner
        features, schema, classes = learner.features, self._front.schema, self._front.classes
        if classes is not self._classes:
            self._prepare(classes)
        label: Any
        if y is SCORE_ONLY:
            label = 0.0
        elif (
            type(y) not in LABEL_TYPES
            or type(weight) not in NUMBER_TYPES
            or (label := y if self._regression else self._signs.get(y)) is None
        ):
            return None

        news: _News | None = None
        width, dense = features.width, type(x) is np.ndarray
        try:
            if type(x) is dict and schema.named:
                if schema.stages.named or not self._pack_numbers(x, label, weight):
                    news = self._pack_slowly(x, label, weight)
                    width += len(news[0])
            elif dense and schema.named is False and not schema.reading.hash_bits:
                if not (x.dtype is _FLOAT64 and x.shape == (width,) and width <= MOST_ENTRIES):
                    return None
                self._values[:width] = x
                packer(2, "d")(self._floats, 8, label, weight)
            else:
                return None
        except (struct.error, DataError):
            return None

        call = self._loops.get(dense) or self._loop(dense)
        if call is None or not learner.runner.is_native:
            return None
        memories = learner.memories
        first = next(iter(memories.values()))
        if news and any(news):
            self._journal.append(partial(self._keep, news, features.width, first, first.rounds))
        if len(memories) > 1 or classes.task == "multiclass":
            score = self._run_all(call, width, y, weight)
        else:
            score = self._enter(call, first, width, CAREFUL)
            if self._keys and not dense and (self._regression or self._signs):
                pack = partial(packer(len(self._keys), "d"), self._floats, 8 * _VALUES)
                where = self._keys, memories, first, first.address
                self._settled = *where, call.enter, call.block, pack, self._floats, self._signs
        if self._journal:
            self._journal.mend()
        return score

    def _keep(self, news: _News, column: int, memory: Memory, rounds: int) -> None:
        if memory.rounds > rounds:
            self._front.schema.columns.update(news[1])
            if news[0]:
                self._learner.features.add(news[0], column)

    def _enter(self, call: Call, memory: Memory, width: int, mode: int) -> float | None:
        if memory.capacity < width + self._intercept:
            memory.reserve(width + self._intercept)
        block, at = call.block, call.at
        block[at["buffer"]], block[at["columns"]], block[at["mode"]] = memory.address, width, mode
        return None if call.enter() or block[RESULT] != FINISHED else self._floats[_SCORE]

    def _place(self, columns: Sequence[int]) -> None:
        self._keys = None
        packer(len(columns), "I")(self._columns, 0, *columns)
        self._pointers[1], self._pack = len(columns), packer(2 + len(columns), "d")

    def _pack_numbers(self, x: dict[Any, Any], label: Any, weight: Any) -> bool:
        """Whether it is a row of known columns that all hold numbers."""
        try:
            if (keys := [*x]) != self._keys:
                deque(map(self._front.schema.columns.__getitem__, keys), maxlen=0)
                self._place(list(map(self._learner.features.columns.__getitem__, keys)))
                self._keys = keys
            self._pack(self._floats, 8, label, weight, *x.values())
        except (KeyError, struct.error):
            return False
        return True

    def _pack_slowly(self, x: dict[Any, Any], label: Any, weight: Any) -> _News:
        """For text, stages, missing values, hashing and new names."""
        features, schema = self._learner.features, self._front.schema
        reading, cells = schema.reading, cells_of(x, schema.reading)[0]
        row = schema.read_one(cells)
        if reading.hash_bits:
            new_names: list[Name] = []
            summed: dict[int, float] = {}
            for name, value in row.items():
                column = hash_name(name, reading.hash_bits)
                summed[column] = summed.get(column, 0.0) + value
            columns = sorted(summed)
            values = [summed[column] for column in columns]
        else:
            columns, values, new_names = features.place_one(row)
        self._place(columns)
        self._pack(self._floats, 8, label, weight, *values)
        return new_names, schema.news(cells)

    def _run_all(self, call: Call, width: int, y: Any, weight: float) -> Any:
        """Every head rehearses the row. From then on, the journal sees to it that all learn it."""
        classes, scores = self._front.classes, {}
        for head, memory in self._learner.memories.items():
            self._floats[_LABEL] = 1.0 if head == y else -1.0
            if (score := self._enter(call, memory, width, REHEARSE)) is None:
                return None
            scores[head] = score
        if weight:
            self._journal.append(partial(self._learn_all, call, width, y, memory.rounds))
        shown = [scores[head] for head in classes.shown]
        return np.array(shown) if classes.task == "multiclass" else shown[0]

    def _learn_all(self, call: Call, width: int, y: Any, rounds: int) -> None:
        for head, memory in self._learner.memories.items():
            if memory.rounds == rounds:
                self._floats[_LABEL] = 1.0 if head == y else -1.0
                self._enter(call, memory, width, CAREFUL)
