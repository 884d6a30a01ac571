"""What a part is, and what it is handed. `omdkit.plugin` exports the public names."""

from omdkit.protocols.parts import InputRule, Kernels, Loss, Part, Penalty, Regularizer, Schedule
from omdkit.protocols.stage import FeatureStage
from omdkit.protocols.theorem import Theorem

__all__ = [
    "FeatureStage",
    "InputRule",
    "Kernels",
    "Loss",
    "Part",
    "Penalty",
    "Regularizer",
    "Schedule",
    "Theorem",
]
