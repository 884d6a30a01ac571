"""The rows of the two compositions that weigh a mix's members. Nothing here learns a weight.

Arrays are flat. `said` is members × heads × rows and `labels` heads × rows. For each row the stack
and the experts have a line for each head, which they score, and then the lines that they learn, so
that no head's score has seen the row's label.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from omdkit.engine.losses import fill_losses, score_for
from omdkit.engine.matrix import NO_ENTRIES
from omdkit.engine.native.calls import unpack
from omdkit.engine.native.loader import bind_part
from omdkit.protocols.state import Array, kernel

ROUNDS, LOWEST, HIGHEST, BAND_LOW, BAND_HIGH = range(5)
"""The first places in `form`."""
RUN_SUM, RUN_VARIANCE, RUN_SQUARES, CHANCE_SQUARES = range(5, 9)
"""The fallback's ℓ' over the last few rows: its sum, and that sum's variance by chance. Then the
sums over time of the first one's square, and of the second."""
HEDGE, BY_MEMBER = 9, 10
"""The share that a frozen mix gives its fallback. Then come `RECORDS` lines, by member."""
MISSES, ERRORS, DIVISORS, RECORDS = range(4)
"""Recent sums: of errors before clipping, of errors after it, and of what to divide those by."""
REWARDS, CLASSES, AMOUNTS, LINKED = range(4)

FRAME, JUDGE, CONCLUDE = range(3)
"""The phases: before the stack, between it and the experts, and after those."""

KEPT = 0.99
"""The share of the recent errors that outlasts a round."""
WORST = 20.0
"""The most that one row can count against a member, in units of the noise."""
LANES = 64
"""Flat arrays are padded to a multiple, so that every entry meets the same vector instructions."""
_RUN_KEPT = 0.9
_FAR, _MOST = 1e120, 1e290


class MixArguments(NamedTuple):
    loss: Any
    phase: int = 0
    kind: int = 0
    is_curved: int = 0
    is_log_loss: int = 0
    is_multiclass: int = 0
    members: int = 0
    experts: int = 0
    fallback: int = -1
    """The member on which a frozen mix falls back, if it has one."""
    heads: int = 0
    stack_lines: int = 0
    expert_lines: int = 0
    form: Array = NO_ENTRIES
    said: Array = NO_ENTRIES
    labels: Array = NO_ENTRIES
    weights: Array = NO_ENTRIES
    firsts: Array = NO_ENTRIES
    """The row from which each head counts."""
    issued: Array = NO_ENTRIES
    """The rounds that had been learned when each row arrived. NaN if no label is late."""
    noise: Array = NO_ENTRIES
    stack_values: Array = NO_ENTRIES
    stack_offsets: Array = NO_ENTRIES
    stack_labels: Array = NO_ENTRIES
    stack_weights: Array = NO_ENTRIES
    stacked: Array = NO_ENTRIES
    """The stack's scores: rows × heads."""
    tamed: Array = NO_ENTRIES
    """The experts' scores: rows × heads × experts, and padded, as are the next two."""
    targets: Array = NO_ENTRIES
    results: Array = NO_ENTRIES
    expert_values: Array = NO_ENTRIES
    expert_weights: Array = NO_ENTRIES
    expert_scores: Array = NO_ENTRIES
    mixed: Array = NO_ENTRIES
    """The mix's scores: heads × rows."""


@kernel
def mix_rows(arguments: MixArguments) -> int:
    given = unpack(arguments)
    if given.phase == FRAME:
        _frame(given, bind_part(given.loss))
    elif given.phase == JUDGE:
        _judge(given, bind_part(given.loss))
    else:
        _conclude(given)
    return 0


