import math

import attrs
import numpy as np

from omdkit.plugin import Array, Comparator, Run, Sides, Theorem, Trait, minimize_with_regularizer


@attrs.frozen
class Mistakes(Theorem):
    """Corollary 2: M ≤ L(u) + max(D, −Σ η_t) + A + √(A·L(u)), with A = 2·g(u)·X²/σ"""

    name = "mistakes"
    measures = "mistakes"
    needs = (
        Trait.MARGIN,
        Trait.UNIT_ON_MISTAKES,
        Trait.FIXED,
        Trait.WHOLE_SPACE,
        Trait.HOMOGENEOUS,
        Trait.CONSTANT,
        Trait.NO_PENALTY,
    )

    def tightest(self, run: Run) -> Comparator:
        price = 2 * float(run.norms.max())
        return minimize_with_regularizer(
            run, lambda loss, g: loss + price * g + math.sqrt(abs(price * g * loss))
        )

    def sides(self, run: Run, u: Array) -> Sides:
        margins, widest = run.y * run.scores, np.maximum.accumulate(run.norms)
        rates = np.where(margins > 0, np.abs(run.c), 0.0)  # of the updates that are no mistakes
        d = run.total(rates * ((rates * run.norms + 2 * margins) / (widest + (widest == 0)) - 2))
        loss, a = run.total(run.losses(u)), 2 * run.last.g(u) * run.largest(run.norms)
        bound = loss + np.maximum(d, -run.total(rates)) + a + np.sqrt(a * loss)
        return Sides(run.total(margins <= 0), bound, loss)
