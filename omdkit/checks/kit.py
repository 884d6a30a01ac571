"""What a check is, and how it reports a counterexample."""

from collections.abc import Callable
from typing import Any, TypeAlias

import attrs
import numpy as np

from omdkit.errors import OmdkitError
from omdkit.spec.building import label

Check: TypeAlias = Callable[[Any], None]


class CheckFailure(OmdkitError, AssertionError):
    """A part breaks a check. The message holds a counterexample."""


def require(holds: object, claim: str, **example: object) -> None:
    if not holds:
        with np.printoptions(precision=6, suppress=False, linewidth=200):
            lines = [f"  {name} = {_shown(value)}" for name, value in example.items()]
        raise CheckFailure("\n".join([f"expected: {claim}", *lines]))


def _shown(value: object) -> str:
    return f"{value:.9g}" if isinstance(value, float) else " ".join(str(value).split())


def close(a: Any, b: Any, tolerance: float = 1e-8) -> bool:
    size = max(np.abs(a).max(initial=0.0), np.abs(b).max(initial=0.0))
    return bool(np.shape(a) == np.shape(b) and (np.abs(a - b) <= tolerance * size + 1e-12).all())


def at_most(a: float, b: float, size: float = 0.0) -> bool:
    """`size` is that of any terms that cancel inside a or b."""
    return bool(a <= b + 1e-9 * (abs(a) + abs(b) + abs(size)) + 1e-12)


def generator() -> np.random.Generator:
    return np.random.default_rng(2015)


@attrs.frozen
class Outcome:
    kind: str
    part: str
    check: str
    failure: str | None


@attrs.frozen(eq=False)
class Case:
    """One check of one part with one set of parameters."""

    kind: str
    part: Any
    name: str
    _check: Check

    def run(self) -> None:
        """Raises `CheckFailure`, with a counterexample, if the part fails."""
        try:
            with np.errstate(all="ignore"):
                self._check(self.part)
        except CheckFailure as failure:
            raise CheckFailure(f"{self}\n{failure}") from None
        except Exception as error:
            raise CheckFailure(f"{self}\nit raised {type(error).__name__}: {error}") from error

    def outcome(self) -> Outcome:
        failure = None
        try:
            self.run()
        except CheckFailure as error:
            failure = str(error).partition("\n")[2]
        return Outcome(self.kind, label(self.part), self.name, failure)

    def __str__(self) -> str:
        return f"{self.kind} {label(self.part)}: {self.name}"
