"""Blocked greedy selection: several steps of P2's two-stage scheme per pass over the μ × μ state.

The candidates of all steps of a block are multiplied by the state in one matrix product. Within
the block, each step is corrected only for the samples selected since the block began, and the
state is then updated with all of them at once, as in a blocked left-looking factorization. A block
ends early if the corrections would lose too many digits to cancellation. The noise must be
independent with positive variances, and the rows real. `rank_one_updates` defines the terms.

C = FFᵀ is the covariance of the μ coefficients, and J = tr C the integrated variance of the fit. A
candidate has the basis row φ and the noise variance σ². P2 is Sugiyama and Ogawa's paper on
two-stage incremental active learning.
"""

from collections.abc import Callable

import numpy as np

from trigdesign._utils.arrays import Array, compute_squared_norms
from trigdesign.linalg.rank_one_updates import (
    compute_criterion_decrease,
    compute_gain_vector,
    compute_variance_increase,
    downdate_covariance_products,
    subtract_product,
)
from trigdesign.linalg.square_root_rls import SquareRootEstimator

#: Returns the basis rows, of shape (reference_count, μ), whose summed prediction variance is to be
#: minimized. It is called once per step. With None, J is minimized instead.
ReferenceRowsProvider = Callable[[], Array] | None

# A quadratic form that corrections reduce below this fraction of its initial value is inaccurate.
_CANCELLATION_TOLERANCE = 1e-6
# Costs with a relative difference below this are equal up to rounding error.
_TIE_TOLERANCE = 1e-12


def select_rank_increasing_block(
    estimator: SquareRootEstimator, rows: Array, variances: Array, thresholds: Array
) -> list[int]:
    """Select at each step the candidate that increases J the least (stage 1 of P2 Figure 1).

    Parameters
    ----------
    estimator : SquareRootEstimator
        A rank-deficient state, which is updated in place with the selected samples.
    rows : ndarray of shape (step_count, candidate_count, μ)
        The basis rows of the candidates of each step.
    variances : ndarray of shape (step_count, candidate_count)
        Their noise variances.
    thresholds : ndarray of shape (step_count, candidate_count)
        The block ends before a step in which the squared null-space residual ψ̃ of any candidate
        is at or below its threshold. It also ends at full rank.

    Returns
    -------
    list of int
        The index of the selected candidate for each completed step. It may be empty.
    """
    rank = estimator.rank
    parameter_count = len(estimator.factor_and_null_basis)
    step_count = min(len(rows), parameter_count - rank)
    # The last axis is [projection on F | on the null basis | on the noise of the block's samples].
    column_count = parameter_count + step_count
    null_columns = slice(rank, parameter_count)
    projections = np.zeros((step_count, rows.shape[1], column_count))
    projections[..., :parameter_count] = _multiply_stacked_rows(
        rows[:step_count], estimator.factor_and_null_basis
    )
    residual_floors = np.maximum(
        thresholds[:step_count],
        _CANCELLATION_TOLERANCE * compute_squared_norms(projections[..., null_columns]),
    ).tolist()
    # The first step has no corrections, and so no cancellation.
    residual_floors[0] = thresholds[0].tolist()

    # A product with `column_groups` sums the squares outside and inside the null columns.
    variance_indicator = np.ones(column_count)
    variance_indicator[null_columns] = 0
    column_groups = np.column_stack([variance_indicator, 1 - variance_indicator])

    gains = np.zeros((step_count, column_count))
    selected_indices = []
    steps = zip(residual_floors, variances.tolist(), strict=False)
    for step, (floors, noise_variances) in enumerate(steps):
        corrected = downdate_covariance_products(
            projections[step], projections[step, :, null_columns], gains[:step], null_columns
        )
        fit_variances, squared_residuals = ((corrected * corrected) @ column_groups).T.tolist()
        if any(map(float.__le__, squared_residuals, floors, strict=False)):
            break
        increases = [
            compute_variance_increase(noise_variance + fit_variance, squared_residual)
            for noise_variance, fit_variance, squared_residual in zip(
                noise_variances, fit_variances, squared_residuals, strict=True
            )
        ]
        best_index = find_first_minimum(increases)
        corrected[best_index, parameter_count + step] = -(noise_variances[best_index] ** 0.5)
        gains[step] = compute_gain_vector(corrected[best_index], squared_residuals[best_index])
        selected_indices.append(best_index)

    if selected_indices:
        selection = np.arange(len(selected_indices)), selected_indices
        estimator.apply_rank_increasing_update(
            rows[selection],
            projections[selection][:, :parameter_count],
            np.sqrt(variances[selection]),
        )
    return selected_indices


