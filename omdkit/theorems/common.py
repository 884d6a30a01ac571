"""What several theorems share."""

import attrs
import numpy as np

from omdkit.plugin import Comparator, Run, Theorem, best_in_hindsight


class RegretTheorem(Theorem):
    """A bound on regret, reported against the best fixed model."""

    def comparator(self, run: Run) -> Comparator:
        if best := best_in_hindsight(run):
            return best
        note = "tightest found: no u is best, as the loss falls for ever (separable data)"
        return attrs.evolve(self.tightest(run), note=note)


def gram_prior(run: Run) -> float:
    """a, for a regularizer whose A starts as aI."""
    first = next(run.moments(np.array([1])))
    first.state.row = np.zeros(first.shape)
    return 2 * first.g(np.eye(1, run.X.shape[1])[0])
