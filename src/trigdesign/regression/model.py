"""The result of a linear least squares fit: coefficients, their covariance, and Wald tests.

The covariance is stored as a factor F, beside a basis of the null space of the design matrix. A
rank-deficient fit can therefore report which coefficients and predictions are undetermined.

μ is the number of parameters.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import (
    Array,
    Points,
    ScalarOrPerSeries,
    apply_in_chunks,
    compute_squared_norms,
)
from trigdesign._utils.errors import InputError, check_confidence_level
from trigdesign.regression.inference.distributions import (
    compute_t_critical_value,
    compute_wald_p_value,
)
from trigdesign.regression.inference.harmonic_terms import Term, build_harmonic_term
from trigdesign.regression.inference.significance import (
    compute_q_values,
    compute_squared_mahalanobis,
)
from trigdesign.spaces.base import Space
from trigdesign.spaces.measures.qr import build_orthogonal_contrasts

# A row is undetermined if more than this fraction of its squared norm lies in the null space.
# Smaller fractions are rounding error.
_MIN_NULL_FRACTION = 1e-18


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted function with its uncertainty, as returned by `fit`.

    In a model of several series, every result has a trailing axis with one entry per series, except
    the covariance matrices, which are stacked along a leading axis. `series` selects one series.

    Attributes
    ----------
    space : Space
        The function space of the fit.
    coefficients : ndarray of shape (μ,) or (μ, series)
        The coefficients in the orthonormal basis of `space`. If the design matrix is rank
        deficient, they are the minimum-norm solution.
    covariance_factor : ndarray of shape (μ, rank) or float
        F such that the noise causes the covariance `noise_scale`·FF*. A float represents that
        multiple of the identity.
    null_basis : ndarray of shape (μ, μ − rank)
        An orthonormal basis of the functions that vanish at every sample.
    rss : float or ndarray of shape (series,)
        The residual sum of squares, weighted by the inverse noise covariance if that was given.
    dof : int
        The residual degrees of freedom.
    is_noise_estimated : bool
        Whether the noise level is estimated from the residuals.
    null_space_tolerance : float
        A bound on the error in `null_basis` from the rounding of large x.
    is_posterior : bool
        Whether a prior has shrunk the coefficients toward zero.

    Examples
    --------
    >>> x = np.arange(0, 48, 1.5)
    >>> y = 5 + np.cos(2 * np.pi * (x - 9) / 24) + np.sin(x**2) / 10
    >>> lower, upper = td.fit(td.Trigonometric(1, period=24), x, y).interval([9.0])
    """

    space: Space
    coefficients: Array
    covariance_factor: Array | float = field(repr=False)
    null_basis: Array = field(repr=False)
    rss: ScalarOrPerSeries
    dof: int
    is_noise_estimated: bool = False
    null_space_tolerance: float = field(default=0.0, repr=False)
    is_posterior: bool = field(default=False, repr=False)

    def series(self, index: int) -> Self:
        """Return the model of one series, from a model of several.

        Parameters
        ----------
        index : int
            The column of `y` that holds the series.

        Returns
        -------
        Model
            A model whose results have no series axis.

        Examples
        --------
        >>> y = [[1, 2], [1, 2], [1, 2]]
        >>> td.fit(td.Trigonometric(1), [0, 2, 4], y).series(1).predict([1]).round()
        array([2.])
        """
        return replace(self, coefficients=self.coefficients[:, index], rss=float(self.rss[index]))

    @property
    def noise_scale(self) -> ScalarOrPerSeries:
        """The factor on the noise covariance: 1 if the noise is known, and otherwise rss/dof.

        It is inf if it must be estimated and `dof` is zero.
        """
        if self.is_noise_estimated and self.dof:
            return self.rss / self.dof
        scale = np.inf if self.is_noise_estimated else 1.0
        return self._unwrap_single_series(np.full(np.size(self.rss), scale))

    @property
    def rank(self) -> int:
        """The numerical rank of the design matrix."""
        return self.space.dimension - int(self.null_basis.shape[1])

    @property
    def undetermined(self) -> Array:
        """A mask of shape (μ,) of the coefficients that the samples do not determine."""
        return compute_squared_norms(self.null_basis) > self._null_fraction_threshold

    @property
    def noise_covariance(self) -> Array:
        """The covariance that noise causes in the coefficients, undetermined ones included.

        Its shape is (μ, μ) or (series, μ, μ). Every entry is inf if `noise_scale` is.
        """
        unscaled = _compute_outer_product(self._inference_factor, self.space.dimension)
        return self._apply_noise_scale(unscaled, axis_count=2)

    @property
    def covariance(self) -> Array:
        """The covariance of the coefficients, of shape (μ, μ) or (series, μ, μ).

        An undetermined coefficient has the variance inf, and the covariance NaN with all others.
        """
        covariance = self.noise_covariance
        undetermined = self.undetermined
        covariance[..., undetermined, :] = np.nan
        covariance[..., undetermined] = np.nan
        covariance[..., undetermined, undetermined] = np.inf
        return covariance

    @property
    def standard_errors(self) -> Array:
        """The standard error of each entry of `coefficients`, or inf if it is undetermined."""
        return np.where(self.undetermined, np.inf, np.sqrt(self._coefficient_variances)).T

    @property
    def variance(self) -> ScalarOrPerSeries:
        """The integrated variance J, which is the trace of `noise_covariance`."""
        return self._unwrap_single_series(self._coefficient_variances.sum(-1))

    @property
    def terms(self) -> list[Term]:
        """One `Term` per period, for real values in a space of sines and cosines on one input.

        Raises `InputError` for complex values or any other space.
        """
        if self.coefficients.dtype.kind == "c":
            raise InputError("terms need real values, but y is complex")
        if self.space.tested_parameter_count != 2 * len(self.space.term_periods):
            raise InputError(
                "terms need a space of sines and cosines on one input, without a distribution, "
                f"which this {type(self.space).__name__} is not"
            )
        return self._build_terms(self.covariance)

    @property
    def r_squared(self) -> ScalarOrPerSeries:
        """The fraction of the weighted sum of squares about the mean that the fit explains.

        The result is NaN if the space has no constant, with a prior, complex values, an
        undetermined coefficient or an exact sample, and if μ is 1.
        """
        degrees = self.space.degrees
        if self.space.tested_parameter_count == self.space.dimension:
            return self._unwrap_single_series(np.full(np.shape(self.rss), np.nan))
        with np.errstate(invalid="ignore"):
            explained_sum_of_squares = self._compute_explained_sum(
                np.arange(len(degrees)) != degrees.argmin()
            )
            total_sum_of_squares = explained_sum_of_squares + self.rss
            return self._unwrap_single_series(explained_sum_of_squares / total_sum_of_squares)

    @property
    def p_value(self) -> ScalarOrPerSeries:
        """The p-value of the F test that all coefficients except the mean are zero.

        With a known noise level, it is that of the χ² test. It is NaN if `wald_statistic` is.
        """
        tested_count = self.space.tested_parameter_count
        if not tested_count:
            return self._unwrap_single_series(np.full(np.shape(self.rss), np.nan))
        return self._unwrap_single_series(
            compute_wald_p_value(self.wald_statistic, tested_count, self._degrees_of_freedom)
        )

    @property
    def wald_statistic(self) -> Array:
        """The classical Wald statistic of the coefficients that `p_value` tests.

        It equals the F statistic times the number of those coefficients. It is NaN if there are
        none, if `noise_scale` is inf, and with a prior, complex values, an undetermined coefficient
        or an exact sample.
        """
        with np.errstate(divide="ignore", invalid="ignore"):
            statistic = self._compute_explained_sum(self.space.degrees > 0) / self.noise_scale
        return np.where(np.isfinite(self.noise_scale), statistic, np.nan)

    @property
    def q_value(self) -> ScalarOrPerSeries:
        """The Benjamini-Hochberg adjustment of `p_value` across the series.

        It is the lowest false discovery rate at which a series is significant. A NaN stays NaN.
        """
        return self._unwrap_single_series(compute_q_values(np.ravel(self.p_value)))

    def predict(self, x: ArrayLike) -> Array:
        """Return the fitted function at `x`.

        Parameters
        ----------
        x : array_like of shape (n,) or (n, inputs)
            The evaluation points.

        Returns
        -------
        ndarray of shape (n,) or (n, series)
            The fitted values.

        Examples
        --------
        >>> td.fit(td.Trigonometric(1), [0, 2, 4], [1, 2, 3]).predict([2]).round()
        array([2.])
        """
        return evaluate_expansion(self.space, self.space.validate_points(x), self.coefficients)

    def std(self, x: ArrayLike) -> Array:
        """Return the standard error of `predict(x)`.

        Parameters
        ----------
        x : array_like of shape (n,) or (n, inputs)
            The evaluation points.

        Returns
        -------
        ndarray of shape (n,) or (n, series)
            The standard errors, with inf wherever the samples do not determine the function.

        Examples
        --------
        >>> td.fit(td.Trigonometric(1), [0, 2], [1, 2], noise=4.0).std([0, 1]).round()
        array([ 2., inf])
        """

        def compute_standard_errors(points: Points) -> Array:
            rows = self.space.rows(points)
            factor = self._inference_factor
            squared_null_residuals = compute_squared_norms(rows @ self.null_basis)
            thresholds = self._null_fraction_threshold * compute_squared_norms(rows)
            projections = rows * factor if isinstance(factor, float) else rows @ factor
            variances = self._apply_noise_scale(compute_squared_norms(projections), axis_count=1)
            return np.where(squared_null_residuals > thresholds, np.inf, np.sqrt(variances)).T

        points = self.space.validate_points(x)
        return apply_in_chunks(compute_standard_errors, points, self.space.dimension)

    def interval(self, x: ArrayLike, level: float = 0.95) -> tuple[Array, Array]:
        """Return the pointwise confidence interval for the real function at `x`.

        It uses Student's t distribution if the noise level is estimated, and otherwise the normal
        distribution.

        Parameters
        ----------
        x : array_like of shape (n,) or (n, inputs)
            The evaluation points.
        level : float, default 0.95
            The confidence level, strictly between 0 and 1.

        Returns
        -------
        lower, upper : ndarray of shape (n,) or (n, series)
            The confidence limits.

        Examples
        --------
        >>> model = td.fit(td.Trigonometric(1), [0, 2, 4], [1, 2, 3], noise=1.0)
        >>> np.round(model.interval([2]), 2).tolist()
        [[0.04], [3.96]]
        """
        check_confidence_level(level)
        if self.coefficients.dtype.kind == "c":
            raise InputError("an interval needs real values, but y is complex")
        fitted_values = self.predict(x)
        half_width = self.std(x) * compute_t_critical_value(level, self._degrees_of_freedom)
        return fitted_values - half_width, fitted_values + half_width

    @property
    def _inference_factor(self) -> Array | float:
        """The covariance factor for standard errors. A subclass may return one per series."""
        return self.covariance_factor

    @property
    def _degrees_of_freedom(self) -> float:
        """The degrees of freedom of t and F: `dof`, or inf if it is 0 or the noise is known."""
        return self.dof if self.is_noise_estimated and self.dof else np.inf

    @property
    def _null_fraction_threshold(self) -> float:
        """The fraction of a row's squared norm in the null space above which it is undetermined."""
        return max(_MIN_NULL_FRACTION, self.null_space_tolerance**2)

    @property
    def _coefficient_variances(self) -> Array:
        """The diagonal of `noise_covariance`, of shape (μ,) or (series, μ)."""
        factor = self._inference_factor
        if isinstance(factor, float):
            unscaled = np.full(self.space.dimension, factor**2)
        else:
            unscaled = compute_squared_norms(factor)
        return self._apply_noise_scale(unscaled, axis_count=1)

    def _compute_explained_sum(self, mask: Array) -> Array:
        """Return the increase in `rss` from constraining the coefficients in `mask` to zero.

        For user-defined functions the constraint is instead that the fit is constant, or zero if
        their span has no constant. The result is NaN with a prior, complex values, an undetermined
        coefficient, an exact sample or no constraint.
        """
        factor, constant_basis = self.covariance_factor, self.space.constant_basis
        contrasts = None if constant_basis is None else build_orthogonal_contrasts(constant_basis)

        def select_rows(array: Array) -> Array:
            return np.asarray(array[mask] if contrasts is None else contrasts @ array)

        coefficients = select_rows(self.coefficients).T
        if (
            self.is_posterior
            or self.undetermined.any()
            or coefficients.dtype.kind == "c"
            or not coefficients.size
            # An exact sample leaves a zero column in the factor, so the covariance is singular.
            or not np.atleast_2d(factor).any(-2).all()
        ):
            return np.full(np.shape(self.rss), np.nan)
        if isinstance(factor, float):
            return compute_squared_norms(coefficients / factor)
        covariance = _compute_outer_product(select_rows(factor), len(coefficients))
        return compute_squared_mahalanobis(coefficients, covariance)

    def _build_terms(self, covariance: Array) -> list[Term]:
        """Return the harmonic terms, given the `covariance` of the coefficients."""
        parameter_count = self.space.dimension
        # The orthonormal basis functions are √2·cos and √2·sin. Adding 0.0 turns −0.0 into 0.0.
        coefficients = np.where(self.undetermined, np.nan, np.sqrt(2) * self.coefficients.T + 0.0)
        coefficients = coefficients.reshape(-1, parameter_count)
        covariance = covariance.reshape(-1, parameter_count, parameter_count)
        terms = []
        for index, period in enumerate(self.space.term_periods.tolist()):
            pair = slice(2 * index + 1, 2 * index + 3)
            term = build_harmonic_term(
                period,
                coefficients[:, pair],
                2 * covariance[:, pair, pair],
                self._degrees_of_freedom,
                self._compute_term_p_values,
            )
            terms.append(Term(period, *map(self._unwrap_single_series, term[1:])))
        return terms

    def _compute_term_p_values(self, distances: Array) -> Array:
        """Return the p-values of the squared `distances` from zero of one cosine and sine pair."""
        return np.asarray(compute_wald_p_value(distances, 2, self._degrees_of_freedom))

    def _apply_noise_scale(self, unscaled: Array, axis_count: int) -> Array:
        """Return `unscaled` times `noise_scale`, with the series before the last `axis_count` axes.

        An infinite scale makes every entry inf, zeros included.
        """
        scale = np.reshape(self.noise_scale, np.shape(self.rss) + (1,) * axis_count)
        if not np.isfinite(scale).all():
            unscaled = np.ones_like(unscaled.real)
        return np.asarray(scale * unscaled)

    def _unwrap_single_series(self, values: Any) -> ScalarOrPerSeries:
        """Return `values` as an array for several series, or as a Python scalar for one."""
        return np.asarray(values) if self.coefficients.ndim > 1 else np.asarray(values).item()


def _compute_outer_product(factor: Array | float, dimension: int) -> Array:
    """Return FF*, where a float F represents that multiple of the identity of this `dimension`."""
    if isinstance(factor, float):
        return np.eye(dimension) * factor**2
    return np.asarray(factor @ factor.conj().swapaxes(-1, -2))


def evaluate_expansion(space: Space, points: Points, coefficients: Array) -> Array:
    """Return the function with these `coefficients` at the n validated `points`.

    `coefficients` has shape (μ,) or (μ, series), and the result (n,) or (n, series). The whole
    design matrix is not formed.
    """
    if coefficients.ndim == 1:
        values = space.evaluate_expansion(points, coefficients)
        if values is not None:
            return values
    return apply_in_chunks(lambda chunk: space.rows(chunk) @ coefficients, points, space.dimension)
