"""The interface of a family of covariance kernels.

m and n are numbers of points, p the number of hyperparameters θ, and K the kernel matrix.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from trigdesign._utils.arrays import Array, Points


class KernelDerivatives(NamedTuple):
    """The derivatives of K, contracted with a symmetric matrix G and with a vector v."""

    #: tr(G·∂K/∂θᵢ), with shape (p,).
    gradient: Array
    #: The columns (∂K/∂θᵢ)·v, with shape (m, p).
    jacobian: Array
    #: A positive semidefinite part of tr(G·∂²K/∂θᵢ∂θⱼ), if Newton's method needs one.
    curvature: Array | float = 0.0


class KernelLinearization(NamedTuple):
    """A kernel matrix of shape (m, m), and the function from G and v to its derivatives."""

    matrix: Array
    compute_derivatives: Callable[[Array, Array], KernelDerivatives]


class KernelFamily(ABC):
    """Kernels with variances of about 1, whose hyperparameters have independent N(0, 1) priors.

    Attributes
    ----------
    initial_parameters : ndarray of shape (p,)
        The point from which the marginal likelihood is maximized.
    """

    initial_parameters: Array

    @abstractmethod
    def compute_features(self, points: Points) -> Array:
        """Return all that the kernels need to know about `points`."""

    @abstractmethod
    def compute_covariances(self, parameters: Array, left: Array, right: Array) -> Array:
        """Return the kernel between two sets of features, with shape (m, n)."""

    @abstractmethod
    def compute_variances(self, parameters: Array, features: Array) -> Array:
        """Return the diagonal of the kernel matrix, with shape (m,)."""

    @abstractmethod
    def linearize_matrix(self, parameters: Array, features: Array) -> KernelLinearization:
        """Return the kernel matrix of `features`, with its derivatives."""
