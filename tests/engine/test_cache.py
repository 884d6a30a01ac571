"""Compiled code on disk, seen from new processes."""

import shutil
from pathlib import Path

from support import run_python

import omdkit

SCRIPT = """
import logging, attrs, omdkit
from omdkit.plugin import DiagonalQuadratic, kernel
logging.basicConfig(level=logging.INFO)
FACTOR = {factor}

@kernel
def helper():
    return {helper} * FACTOR

@attrs.frozen
class Mine(DiagonalQuadratic):
    name = "mine"
    strength: float

    @kernel
    def curvature(self, state):
        return self.strength * helper()

model = omdkit.compose(Mine({strength}), "vaw", intercept=False, engine="compiled")
print(model.learn([[1.0], [1.0]], [1.0, 1.0])[1])
"""


def run(cache, factor=1.0, helper=1.0, strength=1.0, **options):
    # With -c the part has no source file, as in a notebook.
    script = SCRIPT.format(factor=factor, helper=helper, strength=strength)
    done = run_python(
        "-c", script, env={"NUMBA_CACHE_DIR": cache, **options.pop("env", {})}, **options
    )
    return float(done.stdout), "Compiling" in done.stderr


def test_a_second_process_compiles_nothing_and_edits_take_effect(tmp_path):
    assert run(tmp_path) == (1.0, True)
    assert run(tmp_path) == (1.0, False)
    assert run(tmp_path, strength=8.0) == (0.125, False)
    assert run(tmp_path, helper=2.0) == (0.5, True)
    assert run(tmp_path, factor=4.0) == (0.25, True)


def test_a_damaged_cache_is_compiled_again(tmp_path):
    run(tmp_path)
    for file in filter(Path.is_file, tmp_path.rglob("*")):
        file.write_bytes(file.read_bytes()[:-40])
    assert run(tmp_path) == (1.0, True)


def test_an_install_with_nowhere_to_write_works(tmp_path):
    # Files stand where folders would have to be, which stops even root.
    ignore = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(Path(omdkit.__file__).parent, tmp_path / "omdkit", ignore=ignore)
    for source in list(package.rglob("__init__.py")):
        (source.parent / "__pycache__").touch()
    (blocked := tmp_path / "file").touch()
    homes = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), blocked / "home")
    assert run(blocked / "cache", env=homes, cwd=tmp_path) == (1.0, True)


def test_numbas_jit_can_be_turned_off(tmp_path):
    assert run(tmp_path, env={"NUMBA_DISABLE_JIT": 1}) == (1.0, False)
