"""What kernels need and numba lacks. `native.instructions` has each."""

from typing import Any

import numpy as np

from omdkit.protocols.state import kernel


@kernel
def byte_at(data: Any, i: int) -> int:
    return np.int64(data[np.uint64(i)])  # type: ignore[return-value]


@kernel
def word_at(data: Any, i: int) -> int:
    """Bytes i to i + 7 as a signed number, the first byte lowest."""
    return int(data[i : i + 8].view("<i8")[0])


@kernel
def set_word(data: Any, i: int, word: int) -> None:
    data[i : i + 8].view("<i8")[0] = word


@kernel
def prefetch(array: Any, k: int) -> None:
    """Start fetching array[k]. Harmless for any k."""


@kernel
def trailing_zeros(word: int) -> int:
    """64 for a word of 0."""
    return (word & -word).bit_length() - 1 if word else 64


@kernel
def call_loop(loop: Any, head: int, mode: int) -> int:
    """Run the one loop on a head's memory. Gives its result, or −1 if a kernel raised.

    Compiled, `loop` lists the addresses of the machine code and of its block of arguments, the
    places there of the memory and the mode, and then the address of each head's memory.
    """
    return int(loop(head, mode))
