"""Takes the heads of one composition through the same rows, so that all learn a row or none."""

import attrs

from omdkit.engine.journal import Journal
from omdkit.engine.matrix import Job, Status
from omdkit.engine.memory import Memory
from omdkit.engine.runner import Engine, protect, run, run_side_by_side
from omdkit.models.classes import REST, Head
from omdkit.models.learner import Lesson


@attrs.frozen(eq=False)
class Turns:
    """Each head takes all of a stretch in its turn, which keeps its state in the cache."""

    engine: Engine
    lesson: Lesson
    jobs: dict[Head, Job]
    journal: Journal

    def learn(self, memories: dict[Head, Memory], start: int, stop: int) -> tuple[int, Status]:
        """Adds the heads that are born. After a refusal, the journal has the way back for all."""
        matrix = next(iter(self.jobs.values())).matrix
        protect(self.engine, memories.values(), matrix.take(slice(start, stop)), self.journal)
        heads, rest_at = self.lesson.classes.heads, start
        starts = {head: start for head in heads if head in memories}
        for head in [head for head in heads if head not in memories]:
            if (first := self.lesson.firsts[head]) < stop:  # type: ignore[index]
                if rest_at < first and (reach := self._run(memories, REST, rest_at, first))[1]:
                    return reach
                memories[head] = memories[REST].copy() if REST in heads else memories[REST]
                starts[head] = rest_at = first
        if REST in starts:
            starts[REST] = rest_at

        leader = next(iter(starts))  # which puts the rows in order, if they have to be
        if (reach := self._run(memories, leader, starts.pop(leader), stop))[1]:
            return reach
        turns = [(memories[head], self.jobs[head], first) for head, first in starts.items()]
        ends = run_side_by_side(self.engine, turns, stop, self.journal)
        for head, end in zip(starts, ends, strict=True):
            if end < stop and (reach := self._run(memories, head, end, stop))[1]:
                return reach
        return stop, Status.DONE

    def _run(
        self, memories: dict[Head, Memory], head: Head, start: int, stop: int
    ) -> tuple[int, Status]:
        job, matrix = self.jobs[head], self.jobs[head].matrix
        reach = run(self.engine, memories[head], job, start, stop, self.journal)
        for other in self.jobs.values() if job.matrix is not matrix else ():
            other.matrix = job.matrix
        return reach
