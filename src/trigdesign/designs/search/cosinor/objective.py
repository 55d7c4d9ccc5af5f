"""The power criterion of a cosinor model (a mean and one harmonic) over a range of periods.

This is the interface to the compiled closed form in `phasor_sums`, which is ten times as fast as
inverting a matrix for each period. It is chosen whenever `has_cosinor_closed_form` holds.
"""

import numpy as np

from trigdesign._utils.arrays import Array, Points
from trigdesign._utils.compiled.calling import BoundKernelState
from trigdesign.criteria.power import WorstPhaseCriterion
from trigdesign.designs.problem.base import DesignProblem, cache_per_problem
from trigdesign.designs.search.cosinor.basin_hopping import (
    BasinHoppingState,
    BoundedPoints,
    run_hops,
)
from trigdesign.designs.search.cosinor.phasor_sums import (
    STATISTIC_COUNT,
    PhasorWorkspace,
    compute_log_variance_norm,
)

# With a higher p-norm exponent, a search would move the maxima between the problem's frequencies.
_MAX_COARSE_GRID_EXPONENT = 500
# The frequency grid is then refined by this factor.
_GRID_REFINEMENT_FACTOR = 4
# The hops of one compiled call, which amortize the cost of its setup.
_HOP_COUNT = 100
# The probability that a hop relocates one point. Otherwise it displaces all points.
_RELOCATION_PROBABILITY = 0.7
# The most steps of descent after a hop. Most hops are rejected earlier.
_MAX_DESCENT_STEPS = 40
# The standard deviation of a displacement, as a fraction of the basis's shortest length scale.
_RELATIVE_DISPLACEMENT = 0.25
# The longest step of descent, in the same unit, which keeps a point in its basin.
_MAX_RELATIVE_STEP_LENGTH = 0.2
# The Metropolis temperature: the mean increase in the log value that a hop may make.
_TEMPERATURE = 0.008


@cache_per_problem
def has_cosinor_closed_form(problem: DesignProblem) -> bool:
    """Return whether `CosinorObjective` applies to `problem`.

    It needs the power criterion, three parameters, equispaced frequencies, constant noise and no
    prior.
    """
    space = problem.space
    if space.period_grid_size < 2 or space.dimension != 3 or len(problem.prior_precision_root):
        return False
    frequency_steps = np.diff(1 / space.period_grid)
    return (
        isinstance(problem.requested_criterion, WorstPhaseCriterion)
        and np.allclose(frequency_steps, frequency_steps[0], atol=0)
        and not np.ptp(problem.pool_points_and_variances[1])
        and not problem.noise.is_point_dependent
    )


class CosinorObjective:
    """The log of the criterion for `size` new points, with its maximum replaced by a p-norm.

    `norm_exponent` is p. `problem` must satisfy `has_cosinor_closed_form` and have feasible
    intervals.
    """

    def __init__(self, problem: DesignProblem, size: int, norm_exponent: float) -> None:
        assert problem.feasible_intervals is not None
        self._intervals = problem.feasible_intervals
        self._resolution = problem.space.resolution[0]
        self._size = size
        self._norm_exponent = float(norm_exponent)

        max_frequency, min_frequency = 1 / problem.space.period_grid[[-1, 0]]
        step_count = problem.space.period_grid_size - 1
        if norm_exponent > _MAX_COARSE_GRID_EXPONENT:
            step_count *= _GRID_REFINEMENT_FACTOR
        frequency_count = step_count + 1
        self._min_frequency = float(min_frequency)
        self._frequency_step = float(max_frequency - min_frequency) / step_count

        # The new points come first, and then the existing ones. Times are relative to the first
        # point of the pool, so that large times do not cost accuracy in the phases.
        self._origin = problem.pool_points_and_variances[0][0, 0]
        self._x = np.r_[np.zeros(size), problem.existing_points[:, 0] - self._origin]
        weights = np.r_[np.ones(size), problem.variance_scale / problem.existing_variances]
        self._gradient = np.zeros(len(weights))
        real, imaginary = np.zeros((2, (frequency_count + 1) * len(weights)))
        workspace = PhasorWorkspace(
            frequency_count=frequency_count,
            point_count=len(weights),
            weights=weights,
            real=real,
            imaginary=imaginary,
            frequency_statistics=np.zeros(STATISTIC_COUNT * frequency_count),
            gradient=self._gradient,
        )
        self._workspace = BoundKernelState(workspace)

    def __call__(self, points: Points) -> tuple[float, Array]:
        """Return the objective, and its gradient as a view that the next call overwrites.

        `points` and the gradient have shape (size, 1).
        """
        self._x[: len(points)] = points[:, 0] - self._origin
        value = self._workspace.call_kernel(
            compute_log_variance_norm,
            self._x,
            self._min_frequency,
            self._frequency_step,
            self._norm_exponent,
        )
        return value, self._gradient[: len(points), None]

    def run_basin_hopping(
        self, initial_points: Points, pool_points: Points, rng: np.random.Generator
    ) -> Points:
        """Return the best local minimum of a chain of hops. It ignores the spacing constraint.

        A relocated point goes to a random one of `pool_points`.
        """
        size = len(initial_points)
        length_scale = self._intervals.total_lengths[0] / self._resolution
        is_relocation = rng.random(_HOP_COUNT) < _RELOCATION_PROBABILITY
        moved_indices = np.where(is_relocation, rng.integers(size, size=_HOP_COUNT), -1)
        displacements = _RELATIVE_DISPLACEMENT * length_scale * rng.normal(size=(_HOP_COUNT, size))
        displacements[is_relocation] = 0
        # The first hop is unperturbed.
        moved_indices[0] = -1
        displacements[0] = 0
        state = BasinHoppingState(
            hop_count=_HOP_COUNT,
            design_size=size,
            moved_indices=moved_indices,
            destinations=self._build_bounded_points(rng.choice(pool_points, _HOP_COUNT)),
            displacements=displacements.ravel(),
            acceptance_thresholds=_TEMPERATURE * rng.exponential(size=_HOP_COUNT),
            current=self._build_bounded_points(initial_points),
            trial=self._build_bounded_points(initial_points),
            best=self._build_bounded_points(initial_points),
            max_descent_steps=_MAX_DESCENT_STEPS,
            max_step_length=float(_MAX_RELATIVE_STEP_LENGTH * length_scale),
            previous_points=np.zeros(size),
            previous_gradient=np.zeros(size),
        )
        self._workspace.call_kernel(
            run_hops, state, self._min_frequency, self._frequency_step, self._norm_exponent
        )
        return np.asarray(state.best.x[:size, None] + self._origin)

    def _build_bounded_points(self, points: Points) -> BoundedPoints:
        """Return `points` with their intervals, followed by the fixed existing points."""
        existing_x = self._x[self._size :]
        x, lower, upper = (
            np.r_[array[:, 0] - self._origin, existing_x]
            for array in self._intervals.locate_in_windows(points)
        )
        return BoundedPoints(x, lower, upper)
