"""Feature hashing. Saved models depend on these functions, so they can never change."""

from hashlib import blake2b
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from omdkit.data.buffer import Bytes, utf8
from omdkit.data.cells import Name
from omdkit.engine.bits import byte_at
from omdkit.protocols.state import kernel

_ONES = 2**32 - 1
_CRC_STEPS = np.array([crc32(bytes([byte]), _ONES) ^ _ONES for byte in range(256)], np.int64)
_FIRST_FACTOR, _SECOND_FACTOR = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


def hash_name(name: Name, bits: int) -> int:
    digest = blake2b(utf8(str(name)), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> (64 - bits)


@kernel
def _mixed(numbers: Any) -> Any:
    """SplitMix64's finaliser (Steele, Lea and Flood 2014), whose top bits are the best."""
    numbers = (numbers ^ (numbers >> np.uint64(30))) * _FIRST_FACTOR
    return (numbers ^ (numbers >> np.uint64(27))) * _SECOND_FACTOR


def hash_positions(positions: NDArray[Any], bits: int) -> NDArray[np.uint32]:
    return np.asarray(_mixed(positions.astype(np.uint64)) >> np.uint64(64 - bits), np.uint32)


@kernel
def bucket_of(data: Bytes, start: int, end: int, buckets: int) -> int:
    """Where a name goes once a model has no room for more. It goes by zlib's CRC-32."""
    checksum = _ONES
    for i in range(start, end):
        checksum = int(_CRC_STEPS[np.uint64((checksum ^ byte_at(data, i)) & 255)]) ^ checksum >> 8
    return int(np.int64(_mixed(np.uint64(checksum ^ _ONES)) >> np.uint64(32))) % buckets
