"""A bandit in a model's place. A choice is kept as a ticket is, and its reward is the label."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic_core import from_json, to_json

from omdkit.errors import DataError, MissingExtraError, RowError
from omdkit_serve.losses import Scoreboard
from omdkit_serve.served import Answer, Batch

if TYPE_CHECKING:
    from omdkit_bandit import Bandit

_ANSWERED = "action", "probability", "probabilities"
_KEPT = "x", "actions", "action", "probability", "chosen_at"


def bandits() -> Any:
    try:
        import omdkit_bandit
    except ModuleNotFoundError as error:
        raise MissingExtraError("a bandit needs the package omdkit-bandit") from error
    return omdkit_bandit


def log_line(id: str, ticket: bytes, reward: bytes) -> bytes:
    return to_json({"id": id, **from_json(ticket), "reward": from_json(reward)}) + b"\n"


@contextmanager
def _at_row(row: int) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise RowError(row, str(error)) from None


class ServedBandit:
    """It has what the service needs of `Served`. A row's `x` holds the context and the actions."""

    task, is_task_open = "bandit", False

    def __init__(self, model: "Bandit", state: Mapping[str, Any]) -> None:
        self.model, self.losses = model, Scoreboard(state)
        self.epoch: int = state.get("epoch", 0)

    @classmethod
    def load(cls, path: Path, state: Mapping[str, Any]) -> "ServedBandit":
        return cls(bandits().load(path), state)

    def warm_up(self) -> None:
        self.model.estimates({}, ["any"])

    def state(self) -> dict[str, Any]:
        return {"epoch": self.epoch} | self.losses.state()

    def status(self) -> dict[str, Any]:
        return {"rewards": self.model.rewards, "held": self.model.held}

    def answer(
        self, rows: Sequence[Mapping[str, Any]], needs_tickets: bool
    ) -> tuple[list[Answer], list[Any]]:
        """The draw follows from the id, so choosing does not change the bandit."""
        answers, tickets = [], []
        for k, row in enumerate(rows):
            with _at_row(k):
                choice = self.model.choose(row["x"]["x"], row["x"]["actions"], str(row["id"]))
            answers.append({key: choice[key] for key in _ANSWERED})
            tickets.append({key: choice[key] for key in _KEPT})
        return answers, tickets

    def check(self, batch: Batch, is_whole: bool) -> None:
        for k, row in enumerate(batch):
            with _at_row(k):
                self.model.share_of(row["y"])

    def learn(self, batch: Batch) -> "ServedBandit":
        for k, row in enumerate(batch):
            with _at_row(k):
                self.model.reward(row["ticket"], row["y"])
            self.losses.add_reward(row["y"], self.model.share_of(row["y"]))
        return self
