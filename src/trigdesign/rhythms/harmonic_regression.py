"""Harmonic regression (cosinor analysis) at known periods, as `trigdesign fit` computes it.

The coefficients are those of weighted least squares. Their covariance and the p-value allow for
correlated and heteroscedastic noise; see "Noise models" in docs/mathematics.md. The order "auto" is
selected by the Bayesian information criterion (BIC) and then by backward elimination; see "Order
selection" there.
"""

from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, Self, Unpack, override

import numpy as np
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import UNDERFLOW_FLOOR, Array, ScalarOrPerSeries
from trigdesign._utils.errors import check_keywords, require_integer
from trigdesign.regression.inference.distributions import compute_wald_p_value
from trigdesign.regression.model import Model
from trigdesign.rhythms.dataset import RhythmDataset, RhythmFitKeywords
from trigdesign.rhythms.error_estimation import RhythmErrorEstimate, estimate_rhythm_errors
from trigdesign.rhythms.noise_models.post_selection import (
    compute_harmonic_odds_factor,
    compute_order_odds_factor,
)
from trigdesign.rhythms.noise_models.wald_test import MIN_INFORMATIVE_SAMPLE_COUNT
from trigdesign.rhythms.population_mean import fit_population
from trigdesign.spaces.base import Space
from trigdesign.spaces.derived.covariates import LinearTrend

# The order "auto" exceeds 1 only if its highest harmonic is significant at this level, after a
# Bonferroni correction for the number of harmonics that BIC added.
_HARMONIC_ALPHA = 0.05


class CoefficientEstimate(NamedTuple):
    """The estimate of a trend or a group offset.

    Attributes
    ----------
    value : float or ndarray of shape (series,)
        The least squares estimate.
    se : float or ndarray of shape (series,)
        Its standard error.
    """

    value: ScalarOrPerSeries
    se: ScalarOrPerSeries


