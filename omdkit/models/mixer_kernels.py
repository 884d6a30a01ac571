"""The rows of the two compositions that weigh a mix's members. Nothing here learns a weight.

Arrays are flat. `said` is members × heads × rows and `labels` heads × rows. For each row the stack
and the experts have a line for each head, which they score, and then the lines that they learn, so
that no head's score has seen the row's label.
"""

import math
from typing import Any, NamedTuple

from omdkit.engine.matrix import NO_ENTRIES
from omdkit.engine.native.calls import unpack
from omdkit.engine.native.loader import bind_part
from omdkit.protocols.state import Array, kernel

ROUNDS, LOWEST, HIGHEST, BAND_LOW, BAND_HIGH, BY_MEMBER = range(6)
"""The places in `form`. Each member's recent errors follow, and then what to divide each by."""
REWARDS, CLASSES, AMOUNTS, LINKED = range(4)

KEPT = 0.99
"""The share of the recent errors that outlasts a round."""
WORST = 20.0
"""The most that one row can count against a member, in units of the noise."""
_FAR, _MOST = 1e120, 1e290


class MixArguments(NamedTuple):
    loss: Any
    kind: int = 0
    is_curved: int = 0
    is_log_loss: int = 0
    is_multiclass: int = 0
    members: int = 0
    experts: int = 0
    heads: int = 0
    stack_lines: int = 0
    expert_lines: int = 0
    form: Array = NO_ENTRIES
    said: Array = NO_ENTRIES
    labels: Array = NO_ENTRIES
    weights: Array = NO_ENTRIES
    firsts: Array = NO_ENTRIES
    """The row from which each head counts."""
    noise: Array = NO_ENTRIES
    stack_values: Array = NO_ENTRIES
    stack_offsets: Array = NO_ENTRIES
    stack_labels: Array = NO_ENTRIES
    stack_weights: Array = NO_ENTRIES
    expert_values: Array = NO_ENTRIES


@kernel
def frame_rows(arguments: MixArguments) -> int:
    """Fill the stack's rows, and the members' columns in the lines that the experts score."""
    given = unpack(arguments)
    loss, rows, size = bind_part(given.loss), given.weights.size, given.members
    for i in range(rows):
        bar = 2 * given.form[BY_MEMBER + _leader(given, i)]
        for head in range(given.heads):
            _tame(given, i, head, bar)
        if given.weights[i] == 0:
            continue
        given.noise[i] = _noise(given, loss, i)
        _widen_band(given, loss, given.labels[i])
        for head in range(given.heads):
            scored = i * given.stack_lines + head
            learned = scored + given.stack_lines - given.heads
            for k in range(size):
                given.stack_values[learned * size + k] = given.stack_values[scored * size + k]
            given.stack_offsets[learned] = given.stack_offsets[scored]
            given.stack_labels[learned] = given.labels[head * rows + i]
            if i >= given.firsts[head]:
                given.stack_weights[learned] = given.weights[i] / given.noise[i]
    return 0


@kernel
def _has_score(given: MixArguments, k: int, i: int) -> bool:
    return not math.isnan(given.said[k * given.heads * given.weights.size + i])


@kernel
def _leader(given: MixArguments, i: int) -> int:
    leader, least = 0, math.inf
    for k in range(given.members):
        if given.form[BY_MEMBER + k] < least and _has_score(given, k, i):
            leader, least = k, given.form[BY_MEMBER + k]
    return leader


@kernel
def _tame(given: MixArguments, i: int, head: int, bar: float) -> None:
    """Clip the scores to the band, which reaches at least the tamest member whose errors are low.

    A member with no score gets the mean of the others, so that its weight in the stack is idle.
    """
    first, step = head * given.weights.size + i, given.heads * given.weights.size
    top, bottom = -math.inf, math.inf
    for k in range(given.members):
        score = given.said[first + k * step]
        if given.form[BY_MEMBER + k] <= bar and not math.isnan(score):
            top, bottom = max(top, score), min(bottom, score)
    low = max(min(given.form[BAND_LOW], top), -_FAR)
    high = min(max(given.form[BAND_HIGH], bottom), _FAR)
    line, total, count = (i * given.expert_lines + head) * given.experts, 0.0, 0.0
    for k in range(given.members):
        score = given.said[first + k * step]
        if not math.isnan(score):
            given.expert_values[line + k] = min(max(score, low), high)
            total, count = total + given.expert_values[line + k], count + 1
    at = i * given.stack_lines + head
    given.stack_offsets[at] = mean = total / max(count, 1.0)
    for k in range(given.members):
        if math.isnan(given.said[first + k * step]):
            given.expert_values[line + k] = mean
        given.stack_values[at * given.members + k] = given.expert_values[line + k] - mean


