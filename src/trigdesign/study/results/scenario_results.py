"""Read access to curves.nc, one scenario at a time, for the tables and figures.

A scenario is one order of a study combined with one value of each varied key, and μ is its number
of parameters. A quantity is a score with one value per seed and sample count m, such as the
integrated variance J ("variance"). In its values, inf means unresolved (overflowed, or beyond
double precision) and NaN means that the score was not computed at that m. See docs/results.md.
"""

import copy
import json
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from trigdesign._utils.arrays import Array
from trigdesign._utils.errors import InputError
from trigdesign._utils.netcdf import read_dataset
from trigdesign.study.config.sweeps import (
    format_label_suffix,
    format_sweep_value,
    iter_combinations,
)
from trigdesign.study.results.signed_rank import MIN_SEED_COUNT
from trigdesign.study.results.statistics import ESTIMATE_SUFFIXES, compute_summary_statistics
from trigdesign.study.simulation.checkpoints import list_table_sizes
from trigdesign.study.simulation.learners import get_learner_class
from trigdesign.study.simulation.quantities import (
    EXPECTED_ERROR,
    get_location_statistic,
    get_metric_name,
    get_option_column_name,
)
from trigdesign.study.simulation.scenario import Scenario

# Values that are summarized in one call, so that the temporary copies stay small.
_CHUNK_VALUE_COUNT = 2**20
# Built-in metrics that depend on the design but not on the observed values.
_DESIGN_ONLY_METRICS = {"condition", "log_det"}
# Built-in metrics that cannot be negative.
_NONNEGATIVE_METRICS = {"condition", "max_error"}
# Files from versions 0.1 and 0.2 name a built-in space by the module that then defined it.
_SPACE_NAME_BY_STORED_REFERENCE = {
    "trigdesign.spaces.trigonometric:Trigonometric": "trigonometric",
    "trigdesign.spaces.frequencies:Frequencies.total_degree": "total_degree",
    "trigdesign.spaces.frequencies:Frequencies.hyperbolic_cross": "hyperbolic_cross",
    "trigdesign.spaces.frequencies:Frequencies.multiples": "frequencies",
    "trigdesign.spaces.periods:Periods": "periods",
    "trigdesign.spaces.legendre:Legendre": "legendre",
    "trigdesign.spaces.polynomials:Polynomials": "polynomials",
    "trigdesign.spaces.sphere:Sphere": "sphere",
}


class SchemeMetadata(NamedTuple):
    """Properties of a scheme, as stored in curves.nc. Defaults apply to files that lack them.

    Attributes
    ----------
    family : str
        The scheme's label in the config, shared by all variants that its ``vary`` expands to.
    swept : dict
        This variant's value of each varied option.
    learner : dict
        The settings of the learner that fits the samples, including its ``name``.
    observes : bool
        Whether the method uses observed values to choose its points.
    random : bool or None
        Whether the method draws random numbers. None means unknown, for a user-defined method.
    seeded : bool
        Whether a separate trial was run for each seed.
    """

    family: str
    swept: dict[str, Any] = {}  # noqa: RUF012
    learner: dict[str, Any] = {"name": "projection"}  # noqa: RUF012
    observes: bool = False
    random: bool | None = None
    seeded: bool = True


