"""Gradient-based optimization of all points of a design at once.

The solver is L-BFGS-B, with each point bounded by its feasible interval, or SLSQP under a spacing
constraint. The gradient with respect to the rows is analytic, and the derivatives of the rows are
finite differences, so any basis and noise function is valid. It assumes independent noise.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import Bounds, LinearConstraint, minimize

from trigdesign._utils.arrays import Array, Points
from trigdesign.designs.problem.base import DesignProblem
from trigdesign.designs.problem.batched_linalg import (
    compute_information,
    compute_row_dot_products,
    compute_sensitivity_matrix,
    invert_information,
    multiply_rows,
    scale_rows,
)
from trigdesign.designs.search.cosinor.objective import CosinorObjective, has_cosinor_closed_form
from trigdesign.spaces.domains.domain import ROUNDING_TOLERANCE

#: A function that returns a value and its gradient, which has the shape of the argument.
ObjectiveWithGradient = Callable[[Array], tuple[float, Array]]

# With more points SLSQP is too slow, and only exchanges enforce the spacing.
_MAX_SLSQP_SIZE = 120
# The finite difference step, as a fraction of the basis's shortest length scale.
_RELATIVE_DIFFERENCE_STEP = 1e-7
# The step is at least this many units in the last place, so that it survives rounding.
_MIN_DIFFERENCE_STEP_ULPS = 64
# Intervals of zero length count as this fraction of the domain, to avoid division by zero.
_MIN_RELATIVE_LENGTH = 1e-12


class ContinuationStage(NamedTuple):
    """The settings of one solver run in a p-norm continuation."""

    max_iterations: int
    #: The solver's tolerance on the objective, and on the gradient for L-BFGS-B.
    tolerance: float
    #: The p of the p-norm that replaces a maximum.
    norm_exponent: float = 1.0


def optimize_points(
    problem: DesignProblem,
    initial_points: Points,
    stage: ContinuationStage,
    counts: Array | None = None,
) -> Points:
    """Return a local minimum of the smoothed criterion, with each point in its initial interval.

    `counts` gives each point a fractional number of visits.
    """

    def compute_log_value(rows: Array) -> tuple[float, Array]:
        weighted_rows = rows if counts is None else scale_rows(rows, counts)
        information = problem.fixed_information + compute_information(rows, weighted_rows)
        covariance = invert_information(information)
        smoothed_value, linearized_value, gram_matrix = problem.criterion.compute_linearization(
            covariance, stage.norm_exponent
        )
        sensitivity_matrix = compute_sensitivity_matrix(covariance, gram_matrix)
        gradient = multiply_rows(weighted_rows, sensitivity_matrix * (-2 / linearized_value))
        return np.log(smoothed_value), gradient

    optimizer = PointOptimizer(problem, initial_points)
    objective: ObjectiveWithGradient
    if counts is None and has_cosinor_closed_form(problem):
        objective = CosinorObjective(problem, len(initial_points), stage.norm_exponent)
    else:
        objective = optimizer.wrap_row_objective(compute_log_value)
    return optimizer.minimize_objective(objective, stage)


class PointOptimizer:
    """A local minimizer that starts at `initial_points` and keeps each in its feasible interval."""

    def __init__(self, problem: DesignProblem, initial_points: Points) -> None:
        intervals = problem.feasible_intervals
        assert intervals is not None
        self._problem = problem
        points, self._lower, self._upper = intervals.locate_in_windows(initial_points)
        self._initial_points = points.clip(self._lower, self._upper)
        lengths = np.maximum(intervals.total_lengths, _MIN_RELATIVE_LENGTH * intervals.extent)
        length_scale = lengths / problem.space.resolution
        # In these units the log value has a curvature of about 1, as the solvers assume initially.
        self._variable_scale = length_scale * np.sqrt(len(points)) / 4
        self._difference_steps = np.maximum(
            _RELATIVE_DIFFERENCE_STEP * length_scale,
            _MIN_DIFFERENCE_STEP_ULPS * np.spacing(np.abs(points)),
        )

    def wrap_row_objective(self, objective: ObjectiveWithGradient) -> ObjectiveWithGradient:
        """Return a function of the points, given `objective` as a function of their rows."""
        return partial(self._evaluate_row_objective, objective)

    def minimize_objective(
        self, objective: ObjectiveWithGradient, stage: ContinuationStage
    ) -> Points:
        """Return the points at which the solver stops. `objective` is a function of the points.

        A spacing that the user specified is enforced only for up to `_MAX_SLSQP_SIZE` points.
        """
        initial_points = self._initial_points
        lower, upper = self._lower, self._upper
        scale = self._variable_scale

        def compute_points(offsets: Array) -> Points:
            points = initial_points + offsets.reshape(initial_points.shape) * scale
            return np.asarray(np.minimum(np.maximum(points, lower), upper))

        def evaluate_offsets(offsets: Array) -> tuple[float, Array]:
            value, gradient = objective(compute_points(offsets))
            return value, (gradient * scale).ravel()

        bounds = Bounds(
            ((lower - initial_points) / scale).ravel(), ((upper - initial_points) / scale).ravel()
        )
        options = {"maxiter": stage.max_iterations, "ftol": stage.tolerance}
        if self._problem.spacing.is_user_specified and 1 < len(initial_points) <= _MAX_SLSQP_SIZE:
            solver = {"method": "SLSQP", "constraints": self._build_spacing_constraint()}
        else:
            solver = {"method": "L-BFGS-B"}
            options["gtol"] = stage.tolerance
        initial_offsets = np.zeros(initial_points.size)
        result = minimize(
            evaluate_offsets, initial_offsets, jac=True, bounds=bounds, options=options, **solver
        )
        return compute_points(result.x)

    def _build_spacing_constraint(self) -> object:
        """Return the linear constraint on the offsets that keeps consecutive points apart."""
        spacing = self._problem.spacing
        period = spacing.periods[0]
        size = len(self._initial_points)
        x = self._initial_points[:, 0] % period if period else self._initial_points[:, 0]
        order = np.argsort(x)
        successors = np.roll(order, -1)
        difference_matrix = np.eye(size)[successors] - np.eye(size)[order]
        gaps = x[successors] - x[order] + np.r_[np.zeros(size - 1), period]
        slacks = (gaps - spacing.min_distance * (1 + ROUNDING_TOLERANCE)) / self._variable_scale
        pair_count = size if period else size - 1
        return LinearConstraint(difference_matrix[:pair_count], -slacks[:pair_count])

    def _evaluate_row_objective(
        self, objective: ObjectiveWithGradient, points: Points
    ) -> tuple[float, Array]:
        """Return the objective, and its gradient with respect to `points` by the chain rule."""
        size, input_count = points.shape
        steps = self._difference_steps
        steps = np.where(points + steps > self._upper, -steps, steps)
        steps = (points + steps) - points  # Makes each step exactly representable.
        shifted_points = np.maximum(points + np.eye(input_count)[:, None] * steps, self._lower)
        all_rows = self._problem.evaluate_whitened_rows(np.concatenate([points, *shifted_points]))
        rows, *shifted_rows = all_rows.reshape(input_count + 1, size, *all_rows.shape[1:])
        value, row_gradient = objective(rows)
        differences = np.array(
            [compute_row_dot_products(shifted - rows, row_gradient) for shifted in shifted_rows]
        )
        return value, differences.T / steps
