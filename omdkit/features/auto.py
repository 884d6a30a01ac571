"""Words for free text and the calendar for dates, decided cell by cell."""

import re
import warnings
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from operator import or_

import attrs
import numpy as np
from numpy.typing import NDArray

from omdkit.features.calendar import Calendar
from omdkit.features.words import IDEOGRAPHS, UNSPACED_LETTERS, Words
from omdkit.plugin import (
    Cell,
    Column,
    DataWarning,
    Dates,
    Entries,
    FeatureStage,
    Known,
    count_characters,
    read_date,
    read_dates,
    taken,
)

_DIGIT = re.compile("[0-9]")  # most categories have none, and are spared the grammar of dates
_LAST_OF_THREE = re.compile(r"\A\s*+\S++\s++([^\W\d]\S*+\s++[^\W\d]\S*+)")


@cache
def _long_text(is_ascii: bool) -> re.Pattern[str]:
    """Four words, or about as much in a script without spaces."""
    scripts = () if is_ascii else ((IDEOGRAPHS, 6), (UNSPACED_LETTERS, 16))
    runs = (f"|(?:[^{letters}]*+[{letters}]){{{least}}}" for letters, least in scripts)
    return re.compile(r"\s*+(?:\S++\s++){3}\S" + "".join(runs))


def _are_free(texts: Sequence[str]) -> Iterator[bool]:
    """Three words are a phrase if the last two are in lower case, and otherwise a name."""
    are_long = map(bool, map(_long_text(all(map(str.isascii, texts))).match, texts))
    are_phrases = map(str.islower, map("".join, map(_LAST_OF_THREE.findall, texts)))
    return map(or_, are_long, are_phrases)


@lru_cache(maxsize=1024)
def _stages(column: str | int) -> tuple[Calendar, Words]:
    return Calendar(column), Words(column)


@attrs.frozen
class Auto(FeatureStage):
    """Reads each text cell as a date, as free text, or as a category."""

    name = "auto"

    @property
    def reads(self) -> tuple[()]:
        return ()

    def features(self, cells: Sequence[Cell]) -> dict[str, float]:
        cell, text = cells[0], str(cells[0].value)
        if _DIGIT.search(text) and (date := read_date(cell)).known:
            if date.known == Known.EITHER_ORDER:
                _warn_of_order(cell.column)
            return _stages(cell.column)[0].features_of(date)
        (is_free,) = _are_free([text])
        return _stages(cell.column)[1].features(cells) if is_free else {}

    def batch(self, columns: Sequence[Column]) -> Entries:
        column, pieces = columns[0], []
        calendar, words = _stages(column.name)
        dates, free, column = _sorted_out(column)
        if dates.known.any():
            pieces.append(calendar.entries_of(dates))
        if (dates.known == Known.EITHER_ORDER).any():
            _warn_of_order(column.name)
        if free.size:
            entries = words.batch([column._replace(values=taken(column.values, free))])
            pieces.append(entries._replace(rows=free[entries.rows]))
        return Entries.joined(pieces)

    def role(self, column: Column) -> str | None:
        dates, free, _ = _sorted_out(column)
        dated = int(np.count_nonzero(dates.known))
        calendar, words = (stage.role(column) for stage in _stages(column.name))
        shares = {calendar: dated, words: free.size, None: len(column.values) - dated - free.size}
        return max(shares, key=shares.__getitem__)


def _sorted_out(column: Column) -> tuple[Dates, NDArray[np.intp], Column]:
    """Each cell's date, the rows of free text, and the column as `words` likes it best."""
    table, is_free = np.zeros((3, len(column.values)), np.int64), np.zeros(len(column.values), bool)
    if counted := count_characters(column.values):  # type: ignore[arg-type]
        column, counts = column._replace(values=counted[0]), counted[1]
        # No date with under three digits is longer than "September.-24".
        is_no_date = (counts.digits == 0) | ((counts.digits < 3) & (counts.visible > 13))
        is_free = (counts.words > 3) & is_no_date
    (rest,) = np.nonzero(~is_free)
    texts = list(taken(column.values, rest))
    if (rows := np.flatnonzero(list(map(bool, map(_DIGIT.search, texts))))).size:
        table[:, rest[rows]] = read_dates(column._replace(values=taken(texts, rows)))
    is_free[rest] = np.fromiter(_are_free(texts), np.bool_, len(texts))
    return Dates(*table), np.flatnonzero(is_free & (table[0] == Known.NOTHING)), column


def _warn_of_order(column: str | int) -> None:
    stage = {"name": "calendar", "column": column, "format": "day_first"}
    warnings.warn(
        f"some dates in column {column!r} could have their day or their month first, so only "
        f"their time is used; pass features=['auto', {stage}], or 'month_first'",
        DataWarning,
        stacklevel=1,
    )
