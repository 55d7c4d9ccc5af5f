"""The "power" criterion: E-optimality for the coefficients that the F test for a rhythm tests.

For a fixed norm of those coefficients, the smallest noncentrality parameter over all phases is
inversely proportional to the value. So minimizing it maximizes the worst-case power of the test.
See "Power" in docs/mathematics.md.
"""

from typing import override

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign._utils.errors import InputError
from trigdesign.criteria.e_optimality import EOptimality
from trigdesign.spaces.base import Space
from trigdesign.spaces.derived.working_basis import WorkingBasis
from trigdesign.spaces.measures.qr import build_orthogonal_contrasts


class WorstPhaseCriterion(EOptimality):
    """The largest eigenvalue of the covariance, with the mean treated as a nuisance parameter."""

    name = "power"

    @override
    def build_contrast_matrix(self, basis: WorkingBasis) -> Array:
        space = basis.space
        require_tested_parameter_count(space)
        if space.constant_basis is None:
            return np.asarray(basis.build_user_basis_contrasts(space.degrees > 0))
        contrasts = build_orthogonal_contrasts(space.transform @ space.constant_basis)
        return np.asarray(contrasts @ basis.build_user_basis_contrasts())


def require_tested_parameter_count(space: Space) -> int:
    """Return the number of parameters that the F test tests, or raise `InputError` if it is 0."""
    if not space.tested_parameter_count:
        raise InputError("power needs a term beside the mean; raise the order")
    return space.tested_parameter_count
