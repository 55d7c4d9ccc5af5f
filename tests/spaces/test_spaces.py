"""Orthonormality, kernels, dimensions and lattices of the built-in spaces."""

import numpy as np
import pytest
from scipy.special import eval_legendre
from support.cases import for_each_space

import trigdesign as td


@for_each_space
def test_basis_is_orthonormal_by_monte_carlo(space, rng):
    region = space.error_region
    x = rng.uniform(0, 1e6, 200_000) if region is None else region.random(rng, 200_000)
    rows = space.basis(x)
    np.testing.assert_allclose(rows.T @ rows / len(x), np.eye(space.dimension), atol=0.025)


@for_each_space
def test_kernel_diagonal_matches_has_constant_leverage(space, rng):
    diagonal = space.kernel(space.domain.random(rng, 20)).diagonal()
    assert np.allclose(diagonal, space.dimension) == space.has_constant_leverage


def test_kernel_is_a_product_of_dirichlet_kernels(rng):
    x, other = rng.uniform(-9, 9, (2, 6, 2))
    half_angles = (x[:, None] - other) / 2
    expected = (np.sin(np.array([7, 3]) * half_angles) / np.sin(half_angles)).prod(2)
    np.testing.assert_allclose(td.Trigonometric((3, 1)).kernel(x, other), expected, atol=1e-11)


def test_sphere_kernel_satisfies_the_addition_theorem(rng):
    space = td.Sphere(12)
    x = space.domain.random(rng, 8)
    unit_vectors = space.domain.compute_euclidean_embedding(x)
    cosines = unit_vectors @ unit_vectors.T
    expected = sum((2 * n + 1) * eval_legendre(n, cosines) for n in range(13))
    np.testing.assert_allclose(space.kernel(x), expected, atol=1e-10)


def test_frequency_sets_have_the_expected_dimensions():
    assert td.Frequencies.total_degree(3, 2).dimension == 25
    assert td.Frequencies.hyperbolic_cross(2, 2).dimension == 21
    assert td.Frequencies([5, -5, 2]).dimension == 5
    assert td.Periods([24, 12], 2).term_periods.tolist() == [24, 12, 6]


@pytest.mark.parametrize(
    "space", [td.Frequencies.hyperbolic_cross(8, 2), td.Frequencies.total_degree(3, 4)]
)
def test_lattice_is_optimal_with_far_fewer_points_than_the_grid(space):
    rows = space.basis(space.lattice())
    np.testing.assert_allclose(rows.T @ rows, len(rows) * np.eye(space.dimension), atol=1e-9)
    assert len(rows) < 0.7 * np.prod(space.resolution)


@pytest.mark.parametrize("cycle_count", [10**4, 10**9, 10**12])
def test_range_reduction_preserves_the_phase_of_large_x(cycle_count):
    space, x = td.Trigonometric(5, period=24), np.array([0.25, 7.5, 23.125])
    np.testing.assert_allclose(space.basis(x + 24.0 * cycle_count), space.basis(x), atol=1e-14)


def test_custom_transform_recovers_the_user_basis_coefficients(rng):
    space = td.Custom([np.ones_like, np.exp], region=(2, 3), domain=(0, 1))
    x = rng.uniform(0, 1, 9)
    model = td.fit(space, x, 4 - 2 * np.exp(x))
    np.testing.assert_allclose(space.transform @ model.coefficients, [4, -2])
    np.testing.assert_allclose(model.predict([2.5]), 4 - 2 * np.exp(2.5))


def test_polynomials_span_exactly_the_total_degree(rng):
    assert [td.Polynomials(n, 10).dimension for n in range(3)] == [1, 11, 66]
    a, b, c = x = rng.uniform(0, 3, (3, 30))
    assert td.fit(td.Polynomials(2, 3, (0, 3)), x.T, a * b - c**2 + b).rss < 1e-20
    assert td.fit(td.Polynomials(2, 3, (0, 3)), x.T, a * b * c).rss > 1


@pytest.mark.parametrize("parent", [td.Legendre, td.Trigonometric])
def test_overriding_rows_disables_inherited_fast_paths(parent, rng):
    class RescaledSpace(parent):
        def rows(self, points):
            return super().rows(points) * (1.5 + points / 4)

    space = RescaledSpace(10)
    x = np.linspace(-1, 1, 200) * parent(1).domain.upper[0]
    rows = space.basis(rng.permutation(x))
    y = rng.normal(size=200)
    expected = np.trace(np.linalg.inv(rows.T @ rows))
    assert td.variance(space, x) == pytest.approx(expected)
    assert td.learning_curve(space, x)[-1] == pytest.approx(expected)
    expected_coefficients = np.linalg.lstsq(space.basis(x), y)[0]
    np.testing.assert_allclose(td.fit(space, x, y).coefficients, expected_coefficients)
