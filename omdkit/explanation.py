"""A composition in words."""

from omdkit.composition import Composition
from omdkit.guarantees.evaluation import failing_premise, theorems
from omdkit.parts import label
from omdkit.registry import kind_of, summary_of


def title(composition: Composition) -> str:
    parts = composition.parts
    return " + ".join(label(p) for p in (parts.reg, parts.rule, parts.schedule, parts.penalty) if p)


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
    failing = {name: (t, failing_premise(t, composition.traits)) for name, t in theorems().items()}
    each = ", to each class against the rest" if composition.task == "multiclass" else ""
    lines += ["", f"Theorems that apply{each}:"]
    lines += [f"  {name}: {summary_of(type(t))}" for name, (t, why) in failing.items() if not why]
    lines += ["", "Theorems that do not:"]
    lines += [f"  {name}: {why}" for name, (_, why) in failing.items() if why]
    return "\n".join(lines)
