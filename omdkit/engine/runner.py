"""Runs rows through a memory, and sees to those at which the loops stop for help."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from omdkit.engine.compiled import CompiledEngine
from omdkit.engine.journal import Journal
from omdkit.engine.matrix import Job, Matrix, Mode, Status
from omdkit.engine.memory import Checkpoint, Memory
from omdkit.engine.reference import ReferenceEngine
from omdkit.engine.threads import has_spare_cores, side_by_side

Engine: TypeAlias = CompiledEngine | ReferenceEngine

_ENTRIES_A_COLUMN = 4
"""With more, it is quicker to keep the whole table than to find the lines that they touch."""
_MANY_ENTRIES = 2**17
"""Fewer do not repay starting threads."""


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


def protect(
    engine: Engine, memories: Collection[Memory], rows: Matrix, journal: Journal
) -> list[Checkpoint]:
    """Note in the journal how to take back whatever these rows do to the memories."""
    first, own = int(engine.parts.intercept), None
    is_local = engine.is_native and engine.layout.is_local and not rows.dense
    if is_local and rows.indices.size < _ENTRIES_A_COLUMN * rows.columns:
        own = np.unique(rows.indices[rows.indices < rows.columns]).astype(np.intp) + first
    beyond = getattr(engine.parts.reg.kernels, "beyond_row", lambda state: ())
    checkpoints = []
    for memory in memories:
        memory.reserve(rows.columns + first)
        slots: Any = slice(max(memory.width, rows.columns + first))
        if own is not None:
            slots = np.append(own, np.append(0, beyond(memory.state("reg", memory.width))))
            slots = slots.astype(np.intp)
        checkpoints.append(Checkpoint(memory, slots))
        journal.append(checkpoints[-1].restore)
    return checkpoints


def run_side_by_side(
    engine: Engine, turns: Sequence[tuple[Memory, Job, int]], stop: int, journal: Journal
) -> list[int]:
    """Take several memories from their starts towards `stop`, on the cores that there are.

    Gives where each got to, which is left to `run` to see to.
    """
    starts = [start for _, _, start in turns]
    if not (turns and engine.is_native and has_spare_cores()):
        return starts
    matrix = turns[0][1].matrix
    if sum(stop - start for start in starts) * matrix.values.size < _MANY_ENTRIES * matrix.rows:
        return starts
    for memory, job, _ in turns:
        memory.reserve(job.matrix.columns + engine.parts.intercept)
    mark = len(journal)
    jobs = [partial(engine.run, memory, job, start, stop) for memory, job, start in turns]
    ends = side_by_side(jobs, journal)
    journal.commit(mark)
    return [end for end, _ in ends]


def _run_extreme_row(engine: Engine, memory: Memory, job: Job, i: int, journal: Journal) -> Status:
    """Try the update and take it back if it overflows, so that no part needs guards of its own."""
    if not np.isfinite(job.matrix.row(i)[1]).all():
        return Status.NOT_FINITE
    mark = len(journal)
    (before,) = protect(engine, [memory], job.matrix.take(slice(i, i + 1)), journal)
    status = engine.run(memory, job, i, i + 1, Mode.BOLD)[1]
    if status or not before.still_finite():
        journal.mend(mark)
        return status or Status.NOT_FINITE
    journal.commit(mark)
    return Status.DONE
