"""What 0.1.0's pickles of models look for in `omdkit.model`."""

from importlib import import_module
from typing import Any

from omdkit.storage.archive import Snapshot


def restore_model(blueprint: Any, snapshot: Snapshot, engine: str | None) -> Any:
    model = import_module("omdkit").Model
    return model._restored(blueprint.arguments(), snapshot, engine)  # noqa: SLF001
