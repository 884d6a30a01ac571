"""The one generic loop over the parts' kernels.

`jit` copies a function from here with its own `bind`, `row_at` and prefetches, which
fuses the parts into it. The definitions below are what those mean with the JIT off.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from omdkit.engine.matrix import Mode, Status
from omdkit.engine.native.calls import unpack
from omdkit.protocols.state import Array, Row, kernel

# Under this, no product of a few of x, c and h can overflow, so an update needs no checking.
CALM = 1e120
# With more state than this, in floats, a row's features are mostly outside the cache.
LARGE_TABLE = 2**17
STATUS_BITS = 4
# Entries inspected at a time, and how far ahead of the current row the input is fetched.
GROUP, AHEAD = 256, 512

(
    DONE,
    EXTREME,
    UNSORTED,
    BAD_INDEX,
    BAD_TARGET,
    NEW_FEATURE,
    OUTSIDE_LOSS,
    NOT_FINITE,
    NOT_CONVEX,
) = map(int, Status)
CAREFUL, BOLD, REHEARSE = map(int, Mode)


class Arguments(NamedTuple):
    parameters: Any
    """The parts' numbers; as plain Python, the parts themselves."""
    buffer: Any
    """The memory."""
    columns: int
    min_width: int
    distinct: int
    indptr: NDArray[np.int64]
    indices: NDArray[np.uint32]
    values: Array
    labels: Array
    weights: Array
    scores: Array
    offsets: Array
    mode: int = CAREFUL
    start: int = 0
    stop: int = 1


def bind(parameters: Any, buffer: Any) -> Any:
    """The parts, their states and a record for the round."""
    return parameters, buffer, parameters.round


def row_at(parts: Any, indices: NDArray[np.uint32], values: Array, begin: Any, end: Any) -> Row:
    columns = range(end - begin) if parts.dense else indices[begin:end].tolist()
    entries = [(j + parts.intercept, v) for j, v in zip(columns, values[begin:end], strict=True)]
    return Row([(0, np.float64(1.0)), *entries] if parts.intercept else entries)


def prefetch(state: Any, j: int) -> None:
    """Start fetching a feature's state. Harmless for any j."""


def prefetch_entry(array: Any, k: int) -> None:
    """Start fetching array[k]. Harmless for any k."""


@kernel(fast=True)
def squares(values: Array, begin: int, end: int) -> float:
    size = 0.0
    for k in range(np.uint64(begin), np.uint64(end)):
        size += values[k] * values[k]
    return size


@kernel
def inspect(
    indptr: NDArray[np.int64], indices: NDArray[np.uint32], start: int, stop: int
) -> tuple[int, bool]:
    """Some rows' width, and whether indices fail to rise in any. The flat loop vectorises."""
    begin, end, one = np.uint64(indptr[start]), np.uint64(indptr[stop]), np.uint64(1)
    if begin == end:
        return 0, False
    top, falls = indices[begin], np.uint32(0)
    for k in range(begin + one, end):
        top = max(top, indices[k])
        falls = np.uint32(falls + (indices[k] <= indices[k - one]))
    for i in range(np.uint64(start + 1), np.uint64(stop)):
        first = np.uint64(indptr[i])
        if begin < first < np.uint64(indptr[i + one]):  # a fall between two rows is in order
            falls = np.uint32(falls - (indices[first] <= indices[first - one]))
    return int(np.int64(top)) + 1, bool(falls != 0)


