"""What a run over labelled rows came to."""

from typing import Any

import numpy as np

from omdkit.data.files.batch import Batch
from omdkit.data.inputs import as_input
from omdkit.explanation import title
from omdkit.metrics import NAMES
from omdkit.model import Model
from omdkit.state import Array
from omdkit.tabulate import printable, text_table
from omdkit.tasks import plain_label
from omdkit.training import Record

_HEAVIEST = 8


def figures(model: Model, record: Record) -> dict[str, Any]:
    task, means = model.spec["task"], record.model.means()
    result = {"rows": record.model.rows, "loss": None, **means, "task": task}
    if task != "regression":
        result["mistakes"] = record.model.mistakes
        result["classes"] = [plain_label(label) for label in model.classes or ()]
    if constant := {key: mean for key, mean in record.constant.means().items() if key in means}:
        result["constant"] = constant
    return result | {"missing": record.missing, "skipped": record.skipped}


def heaviest_features(model: Model, first: Batch) -> list[dict[str, Any]]:
    """Ranked by weight times the feature's typical size, since raw weights depend on units."""
    if model.spec["hash_bits"] or not (table := np.atleast_2d(model.weights)).size:
        return []
    names, found = model.feature_names, []
    used, spreads = _spreads(model, first, table.shape[1])
    effects = np.abs(table[:, used]).max(axis=0) * spreads
    for k in np.argsort(-effects, kind="stable")[: min(_HEAVIEST, np.count_nonzero(effects))]:
        j = int(used[k])
        row, name = int(np.abs(table[:, j]).argmax()), names[j] if names else j
        found.append({"name": name, "weight": float(table[row, j]), "effect": float(effects[k])})
        if model.spec["task"] == "multiclass":
            found[-1]["class"] = plain_label((model.classes or [])[row])
    return found


def _spreads(model: Model, first: Batch, width: int) -> tuple[Any, Array]:
    """The model's features that the first rows have, and their standard deviations there."""
    rows = next(iter(as_input(first._data, model._learner.reading).blocks))
    count, columns, values = rows.matrix.rows, rows.matrix.indices, rows.matrix.values
    if rows.names is not None:
        known = model._learner.features.columns
        columns = np.array([known.get(name, width) for name in rows.names], np.uint32)[columns]
    columns = np.minimum(columns, width, dtype=np.intp)  # one more column takes the unknown ones
    places = np.bincount(columns)
    (used,) = places.nonzero()
    zeros, places[used] = np.maximum(count - places[used], 0), np.arange(used.size)
    own = places[columns]
    with np.errstate(all="ignore"):
        means = np.bincount(own, values) / count
        squares = np.bincount(own, np.square(values - means[own])) + zeros * means * means
        spreads = np.nan_to_num(np.sqrt(squares / count), posinf=0.0)
    return used[used < width], spreads[used < width]


def describe(model: Model, result: dict[str, Any], record: Record, kind: str) -> str:
    counts = [f"{result['rows']:,} rows"]
    counts += [f"{record.missing:,} missing values left out"] * bool(record.missing)
    counts += [f"{record.skipped:,} bad rows skipped"] * bool(record.skipped)
    facts = [["model", title(model._learner.composition)], ["data", ", ".join(counts)]]
    if result["task"] == "binary":
        negative, positive = result["classes"]
        facts.append(["labels", f"{positive!r} is positive, {negative!r} negative"])
    elif result["task"] == "multiclass":
        facts.append(["labels", f"{len(result['classes'])} classes"])
    sections = [text_table(facts)]

    constant = result.get("constant", {})
    rows = [[kind, "model", *["constant"] * bool(constant)]]
    own = (
        {}
        if "log_loss" in result
        else {"loss": f"{model._learner.composition.parts.rule.loss.name} loss"}
    )
    for key, name in (own | NAMES).items():
        if result.get(key) is not None:
            beside = [f"{constant[key]:.5g}" if key in constant else ""] * bool(constant)
            rows.append([name, f"{result[key]:.5g}", *beside])
    sections += [text_table(rows, right=(1, 2))] * (len(rows) > 1)

    if heaviest := result.get("heaviest"):
        rows = [["heaviest features", "weight", "effect", *["class"] * ("class" in heaviest[0])]]
        for f in heaviest:
            rows.append([str(f["name"]), f"{f['weight']:.4g}", f"{f['effect']:.3g}"])
            rows[-1] += [str(f["class"])] if "class" in f else []
        sections.append(text_table(rows, right=(1, 2)))
    sections += ["\n".join(printable(f"skipped {e}") for e in record.examples)] * bool(
        record.examples
    )
    return "\n\n".join(sections)
