"""Everything in the registry, as `omdkit list` and the docs show it."""

from contextlib import suppress

import attrs

from omdkit.engine.assembly import is_compilable
from omdkit.spec.building import defaults_of
from omdkit.spec.composition import Composition
from omdkit.spec.registry import Entry, registry
from omdkit.spec.resolving import resolve_preset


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
            if isinstance(preset := resolve_preset(entry.qualified, {}), Composition):
                return "reference" if preset.parts.why_not_compiled() else "compiled"
        elif entry.kind not in ("theorem", "stage"):
            return "compiled" if is_compilable(entry.target()) else "reference"
    return None
