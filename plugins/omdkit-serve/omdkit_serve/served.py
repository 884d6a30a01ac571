"""The model with its recent losses. A lesson does the same to both when it is replayed."""

import copy
import math
import warnings
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
from pydantic_core import to_json

import omdkit
from omdkit.errors import CompositionError, DataError, RowError
from omdkit_serve.origin import Origin

RECENT_ROWS = 1000
Answer: TypeAlias = dict[str, Any]
Lesson: TypeAlias = Sequence[dict[str, Any]]
"""Rows with `y` and perhaps `weight`. All have `x`, or all a `ticket` and its `answer`."""


class Served:
    def __init__(self, model: omdkit.Model, recent: Iterable[Any], open_preset: str | None) -> None:
        self.model, self.recent = model, deque(recent, RECENT_ROWS)
        """Each row's weight and losses."""
        self.task, self._open_preset = model.spec["task"], open_preset

    def copy(self) -> "Served":
        return Served(copy.copy(self.model), self.recent, self._open_preset)

    @property
    def is_task_open(self) -> bool:
        return bool(self._open_preset) and self.task == "binary" and not self.model.rounds

    def predict(self, rows: list[Any], needs_tickets: bool) -> tuple[list[Answer], list[Any]]:
        model = self.model
        if needs_tickets:
            tickets = model.issue_many(rows)
            for ticket in () if model.rounds else tickets:
                ticket["is_blind"] = True  # scored before any label, so its loss says nothing
            return self._answers([own["score"] for own in tickets]), tickets
        scores = [model.decision_one(rows[0])] if len(rows) == 1 else model.decision_function(rows)
        return self._answers(scores), [None] * len(rows)

    def learn(self, lesson: Lesson) -> None:
        """A bad row raises once those before it are learned."""
        if self.is_task_open and (task := _task_of([row["y"] for row in lesson])) != self.task:
            with suppress(CompositionError):  # a preset for classes alone
                self.model, self.task = Origin(self._open_preset, task=task).model(), task
        y = np.fromiter((row["y"] for row in lesson), object)
        weights = [row.get("weight", 1.0) for row in lesson]
        has_tickets, refusal = "ticket" in lesson[0], None
        scores: Any = None
        is_blind = self.task == "regression" and not (has_tickets or self.model.rounds)
        try:
            if has_tickets and len(lesson) == 1:
                self.model.redeem(lesson[0]["ticket"], y[0], weights[0])
            elif has_tickets:
                self.model.redeem_many([row["ticket"] for row in lesson], y, weights)
            elif len(lesson) == 1:
                scores = [self.model.learn_one(lesson[0]["x"], y[0], weights[0])]
            else:
                scores = self.model.learn([row["x"] for row in lesson], y, weights)
        except RowError as error:
            scores, refusal, lesson = error.scores, error, lesson[: error.row]
        answers = [row["answer"] for row in lesson] if has_tickets else self._answers(scores)
        names = self._class_names()
        for row, weight, answer in zip(lesson, weights, answers, strict=False):
            counts = not (row["ticket"].get("is_blind") if has_tickets else is_blind)
            self.recent.append((weight, self._losses(answer, row["y"], names) if counts else {}))
            is_blind = is_blind and not weight
        if refusal:
            raise refusal

    def _class_names(self) -> dict[Any, str | None]:
        """As the keys of a JSON object."""
        return {label: _name(label) for label in self.model.classes or ()}

    def _answers(self, scores: Any) -> list[Answer]:
        scores = np.asarray(scores)
        if self.task == "multiclass" and not scores.size:
            return [{"prediction": None, "score": {}} for _ in scores]
        predictions, chances = self.model.interpret(scores)
        names, labels = list(self._class_names().values()), predictions.tolist()
        is_seen, seen = (
            [own is not None for own in names],
            [own for own in names if own is not None],
        )

        def by_class(lines: Any) -> list[dict[str, float]]:
            return [dict(zip(seen, line, strict=True)) for line in lines[:, is_seen].tolist()]

        shown = by_class(scores) if scores.ndim == 2 else scores.tolist()
        labels = labels if self.task == "regression" else list(map(_plain, labels))
        answers = [{"prediction": p, "score": s} for p, s in zip(labels, shown, strict=True)]
        for answer, own in zip(answers, [] if chances is None else by_class(chances), strict=False):
            answer["probabilities"] = own
        return answers

    def _losses(self, answer: Answer, y: Any, names: dict[Any, str | None]) -> dict[str, float]:
        """A class that had not come when its row was scored is a mistake, with no log loss."""
        if self.task == "regression":
            error = abs(float(answer["prediction"]) - float(y))
            return {"rmse": error * error, "mae": error}
        losses = {"error_rate": float(answer["prediction"] != y)}
        if (chance := answer.get("probabilities", {}).get(names.get(y), 0.0)) > 0:
            losses["log_loss"] = -math.log(chance)
        return losses

    def metrics(self) -> dict[str, float]:
        sums, weights = defaultdict[str, float](float), defaultdict[str, float](float)
        for weight, losses in self.recent:
            for name, loss in losses.items() if weight else ():
                sums[name] += weight * loss
                weights[name] += weight
        means = {name: total / weights[name] for name, total in sums.items()}
        return {name: math.sqrt(mean) if name == "rmse" else mean for name, mean in means.items()}

    def warm_up(self) -> None:
        """Compile on a copy. This also refuses a model that is frozen or takes no named columns."""
        known = [own for own in self.model.classes or () if own is not None]
        twin, rows, y = copy.copy(self.model), [{"": 1.0}] * 2, [*known, 1, 2][:2]
        try:
            with warnings.catch_warnings(), suppress(RowError):
                warnings.simplefilter("ignore")
                twin.learn(rows, y, on_bad="skip")
                twin.redeem_many(twin.issue_many(rows), y)
        except DataError as error:
            raise DataError(f"rows come as JSON objects, and {error}") from None


def _task_of(labels: list[Any]) -> str:
    if any(isinstance(y, float) and y % 1 for y in labels):
        return "regression"
    return "multiclass" if len({y for y in labels if isinstance(y, str)}) > 2 else "binary"


def _plain(label: Any) -> Any:
    """A file's whole numbers are read as floats."""
    return int(label) if isinstance(label, float) and label.is_integer() else label


def _name(label: Any) -> str | None:
    return label if isinstance(label, str | None) else to_json(_plain(label)).decode()
