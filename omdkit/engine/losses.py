"""A loss's scalar formula, applied to whole arrays."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from omdkit.engine.assembly import LOSS_KERNELS, has_kernels
from omdkit.engine.compiled import jit_is_on
from omdkit.protocols import Loss
from omdkit.state import Array, kernel

# Plain Python gets through this many rows sooner than compiled code can be loaded.
_FEW_ROWS = 5000


def bind_part(part: Any) -> Any:
    return part


@kernel
def _fill_values(part: Any, scores: Array, labels: Array, values: Array) -> None:
    loss = bind_part(part)
    for i in range(scores.size):
        s, y = scores[i], labels[i]
        values[i] = loss.value(s, y) if loss.admits(s, y) else math.inf


def over_rows(function: Any, loss: Loss, inputs: int, outputs: int) -> Callable[..., None]:
    """`function` with the loss bound, compiled if it can be. It takes contiguous float64 arrays."""
    if not (has_kernels(loss, LOSS_KERNELS) and jit_is_on()):
        return partial(function, loss)
    from omdkit.engine import jit

    return jit.compile_for_part(function, loss, [jit.INPUT] * inputs + [jit.OUTPUT] * outputs)


class LossValues:
    """ℓ(s, y) for arrays of one shape; infinite where the loss is undefined."""

    def __init__(self, loss: Loss) -> None:
        self._loss = loss
        self._rows_seen = 0
        self._fill: Callable[..., None] = partial(_fill_values, loss)

    def __call__(self, scores: Array, labels: Array) -> Array:
        if self._rows_seen <= _FEW_ROWS < self._rows_seen + scores.size:
            self._fill = over_rows(_fill_values, self._loss, inputs=2, outputs=1)
        self._rows_seen += scores.size
        values = np.empty(scores.size)
        with np.errstate(all="ignore"):
            self._fill(np.ravel(scores), np.ravel(labels), values)
        return values.reshape(scores.shape)
