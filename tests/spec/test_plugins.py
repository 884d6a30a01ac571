"""Installed plugins, broken ones, and parts from scripts."""

import ast
import json
import textwrap

import attrs
import numpy as np
import pytest
from streams import ROOT
from support import run_python, stream

import omdkit
from omdkit.errors import CompositionError, PluginError
from omdkit.plugin import DiagonalQuadratic, Regularizer, kernel
from omdkit.spec.registry import check_signatures, registry

PART = """
import attrs
from omdkit import plugin

@attrs.frozen
class Twin(plugin.DiagonalQuadratic):
    name = "{name}"
    def curvature(self, state):
        return {curvature}

@plugin.hookimpl
def omdkit_regularizers():
    return [Twin]
"""
BROKEN = {
    "crashes": ("raise RuntimeError('boom')", "RuntimeError: boom"),
    "exits": ("raise SystemExit(3)", "SystemExit"),
    "too_new": ("OMDKIT_API = 99\n" + PART.format(name="a", curvature=1), "needs plugin API 99"),
    "mistyped": (
        PART.format(name="b", curvature=1).replace("omdkit_regularizers", "omdkit_rules"),
        "not a rule",
    ),
    "misspelled": (
        PART.format(name="c", curvature=1).replace("regularizers", "regularisers"),
        "unknown hook",
    ),
    "incomplete": (
        PART.format(name="d", curvature=1).replace("def curvature", "def curve"),
        "lacks curvature",
    ),
    "bad_signature": (
        PART.format(name="e", curvature=1).replace(
            "(self, state):", "(self, state):\n        return 1\n    def mirror(self):"
        ),
        "mirror",
    ),
}


def install(folder, module, source):
    (folder / f"{module}.py").write_text(textwrap.dedent(source))
    (info := folder / f"{module}-1.0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[omdkit]\n{module} = {module}\n")


def test_broken_plugins_are_named_and_the_rest_work(tmp_path):
    for module, (source, _) in BROKEN.items():
        install(tmp_path, module, source)
    install(tmp_path, "sound", PART.format(name="sound", curvature=1))
    done = run_python("-m", "omdkit", "list", "--json", env={"PYTHONPATH": tmp_path})
    listed = json.loads(done.stdout)
    causes = {
        failure["package"].replace("-", "_"): failure["cause"] for failure in listed["failed"]
    }
    assert causes.keys() == BROKEN.keys()
    assert all(BROKEN[module][1] in cause for module, cause in causes.items()), causes
    assert "warning: plugin crashes was left out" in done.stderr
    found = {
        part["name"]: (part["package"], part["version"], part["engine"]) for part in listed["parts"]
    }
    assert (found["sound"], found["ftrl"]) == (
        ("sound", "1.0", "reference"),
        ("omdkit-ftrl", "0.1.0", "compiled"),
    )


def test_a_name_clash_offers_both_and_spares_presets_and_stored_specs(tmp_path):
    install(tmp_path, "rival", PART.format(name="euclidean", curvature=4.0))
    script = """
import omdkit, pytest
with pytest.warns(UserWarning, match="omdkit and rival both"):
    spec = omdkit.preset("perceptron").spec
assert omdkit.from_spec(spec).spec["reg"]["package"] == "omdkit"
with pytest.raises(omdkit.OmdkitError, match="omdkit:euclidean or rival:euclidean"):
    omdkit.compose("euclidean", "hinge")
print(omdkit.compose("rival:euclidean", "vaw", intercept=False).learn([[1], [1]], [1, 1])[1])
"""
    assert run_python("-c", script, env={"PYTHONPATH": tmp_path}).stdout == "0.25\n"


def test_a_plugins_model_opens_only_with_the_plugin(tmp_path):
    model = omdkit.preset("ftrl")
    model.learn(*stream())
    model.save(path := tmp_path / "m.omd")
    assert np.array_equal(omdkit.load(path).weights, model.weights)
    done = run_python(
        "-m", "omdkit", "explain", "--resume", path, env={"OMDKIT_NO_PLUGINS": 1}, check=False
    )
    assert done.returncode == 2
    assert "omdkit-ftrl:ftrl_proximal" in done.stderr
    assert "turned off by OMDKIT_NO_PLUGINS" in done.stderr


