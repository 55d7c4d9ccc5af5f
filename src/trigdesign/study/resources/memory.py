"""Estimates of a job's peak memory. `python -m benchmarks.memory` compares them with measurements.

Arrays are counted in doubles, and requests are in megabytes. J is the integrated variance of the
fit, and μ the number of parameters.
"""

import math
from collections.abc import Iterable

import psutil

from trigdesign.designs.bounds.lower_bound import MAX_CERTIFIED_PARAMETER_COUNT
from trigdesign.study.resources.shape import (
    ScenarioShape,
    get_method_cost,
    has_correlated_noise,
    uses_linear_time_updates,
)
from trigdesign.study.simulation.learners import get_learner_class
from trigdesign.study.simulation.scenario import Scenario, Scheme

# An interpreter with the libraries of any stage, while numba compiles a kernel.
_JOB_MEGABYTES = 450
# A cluster node runs two Snakemake processes beside the job. Each imports its plugins, validates
# the config, which reads every pool, and builds the graph of all the jobs.
_SNAKEMAKE_PROCESS_COUNT = 2
_SNAKEMAKE_MEGABYTES = 250
_MEGABYTES_PER_PLANNED_JOB = 2e-3
# Matplotlib's canvases and fonts.
_FIGURE_MEGABYTES = 250
# A row of the tidy tables, with the copies that pandas and Matplotlib make of it.
_FLOATS_PER_SUMMARY_ROW = 55
# The most that is set aside for the matrices of a user's method, where J itself needs none.
_USER_METHOD_FLOATS = 5e8
# The text of a pool's row, its entry in the index of rows, and its copies for one split.
_FLOATS_PER_POOL_ROW = 100
_FLOATS_PER_POOL_INPUT = 16
# The dense algorithms hold up to this many μ × μ matrices, and the recurrences so many vectors.
_DENSE_MATRIX_COUNT = 26
_RECURRENCE_VECTOR_COUNT = 400
# The fraction of a machine's memory that a local run may use.
_LOCAL_MEMORY_FRACTION = 0.9
MEGABYTES_PER_FLOAT = 8e-6
_CHEAPEST_SCHEME = Scheme("passive", {})


def count_min_floats(
    scenario: Scenario, shape: ScenarioShape, scheme: Scheme = _CHEAPEST_SCHEME
) -> float:
    """Return the doubles that a trial needs whatever the scheme's options."""
    size, parameter_count = scenario.size, shape.parameter_count
    if uses_linear_time_updates(scenario, shape, scheme):
        floats = _RECURRENCE_VECTOR_COUNT * parameter_count
    else:
        floats = _DENSE_MATRIX_COUNT * parameter_count**2
    if has_correlated_noise(scenario):
        floats += 6 * size * (size + parameter_count)
    return float(floats + 24 * size * shape.input_count)


def count_trial_floats(scenario: Scenario, shape: ScenarioShape, scheme: Scheme) -> float:
    """Return the doubles that one trial holds at its peak."""
    floats = count_min_floats(scenario, shape, scheme) + count_pool_floats(shape)
    learner_class = get_learner_class(scheme.learner["name"])
    floats += learner_class.count_fit_floats(
        shape.parameter_count, shape.input_count, scenario.size
    )
    if scenario.target and not scheme.uses_user_code and learner_class.fits_in_space:
        floats += scenario.integration_points / 16
    elif scenario.target:  # The values of the target and of a fit, at the nodes of every rule.
        floats += 5 * scenario.integration_points
    if not uses_linear_time_updates(scenario, shape, scheme):
        return floats + _count_search_floats(scenario, shape, scheme)
    if scheme.is_user_defined:
        floats += min(_DENSE_MATRIX_COUNT * shape.parameter_count**2, _USER_METHOD_FLOATS)
    return floats + get_method_cost(scheme).linear_floats * shape.parameter_count


