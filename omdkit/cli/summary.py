"""What a run over labelled rows came to."""

from typing import Any

import numpy as np

from omdkit.explanation import title
from omdkit.metrics import NAMES
from omdkit.model import Model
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


def heaviest_features(model: Model, sizes: dict[Any, float]) -> list[dict[str, Any]]:
    """Ranked by weight times the feature's typical size, since raw weights depend on units."""
    if model.spec["hash_bits"] or not model.weights.size:
        return []
    table = np.atleast_2d(model.weights)
    columns = model._learner.features.columns
    known = {name: size for name, size in sizes.items() if not columns or name in columns}
    places = np.array([columns.get(name, name) for name in known], np.intp)
    inside = np.flatnonzero(places < table.shape[1])
    own = table[:, places[inside]]
    effects = np.abs(own).max(axis=0, initial=0.0) * np.array(list(known.values()))[inside]
    names, found = list(known), []
    for k in np.argsort(-effects, kind="stable")[: min(_HEAVIEST, np.count_nonzero(effects))]:
        row = int(np.abs(own[:, k]).argmax())
        found.append(
            {"name": names[inside[k]], "weight": float(own[row, k]), "effect": float(effects[k])}
        )
        if model.spec["task"] == "multiclass":
            found[-1]["class"] = plain_label((model.classes or [])[row])
    return found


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
