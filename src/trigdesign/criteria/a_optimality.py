"""A-optimality: the sum of the variances of the coefficients."""

from typing import override

from trigdesign._utils.arrays import Array
from trigdesign.criteria.base import TraceCriterion
from trigdesign.spaces.derived.working_basis import WorkingBasis


class AOptimality(TraceCriterion):
    """The trace of the covariance in the user's basis, excluding nuisance parameters.

    It equals the integrated variance of the fit if that basis is orthonormal.
    """

    name = "A"

    @override
    def build_contrast_matrix(self, basis: WorkingBasis) -> Array | None:
        return basis.build_user_basis_contrasts()
