"""The workflow stage that merges a study's trial files into curves.nc and cost.csv.

The arrays of curves.nc are allocated once and filled from one trial file at a time, so the peak
memory is close to the size of the output. A scenario is one order combined with one value of each
varied key; scenario indices enumerate that grid in row-major order, with the order as first axis.
The variables are listed in docs/results.md, "curves.nc".

J is the integrated variance of the fit, m the number of samples and μ the number of parameters. The
bound is a lower bound on J over all designs of m samples.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from trigdesign._utils.arrays import Array
from trigdesign._utils.errors import InputError
from trigdesign._utils.netcdf import add_version_attributes, read_dataset, write_dataset
from trigdesign._utils.table_formats import write_table
from trigdesign.designs.bounds.lower_bound import compute_bound_constant
from trigdesign.spaces.integration.quasi_monte_carlo import DEFAULT_MAX_POINT_COUNT
from trigdesign.study.config import sweeps
from trigdesign.study.jobs import seed_blocks
from trigdesign.study.jobs.context import JobContext
from trigdesign.study.plugins.loader import UserCodeLoader
from trigdesign.study.results.failed_trials import assign_worst_scores, report_failures
from trigdesign.study.results.plot_metadata import build_plot_metadata
from trigdesign.study.simulation.quantities import (
    get_long_name,
    get_metric_name,
    get_option_column_name,
)
from trigdesign.study.simulation.scenario import Scenario, SimulationProblem

# Attributes of a trial file that are averaged into cost.csv.
_TIMING_ATTRIBUTES = ("seconds_per_design", "seconds_per_curve", "seconds_per_learner_fit")
# Scheme settings that are stored in curves.nc and read back as `SchemeMetadata`.
_SCHEME_METADATA_KEYS = ("family", "swept", "learner", "observes", "random", "seeded")
# The variables of a trial that rank it, apart from the study's metrics.
_BUILTIN_SCORE_NAMES = ("variance", "bias", "error", "fit_variance", "truncated")
# The format version of a file without varied keys.
_BASE_FORMAT_VERSION = 1
# The format version that introduced a dimension for each varied key.
_SWEEP_FORMAT_VERSION = 2
# The format version that introduced the fields of a scenario below. Earlier releases reject an
# unknown field, so each is stored only if it differs from this default.
_OPTIONAL_FIELD_FORMAT_VERSION = 3
_OPTIONAL_FIELD_DEFAULTS = {
    "checkpoints": [],
    "integration_points": DEFAULT_MAX_POINT_COUNT,
    "target_options": {},
    "target_requests_rng": False,
}


#: From a scheme's settings and the name of its trial directory, the datasets that hold its seeds.
TrialLoader = Callable[[dict[str, Any], str], Iterable[xr.Dataset]]


class AggregatedStudy(NamedTuple):
    """The contents of curves.nc and cost.csv."""

    curves: xr.Dataset
    cost_header: list[str]
    cost_rows: list[list[Any]]


def run_stage(output: Path, settings: dict[str, Any], job: JobContext) -> None:
    """Write curves.nc to `output`, and cost.csv beside it, from the directory ``trials``."""
    seeds = seed_blocks.parse_block_name(settings["seeds"])

    def read_trials(scheme: dict[str, Any], directory_name: str) -> Iterator[xr.Dataset]:
        directory = output.parent / "trials" / directory_name
        paths = [directory / f"{seed_blocks.UNSEEDED_BLOCK_NAME}.nc"]
        if scheme["seeded"]:
            paths = seed_blocks.find_block_files(directory, seeds)
        return (read_dataset(job.register_input(path)) for path in paths)

    study = aggregate_trials(settings, seeds, job.user_code, read_trials)
    write_dataset(output, study.curves, study.curves.attrs["format_version"])
    has_learner = "error" in study.curves
    omitted_from_latex = [] if has_learner else ["seconds_per_learner_fit"]
    write_table(
        output.with_name("cost.csv"), study.cost_header, study.cost_rows, omitted_from_latex
    )


def aggregate_trials(
    settings: dict[str, Any], seeds: list[int], user_code: UserCodeLoader, load_trials: TrialLoader
) -> AggregatedStudy:
    """Merge the trials of one study, whose `settings` are from `build_aggregation_settings`.

    Raises InputError if no dataset from `load_trials` contains one of the seeds.
    """
    schemes = settings["schemes"]
    sweep_grid = dict(settings["vary"])
    problems = [
        SimulationProblem(Scenario(**fields), user_code) for fields in settings["scenarios"]
    ]
    builder = _CurvesBuilder(problems, schemes, sweep_grid, np.array(seeds))

    cost_rows = []
    for scheme_index, scheme in enumerate(schemes):
        for scenario_index, directory_name in enumerate(scheme["trials"]):
            trials = load_trials(scheme, directory_name)
            *timings, fit_seconds = builder.merge_trials(scheme_index, scenario_index, trials)
            order, *varied_values = builder.get_scenario_coordinates(scenario_index)
            cost_rows.append([scheme["label"], order, *timings, *varied_values, fit_seconds])

    _print_pool_warnings(problems)
    format_version = _select_format_version([problem.scenario for problem in problems], sweep_grid)
    curves = add_version_attributes(builder.finalize_dataset(settings["baseline"]), format_version)
    *timing_columns, fit_column = _TIMING_ATTRIBUTES
    cost_header = ["scheme", "order", *timing_columns, *sweep_grid, fit_column]
    return AggregatedStudy(curves, cost_header, cost_rows)


def _print_pool_warnings(problems: list[SimulationProblem]) -> None:
    """Print the counts of dropped rows, recoded test rows and undetermined terms, if nonzero."""
    pools = [problem.pool_data for problem in problems if problem.pool_data]
    if row_count := max((pool.dropped_row_count for pool in pools), default=0):
        print(f"{row_count} row(s) of the pool lack a value that is used, and are left out")
    if row_count := max((pool.recoded_row_count for pool in pools), default=0):
        print(
            f"{row_count} row(s) of pool.test_file have a category that pool.file lacks, "
            "and are predicted as the first category in alphabetical order"
        )
    if term_count := max(problem.count_test_only_terms() for problem in problems):
        print(
            f"the rows of pool.file do not determine {term_count} term(s) that pool.test_file "
            "needs, so the error depends on the basis; lower the order, or remove from pool.x "
            "any input that is constant in pool.file"
        )


def _serialize_scenario(scenario: Scenario) -> dict[str, Any]:
    """Return the fields of `scenario` that curves.nc stores."""
    return {
        name: value
        for name, value in vars(scenario).items()
        if (name, value) not in _OPTIONAL_FIELD_DEFAULTS.items()
    }


def _select_format_version(scenarios: list[Scenario], sweep_grid: sweeps.SweepGrid) -> int:
    """Return the oldest format version that holds the curves.nc of these scenarios."""
    if any(
        fields.keys() & _OPTIONAL_FIELD_DEFAULTS for fields in map(_serialize_scenario, scenarios)
    ):
        return _OPTIONAL_FIELD_FORMAT_VERSION
    return _SWEEP_FORMAT_VERSION if sweep_grid else _BASE_FORMAT_VERSION


class _CurvesBuilder:
    """Accumulator of the curves.nc dataset, given one simulation problem per scenario."""

    def __init__(
        self,
        problems: list[SimulationProblem],
        schemes: list[dict[str, Any]],
        sweep_grid: sweeps.SweepGrid,
        seeds: Array,
    ) -> None:
        self._problems = problems
        self._schemes = schemes
        self._sweep_grid = sweep_grid
        self._scenario_dims = ("order", *sweep_grid)

        scenarios_per_order = sweeps.count_combinations(sweep_grid)
        orders: list[Any] = [problem.scenario.order for problem in problems[::scenarios_per_order]]
        if any(isinstance(order, list) for order in orders):
            orders = ["x".join(map(str, np.atleast_1d(order))) for order in orders]
        curves = xr.Dataset(
            coords={
                "scheme": np.array([scheme["label"] for scheme in schemes], object),
                "order": orders,
                **{key: sweeps.build_coordinate(values) for key, values in sweep_grid.items()},
                "seed": seeds,
                "m": np.arange(1, max(problem.scenario.size for problem in problems) + 1),
                "axis": np.arange(max(problem.space.input_count for problem in problems)),
            }
        )
        if cutoffs := problems[0].scenario.truncate:
            curves.coords["cutoff"] = np.array(cutoffs, float)
        curves["method"] = "scheme", np.array([scheme["method"] for scheme in schemes], object)
        curves["nested"] = "scheme", np.ones(len(schemes), np.int8)
        self._curves = curves
        self._scenario_shape = tuple(curves.sizes[dim] for dim in self._scenario_dims)

    def get_scenario_coordinates(self, scenario_index: int) -> list[Any]:
        """Return a scenario's order, followed by its value of each varied key."""
        grid_index = np.unravel_index(scenario_index, self._scenario_shape)
        return [
            self._curves[dim].values[index]
            for dim, index in zip(self._scenario_dims, grid_index, strict=True)
        ]

    def merge_trials(
        self, scheme_index: int, scenario_index: int, trials: Iterable[xr.Dataset]
    ) -> Array:
        """Copy all seeds of one scheme and scenario, and return the files' mean timings.

        The timings are in the order of `_TIMING_ATTRIBUTES`, with NaN for a step that never ran.
        Raises InputError if a seed is missing.
        """
        seeds = self._curves["seed"].values
        scheme = self._schemes[scheme_index]
        is_seeded = scheme["seeded"]
        is_merged = np.zeros(len(seeds), bool)
        timings = []
        for trial in trials:
            self._curves["nested"].values[scheme_index] &= trial.attrs["nested"]
            for seed_dim in sorted({"seed", "failed_seed"} & set(trial.dims)):
                seed_indices, trial_rows = _match_seeds(seeds, trial[seed_dim].values, is_seeded)
                variables = _select_seed_variables(trial, seed_dim)
                self._insert_trial(
                    scheme_index, scenario_index, seed_indices, variables, trial_rows
                )
                is_merged[seed_indices] = True
            timings.append([trial.attrs[name] for name in _TIMING_ATTRIBUTES])
        if not is_merged.all():
            missing_seed = seeds[~is_merged][0]
            directory = f"trials/{scheme['trials'][scenario_index]}"
            raise InputError(f"{directory} lacks seed {missing_seed}; run again to compute it")
        return np.asarray(pd.DataFrame(timings).mean())

    def finalize_dataset(self, baseline_label: str) -> xr.Dataset:
        """Return the merged dataset, with its bounds, sizes, coordinates and attributes added."""
        scenarios = [problem.scenario for problem in self._problems]
        parameter_counts = np.reshape(
            [problem.space.dimension for problem in self._problems], self._scenario_shape
        )
        sample_counts = np.reshape([scenario.size for scenario in scenarios], self._scenario_shape)

        if "failed" in self._curves:
            report_failures(self._curves)
        self._mask_incomplete_sizes()
        if "failed" in self._curves:
            score_names = [*_BUILTIN_SCORE_NAMES, *map(get_metric_name, scenarios[0].metrics)]
            sizes = xr.DataArray(sample_counts, dims=self._scenario_dims)
            assign_worst_scores(self._curves, score_names, sizes)
        self._add_variance_bound(parameter_counts, sample_counts)
        self._add_scenario_variable("dimension", parameter_counts)
        self._add_scenario_variable("size", sample_counts)
        self._add_option_coordinates()
        for name, variable in self._curves.variables.items():
            variable.attrs["long_name"] = get_long_name(name)

        settings = {
            "orders": list(map(_serialize_scenario, scenarios)),
            "schemes": {
                scheme["label"]: {"method": scheme["method"], **scheme["options"]}
                for scheme in self._schemes
            },
        }
        # The points figure shows the last of the scenarios with the highest parameter count.
        plotted_index = parameter_counts.ravel().argsort(kind="stable")[-1]
        scoring = {
            "baseline": baseline_label,
            "backdrop": build_plot_metadata(self._problems[plotted_index]),
            "least_errors": self._compute_min_approximation_errors().tolist(),
            "schemes": {
                scheme["label"]: {key: scheme[key] for key in _SCHEME_METADATA_KEYS}
                for scheme in self._schemes
            },
        }
        return self._curves.assign_attrs(
            title="trigdesign learning curves",
            settings=json.dumps(settings, sort_keys=True),
            scoring=json.dumps(scoring),
        )

    def _compute_min_approximation_errors(self) -> Array:
        """Return each scenario's lowest `least_error` over the seeds, or 0 without a target."""
        if "least_error" not in self._curves:
            return np.zeros(len(self._problems))
        return np.asarray(self._curves["least_error"].min(["scheme", "seed"]).values.ravel())

    def _insert_trial(
        self,
        scheme_index: int,
        scenario_index: int,
        seed_indices: Array,
        variables: dict[str, xr.DataArray],
        trial_rows: Array,
    ) -> None:
        """Copy the rows `trial_rows` of each of a trial file's `variables` to `seed_indices`.

        It also updates `design`, which holds the first seed's points.
        """
        grid_index: Any = (scheme_index, *np.unravel_index(scenario_index, self._scenario_shape))
        for name, variable in variables.items():
            # The dataset's axes are as long as the largest scenario needs.
            extent = tuple(map(slice, variable.shape[1:]))
            values = variable.values if len(variable) == 1 else variable.values[trial_rows]
            destination = self._get_or_allocate_array(name, variable.dims, variable.dtype)
            destination[grid_index][(seed_indices, *extent)] = values
            if name == "x" and 0 in seed_indices:
                first_seed_points = variable.values[trial_rows[seed_indices.argmin()]]
                design = self._get_or_allocate_array("design", variable.dims[1:], variable.dtype)
                design[grid_index][extent] = first_seed_points

    def _get_or_allocate_array(
        self, name: str, trial_dims: tuple[Any, ...], dtype: np.dtype[Any]
    ) -> Array:
        """Return the writable array of variable `name`, created with missing values if absent."""
        if name not in self._curves:
            dims = ("scheme", *self._scenario_dims, *trial_dims)
            shape = [self._curves.sizes[dim] for dim in dims]
            self._curves[name] = dims, np.full(shape, _get_fill_value(dtype), dtype)
        return self._curves[name].values

    def _mask_incomplete_sizes(self) -> None:
        """Clear the scores of non-nested schemes at each m for which a finished trial has no J.

        One job may detect a user-defined method as nested while another does not. The prefixes
        that the first job scored are then not designs of that scheme.
        """
        curves = self._curves
        score_arrays = [
            variable.values
            for name, variable in curves.items()
            if variable.dims == curves["variance"].dims and name not in {"y", "weight"}
        ]
        for scheme_index in np.flatnonzero(curves["nested"].values == 0):
            variances = curves["variance"].values[scheme_index]
            is_missing = np.isnan(variances)
            if "failed" in curves:
                is_missing[curves["failed"].values[scheme_index] == 1] = False
            is_incomplete = is_missing.any(-2, keepdims=True)
            for scores in score_arrays:
                np.copyto(scores[scheme_index], _get_fill_value(scores.dtype), where=is_incomplete)

    def _add_variance_bound(self, parameter_counts: Array, sample_counts: Array) -> None:
        """Store the lower bound on J for m from μ to each scenario's size, and NaN elsewhere."""
        m = self._curves["m"].values
        constants = np.reshape(
            [_compute_scenario_bound_constant(problem) for problem in self._problems],
            (*self._scenario_shape, 1),
        )
        is_in_range = (m >= parameter_counts[..., None]) & (m <= sample_counts[..., None])
        bounds = np.where(is_in_range, constants / m, np.nan)
        self._curves["bound"] = (*self._scenario_dims, "m"), bounds

    def _add_scenario_variable(self, name: str, values: Array) -> None:
        """Store one value per scenario, without the varied dimensions that it is constant along."""
        variable = xr.Variable(self._scenario_dims, values)
        constant_dims = {
            key: 0 for key in self._sweep_grid if (variable == variable.isel({key: 0})).all()
        }
        # If `size` is a varied key, a coordinate has that name already.
        stored_name = "samples" if name in self._sweep_grid else name
        self._curves[stored_name] = variable.isel(constant_dims)

    def _add_option_coordinates(self) -> None:
        """Add a coordinate along `scheme` for each option that some scheme varies."""
        metrics = self._problems[0].scenario.metrics
        reserved_names = [*self._sweep_grid, *map(get_metric_name, metrics)]
        for key in dict.fromkeys(key for scheme in self._schemes for key in scheme["swept"]):
            if key == "method":
                continue
            values = [(scheme["options"] | scheme["swept"]).get(key) for scheme in self._schemes]
            coordinate = sweeps.build_coordinate(values, none_is_missing=True)
            self._curves.coords[get_option_column_name(key, reserved_names)] = "scheme", coordinate


