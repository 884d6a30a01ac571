"""Compiled equals reference on every defined composition, and every other one is refused."""

import numpy as np
import pytest
import scipy.sparse
from support import (
    compiles,
    covering_sample,
    every,
    grid,
    interpreted,
    is_defined,
    name_of,
    stream_for,
)

import omdkit
from omdkit.errors import CompositionError
from omdkit.spec.building import label


def assert_same_run(spec, model, rows, as_input):
    X, y = stream_for(spec, rows)
    weight = np.resize([1, 1, 0.5, 1, 2, 0, 1], rows)
    reference = omdkit.compose(**spec, engine="reference")
    wanted = reference.learn(X, y, weight)
    tolerance = {"rtol": 1e-8, "atol": 1e-8 * np.abs(wanted).max(), "err_msg": name_of(spec)}
    np.testing.assert_allclose(model.learn(as_input(X), y, weight), wanted, **tolerance)
    np.testing.assert_allclose(model.weights, reference.weights, **tolerance)


@pytest.mark.parametrize("reg", every("regularizer"), ids=label)
@pytest.mark.usefixtures("unchecked_types")
@pytest.mark.full
def test_the_full_grid_with_the_jit_off(reg):
    for k, spec in enumerate(grid(reg)):
        if is_defined(**spec) and not compiles(**spec):
            with pytest.raises(CompositionError, match="has no closed form with"):
                omdkit.compose(**spec, engine="compiled")
        elif is_defined(**spec):
            model = interpreted(omdkit.compose(**spec, engine="compiled"))
            assert_same_run(spec, model, 12, scipy.sparse.csr_array if k % 3 else np.asarray)
        else:
            with pytest.raises(CompositionError, match=r"undefined:\n- \w+ .* needs "):
                omdkit.compose(**spec)


@pytest.mark.parametrize("spec", covering_sample(), ids=name_of)
def test_a_covering_sample_with_the_jit_on(spec):
    """The conformance kit does the same for each part on dense rows."""
    assert_same_run(spec, omdkit.compose(**spec, engine="compiled"), 150, scipy.sparse.csr_array)
