"""What a regularizer's `merge` is handed, and the merge that suits first-order learners."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from omdkit.protocols.state import Array, Round, State


@attrs.frozen(eq=False)
class Shard:
    """One of the models being merged, with its features in the merged model's order."""

    state: State
    weights: Array
    """Its next w."""
    scale: float
    """Its next round's scale."""
    share: float
    """Its fraction of all the rounds."""


def mean_weights(shards: Sequence[Shard]) -> Array:
    """The mean of the shards' w, each by its share of the rounds."""
    return sum((shard.share * shard.weights for shard in shards), np.zeros(1))


def play_the_mean(reg: Any, merged: State, shards: Sequence[Shard], round: Round) -> None:
    """Set θ = ∇f(mean w), so that the merged model plays that mean. It needs `reg.gradient`.

    Adding the shards' θ would overshoot, because each has already reached its own optimum.
    """
    w = mean_weights(shards)
    merged.theta = round.eta * round.t * round.penalty.gradient(w)
    if round.scale < np.inf:
        merged.theta += round.scale * reg.gradient(w, merged)
