"""The sizes and traits that decide the time and memory of a trial.

J is the integrated variance of the fit, and μ the number of parameters.
"""

from typing import NamedTuple

from trigdesign.integrated_variance.recurrence.allocation import (
    is_small_problem,
    supports_recurrence,
)
from trigdesign.schemes._common.definition import MethodCost, load_method_definition
from trigdesign.spaces.numerics.pattern_search import count_covering_points
from trigdesign.study.simulation.scenario import Scenario, Scheme, SimulationProblem


class ScenarioShape(NamedTuple):
    """The sizes and traits of a scenario's space and region, for the resource estimates."""

    parameter_count: int
    input_count: int
    #: The points of the grid on which a method searches the whole region; 0 on a pool.
    grid_size: int
    #: The number of rows in the pool, including test rows; 0 without a pool.
    pool_size: int
    #: Whether J can be computed by recurrences of O(μ) per sample, under independent noise.
    supports_recurrence: bool
    #: Whether the space is trigonometric on one input.
    is_periodic: bool
    #: Whether the region is a whole circle, on which equispaced points have a closed form for J.
    is_whole_circle: bool

    @classmethod
    def from_problem(cls, problem: SimulationProblem) -> ScenarioShape:
        """Return the shape of the space, region and pool of `problem`."""
        space, region, pool = problem.space, problem.region, problem.pool_data
        is_circle = space.is_haar_space and space.has_constant_leverage
        return cls(
            parameter_count=space.dimension,
            input_count=space.input_count,
            grid_size=0 if pool else count_covering_points(region, space.resolution),
            pool_size=len(pool.y) if pool else 0,
            supports_recurrence=supports_recurrence(space),
            is_periodic=is_circle,
            is_whole_circle=is_circle and not region.is_restricted,
        )


def get_method_cost(scheme: Scheme) -> MethodCost:
    """Return the cost that the scheme's method declares. A user's method declares none."""
    return MethodCost() if scheme.is_user_defined else load_method_definition(scheme.method).cost


def has_correlated_noise(scenario: Scenario) -> bool:
    """Return whether the scenario's noise has any key of `Correlated` beside its variance."""
    return bool({"serial", "length", "shared"} & scenario.noise.keys())


def uses_recurrence_kernels(scenario: Scenario, shape: ScenarioShape) -> bool:
    """Return whether the scenario's learning curves are computed by compiled code."""
    return (
        shape.supports_recurrence
        and not has_correlated_noise(scenario)
        and not is_small_problem(shape.parameter_count, scenario.size)
    )


def uses_linear_time_updates(scenario: Scenario, shape: ScenarioShape, scheme: Scheme) -> bool:
    """Return whether a trial takes steps of O(μ), and holds no μ × μ matrix."""
    return shape.supports_recurrence and not (
        scenario.needs_scoring
        or has_correlated_noise(scenario)
        or get_method_cost(scheme).uses_dense_matrices
    )
