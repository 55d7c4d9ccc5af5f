"""The trials that raised an exception in a study with `on_error: record`.

Such a trial has no scores. In curves.nc it receives the worst possible ones, so that no statistic
or test, of this package or of a user, leaves it out.
"""

import numpy as np
import xarray as xr

from trigdesign._utils.errors import InputError
from trigdesign.study.config.sweeps import format_label_suffix
from trigdesign.study.simulation.quantities import is_higher_better


def assign_worst_scores(curves: xr.Dataset, score_names: list[str], sizes: xr.DataArray) -> None:
    """Set those of `score_names` that `curves` has to infinity in each failed trial, in place.

    A score is set wherever another seed has one. If every seed failed, it is set up to the
    scenario's entry of `sizes`.
    """
    is_failed = curves["failed"].astype(bool)
    for name in filter(curves.__contains__, score_names):
        scores = curves[name]
        is_in_range = curves["m"] <= sizes if "m" in scores.dims else True
        is_scored = scores.notnull().any("seed") | (is_failed.all("seed") & is_in_range)
        is_assigned = (is_failed & is_scored).transpose(*scores.dims)
        scores.values[is_assigned.values] = -np.inf if is_higher_better(name) else np.inf


def report_failures(curves: xr.Dataset) -> None:
    """Print the number of failed trials of each scheme that has any, and the first one's cause.

    Raises InputError if every trial of the study failed.
    """
    lines = []
    for label in curves["scheme"].values:
        messages = curves["failure_message"].sel(scheme=label)
        failed_indices = np.argwhere(curves["failed"].sel(scheme=label).values)
        if len(failed_indices):
            first = messages[tuple(failed_indices[0])]
            trial = format_label_suffix({str(dim): first[dim].item() for dim in messages.dims})
            lines.append(
                f"{label}: {len(failed_indices)} of {messages.size} trial(s) failed, "
                f"and are ranked worst. At {trial.removeprefix(', ')}: {first.item()}"
            )
    if curves["failed"].all():
        raise InputError(f"every trial failed, so there is nothing to compare. {lines[0]}")
    print(*lines, sep="\n")
