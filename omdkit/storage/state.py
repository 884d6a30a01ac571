"""A learner's memory as named arrays, which do not depend on the layout or the engine."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from omdkit.engine.memory import Layout, Memory
from omdkit.engine.runner import Engine
from omdkit.protocols.state import Array


def export_memory(memory: Memory) -> dict[str, NDArray[Any]]:
    """Per-feature fields hold only the `slots` whose state is not all zero bits."""
    slots = np.flatnonzero(memory.table[: memory.width].view(np.uint64).any(axis=1))
    arrays: dict[str, NDArray[Any]] = {"slots": slots.astype(np.int64)}
    for name, place in memory.layout.lasting().items():
        array = memory.array(place, memory.width)
        arrays[name] = array[slots] if place.area == "table" else array.copy()
    return arrays


def import_memory(
    engine: Engine, arrays: Mapping[str, NDArray[Any]], rounds: int, width: int
) -> Memory:
    slots, places = arrays["slots"], engine.layout.lasting()
    if slots.ndim != 1 or (slots.size and not 0 <= slots.min() <= slots.max() < width):
        raise ValueError("its slots are outside its width")
    caches = {name for name, place in places.items() if place.field.role == "cache"}
    has_caches = caches <= arrays.keys()
    stored = {name: place for name, place in places.items() if has_caches or name not in caches}
    for name, place in stored.items():
        shapes = {"table": slots.shape, "matrix": (width, width), "fixed": place.field.shape}
        check_array(name, arrays[name], shapes[place.area])

    memory = Memory(engine.layout, width)
    memory.set_counts(rounds, width)
    for name, place in stored.items():
        memory.array(place, width)[slots if place.area == "table" else ...] = arrays[name]
    reg, state = engine.parts.reg, memory.state("reg", width)
    if not reg.is_sound(state):
        raise ValueError(f"{reg.name} cannot have this state")
    if not has_caches:
        rebuild_caches(engine, memory)
    elif caches and reg.kernels and not reg.kernels.is_sound(state):
        raise ValueError(f"{reg.name} cannot have these caches")
    return memory


def rebuild_caches(engine: Engine, memory: Memory) -> None:
    kernels = engine.parts.reg.kernels
    if kernels is not None and engine.name == "compiled":
        state = memory.state("reg", memory.width)
        state.row = np.zeros(memory.width)
        with np.errstate(all="ignore"):
            kernels.rebuild(state)


def check_array(name: str, array: Array, shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, not {shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} is not finite")


def export_stage(memory: Memory) -> dict[str, NDArray[Any]]:
    """A stage's fields have room for all that it may grow, so lines of zeros are left off."""
    arrays = {}
    for name, place in memory.layout.lasting().items():
        array = memory.array(place, 0)
        if array.ndim:
            used = np.flatnonzero(array.view(np.uint64).reshape(len(array), -1).any(axis=1))
            array = array[: used.max(initial=-1) + 1]
        arrays[name] = array.copy()
    return arrays


def import_stage(layout: Layout, arrays: Mapping[str, NDArray[Any]]) -> Memory:
    memory = Memory(layout)
    for name, place in layout.lasting().items():
        own, stored = memory.array(place, 0), arrays[name]
        own.flat[: len(place.field.start)] = 0.0
        own = own[: len(stored)] if own.ndim else own
        check_array(name, stored, own.shape)
        own[...] = stored
    return memory
