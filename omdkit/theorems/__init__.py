"""The built-in theorems. docs/guarantees.md states each."""

from omdkit.theorems.composite_regret import CompositeRegret, LogRegret, SqrtRegret
from omdkit.theorems.filtering import Filtering
from omdkit.theorems.linear_regret import LinearRegret
from omdkit.theorems.mistakes import Mistakes
from omdkit.theorems.scale_invariant_regret import ScaleInvariantRegret
from omdkit.theorems.second_order_mistakes import SecondOrderMistakes
from omdkit.theorems.vaw_regret import VawRegret
from omdkit.theorems.weighted_updates import WeightedUpdates

ALL = (
    LinearRegret,
    CompositeRegret,
    SqrtRegret,
    LogRegret,
    VawRegret,
    ScaleInvariantRegret,
    Mistakes,
    WeightedUpdates,
    Filtering,
    SecondOrderMistakes,
)
