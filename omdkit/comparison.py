"""`compare`: many models over one reading of a stream."""

import inspect
import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from omdkit.composition import Composition, resolve_preset
from omdkit.data.files.batch import Batch
from omdkit.data.inputs import as_input, as_shared_input
from omdkit.data.labels import as_column
from omdkit.data.rows import Input, Reading, skips_bad_rows
from omdkit.errors import DataError, RowError, SpecError, brief
from omdkit.explanation import title
from omdkit.factory import as_blank_model
from omdkit.learning.decisions import has_probabilities
from omdkit.learning.faults import OVERFLOW
from omdkit.metrics import Meter, Tally, Truth
from omdkit.model import Model
from omdkit.ranking import Ranking, Result
from omdkit.registry import registry
from omdkit.tasks import infer_task
from omdkit.training import marked_weights

_WIDEST_MATRIX = 1000
"""Past this many features, full-matrix presets would hold up all the others."""
_MARKS = np.array(sorted({int(10 ** (k / 30)) for k in range(451)}))


def compare(
    specs: Sequence[Any] | Mapping[str, Any] | None,
    X: Any,
    y: Any = None,
    weight: Any = None,
    *,
    task: Literal["binary", "multiclass", "regression"] | None = None,
    on_bad: Literal["raise", "skip"] = "raise",
) -> Ranking:
    """Train several models on one stream, on threads, and rank them by their progressive metrics.

    specs: specs, their paths, presets' names or models (which start afresh), as a list or by name.
        None is every preset that suits the `task`, which is by default inferred from y.
    task: also goes to each spec that states none.
    X: rows as for `learn`, or the batches of `omdkit.read`.
    """
    skip_bad = skips_bad_rows(on_bad)
    batches = _batches(X, y, weight)
    if (first := next(batches, None)) is None or first.y is None:
        raise DataError("there is nothing to compare on: the stream has no labelled rows")
    if specs is None:
        compositions = suitable_presets(task or infer_task(first.y)[0], first, {})
        models = {name: Model(composition) for name, composition in compositions.items()}
    else:
        models = _named_models(specs, task)
    if task and (other := {m._learner.composition.task for m in models.values()} - {task}):
        raise SpecError(f"is {task!r}, and a spec's is {other.pop()!r}", ("task",))
    return race(models, chain([first], batches), skip_bad)


def _batches(X: Any, y: Any, weight: Any) -> Iterator[Batch]:
    if y is None:
        for batch in X if isinstance(X, Iterable) else [X]:
            if not isinstance(batch, Batch):
                raise DataError("y is needed, unless X holds the batches of omdkit.read")
            yield batch
        return
    X = list(X) if isinstance(X, Iterator) else X
    if count := as_input(X, Reading()).count:
        weights = None if weight is None else as_column(weight, count, "weight")
        yield Batch(X, as_column(y, count, "y"), weights, "X", np.arange(count), "row")


def _named_models(specs: Sequence[Any] | Mapping[str, Any], task: str | None) -> dict[str, Model]:
    if isinstance(specs, Mapping) and not {"reg", "preset"} & specs.keys():
        return {str(name): as_blank_model(spec, task) for name, spec in specs.items()}
    if not isinstance(specs, list | tuple):
        raise SpecError(
            f"compare takes a list of specs, or a mapping of names to them: {brief(specs)}"
        )
    models: dict[str, Model] = {}
    for spec in specs:
        model = as_blank_model(spec, task)
        name = (
            os.fspath(spec)
            if isinstance(spec, str | os.PathLike)
            else title(model._learner.composition)
        )
        models[f"{name} #{len(models) + 1}" if name in models else name] = model
    return models


def suitable_presets(task: str, first: Batch, options: Mapping[str, Any]) -> dict[str, Composition]:
    """Each preset that can take any features, with the task's usual loss if it takes one."""
    loss = "omdkit:squared" if task == "regression" else "omdkit:logistic"
    given = as_input(first._data, Reading(missing="absent", hash_bits=options.get("hash_bits")))
    width = next(iter(given.blocks)).matrix.columns
    found: dict[str, Composition] = {}
    for entry in registry().of_kind("preset"):
        takes_loss = "loss" in inspect.signature(entry.target).parameters
        for keywords in ([{"loss": loss}] if takes_loss else []) + [{}]:
            with suppress(SpecError):
                composition = resolve_preset(entry.qualified, {**keywords, **options, "task": task})
                parts = composition.parts
                suits = (parts.rule.loss.task == "regression") == (task == "regression")
                too_slow = (
                    width > _WIDEST_MATRIX and Model(composition)._learner.engine.layout.matrices
                )
                if suits and not (parts.fixed_width or too_slow):
                    found[entry.qualified if entry.name in found else entry.name] = composition
                break
    return found


