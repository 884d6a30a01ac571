"""A prediction made now, with all that is needed to learn its label later."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from omdkit.data.arrivals import Arrivals, Notes
from omdkit.data.dicts import plain_cells
from omdkit.data.inputs import as_input, as_one_row, is_sparse
from omdkit.data.rows import Reading
from omdkit.errors import DataError, brief

_FORMAT = 1


class Ticket(dict[str, Any]):
    """What `Model.issue` gives. It is plain data, and `redeem` also takes it back from JSON."""

    __module__ = "omdkit"  # so that pickles hold its public name

    @property
    def score(self) -> Any:
        """As `decision_one` gave it."""
        return np.array(self["score"]) if isinstance(self["score"], list) else self["score"]

    @property
    def prediction(self) -> Any:
        """As `predict_one` gave it, or None if the model knew no class yet."""
        return self["prediction"]


def new_ticket(x: Any, reading: Reading, score: Any, prediction: Any, notes: Notes) -> Ticket:
    return Ticket(
        ticket=_FORMAT,
        score=score.tolist() if isinstance(score, np.ndarray) else score,
        prediction=prediction,
        notes=[[head, _plain(own[0].tolist())] for head, own in notes.items()],
        **_plain_row(as_one_row(x), reading),
    )


def _plain(numbers: list[float]) -> list[float | None]:
    return [own if math.isfinite(own) else None for own in numbers]


def _plain_row(X: Any, reading: Reading) -> dict[str, Any]:
    if isinstance(X, list) and isinstance(X[0], Mapping):
        return {"cells": plain_cells(X[0], reading)}
    given = as_input(X, Reading(reading.missing))
    if not is_sparse(X):
        return {"values": next(iter(given.blocks)).matrix.values.tolist()}
    row = X.tocsr()
    values = _plain(row.data[: row.nnz].astype(np.float64).tolist())
    return {"values": values, "indices": row.indices[: row.nnz].tolist(), "width": given.width}


def arrival(notes: Notes, is_late: bool) -> Arrivals:
    return Arrivals(notes, np.zeros(1, np.intp), np.array([is_late]))


def read_ticket(ticket: Any, note_count: int) -> tuple[Any, Notes]:
    """Its row and its notes."""
    if not (isinstance(ticket, Mapping) and ticket.get("ticket") == _FORMAT):
        raise DataError(f"redeem takes a ticket from `issue`, not {brief(ticket)}")
    try:
        notes = {head: np.array([own], np.float64) for head, own in ticket["notes"]}
        x = _row_of(ticket)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        detail = f"it has no {error}" if isinstance(error, KeyError) else error
        raise DataError(f"the ticket is damaged: {detail}") from None
    if {own.shape for own in notes.values()} != ({(1, note_count)} if note_count else set()):
        raise DataError("the ticket comes from a model with other members than this one's")
    return x, notes


def _row_of(ticket: Mapping[str, Any]) -> Any:
    if "cells" in ticket:
        return dict(ticket["cells"])
    values = np.array(ticket["values"], np.float64)
    if "indices" not in ticket:
        return values
    from scipy.sparse import csr_array

    return csr_array((values, ticket["indices"], [0, values.size]), shape=(1, ticket["width"]))
