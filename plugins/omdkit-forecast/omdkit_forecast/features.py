"""From the series' past to a row for the model. Nothing here reads past a row's origin.

Simple forecasts, the anchors, are weighed by how well each has lately done for this series at
this distance. The model learns what that blend misses, in units of the anchors' recent error.

Errors are judged by their size, which suits a median. For a series that is mostly 0 the median is
of no use, so there they are judged by their square, and the forecast is a mean.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from omdkit.plugin import Array

Places = NDArray[np.intp]
_TRIALS, _CYCLES, _LEVEL_TERMS = 32, (7, 4), 24
_LEAST_SCALE = 1e-3
"""Of the series' spread, so that one whose anchors have made no error can still surprise."""
_MOST_LABEL, _SPARSE_KNEE = 4.0, 4.0
"""In knees, and in scales."""
_FAR_PRIOR = 16.0
"""The weight of a mostly-zero series' long mean, beside another anchor that does as well."""


def _spaced(span: int, count: int, power: float = 1.0) -> Places:
    """Up to `count` lags below `span`. A power over 1 crowds them toward 0."""
    return np.unique((span * (np.arange(count) / count) ** power).astype(np.intp))


class Lags:
    """How far back everything looks."""

    def __init__(self, seasons: Sequence[int], horizon: int) -> None:
        self.seasons = seasons
        self.cycle = seasons[0] if seasons else 6
        self.longest = max(seasons, default=self.cycle)
        self.level = _spaced(self.cycle, _LEVEL_TERMS)
        self.long_level = self.cycle * np.arange(6 if self.cycle < 30 else 2)
        self.far_level = self.cycle * self.long_level.size * np.arange(6)
        self.trials = _spaced(7 * self.cycle if len(seasons) > 1 else 48, _TRIALS, 1.3)
        self.cycles = [season * np.arange(n) for season, n in zip(seasons, _CYCLES, strict=False)]
        deepest = max(back[-1] for back in (*self.cycles, self.long_level))
        deepest = max(deepest, self.long_level[-1] + self.far_level[-1])
        reach = self.trials[-1] + 2 * horizon + 2 * self.longest + 2 * self.cycle
        self.window = int(reach + deepest)

    def shortened(self, gap: int) -> int:
        """A long gap loses whole seasons, so that the series' past stays in its window."""
        return (gap - 1) % self.longest + 1


class Examples(NamedTuple):
    features: dict[str, Array]
    blend: Array
    scale: Array
    """0 where the series has never moved."""
    knee: Array
    """The miss, in scales, past which a label grows only as its logarithm."""

    def labels(self, values: Array) -> Array:
        """One surprise teaches little, unless the series consists of surprises."""
        misses = (values - self.blend) / np.where(self.scale > 0, self.scale, np.inf)
        labels: Array = self.knee * np.arcsinh(misses / self.knee).clip(-_MOST_LABEL, _MOST_LABEL)
        return labels

    def values(self, labels: Array) -> Array:
        """A series that has never moved has no scale, and so no width."""
        misses = self.knee * np.sinh(np.where(self.scale > 0, labels, 0.0) / self.knee)
        values: Array = self.blend + misses * self.scale
        return values


def _mean(values: Array) -> Array:
    """Along the last axis, of those that are not NaN."""
    is_known = ~np.isnan(values)
    mean: Array = np.where(is_known, values, 0.0).sum(axis=-1) / is_known.sum(axis=-1)
    return mean


def _faded(distances: Array) -> Array:
    """An anchor that lies far from the blend does not suit this series, and so says nothing."""
    return distances / (1 + (distances / 3) ** 2)


