"""Feature stages as the Encoder runs them. A plugin's stage becomes a question to Python."""

import numpy as np
from numpy.typing import NDArray

from omdkit.data.buffer import float_at, put, put_byte, put_float, put_word
from omdkit.data.cells import NUMBER, TEXT
from omdkit.data.dates import Known
from omdkit.data.encoder.answers import (
    AMBIGUOUS_ORDER,
    DIGITS,
    FEATURES,
    NO_DATE,
    ask,
    ask_about,
    begin_question,
)
from omdkit.data.encoder.calendar import (
    add_duration,
    add_part,
    compact_date,
    counted_date,
    may_be_date,
    may_be_duration,
    spreadsheet_date,
    written_date,
)
from omdkit.data.encoder.columns import (
    IS_DATED,
    IS_PROSE,
    KIND,
    MAYBE_DATED,
    NO_KIND,
    Columns,
    has_written_dates,
    is_young,
    propose_trait,
    trait_of,
)
from omdkit.data.encoder.draft import (
    GAP,
    CellValue,
    Draft,
    add_name,
    add_number,
    compose,
    put_column,
    put_prefix,
    put_value,
    refuse,
)
from omdkit.data.encoder.local_time import offset_in_column
from omdkit.data.encoder.words import add_words, is_free_text
from omdkit.data.zones import NO_ZONE
from omdkit.engine.bits import byte_at, word_at
from omdkit.engine.matrix import NO_POINTERS
from omdkit.engine.records import Record
from omdkit.protocols.state import kernel

IN_PYTHON, WORDS, CALENDAR, CROSS, AUTO = range(5)
_EQUALS, _TIMES = b"=*"


class EncoderStep(Record):
    kind: int = IN_PYTHON
    pairs: bool = False
    characters: int = 0
    parts: NDArray[np.int64] = NO_POINTERS
    unit: int = 0
    date_order: int = 0
    stage: int = 0
    """Its place among the Encoder's stages."""
    keeps_columns: bool = False
    reads: list[CellValue] = []


@kernel
def _as_text(draft: Draft, step: EncoderStep, value: CellValue) -> None:
    """Give a number a text too."""
    answers, text = draft.answers, draft.text
    if value.kind == NUMBER:
        begin_question(answers, DIGITS, step.stage)
        put_float(answers.question, value.number)
        start, end = ask(answers)
        value.start = text.size
        put(text, answers.replies.data, start, end)
        value.end = text.size


@kernel
def _add_calendar(
    draft: Draft, columns: Columns, step: EncoderStep, value: CellValue
) -> tuple[int, int]:
    """Gives how much of a date is known, or −1 if that is still to be answered; and its clock."""
    answers = draft.answers
    known, clock, offset, zone = -1, 0, 0, NO_ZONE
    answers.is_unanswered = False
    if step.unit:
        known, clock, offset = counted_date(draft, value, step.unit)
    if known < 0 and not answers.is_unanswered:
        _as_text(draft, step, value)
        known, clock, offset, zone = written_date(draft, value, step.stage, step.date_order)
    if answers.is_unanswered or draft.text.is_short:
        return -1, 0
    if zone != NO_ZONE and known == Known.DATE.value:
        instant = clock - offset
        offset = offset_in_column(answers, columns, value.column, zone, offset, instant)
        clock = instant + offset
    is_ambiguous = known == Known.EITHER_ORDER.value
    if step.kind == CALENDAR and (is_ambiguous or not known):
        begin_question(answers, NO_DATE, step.stage << 1 | is_ambiguous)
        put_value(draft, value)
        start, end = ask(answers)
        refuse(draft, start, end)
    elif is_ambiguous:
        ask_about(answers, AMBIGUOUS_ORDER, 0, draft.cell_bytes, value.name_start, value.name_end)
    for part in step.parts:
        add_part(draft, value, int(part), known, clock, offset)
    return known, clock


@kernel
def _add_number_as_date(
    draft: Draft, columns: Columns, step: EncoderStep, value: CellValue
) -> bool:
    """A number such as 20240325 is a date only in a column that has started with dates.

    One such as 45352 is a date only among written dates.
    """
    column, dated = value.column, trait_of(columns, value.column, IS_DATED)
    if not (dated or trait_of(columns, column, KIND) == NO_KIND):
        return False
    known = clock = 0
    if has_written_dates(columns, column):
        known, clock = spreadsheet_date(draft, value)
    if not known:
        known, clock = compact_date(draft, value)
    if known > 0:
        propose_trait(columns, column, IS_DATED, 1)
        for part in step.parts:
            add_part(draft, value, int(part), known, clock, 0)
    elif known == 0:
        may_be_slip = dated == 1 and not is_young(columns, column)
        propose_trait(columns, column, IS_DATED, MAYBE_DATED if may_be_slip else 0)
    return known > 0


