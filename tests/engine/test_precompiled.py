"""Each part is compiled once, and the build covers every composition of the built-in ones."""

import itertools

import attrs
import numpy as np
import pytest
from support import LOGISTIC, builtins, defined, every, stream

import omdkit
from omdkit.engine.engines import Engine
from omdkit.engine.native import loader
from omdkit.engine.native.units import Unit, may_raise_in_learning
from omdkit.errors import SpecError
from omdkit.plugin import DiagonalQuadratic, InputRule, Loss, kernel
from omdkit.spec.composition import resolve
from omdkit.spec.precompile import units

SIZES = {"block": [1, 8, 100], "weights": [(2.0,), (1.0, 2.0, 3.0)], "a": [1]}


def settings(cls):
    """Every combination of its examples' values, of its flags, and of some sizes."""
    choices = {}
    for field in attrs.fields(cls):
        flags = [True, False] if isinstance(field.default, bool) else []
        given = [example[field.name] for example in cls.examples if field.name in example]
        numbers = [0.0, 0.5, 1.0] if field.default is None and field.name not in SIZES else []
        choices[field.name] = [field.default, *flags, *given, *numbers, *SIZES.get(field.name, [])]
    for values in itertools.product(*map(dict.fromkeys, choices.values())):
        try:
            yield cls(**dict(zip(choices, values, strict=True)))
        except SpecError:
            continue


def units_of(parts):
    engine = Engine(parts, "compiled", is_native=True)
    return {
        Unit.of(interface, engine.layout.shape(k)) for k, interface in engine.interfaces.items()
    }


@pytest.mark.usefixtures("unchecked_types")
@pytest.mark.parametrize("entry", builtins("regularizer"), ids=lambda entry: entry.name)
def test_no_setting_or_partner_of_a_regularizer_needs_other_code(entry):
    shipped, specs = set(units()), defined(entry.target())
    for spec in specs[:: len(specs) // 60 + 1]:
        assert units_of(resolve(**spec, intercept=False).parts) <= shipped, spec
    partners = resolve(**specs[0]).parts
    for reg in settings(entry.target):
        assert units_of(attrs.evolve(partners, reg=reg)) <= shipped, reg


def test_no_size_of_forest_needs_other_code():
    X, y = stream(20)
    for count, leaves in (1, 2), (2, 4), (50, 300):
        trees = {"name": "trees", "count": count, "leaves": leaves}
        omdkit.compose("euclidean", LOGISTIC, features=[trees]).learn(X, y)
    assert {unit for unit in loader._loaded if unit.title == "trees"} <= set(units())


def test_a_strangers_regularizer_compiles_only_itself_and_only_once():
    @attrs.frozen
    class Stiff(DiagonalQuadratic):
        name = "stiff"
        doubles: bool = False

        @kernel
        def curvature(self, state):
            return 6.0 if self.doubles else 3.0

    X, y = stream(30)
    partners = itertools.product(("hinge", LOGISTIC), ("constant", "max_norm"), (None, "l1"))
    before = set(loader._loaded)
    for (rule, schedule, penalty), doubles in itertools.product(partners, (False, True)):
        options = {"penalty": penalty, "intercept": doubles}
        scores = omdkit.compose(Stiff(doubles), rule, schedule, **options).learn(X, y)
        maths = omdkit.compose(Stiff(doubles), rule, schedule, **options, engine="reference")
        np.testing.assert_allclose(scores, maths.learn(X, y), atol=1e-12)
    assert [unit.title for unit in loader._loaded.keys() - before - set(units())] == ["stiff"]


def test_a_rule_can_read_more_of_its_loss_than_every_loss_has():
    @attrs.frozen
    class Clipped(InputRule):
        name = "clipped"
        loss: Loss = attrs.field(default=omdkit.losses.Huber(0.25))

        @kernel
        def step(self, state, round):
            return -self.loss.derivative(round.score, round.label) / self.loss.delta, 1.0

    model = omdkit.compose("euclidean", Clipped(), intercept=False, engine="compiled")
    assert model.learn([[1.0]] * 3, [5.0] * 3).tolist() == [0, 1, 2]


def test_the_build_has_every_loss_and_penalty():
    titles = {unit.title for unit in units()}
    assert {part.name for kind in ("loss", "penalty") for part in every(kind)} <= titles


def test_a_part_inside_a_rule_still_gets_the_rows_norm():
    @attrs.frozen
    class Wrapping(InputRule):
        name, loss = "wrapping", omdkit.losses.Hinge()
        inner: InputRule = attrs.field(default=omdkit.rules.PassiveAggressive())

        @kernel
        def step(self, state, round):
            return self.inner.step(state, round)

    X, y = stream(20)
    wanted = omdkit.preset("passive_aggressive").learn(X, y)
    np.testing.assert_array_equal(omdkit.compose("euclidean", Wrapping()).learn(X, y), wanted)


def test_no_built_in_part_needs_a_checkpoint_for_raising():
    assert not any(may_raise_in_learning(unit.part) for unit in units() if unit.part)