def _match_seeds(seeds: Array, trial_seeds: Array, is_seeded: bool) -> tuple[Array, Array]:
    """Return the indices of the `seeds` that a trial file holds, and the row of each in the file.

    Unless the scheme `is_seeded`, the file's only trial applies to every seed.
    """
    if is_seeded or not len(trial_seeds):
        return np.intersect1d(seeds, trial_seeds, return_indices=True)[1:]
    return np.arange(len(seeds)), np.zeros(len(seeds), int)


def _select_seed_variables(trial: xr.Dataset, seed_dim: str) -> dict[str, xr.DataArray]:
    """Return the variables of curves.nc for a trial file's "seed" or "failed_seed" dimension."""
    if seed_dim == "seed":
        results = trial.drop_vars(["smaller", "failure_message"], errors="ignore")
        return {str(name): array for name, array in results.items()}
    messages = trial["failure_message"].values.astype(object)
    return {
        "failed": xr.DataArray(np.ones(len(messages), np.int8), dims="seed"),
        "failure_message": xr.DataArray(messages, dims="seed"),
    }


def _get_fill_value(dtype: np.dtype[Any]) -> float | str:
    """Return the marker of a missing entry: NaN for a float, "" for text, and otherwise 0."""
    return np.nan if dtype.kind == "f" else "" if dtype.kind == "O" else 0


def _compute_scenario_bound_constant(problem: SimulationProblem) -> float:
    """Return the constant c of the bound J ≥ c/m, or NaN if no single bound applies.

    It is NaN for a pool, and 0 in a noise-free scenario.
    """
    if problem.pool_data:  # Each seed has different candidate rows, and so a different bound.
        return np.nan
    if not problem.is_noisy:
        return 0.0
    return compute_bound_constant(problem.space, problem.region, problem.noise)
