"""The built-in input rules."""

from omdkit.rules.aggressive import Aggressive, PassiveAggressive
from omdkit.rules.gradient import Gradient
from omdkit.rules.hinge import Hinge
from omdkit.rules.newton import Newton
from omdkit.rules.perceptron import Perceptron
from omdkit.rules.vaw import Vaw

__all__ = ["Aggressive", "Gradient", "Hinge", "Newton", "PassiveAggressive", "Perceptron", "Vaw"]