@dataclass(frozen=True, eq=False, kw_only=True)
class Rhythm(Model):
    """The result of `fit_rhythm`: a `Model` whose errors allow for correlated or unequal noise.

    The coefficients are the mean, the cosine and sine of each harmonic, the trend and the group
    offsets, in that order. The mean is that of the first group at `mean_time`. With several series,
    a per-series attribute is an array with one entry for each.

    Attributes
    ----------
    p_value : float or ndarray
        The p-value of the hypothesis that there is no rhythm.
    trend : CoefficientEstimate or None
        The slope for each unit of x, if a trend was fitted.
    offsets : dict
        The `CoefficientEstimate` of each later group's level, relative to the first group's.
    correlated : bool or ndarray
        Whether the residuals favor correlated noise.
    groups_differ : bool or ndarray
        Whether the residuals favor a different rhythm in each group.
    inflation : float or ndarray
        The ratio of the rhythm's standard error to that under independent noise.
    too_short : bool
        Whether there are too few samples to allow fully for correlated noise.
    mean_time : float
        The weighted mean of the sample times.
    dataset : RhythmDataset
        The validated samples and options.
    error_estimate : RhythmErrorEstimate
        The covariance factors and the p-values that replace those of `Model`.

    Examples
    --------
    >>> x = np.arange(0, 48, 1.5)
    >>> y = 5 + np.cos(2 * np.pi * (x - 9) / 24) + np.sin(x**2) / 10
    >>> td.fit_rhythm(x, y, 24, trend=True).trend.se
    """

    mean_time: float
    dataset: RhythmDataset = field(repr=False)
    error_estimate: RhythmErrorEstimate = field(repr=False)

    @classmethod
    def from_model(
        cls,
        model: Model,
        dataset: RhythmDataset,
        error_estimate: RhythmErrorEstimate,
        **subclass_fields: Any,
    ) -> Self:
        """Return the rhythm for a fit to `dataset.shifted_values`, with the shift added back."""
        coefficients = model.coefficients.copy()
        coefficients[0] += dataset.value_offset
        model_fields = {entry.name: getattr(model, entry.name) for entry in fields(model)}
        model_fields["coefficients"] = coefficients
        return cls(
            **model_fields,
            mean_time=dataset.linear_trend.center,
            dataset=dataset,
            error_estimate=error_estimate,
            **subclass_fields,
        )

    @override
    def series(self, index: int) -> Self:
        return replace(
            super().series(index), error_estimate=self.error_estimate.select_series(index)
        )

    @property
    @override
    def p_value(self) -> ScalarOrPerSeries:
        """The p-value of the absence of a rhythm, under the same noise models as the errors."""
        return self._unwrap_single_series(self.error_estimate.p_values)

    @property
    def correlated(self) -> ScalarOrPerSeries:
        """Whether correlated noise explains the residuals better than independent noise does."""
        return self._unwrap_single_series(self.error_estimate.is_correlated)

    @property
    def groups_differ(self) -> ScalarOrPerSeries:
        """Whether the residuals show that the groups of `offsets` have different rhythms."""
        return self._unwrap_single_series(self.error_estimate.has_group_interaction)

    @property
    def too_short(self) -> bool:
        """Whether there are too few samples for the errors to allow fully for correlated noise.

        That means fewer than 24 samples. It is always False for a fit with `subjects`.
        """
        return (
            self.dataset.subject_labels is None
            and len(self.dataset.times) < MIN_INFORMATIVE_SAMPLE_COUNT
        )

    @property
    def trend(self) -> CoefficientEstimate | None:
        """The slope in units of y for each unit of x, or None if no trend was fitted."""
        for index, term in enumerate(self.dataset.nuisance_terms, self._first_nuisance_index):
            if isinstance(term, LinearTrend):
                return self._get_coefficient_estimate(index, divisor=term.half_range)
        return None

    @property
    def offsets(self) -> dict[object, CoefficientEstimate]:
        """The level of each later group minus that of the first group, keyed by group label."""
        labels = self.dataset.group_labels[1:]
        first_index = self._first_nuisance_index + len(self.dataset.nuisance_terms) - len(labels)
        return {
            label: self._get_coefficient_estimate(index)
            for index, label in enumerate(labels, first_index)
        }

    @property
    def inflation(self) -> ScalarOrPerSeries:
        """The ratio of the rhythm's standard error to that under independent noise.

        The variances are summed over the harmonics. At order 0 the ratio is that of the mean.
        """
        selection = self.space.degrees > 0 if len(self.space.term_periods) else [0]
        selector = np.eye(self.space.dimension)[selection]
        adjusted_error = np.linalg.norm(np.dot(selector, self._inference_factor), axis=(0, -1))
        classical_error = np.linalg.norm(np.dot(selector, self.covariance_factor), axis=(0, -1))
        ratios = np.broadcast_to(adjusted_error / classical_error, np.shape(self.rss))
        return self._unwrap_single_series(ratios)

    @property
    @override
    def _inference_factor(self) -> Array | float:
        """The covariance factor of `error_estimate`, or the classical one if it has none.

        The former has a leading series axis if there are several series.
        """
        factors = self.error_estimate.covariance_factors
        if factors is None:
            return self.covariance_factor
        return factors if self.coefficients.ndim > 1 else np.asarray(factors[0])

    @property
    @override
    def _degrees_of_freedom(self) -> float:
        """The number of subjects minus 1 in a population-mean fit, and otherwise as in `Model`."""
        return self.error_estimate.degrees_of_freedom or super()._degrees_of_freedom

    @property
    def _first_nuisance_index(self) -> int:
        """The index of the first coefficient after the mean and the harmonics."""
        return 2 * len(self.space.term_periods) + 1

    @override
    def _compute_term_p_values(self, distances: Array) -> Array:
        """Return the p-values as `Model` does, or by Hotelling's T² in a population-mean fit."""
        dof = self.error_estimate.degrees_of_freedom
        if dof is None:
            return super()._compute_term_p_values(distances)
        # With a between-subject covariance, the squared distance is Hotelling's T².
        return np.asarray(compute_wald_p_value(distances * (dof - 1) / dof, 2, dof - 1))

    def _get_coefficient_estimate(self, index: int, divisor: float = 1.0) -> CoefficientEstimate:
        """Return the coefficient at `index` and its standard error, both divided by `divisor`."""
        return CoefficientEstimate(
            value=self._unwrap_single_series(self.coefficients[index] / divisor),
            se=self._unwrap_single_series(self.standard_errors[index] / divisor),
        )


