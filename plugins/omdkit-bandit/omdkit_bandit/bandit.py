"""The `Bandit`: choices out, rewards in."""

import io
import math
import os
import threading
from bisect import bisect
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import accumulate
from numbers import Integral, Real
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

import omdkit
from omdkit.errors import CompositionError, DataError, RowError, SpecError
from omdkit.plugin import file_errors, replacing, reporting_damage
from omdkit_bandit import exploring, storage
from omdkit_bandit.delays import Delays, Outcome
from omdkit_bandit.models import RewardModels, uniform
from omdkit_bandit.rows import Cells, Context, Name, cells_of, name_of, offers_of

Spec = str | os.PathLike[str] | Mapping[str, Any] | omdkit.Model


class Choice(dict[str, Any]):
    """What `Bandit.choose` gives. It is plain data, and `reward` also takes it back from JSON.

    With a `reward` added, it is a row of a log for `evaluate`.
    """

    __module__ = "omdkit_bandit"  # so that pickles hold its public name

    @property
    def action(self) -> Any:
        """The name of the one that was drawn."""
        return self["action"]

    @property
    def probability(self) -> float:
        """That with which the action was drawn."""
        return float(self["probability"])

    @property
    def probabilities(self) -> dict[Any, float]:
        """By name, for all that were on offer."""
        return dict(self["probabilities"])


