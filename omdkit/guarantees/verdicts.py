"""Holds every registered theorem against a run."""

from collections.abc import Callable, Mapping
from typing import Literal

import numpy as np

from omdkit.guarantees.report import Bound, Curve, Report
from omdkit.protocols import Theorem
from omdkit.protocols.run import Comparator, Run, Sides
from omdkit.protocols.state import Array
from omdkit.spec.explanation import failing_premise, theorems

ROUNDING = 1e-9
"""How far a side may pass the other, relative to the terms that went into them."""


def evaluate(
    title: str,
    run: Run,
    u: Array | Literal["tightest"] | None,
    publish: Callable[[Array], Array],
    among: Mapping[str, Theorem] | None = None,
) -> Report:
    """`publish` puts a comparator in the order that users know."""
    bounds, skipped = {}, {}
    for name, theorem in (among or theorems()).items():
        if why := failing_premise(theorem, run.traits) or theorem.objection(run):
            skipped[name] = why
            continue
        if isinstance(u, np.ndarray):
            chosen = Comparator(u, "given")
        else:
            chosen = theorem.tightest(run) if u else theorem.comparator(run)
        sides = theorem.sides(run, chosen.u)
        if np.isnan(sides.observed).any() or np.isnan(sides.bound).any():
            skipped[name] = "its figures are too large for floating point on this stream"
            continue
        bounds[name] = Bound(
            name,
            theorem.measures,
            publish(chosen.u),
            chosen.note,
            bool(chosen.converged),
            Curve(run.times, sides.observed, sides.bound),
            sides.breach or _violation(run, sides),
        )
    return Report(title, run.rounds, bounds, skipped)


def _violation(run: Run, sides: Sides) -> str | None:
    allowance = ROUNDING * (np.abs(sides.observed) + np.abs(sides.bound) + sides.size)
    broken = np.flatnonzero(sides.observed - sides.bound > allowance)
    if not broken.size:
        return None
    k = broken[0]
    return f"at round {run.times[k]:,}, {sides.observed[k]:.9g} is above {sides.bound[k]:.9g}"
