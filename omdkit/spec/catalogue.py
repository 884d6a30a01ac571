"""Everything in the registry, as `omdkit list` and the docs show it."""

from contextlib import suppress

import attrs

from omdkit.engine.assembly import STAGE_KERNELS, has_kernels, is_compilable
from omdkit.spec.blueprint import Blueprint
from omdkit.spec.building import defaults_of
from omdkit.spec.composition import Composition
from omdkit.spec.mixture import Mixture
from omdkit.spec.registry import Entry, registry
from omdkit.spec.resolving import resolve_preset
from omdkit.spec.staged import StagedComposition


@attrs.frozen
class Listing:
    kind: str
    name: str
    package: str
    version: str
    engine: str | None
    """The fastest that it allows at its defaults, if it has defaults."""
    parameters: dict[str, str]
    summary: str

    @property
    def signature(self) -> str:
        return ", ".join(f"{name}={default}" for name, default in self.parameters.items())


def catalogue() -> list[Listing]:
    return [
        Listing(e.kind, e.name, e.package, e.version, _engine(e), defaults_of(e.target), e.summary)
        for e in registry().entries
    ]


def _engine(entry: Entry) -> str | None:
    with suppress(Exception):  # whatever a plugin's defaults do, the rest must still be listed
        if entry.kind == "preset":
            return "compiled" if _compiles(resolve_preset(entry.qualified, {})) else "reference"
        if entry.kind not in ("theorem", "stage"):
            return "compiled" if is_compilable(entry.target()) else "reference"
    return None


def _compiles(blueprint: Blueprint) -> bool:
    if isinstance(blueprint, Mixture):
        return all(_compiles(member.blueprint) for member in blueprint.members)
    if isinstance(blueprint, StagedComposition):
        return has_kernels(blueprint.stage, STAGE_KERNELS) and _compiles(blueprint.composition)
    return isinstance(blueprint, Composition) and not blueprint.parts.why_not_compiled()
