"""Which task a column of labels stands for."""

from collections import Counter
from typing import Any

from numpy.typing import NDArray

from omdkit.data.labels import Label, as_label, lookalikes, rank
from omdkit.errors import DataError, brief

_SAMPLE = 1000


def infer_task(y: NDArray[Any], numbers: bool = True) -> tuple[str, str]:
    """The task and the evidence for it, from the first rows. `numbers` allows regression."""
    counts = _counts(y[:_SAMPLE])
    if len(counts) < 2:  # the rows may be sorted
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
    if len(amounts) > 100 or len(amounts) > max(20, counts.total() / 2):
        return "regression", f"the target starts with {len(amounts)} different numbers"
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


def _counts(y: NDArray[Any]) -> Counter[Label]:
    return Counter(label for label in map(as_label, y.tolist()) if label is not None)


def plain_label(label: Any) -> Any:
    """Files' numbers are read as floats, and people wrote 1, not 1.0."""
    return (
        int(label)
        if isinstance(label, float) and label.is_integer() and abs(label) < 2**53
        else label
    )
