"""Says in words why a loop stopped at a row."""

import numpy as np

from omdkit.data.rows import Rows, infinite_problem, missing_problem
from omdkit.engine.matrix import Status
from omdkit.learning.learner import Learner

OVERFLOW = "the numbers overflow"


def row_problem(learner: Learner, rows: Rows, i: int, status: Status) -> str:
    parts, features = learner.composition.parts, learner.features
    columns, values = rows.matrix.row(i)
    if status is Status.BAD_INDEX:
        return (
            f"the sparse matrix is damaged: an index is outside its {rows.matrix.columns} columns"
        )
    if status is Status.NEW_FEATURE:
        if not features.width:
            return f"{parts.reg.name} needs at least one feature"
        names = [rows.names[j] for j in columns] if rows.names else []
        new = [f"{name!r} is new" for name in names if name not in features.columns]
        found = new[0] if new else f"this row has {rows.matrix.columns:,}"
        return f"{parts.reg.name} keeps the {features.width:,} features of its first row; {found}"
    if status is Status.OUTSIDE_LOSS:
        return f"the {parts.rule.loss.name} loss needs {parts.rule.loss.condition}"
    for j, value in zip(columns.tolist(), values, strict=True):
        if not np.isfinite(value):
            return (missing_problem if np.isnan(value) else infinite_problem)(
                rows.names[j] if rows.names else j
            )
    return (
        f"{OVERFLOW}, with features up to {np.abs(values).max(initial=0):.3g} in this "
        "row. Rescale the data, lower eta, or use a preset that needs neither, such as 'auto'"
    )
