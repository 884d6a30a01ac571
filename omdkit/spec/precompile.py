"""Compiles the built-in parts, the plan and the readers into the package. The build runs this."""

import multiprocessing
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import attrs

from omdkit.engine.assembly import Assembly
from omdkit.engine.engines import Engine
from omdkit.engine.interfaces import LossCalls, PenaltyCalls, StageCalls
from omdkit.engine.native import shipped
from omdkit.engine.native.cache import write_code
from omdkit.engine.native.fingerprint import survey
from omdkit.engine.native.loader import Routine
from omdkit.engine.native.units import Unit
from omdkit.engine.stage import stage_layout
from omdkit.engine.threads import core_count
from omdkit.protocols.learning_stage import LearningStage
from omdkit.spec import builtin


def _parts(classes: Any) -> list[Any]:
    """A class's examples cover each set of fields that it can have."""
    return [
        part for cls in classes for part in (cls(), *(cls(**example) for example in cls.examples))
    ]


def routines() -> Iterator[Unit]:
    package = Path(__file__).parents[1]
    for path in sorted(package.rglob("*.py")):
        if "\n@Routine\n" in path.read_text(encoding="utf-8"):
            name = ".".join(path.relative_to(package.parent).with_suffix("").parts)
            found = vars(import_module(name)).values()
            yield from (routine.unit for routine in found if isinstance(routine, Routine))


def _units_of_parts() -> Iterator[Unit]:
    by_owner = {
        "reg": _parts(builtin.omdkit_regularizers()),
        "rule": _parts(builtin.omdkit_rules()),
        "schedule": _parts(builtin.omdkit_schedules()),
    }
    # A part's code does not depend on its partners, so any will do.
    partners = Assembly(
        by_owner["reg"][0], by_owner["rule"][0], by_owner["schedule"][0], None, True
    )
    for owner, parts in by_owner.items():
        for part in parts:
            engine = Engine(attrs.evolve(partners, **{owner: part}), "compiled", is_native=True)
            yield Unit.of(engine.interfaces[owner], engine.layout.shape(owner))
    yield from (Unit.of(LossCalls(loss)) for loss in _parts(builtin.omdkit_losses()))
    yield from (Unit.of(PenaltyCalls(penalty)) for penalty in _parts(builtin.omdkit_penalties()))
    for stage in _parts(cls for cls in builtin.omdkit_stages() if LearningStage in cls.__mro__):
        yield Unit.of(StageCalls(stage), stage_layout(stage).shape("stage"))


@cache
def units() -> list[Unit]:
    """The largest come first, so that no core is left waiting for one at the end."""
    every = dict.fromkeys([*routines(), *_units_of_parts()])
    return sorted(every, key=lambda unit: -len(survey(*unit.kernels).helpers))


def _compile(place: int) -> None:
    from omdkit.engine.native import jit

    unit = units()[place]
    jit.load_runtime()
    code = jit.compile_unit(unit)
    if code.storable and not code.needs_numba:
        write_code(unit.name, code, shipped.FOLDER)


def for_each_unit(work: Callable[[int], None]) -> None:
    """In a process for each core. `work` is given a unit's place in `units()`."""
    with ProcessPoolExecutor(core_count(), multiprocessing.get_context("spawn")) as pool:
        list(pool.map(work, range(len(units()))))


def main() -> None:
    for name in [name for name in os.environ if name.startswith("NUMBA_")]:
        del os.environ[name]
    os.environ.update(NUMBA_CPU_NAME=shipped.baseline()[0], NUMBA_CPU_FEATURES="")
    for_each_unit(_compile)
    shipped.write_manifest()


if __name__ == "__main__":
    main()
