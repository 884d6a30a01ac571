"""Algorithm 1 in NumPy, over each part's maths. The compiled engine is held against this."""

import math
from weakref import WeakKeyDictionary

import numpy as np

from omdkit.engine.assembly import Assembly
from omdkit.engine.interfaces import Interface, RoundRecord
from omdkit.engine.memory import Checkpoint, Memory
from omdkit.engine.rows import RowBuffer
from omdkit.engine.status import DONE, NOT_FINITE
from omdkit.protocols import Regularizer
from omdkit.protocols.composite import play
from omdkit.protocols.state import Array, Round, State


def _measure_row(reg: Regularizer, state: State, round: Round) -> None:
    dual_norm = reg.dual_norm(state.row, state)
    round.norm = dual_norm * dual_norm / reg.sigma(state)
    round.norm_bound = reg.norm_bound(state)


def begin_round(parts: Assembly, memory: Memory, x: Array) -> tuple[Round, Array]:
    """Choose w_t = ∇f_t*(θ_t) and score x with it. Changes nothing."""
    reg, state, round = parts.reg, memory.state("reg", x.size), parts.new_round()
    state.row = x
    round.t, round.width = memory.rounds + 1.0, x.size
    _measure_row(reg, state, round)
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


class ReferenceRegularizer(Interface):
    """`RegularizerCalls` by the maths. Its state is the whole memory."""

    entries = ("look", "commit")

    def __init__(self, part: Regularizer) -> None:
        super().__init__(part)
        self._played: WeakKeyDictionary[Memory, Array] = WeakKeyDictionary()

    def look(self, memory: Memory, row: RowBuffer, round: RoundRecord) -> int:
        x, state = np.zeros(round.width), memory.state("reg", round.width)
        x[slice(row.size) if row.is_dense else row.slots[: row.size]] = row.values[: row.size]
        state.row = x
        _measure_row(self.part, state, round)
        if round.wants_score:
            self._played[memory] = w = play(self.part, state.theta, state, round)
            round.score = float(w @ x)
        return DONE

    def commit(self, memory: Memory, row: RowBuffer, round: Round) -> int:
        """θ_{t+1} = θ_t + z_t. The maths has no bound on what it may overflow, so it is checked."""
        state, before = memory.state("reg", round.width), Checkpoint(memory, slice(round.width))
        z = round.c * state.row
        try:
            self.part.update(state, z, self._played.pop(memory), round)
            state.theta += z
            if before.still_finite():
                return DONE
        except ArithmeticError:
            pass
        before.restore()
        return NOT_FINITE
