"""Codes such as 01, which a frame holds as the number 1 and a file as text."""

import re
from collections.abc import Iterable

from omdkit.data.rows import Input, Name, category
from omdkit.models.model import Model

_DECIMAL = re.compile(r"[-+]?[0-9]{1,18}(\.[0-9]*)?")


def known_as_numbers(model: Model, names: Iterable[Name]) -> dict[Name, Name]:
    """For each code that the model has not seen as it is written, the name of its number."""
    columns = model.spec["categorical"]
    known = set(model.feature_names or ()) if columns else set()
    found: dict[Name, Name] = {}
    for name in names if columns else ():
        column, _, text = str(name).rpartition("=")
        if name in known or column not in columns or not (number := _DECIMAL.fullmatch(text)):
            continue
        if (other := category(column, float(text) if number[1] else int(text))) in known:
            found[name] = other
    return found


def use_known_codes(model: Model, given: Input) -> None:
    for names in (rows.names for rows in given.blocks if isinstance(rows.names, list)):
        renamed = known_as_numbers(model, names)
        names[:] = [renamed.get(name, name) for name in names]
