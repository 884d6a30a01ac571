"""What every kind of model has before it has seen a row: a loss, a task, and how to read cells."""

from typing import Any

import attrs
import numpy as np

from omdkit.data.labels import Label, as_label
from omdkit.data.rows import Reading
from omdkit.errors import SpecError, brief, suggest
from omdkit.protocols import FeatureStage, Loss, limits
from omdkit.protocols.parts import has_link, overrides
from omdkit.spec.building import build, convert_scalar, describe, under

TASKS = ("binary", "multiclass", "regression")


@attrs.frozen
class Blueprint:
    """Each kind of model has a subclass, which gives its `loss`, `title` and own `arguments`."""

    task: str
    positive: Label | None
    classes: tuple[Label, ...] | None
    missing: str
    categorical: tuple[str | int, ...]
    hash_bits: int | None
    features: tuple[FeatureStage, ...] = attrs.field(default=(), kw_only=True)
    max_names: int | None = attrs.field(default=None, kw_only=True)

    @property
    def loss(self) -> Loss:
        raise NotImplementedError

    @property
    def title(self) -> str:
        raise NotImplementedError

    def arguments(self) -> dict[str, Any]:
        """The keys of a spec, with parts as objects. One from a pickle of 0.1.0 lacks some."""
        return {key: getattr(self, key) for key in OPTIONS if hasattr(self, key)}

    def spec(self) -> dict[str, Any]:
        return {key: describe(value) for key, value in self.arguments().items()}

    @property
    def reading(self) -> Reading:
        return Reading(self.missing, self.categorical, self.hash_bits, bool(self.features))

    @property
    def has_probabilities(self) -> bool:
        return self.task != "regression" and overrides(self.loss, Loss, "log_probability")

    def label_conflicts(self) -> list[str]:
        task, positive, classes = self.task, self.positive, self.classes
        loss = self.loss
        conflicts = []
        if task == "regression" and loss.task == "binary":
            conflicts.append(
                f"task 'regression' needs a loss for numbers, and {loss.name} is for classes"
            )
        if task != "regression" and loss.task == "regression" and has_link(loss):
            conflicts.append(f"the {loss.name} loss predicts amounts, so its task is 'regression'")
        if positive is not None and task != "binary":
            conflicts.append(f"`positive` is for task 'binary', and the task is {task!r}")
        if classes is not None and task == "regression":
            conflicts.append("`classes` is for classification, and the task is 'regression'")
        if classes is not None and task == "binary" and len(classes) != 2:
            conflicts.append(
                f"task 'binary' has two classes, not {len(classes)}; see task 'multiclass'"
            )
        if classes is not None and positive is not None and positive not in classes:
            conflicts.append(f"`positive` is {positive!r}, which is not among `classes`")
        return conflicts


OPTIONS = tuple(attrs.fields_dict(Blueprint))


def resolve_options(
    loss: Loss,
    task: Any = None,
    positive: object = None,
    classes: Any = None,
    missing: Any = "error",
    categorical: Any = (),
    hash_bits: Any = None,
    features: Any = (),
    max_names: Any = None,
) -> dict[str, Any]:
    return {
        "task": _one_of("task", loss.task if task is None else task, TASKS),
        "positive": None if positive is None else _label("positive", positive),
        "classes": None if classes is None else _classes(classes),
        "missing": _one_of("missing", missing, ("error", "absent")),
        "categorical": _column_names(categorical),
        "hash_bits": _count("hash_bits", hash_bits, limits.FEATURES.bit_length() - 1),
        "features": _stages(features),
        "max_names": _count("max_names", max_names, limits.FEATURES // 4),
    }


def _one_of(key: str, value: Any, choices: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise SpecError(f"cannot be {brief(value)}. {suggest(value, choices)}", (key,))
    return value


def _label(key: str, value: object) -> Label:
    if (checked := as_label(value)) is None:
        raise SpecError(f"a label is text, a finite number or a bool, not {brief(value)}", (key,))
    return checked


def _listed(key: str, values: Any) -> list[Any]:
    if not isinstance(values, list | tuple | range | np.ndarray):
        raise SpecError(f"must be a list, not {brief(values)}", (key,))
    if not all(map(np.isscalar, values)):
        raise SpecError(f"must list single values, not {brief(values)}", (key,))
    return list(dict.fromkeys(values))


def _classes(values: Any) -> tuple[Label, ...]:
    classes = tuple(_label("classes", value) for value in _listed("classes", values))
    if not 1 <= len(classes) <= limits.CLASSES:
        raise SpecError(f"must list from 1 to {limits.CLASSES} labels", ("classes",))
    return classes


def _column_names(values: Any) -> tuple[str | int, ...]:
    names = _listed("categorical", values)
    if not all(isinstance(name, str | int) for name in names):
        raise SpecError("must list the names of columns", ("categorical",))
    return tuple(names)


def _count(key: str, value: object, most: int) -> int | None:
    if value is None:
        return None
    with under(key):
        count: int = convert_scalar(value, int)
        if not 1 <= count <= most:
            raise SpecError(f"must be from 1 to {most:,}, not {count}")
    return count


def _stages(given: Any) -> tuple[FeatureStage, ...]:
    """One stage may stand for a list of it. A stage that is listed twice runs once."""
    listed = given if isinstance(given, list | tuple) else [] if given is None else [given]
    stages: list[FeatureStage] = []
    for k, own in enumerate(listed):
        with under("features"), under(str(k)):
            if (stage := build("stage", own)) not in stages:
                stages.append(stage)
    return tuple(stages)
