"""Post-selection corrections to the prior odds against white noise.

A period or an order that is selected from the data absorbs the strongest low-frequency part of the
noise, so the residuals appear less correlated than the noise is. To compensate, the prior odds of
every other noise model are multiplied by a factor. The constants were calibrated by simulation, on
the tuning cases of `benchmarks/coverage.py`. See "Searching for a period" in docs/mathematics.md.
"""

import numpy as np

from trigdesign._utils.arrays import Array

# The factor for a period search grows with its bandwidth at this slope.
_SEARCH_FACTOR_SLOPE = 11.0
# The limit of that growth.
_MAX_SEARCH_FACTOR = 4.0
# Replicates leave fewer distinct times, so a search absorbs more of the evidence of a batch effect.
_SEARCH_FACTOR_SLOPE_WITH_REPLICATES = 32.0
# The limit is higher with replicates for the same reason.
_MAX_SEARCH_FACTOR_WITH_REPLICATES = 9.0
# The factor for a selected order of at most 1.
_FIRST_ORDER_FACTOR = 1.3
# The increment of that factor for a higher selected order, in a short series.
_HIGHER_ORDER_INCREMENT = 300.0
# The increment for the test of a further harmonic, in a short series with replicates.
_HARMONIC_INCREMENT_WITH_REPLICATES = 20.0
# The increments apply in full up to this count of samples or of distinct times.
_SHORT_SERIES_LENGTH = 24
# In a longer series the harmonics absorb little evidence, so the increments decay with this power.
_INCREMENT_DECAY_EXPONENT = 6


def compute_search_odds_factor(times: Array, bandwidth: float) -> float:
    """Return the odds factor for a period search. `compute_search_bandwidth` gives `bandwidth`.

    It grows linearly from 1 up to a limit. The slope and the limit are higher if `times` repeat.
    """
    has_replicates = len(np.unique(times)) < len(times)
    if has_replicates:
        factor = 1 + _SEARCH_FACTOR_SLOPE_WITH_REPLICATES * bandwidth
        return min(factor, _MAX_SEARCH_FACTOR_WITH_REPLICATES)
    return min(1 + _SEARCH_FACTOR_SLOPE * bandwidth, _MAX_SEARCH_FACTOR)


def compute_harmonic_odds_factor(times: Array) -> float:
    """Return the odds factor for the test of a further harmonic.

    It exceeds 1 only with replicates: at few distinct `times`, a batch effect resembles a harmonic.
    """
    time_count = len(np.unique(times))
    if time_count == len(times):
        return 1.0
    return 1 + _HARMONIC_INCREMENT_WITH_REPLICATES * _compute_increment_weight(time_count)


def compute_order_odds_factor(times: Array, order: int) -> float:
    """Return the odds factor for a fit whose `order` was selected from the samples at `times`.

    It is `_FIRST_ORDER_FACTOR` up to order 1. A higher order adds an increment that decays with the
    sample count, and gives at least `compute_harmonic_odds_factor`.
    """
    if order <= 1:
        return _FIRST_ORDER_FACTOR
    factor = _FIRST_ORDER_FACTOR + _HIGHER_ORDER_INCREMENT * _compute_increment_weight(len(times))
    return max(factor, compute_harmonic_odds_factor(times))


def _compute_increment_weight(series_length: int) -> float:
    """Return 1 up to `_SHORT_SERIES_LENGTH`, and a power of that / `series_length` above it."""
    return min(1.0, _SHORT_SERIES_LENGTH / series_length) ** _INCREMENT_DECAY_EXPONENT
