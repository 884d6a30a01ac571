"""A composition in words, and the theorems whose premises it meets."""

from collections.abc import Collection

from omdkit.protocols import Theorem
from omdkit.spec.blueprint import Blueprint
from omdkit.spec.building import label
from omdkit.spec.composition import Composition
from omdkit.spec.registry import kind_of, registry, summary_of


def theorems() -> dict[str, Theorem]:
    found: dict[str, Theorem] = {}
    for entry in registry().of_kind("theorem"):
        found[entry.qualified if entry.name in found else entry.name] = entry.target()
    return found


def failing_premise(theorem: Theorem, traits: Collection[str]) -> str | None:
    unmet = theorem.unmet(traits)
    return f"needs {'; '.join(unmet)}" if unmet else None


def premises(blueprint: Blueprint) -> dict[str, str | None]:
    """For each theorem, why it does not apply, or None."""
    if not isinstance(blueprint, Composition):
        return dict.fromkeys(theorems(), "needs a model that is one composition")
    return {name: failing_premise(own, blueprint.traits) for name, own in theorems().items()}


def explain(composition: Composition, engine: str) -> str:
    parts = composition.parts
    lines = [
        f"f_t = scale_t·g_t{' + η·t·F' if parts.penalty else ''}, w_t = ∇f_t*(θ_t), "
        "θ_{t+1} = θ_t + z_t",
        "",
    ]
    symbols = ("g_t", parts.reg), ("scale_t", parts.schedule), ("F", parts.penalty)
    for symbol, part in (*symbols, ("z_t", parts.rule), ("ℓ", parts.rule.loss)):
        if part:
            lines += [
                f"{symbol:9}{kind_of(type(part))} {label(part)}",
                f"{'':9}{summary_of(type(part))}",
            ]
    lacking = parts.without_kernels()
    lines += [
        "",
        f"Domain: {parts.reg.domain}, {'with' if parts.intercept else 'without'} an intercept",
        f"Task: {composition.task}",
        f"Engine: {engine}" + (f", because {', '.join(lacking)} has no kernels" if lacking else ""),
    ]
    failing, found = premises(composition), theorems()
    each = ", to each class against the rest" if composition.task == "multiclass" else ""
    lines += ["", f"Theorems that apply{each}:"]
    lines += [
        f"  {name}: {summary_of(type(found[name]))}" for name, why in failing.items() if not why
    ]
    lines += ["", "Theorems that do not:"]
    lines += [f"  {name}: {why}" for name, why in failing.items() if why]
    return "\n".join(lines)
