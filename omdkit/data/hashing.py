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


def bucket_names(names: Sequence[Name], buckets: int) -> list[str]:
    """What names are called once a model has no room for more."""
    spelled = map(str.encode, map(str, names), repeat("utf-8"), repeat("surrogatepass"))
    sums = np.fromiter(map(crc32, spelled), np.uint32, len(names))
    return list(map("hashed#{}".format, (hash_positions(sums, 32) % buckets).tolist()))