@kernel
def _frame(given: MixArguments, loss: Any) -> None:
    """Fill the stack's rows, and the members' places in `tamed`."""
    rows, size = given.weights.size, given.members
    for i in range(rows):
        for head in range(given.heads):
            _tame(given, i, head)
        if given.weights[i] == 0:
            continue
        # Rows that wait together tend to err together, so a late label is worth less.
        since = given.form[ROUNDS] - given.issued[i] if given.issued.size else 0.0
        waited = since + 1 if since > 0 else 1.0
        weight = given.weights[i] / math.sqrt(waited)
        given.expert_weights[i * given.expert_lines + given.heads] = weight
        given.noise[i] = _noise(given, loss, i)
        if given.fallback >= 0 and given.form[ROUNDS] > 0:
            _follow_runs(given, loss, i)
        _widen_band(given, loss, given.labels[i])
        for head in range(given.heads):
            scored = i * given.stack_lines + head
            learned = scored + given.stack_lines - given.heads
            for k in range(size if learned > scored else 0):
                given.stack_values[learned * size + k] = given.stack_values[scored * size + k]
            given.stack_offsets[learned] = given.stack_offsets[scored]
            given.stack_labels[learned] = given.labels[head * rows + i]
            if i >= given.firsts[head]:
                given.stack_weights[learned] = given.weights[i] / given.noise[i] / waited


@kernel
def _said(given: MixArguments, k: int, head: int, i: int) -> float:
    return float(given.said[np.uint64((k * given.heads + head) * given.weights.size + i)])


@kernel
def _at(given: MixArguments, i: int, head: int, k: int) -> Any:
    """Unsigned, which spares the check for an index from the end."""
    return np.uint64((i * given.heads + head) * given.experts + k)


@kernel
def _line(given: MixArguments, record: int) -> int:
    return BY_MEMBER + record * given.members


@kernel
def _leader(given: MixArguments, i: int, errors: Array) -> int:
    leader, least = 0, math.inf
    for k in range(given.members):
        if errors[k] < least and not math.isnan(_said(given, k, 0, i)):
            leader, least = k, errors[k]
    return leader


@kernel
def _tame(given: MixArguments, i: int, head: int) -> None:
    """Clip the scores to the band, which reaches at least the tamest member whose errors are low.

    A member with no score gets the mean of the others, so that its weight in the stack is idle.
    """
    low, high = max(given.form[BAND_LOW], -_FAR), min(given.form[BAND_HIGH], _FAR)
    total, is_plain = 0.0, True
    for k in range(given.members):
        given.tamed[_at(given, i, head, k)] = score = _said(given, k, head, i)
        total, is_plain = total + score, is_plain & (low <= score) & (score <= high)
    mean = total / given.members if is_plain else _clip(given, i, head)
    line = i * given.stack_lines + head
    given.stack_offsets[line] = mean
    for k in range(given.members):
        gap = given.tamed[_at(given, i, head, k)] - mean
        given.stack_values[np.uint64(line * given.members + k)] = gap


@kernel
def _clip(given: MixArguments, i: int, head: int) -> float:
    """Gives the mean."""
    misses = given.form[_line(given, MISSES) :]
    # In the first rounds any member may lead by luck.
    bar = misses[_leader(given, i, misses)] * (2 + 1000 / (1 + given.form[ROUNDS]))
    top, bottom = -math.inf, math.inf
    for k in range(given.members):
        score = _said(given, k, head, i)
        if misses[k] <= bar and not math.isnan(score):
            top, bottom = max(top, score), min(bottom, score)
    low = max(min(given.form[BAND_LOW], top), -_FAR)
    high = min(max(given.form[BAND_HIGH], bottom), _FAR)
    total = count = 0.0
    for k in range(given.members):
        score = _said(given, k, head, i)
        if not math.isnan(score):
            given.tamed[_at(given, i, head, k)] = tamed = min(max(score, low), high)
            total, count = total + tamed, count + 1
    for k in range(given.members):
        if math.isnan(_said(given, k, head, i)):
            given.tamed[_at(given, i, head, k)] = total / max(count, 1.0)
    return total / max(count, 1.0)


