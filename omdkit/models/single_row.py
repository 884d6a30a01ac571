"""Reads one dict or array straight into a plan's inputs, with none of a batch's arrays.

It declines a row that is not ordinary, having changed nothing, and the driver then reads that row.
"""

import struct
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from omdkit.data.arrivals import Arrivals
from omdkit.data.dicts import cells_of
from omdkit.data.features import Placed
from omdkit.data.hashing import hash_name
from omdkit.data.labels import Label
from omdkit.data.rows import Name
from omdkit.engine.matrix import Matrix
from omdkit.engine.status import NEEDS_CARE
from omdkit.errors import DataError
from omdkit.models.classes import Classes
from omdkit.models.plan import ModelPlan
from omdkit.models.sources import Source
from omdkit.protocols import limits

SCORE_ONLY = object()
"""In place of a label."""
_NUMBERS = {float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_}
_LABELS = _NUMBERS | {str, np.str_}
_FIRST_ROOM = 64


class _Buffers:
    """One source's row. Python's struct fills it several times as fast as NumPy would."""

    def __init__(self, source: Source, room: int) -> None:
        self.source, self.values = source, np.zeros(room)
        self._indices, self._indptr = np.zeros(room, np.uint32), np.zeros(2, np.int64)
        self._bytes = self.values.data.cast("B"), self._indices.data.cast("B")
        self.matrix = Matrix(1, 0, self.values, self._indptr, self._indices, distinct=True)

    def fill(self, row: dict[Name, float], hash_bits: int | None) -> list[Name]:
        """Gives the names that get the next columns if the row is learned."""
        features, new_names = self.source.features, list[Name]()
        if hash_bits:
            summed: dict[int, float] = {}
            for name, value in row.items():
                column = hash_name(name, hash_bits)
                summed[column] = summed.get(column, 0.0) + value
            columns = sorted(summed)
            values = [summed[column] for column in columns]
        else:
            columns, values, new_names = features.place_one(row)
        self._indptr[1] = len(columns)
        self.packer(len(values))(*values)
        struct.pack_into(f"{len(columns)}I", self._bytes[1], 0, *columns)
        for given in self.source.inputs.values():
            given.columns, given.learned_width = features.width + len(new_names), 0
        return new_names

    def packer(self, count: int) -> Callable[..., None]:
        return partial(struct.Struct(f"{count}d").pack_into, self._bytes[0], 0)


