"""The Wald test and the covariance of least squares coefficients under unknown noise structure.

The p-value is the posterior mean of the Wald test's p-values over a family of noise models, with a
sandwich correction for heteroscedasticity. No model is selected by a preliminary test. The
covariance is scaled so that the classical formula for a 95% confidence region gives the region of
that same average. See "Noise models" in docs/mathematics.md.

μ is the number of parameters, m the number of samples, and q the number of tested coefficients.
"""

from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from trigdesign._utils.arrays import UNDERFLOW_FLOOR, Array
from trigdesign.regression.inference.distributions import (
    compute_wald_critical_value,
    compute_wald_p_value,
)
from trigdesign.regression.inference.harmonic_terms import CONFIDENCE_LEVEL
from trigdesign.regression.inference.significance import compute_squared_mahalanobis
from trigdesign.rhythms.noise_models.correlation_axes import list_correlation_axes
from trigdesign.rhythms.noise_models.family import NoiseModelFamily
from trigdesign.rhythms.noise_models.group_interaction import GroupInteractionFamily
from trigdesign.rhythms.noise_models.model_averaging import (
    BayesianModelAverage,
    PValueFunction,
    ScaleMixture,
)
from trigdesign.rhythms.noise_models.sandwich import SandwichEstimator
from trigdesign.rhythms.noise_models.serial_correlation import (
    CorrelationAxis,
    SerialCorrelationFamily,
    get_correlation_axis,
)

#: With fewer samples, the residuals cannot identify the noise structure, and allowing for it would
#: cost up to a quarter of the power. The corrections are weighted by the relative count cubed.
MIN_INFORMATIVE_SAMPLE_COUNT = 24
# The prior odds of each alternative axis against the input times, which are the most probable axis.
_ALTERNATIVE_AXIS_PRIOR_ODDS = 0.3
# This multiple of its trace is added to a shape matrix's diagonal, to keep it positive definite.
_RELATIVE_RIDGE = 1e-12
# This bounds the memory of the series that are analyzed together, and keeps them in the cache.
_MAX_BATCH_ENTRY_COUNT = 2**17
# A critical value is approximate. It is kept at least this relative distance from the statistic,
# on the side that makes the confidence region agree with the p-value.
_CRITICAL_VALUE_MARGIN = 1e-6


class OrthonormalFit(NamedTuple):
    """A least squares fit of whitened values, in an orthonormal basis of the design matrix.

    Attributes
    ----------
    basis : ndarray of shape (m, μ)
        The orthonormal basis.
    tested_directions : ndarray of shape (μ, q)
        Orthonormal directions in that basis that span the tested coefficients.
    effects : ndarray of shape (series, q)
        The coordinates of the values along the tested directions.
    residuals : ndarray of shape (m, series)
        The values minus their projection onto the basis.
    """

    basis: Array
    tested_directions: Array
    effects: Array
    residuals: Array

    @classmethod
    def from_values(cls, basis: Array, contrasts: Array, values: Array) -> OrthonormalFit:
        """Return the fit of the (m, series) `values`.

        The (q, μ) matrix `contrasts` maps the coefficients in `basis` to the tested ones.
        """
        tested_directions = np.linalg.qr(contrasts.T)[0]
        coefficients = basis.T @ values
        return cls(
            basis,
            tested_directions,
            effects=coefficients.T @ tested_directions,
            residuals=values - basis @ coefficients,
        )

    def select_series(self, series: slice) -> OrthonormalFit:
        """Return the fit of a slice of the series, as views of the same arrays."""
        return self._replace(effects=self.effects[series], residuals=self.residuals[:, series])


class WaldTestResult(NamedTuple):
    """The model-averaged p-value, covariance and noise diagnostics of each series.

    Attributes
    ----------
    p_values : ndarray of shape (series,)
        The p-value of the hypothesis that the tested coefficients are zero.
    relative_covariance_factors : ndarray of shape (series, μ, μ)
        Factors F such that FFᵀ is the covariance in the orthonormal basis, divided by the
        classical estimate of the noise variance.
    is_correlated : ndarray of shape (series,)
        Whether the posterior favors correlated noise along any axis.
    has_group_interaction : ndarray of shape (series,)
        Whether the posterior favors rhythms that differ between the groups.
    """

    p_values: Array
    relative_covariance_factors: Array
    is_correlated: Array
    has_group_interaction: Array


