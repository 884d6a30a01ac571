"""Words and word pairs.

Texts flow through `map`s of functions written in C, so a batch runs no Python for a cell. Arrow's
kernels have other Unicode tables than Python, and one row must give what a batch gives.
"""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import chain, repeat

import attrs
import numpy as np

from omdkit.plugin import Cell, Column, Entries, FeatureStage, within

IDEOGRAPHS = "\u3005\u3041-\u3096\u30a1-\u30fa\u30fc\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
"""Chinese and Japanese."""
UNSPACED_LETTERS = "\u0e01-\u0eff\u0f40-\u0fbc\u1000-\u109f\u1780-\u17d3"
"""Thai, Lao, Tibetan, Burmese and Khmer."""
_SHORT = 32
"""A text with more features has them scaled down to the norm of so many."""


class _Spacing(dict[int, str]):
    """What each character becomes, worked out when it is first met."""

    def __missing__(self, code: int) -> str:
        category = unicodedata.category(letter := chr(code))
        # Joiners, emoji styles, and the dot that İ leaves behind in lower case.
        if (category == "Cf" and code != 0x200B) or code in (0xFE0E, 0xFE0F, 0x0307):
            letter = ""
        elif category == "So":
            letter = f" {letter} "
        elif category[0] not in "LMN" and letter != "_":
            letter = " "
        self[code] = letter
        return letter


_SPACING = _Spacing()


@cache
def _patterns(pairs: bool, is_ascii: bool) -> list[re.Pattern[str]]:
    unspaced = "" if is_ascii else IDEOGRAPHS + UNSPACED_LETTERS
    letter = f"[^ {unspaced}]"
    patterns = [f"{letter}+"]
    if pairs:
        patterns.append(f"(?<!{letter})(?=({letter}++ {letter}++))")
    if unspaced:
        runs = f"[{unspaced}]", f"[{unspaced}]{{2}}", f"[{UNSPACED_LETTERS}]{{3}}"
        patterns += (f"(?=({run}))" for run in runs)
    return [re.compile(pattern) for pattern in patterns]


@attrs.frozen
class Words(FeatureStage):
    """Lower-case words and pairs of words, and runs of characters in scripts without spaces."""

    name = "words"
    examples = ({"column": "text"}, {"column": "text", "pairs": False, "characters": 3})

    column: str | int
    pairs: bool = True
    characters: int = attrs.field(
        default=0, validator=within("from 0 to 16", lambda n: 0 <= n <= 16)
    )
    """If not 0, also each run of so many characters, which sees through typos and endings."""

    def features(self, cells: Sequence[Cell]) -> dict[str, float]:
        (tokens,) = self._tokens([cells[0].value])
        value = math.sqrt(_SHORT / max(len(tokens), _SHORT))
        return dict.fromkeys(map(f"{self.column}:".__add__, tokens), value)

    def batch(self, columns: Sequence[Column]) -> Entries:
        entries = Entries.of(self._tokens(columns[0].values), f"{self.column}:")
        values = np.sqrt(_SHORT / np.maximum(np.bincount(entries.rows), _SHORT))
        return entries._replace(values=values[entries.rows])

    def _tokens(self, values: Collection[object]) -> Iterator[Collection[str]]:
        """Each value's, once each."""
        steps: Iterable[str] = map(partial(unicodedata.normalize, "NFKC"), _as_text(values))
        steps = map(str.translate, map(str.lower, steps), repeat(_SPACING))
        texts = list(map(" ".join, map(str.split, steps)))
        patterns = _patterns(self.pairs, all(map(str.isascii, texts)))
        found: list[Iterable[Iterable[str]]] = [map(own.findall, texts) for own in patterns]
        if self.characters:
            padded = map(str.replace, map(" {} ".format, texts), repeat(" "), repeat("_"))
            runs = map(re.compile(f"(?=(.{{{self.characters}}}))").findall, padded)
            found.append(map(partial(map, "#".__add__), runs))
        return map(dict.fromkeys, map(chain, *found))


def _as_text(values: Collection[object]) -> Iterator[str]:
    """The number 12 is the word 12."""
    is_number = map(isinstance, values, repeat(float))
    return map(format, values, map(("", ".15g").__getitem__, is_number))