@kernel
def _add_auto(draft: Draft, columns: Columns, step: EncoderStep, value: CellValue) -> bool:
    """Gives whether its features take the value's place."""
    if _add_number_as_date(draft, columns, step, value):
        return True
    if value.kind == NUMBER:
        return False
    data, first = draft.text.data, draft.count
    known = clock = 0
    if may_be_date(data, value.start, value.end):
        known, clock = _add_calendar(draft, columns, step, value)
    if known >= Known.EITHER_ORDER.value:
        is_stray = trait_of(columns, value.column, KIND) != NO_KIND
        is_stray = is_stray and not trait_of(columns, value.column, IS_DATED)
        propose_trait(columns, value.column, IS_DATED, MAYBE_DATED if is_stray else 1)
    elif may_be_duration(data, value.start, value.end) and add_duration(draft, value):
        return True
    elif known == Known.TIME.value:
        add_number(draft, value, float(clock))
    if known != 0:
        return True
    is_free = is_free_text(draft, value)
    if is_free or trait_of(columns, value.column, IS_PROSE):
        propose_trait(columns, value.column, IS_PROSE, 1)
        add_words(draft, value, step.pairs, step.characters)
    # A short cell stays a category too, since A+ and A- have the same words.
    return is_free and draft.count > first


@kernel
def _put_factor(draft: Draft, value: CellValue) -> float:
    if value.kind == NUMBER:
        put_column(draft.text, draft.cell_bytes, value.name_start, value.name_end)
        return value.number
    put_prefix(draft, value, _EQUALS)
    put(draft.text, draft.text.data, value.start, value.end)
    return 1.0


@kernel
def _add_cross(draft: Draft, step: EncoderStep) -> None:
    for j in range(len(step.reads)):
        if step.reads[j].kind == GAP:
            continue
        for k in range(j + 1, len(step.reads)):
            if step.reads[k].kind != GAP:
                start = draft.text.size
                product = _put_factor(draft, step.reads[j])
                put_byte(draft.text, _TIMES)
                product *= _put_factor(draft, step.reads[k])
                compose(draft, start)
                draft.origin = step.reads[j].code | step.reads[k].code + 1 << 32
                add_name(draft, start, product)


@kernel
def _add_from_python(draft: Draft, step: EncoderStep, offered: CellValue) -> bool:
    """The question has the offered column's name, and each value after its length.

    The reply has a byte that is 1 before a refusal, or else each name after its length and value.
    """
    answers, question, replies = draft.answers, draft.answers.question, draft.answers.replies.data
    if draft.has_blank or draft.text.is_short:
        return True
    begin_question(answers, FEATURES, step.stage)
    if len(step.reads) == 0:
        put_word(question, offered.name_end - offered.name_start)
        put(question, draft.cell_bytes, offered.name_start, offered.name_end)
    for k in range(max(len(step.reads), 1)):
        value = step.reads[k] if len(step.reads) else offered
        size = value.end - value.start if value.kind == TEXT else 8 * (value.kind == NUMBER)
        put_word(question, 1 + size)
        put_value(draft, value)
    start, end = ask(answers)
    if start == end or byte_at(replies, start):
        refuse(draft, min(start + 1, end), end)
        return True
    i = start + 1
    while i < end:
        name, after = draft.text.size, i + 16 + word_at(replies, i)
        put(draft.text, replies, i + 16, after)
        add_name(draft, name, float_at(replies, i + 8))
        i = after
    return end > start + 1


@kernel
def run_step(draft: Draft, columns: Columns, step: EncoderStep, value: CellValue) -> bool:
    """Run it on the value offered, or on the first that it reads. Gives whether that was used."""
    kind = step.kind
    if kind == IN_PYTHON:
        return _add_from_python(draft, step, value)
    if kind == CROSS:
        _add_cross(draft, step)
        return True
    if kind == AUTO:
        return _add_auto(draft, columns, step, value)
    if kind == CALENDAR:
        _add_calendar(draft, columns, step, value)
    else:
        _as_text(draft, step, value)
        add_words(draft, value, step.pairs, step.characters)
    return True
