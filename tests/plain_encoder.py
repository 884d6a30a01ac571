"""What the Encoder must make of a stream of dicts, in plain Python with no care for speed."""

import math
import re
import unicodedata
import zlib
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import combinations, pairwise

import attrs
import numpy as np

from omdkit.data.codes import code_of, spelled, spelling_of
from omdkit.data.dates import Dates
from omdkit.data.durations import read_duration
from omdkit.data.hashing import hash_name, hash_positions
from omdkit.data.notation import BOOLS, Notation, looks_numeric
from omdkit.plugin import Cell, Known, read_date

IDEOGRAPHS = "\u3005\u3041-\u3096\u30a1-\u30fa\u30fc\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
LETTERS = "\u0e01-\u0eff\u0f40-\u0fbc\u1000-\u109f\u1780-\u17d3"
UNSPACED = IDEOGRAPHS + LETTERS


def composed(text):
    return unicodedata.normalize("NFC", text)


def spaced(letter):
    category = unicodedata.category(letter)
    if (category == "Cf" and letter != "\u200b") or letter in "\ufe0e\ufe0f\u0307":
        return ""
    if category == "So":
        return f" {letter} "
    return letter if category[0] in "LMN" or letter == "_" else " "


def words(column, value, pairs=True, characters=0):
    text = value if isinstance(value, str) else f"{value:.15g}"
    text = "".join(
        f" {letter} " if unicodedata.category(letter) == "So" else letter for letter in text
    )
    text = composed("".join(map(spaced, unicodedata.normalize("NFKC", text).casefold())))
    tokens = re.findall(f"[^ {UNSPACED}]+", text)
    tokens += [*map(" ".join, pairwise(tokens))] if pairs else []
    for run in f"[{UNSPACED}]", f"[{UNSPACED}]{{2}}", f"[{LETTERS}]{{3}}":
        tokens += re.findall(f"(?=({run}))", text)
    if characters:
        joined = f"_{'_'.join(text.split())}_"
        tokens += (f"#{run}" for run in re.findall(f"(?=(.{{{characters}}}))", joined))
    names = dict.fromkeys(f"{composed(str(column))}:{token}" for token in tokens)
    return dict.fromkeys(names, math.sqrt(32 / max(len(names), 32)))


def is_free(text):
    pieces = text.split()
    ideographs, letters = (len(re.findall(f"[{script}]", text)) for script in (IDEOGRAPHS, LETTERS))
    if len(pieces) > 3 or ideographs >= 6 or letters >= 16:
        return True
    are_words = all(re.match(r"[^\W\d]", piece) for piece in pieces[1:])
    return len(pieces) == 3 and are_words and " ".join(pieces[1:]).islower()


def calendar(column, date, parts=("hour", "weekday", "month", "hour_of_week", "elapsed")):
    at = datetime(1970, 1, 1) + timedelta(seconds=date.clock if date.known else 0)
    day, since = f"{at:%a}".lower(), at - datetime(2000, 1, 1) - timedelta(seconds=date.offset)
    found = {
        "minute": f"={at.minute}",
        "hour": f"={at.hour}",
        "time_of_day": (3600 * at.hour + 60 * at.minute + at.second) / 86_400,
    }
    if date.known == Known.DATE:
        found |= {"weekday": f"={day}", "day": f"={at.day}", "month": f"={at.month}"}
        found["hour_of_week"] = f"={day} {at.hour}"
        found["time_of_year"] = (at.timetuple().tm_yday - 1) / 366
        found["elapsed"] = since.total_seconds() / (365.25 * 86_400)
    wanted = ((part, found[part]) for part in parts if part in found and date.known)
    prefix = composed(str(column))
    return dict(
        (f"{prefix}:{part}{v}", 1.0) if isinstance(v, str) else (f"{prefix}:{part}", v)
        for part, v in wanted
    )


def date_in_digits(number):
    digits = f"{number:.0f}"
    if number % 1 == 0 and re.fullmatch(r"(19|20)\d{6}(\d{4}|\d{6})?", digits):
        with suppress(ValueError):
            fields = re.findall("..", digits[4:])
            since = datetime(int(digits[:4]), *map(int, fields)) - datetime(1970, 1, 1)
            return Dates(Known.DATE, int(since.total_seconds()), 0)
    return None


def cross(values):
    factors = [
        (f"{name}={value}", 1.0) if isinstance(value, str) else (name, value)
        for name, value in values.items()
        if value is not None
    ]
    return {composed(f"{a}*{b}"): x * y for (a, x), (b, y) in combinations(factors, 2)}


