"""Runs rows through one memory or several, so that each row enters all of them or none."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from omdkit.engine.compiled import CompiledEngine
from omdkit.engine.matrix import Job, Mode, Status
from omdkit.engine.memory import Checkpoint, Memory
from omdkit.engine.reference import ReferenceEngine

Engine: TypeAlias = CompiledEngine | ReferenceEngine

# A fault in one of several memories replays at most this many rows in the others.
_LOCKSTEP_ROWS = 1024


def run(engine: Engine, memory: Memory, job: Job, start: int, stop: int) -> tuple[int, Status]:
    """Rows from `start`, up to `stop` or the first bad one. Gives where it ended, and why."""
    memory.reserve(job.matrix.columns + engine.parts.intercept)
    while True:
        start, status = engine.run(memory, job, start, stop)
        if status is Status.UNSORTED:
            job.matrix = job.matrix.canonical()
        elif status is not Status.EXTREME or (
            status := _run_extreme_row(engine, memory, job, start)
        ):
            return start, status
        else:
            start += 1


def _run_extreme_row(engine: Engine, memory: Memory, job: Job, i: int) -> Status:
    """Try the update and take it back if it overflows, so that no part needs guards of its own."""
    if not np.isfinite(job.matrix.row(i)[1]).all():
        return Status.NOT_FINITE
    before = Checkpoint(memory, job.matrix.slots(i, i + 1, engine.parts.intercept))
    status = engine.run(memory, job, i, i + 1, Mode.BOLD)[1]
    if status or not before.still_finite():
        before.restore()
        return status or Status.NOT_FINITE
    return Status.DONE


def run_together(
    engine: Engine, memories: Sequence[Memory], jobs: Sequence[Job], start: int, stop: int
) -> tuple[int, Status]:
    """As `run`, for the same rows with one job a memory."""
    if len(memories) == 1:
        return run(engine, memories[0], jobs[0], start, stop)
    matrix, intercept = jobs[0].matrix, engine.parts.intercept
    for memory in memories:
        memory.reserve(matrix.columns + intercept)
    status = Status.DONE
    while start < stop:
        end = min(start + _LOCKSTEP_ROWS, stop)
        slots = matrix.slots(start, end, intercept)
        taken: list[Checkpoint] = []
        reached = start
        try:
            for memory, job in zip(memories, jobs, strict=True):
                taken.append(Checkpoint(memory, slots))
                row, fault = run(engine, memory, job, start, end)
                if fault:
                    stop, status = row, fault
                    break
            else:
                reached = end
        finally:
            if reached != end:
                for checkpoint in taken:
                    checkpoint.restore()
        start = reached
    return stop, status
