"""Streams, compositions and commands that many tests share."""

import itertools
import json
import os
import subprocess
import sys

import numpy as np
import pytest

import omdkit
from omdkit.data.inputs import as_input
from omdkit.errors import RowError
from omdkit.models.model import driver_of, linear_of
from omdkit.spec.building import variants
from omdkit.spec.registry import registry

LOGISTIC = {"name": "gradient", "loss": "logistic"}


def builtins(kind):
    return [entry for entry in registry().of_kind(kind) if entry.package == "omdkit"]


def every(kind):
    """Each built-in part at its defaults, with each flag flipped, and at its examples."""
    classes = [entry.target for entry in builtins(kind)]
    return [p for cls in classes for p in [*variants(cls), *(cls(**e) for e in cls.examples)]]


def every_rule():
    takes_loss = [type(rule) for rule in every("rule") if rule.name in ("gradient", "newton")]
    fixed = [rule for rule in every("rule") if type(rule) not in takes_loss]
    return fixed + [cls(loss) for cls in takes_loss for loss in every("loss")]


def grid(reg):
    """All compositions with this regularizer, whether they are defined or not."""
    strong = [type(p)(*[0.02] * len(p.__attrs_attrs__)) for p in every("penalty")]
    for rule, schedule, penalty in itertools.product(
        every_rule(), every("schedule"), [None, *strong]
    ):
        yield {"reg": reg, "rule": rule, "schedule": schedule, "penalty": penalty}


def forgets(reg):
    return bool(getattr(reg, "forget", None) or getattr(reg, "walk", None))


def is_defined(reg, rule, schedule, penalty):
    """The conditions as the published maths words them, with no use of traits."""
    bounded = rule.loss.name not in ("squared", "log_wealth", "poisson")
    if (reg.name == "scale_invariant" or schedule.name == "adaptive") and not bounded:
        return False
    if rule.loss.name == "log_wealth" and reg.name != "entropy":
        return False
    if reg.name in ("hybrid", "robust") and schedule.name != "constant":
        return False
    moves = reg.name == "diagonal_kalman" or (forgets(reg) and reg.name != "robust")
    if moves and (schedule.name != "constant" or penalty):
        return False
    if rule.name == "newton":
        steps = reg.name in ("hybrid", "robust", "kalman", "diagonal_kalman") or (
            reg.name == "second_order" and not reg.lookahead and not reg.b
        )
        curved = rule.loss.name in ("squared", "logistic", "poisson")
        return steps and curved and schedule.name == "constant" and penalty is None
    return True


def compiles(reg, penalty, **_):
    """Whether the penalty has a closed form."""
    if penalty is None or reg.name in ("euclidean", "diagonal", "adagrad", "scale_invariant"):
        return True
    return penalty.name == "l1" and reg.name in ("pnorm", "scale_invariant_pnorm", "entropy")


def defined(reg):
    return [spec for spec in grid(reg) if is_defined(**spec)]


def covering_sample():
    """Defined compositions in which every part appears."""
    unseen = {*every_rule(), *every("schedule"), *(spec["penalty"] for spec in grid(None))}
    sample = []
    for reg in itertools.cycle(every("regularizer")):
        if len(sample) >= len(every("regularizer")) and not any(
            unseen & set(spec.values()) for other in every("regularizer") for spec in defined(other)
        ):
            return sample
        sample.append(
            max(
                (s for s in defined(reg) if compiles(**s)),
                key=lambda spec: len(unseen & set(spec.values())),
            )
        )
        unseen -= set(sample[-1].values())
    raise AssertionError


def name_of(spec):
    parts = [spec["reg"], spec["rule"], spec["rule"].loss, spec["schedule"], spec["penalty"]]
    return "-".join(part.name for part in parts if part)


def interpreted(model):
    """The model with its kernels run as plain Python, as with numba's JIT off."""
    linear_of(model, "has kernels").loop.engine.is_native = False
    return model


def stream(rows=200, columns=6, seed=0, density=0.7):
    rng = np.random.default_rng(seed)
    X = 0.4 * rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < density)
    return X, np.where(X @ rng.normal(size=columns) + 0.2 * rng.normal(size=rows) > 0, 1.0, -1.0)


def stream_for(spec, rows=20, seed=0):
    X, y = stream(rows, 4, seed)
    if spec["rule"].loss.name == "log_wealth":
        return 1 + 0.3 * X, y
    scale = np.random.default_rng(seed).random(rows)
    if spec["rule"].loss.name == "poisson":
        return X, np.round(scale * (2 + y))
    return X, y if spec["rule"].loss.task == "binary" else y * scale


def as_dicts(X, zeros=False):
    return [{f"f{j}": v for j, v in enumerate(x) if v or zeros} for x in X.tolist()]


def state_of(model):
    snapshot = driver_of(model).snapshot()
    return snapshot.header, {name: array.tobytes() for name, array in snapshot.arrays.items()}


def is_finite(model):
    return all(np.isfinite(array).all() for array in driver_of(model).snapshot().arrays.values())


def first_order(**options):
    return omdkit.compose("euclidean", LOGISTIC, "sqrt", **options)


def hybrid_ridge():
    rule = {"name": "newton", "loss": "squared"}
    return omdkit.compose("hybrid", rule, "constant", intercept=False)


def run_python(*arguments, env=None, check=True, **options):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env={**os.environ, **{key: str(value) for key, value in (env or {}).items()}},
        capture_output=True,
        text=True,
        **options,
    )
    assert not (check and done.returncode), done.stderr
    return done


def write_spec(path, **spec):
    path.write_text(json.dumps(spec))
    return path


def few_of(cases, is_quick):
    """Parameters for a sweep. Without --full only the quick ones run."""
    full = pytest.mark.full
    return [pytest.param(case, marks=() if is_quick(case) else full) for case in cases]


WITH_TREES = "forest", "live"


def presets(*quick, but=()):
    names = [entry.name for entry in builtins("preset") if entry.name not in but]
    return few_of(names, quick.__contains__) if quick else names


def features_of(x, *stages, **options):
    """The features that a new model finds in a row."""
    model = omdkit.compose("hybrid", "newton", features=list(stages), missing="absent", **options)
    encoder = driver_of(model).front.encoder
    (rows,) = as_input(x if hasattr(x, "columns") else [x], encoder.schema.reading).blocks
    if problem := rows.problems.get(0):
        raise RowError(0, problem.cause)
    slots, values, _ = next(encoder.each_row(rows, view := encoder.views[0]))
    names = view.names_from(0)
    return {names[j]: value for j, value in zip(slots, values.tolist(), strict=True)}
