"""A schema in a model file's header, and what format 1, which had none, shows of it."""

import re
import typing
from collections.abc import Mapping
from typing import Any

from omdkit.data.cells import Name
from omdkit.data.codes import spelling_of
from omdkit.data.date_layouts import ORDERS
from omdkit.data.encoder.columns import Column
from omdkit.data.schema import Schema, TableMemo
from omdkit.storage.archive import stored_count

NUMBERS, TEXT = Column(False), Column(True)


def export_schema(schema: Schema) -> dict[str, Any]:
    """Columns are listed under "number", "text", or the spelling of their codes.

    With those groups sorted, `column_rows` has how many of the `counted_rows` have had each.
    """
    groups: dict[str, list[Name]] = {}
    columns, counts = schema.columns, schema.known.counts()
    for name in sorted(columns, key=repr):
        own = columns[name]
        groups.setdefault(own.spelling or ("text" if own.is_text else "number"), []).append(name)
    about: dict[str, Any] = {"named": schema.named, "input_width": schema.input_width}
    about["counted_rows"] = schema.known.rows
    about["column_rows"] = [counts[name] for group in sorted(groups) for name in groups[group]]
    return about | {"columns": groups, "date_orders": schema.date_orders, "table": schema.table}


def import_schema(schema: Schema, header: Mapping[str, Any]) -> None:
    schema.named = None if header["named"] is None else bool(header["named"])
    schema.input_width = stored_count(header, "input_width", 2**63)
    schema.table = None if header["table"] is None else _checked_table(header["table"])
    if header.get("format", 1) == 1:
        schema.known.fill(_columns_of_format_1(schema, header["names"]), {}, 0)
        return
    schema.date_orders = _checked_orders(header.get("date_orders", {}))
    columns: dict[Name, Column] = {}
    for group, names in sorted(header["columns"].items()):
        is_known = re.fullmatch(r"number|text|0\d\d?\.\d\d?f", group)
        if not (is_known and isinstance(names, list) and {*map(type, names)} <= {str, int}):
            raise ValueError("its columns are not names, listed by their kind")
        own = {"number": NUMBERS, "text": TEXT}.get(group, Column(True, group))
        columns |= dict.fromkeys(names, own)
    if header["format"] == 2:
        schema.known.fill(columns, {}, 0)
        return
    rows, counts = stored_count(header, "counted_rows", 2**53), header["column_rows"]
    if not all(type(count) is int and 0 <= count <= rows for count in counts):
        raise ValueError("its columns' counts are not counts")
    schema.known.fill(columns, dict(zip(columns, counts, strict=True)), rows)


def _checked_orders(orders: Any) -> dict[Name, str]:
    if not (isinstance(orders, dict) and all(own in ORDERS for own in orders.values())):
        raise ValueError(f"its date orders are {orders!r:.40}")
    return dict(orders)


def _checked_table(table: Any) -> TableMemo:
    if not isinstance(table, dict):
        raise ValueError(f"its table is {table!r:.40}, and not a mapping")
    _checked_orders(table.get("date_orders", {}))
    for key, wanted in typing.get_type_hints(TableMemo).items():
        if key == "date_orders":
            continue
        value: Any = table.get(key) if key == "found_decimal" else table[key]
        if (holder := typing.get_origin(wanted)) in (list, dict):
            fits = type(value) is holder and all(isinstance(item, str) for item in value)
        else:
            fits = value in (None, ".", ",") if "decimal" in key else isinstance(value, str | None)
        if not fits or (key == "kinds" and {*value.values()} - {"number", "bool", "text"}):
            raise ValueError(f"its table's {key} is {value!r:.40}")
    return typing.cast(TableMemo, table)


def _columns_of_format_1(schema: Schema, names: list[Name]) -> dict[Name, Column]:
    """A text value's feature is called column=value. A name such as age>=65 is a number's."""
    kinds = schema.table["kinds"] if schema.table else {}
    listed = {*kinds} & {*(schema.table["features"] if schema.table else ())}
    columns: dict[Name, Column] = {n: TEXT if kinds[n] == "text" else NUMBERS for n in listed}
    coded = {str(name): name for name in schema.reading.categorical}
    values: dict[Name, list[str]] = {}
    for name in names:
        found = (
            re.fullmatch(r"(.*?[^<>!=])=(?!=)(.+)", name, re.S) if isinstance(name, str) else None
        )
        if found and name not in listed and (not listed or found[1] in listed):
            values.setdefault(coded.get(found[1], found[1]), []).append(found[2])
        elif not listed:
            columns[name] = NUMBERS
    for name, own in values.items():
        spelling = next(filter(None, map(spelling_of, own)), "") if str(name) in coded else ""
        has_digits = [bool(re.fullmatch(r"-?[0-9.]+", value)) for value in own]
        if str(name) in coded and all(has_digits) and not (spelling or listed):
            columns[name] = NUMBERS
        elif name not in columns or columns[name].is_text or any(has_digits):
            columns[name] = Column(True, spelling)
    return columns