def flat(x, outer=None):
    for key, value in x.items():
        name = key if outer is None else f"{outer}.{key}"
        yield from flat(value, name) if isinstance(value, dict) else [(name, value)]


def shape_of(text):
    for shape, pattern in {"padded": "0[0-9]+", "whole": "[0-9]+", "decimal": "[0-9.]+"}.items():
        if re.fullmatch(f"-?{pattern}", text):
            return shape
    return None


def number_in(text):
    number = Notation().number(text)
    return BOOLS.get(text.casefold()) if number is None or math.isinf(number) else number


def kind_shown(text, is_categorical=False):
    """A kind is None, numbers, texts, digits, codes, or the spelling of codes."""
    if len(text.encode(errors="surrogatepass")) > 64:
        return "texts"
    if is_categorical or isinstance(code_of(text := text.strip()), int):
        return spelling_of(text) or "codes"
    if Notation().is_missing(text):
        return None
    is_number = (looks_numeric(text) or text.casefold() in BOOLS) and number_in(text) is not None
    return "codes" if text.isdigit() else "numbers" if is_number else "texts"


@attrs.define
class Seen:
    """What a column has shown."""

    kind: str | None = None
    is_prose: bool = False
    is_dated: bool = False
    offset: int | str | None = None
    count: int = 0


