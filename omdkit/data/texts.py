"""Many strings as spans of UTF-8. A Python object for each would cost more than learning it."""

from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from omdkit.protocols.chained import Packed

_ERRORS = "surrogatepass"


@attrs.frozen(eq=False)
class Texts(Packed):
    data: bytes
    spans: NDArray[np.int64]
    """A line for each: the number of its prefix, and where the rest of it starts and ends."""
    prefixes: Sequence[str] = ("",)

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Texts":
        return texts if isinstance(texts, Texts) else cls(b"", np.empty((0, 3), np.int64)) + texts

    def __add__(self, texts: Sequence[str]) -> "Texts":
        each = list(map(str.encode, texts, repeat("utf-8"), repeat(_ERRORS)))
        marks = np.cumsum([len(self.data), *map(len, each)])
        spans = np.column_stack([np.zeros(len(each), np.int64), marks[:-1], marks[1:]])
        return Texts(b"".join([self.data, *each]), np.vstack([self.spans, spans]), self.prefixes)

    def __len__(self) -> int:
        return len(self.spans)

    def __iter__(self) -> Iterator[str]:
        prefixes, starts, ends = self.spans.T.tolist()
        pieces = map(self.data.__getitem__, map(slice, starts, ends))
        texts = map(bytes.decode, pieces, repeat("utf-8"), repeat(_ERRORS))
        return map(str.__add__, map(self.prefixes.__getitem__, prefixes), texts)

    def take(self, places: NDArray[np.intp]) -> "Texts":
        return Texts(self.data, self.spans.take(places, axis=0), self.prefixes)

    @property
    def sizes(self) -> NDArray[np.int64]:
        """In bytes, without the prefixes."""
        return self.spans[:, 2] - self.spans[:, 1]

    @property
    def arrays(self) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
        """The bytes and the spans as a kernel takes them."""
        return np.frombuffer(self.data, np.uint8), self.spans.ravel()


@attrs.frozen(eq=False)
class TextCells(Packed):
    """All of a column's cells in a block of rows."""

    column: str
    texts: Texts

    def __len__(self) -> int:
        return len(self.texts)

    def __iter__(self) -> Iterator[Any]:
        return zip(repeat(self.column), self.texts)

    def take(self, places: NDArray[np.intp]) -> "TextCells":
        return TextCells(self.column, self.texts.take(places))
