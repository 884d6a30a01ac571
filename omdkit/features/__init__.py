"""The built-in feature stages."""

from omdkit.features.auto import Auto
from omdkit.features.calendar import Calendar
from omdkit.features.cross import Cross
from omdkit.features.words import Words

__all__ = ["Auto", "Calendar", "Cross", "Words"]
