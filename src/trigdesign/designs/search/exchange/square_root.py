"""Point exchange by QR factorization, for a covariance that is too ill-conditioned to update.

That happens when the existing points are clustered. It assumes independent noise and no prior, and
minimizes the integrated variance J whatever the problem's criterion.
"""

from typing import override

import numpy as np

from trigdesign._utils.arrays import (
    MACHINE_EPSILON,
    Array,
    apply_in_chunks,
    compute_squared_frobenius_norm,
)
from trigdesign.designs.problem.base import DesignProblem
from trigdesign.designs.problem.working_design import WorkingDesign
from trigdesign.designs.search.exchange.base import ExchangeRule
from trigdesign.linalg.qr import IncrementalQR

# Above this condition number, the covariance keeps too few digits to rank the candidates.
_MAX_COVARIANCE_CONDITION = 1e10
# Each visit costs a factorization, so their total is limited.
_MAX_VISIT_COUNT = 40
_MAX_SWEEP_COUNT = 2
_RANK_TOLERANCE = 4.5 * MACHINE_EPSILON


class SquareRootExchange(ExchangeRule):
    """Refactorize the design without each point in turn, and add the best candidate for J."""

    _remaining_visit_count = _MAX_VISIT_COUNT

    @override
    def start_sweep(self) -> range:
        """Return the first point indices, limited to `_MAX_VISIT_COUNT` over all sweeps."""
        visit_count = min(len(self.design.rows), self._remaining_visit_count)
        self._remaining_visit_count -= visit_count
        return range(visit_count)

    @override
    def exchange_point(self, index: int) -> bool:
        """Replace the point at `index` by the best candidate, and return whether it moved.

        The replacement is unconditional, so it can increase J if the point is not in the pool.
        """
        problem, pool, space = self._problem, self._pool, self._problem.space
        others = self.design.select_points(np.delete(np.arange(len(self.design.rows)), index))
        points, noise = problem.stack_with_existing(
            problem.to_user_coordinates(others.points), others.candidate_indices
        )
        rows = space.rows(points)
        factorization = IncrementalQR.from_samples(rows.__getitem__, space.dimension, noise)
        estimator = factorization.solve_minimum_norm(_RANK_TOLERANCE)
        standard_deviations = np.sqrt(problem.pool_points_and_variances[1] / problem.replicates)

        def compute_costs(indices: Array) -> Array:
            candidate_rows = space.rows(pool.points[indices])
            return estimator.compute_two_stage_cost(candidate_rows, standard_deviations[indices])

        costs = apply_in_chunks(compute_costs, pool.candidate_indices, space.dimension)
        costs[problem.spacing.count_conflicts(pool.points, others.points) > 0] = np.inf
        best = int(costs.argmin())
        is_changed = not np.array_equal(pool.points[best], self.design.points[index])
        self.design.replace_point(index, pool, best)
        return is_changed


def run_square_root_exchange(problem: DesignProblem, design: WorkingDesign) -> WorkingDesign | None:
    """Return the design after exchanges in square-root form, or None if they do not apply.

    They apply if the covariance has a condition number of at least `_MAX_COVARIANCE_CONDITION`, and
    there is no prior and no range of periods.
    """
    if problem.space.period_grid_size or len(problem.prior_precision_root):
        return None
    covariance = problem.compute_covariance(design.rows)
    # The product of the traces bounds the condition number, at far less cost.
    information_trace = problem.fixed_information.trace() + compute_squared_frobenius_norm(
        design.rows
    )
    if covariance.trace() * information_trace < _MAX_COVARIANCE_CONDITION:
        return None
    if np.linalg.cond(covariance) < _MAX_COVARIANCE_CONDITION:
        return None
    return SquareRootExchange(problem, design, problem.pool).run_sweeps(_MAX_SWEEP_COUNT)
