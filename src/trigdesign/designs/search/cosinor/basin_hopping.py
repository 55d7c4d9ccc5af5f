"""Compiled basin hopping (Wales and Doye, 1997) on the objective of `phasor_sums`.

Each hop perturbs the design, runs projected gradient descent with the step length of Barzilai and
Borwein (1988), and applies the Metropolis test. The caller draws all random numbers in advance.
The same search through SciPy would take five times as long.
"""

import math
from typing import NamedTuple

from trigdesign._utils.arrays import Array
from trigdesign._utils.compiled.decorators import kernel
from trigdesign.designs.search.cosinor.phasor_sums import PhasorWorkspace, compute_log_variance_norm

# After n steps, descent seldom lowers the log value by more than this constant divided by n².
_REMAINING_DECREASE_SCALE = 3.0
# That estimate is applied only after this many steps, since the first step lengths are poor.
_WARMUP_STEPS = 3


class BoundedPoints(NamedTuple):
    """Points on one input, with the ends of the feasible interval of each."""

    x: Array
    lower: Array
    upper: Array


class BasinHoppingState(NamedTuple):
    """The random perturbations of all hops, and the arrays that the kernels update in place."""

    hop_count: int
    design_size: int
    #: For each hop, the index of a point to relocate or −1, and where it goes.
    moved_indices: Array
    destinations: BoundedPoints
    #: The displacement of each point in each hop, flattened from (hop_count, design_size).
    displacements: Array
    #: For each hop, the largest increase in the log value that is accepted.
    acceptance_thresholds: Array
    current: BoundedPoints
    trial: BoundedPoints
    best: BoundedPoints
    max_descent_steps: int
    #: The largest distance that a point moves in one step of descent.
    max_step_length: float
    #: The points and the gradient before the last step of descent.
    previous_points: Array
    previous_gradient: Array


@kernel
def run_hops(
    workspace: PhasorWorkspace,
    state: BasinHoppingState,
    min_frequency: float,
    frequency_step: float,
    norm_exponent: float,
) -> float:
    """Run all hops, store the best design in `state.best`, and return its log value.

    The first hop must be unperturbed. It only sets the current value, and is never the result.
    """
    current_value = best_value = math.inf
    trial, destinations = state.trial, state.destinations
    for hop in range(state.hop_count):
        _copy_points(state.current, trial, state.design_size)
        moved_index = state.moved_indices[hop]
        if moved_index >= 0:
            trial.x[moved_index] = destinations.x[hop]
            trial.lower[moved_index] = destinations.lower[hop]
            trial.upper[moved_index] = destinations.upper[hop]
        for i in range(state.design_size):
            _move_point(trial, i, state.displacements[hop * state.design_size + i])
        max_value = current_value + state.acceptance_thresholds[hop]
        value = _run_descent(
            workspace, state, min_frequency, frequency_step, norm_exponent, max_value
        )
        if value < max_value:
            current_value = value
            _copy_points(trial, state.current, state.design_size)
        if hop and value < best_value:
            best_value = value
            _copy_points(trial, state.best, state.design_size)
    return best_value


@kernel
def _run_descent(
    workspace: PhasorWorkspace,
    state: BasinHoppingState,
    min_frequency: float,
    frequency_step: float,
    norm_exponent: float,
    max_value: float,
) -> float:
    """Descend from `state.trial`, and return its log value. Stop if `max_value` is out of range."""
    trial = state.trial
    step_size = best_value = value = math.inf
    for step in range(state.max_descent_steps):
        value = compute_log_variance_norm(
            workspace, trial.x, min_frequency, frequency_step, norm_exponent
        )
        best_value = min(best_value, value)
        if step == state.max_descent_steps - 1 or (
            step > _WARMUP_STEPS
            and best_value > max_value + _REMAINING_DECREASE_SCALE / (step * step)
        ):
            break
        # The step size is sᵀy / yᵀy, where s and y are the changes in the points and the gradient.
        s_dot_y = y_dot_y = max_slope = 0.0
        for i in range(state.design_size):
            displacement = trial.x[i] - state.previous_points[i]
            slope = workspace.gradient[i]
            s_dot_y += displacement * (slope - state.previous_gradient[i])
            # A point that stayed at its bound is left out.
            y_dot_y += (slope - state.previous_gradient[i]) ** 2 * (displacement != 0)
            max_slope = max(max_slope, abs(slope))
            state.previous_points[i], state.previous_gradient[i] = trial.x[i], slope
        step_size = s_dot_y / y_dot_y if step and s_dot_y > 0 else 2 * step_size
        step_size = min(step_size, state.max_step_length / max_slope)
        for i in range(state.design_size):
            _move_point(trial, i, -step_size * workspace.gradient[i])
    return value


@kernel
def _move_point(points: BoundedPoints, i: int, displacement: float) -> None:
    """Add `displacement` to point `i`, and clip it to its interval."""
    points.x[i] = min(max(points.x[i] + displacement, points.lower[i]), points.upper[i])


@kernel
def _copy_points(source: BoundedPoints, target: BoundedPoints, count: int) -> None:
    for i in range(count):
        target.x[i] = source.x[i]
        target.lower[i] = source.lower[i]
        target.upper[i] = source.upper[i]
