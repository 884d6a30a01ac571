"""The built-in schedules."""

from omdkit.schedules.by_norm import Adaptive, MaxNorm
from omdkit.schedules.by_time import Constant, Linear, Sqrt

__all__ = ["Adaptive", "Constant", "Linear", "MaxNorm", "Sqrt"]
