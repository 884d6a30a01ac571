"""Feature hashing. Saved models depend on these functions, so they can never change."""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import blake2b
from itertools import repeat
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from omdkit.data.rows import Name
from omdkit.data.texts import Texts
from omdkit.engine.bits import byte_at
from omdkit.engine.native.loader import Routine
from omdkit.engine.records import Record
from omdkit.protocols.chained import parts_of
from omdkit.protocols.state import kernel

_ONES = 2**32 - 1
_CRC_STEPS = np.array([crc32(bytes([byte]), _ONES) ^ _ONES for byte in range(256)], np.int64)


@lru_cache(maxsize=2**16)
def hash_name(name: Name, bits: int) -> int:
    digest = blake2b(str(name).encode("utf-8", "surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> (64 - bits)


def hash_positions(positions: NDArray[Any], bits: int) -> NDArray[np.uint32]:
    """The top bits of SplitMix64's finaliser (Steele, Lea and Flood 2014)."""
    mixed = positions.astype(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return (mixed >> np.uint64(64 - bits)).astype(np.uint32)


def buckets_of(names: Sequence[Name], count: int) -> NDArray[np.uint32]:
    """Where names go once a model has no room for more."""
    sums = np.concatenate([_checksums(part) for _, part in parts_of(names)])
    return hash_positions(sums, 32) % np.uint32(count)


def bucket_names(buckets: NDArray[np.uint32]) -> list[str]:
    return list(map("hashed#{}".format, buckets.tolist()))


class _Arguments(Record):
    data: NDArray[np.uint8]
    spans: NDArray[np.int64]
    sums: NDArray[np.uint32]
    """Those of the prefixes, which it carries on."""


@Routine
@kernel
def _carry_on(given: _Arguments) -> int:
    data, spans, sums = given.data, given.spans, given.sums
    for k in range(sums.size):
        own = np.int64(sums[k]) ^ _ONES
        for i in range(spans[3 * k + 1], spans[3 * k + 2]):
            own = _CRC_STEPS[(own ^ byte_at(data, i)) & 255] ^ own >> 8
        sums[k] = own ^ _ONES
    return 0


def _checksums(names: Sequence[Name]) -> NDArray[np.uint32]:
    if isinstance(names, Texts):
        given = _Arguments(*names.arrays, _checksums(names.prefixes)[names.spans[:, 0]])
        _carry_on(given)
        return given.sums
    spelled = map(str.encode, map(str, names), repeat("utf-8"), repeat("surrogatepass"))
    return np.fromiter(map(crc32, spelled), np.uint32, len(names))
