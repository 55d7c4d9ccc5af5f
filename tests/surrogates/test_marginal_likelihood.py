"""The kernels' derivatives and the Gaussian process's formulas, against their literal forms."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import trigdesign as td
from trigdesign.spaces.domains.pool import PoolDomain
from trigdesign.surrogates import gaussian_process
from trigdesign.surrogates.marginal_likelihood import evaluate_marginal_likelihood
from trigdesign.surrogates.noise_levels import KnownNoise, WhiteNoise
from trigdesign.surrogates.priors import build_surrogate_prior

SPACE = td.Polynomials(2, 3)
POINTS = np.random.default_rng(0).uniform(-1, 1, (15, 3))
VALUES = np.sin(POINTS @ [1, 2, 3])
POOL = PoolDomain(SPACE.domain, np.random.default_rng(1).uniform(-1, 1, (60, 3)))
KERNELS = [
    *build_surrogate_prior(SPACE.domain, SPACE, POINTS).kernels,
    *build_surrogate_prior(POOL, SPACE, POINTS).kernels,
    build_surrogate_prior(td.Trigonometric([1] * 3).domain, SPACE, POINTS).kernels[-1],
]
NOISE_LEVELS = [
    WhiteNoise(-3, 2, 0),
    KnownNoise.from_covariance(0.01 * (np.eye(15) + 0.5)),
]
for_each_kernel = pytest.mark.parametrize("kernel", KERNELS, ids=lambda each: type(each).__name__)


def compute_central_differences(function, variables):
    steps = 1e-5 * np.eye(len(variables))
    return np.array([function(variables + h) - function(variables - h) for h in steps]) / 2e-5


@for_each_kernel
def test_kernel_forms_agree_and_derivatives_match_differences(kernel, rng):
    parameters = rng.normal(0, 0.5, len(kernel.initial_parameters))
    features, vector = kernel.compute_features(POINTS), rng.normal(size=15)
    matrix, compute_derivatives = kernel.linearize_matrix(parameters, features)
    np.testing.assert_allclose(kernel.compute_covariances(parameters, features, features), matrix)
    np.testing.assert_allclose(kernel.compute_variances(parameters, features), matrix.diagonal())
    assert np.linalg.eigvalsh(matrix).min() > 0
    expected = compute_central_differences(
        lambda each: kernel.compute_covariances(each, features, features) @ vector, parameters
    )
    np.testing.assert_allclose(compute_derivatives(matrix, vector).jacobian, expected.T, atol=1e-6)


@for_each_kernel
@pytest.mark.parametrize("noise", NOISE_LEVELS)
def test_objective_is_the_log_posterior_and_has_its_gradient(kernel, noise, rng):
    variables = rng.normal(0, 0.5, len(kernel.initial_parameters) + 1)
    features, relative = kernel.compute_features(POINTS), noise.build_relative_covariance(range(15))

    def evaluate_variables(variables):
        return evaluate_marginal_likelihood(variables, kernel, features, VALUES, noise, relative)

    result = evaluate_variables(variables)
    matrix = kernel.compute_covariances(variables[:-1], features, features)
    matrix += np.exp(result.log_ratio) * relative
    scale = noise.compute_scale(result.log_ratio, VALUES @ np.linalg.solve(matrix, VALUES) / 15)
    log_likelihood = stats.multivariate_normal(cov=scale * matrix).logpdf(VALUES)
    expected = -2 * log_likelihood - 15 * np.log(2 * np.pi) + variables @ variables
    assert result.value == pytest.approx(expected)
    differences = compute_central_differences(
        lambda each: evaluate_variables(each).value, variables
    )
    np.testing.assert_allclose(result.gradient, differences, atol=1e-4)


def test_pool_residual_is_orthogonal_to_the_space():
    kernel = KERNELS[3]
    features = kernel.compute_features(POOL.points)
    residual = np.subtract(*(kernel.compute_covariances([c], features, features) for c in (1, 0)))
    np.testing.assert_allclose(residual @ SPACE.rows(POOL.points), 0, atol=1e-9)


@for_each_kernel
def test_loo_residuals_equal_refits_at_fixed_hyperparameters(kernel, monkeypatch):
    monkeypatch.setattr(gaussian_process, "MAX_TUNING_SAMPLE_COUNT", 12)
    noise = replace(NOISE_LEVELS[0], log_ratio_standard_deviation=0)
    process = gaussian_process.fit_gaussian_process(kernel, POINTS, VALUES, noise)
    matrix = kernel.compute_covariances(process.parameters, process.features, process.features)
    matrix += np.exp(-3) * np.eye(15)
    for index in range(15):
        others = np.delete(np.arange(15), index)
        weights = np.linalg.solve(matrix[np.ix_(others, others)], matrix[others, index])
        assert process.loo_residuals[index] == pytest.approx(
            VALUES[index] - weights @ VALUES[others]
        )
        variance = matrix[index, index] - weights @ matrix[others, index]
        assert process.loo_variances[index] == pytest.approx(process.scale * variance)
