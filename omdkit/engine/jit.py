"""Fuses parts into a loop, compiles it once, and keeps it in numba's cache on disk."""

import contextlib
import logging
import threading
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, event
from numba.core.errors import NumbaError
from numba.extending import intrinsic

from omdkit.engine import loop, native_rows, views
from omdkit.engine.assembly import Assembly, NoPenalty
from omdkit.engine.fingerprint import code_digest, digest, engine_digest
from omdkit.engine.memory import CAPACITY, Layout
from omdkit.errors import PluginError
from omdkit.state import Array

log = logging.getLogger("omdkit.compile")

INPUT = types.Array(types.float64, 1, "C", readonly=True)
OUTPUT = types.Array(types.float64, 1, "C")
_LEARN_ROWS = types.int64(
    INPUT,
    OUTPUT,
    types.Array(types.int64, 1, "C", readonly=True),
    types.Array(types.uint32, 1, "C", readonly=True),
    *[INPUT] * 3,
    OUTPUT,
    *[types.int64] * 4,
    types.boolean,
    types.int64,
)

_compiled: dict[str, Callable[..., Any]] = {}
_lock = threading.RLock()


class _Announce(event.Listener):  # type: ignore[misc]
    """Logs once if numba really compiles, and not if it finds the code on disk."""

    def __init__(self, what: str) -> None:
        self.what = what

    def on_start(self, _: object) -> None:
        if self.what:
            log.info("Compiling %s. This happens once.", self.what)
        self.what = ""

    def on_end(self, _: object) -> None:
        pass


def compile_function(
    function: Any, signature: Any, what: str, key: object = None, **bound: Any
) -> Callable[..., Any]:
    """Native code for a copy of `function` whose globals include `bound`, which `key` identifies.

    The result skips numba's dispatch, so callers must pass exactly the signature's types.
    """
    code, helpers = code_digest(function)
    name = f"{function.__name__}_{digest(key, code, engine_digest())}"
    with _lock:
        if name not in _compiled:
            for helper in helpers:
                views.declare_helper(helper)
            # numba names cache files after the function, so each composition gets its own.
            copy = FunctionType(function.__code__, function.__globals__ | bound, name)
            copy.__qualname__ = name
            with event.install_listener("numba:compile", _Announce(what)):
                _compiled[name] = _load_or_compile(copy, signature)
        return _compiled[name]


def _load_or_compile(function: FunctionType, signature: Any) -> Any:
    def build(cache: bool) -> Any:
        dispatcher = numba.njit(nogil=True, cache=cache, **views.OPTIONS)(function)
        entry = dispatcher.compile(signature)
        _dispatchers.append(dispatcher)
        return entry

    try:
        return build(cache=True)
    except NumbaError:
        raise
    except Exception:  # nowhere to write, or a damaged cache file: neither may stop a run
        return build(cache=False)


_dispatchers: list[object] = []  # they own the machine code


def _binder(parts: views.View, memory: views.View, round: views.View, fixed: int, at: int) -> Any:
    """`loop.bind`, for a table `fixed` floats into the buffer and penalty numbers from `at`."""
    result = types.Tuple([parts, memory, round])

    def bind(typing_context, parameters, buffer):  # type: ignore[no-untyped-def]
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            numbers, floats = (
                context.make_array(kind)(context, builder, value).data
                for kind, value in zip(signature.args, args, strict=True)
            )
            made = [views.open_view(context, builder, kind) for kind in result]
            made[0].base, made[1].base = numbers, floats
            made[1].table = builder.gep(floats, [views.INT64(fixed)])
            capacity = builder.load(builder.gep(floats, [views.INT64(CAPACITY)]))
            made[1].capacity = builder.fptosi(capacity, views.INT64)
            record = ir.ArrayType(ir.DoubleType(), len(views.ROUND_FIELDS))
            made[2].base = builder.bitcast(cgutils.alloca_once(builder, record), floats.type)
            made[2].table = builder.gep(numbers, [views.INT64(at)])
            return context.make_tuple(builder, result, [view._getvalue() for view in made])

        return result(parameters, buffer), build

    return intrinsic(bind)


def compile_loop(
    parts: Assembly, layout: Layout, flags: dict[str, bool | int]
) -> tuple[Callable[..., int], Array]:
    """`loop.learn_rows` for these parts, and its `parameters` argument."""
    members = {name: views.constant(value) for name, value in flags.items()}
    numbers: list[float] = []
    names = " + ".join(part.name for part in (parts.reg, parts.rule, parts.schedule))
    with _lock, _reporting(names):
        for owner, part in (
            ("reg", parts.reg.kernels),
            ("rule", parts.rule),
            ("schedule", parts.schedule),
        ):
            view, own = views.part_view(part)
            members[owner] = views.nested(view, len(numbers))
            numbers += own
        penalty, own = views.part_view(parts.penalty or NoPenalty())
        binding = (
            views.make_view("Parts", members),
            views.memory_view(layout),
            views.round_view(penalty, parts.penalty is not None),
            layout.fixed,
            len(numbers),
        )
        entry = compile_function(
            loop.learn_rows,
            _LEARN_ROWS,
            names,
            key=binding,
            bind=_binder(*binding),
            row_at=native_rows.row_at,
            prefetch=native_rows.prefetch,
            prefetch_entry=native_rows.prefetch_entry,
        )
    return entry, np.array(numbers + own, np.float64)


def compile_for_part(function: Any, part: Any, arguments: list[Any]) -> Callable[..., Any]:
    """Compile `function(part, *arguments)`, which starts with `part = bind_part(part)`."""
    with _lock, _reporting(part.name):
        view, numbers = views.part_view(part)

        def bind_part(typing_context, parameters):  # type: ignore[no-untyped-def]
            def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
                made = views.open_view(context, builder, view)
                made.base = context.make_array(parameters)(context, builder, args[0]).data
                return made._getvalue()

            return view(parameters), build

        signature = types.none(INPUT, *arguments)
        what = f"the {part.name} loss"
        entry = compile_function(function, signature, what, view, bind_part=intrinsic(bind_part))
    parameters = np.array(numbers, np.float64)
    return lambda *args: entry(parameters, *args)


@contextlib.contextmanager
def _reporting(names: str) -> Any:
    try:
        yield
    except NumbaError as error:
        raise PluginError(
            f"the kernels of {names} do not compile; engine='reference' runs without them.\n{error}"
        ) from error
