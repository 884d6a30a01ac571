"""From the actions' estimates to their probabilities."""

import math
from collections.abc import Iterable, Sequence

from omdkit_bandit.models import Record, RewardModels

_GREED = 150.0
"""Exploring costs about the best action's variance over this, in every round, for good."""
_LEAST_SHARE = 0.001
"""Of an equal share of the rounds, which no action falls below."""
_PRIOR_TRIES = 20


def hopes(models: RewardModels, actions: Iterable[str], estimates: Iterable[float]) -> list[float]:
    """From 0 to 1 over the rewards so far, so that a loose stated range costs nothing."""
    start, width = models.least, models.most - models.least
    if width <= 0:  # as when clicks have come and no silence yet: nothing tells the actions apart
        return [0.0 for _ in actions]
    pairs = zip(map(models.records.get, actions), estimates, strict=True)
    return [_hope((estimate - start) / width, record, width) for record, estimate in pairs]


def _hope(estimate: float, record: Record | None, width: float) -> float:
    """The estimate, moved by the action's recent surprises, and raised if it is rarely tried.

    The raise is Bernstein's bound, at the rate of MOSS (Audibert and Bubeck 2009). An action on
    its first offer has none, so that a stream of new ones does not crowd out the known good ones.
    """
    if record is None:
        return estimate
    mean = min(max(estimate + record.surprise / width / (record.tries + _PRIOR_TRIES), 0.0), 1.0)
    tries = record.tries + 1
    rate = math.log(max(record.fair_tries / tries, 1.0)) / (2 * tries)
    return mean + math.sqrt(rate * mean * (1 - mean)) + 2 * rate


def probabilities(hopes: Sequence[float]) -> list[float]:
    """Inverse gap weighting, in units of the best action's variance.

    That is FastCB (Foster and Krishnamurthy 2021) for rare wins and rare losses alike. Its greed
    does not grow with time, since the world may change.
    """
    count, best = len(hopes), max(hopes)
    variance = max(best * (1 - best), 1e-3)
    shares = (variance / (variance + _GREED * (best - other)) for other in hopes)
    chances = [max(share, _LEAST_SHARE) / count for share in shares]
    chances[hopes.index(best)] += max(1 - math.fsum(chances), 0.0)
    return chances
