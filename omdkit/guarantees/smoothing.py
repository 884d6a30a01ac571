"""Any loss with its kink rounded off, so that a quasi-Newton method can minimise it."""

import math
from typing import Any

import numpy as np

from omdkit.engine.losses import bind_part, over_rows
from omdkit.engine.native import unpack
from omdkit.protocols import Loss
from omdkit.state import Array, kernel
from omdkit.traits import Trait


@kernel
def _fill(arguments: Any) -> int:
    """The mean over s ± reach of the greater of the two end tangents: value, slope, curvature."""
    part, scores, labels, reach, out = unpack(arguments)
    loss, n, mu = bind_part(part), scores.size, reach[0]
    for i in range(n):
        s, y = scores[i], labels[i]
        if not (loss.admits(s - mu, y) and loss.admits(s + mu, y)):
            out[i], out[n + i], out[2 * n + i] = math.inf, 0.0, 0.0
            continue
        if mu == 0:
            out[i], out[n + i] = loss.value(s, y), loss.derivative(s, y)
            out[2 * n + i] = loss.curvature(s, y)
            continue
        left, right = loss.derivative(s - mu, y), loss.derivative(s + mu, y)
        low, bend = loss.value(s - mu, y), right - left
        out[i], out[n + i], out[2 * n + i] = low + mu * left, left, bend / (2 * mu)
        if bend > 0:
            past_kink = min(max((loss.value(s + mu, y) - low - 2 * mu * left) / bend, 0.0), 2 * mu)
            out[i] += bend * past_kink * past_kink / (4 * mu)
            out[n + i] += bend * past_kink / (2 * mu)
    return 0


class SmoothLoss:
    def __init__(self, loss: Loss, labels: Array, weights: Array | float = 1.0) -> None:
        self._fill = over_rows(_fill, loss, 4)
        self._labels, self._weights = np.ascontiguousarray(labels), weights
        self.is_smooth = Trait.CURVED in loss.provides
        self.unit = float(np.median(np.abs(labels - np.median(labels)))) or 1.0
        """The scale of the scores, to which the rounding is relative."""

    def __call__(self, scores: Array, rounding: float) -> tuple[float, Array, Array]:
        """The total, and each row's first and second derivative."""
        out = np.empty(3 * scores.size)
        reach = np.array([0.0 if self.is_smooth else rounding * self.unit])
        self._fill(np.ascontiguousarray(scores), self._labels, reach, out)
        values, slopes, curvatures = out.reshape(3, -1) * self._weights
        return float(values.sum()), slopes, curvatures
