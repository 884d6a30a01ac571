"""All of one learner's state in one buffer, addressed by name.

The buffer holds a header, the fields of fixed size, a table with one line a feature, and then the
scratch vectors and square matrices. Slot 0 is the intercept, if there is one.
"""

import math
from collections.abc import Mapping
from typing import Literal

import attrs
import numpy as np
from numpy.typing import NDArray

from omdkit.protocols import limits
from omdkit.protocols.fields import FEATURES, Field
from omdkit.protocols.state import Array, State

ROUNDS, WIDTH, CAPACITY, HEADER = range(4)
LINE = 8  # floats in a cache line
_STACK_FLOATS = 2048
ROUND_COUNT = Field(role="scratch")
"""Stands for the header's count of rounds among a part's fields."""


@attrs.frozen
class Place:
    """Where a field lives: `offset` counts floats, table columns, vectors or matrices."""

    area: Literal["fixed", "table", "vector", "matrix"]
    offset: int
    field: Field


class Layout:
    def __init__(self, fields: Mapping[str, Mapping[str, Field]], intercept: bool) -> None:
        self.intercept = intercept
        self.places: dict[str, dict[str, Place]] = {owner: {} for owner in fields}
        used = {"fixed": HEADER, "table": 0, "vector": 0, "matrix": 0}
        self.on_stack: dict[Place, int] = {}
        """Small scratch fields, in compiled code. LLVM knows that no state overlaps the stack."""
        self.stack = 0
        for owner, declared in fields.items():
            for name, field in declared.items():
                if field is ROUND_COUNT:
                    self.places[owner][name] = Place("fixed", ROUNDS, field)
                    continue
                area = _area(field)
                if area == "fixed" and field.shape:
                    used[area] = _round_up(used[area])
                self.places[owner][name] = place = Place(area, used[area], field)
                is_blank = area == "fixed" and field.role == "scratch" and not field.start
                end = self.stack + _round_up(math.prod(field.shape))
                if is_blank and end <= _STACK_FLOATS:
                    self.on_stack[place], self.stack = self.stack, end
                used[area] += math.prod(field.shape) if area == "fixed" else 1
        self.fixed = _round_up(used["fixed"])
        # So that a feature's state straddles no more cache lines than it must.
        self.columns = min(1 << (used["table"] - 1).bit_length(), -(-used["table"] // 4) * 4)
        self.vectors, self.matrices = used["vector"], used["matrix"]
        if intercept and not self.matrices:
            self.fixed += -self.columns % LINE  # so that the first column starts a cache line
        self.max_features = limits.MATRIX_FEATURES if self.matrices else limits.FEATURES
        every = [place.field for places in self.places.values() for place in places.values()]
        caches = (p.field.role == "cache" for p in self.places.get("reg", {}).values())
        self.is_local = not (self.matrices or any(caches))
        """Whether kernels change only the row's own lines of the table."""
        self.preset_features = max((len(f.start) for f in every if FEATURES in f.shape), default=0)

    @property
    def key(self) -> object:
        """All that compiled code knows of it."""
        return [
            (owner, name, at.area, at.offset, at.field.shape, at.field.role, at in self.on_stack)
            for owner, places in self.places.items()
            for name, at in places.items()
        ]

    def lasting(self) -> dict[str, Place]:
        """The fields that outlive a round, as "owner.name"."""
        return {
            f"{owner}.{name}": place
            for owner, places in self.places.items()
            for name, place in places.items()
            if place.field.role != "scratch"
        }


def _area(field: Field) -> Literal["fixed", "table", "vector", "matrix"]:
    if field.shape == (FEATURES,):
        return "vector" if field.role == "scratch" else "table"
    return "matrix" if FEATURES in field.shape else "fixed"


def _round_up(count: int) -> int:
    return -(-count // LINE) * LINE


class Memory:
    def __init__(self, layout: Layout, slots: int = 0) -> None:
        self.layout = layout
        self._allocate(slots)

    def _allocate(self, slots: int) -> None:
        layout = self.layout
        self.capacity = capacity = _round_up(max(slots, layout.preset_features + 1))
        lines = layout.columns + layout.vectors + layout.matrices * capacity
        # Zeros come as untouched pages, so features that never occur cost nothing.
        raw = np.zeros(layout.fixed + lines * capacity + LINE)
        self.buffer: Array = raw[-raw.ctypes.data // 8 % LINE :][: raw.size - LINE]
        self.buffer[CAPACITY], self.address = capacity, self.buffer.ctypes.data
        self._fixed, table, vectors, matrices = np.split(
            self.buffer,
            layout.fixed + capacity * np.cumsum([0, layout.columns, layout.vectors]),
        )
        self.table = table.reshape(capacity, layout.columns)
        self._vectors = vectors.reshape(layout.vectors, capacity)
        self._matrices = matrices.reshape(layout.matrices, capacity, capacity)
        self._views: dict[str, tuple[int, State]] = {}
        for places in layout.places.values():
            for place in places.values():
                if start := place.field.start:
                    first = int(layout.intercept and place.area == "table")
                    self.array(place, capacity).flat[first : first + len(start)] = start

    @property
    def rounds(self) -> int:
        return int(self.buffer[ROUNDS])

    @property
    def width(self) -> int:
        """Slots in use: up to the highest that a learned row had."""
        return int(self.buffer[WIDTH])

    def set_counts(self, rounds: int, width: int) -> None:
        self.buffer[ROUNDS], self.buffer[WIDTH] = rounds, width

    def reserve(self, slots: int) -> None:
        if slots > self.capacity:
            growth = 1.25 if self.layout.matrices else 2
            roomy = min(int(self.capacity * growth), self.layout.max_features + 1)
            # Swapped in whole, so that running out of memory leaves the old state in place.
            vars(self).update(vars(self.copy(max(slots, roomy))))

    def copy(self, slots: int = 0) -> "Memory":
        twin, width = Memory(self.layout, slots or self.capacity), self.width
        twin._fixed[:] = self._fixed
        twin.buffer[CAPACITY] = twin.capacity
        twin.table[:width] = self.table[:width]
        twin._matrices[:, :width, :width] = self._matrices[:, :width, :width]
        return twin

    def array(self, place: Place, width: int) -> Array:
        match place.area:
            case "table":
                return self.table[:width, place.offset]
            case "vector":
                return self._vectors[place.offset, :width]
            case "matrix":
                return self._matrices[place.offset, :width, :width]
        shape = place.field.shape
        return self._fixed[place.offset : place.offset + math.prod(shape)].reshape(shape)

    def state(self, owner: str, width: int = 0) -> State:
        """The owner's fields over the first `width` slots."""
        known = self._views.get(owner)
        if known is None or known[0] != width:
            places = self.layout.places[owner]
            arrays = {name: self.array(place, width) for name, place in places.items()}
            known = self._views[owner] = width, State(arrays)
        return known[1]


class Checkpoint:
    """What some rows can change in a memory, kept so that they can be taken back."""

    def __init__(self, memory: Memory, slots: NDArray[np.intp] | slice) -> None:
        self._memory = memory
        self._slots = slots
        table = (
            memory.table[slots].copy() if isinstance(slots, slice) else memory.table.take(slots, 0)
        )
        self._saved = memory._fixed.copy(), table, memory._matrices.copy()

    def restore(self) -> None:
        memory = self._memory
        memory._fixed[:], memory.table[self._slots], memory._matrices[:] = self._saved

    def still_finite(self) -> bool:
        memory = self._memory
        areas = memory._fixed, memory.table[self._slots], memory._matrices
        return all(np.isfinite(area).all() for area in areas)
