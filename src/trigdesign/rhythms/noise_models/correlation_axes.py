"""The coordinates along which the noise of a time series may be serially correlated.

Each coordinate, or axis, gives one family of noise models. See "Noise models" in
docs/mathematics.md.

m is the number of samples.
"""

import numpy as np

from trigdesign._utils.arrays import Array

# The times are taken to wrap, as hours of the day do, if the fraction of negative steps among the
# nonzero ones is positive but below this. Shuffled times have about one half.
_MAX_RESTART_FRACTION = 0.35
# The times count as uneven if the largest gap exceeds this multiple of the median gap.
_UNEVEN_GAP_RATIO = 2.0
# With more distinct times, each band averages over so many gaps that the rank axis adds little.
_MAX_RANKED_TIME_COUNT = 512


def list_correlation_axes(times: Array, group_indices: Array | None) -> list[Array]:
    """Return the coordinate of every sample along each candidate axis.

    Parameters
    ----------
    times : ndarray of shape (m,)
        The sample times, in input order.
    group_indices : ndarray of shape (m,) or None
        The group of each sample.

    Returns
    -------
    list of ndarray of shape (m,)
        The first axis is `times`, or the sample index if all times are equal. With groups, the
        second axis concatenates the groups. Without groups, there follow the elapsed time if the
        times wrap, and the rank if they are uneven. The rank models a correlation between
        consecutive samples that does not depend on their distance.
    """
    if not np.ptp(times):
        return [np.arange(len(times), dtype=float)]
    elapsed_times = _unwrap_times(times)
    if group_indices is not None:
        return [times, _concatenate_groups(elapsed_times, group_indices)]
    axes = [times]
    if elapsed_times is not times:
        axes.append(elapsed_times)
    distinct_times = np.unique(elapsed_times)
    if len(distinct_times) <= _MAX_RANKED_TIME_COUNT:
        gaps = np.diff(distinct_times)
        if gaps.max() > _UNEVEN_GAP_RATIO * np.median(gaps):
            axes.append(np.searchsorted(distinct_times, elapsed_times).astype(float))
    return axes


def _unwrap_times(times: Array) -> Array:
    """Return the times with a cycle added at each restart, or `times` itself if they never wrap.

    A restart is a negative step, and the times wrap if restarts are a positive fraction below
    `_MAX_RESTART_FRACTION` of the nonzero steps. A cycle is the range of the times plus the median
    gap between the distinct times.
    """
    steps = np.diff(times)
    is_restart = steps < 0
    if not 0 < np.count_nonzero(is_restart) < _MAX_RESTART_FRACTION * np.count_nonzero(steps):
        return times
    cycle_length = np.ptp(times) + np.median(np.diff(np.unique(times)))
    return np.asarray(times + cycle_length * np.r_[0, np.cumsum(is_restart)])


def _concatenate_groups(times: Array, group_indices: Array) -> Array:
    """Return times with the groups in sequence, separated by at least the longest group's span."""
    start_times = np.full(group_indices.max() + 1, np.inf)
    np.minimum.at(start_times, group_indices, times)
    elapsed_times = times - start_times[group_indices]
    max_span = elapsed_times.max() or 1.0
    return np.asarray(elapsed_times + 2 * max_span * group_indices)
