"""Minimax designs for an unknown period: the maximum of a criterion over a grid of periods."""

from typing import override

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign.criteria.base import (
    Criterion,
    CriterionLinearization,
    MinimaxCriterion,
    compute_smooth_maximum,
)
from trigdesign.spaces.derived.working_basis import WorkingBasis


class WorstCaseCriterion(MinimaxCriterion):
    """The maximum of `base_criterion` over the period grid of a space.

    Its methods take covariances of shape (..., period_count, μ, μ), for μ parameters.

    Parameters
    ----------
    base_criterion : Criterion
        The criterion for one period, already bound to a basis.
    """

    def __init__(self, base_criterion: Criterion) -> None:
        self.base_criterion = base_criterion
        self.working_basis = base_criterion.working_basis
        self.contrast_matrix = base_criterion.contrast_matrix

    @override
    def build_contrast_matrix(self, basis: WorkingBasis) -> Array | None:
        return self.base_criterion.build_contrast_matrix(basis)

    @override
    def compute_components(self, covariance: Array) -> Array:
        """Return the base criterion's components at all periods, concatenated period by period."""
        components = self.base_criterion.compute_components(covariance)
        return components.reshape(*covariance.shape[:-3], -1)

    @override
    def compute_linearization(
        self, covariance: Array, norm_exponent: float
    ) -> CriterionLinearization:
        """Return the first-order model of the p-norm over periods, with a Gram matrix for each."""
        per_period = self.base_criterion.compute_linearization(covariance, norm_exponent)
        smoothed_value, linearized_value, weights = compute_smooth_maximum(
            per_period.smoothed_value, per_period.linearized_value, norm_exponent
        )
        gram_matrix = per_period.gram_matrix
        if gram_matrix is None:
            gram_matrix = np.eye(covariance.shape[-1])
        return CriterionLinearization(
            smoothed_value, linearized_value, weights[..., None, None] * gram_matrix
        )

    @override
    def refine_grid(self, covariance: Array) -> Criterion:
        return WorstCaseCriterion(self.base_criterion.refine_grid(covariance))


def bind_criterion(criterion: Criterion, basis: WorkingBasis) -> Criterion:
    """Return `criterion` bound to `basis`, as a worst case if the space has a period grid."""
    bound_criterion = criterion.bind_basis(basis)
    if basis.space.period_grid_size:
        return WorstCaseCriterion(bound_criterion)
    return bound_criterion
