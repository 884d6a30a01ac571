"""One call's labels and weights, as each learner's loop reads them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from omdkit import limits
from omdkit.composition import Composition
from omdkit.data.labels import (
    Label,
    LabelColumn,
    as_column,
    as_label,
    as_labels,
    as_number,
    as_numbers,
    lookalikes,
)
from omdkit.engine.matrix import NO_ENTRIES
from omdkit.errors import DataError, brief
from omdkit.learning.heads import REST, Heads
from omdkit.state import Array


def labels_for(composition: Composition, y: Any, count: int) -> LabelColumn:
    loss = composition.parts.rule.loss
    if y is None and loss.default_label is None and count:
        raise DataError(f"y is needed: the {loss.name} loss compares each score with a label")
    return as_labels(np.full(count, loss.default_label) if y is None else y, count)


class Targets:
    """A bad label is held as NaN, at which the loops stop."""

    def __init__(self, composition: Composition, count: int, y: Any, weight: Any) -> None:
        self._y = labels_for(composition, y, count)
        self._given_weights: NDArray[Any] = NO_ENTRIES
        if weight is not None:
            each = np.full(count, weight) if np.isscalar(weight) else weight
            self._given_weights = as_column(each, count, "weight")
        self.weights = as_numbers(self._given_weights)
        self._classify = composition.task != "regression"

    def for_learner(self, heads: Heads, positive: Label | None, span: slice) -> Array:
        if not self._classify:
            return as_numbers(self._y.values[span])
        signs = [
            math.nan
            if label is None or not (heads.has_room or label in heads.classes)
            else (1.0 if label == positive else -1.0)
            for label in self._y.distinct
        ]
        return self._y.each(signs, span)

    def usable(self, heads: Heads, span: slice) -> NDArray[np.bool_]:
        """The rows that will be learned, as far as their labels and weights show."""
        usable = np.ones(span.stop - span.start, np.bool_)
        if self._classify and None in self._y.distinct:
            usable &= self._y.each([label is not None for label in self._y.distinct], span)
        elif not self._classify:
            usable &= np.isfinite(as_numbers(self._y.values[span]))
        if self.weights.size:
            usable &= (self.weights[span] > 0) & (self.weights[span] < math.inf)
        return usable

    def strangers(self, heads: Heads, span: slice) -> NDArray[np.bool_] | None:
        """The rows whose label would be a new class, if there may be any."""
        if not heads.has_room:
            return None
        new = [label is not None and label not in heads.classes for label in self._y.distinct]
        return self._y.each(new, span) if any(new) else None

    def label(self, row: int) -> Label:
        label = self._y.label(row)
        assert label is not None
        return label

    def problem(self, heads: Heads, row: int) -> str:
        if self.weights.size and not 0 <= self.weights[row] < math.inf:
            return f"a weight is a finite number from 0 up, not {brief(self._given_weights[row])}"
        return label_problem(heads, self._y.values[row])


def label_problem(heads: Heads, y: Any) -> str:
    if y is None or (isinstance(y, float | np.floating | str) and (y != y or y == "")):
        return "the label is missing"
    if heads.task == "regression":
        is_infinite = math.isinf(as_number(y))
        hint = "" if is_infinite else "; classes need task 'binary' or 'multiclass'"
        return f"the label must be a finite number, not {brief(y)}{hint}"
    if as_label(y) is None:
        return f"a label is text, a finite number or a bool, not {brief(y)}"
    if complaint := lookalikes([*heads.classes, as_label(y)]):
        return f"the labels {complaint}"
    known = ", ".join(map(brief, heads.classes[:10]))
    if heads.task == "binary":
        amounts = ", and amounts task 'regression'" * math.isfinite(as_number(y))
        return (
            f"{brief(y)} is a third label, after {known}; "
            f"more classes need task 'multiclass'{amounts}"
        )
    if REST not in heads.memories:
        return f"{brief(y)} is not among the declared classes: {known}"
    return f"{brief(y)} is past the limit of {limits.CLASSES:,} classes; is the task 'regression'?"
