"""The default effort attains optima that are known from theory or from exhaustive searches."""

import numpy as np
import pytest

import trigdesign as td
from benchmarks.goals import APPROXIMATE_DESIGN_REFERENCES, EXACT_DESIGN_REFERENCES
from benchmarks.scorer import (
    build_quadratic_matrix,
    compute_min_information,
    compute_sphere_log_determinant,
)


@pytest.mark.parametrize("half_width", [1.0, 2.0])
def test_d_optimal_design_on_an_arc_matches_closed_form(half_width):
    """The closed form is from Dette, Melas and Pepelyshev."""
    c = np.cos(half_width)
    inner_point = np.arccos((2 * c - 1 + np.sqrt(33 + 12 * c + 4 * c**2)) / 8)
    optimum = [-half_width, -inner_point, 0, inner_point, half_width]
    options = {"within": [(-half_width, half_width)], "criterion": "D"}
    exact_plan = td.design(td.Trigonometric(2), 10, **options)
    np.testing.assert_allclose(exact_plan.points, np.repeat(optimum, 2), atol=1e-5)
    weighted_plan = td.design_weights(td.Trigonometric(2), **options)
    np.testing.assert_allclose(
        [weighted_plan.points, weighted_plan.weights], [optimum, [0.2] * 5], atol=1e-5
    )


@pytest.mark.parametrize(
    ("half_width", "min_eigenvalue"), [(np.pi / 3, 1 / 17), (np.pi / 2, 1 / 3)]
)
def test_e_optimal_value_on_an_arc_matches_closed_form(half_width, min_eigenvalue):
    """The optimal smallest eigenvalues are from Dette and Melas."""
    options = {"within": [(-half_width, half_width)], "criterion": "E"}
    assert td.design_weights(td.Trigonometric(1), **options).value == pytest.approx(
        1 / min_eigenvalue
    )
    assert td.design(td.Trigonometric(1), 51, **options).value == pytest.approx(
        1 / min_eigenvalue / 51
    )


@pytest.mark.parametrize("name", "DG")
@pytest.mark.parametrize("degree", [2, 5])
def test_d_and_g_optimal_polynomial_designs_are_lobatto_points(name, degree):
    """Guest's optimum is the endpoints and the roots of the Legendre polynomial's derivative."""
    optimum = np.r_[-1, np.polynomial.Legendre.basis(degree).deriv().roots().real, 1]
    plan = td.design(td.Legendre(degree), 2 * degree + 2, criterion=name)
    np.testing.assert_allclose(plan.points, optimum.repeat(2), atol=1e-3)
    max_variance = td.score(td.Legendre(degree), plan.points, criterion="G").value
    assert max_variance == pytest.approx(0.5, 1e-5)
    np.testing.assert_allclose(
        td.design_weights(td.Legendre(degree), name).points, optimum, atol=1e-5
    )


def test_extrapolation_design_matches_closed_form():
    """The optimal points and counts are from Hoel and Levine."""
    plan = td.design(td.Legendre(3), 52, criterion=td.At([2]))
    np.testing.assert_allclose(
        plan.points, np.repeat([-1, -0.5, 0.5, 1], [5, 12, 20, 15]), atol=1e-4
    )
    assert plan.value == pytest.approx(676 / 52)


def test_quadratic_on_the_cube_attains_best_known_value():
    """`benchmarks.goals` has larger instances of this problem and of the one on the sphere."""
    assert round(td.design(td.Polynomials(2, 3), 14).value, 5) <= 0.40649


@pytest.mark.parametrize(("degree", "optimum"), [(3, 3.3867), (5, 36.1736)])
def test_d_optimal_design_on_the_sphere_attains_best_known_value(degree, optimum):
    """The reference values are those of Womersley's extremal point systems."""
    plan = td.design(td.Sphere(degree), (degree + 1) ** 2, criterion="D")
    assert round(compute_sphere_log_determinant(plan.points, degree), 4) >= optimum


@pytest.mark.parametrize("seed", range(3))
def test_search_escapes_local_minimum_caused_by_spacing(seed):
    options = {"existing": [16.45], "within": [(5, 18.5), (20.5, 23)], "spacing": 3, "seed": seed}
    assert td.design(td.Frequencies([1, 3], period=24), 4, **options).value < 1.4175


@pytest.mark.parametrize(
    ("break_hours", "optimum"), [(6, 3.9983), (8, 3.7412), (10, 2.7916), (12, 1.7121)]
)
def test_power_design_with_a_sampling_break_attains_known_optimum(break_hours, optimum):
    options = {"candidates": np.arange(0, 24.1 - break_hours, 0.5), "repeats": False}
    plan = td.design(td.Trigonometric(1, 24), 8, criterion="power", **options)
    assert round(compute_min_information(plan.points, [1 / 24]), 4) == optimum


@pytest.mark.parametrize("name", ["I", "power"])
def test_design_for_two_periods_attains_the_ideal_bound(name):
    options = {"candidates": np.arange(48) / 2, "repeats": False}
    plan = td.design(td.Frequencies([1, 12], 24), 12, criterion=name, **options)
    assert compute_min_information(plan.points, [1 / 24, 1 / 2]) == pytest.approx(6)
    assert plan.variance == pytest.approx(5 / 12) and plan.efficiency == 1


@pytest.mark.parametrize(
    ("input_count", "size", "optimum", "reference_seconds"), EXACT_DESIGN_REFERENCES
)
def test_exact_d_optimal_design_on_a_grid_attains_reference_value(
    input_count, size, optimum, reference_seconds
):
    matrix = build_quadratic_matrix(3, input_count)
    design_rows = matrix[td.design(td.Features(matrix), size, criterion="D").points]
    assert round(np.linalg.slogdet(design_rows.T @ design_rows)[1], 6) >= optimum


@pytest.mark.parametrize("name", APPROXIMATE_DESIGN_REFERENCES)
def test_weights_satisfy_the_equivalence_theorem(name):
    build_matrix, (log_determinant, _), (trace, _) = APPROXIMATE_DESIGN_REFERENCES[name]
    matrix = build_matrix()
    for criterion in "DA":
        plan = td.design_weights(td.Features(matrix), criterion)
        covariance = np.linalg.inv(matrix[plan.points].T * plan.weights @ matrix[plan.points])
        sensitivity_matrix = covariance if criterion == "D" else covariance @ covariance
        linearized_value = matrix.shape[1] if criterion == "D" else covariance.trace()
        assert (matrix @ sensitivity_matrix * matrix).sum(1).max() < linearized_value / 0.999999
        value = -np.linalg.slogdet(covariance)[1] if criterion == "D" else linearized_value
        assert value == pytest.approx(log_determinant if criterion == "D" else trace, abs=1e-6)
        assert plan.efficiency >= 0.999999 and len(set(plan.points)) == len(plan.points)
