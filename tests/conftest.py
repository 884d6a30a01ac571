import os

import typeguard
from hypothesis import HealthCheck, settings
from typeguard import _transformer

# numba cannot compile a function that typeguard has rewritten.
_transformer.ignore_decorators += ("omdkit.state.kernel", "omdkit.plugin.kernel", "kernel")
typeguard.install_import_hook("omdkit")

os.environ["MPLBACKEND"] = "agg"
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
