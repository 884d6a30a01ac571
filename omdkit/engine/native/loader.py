"""From a kernel to machine code, by way of the cache.

Importing and setting up numba takes about a second, so a process that finds its code on disk never
does. The first use tests the whole way; if that fails, callers get None and run without it.
"""

import logging
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from omdkit.engine.bits import trailing_zeros
from omdkit.engine.locks import fork_safe_lock
from omdkit.engine.native.cache import jit_is_on, read_code, toolchain, write_code
from omdkit.engine.native.calls import Native, kinds_of, unpack
from omdkit.engine.native.fingerprint import PartShape, Survey, digest, shape_of, survey
from omdkit.errors import PluginError
from omdkit.protocols.state import Array, kernel

log = logging.getLogger("omdkit.compile")

_loaded: dict[str, Native] = {}
_plain: dict[object, Native] = {}
"""Spares functions that have no parts the survey, since readers ask for theirs at every chunk."""
_works: bool | None = None
_lock = fork_safe_lock()


def native(
    function: Any,
    arguments: Any,
    what: str,
    parts: Sequence[PartShape] = (),
    key: object = None,
    bindings: Callable[[Any], dict[str, Any]] | None = None,
) -> Native | None:
    """`function` as machine code for arguments like these, or None if there can be none.

    `bindings`, given the module `jit`, replaces some globals; `parts` and `key` identify them.
    By default `bind_part` gives the one part.
    """
    global _works
    with _lock:
        if _works is False or not jit_is_on():
            return None
        try:
            if _works is None:
                _test_itself()
                _works = True
            if parts:
                return _load(function, arguments, what, parts, key, bindings)
            if (own := (function, *kinds_of(arguments))) not in _plain:
                _plain[own] = _load(function, arguments, what, ())
            return _plain[own]
        except Exception as error:
            if _works and isinstance(error, PluginError | MemoryError):
                raise
            _works = False
            warnings.warn(
                f"omdkit cannot run machine code here ({type(error).__name__}: {error}), so it "
                "uses the reference engine and reads files in plain Python, which is much slower",
                RuntimeWarning,
                stacklevel=2,
            )
            return None


def is_ready(function: Any, arguments: Any) -> bool:
    """Whether `native` would not have to compile a function that has no parts."""
    if (function, *kinds_of(arguments)) in _plain:
        return True
    return jit_is_on() and read_code(_identified(function, arguments, (), None)[0]) is not None


def _identified(
    function: Any, arguments: Any, parts: Sequence[PartShape], key: object
) -> tuple[str, list[Any]]:
    """Its name in the cache, and its kernels."""
    kernels = [function, *(method for part in parts for method in part.kernels)]
    given = arguments._fields, kinds_of(arguments)
    facts = key, [part.key for part in parts], given, survey(*kernels).digest, toolchain()
    return f"{function.__name__}-{digest(facts)}", kernels


def _load(
    function: Any,
    arguments: Any,
    what: str | None,
    parts: Sequence[PartShape],
    key: object = None,
    bindings: Callable[[Any], dict[str, Any]] | None = None,
) -> Native:
    name, kernels = _identified(function, arguments, parts, key)
    if name in _loaded:
        return _loaded[name]
    seen = survey(*kernels)
    code = read_code(name) if seen.is_whole else None
    if code is None or code.needs_numba:
        if code is None and what:
            log.info("Compiling %s.%s", what, " This happens once." if seen.is_whole else "")
        from omdkit.engine.native import jit

        jit.load_runtime()
    if code is None:
        bound = bindings(jit) if bindings else jit.part_bindings(*parts) if parts else {}
        code = jit.compile_function(function, arguments, what or "the self-test", bound)
        # What the kernels read may have been edited since `survey` first saw them.
        if code.storable and Survey(kernels).is_whole:
            write_code(name, code)
    _loaded[name] = Native(code.symbol, code.machine_code, kinds_of(arguments))
    return _loaded[name]


def bind_part(part: Any) -> Any:
    """Compiled, this makes the part from its numbers. As plain Python it is the part already."""
    return part


@attrs.frozen
class _Probe:
    rate: float

    @kernel(fast=True)
    def grown(self, x: float) -> float:
        return math.exp(self.rate * x)


class _ProbeArguments(NamedTuple):
    part: Array
    word: int
    values: Array


@kernel
def _probe(arguments: _ProbeArguments) -> int:
    given = unpack(arguments)
    given.values[1] = bind_part(given.part).grown(given.values[0])
    return trailing_zeros(given.word)


def _test_itself() -> None:
    shape = shape_of(_Probe(0.5))
    given = _ProbeArguments(np.array(shape.numbers), 96, np.array([2.0, 0.0]))
    if _load(_probe, given, None, [shape])(given) != 5 or not math.isclose(given.values[1], math.e):
        raise ArithmeticError("the self-test gave a wrong result")
