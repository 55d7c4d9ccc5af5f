"""Detection of sentinel values: numbers such as −200 that a logger writes for a missing value.

The test is a heuristic for outliers. A candidate is one of the few most extreme values that is an
integer, is repeated, or is a conventional code such as −999. It is a sentinel if its gap to the
other values is large relative to their range. The stronger the evidence, the smaller the threshold.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign._utils.errors import Option
from trigdesign.io.tables.column import TableColumn


class _GapThresholds(NamedTuple):
    """The gap above which a candidate is a sentinel, in multiples of the other values' range."""

    negative: float
    #: It is the larger one, because measurements are often skewed to the right.
    positive: float


# At most this many distinct sentinels are considered on each side of the data.
_MAX_CANDIDATES_PER_SIDE = 3
# A conventional code is the strongest evidence.
_CONVENTIONAL_CODE_THRESHOLDS = _GapThresholds(negative=0.5, positive=3.0)
# An extreme value that repeats exactly is weaker evidence.
_REPEATED_VALUE_THRESHOLDS = _GapThresholds(negative=1.0, positive=5.0)
# An integer that occurs once is the weakest evidence.
_SINGLE_VALUE_THRESHOLDS = _GapThresholds(negative=3.0, positive=20.0)
# Among fewer distinct values, such as doses or scores, a large gap is no evidence.
_MIN_DISTINCT_VALUES = 8
# Magnitudes from this one up are overflow or fill values.
_MIN_OVERFLOW_MAGNITUDE = 1e30
# Runs of nines such as 99.99 and 999.25, and the limits of integer types.
_CONVENTIONAL_CODES = frozenset(
    [float(f"{'9' * digits}.{'9' * decimals}") for digits in range(1, 9) for decimals in range(5)]
    + [float(f"{'9' * digits}.25") for digits in range(3, 9)]
    + [2**15 - 1, 2**15, 2**16 - 1, 2**31 - 1, 2**31]
) - {9.0}


def reject_sentinels(values: Array, columns: Sequence[TableColumn], keep: Sequence[float]) -> None:
    """Raise `InputError` if `values` contains a sentinel, naming the first cell that has it.

    Parameters
    ----------
    values
        The parsed numbers, of shape (rows, len(columns)), with NaN for missing ones. They are
        tested together, so the columns must have a common scale.
    columns
        The columns from which the `values` were parsed.
    keep
        Values that the user has declared valid.
    """
    sentinel = _find_sentinel(values, keep)
    if sentinel is None:
        return
    is_sentinel = values == sentinel
    column_index = int(is_sentinel.any(0).argmax())
    raise columns[column_index].build_cell_error(
        is_sentinel[:, column_index],
        t"looks like a sentinel for a missing value; "
        t"pass {Option('missing')}={sentinel:.15g} to leave it out, or "
        t"{Option('keep')}={sentinel:.15g} to use it",
    )


def _find_sentinel(values: Array, keep: Sequence[float]) -> float | None:
    """Return the most extreme sentinel in `values`, preferring the low side, or None."""
    # Testing the two extremes first avoids sorting in the common case.
    extremes = [ufunc.reduce(values, None, initial=np.nan) for ufunc in (np.fmin, np.fmax)]
    if not any(
        _is_candidate(extreme, int(np.sum(values == extreme))) or extreme in keep
        for extreme in extremes
    ):
        return None
    tested_values = values[~np.isnan(values) & ~np.isin(values, keep)]
    distinct, counts = np.unique(tested_values, return_counts=True)
    max_low_count = _count_leading_candidates(distinct, counts)
    max_high_count = _count_leading_candidates(distinct[::-1], counts[::-1])
    for low_count, high_count in product(range(max_low_count + 1), range(max_high_count + 1)):
        start, end = low_count, len(distinct) - high_count
        if end - start < 2:
            continue
        # Sentinels on opposite sides mask each other, so both sides are trimmed together. The
        # innermost trimmed value of each side must then be isolated from the remaining ones.
        innermost_indices = []
        if low_count:
            innermost_indices.append(start - 1)
        if high_count:
            innermost_indices.append(end)
        if innermost_indices and all(
            _is_isolated(distinct[index], counts[index], distinct[start:end], counts[start:end])
            for index in innermost_indices
        ):
            return float(distinct[0] if low_count else distinct[-1])
    return None


def _count_leading_candidates(values: Array, counts: Array) -> int:
    """Return the length of the initial run of candidates in `values`, up to the limit per side."""
    are_candidates = map(_is_candidate, values[:_MAX_CANDIDATES_PER_SIDE], counts, strict=False)
    return [*are_candidates, False].index(False)


def _is_candidate(value: float, count: int) -> bool:
    """Return whether `value` is nonzero, and is repeated, an integer or a conventional code."""
    if value == 0:  # Zero is too often a valid measurement.
        return False
    return count > 1 or float(value).is_integer() or _is_conventional_code(value)


def _is_conventional_code(value: float) -> bool:
    """Return whether |`value`| is a run of nines, an integer type's limit, or at least 1e30."""
    return abs(value) in _CONVENTIONAL_CODES or abs(value) >= _MIN_OVERFLOW_MAGNITUDE


def _is_isolated(value: float, count: int, other_values: Array, other_counts: Array) -> bool:
    """Return whether a candidate is far enough from the sorted distinct `other_values`.

    `count` and `other_counts` are numbers of occurrences. A value between the data and zero is
    never isolated. Among fewer than `_MIN_DISTINCT_VALUES`, only a conventional code can be.
    """
    minimum, maximum = other_values[0], other_values[-1]
    if 0 < value < minimum or maximum < value < 0:  # It lies between the data and zero.
        return False
    gap = max(minimum - value, value - maximum)
    data_range = maximum - minimum
    if _is_conventional_code(value):
        thresholds = _CONVENTIONAL_CODE_THRESHOLDS
    elif len(other_values) < _MIN_DISTINCT_VALUES:
        return False
    elif count > 1 and value < 0 <= minimum:
        # Only the candidate is negative. The range of skewed data may far exceed the gap, so the
        # gap is compared with the spread of the lowest values.
        quartile_index = np.searchsorted(other_counts.cumsum(), other_counts.sum() / 4)
        low_quantile = max(other_values[quartile_index], other_values[_MIN_DISTINCT_VALUES - 1])
        return bool(gap > min(data_range, low_quantile - minimum))
    elif count > 1:
        thresholds = _REPEATED_VALUE_THRESHOLDS
    else:
        thresholds = _SINGLE_VALUE_THRESHOLDS
    threshold = thresholds.positive if value > 0 else thresholds.negative
    return bool(gap > threshold * data_range)
