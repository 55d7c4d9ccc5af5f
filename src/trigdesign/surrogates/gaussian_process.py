"""Gaussian process regression, with leave-one-out (LOO) residuals.

The formulas are those of Rasmussen and Williams (2006), chapters 2 and 5. K is the kernel matrix
with the noise added, y the values, α = K⁻¹y, and s the process variance, which scales K.
"""

from dataclasses import dataclass

import numpy as np
lazy from scipy.linalg import solve_triangular

from trigdesign._utils.arrays import Array, Points, compute_squared_norms
from trigdesign.surrogates.kernels.base import KernelFamily
from trigdesign.surrogates.marginal_likelihood import (
    RELATIVE_JITTER,
    LikelihoodEvaluation,
    factorize_covariance,
    maximize_marginal_likelihood,
)
from trigdesign.surrogates.noise_levels import NoiseLevel

#: Hyperparameters are learned from a random subset of at most this many samples.
MAX_TUNING_SAMPLE_COUNT = 800
# The linear approximation of the hyperparameters' effect is not trusted above this leverage.
_MAX_LEVERAGE = 0.95


@dataclass(frozen=True)
class GaussianProcess:
    """The posterior of one kernel family, at its best hyperparameters."""

    kernel: KernelFamily
    parameters: Array
    features: Array
    cholesky: Array
    dual_coefficients: Array
    scale: float
    #: Each value minus its prediction from the others, allowing for the hyperparameters' change.
    loo_residuals: Array
    #: The variance that the process expects of each of those residuals, noise included.
    loo_variances: Array

    def predict_means(self, points: Points) -> Array:
        """Return the posterior mean at `points`."""
        features = self.kernel.compute_features(points)
        covariances = self.kernel.compute_covariances(self.parameters, features, self.features)
        return np.asarray(covariances @ self.dual_coefficients)

    def predict_variances(self, points: Points) -> Array:
        """Return the posterior variance of the function at `points`, without noise."""
        features = self.kernel.compute_features(points)
        covariances = self.kernel.compute_covariances(self.parameters, features, self.features)
        columns = np.vstack([np.ones(covariances.shape[1]), covariances]).T
        whitened = solve_triangular(self.cholesky, columns, lower=True, check_finite=False).T
        ones, whitened = whitened[0], whitened[1:]
        prior_variances = self.kernel.compute_variances(self.parameters, features)
        variances = prior_variances - compute_squared_norms(whitened)
        # The values were centered, so their mean adds its uncertainty, as in ordinary kriging.
        variances += (1 - whitened @ ones) ** 2 / (ones @ ones)
        return np.asarray(self.scale * np.maximum(variances, RELATIVE_JITTER * prior_variances))


def fit_gaussian_process(
    kernel: KernelFamily, points: Points, values: Array, noise: NoiseLevel
) -> GaussianProcess:
    """Return the posterior given `values`, which have a mean of 0 and a variance of about 1."""
    indices = np.arange(len(values))
    subset = np.sort(np.random.default_rng(0).permutation(indices)[:MAX_TUNING_SAMPLE_COUNT])
    optimum = maximize_marginal_likelihood(kernel, points[subset], values[subset], noise, subset)
    features = kernel.compute_features(points)
    if len(subset) == len(values):
        factorization, leverages = optimum.factorization, _compute_leverages(optimum)
    else:  # With this many samples, each has little effect on the hyperparameters.
        matrix = kernel.compute_covariances(optimum.parameters, features, features)
        matrix += np.exp(optimum.log_ratio) * noise.build_relative_covariance(indices)
        factorization, leverages = factorize_covariance(matrix, values), np.zeros(len(values))
    cholesky, precision, dual_coefficients = factorization
    scale = noise.compute_scale(optimum.log_ratio, values @ dual_coefficients / len(values))
    return GaussianProcess(
        kernel,
        optimum.parameters,
        features,
        cholesky,
        dual_coefficients,
        # The hyperparameters' uncertainty adds to that of a prediction as it does to a residual.
        scale / (1 - leverages.mean()),
        loo_residuals=dual_coefficients / precision.diagonal() / (1 - leverages),
        loo_variances=scale / precision.diagonal(),
    )


def _compute_leverages(optimum: LikelihoodEvaluation) -> Array:
    """Return the fraction by which fitting the hyperparameters has shrunk each LOO residual.

    To first order, the hyperparameters θ act as regressors with the columns (∂K/∂θ)·α. Their
    precision is that of their prior plus the average information matrix.
    """
    cholesky, precision, _ = optimum.factorization
    left_vectors, singular_values, _ = np.linalg.svd(optimum.information_root, full_matrices=False)
    shrunk = left_vectors * (singular_values / np.hypot(1, singular_values))
    explained = compute_squared_norms(solve_triangular(cholesky, shrunk, lower=True, trans="T"))
    return np.asarray((explained / precision.diagonal()).clip(max=_MAX_LEVERAGE))
