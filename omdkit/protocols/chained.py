"""Sequences of names or cells in parts, of which some may be packed and have no Python objects."""

from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

FEWEST_PACKED = 512
"""Fewer are quicker as Python's objects."""


class Packed(Sequence[Any]):
    """Makes its items only when it is asked for them."""

    @abstractmethod
    def take(self, places: NDArray[np.intp]) -> "Packed": ...

    @abstractmethod
    def __iter__(self) -> Iterator[Any]: ...

    def __getitem__(self, k: Any) -> Any:
        if isinstance(k, slice):
            return list(self.take(np.arange(*k.indices(len(self)))))
        return next(iter(self.take(np.array([k]))))


class Chained(Sequence[Any]):
    def __init__(self, parts: Sequence[Sequence[Any]]) -> None:
        self.parts, self.firsts = parts, list(accumulate(map(len, parts), initial=0))

    def __len__(self) -> int:
        return self.firsts[-1]

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(self.parts)

    def __getitem__(self, k: Any) -> Any:
        part = bisect_right(self.firsts, k) - 1
        return self.parts[part][k - self.firsts[part]]


def parts_of(items: Sequence[Any]) -> list[tuple[int, Sequence[Any]]]:
    """Each after the place of its first item."""
    if isinstance(items, Chained):
        return list(zip(items.firsts, items.parts, strict=False))
    return [(0, items)]


def chained(sequences: Iterable[Sequence[Any]]) -> Sequence[Any]:
    """A plain list, unless some part is packed."""
    parts: list[Sequence[Any]] = []
    given = (part for items in sequences for _, part in parts_of(items) if len(part))
    for is_packed, group in groupby(given, lambda part: isinstance(part, Packed)):
        own = list(group)
        parts += own if is_packed else [list(chain.from_iterable(own))]
    return Chained(parts) if len(parts) > 1 else parts[0] if parts else []


def taken(items: Sequence[Any], places: NDArray[Any]) -> Sequence[Any]:
    """The items at some places, which rise."""
    parts: list[Sequence[Any]] = []
    for first, part in parts_of(items):
        own = places[slice(*np.searchsorted(places, [first, first + len(part)]))] - first
        if isinstance(part, Packed):
            parts.append(part.take(own) if own.size >= FEWEST_PACKED else list(part.take(own)))
        else:
            parts.append(list(map(part.__getitem__, own.tolist())))
    return chained(parts)