class SingleRow:
    def __init__(self, plan: ModelPlan, class_weights: Mapping[Label, float]) -> None:
        self._plan, self._class_weights = plan, class_weights
        self._needs_care, self._target = plan.record.cell("needs_care"), np.zeros(2)
        self._label_and_weight: Any = self._target.data
        self._largest_label = limits.GATED_LABEL if plan.gate else sys.float_info.max
        self._classes: Classes | None = None
        self._buffers: list[_Buffers] = []
        self._packers: list[Callable[..., None]] = []
        self._keys: list[Name] | None = None
        """Those whose columns are in place. Most streams repeat them."""

    def take(self, x: Any, y: Any, weight: Any, arrivals: Arrivals | None = None) -> Any:
        """The row's score, or one a class. None if the row was declined."""
        plan = self._plan
        if plan.is_open or self._needs_care[0]:
            plan.settle()
        if plan.front.classes is not self._classes:
            self._learn_classes(plan.front.classes)
        if not self._set_target(y, weight):
            return None
        try:
            is_loaded = self._load_dict(x) if type(x) is dict else self._load_array(x)
        except DataError:
            is_loaded = False
        if not is_loaded:
            return None
        if arrivals:
            plan.is_open = True
            arrivals.add_heads(plan.front.classes.heads, plan.front.classes.heads)
            plan.set_arrivals(arrivals)
        status = plan.runner.run(0, 1)
        if status or plan.is_open:
            plan.is_open = True
            if not status:
                plan.finish()
            elif status == NEEDS_CARE:
                plan.take_care()
                plan.settle()
                plan.warn()
            else:
                return None
        return self._score[self._shown] if self._shown_is_one else self._scores[self._shown]

    def _learn_classes(self, classes: Classes) -> None:
        heads = {head: k for k, head in enumerate(classes.heads)}
        self._places = {label: float(heads.get(label, -1)) for label in classes.labels}
        self._scores = np.zeros(len(heads))
        self._score, self._shown_is_one = self._scores.data, classes.task != "multiclass"
        shown = [heads[head] for head in classes.shown]
        self._shown: Any = shown[0] if self._shown_is_one else np.array(shown, np.intp)
        self._is_regression = classes.task == "regression"
        self._plan.holder, self._classes = None, classes

    def _set_target(self, y: Any, weight: Any) -> bool:
        target = self._label_and_weight
        if y is SCORE_ONLY:
            target[0] = target[1] = 0.0
            return True
        if type(weight) not in _NUMBERS or not 0 <= weight < 1e300:
            return False
        if self._is_regression:
            if type(y) not in _NUMBERS or not abs(y) <= self._largest_label:
                return False
            target[0], target[1] = float(y), float(weight)
        elif type(y) in _LABELS and y in self._places:
            target[0], target[1] = self._places[y], weight * self._class_weights.get(y, 1.0)
        else:
            return False
        return True

    def _hold(self, form: str, entries: int) -> None:
        """Leave buffers for so many entries in the plan, unless they are there already."""
        plan = self._plan
        if plan.holder == form and entries <= self._buffers[0].values.size:
            return
        plan.holder, self._keys = None, None
        room = entries if form == "array" else max(2 * entries, _FIRST_ROOM)
        self._buffers = [_Buffers(source, room) for source in plan.sources]
        for own in self._buffers:
            dense = Matrix(1, room, own.values, min_width=room)
            own.source.bind(dense if form == "array" else own.matrix)
        plan.set_targets(self._target[:1], self._target[1:], self._scores[:, None])
        plan.holder = form

    def _load_array(self, x: Any) -> bool:
        schema = self._plan.front.schema
        is_plain = type(x) is np.ndarray and x.dtype == np.float64 and not schema.reading.hash_bits
        if not (is_plain and schema.named is False and x.shape == (schema.input_width,)):
            return False
        self._hold("array", x.size)
        for own in self._buffers:
            own.values[:] = x
        return True

    def _load_dict(self, x: dict[Any, Any]) -> bool:
        plan, schema = self._plan, self._plan.front.schema
        if plan.holder == "dict" and [*x] == self._keys:
            try:
                for pack in self._packers:
                    pack(*x.values())
            except (struct.error, OverflowError):  # text or a gap
                pass
            else:
                return True
        if not schema.named or schema.views:
            return False
        cells, bits = cells_of(x, schema.reading)[0], schema.reading.hash_bits
        row, news = schema.read_one(cells), schema.news(cells) if self._target[1] else {}
        self._hold("dict", len(row))
        self._keys = None
        new_names = [own.fill(row, bits) for own in self._buffers]
        if news or any(new_names):
            plan.begin(lambda learned: schema.columns.update(news))
            for own, names in zip(self._buffers, new_names, strict=True):
                width = own.source.features.width
                own.source.placed = Placed(own.matrix, width, names) if names else None
        elif [*row] == [*x] and x.keys() <= schema.columns.keys() and self._keeps_order:
            self._packers = [own.packer(len(x)) for own in self._buffers]
            self._keys = [*x]
        return True

    @property
    def _keeps_order(self) -> bool:
        """Whether a row of numbers has its entries as they are given."""
        schema = self._plan.front.schema
        is_hashed = schema.reading.hash_bits or any(
            b.source.features.is_full for b in self._buffers
        )
        return not (is_hashed or schema.stages.named)
