"""A loss's scalar formula, applied to whole arrays."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from omdkit.engine.assembly import LOSS_KERNELS, has_kernels
from omdkit.engine.matrix import NO_ENTRIES
from omdkit.engine.native.calls import Call, Native, unpack
from omdkit.engine.native.fingerprint import shape_of
from omdkit.engine.native.loader import bind_part, native
from omdkit.protocols import Loss
from omdkit.protocols.state import Array, kernel

# Plain Python gets through this many rows sooner than compiled code can be made.
_FEW_ROWS = 5000


class LossArguments(NamedTuple):
    loss: Any
    scores: Array = NO_ENTRIES
    labels: Array = NO_ENTRIES
    out: Array = NO_ENTRIES
    reach: Array = NO_ENTRIES


@kernel
def fill_losses(loss: Any, scores: Array, labels: Array, losses: Array) -> None:
    for i in range(scores.size):
        s, y = scores[i], labels[i]
        losses[i] = loss.value(s, y) if loss.admits(s, y) else math.inf


@kernel
def score_for(loss: Any, y: float) -> float:
    """Where the loss for this label is least."""
    low, high = -40.0, 700.0
    for _ in range(40):
        middle = 0.5 * (low + high)
        low, high = (low, middle) if loss.derivative(middle, y) > 0 else (middle, high)
    return low


@kernel
def _fill_values(arguments: LossArguments) -> int:
    given = unpack(arguments)
    fill_losses(bind_part(given.loss), given.scores, given.labels, given.out)
    return 0


class OverRows:
    """A function with the loss bound, compiled if it can be. It takes contiguous float64 arrays."""

    def __init__(
        self, function: Any, loss: Loss, compiled: bool = True, arguments: Any = LossArguments
    ) -> None:
        self._entry, self._bound = function, arguments(loss)
        if compiled and has_kernels(loss, LOSS_KERNELS):
            numbers = arguments(np.array((shape := shape_of(loss)).numbers, np.float64))
            if machine_code := native(function, numbers, f"the {loss.name} loss", [shape]):
                self._entry, self._bound = machine_code, numbers

    @property
    def is_native(self) -> bool:
        return isinstance(self._entry, Native)

    def __call__(self, **arrays: Any) -> int:
        return self.prepared(False, **arrays)()

    def prepared(self, brief: bool, **arrays: Any) -> Callable[[], int]:
        """For arrays that are used again and again."""
        arguments = self._bound._replace(**arrays)
        if isinstance(self._entry, Native):
            return Call(self._entry, arguments, brief)
        return partial(self._entry, arguments)


class LossValues:
    """ℓ(s, y) for arrays of one shape; infinite where the loss is undefined."""

    def __init__(self, loss: Loss) -> None:
        self._loss = loss
        self._rows_seen = 0
        self._fill = OverRows(_fill_values, loss, compiled=False)

    def __call__(self, scores: Array, labels: Array) -> Array:
        if self._rows_seen <= _FEW_ROWS < self._rows_seen + scores.size:
            self._fill = OverRows(_fill_values, self._loss)
        self._rows_seen += scores.size
        values = np.empty(scores.size)
        with np.errstate(all="ignore"):
            self._fill(scores=np.ravel(scores), labels=np.ravel(labels), out=values)
        return values.reshape(scores.shape)
