"""What kernels work out from any loss, and a loss's values for whole arrays."""

import math
from contextlib import suppress

import numpy as np

from omdkit.engine.engines import link_loss
from omdkit.engine.native.loader import Routine
from omdkit.engine.records import Record
from omdkit.errors import PluginError
from omdkit.protocols import Loss
from omdkit.protocols.state import Array, kernel


@kernel
def loss_at(loss: Loss, s: float, y: float) -> float:
    return loss.value(s, y) if loss.admits(s, y) else math.inf


@kernel
def score_for(loss: Loss, y: float) -> float:
    """Where the loss for this label is least."""
    low, high = -40.0, 700.0
    for _ in range(40):
        middle = 0.5 * (low + high)
        low, high = (low, middle) if loss.derivative(middle, y) > 0 else (middle, high)
    return low


class LossRows(Record):
    loss: Loss
    scores: Array
    labels: Array
    out: Array
    reach: float = 0.0


def run_over_rows(routine: Routine[LossRows], rows: LossRows) -> None:
    """As machine code, if the loss compiles. A model on the reference engine needs none."""
    with suppress(PluginError):
        rows.loss = link_loss(rows.loss, True)
    with np.errstate(all="ignore"):
        (routine if hasattr(rows.loss, "address") else routine.function)(rows)


@Routine
@kernel
def _fill_losses(rows: LossRows) -> int:
    for i in range(rows.scores.size):
        rows.out[i] = loss_at(rows.loss, rows.scores[i], rows.labels[i])
    return 0


def loss_values(loss: Loss, scores: Array, labels: Array) -> Array:
    """ℓ(s, y) for arrays of one shape; infinite where the loss is undefined."""
    values = np.empty(scores.shape)
    run_over_rows(_fill_losses, LossRows(loss, np.ravel(scores), np.ravel(labels), values))
    return values
