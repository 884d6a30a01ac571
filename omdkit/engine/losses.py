"""A loss's scalar formula, applied to whole arrays."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from omdkit.engine.assembly import LOSS_KERNELS, has_kernels
from omdkit.engine.fingerprint import shape_of
from omdkit.engine.native import jit_is_on, native, unpack
from omdkit.protocols import Loss
from omdkit.state import Array, kernel

# Plain Python gets through this many rows sooner than compiled code can be made.
_FEW_ROWS = 5000


def bind_part(part: Any) -> Any:
    return part


@kernel
def _fill_values(arguments: Any) -> int:
    part, scores, labels, values = unpack(arguments)
    loss = bind_part(part)
    for i in range(scores.size):
        s, y = scores[i], labels[i]
        values[i] = loss.value(s, y) if loss.admits(s, y) else math.inf
    return 0


def over_rows(function: Any, loss: Loss, arrays: int, compiled: bool = True) -> Callable[..., int]:
    """`function` with the loss bound, compiled if it can be. It takes contiguous float64 arrays."""
    if not (compiled and has_kernels(loss, LOSS_KERNELS) and jit_is_on()):
        return lambda *given: function((loss, *given))
    shape = shape_of(loss)

    def bindings() -> dict[str, Any]:
        from omdkit.engine.jit import part_bindings

        return part_bindings(shape)

    entry = native(
        function, [np.float64] * (1 + arrays), f"the {loss.name} loss", shape.key, bindings
    )
    numbers = np.array(shape.numbers, np.float64)
    return lambda *given: entry((numbers, *given))


class LossValues:
    """ℓ(s, y) for arrays of one shape; infinite where the loss is undefined."""

    def __init__(self, loss: Loss) -> None:
        self._loss = loss
        self._rows_seen = 0
        self._fill = over_rows(_fill_values, loss, 3, compiled=False)

    def __call__(self, scores: Array, labels: Array) -> Array:
        if self._rows_seen <= _FEW_ROWS < self._rows_seen + scores.size:
            self._fill = over_rows(_fill_values, self._loss, 3)
        self._rows_seen += scores.size
        values = np.empty(scores.size)
        with np.errstate(all="ignore"):
            self._fill(np.ravel(scores), np.ravel(labels), values)
        return values.reshape(scores.shape)
