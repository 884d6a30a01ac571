"""A model of what the blend misses, and the band around it."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

import omdkit
from omdkit.plugin import Array

_BAND_FEATURES = "ahead", "trials", "noise", "calendar"
LINE = len(_BAND_FEATURES) + 2
"""What the band learns from: those, the known columns' effect, and the error of its centre."""
_SHUFFLED = 8192


class Corrector:
    """Neighbouring rows err together, and a forecast has no neighbour's error to go by.

    So the band learns from errors in a seeded random order, a block at a time.
    """

    def __init__(self, level: float | None) -> None:
        self.model = omdkit.preset("forest", task="regression")
        self.band = omdkit.preset("auto", task="regression", interval=level)
        self.waiting: Array = np.zeros((0, LINE))
        self._level = level

    def learn(
        self,
        columns: Mapping[str, Any],
        labels: Array,
        counts: np.ndarray,
        uninformed: Array | None = None,
    ) -> Array:
        """Gives its scores. `uninformed` are those of a model that lacks the known columns."""
        scores = self.model.learn(pa.table(columns), labels, 1.0 * counts)
        if self._level:
            rows, centres = _band_inputs(columns, scores, uninformed)
            lines = np.column_stack([rows, labels - centres])
            self.waiting = np.vstack([self.waiting, lines[counts]])
        while len(self.waiting) >= _SHUFFLED:
            _learn_shuffled(self.band, self.waiting[:_SHUFFLED])
            self.waiting = self.waiting[_SHUFFLED:]
        return scores

    def frozen(self) -> Callable[[Mapping[str, Any], Array | None], Array]:
        """It gives a line of predictions, and lines of any low and high ends."""
        model, band = self.model.frozen(), copy.copy(self.band)
        _learn_shuffled(band, self.waiting)
        band = band.frozen()

        def predict(columns: Mapping[str, Any], uninformed: Array | None) -> Array:
            scores = model.predict(pa.table(columns))
            if not self._level:
                return np.array([scores])
            rows, centres = _band_inputs(columns, scores, uninformed)
            low, high = centres + band.predict_interval(rows).T
            return np.array([scores, np.minimum(low, scores), np.maximum(high, scores)])

        return predict


def _band_inputs(
    columns: Mapping[str, Any], scores: Array, uninformed: Array | None
) -> tuple[Array, Array]:
    """The band's rows, and its centres: the part of the scores that it trusts.

    That is all of them one step ahead. Further out, the model has learned the rows between origin
    and target, which flatters it, so in the end only the known columns' effect is left.
    """
    effects = np.zeros_like(scores) if uninformed is None else scores - uninformed
    centres = effects + (scores - effects) * np.exp(-2 * columns["ahead"])
    return np.column_stack([*(columns[name] for name in _BAND_FEATURES), effects]), centres


def _learn_shuffled(band: omdkit.Model, lines: Array) -> None:
    if len(lines):
        lines = np.random.default_rng(band.rounds).permutation(lines)
        band.learn(lines[:, :-1], lines[:, -1])
