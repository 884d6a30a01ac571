"""One check for each trait that a regularizer can declare."""

from functools import partial
from itertools import pairwise
from typing import Any

import attrs
import numpy as np

from omdkit import penalties, rules, schedules
from omdkit.checks.hosts import host, stream
from omdkit.checks.kit import Check, at_most, close, require
from omdkit.checks.regularizers import scenes
from omdkit.engine.assembly import blank_round
from omdkit.engine.reference import begin_round
from omdkit.models.model import Model, linear_of
from omdkit.protocols import Regularizer
from omdkit.protocols.composite import play
from omdkit.protocols.state import copy_state
from omdkit.protocols.traits import Trait


def _fixed(reg: Regularizer) -> None:
    for before, after in pairwise(scenes(reg)):
        for w in before.points():
            old, new = before.g(w), after.g(w)
            require(
                close(old, new), "g stays as it was", t=after.round.t, w=w, before=old, after=new
            )


def _growing(reg: Regularizer, rule: Any = None) -> None:
    for before, after in pairwise(scenes(reg, rule and host(reg, rule))):
        for w in after.points():
            old, new = before.g(w), after.g(w)
            require(at_most(old, new), "g never falls", t=after.round.t, w=w, before=old, after=new)


def _always_growing(reg: Regularizer) -> None:
    _growing(reg)
    if Trait.MATRICES not in reg.needs:
        _growing(reg, rules.Perceptron())  # which keeps few rows


def _nonnegative(reg: Regularizer) -> None:
    for scene in scenes(reg):
        lowest = reg.mirror(0 * scene.live, scene.state)
        require(at_most(0.0, scene.g(lowest)), "g ≥ 0", w=lowest, g=scene.g(lowest))


def _homogeneous(reg: Regularizer) -> None:
    for scene in scenes(reg):
        for w in scene.points():
            once, thrice = scene.g(w), scene.g(3 * w)
            require(close(9 * once, thrice), "g(3w) = 9g(w)", w=w, g=once, g_of_3w=thrice)


def _plays_the_maximiser(penalty: Any, reg: Regularizer, by_solver: bool = False) -> None:
    round = blank_round(penalty)
    round.t, round.scale = 2.0, 1.5
    for scene in scenes(reg):
        for theta in scene.thetas():
            w = (partial(play, reg) if by_solver else reg.play)(theta, scene.state, round)
            nearby = [w + size * step for step in (w, *scene.axes()) for size in (-1e-2, 1e-2)]
            gains = [
                float(np.vdot(theta, v)) - round.scale * scene.g(v) - round.t * penalty.value(v)
                for v in (w, *map(reg.domain.project, nearby))
            ]
            holds = at_most(max(gains), gains[0], float(np.vdot(theta, w)))
            require(holds, f"with {penalty.name}, play(θ) maximises ⟨θ, w⟩ − f(w)", θ=theta, w=w)


def plays_any_penalty(reg: Regularizer) -> None:
    _plays_the_maximiser(penalties.ElasticNet(0.1, 0.3), reg, by_solver=True)


def _gram(diagonal: bool, reg: Regularizer) -> None:
    """The rule of the host gives every row h = 1."""
    found = scenes(reg)
    blank = attrs.evolve(found[0], state=copy_state(found[0].state))
    blank.state.row = 0 * blank.live
    matrix = 2 * blank.g(next(blank.axes())) * np.eye(blank.live.size)
    for scene in found:
        x = scene.state.row
        joined = matrix + (np.diag(x * x) if diagonal else np.outer(x, x))
        current = joined if Trait.LOOKS_AHEAD in reg.provides else matrix
        for w in scene.thetas():
            wanted = 0.5 * float(w @ current @ w)
            claim = "g(w) = ½wᵀAw, with the current row in A just if LOOKS_AHEAD is declared"
            require(
                close(scene.g(w), wanted), claim, t=scene.round.t, w=w, g=scene.g(w), wanted=wanted
            )
        matrix = joined


def _looks_ahead(reg: Regularizer) -> None:
    for scene in scenes(reg):
        x, blind = scene.state.row, copy_state(scene.state)
        blind.row = 0 * x
        require(scene.g(x) > reg.value(x, blind), "the current row raises g", t=scene.round.t, x=x)


def _takes_newton_steps(reg: Regularizer) -> None:
    composition = host(reg, rules.Newton(), schedules.Constant())
    (X, y), model = stream(composition), Model(composition, "reference")
    if Trait.REFRAMES in reg.provides:
        # The claim is then about rows that change no frame, and no prior of sparse features.
        X = np.where(X == 0, 0.5, X)
        model.learn(np.tile(X, (20, 1)), np.tile(y, 20))
    for x, label in zip(X[:9], y, strict=False):
        if Trait.AVERAGES in reg.provides:  # only a first step shows in w as it is
            model = Model(composition, "reference")
        row = np.append(1.0, x)
        memory = linear_of(model, "has a state").loop.first.copy(row.size)
        round, _ = begin_round(composition.parts, memory, row[not composition.parts.intercept :])
        score, chi = model.learn_one(x, label), round.chi
        implicit, after = (score + chi * label) / (1 + chi), model.decision_one(x)
        claim = "after a Newton step, the row scores the implicit point v = s − χ·ℓ'(v)"
        require(close(after, implicit), claim, t=round.t, x=x, v=implicit, score=after)


def _range_scaled(reg: Regularizer) -> None:
    composition = host(reg)
    (X, y), factors = stream(composition), np.array([1e-40, 3.0, 1e40, 0.01])
    plain, scaled = (Model(composition, "reference").learn(rows, y) for rows in (X, X * factors))
    require(close(plain, scaled), "rescaling columns changes no score", plain=plain, scaled=scaled)


CHECKS: dict[str, Check] = {
    Trait.FIXED: _fixed,
    Trait.GROWING: _always_growing,
    Trait.GROWING_IF_ROWS_KEPT: _growing,
    Trait.NONNEGATIVE: _nonnegative,
    Trait.HOMOGENEOUS: _homogeneous,
    Trait.TAKES_THRESHOLD: partial(_plays_the_maximiser, penalties.L1(0.1)),
    Trait.TAKES_ELASTIC_NET: partial(_plays_the_maximiser, penalties.ElasticNet(0.1, 0.3)),
    Trait.TAKES_PENALTY: partial(_plays_the_maximiser, penalties.ElasticNet(0.1, 0.3)),
    Trait.TAKES_NEWTON_STEPS: _takes_newton_steps,
    Trait.GRAM: partial(_gram, False),
    Trait.GRAM_DIAGONAL: partial(_gram, True),
    Trait.LOOKS_AHEAD: _looks_ahead,
    Trait.RANGE_SCALED_PNORM: _range_scaled,
    Trait.RANGE_SCALED_DIAGONAL: _range_scaled,
}
