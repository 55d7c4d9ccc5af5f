"""Squared distances to a function, with the basis of a space as a control variate.

The basis φ is orthonormal, so the mean of (φᵀd)² is ‖d‖² exactly. For an error e, and any d with
φᵀd near the part of e in the space, ‖e‖² is estimated as ‖d‖² + Q[e² − (φᵀd)²], where Q is a rule.
The rule's error is then proportional to the part of e outside the space, however much larger the
target is. A fit has the same estimate whether it is given as coefficients or as a function.
Throughout, μ is the parameter count, and ‖·‖² the mean square over the region.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trigdesign._utils.arrays import Array, Points, compute_squared_norms
from trigdesign.spaces.base import Space
from trigdesign.spaces.integration.quasi_monte_carlo import REPLICATE_COUNT, ReplicatedRule

#: A map from points of shape (m, input_count) to values of shape (m,).
Integrand = Callable[[Points], Array]

# An error estimate is this many standard errors: 99% confidence with 16 replicates.
_STANDARD_ERROR_MULTIPLE = 3.0


class PilotProjector:
    """A least-squares projector onto `space`, on the nodes of a coarse pilot `rule`.

    The projection of a function is its control variate.
    """

    def __init__(self, space: Space, rule: ReplicatedRule) -> None:
        self._space = space
        self.rule = rule

    def project_values(self, values: Array) -> Array:
        """Return the μ least-squares coefficients of `values`, a result of `evaluate_on_nodes`."""
        blocks = zip(self.rule.iterate_blocks(self._space.dimension), values, strict=True)
        moments = sum((block.weights * y) @ self._space.rows(block.points) for block, y in blocks)
        return np.asarray(moments @ self._inverse_gram)

    @cached_property
    def _inverse_gram(self) -> Array:
        """The pseudoinverse of the basis's Gram matrix, summed over the replicates of `rule`."""
        dimension = self._space.dimension
        gram = np.zeros((dimension, dimension))
        for block in self.rule.iterate_blocks(dimension):
            weighted_rows = self._space.rows(block.points) * np.sqrt(block.weights)[:, None]
            gram += weighted_rows.T @ weighted_rows
        return np.linalg.pinv(gram, hermitian=True)


@dataclass(frozen=True)
class ResidualMoments:
    """Each replicate's integrals of the residual r = f − φᵀd of a function f.

    They determine the distance from f to any function of the space without evaluating f again.

    Attributes
    ----------
    pilot_coefficients : ndarray of shape (μ,)
        The coefficients d of the control variate.
    mean_squares : ndarray of shape (REPLICATE_COUNT,)
        The mean of r².
    basis_products : ndarray of shape (REPLICATE_COUNT, μ)
        The mean of rφ.
    """

    pilot_coefficients: Array
    mean_squares: Array
    basis_products: Array

    @classmethod
    def from_function(
        cls, space: Space, rule: ReplicatedRule, function: Integrand, pilot: Array
    ) -> ResidualMoments:
        """Return the moments under `rule` of `function` minus the expansion with `pilot` as d."""
        squares = np.zeros(REPLICATE_COUNT)
        products = np.zeros((REPLICATE_COUNT, space.dimension))
        for block in rule.iterate_blocks(space.dimension):
            rows = space.rows(block.points)
            residuals = function(block.points) - rows @ pilot
            squares[block.replicate_index] += block.weights @ residuals**2
            products[block.replicate_index] += (block.weights * residuals) @ rows
        return cls(pilot, squares, products)

    def compute_distances(self, coefficients: Array) -> tuple[Array, Array]:
        """Return ‖φᵀa − f‖² for each row a of `coefficients`, and its estimated absolute error.

        `coefficients` has shape (..., μ), and both results have shape (...).
        """
        offsets = coefficients - self.pilot_coefficients
        return _summarize_replicates(
            self.mean_squares - 2 * offsets @ self.basis_products.T, offsets
        )

    def compute_min_distance(self) -> tuple[float, float]:
        """Return the minimum of `compute_distances`, with an error that includes its bias."""
        distance, uncertainty = self.compute_distances(
            self.pilot_coefficients + self.basis_products.mean(0)
        )
        bias = self.basis_products.var(0, ddof=1).sum() / REPLICATE_COUNT
        return float(distance), float(uncertainty + bias)


def evaluate_on_nodes(space: Space, rule: ReplicatedRule, function: Integrand) -> Array:
    """Return `function` at the nodes of `rule`, with shape (block_count, block_size)."""
    return np.array([function(block.points) for block in rule.iterate_blocks(space.dimension)])


def compute_squared_norm(
    space: Space, rule: ReplicatedRule, values: Array, control: Array
) -> tuple[Array, Array]:
    """Return ‖e‖² and its estimated absolute error, from the `values` of e on the rule's nodes.

    `values` is a result of `evaluate_on_nodes`. `control` holds the coefficients d of the control
    variate, with shape (μ,).
    """
    replicates = np.zeros(REPLICATE_COUNT)
    for block, errors in zip(rule.iterate_blocks(space.dimension), values, strict=True):
        control_values = space.rows(block.points) @ control
        square_differences = (errors - control_values) * (errors + control_values)
        replicates[block.replicate_index] += block.weights @ square_differences
    return _summarize_replicates(replicates, control)


def _summarize_replicates(replicates: Array, control: Array) -> tuple[Array, Array]:
    """Return ‖control‖² plus the mean over the last axis of `replicates`, and its error.

    The error is `_STANDARD_ERROR_MULTIPLE` standard errors of that mean.
    """
    standard_error = replicates.std(-1, ddof=1) / np.sqrt(REPLICATE_COUNT)
    estimate = compute_squared_norms(control) + replicates.mean(-1)
    return np.asarray(estimate), np.asarray(_STANDARD_ERROR_MULTIPLE * standard_error)