class Bandit:
    """Chooses among actions, and learns from the rewards.

    Args:
        model: what estimates the rewards: a preset's name, a spec or its path, or a model's spec.
        rewards: the least and the greatest that there can be.
        seed: of its random draws.
    """

    __module__ = "omdkit_bandit"

    def __init__(
        self, model: Spec = "live", rewards: Sequence[float] = (0, 1), seed: int = 0
    ) -> None:
        ends = tuple(rewards) if isinstance(rewards, Sequence | np.ndarray) else ()
        are_numbers = len(ends) == 2 and all(isinstance(end, Real) for end in ends)
        if not (are_numbers and 0 < ends[1] - ends[0] < math.inf):
            raise SpecError(f"rewards is the least and the greatest reward, not {rewards!r}")
        if not isinstance(seed, Integral):
            raise SpecError(f"seed is a whole number, not {seed!r}")
        self.rewards: tuple[float, float] = float(ends[0]), float(ends[1])
        self.seed: int = int(seed)
        self._models: RewardModels = RewardModels(_blank(model))
        self._delays: Delays = Delays({})
        self._draws: int = 0
        self._lock: threading.Lock = threading.Lock()

    @property
    def rounds(self) -> int:
        """How many rewards it has taken."""
        return self._models.rounds + self.held

    @property
    def held(self) -> int:
        """How many of those wait to be learned, since they came sooner than worse ones do."""
        return len(self._delays.held)

    @property
    def _now(self) -> int:
        return self._draws + self.rounds

    @property
    def spec(self) -> dict[str, Any]:
        """That of its models."""
        return self._models.shared.spec

    def estimates(self, x: Mapping[Any, Any], actions: Any) -> dict[Any, float]:
        """The reward that it expects of each action, by name."""
        cells, offers = cells_of(x, "the context"), offers_of(actions)
        low, high = self.rewards
        with self._lock:
            means = self._estimates(cells, offers)
        return {name: low + (high - low) * mean for name, mean in zip(offers, means, strict=True)}

    def _estimates(self, x: Cells, offers: Mapping[Name, Cells]) -> list[float]:
        context = Context(x)
        try:
            return [self._models.estimate(context, str(name), offers[name]) for name in offers]
        except RowError as error:
            raise DataError(error.cause) from None

    def choose(self, x: Mapping[Any, Any], actions: Any, key: str | None = None) -> Choice:
        """Draw one of the actions, which are names or `{name: features}`.

        With a `key`, such as a request's id, the draw follows from that and the seed, and the
        bandit does not change.
        """
        cells, offers = cells_of(x, "the context"), offers_of(actions)
        with self._lock:
            hopes = exploring.hopes(self._models, map(str, offers), self._estimates(cells, offers))
            chances = exploring.probabilities(hopes)
            self._draws += key is None
            draw = uniform(f"{self.seed} {self._draws}" if key is None else f"{self.seed}:{key}")
            now = self._now
        k, names = bisect(list(accumulate(chances[:-1])), draw), list(offers)
        has_features = any(offers.values())
        return Choice(
            x=cells,
            actions=offers if has_features else names,
            action=names[k],
            probability=chances[k],
            probabilities=dict(zip(names, chances, strict=True)),
            chosen_at=now,
        )

    def reward(self, choice: Mapping[str, Any], reward: float) -> None:
        """Learn what a choice earned. Rewards may come at any later time, and in any order."""
        share = self.share_of(reward)
        if not (isinstance(choice, Mapping) and choice.keys() >= {"x", "actions", "action"}):
            raise DataError(f"reward takes a choice from `choose`, not {choice!r:.60}")
        x, action = cells_of(choice["x"], "the context"), str(name_of(choice["action"]))
        offers = {str(name): features for name, features in offers_of(choice["actions"]).items()}
        if action not in offers:
            raise DataError(f"the action {action!r} is not among those that were on offer")
        outcome = Outcome(
            x, {name: {} for name in offers} | {action: offers[action]}, action, share
        )
        with self._lock:
            self._take(outcome, choice.get("chosen_at"))

    def _take(self, outcome: Outcome, chosen_at: Any) -> None:
        delays, now = self._delays, self._now
        # A choice that was built by hand has no time, and one from before a rollback a later one.
        is_timed = isinstance(chosen_at, int) and 0 <= chosen_at <= now
        if is_timed and (delays.held or now - chosen_at < delays.wait()):
            # A bad row is refused now, and not when its turn comes.
            self._estimates(outcome.x, {outcome.action: outcome.offers[outcome.action]})
            delays.hold(outcome, chosen_at)
        else:
            self._learn(outcome)
        if is_timed:
            delays.note(now - chosen_at, outcome.share)
        for due in delays.release(now):
            with suppress(DataError):  # which is not the fault of the reward that released it
                self._learn(due)

    def _learn(self, outcome: Outcome) -> None:
        try:
            self._models.learn(Context(outcome.x), outcome.offers, outcome.action, outcome.share)
        except RowError as error:
            raise DataError(error.cause) from None

    def share_of(self, reward: Any) -> float:
        """Where a reward lies in the range, from 0 to 1. One outside it is refused."""
        low, high = self.rewards
        if not (isinstance(reward, Real | np.bool_) and low <= float(reward) <= high):
            raise DataError(f"a reward is a number from {low:g} to {high:g}, not {reward!r:.60}")
        return (float(reward) - low) / (high - low)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it for `load`. If that fails, an older file there stays whole."""
        with replacing(path) as file:
            self._write(file)

    def _write(self, file: BinaryIO) -> None:
        with self._lock:
            header = {"rewards": self.rewards, "seed": self.seed, "draws": self._draws}
            storage.write(file, header | {"delays": self._delays.state()}, self._models)

    def __getstate__(self) -> bytes:
        self._write(file := io.BytesIO())
        return file.getvalue()

    def __setstate__(self, content: bytes) -> None:
        header, models = storage.read(io.BytesIO(content))
        Bandit.__init__(self, models.shared, header["rewards"], header["seed"])
        self._models, self._draws = models, int(header["draws"])
        self._delays = Delays(header["delays"])


def load(path: str | os.PathLike[str]) -> Bandit:
    """The bandit that was saved there. No code in the file is ever run."""
    with file_errors("read", path):
        content = Path(path).read_bytes()
    with reporting_damage(path, "a bandit"):
        (bandit := Bandit.__new__(Bandit)).__setstate__(content)
    return bandit


def _blank(model: Spec) -> omdkit.Model:
    if isinstance(model, str) and not (Path(model).suffix or Path(model).exists()):
        model = {"preset": model}
    source = model.spec if isinstance(model, omdkit.Model) else model
    try:
        spec = omdkit.from_spec(source, defaults={"missing": "absent", "task": "regression"}).spec
    except CompositionError:  # its loss is for classes
        spec = omdkit.from_spec(source, defaults={"missing": "absent"}).spec
    if spec["task"] == "multiclass":
        raise SpecError("a bandit's model estimates one reward, so its task cannot be multiclass")
    labels = {"classes": [0, 1], "positive": 1} if spec["task"] == "binary" else {}
    return omdkit.from_spec(spec | labels)
