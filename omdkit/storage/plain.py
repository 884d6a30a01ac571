"""Nested plain data with arrays in it, as a JSON header and an archive's arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from omdkit.storage.archive import Snapshot


def packed(key: str, value: Any) -> Snapshot:
    """A copy. The header has it under `key`, and its arrays are numbered under `key/`."""
    arrays: dict[str, NDArray[Any]] = {}

    def pack(own: Any) -> Any:
        if isinstance(own, np.ndarray):
            arrays[name := f"{key}/{len(arrays)}"] = own.copy()
            return {"$array": name}
        if isinstance(own, Mapping):
            if all(isinstance(name, str) and not name.startswith("$") for name in own):
                return {name: pack(each) for name, each in own.items()}
            return {"$pairs": pack(list(own.items()))}
        if isinstance(own, list | tuple):
            return list(map(pack, own))
        return own.item() if isinstance(own, np.generic) else own

    return Snapshot({key: pack(value)}, arrays)


def unpacked(key: str, snapshot: Snapshot) -> Any:
    """None if it is not there."""

    def unpack(own: Any) -> Any:
        if isinstance(own, list):
            return list(map(unpack, own))
        if not isinstance(own, dict):
            return own
        if "$array" in own:
            return snapshot.arrays[own["$array"]]
        if "$pairs" in own:
            return dict(unpack(own["$pairs"]))
        return {name: unpack(each) for name, each in own.items()}

    return unpack(snapshot.header.get(key))
