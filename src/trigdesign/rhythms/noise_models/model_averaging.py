"""Bayesian model averaging of the coefficient distribution over one family of noise models.

Each band's mean square is assumed to be an independent scaled χ² variable, and each model's overall
scale has Jeffreys's prior. The coefficient error is then a mixture of multivariate t distributions.
It is approximated by a scale mixture with a common shape matrix, so that one distribution gives
both the p-value and the confidence region. See "Noise models" in docs/mathematics.md.

μ is the number of parameters, m the number of samples, and q the number of tested coefficients. K
is the covariance matrix of a component, and Q the orthonormal basis of the fit. `family` defines
components, models and bands.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from trigdesign._utils.arrays import UNDERFLOW_FLOOR, Array
from trigdesign.regression.inference.distributions import compute_wald_p_value
from trigdesign.rhythms.noise_models.family import NoiseModelFamily

#: A survival function, which maps Wald statistics and the residual degrees of freedom to p-values.
type PValueFunction = Callable[[Array, float], Array]

# A band's degrees of freedom are capped. Otherwise a model's small misfit at the finest scales
# would determine its variance at the coarse ones.
_MAX_BAND_DOF = 100
# The floor on a band's relative variance. Duplicate rows give a band with an energy of exactly 0.
_MIN_RELATIVE_VARIANCE = 1e-9
# The floor on a log posterior weight, which avoids the slow subnormal range of single precision.
_MIN_LOG_WEIGHT = -80.0
# A critical value has converged when its tail probability has at most this relative error.
_TAIL_PROBABILITY_TOLERANCE = 0.02
# The iteration limit, for a series at which the secant steps do not converge.
_MAX_ITERATION_COUNT = 30
# The typical slope of log(tail probability) against log(statistic) near 5%, for the first step.
_INITIAL_SLOPE = -2.5
# The limit on a step in log(statistic), since a nearly flat secant would overshoot.
_MAX_LOG_STEP = 2


class ScaleMixture(NamedTuple):
    """The posterior of the coefficient covariance: a fixed shape matrix times a random scale.

    Attributes
    ----------
    weights : ndarray of shape (series, models)
        The posterior probability of each model.
    scales : ndarray of shape (series, models)
        The scale under each model, in units of the residual mean square.
    shape_matrices : ndarray of shape (series, μ, μ)
        The shape matrices, with a mean diagonal of 1 in the tested directions.
    degrees_of_freedom : float
        The degrees of freedom of each t distribution in the mixture.
    log_bayes_factor : ndarray of shape (series,)
        The logarithm of the family's Bayes factor against white noise.
    """

    weights: Array
    scales: Array
    shape_matrices: Array
    degrees_of_freedom: float
    log_bayes_factor: Array

    def average_p_values(self, statistics: Array, p_value_function: PValueFunction) -> Array:
        """Return each series' posterior mean p-value, from its Wald statistic at a scale of 1."""
        p_values = p_value_function(statistics[:, None] / self.scales, self.degrees_of_freedom)
        return np.asarray(np.vecdot(self.weights, p_values).clip(max=1))

    def find_critical_values(self, term_count: int, alpha: float, initial_guess: float) -> Array:
        """Return each series' Wald statistic whose posterior mean p-value is `alpha`.

        The method is the secant method on logarithms, safeguarded by bisection. It stops once the
        p-value is within a relative `_TAIL_PROBABILITY_TOLERANCE` of `alpha`, or after
        `_MAX_ITERATION_COUNT` iterations.

        Parameters
        ----------
        term_count : int
            The number of tested coefficients.
        alpha : float
            The significance level.
        initial_guess : float
            The approximate critical value at a scale of 1.
        """
        mean_log_scales = np.vecdot(self.weights, np.log(self.scales))
        log_values = mean_log_scales + np.float32(np.log(initial_guess))
        series_count = len(log_values)
        lower = np.full(series_count, -np.inf, np.float32)
        upper = np.full(series_count, np.inf, np.float32)
        slopes = np.full(series_count, _INITIAL_SLOPE, np.float32)
        previous_log_values = np.full(series_count, np.nan, np.float32)
        previous_errors = np.full(series_count, np.nan, np.float32)
        # The indices of the series that have not converged.
        active = np.arange(series_count)
        for _ in range(_MAX_ITERATION_COUNT):
            current = log_values[active]
            p_values = compute_wald_p_value(
                np.exp(current)[:, None] / self.scales[active], term_count, self.degrees_of_freedom
            )
            errors = np.log(np.vecdot(self.weights[active], p_values) / alpha)
            lower[active] = np.where(errors > 0, current, lower[active])
            upper[active] = np.where(errors > 0, upper[active], current)
            with np.errstate(divide="ignore", invalid="ignore"):
                last_steps = current - previous_log_values[active]
                secant_slopes = (errors - previous_errors[active]) / last_steps
                slopes[active] = np.where(secant_slopes < 0, secant_slopes, slopes[active])
                proposals = current - (errors / slopes[active]).clip(-_MAX_LOG_STEP, _MAX_LOG_STEP)
                is_bracketed = (lower[active] <= proposals) & (proposals <= upper[active])
                midpoints = (lower[active] + upper[active]) / 2
                log_values[active] = np.where(is_bracketed, proposals, midpoints)
            previous_log_values[active] = current
            previous_errors[active] = errors
            active = active[np.abs(errors) > _TAIL_PROBABILITY_TOLERANCE]
            if not len(active):
                break
        return np.asarray(np.exp(log_values.astype(float)))


