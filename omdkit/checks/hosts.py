"""Compositions of built-in parts in which to try another part, and small streams for them."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np

from omdkit import losses, regularizers, rules, schedules
from omdkit.checks.kit import CheckFailure, generator
from omdkit.errors import CompositionError
from omdkit.protocols.state import Array
from omdkit.spec.composition import Composition, resolve
from omdkit.spec.registry import kind_of

WIDTH = 4
_REGULARIZERS = (
    regularizers.Euclidean(),
    regularizers.SecondOrder(lookahead=False),
    regularizers.Entropy(),
    regularizers.SecondOrder(),
    regularizers.ScaleInvariant(),
)
_RULES = (
    rules.Gradient(losses.Huber(), eta=0.5),
    rules.Newton(),
    rules.Hinge(),
    rules.Vaw(),
    rules.Gradient(),
)
_SCHEDULES = (
    schedules.Sqrt(),
    schedules.Constant(),
    schedules.Adaptive(),
    schedules.MaxNorm(),
    schedules.Linear(),
)


def hosts(*parts: Any) -> Iterator[Composition]:
    """Every defined composition of the given parts with the usual ones."""
    own = {kind_of(type(part)): [part] for part in parts}
    if "loss" in own:
        own.setdefault("rule", [rules.Gradient(own["loss"][0], eta=0.2)])
    choices = own.get("regularizer", _REGULARIZERS), own.get("rule", _RULES)
    for reg, rule, schedule in product(*choices, own.get("schedule", _SCHEDULES)):
        with suppress(CompositionError):
            classes = (-1.0, 1.0) if rule.loss.task == "binary" else None
            yield resolve(
                reg, rule, schedule, penalty=own.get("penalty", [None])[0], classes=classes
            )


def host(*parts: Any) -> Composition:
    if (found := next(hosts(*parts), None)) is None:
        needs = "; ".join(need for part in parts for need in part.needs)
        raise CheckFailure(f"no composition of built-in parts provides what it needs: {needs}")
    return found


def stream(composition: Composition, rows: int = 24) -> tuple[Array, Array]:
    """Short numbers, so that a counterexample can be read. Columns come late, and ranges grow."""
    rng = generator()
    X = rng.normal(size=(rows, WIDTH)) * (rng.random((rows, WIDTH)) < 0.7) * [0.5, 1, 0.2, 0.7]
    X[:2, 2:], X[:5, 3] = 0.0, 0.0
    y = np.tanh(X @ [1, -0.5, 2, 0.3] + 0.3 * rng.normal(size=rows) + 0.2)
    if composition.parts.rule.loss.default_label is not None:  # such losses want positive rows
        X = np.abs(X) + 0.5
    signs = np.where(y > 0, 1.0, -1.0)
    return X.round(3), y.round(3) if composition.task == "regression" else signs
