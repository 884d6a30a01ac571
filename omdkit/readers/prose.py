"""Keeps a table's columns of long text packed, from the chunk's bytes to the stages."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from omdkit.data.texts import Texts
from omdkit.protocols import chained
from omdkit.readers.cell_scanner import Cells

_LONG = 20
_QUOTE = ord('"')


def with_values(
    cells: Cells,
    data: bytes,
    spans: NDArray[np.int64],
    text_slots: Collection[int],
    markers: Collection[str],
    value_of: Callable[[int, bytes], Any],
) -> Cells:
    """Fill in what the scanned spans mean. `markers` stand for a missing value."""
    is_plain, prose, packed_codes = np.ones(len(spans), np.bool_), {}, []
    for slot in _slots_of_prose(spans, text_slots):
        (codes,) = np.nonzero(spans[:, 0] == slot)
        inner, is_clean = _unquoted(data, spans[codes], markers)
        cleaned = [value_of(slot, data[a:b]) for _, a, b in spans[codes[~is_clean]].tolist()]
        prose[slot] = Texts(data, inner[is_clean]) + [own for own in cleaned if own]
        has_text = np.array(list(map(bool, cleaned)), np.bool_)
        packed_codes.append(np.append(codes[is_clean], codes[~is_clean][has_text]))
        is_plain[packed_codes[-1]] = False
    others = [(slot, value_of(slot, data[a:b])) for slot, a, b in spans[is_plain].tolist()]
    if not prose:
        return cells._replace(others=others)
    width, order = cells.codes.shape[1], np.concatenate([np.flatnonzero(is_plain), *packed_codes])
    renumbered = np.arange(width + len(spans))
    renumbered[width + order] = width + np.arange(order.size)
    return cells._replace(codes=renumbered.take(cells.codes), others=others, prose=prose)


def _slots_of_prose(spans: NDArray[np.int64], text_slots: Collection[int]) -> Iterator[int]:
    counts, sizes = np.bincount(spans[:, 0]), np.bincount(spans[:, 0], spans[:, 2] - spans[:, 1])
    are_many_and_long = (counts >= chained.FEWEST_PACKED) & (sizes >= _LONG * counts)
    return filter(text_slots.__contains__, np.flatnonzero(are_many_and_long).tolist())


def _unquoted(
    data: bytes, spans: NDArray[np.int64], markers: Collection[str]
) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """The spans inside any quotes, and whether each is sure to be its cell's value as it stands."""
    text, (_, starts, ends) = np.frombuffer(data, np.uint8), spans.T
    places, is_quoted = np.flatnonzero(text == _QUOTE), text[starts] == _QUOTE
    quotes = np.searchsorted(places, ends) - np.searchsorted(places, starts)
    is_clean = ~is_quoted | ((quotes == 2) & (text[ends - 1] == _QUOTE))
    starts, ends = starts + is_quoted, ends - is_quoted
    for edge in (text[starts], text[ends - 1]):
        is_clean &= (edge > 32) & (edge < 128)
    is_clean &= ~np.isin(ends - starts, [0, *(len(own.encode()) for own in markers)])
    return np.column_stack([np.zeros_like(starts), starts, ends]), is_clean
