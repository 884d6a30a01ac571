"""Builds with setuptools, and compiles the built-in parts into any build that is not editable."""

import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import build_meta
from setuptools.build_meta import *  # noqa: F403  (a backend's hooks)
from setuptools.command.build_py import build_py

_TO_COMPILE = ["attrs>=24.1", "msgspec>=0.19", "numba>=0.68,<0.69", "numpy>=2.0", "pluggy>=1.5"]


def get_requires_for_build_wheel(config_settings: dict[str, str] | None = None) -> list[str]:
    return [*build_meta.get_requires_for_build_wheel(config_settings), *_TO_COMPILE]


class BuildWithMachineCode(build_py):
    def run(self) -> None:
        if self.editable_mode:
            return super().run()
        shutil.rmtree(Path(self.build_lib, "omdkit"), ignore_errors=True)  # an earlier build's
        super().run()
        command = [sys.executable, "-B", "-m", "omdkit.spec.precompile"]
        if subprocess.run(command, cwd=self.build_lib, check=False).returncode:
            self.warn("omdkit could not compile its parts, so it will do that on first use")
        return None
