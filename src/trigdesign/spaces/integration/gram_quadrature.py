"""Quadrature rules with error estimates for the Gram matrix of functions on the unit cube.

Randomized quasi-Monte Carlo applies to any square-integrable functions, but converges slowly. The
other rules converge fast for smooth functions, but can miss a narrow feature: adaptive
Gauss–Lobatto on up to three inputs, and on more a tensor-product Gauss–Legendre rule or a
dimension-adaptive sparse grid (Gerstner and Griebel, 2003). `measures.orthonormalization` combines
them (docs/mathematics.md, "Making a basis orthonormal").
"""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
lazy from scipy.stats import qmc

from trigdesign._utils.arrays import Array, apply_in_chunks, build_tensor_grid, iter_chunk_slices
from trigdesign.spaces.measures.qr import update_r_factor

#: A map from points of shape (m, input_count) to function values of shape (m, function_count).
BasisEvaluator = Callable[[Array], Array]

# The number of independent randomizations, whose standard deviation estimates the error.
_REPLICATE_COUNT = 16
# The Lobatto nodes along each input of a cell, which integrate polynomials of degree 13 exactly.
_LOBATTO_NODE_COUNT = 8
# After this many bisections, the width of a cell is near the spacing of floating-point numbers.
_MAX_BISECTION_COUNT = 50
# The squares of this many random combinations of the functions stand in for all their products.
_PROBE_COUNT = 4
# A pass bisects each cell whose error is within this factor of the largest, to need fewer passes.
_BISECTION_ERROR_RATIO = 8
# This bounds the memory of the function values of one batch of cells.
_MAX_BATCH_ENTRY_COUNT = 2**18
# The sparse grid doubles the nodes along an input at most this many times, to 1,024.
_MAX_SPARSE_GRID_LEVEL = 10
# The sparse grid evaluates about this many nodes at once, to amortize the cost of a call.
_SPARSE_GRID_BATCH_SIZE = 2**13


class QuadratureBudget(NamedTuple):
    """The stopping criteria of an adaptive rule.

    Attributes
    ----------
    target_error : float
        The error at which refinement stops.
    acceptable_error : float
        The error below which refinement is limited to four times `initial_node_count`.
    initial_node_count : int
        The approximate number of nodes before refinement.
    max_node_count : int
        The limit on the nodes that refinement evaluates.
    """

    target_error: float
    acceptable_error: float
    initial_node_count: int
    max_node_count: int

    def should_stop(self, error: float, node_count: int) -> bool:
        """Return whether to skip a refinement that would bring the total to `node_count`."""
        if error <= self.target_error:
            return True
        if error <= self.acceptable_error:
            return node_count > 4 * self.initial_node_count
        return node_count > self.max_node_count


