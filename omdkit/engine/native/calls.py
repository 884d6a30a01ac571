"""Calling machine code through ctypes.

A compiled function takes one NamedTuple of arrays and integers. It is handed over as a block of
64-bit words: an address and a length for an array, and a value for an integer.
"""

import ctypes
from array import array
from functools import partial
from itertools import accumulate
from typing import Any, TypeVar

import numpy as np

from omdkit.errors import PluginError

Arguments = TypeVar("Arguments")

RESULT, _FIRST_ARGUMENT = 0, 2  # numba's record of an exception goes between them
# Declaring the three pointer arguments would make each call four times as slow.
_RELEASING_THE_GIL = ctypes.CFUNCTYPE(ctypes.c_int32)
_HOLDING_IT = ctypes.PYFUNCTYPE(ctypes.c_int32)
_BLANK = np.zeros(8)
_NOWHERE = int(_BLANK.ctypes.data)


def unpack(arguments: Arguments) -> Arguments:
    """Compiled, this makes the tuple from the block. As plain Python it is the tuple already."""
    return arguments


def kinds_of(arguments: Any) -> list[Any]:
    """A dtype for each array, and None for each integer."""
    return [value.dtype if isinstance(value, np.ndarray) else None for value in arguments]


def _address_of(values: Any) -> int:
    """NumPy's own way takes several times as long."""
    if values.size and values.flags.writeable:
        return ctypes.addressof(ctypes.c_char.from_buffer(values))
    return int(values.ctypes.data) if values.size else _NOWHERE


class Native:
    """Machine code in this process, for arguments of some kinds."""

    def __init__(self, symbol: str, machine_code: bytes, kinds: list[Any]) -> None:
        import llvmlite.binding as llvm

        llvm.check_jit_execution()
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
        self._owner = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        self._owner.add_object_file(llvm.ObjectFileRef.from_data(machine_code))
        self._owner.finalize_object()
        if not (address := self._owner.get_function_address(symbol)):
            raise LookupError("the machine code has no entry point")
        self.address, self.kinds = address, kinds
        self.entries = _RELEASING_THE_GIL(address), _HOLDING_IT(address)
        sizes = [1 if kind is None else 2 for kind in kinds]
        self.starts = list(accumulate(sizes[:-1], initial=_FIRST_ARGUMENT))

    def __call__(self, arguments: Any) -> int:
        return Call(self, arguments).result()


class Call:
    """A function with its arguments in place. They can be changed in `block` between calls."""

    def __init__(self, native: Native, arguments: Any, brief: bool = False) -> None:
        """A `brief` call keeps the GIL, since getting it back can take milliseconds."""
        self.arguments = arguments  # kept alive, since the block holds their addresses
        kinds, words = native.kinds, [0] * _FIRST_ARGUMENT
        self.at = dict(zip(arguments._fields, native.starts, strict=True))
        """Each argument's place in the block."""
        for name, kind, value in zip(arguments._fields, kinds, arguments, strict=True):
            if kind is None:
                words.append(int(value))
            elif value.dtype == kind and value.flags.c_contiguous:
                words += _address_of(value), value.size
            else:
                raise TypeError(f"{name} must be contiguous {kind}, and is {value.dtype}")
        self._words = array("q", words)
        first, entry = ctypes.c_char.from_buffer(self._words), native.entries[brief]
        self.enter = partial(entry, *(ctypes.byref(first, 8 * k) for k in range(3)))
        """Gives 0 unless a kernel raised."""
        self.block = memoryview(self._words)
        self.addresses = native.address, ctypes.addressof(first)

    def result(self, **integers: int) -> int:
        for name, value in integers.items():
            self.block[self.at[name]] = value
        if self.enter():
            raise PluginError("a kernel raised an exception; engine='reference' shows which")
        return int(self.block[RESULT])

    __call__ = result
