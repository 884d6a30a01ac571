"""Machine code, kept on disk and called through ctypes.

Importing and setting up numba takes about a second, so a process that finds its code here never
does. A compiled function takes one block of 64-bit words, which `unpack` turns into its arguments:
an address and a length for an array, and a value for an integer.
"""

import ctypes
import hashlib
import json
import logging
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from omdkit.engine.fingerprint import code_digest, digest, engine_digest
from omdkit.errors import PluginError

log = logging.getLogger("omdkit.compile")

RESULT, FIRST_ARGUMENT = 0, 2  # numba's record of an exception goes between them
# Declaring the three pointer arguments would make each call four times as slow.
_RELEASING_THE_GIL, _HOLDING_IT = (
    ctypes.CFUNCTYPE(ctypes.c_int32),
    ctypes.PYFUNCTYPE(ctypes.c_int32),
)


class Code(NamedTuple):
    symbol: str
    needs_numba: bool
    """Whether it calls helpers that only numba's own libraries have."""
    storable: bool
    machine_code: bytes


def jit_is_on() -> bool:
    if config := sys.modules.get("numba.core.config"):
        return not getattr(config, "DISABLE_JIT", 0)
    return os.environ.get("NUMBA_DISABLE_JIT", "0") in ("", "0")


def unpack(arguments: Any) -> Any:
    """With the JIT off, the arguments are a tuple already."""
    return arguments


class Native:
    """`kinds` has a dtype for each argument that is an array, and `int` for each that is not."""

    def __init__(self, code: Code, kinds: Sequence[Any]) -> None:
        import llvmlite.binding as llvm

        if code.needs_numba:
            from omdkit.engine.jit import load_runtime

            load_runtime()
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
        self._owner = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        self._owner.add_object_file(llvm.ObjectFileRef.from_data(code.machine_code))
        self._owner.finalize_object()
        address = self._owner.get_function_address(code.symbol)
        self._entries = _RELEASING_THE_GIL(address), _HOLDING_IT(address)
        self._kinds = [kind if kind is int else np.dtype(kind) for kind in kinds]

    def prepare(self, *arguments: Any, brief: bool = False) -> "Call":
        """A `brief` call keeps the GIL, since getting it back can take milliseconds."""
        words = [0] * FIRST_ARGUMENT
        for kind, value in zip(self._kinds, arguments, strict=True):
            if kind is int:
                words.append(int(value))
            elif value.dtype == kind and value.flags.c_contiguous:
                words += value.ctypes.data, value.size
            else:
                raise TypeError(f"compiled code needs contiguous {kind}, and got {value.dtype}")
        block = (ctypes.c_int64 * len(words))(*words)
        enter = partial(self._entries[brief], *(ctypes.byref(block, 8 * k) for k in range(3)))
        return Call(enter, memoryview(block).cast("B").cast("q"), arguments)

    def __call__(self, arguments: Sequence[Any]) -> int:
        return self.prepare(*arguments).result()


class Call(NamedTuple):
    """A function with its arguments in place. They can be changed in `block` between calls."""

    enter: Callable[[], int]
    """Gives 0 unless a kernel raised."""
    block: Any
    arguments: tuple[Any, ...]
    """Kept alive, since the block holds their addresses."""

    def result(self) -> int:
        if self.enter():
            raise PluginError("a kernel raised an exception; engine='reference' shows which")
        return int(self.block[RESULT])


_loaded: dict[str, Native] = {}
_lock = threading.RLock()


def native(
    function: Any,
    kinds: Sequence[Any],
    what: str,
    key: object = None,
    bindings: Callable[[], dict[str, Any]] = dict,
) -> Native:
    """`function` as machine code. `bindings` replace some globals; `key` identifies them."""
    name = f"{function.__name__}-{digest(key, kinds, code_digest(function)[0], _toolchain())}"
    with _lock:
        if name not in _loaded:
            if (code := _read(name)) is None:
                log.info("Compiling %s. This happens once.", what)
                from omdkit.engine.jit import compile_function

                code = compile_function(function, kinds, what, bindings)
                _write(name, code)
            _loaded[name] = Native(code, kinds)
        return _loaded[name]


@cache
def _toolchain() -> str:
    import llvmlite.binding as llvm

    processor = (
        llvm.get_process_triple(),
        llvm.get_host_cpu_name(),
        llvm.get_host_cpu_features().flatten(),
    )
    settings = {k: v for k, v in os.environ.items() if k.startswith("NUMBA_") and "CACHE" not in k}
    versions = sys.version_info[:2], metadata.version("numba")
    return digest(processor, sorted(settings.items()), versions, engine_digest())


def _folder() -> Path:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return Path(chosen, "omdkit")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "omdkit")


def _read(name: str) -> Code | None:
    with suppress(OSError, RuntimeError):  # the second is for a user with no home
        checksum, _, content = (_folder() / name).read_bytes().partition(b"\n")
        if checksum == hashlib.sha256(content).hexdigest().encode():
            header, _, machine_code = content.partition(b"\n")
            return Code._make([*json.loads(header), machine_code])
    return None


def _write(name: str, code: Code) -> None:
    content = json.dumps(code[:-1]).encode() + b"\n" + code.machine_code
    with suppress(OSError, RuntimeError):
        if code.storable:
            _folder().mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=_folder(), delete=False) as file:
                file.write(hashlib.sha256(content).hexdigest().encode() + b"\n" + content)
            Path(file.name).replace(_folder() / name)
