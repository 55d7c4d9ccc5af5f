"""Reference implementations of the optimality criteria, which share no code with trigdesign.

Each criterion is computed directly from its definition. The tests use them as oracles.
"""

import itertools

import numpy as np

# An information matrix whose eigenvalue ratio is below this is treated as singular.
_MIN_RECIPROCAL_CONDITION = 1e-10


def build_harmonic_rows(x, frequencies):
    """Return 1, √2 cos(2πfx) and √2 sin(2πfx) for each frequency f, along a new last axis."""
    angles = 2 * np.pi * np.multiply.outer(x, frequencies)
    pairs = np.stack([np.cos(angles), np.sin(angles)], -1).reshape(*np.shape(x), -1)
    return np.concatenate([np.ones((*np.shape(x), 1)), 2**0.5 * pairs], -1)


def evaluate_reference_criterion(criterion, information, prediction_rows=None):
    """Return the criterion value of each design, or infinity where it is singular.

    Parameters
    ----------
    criterion : str
        A key of `CRITERION_FORMULAS`.
    information : ndarray of shape (..., μ, μ)
        The information matrices.
    prediction_rows : ndarray of shape (point_count, μ), optional
        The basis on the region of the G criterion, or at the points of the At criterion.
    """
    eigenvalues = np.linalg.eigvalsh(information)
    is_regular = eigenvalues[..., 0] > _MIN_RECIPROCAL_CONDITION * eigenvalues[..., -1]
    identity = np.eye(information.shape[-1])
    covariance = np.linalg.inv(np.where(is_regular[..., None, None], information, identity))
    return np.where(is_regular, CRITERION_FORMULAS[criterion](covariance, prediction_rows), np.inf)


def _compute_prediction_variances(covariance, rows):
    return (rows @ covariance * rows).sum(-1)


#: Each criterion as a function of the coefficient covariance and the prediction rows.
CRITERION_FORMULAS = {
    "I": lambda covariance, rows: np.einsum("...ii", covariance),
    "A": lambda covariance, rows: np.einsum("...ii", covariance),
    "D": lambda covariance, rows: np.linalg.det(covariance) ** (1 / covariance.shape[-1]),
    "E": lambda covariance, rows: np.linalg.eigvalsh(covariance)[..., -1],
    "G": lambda covariance, rows: _compute_prediction_variances(covariance, rows).max(-1),
    "At": lambda covariance, rows: _compute_prediction_variances(covariance, rows).mean(-1),
    "power": lambda covariance, rows: np.linalg.eigvalsh(covariance[..., 1:, 1:])[..., -1],
}


def compute_min_information(x, frequencies):
    """Return PowerCHORD's λ for the times `x`, minimized over `frequencies`.

    λ is the smaller eigenvalue of the information matrix of the centered cosine and sine.
    """
    phasors = np.exp(2j * np.pi * np.outer(frequencies, x))
    sample_count = len(x)
    phasor_sum = phasors.sum(1)
    squared_phasor_sum = (phasors * phasors).sum(1)
    trace = sample_count - abs(phasor_sum) ** 2 / sample_count
    eigenvalue_gap = abs(squared_phasor_sum - phasor_sum**2 / sample_count)
    return ((trace - eigenvalue_gap) / 2).min()


def build_quadratic_matrix(level_count, input_count):
    """Return the monomials of degree at most 2 on a full factorial grid in [−1, 1]ⁿ."""
    x = np.array(list(itertools.product(np.linspace(-1, 1, level_count), repeat=input_count)))
    pairs = itertools.combinations_with_replacement(range(input_count), 2)
    return np.column_stack([np.ones(len(x)), x, *(x[:, i] * x[:, j] for i, j in pairs)])


def compute_sphere_log_determinant(points, degree):
    """Return log det of the kernel matrix Σ(2l + 1)P_l/4π, from the addition theorem.

    `points` has shape (m, 2), with the longitude and latitude in radians.
    """
    longitude, latitude = points.T
    unit_vectors = np.column_stack(
        [
            np.cos(latitude) * np.cos(longitude),
            np.cos(latitude) * np.sin(longitude),
            np.sin(latitude),
        ]
    )
    cosines = unit_vectors @ unit_vectors.T
    kernel = np.polynomial.legendre.legval(cosines, 2 * np.arange(degree + 1) + 1)
    return np.linalg.slogdet(kernel / (4 * np.pi)).logabsdet
