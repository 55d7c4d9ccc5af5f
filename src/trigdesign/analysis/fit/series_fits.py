"""Harmonic (cosinor) regression of each time series in a file.

Series that have the same times, weights and group labels form a batch and are fitted in one call.
With a period range or `--order auto`, the model depends on the series, so each is fitted alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign._utils.errors import InputError
from trigdesign.analysis.fit.dataset import ColumnOptions, SeriesBatch, TimeSeriesDataset
from trigdesign.analysis.fit.long_format import read_long_format
from trigdesign.analysis.fit.wide_format import read_wide_format
from trigdesign.io.tables.parser_options import ParserOptions
from trigdesign.io.time.parsing import TimeParser
from trigdesign.io.time.units import PeriodUnits
from trigdesign.rhythms.dataset import RhythmFitKeywords
from trigdesign.rhythms.harmonic_regression import Rhythm, fit_rhythm
from trigdesign.rhythms.period_search import PeriodSearchResult, find_period

# Minimum number of intervals in a prediction grid: steps of 6 minutes in a 24-hour cycle.
_MIN_GRID_INTERVALS = 240
# A grid over one cycle is refined once per this many parameters, to resolve the highest harmonic.
_PARAMETERS_PER_GRID_REFINEMENT = 60
# A grid over the observed time range has this many points per cycle of the highest harmonic.
_GRID_POINTS_PER_CYCLE = 12
# Limits the size of the predictions file when the data span many cycles.
_MAX_GRID_POINTS = 100_000


@dataclass(frozen=True)
class FitOptions:
    """Options of the `fit` command that define the regression model and the noise model.

    Attributes
    ----------
    order : int or "auto"
        Number of harmonics of each period.
    max_order : int
        Highest order that `order="auto"` considers.
    trend : bool
        Whether the model includes a linear trend.
    epoch : str or None
        Unparsed time of phase zero.
    absolute_errors : bool
        Whether standard errors use the `--error` column without rescaling by the residuals.
    independent_errors : bool
        Whether inference assumes uncorrelated noise.
    """

    order: int | str = 1
    max_order: int = 10
    trend: bool = False
    epoch: str | None = None
    absolute_errors: bool = False
    independent_errors: bool = False


class SeriesFits:
    """The fitted models of all series in a file.

    A series that cannot be fitted is recorded in `failure_messages` and does not affect the
    others. The constructor raises `InputError` if every series fails.

    Parameters
    ----------
    path : Path
        Text table or spreadsheet, in long or wide format.
    units : PeriodUnits
        The periods and the unit of time.
    parser_options : ParserOptions
        How cells are parsed.
    column_options : ColumnOptions
        Which columns hold the times, values and labels.
    fit_options : FitOptions
        The model to fit.

    Attributes
    ----------
    dataset : TimeSeriesDataset
        The parsed file.
    fitted_batches : list of (SeriesBatch, Rhythm)
        Each batch of series with its model.
    failure_messages : dict of int to str
        Error message by index, for each series that could not be fitted.
    """

    def __init__(
        self,
        path: Path,
        units: PeriodUnits,
        parser_options: ParserOptions,
        column_options: ColumnOptions,
        fit_options: FitOptions,
    ) -> None:
        if fit_options.absolute_errors and not column_options.error:
            raise InputError("--absolute-errors needs --error COLUMN")
        is_aperiodic = units.is_period_range or fit_options.trend
        time_parser = TimeParser(units, parser_options, is_aperiodic)
        read_file = read_wide_format if parser_options.wide else read_long_format
        parsed_file = read_file(path, time_parser, column_options)

        self.dataset = TimeSeriesDataset(parsed_file, time_parser, fit_options.epoch)
        self.fit_options = fit_options
        self.has_subjects = column_options.subject is not None
        self.units = self.dataset.axis.units
        self.failure_messages: dict[int, str] = {}
        self.fitted_batches: list[tuple[SeriesBatch, Rhythm]] = []
        for batch in self._iterate_batches():
            try:
                self.fitted_batches.append((batch, self._fit_batch(batch)))
            except InputError as error:
                self.failure_messages |= dict.fromkeys(batch.series_indices, str(error))
        if not self.fitted_batches:
            raise InputError(self.failure_messages[0])

    def get_series_fit(self, series_index: int) -> tuple[SeriesBatch, Rhythm]:
        """Return the samples and the model of one series, which must have been fitted."""
        batch, model, column_index = self._fit_by_series_index[series_index]
        if len(batch.series_indices) > 1:
            model = model.series(column_index)
        return _extract_series(batch, column_index), model

    def build_prediction_grid(self, series_index: int) -> Array:
        """Return the default prediction times of one series, relative to the epoch.

        The grid covers one cycle if the model has one known period and no trend. Otherwise it
        covers the observed time range.
        """
        batch, model = self.get_series_fit(series_index)
        periods = [model.period] if isinstance(model, PeriodSearchResult) else self.units.periods
        if len(periods) == 1 and not (self.fit_options.trend or self.units.is_period_range):
            refinement = 1 + model.space.dimension // _PARAMETERS_PER_GRID_REFINEMENT
            return np.linspace(0, periods[0], _MIN_GRID_INTERVALS * refinement + 1)
        x = self.dataset.x[batch.time_indices]
        cycle_count = np.ptp(x) * model.space.degrees.max() / min(periods)
        point_count = np.clip(
            _GRID_POINTS_PER_CYCLE * cycle_count, _MIN_GRID_INTERVALS + 1, _MAX_GRID_POINTS
        )
        return np.linspace(x.min(), x.max(), int(point_count))

    @cached_property
    def _fit_by_series_index(self) -> dict[int, tuple[SeriesBatch, Rhythm, int]]:
        """The batch, its model and the column of `batch.y`, for each fitted series."""
        return {
            series_index: (batch, model, column_index)
            for batch, model in self.fitted_batches
            for column_index, series_index in enumerate(batch.series_indices)
        }

    def _iterate_batches(self) -> Iterator[SeriesBatch]:
        """Yield the batches, split into single series if the period or order is estimated."""
        is_model_fixed = not self.units.is_period_range and self.fit_options.order != "auto"
        for batch in self.dataset.batches:
            if is_model_fixed:
                yield batch
            else:
                for column_index in range(len(batch.series_indices)):
                    yield _extract_series(batch, column_index)

    def _fit_batch(self, batch: SeriesBatch) -> Rhythm:
        """Return the model of `batch`, with a period search if the period is a range.

        Raise `InputError` if the batch has no samples or cannot be fitted.
        """
        if not len(batch.time_indices):
            raise InputError("the series has no values")
        options = self.fit_options
        keywords = RhythmFitKeywords(
            trend=options.trend,
            offsets=None if self.has_subjects else batch.group_labels,
            subjects=batch.group_labels if self.has_subjects else None,
            absolute_errors=options.absolute_errors,
            independent_errors=options.independent_errors,
            max_order=options.max_order,
            rounding=self.dataset.rounding_step,
            unit=self.units.unit or "",
        )
        x = self.dataset.x[batch.time_indices]
        y = batch.y if len(batch.series_indices) > 1 else batch.y[:, 0]
        fit_model = find_period if self.units.is_period_range else fit_rhythm
        return fit_model(
            x, y, self.units.periods, options.order, batch.standard_deviations, **keywords
        )


def _extract_series(batch: SeriesBatch, column_index: int) -> SeriesBatch:
    """Return a batch that contains only the series in one column of `batch.y`."""
    return batch._replace(
        series_indices=[batch.series_indices[column_index]], y=batch.y[:, [column_index]]
    )