class _FamilyTestResult(NamedTuple):
    """The result under one family of noise models, with an entry for each series."""

    p_values: Array
    relative_covariance_factors: Array
    #: The trace of the relative covariance over the tested directions.
    tested_variances: Array


class NoiseAnalysis:
    """The model-averaged Wald test for any fit to samples at fixed times.

    Parameters
    ----------
    times : ndarray of shape (m,)
        The sample times, in the order of the rows of the fits.
    group_indices : ndarray of shape (m,) or None
        The group of each sample.
    is_scale_known : bool, default False
        Whether the noise of the whitened values is known to have a variance of 1.
    """

    def __init__(
        self, times: Array, group_indices: Array | None, is_scale_known: bool = False
    ) -> None:
        self._times = times
        self._group_indices = group_indices
        self._is_scale_known = is_scale_known
        self._correction_weight = min(1.0, len(times) / MIN_INFORMATIVE_SAMPLE_COUNT) ** 3

    def estimate_errors(
        self,
        fit: OrthonormalFit,
        p_value_function: PValueFunction | None = None,
        odds_factor: float = 1.0,
    ) -> WaldTestResult:
        """Return the p-value and the coefficient covariance of each series in `fit`.

        Parameters
        ----------
        fit : OrthonormalFit
            The fit, with at least two residual degrees of freedom.
        p_value_function : callable, optional
            The survival function for the p-values, to replace that of the F distribution. It does
            not affect the covariance.
        odds_factor : float, default 1
            The multiplier of the prior odds against white noise.
        """
        basis = fit.basis
        directions = fit.tested_directions
        families: list[NoiseModelFamily] = [
            SerialCorrelationFamily(axis, basis) for axis in self._axes
        ]
        if self._group_indices is not None:
            families.append(GroupInteractionFamily(self._group_indices, basis, directions))
        weighted_odds_factor = odds_factor * self._correction_weight
        averages = [
            BayesianModelAverage(family, directions, self._is_scale_known, weighted_odds_factor)
            for family in families
        ]
        sandwich = SandwichEstimator(basis, directions, self._correction_weight)

        series_count = len(fit.effects)
        max_model_count = max(len(family.model_grid.prior_probabilities) for family in families)
        entry_count = series_count * max(len(basis), max_model_count)
        batch_count = 1 + entry_count // _MAX_BATCH_ENTRY_COUNT
        batch_edges = np.unique(np.linspace(0, series_count, batch_count + 1).astype(int))
        batch_results = []
        for start, stop in pairwise(batch_edges):
            batch = fit.select_series(slice(start, stop))
            batch_results.append(self._estimate_batch(batch, averages, sandwich, p_value_function))
        batches_by_field = zip(*batch_results, strict=True)
        return WaldTestResult._make(np.concatenate(batches) for batches in batches_by_field)

    def _estimate_batch(
        self,
        fit: OrthonormalFit,
        averages: list[BayesianModelAverage],
        sandwich: SandwichEstimator,
        p_value_function: PValueFunction | None,
    ) -> WaldTestResult:
        """Test the series under every family, and select one family's result for each series.

        Without groups, the most probable axis is selected. With groups, it is the family that gives
        the tested coefficients the largest variance.
        """
        residual_dof = len(fit.basis) - fit.basis.shape[1]
        mean_squares = np.einsum("ij,ij->j", fit.residuals, fit.residuals) / residual_dof
        normalized_residuals = fit.residuals / np.sqrt(mean_squares + UNDERFLOW_FLOOR)
        noise_variances = np.ones_like(mean_squares) if self._is_scale_known else mean_squares
        classical_dof = np.inf if self._is_scale_known else residual_dof
        mixtures = [average.compute_mixture(normalized_residuals) for average in averages]
        results = []
        for mixture in mixtures:
            factors = _compute_shape_factors(mixture, sandwich, normalized_residuals)
            results.append(
                _run_wald_test(
                    fit, mixture, factors, noise_variances, classical_dof, p_value_function
                )
            )

        if self._group_indices is None:
            # The axes are mutually exclusive hypotheses, so the most probable one is selected.
            log_odds = np.array([mixture.log_bayes_factor for mixture in mixtures])
            log_odds[1:] += np.log(_ALTERNATIVE_AXIS_PRIOR_ODDS)
            family_indices = np.argmax(log_odds, 0)
        else:
            # These kinds of noise may all be present, so the largest variance is selected.
            family_indices = np.argmax([result.tested_variances for result in results], 0)
        series_indices = np.arange(len(mean_squares))

        # The first two axes of these arrays are family and series.
        p_values = np.array([result.p_values for result in results])
        factors = np.array([result.relative_covariance_factors for result in results])
        is_nonwhite = np.array([mixture.weights[:, 0] < 1 / 2 for mixture in mixtures])
        axis_count = len(self._axes)
        return WaldTestResult(
            p_values=p_values[family_indices, series_indices],
            relative_covariance_factors=factors[family_indices, series_indices],
            is_correlated=is_nonwhite[:axis_count].any(0),
            has_group_interaction=is_nonwhite[axis_count:].any(0),
        )

    @cached_property
    def _axes(self) -> list[CorrelationAxis]:
        """A `CorrelationAxis` for each coordinate from `list_correlation_axes`."""
        axis_coordinates = list_correlation_axes(self._times, self._group_indices)
        return [get_correlation_axis(coordinates) for coordinates in axis_coordinates]


