"""The built-in feature stages."""

from omdkit.features.auto import Auto
from omdkit.features.calendar import Calendar
from omdkit.features.cross import Cross
from omdkit.features.trees import Trees
from omdkit.features.words import Words

__all__ = ["Auto", "Calendar", "Cross", "Trees", "Words"]
