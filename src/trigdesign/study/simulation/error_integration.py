"""Errors of fits to a known target, by adaptively refined quasi-Monte Carlo quadrature.

The basis of the space serves as a control variate. Each error is recomputed on finer rules until
its estimated relative uncertainty is at most `RELATIVE_TOLERANCE`, and an `InputError` is raised
if the finest rule does not suffice (docs/mathematics.md, "Test error").
"""

from collections.abc import Callable
from functools import cache, cached_property, partial

import numpy as np

from trigdesign._utils.arrays import UNDERFLOW_FLOOR, Array, Points, compute_squared_norms
from trigdesign._utils.errors import InputError
from trigdesign.regression.model import evaluate_expansion
from trigdesign.spaces.base import Space
from trigdesign.spaces.integration.control_variates import (
    Integrand,
    PilotProjector,
    ResidualMoments,
    compute_squared_norm,
    evaluate_on_nodes,
)
from trigdesign.spaces.integration.quasi_monte_carlo import (
    RELATIVE_TOLERANCE,
    ReplicatedRule,
    list_point_counts,
)
from trigdesign.spaces.integration.supremum_norm import estimate_supremum_norm

#: A squared error below this fraction of the function's squared norm, per parameter, is roundoff.
SQUARED_ERROR_TOLERANCE = 1e-27
# A local search refines the nodes of a maximum, so it needs this many times fewer.
_MAXIMUM_POINT_DIVISOR = 8


class QuadratureRuleSequence:
    """Successively finer quadrature rules for `space`, with up to `max_point_count` nodes."""

    def __init__(self, space: Space, max_point_count: int) -> None:
        self.space = space
        self.max_point_count = max_point_count

    @cached_property
    def integral_rules(self) -> list[ReplicatedRule]:
        """The rules for mean squared errors, from coarsest to finest."""
        if (region := self.space.error_region) is None:
            raise InputError("this space has no region to integrate over: return coefficients")
        counts = list_point_counts(self.max_point_count, self.space.dimension)
        return [ReplicatedRule(region, count) for count in counts]

    @cached_property
    def projector(self) -> PilotProjector:
        """The approximate projection onto the space, computed on the coarsest rule."""
        return PilotProjector(self.space, self.integral_rules[0])

    @cached_property
    def maximum_rules(self) -> list[ReplicatedRule]:
        """The rules whose nodes start the search for a maximum error, from coarsest to finest."""
        region = (self.space.error_region or self.space.domain).uniform_domain
        max_count = self.max_point_count // _MAXIMUM_POINT_DIVISOR
        return [
            ReplicatedRule(region, n) for n in list_point_counts(max_count, self.space.dimension)
        ]


