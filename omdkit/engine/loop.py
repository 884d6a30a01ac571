"""The one loop: a round of online mirror descent, for each head of one composition.

A round has three steps, so that the plan can take the first two for all its nodes before any of
them changes: `score_head`, `step_head` and `commit_heads`.
"""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from omdkit.engine.bits import copy_floats, prefetch
from omdkit.engine.engines import Engine
from omdkit.engine.interfaces import RegularizerCalls, RoundRecord, RuleCalls, ScheduleCalls
from omdkit.engine.matrix import NO_ENTRIES
from omdkit.engine.memory import CAPACITY, ROUNDS, WIDTH, Checkpoint, Memory
from omdkit.engine.records import Record
from omdkit.engine.rows import RowBuffer, slot_at
from omdkit.engine.status import (
    DONE,
    EXTREME,
    NEEDS_ROOM,
    NEW_FEATURE,
    NOT_CONVEX,
    NOT_FINITE,
    SAFE_MAGNITUDE,
)
from omdkit.protocols import InputRule, Schedule
from omdkit.protocols.parts import overrides
from omdkit.protocols.state import Array, State, kernel
from omdkit.protocols.traits import Trait

_CACHED_FLOATS = 2**16


class Head(Record):
    """One score's memory, as each part sees it, and its round."""

    round: RoundRecord
    buffer: Array
    table: Array
    reg: State
    rule: State
    schedule: State


class Loop(Record):
    row: RowBuffer
    reg: RegularizerCalls
    rule: RuleCalls
    schedule: ScheduleCalls
    heads: list[Head]
    most_slots: int
    has_fixed_width: bool
    scale_needs_norm: bool
    has_updates: bool
    """Whether the rule or the schedule has an `update`."""
    columns: int
    shared_columns: int
    is_large: bool
    """Small tables stay in the cache, so fetching their lines ahead would only cost."""
    shared: Array
    """The first head's shared table."""
    saved_lines: Array
    """Room for a row's lines of that table. It is empty unless several heads share it."""

    def __init__(self, engine: Engine, row: RowBuffer) -> None:
        parts, layout = engine.parts, engine.layout
        Record.__init__(self)
        self.engine, self.row = engine, row
        self.most_slots = layout.max_features + parts.intercept
        self.has_fixed_width = parts.fixed_width
        self.scale_needs_norm = Trait.ROWS in parts.schedule.needs
        steppers = (parts.rule, InputRule), (parts.schedule, Schedule)
        self.has_updates = any(overrides(part, base, "update") for part, base in steppers)
        self.columns, self.shared_columns = layout.columns, layout.shared_columns
        self.memories: dict[Any, Memory] = {}
        """By the class that each head takes as positive. A new class copies the one under None."""
        self._bound: dict[int, Head] = {}

    @property
    def first(self) -> Memory:
        return next(iter(self.memories.values()))

    def blank(self, heads: Sequence[Hashable], width: int = 0) -> None:
        first = Memory(self.engine.layout, width)
        first.set_counts(0, width)
        self.memories = {head: first.sibling() if k else first for k, head in enumerate(heads)}

    def keep_only(self, heads: Sequence[Hashable]) -> None:
        """Drop the memories of other heads, such as that of a new class whose row was refused."""
        if len(self.memories) > len(heads):
            self.memories = {head: self.memories[head] for head in heads}

    def unbind(self) -> None:
        """Let go of the memories' buffers, so that each is freed as soon as it is replaced."""
        self.heads = []
        self._bound = {}
        self.shared = NO_ENTRIES

    def bind(self, heads: Sequence[Hashable]) -> None:
        """Point the record at the parts and at these heads' memories."""
        self.reg, self.rule, self.schedule = self.engine.calls
        for head in heads:
            if head not in self.memories:
                self.memories[head] = self.memories[None].sibling()
        memories = [self.memories[head] for head in heads]
        self._bound = {memory.version: self._head(memory) for memory in memories}
        self.heads = list(self._bound.values())
        self.shared = memories[0].shared.lines
        self.is_large = memories[0].table.size * len(memories) > _CACHED_FLOATS
        is_shared = len(memories) > 1 and memories[0].shared is memories[-1].shared
        room = self.row.values.size * self.shared_columns
        self.saved_lines = np.empty(room) if is_shared else NO_ENTRIES

    def _head(self, memory: Memory) -> Head:
        if head := self._bound.get(memory.version):
            return head
        states = (self.engine.state(memory, owner) for owner in ("reg", "rule", "schedule"))
        return Head(self.engine.new_round(), memory.buffer, memory.table, *states)

    def reserve(self, slots: int) -> None:
        slots = min(slots, self.most_slots)
        if any(memory.capacity < slots for memory in self.memories.values()):
            self.unbind()
            for memory in self.memories.values():
                memory.reserve(slots)

    def checkpoints(self, slots: Any = None) -> list[Checkpoint]:
        """Of all the state, or of what a row with these slots can change."""
        memories = self.memories.values()
        if slots is None or not self.engine.layout.is_local:
            return [Checkpoint(memory, slice(None)) for memory in memories]
        return [Checkpoint(memory, self.engine.slots_reached(memory, slots)) for memory in memories]


