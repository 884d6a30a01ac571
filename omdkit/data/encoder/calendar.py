"""A value as a date, and the parts of that date as features."""

from itertools import accumulate

import numpy as np

from omdkit.data.buffer import Bytes, float_at, packed, put, put_byte
from omdkit.data.cells import NUMBER
from omdkit.data.date_layouts import MONTH_OF
from omdkit.data.dates import Known, date_from_count, date_in, days_to, zone_in
from omdkit.data.encoder.answers import AMOUNT, DURATION, LAYOUT, ask, ask_about, begin_question
from omdkit.data.encoder.draft import CellValue, Draft, add_name, add_number, compose, put_prefix
from omdkit.data.zones import DAY, NO_ZONE
from omdkit.engine.bits import byte_at, word_at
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
_DAY_OF_1928, _DAY_OF_2100 = 10_228, 73_051
"""As spreadsheets count."""

_LONGEST = 100
_MOST_LETTERS = 20
"""In a date of under four digits, such as Wednesday, September 5th, 24."""
_COLON, _SPACE, _MINUS, _POINT, _ZERO, _NINE, _A, _Z, _PERIOD, _TIME = b": -.09azPT"
_LONGEST_DURATION = 32
_MINUTES, (_, _MINUTES_SIZE) = packed([b"minutes"])
_OPENINGS = np.array([int.from_bytes(name.encode()) for name in (*_WEEKDAYS, *MONTH_OF)], np.int64)
_AFTER_A_DAY = np.array([int.from_bytes(word) for word in (b"st", b"nd", b"rd", b"th")], np.int64)
_AFTER_AN_HOUR = np.array([int.from_bytes(word) for word in (b"am", b"pm", b"a.", b"p.")], np.int64)


@kernel
def may_be_date(data: Bytes, start: int, end: int) -> bool:
    """A quick filter that nearly all other text fails, which spares Python parsing its shape."""
    while start < end and byte_at(data, start) in (_SPACE, 0xC2, 0xA0, 0xE2, 0x80, 0xAF):
        start += 1  # a space, or a byte of one that does not break
    if end - start > _LONGEST:
        return False
    i, starts_with_digit = start, _ZERO <= byte_at(data, start) <= _NINE
    while i < end and not _A <= byte_at(data, i) | 32 <= _Z:
        i += 1
    word = byte_at(data, i) << 16 | byte_at(data, i + 1) << 8 | byte_at(data, i + 2) | 0x202020
    is_fit = False
    for opening in _OPENINGS:
        is_fit |= word == opening
    is_fit = is_fit and (starts_with_digit or i == start)
    if starts_with_digit:
        is_fit |= i == end or i - start > 4 or word >> 16 == _Z
        for ending in _AFTER_A_DAY:
            is_fit |= word >> 8 == ending and byte_at(data, i - 1) != _SPACE
        for ending in _AFTER_AN_HOUR:
            is_fit |= word >> 8 == ending
    if not is_fit:
        return False
    digits = letters = 0
    for k in range(start, end):
        digits += _ZERO <= byte_at(data, k) <= _NINE
        letters += _A <= byte_at(data, k) | 32 <= _Z
    return digits >= (1 if letters <= _MOST_LETTERS else 4)


@kernel
def counted_date(draft: Draft, value: CellValue, unit: int) -> tuple[int, int, int]:
    """The date that a count of seconds or the like stands for. `known` is −1 for other text."""
    answers, count = draft.answers, value.number
    if value.kind != NUMBER:
        start, end = ask_about(answers, AMOUNT, 0, draft.text.data, value.start, value.end)
        if start == end:
            return -1, 0, 0
        count = float_at(answers.replies.data, start)
    return date_from_count(count, unit)


@kernel
def written_date(
    draft: Draft, value: CellValue, stage: int, order: int
) -> tuple[int, int, int, int]:
    """The date in a value's text: how much of it is known, its clock, its offset and its zone."""
    answers, data = draft.answers, draft.text.data
    begin_question(answers, LAYOUT, stage)
    for i in range(value.start, value.end):
        byte = int(byte_at(data, i))
        put_byte(answers.question, _ZERO if _ZERO <= byte <= _NINE else byte)
    start, end = ask(answers)
    if start == end:
        return 0, 0, 0, NO_ZONE
    layouts = answers.replies.data
    known, clock, offset = date_in(layouts, start, data, value.start, order, value.date_order)
    return known, clock, offset, zone_in(layouts, start)


