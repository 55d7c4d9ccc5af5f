"""Batch projection learning (P1 Definition 1), which is minimum-norm generalized least squares.

The normal equations are solved by Cholesky factorization if the noise is independent and they are
well conditioned. Every other problem, including any with a prior, is solved by QR factorization.

μ is the number of parameters, and m the number of samples. RSS is the weighted residual sum of
squares. P1 is Sugiyama and Ogawa's paper on optimal sampling in trigonometric polynomial spaces.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import Array, Points, compute_squared_norms, require_finite_array
from trigdesign._utils.errors import InputError
from trigdesign.linalg.cholesky import require_dense_matrix_memory, solve_normal_equations
from trigdesign.linalg.prior import build_prior_rows
from trigdesign.linalg.qr import IncrementalQR, compute_rank_tolerance
from trigdesign.noise.base import PerSampleNoise
from trigdesign.noise.conversion import NoiseLike, resolve_per_sample_noise
from trigdesign.regression.model import Model, evaluate_expansion
from trigdesign.spaces.base import Space

# An RSS below this fraction of the explained sum of squares has lost too many digits to
# cancellation, and is recomputed from the residuals.
_CANCELLATION_THRESHOLD = 1e-4
# The number of series per QR factorization, whose cost grows as the square of that number.
_SERIES_BATCH_SIZE = 64


def fit(
    space: Space,
    x: ArrayLike,
    y: ArrayLike,
    noise: NoiseLike | None = None,
    *,
    rescale: bool = False,
    prior: ArrayLike | None = None,
) -> Model:
    """Return the minimum-norm generalized least squares fit to the values `y` at `x`.

    This is projection learning (P1 Definition 1).

    Parameters
    ----------
    space : Space
        The function space of the fit, with μ basis functions.
    x : array_like of shape (m,) or (m, inputs)
        The sample points.
    y : array_like of shape (m,) or (m, series)
        The real or complex values. Several series share the factorization.
    noise : float, array_like, callable or Correlated, optional
        One variance for all samples, an array of m variances, a function that maps points to
        variances, a covariance matrix of shape (m, m), which may be singular, or a `Correlated`.
        By default the variances are equal, and are estimated from the residuals.
    rescale : bool, default False
        Whether `noise` is known only up to a factor, which is then estimated from the residuals.
    prior : float or array_like of shape (μ,) or (μ, μ), optional
        The variance or covariance of a zero-mean prior on the coefficients, with inf for a
        coefficient that has no prior. The result is then the posterior. An unknown noise level is
        estimated from the fit without the prior.

    Returns
    -------
    Model
        The coefficients and their uncertainty.

    Examples
    --------
    >>> x = np.arange(0, 48, 1.5)
    >>> y = 5 + np.cos(2 * np.pi * (x - 9) / 24) + np.sin(x**2) / 10
    >>> td.fit(td.Trigonometric(1, period=24), x, y).predict([9]).round()
    array([6.])
    """
    points = space.validate_points(x)
    values = parse_response_values(y, len(points), allow_complex=True)
    sample_noise = resolve_per_sample_noise(1.0 if noise is None else noise, space, points)
    is_noise_estimated = noise is None or rescale
    prior_rows = build_prior_rows(space, prior)
    if not len(prior_rows):
        return fit_least_squares(space, points, values, sample_noise, is_noise_estimated)
    if not is_noise_estimated:
        return _fit_by_qr(space, points, values, sample_noise, is_noise_estimated, prior_rows)

    if values.ndim > 1:
        raise InputError(
            f"with a prior, give the noise or fit one series at a time; y has shape {values.shape}"
        )
    unregularized = fit_least_squares(space, points, values, sample_noise, is_noise_estimated)
    if not unregularized.dof:
        raise InputError(
            f"with a prior, give the noise: the {len(points)} samples leave no residual degrees of "
            "freedom to estimate it"
        )
    if unregularized.noise_scale:
        prior_rows = prior_rows * np.sqrt(unregularized.noise_scale)
    else:  # The fit is exact, so the prior has zero weight against the samples.
        prior_rows = prior_rows[:0]
    posterior = _fit_by_qr(space, points, values, sample_noise, is_noise_estimated, prior_rows)
    return replace(posterior, rss=unregularized.rss, dof=unregularized.dof)


def parse_response_values(y: ArrayLike, sample_count: int, allow_complex: bool = False) -> Array:
    """Return `y` as a finite array of shape (`sample_count`,) or (`sample_count`, series).

    Raises `InputError` if `y` is empty, is not finite, or has another shape.
    """
    values = require_finite_array(y, "y", allow_complex=allow_complex)
    if values.shape[:1] != (sample_count,) or values.ndim > 2:
        raise InputError(
            f"y must hold one value for each of the {sample_count} points in x, or a column of "
            f"them for each series; its shape is {values.shape}"
        )
    if not values.size:
        raise InputError("x and y hold no samples")
    return values


def fit_least_squares(
    space: Space, points: Points, values: Array, noise: PerSampleNoise, is_noise_estimated: bool
) -> Model:
    """Return the result of `fit` without a prior, for arguments that are already validated."""
    solution = solve_normal_equations(space, points, noise, values)
    if solution is None:
        no_prior_rows = np.zeros((0, space.dimension))
        return _fit_by_qr(space, points, values, noise, is_noise_estimated, no_prior_rows)
    noise_deviations = noise.innovation_standard_deviations
    rss = compute_squared_norms(values.T / noise_deviations) - solution.explained_sum_of_squares
    if (rss < _CANCELLATION_THRESHOLD * solution.explained_sum_of_squares).any():
        rss = compute_squared_norms(
            (values - evaluate_expansion(space, points, solution.coefficients)).T / noise_deviations
        )
    return Model(
        space=space,
        coefficients=solution.coefficients,
        covariance_factor=solution.covariance_factor,
        null_basis=np.zeros((space.dimension, 0)),
        rss=rss if rss.ndim else float(rss),
        dof=len(points) - space.dimension,
        is_noise_estimated=is_noise_estimated,
    )


def _fit_by_qr(
    space: Space,
    points: Points,
    values: Array,
    noise: PerSampleNoise,
    is_noise_estimated: bool,
    prior_rows: Array,
) -> Model:
    """Return the fit by QR factorization, which is stable for any rank and any noise.

    `prior_rows` has shape (k, μ), with k = 0 for no prior. Its rows count as samples in `rss` and
    `dof`.
    """
    require_dense_matrix_memory(space)
    columns = values.reshape(len(values), -1)
    rank_tolerance = compute_rank_tolerance(space, points)
    coefficient_batches = []
    rss_batches = []
    for start in range(0, columns.shape[1], _SERIES_BATCH_SIZE):
        qr = IncrementalQR.from_samples(
            lambda samples: space.rows(points[samples]),
            space.dimension,
            noise,
            columns[:, start : start + _SERIES_BATCH_SIZE],
        )
        solution = qr.add_prior(prior_rows).solve_minimum_norm(rank_tolerance)
        coefficient_batches.append(solution.coefficients)
        rss_batches.append(qr.compute_rss(solution.coefficients))
    # The factor and the null space are the same in every batch. Exact samples leave zero columns.
    noisy_rank = int(np.count_nonzero(solution.covariance_factor.any(0)))
    model = Model(
        space=space,
        coefficients=np.hstack(coefficient_batches),
        covariance_factor=solution.covariance_factor,
        null_basis=solution.null_basis,
        rss=np.hstack(rss_batches),
        dof=qr.noisy_sample_count - noisy_rank,
        is_noise_estimated=is_noise_estimated,
        null_space_tolerance=rank_tolerance,
        is_posterior=bool(len(prior_rows)),
    )
    return model if values.ndim > 1 else model.series(0)
