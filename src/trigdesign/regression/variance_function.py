"""Estimation of the variance function of heteroscedastic noise from the residuals of a fit.

The noise is assumed independent, with a variance that is a product of one factor for each input.
Along its input, the logarithm of a factor is a hidden Markov chain over equal cells, which may stay
constant, drift or jump. The estimate is the posterior mean from the forward-backward algorithm, so
it preserves a step in the variance, and stays constant for homoscedastic noise. It alternates with
the fit, as in iteratively reweighted least squares. See "Unknown noise" in docs/mathematics.md.

μ is the number of parameters, and m the number of samples.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import (
    MACHINE_EPSILON,
    UNDERFLOW_FLOOR,
    Array,
    Points,
    compute_squared_norms,
    require_finite_array,
)
from trigdesign._utils.errors import InputError, require_memory
from trigdesign.linalg.qr import RANK_TOLERANCE
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain

# The number of cells along each input, which sets the resolution of the estimate.
_CELL_COUNT = 128
# The spacing of the hidden states in log variance.
_LOG_VARIANCE_STEP = 0.4
# The variance in each hidden state, as a multiple of the pooled variance.
_STATE_VARIANCE_RATIOS = np.exp(_LOG_VARIANCE_STEP * np.arange(-24, 9))
# The prior probabilities of the four chains that are averaged: constant, jumping, slowly drifting
# and quickly drifting.
_CHAIN_PRIORS = np.array([0.7, 0.1, 0.1, 0.1])
# The standard deviation of each chain's drift in log variance, over a whole input.
_CHAIN_DRIFTS = np.array([0.0, 0.0, 1.5, 4.0])
# The expected number of each chain's jumps, over a whole input.
_CHAIN_JUMP_COUNTS = np.array([0.0, 2.0, 1.0, 1.0])
#: The fit and the estimate alternate this often. More iterations change the fit's error by < 1%.
REWEIGHTING_ITERATION_COUNT = 4
# The floor on a state's relative likelihood. Without it, the constant chain could underflow to zero
# probability in every state.
_MIN_LIKELIHOOD = 1e-100
# Residuals within this many machine epsilons of the values are treated as rounding error.
_ROUNDING_ERROR_FACTOR = 16


class VarianceFunctionEstimator:
    """An updatable estimate of the noise variance over `domain`, which starts at 1 everywhere.

    Attributes
    ----------
    has_detected_noise : bool
        Whether the residuals of any update have exceeded rounding error.
    """

    def __init__(self, domain: Domain) -> None:
        self._domain = domain
        self._variance_factors = np.ones((domain.input_count, _CELL_COUNT))
        self.has_detected_noise = False

    def evaluate_variances(self, points: Points) -> Array:
        """Return the estimated variance at each of the (m, inputs) `points`, with shape (m,)."""
        cell_indices = self._compute_cell_indices(points)
        return np.asarray(np.take_along_axis(self._variance_factors, cell_indices, 1).prod(0))

    def update_estimate(
        self, points: Points, design_matrix: Array, values: Array, iteration_count: int = 1
    ) -> None:
        """Fit with the current inverse variances as weights, and reestimate from the residuals.

        An exact fit leaves the estimate unchanged.

        Parameters
        ----------
        points : ndarray of shape (m, inputs)
            All sample points so far.
        design_matrix : ndarray of shape (m, μ)
            The basis functions at those points.
        values : ndarray of shape (m,)
            The measured values.
        iteration_count : int, default 1
            The number of alternations between the fit and the estimate.
        """
        cell_indices_by_input = self._compute_cell_indices(points)
        for _ in range(iteration_count):
            standard_deviations = np.sqrt(self.evaluate_variances(points))
            squared_residuals, residual_dof = _compute_squared_residuals(
                design_matrix, values, standard_deviations
            )
            if residual_dof.sum() < 1 / 2 or not squared_residuals.any():
                return
            self.has_detected_noise = True
            # Backfitting: each factor is estimated from residuals whitened by the other factors.
            for factor, cells in zip(self._variance_factors, cell_indices_by_input, strict=True):
                partial_squares = squared_residuals * factor[cells]
                factor[:] = _compute_posterior_variances(
                    cell_sums_of_squares=np.bincount(cells, partial_squares, _CELL_COUNT),
                    cell_dof=np.bincount(cells, residual_dof, _CELL_COUNT),
                )
                squared_residuals = partial_squares / factor[cells]

    def _compute_cell_indices(self, points: Points) -> Array:
        """Return the cell of each point along each input, with shape (inputs, m)."""
        domain = self._domain
        unit_coordinates = (domain.wrap_points(points) - domain.lower[0]) / domain.extent
        return np.asarray((unit_coordinates.T * _CELL_COUNT).clip(0, _CELL_COUNT - 1).astype(int))


def estimate_noise(space: Space, x: ArrayLike, y: ArrayLike) -> Callable[[ArrayLike], Array]:
    """Return an estimate of the noise variance as a function of the point.

    The estimate comes from the residuals of a fit in `space`, so any lack of fit counts as noise.

    Parameters
    ----------
    space : Space
        The model, which should contain the measured function.
    x : array_like of shape (m,) or (m, inputs)
        The sample points, of which there must be more than `space.dimension`.
    y : array_like of shape (m,)
        The measured values.

    Returns
    -------
    callable
        The map from points to their variances, to pass as `noise` to `fit` or `design`. It returns
        zeros if `space` fits `y` exactly.

    Examples
    --------
    >>> x = np.arange(0, 48, 1.5)
    >>> y = 5 + np.cos(2 * np.pi * (x - 9) / 24) + np.sin(x**2) / 10
    >>> td.estimate_noise(td.Trigonometric(1, period=24), x, y)([6, 18])
    """
    points = space.validate_points(x)
    values = require_finite_array(y, "y")
    if values.shape != (len(points),):
        raise InputError(
            f"y must hold one value for each of the {len(points)} points in x, "
            f"but has shape {values.shape}"
        )
    if len(points) <= space.dimension:
        raise InputError(
            f"estimating the noise takes more than {space.dimension} samples, "
            f"but x has {len(points)}"
        )
    require_memory(4 * len(points) * space.dimension, "estimating the noise of these samples")

    # If the space is neither bounded nor periodic, the samples define the relevant range.
    has_fixed_domain = space.is_bounded or space.domain.wraparound_mask.any()
    domain = space.domain
    if not has_fixed_domain and np.ptp(points, axis=0).all():
        domain = Domain(points.min(0), points.max(0))
    estimator = VarianceFunctionEstimator(domain)
    estimator.update_estimate(points, space.rows(points), values, REWEIGHTING_ITERATION_COUNT)

    def evaluate_variances(x: ArrayLike) -> Array:
        variances = estimator.evaluate_variances(space.validate_points(x))
        return variances if estimator.has_detected_noise else np.zeros_like(variances)

    return evaluate_variances


def _compute_squared_residuals(
    design_matrix: Array, values: Array, standard_deviations: Array
) -> tuple[Array, Array]:
    """Return each sample's squared whitened residual and its degrees of freedom, 1 − leverage.

    Both have shape (m,). The squared residuals are all zero if the fit is exact to within rounding.
    """
    left_vectors, singular_values, _ = np.linalg.svd(
        design_matrix / standard_deviations[:, None], full_matrices=False
    )
    basis = left_vectors[:, singular_values > RANK_TOLERANCE * singular_values[0]]
    whitened_values = values / standard_deviations
    squared_residuals = (whitened_values - basis @ (whitened_values @ basis)) ** 2
    relative_tolerance = len(design_matrix) * (_ROUNDING_ERROR_FACTOR * MACHINE_EPSILON) ** 2
    if squared_residuals.sum() <= relative_tolerance * (whitened_values @ whitened_values):
        squared_residuals = np.zeros_like(squared_residuals)
    return squared_residuals, (1 - compute_squared_norms(basis)).clip(0)


@cache
def _build_transition_matrices() -> Array:
    """Return each chain's symmetric cell-to-cell transition matrix: (chains, states, states)."""
    state_count = len(_STATE_VARIANCE_RATIOS)
    drifts = _CHAIN_DRIFTS[:, None, None]
    jump_counts = _CHAIN_JUMP_COUNTS[:, None, None]
    # A drift is a diffusion over the states: the matrix exponential of their graph Laplacian.
    differences = np.diff(np.eye(state_count), axis=0)
    eigenvalues, eigenvectors = np.linalg.eigh(differences.T @ differences)
    decays = np.exp(-eigenvalues * (drifts / _LOG_VARIANCE_STEP) ** 2 / (2 * _CELL_COUNT))
    diffusions = (eigenvectors * decays) @ eigenvectors.T
    diffusions = np.where(drifts > 0, diffusions.clip(0), np.eye(state_count))
    # A jump leads to a uniformly random state.
    return np.asarray(
        diffusions * (1 - jump_counts / _CELL_COUNT) + jump_counts / (_CELL_COUNT * state_count)
    )


