"""A replicated quasi-Monte Carlo rule for the mean over a region.

The rule is the average of `REPLICATE_COUNT` smaller rules, whose variance estimates its error. On
several inputs they are independently scrambled Sobol sequences (Owen, 1997). On one input they are
the interleaved subsets of the midpoint rule, which is exact for trigonometric polynomials. The
nodes depend only on the region and on their count, so every space is integrated on the same nodes
(docs/mathematics.md, "Test error").
"""

import copy
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.stats import qmc

from trigdesign._utils.arrays import Array, Points
from trigdesign.spaces.domains.domain import Domain

#: The number of replicates, which gives the standard error 15 degrees of freedom.
REPLICATE_COUNT = 16
#: The largest relative error that an integral may have.
RELATIVE_TOLERANCE = 0.01
#: The default limit on the nodes of one rule.
DEFAULT_MAX_POINT_COUNT = 2**22
# Each refinement multiplies the node count by 4, and there are at most 3 refinements.
_REFINEMENT_DIVISORS = (64, 16, 4, 1)
# With fewer nodes per basis function, one replicate does not resolve the basis.
_MIN_POINTS_PER_DIMENSION = 2 * REPLICATE_COUNT
# Bounds the memory of one block of nodes, and of the basis evaluated on it.
_MAX_BLOCK_ENTRIES = 2**18
# A rule with at most this many coordinates is stored, since quantiles are slow to recompute.
_MAX_STORED_ENTRIES = 2**20
# With fewer nodes in a block, the overhead of a call dominates.
_MIN_BLOCK_SIZE = 512
# Fixed, so that all jobs use the same nodes, and unlike any seed that a user would give a design.
_SCRAMBLING_SEED = 0x51A7E_C0DE
# Sobol coordinates are multiples of 2**-_SOBOL_BITS. This is SciPy's default.
_SOBOL_BITS = 30


class NodeBlock(NamedTuple):
    """Consecutive nodes of one replicate, with shape (n, input_count), and their n weights.

    The weights of a whole replicate sum to about 1.
    """

    replicate_index: int
    points: Points
    weights: Array


class ReplicatedRule:
    """A replicated rule for the mean over a region, whose nodes are generated in blocks.

    Parameters
    ----------
    region : Domain
        The region of integration.
    point_count : int
        The total number of nodes. It is a power of two, and at least `REPLICATE_COUNT`.
    """

    def __init__(self, region: Domain, point_count: int) -> None:
        self.region = region
        self.point_count = point_count
        self._replicate_size = point_count // REPLICATE_COUNT
        self._stored_blocks: dict[int, list[NodeBlock]] = {}

    def iterate_blocks(self, column_count: int) -> Iterator[NodeBlock]:
        """Yield the nodes in blocks small enough to evaluate `column_count` functions on."""
        max_size = max(
            _MAX_BLOCK_ENTRIES // max(column_count, self.region.input_count), _MIN_BLOCK_SIZE
        )
        block_size = min(_round_down_to_power_of_two(max_size), self._replicate_size)
        if self.point_count * self.region.input_count > _MAX_STORED_ENTRIES:
            yield from self._generate_blocks(block_size)
            return
        if block_size not in self._stored_blocks:
            self._stored_blocks[block_size] = list(self._generate_blocks(block_size))
        for block in self._stored_blocks[block_size]:
            # A user's function may modify its argument.
            yield block._replace(points=block.points.copy())

    def collect_nodes(self) -> tuple[Points, Array]:
        """Return all nodes, and weights that sum to 1."""
        blocks = list(self.iterate_blocks(1))
        weights = np.concatenate([block.weights for block in blocks])
        return np.vstack([block.points for block in blocks]), weights / weights.sum()

    def _generate_blocks(self, block_size: int) -> Iterator[NodeBlock]:
        for replicate in range(REPLICATE_COUNT):
            for unit_points in self._iterate_unit_points(replicate, block_size):
                points, weights = self.region.transform_quadrature_nodes(unit_points)
                yield NodeBlock(replicate, points, weights / self._replicate_size)

    def _iterate_unit_points(self, replicate: int, block_size: int) -> Iterator[Array]:
        """Yield the nodes of one replicate in the unit cube, `block_size` at a time."""
        starts = range(0, self._replicate_size, block_size)
        if self.region.input_count == 1:
            for start in starts:
                indices = np.arange(start, start + block_size) * REPLICATE_COUNT + replicate
                yield (indices[:, None] + 0.5) / self.point_count
            return
        sequence = copy.deepcopy(_create_sobol_sequence(self.region.input_count, replicate))
        for _ in starts:
            # The center of each cell of the sequence's lattice is never on the boundary.
            yield sequence.random(block_size) + 0.5 ** (_SOBOL_BITS + 1)


def list_point_counts(max_point_count: int, dimension: int) -> list[int]:
    """Return the increasing node counts to try, for a space of `dimension` basis functions.

    They are 1/64, 1/16, 1/4 and all of the largest power of two ≤ `max_point_count`. Counts below
    `_MIN_POINTS_PER_DIMENSION` × `dimension` are omitted, except for the largest.
    """
    largest = _round_down_to_power_of_two(max_point_count)
    counts = [largest // divisor for divisor in _REFINEMENT_DIVISORS]
    min_count = _MIN_POINTS_PER_DIMENSION * dimension
    return [count for count in counts if count >= min_count] or [largest]


@cache
def _create_sobol_sequence(input_count: int, replicate: int) -> Any:
    """Return a cached scrambled generator, which callers must copy before drawing from it."""
    return qmc.Sobol(
        input_count, bits=_SOBOL_BITS, rng=np.random.default_rng([_SCRAMBLING_SEED, replicate])
    )


def _round_down_to_power_of_two(count: int) -> int:
    return 1 << (count.bit_length() - 1)
