"""The built-in regularizers."""

from omdkit.regularizers.adagrad import AdaGrad
from omdkit.regularizers.diagonal import Diagonal
from omdkit.regularizers.diagonal_kalman import DiagonalKalman
from omdkit.regularizers.entropy import Entropy
from omdkit.regularizers.euclidean import Euclidean
from omdkit.regularizers.hybrid import Hybrid
from omdkit.regularizers.kalman import Kalman
from omdkit.regularizers.pnorm import PNorm
from omdkit.regularizers.robust import Robust
from omdkit.regularizers.scale_invariant import ScaleInvariant
from omdkit.regularizers.scale_invariant_pnorm import ScaleInvariantPNorm
from omdkit.regularizers.second_order import SecondOrder

__all__ = [
    "AdaGrad",
    "Diagonal",
    "DiagonalKalman",
    "Entropy",
    "Euclidean",
    "Hybrid",
    "Kalman",
    "PNorm",
    "Robust",
    "ScaleInvariant",
    "ScaleInvariantPNorm",
    "SecondOrder",
]
