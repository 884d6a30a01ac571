"""A short cut for one ordinary row: no array is made, and the compiled loop is called once.

It declines whatever is not ordinary, having changed nothing, and `sweep` then deals with that row.
"""

import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from omdkit.data.dicts import features_of
from omdkit.data.hashing import hash_name
from omdkit.data.rows import Name
from omdkit.engine.compiled import COLUMNS, MEMORY, MODE, CompiledEngine
from omdkit.engine.loop import CAREFUL, REHEARSE, STATUS_BITS
from omdkit.engine.matrix import Job, Matrix
from omdkit.engine.memory import Memory
from omdkit.engine.native import RESULT
from omdkit.errors import DataError
from omdkit.learning.heads import Heads
from omdkit.learning.learner import Learner

SCORE_ONLY = object()
"""In place of a label."""

_MOST_ENTRIES = 2048
_FINISHED = 1 << STATUS_BITS
_NUMBERS = {float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_}
_LABELS = _NUMBERS | {str, np.str_}
_FLOAT64 = np.dtype(np.float64)
_SCORE, _LABEL, _WEIGHT, _VALUES = range(4)
_UNSETTLED = (None,) * 6


@lru_cache(maxsize=512)
def _packer(count: int, code: str) -> Callable[..., None]:
    return struct.Struct(f"{count}{code}").pack_into