def _compute_posterior_variances(cell_sums_of_squares: Array, cell_dof: Array) -> Array:
    """Return the posterior mean variance of each cell, averaged over the chains.

    The arguments and the result have shape (`_CELL_COUNT`,).
    """
    state_variances = _STATE_VARIANCE_RATIOS * cell_sums_of_squares.sum() / cell_dof.sum()
    scaled_squares = cell_sums_of_squares[:, None] / state_variances
    log_likelihoods = -(scaled_squares + cell_dof[:, None] * np.log(state_variances)) / 2
    likelihoods = np.exp(log_likelihoods - log_likelihoods.max(1, keepdims=True)) + _MIN_LIKELIHOOD

    # The transitions are symmetric, so the backward recursion is the forward one on the reversed
    # cells, and one loop runs both. The axes are cell, chain, direction and state.
    transitions = _build_transition_matrices()
    chain_count, state_count, _ = transitions.shape
    bidirectional_likelihoods = np.stack([likelihoods, likelihoods[::-1]], 1)
    messages = np.ones((_CELL_COUNT + 1, chain_count, 2, state_count))
    normalizations = np.empty((_CELL_COUNT, chain_count, 2, 1))
    ones = np.ones((state_count, 1))
    for incoming, likelihood, normalization, outgoing in zip(
        messages[:-1], bidirectional_likelihoods, normalizations, messages[1:], strict=True
    ):
        joint = incoming * likelihood
        np.matmul(joint, ones, out=normalization)
        np.matmul(joint / normalization, transitions, out=outgoing)

    forward_messages = messages[:-1, :, 0]
    backward_messages = messages[-2::-1, :, 1]
    posterior = forward_messages * likelihoods[:, None] * backward_messages + UNDERFLOW_FLOOR
    variances_by_chain = posterior @ state_variances / posterior.sum(2)
    log_evidence = np.log(normalizations[:, :, 0, 0]).sum(0)
    chain_weights = _CHAIN_PRIORS * np.exp(log_evidence - log_evidence.max())
    return np.asarray(variances_by_chain @ chain_weights / chain_weights.sum())
