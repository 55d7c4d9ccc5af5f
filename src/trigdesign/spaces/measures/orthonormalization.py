"""Orthonormalization of arbitrary functions over a box, with an error estimate.

A QR factorization on quasi-Monte Carlo nodes gives a preconditioner, in whose basis the Gram matrix
is near the identity. An adaptive quadrature rule then computes that matrix, and its Cholesky factor
completes the orthonormalization. An adaptive rule can miss a feature, so its result is accepted
only if it agrees with the quasi-Monte Carlo estimate. Otherwise that estimate is refined instead
(docs/mathematics.md, "Making a basis orthonormal"). Throughout, μ is the number of functions, and
m the number of points.
"""

import numpy as np

from trigdesign._utils.arrays import MACHINE_EPSILON, Array, compute_squared_norms
from trigdesign._utils.errors import InputError, require_memory
from trigdesign.spaces.domains.domain import Domain
from trigdesign.spaces.integration.gram_quadrature import (
    BasisEvaluator,
    QuadratureBudget,
    QuasiMonteCarloGram,
    integrate_adaptive_lobatto,
    integrate_sparse_grid,
    integrate_tensor_gauss,
)
from trigdesign.spaces.measures.qr import orthonormalize_columns

# The adaptive rules stop at this error, which they reach for smooth functions.
_TARGET_ERROR = 1e-11
# The box shrinks by this fraction, since a function may be undefined on its boundary or center.
_BOUNDARY_MARGIN = 1e-14
# The limit on the floating-point operations of refinement, which bounds the construction time.
_MAX_FLOP_COUNT = 2e10
# The limit on the nodes of refinement, unless the initial node count requires more.
_MAX_NODE_COUNT = 2**22
# On one input, this many nodes put at least two in a feature that covers 1e-4 of the box.
_UNIVARIATE_NODE_COUNT = 2**15
# On several inputs, this many nodes put 13 in such a feature on average.
_MULTIVARIATE_NODE_COUNT = 2**17
# A Lobatto cell has 8 nodes per input, which is too expensive on more inputs than this.
_MAX_LOBATTO_INPUT_COUNT = 3
# The error estimate of quasi-Monte Carlo is this many standard errors, for 99% confidence.
_STANDARD_ERROR_MULTIPLE = 3
# An adaptive rule may deviate by this many standard errors, since all entries are tested at once.
_CONSISTENCY_MULTIPLE = 8


