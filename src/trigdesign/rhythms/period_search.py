"""Nonlinear least squares estimation of a period that is known only to lie in a range.

A periodogram locates the candidate peaks, and exact fits refine them. The standard errors come from
the model linearized in the frequency. The p-value is corrected for the search by Rice's formula.
See "Searching for a period" in docs/mathematics.md.
"""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Unpack, override

import numpy as np
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import UNDERFLOW_FLOOR, compute_squared_frobenius_norm
from trigdesign._utils.errors import InputError, check_keywords, require_integer
from trigdesign.regression.inference.distributions import compute_t_critical_value
from trigdesign.regression.inference.harmonic_terms import CONFIDENCE_LEVEL, Term
from trigdesign.regression.inference.significance import (
    compute_search_bandwidth,
    compute_search_p_value,
)
from trigdesign.rhythms.dataset import RhythmDataset, RhythmFitKeywords, build_harmonic_space
from trigdesign.rhythms.error_estimation import estimate_rhythm_errors
from trigdesign.rhythms.harmonic_regression import Rhythm, select_harmonic_order
from trigdesign.rhythms.noise_models.post_selection import compute_search_odds_factor
from trigdesign.rhythms.peak_refinement import PeriodogramPeaks, RefinedPeak
from trigdesign.rhythms.periodogram import Periodogram, compute_periodogram
from trigdesign.spaces.derived.covariates import (
    CovariateSpace,
    FrequencyDerivative,
    compute_phase_derivative,
)
from trigdesign.spaces.numerics.harmonics import TAU
from trigdesign.spaces.period_range import PeriodRange

# A secondary peak is reported if it is plausible, or if its explained sum of squares exceeds this
# fraction of the best peak's.
_MIN_RELATIVE_EXPLAINED_SUM = 0.7
#: A period is plausible if its likelihood is at least this fraction of the best period's.
MIN_PLAUSIBLE_LIKELIHOOD_RATIO = 1e-3
# Unrefined peak powers are approximate, so they are screened at this multiple of that ratio.
_LIKELIHOOD_RATIO_MARGIN = 5
# Two fits are tied if their `rss` differ by less than this fraction of the total sum of squares.
_TIE_TOLERANCE = 1e-12


class AlternativePeriod(NamedTuple):
    """A period that fits nearly as well as the estimated one.

    Attributes
    ----------
    period : float
        The period, in the unit of x.
    r_squared : float
        The coefficient of determination of the fit at that period.
    odds : float
        The ratio of its likelihood to that of the estimated period, capped at 1.
    """

    period: float
    r_squared: float
    odds: float


