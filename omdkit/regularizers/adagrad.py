from collections.abc import Collection, Sequence

import attrs
import numpy as np

from omdkit.plugin import (
    FEATURES,
    DiagonalQuadratic,
    Field,
    Round,
    Shard,
    State,
    Trait,
    Values,
    kernel,
    play_the_mean,
    positive,
)


@attrs.frozen
class AdaGrad(DiagonalQuadratic):
    """½ Σ Dᵢwᵢ², with Dᵢ = delta + √(Σ ℓ'ᵢ² over past rounds)"""

    name = "adagrad"
    fields = {"root": Field((FEATURES,))}
    delta: float = attrs.field(default=1.0, validator=positive)

    @property
    def provides(self) -> Collection[str]:
        return (Trait.GROWING, *super().provides)

    @kernel
    def curvature(self, state: State) -> Values:
        return self.delta + state.root

    @kernel
    def update(self, state: State, z: Values, w: Values, round: Round) -> None:
        # The root is what is kept, so that scoring takes none.
        gradient = z * (1.0 / round.eta)
        state.root = np.sqrt(state.root * state.root + gradient * gradient)

    def merge(self, merged: State, shards: Sequence[Shard], round: Round) -> None:
        merged.root = np.hypot.reduce([shard.state.root for shard in shards])
        play_the_mean(self, merged, shards, round)
