"""Checks that parts and options have a meaning together, and resolves every default."""

import math
from collections.abc import Collection, Iterable
from typing import Any

import attrs

from omdkit.engine.assembly import Assembly
from omdkit.errors import CompositionError
from omdkit.protocols import Loss, Part
from omdkit.protocols.composite import CLOSED_FORMS
from omdkit.protocols.traits import Trait
from omdkit.spec.blueprint import OPTIONS, Blueprint, resolve_options
from omdkit.spec.building import build, convert_scalar, is_part, label, under, variants
from omdkit.spec.registry import PROTOCOLS, kind_of, registry

_SETTING = (Trait.ROWS, Trait.INTERCEPT_FLAG, Trait.ROUND_COUNT)


@attrs.frozen
class Composition(Blueprint):
    """One regularizer, rule and schedule, and perhaps a penalty."""

    parts: Assembly

    @property
    def loss(self) -> Loss:
        return self.parts.rule.loss

    @property
    def title(self) -> str:
        return " + ".join(label(part) for part in self.arguments().values() if is_part(part))

    @property
    def traits(self) -> frozenset[str]:
        return traits_of(members(self.parts), _SETTING)

    @property
    def gates_labels(self) -> bool:
        return Trait.GATES_LABELS in self.parts.reg.provides

    @property
    def forgets(self) -> bool:
        return Trait.FORGETS in self.traits

    def arguments(self) -> dict[str, Any]:
        return attrs.asdict(self.parts, recurse=False) | super().arguments()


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


def needs_of(part: Part) -> list[str]:
    """A penalty can do without a closed form."""
    optional = CLOSED_FORMS if kind_of(type(part)) == "penalty" else ()
    return [need for need in part.needs if need not in optional]


def unmet_needs(parts: Collection[Part], setting: Iterable[str]) -> list[str]:
    traits = traits_of(parts, setting)
    return [
        f"{kind_of(type(part))} {label(part)} needs {need}{_providers(need)}"
        for part in parts
        for need in needs_of(part)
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
    **options: Any,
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
    composition = Composition(parts=parts, **resolve_options(parts.rule.loss, **options))
    conflicts = unmet_needs(members(parts), _SETTING)
    if intercept and not allowed:
        conflicts.append(f"{parts.reg.name} lives on {parts.reg.domain}, which has no intercept")
    refuse_conflicts(conflicts + composition.label_conflicts())
    return composition


KEYS = ("reg", "rule", "schedule", "penalty", "intercept", *OPTIONS)
