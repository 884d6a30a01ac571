"""The plan: a model as a list of nodes, and the one call that takes rows through them.

For each row every node scores, and then all learn or none. Members come before their mix, and the
last node is the model. The call stops for whatever only Python can do.
"""

import math
from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from omdkit.engine.averages import Averages, add_row, sampling_weight
from omdkit.engine.bits import prefetch
from omdkit.engine.example import Example, Floats, as_issued, label_of
from omdkit.engine.gate import (
    IS_SPOILT,
    LEAST_SCORE,
    MOST_SCORE,
    UNBOUNDED,
    GateNode,
    clip_label,
    forget_rounds,
    note_label,
)
from omdkit.engine.interfaces import RowMaker
from omdkit.engine.interval import IntervalNode, learn_interval, score_interval
from omdkit.engine.loop import Loop, commit_heads, fetch_lines, score_head, step_head
from omdkit.engine.matrix import NO_ENTRIES, NO_POINTERS
from omdkit.engine.memory import LINE
from omdkit.engine.mixer import MixerNode, learn_mixer, score_mixer
from omdkit.engine.native.loader import Routine
from omdkit.engine.records import Record
from omdkit.engine.rows import MatrixInput, load_row
from omdkit.engine.stage import IS_STALE, Stage, learn_stage, score_stage
from omdkit.engine.status import (
    BAD_TARGET,
    DONE,
    EXTREME,
    NEEDS_ROOM,
    NEEDS_UPKEEP,
    NO_SCORE_BELOW,
    SET_ASIDE,
)
from omdkit.protocols.state import Array, kernel


class Node(Record):
    """A composition, which has a `loop` and perhaps a `stage` before it; or a mix."""

    scores: Floats
    """One for each head, with any offset, and for a late row as they were on its arrival."""
    input: MatrixInput | None = None
    loop: Loop | None = None
    stage: Stage | None = None
    averages: Averages | None = None
    """Of the rows that its loop has learned."""
    mixers: list[MixerNode] = []
    """The first gives the scores. A second one learns the weights for the frozen model."""
    below: Floats | None = None
    """The scores of the member that it learns above."""
    note: int = -1
    """The place of its score in a ticket's notes, if it is a member."""
    refusal: int = DONE
    """If not DONE, it fails with this status and does not see the row."""
    status: int = DONE

    def bind(self, heads: Sequence[Hashable]) -> None:
        self.scores.values = np.full(len(heads), math.nan)
        if self.refusal == SET_ASIDE:
            return
        if self.loop:
            self.loop.bind(heads)
        if self.loop and self.averages:
            self.averages.reserve(self.loop.first.capacity)
        if self.stage and self.input:
            self.stage.bind(len(heads), self.input.columns)
        for mixer in self.mixers:
            mixer.bind(len(heads))


class Plan(Record):
    nodes: list[Node]
    example: Example
    gate: GateNode | None = None
    intervals: list[IntervalNode] = []
    """The model's, and perhaps that of its second mixer, for the frozen model."""
    encoder: RowMaker | None = None
    inputs: list[MatrixInput] = []
    labels: Array = NO_ENTRIES
    """As `Example` has them. Without any, the rows are only scored."""
    weights: Array = NO_ENTRIES
    """Without any, each is 1."""
    scores: Array = NO_ENTRIES
    """A line for each head."""
    ends: Array = NO_ENTRIES
    """Two for each row's interval, if they are wanted."""
    rows: int = 0
    tickets: NDArray[np.int64] = NO_POINTERS
    is_late: NDArray[np.bool_] = np.empty(0, np.bool_)
    note_count: int = 0
    row: int = 0
    """The next row to be taken."""
    stop: int = 0
    allows_extreme: bool = False
    """Whether to learn a row even if that might overflow. Set while there is a checkpoint."""
    rounds: int = 0
    needs_upkeep: bool = False
    failed_in_update: bool = False
    """Whether a node failed in the middle of learning the last row."""


@Routine
@kernel
def run_plan(plan: Plan) -> int:
    """Test, then train, on each row from `row` up to `stop`, or until one has a status."""
    while plan.row < plan.stop:
        status = _score(plan, plan.row)
        if status:
            return status
        if plan.example.weight > 0:
            if plan.example.is_extreme and not plan.allows_extreme:
                return EXTREME
            _learn(plan, plan.row)
        plan.row += 1
        if plan.needs_upkeep:
            return NEEDS_UPKEEP
    return DONE


@kernel
def _score(plan: Plan, i: int) -> int:
    example, gate, encoder = plan.example, plan.gate, plan.encoder
    at = np.uint64(i)
    example.row = i
    status = encoder.load() if encoder else DONE
    for given in plan.inputs:
        status = status or load_row(given, 0 if encoder else i)
    if status:
        return status
    label = weight = 0.0
    if plan.labels.size:
        label = plan.labels[at]
        weight = plan.weights[at] if plan.weights.size else 1.0
    if not (abs(label) < math.inf and 0 <= weight < math.inf):
        return BAD_TARGET
    # After a fresh start the last row comes again, and has had its score.
    is_repeat = gate.state[IS_SPOILT] != 0 if gate else False
    if gate and weight > 0 and not is_repeat:
        label, weight = clip_label(gate, label, weight)
    example.label, example.weight = label, weight
    example.is_extreme = False
    example.first_note = -1
    if plan.tickets.size and not is_repeat:
        example.first_note = int(plan.tickets[at]) * plan.note_count
        example.is_late = bool(plan.is_late[at])

    for node in plan.nodes:
        node.status = node.refusal or _score_node(node, example, 0 if encoder else i + 1)
        if node.status == NEEDS_ROOM:
            return NEEDS_ROOM
        if node.note >= 0:
            _report_to_mix(node, example)

    model = plan.nodes[len(plan.nodes) - 1]
    if model.status or is_repeat:
        return model.status
    for head in range(example.heads):
        score = model.scores.values[head]
        if gate:
            score = min(max(score, gate.state[LEAST_SCORE]), gate.state[MOST_SCORE])
        plan.scores[np.uint64(head * plan.rows + i)] = score
    if len(plan.intervals):
        _score_intervals(plan, model, i)
    return DONE


