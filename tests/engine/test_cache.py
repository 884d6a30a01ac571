"""Compiled code on disk, seen from new processes."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from support import every, first_order, run_python, stream

import omdkit
from omdkit.engine.native import cache, loader
from omdkit.engine.native.fingerprint import Fingerprint
from omdkit.engine.native.units import shape_of
from omdkit.engine.plan import run_plan
from omdkit.plugin import kernel
from omdkit.readers.cell_scanner import _scan_cells
from omdkit.readers.svmlight import scan_lines

pytestmark = pytest.mark.full

KINDS = "regularizer", "rule", "schedule", "loss", "penalty"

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


@pytest.fixture
def with_the_plan(tmp_path):
    """A cache that has only the plan's code, which takes the longest to compile."""
    assert run_plan.is_native
    (folder := tmp_path / "omdkit").mkdir()
    shutil.copy(cache.cache_folder() / loader._name_in_cache(run_plan.unit), folder)
    return tmp_path


def run(cache, factor=1.0, helper=1.0, strength=1.0, **options):
    # With -c the part has no source file, as in a notebook.
    script = SCRIPT.format(factor=factor, helper=helper, strength=strength)
    done = run_python(
        "-c", script, env={"NUMBA_CACHE_DIR": cache, **options.pop("env", {})}, **options
    )
    return float(done.stdout), "Compiling" in done.stderr


@pytest.mark.full
def test_a_second_process_compiles_nothing_and_edits_take_effect(with_the_plan):
    tmp_path = with_the_plan
    assert run(tmp_path) == (1.0, True)
    assert run(tmp_path) == (1.0, False)
    assert run(tmp_path, strength=8.0) == (0.125, False)
    assert run(tmp_path, helper=2.0) == (0.5, True)
    assert run(tmp_path, factor=4.0) == (0.25, True)


@pytest.mark.full
def test_a_damaged_cache_is_compiled_again(with_the_plan):
    run(with_the_plan)
    (file,) = with_the_plan.glob("omdkit/Mine-*")
    file.write_bytes(file.read_bytes()[:-40])
    assert run(with_the_plan) == (1.0, True)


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


READS = {
    "an IntEnum": "class Size(enum.IntEnum):\n    BIG = {}\nread = kernel(lambda: Size.BIG.value)",
    "an array in a tuple": (
        "TABLES = (np.arange(2000) * 0 + 1, 2)\nTABLES[0][999] = {}\n"
        "read = kernel(lambda: TABLES[0][999])"
    ),
    "numba.vectorize": (
        "times = numba.vectorize(['f8(f8)'])(lambda x: {} * x)\nread = kernel(lambda: times(1.0))"
    ),
    "numba.njit": "inner = numba.njit(lambda: {})\nread = kernel(lambda: inner())",
    "an overload": (
        "def stub(): pass\nnumba.extending.overload(stub)(lambda: lambda: {})\n"
        "read = kernel(lambda: stub())"
    ),
}
READER = """
import enum, numba, numba.extending, numpy as np
from omdkit.engine.native.loader import Routine
from omdkit.engine.records import Record
from omdkit.plugin import kernel
class Given(Record):
    n: int
for source in {sources!r}:
    exec(source, names := dict(globals()))
    exec("@kernel\\ndef entry(given: Given) -> int: return int(read())", names)
    print(Routine(names["entry"])(Given()))
"""


def test_an_edit_to_anything_that_a_kernel_reads_takes_effect(tmp_path):
    for value in (3, 4):
        script = READER.format(sources=[source.format(value) for source in READS.values()])
        found = run_python("-c", script, env={"NUMBA_CACHE_DIR": tmp_path}).stdout.split()
        assert dict(zip(READS, found, strict=True)) == dict.fromkeys(READS, str(value))
    # The key covers three of them, and the other two are never stored.
    assert len(list(tmp_path.glob("omdkit/entry-*"))) == 2 * 3


def test_every_built_in_kernel_is_covered_by_the_key():
    for part in (part for kind in KINDS for part in every(kind)):
        assert Fingerprint(shape_of(getattr(part, "kernels", part)).kernels).is_whole, part
    assert Fingerprint(
        [routine.function for routine in (run_plan, scan_lines, _scan_cells)]
    ).is_whole


def test_code_is_not_stored_once_a_constant_has_changed_in_the_process():
    exec("read = kernel(lambda: LIMIT)", names := {"kernel": kernel, "LIMIT": 1})
    assert Fingerprint([names["read"]]).is_whole
    names["LIMIT"] = 2
    assert not Fingerprint([names["read"]]).is_whole


def test_the_key_has_numbas_settings_however_they_are_made(tmp_path, monkeypatch):
    import numba

    monkeypatch.chdir(tmp_path)
    usual = cache.toolchain()
    script = "from omdkit.engine.native.cache import toolchain; print(toolchain())"
    assert run_python("-c", script).stdout.strip() == usual  # where numba is not imported
    with monkeypatch.context() as patch:
        patch.setattr(numba.config, "BOUNDSCHECK", 1)
        assert cache.toolchain() != usual
    Path(".numba_config.yaml").write_text("boundscheck: 1")
    assert run_python("-c", script).stdout.strip() != usual


def test_the_key_has_the_sources_of_the_native_package(tmp_path):
    package = shutil.copytree(Path(omdkit.__file__).parent, tmp_path / "omdkit")
    script = "from omdkit.engine.native.cache import toolchain; print(toolchain())"
    before = run_python("-c", script, cwd=tmp_path).stdout
    with (package / "engine/native/views.py").open("a") as file:
        file.write("# edited\n")
    assert run_python("-c", script, cwd=tmp_path).stdout != before


@pytest.mark.parametrize("fault", ["raises", "gives a wrong result", "cannot import numba"])
def test_without_machine_code_there_is_one_warning_and_the_same_model(monkeypatch, tmp_path, fault):
    (X, y), model = stream(), first_order()
    wanted = first_order().learn(X, y)
    model.learn(X[:50], y[:50])
    model.save(tmp_path / "m.omd")
    (tmp_path / "d.csv").write_text("a,y\n1.5,1\n")
    monkeypatch.setattr(loader, "_works", None)
    monkeypatch.setattr(loader, "_loaded", {})
    if fault == "cannot import numba":
        monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
        monkeypatch.delattr(omdkit.engine.native, "jit", raising=False)
        monkeypatch.setitem(sys.modules, "omdkit.engine.native.jit", None)
    else:
        wrong = lambda given: 1 // (fault != "raises")  # noqa: E731
        monkeypatch.setattr(loader, "_HOLDING_THE_GIL", lambda address: wrong)
    with pytest.warns(RuntimeWarning, match="cannot run machine code.*reference") as caught:  # noqa: PT031
        model = omdkit.load(tmp_path / "m.omd")
        scores = [model.learn_one(X[50], y[50]), *model.learn(X[51:], y[51:])]
        assert next(omdkit.read(tmp_path / "d.csv")).X["a"].to_pylist() == [1.5]
    assert (len(caught), model.engine) == (1, "reference")
    np.testing.assert_allclose(scores, wanted[50:], rtol=1e-9)