@dataclass(frozen=True, eq=False, kw_only=True)
class PeriodSearchResult(Rhythm):
    """The result of `find_period`: a `Rhythm` whose errors and `p_value` allow for the search.

    The last coefficient belongs to the derivative with respect to the frequency. Its value is zero,
    and its covariance carries the uncertainty of the period.

    Attributes
    ----------
    period : float
        The estimated period, in the unit of x.
    period_se : float
        Its standard error.
    at_edge : bool
        Whether `period` is an endpoint of the searched range.
    rivals : list of AlternativePeriod
        Other periods that fit nearly as well.
    plausible : tuple of float
        The shortest and the longest period that the data do not rule out.
    periodogram : Periodogram
        The periodogram over the searched range.
    period_range : PeriodRange
        The searched range, with the order of the fit.
    frequency_derivative : FrequencyDerivative
        The covariate of the last coefficient.
    secondary_peaks : list of RefinedPeak
        The other refined peaks: the highest ones, and the outermost plausible ones.

    Examples
    --------
    >>> x = np.arange(0, 48, 1.5)
    >>> y = 5 + np.cos(2 * np.pi * (x - 9) / 24) + np.sin(x**2) / 10
    >>> td.find_period(x, y, (20, 28)).at_edge
    False
    """

    period: float
    period_range: PeriodRange = field(repr=False)
    frequency_derivative: FrequencyDerivative = field(repr=False)
    secondary_peaks: list[RefinedPeak] = field(repr=False)

    @property
    def period_se(self) -> float:
        """The standard error of `period`, from that of the frequency by the delta method."""
        frequency_se = self.standard_errors[-1] * self.frequency_derivative.frequency_scale
        return float(frequency_se * self.period**2)

    @property
    def periodogram(self) -> Periodogram:
        """The periodogram after removal of the mean, the trend and the offsets.

        It can be large, so it is recomputed on every access.
        """
        return compute_periodogram(self.dataset, self.period_range)

    @property
    def at_edge(self) -> bool:
        """Whether `period` is an endpoint of the range, so that the optimum may lie outside it."""
        return self.period in self.period_range.periods

    @property
    def rivals(self) -> list[AlternativePeriod]:
        """Other periods that fit nearly as well, such as the aliases of a daily schedule.

        They are the secondary peaks whose likelihood is at least 0.001 of the estimate's, or whose
        explained sum of squares exceeds 70% of the estimate's.
        """
        explained_sum = self.explained_sum_of_squares
        total_sum = max(self.rss / (1 - self.r_squared + UNDERFLOW_FLOOR), explained_sum)
        alternatives = []
        for peak in self.secondary_peaks:
            rss_increase = peak.rss - self.rss
            likelihood_ratio = self._compute_likelihood_ratio(rss_increase)
            is_plausible = likelihood_ratio >= MIN_PLAUSIBLE_LIKELIHOOD_RATIO
            if is_plausible or rss_increase < (1 - _MIN_RELATIVE_EXPLAINED_SUM) * explained_sum:
                r_squared = self.r_squared - rss_increase / total_sum
                alternatives.append(AlternativePeriod(peak.period, r_squared, likelihood_ratio))
        return alternatives

    @property
    def explained_sum_of_squares(self) -> float:
        """The decrease in `rss` due to the harmonics, at the estimated period."""
        # The last coefficient is zero, so including it conditions on the estimated period.
        is_included = np.append(self.space.degrees[:-1] > 0, True)
        return float(self._compute_explained_sum(is_included))

    def compute_rss_increase(self, likelihood_ratio: float) -> float:
        """Return the increase in `rss` at which a period has `likelihood_ratio` to the estimate.

        The log likelihood is divided by `inflation` squared, to allow for correlated noise.
        """
        deviance = -2 * np.log(likelihood_ratio) * self.inflation**2
        if not self.is_noise_estimated:
            return float(deviance)
        log_rss_ratio = min(deviance / self.dof, -np.log(_TIE_TOLERANCE))
        return float(self._regularized_rss * np.expm1(log_rss_ratio))

    @property
    def plausible(self) -> tuple[float, float]:
        """The period's 95% interval, extended to cover the plausible `rivals`.

        It lies within the searched range, and equals it if the rhythm is not significant.
        """
        if not self._is_significant:
            return self.period_range.periods
        periods = [self.period]
        for alternative in self.rivals:
            if alternative.odds >= MIN_PLAUSIBLE_LIKELIHOOD_RATIO:
                periods.append(alternative.period)
        critical_value = compute_t_critical_value(CONFIDENCE_LEVEL, self._degrees_of_freedom)
        frequency_margin = critical_value * self.period_se / self.period**2
        max_frequency = 1 / min(periods) + frequency_margin
        min_frequency = 1 / max(periods) - frequency_margin
        frequencies = np.clip([max_frequency, min_frequency], UNDERFLOW_FLOOR, None)
        min_period, max_period = np.clip(1 / frequencies, *self.period_range.periods).tolist()
        return min_period, max_period

    @property
    @override
    def terms(self) -> list[Term]:
        """The amplitude and the peak of each harmonic, with the period's error propagated.

        The fitted covariance describes the phase at `mean_time`. The error of the period adds to it
        at time 0, to which `cos` and `sin` refer, and at the time of `peak`. The interval of `peak`
        is symmetric and spans at most one period. If the rhythm is not significant, it spans a
        whole period, and `amplitude_low` is 0.
        """
        critical_value = compute_t_critical_value(CONFIDENCE_LEVEL, self._degrees_of_freedom)
        is_significant = self._is_significant
        terms_at_origin = self._build_terms_at_time(0)
        terms = []
        for index, term in enumerate(super().terms):
            peak_se = self._build_terms_at_time(term.peak)[index].peak_se
            half_width = critical_value * peak_se if is_significant else np.inf
            half_width = min(half_width, term.period / 2)
            terms.append(
                term._replace(
                    cos_se=terms_at_origin[index].cos_se,
                    sin_se=terms_at_origin[index].sin_se,
                    peak_se=peak_se,
                    peak_low=term.peak - half_width,
                    peak_high=term.peak + half_width,
                    amplitude_low=term.amplitude_low if is_significant else 0.0,
                )
            )
        return terms

    @property
    def _is_significant(self) -> bool:
        """Whether `p_value`, which allows for the search, is below 1 − `CONFIDENCE_LEVEL`."""
        return bool(self.p_value < 1 - CONFIDENCE_LEVEL)

    @property
    def _regularized_rss(self) -> float:
        """The `rss` plus the tie tolerance, which keeps it positive for an exact fit."""
        return float(self.rss + _TIE_TOLERANCE * self.explained_sum_of_squares)

    def _compute_likelihood_ratio(self, rss_increase: float) -> float:
        """Return the inverse function of `compute_rss_increase`, capped at 1."""
        if self.is_noise_estimated:
            deviance = self.dof * np.log1p(rss_increase / self._regularized_rss)
        else:
            deviance = rss_increase
        return float(np.exp(-max(deviance, 0) / 2 / self.inflation**2))

    def _build_terms_at_time(self, time: float) -> list[Term]:
        """Return the terms with the covariance propagated to their phase at `time`."""
        rhythm_columns = slice(self._first_nuisance_index)
        phase_shift = TAU * self.frequency_derivative.frequency_scale * (time - self.mean_time)
        jacobian = np.eye(self.space.dimension)
        jacobian[rhythm_columns, -1] = (
            compute_phase_derivative(self.coefficients[rhythm_columns])
            * self.space.degrees[rhythm_columns]
            * phase_shift
        )
        return self._build_terms(jacobian @ self.covariance @ jacobian.T)


