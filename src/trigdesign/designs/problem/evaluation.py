"""Accurate evaluation of a finished design.

The searches use normal equations with a ridge. Reported values instead come from the algorithms in
`integrated_variance`, or from a QR factorization in a basis that is well conditioned on the design.
Only a range of periods uses normal equations here too. `prior_rows` is a square root of the prior
precision, with one column per parameter.
"""

from functools import partial

import numpy as np

from trigdesign._utils.arrays import (
    Array,
    Points,
    apply_in_chunks,
    compute_squared_norms,
    iter_chunk_slices,
)
from trigdesign._utils.errors import InputError
from trigdesign.criteria.base import Criterion
from trigdesign.criteria.i_optimality import IOptimality
from trigdesign.designs.problem.batched_linalg import (
    compute_information,
    invert_information,
    is_singular,
    scale_rows,
)
from trigdesign.designs.problem.preconditioning import choose_working_basis
from trigdesign.integrated_variance.dispatch import variance
from trigdesign.integrated_variance.lagrange.underdetermined import MAX_RESOLVABLE_CONDITION
from trigdesign.linalg.qr import IncrementalQR
from trigdesign.noise.base import PerSampleNoise
from trigdesign.spaces.base import Space
from trigdesign.spaces.derived.working_basis import WorkingBasis


def evaluate_criterion(
    space: Space, criterion: Criterion, points: Points, noise: PerSampleNoise, prior_rows: Array
) -> float:
    """Return the value of `criterion`, or inf if the points and the prior are rank deficient.

    For a range of periods it is the maximum over the periods.
    """
    if space.period_grid_size:
        _, values = compute_period_profile(space, criterion, points, noise, prior_rows)
        return float(values.max())
    if isinstance(criterion, IOptimality) and not (len(prior_rows) or space.nuisance_mask.any()):
        distinct_count = len(np.unique(space.label_distinct_points(points)))
        return variance(space, points, noise) if distinct_count >= space.dimension else np.inf
    factorization = _factorize_covariance(space, points, noise, prior_rows)
    if factorization is None:
        return np.inf
    basis, covariance_factor = factorization
    covariance = covariance_factor @ covariance_factor.T
    return float(criterion.bind_basis(basis).refine_grid(covariance).compute_value(covariance))


def compute_prediction_std(
    space: Space,
    points: Points,
    noise: PerSampleNoise,
    prior_rows: Array,
    prediction_points: Points,
) -> Array:
    """Return the standard deviation of the fit, without nuisance terms, at `prediction_points`.

    It is inf everywhere if the design `points` and the prior are rank deficient.
    """
    factorization = _factorize_covariance(space, points, noise, prior_rows)
    if factorization is None:
        return np.full(len(prediction_points), np.inf)
    basis, covariance_factor = factorization

    def compute_variances(chunk: Points) -> Array:
        return compute_squared_norms(basis.build_prediction_contrasts(chunk) @ covariance_factor)

    variances = apply_in_chunks(compute_variances, prediction_points, space.dimension)
    return np.asarray(np.sqrt(variances))


def _factorize_covariance(
    space: Space, points: Points, noise: PerSampleNoise, prior_rows: Array
) -> tuple[WorkingBasis, Array] | None:
    """Return a well-conditioned basis, and L such that LLᵀ is the coefficient covariance in it.

    Returns None if the points and the prior are rank deficient.
    """
    try:
        max_noise_std = np.sqrt(noise.variances.max(initial=0)) or 1
        basis = choose_working_basis(space, points, prior_rows * max_noise_std)
    except InputError:
        return None
    qr = IncrementalQR.from_samples(
        lambda chunk: basis.evaluate_rows(points[chunk]), space.dimension, noise
    )
    qr = qr.add_prior(basis.convert_orthonormal_rows(prior_rows))
    solution = qr.solve_minimum_norm(1 / MAX_RESOLVABLE_CONDITION)
    return (basis, solution.covariance_factor) if solution.is_full_rank else None


def compute_period_profile(
    space: Space, criterion: Criterion, points: Points, noise: PerSampleNoise, prior_rows: Array
) -> tuple[Space, Array]:
    """Return the space with the design's worst periods added to its grid, and the value at each.

    The value is inf at a period where the design is singular.
    """
    evaluate_periods = partial(_evaluate_period_grid, criterion, points, noise, prior_rows)
    refined_space = space.refine_period_grid(evaluate_periods)
    return refined_space, evaluate_periods(refined_space, refine_criterion=True)


def _evaluate_period_grid(
    criterion: Criterion,
    points: Points,
    noise: PerSampleNoise,
    prior_rows: Array,
    space: Space,
    refine_criterion: bool = False,
) -> Array:
    """Return the value at each period of the grid of `space`, with inf where it is singular.

    With `refine_criterion`, a criterion that is a maximum over a grid refines that grid first.
    """
    variance_scale = noise.variances.min(initial=np.inf) if len(points) else 1.0
    prior_information = variance_scale * prior_rows.T @ prior_rows
    information = np.tile(prior_information, (space.period_grid_size, 1, 1))
    for chunk in iter_chunk_slices(len(points), space.row_size):
        factors = np.sqrt(variance_scale / noise.variances[chunk])
        information += compute_information(scale_rows(space.rows(points[chunk]), factors))
    covariance = invert_information(information)
    criterion = criterion.bind_basis(WorkingBasis(space, space.rows))
    if refine_criterion:
        criterion = criterion.refine_grid(covariance)
    values = variance_scale * criterion.compute_value(covariance)
    return np.where(is_singular(information, covariance), np.inf, values)
