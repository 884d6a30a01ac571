"""Takes each row through a stage that learns, and then through the one loop, once for each head.

No weight is learned here. The loop is called on one row, which lies in `made`, `made_values` and
`round`. As in `loop`, `jit` puts its own `bind` in place.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from omdkit.engine.bits import call_loop
from omdkit.engine.loop import BAD_INDEX, BOLD, CAREFUL, NEW_FEATURE, NOT_FINITE, REHEARSE
from omdkit.engine.loop import STATUS_BITS as BITS
from omdkit.engine.losses import score_for
from omdkit.engine.native.calls import unpack
from omdkit.protocols.fields import Field
from omdkit.protocols.learning_stage import FIRST_FEATURE
from omdkit.protocols.state import Array, kernel

LABEL, WEIGHT, OFFSET, SCORE = range(4)
"""The places in `round`."""
FIELDS = dict.fromkeys(("lowest", "highest", "low", "high", "is_stale"), Field())
"""The labels' range, the scores that stand for it, and whether the stage wants to start afresh."""
FREE, AMOUNTS, LINKED, SHARED_OUT = range(4)
"""What scores are: anything, labels, labels through a link, or the log-odds of several classes."""
NEEDS_ROOM = NEW_FEATURE
_LARGEST = 1e130
"""Gradients are cut here, so that a stage can square their sums."""


class Arguments(NamedTuple):
    parameters: Any
    """The numbers of the stage and the loss; as plain Python, the parts themselves."""
    buffer: Any
    """The stage's memory."""
    loop: Any
    """What `call_loop` takes."""
    made_indptr: NDArray[np.int64]
    made: NDArray[np.uint32]
    made_values: Array
    round: Array
    x: Array
    """All zero between rows."""
    held: NDArray[np.int64]
    own: Array
    """Each head's score without its offset."""
    slopes: Array
    curvatures: Array
    lines: NDArray[np.int64]
    """Each head's line in `labels`, `scores` and `offsets`, or −1 if it takes no part."""
    columns: int
    indptr: NDArray[np.int64]
    indices: NDArray[np.uint32]
    values: Array
    labels: Array
    weights: Array
    scores: Array
    offsets: Array
    kind: int
    first_rival: int
    last_rival: int
    """The heads from the first rival up to the last are those of the classes that are known."""
    grows: int
    rehearses: int = 0
    start: int = 0
    stop: int = 1


def bind(parameters: Any, buffer: Any) -> Any:
    """The parts and their states."""
    return parameters, buffer


@kernel
def stage_rows(arguments: Arguments) -> int:
    """Test, then train, on each row in turn. Gives where it stopped, with a status below it."""
    given = unpack(arguments)
    parts, memory = bind(given.parameters, given.buffer)
    for i in range(given.start, given.stop):
        count, status = _spread(given, i)
        width = given.held[count - 1] + 1 - FIRST_FEATURE if count else 0
        held = given.held[: _drop_zeros(given, count)]
        status = status or _fetch_offsets(given, memory.host, memory.rounds, i)
        # The first label tells the member below the target's level, and leaves no residual.
        is_above = given.offsets.size > 0 and AMOUNTS <= given.kind <= LINKED
        only_sets_level = is_above and memory.rounds == 0
        if not status:
            given.made_indptr[1] = parts.stage.expand(
                memory.stage, given.x, given.made, given.made_values
            )
            status = _run_heads(given, i, given.rehearses != 0 or only_sets_level)
        if not status and given.weights[i] > 0 and not given.rehearses:
            own_head = _fill_gradients(given, parts.loss, i)
            if given.grows and not only_sets_level:
                memory.host.is_stale = 1.0 * parts.stage.learn(
                    memory.stage, given.x, held, given.slopes, given.curvatures, own_head
                )
            _widen_range(given, memory.host, memory.rounds, parts.loss, given.labels[i])
            memory.rounds, memory.width = memory.rounds + 1, max(memory.width, width)
        for j in held:
            given.x[j] = 0.0
        if status:
            return i << BITS | status
        if memory.host.is_stale:
            return i + 1 << BITS
    return int(given.stop << BITS)


@kernel
def _spread(given: Arguments, i: int) -> tuple[int, int]:
    """Put a row into x, and list its places in order. Gives their number, and a status."""
    is_dense, held, count, status = given.indptr.size == 0, given.held, 0, 0
    begin = i * given.columns if is_dense else given.indptr[i]
    for k in range(begin, begin + given.columns if is_dense else given.indptr[i + 1]):
        column = k - begin if is_dense else int(np.int64(given.indices[k]))
        if column >= given.columns:
            return count, BAD_INDEX
        held[count], count = column + FIRST_FEATURE, count + 1
        given.x[column + FIRST_FEATURE] += given.values[k]
        if not abs(given.x[column + FIRST_FEATURE]) < math.inf:
            status = NOT_FINITE
    stride = 0 if is_dense else count
    while stride > 1:  # Shell's sort, which is quick on rows that are nearly in order
        stride = stride * 5 // 11 if stride > 16 else 1
        for k in range(stride, count):
            own, j = held[k], k
            while j >= stride and held[j - stride] > own:
                held[j], j = held[j - stride], j - stride
            held[j] = own
    return count, status


