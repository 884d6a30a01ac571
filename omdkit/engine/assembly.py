"""The parts of one learner, as the engines take them."""

from collections.abc import Mapping
from functools import cached_property

import attrs

from omdkit.fields import FEATURES, Field
from omdkit.protocols import InputRule, Kernels, Part, Penalty, Regularizer, Schedule
from omdkit.state import Array, Round, Values, is_kernel, kernel
from omdkit.traits import Trait


@attrs.frozen
class NoPenalty(Penalty):
    """F = 0."""

    name = "none"

    def value(self, w: Array) -> float:
        return 0.0

    def gradient(self, w: Array) -> Array:
        return 0.0 * w

    @kernel
    def prox(self, theta: Values, curvature: Values, amount: float) -> Values:
        # A reciprocal leaves the loop when the curvature is the same for all features.
        return theta * (1.0 / curvature)


def blank_round(penalty: Penalty | None) -> Round:
    return Round(penalty or NoPenalty(), penalty is not None)


@attrs.frozen
class Assembly:
    reg: Regularizer
    rule: InputRule
    schedule: Schedule
    penalty: Penalty | None
    intercept: bool

    @cached_property
    def fixed_width(self) -> bool:
        return Trait.FIXED_WIDTH in self.reg.provides

    def new_round(self) -> Round:
        round = blank_round(self.penalty)
        round.eta, round.lipschitz = self.rule.eta, self.rule.loss.lipschitz
        return round

    def fields(self, kernels: Kernels | None) -> dict[str, Mapping[str, Field]]:
        """Each owner's fields. Without kernels there is no use for caches and scratch space."""
        declared = {"theta": Field((FEATURES,)), **self.reg.fields}
        if Trait.LIPSCHITZ in self.reg.needs:
            declared["lipschitz"] = Field(start=(self.rule.loss.lipschitz,))
        if kernels is None:
            declared = {name: field for name, field in declared.items() if field.role == "state"}
        else:
            declared |= kernels.fields
        return {"reg": declared, "rule": self.rule.fields, "schedule": self.schedule.fields}

    def without_kernels(self) -> list[str]:
        """The parts that keep this learner off the compiled engine."""
        kernels = self.reg.kernels
        wanted: list[tuple[Part | None, object, tuple[str, ...]]] = [
            (self.reg, kernels, ("look", "commit")),
            (self.rule, self.rule, ("step", "update")),
            (self.rule.loss, self.rule.loss, LOSS_KERNELS),
            (self.schedule, self.schedule, ("scale", "update")),
            (self.penalty, self.penalty, ("prox",)),
        ]
        if hasattr(kernels, "curvature"):  # the coordinate-wise loops call the part's formulas
            wanted[0] = (
                self.reg,
                kernels,
                ("look", "commit", "play", "mirror", "curvature", "update"),
            )
        return [
            part.name
            for part, holder, methods in wanted
            if part and not has_kernels(holder, methods)
        ]


LOSS_KERNELS = ("value", "derivative", "curvature", "admits")


def has_kernels(holder: object, methods: tuple[str, ...]) -> bool:
    return all(is_kernel(getattr(holder, method, None)) for method in methods)
