import attrs
import numpy as np

from omdkit.plugin import Array, Comparator, Run, Sides, Theorem


@attrs.frozen
class LinearRegret(Theorem):
    """Lemma 1: Σ⟨z_t, u − w_t⟩ ≤ f_T(u) + Σ (‖z_t‖*²/(2β_t) + f_t*(θ_t) − f_{t−1}*(θ_t))"""

    name = "linear_regret"
    measures = "linearised regret"

    def tightest(self, run: Run) -> Comparator:
        return run.final_point()

    def sides(self, run: Run, u: Array) -> Sides:
        theirs, ours = run.c * (run.X @ u), run.c * run.scores
        steps, f = run.steps, run.along(lambda moment: moment.f(u))
        # Each drift is the difference of two conjugates, and carries their rounding.
        size = run.total(np.abs(theirs) + np.abs(ours) + steps + 1e-3 * np.abs(run.conjugates))
        bound = f + run.total(steps + run.drift)
        return Sides(run.total(theirs - ours), bound, size + np.abs(f), _breach_of_4(run))


def _breach_of_4(run: Run) -> str | None:
    """(4): f_t*(θ_t) − f_{t−1}*(θ_t) ≤ f_{t−1}(w_t) − f_t(w_t), in every round."""
    played = run.last.scale * np.abs(run.g_played) + run.eta * run.rounds * run.penalties
    size = np.abs(run.conjugates) + np.abs(run.drift) + np.abs(run.drift_bound) + played
    broken = np.flatnonzero(run.drift - run.drift_bound > 1e-7 * size + 1e-12 * run.last.scale)
    if not broken.size:
        return None
    t = broken[0]
    return f"(4) fails at round {t + 1:,}: {run.drift[t]:.9g} is above {run.drift_bound[t]:.9g}"
