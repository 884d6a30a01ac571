import gc
import json
import os
import types

import pytest
import typeguard
from hypothesis import HealthCheck, settings
from typeguard import _transformer


def check_inherits(value, protocol, arguments, memo):
    if protocol not in type(value).__mro__:
        raise typeguard.TypeCheckError(f"is not a {protocol.__name__}")


def find_checker(kind, arguments, extras):
    """Parts inherit from their protocols, so their signatures need no comparing on every call."""
    ours = getattr(kind, "_is_protocol", False) and kind.__module__.startswith("omdkit.")
    return check_inherits if ours else None


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the slow cases too")
    parser.addoption("--typed", action="store_true", help="check omdkit's annotations as it runs")


def pytest_configure(config):
    if config.getoption("--typed"):
        # numba cannot compile a function that typeguard has rewritten.
        _transformer.ignore_decorators += ("omdkit.protocols.state.kernel", "omdkit.plugin.kernel")
        _transformer.ignore_decorators += ("kernel",)
        typeguard.checker_lookup_functions.insert(0, find_checker)
        typeguard.install_import_hook("omdkit")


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


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    """Runs the command in this process, in an empty folder."""
    from omdkit.cli import main  # once typeguard's hook is in place

    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        with pytest.raises(SystemExit) as exit:
            main([str(argument) for argument in arguments])
        out, err = capfd.readouterr()
        assert exit.value.code == code, err
        parsed = json.loads(out) if "--json" in arguments and out else None
        return types.SimpleNamespace(out=out, err=err, json=parsed)

    return run


def pytest_collection_modifyitems(config, items):
    def is_left_out(item):
        if config.getoption("--typed") and "unchecked_types" in item.fixturenames:
            return True  # it would only be the same run again
        return item.get_closest_marker("full") and not config.getoption("--full")

    config.hook.pytest_deselected(items=list(filter(is_left_out, items)))
    items[:] = [item for item in items if not is_left_out(item)]
