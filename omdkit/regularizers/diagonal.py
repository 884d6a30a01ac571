from collections.abc import Collection, Sequence

import attrs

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
class Diagonal(DiagonalQuadratic):
    """½wᵀAw, with only the diagonal of second_order's A"""

    name = "diagonal"
    needs = (Trait.ROWS,)
    fields = {"gain": Field((FEATURES,), combine="sum")}
    a: float = attrs.field(default=1.0, validator=positive)
    lookahead: bool = True

    @property
    def provides(self) -> Collection[str]:
        growth = (
            [Trait.LOOKS_AHEAD, Trait.GROWING_IF_ROWS_KEPT] if self.lookahead else [Trait.GROWING]
        )
        return (Trait.GRAM_DIAGONAL, *growth, *super().provides)

    @kernel
    def curvature(self, state: State) -> Values:
        return self.a + state.gain + (state.row * state.row if self.lookahead else 0.0)

    @kernel
    def update(self, state: State, z: Values, w: Values, round: Round) -> None:
        state.gain += round.h * state.row * state.row

    def merge(self, merged: State, shards: Sequence[Shard], round: Round) -> None:
        play_the_mean(self, merged, shards, round)