class OneRow:
    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        self._intercept = int(learner.composition.parts.intercept)
        # Python's struct fills these several times faster than NumPy would.
        self._floats: Any = memoryview(bytearray(8 * (_VALUES + _MOST_ENTRIES))).cast("d")
        self._columns = bytearray(4 * _MOST_ENTRIES)
        self._pointers = memoryview(bytearray(16)).cast("q")
        self._score, self._label, self._weight, self._values = np.split(
            np.asarray(self._floats), [_LABEL, _WEIGHT, _VALUES]
        )
        self._indices = np.frombuffer(self._columns, np.uint32)
        self._indptr = np.frombuffer(self._pointers, np.int64)
        self._keys: list[Name] | None = None
        """The keys whose columns are in place. Most streams repeat them."""
        self._pack = _packer(2, "d")
        self._loops: dict[bool, Any] = {}
        self._heads: Heads | None = None
        self._settled: tuple[Any, ...] = _UNSETTLED
        """What the last row left in place, if it was a dict of known numbers for one learner."""

    def _prepare(self, heads: Heads) -> None:
        self._heads = heads
        self._regression = heads.task == "regression"
        self._signs: dict[Any, float] = {
            label: 1.0 if label in heads.memories else -1.0 for label in heads.classes
        }
        alone = heads.task != "multiclass" and len(heads.memories) == 1
        self._alone = heads.first if alone else None

    def _loop(self, dense: bool) -> Any:
        """A call with every argument in place but the memory, the width and the mode."""
        engine = self._learner.engine
        if not isinstance(engine, CompiledEngine):
            return None
        sparse = () if dense else (self._indptr, self._indices, True)
        job = Job(Matrix(1, 0, self._values, *sparse), self._label, self._weight, self._score)
        self._loops[dense] = engine.prepare(Memory(engine.layout), job, brief=True)
        return self._loops[dense]

    def run(self, x: Any, y: Any, weight: Any) -> Any:
        """The row's score, or None if it was declined."""
        keys, heads, memory, address, call, block = self._settled
        if (
            type(x) is dict
            and [*x] == keys
            and heads is self._learner.heads
            and address == memory.address
            and type(weight) is float
            and (y is SCORE_ONLY or type(y) in _LABELS)
        ):
            floats = self._floats
            try:
                label = 0.0 if y is SCORE_ONLY else y if self._regression else self._signs[y]
                self._pack(floats, 8, label, weight, *x.values())
            except (KeyError, struct.error):
                return self._settle(x, y, weight)
            return None if call() or block[RESULT] != _FINISHED else floats[_SCORE]
        return self._settle(x, y, weight)

    def _settle(self, x: Any, y: Any, weight: Any) -> Any:
        """`run`, putting in place first the columns, the loop and the memory."""
        self._settled, learner = _UNSETTLED, self._learner
        features = learner.features
        if learner.heads is not self._heads:
            self._prepare(learner.heads)
        label: Any
        if y is SCORE_ONLY:
            label = 0.0
        elif (
            type(y) not in _LABELS
            or type(weight) not in _NUMBERS
            or (label := y if self._regression else self._signs.get(y)) is None
        ):
            return None

        new_names: list[Name] | None = None
        width, dense = features.width, type(x) is np.ndarray
        try:
            if type(x) is dict and features.named:
                try:
                    if (keys := [*x]) != self._keys:
                        self._place(list(map(features.columns.__getitem__, keys)))
                        self._keys = keys
                    self._pack(self._floats, 8, label, weight, *x.values())
                except (KeyError, struct.error):
                    if (new_names := self._pack_slowly(x, label, weight)) is None:
                        return None
                    width += len(new_names)
            elif dense and features.named is False and not features.hashed:
                if not (x.dtype is _FLOAT64 and x.shape == (width,) and width <= _MOST_ENTRIES):
                    return None
                self._values[:width] = x
                _packer(2, "d")(self._floats, 8, label, weight)
            else:
                return None
        except (struct.error, DataError):
            return None

        if not (loop := self._loops.get(dense) or self._loop(dense)):
            return None
        if (memory := self._alone) is None:
            score = self._run_all(loop[0], loop[1], width, y, weight)
        else:
            if memory.capacity < width + self._intercept:
                memory.reserve(width + self._intercept)
            call, block, _ = loop
            block[MEMORY], block[COLUMNS], block[MODE] = memory.address, width, CAREFUL
            score = None if call() or block[RESULT] != _FINISHED else self._floats[_SCORE]
            if self._keys and not dense:
                self._settled = self._keys, self._heads, memory, memory.address, call, block
        if new_names and weight and score is not None:
            features.add(new_names)
        return score

    def _place(self, columns: Sequence[int]) -> None:
        self._keys = None
        _packer(len(columns), "I")(self._columns, 0, *columns)
        self._pointers[1], self._pack = len(columns), _packer(2 + len(columns), "d")

    def _pack_slowly(self, x: dict[Any, Any], label: float, weight: float) -> list[Name] | None:
        """For text, missing values, hashing and new names. Gives the new names."""
        features, reading = self._learner.features, self._learner.reading
        row = features_of(x, reading)[0]
        if reading.hash_bits:
            new_names = []
            summed: dict[int, float] = {}
            for name, value in row.items():
                column = hash_name(name, reading.hash_bits)
                summed[column] = summed.get(column, 0.0) + value
            columns = sorted(summed)
            values = [summed[column] for column in columns]
        else:
            new_names = [name for name in row if name not in features.columns]
            if new_names and features.by_position:
                return None
            features.check_limit(features.width + len(new_names))
            lent = iter(range(features.width, features.limit))
            columns = [features.columns[n] if n in features.columns else next(lent) for n in row]
            values = list(row.values())
        self._place(columns)
        self._pack(self._floats, 8, label, weight, *values)
        return new_names

    def _run_all(self, call: Any, block: Any, width: int, y: Any, weight: float) -> Any:
        """Every learner rehearses the row before any of them learns it."""
        heads = self._learner.heads
        scores = {}
        for mode in (REHEARSE, CAREFUL) if weight else (CAREFUL,):
            for positive, memory in heads.memories.items():
                memory.reserve(width + self._intercept)
                self._label[0] = 1.0 if positive == y else -1.0
                block[MEMORY], block[COLUMNS], block[MODE] = memory.address, width, mode
                if call() or block[RESULT] != _FINISHED:
                    return None
                scores[positive] = self._floats[_SCORE]
        shown = [scores[positive] for positive in heads.shown]
        return np.array(shown) if heads.task == "multiclass" else shown[0]
