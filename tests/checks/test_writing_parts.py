"""Ordinary ideas of a part's author, and what happens to their slips."""

import math

import attrs
import pytest
from support import stream

import omdkit
from omdkit import plugin
from omdkit.checks import CheckFailure, cases
from omdkit.errors import PluginError
from omdkit.plugin import Trait, kernel
from omdkit.spec.registry import registry

pytestmark = pytest.mark.full


@attrs.frozen
class Gamma(plugin.Loss):
    """Its formulas raise for a label of 0 or less."""

    name = "gamma"
    provides = (Trait.CURVED,)

    def admits(self, s, y):
        return y > 0

    def value(self, s, y):
        return self.curvature(s, y) + s - math.log(y) - 1

    def derivative(self, s, y):
        return 1 - self.curvature(s, y)

    def curvature(self, s, y):
        return math.exp(math.log(y) - s)


@attrs.frozen
class Barrier(plugin.Loss):
    """Its formulas raise for a score of 0 or less, where every model on the whole space starts."""

    name = "barrier"
    provides = (Trait.CURVED,)

    def admits(self, s, y):
        return s > 0 <= y

    def value(self, s, y):
        return s - y * math.log(s)

    def derivative(self, s, y):
        return 1 - y * math.exp(-math.log(s))

    def curvature(self, s, y):
        return y * math.exp(-2 * math.log(s))


@pytest.mark.parametrize("case", cases(Gamma) + cases(Barrier), ids=str)
def test_the_kit_stays_where_a_loss_is_defined(case):
    case.run()


@attrs.frozen
class Gentle(omdkit.rules.Hinge):
    name = "gentle"
    provides = ("steps of at most 1",)


@attrs.frozen
class Roomy(omdkit.regularizers.Euclidean):
    name = "roomy"
    examples = ()
    provides = ("room",)


@pytest.mark.parametrize("most", [1.0, 0.5])
def test_a_theorem_is_tried_on_its_own_plugins_parts(monkeypatch, most):
    @attrs.frozen
    class FewSteps(plugin.Theorem):
        name = "few_steps"
        needs = ("steps of at most 1", "room")

        def tightest(self, run):
            return run.final_point()

        def sides(self, run, u):
            return plugin.Sides(run.total(abs(run.c)), most * run.times)

    (case,) = cases(FewSteps)
    assert "meets its premises" in case.outcome().failure
    monkeypatch.setattr(registry(), "entries", list(registry().entries))
    omdkit.register(Gentle), omdkit.register(Roomy)
    failure = case.outcome().failure
    assert failure is None if most == 1 else "model = roomy" in failure


@attrs.frozen
class Cauchy(plugin.Loss):
    name = "cauchy"
    provides = (Trait.CURVED,)

    @kernel
    def value(self, s, y):
        return math.log1p((s - y) ** 2) / 2

    @kernel
    def derivative(self, s, y):
        return (s - y) / (1 + (s - y) ** 2)

    @kernel
    def curvature(self, s, y):
        return (1 - (s - y) ** 2) / (1 + (s - y) ** 2) ** 2


@pytest.mark.parametrize("engine", ["compiled", "reference"])
def test_negative_curvature_is_found_and_its_row_refused(engine):
    (case,) = [case for case in cases(Cauchy) if case.name == "declares CURVED"]
    with pytest.raises(CheckFailure, match="curvature ≥ 0"):
        case.run()
    model = omdkit.preset("auto", loss=Cauchy(), engine=engine)
    with pytest.raises(
        omdkit.RowError, match="row 1: the cauchy loss has a negative curv"
    ) as error:
        model.learn([[1.0], [2.0]], [0.5, 9.0])
    assert (error.value.kind, model.rounds) == ("domain", 1)


@attrs.frozen
class Untypable(plugin.DiagonalQuadratic):
    name = "untypable"

    @kernel
    def curvature(self, state):
        return 1.0 + state.no_such_field


@attrs.frozen
class Sound(plugin.DiagonalQuadratic):
    name = "sound"

    @kernel
    def curvature(self, state):
        return 2.0


def test_a_kernel_that_cannot_be_typed_is_named_in_a_few_lines_and_harms_no_other():
    X, y = stream(20)
    with pytest.raises(PluginError) as error:
        omdkit.compose(Untypable(), "hinge").learn(X, y)
    line = Untypable.curvature.__code__.co_firstlineno + 2
    assert f"Untypable.curvature (test_writing_parts.py, line {line})" in str(error.value)
    assert "no_such_field" in str(error.value).splitlines()[-1]
    assert len(str(error.value)) < 400
    (model := omdkit.compose(Sound(), "hinge")).learn(X, y)
    assert (model.engine, model.rounds) == ("compiled", 20)


def test_a_plot_says_that_its_axis_is_logarithmic_and_what_it_leaves_out():
    axes = omdkit.certify(
        omdkit.preset("vaw", a=1e4, engine="reference"), *stream(), [9] * 7
    ).plot()
    assert (axes.get_yscale(), axes.get_ylabel()) == ("symlog", "regret (symmetric log scale)")
    assert axes.get_legend().get_title().get_text().startswith("not drawn: linear_regret")
