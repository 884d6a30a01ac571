"""From the members' scores to one: a stack over the members, and experts over them and the stack.

The stack often beats every member, but one wild member can spoil it. The experts bound that.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from omdkit.data.arrivals import Arrivals
from omdkit.engine.journal import Journal
from omdkit.engine.losses import over_rows
from omdkit.engine.matrix import NO_ENTRIES, Job, Matrix
from omdkit.engine.memory import Memory
from omdkit.engine.runner import run
from omdkit.models import mixer_kernels as kernels
from omdkit.models.classes import REST, Head
from omdkit.models.learner import Lesson
from omdkit.models.single import choose_engine
from omdkit.protocols.parts import has_link
from omdkit.protocols.state import Array
from omdkit.protocols.traits import Trait
from omdkit.spec.mixture import Mixture
from omdkit.storage.state import check_array, export_memory, import_memory

_PIECE_SCORES = 2**16
"""So many keep the working arrays in the cache."""


@attrs.frozen(eq=False)
class MixerState:
    form: Array
    memories: Mapping[str, Memory]

    def copy(self) -> "MixerState":
        return MixerState(self.form.copy(), {k: own.copy() for k, own in self.memories.items()})


class Mixer:
    own_notes = 2
    """After the members' scores come the stack's, and the number of rounds so far."""

    def __init__(self, mixture: Mixture, size: int, engine: object) -> None:
        self._mixture, self._size, loss = mixture, size, mixture.loss
        layers = {"stack": mixture.stack, "experts": mixture.experts}
        self.engines = {k: choose_engine(own, engine) for k, own in layers.items() if own}
        self._widths = {"stack": self._size, "experts": self._size + bool(mixture.stack)}
        amounts = kernels.LINKED if has_link(loss) else kernels.AMOUNTS
        kind = amounts if mixture.task == "regression" else kernels.CLASSES
        self._setting = {
            "kind": kind if loss.default_label is None else kernels.REWARDS,
            "is_curved": int(Trait.CURVED in loss.provides),
            "is_log_loss": int(Trait.LOG_LOSS in loss.provides),
            "is_multiclass": int(mixture.task == "multiclass"),
            "members": self._size,
            "experts": self._widths["experts"],
        }

    @cached_property
    def framing(self) -> list[Any]:
        """The kernels that make the two compositions' rows."""
        loss, is_compiled = self._mixture.loss, self.engines["experts"].is_native
        return [
            partial(over_rows(own, loss, is_compiled, kernels.MixArguments), **self._setting)
            for own in (kernels.frame_rows, kernels.judge_rows)
        ]

    def blank(self) -> MixerState:
        memories = {k: Memory(own.layout, self._widths[k]) for k, own in self.engines.items()}
        return MixerState(np.zeros(kernels.BY_MEMBER + kernels.RECORDS * self._size), memories)

    def mix(
        self,
        state: MixerState,
        said: Array,
        heads: Sequence[Head],
        arrivals: Arrivals | None,
        lesson: Lesson | None = None,
    ) -> Array:
        """A line of scores for each head. With a lesson, the state learns each row in turn."""
        size, count, rows = said.shape
        scores, most = np.empty((count, rows)), max(_PIECE_SCORES // (size * count), 16)
        for start in range(0, rows, most):
            own, part = slice(start, start + most), lesson and lesson.part(start, start + most)
            late = arrivals and arrivals.take(own)
            scores[:, own] = self._mix_piece(state, said[..., own], heads, late, part)
        return scores

    def _mix_piece(
        self,
        state: MixerState,
        said: Array,
        heads: Sequence[Head],
        arrivals: Arrivals | None,
        lesson: Lesson | None,
    ) -> Array:
        size, count, rows = said.shape
        stack_lines, width = 2 * count if lesson and count > 1 else count, self._widths["experts"]
        offsets, labels, weights = np.zeros((3, rows, stack_lines))
        gaps = np.zeros((rows, stack_lines, size))
        values = np.zeros((rows, count + bool(lesson), width))
        padded = np.zeros((3, -(-rows * count * width // kernels.LANES) * kernels.LANES))
        arrays = {
            "form": state.form,
            "said": said,
            "weights": np.zeros(rows),
            "noise": np.empty(rows),
            "stack_values": gaps,
            "stack_offsets": offsets,
            "stack_labels": labels,
            "stack_weights": weights,
            "expert_values": values,
            **dict(zip(("tamed", "targets", "results"), padded, strict=True)),
            **(_truth(lesson) if lesson else {}),
        }
        given = {name: own.ravel() for name, own in arrays.items()}
        shape = {"heads": count, "stack_lines": stack_lines, "expert_lines": values.shape[1]}
        frame_rows, judge_rows = self.framing
        # Rows that wait together tend to err together, so a late label is worth less.
        waited = 1 + self._lateness(state, heads, arrivals, given["weights"])
        with np.errstate(all="ignore"):
            frame_rows(**given, **shape)
            if "stack" in self.engines:
                added = self._run("stack", state, gaps, labels, weights / waited[:, None], offsets)
                stacked = offsets[:, :count] + added[:, :count]
                if arrivals:
                    arrivals.exchange(size, heads, stacked.T)
                given["stacked"] = stacked.ravel()
            judge_rows(**given, **shape)
            weights = np.zeros(values.shape[:2])
            weights[:, count:] = (given["weights"] / np.sqrt(waited))[:, None]
        mixed = self._run("experts", state, values, np.ones(weights.shape), weights)[:, :count].T
        if not self._setting["is_log_loss"]:
            return mixed
        chances = np.minimum(mixed, 1 - 2**-53, order="C")
        scores: Array = np.log(chances / (1 - chances))
        return np.where(offsets[:, :count].T > 0, -scores, scores)

    def _lateness(
        self, state: MixerState, heads: Sequence[Head], arrivals: Arrivals | None, weights: Array
    ) -> Array:
        """How many labels were learned between each row's arrival and now."""
        if not arrivals:
            return np.zeros(1)
        now = state.form[kernels.ROUNDS] + np.cumsum(weights > 0) - (weights > 0)
        arrivals.exchange(self._size + 1, heads, then := np.tile(now, (len(heads), 1)))
        late: Array = np.maximum(now - then[-1], 0.0)
        return late

    def _run(
        self,
        layer: str,
        state: MixerState,
        values: Array,
        labels: Array = NO_ENTRIES,
        weights: Array = NO_ENTRIES,
        offsets: Array = NO_ENTRIES,
    ) -> Array:
        """A line that overflows is passed over."""
        scores = np.zeros(values.shape[:-1])
        matrix = Matrix(scores.size, values.shape[-1], values.ravel())
        job, at = Job(matrix, labels.ravel(), weights.ravel(), scores.ravel(), offsets.ravel()), 0
        while at < scores.size:
            engine, memory = self.engines[layer], state.memories[layer]
            at = run(engine, memory, job, at, scores.size, Journal())[0] + 1
        return scores

    def shares(self, state: MixerState, is_seated: NDArray[np.bool_]) -> Array:
        """Each member's weight in the stack and with the experts, taken together."""
        weights = {
            layer: self._run(layer, state, np.eye(self._widths[layer])) for layer in self.engines
        }
        shares = weights["experts"][: self._size]
        if "stack" in weights:
            shares = shares + weights["experts"][-1] * weights["stack"]
        # What is left is the weight of the mean, which also stands in for an absent member.
        spread = (1 - shares[is_seated].sum()) / is_seated.sum()
        return np.where(is_seated, shares + spread, 0.0)

    def export(self, state: MixerState) -> dict[str, NDArray[Any]]:
        arrays = {"form": state.form.copy()}
        for layer, memory in state.memories.items():
            arrays[f"{layer}/rounds"] = np.array([memory.rounds], np.int64)
            arrays |= {f"{layer}/{name}": own for name, own in export_memory(memory).items()}
        return arrays

    def restored(self, groups: Mapping[str, Any]) -> MixerState:
        check_array("form", form := groups["form"][""], self.blank().form.shape)
        if min(form[kernels.ROUNDS], *form[kernels.BY_MEMBER :]) < 0:
            raise ValueError("its members' errors are below 0")
        memories = {}
        for layer, engine in self.engines.items():
            if not 0 <= (rounds := int(groups[layer]["rounds"].item())) <= 2**53:
                raise ValueError(f"its {layer} cannot have {rounds} rounds")
            width = self._widths[layer] if rounds else 0
            memories[layer] = import_memory(engine, groups[layer], rounds, width)
        return MixerState(form.astype(np.float64), memories)


def _truth(lesson: Lesson) -> dict[str, Array]:
    """Of several classes, those count that have come. Otherwise the last head says all there is."""
    heads = lesson.classes.heads
    firsts = [np.inf if head is REST else lesson.firsts.get(head, 0) for head in heads]
    if lesson.classes.task != "multiclass":
        firsts = [*[np.inf] * (len(heads) - 1), 0]
    return {
        "labels": np.array([lesson.labels(head) for head in heads]),
        "weights": lesson.targets.weights,
        "firsts": np.array(firsts, np.float64),
    }
