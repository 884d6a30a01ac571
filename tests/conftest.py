import gc
import os

import pytest
import typeguard
from hypothesis import HealthCheck, settings
from typeguard import _transformer

# numba cannot compile a function that typeguard has rewritten.
_transformer.ignore_decorators += ("omdkit.state.kernel", "omdkit.plugin.kernel", "kernel")
typeguard.install_import_hook("omdkit")


def check_inherits(value, protocol, arguments, memo):
    if protocol not in type(value).__mro__:
        raise typeguard.TypeCheckError(f"is not a {protocol.__name__}")


def find_checker(kind, arguments, extras):
    """Parts inherit from their protocols, so their signatures need no comparing on every call."""
    ours = getattr(kind, "_is_protocol", False) and kind.__module__.startswith("omdkit.")
    return check_inherits if ours else None


typeguard.checker_lookup_functions.insert(0, find_checker)

gc.set_threshold(50_000)  # compiling makes many objects that live on
os.environ["MPLBACKEND"] = "agg"
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def unchecked_types():
    """For sweeps that repeat the same calls thousands of times, which other tests check."""
    with typeguard.suppress_type_checks():
        yield
