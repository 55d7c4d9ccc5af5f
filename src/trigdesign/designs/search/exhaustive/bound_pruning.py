"""Exhaustive search with bound pruning, which proves the optimum of a small problem.

Any coefficient covariance gives each design a lower bound that depends on a sum over its points
(see `bounds.lower_bound`). Such a bound is called a cut. A few cuts prune most designs, and only
the rest are evaluated. With correlated noise there are no cuts. See "Small problems" in
docs/mathematics.md. The incumbent is the best design so far, and μ the number of parameters.
"""

from abc import ABC, abstractmethod
from typing import override

import numpy as np

from trigdesign._utils.arrays import Array, compute_squared_norms
from trigdesign.designs.problem.base import MIN_RELATIVE_DECREASE, DesignProblem
from trigdesign.designs.problem.batched_linalg import (
    compute_information,
    compute_sensitivity_matrix,
    evaluate_sensitivity,
    invert_information,
    is_singular,
)
from trigdesign.designs.problem.correlation import build_correlation_matrix
from trigdesign.designs.problem.working_design import WorkingDesign
from trigdesign.designs.search.exhaustive.enumeration import DesignEnumeration, enumerate_designs

# The fixed cost of a cut, in floating-point operations.
_FLOPS_PER_CUT = 4e5
# Its cost for each entry of the enumeration.
_CUT_FLOPS_PER_DESIGN_ENTRY = 12
# Its cost for each entry of the rows of the pool.
_CUT_FLOPS_PER_ROW_ENTRY = 10
# The most cuts after each batch.
_CUTS_PER_BATCH = 3
# The smallest batch, which has a design for each cut besides the incumbent.
_MIN_BATCH_SIZE = 4
# The entries of the information matrices of a batch, which limit its memory.
_MAX_BATCH_ENTRIES = 2**21
# The same limit under correlated noise, where each design has a noise matrix too.
_MAX_CORRELATED_BATCH_ENTRIES = 2**20
# A cut is taken at this fraction of the way from the incumbent's information to another design's.
_CUT_INTERPOLATION = 0.7
# A cut replaces a maximum by the p-norm with this p, which is high so that the bound is tight.
_CUT_NORM_EXPONENT = 100.0
# If a squared row norm is this many times the median, a design that seems singular may be optimal.
_MAX_ROW_WEIGHT_RATIO = 1e4
# The optimum is proved only if its condition estimate is this factor below the singular threshold.
_CONDITION_MARGIN = 100
# Above this many accurate evaluations, double precision is assumed unable to rank the designs.
_MAX_ACCURATE_EVALUATIONS = 3000
# The most operations for evaluating every design, where no cut applies.
_MAX_UNPRUNED_FLOPS = 1e11


def search_exhaustively(problem: DesignProblem, size: int) -> tuple[WorkingDesign, float] | None:
    """Return the optimal design of `size` points, and its value in the user's units.

    Returns None if there are too many designs, if none is feasible and nonsingular, or if double
    precision cannot rank them.
    """
    designs = enumerate_designs(problem, size)
    if designs is None:
        return None
    if problem.noise.is_independent:
        return _IndependentNoiseSearch(problem, designs).find_optimum()
    return _CorrelatedNoiseSearch(problem, designs).find_optimum()


