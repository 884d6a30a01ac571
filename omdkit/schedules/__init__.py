"""The built-in schedules."""

from omdkit.schedules.by_norm import Adaptive, MaxNorm
from omdkit.schedules.by_time import Constant, LinearSchedule, Sqrt

__all__ = ["Adaptive", "Constant", "LinearSchedule", "MaxNorm", "Sqrt"]
