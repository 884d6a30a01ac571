"""Fast kernels' exp, log and log1p, against 40-digit decimals and the C library."""

import math
from decimal import Decimal, localcontext

import numpy as np
import pytest

from omdkit.engine.native.cache import jit_is_on
from omdkit.engine.native.loader import Routine
from omdkit.engine.records import Record
from omdkit.protocols.state import Array, kernel

pytestmark = pytest.mark.skipif(not jit_is_on(), reason="these exist only in compiled code")


class Arrays(Record):
    x: Array
    exps: Array
    logs: Array
    log1ps: Array


@kernel(fast=True)
def _fill(x, exps, logs, log1ps):
    for i in range(x.size):
        exps[i], logs[i], log1ps[i] = math.exp(x[i]), math.log(x[i]), math.log1p(x[i])


@Routine
@kernel
def _entry(given: Arrays) -> int:
    _fill(given.x, given.exps, given.logs, given.log1ps)
    return 0


def computed(x):
    results = np.empty((3, len(x)))
    assert _entry.is_native
    _entry(Arrays(np.array(x, np.float64), *results))
    return dict(zip(("exp", "log", "log1p"), results, strict=True))


RNG = np.random.default_rng(0)
NEAR_ZERO = RNG.choice([-1, 1], 1000) * 10 ** RNG.uniform(-18, 0, 1000)
CASES = {
    "exp": (Decimal.exp, [*RNG.uniform(-745, 709.7, 2000), *NEAR_ZERO]),
    "log": (Decimal.ln, [*10 ** RNG.uniform(-323, 308, 1000), *RNG.uniform(0.5, 2, 2000)]),
    "log1p": (lambda x: (x + 1).ln(), [*NEAR_ZERO, *RNG.uniform(-1, 3, 2000), 1e300]),
}


@pytest.mark.parametrize("name", CASES)
def test_each_is_within_two_ulp(name):
    exact, x = CASES[name]
    with localcontext(prec=40):
        for given, found in zip(x, computed(x)[name], strict=True):
            truth = exact(Decimal(given))
            assert abs(Decimal(found) - truth) <= 2 * Decimal(math.ulp(float(truth))), given


@pytest.mark.parametrize(
    ("name", "x"),
    [("exp", [0, 710, 1e300, -746, -1e300]), ("log", [1, 0, -0.0, -1]), ("log1p", [0, -1, -2])],
)
def test_the_edges_are_those_of_the_c_library(name, x):
    x = [*x, math.inf, -math.inf, math.nan]
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(computed(x)[name], getattr(np, name)(x))


def test_a_value_has_the_same_bits_alone_as_in_a_vector():
    x = RNG.uniform(0, 30, 64)
    for name, together in computed(x).items():
        assert together.tolist() == [computed([value])[name][0] for value in x]
