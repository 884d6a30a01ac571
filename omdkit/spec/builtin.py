"""The plugin that brings omdkit's own parts, through the same hooks as any other."""

from collections.abc import Iterable
from types import ModuleType
from typing import Any

from omdkit import features, losses, penalties, regularizers, rules, schedules, theorems
from omdkit.plugin import hookimpl
from omdkit.spec import presets

OMDKIT_API = 1


def _exports(package: ModuleType) -> list[Any]:
    return [getattr(package, name) for name in package.__all__]


@hookimpl
def omdkit_regularizers() -> Iterable[Any]:
    return _exports(regularizers)


@hookimpl
def omdkit_rules() -> Iterable[Any]:
    return _exports(rules)


@hookimpl
def omdkit_schedules() -> Iterable[Any]:
    return _exports(schedules)


@hookimpl
def omdkit_losses() -> Iterable[Any]:
    return _exports(losses)


@hookimpl
def omdkit_penalties() -> Iterable[Any]:
    return _exports(penalties)


@hookimpl
def omdkit_stages() -> Iterable[Any]:
    return _exports(features)


@hookimpl
def omdkit_theorems() -> Iterable[Any]:
    return theorems.ALL


@hookimpl
def omdkit_presets() -> Iterable[Any]:
    return presets.ALL


@hookimpl
def omdkit_commands() -> dict[str, str]:
    return {
        "train": "omdkit.cli.train:train",
        "predict": "omdkit.cli.predict:predict",
        "certify": "omdkit.cli.certify:certify",
        "compare": "omdkit.cli.compare:compare",
        "warm": "omdkit.cli.warm:warm",
        "list": "omdkit.cli.describe:list_parts",
        "explain": "omdkit.cli.describe:explain",
        "check": "omdkit.cli.check:check",
    }