@kernel
def _noise(given: MixArguments, loss: Any, i: int) -> float:
    """The leader's recent Σℓ'²/Σℓ'', by which losses become log-likelihoods in any unit."""
    form, rows, misses = given.form, given.weights.size, given.form[_line(given, MISSES) :]
    errors, divisors = given.form[_line(given, ERRORS) :], given.form[_line(given, DIVISORS) :]
    # All that a first row shows is how far its label is from 0.
    weight, kept = given.weights[i] if form[ROUNDS] > 0 else 0.0, KEPT
    for head in range(given.heads):
        if i < given.firsts[head]:
            continue
        y = given.labels[head * rows + i]
        for k in range(given.members):
            s, said = given.tamed[_at(given, i, head, k)], _said(given, k, head, i)
            error, divisor = _error(given, loss, s, y)
            miss = error if s == said or math.isnan(said) else _error(given, loss, said, y)[0]
            misses[k] = kept * misses[k] + _bounded(weight, miss)
            errors[k] = kept * errors[k] + _bounded(weight, error)
            divisors[k] = kept * divisors[k] + _bounded(weight, divisor)
        kept = 1.0
    if given.is_log_loss:
        return 1.0
    leader = _leader(given, i, errors)
    if divisors[leader] == 0:
        return math.inf
    least = 1e-9 * (form[BAND_HIGH] - form[BAND_LOW]) if given.kind == AMOUNTS else 1e-9
    return float(max(errors[leader] / divisors[leader], least * least, 1 / _MOST))


@kernel
def _follow_runs(given: MixArguments, loss: Any, i: int) -> None:
    """Several heads' errors are added with fixed and unrelated factors, so they do not cancel."""
    form, slope = given.form, 0.0
    for head in range(given.heads):
        s = given.tamed[_at(given, i, head, given.fallback)]
        y = given.labels[head * given.weights.size + i]
        if i >= given.firsts[head] and loss.admits(s, y):
            slope += (head * 0.618 % 1 - 0.5) * loss.derivative(s, y)
    slope = min(max(slope, -_FAR), _FAR)
    kept = form[ROUNDS] / (form[ROUNDS] + 2)
    form[RUN_SUM] = _RUN_KEPT * form[RUN_SUM] + slope
    form[RUN_VARIANCE] = _RUN_KEPT * _RUN_KEPT * form[RUN_VARIANCE] + slope * slope
    form[RUN_SQUARES] = kept * form[RUN_SQUARES] + form[RUN_SUM] * form[RUN_SUM]
    form[CHANCE_SQUARES] = kept * form[CHANCE_SQUARES] + form[RUN_VARIANCE]


@kernel
def _error(given: MixArguments, loss: Any, s: float, y: float) -> tuple[float, float]:
    if given.is_log_loss:  # whose noise is known, so that a rough error will do
        return max(2 - y * s, 0.0), 1.0
    if given.is_curved:
        slope = loss.derivative(s, y)
        return slope * slope, loss.curvature(s, y)
    return abs(loss.value(s, y)) if loss.admits(s, y) else 0.0, 1.0


@kernel
def _bounded(weight: float, amount: float) -> float:
    return min(weight * (amount if amount < _MOST else _MOST), _MOST)


@kernel
def _widen_band(given: MixArguments, loss: Any, label: float) -> None:
    """For amounts, the labels' range and as much again on each side. For classes, odds of e·t."""
    form, y = given.form, min(max(label, -_FAR), _FAR)
    form[ROUNDS] += 1
    if given.kind == CLASSES:
        form[BAND_HIGH] = 1 + math.log(form[ROUNDS])
        form[BAND_LOW] = -form[BAND_HIGH]
    elif given.kind == REWARDS:
        form[BAND_LOW], form[BAND_HIGH] = -_FAR, _FAR
    elif form[ROUNDS] == 1 or not form[LOWEST] <= y <= form[HIGHEST]:
        low = y if form[ROUNDS] == 1 else min(form[LOWEST], y)
        high = y if form[ROUNDS] == 1 else max(form[HIGHEST], y)
        form[LOWEST], form[HIGHEST] = low, high
        form[BAND_LOW], form[BAND_HIGH] = 2 * low - high, 2 * high - low
        if given.kind == LINKED:
            form[BAND_LOW] = score_for(loss, form[BAND_LOW])
            form[BAND_HIGH] = score_for(loss, form[BAND_HIGH])


