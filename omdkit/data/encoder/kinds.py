"""A cell's value, by the kind of its column; and how a cell changes that kind.

docs/python.md has the rules. A kind only moves on, and none comes back.
"""

import math

import numpy as np

from omdkit.data.buffer import Bytes, float_at, put, put_byte, put_digits, put_float
from omdkit.data.cells import CODE, ITEM, NUMBER, TEXT
from omdkit.data.encoder.answers import COLUMN_KIND, VALUE, ask, ask_about, begin_question
from omdkit.data.encoder.columns import (
    CODES,
    DIGITS,
    IS_DATED,
    IS_PROSE,
    KIND,
    NO_KIND,
    NUMBERS,
    TEXTS,
    Columns,
    has_written_dates,
    is_young,
    propose_trait,
    trait_of,
)
from omdkit.data.encoder.draft import GAP, CellValue, Draft, put_category
from omdkit.data.encoder.view import View
from omdkit.data.vocabulary import hash_of, number_of
from omdkit.engine.bits import byte_at, word_at
from omdkit.protocols.state import kernel

_MINUS, _POINT, _ZERO, _NINE = b"-.09"
_OTHER, _WHOLE, _PADDED, _DECIMAL = range(4)
_LONGEST_NUMBER = 64


@kernel
def _shape_of(data: Bytes, start: int, end: int) -> int:
    start += int(byte_at(data, start) == _MINUS)
    shape = _PADDED if byte_at(data, start) == _ZERO and end - start > 1 else _WHOLE
    for i in range(start, end):
        if byte_at(data, i) == _POINT:
            shape = _DECIMAL
        elif not _ZERO <= byte_at(data, i) <= _NINE:
            return _OTHER
    return shape if start < end else _OTHER


@kernel
def _kind_shown(draft: Draft, value: CellValue) -> int:
    """The kind that this text alone would give its column: `NO_KIND` for a marker such as NA."""
    answers, start, end = draft.answers, value.cell_start, value.cell_end
    if end - start > _LONGEST_NUMBER:
        return TEXTS
    first, last = ask_about(
        answers, COLUMN_KIND, int(value.is_categorical), draft.cell_bytes, start, end
    )
    draft.has_blank |= first == last
    return word_at(answers.replies.data, first) if first < last else NO_KIND


@kernel
def _has_role(columns: Columns, column: int) -> bool:
    return trait_of(columns, column, IS_PROSE) + trait_of(columns, column, IS_DATED) > 0


@kernel
def _kind_after_text(draft: Draft, columns: Columns, value: CellValue, kind: int) -> int:
    if kind == NUMBERS or kind > CODES:
        return kind
    shape = _shape_of(draft.cell_bytes, value.cell_start, value.cell_end)
    if shape == _PADDED or (value.is_categorical and shape == _DECIMAL):
        return max(_kind_shown(draft, value), CODES)
    if value.is_categorical or kind == CODES:
        return CODES
    if kind == TEXTS:
        if shape == _DECIMAL and not _has_role(columns, value.column):
            return NUMBERS
        may_count_days = has_written_dates(columns, value.column)
        return TEXTS if shape == _OTHER or may_count_days else CODES
    shown = DIGITS if shape == _WHOLE else _kind_shown(draft, value)
    if kind == DIGITS and shown in (NO_KIND, TEXTS):
        return DIGITS if shown == NO_KIND or is_young(columns, value.column) else CODES
    return shown


@kernel
def _kind_after(draft: Draft, columns: Columns, value: CellValue, kind: int) -> int:
    cell, column = value.cell_kind, value.column
    if value.is_replaced:  # its stage says what it means
        return kind or (NUMBERS if cell == NUMBER else TEXTS)
    if cell == TEXT:
        return _kind_after_text(draft, columns, value, kind)
    if cell == NUMBER or (cell == CODE and value.is_categorical):
        is_open = kind == TEXTS and not (_has_role(columns, column) or value.is_categorical)
        return NUMBERS if is_open or kind == NO_KIND else kind
    return kind if kind == NUMBERS else max(kind, CODES)