def find_period(
    x: ArrayLike,
    y: ArrayLike,
    periods: ArrayLike,
    order: int | str = 1,
    errors: ArrayLike | None = None,
    **options: Unpack[RhythmFitKeywords],
) -> PeriodSearchResult:
    """Return the rhythm at the period, within a range, that minimizes the residual sum of squares.

    Ties go to the longest period. A period is nevertheless preferred to its multiple if it fits
    about as well, because the multiple then contains the rhythm only as a harmonic.

    Parameters
    ----------
    x : array_like of shape (m,)
        The sample times.
    y : array_like of shape (m,)
        The measured values of one series.
    periods : array_like of shape (2,)
        The shortest and the longest period to search, in the unit of `x`.
    order : int or "auto", default 1
        The number of harmonics, from 1 to 20. "auto" selects it as `fit_rhythm` does, at the best
        period of order 1, and then repeats the search.
    errors : float or array_like of shape (m,), optional
        The standard deviations of the values, as in `fit_rhythm`.
    **options
        The keywords of `fit_rhythm`, except `subjects`.

    Returns
    -------
    PeriodSearchResult
        A `Rhythm` that also has `period`, `period_se`, `at_edge`, `rivals`, `plausible` and
        `periodogram`.

    Examples
    --------
    >>> x = np.arange(0, 48, 1.5)
    >>> y = 5 + np.cos(2 * np.pi * (x - 9) / 24) + np.sin(x**2) / 10
    >>> round(td.find_period(x, y, (20, 28)).period)
    24
    """
    check_keywords(find_period, options, RhythmFitKeywords)
    dataset = RhythmDataset.from_measurements(x, y, errors, **options)
    if dataset.subject_labels is not None:
        raise InputError("a population-mean rhythm of subjects needs a known period, not a range")
    if str(order) != "auto":
        return _search_range(dataset, PeriodRange(periods, require_integer(order, "order", 1)))
    initial_period = _search_range(dataset, PeriodRange(periods, 1)).period
    selected_order, odds_factor = select_harmonic_order(dataset, initial_period, order)
    return _search_range(dataset, PeriodRange(periods, max(selected_order, 1)), odds_factor)


def _search_range(
    dataset: RhythmDataset, period_range: PeriodRange, odds_factor: float = 1.0
) -> PeriodSearchResult:
    """Return the best fit in `period_range` at its fixed order, with the secondary peaks.

    The outermost plausible peaks are included only if the rhythm is significant. Raises
    `InputError` if there are too few samples or distinct times for the order.
    """
    # The dimension is the same at every period, and the period is one more parameter.
    parameter_count = dataset.build_space(1, period_range.order).dimension + 1
    time_count = len(np.unique(dataset.times))
    min_time_count = 2 * period_range.order + 2
    if time_count < min_time_count or len(dataset.times) <= parameter_count:
        raise InputError(
            f"a search for the period has {parameter_count} parameters, and needs more samples "
            f"than that, at {min_time_count} or more distinct times; x has {len(dataset.times)} "
            f"samples at {time_count} distinct times"
        )
    peaks = PeriodogramPeaks(dataset, period_range)
    result = _fit_best_peak(dataset, period_range, peaks.refine_highest_peaks(), odds_factor)
    if not result._is_significant:
        return result
    max_rss_increase = result.compute_rss_increase(
        _LIKELIHOOD_RATIO_MARGIN * MIN_PLAUSIBLE_LIKELIHOOD_RATIO
    )
    min_power = peaks.peak_powers.max() * (1 - max_rss_increase / result.explained_sum_of_squares)
    outermost_peaks = peaks.refine_outermost_peaks(min_power)
    return replace(result, secondary_peaks=result.secondary_peaks + outermost_peaks)