class ScenarioResult:
    """The results of all schemes at one order of a study and one value of each varied key.

    In the methods, `name` is the name of a quantity and `label` is one of `scheme_labels`.

    Parameters
    ----------
    curves : xarray.Dataset
        The contents of curves.nc.
    scenario_index : int
        Row-major index into the grid of orders and varied values.
    settings, scoring : dict
        The parsed JSON attributes of `curves` with those names. `scoring` may be empty.

    Attributes
    ----------
    scenario : Scenario
        The space, noise, target and size that were simulated.
    order : int or str
        The order of the space, as text such as "2x3" if the study has per-input orders.
    varied_values : dict
        The value of each varied key.
    display_name : str
        The order followed by the varied values, for titles.
    parameter_count : int
        The number of parameters μ.
    sample_count : int
        The number of samples in a trial.
    seed_count : int
        The number of trials of each scheme.
    table_sizes : list of int
        The sample counts that tables report.
    sample_counts : ndarray of shape (sample_count,)
        The values of m, from 1 to `sample_count`.
    variance_bound : ndarray of shape (sample_count,)
        The lower bound on J at each m, or NaN where none is known.
    scheme_labels : list of str
        The labels of the schemes, in the order of the config.
    method_by_label, nested_by_label, scheme_metadata : dict
        Each scheme's method, whether each of its designs extends the previous one, and its
        `SchemeMetadata`.
    baseline_label : str
        The scheme that comparison.csv compares the others with.
    plot_metadata : dict
        The stored output of `build_plot_metadata`.
    """

    def __init__(
        self,
        curves: xr.Dataset,
        scenario_index: int,
        settings: dict[str, Any],
        scoring: dict[str, Any],
    ) -> None:
        self._curves = curves
        self._grid_index = np.unravel_index(scenario_index, curves["bound"].shape[:-1])
        index_by_dim = dict(zip(curves["bound"].dims[:-1], self._grid_index, strict=True))
        coordinates = {
            str(dim): curves[dim].values.tolist()[index] for dim, index in index_by_dim.items()
        }
        self.order = coordinates.pop("order")
        self.varied_values = coordinates
        self.display_name = f"{self.order}{format_label_suffix(self.varied_values)}"
        self.scenario = _read_scenario(settings["orders"][scenario_index])
        self.parameter_count = int(
            curves["dimension"].variable.isel(index_by_dim, missing_dims="ignore")
        )
        self.sample_count = self.scenario.size
        self.seed_count = curves.sizes["seed"]
        self.table_sizes = list_table_sizes(self.scenario, self.parameter_count)
        self.sample_counts = np.arange(1, self.sample_count + 1)
        self.variance_bound: Array = curves["bound"].values[self._grid_index][: self.sample_count]

        self.scheme_labels = [str(label) for label in curves["scheme"].values]
        self._index_by_label = {label: index for index, label in enumerate(self.scheme_labels)}
        self.method_by_label = {
            label: str(settings["schemes"][label]["method"]) for label in self.scheme_labels
        }
        self.nested_by_label = dict(
            zip(self.scheme_labels, curves["nested"].values.astype(bool), strict=True)
        )
        stored_metadata = scoring.get("schemes", {})
        self.scheme_metadata = {
            label: SchemeMetadata(**stored_metadata.get(label, {"family": label}))
            for label in self.scheme_labels
        }
        self.baseline_label: str = scoring.get("baseline", self.scheme_labels[0])
        self.plot_metadata: dict[str, Any] = scoring.get("backdrop", {})
        # The squared distance from the target to the space, which no fit in the space can beat.
        # If each seed has its own target, this is the minimum over the seeds.
        self._approximation_error = scoring["least_errors"][scenario_index] if scoring else 0.0
        self._statistics_cache: dict[tuple[str, str], dict[str, Array]] = {}

    def select_schemes(self, labels: list[str]) -> ScenarioResult:
        """Return a view whose `scheme_labels` are `labels`, with the outcome of the whole study."""
        view = copy.copy(self)
        view.scheme_labels, view.outcome_name = labels, self.outcome_name
        return view

    def uses_user_code(self, label: str) -> bool:
        """Return whether the scheme's method or learner is a user's `module:function`."""
        return ":" in self.method_by_label[label] + self.scheme_metadata[label].learner["name"]

    def has_analytic_error(self, label: str) -> bool:
        """Return whether the scheme's expected error equals bias + J.

        That requires the projection learner, a method that observes no values, and no pool.
        """
        metadata = self.scheme_metadata[label]
        uses_projection = metadata.learner["name"] == "projection"
        return uses_projection and not (self.scenario.pool or metadata.observes)

    @cached_property
    def outcome_name(self) -> str:
        """The name of the most exact error measure that is valid for every scheme.

        It is "error" if there is no noise, or if `has_analytic_error` is False for some scheme.
        Otherwise it is `EXPECTED_ERROR` with a target, and "variance" without one. See
        docs/results.md, "The outcome".
        """
        is_analytic = all(map(self.has_analytic_error, self.scheme_labels))
        if not (is_analytic and self.scenario.noise["variance"]):
            return "error"
        return EXPECTED_ERROR if self.scenario.target else "variance"

    @property
    def has_failures(self) -> bool:
        """Whether any trial of the study raised an exception."""
        return "failed" in self._curves

    @property
    def sweep_combinations(self) -> list[dict[str, Any]]:
        """Every combination of values of the study's varied keys."""
        grid = {key: self._curves[key].values.tolist() for key in self.varied_values}
        return list(iter_combinations(grid))

    def is_comparable(self, name: str, m: int) -> bool:
        """Return whether the quantity `name` ranks the schemes at `m` samples.

        J does not below μ, where it is lowest for the design that determines the least.
        """
        return name != "variance" or m >= self.parameter_count

    def select_statistic(self, name: str) -> str:
        """Return the statistic, "mean" or "median", that figures and pivot.csv show for `name`.

        A study with failed trials uses medians, since one failure makes a mean infinite.
        """
        return "median" if self.has_failures else get_location_statistic(name)

    @property
    def metric_names(self) -> list[str]:
        """The variable names of the study's additional ``metrics``."""
        return list(map(get_metric_name, self.scenario.metrics))

    @property
    def quantity_names(self) -> list[str]:
        """The names of all available quantities, stored or derived."""
        names = [
            name for name in ("variance", "bias", "error", "fit_variance") if name in self._curves
        ]
        if self.outcome_name == EXPECTED_ERROR:
            names.append(EXPECTED_ERROR)
        return names + self.metric_names

    def get_values(self, name: str, label: str) -> Array:
        """Return one scheme's values of a variable, truncated to this scenario's sample count.

        J is reported as unresolved (inf) where m ≥ μ but fewer than μ points are distinct, since
        such a design should determine the fit and does not.

        Parameters
        ----------
        name : str
            A variable of curves.nc, or `EXPECTED_ERROR` for the bias plus the variance of the fit.
        label : str
            The scheme.

        Returns
        -------
        ndarray
            Of shape (seed_count, sample_count) for a quantity. Other variables keep their stored
            dimensions, without those of the scheme and the scenario.
        """
        if name == EXPECTED_ERROR:
            bias = self._get_stored_values("bias", label)
            return np.asarray(bias + self.get_values("fit_variance", label))
        if name == "fit_variance" and self.scheme_metadata[label].learner["name"] == "projection":
            return self._get_stored_values("variance", label)
        if name == "fit_variance" and name not in self._curves:
            return np.full_like(self._get_stored_values("variance", label), np.nan)
        if name == "variance" and "undetermined" in self._curves:
            is_undetermined = self._get_stored_values("undetermined", label)
            return np.where(is_undetermined, np.inf, self._get_stored_values(name, label))
        return self._get_stored_values(name, label)

    def get_failure_mask(self, label: str) -> Array:
        """Return, for each seed, whether the scheme's trial raised an exception."""
        if not self.has_failures:
            return np.zeros(self.seed_count, bool)
        return self._get_stored_values("failed", label).astype(bool)

    def count_failures(self, label: str) -> int:
        """Return the number of the scheme's trials that raised an exception."""
        return int(self.get_failure_mask(label).sum())

    def compute_log10_variance(self, label: str) -> Array:
        """Return log₁₀ J, of shape (seed_count, sample_count).

        It is finite even where J overflows, provided that the trial stored the logarithm.
        """
        with np.errstate(divide="ignore"):
            log_variances = np.log10(self.get_values("variance", label))
        if "overflow" not in self._curves:
            return np.asarray(log_variances)
        overflow_logs = self._get_stored_values("overflow", label)
        has_overflow_log = np.isfinite(overflow_logs)
        if "undetermined" in self._curves:
            has_overflow_log &= self._get_stored_values("undetermined", label) == 0
        return np.where(has_overflow_log, overflow_logs, log_variances)

    def is_deterministic(self, name: str, label: str) -> Array:
        """Return, for each m, whether further seeds would only repeat the quantity's value.

        All seeds must agree, and the method must not be known to be random. If the value could
        still depend on the seed, at least `MIN_SEED_COUNT` seeds are required.
        """
        values = self.get_values(name, label)
        metadata = self.scheme_metadata[label]
        has_enough_seeds = len(values) >= MIN_SEED_COUNT
        if metadata.random is None:
            # For a user-defined method, equal trials are the only evidence.
            is_eligible = has_enough_seeds
        else:
            random_quantities = {"error", *self.metric_names} - _DESIGN_ONLY_METRICS
            if self.scenario.has_seeded_target:
                random_quantities |= {"bias", EXPECTED_ERROR}
            may_depend_on_seed = metadata.seeded and (
                name in random_quantities or metadata.observes or self.scenario.pool
            )
            is_eligible = not metadata.random and (not may_depend_on_seed or has_enough_seeds)
        return np.asarray((values == values[0]).all(0) & is_eligible)

    def compute_statistics(self, name: str, label: str) -> dict[str, Array]:
        """Return `compute_summary_statistics` over the seeds, with one entry per m in each array.

        The result is cached, so callers must not modify it.
        """
        if (name, label) not in self._statistics_cache:
            values = self.get_values(name, label)
            is_deterministic = self.is_deterministic(name, label)
            signed = name in self.metric_names and name not in _NONNEGATIVE_METRICS
            chunk_count = min(1 + values.size // _CHUNK_VALUE_COUNT, self.sample_count)
            value_chunks = np.array_split(values, chunk_count, axis=1)
            mask_chunks = np.array_split(is_deterministic, chunk_count)
            summaries = [
                compute_summary_statistics(value_chunk, mask_chunk, signed)
                for value_chunk, mask_chunk in zip(value_chunks, mask_chunks, strict=True)
            ]
            self._statistics_cache[name, label] = {
                key: np.concatenate([summary[key] for summary in summaries]) for key in summaries[0]
            }
        return self._statistics_cache[name, label]

    def compute_median_variance(self, label: str) -> Array:
        """Return the median of J over the seeds, of shape (sample_count,)."""
        return self.compute_statistics("variance", label)["median"]

    def estimate_location(self, name: str, label: str) -> Array:
        """Return the median of a quantity over the seeds, or for "error" its mean.

        Returns
        -------
        ndarray of shape (3, sample_count)
            The estimate, and the lower and upper limits of its 95% confidence interval.
        """
        statistics = self.compute_statistics(name, label)
        location = get_location_statistic(name)
        return np.array([statistics[location + suffix] for suffix in ESTIMATE_SUFFIXES])

    def compute_lower_bound(
        self, name: str, label: str | None = None, statistic: str | None = None
    ) -> Array:
        """Return the lower bound on `name` at each m, for scheme `label` or by default for all.

        For J it is `variance_bound`. For an error, the squared distance from the target to the
        space is added. It is NaN where none is known, for any other quantity, and for the error of
        a learner that may beat least squares. If that distance differs between seeds, it is
        summarized by `statistic`, which defaults to the location statistic of `name`.
        """
        if name == "variance":
            return self.variance_bound
        labels = [label] if label else self.scheme_labels
        learners = [
            get_learner_class(self.scheme_metadata[each].learner["name"]) for each in labels
        ]
        # Without noise the bound is the distance to the space, which no function of it can beat.
        is_exact = self.scenario.noise["variance"] == 0
        has_bound = name in {"error", EXPECTED_ERROR} and all(
            learner.is_unbiased or (is_exact and learner.estimates_projection)
            for learner in learners
        )
        if not has_bound:
            return np.full(self.sample_count, np.nan)
        return self.variance_bound + self._summarize_least_error(
            statistic or get_location_statistic(name)
        )

    def compute_efficiency(self, name: str, label: str) -> Array:
        """Return the ratio of `compute_lower_bound` to `estimate_location` at each m.

        Returns
        -------
        ndarray of shape (3, sample_count)
            The efficiency, and the lower and upper limits of its 95% confidence interval. It is 0
            where the quantity is unresolved, and NaN where there is no positive bound.
        """
        bound = self.compute_lower_bound(name, label)
        bound = np.where(bound > 0, bound, np.nan)
        with np.errstate(divide="ignore"):
            estimate, low, high = self.estimate_location(name, label)
            return np.array([bound / estimate, bound / high, bound / low])

    def get_option_columns(self, label: str) -> dict[str, Any]:
        """Return the scheme's table cell for each option that any scheme varies, by column name.

        A cell is None if this scheme does not vary the option, and text unless it is a number.
        """
        swept_options = self.scheme_metadata[label].swept
        reserved_names = [*self.varied_values, *self.metric_names]
        columns = {}
        for metadata in self.scheme_metadata.values():
            for key in metadata.swept:
                value = swept_options.get(key)
                if key in swept_options and type(value) not in {int, float}:
                    value = format_sweep_value(value)
                columns[get_option_column_name(key, reserved_names)] = value
        return columns

    def find_labels_by_method(self, *methods: str) -> list[str]:
        """Return the labels of the schemes that use one of `methods`, in config order."""
        return [label for label in self.scheme_labels if self.method_by_label[label] in methods]

    def build_tidy_table(self, name: str, m_indices: Any = slice(None)) -> pd.DataFrame:
        """Return the summary statistics of a quantity, with one row per scheme and m.

        `m_indices`, a slice or a list, selects from `sample_counts`. Rows at which the quantity
        was not computed are omitted. The columns are those of `load_results`.
        """
        frames = []
        for label in self.scheme_labels:
            columns = {
                "scheme": label,
                "order": self.order,
                **self.varied_values,
                "m": self.sample_counts[m_indices],
                "quantity": name,
            }
            for statistic, values in self.compute_statistics(name, label).items():
                columns[statistic] = values[m_indices]
            frames.append(pd.DataFrame(columns))
        return pd.concat(frames, ignore_index=True).dropna(subset="median")

    def _summarize_least_error(self, statistic: str) -> float:
        """Return the "mean" or "median" of the squared distance from the target to the space."""
        if not self.scenario.target_requests_rng:
            return float(self._approximation_error)
        # Every scheme has the same target in a seed.
        distances = self._curves["least_error"][:, *self._grid_index].min("scheme")
        return float(distances.mean() if statistic == "mean" else distances.median())

    def _get_stored_values(self, name: str, label: str) -> Array:
        """Return the slice of a stored variable for one scheme, this scenario and its m range."""
        variable = self._curves.variables[name][self._index_by_label[label], *self._grid_index]
        return np.asarray(variable.isel(m=slice(self.sample_count), missing_dims="ignore").values)


def select_common_outcome(results: list[ScenarioResult]) -> str:
    """Return an outcome that is valid in all the scenarios `results` of one study."""
    names = {result.outcome_name for result in results}
    return names.pop() if len(names) == 1 else "error"


def _read_scenario(fields: dict[str, Any]) -> Scenario:
    """Return a stored scenario, with the name of a built-in space in place of its old reference."""
    name = _SPACE_NAME_BY_STORED_REFERENCE.get(fields["space"], fields["space"])
    return replace(Scenario(**fields), space=name)


def split_by_scenario(curves: xr.Dataset) -> list[ScenarioResult]:
    """Return one view of the dataset `curves` per scenario, in row-major order."""
    settings = json.loads(curves.attrs.get("settings", "{}"))
    scoring = json.loads(curves.attrs.get("scoring", "{}"))
    scenario_count = len(settings["orders"])
    return [ScenarioResult(curves, index, settings, scoring) for index in range(scenario_count)]


def load_scenario_results(path: Path) -> list[ScenarioResult]:
    """Read the curves.nc file at `path`, and return one result per scenario."""
    return split_by_scenario(read_dataset(path))


def load_results(path: str | PathLike[str]) -> pd.DataFrame:
    """Return the results of a study as the tidy table that its figures are drawn from.

    Parameters
    ----------
    path : str or path-like
        The study's curves.nc, or the directory that contains it.

    Returns
    -------
    pandas.DataFrame
        One row per scheme, order, combination of varied values, sample count and quantity. The
        columns ``scheme``, ``order``, each varied key, ``m`` and ``quantity`` identify the row.
        The statistics over the seeds are ``median``, ``q10``, ``q25``, ``q75``, ``q90`` and
        ``mean``, and the 95% confidence limits ``median_low``, ``median_high``, ``mean_low`` and
        ``mean_high``. Unresolved trials count as inf.

    Raises
    ------
    InputError
        If `path` does not lead to a study's curves.nc.

    Examples
    --------
    >>> table = td.load_results("results/paper")  # doctest: +SKIP
    >>> table.query("quantity == 'variance' and m == 201")[["scheme", "median"]]  # doctest: +SKIP
    """
    curves_path = Path(path, "curves.nc") if Path(path).is_dir() else Path(path)
    curves = read_dataset(curves_path) if curves_path.suffix == ".nc" else None
    if curves is None or "bound" not in curves:
        raise InputError(
            f"{curves_path} is not a study's curves.nc; set path to that file or to its directory"
        )
    frames = [
        result.build_tidy_table(name)
        for result in split_by_scenario(curves)
        for name in result.quantity_names
    ]
    return pd.concat(frames, ignore_index=True)
