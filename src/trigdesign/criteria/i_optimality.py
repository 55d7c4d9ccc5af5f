"""I-optimality: the integrated variance of the fit, which is Sugiyama and Ogawa's criterion J."""

from typing import override

from trigdesign._utils.arrays import Array
from trigdesign.criteria.base import TraceCriterion
from trigdesign.spaces.derived.working_basis import WorkingBasis


class IOptimality(TraceCriterion):
    """The trace of the covariance in the orthonormal basis, excluding nuisance parameters."""

    name = "I"

    @override
    def build_contrast_matrix(self, basis: WorkingBasis) -> Array | None:
        return basis.build_coefficient_contrasts()
