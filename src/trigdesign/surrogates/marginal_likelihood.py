"""Maximization of a Gaussian process's marginal likelihood times its hyperparameters' prior.

It is a trust-region Newton method with the average information matrix as the Hessian (Gilmour,
Thompson and Cullis, 1995), which takes about a third of the steps of L-BFGS. K is the kernel
matrix with the noise added, y the m values, α = K⁻¹y, and s the process variance, which scales K.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.linalg import cho_solve, solve_triangular
lazy from scipy.optimize import minimize

from trigdesign._utils.arrays import Array, Points, get_lapack_routine
from trigdesign._utils.errors import InputError
from trigdesign.surrogates.kernels.base import KernelFamily
from trigdesign.surrogates.noise_levels import NoiseLevel

#: The diagonal of K grows by this fraction, which exceeds the rounding errors of its entries.
RELATIVE_JITTER = 1e-13
# If K is still not positive definite, the jitter is multiplied by this until it is.
_JITTER_GROWTH = 30
# The search stops after this many steps, or at one that lowers −2 log(posterior) by less than the
# tolerance, which is statistically negligible.
_MAX_ITERATION_COUNT = 30
_OBJECTIVE_TOLERANCE = 0.5
# The initial and the largest length of a step, in prior standard deviations.
_INITIAL_STEP, _MAX_STEP = 1.5, 4.0


class Factorization(NamedTuple):
    """The lower Cholesky factor of K, the inverse K⁻¹, and α."""

    cholesky: Array
    precision: Array
    dual_coefficients: Array


class LikelihoodEvaluation(NamedTuple):
    """The objective at one value of the p variables: the kernel's parameters and the noise's."""

    parameters: Array
    #: The logarithm of the noise variance over s.
    log_ratio: float
    factorization: Factorization
    #: −2 log(posterior), up to a constant.
    value: float
    gradient: Array
    #: W of shape (m, p), such that WᵀW is the average information matrix.
    information_root: Array
    hessian: Array


def maximize_marginal_likelihood(
    kernel: KernelFamily, points: Points, values: Array, noise: NoiseLevel, sample_indices: Array
) -> LikelihoodEvaluation:
    """Return the evaluation at a local optimum. `sample_indices` locate the samples in `noise`."""
    features = kernel.compute_features(points)
    relative_covariance = noise.build_relative_covariance(sample_indices)

    @lru_cache(maxsize=2)
    def evaluate_variables(*variables: float) -> LikelihoodEvaluation:
        return evaluate_marginal_likelihood(
            np.array(variables), kernel, features, values, noise, relative_covariance
        )

    history = [np.inf]

    def stop_on_convergence(intermediate_result: Any) -> None:
        history.append(intermediate_result.fun)
        if 0 < history[-2] - history[-1] < _OBJECTIVE_TOLERANCE:  # A rejected step changes nothing.
            raise StopIteration

    result = minimize(
        lambda variables: evaluate_variables(*variables).value,
        np.append(kernel.initial_parameters, noise.initial_score),
        jac=lambda variables: evaluate_variables(*variables).gradient,
        hess=lambda variables: evaluate_variables(*variables).hessian,
        method="trust-exact",
        callback=stop_on_convergence,
        options={
            "maxiter": _MAX_ITERATION_COUNT,
            "initial_trust_radius": _INITIAL_STEP,
            "max_trust_radius": _MAX_STEP,
        },
    )
    return evaluate_variables(*result.x)


def evaluate_marginal_likelihood(
    variables: Array,
    kernel: KernelFamily,
    features: Array,
    values: Array,
    noise: NoiseLevel,
    relative_covariance: Array,
) -> LikelihoodEvaluation:
    """Return the objective and its derivatives. The last variable is the noise's standard score."""
    parameters, count = variables[:-1], len(values)
    log_ratio = noise.log_ratio_mean + noise.log_ratio_standard_deviation * variables[-1]
    linearization = kernel.linearize_matrix(parameters, features)
    noise_covariance = np.exp(log_ratio) * relative_covariance
    factorization = factorize_covariance(linearization.matrix + noise_covariance, values)
    cholesky, precision, dual = factorization
    mean_square = values @ dual / count
    scale = noise.compute_scale(log_ratio, mean_square)
    value = count * (mean_square / scale + np.log(scale)) + 2 * np.log(cholesky.diagonal()).sum()

    adjoint = precision - np.outer(dual, dual / scale)
    derivatives = linearization.compute_derivatives(adjoint, dual)
    # The second term is the effect on s. It vanishes if s has its maximum likelihood value.
    by_log_ratio = np.vdot(adjoint, noise_covariance) + count * (mean_square / scale - 1)
    gradient = np.append(derivatives.gradient, noise.log_ratio_standard_deviation * by_log_ratio)

    jacobian = np.column_stack([derivatives.jacobian, noise_covariance @ dual])
    jacobian += np.outer(values, noise.compute_scale_sensitivities(jacobian, values, dual))
    jacobian[:, -1] *= noise.log_ratio_standard_deviation
    root = solve_triangular(cholesky, jacobian, lower=True, check_finite=False) / np.sqrt(2 * scale)
    hessian = 2 * (np.eye(len(variables)) + root.T @ root)
    hessian[:-1, :-1] += derivatives.curvature
    return LikelihoodEvaluation(
        parameters,
        log_ratio,
        factorization,
        value + variables @ variables,
        gradient + 2 * variables,
        root,
        hessian,
    )


def factorize_covariance(matrix: Array, values: Array) -> Factorization:
    """Return the factorization of `matrix`, whose diagonal is overwritten with a jitter added."""
    diagonal, jitter = matrix.diagonal().copy(), RELATIVE_JITTER
    while True:
        np.fill_diagonal(matrix, diagonal * (1 + jitter))
        cholesky, status = get_lapack_routine("potrf", matrix.dtype)(matrix.T, lower=True)
        if not status:
            break
        if jitter > 1:
            raise InputError("the kernel overflows at these points; x lies too far in the tails")
        jitter *= _JITTER_GROWTH
    triangle, _ = get_lapack_routine("potri", matrix.dtype)(cholesky, lower=True)
    precision = triangle.T + triangle
    np.fill_diagonal(precision, triangle.diagonal())
    dual_coefficients = cho_solve((cholesky, True), values, check_finite=False)
    return Factorization(cholesky, precision, dual_coefficients)
