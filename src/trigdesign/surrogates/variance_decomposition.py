"""The mean, variance and Sobol indices of a function of independent inputs.

They are quasi-Monte Carlo pick-freeze estimates (Saltelli and others, 2010, table 2, b and f). In a
product basis, the function's projection on the space has exact values, and is the control variate.
The error is then proportional to the part of the function outside the space.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.stats import qmc

from trigdesign._utils.arrays import Array, Points
from trigdesign.regression.model import evaluate_expansion
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain

# The estimators take at most the largest power of two of points, within these exponents, for which
# the evaluations cost this many kernel factors. That takes a few seconds.
_MIN_LOG2_POINT_COUNT, _MAX_LOG2_POINT_COUNT = 12, 17
_MAX_KERNEL_FACTOR_COUNT = 5e8
# They stop earlier once doubling the points changes no Sobol index or relative moment by more.
_TOLERANCE = 1e-4


class VarianceDecomposition(NamedTuple):
    """The moments of a function, and for each input two parts of its variance."""

    mean: float
    variance: float
    #: The variance of the mean given the input.
    first_order: Array
    #: The mean of the variance given all the other inputs.
    total: Array


def decompose_variance(
    function: Callable[[Points], Array],
    space: Space,
    region: Domain,
    coefficients: Array | None,
    sample_count: int,
) -> VarianceDecomposition:
    """Return the decomposition of `function` under the measure of `region`.

    `coefficients` are those of its projection on `space`, which only a product basis needs.
    `sample_count` is the number of kernel terms in `function`, which sets its evaluation cost.
    """
    input_count = region.input_count
    affordable_count = _MAX_KERNEL_FACTOR_COUNT / (sample_count * input_count * (input_count + 2))
    exponent = np.clip(np.log2(affordable_count), _MIN_LOG2_POINT_COUNT, _MAX_LOG2_POINT_COUNT)
    sequence = qmc.Sobol(2 * input_count, rng=0)
    functions = [function]
    if space.input_degrees is not None and coefficients is not None:
        functions.append(partial(evaluate_expansion, space, coefficients=coefficients))
        exact = _decompose_expansion(space.input_degrees, coefficients)

    values = np.empty((len(functions), input_count + 2, 0))
    previous = None
    for log2_count in range(_MIN_LOG2_POINT_COUNT - 1, int(exponent) + 1):
        unit_points = sequence.random(2**log2_count - sequence.num_generated)
        first, second = map(region.from_unit, np.hsplit(unit_points, 2))
        new_values = [_evaluate_pick_freeze(each, first, second) for each in functions]
        values = np.concatenate([values, new_values], axis=2)
        estimate, *controls = map(_estimate_decomposition, values)
        if controls:
            terms: Iterable[Any] = zip(estimate, exact, *controls, strict=True)
            estimate = VarianceDecomposition(*(a + b - c for a, b, c in terms))
        if previous and _has_converged(estimate, previous):
            break
        previous = estimate
    return estimate


def _has_converged(estimate: VarianceDecomposition, previous: VarianceDecomposition) -> bool:
    """Return whether two estimates agree to `_TOLERANCE`, relative to the function's spread."""
    mean_change, *variance_changes = np.abs(np.hstack(estimate) - np.hstack(previous))
    return bool(
        mean_change**2 <= _TOLERANCE**2 * estimate.variance
        and max(variance_changes) <= _TOLERANCE * estimate.variance
    )


def _decompose_expansion(input_degrees: Array, coefficients: Array) -> VarianceDecomposition:
    """Return the exact decomposition of an orthonormal product expansion (Sudret, 2008)."""
    involves_input = input_degrees > 0
    input_counts = involves_input.sum(1)
    squares = coefficients**2
    return VarianceDecomposition(
        coefficients[input_counts == 0].sum(),
        squares[input_counts > 0].sum(),
        (squares * (input_counts == 1)) @ involves_input,
        squares @ involves_input,
    )


def _evaluate_pick_freeze(
    function: Callable[[Points], Array], first: Points, second: Points
) -> Array:
    """Return the values at `first`, at `second`, and at `first` with each input from `second`."""
    is_replaced = np.eye(first.shape[1], dtype=bool)
    mixtures = (np.where(mask, second, first) for mask in is_replaced)
    return np.array([function(first), function(second), *map(function, mixtures)])


def _estimate_decomposition(values: Array) -> VarianceDecomposition:
    """Return the estimates from the result of `_evaluate_pick_freeze`."""
    mean = values[:2].mean()
    changes = values[2:] - values[0]
    first_order = changes @ (values[1] - mean) / values.shape[1]
    return VarianceDecomposition(mean, values[:2].var(), first_order, np.mean(changes**2, 1) / 2)
