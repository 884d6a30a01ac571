"""What a request still has to do, given what is known under its ids."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any, Literal, TypeAlias

from pydantic_core import from_json, to_json

from omdkit_serve.folder import Known
from omdkit_serve.limits import Refusal

Route: TypeAlias = Literal["predict", "label", "learn"]


@dataclass(eq=False)
class Order:
    """One request. It is done whole or not at all."""

    route: Route
    rows: list[dict[str, Any]]
    is_list: bool
    failure: Exception | None = None
    todo: dict[int, dict[str, Any]] = field(default_factory=dict)
    """By position, the rows that are no repeats, as the model is to get them."""
    changes: dict[str, Known] = field(default_factory=dict)
    answers: dict[int, dict[str, Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.ids = [None if row.get("id") is None else str(row["id"]) for row in self.rows]
        self.named = {id for id in self.ids if id is not None}

    def refusal(self, status: int, cause: str, row: int) -> Refusal:
        return Refusal(status, cause, row if self.is_list else None)

    def plan(self, known: Mapping[str, Known]) -> None:
        for k, (id, row) in enumerate(zip(self.ids, self.rows, strict=True)):
            if id is None:
                self.todo[k] = row
                continue
            before = self.changes.get(id) or known.get(id)
            digest = _digest(row["x"]) if "x" in row else None
            if before and digest and digest != before.row:
                raise self.refusal(409, f"the id {id!r} was given with another x", k)
            if not before:
                if not digest:
                    raise self.refusal(404, f"no ticket has the id {id!r}; it may have expired", k)
                self.todo[k] = row
                self.changes[id] = Known(
                    digest, None, None, to_json(row["y"]) if "y" in row else None
                )
            elif self.route == "predict":
                if before.y and not before.answer:
                    raise self.refusal(409, f"the id {id!r} was given to /learn", k)
            elif before.y:
                if from_json(before.y) != row["y"]:
                    raise self.refusal(409, f"the id {id!r} has the label {before.y.decode()}", k)
            else:
                self.todo[k] = row if digest else _with_ticket(row, before)
                self.changes[id] = before._replace(ticket=None, y=to_json(row["y"]))

    def take_prediction(self, k: int, answer: dict[str, Any], ticket: Mapping[str, Any]) -> None:
        self.answers[k] = answer
        if (id := self.ids[k]) is not None:
            self.changes[id] = Known(self.changes[id].row, to_json(answer), to_json(ticket), None)

    def reply(self, known: Mapping[str, Known]) -> Any:
        replies = []
        for k, (id, row) in enumerate(zip(self.ids, self.rows, strict=True)):
            own = self.answers.get(k) if self.route == "predict" else {"repeat": k not in self.todo}
            if id is not None:
                own = own or from_json((self.changes.get(id) or known[id]).answer or b"")
                own = {"id": row["id"], **own}
            replies.append(own)
        return replies if self.is_list else replies[0]


def _with_ticket(row: dict[str, Any], known: Known) -> dict[str, Any]:
    assert known.ticket
    assert known.answer
    return row | {"ticket": from_json(known.ticket), "answer": from_json(known.answer)}


def _digest(x: Mapping[str, Any]) -> bytes:
    return blake2b(to_json(_in_order(x)), digest_size=12).digest()


def _in_order(x: Mapping[str, Any]) -> list[tuple[str, Any]]:
    return sorted((k, _in_order(own) if isinstance(own, dict) else own) for k, own in x.items())
