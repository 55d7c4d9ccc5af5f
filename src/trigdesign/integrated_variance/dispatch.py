"""The integrated variance J of projection learning, for a design and for each of its prefixes.

`_ALGORITHMS` lists the algorithms in order of preference. Each returns None if it does not apply,
and the first result is used.

1. Tight frame: one J of a large design whose information matrix is a multiple of the identity.
2. Cholesky: one J, with independent noise and well-conditioned normal equations.
3. Small problem: Lagrange in place of the recurrence, to avoid loading numba, if J is finite.
4. Recurrence: a Haar space with independent noise, unless its rounding error check fails.
5. Lagrange: every problem whose μ × μ matrices fit in memory.

μ is the number of parameters, m the number of samples, and σ² the noise variance of a sample. In a
Haar space, any μ distinct points determine the function. P1 is Sugiyama and Ogawa's paper on
optimal sampling in trigonometric polynomial spaces.

See docs/mathematics.md, "Computing J".
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import (
    Array,
    Points,
    compute_squared_frobenius_norm,
    count_leading_true,
)
from trigdesign.integrated_variance.lagrange.overdetermined import compute_overdetermined_curve
from trigdesign.integrated_variance.lagrange.underdetermined import compute_underdetermined_curve
from trigdesign.integrated_variance.recurrence.allocation import (
    can_use_recurrence,
    check_work_limit,
    is_small_problem,
    supports_recurrence,
)
from trigdesign.integrated_variance.recurrence.curve import RecurrenceVarianceTracker, VarianceCurve
from trigdesign.linalg.cholesky import (
    is_tight_design,
    require_dense_matrix_memory,
    solve_normal_equations,
)
from trigdesign.linalg.prior import build_prior_rows, compute_posterior_variance
from trigdesign.noise.base import PerSampleNoise
from trigdesign.noise.conversion import NoiseLike, resolve_per_sample_noise
from trigdesign.spaces.base import Space
from trigdesign.spaces.legendre import Legendre

# The Cholesky algorithm, O(μ³), is faster than the recurrence, O(mμ), once m ≥ μ² / this.
_CHOLESKY_CROSSOVER_RATIO = 640
# In that comparison m is capped at this, since a larger μ would need gigabytes for the matrix.
_MAX_CROSSOVER_SAMPLE_COUNT = 40_000
# With fewer parameters, the Lagrange algorithm computes one J faster than compiled code loads.
_MIN_RECURRENCE_PARAMETER_COUNT = 200


class _VarianceProblem(NamedTuple):
    """The input of every algorithm: a design of at least one sample."""

    space: Space
    points: Points
    noise: PerSampleNoise
    #: Whether J is required after every sample. If not, the result has one entry, the final J.
    needs_all_prefixes: bool


def variance(
    space: Space, x: ArrayLike, noise: NoiseLike = 1.0, *, prior: ArrayLike | None = None
) -> float:
    """Return the integrated variance J of the fit to samples at `x`.

    J is the expected squared norm of the error that the noise causes in the fit: tr(XQX*), where X
    maps the values to the coefficients and Q is the noise covariance. For `Trigonometric` and
    `Legendre` on one input, it has a relative accuracy of 1e-8 however ill-conditioned the points
    are.

    Parameters
    ----------
    space : Space
        The function space of the fit.
    x : array_like of shape (m,) or (m, inputs)
        The sample points.
    noise : float, array_like, callable or Correlated, default 1.0
        The noise variance or covariance, as in `fit`.
    prior : array_like, optional
        The prior variance of the coefficients, as in `fit`. The result is then the trace of the
        posterior covariance, or `inf` if the posterior is improper.

    Returns
    -------
    float
        J, in the units of the noise variance. `inf` means unresolved: J overflows or, in other
        spaces, the design is too ill-conditioned for double precision.

    Examples
    --------
    >>> round(td.variance(td.Trigonometric(1, period=24), [0, 8, 16], noise=2.0), 9)
    2.0
    """
    points = space.validate_points(x)
    sample_noise = resolve_per_sample_noise(noise, space, points)
    prior_rows = build_prior_rows(space, prior)
    if len(prior_rows):
        return compute_posterior_variance(space, points, sample_noise, prior_rows)
    if not len(points):
        return 0.0
    problem = _VarianceProblem(space, points, sample_noise, needs_all_prefixes=False)
    return float(_run_first_applicable_algorithm(problem).variance[0])


def learning_curve(space: Space, x: ArrayLike, noise: NoiseLike = 1.0) -> Array:
    """Return the integrated variance J after each of the samples at `x`, taken in order.

    Parameters
    ----------
    space : Space
        The function space of the fit.
    x : array_like of shape (m,) or (m, inputs)
        The sample points.
    noise : float, array_like, callable or Correlated, default 1.0
        The noise variance or covariance, as in `fit`.

    Returns
    -------
    ndarray of shape (m,)
        Entry i is the `variance` of the first i + 1 samples.

    Examples
    --------
    >>> td.learning_curve(td.Trigonometric(1), [0, 2, 4, 1]).shape
    (4,)
    """
    return compute_variance_curve(space, space.validate_points(x), noise).variance


def compute_variance_curve(space: Space, points: Points, noise: NoiseLike) -> VarianceCurve:
    """Return J and log₁₀ J after each of the validated `points`."""
    sample_noise = resolve_per_sample_noise(noise, space, points)
    if not len(points):
        return VarianceCurve.from_variance(np.zeros(0))
    problem = _VarianceProblem(space, points, sample_noise, needs_all_prefixes=True)
    return _run_first_applicable_algorithm(problem)


def label_distinct_points(space: Space, points: Points) -> Array:
    """Return one label per point, numbering the distinct points from 0 by first appearance."""
    _, first_indices, labels = np.unique(
        space.label_distinct_points(points), return_index=True, return_inverse=True
    )
    return np.asarray(np.argsort(np.argsort(first_indices))[labels])


def _solve_by_tight_frame(problem: _VarianceProblem) -> VarianceCurve | None:
    """Return J = μ / Σσ⁻² if the design is a tight frame (P1 Theorem 1).

    This applies only where Cholesky is skipped, since that detects tight frames itself.
    """
    space, points, noise, needs_all_prefixes = problem
    if needs_all_prefixes or not _is_recurrence_faster_than_cholesky(problem):
        return None
    if not is_tight_design(space, points, noise):
        return None
    return VarianceCurve.from_variance(np.array([space.dimension / (1 / noise.variances).sum()]))


def _solve_by_cholesky(problem: _VarianceProblem) -> VarianceCurve | None:
    """Return the final J from the normal equations, if they are well conditioned and faster."""
    space, points, noise, needs_all_prefixes = problem
    if needs_all_prefixes or _is_recurrence_faster_than_cholesky(problem):
        return None
    solution = solve_normal_equations(space, points, noise)
    if solution is None:
        return None
    factor = solution.covariance_factor
    if isinstance(factor, float):
        trace = space.dimension * factor**2
    else:
        trace = compute_squared_frobenius_norm(factor)
    return VarianceCurve.from_variance(np.array([trace]))


def _solve_small_problem(problem: _VarianceProblem) -> VarianceCurve | None:
    """Return J from `_solve_by_lagrange` in place of the recurrence, so that numba is not loaded.

    The result is None unless the recurrence applies, `is_small_problem` holds, and J is finite.
    """
    space, points, noise, _ = problem
    if not (can_use_recurrence(space, noise) and is_small_problem(space.dimension, len(points))):
        return None
    curve = _solve_by_lagrange(problem)
    return curve if np.isfinite(curve.variance).all() else None


def _solve_by_recurrence(problem: _VarianceProblem) -> VarianceCurve | None:
    """Return J from the O(μ) updates, or None unless they apply and can guarantee its accuracy.

    It is also None if only the final J is required and μ < `_MIN_RECURRENCE_PARAMETER_COUNT`.
    Raises `InputError` if m·μ exceeds the limit of `check_work_limit`.
    """
    space, points, noise, needs_all_prefixes = problem
    if not can_use_recurrence(space, noise):
        return None
    if not needs_all_prefixes and space.dimension < _MIN_RECURRENCE_PARAMETER_COUNT:
        return None
    check_work_limit(space, len(points))
    tracker = RecurrenceVarianceTracker(space, float(noise.variances[0]))
    curve = tracker.add_samples(points[:, 0], noise.variances, is_final_batch=True)
    if curve is None or needs_all_prefixes:
        return curve
    return curve.select_entries([-1])


def _solve_by_lagrange(problem: _VarianceProblem) -> VarianceCurve:
    """Return J by dense linear algebra, with inf where it overflows or is too ill-conditioned.

    Raises `InputError` if the μ × μ matrices exceed the memory limit.
    """
    space, points, noise, needs_all_prefixes = problem
    min_sample_count = 1 if needs_all_prefixes else len(points)
    reason = ""
    if supports_recurrence(space):
        reason = ", for noise or points that rule out steps of O(μ),"
    require_dense_matrix_memory(space, reason)
    space, points = _translate_to_origin(space, points)
    labels = label_distinct_points(space, points)
    # The underdetermined stage ends with the first sample at the μ-th distinct point, if any.
    stage_end = min(count_leading_true(labels < space.dimension - 1) + 1, len(points))
    segments = []
    # Overflow and the NaNs that follow from it are expected here, and are reported as inf.
    with np.errstate(all="ignore"):
        if min_sample_count <= stage_end:
            stage_noise = noise.select_prefix(stage_end)
            segments.append(
                compute_underdetermined_curve(
                    space, points[:stage_end], labels[:stage_end], stage_noise, min_sample_count
                )
            )
        if stage_end < len(points):
            first_count = max(min_sample_count, stage_end + 1)
            segments.append(compute_overdetermined_curve(space, points, labels, noise, first_count))
    return VarianceCurve.from_variance(np.concatenate(segments))


_ALGORITHMS: tuple[Callable[[_VarianceProblem], VarianceCurve | None], ...] = (
    _solve_by_tight_frame,
    _solve_by_cholesky,
    _solve_small_problem,
    _solve_by_recurrence,
    _solve_by_lagrange,
)


def _run_first_applicable_algorithm(problem: _VarianceProblem) -> VarianceCurve:
    for algorithm in _ALGORITHMS:
        curve = algorithm(problem)
        if curve is not None:
            return curve
    raise AssertionError("the last entry of _ALGORITHMS must apply to every problem")


def _is_recurrence_faster_than_cholesky(problem: _VarianceProblem) -> bool:
    """Return whether the recurrence applies and m < μ² / `_CHOLESKY_CROSSOVER_RATIO`.

    Here m is capped at `_MAX_CROSSOVER_SAMPLE_COUNT`.
    """
    sample_count = min(len(problem.points), _MAX_CROSSOVER_SAMPLE_COUNT)
    return (
        can_use_recurrence(problem.space, problem.noise)
        and sample_count * _CHOLESKY_CROSSOVER_RATIO < problem.space.dimension**2
    )


def _translate_to_origin(space: Space, points: Points) -> tuple[Space, Points]:
    """Return an equivalent problem on an interval that starts at 0, if this one is far from 0.

    The quadrature nodes of a distant interval would be rounded coarsely, whereas the translation of
    its points is exact. Only a bounded Haar space is translated, and only if |lower endpoint|
    exceeds twice its extent.
    """
    lower, extent = space.domain.lower[0, 0], space.domain.extent[0]
    if space.is_haar_space and space.is_bounded and abs(lower) > 2 * extent:
        return Legendre(space.dimension - 1, (0, extent)), points - lower
    return space, points