def fit_rhythm(
    x: ArrayLike,
    y: ArrayLike,
    periods: ArrayLike,
    order: int | str = 1,
    errors: ArrayLike | None = None,
    **options: Unpack[RhythmFitKeywords],
) -> Rhythm:
    """Return the least squares fit of a mean and `order` harmonics of each known period.

    By default, the standard errors and the p-value allow for correlated and unequal noise.

    Parameters
    ----------
    x : array_like of shape (m,)
        The sample times.
    y : array_like of shape (m,) or (m, series)
        The measured values, with a column for each series.
    periods : float or array_like
        One or several fundamental periods, in the unit of `x`.
    order : int or "auto", default 1
        The number of harmonics of each period. "auto" takes one series. It starts from the order
        that `select_order` gives, and lowers it until the highest harmonic is significant under
        the same noise models.
    errors : float or array_like of shape (m,), optional
        The standard deviations of the values. They only weight the fit, unless `absolute_errors`
        is set.
    **options
        The keywords under Other Parameters.

    Returns
    -------
    Rhythm
        The fitted model. Its `terms` give the amplitude and the peak time of each harmonic.

    Other Parameters
    ----------------
    trend : bool, default False
        Whether to fit a linear trend too.
    offsets : array_like of shape (m,), optional
        The group label of each sample. Each group gets a separate level.
    subjects : array_like of shape (m,), optional
        The subject label of each sample. The result is then the mean of the per-subject fits, with
        errors from the variation between subjects.
    absolute_errors : bool, default False
        Whether `errors` set the scale of the noise, instead of the residuals.
    independent_errors : bool, default False
        Whether to assume independent noise, which gives the classical errors and the F test.
    max_order : int, default 10
        The highest order that "auto" tries.
    rounding : float, optional
        The step to which the times are rounded, as in `aliased_terms`.
    unit : str, default ""
        The unit of the times, for error messages.

    Raises
    ------
    InputError
        If an argument is invalid, or terms are aliased at the times `x`.

    Examples
    --------
    >>> x = np.arange(0, 48, 1.5)
    >>> y = 5 + np.cos(2 * np.pi * (x - 9) / 24) + np.sin(x**2) / 10
    >>> round(td.fit_rhythm(x, y, periods=24).terms[0].amplitude)
    1
    """
    check_keywords(fit_rhythm, options, RhythmFitKeywords)
    dataset = RhythmDataset.from_measurements(x, y, errors, **options)
    selected_order, odds_factor = select_harmonic_order(dataset, periods, order)
    space = dataset.build_space(periods, selected_order)
    return _fit_and_test(dataset, space, space.degrees > 0, odds_factor)


def select_harmonic_order(
    dataset: RhythmDataset, periods: ArrayLike, order: int | str
) -> tuple[int, float]:
    """Return the order to fit, and the post-selection correction that goes with it.

    Returns
    -------
    selected_order : int
        `order` itself if it is an integer. For "auto", it is the highest order, up to that of BIC,
        whose last harmonic is significant. Order 1 is not tested, and with `independent_errors` no
        order is.
    odds_factor : float
        The multiplier of the prior odds against white noise. It is 1 if `order` is an integer.
    """
    if str(order) != "auto":
        return require_integer(order, "order"), 1.0
    bic_order = dataset.select_order_by_bic(periods)
    selected_order = bic_order
    odds_factor = compute_harmonic_odds_factor(dataset.times)
    while selected_order > 1 and not dataset.is_noise_independent:
        space = dataset.build_space(periods, selected_order)
        is_last_harmonic = space.degrees == selected_order
        p_value = _fit_and_test(dataset, space, is_last_harmonic, odds_factor).p_value
        if p_value < _HARMONIC_ALPHA / (bic_order - 1):
            break
        selected_order -= 1
    return selected_order, compute_order_odds_factor(dataset.times, selected_order)


def _fit_and_test(
    dataset: RhythmDataset, space: Space, is_tested: Array, odds_factor: float = 1.0
) -> Rhythm:
    """Return the fit in `space`, with the p-value of the coefficients in the mask `is_tested`."""
    if dataset.subject_labels is None:
        model = dataset.fit_identifiable_model(space)
        error_estimate = estimate_rhythm_errors(model, dataset, is_tested, odds_factor=odds_factor)
        return Rhythm.from_model(model, dataset, error_estimate)

    population = fit_population(dataset, space, dataset.subject_labels, is_tested)
    # `Model` multiplies every covariance by `noise_scale`, so that is divided out here.
    noise_scales = np.reshape(population.model.noise_scale, (-1, 1, 1))
    error_estimate = RhythmErrorEstimate.from_p_values(population.p_values)._replace(
        covariance_factors=population.covariance_factors / np.sqrt(noise_scales + UNDERFLOW_FLOOR),
        degrees_of_freedom=population.subject_count - 1,
    )
    return Rhythm.from_model(population.model, dataset, error_estimate)
