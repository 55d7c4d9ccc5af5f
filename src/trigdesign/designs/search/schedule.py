"""The perturbations and the number of rounds for each kind of problem whose points can move.

The constants are empirical: they balance the time of a search against the value that it gains.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from trigdesign.designs.problem.base import DesignProblem
from trigdesign.designs.problem.working_design import WorkingDesign
from trigdesign.designs.search.cosinor.objective import has_cosinor_closed_form
from trigdesign.designs.search.perturbations import PerturbationOperators

# The operations that the rounds may take for a smooth criterion: on one input, on one input with
# several intervals or a spacing, and on several inputs.
_UNIVARIATE_FLOPS = 3e5
_CONSTRAINED_FLOPS = 4e4
_MULTIVARIATE_FLOPS = 1.1e7
# The same for a minimax criterion: in general, with the closed form, and with compiled hops.
_MINIMAX_FLOPS = 3.5e7
_CLOSED_FORM_FLOPS = 6e6
_BASIN_HOPPING_FLOPS = 9e5
# NumPy's overhead per round, as operations, for the first two of those.
_MINIMAX_OVERHEAD_FLOPS = 1e5
_CLOSED_FORM_OVERHEAD_FLOPS = 8e3
# The rounds for a plain problem on one input, and the most for any smooth criterion.
_DEFAULT_ROUND_COUNT = 22
_MAX_ROUND_COUNT = 240
# From this size, improving a design on several inputs gains more than restarting does.
_MIN_LARGE_DESIGN_SIZE = 64
# The first and last temperatures of annealing, and its candidates per parameter.
_START_TEMPERATURE = 0.35
_END_TEMPERATURE = 0.06
_ANNEALING_CANDIDATES_PER_PARAMETER = 3


class SearchSchedule(NamedTuple):
    """The perturbations and round limits of an iterated local search at effort 1."""

    #: Applied in cyclic order, one per round.
    perturbations: list[Callable[[WorkingDesign], WorkingDesign]]
    max_round_count: float
    #: This many rounds without an improvement end a chain.
    max_stall_rounds: int
    #: This many chains that reach the best value make a better one unlikely.
    agreeing_chain_count: int = 4
    #: Near the lower bound the search takes fewer rounds, but not fewer than this.
    min_round_count: float = _DEFAULT_ROUND_COUNT


def build_smooth_schedule(
    problem: DesignProblem, size: int, operators: PerturbationOperators
) -> SearchSchedule:
    """Return the schedule for `size` points under a differentiable criterion."""
    space = problem.space
    round_flops = space.dimension * (space.dimension + 2 * size) * space.input_count
    affordable_count = _UNIVARIATE_FLOPS / round_flops
    round_count = min(_DEFAULT_ROUND_COUNT, affordable_count)
    if space.input_count > 1:
        is_large = size >= _MIN_LARGE_DESIGN_SIZE
        perturb_points = partial(operators.perturb_points, relative_scale=0.4 if is_large else 1)
        return SearchSchedule(
            [operators.replace_random_point, perturb_points],
            max_round_count=min(_MAX_ROUND_COUNT, _MULTIVARIATE_FLOPS / round_flops),
            max_stall_rounds=size if is_large else 2,
            agreeing_chain_count=4 if is_large else 16,
            min_round_count=round_count / 2 if is_large else round_count,
        )
    anneal_design = partial(
        operators.run_exchange_annealing,
        temperatures=np.geomspace(_START_TEMPERATURE, _END_TEMPERATURE, np.clip(size // 3, 4, 10)),
        candidate_count=_ANNEALING_CANDIDATES_PER_PARAMETER * space.dimension,
    )
    intervals = problem.feasible_intervals
    if problem.spacing.is_user_specified or (intervals and len(intervals.lower) > 1):
        # The search must also find how many points each interval should get.
        round_count = max(
            _CONSTRAINED_FLOPS / round_flops, min(2 * _DEFAULT_ROUND_COUNT, affordable_count)
        )
        return SearchSchedule(
            [anneal_design, operators.replace_random_point],
            max_round_count=min(_MAX_ROUND_COUNT, round_count),
            max_stall_rounds=max(2, size // 3),
            agreeing_chain_count=24,
        )
    return SearchSchedule(
        [anneal_design, operators.replace_random_point],
        max_round_count=round_count,
        max_stall_rounds=max(6, size // 2),
    )


def build_minimax_schedule(
    problem: DesignProblem, size: int, operators: PerturbationOperators
) -> SearchSchedule:
    """Return the schedule for `size` points under a criterion that is a maximum."""
    space, replace_point = problem.space, operators.replace_random_point
    if not has_cosinor_closed_form(problem):
        round_flops = problem.estimate_evaluation_flops(size) + _MINIMAX_OVERHEAD_FLOPS
        anneal_design = partial(
            operators.run_exchange_annealing,
            temperatures=np.array([_START_TEMPERATURE]),
            candidate_count=_ANNEALING_CANDIDATES_PER_PARAMETER * space.dimension,
        )
        return SearchSchedule(
            [replace_point, operators.perturb_points, replace_point, anneal_design, replace_point],
            max_round_count=max(_MINIMAX_FLOPS / round_flops, 3),
            max_stall_rounds=2 + size // 3,
            agreeing_chain_count=24,
        )
    if problem.spacing.is_user_specified:
        round_flops = space.period_grid_size * size + _CLOSED_FORM_OVERHEAD_FLOPS
        return SearchSchedule(
            [replace_point, operators.perturb_points, replace_point],
            max_round_count=_CLOSED_FORM_FLOPS / round_flops,
            max_stall_rounds=3 * size,
        )
    return SearchSchedule(
        [operators.run_basin_hopping],
        max_round_count=min(_BASIN_HOPPING_FLOPS / (space.period_grid_size * (size + 20)), 150),
        max_stall_rounds=min(size // 3 + 1, 12),
    )
