"""A value as a date, and the parts of that date as features."""

from itertools import accumulate

import numpy as np

from omdkit.data.buffer import Bytes, float_at, packed, put, put_byte
from omdkit.data.cells import NUMBER
from omdkit.data.date_layouts import MONTH_OF
from omdkit.data.dates import DAY, Known, date_from_count, date_in, days_to
from omdkit.data.encoder.answers import AMOUNT, LAYOUT, ask, ask_about, begin_question
from omdkit.data.encoder.draft import Draft, Value, add_name, compose, put_prefix
from omdkit.engine.bits import byte_at
from omdkit.protocols.state import kernel

_WEEKDAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
_LABELS = {
    "minute": range(60),
    "hour": range(24),
    "time_of_day": None,
    "weekday": _WEEKDAYS,
    "day": range(1, 32),
    "month": range(1, 13),
    "hour_of_week": [f"{day} {hour}" for day in _WEEKDAYS for hour in range(24)],
    "time_of_year": None,
    "elapsed": None,
}
"""Each part's categories, or None for a number. A time alone has the first three."""
PARTS = list(_LABELS)
_MINUTE, _HOUR, _TIME_OF_DAY, _WEEKDAY, _DAY, _MONTH, _HOUR_OF_WEEK, _TIME_OF_YEAR, _ = range(9)
_EACH = [[f"{part}={k}" for k in labels] if labels else [part] for part, labels in _LABELS.items()]
_NAMES, _MARKS = packed([name.encode() for names in _EACH for name in names])
_FIRST_NAMES = np.array([*accumulate(map(len, _EACH), initial=0)], np.int64)
_YEAR_2000 = 946_684_800

_LONGEST = 100
_COLON, _SPACE, _ZERO, _NINE, _A, _Z = b": 09az"
_OPENINGS = np.array([int.from_bytes(own.encode()) for own in (*_WEEKDAYS, *MONTH_OF)], np.int64)
_AFTER_A_DAY = np.array([int.from_bytes(own) for own in (b"st", b"nd", b"rd", b"th")], np.int64)
_AFTER_AN_HOUR = np.array([int.from_bytes(own) for own in (b"am", b"pm", b"a.", b"p.")], np.int64)


@kernel
def may_be_date(data: Bytes, start: int, end: int) -> bool:
    """Nearly all other text fails this, and so never has Python look at its shape."""
    while start < end and byte_at(data, start) in (_SPACE, 0xC2, 0xA0, 0xE2, 0x80, 0xAF):
        start += 1  # a space, or a byte of one that does not break
    if end - start > _LONGEST:
        return False
    i, starts_with_digit = start, _ZERO <= byte_at(data, start) <= _NINE
    while i < end and not _A <= byte_at(data, i) | 32 <= _Z:
        i += 1
    letters = byte_at(data, i) << 16 | byte_at(data, i + 1) << 8 | byte_at(data, i + 2) | 0x202020
    is_fit = False
    for opening in _OPENINGS:
        is_fit |= letters == opening
    is_fit = is_fit and (starts_with_digit or i == start)
    if starts_with_digit:
        is_fit |= i == end or i - start > 4 or letters >> 16 == _Z
        for ending in _AFTER_A_DAY:
            is_fit |= letters >> 8 == ending and byte_at(data, i - 1) != _SPACE
        for ending in _AFTER_AN_HOUR:
            is_fit |= letters >> 8 == ending
    has_digit = False
    for k in range(start, end if is_fit else start):
        has_digit |= _ZERO <= byte_at(data, k) <= _NINE
    return bool(has_digit)


@kernel
def counted_date(draft: Draft, value: Value, unit: int) -> tuple[int, int, int]:
    """For a number of seconds or the like. A text that is no number gives a date of −1."""
    answers, count = draft.answers, value.number
    if value.kind != NUMBER:
        start, end = ask_about(answers, AMOUNT, 0, draft.text.data, value.start, value.end)
        if start == end:
            return -1, 0, 0
        count = float_at(answers.replies.data, start)
    return date_from_count(count, unit)


@kernel
def written_date(draft: Draft, value: Value, stage: int, order: int) -> tuple[int, int, int]:
    answers, data = draft.answers, draft.text.data
    begin_question(answers, LAYOUT, stage)
    for i in range(value.start, value.end):
        byte = int(byte_at(data, i))
        put_byte(answers.question, _ZERO if _ZERO <= byte <= _NINE else byte)
    start, end = ask(answers)
    if start == end:
        return 0, 0, 0
    return date_in(answers.replies.data, start, data, value.start, order, value.date_order)


@kernel
def _year_and_month(days: int) -> tuple[int, int]:
    months = int(days // 30.436875) + 1
    while days_to(1970, months + 1) > days:
        months -= 1
    return 1970 + months // 12, months % 12 + 1


@kernel
def _part_of(part: int, clock: int, offset: int) -> tuple[int, float]:
    """Its category and its value."""
    days = clock // DAY
    if part == _MINUTE:
        return clock // 60 % 60, 1.0
    if part == _HOUR:
        return clock // 3600 % 24, 1.0
    if part == _TIME_OF_DAY:
        return 0, clock % DAY / DAY
    if part == _WEEKDAY:
        return (days + 3) % 7, 1.0
    if part == _HOUR_OF_WEEK:
        return (clock // 3600 + 72) % 168, 1.0
    if part > _TIME_OF_YEAR:
        return 0, (clock - offset - _YEAR_2000) / (365.25 * DAY)
    year, month = _year_and_month(days)
    if part == _TIME_OF_YEAR:
        return 0, (days - days_to(year, 1)) / 366
    return days - days_to(year, month) if part == _DAY else month - 1, 1.0


@kernel
def add_part(draft: Draft, value: Value, part: int, known: int, clock: int, offset: int) -> None:
    if known >= (Known.TIME.value if part <= _TIME_OF_DAY else Known.DATE.value):
        category, number = _part_of(part, clock, offset)
        start, name = draft.text.size, _FIRST_NAMES[part] + category
        put_prefix(draft, value, _COLON)
        compose(draft, start)
        put(draft.text, _NAMES, int(_MARKS[name]), int(_MARKS[name + 1]))
        add_name(draft, start, number)
