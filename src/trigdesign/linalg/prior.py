"""A zero-mean Gaussian prior on the coefficients, represented by pseudo-observations.

A prior with precision matrix RᵀR is equivalent to extra samples with design matrix R, unit noise
variance and observed values zero, so the least squares solvers need no special case for it.

J is the integrated variance of the fit, and μ the number of parameters.
"""

import numpy as np
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import Array, Points, compute_qr_r_factor, require_finite_array
from trigdesign._utils.errors import InputError
from trigdesign.linalg.cholesky import require_dense_matrix_memory
from trigdesign.linalg.qr import IncrementalQR, compute_rank_tolerance
from trigdesign.noise.base import PerSampleNoise
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import ROUNDING_TOLERANCE


def build_prior_rows(space: Space, prior: ArrayLike | None) -> Array:
    """Return the matrix R for which RᵀR is the prior precision in the orthonormal basis.

    Parameters
    ----------
    space : Space
        The function space, of dimension μ.
    prior : float, array_like of shape (μ,) or (μ, μ), or None
        The prior variance, variances or covariance matrix of the coefficients in the user's basis.
        An infinite variance is a flat prior on that coefficient, and None is one on all of them.

    Returns
    -------
    ndarray of shape (k, μ)
        One row for each of the k finite variances.
    """
    parameter_count = space.dimension
    if prior is None:
        return np.zeros((0, parameter_count))
    require_dense_matrix_memory(space)
    covariance = require_finite_array(prior, "prior", allow_infinite=True)
    if covariance.shape not in {(), (parameter_count,), (parameter_count, parameter_count)}:
        raise InputError(
            f"prior must be a variance, one for each of the {parameter_count} coefficients, or "
            f"their covariance matrix; its shape is {covariance.shape}"
        )
    is_matrix = covariance.ndim == 2
    variances = covariance.diagonal() if is_matrix else np.broadcast_to(covariance, parameter_count)
    if variances.min() <= 0:
        raise InputError(
            f"prior must hold positive variances, not {variances.min():g}; use a small one for zero"
        )
    is_finite = np.isfinite(variances)
    standard_deviations = np.sqrt(variances[is_finite])
    rows = np.eye(parameter_count)[is_finite] / standard_deviations[:, None]
    if is_matrix:
        finite_covariance = covariance[np.ix_(is_finite, is_finite)]
        rows = _decorrelate_rows(rows, finite_covariance, standard_deviations)
    return rows if space.transform is None else rows @ space.transform


def marginalize_prior_intercept(prior_rows: Array, parameter_count: int) -> Array:
    """Return `prior_rows` with the first coefficient marginalized out, so that its prior is flat.

    Zero columns are appended up to `parameter_count`, which gives further parameters a flat prior.
    """
    if prior_rows[:, 0].any():
        # In triangular form, only the first row involves the first coefficient.
        prior_rows = compute_qr_r_factor(prior_rows)[1:]
    padding = np.zeros((len(prior_rows), parameter_count - prior_rows.shape[1]))
    return np.hstack([prior_rows, padding])


def compute_posterior_variance(
    space: Space, points: Points, noise: PerSampleNoise, prior_rows: Array
) -> float:
    """Return the trace J of the posterior covariance, or inf if the posterior is improper.

    `prior_rows` is the matrix R from `build_prior_rows`.
    """
    factorization = IncrementalQR.from_samples(
        lambda chunk: space.rows(points[chunk]), space.dimension, noise
    ).add_prior(prior_rows)
    solution = factorization.solve_minimum_norm(compute_rank_tolerance(space, points))
    return solution.variance if solution.is_full_rank else np.inf


def _decorrelate_rows(rows: Array, covariance: Array, standard_deviations: Array) -> Array:
    """Return L⁻¹ @ `rows`, where LLᵀ is the correlation matrix of `covariance`.

    Raises `InputError` unless `covariance` is symmetric and positive definite.
    """
    correlation = covariance / standard_deviations / standard_deviations[:, None]
    try:
        if np.abs(correlation - correlation.T).max(initial=0) <= ROUNDING_TOLERANCE:
            return np.asarray(np.linalg.solve(np.linalg.cholesky(correlation), rows))
    except np.linalg.LinAlgError:
        pass
    raise InputError("prior, as a matrix, must be symmetric and positive definite")