def orthonormalize_functions(
    evaluate_functions: BasisEvaluator, box: Domain, min_nodes_per_input: int, tolerance: float
) -> tuple[Array, float]:
    """Return the transform that makes functions orthonormal in the mean over `box`, and its error.

    Parameters
    ----------
    evaluate_functions : callable
        The map from points of shape (m, input_count) to values of shape (m, μ).
    box : Domain
        The region of integration.
    min_nodes_per_input : int
        The minimum initial node count along an input, for up to three inputs.
    tolerance : float
        The largest acceptable `error`.

    Returns
    -------
    transform : ndarray of shape (μ, μ)
        The upper triangular matrix by which to multiply the values from the right.
    error : float
        The estimated maximum error in an entry of the resulting Gram matrix.

    Raises
    ------
    InputError
        If the functions are linearly dependent on `box`, or if `error` exceeds `tolerance`.
    """
    input_count = box.input_count
    max_coordinate = np.abs([box.lower, box.upper]).max()
    margin = np.maximum(_BOUNDARY_MARGIN, 4 * np.spacing(max_coordinate) / box.extent)

    def evaluate_on_unit_cube(unit: Array) -> Array:
        # The factor π makes the margins asymmetric, which also shifts the center.
        unit = margin + unit * (1 - np.pi * margin)
        if box.is_uniform:
            return evaluate_functions(box.from_unit(unit))
        points, weights = box.transform_quadrature_nodes(unit)
        return np.asarray(evaluate_functions(points) * np.sqrt(weights)[:, None])

    corner_values = evaluate_on_unit_cube(np.outer([0, 1], np.ones(input_count)))
    function_count = corner_values.shape[1]
    node_count = max(
        _UNIVARIATE_NODE_COUNT if input_count == 1 else _MULTIVARIATE_NODE_COUNT,
        32 * function_count,
        min_nodes_per_input ** min(input_count, 3),
    )
    require_memory(
        node_count * input_count + 64 * function_count**2,
        f"{function_count:,} functions on {node_count:,} nodes",
    )
    qmc_gram = QuasiMonteCarloGram(evaluate_on_unit_cube, input_count, function_count, node_count)
    preconditioner, condition_estimate = orthonormalize_columns(
        [np.vstack(qmc_gram.triangular_factors)],
        function_count,
        total_weight=len(qmc_gram.triangular_factors),
        format_error=_format_dependence_error,
    )
    node_limit = int(min(_MAX_FLOP_COUNT / function_count**2, _MAX_NODE_COUNT))
    budget = QuadratureBudget(
        target_error=max(_TARGET_ERROR, 16 * MACHINE_EPSILON * condition_estimate),
        acceptable_error=tolerance / 10,
        initial_node_count=node_count,
        max_node_count=max(4 * node_count, node_limit),
    )
    gram, error = _integrate_gram_matrix(
        evaluate_on_unit_cube, input_count, qmc_gram, preconditioner, budget
    )
    # The excluded margin contributes only if a function is singular on the boundary.
    error += 10 * margin.max() * compute_squared_norms(corner_values @ preconditioner).max()
    if error > tolerance:
        raise InputError(
            f"functions cannot be made orthonormal to the tolerance {tolerance:g}, only to about "
            f"{error:.2g}: they are too irregular or too narrow for {input_count} input(s); "
            "raise tolerance or nodes"
        )
    return preconditioner @ np.linalg.inv(np.linalg.cholesky(gram)).T, float(error)


def _integrate_gram_matrix(
    evaluate_functions: BasisEvaluator,
    input_count: int,
    qmc_gram: QuasiMonteCarloGram,
    preconditioner: Array,
    budget: QuadratureBudget,
) -> tuple[Array, float]:
    """Return the Gram matrix of the functions times `preconditioner`, and its maximum error.

    An adaptive rule replaces the current estimate only if it has a smaller error and agrees with
    it. While the error exceeds `budget.acceptable_error` and the budget allows, `qmc_gram` is
    resampled in place with four times the nodes.
    """

    def evaluate_preconditioned(unit: Array) -> Array:
        return np.asarray(evaluate_functions(unit) @ preconditioner)

    gram, standard_errors = qmc_gram.estimate_gram_matrix(preconditioner)
    error = _STANDARD_ERROR_MULTIPLE * standard_errors.max()
    max_deviation = _CONSISTENCY_MULTIPLE * standard_errors + budget.acceptable_error
    if input_count <= _MAX_LOBATTO_INPUT_COUNT:
        adaptive_rules = [integrate_adaptive_lobatto]
    else:
        adaptive_rules = [integrate_tensor_gauss, integrate_sparse_grid]
    for integrate_gram in adaptive_rules:
        new_gram, new_error = integrate_gram(evaluate_preconditioned, input_count, budget)
        if new_error < error and (np.abs(new_gram - gram) <= max_deviation + new_error).all():
            gram, error = new_gram, new_error
            max_deviation = 3 * new_error + budget.target_error
        if error <= budget.target_error:
            break
    while error > budget.acceptable_error and 2 * qmc_gram.node_count <= budget.max_node_count:
        qmc_gram.resample_nodes(4 * qmc_gram.node_count)
        new_gram, standard_errors = qmc_gram.estimate_gram_matrix(preconditioner)
        new_error = _STANDARD_ERROR_MULTIPLE * standard_errors.max()
        if new_error < error:
            gram, error = new_gram, new_error
    return gram, error


def _format_dependence_error(index: int) -> str:
    return (
        f"functions: the one at index {index} is, on the region, "
        "a linear combination of those before it"
    )
