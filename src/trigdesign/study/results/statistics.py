"""Quantiles, means and confidence intervals over independent trials.

Every function reduces the first axis of `values`, which has one entry per trial. An unresolved
trial (beyond double precision) is inf and counts as larger than any other. The interval for the
median is distribution-free. That for the mean is Student's, with Hall's (1992) transformation for
skewness, widened to Zou and Donner's (2008) lognormal limit because integrated variances and
squared errors have heavy upper tails.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import bdtr, chdtri, ndtri, stdtrit

from trigdesign._utils.arrays import UNDERFLOW_FLOOR, Array

#: The probability that a confidence interval misses the true value, on each side.
TAIL_PROBABILITY = 0.025
#: Appended to a statistic's name for its estimate, its lower limit and its upper limit.
ESTIMATE_SUFFIXES = ("", "_low", "_high")
_QUANTILE_LEVELS = {"median": 0.5, "q10": 0.1, "q25": 0.25, "q75": 0.75, "q90": 0.9}
# If one trial exceeds the upper quartile by this factor, still rarer ones may determine the mean.
_OUTLIER_RATIO = 10
# Above this many trials, that factor grows in proportion, as one trial weighs less in the mean.
_OUTLIER_REFERENCE_COUNT = 40
# The variance of the logarithms is capped at this multiple of their upper semivariance. Squared
# errors have a long lower tail in the logarithm, which says nothing about large values.
_MAX_SEMIVARIANCE_RATIO = 1.3
# Below this variance of the logarithms, the skewness is small enough for Hall's correction.
_MIN_LOG_VARIANCE = 0.1


def compute_quantiles(values: Array, levels: Sequence[float]) -> Array:
    """Return linearly interpolated quantiles, of shape (len(levels), *values.shape[1:]).

    A quantile that is interpolated from an infinite value is inf, where NumPy's would be NaN.
    """
    sorted_values = np.sort(values, axis=0)
    quantiles = []
    for level in levels:
        index, fraction = divmod(level * (len(sorted_values) - 1), 1)
        quantile = sorted_values[int(index)]
        if fraction:
            quantile = quantile * (1 - fraction) + sorted_values[int(index) + 1] * fraction
        quantiles.append(quantile)
    return np.array(quantiles)


def compute_mean(values: Array) -> Array:
    """Return the mean over the first axis, dividing first so that the sum cannot overflow."""
    mean: Array = (values / len(values)).sum(0)
    return mean


def compute_median_interval(values: Array, signed: bool = False) -> Array:
    """Return a 95% confidence interval for the median, from order statistics.

    It is valid for any distribution. With fewer than six trials it is unbounded.

    Parameters
    ----------
    values : ndarray of shape (trial_count, ...)
        The trials.
    signed : bool
        Whether the quantity can be negative, even if these trials are not.

    Returns
    -------
    ndarray of shape (2, ...)
        The lower and upper limits.
    """
    trial_count = len(values)
    binomial_cdf = bdtr(np.arange(trial_count // 2), trial_count, 0.5)
    rank = np.count_nonzero(binomial_cdf <= TAIL_PROBABILITY)
    if not rank:
        return _build_unbounded_interval(values, signed)
    return np.sort(values, axis=0)[[rank - 1, trial_count - rank]]


def compute_mean_interval(
    values: Array, signed: bool = False, tail_probability: float = TAIL_PROBABILITY
) -> Array:
    """Return Student's interval for the mean, with Hall's (1992) correction for skewness.

    For widely dispersed positive values, the upper limit is at least that of a lognormal mean. It
    is inf where a few trials dominate, since such a sample says little about the mean. For
    nonnegative values, the lower limit is at least `tail_probability` times the mean. With one
    trial, or a mean that is not finite, the interval is unbounded.

    Parameters
    ----------
    values : ndarray of shape (trial_count, ...)
        The trials.
    signed : bool
        Whether the quantity can be negative, even if these trials are not.
    tail_probability : float
        The probability that the interval misses the mean, on each side.

    Returns
    -------
    ndarray of shape (2, ...)
        The lower and upper limits.
    """
    trial_count = len(values)
    unbounded_interval = _build_unbounded_interval(values, signed)
    if trial_count < 2:
        return unbounded_interval
    is_nonnegative = unbounded_interval[0] == 0
    with np.errstate(invalid="ignore", over="ignore"):
        mean = compute_mean(values)
        max_magnitude = np.abs(values).max(0) + UNDERFLOW_FLOOR
        low, high = _compute_hall_interval(values, mean, max_magnitude, tail_probability)
        upper_quartile = compute_quantiles(values, [0.75])[0]
        count_factor = max(1, trial_count / _OUTLIER_REFERENCE_COUNT)
        has_outlier = is_nonnegative & (
            max_magnitude / _OUTLIER_RATIO > upper_quartile * count_factor + UNDERFLOW_FLOOR
        )
    # By Markov's inequality, a positive mean is below this with at most the tail probability.
    markov_limit = tail_probability * mean
    lognormal_limit = _compute_lognormal_upper_limit(values, tail_probability)
    low = np.where(is_nonnegative, np.maximum(low, markov_limit), low)
    high = np.where(is_nonnegative, np.fmax(high, lognormal_limit), high)
    interval = np.array(
        [np.where(has_outlier, markov_limit, low), np.where(has_outlier, np.inf, high)]
    )
    return np.where(np.isfinite(mean), interval, unbounded_interval)


def compute_summary_statistics(
    values: Array, is_deterministic: Array, signed: bool = False
) -> dict[str, Array]:
    """Return quantiles, the mean, and 95% confidence intervals for the median and the mean.

    Parameters
    ----------
    values : ndarray of shape (trial_count, ...)
        The trials.
    is_deterministic : ndarray of bool, of shape (...)
        Where the trials are free of randomness, so that the intervals have zero width.
    signed : bool
        Whether the quantity can be negative, even if these trials are not.

    Returns
    -------
    dict of ndarray of shape (...)
        The keys are ``median``, ``q10``, ``q25``, ``q75``, ``q90``, ``mean``, ``median_low``,
        ``median_high``, ``mean_low`` and ``mean_high``.
    """
    with np.errstate(invalid="ignore"):
        quantiles = compute_quantiles(values, list(_QUANTILE_LEVELS.values()))
        statistics = dict(zip(_QUANTILE_LEVELS, quantiles, strict=True))
        statistics["mean"] = compute_mean(values)
    intervals = {
        "median": compute_median_interval(values, signed),
        "mean": compute_mean_interval(values, signed),
    }
    for name, interval in intervals.items():
        estimate = statistics[name]
        low, high = np.where(is_deterministic | np.isnan(estimate), estimate, interval)
        statistics[f"{name}_low"] = low
        statistics[f"{name}_high"] = high
    return statistics


def _compute_hall_interval(
    values: Array, mean: Array, scale: Array, tail_probability: float
) -> Array:
    """Return Hall's (1992) limits for the mean. Dividing by `scale` keeps the moments finite."""
    trial_count = len(values)
    residuals = values / scale - mean / scale
    standard_deviation = np.sqrt((residuals**2).sum(0) / (trial_count - 1))
    skewness = compute_mean((residuals / (standard_deviation + UNDERFLOW_FLOOR)) ** 3)
    half_width = stdtrit(trial_count - 1, 1 - tail_probability) / np.sqrt(trial_count)
    shifts = np.array([sign * half_width - skewness / (6 * trial_count) for sign in (1, -1)])
    # This inverts Hall's cubic transformation, in a form that does not divide by the skewness.
    root = np.cbrt(1 + skewness * shifts)
    return np.asarray(mean - scale * standard_deviation * 3 * shifts / (root**2 + root + 1))


