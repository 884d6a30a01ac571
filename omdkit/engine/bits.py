"""Single machine instructions, for kernels that scan bytes. `native.instructions` has each."""

from typing import Any

from omdkit.protocols.state import kernel


@kernel
def word_at(data: Any, i: int) -> int:
    """Bytes i to i + 7 as a signed number, the first byte lowest."""
    return int(data[i : i + 8].view("<i8")[0])


@kernel
def trailing_zeros(word: int) -> int:
    """64 for a word of 0."""
    return (word & -word).bit_length() - 1 if word else 64