class QuasiMonteCarloGram:
    """A Gram matrix estimate from replicated quasi-Monte Carlo rules, stored as QR factors.

    The replicates are independently scrambled Sobol sequences or, on one input, stratified samples.

    Parameters
    ----------
    evaluate_basis : callable
        The functions on the unit cube.
    input_count, function_count : int
        The number of columns of the argument and of the result of `evaluate_basis`.
    min_node_count : int
        The minimum total number of nodes.

    Attributes
    ----------
    node_count : int
        The total number of nodes, which is a power of two.
    triangular_factors : list of ndarray of shape (function_count, function_count)
        For each replicate, the factor R of its estimate RᵀR.
    """

    def __init__(
        self,
        evaluate_basis: BasisEvaluator,
        input_count: int,
        function_count: int,
        min_node_count: int,
    ) -> None:
        self._evaluate_basis = evaluate_basis
        self._input_count = input_count
        self._function_count = function_count
        self.resample_nodes(min_node_count)

    def resample_nodes(self, min_node_count: int) -> None:
        """Replace the estimate with one from at least `min_node_count` new nodes."""
        replicate_size = 2 ** math.ceil(math.log2(min_node_count / _REPLICATE_COUNT))
        self.node_count = replicate_size * _REPLICATE_COUNT
        self.triangular_factors: list[Array] = []
        for points in self._draw_replicates(np.random.default_rng(0), replicate_size):
            chunks = iter_chunk_slices(replicate_size, self._function_count)
            blocks = (self._evaluate_basis(points[chunk]) for chunk in chunks)
            r_factor = update_r_factor(np.zeros((0, self._function_count)), blocks)
            self.triangular_factors.append(r_factor / math.sqrt(replicate_size))

    def estimate_gram_matrix(self, transform: Array) -> tuple[Array, Array]:
        """Return the Gram matrix of the functions times `transform`, and its standard errors.

        `transform` has shape (function_count, k), and both results have shape (k, k).
        """
        factors = (r_factor @ transform for r_factor in self.triangular_factors)
        grams = [factor.T @ factor for factor in factors]
        return np.mean(grams, 0), np.std(grams, 0, ddof=1) / math.sqrt(_REPLICATE_COUNT)

    def _draw_replicates(self, rng: np.random.Generator, replicate_size: int) -> Iterator[Array]:
        """Return the nodes of each replicate, with shape (replicate_size, input_count)."""
        if self._input_count == 1:
            # Stratification avoids the slow import of scipy.stats, and leaves no stratum empty.
            nodes = (np.arange(self.node_count) + rng.random(self.node_count)) / self.node_count
            shuffled: Array = rng.permuted(nodes.reshape(replicate_size, -1), axis=1)
            return iter(shuffled.T[:, :, None])
        return (
            qmc.Sobol(self._input_count, rng=replicate_rng).random(replicate_size)
            for replicate_rng in rng.spawn(_REPLICATE_COUNT)
        )


