"""Wilcoxon's signed-rank test and the Hodges–Lehmann estimate, for two schemes paired by seed.

The test uses only the ranks of the log ratios, so it is robust to heavy tails and to unresolved
(infinite) trials. Seeds in which the schemes tie are dropped, and differences of equal magnitude
get their midrank. Conditional on those ranks, the level is exact for two schemes with the same
distribution; above `_MAX_ENUMERATION_COUNT` seeds, the normal approximation is used. The number of
seeds that an inconclusive comparison needs follows Noether (1987).
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from trigdesign._utils.arrays import Array

#: The type I error rate of one two-sided test. All sizes of a table together have twice this rate.
SIGNIFICANCE_LEVEL = 0.025
#: With fewer seeds, even a win in every seed is not significant.
MIN_SEED_COUNT = math.ceil(math.log2(2 / SIGNIFICANCE_LEVEL))
BETTER = "better"
WORSE = "worse"
INCONCLUSIVE = "inconclusive"
# A relative difference up to this is rounding error, and counts as a tie.
_TIE_TOLERANCE = 1e-6
# Replaces the logarithm of a ratio of zero or inf. It exceeds that of any ratio of finite doubles.
_MAX_LOG_RATIO = 1e4
# Replaces an infinite difference. It is small enough that sums of two do not overflow.
_MAX_DIFFERENCE = np.finfo(float).max / 4
# Up to this many seeds, the null distribution and the Walsh averages are enumerated.
_MAX_ENUMERATION_COUNT = 300
# The power that the test should have with `seeds_needed` seeds.
_TARGET_POWER = 0.8


class PairedComparison(NamedTuple):
    """The outcome of a paired comparison. The field names are columns of comparison.csv.

    Attributes
    ----------
    ratio : float
        The Hodges–Lehmann estimate of the scheme's value over the baseline's, from the seeds that
        are not tied. It is NaN if some value is negative, or if all are infinite.
    low, high : float
        The confidence limits of `ratio`, obtained by inverting the test.
    verdict : str
        `BETTER`, `WORSE` or `INCONCLUSIVE`, for the scheme relative to the baseline.
    seeds_needed : int or None
        For an inconclusive comparison, the total number of seeds that would detect the observed
        effect. It is None if there is a verdict, or no observed effect.
    wins, losses : int
        The numbers of seeds in which the scheme has the lower value, and the higher value.
    """

    ratio: float
    low: float
    high: float
    verdict: str
    seeds_needed: int | None
    wins: int
    losses: int


def compare_paired_samples(
    values: Array,
    baseline_values: Array,
    significance_level: float = SIGNIFICANCE_LEVEL,
    is_deterministic: bool = False,
) -> PairedComparison:
    """Return the signed-rank comparison of `values` with `baseline_values`, where lower is better.

    Parameters
    ----------
    values, baseline_values : ndarray of shape (seed_count,)
        Paired observations, which may be infinite. Their log ratios are tested or, if any is
        negative, their differences.
    significance_level : float
        The level of the two-sided test. The interval has coverage 1 − `significance_level`.
    is_deterministic : bool
        Whether the observations are free of randomness, so that one pair decides the verdict.
    """
    uses_ratios = min(values.min(), baseline_values.min()) >= 0
    differences = _compute_sorted_differences(values, baseline_values, uses_ratios)
    nonzero_differences = differences[differences != 0]

    verdict = _decide_verdict(nonzero_differences, significance_level, is_deterministic)
    seeds_needed = None
    if verdict == INCONCLUSIVE:
        seeds_needed = _estimate_required_seed_count(
            nonzero_differences, len(differences), significance_level
        )

    estimates = np.full(3, np.nan)
    is_unresolved = np.isinf(values).all() and np.isinf(baseline_values).all()
    if uses_ratios and not is_unresolved:
        log_ratios = nonzero_differences if len(nonzero_differences) else differences
        with np.errstate(over="ignore"):
            estimates = np.exp(_estimate_shift(log_ratios, significance_level, is_deterministic))
    ratio, low, high = estimates.tolist()

    wins = int(np.count_nonzero(nonzero_differences < 0))
    losses = len(nonzero_differences) - wins
    return PairedComparison(ratio, low, high, verdict, seeds_needed, wins, losses)


def _compute_sorted_differences(values: Array, baseline_values: Array, uses_ratios: bool) -> Array:
    """Return the sorted log ratios or differences, clipped to finite values, with ties as 0.

    A tie is a relative difference of at most `_TIE_TOLERANCE`, or a pair of equal infinities.
    """
    scale: Array | float
    with np.errstate(divide="ignore", invalid="ignore"):
        if uses_ratios:
            differences = np.log(values) - np.log(baseline_values)
            scale = 1.0
        else:
            differences = values - baseline_values
            scale = np.minimum(np.abs(values), np.abs(baseline_values))
    limit = _MAX_LOG_RATIO if uses_ratios else _MAX_DIFFERENCE
    # The NaN of two infinite values fails this comparison, and so counts as a tie.
    is_untied = np.abs(differences) > _TIE_TOLERANCE * scale
    return np.sort(np.where(is_untied, differences, 0).clip(-limit, limit))


def _decide_verdict(differences: Array, significance_level: float, is_deterministic: bool) -> str:
    """Return the verdict of the two-sided test on nonzero `differences`.

    Negative differences favor `BETTER`. With `is_deterministic`, the larger rank sum decides
    without a test. With no differences, the verdict is `INCONCLUSIVE`.
    """
    if not len(differences):
        return INCONCLUSIVE
    _, group_indices, group_sizes = np.unique(
        np.abs(differences), return_inverse=True, return_counts=True
    )
    # Doubling makes the midranks integers.
    doubled_ranks = (2 * group_sizes.cumsum() - group_sizes + 1)[group_indices]
    win_rank_sum = int(doubled_ranks[differences < 0].sum())
    loss_rank_sum = int(doubled_ranks[differences > 0].sum())
    if not is_deterministic:
        one_sided_p_value = _compute_tail_probability(
            doubled_ranks, min(win_rank_sum, loss_rank_sum)
        )
        if one_sided_p_value > significance_level / 2:
            return INCONCLUSIVE
    return BETTER if win_rank_sum > loss_rank_sum else WORSE


def _compute_tail_probability(ranks: Array, rank_sum: int) -> float:
    """Return the probability that a random subset of `ranks` sums to at most `rank_sum`."""
    if len(ranks) > _MAX_ENUMERATION_COUNT:
        continuity_correction = ranks.min() / 2
        standard_deviation = np.linalg.norm(ranks) / 2
        z_score = (rank_sum + continuity_correction - ranks.sum() / 2) / standard_deviation
        return float(ndtr(z_score))
    return float(_compute_sum_distribution(ranks, rank_sum).sum())


def _compute_sum_distribution(ranks: Array, max_sum: int) -> Array:
    """Return the probability of each sum from 0 to `max_sum`, of a random subset of `ranks`."""
    probabilities = np.r_[1.0, np.zeros(max_sum)]
    for rank in ranks:
        probabilities[rank:] += probabilities[:-rank].copy()
        probabilities /= 2
    return np.asarray(probabilities)


def _estimate_shift(differences: Array, significance_level: float, is_deterministic: bool) -> Array:
    """Return the Hodges–Lehmann estimate from sorted `differences`, and its confidence limits.

    The result is [estimate, low, high]. With too few differences to reject any shift, the limits
    are ±inf or, if `is_deterministic`, the extreme differences.
    """
    pair_count = len(differences) * (len(differences) + 1) // 2
    critical_rank = _compute_critical_rank(len(differences), significance_level)
    limit_rank = critical_rank or 1
    median_ranks = [(pair_count + 1) // 2, pair_count // 2 + 1]
    ranks = np.array([*median_ranks, limit_rank, pair_count + 1 - limit_rank])
    *middle_averages, low, high = _select_walsh_averages(differences, ranks)
    if not (critical_rank or is_deterministic):  # With so few seeds, no shift can be rejected.
        low, high = -np.inf, np.inf
    return np.array([np.mean(middle_averages), low, high])


@cache
def _compute_critical_rank(count: int, significance_level: float) -> int:
    """Return how many of the lowest rank sums of `count` untied pairs the test rejects."""
    if count > _MAX_ENUMERATION_COUNT:
        standard_deviation = math.sqrt(count * (count + 1) * (2 * count + 1) / 24)
        return int(count * (count + 1) / 4 + ndtri(significance_level / 2) * standard_deviation)
    probabilities = _compute_sum_distribution(np.arange(1, count + 1), count * (count + 1) // 2)
    return int(np.count_nonzero(probabilities.cumsum() <= significance_level / 2))


def _select_walsh_averages(differences: Array, ranks: Array) -> Array:
    """Return the averages (dᵢ + dⱼ)/2, i ≤ j, of sorted `differences` with the 1-based `ranks`."""
    if len(differences) <= _MAX_ENUMERATION_COUNT:
        pair_sums = np.add.outer(differences, differences)[np.triu_indices(len(differences))]
        return np.asarray(np.sort(pair_sums)[ranks - 1] / 2)
    averages = []
    for rank in ranks:
        # Bisection over the ordinals of the doubles ends on the exact value, within 64 steps.
        low = _convert_float_to_ordinal(differences[0])
        high = _convert_float_to_ordinal(differences[-1])
        while low < high:
            middle = (low + high) // 2
            if _count_walsh_averages(differences, _convert_ordinal_to_float(middle)) >= rank:
                high = middle
            else:
                low = middle + 1
        averages.append(_convert_ordinal_to_float(low))
    return np.array(averages)


def _convert_float_to_ordinal(value: float) -> int:
    """Return the signed index of `value` among all doubles in increasing order, with 0 at zero."""
    return int(np.sign(value)) * int(np.abs(np.float64(value)).view(np.int64))


def _convert_ordinal_to_float(ordinal: int) -> float:
    """Invert `_convert_float_to_ordinal`."""
    return math.copysign(np.int64(abs(ordinal)).view(np.float64), ordinal)


def _count_walsh_averages(differences: Array, threshold: float) -> int:
    """Return how many Walsh averages of the sorted `differences` are at most `threshold`."""
    stop_indices = np.searchsorted(differences - threshold, threshold - differences, "right")
    return int((stop_indices - np.arange(len(differences))).clip(0).sum())


def _estimate_required_seed_count(
    differences: Array, seed_count: int, significance_level: float
) -> int | None:
    """Return Noether's (1987) sample size for sorted nonzero `differences`, scaled up for ties.

    The result exceeds `seed_count`. It is None if the estimated effect is zero.
    """
    untied_count = len(differences)
    nonpositive_count = _count_walsh_averages(differences, 0)
    nonnegative_count = _count_walsh_averages(-differences[::-1], 0)
    if nonpositive_count == nonnegative_count:
        return None
    # This estimates P(dᵢ + dⱼ < 0) − 1/2.
    effect_size = (nonpositive_count - nonnegative_count) / (untied_count * (untied_count + 1))
    z_sum = ndtri(1 - significance_level / 2) + ndtri(_TARGET_POWER)
    required_untied_count = z_sum**2 / (3 * effect_size**2)
    return max(math.ceil(required_untied_count * seed_count / untied_count), seed_count + 1)
