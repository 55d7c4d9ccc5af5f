"""The `Criterion` interface, and base classes for linear (trace) and minimax criteria.

A criterion is a function of the coefficient covariance C through LCLᵀ, where the contrast matrix L
selects the linear combinations of interest. Its reciprocal is an information function in the sense
of Pukelsheim (1993). The searches and the lower bounds use only this interface; see "The lower
bound" in docs/mathematics.md.

μ is the number of parameters, and Γ the Gram matrix of a criterion: tr(CΓ) is its linearization.
"""

import copy
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple, Self, override

import numpy as np

from trigdesign._utils.arrays import UNDERFLOW_FLOOR, Array, Points
from trigdesign.linalg.rank_one_updates import compute_criterion_decrease
from trigdesign.linalg.rank_two_updates import ExchangeUpdates
from trigdesign.spaces.base import Space
from trigdesign.spaces.derived.working_basis import WorkingBasis

# This floor on the logarithm of a term of the p-norm avoids subnormal numbers, which are slow.
_MIN_LOG_POWER = -200


class CriterionLinearization(NamedTuple):
    """The first-order model of a criterion at one C, or at each C of a stack.

    The gradient of log `smoothed_value` with respect to C is `gram_matrix`/`linearized_value`.
    """

    #: The value or, for a minimax criterion, the p-norm of its components, an upper bound on it.
    smoothed_value: Any
    #: tr(CΓ), which equals the value of a smooth criterion and is otherwise a lower bound on it.
    linearized_value: Any
    #: Γ, of shape (..., μ, μ). None denotes the identity.
    gram_matrix: Array | None


class Criterion(ABC):
    """A function of the coefficient covariance C that a design minimizes.

    It must be positively homogeneous of degree 1 in C, and its reciprocal must be concave in the
    information matrix C⁻¹. Call `bind_basis` before evaluating it. `compute_value`,
    `compute_components` and `compute_linearization` accept a stack of shape (..., μ, μ).
    """

    #: The value of the `criterion` argument that selects this class. If empty, it is unregistered.
    name = ""
    #: False for a maximum of several components, which is not differentiable where they tie.
    is_smooth = True
    #: The name of a smooth criterion whose optimal approximate design is often optimal for this.
    surrogate_name = ""
    #: Whether the value is a power of det C, for which the compiled search needs no linearization.
    is_determinant = False
    #: L, of shape (..., contrast_count, μ), set by `bind_basis`. None denotes the identity.
    contrast_matrix: Array | None = None
    #: The basis in which C is expressed, set by `bind_basis`.
    working_basis: WorkingBasis

    def bind_basis(self, basis: WorkingBasis) -> Self:
        """Return a copy of the criterion that evaluates covariances expressed in `basis`."""
        bound_criterion = copy.copy(self)
        bound_criterion.working_basis = basis
        bound_criterion.contrast_matrix = self.build_contrast_matrix(basis)
        return bound_criterion

    @abstractmethod
    def build_contrast_matrix(self, basis: WorkingBasis) -> Array | None:
        """Return the contrast matrix L for coefficients in `basis`, or None for the identity."""

    @abstractmethod
    def compute_value(self, covariance: Array) -> Any:
        """Return the value of the criterion: a scalar for one C, or an array for a stack."""

    @abstractmethod
    def compute_linearization(
        self, covariance: Array, norm_exponent: float
    ) -> CriterionLinearization:
        """Return the first-order model of the criterion at `covariance`.

        `norm_exponent` is the p of the p-norm that replaces a maximum. Smooth criteria ignore it.
        """

    def compute_components(self, covariance: Array) -> Array:
        """Return the components whose maximum is the value, with shape (..., component_count)."""
        return np.asarray(self.compute_value(covariance))[..., None]

    def compute_analytic_bound(self, space: Space, points: Points) -> float:
        """Return b such that m samples of unit noise variance have a value of at least b/m.

        `points` represents the design region. The result is zero if no bound is known. If the
        leverage (the squared norm of a basis row) is constant, a design with C = I/m is optimal
        (Theorem 1 of Sugiyama and Ogawa's paper on optimal sampling), so b is the value at C = I.
        """
        if not space.has_constant_leverage:
            return 0.0
        bound_criterion = self.bind_basis(WorkingBasis(space, space.rows))
        return float(bound_criterion.compute_value(np.eye(space.dimension)))

    def compute_swap_decrease(self, swaps: ExchangeUpdates) -> Any:
        """Return the decrease in the value from each swap, shaped as `swaps.determinant_ratio`."""
        current_value = self.compute_value(swaps.covariance)
        return current_value - self.compute_value(swaps.compute_updated_covariances())

    def compute_log_hessian(
        self, fit_covariances: Array, relative_sensitivities: Array
    ) -> Array | None:
        """Return the Hessian of the log value with respect to the design weights of k rows.

        Parameters
        ----------
        fit_covariances : ndarray of shape (k, k)
            φᵀCψ for each pair of rows φ and ψ.
        relative_sensitivities : ndarray of shape (k, k)
            φᵀCΓCψ divided by the value, for each pair.

        Returns
        -------
        ndarray of shape (k, k) or None
            None if the criterion has no closed form for the Hessian.
        """
        return None

    def build_regularized(self) -> Criterion:
        """Return a nearly equal criterion whose optimum is nonsingular, by default `self`."""
        return self

    def refine_grid(self, covariance: Array) -> Criterion:
        """Return the criterion with its grid refined around the maxima for `covariance`.

        A criterion that is not a maximum over a grid returns `self`.
        """
        return self

    @property
    def flop_estimate(self) -> float:
        """The approximate cost of one evaluation in flops, including NumPy's call overhead."""
        space = self.working_basis.space
        parameter_count = space.dimension
        contrast_count = (
            parameter_count if self.contrast_matrix is None else self.contrast_matrix.shape[-2]
        )
        matrix_cost = parameter_count * (contrast_count + 4 * parameter_count)
        overhead = 30 * contrast_count + 500
        return float(space.row_size * (matrix_cost + overhead))

    def compute_contrast_covariance(self, covariance: Array) -> Array:
        """Return LCLᵀ, the covariance of the contrasts."""
        if self.contrast_matrix is None:
            return covariance
        return np.asarray(self.contrast_matrix @ covariance @ self.contrast_matrix.mT)

    def transform_contrast_gradient(self, gradient: Array) -> Array:
        """Return LᵀGL, the gradient with respect to C, given the `gradient` G for LCLᵀ."""
        if self.contrast_matrix is None:
            return gradient
        return np.asarray(self.contrast_matrix.mT @ gradient @ self.contrast_matrix)