def integrate_adaptive_lobatto(
    evaluate_basis: BasisEvaluator, input_count: int, budget: QuadratureBudget
) -> tuple[Array, float]:
    """Return the Gram matrix and its estimated error, by adaptive bisection of cubic cells.

    The error of a cell is the change in its integral on bisection. The Gauss–Lobatto nodes include
    the boundary of the cell, so a discontinuity next to that boundary is detected. The cost per
    cell is exponential in `input_count`.
    """
    polynomial = legendre.Legendre.basis(_LOBATTO_NODE_COUNT - 1)
    axis_nodes = np.r_[-1, polynomial.deriv().roots().real, 1]
    normalization = _LOBATTO_NODE_COUNT * (_LOBATTO_NODE_COUNT - 1)
    axis_weights = 1 / (normalization * polynomial(axis_nodes) ** 2)
    nodes = build_tensor_grid([(axis_nodes + 1) / 2] * input_count)
    weights = build_tensor_grid([axis_weights] * input_count).prod(1)
    child_corners = build_tensor_grid([np.array([0, 0.5])] * input_count)
    function_count = evaluate_basis(nodes).shape[1]
    probes = np.random.default_rng(0).normal(size=(function_count, _PROBE_COUNT))

    # A row of `cells` is the lower corner of a cube, followed by its side length.
    def bisect_cells(cells: Array) -> Array:
        shifts = np.column_stack([child_corners, np.full(len(child_corners), -0.5)])
        children = cells[:, None] + cells[:, -1:, None] * shifts
        return np.asarray(children).reshape(-1, input_count + 1)

    def evaluate_weighted_rows(cells: Array) -> Array:
        points = cells[:, None, :-1] + cells[:, -1:, None] * nodes
        sqrt_weights = np.sqrt(cells[:, -1:] ** input_count * weights).reshape(-1, 1)
        return np.asarray(evaluate_basis(points.reshape(-1, input_count)) * sqrt_weights)

    def split_into_batches(cells: Array) -> list[Array]:
        batch_count = 1 + len(cells) * len(nodes) * function_count // _MAX_BATCH_ENTRY_COUNT
        return np.array_split(cells, min(len(cells), batch_count))

    def integrate_probes(cells: Array) -> Array:
        blocks = map(evaluate_weighted_rows, split_into_batches(cells))
        squares = np.concatenate([(block @ probes) ** 2 for block in blocks])
        return np.asarray(squares.reshape(len(cells), -1, _PROBE_COUNT).sum(1))

    def estimate_cell_errors(cells: Array) -> Array:
        child_integrals = integrate_probes(bisect_cells(cells))
        refined = child_integrals.reshape(len(cells), -1, _PROBE_COUNT).sum(1)
        return np.asarray(refined - integrate_probes(cells))

    nodes_per_input = budget.initial_node_count ** (1 / input_count)
    cells_per_input = math.ceil(nodes_per_input / (2 * _LOBATTO_NODE_COUNT))
    cell_axes = [np.arange(cells_per_input)] * input_count + [np.ones(1)]
    cells = build_tensor_grid(cell_axes) / cells_per_input
    cell_errors = estimate_cell_errors(cells)
    node_count = 0
    nodes_per_bisection = len(child_corners) ** 2 * len(nodes)
    for _ in range(_MAX_BISECTION_COUNT):
        # Systematic errors add linearly, and errors of random sign as a root sum of squares.
        error = float((np.abs(cell_errors.sum(0)) + 3 * np.linalg.norm(cell_errors, axis=0)).max())
        magnitudes = np.abs(cell_errors).max(1)
        large_error_count = np.count_nonzero(magnitudes > magnitudes.max() / _BISECTION_ERROR_RATIO)
        max_cell_count = max(1, (budget.max_node_count - node_count) // nodes_per_bisection)
        selected = np.argsort(-magnitudes)[:large_error_count][:max_cell_count]
        node_count += len(selected) * nodes_per_bisection
        if budget.should_stop(error, node_count):
            break
        children = bisect_cells(cells[selected])
        cells = np.vstack([np.delete(cells, selected, 0), children])
        child_errors = estimate_cell_errors(children)
        cell_errors = np.vstack([np.delete(cell_errors, selected, 0), child_errors])
    blocks = map(evaluate_weighted_rows, split_into_batches(bisect_cells(cells)))
    return np.asarray(sum(block.T @ block for block in blocks)), error


def integrate_tensor_gauss(
    evaluate_basis: BasisEvaluator, input_count: int, budget: QuadratureBudget
) -> tuple[Array, float]:
    """Return the Gram matrix and its estimated error, by Gauss–Legendre rules of increasing order.

    The error is the difference between successive tensor-product rules. If the budget does not
    allow four nodes per input, both results are infinite and the Gram matrix is a scalar.
    """
    gram = np.full((), np.inf)
    error = np.inf
    if 4**input_count > budget.max_node_count:
        return gram, error
    nodes_per_input = 2
    while not budget.should_stop(error, nodes_per_input**input_count):
        nodes, weights = _build_product_rule([_build_gauss_rule(nodes_per_input)] * input_count)
        blocks = (
            evaluate_basis(nodes[chunk]) * np.sqrt(weights[chunk, None])
            for chunk in iter_chunk_slices(len(nodes), 16)
        )
        previous_gram = gram
        gram = np.asarray(sum(block.T @ block for block in blocks))
        # Two coarse rules can agree because both miss the same feature.
        error = float(np.abs(gram - previous_gram).max()) if nodes_per_input > 3 else np.inf
        nodes_per_input += max(1, nodes_per_input // 4)
    return gram, error


def integrate_sparse_grid(
    evaluate_basis: BasisEvaluator, input_count: int, budget: QuadratureBudget
) -> tuple[Array, float]:
    """Return the Gram matrix and its estimated error, by a dimension-adaptive Smolyak rule.

    The rule is efficient on many inputs if few of them interact. A multi-index assigns a level to
    each input. Level l is the difference between the Gauss rules with 2^l and 2^(l−1) nodes. A
    multi-index is evaluated only if all its predecessors contributed more than the target error.
    The error is the sum of the largest entries that the last multi-indices contributed, and is
    clipped to the target error if no multi-index remains.
    """
    difference_rules = [_build_gauss_rule(1)]
    gram = np.zeros(())
    error = np.inf
    node_count = 0
    active_indices = [(0,) * input_count]
    for total_level in range(_MAX_SPARSE_GRID_LEVEL + 1):
        new_node_count = sum(
            math.prod(len(difference_rules[level]) for level in index) for index in active_indices
        )
        node_count += new_node_count
        if not active_indices or budget.should_stop(error, node_count):
            break
        significant_indices = set()
        error = 0.0
        batch_count = 1 + min(new_node_count // _SPARSE_GRID_BATCH_SIZE, len(active_indices) - 1)
        for batch in np.array_split(active_indices, batch_count):
            rules = [
                _build_product_rule([difference_rules[level] for level in index]) for index in batch
            ]
            contributions = _iterate_gram_matrices(evaluate_basis, rules, input_count)
            for index, contribution in zip(batch, contributions, strict=True):
                magnitude = np.abs(contribution).max()
                gram = gram + contribution
                error += magnitude
                if magnitude > budget.target_error:
                    significant_indices.add(tuple(index.tolist()))
        fine_rule = _build_gauss_rule(2 ** (total_level + 1))
        negated_coarse_rule = _build_gauss_rule(2**total_level) * [1, -1]
        difference_rules.append(np.vstack([fine_rule, negated_coarse_rule]))
        active_indices = _list_admissible_successors(significant_indices, input_count)
    return gram, float(error if active_indices else min(error, budget.target_error))


def _iterate_gram_matrices(
    evaluate_basis: BasisEvaluator, rules: list[tuple[Array, Array]], input_count: int
) -> Iterator[Array]:
    """Yield the Gram matrix under each (nodes, weights) rule, evaluating all nodes together."""
    values = apply_in_chunks(evaluate_basis, np.vstack([nodes for nodes, _ in rules]), input_count)
    boundaries = np.cumsum([0] + [len(weights) for _, weights in rules])
    for (_, weights), (start, end) in zip(rules, pairwise(boundaries), strict=True):
        yield values[start:end].T * weights @ values[start:end]


def _list_admissible_successors(
    indices: set[tuple[int, ...]], input_count: int
) -> list[tuple[int, ...]]:
    """Return the sorted forward neighbors whose backward neighbors are all in `indices`."""
    axes = range(input_count)
    successors = {_shift_index(index, axis, 1) for index in indices for axis in axes}
    return sorted(
        index
        for index in successors
        if all(_shift_index(index, axis, -1) in indices for axis in axes if index[axis])
    )


def _shift_index(index: tuple[int, ...], axis: int, step: int) -> tuple[int, ...]:
    """Return the multi-index `index` with `step` added to its entry at `axis`."""
    return (*index[:axis], index[axis] + step, *index[axis + 1 :])


def _build_gauss_rule(node_count: int) -> Array:
    """Return the Gauss–Legendre rule on [0, 1] as (node, weight) rows."""
    return np.asarray(np.column_stack(legendre.leggauss(node_count)) / 2 + [0.5, 0])


def _build_product_rule(axis_rules: list[Array]) -> tuple[Array, Array]:
    """Return the nodes and weights of the tensor product of rules with (node, weight) rows."""
    # A one-node rule is the midpoint with weight 1, so its axis stays out of the tensor grid.
    refined_axes = [axis for axis, rule in enumerate(axis_rules) if len(rule) > 1] or [0]
    weights = build_tensor_grid([axis_rules[axis][:, 1] for axis in refined_axes]).prod(1)
    nodes = np.full((len(weights), len(axis_rules)), 0.5)
    nodes[:, refined_axes] = build_tensor_grid([axis_rules[axis][:, 0] for axis in refined_axes])
    return nodes, weights
