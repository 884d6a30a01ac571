import math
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
    nonnegative,
    play_the_mean,
    positive,
)
from omdkit.regularizers import forgetting
from omdkit.regularizers.forgetting import FLOOR


@attrs.frozen
class Diagonal(DiagonalQuadratic):
    """½wᵀAw, with only the diagonal of second_order's A

    In each round `forget` multiplies A, and `walk` adds to 1/A, up to 1/a. Neither moves w, so a
    feature catches up when it next appears: `gain` then holds all of A as of the round `visited`.
    """

    name = "diagonal"
    examples = ({"forget": 0.9}, {"walk": 0.05, "lookahead": False})
    a: float = attrs.field(default=1.0, validator=positive)
    lookahead: bool = True
    forget: float | None = forgetting.factor()
    walk: float | None = attrs.field(default=None, validator=nonnegative, kw_only=True)

    @property
    def rates(self) -> tuple[float, float]:
        return math.log(self.forget or 1.0), float(self.walk or 0.0)

    @property
    def forgets(self) -> bool:
        return any(self.rates)

    @property
    def fields(self) -> dict[str, Field]:
        lazy = forgetting.per_feature_if(self.forgets, "point", "visited")
        return {"gain": Field((FEATURES,), combine="sum"), **lazy}

    @property
    def needs(self) -> Collection[str]:
        return (Trait.ROWS, Trait.ROUND_COUNT, *(forgetting.NEEDS if self.forgets else ()))

    @property
    def provides(self) -> Collection[str]:
        if self.forgets:
            return (Trait.FORGETS,)
        growth = (
            [Trait.LOOKS_AHEAD, Trait.GROWING_IF_ROWS_KEPT] if self.lookahead else [Trait.GROWING]
        )
        return (Trait.GRAM_DIAGONAL, *growth, *super().provides)

    @kernel
    def past(self, state: State) -> Values:
        """A, without the current row."""
        if not self.forgets:
            return self.a + state.gain
        idle, last = state.rounds + 1 - state.visited, state.gain + self.a * (state.gain == 0)
        kept = last * np.maximum(np.exp(self.rates[0] * idle), FLOOR)
        return np.maximum(kept / (1 + self.rates[1] * idle * kept), np.minimum(kept, self.a))

    @kernel
    def curvature(self, state: State) -> Values:
        return self.past(state) + (state.row * state.row if self.lookahead else 0.0)

    @kernel
    def remembered(self, theta: Values, state: State) -> Values:
        return theta - state.theta + self.past(state) * state.point if self.forgets else theta

    @kernel
    def update(self, state: State, z: Values, w: Values, round: Round) -> None:
        added = round.h * state.row * state.row
        if not self.forgets:
            state.gain += added
            return
        is_visited, after = 1.0 * ((added != 0) | (z != 0)), self.past(state) + added
        state.point += (z - added * state.point) / after
        state.gain = is_visited * after + (1 - is_visited) * state.gain
        state.visited = np.maximum(state.visited, is_visited * round.t)

    def merge(self, merged: State, shards: Sequence[Shard], round: Round) -> None:
        play_the_mean(self, merged, shards, round)
