"""The target of a scenario: a random function of the space, a built-in function or a user's.

μ is the number of parameters.
"""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, override

import numpy as np

from trigdesign._utils.arrays import Array, Points, require_finite_array
from trigdesign._utils.errors import InputError
from trigdesign._utils.signatures import PluginSignature
from trigdesign.study.simulation.error_integration import (
    QuadratureRuleSequence,
    TargetErrorIntegrator,
)
from trigdesign.study.simulation.scenario import RANDOM_TARGET, SimulationProblem
from trigdesign.study.simulation.target_functions import TARGET_DEFINITIONS

#: The names of the built-in targets.
TARGET_NAMES = [RANDOM_TARGET, *TARGET_DEFINITIONS]

#: Returns a new generator on every call, always in the same state.
type GeneratorFactory = Callable[[], np.random.Generator]


class StudyTarget(ABC):
    """The function that the trials of a scenario observe. Constructing it validates its options."""

    #: Whether it is a function with a parameter `rng`, and so differs between seeds.
    requests_rng = False

    @abstractmethod
    def create_integrator(
        self, rules: QuadratureRuleSequence, create_rng: GeneratorFactory
    ) -> TargetErrorIntegrator:
        """Return the integrator of the instance that the generator from `create_rng` determines."""


class RandomExpansionTarget(StudyTarget):
    """A function of the space with independent N(0, 1/μ) coefficients. It has no options."""

    def __init__(self, problem: SimulationProblem) -> None:
        PluginSignature([], {}, False).check_options(problem.scenario.target_options)

    @override
    def create_integrator(
        self, rules: QuadratureRuleSequence, create_rng: GeneratorFactory
    ) -> TargetErrorIntegrator:
        dimension = rules.space.dimension
        coefficients = create_rng().normal(size=dimension) / np.sqrt(dimension)
        return TargetErrorIntegrator.from_coefficients(rules, coefficients)


class FunctionTarget(StudyTarget):
    """A `function` of the points, which takes the scenario's options and may ask for `rng`."""

    def __init__(self, problem: SimulationProblem, function: Callable[..., Any]) -> None:
        if problem.space.error_region is None:
            raise InputError("this space has no finite region to integrate over; use random")
        self._problem = problem
        self._function = function
        signature = _inspect_target(function)
        signature.check_options(problem.scenario.target_options)
        self.requests_rng = bool(signature.requested_names)

    @override
    def create_integrator(
        self, rules: QuadratureRuleSequence, create_rng: GeneratorFactory
    ) -> TargetErrorIntegrator:
        return TargetErrorIntegrator(rules, lambda points: self.evaluate_points(points, create_rng))

    def evaluate_points(self, points: Points, create_rng: GeneratorFactory) -> Array:
        """Return the finite values at `points`, of shape (len(points),), or raise `InputError`."""
        name, options = str(self._problem.scenario.target), self._problem.scenario.target_options
        if self.requests_rng:
            options = options | {"rng": create_rng()}
        values = require_finite_array(self._function(self._convert_points(points), **options), name)
        if values.shape != (len(points),):
            raise InputError(
                f"{name} must return one value for each point, "
                f"but returned shape {values.shape} for {len(points)} points"
            )
        return values

    @abstractmethod
    def _convert_points(self, points: Points) -> Array:
        """Return the first argument of the function, for `points` of the space's domain."""


class BuiltinTarget(FunctionTarget):
    """One of `TARGET_DEFINITIONS`, with the space's domain mapped to the unit cube."""

    def __init__(self, problem: SimulationProblem) -> None:
        name = str(problem.scenario.target)
        function, input_count = TARGET_DEFINITIONS[name]
        super().__init__(problem, function)
        if input_count not in {None, problem.space.input_count}:
            raise InputError(
                f"{name} has {input_count} inputs, but the space has {problem.space.input_count}; "
                f"use a space such as {{name: polynomials, inputs: {input_count}}}"
            )
        # A call without points validates the values of the options.
        no_points = np.empty((0, problem.space.input_count))
        self.evaluate_points(no_points, lambda: np.random.default_rng(0))

    @override
    def _convert_points(self, points: Points) -> Array:
        return self._problem.map_to_unit_cube(points)


class UserDefinedTarget(FunctionTarget):
    """A user's `module:function`, which receives a copy of the points in their public shape."""

    def __init__(self, problem: SimulationProblem) -> None:
        super().__init__(problem, problem.user_code.load_function(str(problem.scenario.target)))

    @override
    def _convert_points(self, points: Points) -> Array:
        return self._problem.space.export_points(points).copy()


_TARGET_CLASSES: dict[str | None, Callable[[SimulationProblem], StudyTarget]] = {
    RANDOM_TARGET: RandomExpansionTarget,
    **dict.fromkeys(TARGET_DEFINITIONS, BuiltinTarget),
}


def create_target(problem: SimulationProblem) -> StudyTarget:
    """Return the target of a scenario that has one.

    Raises
    ------
    InputError
        If an option is unknown, missing or invalid, or the target does not support the space.
    """
    return _TARGET_CLASSES.get(problem.scenario.target, UserDefinedTarget)(problem)


def _inspect_target(function: Callable[..., Any]) -> PluginSignature:
    """Return the parameters after the points. A function without a signature takes any option."""
    try:
        inspect.signature(function)
    except ValueError:  # A compiled function may not declare its parameters.
        return PluginSignature([], {}, accepts_any_option=True)
    return PluginSignature.from_function(function, "target", ["x"], ["rng"])
