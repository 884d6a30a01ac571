"""Installed outside the checkout, the package runs with no compiler and nowhere to write."""

import json
import shutil
import subprocess

import pytest
from streams import ROOT
from support import run_python

pytestmark = pytest.mark.full

EVERYTHING = """
import sys, numpy as np, omdkit
from omdkit.cli import main
from omdkit.spec.precompile import units
from omdkit.engine.native.loader import load
assert omdkit.__file__.startswith(sys.argv[1])
assert all(map(load, units()))
X = np.random.default_rng(0).random((50, 3))
for task, y in ("binary", X[:, 0] > 0.5), ("multiclass", X.argmax(1)), ("regression", X[:, 0]):
    omdkit.evaluate(omdkit.preset("live", task=task), X, y, delay=3)
try:
    main(["train", sys.argv[2], "--preset", "live", "--json"])
finally:
    print("numba" in sys.modules, file=sys.stderr)
"""
PROBE = """
import sys, omdkit
from omdkit.engine.native.loader import can_run_machine_code
print(can_run_machine_code(), "numba" in sys.modules)
"""


def copy_of_the_checkout(folder):
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "omdkit", folder / "omdkit", ignore=ignore)
    for name in ("pyproject.toml", "README.md", "build_backend.py", "MANIFEST.in"):
        shutil.copy(ROOT / name, folder)
    return folder


def installed(origin, folder):
    """The options that run Python on it. A file stands where the cache would be."""
    run_python("-m", "pip", "install", "--no-deps", "--target", folder / "site", origin)
    (folder / "file").touch()
    env = {"PYTHONPATH": folder / "site", "NUMBA_CACHE_DIR": folder / "file/cache"}
    return {"cwd": folder, "env": env}


def test_an_install_never_imports_numba_unless_its_code_does_not_suit(tmp_path):
    """From a git URL to a wheel, and from that wheel, since each build takes minutes."""
    source, site = copy_of_the_checkout(tmp_path / "source"), tmp_path / "site"
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "source"]):
        subprocess.run([*git, *step], check=True, capture_output=True)
    run_python("-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, f"git+{source.as_uri()}")
    (origin,) = tmp_path.glob("*.whl")
    options = installed(origin, tmp_path)
    done = run_python("-c", EVERYTHING, site, ROOT / "docs/examples/breast_cancer.csv", **options)
    assert json.loads(done.stdout)["error_rate"] < 0.1
    assert done.stderr.splitlines()[-1] == "False"
    assert (site / "omdkit/py.typed").exists()
    assert "train" in run_python(site / "bin/omdkit", "--help", **options).stdout

    manifest = site / "omdkit/engine/native/code/manifest.json"
    usual = json.loads(manifest.read_text())
    for change in {"features": ["unheard-of"]}, {"host": ["vax", "vms"]}, {"sources": "edited"}:
        manifest.write_text(json.dumps(usual | change))
        assert run_python("-c", PROBE, **options).stdout.split() == ["True", "True"], change


def test_a_build_whose_compiling_fails_still_installs(tmp_path):
    source = copy_of_the_checkout(tmp_path / "source")
    (source / "omdkit/spec/precompile.py").write_text("raise SystemExit(1)")
    assert run_python("-c", PROBE, **installed(source, tmp_path)).stdout.split() == ["True", "True"]
