"""Objects as numba sees them: a pointer, whose type knows where each member lies.

Once kernels are inlined, `self.eta` or `round.score` is one load. Numbers, flags and sizes are all
read at run time, so changing one compiles nothing.
"""

import functools
import math
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_builtin, lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_global, signature
from numba.extending import infer_getattr, models, overload, overload_method, register_model
from numba.np.arrayobj import populate_array

from omdkit.engine.native.fingerprint import digest, survey
from omdkit.engine.native.instructions import INSTRUCTIONS
from omdkit.engine.native.pipeline import KernelCompiler
from omdkit.engine.native.vector_math import MATH
from omdkit.engine.records import Record
from omdkit.protocols.state import State

INT64, DOUBLE = ir.IntType(64), ir.DoubleType()
WORDS = INT64.as_pointer()
# No allocation and no reference counts: counting references costs more than a sparse round.
OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


class ViewMember(NamedTuple):
    """One attribute. `load` and `store` take (context, builder, view), and `store` the value."""

    type: Any
    key: object
    load: Callable[..., Any]
    store: Callable[..., Any] | None = None


class Method(NamedTuple):
    """A method written in LLVM's instructions. `emit` takes (context, builder, arguments)."""

    arguments: tuple[Any, ...]
    result: Any
    emit: Callable[..., Any]


class ViewType(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, members: Mapping[str, ViewMember]) -> None:
        self.members = members
        self.methods: dict[str, Any] = {}
        super().__init__(name)


class _PointerModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, view: ViewType) -> None:
        super().__init__(manager, view, WORDS)


@infer_getattr
class _ViewAttributes(AttributeTemplate):  # type: ignore[misc]
    key = ViewType

    def generic_resolve(self, view: ViewType, name: str) -> Any:
        return view.members[name].type if name in view.members else view.methods.get(name)


@lower_getattr_generic(ViewType)  # type: ignore[untyped-decorator]
def _get_member(context: Any, builder: Any, view: ViewType, value: Any, name: str) -> Any:
    return view.members[name].load(context, builder, value)


@lower_setattr_generic(ViewType)  # type: ignore[untyped-decorator]
def _set_member(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    view, given = signature.args
    member = view.members[name]
    if member.store is None:
        raise TypeError(f"a kernel cannot assign to {name!r}")
    member.store(context, builder, args[0], context.cast(builder, args[1], given, member.type))


@infer_global(bool)
class _IsThere(AbstractTemplate):  # type: ignore[misc]
    """Lets kernels test a member that may be None, which is a null pointer."""

    def generic(self, args: Any, keywords: Any) -> Any:
        return signature(types.boolean, *args) if isinstance(args[0], ViewType) else None


@lower_builtin(bool, ViewType)  # type: ignore[untyped-decorator]
def _is_there(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return cgutils.is_not_null(builder, args[0])


def kernel_options(function: FunctionType) -> dict[str, Any]:
    fastmath = {"reassoc", "contract"} if _is_fast(function) else False
    return {**OPTIONS, "forceinline": not _works_on_records(function), "fastmath": fastmath}


def _works_on_records(function: FunctionType) -> bool:
    """Records pass as pointers, so a call is cheap, and LLVM may choose whether to inline it.

    Inlining them all makes the Encoder three times as slow to compile, and no faster.
    """
    hints = [hint for hint in function.__annotations__.values() if isinstance(hint, type)]
    return State not in hints and any(issubclass(hint, Record) for hint in hints)


def _is_fast(function: FunctionType) -> bool:
    return vars(function).get("omdkit_kernel") == "fast"


def body_of(function: FunctionType) -> FunctionType:
    """A fast kernel gets a `math` that vectorises."""
    if not (_is_fast(function) and function.__globals__.get("math") is math):
        return function
    names = function.__globals__ | {"math": MATH}
    return FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)


def _overload(declare: Callable[..., Any], function: FunctionType, body: FunctionType) -> None:
    options = kernel_options(function) | {"pipeline_class": KernelCompiler}
    chosen = body_of(body)
    declare(jit_options=options, strict=False)(functools.wraps(body)(lambda *a, **k: chosen))


@functools.cache
def declare_helper(function: FunctionType) -> None:
    """Let compiled code call a kernel that is a plain function."""
    _overload(functools.partial(overload, function), function, INSTRUCTIONS.get(function, function))


_views: dict[str, ViewType] = {}


def make_view(
    label: str,
    members: Mapping[str, ViewMember],
    kernels: Mapping[str, FunctionType] | None = None,
    methods: Mapping[str, Method] | None = None,
    model: Any = _PointerModel,
) -> ViewType:
    """A type whose name changes with anything that changes the code compiled for it."""
    kernels, methods = kernels or {}, methods or {}
    seen = survey(*kernels.values())
    shape = [(name, str(member.type), member.key) for name, member in members.items()]
    calls = [(name, str(method[:2])) for name, method in methods.items()]
    name = f"{label}_{digest(shape, calls, list(kernels), seen.digest)}"
    for helper in seen.helpers:
        declare_helper(helper)
    if name not in _views:
        cls = type(name, (ViewType,), {})
        register_model(cls)(model)
        _views[name] = view = cls(name, members)
        for attribute, function in kernels.items():
            _overload(functools.partial(overload_method, cls, attribute), function, function)
        for attribute, method in methods.items():
            view.methods[attribute] = _bound(view, attribute, method)
    return _views[name]


def _bound(view: ViewType, name: str, method: Method) -> Any:
    class Template(AbstractTemplate):  # type: ignore[misc]
        key = f"{view}.{name}"

        def generic(self, args: Any, keywords: Any) -> Any:
            return signature(method.result, *method.arguments, recvr=view)

    emit = method.emit
    declare = lower_builtin(Template.key, view, *method.arguments)
    declare(lambda context, builder, signature, args: emit(context, builder, args))
    return types.BoundFunction(Template, view)


def word_address(builder: Any, pointer: Any, offset: Any, kind: Any = INT64) -> Any:
    offset = INT64(offset) if isinstance(offset, int) else offset
    return builder.bitcast(builder.gep(pointer, [offset], True), kind.as_pointer())


def load_constant(builder: Any, pointer: Any, offset: int, kind: Any) -> Any:
    """A word that only Python changes."""
    value = builder.load(word_address(builder, pointer, offset, kind))
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


def make_array(context: Any, builder: Any, kind: Any, data: Any, shape: list[Any]) -> Any:
    size = context.get_abi_sizeof(context.get_data_type(kind.dtype))
    strides = [INT64(size)]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    for length in shape:
        builder.assume(builder.icmp_signed(">=", length, INT64(0)))
    array = context.make_array(kind)(context, builder)
    data = builder.bitcast(data, array.data.type)
    populate_array(array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None)
    return array._getvalue()
