"""`for j, value in x` in compiled code, straight over a `RowBuffer`.

LLVM makes two copies of a small loop, of which the one for dense rows needs no slots.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import intrinsic, lower_builtin, models, register_model

from omdkit.engine import rows
from omdkit.engine.native.instructions import INSTRUCTIONS
from omdkit.engine.native.views import INT64

_ENTRY = types.Tuple([types.int64, types.float64])
_MEMBERS = [
    ("slots", types.CPointer(types.uint32)),
    ("values", types.CPointer(types.float64)),
    ("size", types.int64),
    ("is_dense", types.boolean),
]


class _Entries(types.SimpleIteratorType):  # type: ignore[misc]
    pass


class _Row(types.SimpleIterableType):  # type: ignore[misc]
    pass


_ROW = _Row("Row", _Entries("Entries", _ENTRY))


@register_model(_Row)
class _RowModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, row: _Row) -> None:
        super().__init__(manager, row, _MEMBERS)


@register_model(_Entries)
class _EntriesModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, entries: _Entries) -> None:
        counter = "next", types.EphemeralPointer(types.int64)
        super().__init__(manager, entries, [*_MEMBERS, counter])


@lower_builtin("getiter", _Row)  # type: ignore[untyped-decorator]
def _start(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    row = context.make_helper(builder, _ROW, args[0])
    entries = context.make_helper(builder, signature.return_type)
    for name, _ in _MEMBERS:
        setattr(entries, name, getattr(row, name))
    entries.next = cgutils.alloca_once(builder, INT64)
    builder.store(INT64(0), entries.next)
    return entries._getvalue()


@lower_builtin("iternext", _Entries)  # type: ignore[untyped-decorator]
@iternext_impl(RefType.UNTRACKED)  # type: ignore[untyped-decorator]
def _advance(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    entries = context.make_helper(builder, signature.args[0], args[0])
    k = builder.load(entries.next)
    more = builder.icmp_signed("<", k, entries.size)
    result.set_valid(more)
    with builder.if_then(more):
        builder.store(builder.add(k, INT64(1), flags=["nsw"]), entries.next)
        slot = builder.zext(builder.load(builder.gep(entries.slots, [k], True)), INT64)
        value = builder.load(builder.gep(entries.values, [k], True))
        j = builder.select(entries.is_dense, k, slot)
        result.yield_(context.make_tuple(builder, _ENTRY, [j, value]))


@intrinsic  # type: ignore[untyped-decorator]
def _row(typing_context: Any, slots: Any, values: Any, size: Any, is_dense: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        row = context.make_helper(builder, _ROW)
        row.slots = context.make_array(slots)(context, builder, args[0]).data
        row.values = context.make_array(values)(context, builder, args[1]).data
        row.size, row.is_dense = args[2], args[3]
        return row._getvalue()

    return _ROW(slots, values, size, is_dense), build


INSTRUCTIONS[rows.entries] = lambda row: _row(row.slots, row.values, row.size, row.is_dense)
