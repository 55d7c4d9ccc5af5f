"""Selection of the order among nested spaces, by BIC or the subspace information criterion (SIC).

Both criteria are computed for every order from a single fit at the highest identifiable order. See
docs/mathematics.md, "Order selection".

The space of an order consists of the basis functions of at most that degree. BIC is the Bayesian
information criterion, RSS the residual sum of squares, and J the integrated variance of a fit.
"""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import (
    UNDERFLOW_FLOOR,
    Array,
    compute_qr_r_factor,
    compute_squared_frobenius_norm,
    compute_squared_norms,
)
from trigdesign._utils.errors import InputError, build_unknown_name_error
from trigdesign.noise.conversion import NoiseLike
from trigdesign.regression.aliasing import find_aliased_terms, require_identifiable_terms
from trigdesign.regression.least_squares import fit
from trigdesign.regression.model import Model
from trigdesign.spaces.base import Space
from trigdesign.spaces.derived.truncation import truncate_to_order

# A component whose norm is below this fraction of the norm of the fit is rounding error.
_RELATIVE_ROUNDING_ERROR = 1e-12
# A singular covariance gets a ridge of this fraction of its factor's norm, so that a coefficient
# which is known exactly can be dropped.
_RELATIVE_RIDGE = 1e-6
# For each rule, the residual degrees of freedom that it needs if the noise level is estimated.
_MIN_DOF_BY_RULE = {"bic": 2, "subspace": 1}


@dataclass(frozen=True)
class OrderSelection:
    """The order that `select_order` selected, and the criteria of all compared orders.

    Attributes
    ----------
    order : int
        The selected order.
    orders : ndarray of shape (k,)
        The orders that were compared: those that the samples determine.
    criterion : ndarray of shape (k,)
        The subspace information criterion of each order. It estimates the squared error of that
        fit, without bias if the space of the last order contains the target function.
    bic : ndarray of shape (k,)
        The Bayesian information criterion of each order, with a small-sample correction. If the
        noise level is estimated, it is inf with fewer than 2 residual degrees of freedom.

    Examples
    --------
    >>> x = np.arange(0, 48, 1.5)
    >>> td.select_order(td.Trigonometric(2, period=24), x, np.sin(x**2)).orders
    array([0, 1, 2])
    """

    order: int
    orders: Array
    criterion: Array
    bic: Array


def select_order(
    space: Space,
    x: ArrayLike,
    y: ArrayLike,
    noise: NoiseLike | None = None,
    *,
    rule: str = "bic",
    rescale: bool = False,
    rounding: float | None = None,
    unit: str = "",
) -> OrderSelection:
    """Return the best order up to that of `space`, among the orders that the samples determine.

    Parameters
    ----------
    space : Space
        The space of the highest order to consider.
    x : array_like of shape (m,) or (m, inputs)
        The sample points.
    y : array_like of shape (m,)
        The values.
    noise : float, array_like, callable or Correlated, optional
        The noise variance or covariance, as in `fit`.
    rule : {"bic", "subspace"}, default "bic"
        Whether to minimize `bic` or `criterion`. On a few irregular points, the variance of
        `criterion` is too high to find the true order. docs/mathematics.md derives both.
    rescale : bool, default False
        Whether `noise` is known only up to a factor, as in `fit`.
    rounding : float, optional
        The step to which `x` was rounded, as in `aliased_terms`. By default it is inferred.
    unit : str, default ""
        The unit of `x`, for error messages.

    Returns
    -------
    OrderSelection
        The selected `order`, and the `bic` and `criterion` of each of the compared `orders`.

    Examples
    --------
    >>> x = np.arange(0, 48, 1.5)
    >>> y = 5 + np.cos(2 * np.pi * (x - 9) / 24) + np.sin(x**2) / 10
    >>> td.select_order(td.Trigonometric(4, period=24), x, y).order
    1
    """
    rules = list(_MIN_DOF_BY_RULE)
    if rule not in rules:
        raise build_unknown_name_error("rule", rule, rules)
    points = space.validate_points(x)
    sample_count = len(points)
    is_noise_estimated = noise is None or rescale
    orders, function_counts = np.unique(space.degrees, return_counts=True)
    parameter_counts = function_counts.cumsum()
    # A selection needs at least two orders, if the space has them.
    min_order_count = min(len(orders), 2)

    @cache
    def fit_unweighted(order_index: int) -> Model:
        return fit(truncate_to_order(space, orders[order_index]), points, y)

    def is_order_aliased(order_index: int) -> bool:
        return bool(find_aliased_terms(fit_unweighted(order_index), points, rounding))

    # An unknown noise level counts as one more parameter.
    max_parameter_count = sample_count - 1 if is_noise_estimated else sample_count
    order_count = max(min_order_count, int(np.sum(parameter_counts <= max_parameter_count)))
    if is_order_aliased(order_count - 1):
        require_identifiable_terms(fit_unweighted(min_order_count - 1), points, rounding, unit)
        order_count = bisect_left(range(order_count), True, min_order_count, key=is_order_aliased)
    min_dof = _MIN_DOF_BY_RULE[rule]
    min_parameter_count = parameter_counts[min_order_count - 1]
    if is_noise_estimated and sample_count < min_parameter_count + min_dof:
        raise InputError(
            f"choosing the order needs {min_dof} more samples than the {min_parameter_count} "
            f"parameters of order {orders[min_order_count - 1]}; there are {sample_count} samples"
        )

    full_model = fit_unweighted(order_count - 1)
    if noise is not None:
        full_model = fit(full_model.space, points, y, noise, rescale=rescale)
    sic, bic = _compute_nested_criteria(full_model, parameter_counts[:order_count], sample_count)
    if rule == "bic":
        best_index = bic.argmin()
    else:
        # Orders whose criteria differ only by rounding error are tied, and the lowest is selected.
        squared_norm = compute_squared_frobenius_norm(full_model.coefficients)
        best_index = (sic <= sic.min() + _RELATIVE_ROUNDING_ERROR**2 * squared_norm).argmax()
    return OrderSelection(int(orders[best_index]), orders[:order_count].astype(int), sic, bic)