class _ExhaustiveSearch(ABC):
    """Alternately evaluate a batch of the remaining designs and prune the rest."""

    _incumbent_information: Array

    def __init__(self, problem: DesignProblem, designs: DesignEnumeration) -> None:
        self._problem = problem
        self._remaining = designs
        self._incumbent: WorkingDesign | None = None
        self._incumbent_value = np.inf
        self._evaluation_count = 0
        rows = np.vstack([problem.pool.rows, problem.existing_rows])
        weights = compute_squared_norms(rows.reshape(len(rows), -1))
        self._can_detect_singularity = weights.max() < _MAX_ROW_WEIGHT_RATIO * np.median(weights)

    @abstractmethod
    def _compute_information_matrices(self, designs: DesignEnumeration) -> Array:
        """Return the total information of each design, stacked along the first axis."""

    @abstractmethod
    def _choose_batch_size(self) -> int:
        """Return the number of designs to evaluate next, or zero to abandon the search."""

    def _prune_designs(self, information_matrices: Array) -> None:  # noqa: B027
        """Remove the designs that cuts from an evaluated batch prove no better than the best."""

    @property
    def _exceeds_evaluation_limit(self) -> bool:
        return self._evaluation_count > _MAX_ACCURATE_EVALUATIONS

    def find_optimum(self) -> tuple[WorkingDesign, float] | None:
        """Return the optimal design and its value, or None if there is no proof."""
        while remaining_count := self._remaining.design_count:
            batch_size = min(self._choose_batch_size(), remaining_count)
            if not batch_size or self._exceeds_evaluation_limit:
                return None
            # The batch is spread evenly over the remaining designs.
            in_batch = np.zeros(remaining_count, bool)
            in_batch[(2 * np.arange(batch_size) + 1) * remaining_count // (2 * batch_size)] = True
            batch = self._remaining.select_designs(in_batch)
            self._remaining = self._remaining.select_designs(~in_batch)
            information_matrices = self._compute_information_matrices(batch)
            self._update_incumbent(batch, information_matrices)
            self._prune_designs(information_matrices)
        if self._incumbent is None or self._exceeds_evaluation_limit or self._is_nearly_singular():
            return None
        return self._incumbent, self._incumbent_value

    def _update_incumbent(self, batch: DesignEnumeration, information_matrices: Array) -> None:
        """Evaluate accurately each design of `batch` whose estimate is below the incumbent."""
        problem = self._problem
        covariances = invert_information(information_matrices)
        # The estimates are lower bounds: the ridge lowers them, as does a grid for a maximum.
        estimates = problem.criterion.compute_value(covariances) * problem.variance_scale
        if self._can_detect_singularity:
            singular_mask = is_singular(information_matrices, covariances)
            estimates[singular_mask.reshape(len(estimates), -1).any(1)] = np.inf
        for index in np.argsort(estimates):
            can_improve = estimates[index] < self._incumbent_value * (1 - MIN_RELATIVE_DECREASE)
            if not can_improve or self._exceeds_evaluation_limit:
                break
            design = problem.pool.select_points(batch.get_design_indices(index))
            self._evaluation_count += 1
            if not problem.spacing.is_satisfied(design.points):
                continue
            value = problem.evaluate_criterion(design.points, design.candidate_indices)
            if value < self._incumbent_value:
                self._incumbent = design
                self._incumbent_value = value
                self._incumbent_information = information_matrices[index]

    def _is_nearly_singular(self) -> bool:
        """Return whether the incumbent is conditioned almost like a design rejected as singular."""
        information = self._incumbent_information
        inflated_covariance = _CONDITION_MARGIN * invert_information(information.copy())
        return bool(
            self._can_detect_singularity and is_singular(information, inflated_covariance).any()
        )


class _IndependentNoiseSearch(_ExhaustiveSearch):
    """The search with cuts, which need the information to be a sum over the points."""

    @override
    def _compute_information_matrices(self, designs: DesignEnumeration) -> Array:
        problem = self._problem
        # The rows have shape (designs, entries, μ) or (designs, periods, entries, μ).
        rows = np.moveaxis(problem.pool.rows[designs.candidate_indices], 0, -2)
        period_axes = [1] * (rows.ndim - 3)
        increments = designs.count_increments.T.reshape(len(rows), *period_axes, -1, 1)
        base_information = problem.fixed_information
        if designs.base_count:
            eligible_rows = problem.pool.rows[designs.eligible_indices]
            base_information = base_information + compute_information(eligible_rows)
        return np.asarray(base_information + rows.mT @ (rows * increments))

    @override
    def _choose_batch_size(self) -> int:
        # A batch costs as much as its cuts, so that neither can waste more than half of the time.
        problem = self._problem
        cut_flops = (
            _FLOPS_PER_CUT
            + _CUT_FLOPS_PER_DESIGN_ENTRY * self._remaining.candidate_indices.size
            + _CUT_FLOPS_PER_ROW_ENTRY * problem.pool.rows.size
        )
        batch_size = _CUTS_PER_BATCH * cut_flops / problem.criterion.flop_estimate
        max_batch_size = _MIN_BATCH_SIZE + _MAX_BATCH_ENTRIES // problem.fixed_information.size
        return int(np.clip(batch_size, _MIN_BATCH_SIZE, max_batch_size))

    @override
    def _prune_designs(self, information_matrices: Array) -> None:
        problem = self._problem
        stride = len(information_matrices) // _CUTS_PER_BATCH + 1
        for information in information_matrices[::stride]:
            if self._incumbent is None or not self._remaining.design_count:
                return
            step = _CUT_INTERPOLATION * (information - self._incumbent_information)
            covariance = invert_information(self._incumbent_information + step)
            _, linearized_value, gram_matrix = problem.criterion.compute_linearization(
                covariance, _CUT_NORM_EXPONENT
            )
            sensitivity_matrix = (
                compute_sensitivity_matrix(covariance, gram_matrix) / linearized_value
            )
            # A design can improve on the incumbent only if its sensitivities exceed this sum.
            incumbent_value = self._incumbent_value / problem.variance_scale
            min_sum = linearized_value / incumbent_value * (1 + MIN_RELATIVE_DECREASE)
            min_sum = min_sum - np.vdot(sensitivity_matrix, problem.fixed_information)
            sensitivities = evaluate_sensitivity(sensitivity_matrix, problem.pool.rows)
            sums = self._remaining.sum_over_designs(sensitivities)
            self._remaining = self._remaining.select_designs(np.flatnonzero(sums > min_sum))


class _CorrelatedNoiseSearch(_ExhaustiveSearch):
    """The search without cuts, which evaluates every design by generalized least squares."""

    def __init__(self, problem: DesignProblem, designs: DesignEnumeration) -> None:
        super().__init__(problem, designs)
        # Condition the candidates' rows and noise on the existing samples (a Schur complement).
        correlation = build_correlation_matrix(problem)
        existing = slice(len(problem.existing_points))
        candidates = slice(len(problem.existing_points), None)
        solutions = np.linalg.solve(
            correlation[existing, existing], np.c_[problem.existing_rows, correlation[existing]]
        )
        solved_rows, solved_correlation = np.hsplit(solutions, [problem.space.dimension])
        self._rows = problem.pool.rows - correlation[candidates, existing] @ solved_rows
        conditional_noise = correlation - correlation[:, existing] @ solved_correlation
        self._noise = conditional_noise[candidates, candidates]
        prior_information = compute_information(problem.scaled_prior_rows)
        self._fixed_information = problem.existing_rows.T @ solved_rows + prior_information

    @override
    def _compute_information_matrices(self, designs: DesignEnumeration) -> Array:
        indices = designs.candidate_indices.T
        rows = self._rows[indices]
        noise = self._noise[indices[..., None], indices[:, None]]
        return np.asarray(self._fixed_information + rows.mT @ np.linalg.solve(noise, rows))

    @override
    def _choose_batch_size(self) -> int:
        """Return the size that fits in memory, or 0 if the search exceeds `_MAX_UNPRUNED_FLOPS`."""
        matrix_order = len(self._remaining.candidate_indices) + self._problem.space.dimension
        flops_per_design = matrix_order**3 + self._problem.criterion.flop_estimate
        if self._remaining.design_count * flops_per_design > _MAX_UNPRUNED_FLOPS:
            return 0
        return 1 + _MAX_CORRELATED_BATCH_ENTRIES // matrix_order**2
