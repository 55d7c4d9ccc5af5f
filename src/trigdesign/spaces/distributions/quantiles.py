"""Quantiles by Hermite interpolation of the inverse CDF (Hörmann and Leydold, 2003).

The argument is the normal score z = Φ⁻¹(probability), which resolves both tails. SciPy's own
quantile function takes milliseconds per point for some distributions, and fails in far tails.
"""

import numpy as np
lazy from scipy.special import logsumexp, ndtri_exp

from trigdesign._utils.arrays import Array
from trigdesign.spaces.distributions.density import Density
from trigdesign.spaces.distributions.discretization import (
    build_composite_rule,
    evaluate_finite_log_density,
    subdivide_cells,
)

# Each cell is split into this many intervals, which gives quantiles about eight digits.
_INTERVALS_PER_CELL = 48
# A cubic is monotone if its end slopes are at most this multiple of its mean slope.
_MAX_RELATIVE_SLOPE = 3
# This replaces an infinite score. It is beyond that of any probability that does not underflow.
_MAX_SCORE = 60.0


class QuantileTable:
    """The quantile function of `density`, conditional on sorted, disjoint (start, end) `cells`."""

    def __init__(self, density: Density, cells: Array) -> None:
        intervals = subdivide_cells(cells, _INTERVALS_PER_CELL)
        log_masses = logsumexp(build_composite_rule(density, intervals, 0).log_weights, axis=1)
        log_total = logsumexp(log_masses)
        scores = _compute_edge_scores(log_masses - log_total)
        has_mass = np.diff(scores) > 0
        self._intervals = intervals[has_mass]
        self._scores = np.column_stack([scores[:-1], scores[1:]])[has_mass]
        # The slope dx/dz is the ratio of the normal density to this one.
        log_slopes = -(self._scores**2 + np.log(2 * np.pi)) / 2 + log_total
        log_slopes -= evaluate_finite_log_density(density, self._intervals)
        log_slopes += np.log(np.diff(self._scores) / np.diff(self._intervals))
        self._relative_slopes = np.exp(log_slopes.clip(max=np.log(_MAX_RELATIVE_SLOPE)))

    @property
    def score_range(self) -> tuple[float, float]:
        """The scores between which quantiles are resolved, and beyond which there is no mass."""
        return float(self._scores[0, 1]), float(self._scores[-1, 0])

    def evaluate_quantiles(self, scores: Array) -> Array:
        """Return the quantile at each of the normal `scores`."""
        indices = np.searchsorted(self._scores[1:, 0], scores)
        first_scores, last_scores = self._scores[indices].T
        first_slopes, last_slopes = self._relative_slopes[indices].T
        starts, ends = self._intervals[indices].T
        t = ((scores - first_scores) / (last_scores - first_scores)).clip(0, 1)
        fractions = t + t * (1 - t) * ((first_slopes - 1) * (1 - t) - (last_slopes - 1) * t)
        return np.asarray((starts + fractions * (ends - starts)).clip(starts, ends))


def _compute_edge_scores(log_masses: Array) -> Array:
    """Return the normal score of each edge of consecutive intervals, from the nearer tail."""
    log_below = np.r_[-np.inf, np.logaddexp.accumulate(log_masses)]
    log_above = np.r_[np.logaddexp.accumulate(log_masses[::-1])[::-1], -np.inf]
    scores = ndtri_exp(np.minimum(log_below, log_above)) * np.where(log_below < log_above, 1, -1)
    return np.maximum.accumulate(scores.clip(-_MAX_SCORE, _MAX_SCORE))
