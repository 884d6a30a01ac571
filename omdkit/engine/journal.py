"""What keeps a model whole when Python is interrupted, which can happen between any two steps."""

from collections.abc import Callable


class Journal(list[Callable[[], None]]):
    """Repairs, each noted before the change that it would mend, and safe to run twice.

    A `finally` block can itself be interrupted. A repair leaves the journal only once it has run,
    and whoever next touches the model runs those that are left.
    """

    def mend(self, down_to: int = 0) -> None:
        """Run the repairs, the latest first."""
        while len(self) > down_to:
            self[-1]()
            self.pop()

    def commit(self, down_to: int) -> None:
        """Drop the latest repairs in one step, so that their changes stay."""
        del self[down_to:]
