"""River estimators. Dicts may hold numbers and text, and need no scaler or encoder in front."""

import inspect
from typing import Any

from omdkit.adapters.estimators import build_model
from omdkit.errors import needs_extra
from omdkit.models.model import driver_of

with needs_extra("river"):
    from river import base

__all__ = ["OMDClassifier", "OMDRegressor"]


class _Estimator:
    def _start(self, task: str, parameters: dict[str, Any]) -> None:
        names = inspect.signature(type(self)).parameters
        vars(self).update({name: parameters[name] for name in names if name in parameters})
        self.model = build_model(self, task)


class OMDClassifier(_Estimator, base.Classifier):
    """A classifier. With no arguments it is the preset `auto`, and takes classes as they come.

    `preset` is a name, or a mapping with `name` and keywords; a part given beside it replaces the
    preset's own. `multiclass=False` learns one score instead of one a class, which is quicker for
    two classes. The other parameters are `omdkit.compose`'s. `model` is the omdkit model.
    """

    multiclass: bool

    def __init__(
        self,
        reg: Any = None,
        rule: Any = None,
        schedule: Any = None,
        *,
        preset: Any = None,
        penalty: Any = None,
        intercept: bool | None = None,
        missing: str = "error",
        categorical: Any = None,
        hash_bits: int | None = None,
        engine: str | None = None,
        multiclass: bool = True,
    ) -> None:
        self._start("multiclass" if multiclass else "binary", locals())

    @property
    def _multiclass(self) -> bool:
        return self.multiclass

    def learn_one(self, x: Any, y: Any, w: float = 1.0) -> None:
        self.model.learn_one(x, y, w)

    def predict_one(self, x: Any, **kwargs: Any) -> Any:
        return self.model.predict_one(x) if self.model.rounds else None

    def predict_proba_one(self, x: Any, **kwargs: Any) -> dict[Any, float]:
        if not driver_of(self.model).blueprint.has_probabilities:
            raise NotImplementedError("only the logistic loss gives probabilities")
        labels: list[Any] = self.model.classes or []
        if self.multiclass and not labels:
            return {}
        if not self.multiclass:
            # River's binary labels are False and True, so one that is unseen still has a name.
            known = labels if self.model.rounds else [None, None]
            labels = [bool(k) if label is None else label for k, label in enumerate(known)]
        return dict(zip(labels, self.model.predict_proba_one(x).tolist(), strict=True))


class OMDRegressor(_Estimator, base.Regressor):
    """A regressor, with the parameters of `OMDClassifier`. With no arguments it is `auto`."""

    def __init__(
        self,
        reg: Any = None,
        rule: Any = None,
        schedule: Any = None,
        *,
        preset: Any = None,
        penalty: Any = None,
        intercept: bool | None = None,
        missing: str = "error",
        categorical: Any = None,
        hash_bits: int | None = None,
        engine: str | None = None,
    ) -> None:
        self._start("regression", locals())

    def learn_one(self, x: Any, y: Any, w: float = 1.0) -> None:
        self.model.learn_one(x, y, w)

    def predict_one(self, x: Any) -> Any:
        return self.model.decision_one(x)
