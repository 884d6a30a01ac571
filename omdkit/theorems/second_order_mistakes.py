import math
from collections.abc import Collection, Iterator

import attrs
import numpy as np

from omdkit.plugin import Array, Comparator, Run, Sides, Theorem, Trait, minimize_with_regularizer
from omdkit.theorems.common import gram_prior


@attrs.frozen
class SecondOrderMistakes(Theorem):
    """M + U ≤ L(u) + √(uᵀAu·(ln det(A/a) + 2U)), where U counts updates that are no mistakes"""

    name = "second_order_mistakes"
    measures = "updates"
    needs = (Trait.LOOKS_AHEAD, Trait.MARGIN, Trait.UNIT_STEPS, Trait.CONSTANT, Trait.NO_PENALTY)

    def unmet(self, traits: Collection[str]) -> list[str]:
        has_matrix = Trait.GRAM in traits or Trait.GRAM_DIAGONAL in traits
        return ([] if has_matrix else [f"{Trait.GRAM}, or its diagonal"]) + super().unmet(traits)

    def tightest(self, run: Run) -> Comparator:
        price = 2 * _capacity(run)[-1]
        return minimize_with_regularizer(run, lambda loss, g: loss + math.sqrt(abs(price * g)))

    def sides(self, run: Run, u: Array) -> Sides:
        squares = np.square(run.X @ u) if Trait.GRAM in run.traits else (run.X * run.X) @ (u * u)
        size = gram_prior(run) * float(u @ u) + run.total(run.h * squares)
        bound = run.total(run.losses(u)) + np.sqrt(size * _capacity(run))
        return Sides(run.total(run.c != 0), bound)


def _capacity(run: Run) -> Array:
    """ln det(A/a) + 2U."""
    logarithms = [np.log(diagonal).sum() for diagonal in _pivots(run, gram_prior(run))]
    capacity: Array = np.array(logarithms) + 2 * run.total((run.c != 0) & (run.y * run.scores > 0))
    return capacity


def _pivots(run: Run, a: float) -> Iterator[Array]:
    """Numbers whose product is det(A/a), worked out from the rows alone."""
    from scipy.linalg.lapack import dtpqrt

    width, full = run.X.shape[1], Trait.GRAM in run.traits
    root, diagonal = np.eye(width if full else 0, order="F"), np.ones(width)
    for stretch in run.stretches():
        rows = run.X[stretch.start + np.flatnonzero(run.h[stretch])] / math.sqrt(a)
        if not full:
            diagonal = diagonal + np.ravel((rows * rows).sum(axis=0))
        elif rows.shape[0]:
            dense = rows if isinstance(rows, np.ndarray) else rows.toarray()
            root = dtpqrt(0, min(width, 32), root, dense, overwrite_a=1)[0]
            diagonal = np.square(np.diag(root))
        yield diagonal
