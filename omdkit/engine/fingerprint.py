"""What decides whether compiled code on disk is still right: its kernels and all that they read."""

import hashlib
import inspect
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import attrs
import numpy as np

from omdkit.state import is_kernel


def digest(*things: object) -> str:
    return hashlib.blake2b(repr(things).encode(), digest_size=10).hexdigest()


@cache
def engine_digest() -> str:
    folder = Path(__file__).parent
    sources = [*sorted(folder.glob("*.py")), folder.parent / "state.py"]
    return digest([source.read_bytes() for source in sources])


def kernel_methods(cls: type) -> dict[str, Any]:
    names = {name for base in cls.__mro__ for name in vars(base) if not name.startswith("__")}
    return {n: member for n in sorted(names) if is_kernel(member := getattr(cls, n, None))}


@attrs.define
class Survey:
    """Functions reachable from some kernels, and a description of their code and constants.

    Bytecode stands in for source, which a part defined in a notebook does not have.
    """

    helpers: list[FunctionType] = attrs.Factory(list)
    facts: list[object] = attrs.Factory(list)
    _seen: set[object] = attrs.Factory(set)

    def add(self, function: FunctionType) -> None:
        if function in self._seen:
            return
        self._seen.add(function)
        self.facts.append((getattr(function, "omdkit_kernel", None), function.__defaults__))
        names: list[str] = []
        for code in _nested(function.__code__):
            constants = [c for c in code.co_consts if not isinstance(c, CodeType)]
            self.facts.append((code.co_code, constants, code.co_names))
            names += code.co_names
        for name in names:
            if name in function.__globals__:
                self._add_value(function.__globals__[name], names)
        for cell in function.__closure__ or ():
            self._add_value(cell.cell_contents, names)

    def _add_value(self, value: Any, names: list[str]) -> None:
        if isinstance(value, ModuleType):
            if value.__name__ not in ("math", "numpy") and (value, *names) not in self._seen:
                self._seen.add((value, *names))
                for name in filter(vars(value).__contains__, names):
                    self._add_value(vars(value)[name], names)
        elif inspect.isfunction(function := getattr(value, "py_func", value)):
            if is_kernel(value):
                self.helpers.append(value)
            self.add(function)
        elif isinstance(value, np.ndarray):
            self.facts.append((value.shape, value.dtype.str, value.tobytes()))
        elif isinstance(value, int | float | str | tuple | np.generic):
            self.facts.append(value)
        else:
            self.facts.append(getattr(value, "__name__", type(value).__name__))


@cache
def code_digest(*functions: FunctionType) -> tuple[str, list[FunctionType]]:
    """A digest of the functions and all that they read, and the kernels that they call."""
    survey = Survey()
    for function in functions:
        survey.add(function)
    return digest(survey.facts), survey.helpers


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


@attrs.frozen
class PartShape:
    """What compiled code knows of a part. Its numbers are read at run time."""

    cls: type
    members: dict[str, tuple[int, Any]]
    """Each attribute's offset into `numbers`, and its flag, None, type, length or own shape."""
    numbers: list[float]

    @property
    def key(self) -> object:
        methods = kernel_methods(self.cls)
        members = [(n, at, getattr(what, "key", what)) for n, (at, what) in self.members.items()]
        return members, list(methods), code_digest(*methods.values())[0]


def shape_of(part: object) -> PartShape:
    members: dict[str, tuple[int, Any]] = {}
    numbers: list[float] = []
    for name in dir(part):
        if name.startswith("__") or name == "kernels":
            continue
        value, at = getattr(part, name, None), len(numbers)
        if isinstance(value, bool) or value is None:
            members[name] = at, value
        elif isinstance(value, int | float):
            members[name] = at, int if isinstance(value, int) else float
            numbers.append(value)
        elif isinstance(value, tuple) and value and all(isinstance(v, float) for v in value):
            members[name] = at, len(value)
            numbers += value
        elif attrs.has(type(value)) and kernel_methods(type(value)):
            members[name] = at, (inner := shape_of(value))
            numbers += inner.numbers
    return PartShape(type(part), members, numbers)
