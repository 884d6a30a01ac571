"""w = ∇f*(θ) for f = scale·g + η·t·F, with any regularizer and any penalty."""

from functools import partial

import numpy as np

from omdkit.protocols.parts import Penalty, Regularizer
from omdkit.protocols.solver import solve
from omdkit.protocols.state import Array, Round, State
from omdkit.protocols.traits import Trait

CLOSED_FORMS = frozenset((Trait.TAKES_THRESHOLD, Trait.TAKES_ELASTIC_NET, Trait.TAKES_PENALTY))


def has_closed_form(reg: Regularizer, penalty: Penalty | None) -> bool:
    """Whether the regularizer's own `play`, and so its kernels, are right with this penalty."""
    if penalty is None:
        return True
    enough = CLOSED_FORMS.intersection(penalty.needs) | {Trait.TAKES_PENALTY}
    return not enough.isdisjoint(reg.provides)


def play(reg: Regularizer, theta: Array, state: State, round: Round) -> Array:
    if not round.penalized or has_closed_form(reg, round.penalty):
        return np.asarray(reg.play(theta, state, round))
    if round.scale == np.inf or not theta.size:
        return np.asarray(reg.mirror(0 * theta, state))

    def mirror(flat: Array) -> Array:
        return np.ravel(reg.mirror(flat.reshape(theta.shape) / round.scale, state))

    reach = np.square(np.ravel(reg.axis_norms(state))) / (reg.sigma(state) * round.scale)
    w = solve(mirror, reach, partial(Round.shrink, round), theta.ravel(), state.theta.ravel())
    return reg.domain.project(w.reshape(theta.shape))
