"""Wald statistics, and corrections of their p-values for multiple testing.

A search over a range of periods is corrected by Rice's formula for the expected number of
upcrossings; see "Searching for a period" in docs/mathematics.md. Tests of many series are corrected
by the false discovery rate (Benjamini and Hochberg, 1995).
"""

import math

import numpy as np

from trigdesign._utils.arrays import UNDERFLOW_FLOOR, Array
from trigdesign.regression.inference.distributions import compute_wald_p_value
from trigdesign.spaces.numerics.harmonics import TAU

# At these degrees of freedom F is practically χ², and more would cause cancellation in `lgamma`.
_MAX_SEARCH_DOF = 1e6


def compute_squared_mahalanobis(coefficients: Array, covariance: Array) -> Array:
    """Return the squared Mahalanobis distance θᵀC⁻¹θ of each coefficient vector θ from zero.

    Parameters
    ----------
    coefficients : ndarray of shape (q,) or (series, q)
        The vectors θ.
    covariance : ndarray of shape (q, q) or (series, q, q)
        One nonsingular covariance C for all vectors, or one for each.
    """
    if covariance.ndim == 2:
        solutions = np.linalg.solve(covariance, coefficients.T).T
    else:
        solutions = np.linalg.solve(covariance, coefficients[..., None])[..., 0]
    return np.asarray(np.vecdot(coefficients, solutions))


def compute_search_p_value(order: int, bandwidth: float, statistics: Array, dof: float) -> Array:
    """Return the probability that noise alone exceeds each Wald statistic at some searched period.

    It is 1 − (1 − p₁) exp(−N), where p₁ is the p-value at a single period. N is the expected number
    of upcrossings of the observed fraction of explained variance, by Rice's formula.

    Parameters
    ----------
    order : int
        The number of harmonics.
    bandwidth : float
        The size of the search, from `compute_search_bandwidth`.
    statistics : ndarray
        The Wald statistics of the harmonics at the best period.
    dof : float
        The residual degrees of freedom, or inf if the noise variance is known.
    """
    half_dof = min(dof, _MAX_SEARCH_DOF) / 2
    # The ratio of the explained to the residual sum of squares.
    ratios = np.clip(statistics / (2 * half_dof), UNDERFLOW_FLOOR, 1 / UNDERFLOW_FLOOR)
    log_rates = (order - 0.5) * np.log(ratios) - (order + half_dof - 1) * np.log1p(ratios)
    log_rates += math.lgamma(order + half_dof) - math.lgamma(order) - math.lgamma(half_dof + 0.5)
    rms_harmonic_number = math.sqrt((order + 1) * (2 * order + 1) / 6)
    angular_bandwidth = bandwidth * (TAU * rms_harmonic_number)
    upcrossing_counts = angular_bandwidth * np.exp(log_rates) / math.sqrt(math.pi)
    single_p_values = compute_wald_p_value(statistics, 2 * order, dof)
    return np.asarray(single_p_values - (1 - single_p_values) * np.expm1(-upcrossing_counts))


def compute_search_bandwidth(times: Array, weights: Array, periods: tuple[float, float]) -> float:
    """Return the searched frequency range times the weighted standard deviation of `times`.

    `periods` holds the shortest and the longest period. The result is dimensionless.
    """
    min_period, max_period = periods
    mean_time = np.average(times, weights=weights)
    time_variance = np.average((times - mean_time) ** 2, weights=weights)
    return float((1 / min_period - 1 / max_period) * np.sqrt(time_variance))


def compute_q_values(p_values: Array) -> Array:
    """Return the Benjamini-Hochberg adjusted p-values, with the shape (tests,) of `p_values`.

    Each is the lowest false discovery rate at which its test is rejected. A NaN stays NaN, and does
    not count as a test.
    """
    test_count = np.count_nonzero(~np.isnan(p_values))
    sort_order = np.argsort(p_values)[:test_count]  # NaN sorts last.
    discovery_rates = p_values[sort_order] * len(sort_order) / np.arange(1, test_count + 1)
    q_values = np.full(len(p_values), np.nan)
    q_values[sort_order] = np.minimum.accumulate(discovery_rates[::-1])[::-1]
    return q_values
