"""Online learning by generalized online mirror descent."""

from omdkit.certification import certify
from omdkit.comparison import compare
from omdkit.data.files.stream import read
from omdkit.errors import OmdkitError, RowError
from omdkit.factory import compose, from_spec, load, preset
from omdkit.game import MirrorDescent
from omdkit.merging import merge
from omdkit.model import Model
from omdkit.registry import register
from omdkit.version import VERSION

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
