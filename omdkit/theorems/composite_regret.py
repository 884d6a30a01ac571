"""Corollary 1, and its two special cases."""

import math
from collections.abc import Collection

import attrs
import numpy as np

from omdkit.plugin import Array, Comparator, Run, Sides, Theorem, Trait, minimize_with_regularizer
from omdkit.theorems.common import RegretTheorem

_PREMISES = (Trait.SUBGRADIENT, Trait.NONNEGATIVE)


def _squared_gradients(run: Run) -> Array:
    """G²/σ so far."""
    return run.largest(np.square(run.c / run.eta) * run.norms)


def _tightest(run: Run) -> Comparator:
    """All three bounds hold u through scale_T·g_T(u)/η alone."""
    price = run.last.scale / run.eta
    if not (found := run.found.get("composite")):
        found = minimize_with_regularizer(run, lambda loss, g: loss + price * g)
        run.found["composite"] = found
    return found


@attrs.frozen
class CompositeRegret(RegretTheorem):
    """(5): R_F ≤ scale_T·g_T(u)/η + η Σ ‖ℓ'_t‖*²/(2β_t)"""

    name = "composite_regret"
    needs = (*_PREMISES, Trait.NONDECREASING, Trait.GROWING)

    def unmet(self, traits: Collection[str]) -> list[str]:
        keeps_its_look_ahead = Trait.GROWING_IF_ROWS_KEPT in traits and Trait.KEEPS_ROWS in traits
        return super().unmet({*traits, Trait.GROWING} if keeps_its_look_ahead else traits)

    def tightest(self, run: Run) -> Comparator:
        return _tightest(run)

    def sides(self, run: Run, u: Array) -> Sides:
        price = run.along(lambda moment: moment.scale * moment.g(u))
        return run.regret(u, (price + run.total(run.steps)) / run.eta)


@attrs.frozen
class SqrtRegret(RegretTheorem):
    """(6): R_F ≤ √T·(g(u)/η + η·G²/σ)"""

    name = "sqrt_regret"
    needs = (*_PREMISES, Trait.FIXED, Trait.SQRT)

    def tightest(self, run: Run) -> Comparator:
        return _tightest(run)

    def sides(self, run: Run, u: Array) -> Sides:
        rate = run.last.g(u) / run.eta + run.eta * _squared_gradients(run)
        return run.regret(u, np.sqrt(run.times) * rate)


@attrs.frozen
class LogRegret(Theorem):
    """(7): R_F ≤ η·G²·(1 + ln T)/(2σ), with F = g/η"""

    name = "log_regret"
    needs = (*_PREMISES, Trait.FIXED, Trait.LINEAR, Trait.NO_PENALTY)

    def tightest(self, run: Run) -> Comparator:
        return attrs.evolve(_tightest(run), note="best found for the loss plus g/η")

    def sides(self, run: Run, u: Array) -> Sides:
        plain = run.regret(u, run.eta * _squared_gradients(run) * np.log(math.e * run.times) / 2)
        ours, theirs = run.total(run.g_played) / run.eta, run.times * run.last.g(u) / run.eta
        return Sides(plain.observed + ours - theirs, plain.bound, plain.size + ours + theirs)