@kernel
def _judge(given: MixArguments, loss: Any) -> None:
    """Fill the experts' lines. The one that they learn has how far each is behind, negated."""
    rows, values = given.weights.size, given.expert_values
    for j in range(given.stacked.size):
        given.tamed[j * given.experts + given.members] = given.stacked[j]
    _fill_scored_lines(given)
    if given.expert_lines == given.heads:
        return
    is_shared_out = given.is_log_loss != 0 and given.is_multiclass != 0
    for i in range(rows):
        for head in range(given.heads):
            y = 1.0 if is_shared_out else given.labels[head * rows + i]
            for k in range(given.experts):
                given.targets[_at(given, i, head, k)] = y
    fill_losses(loss, given.tamed, given.targets, given.results)
    if is_shared_out:
        _fill_chances_from_losses(given.results, given.targets)
    for i in range(rows):
        if given.weights[i] == 0:
            continue
        line, least = values[(i * given.expert_lines + given.heads) * given.experts :], math.inf
        for k in range(given.experts):
            is_there = k >= given.members or not math.isnan(_said(given, k, 0, i))
            line[k] = _row_loss(given, i, k, is_shared_out) if is_there else math.inf
            least = min(least, line[k])
        rate = 1 / given.noise[i]
        for k in range(given.experts):
            excess = (line[k] - least) * rate
            line[k] = -excess if excess < WORST else -WORST


@kernel
def _conclude(given: MixArguments) -> None:
    rows = given.weights.size
    for i in range(rows):
        for head in range(given.heads):
            line = i * given.expert_lines + head
            score = given.expert_scores[line]
            if given.form[HEDGE] > 0:
                fallback = given.expert_values[line * given.experts + given.fallback]
                score += given.form[HEDGE] * (fallback - score)
            if given.is_log_loss:
                chance = min(max(score, 5e-324), 1 - 2.0**-53)
                side = -1.0 if given.stack_offsets[i * given.stack_lines + head] > 0 else 1.0
                score = side * math.log(chance / (1 - chance))
            given.mixed[head * rows + i] = score


@kernel
def _fill_scored_lines(given: MixArguments) -> None:
    """Under a log loss chances are averaged, not scores, so that no confident member costs much.

    They are those of the rarer outcome, which keep their digits.
    """
    if given.is_log_loss:
        for i in range(given.weights.size):
            for head in range(given.heads):
                side = -1.0 if given.stack_offsets[i * given.stack_lines + head] > 0 else 1.0
                for k in range(given.experts):
                    given.targets[_at(given, i, head, k)] = side
        _fill_chances(given.tamed, given.targets, given.results)
    source = given.results if given.is_log_loss else given.tamed
    width = given.heads * given.experts
    for i in range(given.weights.size):
        line, own = (
            given.expert_values[i * given.expert_lines * given.experts :],
            source[i * width :],
        )
        for k in range(width):
            line[k] = own[k]


@kernel(fast=True)
def _fill_chances(scores: Array, sides: Array, chances: Array) -> None:
    for j in range(scores.size):
        chances[j] = 1 / (1 + math.exp(min(-sides[j] * scores[j], 700.0)))


@kernel(fast=True)
def _fill_chances_from_losses(losses: Array, chances: Array) -> None:
    for j in range(losses.size):
        chances[j] = math.exp(-losses[j])


@kernel
def _row_loss(given: MixArguments, i: int, k: int, is_shared_out: bool) -> float:
    """For probabilities of several classes, the log loss of the true one. Else the heads' sum."""
    total = chances = 0.0
    for head in range(given.heads):
        if i >= given.firsts[head]:
            at = _at(given, i, head, k)
            chances += given.targets[at]
            if not is_shared_out or given.labels[head * given.weights.size + i] > 0:
                total += given.results[at]
    return total + math.log(max(chances, 1 / _MOST)) if is_shared_out else total
