"""Installed outside the checkout, the command works."""

import json
import shutil
import subprocess

import pytest
from streams import ROOT
from support import run_python


@pytest.mark.full
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_install_trains(tmp_path, way):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(
        ROOT / "omdkit", source / "omdkit", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    if way == "wheel":
        run_python("-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, source)
        (origin,) = tmp_path.glob("*.whl")
    else:
        git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@localhost"]
        for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "source"]):
            subprocess.run([*git, *step], check=True, capture_output=True)
        origin = f"git+{source.as_uri()}"
    run_python("-m", "pip", "install", "--no-deps", "--target", site, origin)
    options = {"cwd": tmp_path, "env": {"PYTHONPATH": site}}
    assert run_python("-c", "import omdkit; print(omdkit.__file__)", **options).stdout.startswith(
        str(site)
    )
    done = run_python(
        site / "bin/omdkit", "train", ROOT / "docs/examples/breast_cancer.csv", "--json", **options
    )
    assert json.loads(done.stdout)["error_rate"] < 0.1
    assert (site / "omdkit/py.typed").exists()
