"""What parts are handed: their state, the row and the record of the round.

These classes are what plain Python sees. Compiled kernels see the same names through
`engine.native.views`.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
Values: TypeAlias = Any
"""One float inside a kernel, or a whole array on the reference engine."""

Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(*, fast: bool) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, *, fast: bool = False) -> Any:
    """Mark a method or function that numba can compile. It stays an ordinary Python function.

    Arithmetic is strict IEEE unless `fast`, which lets the compiler reorder and fuse it, and so
    vectorise sums, `math.exp`, `math.log` and `math.log1p`. Kernels cannot allocate arrays.
    """

    def mark(marked: Any) -> Any:
        marked.omdkit_kernel = "fast" if fast else "strict"
        return marked

    return mark if function is None else mark(function)


def is_kernel(function: object) -> bool:
    return isinstance(getattr(function, "omdkit_kernel", None), str)


@kernel
def is_gap(value: Values) -> Values:
    """A part that provides `Trait.TAKES_GAPS` gets −0.0 for a gap, and never for a 0.

    So any arithmetic that does not ask takes it for 0.
    """
    return (value == 0) & (np.copysign(1.0, value) < 0)


class State:
    """A part's fields, by name. Assigning to one writes into the model's own array.

    A regularizer's state also has `theta`, and `row`: the current row, or zeros when there is none.
    One that needs `Trait.LIPSCHITZ` has the loss's `lipschitz` too.
    """

    def __init__(self, arrays: Mapping[str, Array], row: Values = None) -> None:
        vars(self).update({name: array for name, array in arrays.items() if array.ndim})
        vars(self).update(_arrays=arrays, row=row, _cache={})

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["_arrays"][name][()]
        except KeyError:
            raise AttributeError(f"no state field {name!r} is declared") from None

    def __setattr__(self, name: str, value: Any) -> None:
        vars(self)["_cache"] = {}
        if name == "row":
            vars(self)["row"] = value
        elif name in self._arrays:
            self._arrays[name][...] = value
        else:
            raise AttributeError(f"no state field {name!r} is declared")

    def cached(self, compute: Callable[["State"], Result]) -> Result:
        """For the maths: `compute(self)`, kept until a field or the row is assigned."""
        if compute not in self._cache:
            self._cache[compute] = compute(self)
        result: Result = self._cache[compute]
        return result

    def at(self, j: int, row: float) -> "State":
        """For kernels: the same state with feature j's entries as scalars, and x_j as `row`."""
        raise NotImplementedError("state.at is for look and commit; the maths sees whole arrays")


def copy_state(state: State) -> State:
    twin = State({name: array.copy() for name, array in state._arrays.items()}, state.row)
    twin._cache.update(state._cache)
    return twin


class Row:
    """For kernels: `for j, value in x` visits each stored entry once, zeros perhaps included."""

    def __init__(self, entries: list[tuple[int, float]]) -> None:
        self._entries = entries

    def __iter__(self) -> Iterator[tuple[int, float]]:
        return iter(self._entries)


class Round:
    """The record of one round, filled in from top to bottom. It may gain fields."""

    penalty: Any
    penalized: bool

    t: float = 0.0
    """The round's number, from 1."""
    width: int = 0
    """The number of features so far, this row's and the intercept included."""
    eta: float = 1.0
    lipschitz: float = 0.0
    """L, the loss's bound on its derivative, or infinity."""
    weight: float = 1.0
    norm: float = 0.0
    """‖x‖*²/σ, without the scale."""
    norm_bound: float = 0.0
    """A bound on `norm` that the regularizer knows in advance, or 0."""
    scale: float = 1.0
    """The schedule's value. A scale of 0 is held as infinity, so that θ/scale and χ are 0."""
    score: float = 0.0
    """⟨w, x⟩. While the rule takes its step, `offset` is included."""
    offset: float = 0.0
    """The score of the model that this one learns above, or 0."""
    chi: float = 0.0
    """χ = norm/scale."""
    label: float = 0.0
    c: float = 0.0
    """The input is z = c·x. The row's weight is included, here and in `h` and `slope`."""
    h: float = 0.0
    slope: float = 0.0
    """−c/η, so that ℓ' = slope·x."""

    def __init__(self, penalty: Any, penalized: bool) -> None:
        self.penalty = penalty
        self.penalized = penalized

    @kernel
    def shrink(self, theta: Values, curvature: Values) -> Values:
        """The w that minimises ½·curvature·w² − θw + η·t·F(w)."""
        if self.penalized:
            return self.penalty.prox(theta, curvature, self.eta * self.t)
        # A reciprocal leaves the loop when the curvature is the same for all features.
        return theta * (1.0 / curvature)