def _compute_shape_factors(
    mixture: ScaleMixture, sandwich: SandwichEstimator, normalized_residuals: Array
) -> Array:
    """Return a factor of each series' shape matrix, corrected for heteroscedasticity."""
    # Squared residuals say little about where the variance is high if they are correlated, so the
    # sandwich's shape is weighted by the reciprocal of the variance inflation.
    shape_weights = np.vecdot(mixture.weights, (1 / mixture.scales).clip(max=1))
    sandwich_factors = sandwich.compute_covariance_factors(normalized_residuals, shape_weights)
    shape_matrices = mixture.shape_matrices
    traces = np.trace(shape_matrices, axis1=1, axis2=2)
    ridges = _RELATIVE_RIDGE * traces[:, None, None] * np.eye(shape_matrices.shape[-1])
    return np.asarray(sandwich_factors @ np.linalg.cholesky(shape_matrices + ridges))


def _run_wald_test(
    fit: OrthonormalFit,
    mixture: ScaleMixture,
    shape_factors: Array,
    noise_variances: Array,
    classical_dof: float,
    p_value_function: PValueFunction | None,
) -> _FamilyTestResult:
    """Return the p-values under `mixture`, and `shape_factors` scaled to its confidence region.

    `shape_factors` has shape (series, μ, μ). A `p_value_function` replaces the F distribution in
    the p-values, but not in the scaling.
    """
    alpha = 1 - CONFIDENCE_LEVEL
    term_count = fit.tested_directions.shape[1]
    tested_factors = fit.tested_directions.T @ shape_factors
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        tested_shapes = tested_factors @ tested_factors.mT
        statistics = compute_squared_mahalanobis(fit.effects, tested_shapes) / noise_variances
        p_values = mixture.average_p_values(statistics, partial(_compute_f_p_values, term_count))

    classical_critical_value = compute_wald_critical_value(alpha, term_count, classical_dof)
    critical_values = mixture.find_critical_values(term_count, alpha, classical_critical_value)
    critical_values = np.where(
        p_values < alpha,
        np.fmin(critical_values, statistics * (1 - _CRITICAL_VALUE_MARGIN)),
        np.fmax(critical_values, statistics * (1 + _CRITICAL_VALUE_MARGIN)),
    )
    inflations = critical_values / classical_critical_value
    if p_value_function is not None:
        p_values = mixture.average_p_values(statistics, p_value_function)
    return _FamilyTestResult(
        p_values=p_values,
        relative_covariance_factors=shape_factors * np.sqrt(inflations)[:, None, None],
        tested_variances=inflations * np.sum(tested_factors**2, (1, 2)),
    )


def _compute_f_p_values(term_count: int, statistics: Array, dof: float) -> Array:
    """Return the F test's p-values. With `term_count` bound, this is a `PValueFunction`."""
    return np.asarray(compute_wald_p_value(statistics, term_count, dof))