@kernel
def date_in_digits(number: float) -> tuple[int, int]:
    """As in 20240325, which may go on with 2005 or 200559."""
    if not 1e7 <= number < 1e14 or number != np.floor(number):
        return 0, 0
    digits = int(number)
    digits *= 10**6 if digits < 10**8 else 100 if digits < 10**12 else 1
    year, month, day = digits // 10**10, digits // 10**8 % 100, digits // 10**6 % 100
    hour, minute, second = digits // 10**4 % 100, digits // 100 % 100, digits % 100
    days = days_to(year, month) + day - 1
    is_date = 1900 <= year < 2100 and 1 <= month <= 12 and day >= 1
    if is_date and days < days_to(year, month + 1) and hour < 24 and max(minute, second) < 60:
        return Known.DATE.value, DAY * days + 3600 * hour + 60 * minute + second
    return 0, 0


@kernel
def compact_date(draft: Draft, value: CellValue) -> tuple[int, int]:
    """`date_in_digits` of a value, or −1 if it is no evidence: other text, 0 or 99991231."""
    number = value.number
    if value.kind != NUMBER:
        number = 0.0
        for i in range(value.start, value.end):
            if not _ZERO <= byte_at(draft.text.data, i) <= _NINE:
                return -1, 0
            number = 10 * number + (byte_at(draft.text.data, i) - _ZERO)
    return date_in_digits(number) if number and number // 10**4 != 9999 else (-1, 0)


@kernel
def spreadsheet_date(draft: Draft, value: CellValue) -> tuple[int, int]:
    """As in 45352.75, which is what a sheet saves once a date has lost its format."""
    days = value.number
    if value.kind != NUMBER:
        days, divisor = 0.0, 0.0
        for i in range(value.start, value.end):
            byte = byte_at(draft.text.data, i)
            if byte == _POINT and not divisor:
                divisor = 1.0
            elif _ZERO <= byte <= _NINE:
                days, divisor = 10 * days + (byte - _ZERO), 10 * divisor
            else:
                return 0, 0
        days /= max(divisor, 1.0)
    if not _DAY_OF_1928 <= days < _DAY_OF_2100:
        return 0, 0
    known, clock, _ = date_from_count(days, DAY)
    return known, clock


@kernel
def may_be_duration(data: Bytes, start: int, end: int) -> bool:
    if end - start > _LONGEST_DURATION:
        return False
    first = byte_at(data, start)
    mark = _TIME if first == _PERIOD else _COLON
    has_mark = False
    for i in range(start, end):
        has_mark |= byte_at(data, i) == mark
    return bool(has_mark and (_ZERO <= first <= _NINE or first in (_MINUS, _PERIOD)))


@kernel
def add_duration(draft: Draft, value: CellValue) -> bool:
    """Add a length of time, if the value is one. Seconds go under the column's own name."""
    text, answers, name = draft.text, draft.answers, draft.text.size
    start, end = ask_about(answers, DURATION, 0, text.data, value.start, value.end)
    if start == end:
        return answers.is_unanswered
    length = float_at(answers.replies.data, start + 8)
    if word_at(answers.replies.data, start):
        add_number(draft, value, length)
    else:
        put_prefix(draft, value, _COLON)
        compose(draft, name)
        put(text, _MINUTES, 0, int(_MINUTES_SIZE))
        add_name(draft, name, length)
    return True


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
    if part == _DAY:
        return days - days_to(year, month), 1.0
    return month - 1, 1.0


@kernel
def add_part(
    draft: Draft, value: CellValue, part: int, known: int, clock: int, offset: int
) -> None:
    if known >= (Known.TIME.value if part <= _TIME_OF_DAY else Known.DATE.value):
        category, number = _part_of(part, clock, offset)
        start, name = draft.text.size, _FIRST_NAMES[part] + category
        put_prefix(draft, value, _COLON)
        compose(draft, start)
        put(draft.text, _NAMES, int(_MARKS[name]), int(_MARKS[name + 1]))
        add_name(draft, start, number)
