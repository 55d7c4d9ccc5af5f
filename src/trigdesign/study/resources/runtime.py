"""Rough estimates of a trial's CPU time. They size jobs, and never affect a result.

The coefficients are seconds, fitted by hand to timings on one machine.
"""

from trigdesign.study.resources.shape import (
    ScenarioShape,
    get_method_cost,
    has_correlated_noise,
    uses_linear_time_updates,
)
from trigdesign.study.simulation.checkpoints import list_checkpoint_sizes
from trigdesign.study.simulation.learners import get_learner_class
from trigdesign.study.simulation.scenario import Scenario, Scheme

# A time limit is this many minutes, plus this multiple of the estimate.
_BASE_MINUTES = 10
_SAFETY_FACTOR = 5


def estimate_trial_seconds(scenario: Scenario, scheme: Scheme, shape: ScenarioShape) -> float:
    """Return the CPU seconds per seed, excluding any search that a block's seeds share."""
    if uses_linear_time_updates(scenario, shape, scheme) and not scheme.is_user_defined:
        return _estimate_recurrence_seconds(scenario, scheme, shape)
    seconds = _estimate_dense_seconds(scenario, scheme, shape.parameter_count)
    if scenario.pool:  # Each seed splits the pool differently, so it needs a search of its own.
        seconds += _estimate_search_seconds(scheme, shape)
    if scenario.target_requests_rng:
        seconds += _estimate_projection_seconds(scenario, shape)
    return seconds


def estimate_block_seconds(
    scenario: Scenario, scheme: Scheme, shape: ScenarioShape, seed_count: int
) -> float:
    """Return the CPU seconds for `seed_count` seeds, including the search that they share."""
    seconds = seed_count * estimate_trial_seconds(scenario, scheme, shape)
    return seconds if scenario.pool else seconds + _estimate_search_seconds(scheme, shape)


def estimate_trial_minutes(
    scenario: Scenario, scheme: Scheme, shape: ScenarioShape, seed_count: int
) -> int:
    """Return the time limit of a job of `seed_count` seeds."""
    seconds = estimate_block_seconds(scenario, scheme, shape, seed_count)
    return int(_BASE_MINUTES + _SAFETY_FACTOR * seconds / 60)


def _estimate_search_seconds(scheme: Scheme, shape: ScenarioShape) -> float:
    """Return the CPU seconds of the method's one-time search for a design."""
    return get_method_cost(scheme).search_seconds_per_parameter * shape.parameter_count


def _estimate_projection_seconds(scenario: Scenario, shape: ScenarioShape) -> float:
    """Return the CPU seconds to project one target, on a quarter of `integration_points`."""
    return scenario.integration_points / 4 * (2e-7 + 1e-8 * shape.parameter_count)


def _count_candidates(scheme: Scheme, count_for_all: int) -> int:
    """Return the candidates per step, with `count_for_all` for a search of the whole region.

    It is 0 if the scheme has no `candidates` option.
    """
    candidates = scheme.options.get("candidates", 0)
    return candidates if isinstance(candidates, int) else count_for_all


def _estimate_recurrence_seconds(scenario: Scenario, scheme: Scheme, shape: ScenarioShape) -> float:
    """Return the CPU seconds of a trial whose steps are linear in the parameter count."""
    size, parameter_count, cost = scenario.size, shape.parameter_count, get_method_cost(scheme)
    nanoseconds = 40 + cost.linear_nanoseconds  # Per sample and parameter.
    if candidate_count := _count_candidates(scheme, 8 * parameter_count):
        nanoseconds += 20 + 2 * (candidate_count + scheme.options.get("references", 0))
    seconds = 1e-3 + size * (1e-6 + 1e-9 * nanoseconds * parameter_count)
    if cost.is_rebuilt_at_every_size:
        is_white_noise = scenario.noise.keys() == {"variance"} and not scenario.uses_user_code
        if shape.is_whole_circle and is_white_noise:  # The variance has a closed form.
            return 1e-3 + 1e-6 * size
        seconds += 1e-3 * size + 2e-8 * parameter_count * size**2
    return float(seconds)


def _estimate_dense_seconds(scenario: Scenario, scheme: Scheme, parameter_count: int) -> float:
    """Return the CPU seconds of a trial that updates dense matrices at each sample."""
    cost, candidate_count = get_method_cost(scheme), _count_candidates(scheme, 300)
    step_seconds = 3e-5 + 4e-10 * parameter_count**2 * (1 + candidate_count / 2)
    step_seconds += 1e-8 * parameter_count * candidate_count
    step_seconds += cost.factorization_seconds * parameter_count**3
    if scenario.has_values:
        step_seconds += 1e-4 + 2e-9 * parameter_count**2
    if has_correlated_noise(scenario):
        step_seconds += 3e-4 + 2e-9 * scenario.size**2
    if cost.is_rebuilt_at_every_size:
        step_seconds += 1e-3
    learner_class = get_learner_class(scheme.learner["name"])
    pass_count = cost.sample_pass_count + learner_class.sample_pass_count + len(scenario.metrics)
    step_seconds += pass_count * (1e-5 + 1e-9 * parameter_count**2)
    checkpoint_sizes = list_checkpoint_sizes(scenario, parameter_count)
    fit_seconds = sum(map(learner_class.estimate_fit_seconds, checkpoint_sizes))
    return float(scenario.size * step_seconds + 4e-9 * parameter_count**3 + fit_seconds)
