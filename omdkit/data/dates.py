"""The moment that a cell stands for. One arithmetic serves a single cell and arrays of them."""

import re
from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from omdkit.data.date_layouts import ORDERS, ZEROS, Layout, Spans, grammar, layout_of, shape_of_many
from omdkit.protocols.stage import Cell, Column, Value, numbered

_UNITS: dict[str | None, Callable[[Any], Any]] = {
    **dict.fromkeys(("unix", "%s"), lambda seconds: seconds // 1),
    "unix_ms": lambda count: count // 1e3,
    "unix_us": lambda count: count // 1e6,
    "unix_ns": lambda count: count // 1e9,
    "excel": lambda days: ((days - 25_569) * 86_400 + 0.5) // 1,
}
"""Formats that are a number, each with its whole seconds since 1970."""
_FIRST_SECOND, _LAST_SECOND = -62_135_596_800, 253_402_300_799  # of the years 1 and 9999
_NUMBER = re.compile(r" *[-+]?[0-9]{1,30}(\.[0-9]*)?(e\+?[0-9]{1,2})? *")
_WIDTHS = {"%Y": 4, "%j": 3} | dict.fromkeys(("%y", "%m", "%d", "%H", "%M", "%S"), 2)


class Known(IntEnum):
    NOTHING = 0
    TIME = 1
    EITHER_ORDER = 2  # as in 03/04/2024 08:00, of which only the time is sure
    DATE = 3


class Dates(NamedTuple):
    """Whole numbers for one cell, and arrays of them for a column."""

    known: Any
    clock: Any
    """Seconds from 1970 to the time as it is written. A date alone is its midnight."""
    offset: Any
    """The seconds by which that clock is ahead of UTC."""


def check_format(format: str | None) -> None:
    if format in (None, *_UNITS, *ORDERS):
        return
    fields = {name.rstrip("0123456789") for name in grammar(format).groupindex}
    if not fields & {"year", "hour"} or (
        "year" not in fields and fields & {"day", "month", "name"}
    ):
        names = ", ".join(str(name) for name in (*ORDERS[:2], *_UNITS) if name != "%s")
        raise ValueError(
            f"a format is one of {names}, or gives the year or the hour, as %d/%m/%Y %H:%M does; "
            f"not {format!r}"
        )


def read_date(cell: Cell, format: str | None = None) -> Dates:
    """`format` is strptime's, an order such as "day_first", or a unit such as "unix_ms"."""
    value = cell.value
    if format in _UNITS and _is_number(value):
        seconds = _UNITS[format](float(value))  # type: ignore[arg-type]
        fits = _FIRST_SECOND <= seconds <= _LAST_SECOND
        return Dates(Known.DATE * fits, int(seconds) if fits else 0, 0)
    text = value if isinstance(value, str) else _digits_format(format).format(value)
    if (layout := _layout(text.translate(ZEROS), format)) is None:
        return Dates(Known.NOTHING, 0, 0)
    return _chosen(layout, lambda start, stop: int(text[start:stop]), format, cell.date_order)


def read_dates(column: Column, format: str | None = None) -> Dates:
    """`read_date` for each of a column's cells."""
    values = np.array(column.values, object)
    is_text = np.fromiter(map(isinstance, values, repeat(str)), np.bool_, values.size)
    table = np.zeros((3, values.size), np.int64)
    if format in _UNITS:
        is_number = ~is_text
        is_number[is_text] = list(map(bool, map(_NUMBER.fullmatch, values[is_text])))
        with np.errstate(all="ignore"):
            seconds = _UNITS[format](values[is_number].astype(np.float64))
        fits = (seconds >= _FIRST_SECOND) & (seconds <= _LAST_SECOND)
        table[:2, is_number] = Known.DATE * fits, np.where(fits, seconds, 0)
        values[is_number] = ""
    else:
        values[~is_text] = list(map(_digits_format(format).format, values[~is_text]))
    for rows, layout, digits in _by_layout(values, format):
        for line, own in zip(
            table, _chosen(layout, digits, format, column.date_order), strict=True
        ):
            line[rows] = own
    return Dates(*table)


def orders_shown(texts: Sequence[str]) -> dict[str | None, str]:
    """Each order that some text needs, with such a text. None has one that needs to be told."""
    values = np.array(texts, object)
    shown: dict[str | None, str] = {}
    for rows, layout, digits in _by_layout(values, None):
        if None in layout.readings:
            continue
        valid = {k: _reading(layout, own, digits).known > 0 for k, own in layout.readings.items()}
        needs = {order: own & (sum(valid.values()) == 1) for order, own in valid.items()}
        needs[None] = _chosen(layout, digits, None, None).known == Known.EITHER_ORDER
        shown |= {order: values[rows[own][0]] for order, own in needs.items() if own.any()}
    return shown


def _is_number(value: Value) -> bool:
    return bool(_NUMBER.fullmatch(value)) if isinstance(value, str) else True


def _digits_format(format: str | None) -> str:
    """Gives a number back the zeros that it lost in front, as 515 did for %H%M."""
    return f"{{:0{max(sum(n for k, n in _WIDTHS.items() if k in (format or '')), 1)}.15g}}"


def _strptime(format: str | None) -> str | None:
    return None if format in _UNITS or format in ORDERS else format


def _layout(shape: str, format: str | None) -> Layout | None:
    """A date from Python comes as ISO text, whatever the format."""
    if (own := _strptime(format)) is None:
        return layout_of(shape, None)
    layout = layout_of(shape, own) or layout_of(shape, None)
    return layout if layout and None in layout.readings else None


def _by_layout(
    texts: NDArray[Any], format: str | None
) -> Iterator[tuple[NDArray[np.intp], Layout, Callable[[int, int], Any]]]:
    """The rows of each shape that has a layout, and a way to read their digits."""
    (short,) = np.nonzero(np.fromiter(map(len, texts), np.intp, texts.size) < 100)
    shapes = shape_of_many("\n".join(texts[short])).split("\n")
    if len(shapes) != short.size:
        shapes = list(map(str.translate, texts[short], repeat(ZEROS)))
    codes, distinct = numbered(shapes)
    fitting = np.zeros(len(distinct), np.bool_)
    for own in {None, _strptime(format)}:
        fitting |= np.fromiter(map(bool, map(grammar(own).fullmatch, distinct)), np.bool_)
    by_shape, ends = short[np.argsort(codes, kind="stable")], np.cumsum(np.bincount(codes))
    for k in np.flatnonzero(fitting).tolist():
        if layout := _layout(distinct[k], format):
            rows = by_shape[ends[k - 1] if k else 0 : ends[k]]
            letters = np.frombuffer("".join(texts[rows]).encode("utf-32-le"), "<u4")
            yield rows, layout, partial(_number_in, letters.reshape(rows.size, -1))


def _number_in(letters: NDArray[Any], start: int, stop: int) -> NDArray[np.int64]:
    return (letters[:, start:stop].astype(np.int64) - ord("0")) @ 10 ** np.arange(stop - start)[
        ::-1
    ]


def _chosen(
    layout: Layout, digits: Callable[[int, int], Any], format: str | None, order: str | None
) -> Dates:
    """The reading in the column's order, or else the first that is valid."""
    if format in layout.readings and format is not None:
        return _reading(layout, layout.readings[format], digits)
    order = order if order in layout.readings else layout.usual
    first, *others = sorted(layout.readings, key=lambda own: own != order)
    known, clock, offset = _reading(layout, layout.readings[first], digits)
    for key in others:
        other = _reading(layout, layout.readings[key], digits)
        in_doubt = (order is None) & (known > 0) & (other.known > 0) & (other.clock != clock)
        clock = clock + (known == 0) * (other.clock - clock)
        known = known + (known == 0) * other.known - in_doubt * (Known.DATE - Known.EITHER_ORDER)
    return Dates(known, clock, offset)


def _reading(layout: Layout, spans: Spans, digits: Callable[[int, int], Any]) -> Dates:
    own = {name: digits(*span) for name, span in spans.items()}
    hour, minute, second = (own.get(name, 0) for name in ("hour", "minute", "second"))
    valid = (minute < 60) & (second <= 60) & (hour <= 12 if layout.half else True)
    if layout.half:
        hour = hour % 12 + 12 * (layout.half == "p")
    clock = 3600 * hour + 60 * minute + second
    zone = 3600 * own.get("zone_hour", 0) + 60 * own.get("zone_minute", 0)
    offset = layout.zone_sign * zone + layout.zone_seconds
    valid &= (clock <= 86400) & (zone < 86400)
    if "year" not in own:
        return Dates(Known.TIME * valid, clock, offset)
    year, month, day = own["year"], own.get("month", layout.month or 1), own.get("day", 1)
    if spans["year"][1] - spans["year"][0] == 2:
        year = year + 1900 + 100 * (year < 69)
    days, end = _days_to(year, month) + day - 1, _days_to(year, month + 1)
    if "day_of_year" in own:
        days, end, day = days + own["day_of_year"] - 1, _days_to(year, 13), own["day_of_year"]
    elif "day" not in own and "month" in own:  # 1234-05 is more likely a code
        valid &= (year >= 1700) & (year < 2300)
    valid &= (year > 0) & (month >= 1) & (month <= 12) & (day >= 1) & (days < end)
    return Dates(Known.DATE * valid, 86400 * days + clock, offset)


def _days_to(year: Any, month: Any) -> Any:
    """From 1970 to a month's first day. Counted from March, a year ends on its leap day."""
    year, month = year + (month - 3) // 12, (month - 3) % 12
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 - 719_468
