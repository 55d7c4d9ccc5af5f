"""The span of user-defined functions, orthonormalized by numerical quadrature.

Throughout, m is the number of points.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, override

import numpy as np
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import Array, Points, require_finite_array
from trigdesign._utils.errors import InputError, require_integer, require_positive_number
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain
from trigdesign.spaces.integration.quasi_monte_carlo import ReplicatedRule
from trigdesign.spaces.measures.orthonormalization import orthonormalize_functions
from trigdesign.spaces.measures.qr import find_constant_basis
lazy from trigdesign.spaces.domains.weighted import (
    WeightedDomain,
    count_distributions,
    parse_marginals,
)

BasisFunction = Callable[[Array], ArrayLike]

# In the tails of a distribution, user-defined functions are treated as polynomials of this degree.
_ASSUMED_DEGREE = 2
# The constant is sought on this many nodes, which resolve a feature that covers 1e-4 of a box.
_CONSTANT_TEST_NODE_COUNT = 2**17


class Custom(Space):
    """The span of user-defined functions, orthonormalized in the mean over a box.

    Parameters
    ----------
    functions : callable or sequence of callables
        Linearly independent functions. Each receives points of shape (m,) on one input and
        (m, input_count) on several. It returns a scalar, an array of shape (m,), or an array of
        shape (m, k) that holds k functions.
    region : (float, float) or sequence of (float, float)
        The box over which the prediction error is averaged, as one (start, end) pair per input.
    domain : (float, float) or sequence of (float, float), optional
        The box in which samples may be taken. The default is `region`.
    nodes : int, optional
        The minimum number of quadrature nodes along an input. The default detects every feature
        that covers 1e-4 of the region, so only narrower features need this parameter.
    tolerance : float, default 1e-3
        The largest acceptable `accuracy`. Functions that exceed it raise `InputError`.
    distribution : SciPy distribution or list of them, optional
        The distribution of one input, or of each, under which the error is averaged. Its support
        replaces `region`, which may only repeat it.

    Attributes
    ----------
    transform : ndarray of shape (dimension, dimension)
        The map from the coefficients of a fit to the coefficients of `functions`.
    accuracy : float
        The estimated error in the Gram matrix of the orthonormalized basis.

    Examples
    --------
    >>> td.Custom([np.ones_like, lambda t: np.exp(-t)], region=(0, 5)).accuracy
    """

    is_smooth = False
    transform: Array

    def __init__(
        self,
        functions: BasisFunction | Sequence[BasisFunction],
        region: ArrayLike | None = None,
        domain: ArrayLike | None = None,
        nodes: int | None = None,
        tolerance: float = 1e-3,
        distribution: Any = None,
    ) -> None:
        self._functions = list(functions) if isinstance(functions, Iterable) else [functions]
        if not self._functions or not all(map(callable, self._functions)):
            raise InputError(
                f"functions must be a function, or a list of functions, not {functions!r}"
            )
        self.domain = self._region = build_function_region(region, distribution)
        if domain is not None:
            self.domain = Domain.from_box(domain, self.input_count, "domain")
        min_nodes_per_input = 1 if nodes is None else require_integer(nodes, "nodes", 1)
        self.transform, self.accuracy = orthonormalize_functions(
            self._evaluate_user_functions,
            self._region,
            min_nodes_per_input,
            require_positive_number(tolerance, "tolerance"),
        )
        dimension = len(self.transform)
        self.degrees = np.arange(dimension)
        self.resolution = estimate_resolution(dimension, self.input_count)

    @property
    @override
    def error_region(self) -> Domain:
        """The box `region`, which may differ from `domain`."""
        return self._region

    @cached_property
    @override
    def constant_basis(self) -> Array:
        """The coefficients of the function that is 1 on both `region` and `domain`, if any."""
        boxes = [self._region] if self.domain is self._region else [self._region, self.domain]
        row_blocks = (
            self._evaluate_user_functions(block.points)
            for box in boxes
            for block in ReplicatedRule(box, _CONSTANT_TEST_NODE_COUNT).iterate_blocks(
                self.dimension
            )
        )
        return find_constant_basis(row_blocks, self.transform)

    @override
    def rows(self, points: Points) -> Array:
        """Return the values of `functions` times `transform`, with shape (m, dimension)."""
        return np.asarray(self._evaluate_user_functions(points) @ self.transform)

    @override
    def validate_points(self, x: ArrayLike, name: str = "x") -> Points:
        """Return `x` with shape (m, input_count), accepting points in `region` or in `domain`."""
        # Prediction points may lie in the error region, which can extend beyond the domain.
        array = require_finite_array(x, name)
        if array.size % self.input_count == 0 and array.shape[1:] in {(), (self.input_count,)}:
            points = array.reshape(-1, self.input_count)
            if (self._region.contains_points(points) | self.domain.contains_points(points)).all():
                return points
        return super().validate_points(x, name)

    def _evaluate_user_functions(self, points: Points) -> Array:
        """Return the functions before orthonormalization, with shape (m, dimension).

        A scalar result is broadcast. A nonfinite result, or one of another shape than (m,) or
        (m, k), raises `InputError`.
        """
        columns = []
        for function in self._functions:
            values = require_finite_array(
                function(self.export_points(points)), "the result of functions"
            )
            if values.ndim > 2 or values.shape[:1] not in {(), (len(points),)}:
                raise InputError(
                    "functions must return one value, or one row, for each point, "
                    f"not shape {values.shape} for {len(points):,} points"
                )
            columns.append(values if values.ndim else np.full(len(points), values))
        return np.column_stack(columns)


def build_function_region(region: ArrayLike | None, distribution: Any) -> Domain:
    """Return the box `region`, or the support of `distribution`.

    With both, `region` gives the number of inputs, and must equal the support.
    """
    if distribution is None:
        if region is None:
            raise InputError("region is required, unless there is a distribution")
        input_count = len(np.atleast_2d(require_finite_array(region, "region")))
        return Domain.from_box(region, input_count, "region")
    if region is None:
        marginals = parse_marginals(distribution, count_distributions(distribution) or 1)
    else:
        bounds = np.atleast_2d(require_finite_array(region, "region", allow_infinite=True))
        marginals = parse_marginals(distribution, len(bounds))
        supports = [list(marginal.density.support) for marginal in marginals]
        if bounds.shape[1:] != (2,) or not np.allclose(bounds, supports):
            raise InputError(
                f"region is {bounds.tolist()}, but the support of distribution, {supports}, "
                "replaces it; omit region, and pass domain to limit the samples"
            )
    degrees = [marginal.get_recurrence(_ASSUMED_DEGREE).max_degree for marginal in marginals]
    return WeightedDomain.from_degrees(marginals, np.outer([0, 1], degrees))


def estimate_resolution(dimension: int, input_count: int) -> tuple[int, ...]:
    """Return the points per input that are likely to resolve `dimension` unknown functions."""
    return (max(4, round(4 * dimension ** (1 / input_count))),) * input_count
