"""How a part declares its parameters, and the state that the model keeps for it."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Final, Literal

import attrs

from omdkit.errors import SpecError
from omdkit.protocols.unpickling import default_if_unset

FEATURES: Final = -1
"""In a `Field`'s shape: an axis with one entry a feature."""


@attrs.frozen
class Field:
    """One named array of float64 state. It starts at zero, which must mean "nothing seen yet".

    `shape` is `()`, a fixed shape, `(FEATURES,)` or `(FEATURES, FEATURES)`. A "cache" is kept by
    kernels alone and can be rebuilt from the state; "scratch" is working space for one round.
    `start` gives other initial values to the first entries; per feature, to the first columns.
    `combine` says how merged models' values make one. A `shared` field is per feature, and what it
    holds depends on the rows alone and on no label, so that all of a model's classes keep one copy.
    """

    shape: tuple[int, ...] = attrs.field(default=())
    role: Literal["state", "cache", "scratch"] = "state"
    start: tuple[float, ...] = ()
    combine: Literal["sum", "max"] | None = None
    shared: bool = False

    if not TYPE_CHECKING:
        __getattr__ = default_if_unset

    @shape.validator
    def _check_shape(self, _: object, shape: tuple[int, ...]) -> None:
        if FEATURES in shape and shape not in ((FEATURES,), (FEATURES, FEATURES)):
            raise SpecError("a field has a fixed shape, (FEATURES,) or (FEATURES, FEATURES)")
        if self.shared and (shape != (FEATURES,) or self.role != "state" or self.start):
            raise SpecError("a shared field is state of the shape (FEATURES,), with no `start`")


def within(wanted: str, holds: Callable[[float], bool]) -> Callable[[Any, Any, Any], None]:
    """An attrs validator of a finite number, an optional one, or a tuple of them."""

    def validate(_: object, attribute: Any, value: Any) -> None:
        for number in value if isinstance(value, tuple | list) else [value]:
            if number is not None and not (math.isfinite(number) and holds(number)):
                raise SpecError(f"must be {wanted}, not {number:g}", (attribute.name,))

    return validate


positive = within("finite and above 0", lambda number: number > 0)
nonnegative = within("finite and at least 0", lambda number: number >= 0)
