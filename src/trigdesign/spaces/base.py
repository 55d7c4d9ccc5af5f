"""The abstract base class of function spaces, and the validation of their orders.

A space supplies the design matrix A, whose row i is the orthonormal basis φ at the point xᵢ
(docs/mathematics.md, "The problem"). It may also declare properties of its basis, which enable
faster algorithms. Inside the package, points have shape (m, input_count).

Throughout, μ is the parameter count (`dimension`), m the sample count, σ² the noise variance, J the
integrated variance of the fit, and K(x, x) = ‖φ(x)‖² the diagonal of the reproducing kernel. A* is
the conjugate transpose of A, and W the diagonal matrix of sample weights. P1 is Sugiyama and
Ogawa's paper on optimal sampling in trigonometric polynomial spaces.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import MACHINE_EPSILON, Array, Points, require_finite_array
from trigdesign._utils.errors import InputError, require_integer, require_memory
from trigdesign.spaces.domains.domain import Domain

#: The largest parameter count. A larger space is rejected before its index arrays are allocated.
MAX_DIMENSION = 10**7
#: An information matrix within this relative distance of a multiple of the identity counts as one.
TIGHT_FRAME_TOLERANCE = 1e-13

OrderLike = int | Sequence[int]

# The members that are valid only for a specific basis. Overriding `rows` resets them.
_BASIS_PROPERTIES = (
    "has_constant_leverage",
    "is_haar_space",
    "exponents",
    "input_degrees",
    "find_optimal_points",
    "compute_equispaced_variances",
    "compute_normal_equations",
    "is_tight_frame",
    "evaluate_expansion",
)


class Space(ABC):
    """A finite-dimensional Hilbert space H of functions, given by a real orthonormal basis φ.

    A subclass sets `domain`, `degrees` and `resolution`, and implements `rows`. A subclass that
    overrides `rows` inherits none of the fast paths that depend on its parent's basis.

    Attributes
    ----------
    domain : Domain
        The set in which samples may be taken.
    degrees : ndarray of shape (dimension,)
        The degree of each basis function, which is the lowest `order` whose space includes it.
        `select_order` drops the highest degrees first.
    resolution : tuple of int
        For each input, the approximate number of points that resolve the basis along it.
    term_periods : ndarray
        The period of each cosine and sine pair that follows the constant, in the unit of x. It is
        empty unless the basis is trigonometric on one input.
    has_constant_leverage : bool
        Whether K(x, x) = μ everywhere, so that the bound J ≥ σ²μ/m of P1 Theorem 1 holds.
    is_smooth : bool
        Whether `resolution` is reliable. If not, searches scan the basis for narrow features.
    is_bounded : bool
        Whether points outside `domain` raise `InputError`.
    transform : ndarray of shape (dimension, dimension) or None
        The map from orthonormal coefficients to those of the user-defined functions, if any.
    finite_points : ndarray of shape (point_count, input_count) or None
        All points of the domain, if it is a finite set.
    discontinuities : ndarray
        The sorted coordinates at which a basis on one input is discontinuous.
    period_grid_size : int
        The length of `period_grid` if the space has one basis per period, and 0 otherwise.

    Examples
    --------
    >>> td.Trigonometric(1).basis([0.0]).shape
    (1, 3)
    """

    domain: Domain
    degrees: Array
    resolution: tuple[int, ...]
    term_periods: Array = np.zeros(0)
    has_constant_leverage = False
    is_smooth = True
    is_bounded = True
    transform: Array | None = None
    finite_points: Points | None = None
    discontinuities: Array = np.zeros(0)
    period_grid_size = 0

    def __init_subclass__(cls) -> None:
        """Reset each basis property that is inherited from above the definition of `rows`."""

        def find_definition_depth(name: str) -> int:
            return next(depth for depth, base in enumerate(cls.__mro__) if name in vars(base))

        for name in _BASIS_PROPERTIES:
            if find_definition_depth(name) > find_definition_depth("rows"):
                setattr(cls, name, vars(Space)[name])

    @abstractmethod
    def rows(self, points: Points) -> Array:
        """Return the design matrix A, without validating `points`.

        Parameters
        ----------
        points : ndarray of shape (m, input_count)
            Points as `validate_points` returns them.

        Returns
        -------
        ndarray of shape (m, dimension)
            The basis values. If `period_grid_size` is nonzero, the shape is
            (m, period_grid_size, dimension).

        Raises
        ------
        InputError
            If the space is a continuous family of bases, as `PeriodRange` is. The result of
            `build_period_grid_space` can be evaluated for every space.
        """

    @property
    def dimension(self) -> int:
        """The parameter count μ, which is the number of basis functions."""
        return len(self.degrees)

    @property
    def input_count(self) -> int:
        """The number of coordinates of a point."""
        return self.domain.input_count

    @cached_property
    def is_haar_space(self) -> bool:
        """Whether any μ distinct points determine a function, by Lagrange interpolation.

        A space for which this is true has a uniform input, and implements
        `compute_lagrange_factors`.
        """
        return False

    @cached_property
    def exponents(self) -> Array | None:
        """The degree of each function in each input, with shape (dimension, input_count).

        It is None unless the space holds all polynomials up to a total degree, or up to a degree in
        each input.
        """
        return None

    @cached_property
    def input_degrees(self) -> Array | None:
        """The degree or frequency of each function in each input, of shape (dimension, inputs).

        It is None unless each basis function is a combination of products of the orthonormal
        functions of `domain.build_univariate_bases`, with those degrees.
        """
        return None

    @cached_property
    def constant_basis(self) -> Array | None:
        """The orthonormal coefficients of the constant function, as a column of shape (μ, 1).

        The shape is (μ, 0) if the span has no constant. It is None unless the functions are
        user-defined, and the constant is then the first function of degree 0, if there is one.
        """
        return None

    @property
    def tested_parameter_count(self) -> int:
        """The number of parameters that are zero under the null hypothesis of a constant."""
        if self.constant_basis is None:
            return int(np.count_nonzero(self.degrees))
        return self.dimension - int(self.constant_basis.shape[1])

    @property
    def error_region(self) -> Domain | None:
        """The region over which the inner product averages, or None if it is unbounded."""
        return self.domain

    @property
    def row_size(self) -> int:
        """The number of values that `rows` returns per point."""
        return self.dimension * (self.period_grid_size or 1)

    @property
    def nuisance_mask(self) -> Array:
        """A Boolean array of shape (dimension,) that is true for nuisance parameters."""
        return np.zeros(self.dimension, bool)

    @property
    def period_grid(self) -> Array:
        """The periods at which the space has a basis, with shape (period_grid_size,).

        They are in the unit of x. The array is empty for a space with a single basis.
        """
        return np.zeros(0)

    def build_period_grid_space(self, length: float, fineness: int = 1) -> Space:
        """Return the space with its range of periods discretized, or itself if it has no range.

        Parameters
        ----------
        length : float
            The time between the first and last samples, which sets the frequency step.
        fineness : int
            The factor by which the default frequency step is divided.
        """
        return self

    def refine_period_grid(self, values: Callable[[Space], Array]) -> Space:
        """Return the space with periods added at the local maxima of a criterion.

        `values` maps a space to one criterion value per entry of its `period_grid`. A space without
        a period grid returns itself.
        """
        return self

    def select_frequency(self, frequency: float) -> Space:
        """Return the space on a minimal period grid whose last entry is 1/`frequency`.

        `frequency` is in cycles per unit of x. A space without a period grid returns itself.
        """
        return self

    def list_term_names(self, unit: str = "") -> list[str]:
        """Return the name of each basis function's term, with periods in `unit`, for messages.

        A cosine and sine pair shares one name. Without `term_periods`, the names are "function 0",
        "function 1", and so on.
        """
        if not len(self.term_periods):
            return [f"function {index}" for index in range(self.dimension)]
        names = [f"period {period:.6g} {unit}".strip() for period in self.term_periods.repeat(2)]
        return ["the mean", *names]

    def basis(self, x: ArrayLike) -> Array:
        """Return the values of the orthonormal basis at `x`.

        Parameters
        ----------
        x : array_like of shape (m,) or (m, input_count)
            The evaluation points.

        Returns
        -------
        ndarray of shape (m, dimension)
            The design matrix A, whose row i is φ(xᵢ).

        Examples
        --------
        >>> td.Legendre(1).basis([0.0]).tolist()
        [[1.0, 0.0]]
        """
        points = self.validate_points(x)
        require_memory(2 * len(points) * self.dimension, f"the basis at {len(points):,} points")
        return self.rows(points)

    def kernel(self, x: ArrayLike, other: ArrayLike | None = None) -> Array:
        """Return the reproducing kernel K(x, x′) = φ(x)·φ(x′) for all pairs of points.

        Parameters
        ----------
        x : array_like of shape (m,) or (m, input_count)
            The points that index the rows.
        other : array_like of shape (n,) or (n, input_count), optional
            The points that index the columns. The default is `x`.

        Returns
        -------
        ndarray of shape (m, n)
            The kernel matrix.

        Examples
        --------
        >>> td.Trigonometric(1).kernel([0.0]).round(9).tolist()
        [[3.0]]
        """
        row_points = self.validate_points(x)
        column_points = row_points if other is None else self.validate_points(other, "other")
        row_count, column_count = len(row_points), len(column_points)
        require_memory(
            row_count * column_count + 2 * (row_count + column_count) * self.dimension,
            f"a kernel matrix of {row_count:,} by {column_count:,} points",
        )
        rows = self.rows(row_points)
        other_rows = rows if other is None else self.rows(column_points)
        return np.asarray(rows @ other_rows.T)

    def coerce_points(self, x: ArrayLike, name: str = "x") -> Points:
        """Return `x` as a finite array of shape (m, input_count), without checking the domain.

        On several inputs, a vector of length input_count is one point. An invalid `x` raises
        `InputError`, whose message calls the parameter `name`.
        """
        points = require_finite_array(x, name)
        if points.ndim < 2 and (self.input_count == 1 or points.size in {0, self.input_count}):
            points = points.reshape(-1, self.input_count)
        if points.shape[1:] != (self.input_count,):
            expected_shape = "(m,)" if self.input_count == 1 else f"(m, {self.input_count})"
            raise InputError(f"{name} must have shape {expected_shape}, not {points.shape}")
        return points

    def validate_points(self, x: ArrayLike, name: str = "x") -> Points:
        """Return `coerce_points(x, name)`, after checking the domain if `is_bounded`.

        A point outside the domain raises `InputError`.
        """
        points = self.coerce_points(x, name)
        if not self.is_bounded:
            return points
        is_inside = self.domain.contains_points(points)
        if not is_inside.all():
            bounds = self.domain.support_bounds
            raise InputError(
                f"{name} holds {self.export_points(points)[~is_inside][0]}, outside the domain "
                + " × ".join(f"[{start:g}, {end:g}]" for start, end in bounds)
            )
        return points

    def restrict_domain(self, within: ArrayLike | None) -> Domain:
        """Return the domain restricted to the (start, end) windows `within`, or all of it for None.

        A window that extends beyond a bounded domain raises `InputError`.
        """
        if within is None:
            return self.domain
        region = self.domain.restrict_to_windows(within)
        self.validate_points(np.vstack([region.lower, region.upper]), "within")
        return region

    def export_points(self, points: Points) -> Array:
        """Return `points` in the shape of the public interface, which is (m,) on one input."""
        return points[:, 0] if self.input_count == 1 else points

    def label_distinct_points(self, points: Points) -> Array:
        """Return one integer label per point, equal for points that coincide in the domain.

        The labels have shape (m,), and are consecutive from 0.
        """
        _, labels = np.unique(self.domain.wrap_points(points), axis=0, return_inverse=True)
        return labels.ravel()

    def estimate_rounding_error(self, points: Points) -> float:
        """Return the relative error in a basis value from rounding `points` to double precision."""
        magnitudes = np.maximum(points.max(0, initial=0), -points.min(0, initial=0))
        return float(MACHINE_EPSILON * np.pi * (magnitudes / self.domain.extent) @ self.resolution)

    def find_optimal_points(self, size: int) -> Points | None:
        """Return `size` points with A*A = size·I (P1 Theorem 1), or None if none are known.

        The shape is (size, input_count).
        """
        return None

    def compute_equispaced_variances(self, sizes: Array) -> Array | None:
        """Return J under unit noise for the equispaced design of each of the `sizes`.

        The result is None if the space has no closed form for it.
        """
        return None

    def compute_lagrange_factors(self, first: Array, second: Array) -> Array:
        """Return the factors of the Lagrange interpolation formula, to full relative accuracy.

        Only a space with `is_haar_space` implements this method.

        Parameters
        ----------
        first, second : ndarray of shapes (m,) and (n,)
            Coordinates on one input.

        Returns
        -------
        ndarray of shape (m, n)
            The generalization of first[i] − second[j] to this space.
        """
        raise NotImplementedError

    def compute_normal_equations(
        self, points: Points, weights: Array, values: Array | None
    ) -> tuple[Array | float, Array] | None:
        """Return A*WA and A*Wy by a fast algorithm, or None if forming A is preferable.

        Parameters
        ----------
        points : ndarray of shape (m, input_count)
            The sample points.
        weights : ndarray of shape (m,)
            The diagonal of W.
        values : ndarray of shape (m,) or None
            The real observations y. None means zero.

        Returns
        -------
        information : ndarray of shape (dimension, dimension) or float
            A*WA. A float denotes that multiple of the identity.
        right_hand_side : ndarray of shape (dimension,)
            A*Wy.
        """
        return None

    def is_tight_frame(self, points: Points, weights: Array) -> bool:
        """Return True if a matrix-free test shows that A*WA is a multiple of the identity.

        False is inconclusive, because the space may have no such test.
        """
        return False

    def evaluate_expansion(self, points: Points, coefficients: Array) -> Array | None:
        """Return A·`coefficients` by a fast algorithm, or None if forming A is preferable.

        `coefficients` has shape (dimension,), and the result has shape (m,).
        """
        return None


def parse_orders(order: OrderLike, name: str = "order") -> tuple[int, ...]:
    """Return one nonnegative integer order per input, from an integer or a sequence."""
    entries = np.ravel(np.array(order, object)).tolist()
    if not entries:
        raise InputError(f"{name} needs at least one entry, not {order!r}")
    return tuple(require_integer(entry, name) for entry in entries)


def check_dimension_limit(dimension: int) -> None:
    """Raise `InputError` if the parameter count `dimension` exceeds `MAX_DIMENSION`."""
    if dimension > MAX_DIMENSION:
        raise InputError(
            f"this order gives {dimension:,} parameters, whose matrices need about "
            f"{8 * dimension**2 // 2**30:,} GB of memory; the limit is {MAX_DIMENSION:,} parameters"
        )
