"""The modules that 0.1.0's pickles of models name, and where their contents are now.

A part from a notebook is pickled whole, with the homes of all that it took from `omdkit.plugin`.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

MOVED = {
    "omdkit.composition": "omdkit.spec.composition",
    "omdkit.coordinatewise": "omdkit.protocols.coordinatewise",
    "omdkit.domains": "omdkit.protocols.domains",
    "omdkit.fields": "omdkit.protocols.fields",
    "omdkit.game": "omdkit.models.game",
    "omdkit.guarantees.comparators": "omdkit.engine.search.comparators",
    "omdkit.guarantees.run": "omdkit.protocols.run",
    "omdkit.model": "omdkit.storage.old_pickles",
    "omdkit.ranking": "omdkit.evaluation.ranking",
    "omdkit.shards": "omdkit.protocols.shards",
    "omdkit.state": "omdkit.protocols.state",
    "omdkit.traits": "omdkit.protocols.traits",
}


class OldNames:
    """An import hook that answers each old name with today's module."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(MOVED[module.__name__])
