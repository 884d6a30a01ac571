"""A short cut for one ordinary row: no array is made, and the compiled loop is called once.

It declines whatever is not ordinary, having changed nothing, and `sweep` then deals with that row.
"""

import struct
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from omdkit.data.dicts import features_of
from omdkit.data.hashing import hash_name
from omdkit.data.rows import Name
from omdkit.engine.compiled import CompiledEngine
from omdkit.engine.loop import CAREFUL, REHEARSE, STATUS_BITS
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
# The packet holds indptr, the label, the weight and the score, and then the indices.
_HEAD = "2q3d"
_SCORE = struct.Struct("32xd").unpack_from
_SET_LABEL = struct.Struct("d").pack_into


@lru_cache(maxsize=256)
def _packers(entries: int) -> tuple[Callable[..., None], Callable[..., None]]:
    return struct.Struct(f"{_HEAD}{entries}I").pack_into, struct.Struct(f"{entries}d").pack_into


class OneRow:
    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        self._packet = bytearray(struct.calcsize(f"{_HEAD}{_MOST_ENTRIES}I"))
        floats = np.frombuffer(self._packet, np.float64, 5)
        self._indptr = np.frombuffer(self._packet, np.int64, 2)
        self._label, self._weight, self._score = floats[2:3], floats[3:4], floats[4:5]
        self._indices = np.frombuffer(self._packet, np.uint32, offset=floats.nbytes)
        self._cells = bytearray(8 * _MOST_ENTRIES)
        self._values = np.frombuffer(self._cells)
        self._intercept = int(learner.composition.parts.intercept)
        self._loops: dict[bool, Any] = {}
        self._heads: Heads | None = None

    def _prepare(self, heads: Heads) -> None:
        self._heads = heads
        self._regression = heads.task == "regression"
        self._signs: dict[Any, float] = {
            label: 1.0 if label in heads.memories else -1.0 for label in heads.classes
        }
        alone = heads.task != "multiclass" and len(heads.memories) == 1
        self._alone = heads.first if alone else None

    def _loop(self, dense: bool) -> Any:
        engine = self._learner.engine
        self._loops[dense] = isinstance(engine, CompiledEngine) and engine.native_loop(dense)
        return self._loops[dense]

    def __call__(self, x: Any, y: Any, weight: Any) -> Any:
        """The row's score, or None if it was declined."""
        learner = self._learner
        features = learner.features
        if learner.heads is not self._heads:
            self._prepare(learner.heads)
        if y is SCORE_ONLY:
            label = 0.0
        elif (
            type(y) not in _LABELS
            or type(weight) not in _NUMBERS
            or (label := y if self._regression else self._signs.get(y)) is None
        ):
            return None

        new_names: list[Name] | None = None
        columns, values, dense = features.width, self._values, type(x) is np.ndarray
        try:
            if dense:
                plain = x.dtype is _FLOAT64 and x.shape == (columns,) and x.flags.c_contiguous
                if features.named is not False or features.hashed or not plain:
                    return None
                values = x
                _packers(0)[0](self._packet, 0, 0, 0, label, weight, 0.0)
            elif type(x) is dict and features.named:
                try:
                    pack_head, pack_values = _packers(count := len(x))
                    known = map(features.columns.__getitem__, x)
                    pack_head(self._packet, 0, 0, count, label, weight, 0.0, *known)
                    pack_values(self._cells, 0, *x.values())
                except (KeyError, struct.error):
                    if (new_names := self._pack_slowly(x, label, weight)) is None:
                        return None
                    columns += len(new_names)
            else:
                return None
        except (struct.error, DataError):
            return None

        if not (loop := self._loops.get(dense) or self._loop(dense)):
            return None
        if (memory := self._alone) is None:
            score = self._run_all(loop, values, columns, y, weight)
        else:
            if memory.capacity < columns + self._intercept:
                memory.reserve(columns + self._intercept)
            code = loop[0](
                *(loop[1], memory.buffer, self._indptr, self._indices, values),
                *(self._label, self._weight, self._score, 0, 1, columns, 0, True, CAREFUL),
            )
            score = _SCORE(self._packet)[0] if code == _FINISHED else None
        if new_names and weight and score is not None:
            features.add(new_names)
        return score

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
        pack_head, pack_values = _packers(len(columns))
        pack_head(self._packet, 0, 0, len(columns), label, weight, 0.0, *columns)
        pack_values(self._cells, 0, *values)
        return new_names

    def _run_all(self, loop: Any, values: Any, columns: int, y: Any, weight: float) -> Any:
        """Every learner rehearses the row before any of them learns it."""
        heads = self._learner.heads
        arrays = self._indptr, self._indices, values, self._label, self._weight, self._score
        scores = {}
        for mode in (REHEARSE, CAREFUL) if weight else (CAREFUL,):
            for positive, memory in heads.memories.items():
                memory.reserve(columns + self._intercept)
                _SET_LABEL(self._packet, 16, 1.0 if positive == y else -1.0)
                code = loop[0](loop[1], memory.buffer, *arrays, 0, 1, columns, 0, True, mode)
                if code != _FINISHED:
                    return None
                scores[positive] = _SCORE(self._packet)[0]
        shown = [scores[positive] for positive in heads.shown]
        return np.array(shown) if heads.task == "multiclass" else shown[0]
