"""`for j, value in x` in compiled code, straight over the caller's arrays.

The intercept comes first, as entry −1. LLVM peels that turn off the loop, and what remains is a
plain loop that it can vectorise.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import intrinsic, lower_builtin, models, register_model

from omdkit.engine.memory import LINE
from omdkit.engine.native.instructions import emit_prefetch
from omdkit.engine.native.views import INT64, POINTER, View, columns_of, feature_address, open_view

_LEAD = 48
"""An entry fetches the state of the one that comes a row after it, and at least so many."""
_ENTRY = types.Tuple([types.int64, types.float64])
_ROW = [("indices", types.CPointer(types.uint32)), ("values", POINTER), ("size", types.int64)]
_ROW += [("table", POINTER), ("later", types.CPointer(types.uint32))]


class _Entries(types.SimpleIteratorType):  # type: ignore[misc]
    def __init__(self, dense: bool, intercept: bool, fetched: int) -> None:
        self.dense, self.intercept, self.fetched = dense, intercept, fetched
        super().__init__(f"Entries_{dense}_{intercept}_{fetched}", _ENTRY)


class _Row(types.SimpleIterableType):  # type: ignore[misc]
    def __init__(self, dense: bool, intercept: bool, fetched: int = 0) -> None:
        """`fetched` is the size of a feature's state, if the row fetches that."""
        super().__init__(f"Row_{dense}_{intercept}_{fetched}", _Entries(dense, intercept, fetched))


@register_model(_Row)
class _RowModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, row: _Row) -> None:
        super().__init__(manager, row, _ROW)


@register_model(_Entries)
class _EntriesModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, entries: _Entries) -> None:
        super().__init__(manager, entries, [*_ROW, ("next", types.EphemeralPointer(types.int64))])


@lower_builtin("getiter", _Row)  # type: ignore[untyped-decorator]
def _start(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    row = context.make_helper(builder, signature.args[0], args[0])
    entries = context.make_helper(builder, signature.return_type)
    for name, _ in _ROW:
        setattr(entries, name, getattr(row, name))
    entries.next = cgutils.alloca_once(builder, INT64)
    builder.store(INT64(-signature.return_type.intercept), entries.next)
    return entries._getvalue()


@lower_builtin("iternext", _Entries)  # type: ignore[untyped-decorator]
@iternext_impl(RefType.UNTRACKED)  # type: ignore[untyped-decorator]
def _advance(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    kind = signature.args[0]
    entries = context.make_helper(builder, kind, args[0])
    k = builder.load(entries.next)
    more = builder.icmp_signed("<", k, entries.size)
    result.set_valid(more)
    with builder.if_then(more):
        builder.store(builder.add(k, INT64(1), flags=["nsw"]), entries.next)
        result.yield_(context.make_tuple(builder, _ENTRY, [INT64(0), ir.DoubleType()(1.0)]))
        with builder.if_then(builder.icmp_signed(">=", k, INT64(0))):
            column = k
            if not kind.dense:
                column = builder.zext(builder.load(builder.gep(entries.indices, [k], True)), INT64)
            if kind.fetched:
                later = builder.zext(builder.load(builder.gep(entries.later, [k])), INT64)
                first = builder.gep(entries.table, [builder.mul(later, INT64(kind.fetched))])
                for offset in (0, kind.fetched - 1) if kind.fetched > LINE else (0,):
                    emit_prefetch(builder, builder.gep(first, [INT64(offset)]))
            j = builder.add(column, INT64(int(kind.intercept)), flags=["nsw"])
            value = builder.load(builder.gep(entries.values, [k], True))
            result.yield_(context.make_tuple(builder, _ENTRY, [j, value]))


@intrinsic  # type: ignore[untyped-decorator]
def row_at(
    typing_context: Any, parts: View, indices: Any, values: Any, begin: Any, end: Any
) -> Any:
    kind = _Row(bool(parts.members["dense"].key), bool(parts.members["intercept"].key))

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        row = context.make_helper(builder, kind)
        for name, array, value in (("indices", indices, args[1]), ("values", values, args[2])):
            data = context.make_array(array)(context, builder, value).data
            setattr(row, name, builder.gep(data, [args[3]]))
        row.size = builder.sub(args[4], args[3])
        builder.assume(builder.icmp_signed(">=", row.size, INT64(0)))
        return row._getvalue()

    return kind(parts, indices, values, types.int64, types.int64), build


@intrinsic  # type: ignore[untyped-decorator]
def fetching(typing_context: Any, x: _Row, state: View, room: Any) -> Any:
    entries = x.iterator_type
    kind = x if entries.dense else _Row(False, entries.intercept, columns_of(state))

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        row, view = (
            context.make_helper(builder, kind, args[0]),
            open_view(context, builder, state, args[1]),
        )
        row.table = feature_address(builder, state, view, INT64(int(entries.intercept)))
        lead = builder.select(
            builder.icmp_signed(">", row.size, INT64(_LEAD)), row.size, INT64(_LEAD)
        )
        lead = builder.select(builder.icmp_signed("<", lead, args[2]), lead, args[2])
        row.later = builder.gep(row.indices, [lead])
        return row._getvalue()

    return kind(x, state, types.int64), build
