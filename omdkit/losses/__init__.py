"""The built-in losses."""

from omdkit.losses.classification import Hinge, Logistic
from omdkit.losses.counts import Poisson
from omdkit.losses.regression import Absolute, Huber, Quantile, Squared
from omdkit.losses.rewards import Linear, LogWealth

__all__ = [
    "Absolute",
    "Hinge",
    "Huber",
    "Linear",
    "LogWealth",
    "Logistic",
    "Poisson",
    "Quantile",
    "Squared",
]
