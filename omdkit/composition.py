"""Checks that parts and options have a meaning together, and resolves every default."""

import inspect
import math
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import attrs
import numpy as np

from omdkit import limits
from omdkit.data.labels import Label, as_label
from omdkit.engine.assembly import Assembly
from omdkit.errors import CompositionError, SpecError, brief, suggest
from omdkit.parts import build, convert_scalar, describe, label, refuse_unknown, under, variants
from omdkit.protocols import Part
from omdkit.registry import PROTOCOLS, kind_of, registry
from omdkit.traits import Trait

TASKS = ("binary", "multiclass", "regression")


@attrs.frozen
class Composition:
    """All that defines a model before it has seen a row."""

    parts: Assembly
    task: str
    positive: Label | None
    classes: tuple[Label, ...] | None
    missing: str
    categorical: tuple[str | int, ...]
    hash_bits: int | None

    @property
    def traits(self) -> frozenset[str]:
        return traits_of(members(self.parts), {Trait.ROWS})

    def spec(self) -> dict[str, Any]:
        given = attrs.asdict(self.parts, recurse=False) | attrs.asdict(self, recurse=False)
        return {key: describe(given[key]) for key in KEYS}


def members(parts: Assembly) -> list[Part]:
    listed = [parts.reg, parts.rule, parts.rule.loss, parts.schedule]
    return [*listed, parts.penalty] if parts.penalty else listed


def provided_by(part: Any) -> set[str]:
    traits = set(part.provides)
    if hasattr(part, "domain"):
        traits.update(part.domain.provides)
    if getattr(part, "lipschitz", math.inf) < math.inf:
        traits.add(Trait.LIPSCHITZ)
    return traits


def traits_of(parts: Collection[Part], setting: Iterable[str]) -> frozenset[str]:
    penalized = any(kind_of(type(part)) == "penalty" for part in parts)
    return frozenset(setting).union(
        *map(provided_by, parts), () if penalized else [Trait.NO_PENALTY]
    )


def unmet_needs(parts: Collection[Part], setting: Iterable[str]) -> list[str]:
    traits = traits_of(parts, setting)
    return [
        f"{kind_of(type(part))} {label(part)} needs {need}{_providers(need)}"
        for part in parts
        for need in part.needs
        if need not in traits
    ]


def _providers(trait: str) -> str:
    fitting = []
    for entry in (entry for entry in registry().entries if entry.kind in PROTOCOLS):
        options = variants(entry.target)
        if fits := [part for part in options if trait in provided_by(part)]:
            fitting.append(entry.name if fits[0] is options[0] else label(fits[0]))
    return f"; these would fit: {', '.join(fitting)}" if fitting else ""


def refuse_conflicts(conflicts: list[str]) -> None:
    if conflicts:
        listed = "".join(f"\n- {conflict}" for conflict in conflicts)
        raise CompositionError(f"this composition is undefined:{listed}")


def resolve(
    reg: object,
    rule: object,
    schedule: object = "constant",
    *,
    penalty: object = None,
    intercept: object = None,
    task: Any = None,
    positive: object = None,
    classes: Any = None,
    missing: Any = "error",
    categorical: Any = (),
    hash_bits: Any = None,
) -> Composition:
    built = {}
    for key, kind, given in (
        ("reg", "regularizer", reg),
        ("rule", "rule", rule),
        ("schedule", "schedule", schedule),
        ("penalty", "penalty", penalty),
    ):
        with under(key):
            built[key] = None if kind == "penalty" and given is None else build(kind, given)
    allowed = built["reg"].domain.allows_intercept  # type: ignore[union-attr]
    with under("intercept"):
        intercept = allowed if intercept is None else convert_scalar(intercept, bool)
    parts = Assembly(**built, intercept=intercept)  # type: ignore[arg-type]
    loss = parts.rule.loss
    composition = Composition(
        parts,
        task=_one_of("task", loss.task if task is None else task, TASKS),
        positive=None if positive is None else _label("positive", positive),
        classes=None if classes is None else _classes(classes),
        missing=_one_of("missing", missing, ("error", "absent")),
        categorical=_column_names(categorical),
        hash_bits=_hash_bits(hash_bits),
    )
    conflicts = unmet_needs(members(parts), {Trait.ROWS})
    if intercept and not allowed:
        conflicts.append(f"{parts.reg.name} lives on {parts.reg.domain}, which has no intercept")
    refuse_conflicts(conflicts + _label_conflicts(composition))
    return composition


KEYS = tuple(inspect.signature(resolve).parameters)
OPTIONS = KEYS[3:]


def _label_conflicts(composition: Composition) -> list[str]:
    task, positive, classes = composition.task, composition.positive, composition.classes
    loss = composition.parts.rule.loss
    conflicts = []
    if task == "regression" and loss.task == "binary":
        conflicts.append(
            f"task 'regression' needs a loss for numbers, and {loss.name} is for classes"
        )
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


def _hash_bits(value: object) -> int | None:
    if value is None:
        return None
    with under("hash_bits"):
        bits: int = convert_scalar(value, int)
        if not 1 <= bits < limits.FEATURES.bit_length():
            raise SpecError(f"must be from 1 to {limits.FEATURES.bit_length() - 1}, not {bits}")
    return bits


def resolve_preset(name: object, keywords: Mapping[str, Any]) -> Composition:
    """A preset takes its own keywords, and `compose`'s options beside them."""
    with under("preset"):
        function = registry().find("preset", convert_scalar(name, str)).target
    signature = inspect.signature(function)
    refuse_unknown(keywords, [*signature.parameters, *OPTIONS], f"preset {name}")
    own = {key: value for key, value in keywords.items() if key in signature.parameters}
    try:
        signature.bind(**own)
    except TypeError as error:
        raise SpecError(f"preset {name}: {error}") from None
    options = {key: value for key, value in keywords.items() if key not in own}
    try:
        return resolve_mapping({**function(**own), **options})
    except SpecError as error:
        # The user wrote the preset's keyword, not the key of the part that it went to.
        start = next((i for i, key in enumerate(error.path) if key in keywords), 0)
        raise type(error)(error.problem, error.path[start:]) from None


def resolve_mapping(spec: Mapping[str, Any]) -> Composition:
    """`compose`'s arguments as a mapping, or `preset` with that preset's keywords."""
    if "preset" in spec:
        return resolve_preset(spec["preset"], {k: v for k, v in spec.items() if k != "preset"})
    refuse_unknown(spec, [*KEYS, "preset"], "a spec")
    if lacking := [key for key in ("reg", "rule") if key not in spec]:
        raise SpecError(f"a spec needs `preset`, or `reg` and `rule`; this has no `{lacking[0]}`")
    return resolve(**spec)
