"""Running a study, or one trial, in the calling process. Nothing is written to files."""

import json
import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
lazy from matplotlib.figure import Figure

from trigdesign._utils.errors import InputError, build_unknown_name_error, require_integer
from trigdesign._utils.table_formats import IS_FULL_SIZE_KEY, TableRecord
from trigdesign._utils.validation import translate_validation_errors
from trigdesign.study.config.figure_options import FigureOptions
from trigdesign.study.config.figure_selection import select_figures
from trigdesign.study.config.resolution import ResolvedStudy, resolve_study
from trigdesign.study.config.schema import StudySection, parse_config
from trigdesign.study.config.stage_settings import (
    build_aggregation_settings,
    build_trial_directory_name,
    build_trial_settings,
)
from trigdesign.study.jobs.seed_runner import run_seeds
from trigdesign.study.jobs.specification import read_request
from trigdesign.study.plugins.function_objects import FunctionObjectLoader
from trigdesign.study.plugins.loader import UserCodeLoader, list_user_frames
from trigdesign.study.plugins.rng_seeding import preserve_generator_states
from trigdesign.study.results.aggregation import aggregate_trials
from trigdesign.study.results.scenario_results import split_by_scenario
from trigdesign.study.simulation.trial_runner import TrialRunner
from trigdesign.study.tables.comparison import iter_comparison_rows, list_comparison_columns
from trigdesign.study.tables.pivot import PivotTable
from trigdesign.study.tables.summary import iter_summary_rows
lazy from trigdesign.study.figures.dispatch import plot_study_figure
lazy from trigdesign.study.figures.layout import draw_screen_figure

# The name of the study in error messages.
_STUDY_NAME = "study"


class StudyResult:
    """The results of `run_study`. Tables and figures are computed when they are first used.

    Attributes
    ----------
    curves : xarray.Dataset
        The contents of curves.nc.
    figure_names : list of str
        The figures that `plot_figure` can draw for this study.

    Examples
    --------
    >>> result = td.run_study({"orders": [1], "size": 6, "schemes": {"passive": None}})
    >>> result.curves["variance"].shape
    (1, 1, 10, 6)
    """

    def __init__(self, curves: xr.Dataset, figures: dict[str, FigureOptions]) -> None:
        self.curves = curves
        self.figure_names = list(figures)
        self._options_by_figure = figures
        self._scenario_results = split_by_scenario(curves)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The contents of summary.csv."""
        rows = [row for result in self._scenario_results for row in iter_summary_rows(result)]
        return _build_table(rows, [key for key in rows[0] if key != IS_FULL_SIZE_KEY])

    @cached_property
    def comparison(self) -> pd.DataFrame:
        """The contents of comparison.csv."""
        rows = [row for result in self._scenario_results for row in iter_comparison_rows(result)]
        return _build_table(rows, list_comparison_columns(self._scenario_results[0]))

    @cached_property
    def pivot(self) -> pd.DataFrame:
        """The contents of pivot.csv."""
        table = PivotTable(self._scenario_results)
        return pd.DataFrame(table.rows, columns=table.header)

    def plot_figure(self, name: str, **options: Any) -> Figure:
        """Draw one of the study's figures.

        Parameters
        ----------
        name : str
            One of `figure_names`, such as "variance".
        **options
            The keys of an entry of the study's `figures`, such as `ylim`. They override that entry.

        Returns
        -------
        matplotlib.figure.Figure
            The figure that the workflow saves as figures/`name`.png.
        """
        if name not in self.figure_names:
            raise build_unknown_name_error("figure", name, self.figure_names)
        with translate_validation_errors(""):
            overrides = FigureOptions(**options)
        schemes = self._scenario_results[0].scheme_metadata
        overrides.check_applicability(name, {label: schemes[label].family for label in schemes})
        merged_options = self._options_by_figure[name].merge_overrides(overrides)
        return draw_screen_figure(plot_study_figure(name, self._scenario_results, merged_options))


def run_study(study: Mapping[str, Any]) -> StudyResult:
    """Run one study in this process, with the same values as the workflow gives.

    An exception in a user's function propagates with its traceback. The random generators that
    the trials seed are restored afterwards.

    Parameters
    ----------
    study : dict
        The keys of one study of a config. A function may stand wherever `module:function` may.

    Returns
    -------
    StudyResult
        The `curves`, the tables `summary`, `pivot` and `comparison`, and `plot_figure`.

    Examples
    --------
    >>> def uniform(space, size, rng, region):
    ...     return region.random(rng, size)
    >>> schemes = {"mine": {"method": uniform}, "optimal": {"method": "replicated"}}
    >>> result = td.run_study({"orders": [2], "size": 15, "seeds": 5, "schemes": schemes})
    >>> result.summary.query("m == 15")["scheme"].tolist()
    ['mine', 'optimal']
    """
    if not isinstance(study, Mapping):
        raise InputError(f"study must be a dictionary of a study's keys, not {study!r}")
    if "studies" in study:
        raise InputError("study must be one study of a config, such as config['studies']['paper']")
    with FunctionObjectLoader([Path()]) as user_code:
        config = parse_config({"studies": {_STUDY_NAME: user_code.convert_study(study)}})
        with preserve_generator_states(user_code.loaded_modules):
            section = config.studies[_STUDY_NAME]
            resolved = _resolve_study(section, user_code)
            figures = select_figures(_STUDY_NAME, resolved, section.figures)
            return StudyResult(_compute_curves(resolved, user_code), figures)


def rerun_trial(settings_file: str | os.PathLike[str], seed: int) -> xr.Dataset:
    """Run one trial of the workflow in this process, where a debugger can inspect its failure.

    The workflow prints this call when a trial fails. Run it in the study's working directory.

    Parameters
    ----------
    settings_file : str or path-like
        The settings of the trial's job, in .snakemake/trigdesign/settings.
    seed : int
        The seed of the trial.

    Returns
    -------
    xarray.Dataset
        The contents of a trial file with that one seed.

    Examples
    --------
    >>> td.rerun_trial(".snakemake/trigdesign/settings/FILE.json", seed=3)  # doctest: +SKIP
    """
    if not Path(settings_file).is_file():
        raise InputError(
            f"there is no settings_file {settings_file} in {Path.cwd()}; "
            "change to the study's working directory, or run the workflow again"
        )
    request = read_request(Path(settings_file))
    settings = request["settings"] | {"records_failures": False}
    with UserCodeLoader(request["code_directories"]) as user_code, preserve_generator_states([]):
        return _run_trials(settings, [require_integer(seed, "seed")], user_code)


def _resolve_study(section: StudySection, user_code: UserCodeLoader) -> ResolvedStudy:
    """Validate the study. An exception of the user's code is not turned into an InputError."""
    try:
        return resolve_study(_STUDY_NAME, section, user_code)
    except InputError as error:
        cause: BaseException = error
        while isinstance(cause, InputError) and cause.__cause__:
            cause = cause.__cause__
        if isinstance(cause, InputError) or not list_user_frames(cause):
            raise error from None
        raise cause from cause.__cause__


