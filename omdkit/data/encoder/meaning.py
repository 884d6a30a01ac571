"""From a row's cells to its features. A column's kind says what each of its cells is."""

import math

import numpy as np
from numpy.typing import NDArray

from omdkit.data import cells
from omdkit.data.buffer import Bytes, float_at, put, put_byte, put_digits, put_float
from omdkit.data.cells import CODE, ITEM, NAME_END, NAME_START, NUMBER, TEXT, TEXT_END, TEXT_START
from omdkit.data.encoder.answers import COLUMN_KIND, SEVERAL, VALUE, ask, ask_about, begin_question
from omdkit.data.encoder.columns import (
    KIND,
    LINE,
    NEXT_KIND,
    NUMBERS,
    TEXTS,
    Columns,
    column_of,
    is_lacking,
    note_present,
)
from omdkit.data.encoder.draft import (
    GAP,
    Draft,
    Value,
    add_name,
    add_slot,
    compose,
    put_column,
    put_prefix,
    refuse,
    sort_by_name,
)
from omdkit.data.encoder.steps import run_step
from omdkit.data.encoder.view import View
from omdkit.data.vocabulary import hash_of, number_of, span_of
from omdkit.engine.bits import byte_at, word_at
from omdkit.engine.matrix import NO_ENTRIES, NO_INDICES, NO_POINTERS
from omdkit.engine.records import Record
from omdkit.protocols.state import Array, kernel

_EQUALS, _MINUS, _POINT, _ZERO, _NINE = b"=-.09"
_LOW_HALF = 2**32 - 1


class Block(Record):
    """Some rows of `Cells`."""

    lines: NDArray[np.int64] = NO_POINTERS
    indptr: NDArray[np.int64] = NO_POINTERS
    codes: NDArray[np.uint32] = NO_INDICES
    entries: Array = NO_ENTRIES
    is_sparse: bool = False
    memo_width: int = 0
    """The memo's words for each cell: one for each view."""


@kernel
def _held_for(view: View, data: Bytes, start: int, end: int) -> Value:
    place = -1
    if view.special.size:
        place = number_of(view.special, data, start, end, hash_of(data, start, end), False)
    return view.held[place if place >= 0 else len(view.held) - 1]


@kernel
def _may_be_spelled(data: Bytes, start: int, end: int) -> bool:
    """Whether it is a code that its number does not give back, as 01 and 2.50 are."""
    start += int(byte_at(data, start) == _MINUS)
    is_odd = byte_at(data, start) == _ZERO
    for i in range(start, end):
        is_odd |= byte_at(data, i) == _POINT
        if not (_ZERO <= byte_at(data, i) <= _NINE or byte_at(data, i) == _POINT):
            return False
    return bool(is_odd)


@kernel
def _read_value(draft: Draft, value: Value, cell: int, kind: int, start: int, end: int) -> None:
    """For a cell that is no gap, in a column of this kind."""
    text, answers, number = draft.text, draft.answers, value.number
    is_bare = cell == NUMBER and start == end
    value.kind, value.start = TEXT, text.size
    if cell == NUMBER and not value.is_categorical:
        value.kind = NUMBER
    elif cell == ITEM or (kind != NUMBERS if cell == TEXT else kind <= TEXTS and not is_bare):
        put(text, draft.cell_bytes, start, end)
    elif is_bare and kind <= TEXTS and abs(number) < 2**53 and number == math.floor(number):
        put_digits(text, int(number))
    else:
        begin_question(answers, VALUE, (kind << 1 | value.is_categorical) << 2 | cell)
        if is_bare:
            put_byte(answers.question, NUMBER)
            put_float(answers.question, number)
        else:
            put_byte(answers.question, TEXT)
            put(answers.question, draft.cell_bytes, start, end)
        first, last = ask(answers)
        replies, draft.has_blank = answers.replies.data, draft.has_blank or first == last
        value.kind = int(byte_at(replies, first)) if first < last else GAP
        if value.kind == NUMBER:
            value.number = float_at(replies, first + 1)
        elif value.kind == TEXT:
            put(text, replies, first + 1, last)
    value.end = text.size


@kernel
def _add_gap(draft: Draft, data: Bytes, start: int, end: int, value: Value, kind: int) -> None:
    """A number's gap is NaN. Any other is a category of its own, whose text is empty."""
    text, name = draft.text, draft.text.size
    if kind == NUMBERS and not (value.is_categorical or value.is_replaced):
        put(text, data, start, end)
        add_name(draft, name, math.nan)
    else:
        put_column(text, data, start, end)
        put_byte(text, _EQUALS)
        compose(draft, name)
        add_name(draft, name, 1.0)


@kernel
def _add_itself(draft: Draft, value: Value) -> None:
    text, name = draft.text, draft.text.size
    if value.kind == NUMBER:
        put(text, draft.cell_bytes, value.name_start, value.name_end)
    else:
        put_prefix(draft, value, _EQUALS)
        put(text, text.data, value.start, value.end)
        compose(draft, name)
    add_name(draft, name, value.number if value.kind == NUMBER else 1.0)


