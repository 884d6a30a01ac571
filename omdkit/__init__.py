"""Online learning by generalized online mirror descent."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from omdkit.errors import OmdkitError, RowError
from omdkit.version import VERSION

if TYPE_CHECKING:
    from omdkit.certification import certify
    from omdkit.comparison import compare
    from omdkit.data.files.stream import read
    from omdkit.factory import compose, from_spec, load, preset
    from omdkit.game import MirrorDescent
    from omdkit.merging import merge
    from omdkit.model import Model
    from omdkit.registry import register

__version__ = VERSION
__all__ = [
    "MirrorDescent",
    "Model",
    "OmdkitError",
    "RowError",
    "certify",
    "compare",
    "compose",
    "from_spec",
    "load",
    "merge",
    "preset",
    "read",
    "register",
]

# Each is imported on first use, so that a command starts up with only what it needs.
_HOMES = {
    **dict.fromkeys(("compose", "from_spec", "load", "preset"), "factory"),
    "MirrorDescent": "game",
    "Model": "model",
    "certify": "certification",
    "compare": "comparison",
    "merge": "merging",
    "read": "data.files.stream",
    "register": "registry",
}
_MODULES = ("checks", "losses", "penalties", "plugin", "regularizers", "rules", "schedules")


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"omdkit.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'omdkit' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"omdkit.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
