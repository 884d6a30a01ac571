"""Which task a column of labels stands for."""

import math
import re
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from omdkit.data.labels import Label, as_label, lookalikes, rank
from omdkit.errors import DataError, brief

_SAMPLE = 1000
_NAMES_A_CLASS = re.compile(r"(?i)(?<![a-z])(class|label|category|type|code|status|topic)(?![a-z])")


def infer_task(y: NDArray[Any], numbers: bool = True, name: str = "") -> tuple[str, str]:
    """The task and the evidence for it, from the first rows. `numbers` allows regression."""
    counts = _counts(y[:_SAMPLE])
    # The first rows may be sorted by label, or mostly 0. Then all the rows are counted.
    if len(counts) < 2 or 2 * counts[0] > counts.total():
        counts = _counts(y)
    labels = sorted(counts, key=rank)
    shown = ", ".join(brief(plain_label(label)) for label in labels[:5])
    if len(labels) > 5:
        shown += ", ..."
    amounts = [label for label in labels if not isinstance(label, str | bool)]
    if not labels or (amounts and not numbers):
        return "binary", "the model's loss is for classes"
    if complaint := lookalikes(labels):
        raise DataError(f"the labels {complaint}")
    if any(amount % 1 for amount in amounts):
        return "regression", "the target has fractions"
    if len(labels) == 2 or (len(labels) == 1 and set(amounts) <= {-1, 0, 1}):
        return "binary", f"the target starts with only {shown}"
    could_be_codes = min(amounts, default=0) >= -1
    most_classes = min(100, max(20, counts.total() / 2)) if could_be_codes else 20
    if len(amounts) > most_classes:
        return "regression", f"the target starts with {len(amounts)} different numbers"
    if amounts == labels and not _NAMES_A_CLASS.search(name) and _tails_off(counts):
        return "regression", "the target tails off as counts do; --task multiclass makes it classes"
    if amounts:
        raise DataError(
            f"the target holds whole numbers ({shown}), which could be classes or amounts; "
            "choose task 'multiclass' or task 'regression'"
        )
    respelled = len({str(label).casefold() for label in labels}) < len(labels)
    stray = len(labels) == 3 and counts.total() >= 20 and min(counts.values()) == 1
    if respelled or stray:
        raise DataError(
            f"the target holds {shown}, and one of them looks like a slip; mend it, "
            "or if each is a class, choose task 'multiclass'"
        )
    return "multiclass", f"the target starts with {len(labels)} different words"


def _tails_off(counts: Counter[Any]) -> bool:
    """Whether few labels lie near the top and, apart from 0, they have one peak, as counts do."""
    values, times = np.array(list(counts), np.float64), np.array(list(counts.values()))
    low, high = values.min(), values.max()
    near_top = times[values > high - (high - low) / 4].sum()
    # The fewer the values, the more it takes to tell them from uneven classes.
    if len(counts) >= 8:
        most = 0.08
    elif low:
        most = 0.0
    else:
        most = 0.035 if len(counts) > 3 else 0.015
    if near_top > most * times.sum() or not math.isfinite(high - low):
        return False
    values, times = values[values != 0], times[values != 0]
    if 2 * len(values) > times.sum():  # hardly any comes twice
        return True
    step = math.ceil((values.max() - values.min() + 1) / 12)
    heights = np.sqrt(np.bincount(((values - values.min()) // step).astype(np.intp), times))
    peak = heights.argmax()
    # The square root of a count has a standard deviation of about a half.
    sides = heights[peak:], heights[peak::-1]
    return all((side - np.minimum.accumulate(side)).max() < 2.5 for side in sides)


def _counts(y: NDArray[Any]) -> Counter[Label]:
    return Counter(label for label in map(as_label, y.tolist()) if label is not None)


def plain_label(label: Any) -> Any:
    """Files' numbers are read as floats, and people wrote 1, not 1.0."""
    if isinstance(label, float) and label.is_integer() and abs(label) < 2**53:
        return int(label)
    return label
