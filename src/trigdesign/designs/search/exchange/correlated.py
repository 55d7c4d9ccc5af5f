"""Point exchange among candidates whose noise is correlated (Brimkulov, Krug and Savanov, 1980).

Each candidate contributes its innovation: the part of its row and noise that the other samples do
not predict. With P the inverse correlation matrix of the samples, removing one is a rank-one change
of P, so the innovations of all G candidates without that sample follow in O(Gμ).

μ is the number of parameters.
"""

from typing import NamedTuple, override

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign.designs.problem.base import MIN_RELATIVE_DECREASE, DesignProblem
from trigdesign.designs.problem.batched_linalg import compute_information
from trigdesign.designs.problem.correlation import CORRELATION_JITTER
from trigdesign.designs.problem.working_design import WorkingDesign
from trigdesign.designs.search.exchange.base import ExchangeRule
from trigdesign.designs.search.exchange.fedorov import compute_swap_decreases
from trigdesign.linalg.cholesky import build_ridge_matrix, invert_with_ridge


class _Conditioning(NamedTuple):
    """The candidates given the samples, which are the existing points and then the design's."""

    #: The diagonal of P, with shape (samples,).
    precisions: Array
    #: The coefficients of the regression of each candidate's noise on that of the samples, with
    #: shape (candidates, samples).
    regression_coefficients: Array
    #: The rows and the noise variances of the candidates' innovations.
    innovation_rows: Array
    innovation_variances: Array
    #: P times the rows of the samples, with shape (samples, μ).
    weighted_rows: Array
    #: C, the covariance of the coefficients.
    covariance: Array


class CorrelatedNoiseExchange(ExchangeRule):
    """Replace each point in turn by the candidate whose innovation decreases the criterion most.

    `correlation` is that of the existing points, followed by all the problem's candidates.
    """

    def __init__(self, problem: DesignProblem, design: WorkingDesign, correlation: Array) -> None:
        super().__init__(problem, design, problem.pool)
        self._correlation = correlation
        self._existing_count = len(problem.existing_rows)
        self._conditioning = self._condition_on_samples()
        # The points that have been visited since the last exchange, and so cannot improve.
        self._optimal_indices: set[int] = set()

    def compute_value(self) -> float:
        """Return the current value in units of `variance_scale`, or inf if it is not positive."""
        value = float(self._problem.criterion.compute_value(self._conditioning.covariance))
        return value if value > 0 else np.inf

    @override
    def start_sweep(self) -> range:
        return range(len(self.design.rows))

    @override
    def exchange_point(self, index: int) -> bool:
        if index in self._optimal_indices:
            return False
        decreases = self._compute_decreases(self._existing_count + index)
        decreases[~find_replacement_mask(self._problem, self.design, index)] = -np.inf
        best = int(decreases.argmax())
        is_improvement = decreases[best] > MIN_RELATIVE_DECREASE * self.compute_value()
        if not is_improvement or best == self.design.candidate_indices[index]:
            self._optimal_indices.add(index)
            return False
        self.design.replace_point(index, self._pool, best)
        self._conditioning = self._condition_on_samples()
        self._optimal_indices = {index}
        return True

    def _compute_decreases(self, sample_index: int) -> Array:
        """Return the criterion's decrease if each candidate replaces that sample.

        `sample_index` counts the existing points first. A singular result gives −inf.
        """
        state = self._conditioning
        precision = state.precisions[sample_index]
        coefficients = state.regression_coefficients[:, sample_index]
        sample_innovation = state.weighted_rows[sample_index] / precision
        rows = state.innovation_rows + coefficients[:, None] * sample_innovation
        variances = state.innovation_variances + coefficients**2 / precision
        added_rows = rows / np.sqrt(np.maximum(variances, CORRELATION_JITTER))[:, None]
        removed_rows = sample_innovation[None] * np.sqrt(precision)
        decreases = compute_swap_decreases(
            self._problem, state.covariance, removed_rows, added_rows
        )
        return np.asarray(decreases[0])

    def _condition_on_samples(self) -> _Conditioning:
        """Return the candidates' innovations and the covariance for the current design."""
        problem, existing_count = self._problem, self._existing_count
        indices = np.r_[np.arange(existing_count), existing_count + self.design.candidate_indices]
        sample_rows = np.vstack([problem.existing_rows, self.design.rows])
        precision = invert_with_ridge(self._correlation[np.ix_(indices, indices)])
        cross_correlation = self._correlation[existing_count:, indices]
        coefficients = cross_correlation @ precision
        weighted_rows = precision @ sample_rows
        information = sample_rows.T @ weighted_rows + compute_information(problem.scaled_prior_rows)
        return _Conditioning(
            precisions=precision.diagonal(),
            regression_coefficients=coefficients,
            innovation_rows=self._pool.rows - coefficients @ sample_rows,
            innovation_variances=1
            + CORRELATION_JITTER
            - np.vecdot(coefficients, cross_correlation),
            weighted_rows=weighted_rows,
            covariance=np.linalg.inv(information + build_ridge_matrix(information)),
        )


def find_replacement_mask(problem: DesignProblem, design: WorkingDesign, index: int) -> Array:
    """Return whether each candidate may replace the point of `design` at `index`.

    It must differ from the design's other points, and satisfy the spacing with them.
    """
    points = problem.pool.points
    other_indices = np.delete(design.candidate_indices, index)
    use_counts = np.bincount(other_indices, minlength=len(points))
    conflict_counts = problem.spacing.count_conflicts(points, points[other_indices])
    return np.asarray(use_counts + conflict_counts == 0)