class TargetErrorIntegrator:
    """Distances from a target function f, each with its estimated relative uncertainty.

    Parameters
    ----------
    rules : QuadratureRuleSequence
        The rules to integrate with.
    function : callable
        The target f, which maps points of shape (n, input_count) to values of shape (n,).
    coefficients : ndarray of shape (parameter_count,), optional
        The coefficients of f, if it lies in the space. Quadrature is then needed only for a fit
        that is not expressed as coefficients.
    """

    def __init__(
        self, rules: QuadratureRuleSequence, function: Integrand, coefficients: Array | None = None
    ) -> None:
        self._rules = rules
        self.target_function = function
        self._get_values = cache(partial(evaluate_on_nodes, rules.space, function=function))
        # A cached bound method would be a reference cycle, and delay the release of large arrays.
        self._moments_by_rule: dict[ReplicatedRule, ResidualMoments] = {}
        self._coefficients = coefficients
        self._first_level = 0
        #: The squared distance from the target to the space.
        self.approximation_error = 0.0
        self.approximation_error_uncertainty = 0.0
        self._rounding_floor = _estimate_rounding(
            self._pilot_coefficients if coefficients is None else coefficients
        )
        if coefficients is None:
            self._resolve_target()

    @classmethod
    def from_coefficients(
        cls, rules: QuadratureRuleSequence, coefficients: Array
    ) -> TargetErrorIntegrator:
        """Return the integrator for the function of the space that has these `coefficients`."""

        def evaluate_target(points: Points) -> Array:
            return evaluate_expansion(rules.space, points, coefficients)

        return cls(rules, evaluate_target, coefficients)

    def compute_coefficient_errors(self, coefficients: Array) -> tuple[Array, float]:
        """Return ‖f̂ − f‖² for each row of `coefficients`, and the largest relative uncertainty.

        `coefficients` has shape (fit_count, parameter_count), and each row defines a fit f̂.
        """
        if self._coefficients is not None:
            return compute_squared_norms(coefficients - self._coefficients), 0.0
        return self._refine_error(
            lambda rule: self._get_moments(rule).compute_distances(coefficients)
        )

    def compute_function_error(self, predictor: Integrand) -> tuple[float, float]:
        """Return ‖`predictor` − f‖², and its relative uncertainty."""
        space, projector = self._rules.space, self._rules.projector

        @cache
        def evaluate_error(rule: ReplicatedRule) -> Array:
            return np.asarray(evaluate_on_nodes(space, rule, predictor) - self._get_values(rule))

        control_coefficients = projector.project_values(evaluate_error(projector.rule))

        def estimate_error(rule: ReplicatedRule) -> tuple[Array, Array]:
            return compute_squared_norm(space, rule, evaluate_error(rule), control_coefficients)

        error, uncertainty = self._refine_error(estimate_error)
        return float(error), uncertainty

    def compute_max_error(self, predictor: Integrand) -> tuple[float, float]:
        """Return max |`predictor` − f|, and its relative uncertainty."""

        def compute_difference(points: Points) -> Array:
            return np.asarray(predictor(points) - self.target_function(points))

        for rule in self._rules.maximum_rules:
            maximum, gap = estimate_supremum_norm(
                compute_difference, rule, self._rules.space.resolution
            )
            uncertainty = _compute_relative_uncertainty(maximum, gap, np.sqrt(self._rounding_floor))
            if uncertainty <= RELATIVE_TOLERANCE:
                return maximum, uncertainty
        raise self._build_unresolved_error("the fit's largest error", uncertainty)

    @cached_property
    def _pilot_coefficients(self) -> Array:
        """The coefficients of the target's approximate projection, which is the control variate."""
        projector = self._rules.projector
        return projector.project_values(self._get_values(projector.rule))

    def _get_moments(self, rule: ReplicatedRule) -> ResidualMoments:
        """Return the moments, on `rule`, of the target minus its approximate projection."""
        if rule not in self._moments_by_rule:
            self._moments_by_rule[rule] = ResidualMoments.from_function(
                self._rules.space, rule, self.target_function, self._pilot_coefficients
            )
        return self._moments_by_rule[rule]

    def _resolve_target(self) -> None:
        """Compute `approximation_error` on the first adequate rule, at which all fits start.

        A value at or below the rounding floor is stored as 0.
        """
        for level, rule in enumerate(self._rules.integral_rules):
            residual, uncertainty = self._get_moments(rule).compute_min_distance()
            self._first_level = level
            self.approximation_error = residual if residual > self._rounding_floor else 0.0
            self.approximation_error_uncertainty = _compute_relative_uncertainty(
                residual, uncertainty, self._rounding_floor
            )
            if self.approximation_error_uncertainty <= RELATIVE_TOLERANCE:
                return
        quantity = "the part of the target outside the space"
        raise self._build_unresolved_error(quantity, self.approximation_error_uncertainty)

    def _refine_error(
        self, estimate_error: Callable[[ReplicatedRule], tuple[Array, Array]]
    ) -> tuple[Array, float]:
        """Return the errors and their relative uncertainty on the first rule within tolerance."""
        for rule in self._rules.integral_rules[self._first_level :]:
            errors, absolute_uncertainties = estimate_error(rule)
            uncertainty = _compute_relative_uncertainty(
                errors, absolute_uncertainties, self._rounding_floor
            )
            if uncertainty <= RELATIVE_TOLERANCE:
                return errors, uncertainty
        raise self._build_unresolved_error("the fit's squared error", uncertainty)

    def _build_unresolved_error(self, quantity: str, uncertainty: float) -> InputError:
        return InputError(
            f"with integration_points = {self._rules.max_point_count:,}, {quantity} is known "
            f"only to {uncertainty:.1%}, and the tolerance is {RELATIVE_TOLERANCE:.0%}; raise "
            "the study's integration_points, or use a target with less narrow features"
        )


def _estimate_rounding(coefficients: Array) -> float:
    """Return the squared error attributable to roundoff in a function with `coefficients`."""
    return float(SQUARED_ERROR_TOLERANCE * len(coefficients) * (coefficients @ coefficients))


def _compute_relative_uncertainty(
    values: Array | float, uncertainties: Array | float, rounding_floor: float
) -> float:
    """Return the largest ratio of `uncertainties` to `values`.

    Uncertainties at or below `rounding_floor` are ignored. If all are, the result is 0.
    """
    significant = np.asarray(uncertainties) > rounding_floor
    ratios = (
        np.asarray(uncertainties)[significant] / np.maximum(values, UNDERFLOW_FLOOR)[significant]
    )
    return float(ratios.max(initial=0))
