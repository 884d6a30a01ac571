"""What the learners that have columns of their own share."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from omdkit.data.features import Features
from omdkit.data.rows import Rows
from omdkit.data.schema import Schema
from omdkit.engine.assembly import Assembly
from omdkit.engine.matrix import Status
from omdkit.errors import Problem
from omdkit.storage.archive import stored_count


def export_features(features: Features) -> dict[str, Any]:
    return {"width": features.width, "names": list(features.names)}


def import_features(features: Features, header: Mapping[str, Any], schema: Schema) -> None:
    width, bits = stored_count(header, "width", features.limit), schema.reading.hash_bits
    if schema.named and not bits:
        features.add(list(header["names"]))
        if len(features.columns) != width or {type(n) for n in features.names} - {str, int}:
            raise ValueError("its names do not match its width")
    elif width > (1 << bits if bits else schema.input_width):
        raise ValueError("its width is more than that of its input")
    features.width = width


def problem_at(
    rows: Rows, i: int, status: Status, parts: Assembly, features: Features
) -> Problem | None:
    """Why a loop stopped at a row."""
    if not status:
        return None
    columns, values = rows.matrix.row(i)
    if status is Status.BAD_INDEX:
        outside = f"an index is outside its {rows.matrix.columns} columns"
        return Problem("unreadable", f"the sparse matrix is damaged: {outside}")
    if status is Status.OUTSIDE_LOSS:
        loss = parts.rule.loss
        return Problem("domain", f"the {loss.name} loss needs {loss.condition}")
    if status is Status.NOT_CONVEX:
        curvature = f"the {parts.rule.loss.name} loss has a negative curvature here"
        return Problem("domain", f"{curvature}, and {parts.rule.name} needs a convex loss")
    if status is not Status.NEW_FEATURE:
        return Problem(
            "overflow",
            f"the numbers overflow, with features up to {np.abs(values).max(initial=0):.3g} in "
            "this row. Rescale the data, lower eta, or use a preset that needs neither, such "
            "as 'auto'",
        )
    if not features.width:
        return Problem("new_feature", f"{parts.reg.name} needs at least one feature")
    names = [rows.names[j] for j in columns] if rows.names else []
    new = [f"{name!r} is new" for name in names if name not in features.columns]
    found = new[0] if new else f"this row has {rows.matrix.columns:,}"
    kept = f"keeps the {features.width:,} features of its first row"
    return Problem("new_feature", f"{parts.reg.name} {kept}; {found}")
