"""Everything that the author of a part needs. The built-in parts import nothing else."""

from omdkit.coordinatewise import CoordinateWise, DiagonalQuadratic
from omdkit.domains import Ball, Box, Domain, Simplex, WholeSpace, p_norm
from omdkit.fields import FEATURES, Field, nonnegative, positive, within
from omdkit.hookspecs import API_VERSION, hookimpl
from omdkit.protocols import InputRule, Kernels, Loss, Penalty, Regularizer, Schedule, Shard
from omdkit.state import Array, Round, Row, State, Values, kernel
from omdkit.traits import Trait

__all__ = [
    "API_VERSION",
    "FEATURES",
    "Array",
    "Ball",
    "Box",
    "CoordinateWise",
    "DiagonalQuadratic",
    "Domain",
    "Field",
    "InputRule",
    "Kernels",
    "Loss",
    "Penalty",
    "Regularizer",
    "Round",
    "Row",
    "Schedule",
    "Shard",
    "Simplex",
    "State",
    "Trait",
    "Values",
    "WholeSpace",
    "hookimpl",
    "kernel",
    "nonnegative",
    "p_norm",
    "positive",
    "within",
]