def _fit_best_peak(
    dataset: RhythmDataset, period_range: PeriodRange, peaks: list[RefinedPeak], odds_factor: float
) -> PeriodSearchResult:
    """Return the fit at the best of `peaks` at which the model is identifiable.

    The peaks are tried by increasing `rss`, with ties going to the longest period, except that the
    one from `_find_fundamental_index` comes first. Those after the fitted one become its secondary
    peaks. Raises `InputError` if the model is identifiable at none.
    """
    total_sum = compute_squared_frobenius_norm(dataset.whitened_values)
    max_tied_rss = min(peak.rss for peak in peaks) + _TIE_TOLERANCE * total_sum
    peaks = sorted(peaks, key=lambda peak: (max(peak.rss, max_tied_rss), -peak.period))
    fundamental_index = _find_fundamental_index(dataset, period_range.order, peaks, max_tied_rss)
    peaks.insert(0, peaks.pop(fundamental_index))
    for index, peak in enumerate(peaks[:-1]):
        # Equispaced times alias some periods, such as twice their step.
        with suppress(InputError):
            later_peaks = peaks[index + 1 :]
            return _fit_at_period(dataset, period_range, peak.period, later_peaks, odds_factor)
    return _fit_at_period(dataset, period_range, peaks[-1].period, [], odds_factor)


def _find_fundamental_index(
    dataset: RhythmDataset, order: int, peaks: list[RefinedPeak], best_rss: float
) -> int:
    """Return the index of the highest harmonic of `peaks[0]` that is a plausible peak, or 0.

    A peak is a harmonic if its frequency is at most `order` times that of `peaks[0]`, and is within
    half a cycle of an integer multiple of it over the time span. It is plausible if its likelihood
    is at least `MIN_PLAUSIBLE_LIKELIHOOD_RATIO` of that at `best_rss`.
    """
    periods, rss = np.transpose(peaks)
    harmonic_numbers = np.rint(periods[0] / periods)
    # The phase difference, in cycles, that builds up between a peak and the exact harmonic.
    phase_drifts = np.abs(harmonic_numbers / periods[0] - 1 / periods) * np.ptp(dataset.times)
    is_harmonic = (phase_drifts < 1 / 2) & (harmonic_numbers <= order)
    is_plausible = rss <= best_rss * MIN_PLAUSIBLE_LIKELIHOOD_RATIO ** (-2 / len(dataset.times))
    return int(np.argmax(harmonic_numbers * (is_plausible & is_harmonic)))


def _fit_at_period(
    dataset: RhythmDataset,
    period_range: PeriodRange,
    period: float,
    secondary_peaks: list[RefinedPeak],
    odds_factor: float,
) -> PeriodSearchResult:
    """Return the fit at `period`, with the errors of a model that also estimates the frequency."""
    order = period_range.order
    fixed_model = dataset.fit_model(dataset.build_space(period, order))
    harmonic_space = build_harmonic_space(period, order)
    derivative = FrequencyDerivative(harmonic_space, fixed_model.coefficients, dataset.linear_trend)
    linearized_space = CovariateSpace(harmonic_space, [*dataset.nuisance_terms, derivative])
    linearized_model = replace(
        dataset.fit_identifiable_model(linearized_space),
        coefficients=np.append(fixed_model.coefficients, 0),
        rss=fixed_model.rss,
    )

    weights = 1 / dataset.noise.variances
    bandwidth = compute_search_bandwidth(dataset.times, weights, period_range.periods)
    odds_factor *= compute_search_odds_factor(dataset.times, bandwidth)
    # Rice's formula already accounts for the estimated period, so the test uses the fixed model.
    # The bands and the component covariances depend on a model's columns, so each model needs a
    # separate posterior. The rest is computed once, in `dataset.noise_analysis`.
    p_value_function = partial(compute_search_p_value, order, bandwidth)
    p_values = estimate_rhythm_errors(
        fixed_model, dataset, fixed_model.space.degrees > 0, p_value_function, odds_factor
    ).p_values
    error_estimate = estimate_rhythm_errors(
        linearized_model, dataset, linearized_space.degrees > 0, odds_factor=odds_factor
    )
    return PeriodSearchResult.from_model(
        linearized_model,
        dataset,
        error_estimate._replace(p_values=p_values),
        period=period,
        period_range=period_range,
        frequency_derivative=derivative,
        secondary_peaks=secondary_peaks,
    )