def _compute_curves(study: ResolvedStudy, user_code: UserCodeLoader) -> xr.Dataset:
    """Run every trial of `study`, and return the dataset that curves.nc would hold."""
    settings_by_name = {
        build_trial_directory_name(scenario, variant.scheme): build_trial_settings(
            scenario, variant.scheme
        )
        for scenario, _ in study.scenarios
        for variant in study.scheme_variants.values()
    }

    def run_scheme_trials(scheme: dict[str, Any], directory_name: str) -> list[xr.Dataset]:
        seeds = sorted(study.seeds) if scheme["seeded"] else [0]
        return [_run_trials(_copy_as_json(settings_by_name[directory_name]), seeds, user_code)]

    settings = _copy_as_json(build_aggregation_settings(study))
    return aggregate_trials(settings, study.seeds, user_code, run_scheme_trials).curves


def _run_trials(
    settings: dict[str, Any], seeds: list[int], user_code: UserCodeLoader
) -> xr.Dataset:
    """Return the contents of a trial file for `seeds`. An unrecorded exception propagates."""
    trial = TrialRunner(settings, user_code)
    return trial.build_dataset(*run_seeds(trial, seeds, should_raise=True))


def _copy_as_json(settings: dict[str, Any]) -> Any:
    """Return the settings as a job of the workflow would read them."""
    return json.loads(json.dumps(settings))


def _build_table(rows: list[TableRecord], columns: list[str]) -> pd.DataFrame:
    """Return the rows with NaN for a missing cell, as pandas reads an empty one."""
    cells = [
        [np.nan if row.get(column) is None else row[column] for column in columns] for row in rows
    ]
    return pd.DataFrame(cells, columns=columns)
