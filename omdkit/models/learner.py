"""The seam between the driver and each kind of model."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import attrs

from omdkit.data.arrivals import Arrivals
from omdkit.data.labels import Label
from omdkit.data.rows import Name, Rows
from omdkit.data.schema import Schema
from omdkit.data.targets import Targets
from omdkit.engine.journal import Journal
from omdkit.errors import Problem
from omdkit.models.classes import Classes, Head
from omdkit.protocols.state import Array
from omdkit.storage.archive import Snapshot

Reach: TypeAlias = tuple[int, Problem | None]
"""How many rows were dealt with, and what is wrong with the next if that is why it stopped."""

SCORE_ONLY = object()
"""In place of a label."""


def never(rows_done: int) -> bool:
    return False


@attrs.define(eq=False)
class Front:
    """What the driver keeps in front of a learner. The learner may read it."""

    schema: Schema
    classes: Classes
    journal: Journal = attrs.Factory(Journal)


@attrs.frozen(eq=False)
class Lesson:
    """Rows whose labels and weights are good, and room for their scores."""

    rows: Rows
    targets: Targets
    classes: Classes
    """As they will be once every row is learned."""
    firsts: Mapping[Label, int]
    """The row that brings each new class. A new head is a copy of `REST` from just before it."""
    scores: Array
    """One line for each of `classes.heads`."""
    should_stop: Callable[[int], bool]
    """To be asked now and then during slow work, with the number of rows done."""
    arrivals: Arrivals | None = None
    """For a stream whose labels come late. A row that has just come has weight 0."""
    offsets: Array | None = None
    """For a composition above another member: that one's scores."""

    def part(self, start: int, stop: int) -> "Lesson":
        """Some of the rows, to be learned to their end."""
        rows, firsts = slice(start, stop), {c: row - start for c, row in self.firsts.items()}
        return Lesson(
            self.rows.take(rows),
            self.targets.take(rows),
            self.classes,
            firsts,
            self.scores[:, rows],
            never,
            self.arrivals and self.arrivals.take(rows),
        )

    def labels(self, head: Head) -> Array:
        return self.classes.numbers(self.targets.y, head)


class Learner(Protocol):
    """Keeps one score for each head. It is made from its blueprint, the front and an engine."""

    note_count: int = 0
    """How many scores of a row's arrival it needs again, for each head, when the label comes."""
    adds_offsets: bool = False
    """Whether its scores have any offsets in them already."""

    @property
    @abstractmethod
    def engine(self) -> str: ...

    @property
    @abstractmethod
    def rounds(self) -> int:
        """The rows learned. Those of weight 0 are only scored."""

    @property
    def names(self) -> Sequence[Name]:
        """Of the features that it has learned; in a mix, that its first member has."""
        return ()

    @abstractmethod
    def score(
        self,
        rows: Rows,
        heads: Sequence[Head],
        scores: Array,
        arrivals: Arrivals | None,
        offsets: Array | None = None,
    ) -> Reach:
        """Fill one line of `scores` for each head, and any notes. Changes nothing."""

    @abstractmethod
    def learn(self, lesson: Lesson) -> Reach:
        """Score each row and then learn it, for all heads or none.

        A change that takes more than one step notes its repair in the front's journal first.
        """

    @abstractmethod
    def snapshot(self) -> Snapshot:
        """A copy of all that it has learned."""

    def steady(self, arguments: Mapping[str, Any]) -> tuple[Mapping[str, Any], Snapshot]:
        """From its own arguments, those and the snapshot of what to use once labels stop."""
        return arguments, self.snapshot()

    @abstractmethod
    def restore(self, snapshot: Snapshot) -> None:
        """Fill a blank learner, once the front is restored. The snapshot is not to be trusted."""

    @abstractmethod
    def describe(self) -> str:
        """What `explain` prints."""

    def shortcut(self) -> Callable[..., Any]:
        """A quick way for one row, label, weight and any arrivals: the score, or else None."""
        return lambda *given: None

    def member_row(self, places: Any) -> Any:
        """Its `MemberRow` for the short cut of a mix, if it can have one."""
        return None


LEARNERS: dict[type, Callable[[Any, Front, Any], Learner]] = {}
"""The learner for each class of blueprint."""