@kernel
def _ask_for_value(draft: Draft, value: CellValue, kind: int) -> None:
    answers, start, end = draft.answers, value.cell_start, value.cell_end
    begin_question(answers, VALUE, (kind << 1 | value.is_categorical) << 2 | value.cell_kind)
    if start == end:
        put_byte(answers.question, NUMBER)
        put_float(answers.question, value.number)
    else:
        put_byte(answers.question, TEXT)
        put(answers.question, draft.cell_bytes, start, end)
    first, last = ask(answers)
    replies = answers.replies.data
    draft.has_blank = draft.has_blank or first == last
    value.kind = int(byte_at(replies, first)) if first < last else GAP
    if value.kind == NUMBER:
        value.number = float_at(replies, first + 1)
    elif value.kind == TEXT:
        put(draft.text, replies, first + 1, last)


@kernel
def _read_text(draft: Draft, value: CellValue, kind: int) -> None:
    """Read a text, or a number as a code. In a column of numbers, a text may prove to be one."""
    text, cell, number = draft.text, value.cell_kind, value.number
    size = value.cell_end - value.cell_start
    if cell == TEXT:
        is_as_written = kind != NUMBERS or size > _LONGEST_NUMBER
    elif cell == CODE and kind == NUMBERS:
        is_as_written = value.is_categorical
    else:
        is_as_written = cell == ITEM or (kind <= CODES and size > 0)
    value.kind, value.start = TEXT, text.size
    if is_as_written:
        put(text, draft.cell_bytes, value.cell_start, value.cell_end)
    elif size == 0 and kind <= CODES and abs(number) < 2**53 and number == math.floor(number):
        put_digits(text, int(number))
    else:
        _ask_for_value(draft, value, kind)
    value.end = text.size


@kernel
def _is_known_category(draft: Draft, view: View, value: CellValue) -> bool:
    text, start = draft.text, draft.text.size
    put_category(draft, value)
    hashed = hash_of(text.data, start, text.size)
    return number_of(view.vocabulary, text.data, start, text.size, hashed, False) >= 0


@kernel
def _restore_zeros(draft: Draft, view: View, value: CellValue, width: int) -> None:
    """A spreadsheet saves 01067 as 1067."""
    text, start, end = draft.text, value.cell_start, value.cell_end
    if end - start >= width or _shape_of(draft.cell_bytes, start, end) != _WHOLE:
        return
    if byte_at(draft.cell_bytes, start) != _MINUS and not _is_known_category(draft, view, value):
        value.start = text.size
        for _ in range(width - (end - start)):
            put_byte(text, _ZERO)
        put(text, draft.cell_bytes, start, end)
        value.end = text.size


@kernel
def read_cell(draft: Draft, view: View, columns: Columns, value: CellValue) -> int:
    """Fill in the value of a cell that is no gap. Gives its column's kind from now on."""
    cell, column = value.cell_kind, value.column
    kind = _kind_after(draft, columns, value, trait_of(columns, column, KIND))
    is_prose = kind != NUMBERS and trait_of(columns, column, IS_PROSE) != 0
    is_surely_text = value.is_categorical or is_prose
    if cell == NUMBER and not (is_surely_text or (kind >= DIGITS and not value.is_replaced)):
        value.kind = NUMBER
    else:
        # With no names kept, nothing says whether a column of numbers was learned as codes.
        is_code = cell == CODE and (view.hash_bits > 0 or value.is_replaced)
        _read_text(draft, value, max(kind, CODES) if is_code else kind)
    if cell == TEXT and kind > CODES and kind % 100 == 0 and not view.hash_bits:
        _restore_zeros(draft, view, value, kind // 100)
    if cell == NUMBER and value.kind == TEXT and not is_surely_text:
        is_whole = value.number == np.floor(value.number)
        may_be_amount = not is_whole or (kind == DIGITS and is_young(columns, column))
        if may_be_amount and not _is_known_category(draft, view, value):
            value.kind = NUMBER
            if kind == DIGITS:
                kind = NUMBERS
    propose_trait(columns, column, KIND, kind)
    return kind
