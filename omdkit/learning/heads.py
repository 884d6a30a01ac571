"""A model's binary learners, one a class against the rest.

While more classes may come, one further learner takes every row as negative. It is exactly what
the learner of a class would be until that class's first row, so a new class starts as its copy.
The same serves a binary model until its second label shows which of the two is positive.
"""

import attrs

from omdkit import limits
from omdkit.composition import Composition
from omdkit.data.labels import Label, looks_positive, rank
from omdkit.engine.memory import Layout, Memory

REST = None


@attrs.frozen(eq=False)
class Heads:
    task: str
    classes: tuple[Label, ...]
    """Those seen or declared. Sorted, except that a binary model's positive comes last."""
    memories: dict[Label | None, Memory]
    """Each learner, under the class that it takes as positive."""

    @classmethod
    def blank(cls, composition: Composition, layout: Layout) -> "Heads":
        task, positive = composition.task, composition.positive
        classes = tuple(sorted(composition.classes or (), key=rank))
        if task == "binary" and (classes or positive is not None):
            positive = classes[-1] if positive is None else positive
            classes = (*(label for label in classes if label != positive), positive)
            return cls(task, classes, {positive: Memory(layout)})
        return cls(task, classes, {label: Memory(layout) for label in classes or [REST]})

    @property
    def first(self) -> Memory:
        return next(iter(self.memories.values()))

    @property
    def has_room(self) -> bool:
        if self.task == "binary":
            return len(self.classes) < 2
        more = self.task == "multiclass" and REST in self.memories
        return more and len(self.classes) < limits.CLASSES

    def with_class(self, label: Label) -> "Heads":
        if REST not in self.memories:
            return Heads(self.task, (label, *self.classes), self.memories)
        classes = tuple(sorted((*self.classes, label), key=rank))
        rest = self.memories[REST]
        if self.task == "binary" and len(classes) == 2:
            return Heads(self.task, classes, {classes[1]: self.memories.get(classes[1], rest)})
        return Heads(self.task, classes, {**self.memories, label: rest.copy()})

    @property
    def shown(self) -> list[Label | None]:
        """The learners whose scores users see."""
        if self.task == "multiclass":
            return list(self.classes)
        if len(self.memories) == 1:
            return list(self.memories)
        return [self.classes[0] if looks_positive(self.classes[0]) else REST]

    @property
    def pair(self) -> tuple[Label | None, Label | None]:
        """A binary model's negative and positive label. None is one that has not been seen."""
        positive = self.shown[0]
        return next((label for label in self.classes if label != positive), None), positive
