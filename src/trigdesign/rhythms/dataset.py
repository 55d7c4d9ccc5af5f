"""Validation of a time series, and its weighted least squares fit in a space of harmonics.

The model is that of cosinor analysis: a mean and cosine and sine pairs, optionally followed by
nuisance terms (a linear trend, and an offset for each group after the first).

μ is the number of parameters, and m the number of samples. BIC is the Bayesian information
criterion.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import (
    Array,
    ScalarOrPerSeries,
    iter_chunk_slices,
    require_finite_array,
)
from trigdesign._utils.errors import InputError, require_integer, require_memory
from trigdesign.noise.base import PerSampleNoise
from trigdesign.regression.aliasing import require_identifiable_terms
from trigdesign.regression.least_squares import fit_least_squares, parse_response_values
from trigdesign.regression.model import Model
from trigdesign.regression.order_selection import select_order
from trigdesign.rhythms.noise_models.wald_test import NoiseAnalysis
from trigdesign.spaces.base import Space
from trigdesign.spaces.derived.covariates import (
    Covariate,
    GroupOffset,
    LinearTrend,
    append_covariates,
)
from trigdesign.spaces.periods import Periods
from trigdesign.spaces.trigonometric import Trigonometric

# Up to this parameter count, an underdetermined fit is cheap enough to compute only so that the
# error message can list the aliased terms.
_MAX_DIAGNOSED_DIMENSION = 500
# Each group adds a dense column to the design matrix.
_MAX_GROUP_COUNT = 500
# Sums of squares can overflow above this magnitude, and underflow below its reciprocal.
_MAX_MAGNITUDE = 1e140
# The design matrix and the arrays derived from it take about this multiple of its memory.
_DESIGN_MATRIX_COPY_COUNT = 4


class RhythmFitKeywords(TypedDict, total=False):
    """The keyword-only options of `fit_rhythm` and `find_period`, as `fit_rhythm` defines them."""

    trend: bool
    offsets: ArrayLike | None
    subjects: ArrayLike | None
    absolute_errors: bool
    independent_errors: bool
    max_order: int
    rounding: float | None
    unit: str


def build_harmonic_space(periods: ArrayLike, order: int) -> Space:
    """Return the space of a mean and `order` harmonics of each of one or several `periods`."""
    space = Periods(periods, order)
    if len(space.periods) == 1:
        return Trigonometric(order, space.periods[0])
    return space


@dataclass(frozen=True, eq=False, kw_only=True)
class RhythmDataset:
    """One or several series at common times, with the options of their fit.

    `from_measurements` builds it from the arguments of `fit_rhythm`.

    Attributes
    ----------
    times : ndarray of shape (m,)
        The sample times, in input order.
    points : ndarray of shape (m, 1) or (m, 2)
        The times, and the group index of each sample if there are several groups.
    value_offset : float or ndarray of shape (series,)
        The first value of each series.
    shifted_values : ndarray of shape (m,) or (m, series)
        The values minus `value_offset`.
    noise : PerSampleNoise
        The squares of `errors`, or unit variances.
    linear_trend : LinearTrend
        The weighted mean and the half range of the times, whether or not a trend is fitted.
    nuisance_terms : list of Covariate
        The trend, if fitted, and then the offset of each group after the first.
    group_labels : list
        The distinct labels of `offsets`, in order of first occurrence.
    subject_labels : ndarray of shape (m,) or None
        The subject of each sample, for a population-mean fit.
    is_scale_estimated : bool
        Whether the scale of the noise is estimated from the residuals.
    is_noise_independent : bool
        Whether the errors assume independent noise.
    is_weighted : bool
        Whether `errors` was passed.
    max_order : int
        The highest order that `select_order_by_bic` tries.
    rounding_step : float or None
        The step to which the times are rounded. None infers it from the times.
    time_unit : str
        The unit of the times, for error messages.
    """

    times: Array
    points: Array
    value_offset: ScalarOrPerSeries
    shifted_values: Array
    noise: PerSampleNoise
    linear_trend: LinearTrend
    nuisance_terms: list[Covariate]
    group_labels: list[object]
    subject_labels: Array | None
    is_scale_estimated: bool
    is_noise_independent: bool
    is_weighted: bool
    max_order: int
    rounding_step: float | None
    time_unit: str

    @classmethod
    def from_measurements(
        cls,
        x: ArrayLike,
        y: ArrayLike,
        errors: ArrayLike | None,
        *,
        trend: bool = False,
        offsets: ArrayLike | None = None,
        subjects: ArrayLike | None = None,
        absolute_errors: bool = False,
        independent_errors: bool = False,
        max_order: int = 10,
        rounding: float | None = None,
        unit: str = "",
    ) -> RhythmDataset:
        """Return the dataset for the arguments of `fit_rhythm`, or raise `InputError`."""
        times = require_finite_array(x, "x")
        if times.ndim != 1:
            raise InputError(f"x must have shape (m,), not {times.shape}")
        sample_count = len(times)
        values = parse_response_values(y, sample_count)
        standard_deviations = _parse_standard_deviations(errors, sample_count)
        if absolute_errors and errors is None:
            raise InputError("absolute_errors needs errors, but errors is None")
        if subjects is not None:
            _require_label_shape(subjects, "subjects", sample_count)
            if offsets is not None or absolute_errors or independent_errors:
                raise InputError(
                    "the errors of a population-mean rhythm come from the variation between "
                    "subjects, so subjects cannot be combined with offsets, absolute errors or "
                    "independent errors"
                )

        # Subtracting a sample avoids cancellation, and makes a constant series exactly zero.
        shifted_values = values - values[0]
        _require_safe_magnitude(shifted_values, standard_deviations)
        variances = np.full(sample_count, standard_deviations**2)
        linear_trend = LinearTrend.from_times(times, variances.min() / variances)
        group_labels, group_indices = _encode_group_labels(offsets, sample_count)
        nuisance_terms: list[Covariate] = [linear_trend] if trend else []
        nuisance_terms += [GroupOffset(index) for index in range(1, len(group_labels))]
        if group_indices is None:
            points = times[:, None]
        else:
            points = np.column_stack([times, group_indices])

        return cls(
            times=times,
            points=points,
            value_offset=values[0],
            shifted_values=shifted_values,
            noise=PerSampleNoise(variances),
            linear_trend=linear_trend,
            nuisance_terms=nuisance_terms,
            group_labels=group_labels,
            subject_labels=None if subjects is None else np.asarray(subjects),
            is_scale_estimated=not absolute_errors,
            is_noise_independent=independent_errors,
            is_weighted=errors is not None,
            max_order=max_order,
            rounding_step=rounding,
            time_unit=unit,
        )

    def build_space(self, periods: ArrayLike, order: int) -> Space:
        """Return the space of a mean, `order` harmonics of each period, and the nuisance terms."""
        return append_covariates(build_harmonic_space(periods, order), self.nuisance_terms)

    def select_order_by_bic(self, periods: ArrayLike) -> int:
        """Return the order up to `max_order` with the lowest BIC, assuming independent noise.

        Only identifiable orders are compared, from 0 on. Raises `InputError` for several series.
        """
        if self.shifted_values.ndim > 1:
            raise InputError(
                'the order "auto" takes one series at a time, but y has shape '
                f"{self.shifted_values.shape}"
            )
        max_order = min(require_integer(self.max_order, "max_order", 1), len(self.times) + 1)
        selection = select_order(
            self.build_space(periods, max_order),
            self.points,
            self.shifted_values,
            self.noise.variances if self.is_weighted else None,
            rescale=self.is_scale_estimated,
            rounding=self.rounding_step,
            unit=self.time_unit,
        )
        return selection.order

    def fit_model(self, space: Space) -> Model:
        """Return the weighted least squares fit of `shifted_values` in `space`."""
        return fit_least_squares(
            space, self.points, self.shifted_values, self.noise, self.is_scale_estimated
        )

    def fit_identifiable_model(self, space: Space) -> Model:
        """Return the result of `fit_model`, or raise `InputError` if any terms are aliased."""
        sample_count = len(self.times)
        if space.dimension > max(sample_count, _MAX_DIAGNOSED_DIMENSION):
            raise InputError(
                f"{sample_count} samples are too few for {space.dimension} parameters; "
                "lower the order"
            )
        model = self.fit_model(space)
        # Aliasing is a property of the times alone, so it is tested with equal weights.
        unweighted_model = model
        if self.is_weighted:
            unit_noise = PerSampleNoise(np.ones(sample_count))
            unweighted_model = fit_least_squares(
                space, self.points, np.zeros(sample_count), unit_noise, True
            )
        require_identifiable_terms(
            unweighted_model, self.points, self.rounding_step, self.time_unit
        )
        return model

    def build_whitened_design_matrix(self, space: Space) -> Array:
        """Return the (m, μ) design matrix, with each row divided by its standard deviation."""
        sample_count = len(self.times)
        require_memory(
            _DESIGN_MATRIX_COPY_COUNT * sample_count * space.dimension,
            f"a record of {sample_count:,} samples",
        )
        design_matrix = np.empty((sample_count, space.dimension))
        for chunk in iter_chunk_slices(sample_count, space.dimension):
            np.divide(
                space.rows(self.points[chunk]),
                self.noise.innovation_standard_deviations[chunk, None],
                out=design_matrix[chunk],
            )
        return design_matrix

    def select_samples(self, indices: Array) -> RhythmDataset:
        """Return the samples at `indices`, with the same `value_offset` and `nuisance_terms`."""
        labels = self.subject_labels
        return replace(
            self,
            times=self.times[indices],
            points=self.points[indices],
            shifted_values=self.shifted_values[indices],
            noise=self.noise.select_samples(indices),
            subject_labels=None if labels is None else labels[indices],
        )

    @cached_property
    def noise_analysis(self) -> NoiseAnalysis:
        """The noise analysis for these times and groups, which all fits to the dataset reuse."""
        group_indices = self.points[:, 1].astype(int) if self.points.shape[1] > 1 else None
        return NoiseAnalysis(self.times, group_indices, is_scale_known=not self.is_scale_estimated)

    @property
    def whitened_values(self) -> Array:
        """The `shifted_values`, with each sample divided by its standard deviation."""
        return np.asarray((self.shifted_values.T / self.noise.innovation_standard_deviations).T)


def _parse_standard_deviations(errors: ArrayLike | None, sample_count: int) -> Array:
    """Return `errors` as a positive array of shape () or (m,), or raise `InputError`.

    None gives 1.
    """
    standard_deviations = require_finite_array(1 if errors is None else errors, "errors")
    requirement = "errors must be one deviation, or one for each time, and positive"
    if standard_deviations.shape not in {(), (sample_count,)}:
        raise InputError(
            f"{requirement}; its shape is {standard_deviations.shape} for {sample_count} times"
        )
    if standard_deviations.min() <= 0:
        raise InputError(f"{requirement}; its minimum is {standard_deviations.min():g}")
    return standard_deviations


def _require_label_shape(labels: ArrayLike, parameter_name: str, sample_count: int) -> None:
    """Raise `InputError` unless `labels` has shape (`sample_count`,)."""
    if np.shape(labels) != (sample_count,):
        raise InputError(
            f"{parameter_name} must hold the label of each of the {sample_count} samples, "
            f"but has shape {np.shape(labels)}"
        )


def _require_safe_magnitude(shifted_values: Array, standard_deviations: Array) -> None:
    """Raise `InputError` if the whitened squares of a series could overflow or underflow."""
    magnitudes = np.ravel(np.abs(shifted_values).max(0) / standard_deviations.min())
    is_too_small = (magnitudes < 1 / _MAX_MAGNITUDE) & (magnitudes > 0)
    is_out_of_range = (magnitudes > _MAX_MAGNITUDE) | is_too_small
    if is_out_of_range.any():
        raise InputError(
            f"y / errors varies by {magnitudes[is_out_of_range][0]:.3g}, so the values are too "
            "large or too small to square; change their unit"
        )


def _encode_group_labels(
    offsets: ArrayLike | None, sample_count: int
) -> tuple[list[object], Array | None]:
    """Return the distinct labels in order of first occurrence, and each sample's group index.

    The indices are None if there are fewer than two groups. Labels are compared as strings. Raises
    `InputError` for more than `_MAX_GROUP_COUNT` groups.
    """
    if offsets is None:
        return [], None
    labels = np.asarray(offsets)
    _require_label_shape(labels, "offsets", sample_count)
    _, first_occurrences, sorted_label_indices = np.unique(
        labels.astype(str), return_index=True, return_inverse=True
    )
    group_count = len(first_occurrences)
    if group_count > _MAX_GROUP_COUNT:
        raise InputError(f"there are {group_count:,} offsets; the limit is {_MAX_GROUP_COUNT}")
    distinct_labels = labels[np.sort(first_occurrences)].tolist()
    if group_count < 2:
        return distinct_labels, None
    occurrence_ranks = np.argsort(np.argsort(first_occurrences))
    return distinct_labels, occurrence_ranks[sorted_label_indices]