def _compute_nested_criteria(
    full_model: Model, parameter_counts: Array, sample_count: int
) -> tuple[Array, Array]:
    """Return SIC and BIC of the submodels with the `parameter_counts` functions of lowest degree.

    Order the coefficients θ by decreasing degree, let LL* be the Cholesky factorization of their
    covariance, and write θ = Lz. Constraining the first k coefficients to zero removes the first k
    terms of that sum, and adds ‖z[:k]‖² to the RSS. If the noise level is estimated, BIC is inf for
    a submodel with fewer than 2 residual degrees of freedom.
    """
    permutation = np.argsort(-full_model.space.degrees, kind="stable")
    coefficients = full_model.coefficients[permutation]
    # np.dot also accepts a float factor, which represents a multiple of the identity.
    factor = np.dot(np.eye(len(permutation))[permutation], full_model.covariance_factor)
    if not factor.any(0).all():
        ridge = _RELATIVE_RIDGE * np.linalg.norm(factor)
        ridge += _RELATIVE_ROUNDING_ERROR * np.linalg.norm(coefficients)
        factor = np.hstack([factor, (ridge or 1) * np.eye(len(coefficients))])
    cholesky_columns = compute_qr_r_factor(factor.conj().T).conj()  # Row k is column k of L.
    whitened = np.linalg.solve(cholesky_columns.T, coefficients)
    dropped_counts = len(coefficients) - parameter_counts

    def sum_dropped_terms(terms: Array) -> Array:
        """Return, for each submodel, the sum of the leading `terms` that it removes."""
        return np.asarray(np.insert(terms.cumsum(0), 0, 0, axis=0)[dropped_counts])

    # SIC = ‖θ_S − θ‖² − (J − J_S) + J_S, for each submodel S.
    term_variances = full_model.noise_scale * compute_squared_norms(cholesky_columns)
    submodel_variances = term_variances[::-1].cumsum()[parameter_counts - 1]
    squared_distances = compute_squared_norms(
        sum_dropped_terms(cholesky_columns * whitened[:, None])
    )
    sic = squared_distances - sum_dropped_terms(term_variances) + submodel_variances

    rss = full_model.rss + sum_dropped_terms(np.abs(whitened) ** 2)
    corrected_dof = sample_count - parameter_counts - 1
    if full_model.is_noise_estimated:
        rounding_floor = _RELATIVE_ROUNDING_ERROR**2 * compute_squared_frobenius_norm(whitened)
        deviance = sample_count * np.log(rss + rounding_floor + UNDERFLOW_FLOOR)
        deviance[corrected_dof < 1] = np.inf
    else:
        deviance = rss
    penalty = parameter_counts * np.log(sample_count) * sample_count / corrected_dof.clip(1)
    return sic, deviance + penalty
