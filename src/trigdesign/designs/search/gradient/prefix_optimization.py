"""Optimization of a sequence so that every prefix is a good design, for the `anytime` method.

The objective is the maximum of m·J(m) over the prefix lengths m ≥ μ. It is minimized by L-BFGS-B
with p-norm continuation. See "The search" in docs/mathematics.md.

J(m) is the integrated variance tr(C_m Γ) of the fit to the first m points, C_m the covariance of
its coefficients, and μ the number of parameters.
"""

from functools import partial

import numpy as np

from trigdesign._utils.arrays import Array, Points
from trigdesign.designs.problem.base import DesignProblem
from trigdesign.designs.search.gradient.point_optimizer import ContinuationStage, PointOptimizer
from trigdesign.linalg.rank_one_updates import apply_gram_matrix, compute_sequential_gains

# The p of each continuation stage. The p-norm approaches the maximum as p rises.
_NORM_EXPONENTS = (30, 120, 600)
# With this p the norm is effectively the maximum, by which the result is compared with the start.
_COMPARISON_NORM_EXPONENT = 1e6
# The iterations of a stage at effort 1, unless the operation budget allows fewer.
_MAX_ITERATIONS = 120
# The operation budget of a stage at effort 1, where an iteration counts as μ³.
_FLOP_BUDGET = 4e8
# A stage stops when an iteration decreases the objective by less than this.
_TOLERANCE = 1e-9
# The initial perturbation of a point, as a fraction of the basis's shortest length scale.
_RELATIVE_PERTURBATION = 0.1
# That of the first μ points, which is smaller because they start as an optimal design.
_LEADING_RELATIVE_PERTURBATION = 0.01


def optimize_prefixes(
    problem: DesignProblem, initial_points: Points, rng: np.random.Generator, effort: float
) -> Points:
    """Return a sequence whose maximum of m·J(m) over m ≥ μ is at most that of `initial_points`.

    The number of iterations is proportional to `effort`. If it rounds to zero, the result is
    `initial_points`.
    """
    parameter_count = problem.space.dimension
    iteration_count = round(effort * min(_MAX_ITERATIONS, _FLOP_BUDGET / parameter_count**3))
    if not iteration_count:
        return initial_points
    intervals = problem.feasible_intervals
    assert intervals is not None

    # A greedy sequence on the circle is a saddle point, so it is perturbed first.
    length_scale = intervals.total_lengths / problem.space.resolution
    points, lower, upper = intervals.locate_in_windows(initial_points)
    is_leading = np.arange(len(points))[:, None] < parameter_count
    relative_stds = np.where(is_leading, _LEADING_RELATIVE_PERTURBATION, _RELATIVE_PERTURBATION)
    perturbations = relative_stds * length_scale * rng.normal(size=points.shape)
    points = (points + perturbations).clip(lower, upper)

    stage = ContinuationStage(iteration_count, _TOLERANCE)
    for norm_exponent in _NORM_EXPONENTS:
        optimizer = PointOptimizer(problem, points)
        row_objective = partial(_compute_log_prefix_norm, problem, norm_exponent)
        points = optimizer.minimize_objective(optimizer.wrap_row_objective(row_objective), stage)

    def compute_log_maximum(sequence: Points) -> float:
        rows = problem.evaluate_whitened_rows(sequence)
        return _compute_log_prefix_norm(problem, _COMPARISON_NORM_EXPONENT, rows)[0]

    return min(points, initial_points, key=compute_log_maximum)


def _compute_log_prefix_norm(
    problem: DesignProblem, norm_exponent: float, rows: Array
) -> tuple[float, Array]:
    """Return the log of the p-norm of m·J(m), and its gradient with respect to the rows.

    With gain vectors g_j, each C_m is C_end + Σ_{j>m} g_j g_jᵀ. The gradient for row a_i is
    −2 Σ_{m≥i} w_m C_m Γ C_m a_i, and expanding C_m turns that sum into matrix products.
    """
    parameter_count = problem.space.dimension
    initial_covariance = problem.compute_covariance(rows[:parameter_count])
    gains = compute_sequential_gains(initial_covariance, rows[parameter_count:])
    final_covariance = problem.compute_covariance(rows)
    final_variance, _, gram_matrix = problem.criterion.compute_linearization(final_covariance, 1.0)
    gram_gains = apply_gram_matrix(gains, gram_matrix)
    decreases = np.vecdot(gains, gram_gains)
    variances = final_variance + np.r_[decreases[::-1].cumsum()[::-1], 0]

    log_values = np.log(variances * np.arange(parameter_count, len(rows) + 1))
    norm_terms = np.exp(norm_exponent * (log_values - log_values.max()))
    value = log_values.max() + np.log(norm_terms.sum()) / norm_exponent
    # w_m is the derivative of the value with respect to J(m).
    weights = norm_terms / norm_terms.sum() / variances
    # The total weight of the prefixes that end before each row, and before each gain.
    weight_before_row = np.r_[np.zeros(parameter_count), weights[:-1].cumsum()]
    weight_before_gain = weight_before_row[parameter_count:]
    # Entry (i, j) is the total weight of the prefixes that contain row i but end before gain j.
    weight_between = np.maximum(weight_before_gain - weight_before_row[:, None], 0)

    # a_iᵀg_j where gain j comes after row i, ΓC_end a_i, and g_jᵀΓg_k.
    row_gain_products = np.triu(rows @ gains.T, 1 - parameter_count)
    final_products = apply_gram_matrix(rows @ final_covariance, gram_matrix)
    gain_products = gram_gains @ gains.T

    # The terms whose left factor is some g_j g_jᵀ.
    pair_weights = np.minimum.outer(weight_before_gain, weight_before_gain)
    gain_coefficients = row_gain_products @ (gain_products * pair_weights)
    gain_coefficients[parameter_count:] -= weight_before_gain[:, None] * (
        row_gain_products[parameter_count:] @ gain_products
    )
    gain_coefficients = np.triu(
        gain_coefficients + weight_between * (final_products @ gains.T), 1 - parameter_count
    )
    # The terms whose left factor is C_end.
    weight_from_row = (weights.sum() - weight_before_row)[:, None]
    final_coefficients = (
        weight_from_row * final_products + (weight_between * row_gain_products) @ gram_gains
    )
    return value, -2 * (final_coefficients @ final_covariance + gain_coefficients @ gains)