def race(
    models: Mapping[str, Model],
    batches: Iterable[Batch],
    skip_bad: bool,
    on_progress: Callable[[int], None] = lambda rows: None,
) -> Ranking:
    compositions = [model._learner.composition for model in models.values()]
    if len(tasks := {composition.task for composition in compositions}) != 1:
        found = (
            f"these have {' and '.join(sorted(tasks))}; set `task`" if tasks else "there are none"
        )
        raise SpecError(f"compare needs one or more models with the same task, and {found}")
    task = tasks.pop()
    metric = "log_loss" if all(map(has_probabilities, compositions)) else "error_rate"
    metric = "rmse" if task == "regression" else metric
    runners = [_Runner(name, model, metric, skip_bad) for name, model in models.items()]
    rows = 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for batch in batches:
            if not (running := [runner for runner in runners if not runner.failure]):
                break
            inputs = {
                own: as_shared_input(batch._data, own) for own in {r.reading for r in running}
            }
            shared = batch, marked_weights(batch), Truth.of(batch.y, batch.weight, len(batch))
            turns = [pool.submit(r.learn, inputs[r.reading], *shared) for r in running]
            faults = [turn.result() for turn in turns]
            if all(faults):  # then it is the data's fault, and no model's
                raise faults[0]  # type: ignore[misc]
            on_progress(rows := rows + len(batch))
    results = sorted((r.result() for r in runners), key=lambda r: r.metrics.get(metric, math.inf))
    skipped = min((runner.skipped for runner in runners if not runner.failure), default=0)
    return Ranking(task, metric, rows - skipped, skipped, results)


class _Runner:
    def __init__(self, name: str, model: Model, metric: str, skip_bad: bool) -> None:
        self._name, self._model, self._metric, self._skip_bad = name, model, metric, skip_bad
        self.reading = model._learner.reading
        self.failure: str | None = None
        self.skipped = 0
        self._meter, self._tally = Meter(model._learner.composition, own_loss=False), Tally()
        self._seconds = 0.0
        self._curve: tuple[list[int], list[float]] = [], []

    def learn(self, given: Input, batch: Batch, weights: Any, truth: Truth) -> DataError | None:
        """Gives the error, unless the model got through or merely diverged."""
        skipped = []

        def skip(row: int, cause: str) -> None:
            if cause.startswith(OVERFLOW):
                raise RowError(row, cause)
            skipped.append(row)

        if not self._tally.rows:  # so that loading compiled code is not timed
            self._model._learner.prepare(given.form == "dense" and not self.reading.hash_bits)
        began = time.thread_time()
        try:
            scores = self._model._learn(given, truth.y, weights, skip if self._skip_bad else None)
        except RowError as error:
            if error.cause.startswith(OVERFLOW):
                self.failure = f"diverged at {batch._place(error.row)}"
                return None
            self.failure = str(fault := batch._error(error.row, error.cause))
            return fault
        except DataError as error:
            self.failure = f"{batch.source}: {error}"
            return DataError(self.failure)
        self._seconds += time.thread_time() - began
        if skipped:
            self.skipped += len(skipped)
            rows = np.delete(np.arange(len(batch)), skipped)
            scores, truth = scores[rows], truth.at(rows)
        values = self._meter(self._model._learner.heads, scores, truth)
        self._extend_curve(values[self._metric], truth.weights)
        self._tally.add(values, truth.weights)
        if not all(map(math.isfinite, self._tally.sums.values())):
            self.failure = f"diverged by {batch._place(len(batch) - 1)}"
        return None

    def _extend_curve(self, values: NDArray[Any], weights: NDArray[Any]) -> None:
        tally = self._tally
        marks = _MARKS[
            slice(*np.searchsorted(_MARKS, [tally.rows, tally.rows + values.size], "right"))
        ]
        if marks.size:
            at = marks - tally.rows - 1
            with np.errstate(all="ignore"):
                sums = tally.sums[self._metric] + np.nancumsum(values * weights)[at]
                counted = np.cumsum(weights * ~np.isnan(values))[at]
                means = sums / (tally.weights[self._metric] + counted)
            self._curve[0].extend(marks.tolist())
            self._curve[1].extend((np.sqrt(means) if self._metric == "rmse" else means).tolist())

    def result(self) -> Result:
        rows, metrics = self._tally.rows, {} if self.failure else self._tally.means()
        failure = self.failure or (None if self._metric in metrics else "it learned no row")
        if not failure and rows not in self._curve[0]:
            self._curve[0].append(rows)
            self._curve[1].append(metrics[self._metric])
        speed, nonzero = (
            rows / (self._seconds or math.inf),
            int(np.count_nonzero(self._model.weights)),
        )
        return Result(self._name, self._model, rows, metrics, speed, nonzero, self._curve, failure)
