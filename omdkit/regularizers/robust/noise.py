"""The noise in the labels, which `robust`'s variances are in units of. Both engines run these."""

import math

from omdkit.plugin import Field, State, kernel

FIELDS = dict.fromkeys(
    (
        *("squares", "curvature"),  # recent sums of the squared residuals, and of h
        *("run_sum", "run_curvature"),  # the residuals of the latest rows, and their sum's h
        "run_squares",  # as `squares`, with that sum for a single residual
    ),
    Field(combine="sum"),
)
_LARGEST = 1e130


@kernel
def note_residual(state: State, residual: float, h: float, chi: float, t: float) -> None:
    """`residual` is c − h·score. Old rounds fade, so that the first ones soon count for nothing."""
    residual = min(max(residual / math.sqrt(1 + h * chi), -_LARGEST), _LARGEST)
    kept, run_kept = t / (t + 2), t / (t + 8)
    state.squares = kept * state.squares + residual * residual
    state.curvature = kept * state.curvature + h
    state.run_sum = run_kept * state.run_sum + residual
    state.run_curvature = run_kept * run_kept * state.run_curvature + h
    if state.run_curvature > 0:
        run_square = state.run_sum * state.run_sum * (h / state.run_curvature)
        state.run_squares = kept * state.run_squares + run_square


@kernel
def noise_of(state: State, for_a_trend: bool) -> float:
    """As a variance. Errors that come in runs say less about a trend, and so count as larger."""
    squares = state.squares
    if for_a_trend and state.run_squares > squares > 0:
        # More than the runs alone call for, since a random walk would otherwise pass for a trend.
        squares = state.run_squares * math.sqrt(min(state.run_squares / squares, 1e18))
    return float(squares / state.curvature) if state.curvature > 0 else 0.0
