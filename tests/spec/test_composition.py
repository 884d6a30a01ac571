import numpy as np
import pytest
from support import builtins

import omdkit
from omdkit.errors import CompositionError, DataError, SpecError
from omdkit.regularizers import PNorm
from omdkit.spec.resolving import resolve_mapping
from omdkit.spec.shortening import short_spec


def test_a_part_is_a_name_a_mapping_or_an_object():
    forms = "pnorm", "omdkit:pnorm", {"name": "pnorm", "p": 3}, PNorm(), PNorm
    assert all(
        omdkit.compose(reg, "hinge").spec == omdkit.compose("pnorm", "hinge").spec for reg in forms
    )


@pytest.mark.parametrize("name", [entry.name for entry in builtins("preset")])
def test_a_spec_is_fully_resolved_and_makes_the_same_model(name):
    spec = omdkit.preset(name).spec
    assert "preset" not in spec
    for member in spec.get("mix", {name: spec}).values():
        assert {member[key]["package"] for key in ("reg", "rule", "schedule")} == {"omdkit"}
    assert omdkit.from_spec(spec).spec == spec
    assert omdkit.from_spec(short_spec(resolve_mapping(spec))).spec == spec


def test_one_error_lists_every_conflict_with_parts_that_fit():
    with pytest.raises(CompositionError) as caught:
        omdkit.compose("entropy", "newton", "adaptive", penalty="l2", intercept=True)
    conflicts = str(caught.value).split("\n- ")[1:]
    assert len(conflicts) == 5
    assert "second_order(a=1, lookahead=False)" in conflicts[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"reg": {"name": "pnorm", "p": 1.5}}, "reg.p: must be finite and at least 2"),
        ({"reg": {"name": "euclidean", "strength": float("nan")}}, "reg.strength"),
        ({"rule": {"name": "hinge", "eta": True}}, "rule.eta: must be a number"),
        ({"rule": {"name": "gradient", "loss": {"name": "quantile", "tau": 1}}}, "rule.loss.tau"),
        ({"reg": "hinge"}, "no regularizer is called 'hinge'"),
        ({"reg": 3}, "expected a regularizer"),
        ({"engine": "compild"}, "Did you mean 'compiled'"),
        ({"missing": "skip"}, "missing: cannot be"),
        ({"hash_bits": 40}, "from 1 to 26"),
        ({"reg": "second_order", "hash_bits": 20}, "at most 13"),
        ({"task": "regression"}, "hinge is for classes"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(SpecError, match=message):
        omdkit.compose(**{"reg": "euclidean", "rule": "hinge", **arguments})


def test_a_presets_keywords():
    assert omdkit.preset("vaw", a=0.1, intercept=False).spec["reg"]["a"] == 0.1
    with pytest.raises(SpecError, match="no key 'etaa'. Did you mean 'eta'"):
        omdkit.preset("adagrad", etaa=1)
    with pytest.raises(SpecError, match="^a: must be finite and above 0"):
        omdkit.preset("vaw", a=0)


def test_yaml_reads_1e_3_as_a_number(tmp_path):
    (tmp_path / "m.yaml").write_bytes(
        b"\xef\xbb\xbfreg: pnorm\r\nrule: {name: hinge, eta: 1e-3}\r\n"
    )
    assert omdkit.from_spec(tmp_path / "m.yaml").spec["rule"]["eta"] == 0.001


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("reg: pnorm\nrule:\n  name: hinge\n  etaa: 1", "line 4: rule.etaa: .*Did you mean 'eta'"),
        ("reg: pnorm\nrule: hinge\nreg: entropy", 'line 3: found duplicate key "reg"'),
        ("rule: hinge\nreg: pnrom", "line 2: reg: .*Did you mean 'pnorm'"),
        ("reg: !!python/object/apply:os.abort []", "line 1: .*no tags"),
        ("a: &x [1]\nb: *x", "line 2: .*no aliases"),
        ("reg: " + "[" * 100_000, "nests at most 16"),
        ("#" * 2**20 + "\n", "at most 1,048,576 bytes"),
        ("reg: pnorm\n\trule: hinge", "line 2"),
        ("reg: pnorm\nrule: hinge\nengine: compiled", "line 3: engine"),
        ("preset: vaw\nreg: pnorm", "line 2: reg"),
        ('reg: "\\UFFFFFFFF"', "escape in it names no character"),
        ("", "a spec is a mapping"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_yaml(tmp_path, text, message):
    (tmp_path / "m.yaml").write_text(text)
    with pytest.raises(SpecError, match=f"m.yaml.*{message}"):
        omdkit.from_spec(tmp_path / "m.yaml")


def test_mirror_descent_is_algorithm_1():
    game = omdkit.MirrorDescent(reg="entropy", shape=(2, 2), schedule="linear")
    assert game.play().tolist() == [[0.25, 0.25], [0.25, 0.25]]
    game.update(2 * np.log([[1, 2], [3, 4]]))
    for z in (np.ones(4), np.full((2, 2), np.nan), "text"):
        with pytest.raises(DataError):
            game.update(z)
    np.testing.assert_allclose(game.play(), [[0.1, 0.2], [0.3, 0.4]])
    with pytest.raises(CompositionError, match="second_order.* needs rows"):
        omdkit.MirrorDescent("second_order", (3,))
