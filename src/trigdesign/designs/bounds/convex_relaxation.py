"""Optimal fractional counts on a fixed set of rows: the convex relaxation of the design problem.

There are three solvers. The multiplicative algorithm (Silvey, Titterington and Torsney, 1978), with
momentum, is for a smooth criterion with a loose gap or many rows. A primal-dual interior point
method reaches a tight gap if the criterion has a Hessian and the counts are unbounded. L-BFGS with
p-norm continuation handles the rest. See "The lower bound" in docs/mathematics.md.

C is the covariance of the coefficients, tr(CΓ) the linearized criterion, F₀ the fixed information,
and g = φᵀCΓCφ the sensitivity of a whitened row φ.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import minimize

from trigdesign._utils.arrays import UNDERFLOW_FLOOR, Array, get_lapack_routine
from trigdesign.designs.problem.base import DesignProblem
from trigdesign.designs.problem.batched_linalg import (
    compute_sensitivity_matrix,
    evaluate_sensitivity,
    scale_rows,
)
from trigdesign.linalg.rank_one_updates import apply_gram_matrix
from trigdesign.spaces.domains.domain import ROUNDING_TOLERANCE

# The floating-point operations that one solve may take.
_FLOP_BUDGET = 3e9
# A pass over one entry of the rows takes as long as this many operations.
_FLOPS_PER_ROW_ENTRY = 20

# Multiplicative updates reach this gap in tens of iterations, and then converge slowly.
_MIN_MULTIPLICATIVE_GAP = 1e-3
# The fewest multiplicative updates, which are made even if they exceed the budget.
_MIN_MULTIPLICATIVE_ITERATIONS = 6
# More multiplicative updates than this gain little.
_MAX_MULTIPLICATIVE_ITERATIONS = 100
# Counts stay above this fraction of the largest, since a zero count could never grow again.
_MIN_RELATIVE_COUNT = 1e-9
# The momentum of the log counts, which is reset whenever the value increases.
_MOMENTUM = 0.9
# Limits the change in a log count, so that momentum cannot make an update diverge.
_MAX_LOG_STEP = 2
# Rescaling and clipping alternate this many times, to approach a sum of `size` with counts ≤ 1.
_PROJECTION_ITERATIONS = 8

# The interior point method stores matrices with a row and a column for each point.
_MAX_INTERIOR_POINT_ROWS = 5000
# It normally reaches its gap earlier; this limit ends it if rounding errors prevent that.
_MAX_INTERIOR_POINT_ITERATIONS = 60
# The centering parameter σ of the first step. Later ones depend on the last step length.
_INITIAL_CENTERING = 0.1
# The σ after a full step, which reduces the barrier parameter quickly.
_MIN_CENTERING = 0.02
# The σ after a short step, which moves back toward the central path.
_MAX_CENTERING = 0.5
# A step covers at most this fraction of the distance to the boundary, to stay in the interior.
_FRACTION_TO_BOUNDARY = 0.995

# The weight of the quadratic penalty on counts above 1, when sampling without replacement.
_PENALTY_WEIGHT = 10.0
# Continuation starts at this p, for which the p-norm is smooth enough to converge quickly.
_INITIAL_NORM_EXPONENT = 10
# The fewest L-BFGS iterations for each p, which are made even if they exceed the budget.
_MIN_LBFGS_ITERATIONS = 5


class RelaxationState(NamedTuple):
    """The criterion and its first-order model at some counts, in units of `variance_scale`."""

    counts: Array
    covariance: Array
    value: float
    #: The value with any maximum replaced by a p-norm.
    smoothed_value: float
    #: tr(CΓ).
    linearized_value: float
    #: Γ, or None for the identity.
    gram_matrix: Array | None
    #: CΓC.
    sensitivity_matrix: Array
    #: φᵀCΓCφ for each row φ.
    sensitivities: Array
    #: The dual bound, which holds only for designs on these rows.
    lower_bound: float


class ConvexRelaxation:
    """Minimize the criterion of `problem` over nonnegative counts of `rows` that sum to `size`.

    If the problem samples without replacement, each count is at most 1.
    """

    def __init__(self, problem: DesignProblem, size: int, rows: Array) -> None:
        self._problem = problem
        self._size = size
        self._rows = rows
        row_flops = rows.size * (rows.shape[-1] + _FLOPS_PER_ROW_ENTRY)
        self._evaluation_budget = _FLOP_BUDGET / (row_flops + problem.criterion.flop_estimate)

    def optimize_counts(
        self, initial_counts: Array, known_bound: float, gap: float
    ) -> RelaxationState:
        """Return a state within a relative `gap` of the optimum or of `known_bound`.

        If the operation budget runs out first, the gap of the result is larger.

        `initial_counts` has one entry per row. `known_bound` is a lower bound in units of
        `variance_scale`, or 0.
        """
        criterion = self._problem.criterion
        if not criterion.is_smooth:
            return self._solve_lbfgs(initial_counts, known_bound, gap)
        if gap >= _MIN_MULTIPLICATIVE_GAP or len(initial_counts) > _MAX_INTERIOR_POINT_ROWS:
            return self._solve_multiplicative(initial_counts, known_bound, gap)
        has_hessian = criterion.compute_log_hessian(np.ones((1, 1)), np.ones((1, 1))) is not None
        if not has_hessian or self._problem.is_without_replacement:
            return self._solve_lbfgs(initial_counts, known_bound, gap)
        return self._solve_interior_point(initial_counts, gap)

    def compute_dual_bound(
        self, linearized_value: float, sensitivity_matrix: Array, sensitivities: Array
    ) -> float:
        """Return tr(CΓ)² / (max Σ g(x_i) + tr(CΓCF₀)), reduced to allow for rounding.

        It holds for all designs on the points at which g takes the values `sensitivities`.

        The maximum is over `size` points, which are distinct if the problem samples without
        replacement.
        """
        size = self._size
        if self._problem.is_without_replacement:
            max_sum = np.partition(sensitivities, -size)[-size:].sum()
        else:
            max_sum = size * sensitivities.max()
        denominator = max_sum + np.vdot(sensitivity_matrix, self._problem.fixed_information)
        return float(linearized_value / denominator * linearized_value * (1 - ROUNDING_TOLERANCE))

    def _evaluate_counts(self, counts: Array, norm_exponent: float = 1.0) -> RelaxationState:
        """Return the state at `counts`. `norm_exponent` is the p of the p-norm for a maximum."""
        criterion = self._problem.criterion
        covariance = self._problem.compute_covariance(scale_rows(self._rows, np.sqrt(counts)))
        smoothed_value, linearized_value, gram_matrix = criterion.compute_linearization(
            covariance, norm_exponent
        )
        value = smoothed_value if criterion.is_smooth else criterion.compute_value(covariance)
        sensitivity_matrix = compute_sensitivity_matrix(covariance, gram_matrix)
        sensitivities = evaluate_sensitivity(sensitivity_matrix, self._rows)
        sensitivities = np.maximum(sensitivities, UNDERFLOW_FLOOR)
        lower_bound = self.compute_dual_bound(linearized_value, sensitivity_matrix, sensitivities)
        return RelaxationState(
            counts=counts,
            covariance=covariance,
            value=value,
            smoothed_value=smoothed_value,
            linearized_value=linearized_value,
            gram_matrix=gram_matrix,
            sensitivity_matrix=sensitivity_matrix,
            sensitivities=sensitivities,
            lower_bound=lower_bound,
        )

    def _solve_multiplicative(
        self, counts: Array, known_bound: float, gap: float
    ) -> RelaxationState:
        """Multiply each count by the square root of its relative sensitivity, with momentum.

        Returns the iterate with the highest dual bound, or the one that reaches `known_bound`.
        """
        size = self._size
        is_without_replacement = self._problem.is_without_replacement
        max_count = 1 if is_without_replacement else np.inf
        iteration_count = np.clip(
            self._evaluation_budget, _MIN_MULTIPLICATIVE_ITERATIONS, _MAX_MULTIPLICATIVE_ITERATIONS
        )
        velocity = np.zeros(len(counts))
        previous_value = np.inf
        best_dual = None
        for _ in range(int(iteration_count)):
            state = self._evaluate_counts(counts)
            if best_dual is None or state.lower_bound > best_dual.lower_bound:
                best_dual = state
            if state.value < max(state.lower_bound, known_bound) * (1 + gap):
                return state if state.lower_bound < known_bound else best_dual
            momentum = _MOMENTUM if state.value < previous_value else 0.0
            previous_value = state.value
            relative_sensitivities = state.sensitivities * size / (counts @ state.sensitivities)
            velocity = momentum * velocity + np.log(relative_sensitivities) / 2
            factors = np.exp(velocity.clip(-_MAX_LOG_STEP, _MAX_LOG_STEP))
            counts = np.maximum(counts * factors, _MIN_RELATIVE_COUNT * counts.max())
            for _ in range(_PROJECTION_ITERATIONS if is_without_replacement else 1):
                counts = np.minimum(counts * (size / counts.sum()), max_count)
        assert best_dual is not None
        return best_dual

    def _solve_interior_point(self, counts: Array, gap: float) -> RelaxationState:
        """Minimize the log value over weights that sum to 1, by primal-dual Newton steps."""
        size = self._size
        row_count = len(counts)
        # Mixing with uniform counts gives a starting point in the interior.
        state = self._evaluate_counts(0.8 * counts + 0.2 * size / row_count)
        weights = state.counts / size
        # The Lagrange multipliers of the constraints weights ≥ 0.
        multipliers = min(state.value / state.lower_bound - 1, 1) / (row_count * weights)
        centering = _INITIAL_CENTERING
        for _ in range(_MAX_INTERIOR_POINT_ITERATIONS):
            if state.value < state.lower_bound * (1 + gap):
                break
            barrier = centering * float(multipliers @ weights) / row_count
            weight_step = self._compute_newton_step(state, weights, multipliers, barrier)
            multiplier_step = (barrier - multipliers * (weights + weight_step)) / weights
            step_length = min(
                _compute_max_step_length(weights, weight_step),
                _compute_max_step_length(multipliers, multiplier_step),
            )
            # Backtrack, because far from the optimum a full step can overshoot.
            max_value = state.value * (1 + row_count * barrier)
            state = self._evaluate_counts(size * (weights + step_length * weight_step))
            while state.value > max_value and step_length > ROUNDING_TOLERANCE:
                step_length /= 2
                state = self._evaluate_counts(size * (weights + step_length * weight_step))
            weights = weights + step_length * weight_step
            multipliers = multipliers + step_length * multiplier_step
            centering = float(np.clip((1 - step_length) ** 2, _MIN_CENTERING, _MAX_CENTERING))
        return state

    def _compute_newton_step(
        self, state: RelaxationState, weights: Array, multipliers: Array, barrier: float
    ) -> Array:
        """Return the change in the weights that solves the linearized KKT conditions."""
        size = self._size
        row_count = len(weights)
        covariance_products = self._rows @ state.covariance
        relative_sensitivities = (
            apply_gram_matrix(covariance_products, state.gram_matrix)
            @ covariance_products.T
            * (size / state.linearized_value)
        )
        hessian = self._problem.criterion.compute_log_hessian(
            covariance_products @ self._rows.T * size, relative_sensitivities
        )
        assert hessian is not None
        ridge = ROUNDING_TOLERANCE * hessian.diagonal()
        hessian.flat[:: row_count + 1] += multipliers / weights + ridge
        negative_gradient = relative_sensitivities.diagonal() + barrier / weights
        right_hand_sides = np.column_stack([negative_gradient, np.ones(row_count)])
        solve_cholesky = get_lapack_routine("posv", hessian.dtype)
        solutions = solve_cholesky(hessian.T, right_hand_sides, overwrite_a=True)[1]
        # The second solution corrects the first so that the step sums to zero.
        unconstrained_step, correction = solutions.T
        step: Array = unconstrained_step - correction * (
            unconstrained_step.sum() / correction.sum()
        )
        return step

    def _solve_lbfgs(self, counts: Array, known_bound: float, gap: float) -> RelaxationState:
        """Run L-BFGS on the square roots of the counts, for an increasing p-norm exponent.

        The result has the counts and value of the best primal iterate, and the rest of the best
        dual iterate.
        """
        size = self._size
        best_dual = self._evaluate_counts(counts)
        best_primal: RelaxationState | None = None

        def compute_objective(roots: Array, norm_exponent: float) -> tuple[float, Array]:
            nonlocal best_dual, best_primal
            scale = size / (roots @ roots)
            state = self._evaluate_counts(scale * roots**2, norm_exponent)
            if state.lower_bound > best_dual.lower_bound:
                best_dual = state
            if best_primal is None or state.value < best_primal.value:
                best_primal = state
            if best_primal.value < max(best_dual.lower_bound, known_bound) * (1 + gap):
                raise StopIteration
            if self._problem.is_without_replacement:
                excess = np.maximum(state.counts - 1, 0)
            else:
                excess = np.zeros(len(roots))
            penalty = _PENALTY_WEIGHT / size * excess @ excess
            penalty_gradient = 2 * _PENALTY_WEIGHT / size * excess
            gradient = penalty_gradient - state.sensitivities / state.linearized_value
            gradient -= gradient @ state.counts / size  # The counts are normalized to `size`.
            return np.log(state.smoothed_value) + penalty, 2 * scale * roots * gradient

        # The smoothing error is of order 1/p, so p rises about tenfold per stage up to 2/gap.
        norm_exponents = np.geomspace(_INITIAL_NORM_EXPONENT, 2 / gap, round(np.log10(2 / gap)))
        budget = self._evaluation_budget / (8 if gap >= _MIN_MULTIPLICATIVE_GAP else 1)
        max_iterations = 12 * np.log10(1 / gap) ** 2
        iterations = int(
            np.clip(budget / len(norm_exponents), _MIN_LBFGS_ITERATIONS, max_iterations)
        )
        roots = np.sqrt(counts / size)
        options = {"maxiter": iterations, "maxfun": 2 * iterations, "ftol": 0, "gtol": 0}
        with suppress(StopIteration):  # The objective raises it once the gap is reached.
            for exponent in norm_exponents:
                roots = minimize(
                    compute_objective,
                    roots,
                    args=(exponent,),
                    method="L-BFGS-B",
                    jac=True,
                    options=options,
                ).x
        assert best_primal is not None
        return best_dual._replace(counts=best_primal.counts, value=best_primal.value)


def _compute_max_step_length(values: Array, step: Array) -> float:
    """Return the fraction of `step`, at most 1, that keeps `values` strictly positive."""
    return float(1 / max(1, (-step / values).max() / _FRACTION_TO_BOUNDARY))
