import math
from collections.abc import Collection, Sequence

import attrs
import numpy as np

from omdkit.plugin import (
    FEATURES,
    Array,
    Field,
    Kernels,
    Regularizer,
    Round,
    Row,
    Shard,
    State,
    Trait,
    Values,
    kernel,
    play_the_mean,
    positive,
)
from omdkit.regularizers.gram import eliminate, factored, rotate, solve_upper, with_row


@attrs.frozen
class SecondOrder(Regularizer, Kernels):
    """½wᵀAw, with A = aI + Σ h·xxᵀ over past rows, plus the current xxᵀ if lookahead

    With b, a row joins A with the weight max(0, b − 1/χ), where χ = xᵀA⁻¹x before it, so that none
    leaves a χ above 1/b. A is kept as `gram` describes, with D = a + gain.
    """

    name = "second_order"
    needs = (Trait.ROWS,)
    fields = {
        "upper": Field((FEATURES, FEATURES)),
        "gain": Field((FEATURES,)),
        "centre": Field((FEATURES,)),
        "work": Field((FEATURES,), "scratch"),
        "share": Field((), "scratch"),
    }
    examples = ({"b": 2.0},)
    a: float = attrs.field(default=1.0, validator=positive)
    lookahead: bool = True
    b: float | None = attrs.field(default=None, validator=positive, kw_only=True)

    def __getattr__(self, name: str) -> None:
        if name != "b":  # which 0.1.0's pickles lack
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    @property
    def provides(self) -> Collection[str]:
        growth = Trait.GROWING_IF_ROWS_KEPT if self.lookahead else Trait.GROWING
        unweighted = Trait.GRAM, Trait.LOOKS_AHEAD if self.lookahead else Trait.TAKES_NEWTON_STEPS
        return (growth, Trait.NONNEGATIVE, Trait.HOMOGENEOUS, *(() if self.b else unweighted))

    @kernel
    def share(self, chi: float) -> float:
        """The weight with which a row joins A, in the look-ahead and then in an update."""
        if self.b is None:
            return 1.0
        return self.b - 1 / chi if self.b * chi > 1 else 0.0

    def _row_share(self, state: State) -> float:
        x = state.cached(self._white_row)
        return self.share(float(x @ x))

    def _ahead(self, state: State) -> float:
        return state.cached(self._row_share) if self.lookahead else 0.0

    def value(self, w: Array, state: State) -> float:
        past = (self.a + state.gain) @ np.square(w + state.upper @ w)
        return 0.5 * float(past + self._ahead(state) * np.square(w @ state.row))

    def gradient(self, w: Array, state: State) -> Values:
        pull = (self.a + state.gain) * (w + state.upper @ w)
        return pull + pull @ state.upper + self._ahead(state) * (w @ state.row) * state.row

    def conjugate(self, theta: Array, state: State) -> float:
        white = self._whiten(theta, state)
        return 0.5 * float(white @ self._look_ahead(white, state))

    def mirror(self, theta: Array, state: State) -> Array:
        white = self._look_ahead(self._whiten(theta, state), state)
        return solve_upper(state.upper, white / state.cached(self._root))

    def play(self, theta: Array, state: State, round: Round) -> Array:
        return self.mirror(theta, state) / round.scale

    def dual_norm(self, z: Array, state: State) -> float:
        return math.sqrt(2 * abs(self.conjugate(z, state)))

    def _root(self, state: State) -> Values:
        return np.sqrt(self.a + state.gain)

    def _whiten(self, z: Array, state: State) -> Values:
        """z in coordinates where the past rows' A is the identity."""
        if z is state.row:
            return state.cached(self._white_row)
        if (z == state.theta).all():  # the rotations kept digits that θ itself has lost
            return state.centre * state.cached(self._root)
        return solve_upper(state.upper, z, transposed=True) / state.cached(self._root)

    def _white_row(self, state: State) -> Values:
        return solve_upper(state.upper, state.row, transposed=True) / state.cached(self._root)

    def _look_ahead(self, white: Array, state: State) -> Values:
        """(I + k·xxᵀ)⁻¹·white in those coordinates: only the part along x shrinks."""
        if not self.lookahead:
            return white
        x = state.cached(self._white_row)
        chi = x @ x
        along = x * ((x @ white) / chi) if chi else 0.0
        return white - along + along / (1 + self.share(float(chi)) * chi)

    def update(self, state: State, z: Array, w: Array, round: Round) -> None:
        before, h = self.a + state.gain, round.h * state.cached(self._row_share)
        state.upper, after, state.centre = with_row(
            state.upper, before, state.centre, state.row, h, round.c
        )
        state.gain += np.maximum(after - before, 0.0)

    def merge(self, merged: State, shards: Sequence[Shard], round: Round) -> None:
        """θ and the data part of A add up. A is never formed, since that would lose digits."""
        from scipy.linalg import cholesky, solve_triangular

        n = merged.theta.size
        stacked: Values = np.empty((0, n + 1))
        for shard in shards:
            own, gauge = shard.state, round.scale / shard.scale if shard.scale < math.inf else 0.0
            merged.theta += gauge * own.theta
            rows = np.column_stack([own.upper + np.eye(n), gauge * own.centre])
            rows *= np.sqrt(self.a + own.gain)[:, None]
            stacked = np.linalg.qr(np.vstack([stacked, rows]), mode="r")[:n]
        # Every shard brought its own aI. Taking the spare ones out is well conditioned here.
        spare = solve_triangular(stacked[:, :n], math.sqrt(self.a * (len(shards) - 1)) * np.eye(n))
        rest = cholesky(np.eye(n) - spare.T @ spare)
        white = solve_triangular(rest, stacked[:, n], trans="T")
        merged.upper, pivots, merged.centre = factored(
            np.column_stack([rest @ stacked[:, :n], white])
        )
        merged.gain = np.maximum(pivots - self.a, 0.0)
        if self.b:  # A has then stopped growing with θ, so adding θ would overshoot
            play_the_mean(self, merged, shards, round)
            merged.centre = solve_upper(merged.upper, merged.theta, transposed=True) / pivots

    @kernel
    def look(self, state: State, x: Row, round: Round) -> tuple[float, float]:
        work = state.work
        _spread(x, work, round.width)
        score = chi = 0.0
        for i in range(round.width):
            pivot = work[i]
            if pivot != 0:
                feature = state.at(i, pivot)
                score += pivot * feature.centre
                chi += pivot * (pivot / (self.a + feature.gain))
                eliminate(work, state.upper, i, round.width)
        state.share = share = self.share(chi)
        shrink = 1 / (1 + share * chi) if self.lookahead else 1.0
        return score * shrink / round.scale, chi * shrink

    @kernel
    def commit(self, state: State, x: Row, round: Round) -> None:
        c, h = round.c, round.h * state.share
        if c == 0 and h == 0:
            return
        for j, value in x:
            state.at(j, value).theta += c * value
        work = state.work
        _spread(x, work, round.width)
        for i in range(round.width):
            pivot = work[i]
            if pivot != 0:
                feature = state.at(i, pivot)
                before, added = self.a + feature.gain, h * pivot * pivot
                inverse = 1 / (before + added)
                keep, centre = before * inverse, feature.centre
                feature.gain += added
                feature.centre = keep * centre + c * pivot * inverse
                rotate(work, state.upper, i, round.width, keep, h * pivot * inverse)
                c, h = keep * (c - h * pivot * centre), keep * h


@kernel
def _spread(x: Row, work: Values, width: int) -> None:
    for j in range(width):
        work[j] = 0.0
    for j, value in x:
        work[j] = value
