"""The regularizer of the presets. docs/auto.md gives its rules."""

from omdkit.regularizers.robust.regularizer import Robust

__all__ = ["Robust"]
