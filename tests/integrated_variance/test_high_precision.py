"""J agrees with certified high-precision arithmetic, however ill-conditioned the points are."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.cases import build_covariance, for_each_noise, for_each_space, sample_spread_points
from support.oracles import (
    build_legendre_row_function,
    build_trigonometric_row_function,
    compute_exact_variance,
    compute_reference_variance,
)

import trigdesign as td

INTERVAL_PATTERNS = ["random", "clustered", "nearly coincident", "repeated", "sorted"]
CIRCLE_PATTERNS = [*INTERVAL_PATTERNS, "near ±π and zero"]


def sample_ill_conditioned_points(pattern, sample_count, rng):
    """Return points in [−π, π] that are arranged in one of the `CIRCLE_PATTERNS`."""
    x = rng.uniform(-np.pi, np.pi, sample_count)
    if pattern == "clustered":
        x = rng.choice(x[:3], sample_count) + 1e-4 * rng.normal(size=sample_count)
    elif pattern == "nearly coincident":
        x[1::2] = x[:-1:2] + 10.0 ** rng.uniform(-15, -3, sample_count // 2)
    elif pattern == "repeated":
        x = rng.choice(x[: sample_count // 2], sample_count)
    elif pattern == "sorted":
        x = np.sort(x)
    elif pattern == "near ±π and zero":
        x[:6] = [0, 1e-40, np.pi - 1e-12, 3e-30, 1e-13 - np.pi, 1e-20]
    return x


@pytest.mark.parametrize("pattern", CIRCLE_PATTERNS)
@pytest.mark.parametrize("noise_kind", ["equal", "twelve decades", "correlated"])
def test_trigonometric_variance_matches_ball_arithmetic_at_every_prefix(pattern, noise_kind, rng):
    space = td.Trigonometric(7)
    x = sample_ill_conditioned_points(pattern, 44, rng)
    covariance = {
        "equal": np.eye(44),
        "twelve decades": np.diag(10.0 ** rng.uniform(-6, 6, 44)),
        "correlated": build_covariance("correlated", 44, rng),
    }[noise_kind]
    counts = range(1, 45)
    expected = [
        compute_exact_variance(build_trigonometric_row_function(7), x[:m], covariance[:m, :m])
        for m in counts
    ]
    np.testing.assert_allclose(td.learning_curve(space, x, covariance), expected, rtol=1e-9)
    np.testing.assert_allclose(
        [td.variance(space, x[:m], covariance[:m, :m]) for m in counts], expected, rtol=1e-9
    )


def test_the_papers_own_experiment_is_exact_where_an_svd_is_not():
    space = td.Trigonometric(100)
    x = td.sample("passive", space, 300, seed=3)
    curve = td.learning_curve(space, x)
    for m in (180, 201, 215):
        expected = compute_exact_variance(build_trigonometric_row_function(100), x[:m], bits=640)
        assert curve[m - 1] == pytest.approx(expected, rel=1e-10)
    svd_variance = (np.linalg.svd(space.basis(x[:201]), compute_uv=False) ** -2.0).sum()
    assert curve[200] > 10 * svd_variance > 1e25


@given(
    st.integers(0, 4),
    st.lists(st.floats(0, 23.99).map(lambda x: round(x, 12)), min_size=1, max_size=14),
)
def test_variance_matches_ball_arithmetic_for_arbitrary_points_with_period_24(order, x):
    expected = compute_exact_variance(build_trigonometric_row_function(order, 24), x)
    curve = td.learning_curve(td.Trigonometric(order, 24), x)
    assert curve[-1] == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("pattern", INTERVAL_PATTERNS)
def test_legendre_variance_matches_ball_arithmetic_at_every_prefix(pattern, rng):
    x = sample_ill_conditioned_points(pattern, 40, rng) / 3.2
    expected = [
        compute_exact_variance(build_legendre_row_function(14), x[:m]) for m in range(1, 41)
    ]
    np.testing.assert_allclose(td.learning_curve(td.Legendre(14), x), expected, rtol=1e-9)


@for_each_space
@for_each_noise
def test_learning_curve_matches_the_pseudoinverse_formula(space, kind, rng):
    sample_count = 2 * space.dimension + 3
    x = sample_spread_points(space, sample_count)
    covariance = build_covariance(kind, sample_count, rng)
    rows = space.basis(x)
    expected = [
        compute_reference_variance(rows[:m], covariance[:m, :m]) for m in range(1, sample_count + 1)
    ]
    curve = td.learning_curve(space, x, covariance)
    np.testing.assert_allclose(curve, expected, rtol=1e-5, atol=1e-8)


def test_points_congruent_modulo_the_period_are_repeats():
    space = td.Trigonometric(2, period=24)
    assert td.variance(space, [7.1, 31.1, 55.1]) == pytest.approx(1 / 15)
    assert td.variance(td.Trigonometric(2), [-np.pi, np.pi]) == pytest.approx(1 / 10)


def test_overflow_gives_inf_and_later_prefixes_are_accurate():
    space = td.Trigonometric(20)
    x = np.r_[np.linspace(0, 1e-6, 60), np.linspace(-3, 3, 60)]
    curve = td.learning_curve(space, x)
    first_finite_count = 41 + np.isfinite(curve[40:]).argmax()
    assert np.isinf(curve[40]) and not np.isnan(curve).any()
    for m in (first_finite_count, 120):
        expected = compute_exact_variance(build_trigonometric_row_function(20), x[:m], bits=6000)
        assert curve[m - 1] == pytest.approx(expected)


def test_ill_conditioned_prefixes_on_several_inputs_give_inf(rng):
    space = td.Trigonometric((1, 1))
    x = np.vstack([1e-5 * rng.normal(size=(12, 2)), rng.uniform(-3, 3, (20, 2))])
    curve = td.learning_curve(space, x)
    assert np.isinf(curve[8:12]).all()
    assert curve[-1] == pytest.approx(compute_reference_variance(space.basis(x), np.eye(32)))


def test_rounding_error_does_not_accumulate_along_a_long_curve(rng):
    space = td.Trigonometric(3)
    x = rng.uniform(0, 4, 50_000)
    rows = space.basis(x)
    expected = np.linalg.inv(rows.T @ rows).trace()
    assert td.learning_curve(space, x)[-1] == pytest.approx(expected, rel=1e-9)