class PlainEncoder:
    """`named` has the columns that each stage reads, whether they stay, and its function.

    It knows no summer time, so the offsets in a column must not be an hour apart.
    """

    def __init__(self, has_auto=False, named=(), categorical=(), takes_gaps=False, **hashing):
        self.has_auto, self.named, self.categorical = has_auto, named, categorical
        self.takes_gaps, self.hashing = takes_gaps, hashing
        self.replaced = {name for names, stay, _ in named if not stay for name in names}
        self.columns, self.rows, self.names = {}, 0, {}

    def kind_after(self, name, cell, seen):
        kind, is_categorical = seen.kind, name in self.categorical
        if name in self.replaced:
            return kind or ("texts" if isinstance(cell, str) else "numbers")
        if not isinstance(cell, str):
            is_open = kind == "texts" and not (seen.is_prose or seen.is_dated or is_categorical)
            return "numbers" if kind is None or is_open else kind
        shape = shape_of(cell)
        if kind not in (None, "texts", "digits", "codes"):
            return kind
        if shape == "padded" or (is_categorical and shape == "decimal"):
            shown = kind_shown(cell, is_categorical)
            return shown if shown and shown[0] == "0" else "codes"
        if kind == "texts" and shape == "decimal" and not (seen.is_prose or seen.is_dated):
            return "numbers"
        may_count_days = seen.is_dated is True and not seen.is_prose
        if is_categorical or kind == "codes" or (kind == "texts" and shape and not may_count_days):
            return "codes"
        shown = "texts" if kind == "texts" else "digits" if shape == "whole" else kind_shown(cell)
        if kind == "digits" and shown in (None, "texts"):
            return "codes" if shown and seen.count >= 20 else "digits"
        return shown

    def value(self, name, cell, seen, new):
        new.kind = kind = self.kind_after(name, cell, seen)
        if isinstance(cell, str):
            is_padded = kind and kind.endswith(".0f") and "hash_bits" not in self.hashing
            if is_padded and cell.isdigit() and shape_of(cell) == "whole":
                is_known = composed(f"{name}={cell}") in self.names
                return cell if is_known else cell.zfill(int(kind[:-3]))
            if kind != "numbers" or len(cell.encode(errors="surrogatepass")) > 64:
                return cell
            if name in self.categorical:
                return cell if (code := code_of(cell.strip())) is None else spelled(code, "")
            if Notation().is_missing(cell.strip()):
                return None
            return cell if (number := number_in(cell.strip())) is None else float(number)
        code = spelled(int(cell) if isinstance(cell, int) else cell, kind * (kind[0] == "0"))
        if name in self.categorical or (seen.is_prose and kind != "numbers"):
            return code
        if kind in ("numbers", "texts") or name in self.replaced:
            return float(cell)
        may_be_amount = cell % 1 or (kind == "digits" and seen.count < 20)
        if may_be_amount and composed(f"{name}={code}") not in self.names:
            new.kind = "numbers" if kind == "digits" else kind
            return float(cell)
        return code

    def auto(self, name, value, seen, new):
        """Its features, and whether they take its place."""
        is_text = isinstance(value, str)
        is_plain_number = not is_text or re.fullmatch(r"[0-9]+\.?[0-9]*", value)
        has_written_dates = seen.is_dated is True and seen.kind == "texts" and not seen.is_prose
        if has_written_dates and is_plain_number and 10_228 <= float(value) < 73_051:
            new.is_dated = True
            since = datetime(1899, 12, 30) + timedelta(float(value)) - datetime(1970, 1, 1)
            return calendar(name, Dates(Known.DATE, round(since.total_seconds()), 0)), True
        if (seen.is_dated or not seen.kind) and (not is_text or re.fullmatch("[0-9]+", value)):
            if date := date_in_digits(float(value)):
                new.is_dated = True
                return calendar(name, date), True
            if float(value) and float(value) // 10**4 != 9999:
                new.is_dated = "in doubt" if seen.is_dated is True and seen.count >= 20 else False
        if not is_text:
            return {}, False
        size, date = len(value.encode(errors="surrogatepass")), read_date(Cell(name, value))
        if date.known == Known.DATE and date.offset:
            new.offset = seen.offset or date.offset
            if date.offset != new.offset and seen.count < 20:
                new.offset = "several"
            offset = date.offset if new.offset == "several" else new.offset
            date = date._replace(clock=date.clock - date.offset + offset, offset=offset)
        made = calendar(name, date) if size <= 100 else {}
        if made and date.known > Known.TIME:
            new.is_dated = "in doubt" if seen.kind and not seen.is_dated else True
        elif size <= 32 and not value[0].isspace() and (found := read_duration(value.strip())):
            key = name if found.is_in_seconds else composed(f"{name}:minutes")
            return made | {key: found.length}, True
        elif made:
            made[name] = date.clock
        if made or not (is_free(value) or seen.is_prose):
            return made, bool(made)
        new.is_prose = True
        return words(name, value), is_free(value) and bool(words(name, value))

    def gap(self, name, kind):
        is_category = kind not in (None, "numbers") or name in (*self.categorical, *self.replaced)
        features = {composed(f"{name}="): 1.0} if is_category else {name: math.nan}
        return features if self.takes_gaps else {}

    def features(self, x):
        """It leaves in `shown` what the row's columns would become."""
        values, self.shown = {}, {}
        for name, cell in flat(x):
            if cell == []:
                continue
            seen = self.columns.get(name, Seen())
            self.shown[name] = new = attrs.evolve(seen, count=seen.count + 1)
            if isinstance(cell, list):
                new.kind = "codes" if seen.kind in (None, "texts", "digits") else seen.kind
                yield from ({composed(f"{name}={item}"): 1.0} for item in sorted(set(cell)))
                continue
            is_gap = cell is None or cell == "" or cell != cell
            values[name] = value = None if is_gap else self.value(name, cell, seen, new)
            if value is None:
                yield self.gap(name, new.kind)
            elif name not in self.replaced:
                is_offered = self.has_auto and name not in self.categorical
                made, is_taken = self.auto(name, value, seen, new) if is_offered else ({}, False)
                yield made
                if not is_taken:
                    is_text = isinstance(value, str)
                    yield {composed(f"{name}={value}"): 1.0} if is_text else {name: value}
        for name, seen in self.columns.items():
            if name not in self.shown and seen.count >= 0.8 * (self.rows + self.rows**0.5):
                yield self.gap(name, seen.kind)
        for names, _, stage in self.named:
            if any(values.get(name) is not None for name in names):
                yield stage({name: values.get(name) for name in names})

    def kept_as(self, name):
        if bits := self.hashing.get("hash_bits"):
            return hash_name(name, bits)
        most = self.hashing.get("max_names", math.inf)
        if name in self.names or len(self.names) < most:
            return name
        checksum = zlib.crc32(str(name).encode(errors="surrogatepass"))
        return f"hashed#{hash_positions(np.array([checksum]), 32)[0] % most}"

    def row(self, x):
        row = {}
        for name, value in (pair for made in self.features(x) for pair in made.items()):
            known = row.get(name := self.kept_as(name), math.nan)
            row[name] = known if math.isnan(value) else value + np.nan_to_num(known)
        return row

    def learn(self, x):
        self.names |= dict.fromkeys(self.row(x))
        self.rows += 1
        is_open = len(self.columns) < self.hashing.get("max_names", math.inf)
        self.columns |= {
            n: column for n, column in self.shown.items() if is_open or n in self.columns
        }
