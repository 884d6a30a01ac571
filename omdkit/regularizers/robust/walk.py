"""`robust`'s random walk: variances grow, up to their priors, and w stays where it is."""

import attrs

from omdkit.plugin import Row, State, kernel
from omdkit.regularizers.robust.kernels import RobustKernels
from omdkit.regularizers.robust.seats import loosen, variance_of


@kernel
def period_of(seats: int) -> int:
    """The block walks at a cost of O(seats³), so a large one takes many rounds' steps at once."""
    return 1 + seats * seats // 256


@attrs.frozen
class WalkingKernels(RobustKernels):
    """A feature outside the block walks only in the rounds that have it."""

    walk: float
    walk_intercept: float

    @kernel
    def learn_prior(
        self, state: State, crowd: float, sensitivity: float, residual: float, h: float, t: float
    ) -> None:
        """A walk forgets its prior, so there is none to learn."""
        return

    @kernel
    def wander(self, state: State, x: Row, t: float) -> None:
        for j, value in x:
            feature = state.at(j, value)
            if value != 0 and feature.seat == 0:
                feature.variance += max(min(self.walk, 1 / self.a_diagonal - feature.variance), 0.0)
        n = int(state.seated)
        if state.intercept:
            state.variances[0] += max(
                min(self.walk_intercept, 1 / self.a - state.variances[0]), 0.0
            )
        if self.walk == 0 or t % period_of(n) != 0:
            return
        for i in range(int(state.intercept), n):
            room = 1 / self.a - variance_of(state, i)
            if state.holder[i] != 0 and room > 0:
                feature = state.at(int(state.holder[i]) - 1, 0.0)
                loosen(state, feature, i, min(self.walk * period_of(n), room))
