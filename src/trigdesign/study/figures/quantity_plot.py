"""How one quantity is summarized over the seeds in a panel, and the y axis that shows it."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import Array
from trigdesign._utils.theme import escape_plot_text
from trigdesign.study.config.figure_options import FigureOptions
from trigdesign.study.figures.axes import compute_leader_limit, scale_y_axis
from trigdesign.study.results.display_names import format_heading
from trigdesign.study.results.scenario_results import ScenarioResult
from trigdesign.study.simulation.quantities import is_higher_better


class QuantityPlot(NamedTuple):
    """The quantity `name` and its `statistic`, "mean" or "median": a column of a tidy table."""

    name: str
    statistic: str
    shows_intervals: bool

    @classmethod
    def from_options(
        cls, result: ScenarioResult, name: str, options: FigureOptions
    ) -> QuantityPlot:
        """Return the plot of `name` with the statistic of `options`, or else the study's own."""
        return cls(name, options.statistic or result.select_statistic(name), options.intervals)

    @property
    def interval_columns(self) -> tuple[str, str]:
        """The columns of the statistic's 95% confidence limits."""
        return f"{self.statistic}_low", f"{self.statistic}_high"

    def compute_lower_bound(self, result: ScenarioResult) -> Array:
        """Return the lower bound at each m, with NaN where there is no positive one."""
        bound = result.compute_lower_bound(self.name, statistic=self.statistic)
        # Under noise it bounds the expected error, and the median error may be lower.
        is_noisy_error = self.name == "error" and result.scenario.noise["variance"]
        is_median_error = is_noisy_error and self.statistic == "median"
        return np.where((bound > 0) & (not is_median_error), bound, np.nan)

    def configure_y_axis(
        self, axes: Axes, table: pd.DataFrame, x_column: str, *arrays: ArrayLike
    ) -> None:
        """Label the y axis, and scale it to the values of `arrays` near the leaders of `table`."""
        upper_limit = np.inf
        if not is_higher_better(self.name):
            upper_limit = compute_leader_limit(table, x_column, self.statistic)
        scale_y_axis(axes, *arrays, upper_limit=upper_limit)
        has_interval = self.shows_intervals and np.isfinite(table[self.interval_columns[1]]).any()
        summary = f"{self.statistic}, 95% interval" if has_interval else self.statistic
        axes.set_ylabel(f"{escape_plot_text(format_heading(self.name))}\n({summary})")
