"""The one generic loop over the parts' kernels.

`jit` copies a function from here with its own `bind`, `row_at` and `fetching`, which
fuses the parts into it. The definitions below are what those mean with the JIT off.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from omdkit.engine.bits import prefetch
from omdkit.engine.inspection import CALM, squares, width_and_order
from omdkit.engine.matrix import Mode, Status
from omdkit.engine.native.calls import unpack
from omdkit.protocols.state import Array, Row, kernel

STATUS_BITS = 4
AHEAD = 512
"""How many entries ahead of the current row the input is fetched."""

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
    verdicts: NDArray[np.uint32]
    """Those of `inspect_ahead`, or none."""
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


def fetching(x: Row, state: Any, room: int) -> Row:
    """The same row. Compiled, each of its entries starts to fetch the state of a later one."""
    return x


@kernel
def learn_rows(arguments: Arguments) -> int:
    """Test, then train, on each row in turn. Gives where it stopped, with a status below it."""
    given = unpack(arguments)
    indptr, indices, values, columns = given.indptr, given.indices, given.values, given.columns
    labels, weights, offsets = given.labels, given.weights, given.offsets
    verdicts, mode = given.verdicts, given.mode
    parts, memory, round = bind(given.parameters, given.buffer)
    reg, rule, schedule, state = parts.reg, parts.rule, parts.schedule, memory.reg
    round.eta, round.lipschitz, round.offset = rule.eta, rule.loss.lipschitz, 0.0

    for i in range(given.start, given.stop):
        here, at = i << STATUS_BITS, np.uint64(i)
        if parts.dense:
            begin, end = i * columns, (i + 1) * columns
        else:
            begin, end = indptr[at], indptr[np.uint64(i + 1)]
        for line in range(begin >> 3, end >> 3):
            prefetch(values, 8 * line + AHEAD)
            if not parts.dense:
                prefetch(indices, 8 * line + AHEAD)

        own, is_calm = np.int64(verdicts[at]) - 1 if verdicts.size else -1, True
        if own < 0:
            own, rises = (columns, True) if parts.dense else width_and_order(indices, begin, end)
            if own > columns:
                return here | BAD_INDEX
            if not (rises or given.distinct):
                return here | UNSORTED
            is_calm = squares(values, begin, end) < CALM
        y = labels[at] if labels.size else 0.0
        weight = weights[at] if weights.size else (1.0 if labels.size else 0.0)
        if not (abs(y) < math.inf and 0 <= weight < math.inf):
            return here | BAD_TARGET
        width = max(max(own, given.min_width) + parts.intercept, int(memory.width))
        if parts.fixed_width and (width > memory.width > 0 or width == 0):
            return here | NEW_FEATURE
        if not is_calm and mode != BOLD:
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
        reg.commit(state, fetching(x, state, indices.size - end), round)
        rule.update(memory.rule, round)
        schedule.update(memory.schedule, round)
        memory.rounds, memory.width = round.t, width
    return int(given.stop << STATUS_BITS)