@kernel
def _add_cell(
    draft: Draft, view: View, columns: Columns, block: Block, entry: int, memo_place: int
) -> None:
    data, answers, line = draft.cell_bytes, draft.answers, cells.LINE * int(block.codes[entry])
    cell, number, first = int(block.lines[line + cells.KIND]), block.entries[entry], draft.count
    name_start, name_end = int(block.lines[line + NAME_START]), int(block.lines[line + NAME_END])
    start, end = int(block.lines[line + TEXT_START]), int(block.lines[line + TEXT_END])
    is_gap, value = math.isnan(number), _held_for(view, data, name_start, name_end)
    if value.is_read and value.is_present:
        cause_start, cause_end = ask_about(answers, SEVERAL, 0, data, name_start, name_end)
        refuse(draft, cause_start, cause_end)
    value.name_start, value.name_end, value.number = name_start, name_end, number
    value.kind, value.is_present = GAP, True

    kind = NUMBERS if is_gap or cell in (NUMBER, CODE) else TEXTS
    column = column_of(columns, data, name_start, name_end, -1 if is_gap else kind)
    kind = int(columns.lines[LINE * column + KIND]) if column >= 0 else kind
    is_settled = column < columns.names.kept and not (value.is_read or is_gap)
    note_present(columns, -1 if block.is_sparse else column)
    if not is_gap:
        _read_value(draft, value, cell, kind, start, end)
    if value.is_categorical and column >= 0 and kind == TEXTS and not is_gap:
        is_settled = is_settled and cell == TEXT  # a number's spelling may yet be shown
        if cell == TEXT and _may_be_spelled(data, start, end):
            reply, reply_end = ask_about(answers, COLUMN_KIND, 0, data, start, end)
            shown = word_at(answers.replies.data, reply) if reply < reply_end else 0
            columns.lines[LINE * column + NEXT_KIND] = max(shown, TEXTS)
            is_settled = is_settled and shown == TEXTS

    if value.kind == GAP:
        if view.takes_gaps and not draft.has_blank:
            _add_gap(draft, data, name_start, name_end, value, kind)
        return
    stays = not value.is_replaced
    if value.kind == TEXT and cell != ITEM and stays and not value.is_categorical:
        for step in view.open_steps:
            stays = stays and (not run_step(draft, step, value) or step.keeps_columns)
    if stays:
        _add_itself(draft, value)
        is_one = draft.count == first + 1 and (value.kind == NUMBER) == (cell == NUMBER)
        if is_one and is_settled and not (answers.is_waiting or draft.cause_end):
            draft.memo[memo_place], draft.memo_places[first] = column + 1 << 32, memo_place


@kernel
def _add_lacking(draft: Draft, view: View, columns: Columns) -> None:
    """In the order of their names, since that of the columns is not stored."""
    first, data = draft.count, columns.names.pool.data
    for k in range(columns.usual_count):
        column = int(columns.usual[k])
        if is_lacking(columns, column):
            start, end = span_of(columns.names, column)
            kind = int(columns.lines[LINE * column + KIND])
            _add_gap(draft, data, start, end, _held_for(view, data, start, end), kind)
    count = draft.count - first
    for k in range(count):
        draft.order[k] = first + k
    sort_by_name(draft, count)
    for k in range(count):
        own = draft.order[k]
        if add_slot(draft, draft.slots[own], draft.values[own]):
            last = draft.count - 1
            draft.starts[last], draft.ends[last] = draft.starts[own], draft.ends[own]
            draft.hashes[last] = draft.hashes[own]
    for k in range(first, 0 if draft.is_short else first + count):
        draft.starts[k], draft.ends[k] = draft.starts[k + count], draft.ends[k + count]
        draft.hashes[k], draft.values[k] = draft.hashes[k + count], draft.values[k + count]
    draft.count = first + count


@kernel
def add_features(
    draft: Draft, view: View, place: int, columns: Columns, block: Block, row: int
) -> None:
    """A cell's features take its place. Those of stages that name columns come last."""
    draft.count = draft.text.size = 0
    for value in view.held:
        value.kind, value.is_present = GAP, False
    for entry in range(block.indptr[row], block.indptr[row + 1]):
        memo_place = block.memo_width * int(block.codes[np.uint64(entry)]) + place
        memo, number = int(draft.memo[np.uint64(memo_place)]), block.entries[np.uint64(entry)]
        if memo & _LOW_HALF and not math.isnan(number):
            note_present(columns, -1 if block.is_sparse else (memo >> 32) - 1)
            add_slot(draft, (memo & _LOW_HALF) - 1, number)
        else:
            _add_cell(draft, view, columns, block, entry, memo_place)
    if view.takes_gaps and not block.is_sparse:
        _add_lacking(draft, view, columns)
    for step in view.named_steps:
        has_any = False
        for value in step.reads:
            has_any |= value.kind != GAP
        if has_any:
            run_step(draft, step, step.reads[0])
