"""The intervals of one input within which a gradient method may move a design point.

The objective must be continuous in each, so they end at discontinuities of the basis and the noise.
"""

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign._utils.errors import InputError
from trigdesign.designs.problem.base import DesignProblem
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain
from trigdesign.spaces.numerics.narrow_features import NarrowFeaturePoints

# Adjacent noise variances whose logarithms differ by more may have a discontinuity between them.
_LOG_VARIANCE_JUMP = 0.1
# Intervals end this fraction of the domain before a discontinuity, so rounding cannot cross it.
_RELATIVE_MARGIN = 1e-11
# The noise is scanned for discontinuities at this multiple of the resolution of the basis.
_SCAN_OVERSAMPLING = 32
# Bisection narrows each step of the scan to about the margin.
_BISECTION_STEPS = 30
# Candidates approximate a continuum if they are this many times denser than the resolution.
_MIN_CANDIDATE_OVERSAMPLING = 6
# With fewer candidates per gap, the intervals are too short for a gradient method to help.
_MIN_CANDIDATES_PER_GAP = 8
# With more gaps, the candidates are treated as scattered.
_MAX_GAP_COUNT = 200


def compute_continuous_intervals(
    problem: DesignProblem, narrow_features: NarrowFeaturePoints
) -> Domain:
    """Return the region, split at discontinuities and without the spacing around existing points.

    A region on several inputs is returned unchanged. Raises InputError if no interval remains.
    """
    region = problem.region
    if region.input_count > 1:
        return region
    # The excluded intervals, with shape (count, 2).
    excluded = problem.space.discontinuities[:, None] + [-_RELATIVE_MARGIN * region.extent[0], 0]
    if problem.noise.is_point_dependent:
        excluded = np.vstack([_find_noise_discontinuities(problem, narrow_features), excluded])
    if min_distance := problem.spacing.min_distance:
        existing_points, _, _ = region.locate_in_windows(problem.existing_points)
        excluded = np.vstack([excluded, existing_points + np.array([-min_distance, min_distance])])
    if not len(excluded):
        return region
    if period := region.periods[0]:
        excluded = np.vstack([excluded - period, excluded, excluded + period])

    windows = np.hstack([region.lower, region.upper])
    for start, end in excluded:
        before = np.column_stack([windows[:, 0], np.minimum(windows[:, 1], start)])
        after = np.column_stack([np.maximum(windows[:, 0], end), windows[:, 1]])
        windows = np.vstack([before, after])
        windows = windows[windows[:, 0] <= windows[:, 1]]
    if not len(windows):
        raise InputError("spacing leaves no room beside the existing points")
    return problem.space.domain.restrict_to_windows(windows)


def compute_candidate_intervals(space: Space, x: Array, variances: Array) -> Domain | None:
    """Return the intervals that the sorted candidates `x` cover densely, or None if too sparse.

    `variances` holds the noise variance of each candidate. The intervals also end at jumps in the
    noise and at discontinuities of the basis.
    """
    domain = space.domain
    extent = min(domain.extent[0], np.ptp(x))
    max_step = extent / (_MIN_CANDIDATE_OVERSAMPLING * space.resolution[0])
    is_discontinuous = np.abs(np.diff(np.log(variances))) > _LOG_VARIANCE_JUMP
    is_discontinuous |= np.diff(np.searchsorted(space.discontinuities, x, "right")) > 0
    gap_indices = np.flatnonzero((np.diff(x) > max_step) | is_discontinuous)
    if len(gap_indices) > min(len(x) // _MIN_CANDIDATES_PER_GAP, _MAX_GAP_COUNT):
        return None
    intervals = np.column_stack([x[np.r_[0, gap_indices + 1]], x[np.r_[gap_indices, -1]]])
    # On a circle, the last interval may continue up to the first candidate of the next period.
    period = domain.periods[0]
    wraparound_jump = abs(np.log(variances[0] / variances[-1]))
    if period and x[0] + period - x[-1] <= max_step and wraparound_jump < _LOG_VARIANCE_JUMP:
        intervals[-1, 1] = x[0] + period
    return domain.restrict_to_windows(intervals)


def _find_noise_discontinuities(
    problem: DesignProblem, narrow_features: NarrowFeaturePoints
) -> Array:
    """Return a short interval around each discontinuity of the noise, with shape (count, 2)."""
    region = problem.region

    def compute_log_variances(x: Array) -> Array:
        return np.log(problem.compute_noise_variances(x[:, None]))

    # Each row of `grid` scans one window, at even points and at the narrow features.
    scan_size = _SCAN_OVERSAMPLING * problem.space.resolution[0]
    grid = np.linspace(region.lower[:, 0], region.upper[:, 0], scan_size).T
    feature_points = narrow_features.extend_grid(grid.reshape(-1, 1))[grid.size :]
    feature_points = region.wrap_points(region.locate_in_windows(feature_points)[0])
    grid = np.sort(np.hstack([grid, feature_points.T.clip(region.lower, region.upper)]))
    log_variances = compute_log_variances(grid.ravel()).reshape(grid.shape)
    is_steep = np.abs(np.diff(log_variances)) > _LOG_VARIANCE_JUMP
    left, right = grid[:, :-1][is_steep], grid[:, 1:][is_steep]
    if not len(left):
        return np.zeros((0, 2))

    for _ in range(_BISECTION_STEPS):
        middle = (left + right) / 2
        left_change = np.abs(compute_log_variances(middle) - compute_log_variances(left))
        right_change = np.abs(compute_log_variances(middle) - compute_log_variances(right))
        is_in_right_half = left_change < right_change
        left = np.where(is_in_right_half, middle, left)
        right = np.where(is_in_right_half, right, middle)
    margin = _RELATIVE_MARGIN * region.extent[0]
    intervals = np.column_stack([left - margin, right + margin])
    # Where the noise is steep but continuous, the change has vanished by now.
    jumps = np.abs(compute_log_variances(left) - compute_log_variances(right))
    return np.asarray(intervals[jumps > _LOG_VARIANCE_JUMP / 2])
