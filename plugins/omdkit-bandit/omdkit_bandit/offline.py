"""Learning a policy from a log, and what it and its simple rivals would have earned."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import pyarrow as pa

from omdkit.errors import DataError, RowError
from omdkit_bandit.bandit import Bandit
from omdkit_bandit.estimators import Interval, Sums
from omdkit_bandit.rows import MOST_ACTIONS, Name, name_of, offers_of

LEAST_EFFECTIVE_ROWS, MOST_UNLOGGED, MOST_FIXED = 30, 0.2, 100
_LEAST_PROBABILITY = 1e-100
"""Below it, a weight's square overflows."""
_MOST_BAD = 0.1
_KEYS = "action", "probability", "reward"
_CHOICE_KEYS = ("actions", "probabilities", "chosen_at")
LogRow = Mapping[str, Any]


class Estimate(NamedTuple):
    policy: str
    rows: int
    """For a fixed action, those in which it was on offer."""
    effective_rows: float
    self_normalised: Interval
    doubly_robust: Interval
    verdict: str
    """Beside the logging policy: better, worse, or why the log cannot tell."""


def evaluate(
    log: Iterable[LogRow],
    bandit: Bandit | None = None,
    on_bad: Callable[[RowError], object] | None = None,
) -> list[Estimate]:
    """Teach the bandit a log, and estimate the mean reward of each policy, with 95% intervals.

    A row has `action`, `probability`, `reward` and perhaps `actions`. Its context is `x`, or else
    its other keys. The log is in the order of time, and is read twice.
    The policies are the logging one, the learned one, and always each of the commonest actions.
    A bad row raises a `RowError` before anything is learned, or is given to `on_bad`.
    """
    if hasattr(log, "columns"):  # a frame
        log = pa.table(log).to_pylist()
    bandit, log = bandit or Bandit(), list(log) if iter(log) is log else log
    counts, bad = _count_actions(log, bandit, on_bad)
    fixed = {name: Sums() for name, _ in counts.most_common(MOST_FIXED)}
    logging, learned, everything = Sums(), Sums(), list(counts)
    for k, row in enumerate(log):
        if k in bad:
            continue
        choice = {"x": context_of(row), "actions": row.get("actions") or everything}
        try:
            means = _shares(bandit, choice)
            bandit.reward(choice | {"action": row["action"]}, row["reward"])
        except DataError as error:
            _report(k, error, on_bad)
            continue
        action, logged = str(name_of(row["action"])), float(row["probability"])
        seen = logged, bandit.share_of(row["reward"]), means[action]
        logging.add(1.0, 1.0, seen[1], 0.0, 0.0)
        most = max(means.values())
        best = [name for name, mean in means.items() if mean == most]
        learned.add((action in best) / len(best), *seen, most)
        for name in fixed.keys() & means.keys():
            fixed[name].add(float(name == action), *seen, means[name])
    if not logging.weight.count:
        raise DataError("the log has no rows to learn")

    # An action that came once or twice is no policy.
    rivals = {f"always {name}": sums for name, sums in fixed.items() if sums.weight.count > 2}
    found = [
        _estimate(name, sums, bandit) for name, sums in ({"learned": learned} | rivals).items()
    ]
    return [_estimate("logging", logging, bandit)._replace(verdict=""), *found]


def context_of(row: LogRow, others: Collection[str] = _KEYS) -> LogRow:
    if isinstance(x := row.get("x"), Mapping):
        return x
    return {key: cell for key, cell in row.items() if key not in (*others, *_CHOICE_KEYS)}


def _shares(bandit: Bandit, choice: LogRow) -> dict[str, float]:
    (low, high), means = bandit.rewards, bandit.estimates(choice["x"], choice["actions"])
    return {str(name): (mean - low) / (high - low) for name, mean in means.items()}