@pytest.mark.full
def test_unrelated_plugins_combine_and_missing_kernels_are_explained():
    spec = {
        "reg": "hypentropy",
        "rule": {"name": "gradient", "loss": "squared_hinge"},
        "schedule": "power",
    }
    assert (
        "Engine: reference, because there are no kernels in power"
        in omdkit.from_spec(spec).explain()
    )
    assert omdkit.certify(spec, *stream(50)).bounds["composite_regret"].holds
    with pytest.raises(CompositionError, match="no kernels in power"):
        omdkit.from_spec(spec, engine="compiled")
    assert (
        omdkit.certify({"reg": "entropy", "rule": "hinge"}, *stream(50))
        .bounds["mistakes_cost_loss"]
        .holds
    )


def test_a_registered_part_has_a_name_and_saves(tmp_path, monkeypatch):
    monkeypatch.setattr(registry(), "entries", list(registry().entries))

    @omdkit.register
    @attrs.frozen
    class Mine(DiagonalQuadratic):
        name = "mine"
        strength: float = 1.0

        def curvature(self, state):
            return self.strength

    model = omdkit.compose({"name": "mine", "strength": 2}, "hinge")
    model.learn(*stream())
    model.save(tmp_path / "m.omd")
    assert np.array_equal(omdkit.load(tmp_path / "m.omd").weights, model.weights)
    registry().entries.pop()
    with pytest.raises(omdkit.OmdkitError, match="pass its class to omdkit.register"):
        omdkit.load(tmp_path / "m.omd")
    with pytest.raises(PluginError, match="needs a `name`"):
        omdkit.register(type("Nameless", (Regularizer,), {}))


def test_a_kernel_that_cannot_compile_is_reported():
    @attrs.frozen
    class Chatty(DiagonalQuadratic):
        name = "chatty"

        @kernel
        def curvature(self, state):
            return float(json.loads("2"))

    with pytest.raises(PluginError, match="chatty.*do not compile; engine='reference'"):
        omdkit.compose(Chatty(), "hinge").learn(*stream())


def test_the_packages_use_only_the_public_api_and_hypentropy_fits_in_40_lines():
    from omdkit import plugin

    for path in (ROOT / "plugins").glob("*/*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("omdkit"):
                assert {alias.name for alias in node.names} <= {"plugin", *plugin.__all__}
            if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "plugin":
                assert node.attr in plugin.__all__
    lines = (
        (ROOT / "plugins/omdkit-hypentropy/omdkit_hypentropy.py")
        .read_text(encoding="utf-8")
        .splitlines()
    )
    assert sum(map(bool, lines)) <= 40


def test_the_built_in_parts_keep_to_their_protocols_as_plugins_must():
    built_in = [e for e in registry().entries if e.package == "omdkit" and e.kind != "preset"]
    assert len(built_in) > 30
    for entry in built_in:
        check_signatures(entry.target)


@pytest.mark.full
def test_a_plugin_adds_commands_and_cannot_take_or_break_others(tmp_path):
    source = """
    import click
    from omdkit.plugin import hookimpl

    @click.command()
    def greet():
        print("hello")

    @hookimpl
    def omdkit_commands():
        return {"greet": "chatty:greet", "list": "chatty:greet", "limp": "chatty.absent:limp"}
    """
    install(tmp_path, "chatty", source)

    def run(*arguments):
        return run_python("-m", "omdkit", *arguments, env={"PYTHONPATH": tmp_path}, check=False)

    assert (done := run("greet")).stdout == "hello\n"
    assert "omdkit has a command 'list', so that of chatty was left out" in done.stderr
    assert all(name in run("--help").stdout for name in ("train", "limp"))
    assert (done := run("limp", "--fast")).returncode == 2
    assert "the command limp of chatty cannot start: ModuleNotFoundError" in done.stderr
