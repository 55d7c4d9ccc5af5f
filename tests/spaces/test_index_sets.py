"""The truncations of `Polynomials`, against enumeration and NumPy's Legendre polynomials."""

import itertools
import math

import numpy as np
import pytest

import trigdesign as td


@pytest.mark.parametrize(("order", "input_count"), [(0, 2), (5, 1), (7, 3), (8, 5)])
def test_hyperbolic_cross_has_the_terms_of_its_definition(order, input_count):
    space = td.Polynomials(order, input_count, truncation="hyperbolic_cross")
    grid = itertools.product(range(order + 1), repeat=input_count)
    expected = [list(term) for term in grid if math.prod(k + 1 for k in term) <= order + 1]
    assert sorted(space.input_degrees.tolist()) == expected


def test_hyperbolic_cross_on_twenty_inputs_has_the_counted_dimension():
    # The constant, degrees 1 to 3 in one input, and degree 1 in two.
    assert td.Polynomials(3, 20, truncation="hyperbolic_cross").dimension == 1 + 60 + 190


@pytest.mark.parametrize("truncation", ["hyperbolic_cross", [[0, 3, 1], [1, 0, 0], [2, 2, 2]]])
def test_basis_is_the_product_of_legendre_polynomials(truncation, rng):
    space = td.Polynomials(5, 3, truncation=truncation)
    x = rng.uniform(-1, 1, (7, 3))
    factors = np.polynomial.legendre.legvander(x, 5) * np.sqrt(2 * np.arange(6) + 1)
    expected = factors[:, np.arange(3), space.input_degrees].prod(2)
    np.testing.assert_allclose(space.basis(x), expected, atol=1e-12)
    assert isinstance(truncation, str) or space.input_degrees.tolist() == truncation


def test_listed_terms_on_one_input_do_not_use_the_algorithms_for_all_degrees():
    space, x = td.Polynomials(4, truncation=[0, 2, 4]), np.array([0.1, 0.5, 0.9, -0.9])
    rows = space.basis(x)
    assert td.learning_curve(space, x)[-1] == pytest.approx(np.trace(np.linalg.inv(rows.T @ rows)))


def test_skewed_pool_keeps_the_span_of_a_hyperbolic_cross(rng):
    space = td.Polynomials(7, 2, box=(0, 1), truncation="hyperbolic_cross")
    pool = rng.random((200, 2)) ** 8
    coefficients = rng.normal(size=space.dimension)

    def check_span(space_on_pool, size, region):
        values = space.basis(region.points) @ coefficients
        assert td.fit(space_on_pool, region.points, values).rss < 1e-10 * values @ values
        return region.points[:size]

    assert len(td.sample(check_span, space, 3, among=pool)) == 3


@pytest.mark.parametrize(
    ("truncation", "message"),
    [
        ("hyperbolic", "did you mean 'hyperbolic_cross'"),
        ([[0, 0], [4, 0]], "from 0 to the order, 3"),
        ([[0, -1]], "an integer"),
        ([[0, 0.5]], "an integer"),
        ([[1, 0], [1, 0]], r"\[1, 0\] twice"),
        ([[0, 0, 0]], "2 degree"),
        ([], "2 degree"),
    ],
)
def test_invalid_truncation_is_refused(truncation, message):
    with pytest.raises(td.InputError, match=message):
        td.Polynomials(3, inputs=2, truncation=truncation)


def test_r_squared_is_about_the_constant_wherever_it_is_listed(rng):
    x, y = np.linspace(-1, 1, 30), 10 + rng.normal(size=30)
    model = td.fit(td.Polynomials(2, truncation=[1, 0, 2]), x, y)
    assert model.r_squared == pytest.approx(1 - model.rss / (30 * y.var()))
    assert np.isnan(td.fit(td.Polynomials(2, truncation=[1, 2]), x, y).r_squared)