def _count_search_floats(scenario: Scenario, shape: ScenarioShape, scheme: Scheme) -> float:
    """Return the doubles in the rows of the basis, and in the points, that a method holds."""
    candidates, cost = scheme.options.get("candidates", 3), get_method_cost(scheme)
    row_count = 4.0 * shape.pool_size
    if candidates == "all" or cost.search_seconds_per_parameter:
        row_count += 32 * shape.parameter_count + 4 * shape.grid_size
    if isinstance(candidates, int):
        row_count += 6 * (candidates + scheme.options.get("references", 0))
    if scenario.metrics or scheme.needs_empirical_error or cost.sample_pass_count:
        row_count += 4 * scenario.size
    if cost.sample_pass_count:
        row_count += 80 * shape.parameter_count
    floats = row_count * shape.parameter_count + 8 * shape.grid_size * shape.input_count
    if cost.count_floats:
        floats += cost.count_floats(shape.parameter_count, scenario.size)
    if cost.holds_candidate_covariance and has_correlated_noise(scenario):
        floats += 6 * (shape.grid_size + 4 * scenario.size) ** 2
    return floats


def count_pool_floats(shape: ScenarioShape) -> float:
    """Return the doubles that reading a pool and orthonormalizing a space on it take."""
    row_floats = _FLOATS_PER_POOL_ROW + _FLOATS_PER_POOL_INPUT * shape.input_count
    return float(shape.pool_size * (row_floats + 2 * shape.parameter_count))


def count_aggregate_floats(
    scenarios: list[tuple[Scenario, ScenarioShape]], schemes: list[Scheme], seed_count: int
) -> float:
    """Return the doubles in the arrays of curves.nc."""
    first_scenario, _ = scenarios[0]
    variable_count = 1.2 + max(shape.input_count for _, shape in scenarios)  # J, flags and x.
    variable_count += len(first_scenario.metrics)
    if first_scenario.has_values:
        variable_count += 2
    if any(scheme.needs_empirical_error for scheme in schemes):
        variable_count += 3
    max_size = max(scenario.size for scenario, _ in scenarios)
    return float(variable_count * len(schemes) * len(scenarios) * seed_count * max_size)


def estimate_trial_megabytes(
    scenario: Scenario, shape: ScenarioShape, scheme: Scheme, seed_count: int
) -> int:
    """Return the memory for a job that runs `seed_count` trials."""
    result_floats = seed_count * scenario.size * (10 + 2 * shape.input_count)
    return _convert_to_megabytes(count_trial_floats(scenario, shape, scheme) + result_floats)


def estimate_aggregate_megabytes(
    curve_floats: float, summary_row_count: int, shapes: Iterable[ScenarioShape]
) -> int:
    """Return the memory for the stages after the trials, of which `curves` computes each bound.

    The summary has a row for each scheme, scenario and sample count.
    """
    shapes = list(shapes)
    bound_floats = max(
        (
            shape.parameter_count * (38 * shape.parameter_count + 4 * shape.grid_size)
            for shape in shapes
            if shape.parameter_count <= MAX_CERTIFIED_PARAMETER_COUNT
        ),
        default=0,
    )
    floats = curve_floats + max(curve_floats, bound_floats) + sum(map(count_pool_floats, shapes))
    floats += _FLOATS_PER_SUMMARY_ROW * summary_row_count
    return _convert_to_megabytes(floats) + _FIGURE_MEGABYTES


def estimate_snakemake_megabytes(shapes: Iterable[ScenarioShape], job_count: int) -> int:
    """Return the memory of Snakemake's own processes on a cluster node."""
    megabytes = _SNAKEMAKE_MEGABYTES + _MEGABYTES_PER_PLANNED_JOB * job_count
    megabytes += MEGABYTES_PER_FLOAT * sum(map(count_pool_floats, shapes))
    return _SNAKEMAKE_PROCESS_COUNT * int(megabytes)


def get_local_memory_limit() -> int:
    """Return the megabytes within which jobs on this machine are scheduled."""
    return int(_LOCAL_MEMORY_FRACTION * psutil.virtual_memory().total / 1e6)


def _convert_to_megabytes(floats: float) -> int:
    """Return the megabytes of a job that holds `floats` doubles, including `_JOB_MEGABYTES`."""
    return _JOB_MEGABYTES + math.ceil(MEGABYTES_PER_FLOAT * floats)
