import attrs
import numpy as np

from omdkit.plugin import Array, Comparator, Run, Sides, Trait
from omdkit.theorems.common import RegretTheorem, gram_prior


@attrs.frozen
class VawRegret(RegretTheorem):
    """R ≤ a‖u‖²/2 + (Y²/2) Σ x_tᵀA_t⁻¹x_t, with Y = max |y|"""

    name = "vaw_regret"
    needs = (
        Trait.GRAM,
        Trait.LOOKS_AHEAD,
        Trait.LABEL_INPUT,
        Trait.KEEPS_ROWS,
        Trait.SQUARED,
        Trait.CONSTANT,
        Trait.NO_PENALTY,
    )

    def tightest(self, run: Run) -> Comparator:
        return run.final_point()  # the ridge solution

    def sides(self, run: Run, u: Array) -> Sides:
        spread = run.largest(np.square(run.y)) * run.total(run.norms)
        return run.regret(u, (gram_prior(run) * float(u @ u) + spread) / 2)
