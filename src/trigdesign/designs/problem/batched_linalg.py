"""Linear algebra on the rows of a design, with an optional batch axis for a grid of periods.

Rows have shape (points, μ) or (points, periods, μ). Matrices have shape (μ, μ) or (periods, μ, μ).

μ is the number of parameters, φ a row, C the covariance of the coefficients, and tr(CΓ) the
linearized criterion. A `gram_matrix` Γ of None denotes the identity.
"""

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign.linalg.cholesky import RELATIVE_RIDGE, invert_with_ridge
from trigdesign.linalg.rank_one_updates import apply_gram_matrix

# A matrix with a larger condition estimate is singular but for rounding and the ridge.
_MAX_CONDITION_ESTIMATE = 1e11
# The estimate is at least 1 for a true inverse, so a value below this means that inversion failed.
_MIN_CONDITION_ESTIMATE = 0.5


def compute_information(rows: Array, weighted_rows: Array | None = None) -> Array:
    """Return the information matrix Σ wφφᵀ. `weighted_rows` holds wφ; by default w is 1."""
    rows_by_period = rows.swapaxes(0, -2)
    if weighted_rows is None:
        return np.asarray(rows_by_period.mT @ rows_by_period)
    return np.asarray(rows_by_period.mT @ weighted_rows.swapaxes(0, -2))


def scale_rows(rows: Array, factors: Array) -> Array:
    """Return the rows of each point multiplied by its entry of `factors`."""
    return np.asarray((rows.T * factors).T)


def multiply_rows(rows: Array, matrix: Array) -> Array:
    """Return the product of each row with the symmetric `matrix` of its period."""
    if rows.ndim == 2:
        return np.asarray(rows @ matrix)
    return np.asarray((matrix @ rows.transpose(1, 2, 0)).transpose(2, 0, 1))


def compute_row_dot_products(first: Array, second: Array) -> Array:
    """Return the dot product of the two rows of each point, summed over the periods."""
    if first.ndim == 2:
        return np.asarray(np.vecdot(first, second))
    return np.asarray(np.einsum("ijk,ijk->i", first, second))


def evaluate_sensitivity(sensitivity_matrix: Array, rows: Array) -> Array:
    """Return the sensitivity function φᵀCΓCφ at each point, summed over the periods."""
    return compute_row_dot_products(multiply_rows(rows, sensitivity_matrix), rows)


def compute_sensitivity_matrix(covariance: Array, gram_matrix: Array | None) -> Array:
    """Return CΓC, the negative gradient of tr(CΓ) with respect to the information matrix."""
    return np.asarray(apply_gram_matrix(covariance, gram_matrix) @ covariance)


def select_nominal_rows(rows: Array) -> Array:
    """Return the rows at the nominal period, from which initial designs are built.

    That period is a third of the way through the grid. Rows without a period axis are unchanged.
    """
    return rows if rows.ndim == 2 else rows[:, rows.shape[1] // 3]


def invert_information(information: Array, ridge: float = RELATIVE_RIDGE) -> Array:
    """Return the inverse of each matrix, after adding `ridge` times its mean eigenvalue.

    The ridge keeps the criterion finite, so that a search can leave a singular design.
    """
    parameter_count = information.shape[-1]
    if information.ndim == 2 and ridge == RELATIVE_RIDGE:
        return invert_with_ridge(information)
    scale = np.maximum(_compute_traces(information) / parameter_count, RELATIVE_RIDGE)
    return np.linalg.inv(information + np.multiply.outer(scale, ridge * np.eye(parameter_count)))


def is_singular(information: Array, covariance: Array) -> Array:
    """Return whether each matrix F is numerically singular, from its computed inverse C.

    The condition number is estimated by tr F · tr C / μ.
    """
    condition = _compute_traces(information) * _compute_traces(covariance) / information.shape[-1]
    is_regular = (condition > _MIN_CONDITION_ESTIMATE) & (condition < _MAX_CONDITION_ESTIMATE)
    return np.asarray(~is_regular)


def _compute_traces(matrices: Array) -> Array:
    return np.asarray(np.einsum("...ii", matrices))
