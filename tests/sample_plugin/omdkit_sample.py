"""A rule, a schedule, a loss, a penalty and a theorem from an installed package."""

import attrs
import numpy as np

from omdkit import plugin
from omdkit.plugin import Field, Trait, kernel

OMDKIT_API = 1


@attrs.frozen
class SquaredHinge(plugin.Loss):
    """max(0, 1 − y·s)²/2"""

    name = "squared_hinge"
    task = "binary"

    @kernel
    def value(self, s, y):
        return max(0.0, 1 - y * s) ** 2 / 2

    @kernel
    def derivative(self, s, y):
        return -y * max(0.0, 1 - y * s)


@attrs.frozen
class Fading(plugin.InputRule):
    """z = y·x/k on the k-th mistake"""

    name = "fading"
    loss = SquaredHinge()
    fields = {"mistakes": Field()}

    @kernel
    def step(self, state, round):
        wrong = round.label * round.score <= 0
        return (round.label / (state.mistakes + 1), 1.0) if wrong else (0.0, 0.0)

    @kernel
    def update(self, state, round):
        state.mistakes += round.c != 0


@attrs.frozen
class Power(plugin.Schedule):
    """t^exponent, with no kernel"""

    name = "power"
    provides = (Trait.NONDECREASING,)
    exponent: float = attrs.field(default=0.25, validator=plugin.nonnegative)

    def scale(self, state, round):
        return round.t**self.exponent


@attrs.frozen
class NegativePart(plugin.Penalty):
    """strength·Σ max(0, −wᵢ)"""

    name = "negative_part"
    needs = (Trait.TAKES_PENALTY,)
    strength: float = attrs.field(default=0.01, validator=plugin.nonnegative)

    def value(self, w):
        return self.strength * float(np.maximum(-w, 0).sum())

    def gradient(self, w):
        return -self.strength * (w < 0)

    @kernel
    def prox(self, theta, curvature, amount):
        return (theta - np.minimum(np.maximum(theta, -amount * self.strength), 0.0)) / curvature


@attrs.frozen
class MistakesCostLoss(plugin.Theorem):
    """M ≤ the learner's own hinge loss"""

    name = "mistakes_cost_loss"
    measures = "mistakes"
    needs = (Trait.MARGIN, Trait.SIMPLEX)

    def tightest(self, run):
        return run.final_point()

    def sides(self, run, u):
        return plugin.Sides(run.total(run.y * run.scores <= 0), run.total(run.losses()))


@attrs.frozen
class Length(plugin.FeatureStage):
    """How long each text is, beside what else is made of it"""

    name = "length"
    keeps_columns = True
    reads = ()

    def features(self, cells):
        return {f"{cells[0].column}:length": float(len(cells[0].value))}


@plugin.hookimpl
def omdkit_stages():
    return [Length]


@plugin.hookimpl
def omdkit_losses():
    return [SquaredHinge]


@plugin.hookimpl
def omdkit_rules():
    return [Fading]


@plugin.hookimpl
def omdkit_schedules():
    return [Power]


@plugin.hookimpl
def omdkit_penalties():
    return [NegativePart]


@plugin.hookimpl
def omdkit_theorems():
    return [MistakesCostLoss]