def _compute_lognormal_upper_limit(values: Array, tail_probability: float) -> Array:
    """Return Zou and Donner's (2008) upper confidence limit, or NaN where it does not apply.

    It applies to positive values whose logarithms have a variance above `_MIN_LOG_VARIANCE`.
    """
    dof = len(values) - 1
    with np.errstate(all="ignore"):
        logs = np.log(values)
        semivariance = ((logs - np.median(logs, 0)).clip(0) ** 2).sum(0) / (dof / 2)
        variance = np.minimum(logs.var(0, ddof=1), _MAX_SEMIVARIANCE_RATIO * semivariance)
        location_margin = ndtri(1 - tail_probability) * np.sqrt(variance / len(values))
        variance_margin = variance / 2 * (dof / chdtri(dof, 1 - tail_probability) - 1)
        margin = np.hypot(location_margin, variance_margin)
        limit = np.exp(logs.mean(0) + variance / 2 + margin)
    return np.where(variance > _MIN_LOG_VARIANCE, limit, np.nan)


def _build_unbounded_interval(values: Array, signed: bool) -> Array:
    """Return the limits [0, inf] for a nonnegative quantity, and otherwise [−inf, inf]."""
    low = np.where((values >= 0).all(0) & (not signed), 0, -np.inf)
    return np.array([low, np.full(low.shape, np.inf)])
