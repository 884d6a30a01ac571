"""What the Encoder must make of a stream of dicts, in plain Python with no care for speed."""

import math
import re
import unicodedata
import zlib
from collections import Counter
from datetime import datetime, timedelta
from itertools import combinations, pairwise

import numpy as np

from omdkit.data.codes import code_of, spelled, spelling_of
from omdkit.data.hashing import hash_name, hash_positions
from omdkit.data.notation import BOOLS, Notation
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
    text = composed("".join(map(spaced, unicodedata.normalize("NFKC", text).lower())))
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
    ideographs, letters = (len(re.findall(f"[{own}]", text)) for own in (IDEOGRAPHS, LETTERS))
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
    own = ((part, found[part]) for part in parts if part in found and date.known)
    prefix = composed(str(column))
    return dict(
        (f"{prefix}:{part}{v}", 1.0) if isinstance(v, str) else (f"{prefix}:{part}", v)
        for part, v in own
    )


def auto(column, text):
    date = read_date(Cell(column, text))
    if date.known and len(text.encode(errors="surrogatepass")) <= 100:
        return calendar(column, date)
    return words(column, text) if is_free(text) else {}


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


class PlainEncoder:
    """`named` has the columns that each stage reads, whether they stay, and its function."""

    def __init__(self, has_auto=False, named=(), categorical=(), takes_gaps=False, **hashing):
        self.has_auto, self.named, self.categorical = has_auto, named, categorical
        self.takes_gaps, self.hashing = takes_gaps, hashing
        self.replaced = {name for names, stay, _ in named if not stay for name in names}
        self.is_text, self.spellings, self.counts, self.rows = {}, {}, Counter(), 0
        self.names = {}

    def value(self, name, cell):
        if not isinstance(cell, str):
            is_code = name in self.categorical
            code = int(cell) if isinstance(cell, int) else cell
            return spelled(code, self.spellings.get(name, "")) if is_code else float(cell)
        if self.is_text.get(name, True):
            return cell
        if name in self.categorical:
            return cell if (code := code_of(cell.strip())) is None else spelled(code, "")
        if Notation().is_missing(cell.strip()):
            return None
        number = Notation().number(cell.strip())
        if number is None or math.isinf(number):
            number = BOOLS.get(cell.strip().casefold())
        return cell if number is None else float(number)

    def gap(self, name):
        is_category = self.is_text.get(name) or name in (*self.categorical, *self.replaced)
        own = {composed(f"{name}="): 1.0} if is_category else {name: math.nan}
        return own if self.takes_gaps else {}

    def features(self, x):
        cells, values = dict(flat(x)), {}
        for name, cell in cells.items():
            if isinstance(cell, list):
                yield from ({composed(f"{name}={own}"): 1.0} for own in sorted(set(cell)))
                continue
            is_gap = cell is None or cell == "" or cell != cell
            values[name] = value = None if is_gap else self.value(name, cell)
            if value is None:
                yield self.gap(name)
            elif name not in self.replaced and isinstance(value, str):
                is_offered = self.has_auto and name not in self.categorical
                yield (is_offered and auto(name, value)) or {composed(f"{name}={value}"): 1.0}
            elif name not in self.replaced:
                yield {name: value}
        for name, count in self.counts.items():
            if cells.get(name, []) == [] and count >= 0.8 * (self.rows + self.rows**0.5):
                yield self.gap(name)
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
        for name, cell in flat(x):
            is_gap = cell is None or cell in ("", []) or cell != cell
            is_open = len(self.is_text) < self.hashing.get("max_names", math.inf)
            if not is_gap and is_open:
                self.is_text.setdefault(name, isinstance(cell, str | list))
            if name in self.is_text and cell != []:
                self.counts[name] += 1
            may_spell = self.is_text.get(name) and not self.spellings.get(name)
            if isinstance(cell, str) and name in self.categorical and may_spell:
                self.spellings[name] = spelling_of(cell)
