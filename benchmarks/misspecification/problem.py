"""An approximation problem, with a basis and a best approximation independent of trigdesign."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import hermite_e, legendre
from scipy import special, stats

TEST_POINT_COUNT = 2**14
# The best approximation is the least squares fit to this many Sobol points, read in blocks.
PROJECTION_POINT_COUNT = 2**18
PROJECTION_BLOCK_COUNT = 16
# These differ from the seeds of the designs, so that no test point is a sample point.
TEST_SEED = 1001
PROJECTION_SEED = 1002
# The univariate Christoffel densities are tabulated on a grid, which is truncated for normal
# inputs. Beyond this bound, p(x)² times the normal density is negligible up to degree 12.
GRID_CELL_COUNT = 20_000
NORMAL_GRID_BOUND = 10


def map_to_ranges(x, ranges):
    """Map `x` from [−1, 1] to a (lower, upper) range per input, and return one row per input."""
    lower, upper = np.transpose(ranges)
    return (lower + (x + 1) / 2 * (upper - lower)).T


@dataclass(frozen=True)
class Problem:
    """A target function, and the polynomials of bounded total degree that approximate it.

    Attributes
    ----------
    name : str
        The printed name.
    evaluate_target : callable
        Maps points of shape (point_count, input_count) to exact values of shape (point_count,).
    input_count : int
        The number of inputs, which are independent.
    order : int
        The maximum total degree.
    has_normal_inputs : bool
        Whether the inputs are standard normal, instead of uniform on [−1, 1].
    """

    name: str
    evaluate_target: Callable
    input_count: int
    order: int
    has_normal_inputs: bool = False

    @property
    def dimension(self):
        """The number of basis functions, μ."""
        return math.comb(self.order + self.input_count, self.order)

    @property
    def marginal(self):
        """The SciPy distribution of each input."""
        return stats.norm() if self.has_normal_inputs else stats.uniform(-1, 2)

    @cached_property
    def multi_indices(self):
        """The degree of each basis function in each input, with shape (μ, input_count)."""
        # A monomial has `order` factors. Factor 0 is the constant, and factor j > 0 is input j.
        factor_count = self.input_count + 1
        monomials = itertools.combinations_with_replacement(range(factor_count), self.order)
        return np.array([np.bincount(each, minlength=factor_count)[1:] for each in monomials])

    def _evaluate_univariate_basis(self, values):
        """Return the orthonormal polynomials of one input, with shape (len(values), order + 1)."""
        degrees = np.arange(self.order + 1)
        if self.has_normal_inputs:
            return hermite_e.hermevander(values, self.order) / np.sqrt(special.factorial(degrees))
        return legendre.legvander(values, self.order) * np.sqrt(2 * degrees + 1)

    def evaluate_basis(self, x):
        """Return the orthonormal basis at the points `x`, with shape (len(x), μ)."""
        return math.prod(
            self._evaluate_univariate_basis(values)[:, degrees]
            for values, degrees in zip(x.T, self.multi_indices.T, strict=True)
        )

    def sample_sobol(self, size, seed):
        """Return the first `size` scrambled Sobol points, mapped to the input distribution."""
        sequence = stats.qmc.Sobol(self.input_count, bits=52, rng=seed)
        return self.marginal.ppf(sequence.random_base2(math.ceil(math.log2(size)))[:size])

    def sample_christoffel(self, size, seed):
        """Return `size` independent points from the Christoffel density.

        The density is a mixture with a product component per basis function, so each point takes a
        random multi-index, and then each input by inverse transform sampling.
        """
        rng = np.random.default_rng(seed)
        bound = NORMAL_GRID_BOUND if self.has_normal_inputs else 1
        edges = np.linspace(-bound, bound, GRID_CELL_COUNT + 1)
        midpoints = (edges[:-1] + edges[1:]) / 2
        densities = self._evaluate_univariate_basis(midpoints).T ** 2 * self.marginal.pdf(midpoints)
        degrees = rng.choice(self.multi_indices, size)
        x = np.empty(degrees.shape)
        for degree, density in enumerate(densities):
            mask = degrees == degree
            cumulative = np.r_[0, density.cumsum()] / density.sum()
            x[mask] = np.interp(rng.random(mask.sum()), cumulative, edges)
        return x

    @cached_property
    def test_x(self):
        """The fixed test points, with shape (TEST_POINT_COUNT, input_count)."""
        return self.sample_sobol(TEST_POINT_COUNT, TEST_SEED)

    @cached_property
    def test_y(self):
        """The target's values at `test_x`."""
        return self.evaluate_target(self.test_x)

    def compute_test_error(self, predictions):
        """Return the root mean square error of `predictions` at `test_x`."""
        return np.sqrt(np.mean((predictions - self.test_y) ** 2))

    @cached_property
    def best_error(self):
        """The test error of the target's orthogonal projection on the space."""
        gram_matrix = np.zeros((self.dimension, self.dimension))
        moments = np.zeros(self.dimension)
        points = self.sample_sobol(PROJECTION_POINT_COUNT, PROJECTION_SEED)
        for x in np.split(points, PROJECTION_BLOCK_COUNT):
            basis = self.evaluate_basis(x)
            gram_matrix += basis.T @ basis
            moments += self.evaluate_target(x) @ basis
        coefficients = np.linalg.solve(gram_matrix, moments)
        return self.compute_test_error(self.evaluate_basis(self.test_x) @ coefficients)
