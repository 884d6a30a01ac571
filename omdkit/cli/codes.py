"""Codes such as 01, which a frame holds as the number 1 and a file as text."""

import re
from collections.abc import Iterable

import attrs

from omdkit.data.rows import Input, Name, category
from omdkit.model import Model

_DECIMAL = re.compile(r"[-+]?[0-9]{1,18}(\.[0-9]*)?")


def known_as_numbers(model: Model, names: Iterable[Name]) -> dict[Name, Name]:
    """For each code that the model has not seen as it is written, the name of its number."""
    columns, known = model._learner.reading.categorical, model._learner.features.columns
    found: dict[Name, Name] = {}
    for name in names if columns else ():
        column, _, text = str(name).rpartition("=")
        if name in known or column not in columns or not (number := _DECIMAL.fullmatch(text)):
            continue
        if (other := category(column, float(text) if number[1] else int(text))) in known:
            found[name] = other
    return found


def with_known_codes(model: Model, given: Input) -> Input:
    blocks = []
    for rows in given.blocks:
        names = rows.names or ()
        renamed = known_as_numbers(model, names)
        blocks.append(
            attrs.evolve(rows, names=[renamed.get(n, n) for n in names]) if renamed else rows
        )
    return attrs.evolve(given, blocks=blocks)