@kernel
def _drop_zeros(given: Arguments, count: int) -> int:
    """And repeats, so that every form of a row gives the same list."""
    held, kept = given.held, 0
    for k in range(count):
        if given.x[held[k]] != 0 and not (kept and held[kept - 1] == held[k]):
            held[kept], kept = held[k], kept + 1
    return kept


@kernel
def _at(given: Arguments, head: int, i: int) -> int:
    return int(given.lines[head] * given.weights.size + i)


@kernel
def _fetch_offsets(given: Arguments, host: Any, rounds: float, i: int) -> int:
    """An offset is held to the labels' range, since the stage has learned nothing beyond it."""
    for head in range(given.lines.size):
        offset = 0.0
        if given.offsets.size and given.lines[head] >= 0:
            offset = given.offsets[_at(given, head, i)]
            if not abs(offset) < math.inf:
                return NOT_FINITE
            if rounds and AMOUNTS <= given.kind <= LINKED:
                offset = min(max(offset, host.low), host.high)
        given.x[head] = offset
    return 0


@kernel
def _run_head(given: Arguments, head: int, i: int, offset: float, mode: int) -> int:
    round, weight = given.round, given.weights[i]
    round[LABEL] = given.labels[_at(given, head, i)] if weight > 0 else 0.0
    round[WEIGHT], round[OFFSET] = weight, offset
    status = call_loop(given.loop, head, mode) % (1 << BITS)
    return NEEDS_ROOM if status == BAD_INDEX else status


@kernel
def _run_heads(given: Arguments, i: int, rehearses: bool) -> int:
    """Several heads all rehearse the row first, so that all learn it or none."""
    heads, own = given.lines.size, given.own
    mode = REHEARSE if heads > 1 or rehearses else CAREFUL
    for head in range(heads):
        if given.lines[head] >= 0:
            status = _run_head(given, head, i, given.x[head], mode)
            if status:
                return status
            own[head] = given.round[SCORE]
            given.scores[_at(given, head, i)] = own[head] + given.x[head]
    if given.kind == SHARED_OUT:
        _weigh_rivals(given, i)
    for head in range(heads if heads > 1 and given.weights[i] > 0 and not rehearses else 0):
        is_shifted = given.kind == SHARED_OUT
        offset = given.scores[_at(given, head, i)] - own[head] if is_shifted else given.x[head]
        _run_head(given, head, i, offset, BOLD)
    return 0


@kernel
def _weigh_rivals(given: Arguments, i: int) -> None:
    """Make each score its class's log-odds under the softmax of them all.

    Each head then takes the softmax's own gradient, and the scores' sigmoids sum to 1.
    """
    first, last, heads = given.first_rival, given.last_rival, given.lines.size
    if last - first < 2:
        return
    leader, second = first, -math.inf
    for head in range(first + 1, last):
        score, top = given.scores[_at(given, head, i)], given.scores[_at(given, leader, i)]
        leader, second = (head, top) if score > top else (leader, max(second, score))
    top, shares, others = given.scores[_at(given, leader, i)], given.slopes, 0.0
    for head in range(heads):
        shares[head] = 0.0
        if first <= head < last and head != leader:
            shares[head] = math.exp(given.scores[_at(given, head, i)] - second)
            others += shares[head]
    lead = math.exp(second - top)
    for head in range(heads):
        if given.lines[head] >= 0:
            given.scores[_at(given, head, i)] -= (
                second + math.log(others)
                if head == leader
                else top + math.log1p(lead * (others - shares[head]))
            )


@kernel
def _fill_gradients(given: Arguments, loss: Any, i: int) -> int:
    """Gives the head of the row's class. The head that new ones are copied from counts for none."""
    own_head, weight = 0, given.weights[i]
    for head in range(given.lines.size):
        s, y = given.scores[_at(given, head, i)], given.labels[_at(given, head, i)]
        slope, curvature = weight * loss.derivative(s, y), weight * loss.curvature(s, y)
        if head < given.first_rival or not (curvature >= 0 and slope == slope):
            slope = curvature = 0.0
        given.slopes[head] = min(max(slope, -_LARGEST), _LARGEST)
        given.curvatures[head] = min(curvature, _LARGEST)
        own_head = head if y > 0 else own_head
    return own_head


@kernel
def _widen_range(given: Arguments, host: Any, rounds: float, loss: Any, y: float) -> None:
    if AMOUNTS <= given.kind <= LINKED and not (rounds and host.lowest <= y <= host.highest):
        score = score_for(loss, y) if given.kind == LINKED else y
        if not rounds or y < host.lowest:
            host.lowest, host.low = y, score
        if not rounds or y > host.highest:
            host.highest, host.high = y, score
