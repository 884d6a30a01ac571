"""What a theorem is."""

from abc import abstractmethod
from collections.abc import Collection
from typing import ClassVar, Protocol

from omdkit.protocols.parts import Part
from omdkit.protocols.run import Comparator, Run, Sides
from omdkit.protocols.state import Array


class Theorem(Part, Protocol):
    """A bound that `certify` evaluates. Its `needs` are its premises."""

    measures: ClassVar[str] = "regret"
    """What the observed side is, for a plot's axis."""

    def unmet(self, traits: Collection[str]) -> list[str]:
        """The premises that fail for a composition with these traits."""
        return [need for need in self.needs if need not in traits]

    def objection(self, run: Run) -> str | None:
        """A premise about the stream that fails, if there is one."""
        return None

    @abstractmethod
    def tightest(self, run: Run) -> Comparator:
        """The u that brings the two sides closest."""

    def comparator(self, run: Run) -> Comparator:
        """The u to report when users give none."""
        return self.tightest(run)

    @abstractmethod
    def sides(self, run: Run, u: Array) -> Sides:
        """The observed quantity and its bound, at each of `run.times`."""
