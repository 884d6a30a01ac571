import math

import attrs
import numpy as np

from omdkit.plugin import Array, Comparator, Run, Sides, Theorem, Trait, minimize_with_regularizer


@attrs.frozen
class WeightedUpdates(Theorem):
    """Lemma 3: Σ η_t ≤ Σ η_t·ℓ_t(u) + 2√(f_T(u)·[B + Σ (η_t²‖x_t‖*²/(2β_t) + η_t·y_t·s_t)]₊)"""

    name = "weighted_updates"
    measures = "updates"
    needs = (Trait.MARGIN, Trait.WHOLE_SPACE, Trait.HOMOGENEOUS, Trait.NO_PENALTY)

    def tightest(self, run: Run) -> Comparator:
        price = run.last.scale * _bracket(run)[-1]
        return minimize_with_regularizer(
            run, lambda loss, g: loss + 2 * math.sqrt(abs(price * g)), weights=np.abs(run.c)
        )

    def sides(self, run: Run, u: Array) -> Sides:
        rates, f = np.abs(run.c), run.along(lambda moment: moment.f(u))
        return Sides(
            run.total(rates), run.total(rates * run.losses(u)) + 2 * np.sqrt(f * _bracket(run))
        )


def _bracket(run: Run) -> Array:
    terms = np.array([run.drift, run.steps, run.c * run.scores])
    # The terms can cancel to 0, where the square root would magnify their rounding.
    rounding = 1e-14 * run.total(np.abs(terms).sum(axis=0) + np.abs(run.conjugates))
    return np.maximum(run.total(terms.sum(axis=0)) + rounding, 0.0)