@kernel
def learn_rows(arguments: Arguments) -> int:
    """Test, then train, on each row in turn. Gives where it stopped, with a status below it."""
    given = unpack(arguments)
    indptr, indices, values, columns = given.indptr, given.indices, given.values, given.columns
    labels, weights, mode, stop = given.labels, given.weights, given.mode, given.stop
    min_width, distinct, offsets = given.min_width, given.distinct, given.offsets
    parts, memory, round = bind(given.parameters, given.buffer)
    reg, rule, schedule, state = parts.reg, parts.rule, parts.schedule, memory.reg
    round.eta, round.lipschitz, round.offset = rule.eta, rule.loss.lipschitz, 0.0
    far = not parts.dense and columns * parts.table_columns > LARGE_TABLE

    inspected, ordinary = given.start, False

    for i in range(given.start, stop):
        here, at = i << STATUS_BITS, np.uint64(i)
        if parts.dense:
            begin, end = i * columns, (i + 1) * columns
        else:
            begin, end = indptr[at], indptr[np.uint64(i + 1)]
            if far and i + 1 < stop:
                for k in range(np.uint64(indptr[i + 1]), np.uint64(indptr[i + 2])):
                    prefetch(state, indices[k] + parts.intercept)
        for line in range(begin >> 3, end >> 3):
            prefetch_entry(values, 8 * line + AHEAD)
            if not parts.dense:
                prefetch_entry(indices, 8 * line + AHEAD)
        # Rows are inspected a few at a time, and one by one only if those few are not all ordinary.
        if i == inspected:
            inspected = min(i + 1 + GROUP // (end - begin + 1), stop)
            if parts.dense:
                last, width, unsorted = inspected * columns, columns, False
            else:
                last = indptr[inspected]
                width, unsorted = inspect(indptr, indices, i, inspected)
            fits = width <= columns and max(width, min_width) + parts.intercept <= memory.width
            ordinary = (
                fits and (distinct != 0 or not unsorted) and squares(values, begin, last) < CALM
            )
            targets = squares(labels, i, min(inspected, labels.size))
            ordinary = ordinary and memory.width > 0 and targets < math.inf
        y = labels[at] if labels.size else 0.0
        weight = weights[at] if weights.size else (1.0 if labels.size else 0.0)
        if weights.size and not 0 <= weight < math.inf:
            return here | BAD_TARGET
        width = int(memory.width)
        if not ordinary:
            own, unsorted = (columns, False) if parts.dense else inspect(indptr, indices, i, i + 1)
            if own > columns:
                return here | BAD_INDEX
            if unsorted and not distinct:
                return here | UNSORTED
            if not abs(y) < math.inf:
                return here | BAD_TARGET
            width = max(max(own, min_width) + parts.intercept, width)
            if parts.fixed_width and (width > memory.width > 0 or width == 0):
                return here | NEW_FEATURE
            if not squares(values, begin, end) < CALM and mode != BOLD:
                return here | EXTREME

        x = row_at(parts, indices, values, begin, end)
        round.t, round.width, round.weight = memory.rounds + 1.0, width, weight
        round.norm, round.norm_bound, round.scale = 0.0, 0.0, 1.0
        if parts.scale_needs_norm:
            round.norm = reg.look(state, x, round)[1]
        scale = schedule.scale(memory.schedule, round)
        round.scale = scale if scale != 0 else math.inf
        round.score, round.norm = reg.look(state, x, round)
        if not (abs(round.score) < math.inf and scale < math.inf):
            return here | NOT_FINITE
        given.scores[at] = own_score = round.score
        if weight == 0:
            continue
        if offsets.size:
            round.offset = offsets[at]
            round.score += round.offset
        if not rule.loss.admits(round.score, y):
            return here | OUTSIDE_LOSS

        round.chi, round.label = round.norm / round.scale, y
        c, h = rule.step(memory.rule, round)
        c, h, round.score = weight * c, weight * h, own_score
        round.c, round.h, round.slope = c, h, -c * (1.0 / round.eta)
        if not c * c + h * h + round.slope * round.slope + scale * scale < CALM:
            if not (abs(c) < math.inf and abs(h) < math.inf):
                return here | (NOT_CONVEX if h < 0 else NOT_FINITE)
            if mode != BOLD:
                return here | EXTREME
        if mode == REHEARSE:
            continue
        reg.commit(state, x, round)
        rule.update(memory.rule, round)
        schedule.update(memory.schedule, round)
        memory.rounds, memory.width = round.t, width
    return int(stop << STATUS_BITS)