class TraceCriterion(Criterion):
    """A linear criterion (L-optimality): the summed contrast variances tr(CΓ), with Γ = LᵀL."""

    @cached_property
    def gram_matrix(self) -> Array | None:
        """Γ = LᵀL, or None for the identity."""
        if self.contrast_matrix is None:
            return None
        return self.contrast_matrix.mT @ self.contrast_matrix

    @override
    def compute_value(self, covariance: Array) -> Any:
        if self.gram_matrix is None:
            return covariance.trace(axis1=-2, axis2=-1)
        return np.vecdot(covariance, self.gram_matrix).sum(-1)

    @override
    def compute_linearization(
        self, covariance: Array, norm_exponent: float
    ) -> CriterionLinearization:
        value = self.compute_value(covariance)
        return CriterionLinearization(value, value, self.gram_matrix)

    @override
    def compute_swap_decrease(self, swaps: ExchangeUpdates) -> Any:
        """Return the decrease in tr(CΓ) from each swap, by the rank-two update formula."""
        entering_sensitivity, leaving_sensitivity, cross_sensitivity = swaps.compute_sensitivities(
            self.gram_matrix
        )
        swap_sensitivity = (
            swaps.removal_ratio * entering_sensitivity
            - swaps.addition_ratio * leaving_sensitivity
            + 2 * swaps.cross_covariance * cross_sensitivity
        )
        return compute_criterion_decrease(swap_sensitivity, swaps.determinant_ratio)

    @override
    def compute_log_hessian(self, fit_covariances: Array, relative_sensitivities: Array) -> Array:
        negative_gradient = relative_sensitivities.diagonal()
        return np.asarray(
            2 * fit_covariances * relative_sensitivities
            - np.outer(negative_gradient, negative_gradient)
        )


class MinimaxCriterion(Criterion):
    """The maximum of several components. A subclass must override `compute_components`."""

    is_smooth = False

    @override
    def compute_value(self, covariance: Array) -> Any:
        """Return the maximum of `compute_components` over its last axis."""
        return self.compute_components(covariance).max(-1)


def compute_smooth_maximum(
    values: Array, linearized_values: Array, norm_exponent: float
) -> tuple[Any, Any, Array]:
    """Return the p-norm of nonnegative components, a smooth upper bound on their maximum.

    Parameters
    ----------
    values : ndarray of shape (..., component_count)
        The components.
    linearized_values : ndarray of shape (..., component_count)
        tr(CΓᵢ), where Γᵢ is the Gram matrix of component i. It is `values` for smooth components.
    norm_exponent : float
        The exponent p.

    Returns
    -------
    smoothed_value : ndarray of shape (...)
        The p-norm along the last axis.
    linearized_value : ndarray of shape (...)
        tr(CΓ), where Γ = Σ wᵢΓᵢ is the Gram matrix of the p-norm.
    weights : ndarray of shape (..., component_count)
        The weights wᵢ, which sum to 1.
    """
    max_value = np.maximum(values.max(-1, keepdims=True), UNDERFLOW_FLOOR)
    log_powers = norm_exponent * np.log(np.maximum(values / max_value, UNDERFLOW_FLOOR))
    powers = np.exp(np.maximum(log_powers, _MIN_LOG_POWER))
    weights = powers / np.maximum(linearized_values / max_value, UNDERFLOW_FLOOR**0.25)
    weights /= weights.sum(-1, keepdims=True)
    smoothed_value = max_value[..., 0] * powers.sum(-1) ** (1 / norm_exponent)
    return smoothed_value, np.vecdot(weights, linearized_values), weights
