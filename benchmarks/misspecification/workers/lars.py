"""OpenTURNS' sparse polynomial chaos, by least-angle regression with corrected leave-one-out."""

import math

import numpy as np
import openturns as ot

# The candidate basis is the largest total-degree basis within both limits.
MAX_TERM_COUNT = 500
MAX_DEGREE = 12


def compute_test_error(x, y, test_x, test_y, has_normal_inputs):
    """Return the root mean square test error, for standard normal inputs or uniform on [−1, 1]."""
    ot.TBB.Disable()
    input_count = x.shape[1]
    marginal = ot.Normal() if has_normal_inputs else ot.Uniform(-1, 1)
    family = ot.HermiteFactory() if has_normal_inputs else ot.LegendreFactory()
    term_counts = [math.comb(degree + input_count, degree) for degree in range(MAX_DEGREE + 1)]
    term_count = max(count for count in term_counts if count <= MAX_TERM_COUNT)
    basis = ot.OrthogonalProductPolynomialFactory([family] * input_count)
    selection = ot.LeastSquaresMetaModelSelectionFactory(ot.LARS(), ot.CorrectedLeaveOneOut())
    algorithm = ot.FunctionalChaosAlgorithm(
        ot.Sample(x),
        ot.Sample(y[:, None]),
        ot.JointDistribution([marginal] * input_count),
        ot.FixedStrategy(basis, term_count),
        ot.LeastSquaresStrategy(selection),
    )
    algorithm.run()
    predictions = np.ravel(algorithm.getResult().getMetaModel()(ot.Sample(test_x)))
    return float(np.sqrt(np.mean((predictions - test_y) ** 2)))
