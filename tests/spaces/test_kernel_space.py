"""`KernelSpace`, against kernels whose eigenfunctions have closed forms."""

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

import trigdesign as td


@pytest.mark.parametrize(
    "kernel", [np.minimum, np.minimum.outer, lambda x, z: np.minimum(x[:, None], z)]
)
def test_brownian_motion_has_its_known_expansion(kernel):
    space = td.KernelSpace(kernel, dimension=10, region=(0, 1))
    frequencies = (np.arange(10) + 0.5) * np.pi
    np.testing.assert_allclose(space.eigenvalues, frequencies**-2, rtol=1e-3)
    x = np.linspace(0, 1, 50)
    expected = np.sqrt(2) * np.sin(np.outer(x, frequencies))
    np.testing.assert_allclose(np.abs(space.basis(x)), np.abs(expected), atol=2e-3)


def test_basis_is_orthonormal_to_many_digits():
    space = td.KernelSpace(lambda x, z: np.exp(-np.abs(x - z)), 30, (0, 2))
    rows = space.basis((np.arange(20_000) + 0.5) / 10_000)
    np.testing.assert_allclose(rows.T @ rows / len(rows), np.eye(30), atol=1e-5)


def test_gaussian_kernel_under_a_normal_input_has_geometric_eigenvalues():
    space = td.KernelSpace(lambda x, z: np.exp(-((x - z) ** 2) / 2), 8, distribution=stats.norm())
    ratio = (3 - np.sqrt(5)) / 2  # Rasmussen and Williams (2006), section 4.3.1.
    np.testing.assert_allclose(space.eigenvalues, (1 - ratio) * ratio ** np.arange(8), rtol=1e-3)


@pytest.mark.parametrize(
    "kernel",
    [
        lambda x, z: np.exp(-cdist(x, z, "sqeuclidean")),
        lambda x, z: np.exp(-((x - z) ** 2).sum(-1)),
    ],
)
def test_product_kernel_has_the_products_of_the_eigenvalues(kernel):
    single = td.KernelSpace(lambda x, z: np.exp(-((x - z) ** 2)), 3, (0, 1)).eigenvalues
    space = td.KernelSpace(kernel, 3, [(0, 1), (0, 1)])
    np.testing.assert_allclose(space.eigenvalues, single[0] * single[[0, 1, 1]], rtol=0.02)


@pytest.mark.parametrize(
    ("kernel", "dimension", "message"),
    [
        (np.multiply, 2, "only 1 eigenvalues"),
        (lambda x, z: np.exp(x - z), 2, "not symmetric"),
        (lambda x, z: np.abs(x - z), 2, "not positive semidefinite"),
        (lambda x, z: 1.0, 2, "each pair of points"),
        (np.minimum, 1001, "limit is 1,000"),
        ("rbf", 2, "must be a function"),
    ],
)
def test_invalid_kernel_is_refused(kernel, dimension, message):
    with pytest.raises(td.InputError, match=message):
        td.KernelSpace(kernel, dimension, (0, 1))


def test_first_eigenfunction_is_not_taken_for_the_mean(rng):
    space, x = td.KernelSpace(np.minimum, 4, (0, 1)), np.linspace(0, 1, 30)
    y = space.basis(x) @ [3, 1, 0, 0] + rng.normal(0, 0.01, 30)
    assert np.isnan(td.fit(space, x, y).r_squared)
    assert td.select_order(space, x, y).order == 2
