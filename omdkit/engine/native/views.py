"""Parts, states and the round as numba sees them.

Each is a few pointers, and its type knows every member's offset. Once the kernels are inlined,
`self.eta` or `feature.theta` is one load, and what a composition does not use is never computed.
Numbers are read at run time, so changing one compiles nothing; flags are compiled in.
"""

import functools
import math
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    intrinsic,
    models,
    overload,
    overload_method,
    register_model,
)
from numba.np.arrayobj import populate_array

from omdkit.engine.memory import ROUNDS, WIDTH, Layout, Place
from omdkit.engine.native.fingerprint import PartShape, digest, kernel_methods, survey
from omdkit.engine.native.instructions import INSTRUCTIONS
from omdkit.engine.native.pipeline import KernelCompiler
from omdkit.engine.native.vector_math import MATH
from omdkit.protocols.state import Round

INT64 = ir.IntType(64)
POINTER = types.CPointer(types.float64)
# No allocation and no reference counts: counting references costs more than a sparse round.
OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


class Member(NamedTuple):
    """One attribute. `load` and `store` take (context, builder, view), and `store` the value."""

    type: Any
    key: object
    load: Callable[..., Any]
    store: Callable[..., Any] | None = None


class View(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, members: Mapping[str, Member]) -> None:
        self.members = members
        super().__init__(name)


class _ViewModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, view: View) -> None:
        members = [
            ("base", POINTER),
            ("table", POINTER),
            ("stack", POINTER),
            ("capacity", types.int64),
        ]
        super().__init__(manager, view, [*members, ("row", types.float64)])


@infer_getattr
class _ViewAttributes(AttributeTemplate):  # type: ignore[misc]
    key = View

    def generic_resolve(self, view: View, name: str) -> Any:
        return view.members[name].type if name in view.members else None


def open_view(context: Any, builder: Any, view: View, value: Any = None) -> Any:
    return cgutils.create_struct_proxy(view)(context, builder, value=value)


@lower_getattr_generic(View)  # type: ignore[untyped-decorator]
def _get_member(context: Any, builder: Any, view: View, value: Any, name: str) -> Any:
    return view.members[name].load(context, builder, open_view(context, builder, view, value))


