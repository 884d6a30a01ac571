"""A learner as a header and arrays, for files, pickles and copies alike."""

from typing import Any

from omdkit import limits
from omdkit.data.labels import as_label
from omdkit.learning.heads import REST, Heads
from omdkit.learning.learner import Learner
from omdkit.storage.archive import Snapshot
from omdkit.storage.state import export_memory, import_memory


def take_snapshot(learner: Learner) -> Snapshot:
    features, heads = learner.features, learner.heads
    header = {
        "rounds": heads.first.rounds,
        "slots": heads.first.width,
        "named": features.named,
        "input_width": features.input_width,
        "width": features.width,
        "names": list(features.names),
        "classes": list(heads.classes),
        "learners": list(heads.memories),
    }
    arrays = {
        f"{k}/{name}": array
        for k, memory in enumerate(heads.memories.values())
        for name, array in export_memory(memory).items()
    }
    return Snapshot(header, arrays)


def restore_snapshot(learner: Learner, snapshot: Snapshot) -> None:
    """Fill a blank learner. Compiled code trusts these counts, so each is checked."""
    header, features = snapshot.header, learner.features
    rounds = _count(header, "rounds", 2**53)
    width = _count(header, "width", features.limit)
    slots = _count(header, "slots", width + learner.composition.parts.intercept)
    features.named = None if header["named"] is None else bool(header["named"])
    features.input_width = _count(header, "input_width", 2**63)
    if features.named and not features.hashed:
        features.add(list(header["names"]))
        if len(features.columns) != width or {type(n) for n in features.names} - {str, int}:
            raise ValueError("its names do not match its width")
    features.width = width

    classes, keys = tuple(header["classes"]), list(header["learners"])
    if not _is_reachable(learner.heads, classes, keys):
        raise ValueError("its classes do not match its learners")
    grouped: dict[str, dict[str, Any]] = {}
    for name, array in snapshot.arrays.items():
        owner, _, field = name.partition("/")
        grouped.setdefault(owner, {})[field] = array
    memories = {
        key: import_memory(learner.engine, grouped[str(k)], rounds, slots)
        for k, key in enumerate(keys)
    }
    learner.heads = Heads(learner.heads.task, classes, memories)


def _count(header: dict[str, Any], key: str, most: int) -> int:
    count = header[key]
    if type(count) is not int or not 0 <= count <= most:
        raise ValueError(f"its {key} is {count!r}, and can be from 0 to {most:,}")
    return count


def _is_reachable(blank: Heads, classes: tuple[Any, ...], keys: list[Any]) -> bool:
    most = {"regression": 0, "binary": 2, "multiclass": limits.CLASSES}[blank.task]
    if len(classes) > most or len({as_label(label) for label in classes} - {None}) != len(classes):
        return False
    if blank.task == "binary" and (len(classes) == 2 or blank.classes):
        return keys == [classes[-1]]
    expected = {*classes, *([REST] if REST in blank.memories else [])}
    return len(keys) == len(expected) and set(keys) == expected