@kernel
def _score_intervals(plan: Plan, model: Node, i: int) -> None:
    example, gate = plan.example, plan.gate
    least, most = -UNBOUNDED, UNBOUNDED
    if gate:
        least, most = gate.state[LEAST_SCORE], gate.state[MOST_SCORE]
    needs_all = example.weight > 0 or example.first_note >= 0
    count = len(plan.intervals) if needs_all else 1
    for k in range(count):
        score = model.mixers[k].scores[0] if k else model.scores.values[0]
        score_interval(plan.intervals[k], example, min(max(score, least), most), least, most)
    if plan.ends.size:
        plan.ends[2 * i], plan.ends[2 * i + 1] = plan.intervals[0].low, plan.intervals[0].high


@kernel
def _score_node(node: Node, example: Example, coming: int) -> int:
    """`coming` is the furthest row whose lines can be fetched ahead."""
    below, loop, stage, given = node.below, node.loop, node.stage, node.input
    if below and math.isnan(below.values[0]):
        return NO_SCORE_BELOW
    if stage:
        return score_stage(stage, example, below, node.scores.values)
    if loop and given:
        if loop.is_large and coming + 1 < given.indptr.size:
            _fetch_row(loop, given, coming)
        return _score_composition(loop, example, below, node.scores.values)
    return _score_mix(node, example)


@kernel
def _score_composition(loop: Loop, example: Example, below: Floats | None, scores: Array) -> int:
    # Updates go the other way, so each pass starts with the heads that are still in the cache.
    for k in range(example.heads - 1, -1, -1):
        head = loop.heads[k]
        offset = below.values[k] if below else 0.0
        fetch_lines(loop, k - 1)
        status = score_head(loop, head, example.weight)
        if status:
            return status
        scores[k] = head.round.score + offset
        if example.weight > 0:
            status = step_head(loop, head, label_of(example, k), offset)
            if status == EXTREME:
                example.is_extreme = True
            elif status:
                return status
    return DONE


@kernel
def _fetch_row(loop: Loop, given: MatrixInput, i: int) -> None:
    table, shared = loop.heads[len(loop.heads) - 1].table, loop.shared
    for k in range(np.uint64(given.indptr[i]), np.uint64(given.indptr[i + 1])):
        slot = int(np.int64(given.indices[k])) + loop.row.intercept
        prefetch(table, slot * loop.columns)
        if shared.size:
            prefetch(shared, slot * loop.shared_columns)
            prefetch(shared, slot * loop.shared_columns + LINE)


@kernel
def _score_mix(node: Node, example: Example) -> int:
    """It fails only if every member does. Mixers after the first only note and learn."""
    first, has_score = node.mixers[0], False
    for member in first.members:
        has_score |= not math.isnan(member.values[0])
    if not has_score:
        return NO_SCORE_BELOW
    needs_all = example.weight > 0 or example.first_note >= 0
    count = len(node.mixers) if needs_all else 1
    for k in range(count):
        score_mixer(node.mixers[k], example)
    for head in range(example.heads):
        node.scores.values[head] = first.scores[head]
    return DONE


@kernel
def _report_to_mix(node: Node, example: Example) -> None:
    scores = node.scores.values
    for head in range(example.heads):
        score = math.nan if node.status else scores[head]
        scores[head] = as_issued(example, head, node.note, score)


@kernel
def _learn(plan: Plan, i: int) -> None:
    example, gate = plan.example, plan.gate
    sample_weight = sampling_weight(plan.rounds)
    for node in plan.nodes:
        averages, loop = node.averages, node.loop
        if sample_weight and averages and loop and not node.status:
            add_row(averages, loop.row, sample_weight)
        if not node.status:
            node.status = _learn_node(node, example)
            if node.status:
                plan.failed_in_update = True
        stage = node.stage
        if node.status != SET_ASIDE and (node.status or (stage and stage.host[IS_STALE] != 0)):
            plan.needs_upkeep = True
    if gate and gate.state[IS_SPOILT]:
        forget_rounds(gate.state, 1.0)
        return
    if plan.encoder:
        plan.encoder.keep()
    for interval in plan.intervals:
        learn_interval(interval, plan.labels[i], plan.rounds == 0)
    plan.rounds += 1
    if gate:
        note_label(gate, plan.labels[i])
        if gate.state[IS_SPOILT]:
            gate.spoiling_row = i
            plan.needs_upkeep = True


@kernel
def _learn_node(node: Node, example: Example) -> int:
    loop, stage = node.loop, node.stage
    if stage:
        return learn_stage(stage, example, bool(node.below))
    if loop:
        return commit_heads(loop)
    for mixer in node.mixers:
        learn_mixer(mixer, example)
    return DONE
