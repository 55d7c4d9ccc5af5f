"""The null distributions of Wald statistics (F and χ²) and of standardized coefficients (t).

The Wald statistic of q coefficients is their squared Mahalanobis distance from zero. Under Gaussian
noise it is q times an F(q, dof) variable. A `dof` of inf means that the noise variance is known,
which gives the χ² and the normal distribution.
"""

import math
from functools import cache

import numpy as np
lazy from scipy.special import fdtrc, fdtri, stdtrit

from trigdesign._utils.arrays import ScalarOrPerSeries

# This replaces infinite degrees of freedom. F then equals χ² to more digits than a p-value needs.
_MAX_DOF = 1e12
# With more terms, the finite sum for the tail could overflow.
_MAX_SERIES_TERM_COUNT = 40


def compute_wald_p_value(
    statistic: ScalarOrPerSeries, term_count: int, dof: float
) -> ScalarOrPerSeries:
    """Return the probability that the Wald statistic of `term_count` terms exceeds `statistic`.

    `dof` is the residual degrees of freedom. The result is NaN if `dof` is 0.
    """
    dof = float(min(dof, _MAX_DOF))
    if term_count % 2 == 0 and term_count <= _MAX_SERIES_TERM_COUNT:
        return _sum_even_tail_series(statistic, term_count, dof)
    # Double precision keeps small tail probabilities of single-precision input from underflowing.
    return fdtrc(term_count, dof, np.asarray(statistic, float) / term_count)


def _sum_even_tail_series(
    statistic: ScalarOrPerSeries, term_count: int, dof: float
) -> ScalarOrPerSeries:
    """Return `compute_wald_p_value` for an even `term_count`, by a finite sum.

    The sum is Abramowitz and Stegun, 26.6.4. Harmonics come in pairs of terms, and this is four
    times as fast as `fdtrc` for them.
    """
    log_tail = -dof / 2 * np.log1p(statistic / dof)
    if term_count > 2:
        with np.errstate(divide="ignore"):
            explained_fraction = np.reciprocal(1 + np.divide(dof, statistic), dtype=float)
        series = 1.0
        for index in range(term_count // 2 - 1, 0, -1):
            series = 1 + series * explained_fraction * (dof / 2 + index - 1) / index
        log_tail = np.minimum(log_tail + np.log(series), 0)
    return np.exp(log_tail)


@cache
def compute_wald_critical_value(alpha: float, term_count: int, dof: float) -> float:
    """Return the statistic for which `compute_wald_p_value` gives `alpha`."""
    dof = min(dof, _MAX_DOF)
    if term_count == 2:
        return dof * math.expm1(-2 / dof * math.log(alpha))
    # The reciprocal of the lower quantile avoids computing 1 − alpha, which can round to 1.
    return float(term_count / fdtri(dof, term_count, alpha))


@cache
def compute_t_critical_value(level: float, dof: float) -> float:
    """Return the half-width, in standard errors, of a two-sided t interval at this `level`."""
    return float(-stdtrit(dof, (1 - level) / 2))