class BayesianModelAverage:
    """The map from a fit's residuals to the posterior of its coefficient covariance.

    Parameters
    ----------
    family : NoiseModelFamily
        The noise models to average over.
    tested_directions : ndarray of shape (μ, q)
        Orthonormal directions that span the tested coefficients.
    is_scale_known : bool
        Whether each model keeps the variance of a whitened sample at 1, instead of estimating it.
    odds_factor : float
        The multiplier of every model's prior odds against white noise.
    """

    def __init__(
        self,
        family: NoiseModelFamily,
        tested_directions: Array,
        is_scale_known: bool,
        odds_factor: float,
    ) -> None:
        self._family = family
        self._tested_directions = tested_directions
        self._is_scale_known = is_scale_known
        band_dof = family.band_degrees_of_freedom.clip(max=_MAX_BAND_DOF)
        self._total_dof = float(band_dof.sum())
        dof_fractions = band_dof / band_dof.sum()

        component_weights = family.model_grid.component_weights
        min_variances = _MIN_RELATIVE_VARIANCE * component_weights.sum(1)[:, None]
        band_variances = (component_weights @ family.band_variances).clip(min_variances)
        # Normalizing each model's band variances to a geometric mean of 1 equalizes the
        # determinants, so that the likelihoods differ only through the estimated scales.
        geometric_means = np.exp(np.log(band_variances) @ dof_fractions)[:, None]
        self._component_weights = component_weights / geometric_means
        # This (bands, models) matrix maps the band mean squares to each model's estimated scale.
        self._scale_estimator = (dof_fractions * geometric_means / band_variances).T
        priors = family.model_grid.scale_prior_odds(odds_factor).prior_probabilities
        self._log_priors = np.log(priors).astype(np.float32)

        # Until a component is evaluated, its QᵀKQ is the identity, which is exact for white noise.
        component_count = component_weights.shape[1]
        dimension = len(tested_directions)
        self._covariances = np.tile(np.eye(dimension), (component_count, 1, 1))
        self._is_unevaluated = np.arange(component_count) > 0

    def compute_mixture(self, residuals: Array) -> ScaleMixture:
        """Return the posterior for the (m, series) `residuals`, each with a mean square of 1."""
        band_energies = self._family.compute_band_energies(residuals)
        mean_squares = band_energies / self._family.band_degrees_of_freedom
        noise_scales = mean_squares.clip(_MIN_RELATIVE_VARIANCE) @ self._scale_estimator
        # Single precision is several times faster, and sufficient for posterior weights.
        noise_scales = noise_scales.astype(np.float32)
        log_scale_ratios = np.log(noise_scales / noise_scales[:, :1])
        log_weights = self._log_priors - self._total_dof / 2 * log_scale_ratios
        max_log_weights = log_weights.max(1, keepdims=True)
        posterior = np.exp((log_weights - max_log_weights).clip(_MIN_LOG_WEIGHT))
        normalizations = posterior.sum(1, keepdims=True)
        posterior /= normalizations

        self._evaluate_components(posterior, noise_scales)
        directions = self._tested_directions
        tested_traces = np.sum(self._covariances @ directions * directions, (1, 2))
        # A difference of components is a covariance only if both have been evaluated.
        is_incomplete = self._component_weights[:, self._is_unevaluated].any(1, keepdims=True)
        component_weights = np.where(
            is_incomplete, self._component_weights.clip(0), self._component_weights
        )
        # The mean variance of the tested directions under each model, at a noise scale of 1.
        inflations = (component_weights @ tested_traces / directions.shape[1]).clip(UNDERFLOW_FLOOR)
        shape_weights = posterior @ (component_weights / inflations[:, None])

        dof = self._total_dof
        if self._is_scale_known:
            noise_scales = np.broadcast_to(1 / self._component_weights.sum(1), noise_scales.shape)
            dof = np.inf
        return ScaleMixture(
            weights=posterior,
            scales=np.multiply(noise_scales, inflations, dtype=np.float32),
            shape_matrices=np.tensordot(shape_weights, self._covariances, 1),
            degrees_of_freedom=dof,
            log_bayes_factor=(max_log_weights + np.log(normalizations))[:, 0],
        )

    def _evaluate_components(self, posterior: Array, noise_scales: Array) -> None:
        """Compute and cache QᵀKQ for each component that is not negligible in these series.

        A component is negligible if it has at most the family's `negligible_fraction` of the
        posterior mean variance in every band of every series. Both arguments have shape (series,
        models).
        """
        family = self._family
        is_required = self._is_unevaluated.copy()
        if family.negligible_fraction:
            mean_weights = (posterior * noise_scales) @ np.abs(self._component_weights)
            # The axes are series, component and band.
            variances = mean_weights[..., None] * family.band_variances
            fractions = variances / variances.sum(1, keepdims=True)
            is_required &= fractions.max((0, 2)) > family.negligible_fraction
        if is_required.any():
            self._covariances[is_required] = family.compute_covariances(np.flatnonzero(is_required))
            self._is_unevaluated &= ~is_required