@kernel
def _noise(given: MixArguments, loss: Any, i: int) -> float:
    """The leader's recent Σℓ'²/Σℓ'', by which losses become log-likelihoods in any unit."""
    form, rows, size = given.form, given.weights.size, given.members
    # All that a first row shows is how far its label is from 0.
    weight = given.weights[i] if form[ROUNDS] > 0 else 0.0
    for k in range(size):
        errors = divisor = 0.0
        for head in range(given.heads):
            if i < given.firsts[head]:
                continue
            s = given.expert_values[(i * given.expert_lines + head) * given.experts + k]
            y = given.labels[head * rows + i]
            if given.is_curved:
                slope = loss.derivative(s, y)
                errors += slope * slope
                divisor += 1.0 if given.is_log_loss else loss.curvature(s, y)
            else:
                errors += abs(loss.value(s, y)) if loss.admits(s, y) else 0.0
                divisor += 1.0
        form[BY_MEMBER + k] = KEPT * form[BY_MEMBER + k] + _bounded(weight, errors)
        form[BY_MEMBER + size + k] = KEPT * form[BY_MEMBER + size + k] + _bounded(weight, divisor)
    at = BY_MEMBER + _leader(given, i)
    if given.is_log_loss:
        return 1.0
    if form[at + size] == 0:
        return math.inf
    least = 1e-9 * (form[BAND_HIGH] - form[BAND_LOW]) if given.kind == AMOUNTS else 1e-9
    return float(max(form[at] / form[at + size], least * least, 1 / _MOST))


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
            form[BAND_LOW] = _score_for(loss, form[BAND_LOW])
            form[BAND_HIGH] = _score_for(loss, form[BAND_HIGH])


@kernel
def _score_for(loss: Any, y: float) -> float:
    """Where the loss for this label is least."""
    low, high = -40.0, 700.0
    for _ in range(40):
        middle = 0.5 * (low + high)
        low, high = (low, middle) if loss.derivative(middle, y) > 0 else (middle, high)
    return low


@kernel
def judge_rows(arguments: MixArguments) -> int:
    """Fill the line that the experts learn: how far each one's loss is above the least, negated."""
    given = unpack(arguments)
    loss, values = bind_part(given.loss), given.expert_values
    for i in range(given.weights.size):
        if given.weights[i] == 0:
            continue
        line, least = (i * given.expert_lines + given.heads) * given.experts, math.inf
        for k in range(given.experts):
            is_there = k >= given.members or _has_score(given, k, i)
            values[line + k] = _row_loss(given, loss, i, k) if is_there else math.inf
            least = min(least, values[line + k])
        for k in range(given.experts):
            excess = (values[line + k] - least) / given.noise[i]
            values[line + k] = -excess if excess < WORST else -WORST
    return 0


@kernel
def _row_loss(given: MixArguments, loss: Any, i: int, k: int) -> float:
    """For probabilities of several classes, the log loss of the true one. Else the heads' sum."""
    is_shared_out = given.is_log_loss != 0 and given.is_multiclass != 0
    total = chances = 0.0
    for head in range(given.heads):
        if i < given.firsts[head]:
            continue
        s = given.expert_values[(i * given.expert_lines + head) * given.experts + k]
        y = given.labels[head * given.weights.size + i]
        if is_shared_out:
            own = loss.value(s, 1.0)
            total, chances = total + (own if y > 0 else 0.0), chances + math.exp(-own)
        else:
            total += loss.value(s, y) if loss.admits(s, y) else math.inf
    return total + math.log(max(chances, 1 / _MOST)) if is_shared_out else total
