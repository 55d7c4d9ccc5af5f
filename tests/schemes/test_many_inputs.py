"""No method builds a grid whose size is exponential in the number of inputs."""

import numpy as np
import pytest
from scipy import stats

import trigdesign as td
from trigdesign.spaces.domains.domain import Domain
from trigdesign.spaces.measures.change_of_measure import orthonormalize_on_region
from trigdesign.spaces.numerics.pattern_search import build_covering_points


@pytest.mark.parametrize("input_count", [4, 6, 10, 12, 20, 70])
@pytest.mark.parametrize("order", [0, 1, 2])
def test_covering_point_count_is_bounded(input_count, order):
    space = td.Polynomials(order, input_count)
    assert len(build_covering_points(space.domain, space.resolution, 4)) <= 400_000


@pytest.mark.parametrize("method", ["christoffel", "boosted", "volume", "bss", "leja"])
@pytest.mark.parametrize(("input_count", "order"), [(6, 1), (10, 2), (20, 1)])
def test_method_has_low_variance_on_many_inputs(method, input_count, order):
    space = td.Polynomials(order, input_count)
    assert td.variance(space, td.sample(method, space, 4 * space.dimension)) < 3


def test_leja_points_on_thirty_inputs_are_distinct():
    assert len(np.unique(td.sample("leja", td.Legendre([0] * 30), 5), axis=0)) == 5


def test_christoffel_density_is_the_kernel_diagonal_on_several_inputs():
    space = td.Polynomials(3, inputs=3, box=[(0, 2), (-1, 1), (5, 6)])
    samples = td.collect("christoffel", space, 40_000)
    rows = space.basis(samples.x)
    gram = rows.T * samples.weights @ rows / len(rows)
    np.testing.assert_allclose(gram, np.eye(space.dimension), atol=0.03)
    # Of the 20 terms, 10, 6, 3 and 1 have the degrees 0 to 3 in one input.
    density = sum(
        count * (2 * degree + 1) / 40 * np.polynomial.Legendre.basis(degree) ** 2
        for degree, count in enumerate([10, 6, 3, 1])
    )
    assert stats.kstest(samples.x[:, 1], density.integ(lbnd=-1)).pvalue > 0.01
    np.testing.assert_array_equal(td.sample("christoffel", space, 1500), samples.x[:1500])


def test_basis_is_orthonormalized_on_a_subregion_of_many_inputs(rng):
    space = orthonormalize_on_region(td.Polynomials(1, 15), Domain.from_box((0, 0.5), 15, "box"))
    rows = space.basis(rng.uniform(0, 0.5, (100_000, 15)))
    np.testing.assert_allclose(rows.T @ rows / len(rows), np.eye(16), atol=0.02)
