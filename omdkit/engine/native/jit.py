"""Fuses parts into a function and compiles it with numba. Only a cold cache gets this far."""

import ctypes
import linecache
import os
import re
from collections.abc import Sequence
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils, compiler
from numba.core.errors import NumbaError
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from omdkit.engine.memory import CAPACITY, LINE, Layout
from omdkit.engine.native import rows, views
from omdkit.engine.native.cache import Code
from omdkit.engine.native.calls import kinds_of
from omdkit.engine.native.fingerprint import PartShape, survey
from omdkit.engine.native.pipeline import KernelCompiler, optimised
from omdkit.errors import PluginError


def load_runtime() -> None:
    cpu_target.target_context.refresh()


def compile_function(function: Any, arguments: Any, what: str, bindings: dict[str, Any]) -> Code:
    flags = compiler.Flags()
    options = {**views.OPTIONS, "nopython": True, "no_cpython_wrapper": True}
    cpu_target.options.parse_as_flags(flags, options)
    flags.no_compile = True
    try:
        for helper in survey(function).helpers:
            views.declare_helper(helper)
        names = function.__globals__ | bindings | {"unpack": _unpacker(arguments)}
        contexts = cpu_target.typing_context, cpu_target.target_context
        signature = (types.CPointer(types.int64),), types.int64
        body = FunctionType(function.__code__, names)
        result = compiler.compile_extra(
            *contexts, body, *signature, flags, {}, pipeline_class=KernelCompiler
        )
    except NumbaError as error:
        raise PluginError(
            f"the kernels of {what} do not compile; engine='reference' runs without them.\n"
            + _innermost(error)
        ) from None
    symbol, reads_text = result.fndesc.llvm_func_name, "uint8" in map(str, kinds_of(arguments))
    module, machine_code = optimised(result.library, symbol, has_short_loops=reads_text)
    wanted = [v.name for v in (*module.functions, *module.global_variables) if v.is_declaration]
    plain = os.name == "posix" and all(
        name.startswith("llvm.") or hasattr(ctypes.CDLL(None), name) for name in wanted
    )
    has_addresses = any(v.name.startswith("numba.dynamic") for v in module.global_variables)
    return Code(symbol, not plain, not has_addresses, machine_code)


def _innermost(error: Exception) -> str:
    """numba nests the report of each kernel in its caller's, so the first place is the fault's."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    if not (place := re.search(r'^ *File "(.+)", line (\d+):', text, re.MULTILINE)):
        return text
    before, line = text[: place.start()], int(place[2])
    kernels = re.findall(r"Overload in function '(\S+)'", before.rpartition("Rejected as")[0])
    cause = re.split(r"Failed in nopython mode pipeline.*", before)[-1].split("There are")[0]
    cause = " ".join(re.sub(r"_[0-9a-f]{20}|During: .*", "", cause).split())
    source = linecache.getline(place[1], line).strip()
    where = f"{kernels[-1] if kernels else 'a kernel'} ({Path(place[1]).name}, line {line})"
    return f"In {where}: {source}\n{cause}"


def _unpacker(arguments: Any) -> Any:
    kinds = kinds_of(arguments)
    members = [types.int64 if kind is None else numba.from_dtype(kind)[::1] for kind in kinds]
    result = types.BaseTuple.from_types(members, type(arguments))

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = (
            builder.load(builder.gep(args[0], [views.INT64(k)])) for k in range(2 * len(kinds))
        )
        values = []
        for member in members:
            values.append(word := next(words))
            if member is not types.int64:
                array, size = (
                    context.make_array(member)(context, builder),
                    member.dtype.bitwidth // 8,
                )
                data = builder.inttoptr(word, array.data.type)
                context.populate_array(
                    array,
                    data=data,
                    shape=[next(words)],
                    strides=[views.INT64(size)],
                    itemsize=size,
                    meminfo=None,
                )
                values[-1] = array._getvalue()
        return context.make_tuple(builder, result, values)

    return intrinsic(lambda typing_context, block: (result(block), build))


def loop_bindings(
    shapes: Sequence[PartShape], penalized: bool, layout: Layout, flags: dict[str, bool | int]
) -> dict[str, Any]:
    """What `loop` calls, for a regularizer's kernels, a rule, a schedule and a penalty."""
    members, offset = _part_members(("reg", "rule", "schedule"), shapes)
    members = {name: views.constant(value) for name, value in flags.items()} | members
    round = views.round_view(views.part_view(shapes[-1]), penalized)

    def add_round(builder: Any, made: list[Any]) -> None:
        record = ir.ArrayType(ir.DoubleType(), len(views.ROUND_FIELDS))
        made[2].base = builder.bitcast(cgutils.alloca_once(builder, record), made[0].base.type)
        made[2].table = builder.gep(made[0].base, [views.INT64(offset)])

    return {
        "bind": _binder(members, layout, [round], add_round),
        "row_at": rows.row_at,
        "fetching": rows.fetching,
    }


def staged_loop_bindings(shapes: Sequence[PartShape], layout: Layout) -> dict[str, Any]:
    members = _part_members(("stage", "loss"), shapes)[0]
    return {"bind": _binder(members, layout, [], lambda builder, made: None)}


def _part_members(owners: Sequence[str], shapes: Sequence[PartShape]) -> tuple[dict[str, Any], int]:
    """Also gives where their numbers end."""
    members, offset = {}, 0
    for owner, shape in zip(owners, shapes, strict=False):
        members[owner] = views.nested(views.part_view(shape), offset)
        offset += len(shape.numbers)
    return members, offset


def _binder(members: dict[str, Any], layout: Layout, more: list[Any], fill_more: Any) -> Any:
    """From the parts' numbers and a memory's buffer to views of both, and any `more`."""
    result = types.Tuple([views.make_view("Parts", members), views.memory_view(layout), *more])

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        numbers, floats = (
            context.make_array(kind)(context, builder, value).data
            for kind, value in zip(signature.args, args, strict=True)
        )
        made = [views.open_view(context, builder, kind) for kind in result]
        made[0].base, made[1].base = numbers, floats
        made[1].table = builder.gep(floats, [views.INT64(layout.fixed)])
        capacity = builder.load(builder.gep(floats, [views.INT64(CAPACITY)]))
        made[1].capacity = builder.fptosi(capacity, views.INT64)
        made[1].stack = _zeros_on_stack(builder, layout.stack)
        fill_more(builder, made)
        return context.make_tuple(builder, result, [view._getvalue() for view in made])

    return intrinsic(lambda typing_context, numbers, buffer: (result(numbers, buffer), build))


def _zeros_on_stack(builder: Any, count: int) -> Any:
    with builder.goto_entry_block():
        floats = builder.alloca(ir.DoubleType(), count)
    floats.align = 8 * LINE
    cgutils.memset(builder, floats, views.INT64(8 * count), 0)
    return floats


def part_bindings(shape: PartShape) -> dict[str, Any]:
    view = views.part_view(shape)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        made = views.open_view(context, builder, view)
        made.base = context.make_array(signature.args[0])(context, builder, args[0]).data
        return made._getvalue()

    return {"bind_part": intrinsic(lambda typing_context, numbers: (view(numbers), build))}
