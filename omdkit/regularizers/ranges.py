"""bᵢ = max |xᵢ| over the rows so far, which makes a regularizer blind to each column's scale."""

import numpy as np

from omdkit.plugin import State, Values, kernel


@kernel
def feature_range(state: State) -> Values:
    """b, the current row included."""
    return np.maximum(state.b, np.abs(state.row))


@kernel
def safe_range(state: State) -> Values:
    """b to divide by. Where b is 0, so are θ and x, and any divisor will do."""
    b = feature_range(state)
    return b + (b == 0)
