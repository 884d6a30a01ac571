"""`omdkit warm`. It runs made-up rows through the public calls, so it misses none of their code."""

import multiprocessing
import os
import stat
import tempfile
import warnings
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import click
import numpy as np

from omdkit.cli.terminal import say, show_compiling
from omdkit.engine.native.cache import cache_folder, jit_is_on
from omdkit.engine.threads import core_count
from omdkit.errors import CompositionError, DataError, DataWarning, SpecError, file_errors
from omdkit.evaluation.progressive import evaluate
from omdkit.models.factory import as_blank_model, compose
from omdkit.protocols import limits
from omdkit.readers.source import Chunk
from omdkit.readers.stream import read
from omdkit.readers.svmlight import parse_chunk

_ROWS = 6000
"""Enough for each path that only a large batch takes."""


@click.command()
@click.argument("models", nargs=-1, metavar="[PRESET|SPEC]...")
@click.option("--preset", metavar="NAME", multiple=True, help="As an argument is. Repeatable.")
@click.option("--spec", metavar="FILE", multiple=True, help="As an argument is. Repeatable.")
@click.option(
    "--task",
    "tasks",
    multiple=True,
    type=click.Choice(["binary", "multiclass", "regression"]),
    help="Default: all that the model can do. Repeatable.",
)
def warm(
    models: Sequence[str], preset: Sequence[str], spec: Sequence[str], tasks: Sequence[str]
) -> None:
    """Compile models (default: auto) and the readers ahead, for an image or a server."""
    if not jit_is_on():
        raise SpecError("NUMBA_DISABLE_JIT is set, so there is nothing to compile")
    jobs = _models_by_task([*models, *preset, *spec] or ["auto"], tasks)
    folder, umask = cache_folder(), os.umask(0o022)
    try:
        with file_errors("write", str(folder)):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        with ProcessPoolExecutor(core_count(), multiprocessing.get_context("spawn")) as pool:
            started = [pool.submit(_warm_models, names, task) for task, names in jobs.items()]
            for job in [*started, pool.submit(_warm_readers)]:
                job.result()
    finally:
        os.umask(umask)
    _open_to_all(folder)
    print(f"The compiled code is in {folder}. NUMBA_CACHE_DIR={folder.parent} finds it for anyone.")


def _models_by_task(models: Sequence[str], tasks: Sequence[str]) -> dict[str, list[str]]:
    """Tasks share no loop, so each is a job for a process. Two classes and many do share theirs."""
    jobs: dict[str, list[str]] = {}
    for name in models:
        own = {as_blank_model(name, task).spec["task"] for task in tasks}
        if not tasks:
            own.add(as_blank_model(name).spec["task"])
            with suppress(CompositionError):
                own.add(as_blank_model(name, "regression").spec["task"])
        for task in own:
            jobs.setdefault(task, []).append(name)
    return jobs


def _warm_models(names: Sequence[str], task: str) -> None:
    X = 1 + np.random.default_rng(0).random((_ROWS, 3))
    dicts = [dict(zip("abc", x, strict=True)) for x in X.tolist()]
    with show_compiling(), warnings.catch_warnings(action="ignore", category=DataWarning):
        for name in names:
            for rows in (dicts, X):
                model = as_blank_model(name, task)
                y = np.resize(np.array(model.spec["classes"] or [0, 1], object), _ROWS)
                y[0] = y[0] if model.spec["positive"] is None else model.spec["positive"]
                count = _ROWS if model.engine == "compiled" else 0
                with suppress(DataError):  # stages, for one, take no array
                    evaluate(model, rows[:count], y[:count], on_bad="skip")
                    model.learn_one(rows[0], y[0])


def _warm_readers() -> None:
    texts = [f"this is text number {k} of many more of its kind" for k in range(_ROWS)]
    files = {
        "rows.csv": ["text,y", *(f'"{text}",{k % 2}' for k, text in enumerate(texts))],
        "rows.vw": [f"{k % 2} | {text}" for k, text in enumerate(texts)],
    }
    rule = {"name": "gradient", "loss": "logistic"}
    with show_compiling(), tempfile.TemporaryDirectory() as folder:
        for name, lines in files.items():
            (path := Path(folder, name)).write_text("\n".join([*lines, ""]))
            evaluate(compose("euclidean", rule, features="auto", max_names=100), read(path))
        for most in (limits.FEATURES - 1, 10**18):
            parse_chunk(Chunk(b"0 1:1\n", 1, 1), "", most)


def _open_to_all(folder: Path) -> None:
    with file_errors("write", str(folder)):
        for path in (folder, *folder.iterdir()):
            wanted = 0o555 if path.is_dir() else 0o444
            if (mode := path.stat().st_mode) & wanted != wanted:
                path.chmod(stat.S_IMODE(mode) | wanted)
    for parent in folder.resolve().parents:
        if not parent.stat().st_mode & stat.S_IXOTH:
            say(f"note: other users cannot enter {parent}, so choose another NUMBA_CACHE_DIR")
            break
