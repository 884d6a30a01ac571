"""Algorithm 1 in NumPy, over each part's maths. The compiled engine is held against this."""

import math

import numpy as np

from omdkit.engine.assembly import Assembly
from omdkit.engine.matrix import Job, Mode, Status
from omdkit.engine.memory import Checkpoint, Layout, Memory
from omdkit.protocols.composite import play
from omdkit.protocols.state import Array, Round


def begin_round(parts: Assembly, memory: Memory, x: Array) -> tuple[Round, Array]:
    """Choose w_t = ∇f_t*(θ_t) and score x with it. Changes nothing."""
    reg, state, round = parts.reg, memory.state("reg", x.size), parts.new_round()
    state.row = x
    round.t, round.width = memory.rounds + 1.0, x.size
    dual_norm = reg.dual_norm(x, state)
    round.norm = dual_norm * dual_norm / reg.sigma(state)
    round.norm_bound = reg.norm_bound(state)
    scale = parts.schedule.scale(memory.state("schedule"), round)
    round.scale = (scale or math.inf) if scale < math.inf else math.nan
    w = play(reg, state.theta, state, round)
    round.score, round.chi = float(w @ x), round.norm / round.scale
    return round, w


def choose_input(parts: Assembly, memory: Memory, round: Round, y: float, weight: float) -> None:
    """Ask the rule for c and h. Changes nothing but the round's record."""
    round.label, round.weight = y, weight
    c, h = parts.rule.step(memory.state("rule"), round)
    round.c, round.h, round.slope = weight * c, weight * h, -weight * c / round.eta


def end_round(parts: Assembly, memory: Memory, round: Round, x: Array, w: Array) -> None:
    """θ_{t+1} = θ_t + z_t, and each part moves on."""
    state, z = memory.state("reg", x.size), round.c * x
    parts.reg.update(state, z, w, round)
    state.theta += z
    parts.rule.update(memory.state("rule"), round)
    parts.schedule.update(memory.state("schedule"), round)
    memory.set_counts(memory.rounds + 1, x.size)


class ReferenceEngine:
    name = "reference"
    is_native = False

    def __init__(self, parts: Assembly) -> None:
        self.parts = parts
        self.layout = Layout(parts.fields(None), parts.intercept)

    def run(
        self, memory: Memory, job: Job, start: int, stop: int, mode: Mode = Mode.CAREFUL
    ) -> tuple[int, Status]:
        """Test, then train, on each row in turn. Gives the row that it stopped at, and why."""
        with np.errstate(all="ignore"):
            for i in range(start, stop):
                try:
                    status = self._round(memory, job, i)
                except ArithmeticError:  # Python's floats raise where NumPy's give infinity
                    status = Status.NOT_FINITE
                if status:
                    return i, status
        return stop, Status.DONE

    def _round(self, memory: Memory, job: Job, i: int) -> Status:
        parts, matrix = self.parts, job.matrix
        columns, values = matrix.row(i)
        y = float(job.labels[i]) if job.labels.size else 0.0
        weight = float(job.weights[i]) if job.weights.size else float(job.labels.size > 0)
        width = max(int(columns.max(initial=-1)) + 1, matrix.min_width)
        if width > matrix.columns:
            return Status.BAD_INDEX
        if not matrix.distinct and (np.diff(columns) <= 0).any():
            return Status.UNSORTED
        if not (math.isfinite(y) and 0 <= weight < math.inf):
            return Status.BAD_TARGET
        x = np.zeros(max(memory.width, width + parts.intercept))
        if parts.fixed_width and (x.size > memory.width > 0 or not x.size):
            return Status.NEW_FEATURE
        x[: parts.intercept] = 1.0
        x[columns + parts.intercept] = values
        if not np.isfinite(values).all():
            return Status.NOT_FINITE

        round, w = begin_round(parts, memory, x)
        if not math.isfinite(round.score):
            return Status.NOT_FINITE
        job.scores[i] = own_score = round.score
        if weight == 0:
            return Status.DONE
        if job.offsets.size:
            round.offset = float(job.offsets[i])
            round.score += round.offset
        if not parts.rule.loss.admits(round.score, y):
            return Status.OUTSIDE_LOSS
        choose_input(parts, memory, round, y, weight)
        round.score = own_score
        if not (math.isfinite(round.c) and math.isfinite(round.h)):
            return Status.NOT_CONVEX if round.h < 0 else Status.NOT_FINITE

        before, sound = Checkpoint(memory, slice(x.size)), False
        try:
            end_round(parts, memory, round, x, w)
            sound = before.still_finite()
        finally:  # an interrupt is the journal's business, and this is for overflow
            if not sound:
                before.restore()
        return Status.DONE if sound else Status.NOT_FINITE
