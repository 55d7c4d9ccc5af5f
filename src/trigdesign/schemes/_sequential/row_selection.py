"""Greedy selection among a finite set of basis rows.

J is the integrated variance of the fit, μ the number of parameters, and ψ̃ the squared distance of
a row from the span of the chosen rows. P2 is Sugiyama and Ogawa's paper on two-stage incremental
active learning, whose stage 1 lasts until rank μ.
"""

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign.linalg.block_greedy import find_first_minimum
from trigdesign.linalg.cholesky import require_dense_matrix_memory
from trigdesign.linalg.rank_one_updates import CriterionDecreaseTracker
from trigdesign.linalg.square_root_rls import SquareRootEstimator
from trigdesign.schemes._sequential.base import SequentialSettings


def select_by_criterion_decrease(
    rows: Array, covariance: Array, noise_variances: Array, count: int, allow_repeats: bool
) -> list[int]:
    """Return the index of the row that decreases J most, at each of `count` steps.

    `rows` has shape (candidates, μ), and `covariance` is that of the coefficients so far.
    """
    tracker = CriterionDecreaseTracker(rows, covariance)
    penalties = np.zeros(len(rows))
    chosen_indices = []
    for _ in range(count):
        best = int((tracker.compute_decreases(noise_variances) - penalties).argmax())
        chosen_indices.append(best)
        tracker.add_sample(rows[best], noise_variances[best])
        if not allow_repeats:
            penalties[best] = np.inf
    return chosen_indices


def select_rows_two_stage(
    settings: SequentialSettings,
    rows: Array,
    rng: np.random.Generator,
    candidate_count: int | None,
    threshold: float,
) -> list[int]:
    """Return the distinct row indices that P2 Figure 1 chooses under equal noise.

    Each step draws `candidate_count` of the unused rows, or considers them all if that is None.
    In stage 1 it draws only rows whose ψ̃ is above `threshold`, or else those of largest ψ̃.
    """
    require_dense_matrix_memory(settings.space)
    estimator = SquareRootEstimator.create_empty(settings.space.dimension, ridge=settings.ridge)
    sampler = settings.reference_sampler
    reference_rows = sampler.iter_basis_rows() if sampler else None
    unused = np.arange(len(rows))
    chosen_indices: list[int] = []
    while len(chosen_indices) < settings.size:
        if candidate_count is None and estimator.is_full_rank:
            factor = estimator.covariance_factor
            remaining_count = settings.size - len(chosen_indices)
            later_indices = select_by_criterion_decrease(
                rows[unused], factor @ factor.T, np.ones(len(unused)), remaining_count, False
            )
            return [*chosen_indices, *unused[later_indices]]
        candidates = unused
        if not estimator.is_full_rank:
            residuals = estimator.compute_squared_null_residuals(rows[unused])
            candidates = unused[(residuals > threshold) | (residuals == residuals.max())]
        if candidate_count is not None:
            count = min(candidate_count, len(candidates))
            candidates = rng.choice(candidates, count, replace=False)
        changes = estimator.compute_variance_change(
            rows[candidates],
            np.ones(len(candidates)),
            next(reference_rows) if reference_rows else None,
        )
        best = int(candidates[find_first_minimum(changes.tolist())])
        chosen_indices.append(best)
        estimator.add_sample(rows[best], 1.0)
        unused = unused[unused != best]
    return chosen_indices