class Past:
    """Several series end to end, with NaN for a missing time, and their running means."""

    def __init__(self, series: Sequence[Array], lags: Lags) -> None:
        self._lags, sizes = lags, [one.size for one in series]
        self.ends = np.cumsum(sizes)
        self._values = values = np.concatenate(series)
        places = np.arange(values.size)
        self.ages = places - np.repeat(self.ends - sizes, sizes)
        self._last = values[np.maximum.accumulate(np.where(np.isnan(values), 0, places))]
        self._level = self._smoothed(values, lags.level, self._last)
        self._long_level = self._smoothed(self._level, lags.long_level, self._last)
        self._profiles = [self._smoothed(values, back, np.nan) for back in lags.cycles]
        self._mean_levels = [self._smoothed(self._level, back, np.nan) for back in lags.cycles]
        self._filled = [np.where(np.isnan(values), profile, values) for profile in self._profiles]

    def _smoothed(self, values: Array, lags: Places, otherwise: Array | float) -> Array:
        total, count = np.zeros((2, size := values.size))
        is_known = ~np.isnan(values)
        for lag in lags[lags < size]:
            counts = is_known[: size - lag] & (self.ages[lag:] >= lag)
            total[lag:] += np.where(counts, values[: size - lag], 0.0)
            count[lag:] += counts
        return np.where(count > 0, total / np.maximum(count, 1), otherwise)

    def _far_mean(self, values: Array) -> Array:
        for lags in self._lags.level, self._lags.long_level, self._lags.far_level:
            values = self._smoothed(values, lags, np.nan)
        return values

    @cached_property
    def _far(self) -> tuple[Array, Array]:
        """Over a long past: the mean, and the usual size of a value that is not 0."""
        values = self._values
        return self._far_mean(values), self._far_mean(values**2) / self._far_mean(np.abs(values))

    def _back(self, origins: Places, lags: Places, *channels: Array) -> list[Array]:
        """Each channel so many steps before each origin, or NaN before its series began."""
        is_inside = lags <= self.ages[origins]
        places = np.where(is_inside, origins - lags, 0)
        return [np.where(is_inside, channel[places], np.nan) for channel in channels]

    def _anchors(self, origins: Places, ahead: Places, back: Places) -> dict[str, Array]:
        """As each would have been made `back` steps before the origin."""
        lags, levels = self._lags, (self._last, self._level, self._long_level)
        last, level, long_level = self._back(origins, back, *levels)
        (earlier,) = self._back(origins, back + 2 * lags.cycle, self._level)
        drift = (level - earlier) / (2 * lags.cycle) * ahead
        anchors = {"last": last, "level": level, "long level": long_level, "drift": last + drift}
        for k, season in enumerate(lags.seasons):
            lag, seasonal = -(-ahead // season) * season, (self._filled[k], self._profiles[k])
            naive, profile = self._back(origins, back + lag - ahead, *seasonal)
            then = self._back(origins, back + lag, *seasonal, self._level, self._mean_levels[k])
            anchors |= {
                f"naive {k}": naive,
                f"naive {k} from last": naive + last - then[0],
                f"naive {k} from level": naive + level - then[2],
                f"profile {k}": profile,
                f"profile {k} from last": profile + last - then[1],
                f"profile {k} from level": profile + level - then[3],
            }
        return anchors

    def naive(self, origins: Places, ahead: Places) -> list[Array]:
        """The last value, and the latest in the same phase of each season, if there is one."""
        anchors = self._anchors(origins, ahead, np.zeros_like(ahead))
        seasonal = (anchors[f"naive {k}"] for k in range(len(self._lags.seasons)))
        last = anchors["last"]
        return [last, *(np.where(np.isnan(naive), last, naive) for naive in seasonal)]

    def are_closed(self, origins: Places, ahead: Places) -> NDArray[np.bool_]:
        anchors = self._anchors(origins, ahead, np.zeros_like(ahead))
        are_closed = np.zeros(origins.size, np.bool_)
        for k, season in enumerate(self._lags.seasons):
            are_closed |= np.isnan(anchors[f"profile {k}"]) & (self.ages[origins] >= 2 * season)
        return are_closed

    @np.errstate(all="ignore")
    def examples(self, origins: Places, ahead: Places) -> Examples:
        lags, column, steps = self._lags, origins[:, None], ahead[:, None]
        now = self._anchors(origins, ahead, np.zeros_like(ahead))
        anchors = np.column_stack(list(now.values()))
        (truth,) = self._back(column, lags.trials, self._values)
        trials = self._anchors(column, steps, lags.trials + steps)
        errors = truth[:, None] - np.stack(list(trials.values()), axis=1)
        weights, sizes = _weights(np.abs(errors), ~np.isnan(anchors))
        last = anchors[:, :1]
        blend = last[:, 0] + (weights * np.nan_to_num(anchors - last)).sum(axis=1)
        scale = (weights * sizes).sum(axis=1)
        is_sparse = _mean(np.where(np.isnan(truth), np.nan, truth == 0)) >= 0.5
        if is_sparse.any():
            blend[is_sparse], scale[is_sparse] = self._sparse_blend(
                origins[is_sparse], anchors[is_sparse], truth[is_sparse], errors[is_sparse]
            )

        spread = _mean(np.abs(truth - last))
        scale = np.fmax(scale, _LEAST_SCALE * spread)
        scale = np.where(scale > 1e-12 * np.abs(blend), scale, 0.0)

        misses = (weights[:, :, None] * np.nan_to_num(errors)).sum(axis=1)
        amounts = {name: anchor - blend for name, anchor in now.items()}
        amounts |= self._details(origins, ahead, blend)
        features = {name: _faded(amount / scale) for name, amount in amounts.items()}
        for count in 1, 4, _TRIALS:
            features[f"miss {count}"] = np.arcsinh(misses[:, :count].mean(axis=1) / scale)
        features |= {
            "ahead": np.log(ahead),
            "trials": (~np.isnan(errors[:, 0])).sum(axis=1) / lags.trials.size,
            "noise": np.log(scale / (spread + scale)),
        }
        known = {
            name: np.nan_to_num(feature, posinf=0, neginf=0) for name, feature in features.items()
        }
        return Examples(known, blend, scale, np.where(is_sparse, _SPARSE_KNEE, 1.0))

    def _sparse_blend(
        self, origins: Places, anchors: Array, truth: Array, errors: Array
    ) -> tuple[Array, Array]:
        """The blend and the scale, with the long mean as one more anchor."""
        mean, size = (np.nan_to_num(channel[origins, None]) for channel in self._far)
        anchors = np.hstack([anchors, mean])
        errors = np.hstack([errors, (truth - mean)[:, None]])
        # Trials in which nothing came say little, so each anchor is charged for one that did.
        squares = errors**2 + size[:, :, None] ** 2 / _TRIALS
        weights, sizes = _weights(squares, ~np.isnan(anchors))
        weights[:, -1] *= _FAR_PRIOR
        weights /= weights.sum(axis=1, keepdims=True)
        blend = (weights * np.nan_to_num(anchors)).sum(axis=1)
        return blend, np.sqrt((weights * sizes).sum(axis=1))

    def _details(self, origins: Places, ahead: Places, blend: Array) -> dict[str, Array]:
        """The latest changes, which fade with distance, and the neighbours of each phase."""

        def value(lag: Places | int) -> Array:
            return self._back(origins, np.maximum(lag, 0), self._last)[0]

        changes = {f"change {lag}": value(0) - value(lag) for lag in (1, 3)}
        details = {}
        for k, season in enumerate(self._lags.seasons):
            lag = -(-ahead // season) * season - ahead
            for shift in 0, 1:
                changes[f"surprise {k} {shift}"] = value(shift) - value(shift + season)
            details[f"before {k}"] = value(lag + 1) - value(lag)
            details[f"after {k}"] = value(lag - 1) - value(lag)
            for cycles in 1, 2:
                details[f"phase {k} {cycles}"] = value(lag + cycles * season) - blend
        return (
            details | changes | {f"near {name}": change / ahead for name, change in changes.items()}
        )


def _weights(errors: Array, is_known: NDArray[np.bool_]) -> tuple[Array, Array]:
    """Each anchor's weight and mean error. One with few trials is drawn to the mean."""
    is_tried, trials = ~np.isnan(errors), errors.shape[2]
    recency = np.exp(-2 * np.arange(trials) / trials)
    totals = (np.nan_to_num(errors) * recency).sum(axis=2)
    sizes, counts = totals / (is_tried * recency).sum(axis=2), is_tried.sum(axis=2)
    shrinkage = (1 - counts / trials) ** 2 / (1 + counts)
    sizes = np.nan_to_num(sizes) + shrinkage * np.nan_to_num(_mean(sizes))[:, None]
    best = np.where(is_known, sizes, np.inf).min(axis=1, keepdims=True)
    weights = np.where(is_known & (sizes > 0), best / sizes, is_known) ** 6
    return weights / weights.sum(axis=1, keepdims=True), sizes
