"""Perturbations that leave a local minimum. Each returns a design that satisfies the spacing."""

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign.designs.problem.base import DesignProblem
from trigdesign.designs.problem.working_design import WorkingDesign
from trigdesign.designs.search.annealing.driver import anneal_with_gibbs_sweeps
from trigdesign.designs.search.cosinor.objective import CosinorObjective
from trigdesign.designs.search.exchange.base import AnnealableExchangeRule
from trigdesign.designs.search.initialization import build_packed_design, complete_greedily

# A Gaussian step moves each point by about this fraction of the basis's shortest length scale.
_DEFAULT_STEP_SCALE = 0.25
# Basin hopping minimizes the p-norm with this exponent in place of the maximum.
_BASIN_HOPPING_NORM_EXPONENT = 100.0
# A sweep of exchange annealing sees at most this fraction of the pool, so that it is random.
_MAX_POOL_FRACTION = 0.6


class PerturbationOperators:
    """Random changes to a design, which take any new points from `pool`.

    A temperature is the mean fraction by which the exchanges of one sweep may increase the
    criterion. `exchange_rule` is the rule for the problem's criterion.
    """

    def __init__(
        self,
        problem: DesignProblem,
        pool: WorkingDesign,
        rng: np.random.Generator,
        exchange_rule: type[AnnealableExchangeRule],
    ) -> None:
        self._problem = problem
        self._pool = pool
        self._rng = rng
        self._exchange_rule = exchange_rule

    def run_exchange_annealing(
        self, design: WorkingDesign, temperatures: Array, candidate_count: int
    ) -> WorkingDesign:
        """Return the design after a sweep at each temperature, among random candidates."""
        size = len(design.rows)
        candidate_count = min(candidate_count, int(_MAX_POOL_FRACTION * len(self._pool.rows)) + 1)
        for temperature in temperatures / size:
            candidates = self._pool.sample_points(candidate_count, self._rng)
            allowed_increases = temperature * self._rng.exponential(size=size)
            exchange = self._exchange_rule(self._problem, design, candidates, allowed_increases)
            design = exchange.run_sweeps(1)
        return design

    def run_gibbs_annealing(
        self, design: WorkingDesign, temperatures: Array, candidate_count: int
    ) -> WorkingDesign:
        """Return the best design of compiled annealing, which linearizes a minimax criterion."""
        problem = self._problem
        designs = anneal_with_gibbs_sweeps(
            problem, design, self._pool, candidate_count, temperatures / len(design.rows), self._rng
        )
        return min(designs, key=problem.evaluate_search_objective)

    def run_basin_hopping(self, design: WorkingDesign) -> WorkingDesign:
        """Return the best design of compiled basin hopping, which ignores the spacing.

        The problem must satisfy `has_cosinor_closed_form`.
        """
        objective = CosinorObjective(self._problem, len(design.rows), _BASIN_HOPPING_NORM_EXPONENT)
        points = objective.run_basin_hopping(design.points, self._pool.points, self._rng)
        return self._problem.build_nearest_design(points)

    def replace_random_point(self, design: WorkingDesign) -> WorkingDesign:
        """Return the design with one random point replaced by a random point of the pool.

        Points that then violate the spacing are replaced greedily. If that fails, the result is
        `design`.
        """
        problem, size = self._problem, len(design.rows)
        others = design.select_points(self._rng.permutation(size)[1:])
        new_point = self._pool.select_points(self._rng.integers(len(self._pool.rows), size=1))
        is_kept = problem.spacing.count_conflicts(others.points, new_point.points) == 0
        perturbed = others.select_points(is_kept).append_points(new_point)
        if is_kept.all():
            return perturbed
        return complete_greedily(problem, size, perturbed, self._pool) or design

    def perturb_points(
        self, design: WorkingDesign, relative_scale: float = _DEFAULT_STEP_SCALE
    ) -> WorkingDesign:
        """Add a Gaussian step to each point, or replace one point if that violates the spacing.

        `relative_scale` is the standard deviation of a step, as a fraction of the basis's shortest
        length scale. Each point is clipped to its feasible interval.
        """
        problem, intervals = self._problem, self._problem.feasible_intervals
        assert intervals is not None
        points, lower, upper = intervals.locate_in_windows(design.points)
        steps = (
            self._rng.normal(size=points.shape) * intervals.total_lengths / problem.space.resolution
        )
        perturbed = problem.build_nearest_design(
            (points + relative_scale * steps).clip(lower, upper)
        )
        if problem.spacing.is_satisfied(perturbed.points):
            return perturbed
        return self.replace_random_point(design)

    def draw_random_start(self, design: WorkingDesign) -> WorkingDesign:
        """Return random points, completed greedily where the spacing removes some.

        The result has the size of `design`. If completion fails it is a packing, or else `design`.
        """
        problem, size = self._problem, len(design.rows)
        for random_count in (size, size // 2):
            start = self._pool.sample_points(random_count, self._rng)
            if problem.spacing.min_distance:
                start = start.select_points(
                    problem.spacing.find_conflict_free_indices(start.points)
                )
            if completed := complete_greedily(problem, size, start, self._pool):
                return completed
        return build_packed_design(problem, size) or design
