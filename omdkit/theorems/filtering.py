import attrs
import numpy as np

from omdkit.plugin import Array, Comparator, Run, Sides, Theorem, Trait


@attrs.frozen
class Filtering(Theorem):
    """Σ (s_t − ⟨u, x_t⟩)² ≤ 2·X²·g(u)/σ + Σ (y_t − ⟨u, x_t⟩)²"""

    name = "filtering"
    measures = "squared distance from u's scores"
    needs = (
        Trait.FIXED,
        Trait.NONNEGATIVE,
        Trait.WHOLE_SPACE,
        Trait.SUBGRADIENT,
        Trait.SQUARED,
        Trait.UNIT_RATE,
        Trait.MAX_NORM,
        Trait.NO_PENALTY,
    )

    def tightest(self, run: Run) -> Comparator:
        return run.final_point()  # the squares of ⟨u, x⟩ cancel, which leaves f_T(u) − ⟨θ, u⟩

    def sides(self, run: Run, u: Array) -> Sides:
        theirs = run.X @ u
        bound = 2 * run.largest(run.norms) * run.last.g(u) + run.total(np.square(run.y - theirs))
        return Sides(run.total(np.square(run.scores - theirs)), bound)
