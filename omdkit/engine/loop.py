"""The one generic loop over the parts' kernels.

`jit.compile_loop` copies a function from here with its own `bind`, `row_at` and `prefetch`, which
fuses the parts into it. The definitions below are what those mean with the JIT off.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from omdkit.engine.matrix import Mode, Status
from omdkit.state import Array, Row, kernel

# Under this, no product of a few of x, c and h can overflow, so an update needs no checking.
CALM = 1e120
# With more state than this, in floats, a row's features are mostly outside the cache.
LARGE_TABLE = 2**19
STATUS_BITS = 3

DONE, EXTREME, UNSORTED, BAD_INDEX, BAD_TARGET, NEW_FEATURE, OUTSIDE_LOSS, NOT_FINITE = map(
    int, Status
)
CAREFUL, BOLD, REHEARSE = map(int, Mode)


def bind(parameters: Any, buffer: Any) -> Any:
    """The parts, their states and a record for the round."""
    return parameters, buffer, parameters.round


def row_at(parts: Any, indices: NDArray[np.uint32], values: Array, begin: int, end: int) -> Row:
    columns = range(end - begin) if parts.dense else indices[begin:end].tolist()
    entries = [(j + parts.intercept, v) for j, v in zip(columns, values[begin:end], strict=True)]
    return Row([(0, np.float64(1.0))] * parts.intercept + entries)


def prefetch(state: Any, j: int) -> None:
    """Start fetching a feature's state. Harmless for any j."""


@kernel(fast=True)
def inspect_dense(values: Array, begin: int, end: int) -> float:
    size = 0.0
    for k in range(np.uint64(begin), np.uint64(end)):
        size += values[k] * values[k]
    return size


@kernel(fast=True)
def inspect_sparse(
    indices: NDArray[np.uint32], values: Array, begin: int, end: int
) -> tuple[float, int, bool]:
    """A row's squared length, its width, and whether its indices fail to rise."""
    if begin == end:
        return 0.0, 0, False
    first, one = np.uint64(begin), np.uint64(1)
    size, top, unsorted = values[first] * values[first], indices[first], False
    for k in range(first + one, np.uint64(end)):
        size += values[k] * values[k]
        top = max(top, indices[k])
        unsorted |= indices[k] <= indices[k - one]
    return size, int(np.int64(top)) + 1, unsorted


def learn_rows(
    parameters: Any,
    buffer: Any,
    indptr: NDArray[np.int64],
    indices: NDArray[np.uint32],
    values: Array,
    labels: Array,
    weights: Array,
    scores: Array,
    start: int,
    stop: int,
    columns: int,
    min_width: int,
    distinct: bool,
    mode: int,
) -> int:
    """Test, then train, on each row in turn. Gives the row it stopped at, with a status below it."""
    parts, memory, round = bind(parameters, buffer)
    reg, rule, schedule, state = parts.reg, parts.rule, parts.schedule, memory.reg
    round.eta, round.lipschitz = rule.eta, rule.loss.lipschitz
    far = not parts.dense and columns * parts.table_columns > LARGE_TABLE

    for i in range(start, stop):
        here = i << STATUS_BITS
        if parts.dense:
            begin, end = i * columns, (i + 1) * columns
            size, width = inspect_dense(values, begin, end), columns
        else:
            begin, end = indptr[i], indptr[i + 1]
            if far and i + 1 < stop:
                for k in range(np.uint64(end), np.uint64(indptr[i + 2])):
                    prefetch(state, indices[k] + parts.intercept)
            size, width, unsorted = inspect_sparse(indices, values, begin, end)
            if width > columns:
                return here | BAD_INDEX
            if unsorted and not distinct:
                return here | UNSORTED
        y = labels[i] if labels.size else 0.0
        weight = weights[i] if weights.size else (1.0 if labels.size else 0.0)
        if not (abs(y) < math.inf and 0 <= weight < math.inf):
            return here | BAD_TARGET
        width = max(max(width, min_width) + parts.intercept, int(memory.width))
        if parts.fixed_width and (width > memory.width > 0 or width == 0):
            return here | NEW_FEATURE
        if not size < CALM and mode != BOLD:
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
        scores[i] = round.score
        if weight == 0:
            continue
        if not rule.loss.admits(round.score, y):
            return here | OUTSIDE_LOSS

        round.chi, round.label = round.norm / round.scale, y
        c, h = rule.step(memory.rule, round)
        c, h = weight * c, weight * h
        round.c, round.h, round.slope = c, h, -c * (1.0 / round.eta)
        if not c * c + h * h + round.slope * round.slope + scale * scale < CALM:
            if not (abs(c) < math.inf and abs(h) < math.inf):
                return here | NOT_FINITE
            if mode != BOLD:
                return here | EXTREME
        if mode == REHEARSE:
            continue
        reg.commit(state, x, round)
        rule.update(memory.rule, round)
        schedule.update(memory.schedule, round)
        memory.rounds, memory.width = round.t, width
    return stop << STATUS_BITS
