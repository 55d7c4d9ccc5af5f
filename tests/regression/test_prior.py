"""Fits and designs with a Gaussian prior on the coefficients, or with an arbitrary model matrix."""

import itertools

import numpy as np
import pytest
from support.cases import build_covariance, for_each_space

import trigdesign as td

DAILY_SPACE = td.Trigonometric(2, period=24)


def build_prior(kind, parameter_count, rng):
    """Return a value for the argument `prior`, and its precision matrix."""
    if kind == "matrix":
        prior = build_covariance("correlated", parameter_count, rng)
        return prior, np.linalg.inv(prior)
    prior = {
        "scalar": 0.7,
        "vector": rng.uniform(0.1, 3, parameter_count),
        "partly infinite": np.r_[np.inf, np.ones(parameter_count - 1)],
    }[kind]
    return prior, np.eye(parameter_count) / prior


@for_each_space
@pytest.mark.parametrize("kind", ["scalar", "vector", "partly infinite", "matrix"])
@pytest.mark.parametrize("sample_count", [2, 30])
def test_posterior_matches_the_conjugate_gaussian_formula(space, kind, sample_count, rng):
    x = td.sample("passive", space, sample_count)
    y = rng.normal(size=sample_count)
    prior, prior_precision = build_prior(kind, space.dimension, rng)
    noise = build_covariance("correlated", sample_count, rng)
    if space.transform is not None:
        prior_precision = space.transform.T @ prior_precision @ space.transform
    rows = space.basis(x)
    expected_covariance = np.linalg.inv(rows.T @ np.linalg.solve(noise, rows) + prior_precision)
    expected_mean = expected_covariance @ rows.T @ np.linalg.solve(noise, y)

    model = td.fit(space, x, y, noise, prior=prior)
    learner = td.IncrementalLearner(space, prior=prior)
    for m in range(sample_count):
        learner.add(x[m], y[m], noise[m, m], noise[:m, m])
    np.testing.assert_allclose(
        [model.coefficients, learner.coefficients], [expected_mean] * 2, atol=1e-8
    )
    np.testing.assert_allclose(model.covariance, expected_covariance, atol=1e-8)
    variances = td.variance(space, x, noise, prior=prior), learner.variance, model.variance
    assert variances == pytest.approx([expected_covariance.trace()] * 3)


def test_variance_without_samples_is_the_trace_of_the_prior():
    assert (
        td.variance(DAILY_SPACE, [], prior=2)
        == td.IncrementalLearner(DAILY_SPACE, prior=2).variance
        == pytest.approx(10)
    )
    assert td.design(DAILY_SPACE, 0, prior=2).value == pytest.approx(10)


def test_unknown_noise_is_estimated_without_the_prior(rng):
    x = rng.uniform(0, 24, 30)
    y = 0.01 * rng.normal(size=30)
    model = td.fit(DAILY_SPACE, x, y, prior=1e-5)
    noise_variance = td.fit(DAILY_SPACE, x, y).noise_scale
    expected = td.fit(DAILY_SPACE, x, y, noise_variance, prior=1e-5)
    np.testing.assert_allclose(model.coefficients, expected.coefficients)
    np.testing.assert_allclose(model.covariance, expected.covariance)
    with pytest.raises(td.InputError, match="give the noise"):
        td.fit(DAILY_SPACE, x[:4], y[:4], prior=1)


@pytest.mark.parametrize("criterion", ["I", "D", "E"])
@pytest.mark.parametrize("size", [1, 3])
def test_prior_permits_an_optimal_design_with_fewer_samples_than_parameters(criterion, size):
    prior = np.array([4, 2, 2, 0.5, 0.5])
    grid = np.arange(7, 23.1, 0.5)
    plan = td.design(DAILY_SPACE, size, within=[(7, 23)], prior=prior, criterion=criterion)
    grid_plan = td.design(DAILY_SPACE, size, candidates=grid, prior=prior, criterion=criterion)
    assert plan.lower_bound <= plan.value <= grid_plan.value * (1 + 1e-6)
    assert grid_plan.efficiency == 1
    assert plan.variance == pytest.approx(td.variance(DAILY_SPACE, plan.points, prior=prior))
    if criterion == "I":
        designs = itertools.combinations_with_replacement(grid[::2], size)
        min_variance = min(td.variance(DAILY_SPACE, x, prior=prior) for x in designs)
        assert grid_plan.value <= min_variance * (1 + 1e-9)


def test_prior_on_higher_harmonics_gives_a_design_that_identifies_them():
    first_order_plan = td.design(td.Trigonometric(1, 24), 12, within=[(7, 23)])
    bayesian_plan = td.design(DAILY_SPACE, 12, within=[(7, 23)], prior=[np.inf] * 3 + [1] * 2)
    assert len(np.unique(first_order_plan.points.round(1))) == 3
    assert len(np.unique(bayesian_plan.points.round(1))) >= 5
    assert td.variance(DAILY_SPACE, bayesian_plan.points) < 5


@pytest.mark.parametrize(
    ("prior", "cause"),
    [
        (0, "positive"),
        ([1, 2], "each of the 5"),
        (np.ones((5, 5)), "positive definite"),
        (np.nan, "NaN"),
    ],
)
def test_invalid_prior_raises_an_error_that_names_the_cause(prior, cause):
    with pytest.raises(td.InputError, match=f"prior.*{cause}"):
        td.design(DAILY_SPACE, 5, prior=prior)


def test_points_of_a_features_space_are_row_indices(rng):
    matrix = rng.normal(size=(40, 4)) * [1, 10, 100, 0.01]
    y = rng.normal(size=9)
    space = td.Features(matrix)
    plan = td.design(space, 9, existing=[3], repeats=False)
    rows = matrix[[3, *plan.points]]
    assert plan.points.dtype.kind == "i" and len({3, *plan.points}) == 10
    assert plan.value == pytest.approx(
        (matrix @ np.linalg.inv(rows.T @ rows) * matrix).sum(1).mean()
    )
    coefficients = space.transform @ td.fit(space, plan.points, y).coefficients
    np.testing.assert_allclose(coefficients, np.linalg.lstsq(matrix[plan.points], y)[0])
    assert len(set(td.sample("two_stage", space, 9))) == 9
    with pytest.raises(td.InputError, match=r"number of a row, from 0 to 39, not 1\.5"):
        td.score(space, [0, 1.5, 2, 3])
    with pytest.raises(td.InputError, match="column 4 is a combination"):
        td.Features(np.c_[matrix, matrix[:, 1] - matrix[:, 0]])


def test_trend_removes_the_prior_on_the_intercept():
    space = td.Trigonometric(1, 24)
    x = np.array([1.0, 5, 9, 14, 20])
    rows = np.c_[space.basis(x), x]
    expected = np.linalg.inv(rows.T @ rows + np.diag([0, 10, 10, 0])).diagonal()[1:3].sum()
    for options in ({}, {"within": [(0, 240)]}):
        assert td.score(space, x, prior=0.1, trend=1, **options).value == pytest.approx(expected)