def _count_actions(
    log: Iterable[LogRow], bandit: Bandit, on_bad: Callable[[RowError], object] | None
) -> tuple[Counter[str], set[int]]:
    """How often each was taken, and the rows that are bad."""
    counts, bad, order = Counter[str](), set[int](), _Order()
    are_implied, cause = False, ""
    for k, row in enumerate(log):
        try:
            action = str(_checked_action(row, bandit))
        except DataError as error:
            bad.add(k)
            cause = str(error)
            _report(k, error, on_bad)
            continue
        counts[action] += 1
        order.add(action, float(row["probability"]), float(row["reward"]))
        are_implied |= row.get("actions") is None
        if len(counts) > MOST_ACTIONS:
            if are_implied:
                raise DataError(
                    f"the log has over {MOST_ACTIONS:,} actions, so each row needs its `actions`"
                )
            counts = Counter(dict(counts.most_common(MOST_ACTIONS // 2)))
    if len(bad) > max(_MOST_BAD * (order.rows + len(bad)), 10):
        raise DataError(f"leaving out {len(bad):,} bad rows would bias the estimates: {cause}")
    if column := order.sorted_by(len(counts)):
        raise DataError(
            f"the log is sorted by its {column}, which misleads a learner; sort it by time"
        )
    return counts, bad


class _Order:
    """Watches for an order that choosing could not have given."""

    def __init__(self) -> None:
        self.rows = self._runs = self._rises = self._falls = 0
        self._log_chance, self._first_rewards = 0.0, 0
        self._last: tuple[str, float] | None = None

    def add(self, action: str, probability: float, reward: float) -> None:
        last_action, last_reward = self._last or (None, reward)
        self._runs += action != last_action
        self._log_chance += math.log(probability) if action == last_action else 0.0
        self._rises += reward > last_reward
        self._falls += reward < last_reward
        self._first_rewards += not (self._rises or self._falls)
        self.rows, self._last = self.rows + 1, (action, reward)

    def sorted_by(self, actions: int) -> str | None:
        if self._runs == actions and self._log_chance < -30:
            return "action"
        is_one_way = bool(self._rises) != bool(self._falls)
        is_long = min(self._first_rewards, self.rows - self._first_rewards) >= 20
        return "reward" if is_one_way and (is_long or self._rises + self._falls >= 20) else None


def _checked_action(row: Any, bandit: Bandit) -> Name:
    if not isinstance(row, Mapping):
        raise DataError(f"a row of a log is a dict, not {row!r:.60}")
    for key in "action", "probability", "reward":
        if row.get(key) is None:
            hint = "; write 0 where there was none" if key == "reward" else ""
            raise DataError(f"it has no {key}{hint}")
    probability, action = row["probability"], name_of(row["action"])
    if not (isinstance(probability, Real) and _LEAST_PROBABILITY < float(probability) <= 1):
        raise DataError(f"a probability is a number above 0 and at most 1, not {probability!r:.60}")
    bandit.share_of(row["reward"])
    if row.get("actions") is not None and str(action) not in map(str, offers_of(row["actions"])):
        raise DataError(f"the action {action!r} is not among those that were on offer")
    return action


def _report(row: int, error: DataError, on_bad: Callable[[RowError], object] | None) -> None:
    if on_bad is None:
        raise RowError(row, str(error)) from None
    on_bad(RowError(row, str(error)))


def _estimate(policy: str, sums: Sums, bandit: Bandit) -> Estimate:
    low, high = bandit.rewards
    intervals = sums.self_normalised(), sums.doubly_robust()
    normalised, robust = (interval.scaled(low, high - low) for interval in intervals)
    return Estimate(
        policy, sums.weight.count, sums.effective_rows, normalised, robust, _verdict(sums)
    )


def _verdict(sums: Sums) -> str:
    if sums.effective_rows < LEAST_EFFECTIVE_ROWS:
        return "cannot tell: too few rows are like its choices"
    gain = sums.gain()
    if gain.low > 0 or gain.high < 0:
        return "better" if gain.low > 0 else "worse"
    if sums.unlogged > MOST_UNLOGGED:
        return f"cannot tell: the log lacks {sums.unlogged:.0%} of its choices"
    return "cannot tell: the difference is within chance"
