"""A lower bound on the criterion for every design that meets the constraints.

For any positive definite C, let g(x) = φᵀCΓCφ/σ²(x) be the sensitivity function, and F₀ the fixed
information. No design of n points is below tr(CΓ)² / (Σ g(x_i) + tr(CΓCF₀)), and the sum is at most
n·max g. By the equivalence theorem (Kiefer and Wolfowitz, 1960) the bound is tightest at the C of
the optimal approximate design, which is found by column generation. It is valid for any other C
too. It assumes independent noise. See "The lower bound" in docs/mathematics.md.

Here φ is the basis row and σ²(x) the noise variance at x, C stands for the covariance of the
coefficients, and tr(CΓ) is the linearized criterion.
"""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign._utils.errors import InputError
from trigdesign.designs.bounds.convex_relaxation import ConvexRelaxation
from trigdesign.designs.bounds.support import build_initial_support, find_sensitivity_maxima
from trigdesign.designs.problem.base import DesignProblem, cache_per_problem
from trigdesign.designs.problem.batched_linalg import evaluate_sensitivity
from trigdesign.designs.problem.builder import build_problem
from trigdesign.designs.problem.working_design import WorkingDesign
from trigdesign.noise.conversion import NoiseLike, resolve_noise
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain

# The relative duality gap of each round. Early ones are loose, since they lack the maxima of g.
_ROUND_GAPS = (1e-2, 3e-3, 1e-3)
# The largest target gap, however low the effort.
_MAX_TARGET_GAP = 0.05
# A point whose count is below this fraction of the largest is dropped, unless the gap is tiny.
_PRUNING_THRESHOLD = 1e-5
# The points that enter in a round start with this fraction of the size, in total.
_ENTERING_FRACTION = 0.3
#: With more parameters, the bound of a study would take far longer than its trials.
MAX_CERTIFIED_PARAMETER_COUNT = 2500


class ApproximateDesign(NamedTuple):
    """A design with fractional counts, and a lower bound for all designs of its size."""

    #: None if the grid or the candidate set is too large.
    support: WorkingDesign | None
    counts: Array
    #: In units of the problem's `variance_scale`.
    lower_bound: float


def compute_lower_bound(problem: DesignProblem, size: int, effort: float = 1.0) -> float | None:
    """Return a lower bound for `size` visits in the user's units, or None if none is certified.

    Correlated noise always gives None. An `effort` below 1 gives a looser bound in less time.
    """
    if not problem.noise.is_independent:
        return None
    if effort >= 1 and not (problem.is_without_replacement or problem.fixed_information.any()):
        return _compute_unit_size_bound(problem) / size * problem.variance_scale or None
    target_gap = min(_ROUND_GAPS[-1] / min(effort, 1), _MAX_TARGET_GAP)
    if problem.is_without_replacement:
        gaps = [target_gap]
    else:
        gaps = [*(gap for gap in _ROUND_GAPS if gap > target_gap), target_gap]
    solution = solve_approximate_design(problem, size, gaps, target_gap)
    return solution.lower_bound * problem.variance_scale or None


def compute_ideal_bound(problem: DesignProblem, size: int) -> float:
    """Return the analytic lower bound for `size` visits in the user's units, or 0 if unknown.

    It is unknown for noise that is correlated or depends on the point, and if `problem.ideal_value`
    is 0.
    """
    if problem.noise.is_point_dependent or not problem.noise.is_independent:
        return 0.0
    # No new point has a noise variance below `variance_scale`.
    precision = size + (problem.variance_scale / problem.existing_variances).sum()
    return float(problem.ideal_value / precision * problem.variance_scale)


@cache_per_problem
def _compute_unit_size_bound(problem: DesignProblem) -> float:
    """Return the lower bound for size 1, in units of `variance_scale`.

    With repeats and no fixed information, the bound scales as 1/size.
    """
    return solve_approximate_design(problem, 1, _ROUND_GAPS, _ROUND_GAPS[-1]).lower_bound


def compute_bound_constant(space: Space, region: Domain, noise: NoiseLike) -> float:
    """Return L such that every design of m points has an integrated variance of at least L/m.

    The result is NaN for correlated or zero noise, for a rank deficient or unbounded `region`, and
    if no bound is certified. Above `MAX_CERTIFIED_PARAMETER_COUNT` parameters, only the closed form
    for constant leverage and equal noise on the whole domain is used.
    """
    parameter_count = space.dimension
    noise = resolve_noise(noise, space)
    if (
        space.has_constant_leverage
        and noise.is_independent
        and not (noise.is_point_dependent or region.is_restricted)
    ):
        return float(noise.evaluate_variances(region.lower)[0] * parameter_count)
    if parameter_count > MAX_CERTIFIED_PARAMETER_COUNT or not region.is_finite:
        return np.nan
    try:
        problem = build_problem(space, within=region.windows, noise=noise)
        return parameter_count * (compute_lower_bound(problem, parameter_count) or np.nan)
    except InputError:  # The noise is correlated or zero, or the region is rank deficient.
        return np.nan


def solve_approximate_design(
    problem: DesignProblem, size: int, gaps: Iterable[float], target_gap: float
) -> ApproximateDesign:
    """Return the optimal approximate design with counts that sum to `size`, by column generation.

    Each round optimizes the counts on a small support, to the next relative duality gap in `gaps`,
    and then adds the maxima of g to the support. The rounds stop once the value is within
    `target_gap` of the bound for all allowed points.

    If there is no initial support, the result has a `support` of None and the analytic bound.
    """
    lower_bound = compute_ideal_bound(problem, size) / problem.variance_scale
    support = build_initial_support(problem)
    if support is None:
        return ApproximateDesign(None, np.zeros(0), lower_bound)
    counts = np.full(len(support.rows), size / len(support.rows))
    maxima = None
    for gap in gaps:
        if maxima:
            threshold = min(_PRUNING_THRESHOLD, 100 * gap)
            kept_indices = np.flatnonzero(counts > threshold * counts.max())
            support = support.select_points(kept_indices)
            is_in_support = np.isin(maxima.candidate_indices, support.candidate_indices)
            is_new = (maxima.candidate_indices < 0) | ~is_in_support
            support = support.append_points(maxima.select_points(is_new))
            new_counts = np.full(is_new.sum(), _ENTERING_FRACTION * size / len(is_new))
            counts = np.r_[counts[kept_indices], new_counts]
        relaxation = ConvexRelaxation(problem, size, support.rows)
        state = relaxation.optimize_counts(counts * (size / counts.sum()), lower_bound, gap)
        counts = state.counts
        if state.value < lower_bound * (1 + target_gap):
            break
        maxima, sensitivities = find_sensitivity_maxima(
            problem, partial(evaluate_sensitivity, state.sensitivity_matrix)
        )
        dual_bound = relaxation.compute_dual_bound(
            state.linearized_value, state.sensitivity_matrix, sensitivities
        )
        lower_bound = max(lower_bound, dual_bound)
        if state.value < lower_bound * (1 + target_gap):
            break
    return ApproximateDesign(support, counts, lower_bound)