@kernel
def score_head(loop: Loop, head: Head, weight: float) -> int:
    """Leaves the score in the head's round. Changes no state."""
    row, round, known_width = loop.row, head.round, int(head.buffer[WIDTH])
    width = max(row.width, known_width)
    if loop.has_fixed_width:
        width = max(width, row.full_width)
        if width > known_width > 0 or width == 0:
            return NEW_FEATURE
    if width > loop.most_slots:
        return NEW_FEATURE
    if width > head.buffer[CAPACITY]:
        return NEEDS_ROOM

    round.t = head.buffer[ROUNDS] + 1.0
    round.width, round.weight = width, weight
    round.norm, round.norm_bound = 0.0, 0.0
    round.scale, round.offset = 1.0, 0.0
    round.wants_score = False
    status = loop.reg.look(head.reg, row, round) if loop.scale_needs_norm else DONE
    round.wants_score = True
    status = status or loop.schedule.scale(head.schedule, round)
    status = status or (NOT_FINITE if math.isnan(round.scale) else DONE)
    status = status or loop.reg.look(head.reg, row, round)
    return status or (DONE if abs(round.score) < math.inf else NOT_FINITE)


@kernel
def step_head(loop: Loop, head: Head, label: float, offset: float) -> int:
    """Ask the rule for c and h. EXTREME leaves them in the round as DONE does. Changes no state."""
    round, score = head.round, head.round.score
    round.chi, round.label = round.norm / round.scale, label
    round.offset, round.score = offset, score + offset
    status = loop.rule.step(head.rule, round)
    if status:
        return status
    c, h = round.weight * round.c, round.weight * round.h
    slope = -c * (1.0 / round.eta)
    scale = round.scale if round.scale < math.inf else 0.0
    round.c, round.h, round.slope = c, h, slope
    round.score = score
    if c * c + h * h + slope * slope + scale * scale < SAFE_MAGNITUDE and loop.row.is_moderate:
        return DONE
    if abs(c) < math.inf and abs(h) < math.inf:
        return EXTREME
    return NOT_CONVEX if h < 0 else NOT_FINITE


@kernel
def commit_heads(loop: Loop) -> int:
    """Update every head. Each sees the shared table as before the row; the last update is kept."""
    is_shared, last = loop.saved_lines.size > 0, len(loop.heads) - 1
    if is_shared:
        _copy_shared_lines(loop, False)
    for k in range(last + 1):
        head = loop.heads[k]
        round = head.round
        fetch_lines(loop, k + 1)
        status = loop.reg.commit(head.reg, loop.row, round)
        if loop.has_updates:
            status = status or loop.rule.update(head.rule, round)
            status = status or loop.schedule.update(head.schedule, round)
        if status:
            return status
        head.buffer[ROUNDS], head.buffer[WIDTH] = round.t, round.width
        if is_shared and k < last:
            _copy_shared_lines(loop, True)
    return DONE


@kernel
def fetch_lines(loop: Loop, head: int) -> None:
    """Start to fetch the row's lines of a head's table, if there is such a head."""
    row = loop.row
    if loop.is_large and 0 <= head < len(loop.heads) and not row.is_dense:
        table = loop.heads[head].table
        for k in range(row.size):
            prefetch(table, slot_at(row, k) * loop.columns)


@kernel
def _copy_shared_lines(loop: Loop, restores: bool) -> None:
    shared, saved, columns = loop.shared, loop.saved_lines, loop.shared_columns
    for k in range(loop.row.size):
        line, copy = slot_at(loop.row, k) * columns, k * columns
        if restores:
            copy_floats(shared, line, saved, copy, columns)
        else:
            copy_floats(saved, copy, shared, line, columns)
