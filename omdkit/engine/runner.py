"""Runs rows through a memory, and sees to those at which the loops stop for help."""

from typing import Any, TypeAlias

import numpy as np

from omdkit.engine.compiled import CompiledEngine
from omdkit.engine.journal import Journal
from omdkit.engine.matrix import Job, Matrix, Mode, Status
from omdkit.engine.memory import Checkpoint, Memory
from omdkit.engine.reference import ReferenceEngine

Engine: TypeAlias = CompiledEngine | ReferenceEngine


def run(
    engine: Engine, memory: Memory, job: Job, start: int, stop: int, journal: Journal
) -> tuple[int, Status]:
    """Rows from `start`, up to `stop` or the first bad one. Gives where it ended, and why."""
    memory.reserve(job.matrix.columns + engine.parts.intercept)
    while True:
        start, status = engine.run(memory, job, start, stop)
        if status is Status.UNSORTED:
            job.matrix = job.matrix.canonical()
        elif status is not Status.EXTREME or (
            status := _run_extreme_row(engine, memory, job, start, journal)
        ):
            return start, status
        else:
            start += 1


def protect(engine: Engine, memory: Memory, rows: Matrix, journal: Journal) -> Checkpoint:
    """Note in the journal how to take back whatever these rows do to the memory."""
    first = int(engine.parts.intercept)
    memory.reserve(rows.columns + first)
    slots: Any = slice(max(memory.width, rows.columns + first))
    is_local = engine.is_native and engine.layout.is_local
    if is_local and not rows.dense and rows.indices.size < rows.columns:
        beyond = getattr(engine.parts.reg.kernels, "beyond_row", lambda state: ())
        own = rows.indices[rows.indices < rows.columns].astype(np.intp) + first
        slots = np.append(own, [0, *beyond(memory.state("reg", memory.width))])
    journal.append((checkpoint := Checkpoint(memory, slots)).restore)
    return checkpoint


def _run_extreme_row(engine: Engine, memory: Memory, job: Job, i: int, journal: Journal) -> Status:
    """Try the update and take it back if it overflows, so that no part needs guards of its own."""
    if not np.isfinite(job.matrix.row(i)[1]).all():
        return Status.NOT_FINITE
    mark = len(journal)
    before = protect(engine, memory, job.matrix.take(slice(i, i + 1)), journal)
    status = engine.run(memory, job, i, i + 1, Mode.BOLD)[1]
    if status or not before.still_finite():
        journal.mend(mark)
        return status or Status.NOT_FINITE
    journal.commit(mark)
    return Status.DONE
