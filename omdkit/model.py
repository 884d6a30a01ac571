"""The model that users hold."""

import threading
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from omdkit.composition import Composition, members
from omdkit.data.inputs import as_one_row
from omdkit.data.labels import Label
from omdkit.data.rows import Name, skips_bad_rows
from omdkit.errors import CompositionError, DataError, brief
from omdkit.learning import decisions, sweep
from omdkit.learning.learner import Learner, choose_engine
from omdkit.learning.one_row import SCORE_ONLY, OneRow
from omdkit.learning.snapshots import restore_snapshot, take_snapshot
from omdkit.state import Array
from omdkit.storage.archive import Snapshot, write_archive
from omdkit.storage.atomic import PathLike
from omdkit.storage.specs import check_savable

if TYPE_CHECKING:
    from omdkit.data.files.options import TableMemo


class Model:
    """An online learner. Make one with `compose`, `preset`, `from_spec` or `load`.

    Calls from several threads take turns, so each sees a whole model.
    """

    def __init__(self, composition: Composition, engine: str | None = None) -> None:
        self._wanted_engine = engine
        self._learner = Learner.blank(composition, choose_engine(composition, engine))
        self._one_row = OneRow(self._learner).run
        self._lock = threading.RLock()
        self._table: TableMemo | None = None

    def learn(
        self, X: Any, y: Any = None, weight: Any = None, on_bad: Literal["raise", "skip"] = "raise"
    ) -> Array:
        """Score each row, then learn it, in order. Gives the scores.

        X is a 2-D array, a SciPy sparse matrix, a data frame or a list of dicts. A bad row raises
        a `RowError` once the rows before it are learned; `on_bad="skip"` scores it NaN and goes on.
        """
        return self._learn(X, y, weight, (lambda *_: None) if skips_bad_rows(on_bad) else None)

    def _learn(self, X: Any, y: Any, weight: Any, on_bad: sweep.OnBad) -> Array:
        with self._lock:
            return sweep.Sweep(self._learner, X, y, weight, on_bad).run()

    def learn_one(self, x: Any, y: Any = None, weight: float = 1.0) -> Any:
        """`learn` for one dict or 1-D array. Gives its score, or one a class."""
        with self._lock:
            score = self._one_row(x, y, weight)
        if score is None:
            if np.ndim(y) or np.ndim(weight):
                raise DataError(f"one row has one label and weight, not {brief((y, weight))}")
            default = self._learner.composition.parts.rule.loss.default_label
            score = _only(self.learn(as_one_row(x), [default if y is None else y], [weight]))
        return score

    def decision_function(self, X: Any) -> Array:
        """The score that `learn` would give each row if it came next."""
        with self._lock:
            return sweep.score(self._learner, X)

    def decision_one(self, x: Any) -> Any:
        with self._lock:
            score = self._one_row(x, SCORE_ONLY, 0.0)
        return _only(self.decision_function(as_one_row(x))) if score is None else score

    def predict(self, X: Any) -> NDArray[Any]:
        """A label for each row, or its score for regression."""
        with self._lock:
            return decisions.predictions(self._learner.heads, self.decision_function(X))

    def predict_one(self, x: Any) -> Any:
        with self._lock:
            return decisions.prediction(self._learner.heads, self.decision_one(x))

    def predict_proba(self, X: Any) -> Array:
        """One column a class, in the order of `classes`."""
        self._check_probabilities()
        return decisions.probabilities(self._learner.composition, self.decision_function(X))

    def predict_proba_one(self, x: Any) -> Array:
        self._check_probabilities()
        scores = np.array([self.decision_one(x)])
        row: Array = decisions.probabilities(self._learner.composition, scores)[0]
        return row

    def _check_probabilities(self) -> None:
        composition = self._learner.composition
        if not decisions.has_probabilities(composition):
            raise CompositionError(
                f"a {composition.task} model with the {composition.parts.rule.loss.name} loss has "
                "no probabilities; the logistic loss gives them, and decision_function gives scores"
            )

    def _weights_and_bias(self) -> tuple[Array, Any]:
        with self._lock:
            learner, heads = self._learner, self._learner.heads
            rows = [learner.next_weights(heads.memories[key]) for key in heads.shown]
            table = np.reshape(rows, (len(rows), learner.slots))
        intercept = learner.composition.parts.intercept
        weights, bias = table[:, intercept:], table[:, :intercept].sum(axis=1)
        return (weights, bias) if heads.task == "multiclass" else (weights[0], float(bias[0]))

    @property
    def weights(self) -> Array:
        """The next round's w in column order, without the intercept; one row a class."""
        return self._weights_and_bias()[0]

    @property
    def bias(self) -> Any:
        """The intercept's weight, or 0 without one; one a class."""
        return self._weights_and_bias()[1]

    def named_weights(self) -> dict[Name, Any]:
        """`weights` by feature name, or by column where features have no names."""
        with self._lock:
            weights, names = self.weights.T, self.feature_names
        values = weights.tolist() if weights.ndim == 1 else list(weights)
        return dict(zip(names or range(len(values)), values, strict=True))

    @property
    def feature_names(self) -> list[Name] | None:
        """The name of each weight; None for positional or hashed features."""
        with self._lock:
            features = self._learner.features
            return list(features.names) if features.named and not features.hashed else None

    @property
    def classes(self) -> list[Label | None] | None:
        """None for regression, and [negative, positive] for a binary model."""
        return decisions.classes(self._learner.heads)

    @property
    def rounds(self) -> int:
        """The number of rows learned."""
        with self._lock:
            return self._learner.heads.first.rounds

    @property
    def engine(self) -> str:
        """ "compiled" or "reference"."""
        return self._learner.engine.name

    @property
    def spec(self) -> dict[str, Any]:
        """What `from_spec` needs to make this model anew, with every default written out."""
        return self._learner.composition.spec()

    def explain(self) -> str:
        """f_t, z_t, the engine in use, and which theorems apply and why others do not."""
        from omdkit.explanation import explain

        return explain(self._learner.composition, self.engine)

    def save(self, path: PathLike) -> None:
        """Write the model for `omdkit.load`. If that fails, an older file there stays whole."""
        self._check_savable()
        snapshot = self._snapshot()
        header = {"kind": "model", "spec": self.spec, **snapshot.header}
        write_archive(path, Snapshot(header, snapshot.arrays))

    def _check_savable(self) -> None:
        check_savable(members(self._learner.composition.parts), self.spec)

    def _snapshot(self) -> Snapshot:
        with self._lock:
            snapshot = take_snapshot(self._learner)
        snapshot.header.update(engine=self._wanted_engine, table=self._table)
        return snapshot

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_model, (self._learner.composition, self._snapshot(), self._wanted_engine)

    def __repr__(self) -> str:
        parts = self._learner.composition.parts
        names = " + ".join(part.name for part in (parts.reg, parts.rule, parts.schedule))
        return f"<omdkit.Model {names}, {parts.rule.loss.name} loss, {self.rounds:,} rounds>"


def restore_model(composition: Composition, snapshot: Snapshot, engine: str | None) -> Model:
    model = Model(composition, engine)
    restore_snapshot(model._learner, snapshot)
    model._table = snapshot.header["table"]
    return model


def _only(scores: Array) -> Any:
    return float(scores[0]) if scores.ndim == 1 else scores[0]
