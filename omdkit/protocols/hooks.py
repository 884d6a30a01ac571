"""The hooks of the entry-point group `omdkit`. Built-in parts arrive through them too."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import pluggy

from omdkit.protocols.learning_stage import LearningStage
from omdkit.protocols.parts import InputRule, Loss, Penalty, Regularizer, Schedule
from omdkit.protocols.stage import FeatureStage
from omdkit.protocols.theorem import Theorem

API_VERSION = 1
"""A plugin's module sets `OMDKIT_API` to the version that it was written for."""

Preset: TypeAlias = Callable[..., Mapping[str, Any]]

hookspec = pluggy.HookspecMarker("omdkit")
hookimpl = pluggy.HookimplMarker("omdkit")


class Hooks:
    @hookspec
    def omdkit_regularizers(self) -> Iterable[type[Regularizer]]:
        return ()

    @hookspec
    def omdkit_rules(self) -> Iterable[type[InputRule]]:
        return ()

    @hookspec
    def omdkit_schedules(self) -> Iterable[type[Schedule]]:
        return ()

    @hookspec
    def omdkit_losses(self) -> Iterable[type[Loss]]:
        return ()

    @hookspec
    def omdkit_penalties(self) -> Iterable[type[Penalty]]:
        return ()

    @hookspec
    def omdkit_stages(self) -> Iterable[type[FeatureStage | LearningStage]]:
        return ()

    @hookspec
    def omdkit_theorems(self) -> Iterable[type[Theorem]]:
        return ()

    @hookspec
    def omdkit_presets(self) -> Iterable[Preset]:
        """Functions that return `compose`'s arguments. A preset has its function's name."""
        return ()

    @hookspec
    def omdkit_commands(self) -> Mapping[str, str]:
        """Each command's name, with the "module:attribute" of a click command to import for it."""
        return {}
