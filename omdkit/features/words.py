"""Words and word pairs.

One row must give what a batch gives, so all that needs Unicode's tables is done with Python's.
Arrow's kernels have other tables.
"""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import chain, filterfalse, pairwise, repeat
from typing import Any

import attrs
import numpy as np

from omdkit.plugin import (
    Cell,
    Column,
    Entries,
    FeatureStage,
    count_characters,
    scan_words,
    taken,
    within,
)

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
def _script_patterns() -> list[re.Pattern[str]]:
    """Words among scripts without spaces, and then those scripts' runs of characters."""
    unspaced = IDEOGRAPHS + UNSPACED_LETTERS
    runs = f"[{unspaced}]", f"[{unspaced}]{{2}}", f"[{UNSPACED_LETTERS}]{{3}}"
    return [re.compile(f"[^ {unspaced}]+"), *(re.compile(f"(?=({run}))") for run in runs)]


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
        (words,), *runs = self._tokens([cells[0].value])
        pairs = map(" ".join, pairwise(words)) if self.pairs else ()
        names = dict.fromkeys(map(f"{self.column}:".__add__, chain(words, pairs, *chain(*runs))))
        return dict.fromkeys(names, math.sqrt(_SHORT / max(len(names), _SHORT)))

    def batch(self, columns: Sequence[Column]) -> Entries:
        values = columns[0].values
        found = self._scanned(values) or self._split(values)
        sizes = np.bincount(found.rows)
        if sizes.max(initial=0) <= _SHORT:
            return found
        return found._replace(values=np.sqrt(_SHORT / np.maximum(sizes, _SHORT))[found.rows])

    def _split(self, values: Sequence[Any]) -> Entries:
        words, *runs = map(Entries.of, self._tokens(values))
        found = Entries.joined([words, _pairs(words), *runs] if self.pairs else [words, *runs])
        kept = np.sort(np.unique(found.rows << 32 | found.features, return_index=True)[1])
        names = list(map(f"{self.column}:".__add__, found.names))
        return Entries(found.rows[kept], found.features[kept], found.values[kept], names)

    def _scanned(self, values: Sequence[Any]) -> Entries | None:
        """Compiled code takes ASCII as it is, and other texts once they are split here."""
        counted = count_characters(list(_as_text(values)) if isinstance(values, list) else values)
        if not counted:
            return None
        texts, counts = counted
        rows = np.flatnonzero(counts.other_bytes + self.characters)
        words, *runs = (map(" ".join, own) for own in self._tokens(list(taken(texts, rows))))
        ready = list(map(" ".join, zip(words, repeat("\1"), *runs)))
        if not all(map(partial(unicodedata.is_normalized, "NFC"), ready)):
            return None  # two names might then become one
        return scan_words(texts, f"{self.column}:", self.pairs, rows, ready)

    def _tokens(self, values: Collection[object]) -> list[Iterable[list[str]]]:
        """Each value's words, and then each value's runs of every kind."""
        steps: Iterable[str] = map(partial(unicodedata.normalize, "NFKC"), _as_text(values))
        texts = list(map(str.translate, map(str.lower, steps), repeat(_SPACING)))
        found: list[Iterable[list[str]]] = [map(str.split, texts)]
        foreign = "".join(filterfalse(str.isascii, texts))
        if foreign and _script_patterns()[1].search(foreign):
            found = [map(pattern.findall, texts) for pattern in _script_patterns()]
        if self.characters:
            padded = map("_{}_".format, map("_".join, map(str.split, texts)))
            runs = map(re.compile(f"(?=(.{{{self.characters}}}))").findall, padded)
            found.append(map(list, map(partial(map, "#".__add__), runs)))
        return found


def _pairs(words: Entries) -> Entries:
    (firsts,) = np.nonzero(words.rows[:-1] == words.rows[1:])
    keys = words.features[firsts] << 32 | words.features[firsts + 1]
    distinct, features = np.unique(keys, return_inverse=True)
    spelled = np.array(words.names, object)
    names = (spelled + " ")[distinct >> 32] + spelled[distinct & 0xFFFFFFFF]
    return Entries(words.rows[firsts], features, words.values[firsts], names.tolist())


def _as_text(values: Collection[object]) -> Iterator[str]:
    """The number 12 is the word 12."""
    is_number = map(isinstance, values, repeat(float))
    return map(format, values, map(("", ".15g").__getitem__, is_number))