def select_block_by_factor(
    estimator: SquareRootEstimator,
    rows: Array,
    variances: Array,
    reference_provider: ReferenceRowsProvider,
) -> list[int]:
    """Select at each step the candidate that decreases J the most (stage 2 of P2 Figure 1).

    The full-rank `estimator` is updated in place in square-root form, which is necessary while J
    is too large for updates of C to be accurate. `rows`, `variances` and the result are as in
    `select_rank_increasing_block`, but at least one step is completed.
    """
    factor = estimator.covariance_factor
    projections = _multiply_stacked_rows(rows, factor)
    covariance_products = _multiply_stacked_rows(projections, factor.T)
    products = np.concatenate([projections, covariance_products], axis=2)
    selected_indices, _ = _select_largest_decreases(
        projections, products, variances, reference_provider
    )
    selection = np.arange(len(selected_indices)), selected_indices
    estimator.apply_rank_preserving_update(
        rows[selection], projections[selection], np.sqrt(variances[selection])
    )
    return selected_indices


def select_block_by_covariance(
    covariance: Array, rows: Array, variances: Array, reference_provider: ReferenceRowsProvider
) -> list[int]:
    """Select as `select_block_by_factor` does, at half the cost, by updating C itself.

    `covariance` has shape (μ, μ), must be Fortran-ordered, and is updated in place.
    """
    products = _multiply_stacked_rows(rows, covariance)
    selected_indices, gains = _select_largest_decreases(
        rows, products, variances, reference_provider
    )
    subtract_product(covariance, gains.T, gains)
    return selected_indices


def find_first_minimum(costs: list[float]) -> int:
    """Return the first index whose cost is within a relative `_TIE_TOLERANCE` of the minimum."""
    min_cost = min(costs)
    tie_threshold = min_cost + _TIE_TOLERANCE * abs(min_cost)
    return [cost <= tie_threshold for cost in costs].index(True)


def _multiply_stacked_rows(rows: Array, matrix: Array) -> Array:
    """Return `rows @ matrix` for three-dimensional `rows`, with a single BLAS call."""
    return np.asarray(rows.reshape(-1, rows.shape[2]) @ matrix).reshape(*rows.shape[:2], -1)


def _select_largest_decreases(
    rows: Array, products: Array, variances: Array, reference_provider: ReferenceRowsProvider
) -> tuple[list[int], Array]:
    """Return the candidates that maximize ‖Cφ‖²/(σ² + φᵀCφ) at each step, and their gain vectors.

    The last μ columns of `products` hold Cφ, and the inner product of its first μ columns with
    `rows` is φᵀCφ. So either `rows` is φ and `products` is Cφ, or they are Fᵀφ and [Fᵀφ | Cφ]. Both
    are indexed by step, candidate and column. With a `reference_provider`, Cφ in the numerator is
    first multiplied by the reference rows. Selection stops before a step whose corrections would
    lose too many digits, and the gains have one row per completed step.
    """
    parameter_count = rows.shape[2]
    gains = np.zeros((len(rows), products.shape[2]))
    selected_indices = []
    variance_floors = _CANCELLATION_TOLERANCE * np.vecdot(rows, products[..., :parameter_count])
    can_cancel = bool((variance_floors > variances).any())
    for step, step_rows in enumerate(rows):
        corrected = downdate_covariance_products(
            products[step], step_rows, gains[:step], slice(parameter_count)
        )
        fit_variances = np.vecdot(step_rows, corrected[:, :parameter_count])
        predictive_variances = variances[step] + fit_variances
        if can_cancel and step and (predictive_variances < variance_floors[step]).any():
            break
        cross_covariances = corrected[:, -parameter_count:]
        if reference_provider is not None:
            cross_covariances = cross_covariances @ reference_provider().T
        sensitivities = np.vecdot(cross_covariances, cross_covariances)
        best_index = int(compute_criterion_decrease(sensitivities, predictive_variances).argmax())
        gains[step] = compute_gain_vector(corrected[best_index], predictive_variances[best_index])
        selected_indices.append(best_index)
    return selected_indices, gains[: len(selected_indices)]
