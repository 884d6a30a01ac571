import numpy as np
import pytest
import scipy.linalg

import omdkit
import omdkit.checks


@pytest.mark.parametrize("case", omdkit.checks.cases("omdkit-matrix"), ids=str)
def test_conforms(case):
    case.run()


def played(reg, z):
    game = omdkit.MirrorDescent(reg, z.shape)
    game.update(z)
    return game.play()


def test_on_diagonal_matrices_they_are_the_vector_regularizers():
    z = np.array([3.0, -1.0, 0.5])
    for name, vector in (
        ("schatten", {"name": "pnorm", "p": 4}),
        ("group_norm", {"name": "pnorm", "p": 4}),
        ("von_neumann", "entropy"),
    ):
        np.testing.assert_allclose(played(name, np.diag(z)), np.diag(played(vector, z)), atol=1e-14)


def test_von_neumann_is_the_normalised_matrix_exponential():
    root = np.random.default_rng(0).normal(size=(4, 4))
    exponential = scipy.linalg.expm(root @ root.T)
    np.testing.assert_allclose(
        played("von_neumann", root @ root.T), exponential / np.trace(exponential)
    )


def test_rectangles_keep_their_shape_and_p_2_is_euclidean():
    z = np.arange(6.0).reshape(2, 3)
    for name in ("schatten", "group_norm"):
        np.testing.assert_allclose(played({"name": name, "p": 2}, z), z, atol=1e-14)


def test_other_spaces_are_refused():
    with pytest.raises(omdkit.OmdkitError, match="space of matrices"):
        omdkit.compose("schatten", "hinge")
    with pytest.raises(omdkit.OmdkitError, match="square matrices"):
        omdkit.MirrorDescent("von_neumann", (2, 3))