@lower_setattr_generic(View)  # type: ignore[untyped-decorator]
def _set_member(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    view, given = signature.args
    member = view.members[name]
    if member.store is None:
        raise TypeError(f"a kernel cannot assign to {name!r}")
    value = context.cast(builder, args[1], given, member.type)
    member.store(context, builder, open_view(context, builder, view, args[0]), value)


def _is_fast(function: FunctionType) -> bool:
    return vars(function).get("omdkit_kernel") == "fast"


def _kernel_options(function: FunctionType) -> dict[str, Any]:
    licence = {"reassoc", "contract"} if _is_fast(function) else False
    return {**OPTIONS, "forceinline": True, "fastmath": licence, "pipeline_class": KernelCompiler}


def _always(function: FunctionType) -> Callable[..., Any]:
    body = function
    if _is_fast(function) and function.__globals__.get("math") is math:
        names = function.__globals__ | {"math": MATH}
        body = FunctionType(body.__code__, names, None, body.__defaults__, body.__closure__)
    return functools.wraps(function)(lambda *args, **kwargs: body)


@functools.cache
def declare_helper(function: FunctionType) -> None:
    """Let compiled code call a kernel that is a plain function."""
    body = INSTRUCTIONS.get(function, function)
    overload(function, jit_options=_kernel_options(function), strict=False)(_always(body))


_views: dict[str, View] = {}


def make_view(
    label: str, members: Mapping[str, Member], methods: Mapping[str, FunctionType] | None = None
) -> View:
    """A type whose name changes with anything that changes the code compiled for it."""
    methods = methods or {}
    seen = survey(*methods.values())
    shape = [(name, str(member.type), member.key) for name, member in members.items()]
    name = f"{label}_{digest(shape, list(methods), seen.digest)}"
    for helper in seen.helpers:
        declare_helper(helper)
    if name not in _views:
        cls = type(name, (View,), {})
        register_model(cls)(_ViewModel)
        for attribute, method in methods.items():
            options = _kernel_options(method)
            overload_method(cls, attribute, jit_options=options, strict=False)(_always(method))
        _views[name] = cls(name, members)
    return _views[name]


def _address(builder: Any, pointer: Any, offset: Any) -> Any:
    return builder.gep(pointer, [INT64(offset) if isinstance(offset, int) else offset], True)


def _number(area: str, offset: int, kind: Any = types.float64) -> Member:
    """A number that kernels can read and write."""

    def address(context: Any, builder: Any, view: Any) -> Any:
        pointer = _address(builder, getattr(view, area), offset)
        return builder.bitcast(pointer, context.get_value_type(kind).as_pointer())

    return Member(
        kind,
        (area, offset),
        lambda context, builder, view: builder.load(address(context, builder, view)),
        lambda context, builder, view, value: builder.store(value, address(context, builder, view)),
    )


def _parameter(offset: int, kind: Any) -> Member:
    def load(context: Any, builder: Any, view: Any) -> Any:
        value = builder.load(_address(builder, view.base, offset))
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return context.cast(builder, value, types.float64, kind)

    return Member(kind, offset, load)


def constant(value: bool | int) -> Member:
    kind = types.boolean if isinstance(value, bool) else types.int64
    return Member(kind, value, lambda context, builder, view: context.get_constant(kind, value))


def _absent() -> Member:
    def load(context: Any, builder: Any, view: Any) -> Any:
        return context.make_optional_none(builder, types.float64)

    return Member(types.Optional(types.float64), None, load)


def _array(key: object, dimensions: int, locate: Callable[..., Any]) -> Member:
    """An array whose first element and shape `locate(builder, view)` gives."""
    kind = types.Array(types.float64, dimensions, "C")

    def load(context: Any, builder: Any, view: Any) -> Any:
        data, shape = locate(builder, view)
        strides = [INT64(8)]
        for length in shape[:0:-1]:
            strides.insert(0, builder.mul(strides[0], length))
        array = context.make_array(kind)(context, builder)
        populate_array(array, data=data, shape=shape, strides=strides, itemsize=8, meminfo=None)
        return array._getvalue()

    return Member(kind, key, load)


def _fixed_array(offset: int, shape: tuple[int, ...], area: str = "base") -> Member:
    def locate(builder: Any, view: Any) -> Any:
        return _address(builder, getattr(view, area), offset), [INT64(n) for n in shape]

    return _array((area, offset, shape), len(shape), locate)


def nested(inner: View, offset: int = 0, area: str = "base") -> Member:
    """Another view, whose base is `offset` floats into this one's `area`."""

    def load(context: Any, builder: Any, view: Any) -> Any:
        result = open_view(context, builder, inner, view._getvalue())
        result.base = _address(builder, getattr(view, area), offset)
        return result._getvalue()

    return Member(inner, (area, offset), load)


def part_view(shape: PartShape) -> View:
    members = {}
    for name, (offset, what) in shape.members.items():
        if isinstance(what, PartShape):
            members[name] = nested(part_view(what), offset)
        elif isinstance(what, type):
            members[name] = _parameter(offset, types.int64 if what is int else types.float64)
        elif what is None:
            members[name] = _absent()
        else:
            members[name] = (
                constant(what) if isinstance(what, bool) else _fixed_array(offset, (what,))
            )
    return make_view(shape.cls.__name__, members, kernel_methods(shape.cls))


ROUND_FIELDS = {name: kind for name, kind in Round.__annotations__.items() if kind in (int, float)}


def round_view(penalty: View, penalized: bool) -> View:
    """The round's record lives at `base`, and the penalty's numbers at `table`."""
    members = {
        name: _number("base", offset, types.int64 if kind is int else types.float64)
        for offset, (name, kind) in enumerate(ROUND_FIELDS.items())
    }
    members |= {"penalty": nested(penalty, area="table"), "penalized": constant(penalized)}
    return make_view("Round", members, kernel_methods(Round))


def _field(layout: Layout, place: Place) -> Member:
    if place.area == "fixed":
        shape, stack = place.field.shape, layout.on_stack
        area, offset = ("stack", stack[place]) if place in stack else ("base", place.offset)
        return _fixed_array(offset, shape, area) if shape else _number(area, offset)
    dimensions = len(place.field.shape)
    vectors = layout.columns + (place.offset if dimensions == 1 else layout.vectors)
    matrices = place.offset if dimensions == 2 else 0

    def locate(builder: Any, view: Any) -> Any:
        lines = builder.add(INT64(vectors), builder.mul(INT64(matrices), view.capacity))
        offset = builder.add(INT64(layout.fixed), builder.mul(lines, view.capacity))
        return _address(builder, view.base, offset), [view.capacity] * dimensions

    return _array((layout.fixed, vectors, matrices), dimensions, locate)


def _state_view(layout: Layout, owner: str) -> View:
    places = layout.places[owner]
    shared = {name: _field(layout, at) for name, at in places.items() if at.area != "table"}
    own = {name: _number("table", at.offset) for name, at in places.items() if at.area == "table"}
    if not own:
        return make_view("State", shared)
    row = Member(types.float64, layout.columns, lambda context, builder, view: view.row)
    feature = make_view("Feature", {**shared, **own, "row": row})
    return make_view("State", {**shared, "_first": nested(feature)}, {"at": _at})  # type: ignore[dict-item]


def columns_of(state: View) -> Any:
    return state.members["_first"].type.members["row"].key


def feature_address(builder: Any, state: View, view: Any, j: Any) -> Any:
    return _address(builder, view.table, builder.mul(j, INT64(columns_of(state)), flags=["nsw"]))


@intrinsic  # type: ignore[untyped-decorator]
def _feature(typing_context: Any, state: View, j: Any, row: Any) -> Any:
    feature = state.members["_first"].type

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        view = open_view(context, builder, feature, args[0])
        view.table, view.row = feature_address(builder, state, view, args[1]), args[2]
        return view._getvalue()

    return feature(state, types.int64, types.float64), build


def _at(state, j, row):  # type: ignore[no-untyped-def]
    return _feature(state, j, row)


vars(_at)["omdkit_kernel"] = "strict"


def memory_view(layout: Layout) -> View:
    members = {owner: nested(_state_view(layout, owner)) for owner in layout.places}
    members |= {"rounds": _number("base", ROUNDS), "width": _number("base", WIDTH)}
    return make_view("Memory", members)
