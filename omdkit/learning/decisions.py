"""From scores to labels and probabilities."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from omdkit.composition import Composition
from omdkit.data.labels import Label
from omdkit.errors import DataError
from omdkit.learning.heads import Heads
from omdkit.protocols import Loss, overrides
from omdkit.state import Array


def classes(heads: Heads) -> list[Label | None] | None:
    if heads.task != "binary":
        return list(heads.classes) if heads.task == "multiclass" else None
    return list(heads.pair) if heads.classes else [-1, 1]


def _answers(heads: Heads) -> tuple[Label, ...]:
    """The label for each column of scores, or for a score up to 0 and one above."""
    if heads.task == "binary":
        return (heads.classes[0], heads.classes[-1]) if heads.classes else (-1, 1)
    if not heads.classes:
        raise DataError("the model knows no class yet; learn a row first, or declare `classes`")
    return heads.classes


def predictions(heads: Heads, scores: Array) -> NDArray[Any]:
    if heads.task == "regression":
        return scores
    answers = _answers(heads)
    mixed = len({isinstance(label, str) for label in answers}) > 1
    chosen = scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).astype(np.intp)
    labels: NDArray[Any] = np.array(answers, dtype=object if mixed else None)[chosen]
    return labels


def prediction(heads: Heads, score: Any) -> Any:
    if heads.task == "regression":
        return score
    return _answers(heads)[score > 0 if heads.task == "binary" else score.argmax()]


def has_probabilities(composition: Composition) -> bool:
    loss = composition.parts.rule.loss
    return composition.task != "regression" and overrides(loss, Loss, "log_probability")


def log_probabilities(composition: Composition, scores: Array) -> Array:
    """Several classes share out their probabilities against the rest in proportion."""
    loss = composition.parts.rule.loss
    with np.errstate(invalid="ignore"):
        if scores.ndim == 1:
            return loss.log_probability(np.column_stack([-scores, scores]))
        each = loss.log_probability(scores)
        shares: Array = each - np.logaddexp.reduce(each, axis=1, keepdims=True)
    return shares


def probabilities(composition: Composition, scores: Array) -> Array:
    return np.exp(log_probabilities(composition, scores))
