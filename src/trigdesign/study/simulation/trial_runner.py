"""The trials of one scheme in one scenario, and the dataset that stores them.

J is the integrated variance of the fit, m the number of samples and μ the number of parameters.
"""

import json
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np
import xarray as xr

from trigdesign._utils.arrays import Array, Points
from trigdesign.integrated_variance.dispatch import label_distinct_points
from trigdesign.integrated_variance.recurrence.curve import VarianceCurve
from trigdesign.schemes._method import Samples
from trigdesign.spaces.base import Space
from trigdesign.study.plugins.loader import UserCodeLoader, format_error
from trigdesign.study.plugins.rng_seeding import UserGeneratorSeeder
from trigdesign.study.provenance.manifests import NUMERICAL_LIBRARIES, get_library_versions
from trigdesign.study.simulation.design_runner import DesignRunner
from trigdesign.study.simulation.quantities import get_long_name
from trigdesign.study.simulation.scenario import Scenario, Scheme, SimulationProblem
lazy from trigdesign.study.simulation.data_sources import DataSource
lazy from trigdesign.study.simulation.scoring import TrialScorer

#: The arrays of one seed, by the name of their variable in the dataset.
TrialResult = dict[str, Array]

# The dimensions that follow `seed`, for the variables that are not indexed by m alone.
_VARIABLE_DIMENSIONS = {
    "x": ("m", "axis"),
    "smaller": ("smaller_size", "axis"),
    "truncated": ("cutoff",),
    "integration_error": (),
    "least_error": (),
}


class TrialRunner:
    """The simulation of one scheme in one scenario, with one trial per seed.

    Parameters
    ----------
    settings : dict
        The fields of a `Scenario` and of a `Scheme`, merged.
    user_code : UserCodeLoader
        The loader of the functions that `settings` references as `module:function`.
    """

    def __init__(self, settings: dict[str, Any], user_code: UserCodeLoader) -> None:
        self.settings = settings
        scenario_settings = dict(settings)
        scheme_settings = {
            field.name: scenario_settings.pop(field.name) for field in fields(Scheme)
        }
        scheme = Scheme(**scheme_settings)
        scenario = Scenario(**scenario_settings)
        self._scheme = scheme
        self._problem = SimulationProblem(scenario, user_code)
        self._seeder = UserGeneratorSeeder(user_code)
        self.design_runner = DesignRunner(
            self._problem, scheme, self._create_data_source, self._seeder
        )
        #: The result of the first trial that succeeded.
        self.first_result: TrialResult | None = None
        self._scorer: TrialScorer | None = None
        if scenario.needs_scoring:
            # Only such a trial imports the scoring modules and depends on their source.
            self._scorer = TrialScorer(self._problem, scheme, self._seeder)
        self._seeder.discover_generators()

    def run_seed(self, seed: int) -> TrialResult:
        """Run the trial with `seed`, and return its design, J and scores by variable name.

        The trial is run a second time if it created a module-level generator, which is then seeded.
        """
        result = self._simulate_seed(seed)
        if self._seeder.discover_generators():  # The trial created an unseeded generator.
            result = self._simulate_seed(seed)
        self.first_result = self.first_result or result
        return result

    def _simulate_seed(self, seed: int) -> TrialResult:
        """Generate and score the designs of `seed` once, without setting `first_result`."""
        data_source = self._create_data_source(seed)
        size = self.settings["size"]
        budgets = self.design_runner.design_sizes
        if self.design_runner.closed_form_curve and not self._scorer:
            budgets = None  # Only the full design is needed, since J has a formula at every size.
        result: TrialResult = {}
        smaller_designs = []
        if cutoffs := self._problem.scenario.truncate:
            result["truncated"] = np.full(len(cutoffs), np.nan)
        for budget in budgets or [size]:
            # A nested design is scored at every prefix, and any other only at its full size.
            sizes = np.arange(budget if budgets else 1, budget + 1)
            samples, curve = self.design_runner.generate_design(data_source, sizes, seed)
            if data_source and samples.y is None:
                samples = samples._replace(y=data_source.create_observation_function()(samples.x))
            self._record_scores(result, data_source, samples, sizes, curve)
            if self._scheme.is_user_defined and budget < size:
                smaller_designs.append(_pad_rows(samples.x, budget))
        if data_source and self._problem.scenario.target:
            result["integration_error"] = np.array(data_source.integration_error)
            result["least_error"] = np.array(data_source.approximation_error)
        result |= self._select_stored_samples(samples)
        if smaller_designs:
            result["smaller"] = np.vstack(smaller_designs)
        return result

    def should_record_error(self, error: Exception) -> bool:
        """Return whether `error` is stored as the trial's result, under `on_error: record`.

        A `MemoryError` is not: it depends on the machine, and a retry with more memory may succeed.
        """
        return self._scheme.records_failures and not isinstance(error, MemoryError)

    def build_dataset(
        self, results: dict[int, TrialResult], errors: Mapping[int, Exception] | None = None
    ) -> xr.Dataset:
        """Return `results`, keyed by seed, as a dataset with settings and timings as attributes.

        The `errors` of other seeds become the variable `failure_message`. The attribute
        `least_error` is the minimum of that variable, and so a bound for every seed.
        """
        dataset = self._stack_results(results)
        if errors:
            dataset.coords["failed_seed"] = list(errors)
            messages = np.array(list(map(format_error, errors.values())), object)
            dataset["failure_message"] = "failed_seed", messages
        for key, variable in dataset.variables.items():
            variable.attrs["long_name"] = get_long_name(key)
        fit_seconds = self._scorer.fit_seconds if self._scorer else []
        return dataset.assign_attrs(
            title="trigdesign trials",
            settings=json.dumps(self.settings, sort_keys=True),
            library_versions=json.dumps(
                get_library_versions((*NUMERICAL_LIBRARIES, "xarray", "netCDF4"))
            ),
            nested=int(not self.design_runner.design_sizes),
            least_error=float(dataset["least_error"].min()) if "least_error" in dataset else 0.0,
            seconds_per_design=np.mean(self.design_runner.design_seconds or np.nan),
            seconds_per_curve=np.mean(self.design_runner.curve_seconds or np.nan),
            seconds_per_learner_fit=np.mean(fit_seconds or np.nan),
        )

    def _stack_results(self, results: dict[int, TrialResult]) -> xr.Dataset:
        """Return the arrays of `results` along the dimension `seed`.

        The variables `undetermined` and `overflow` are omitted if no trial has such an entry.
        """
        scenario = self._problem.scenario
        trials = list(results.values())
        seeds = np.array(list(results), np.int64)
        dataset = xr.Dataset(coords={"seed": seeds, "m": np.arange(1, scenario.size + 1)})
        if not trials:
            return dataset
        for name in trials[0]:
            dimensions = ("seed", *_VARIABLE_DIMENSIONS.get(name, ("m",)))
            dataset[name] = dimensions, np.stack([trial[name] for trial in trials])
        if scenario.truncate:
            dataset.coords["cutoff"] = np.array(scenario.truncate, float)
        budgets = self.design_runner.design_sizes
        if budgets and "smaller" in dataset:
            dataset.coords["smaller_size"] = np.repeat(budgets[:-1], budgets[:-1])
        if not dataset["undetermined"].any():
            del dataset["undetermined"]
        if np.isnan(dataset["overflow"].values).all():
            del dataset["overflow"]
        dataset["unresolved"] = np.isinf(dataset["variance"]).astype(np.int8)
        return dataset

    def _create_data_source(self, seed: int) -> DataSource | None:
        return self._scorer.create_data_source(seed) if self._scorer else None

    def _record_scores(
        self,
        result: TrialResult,
        data_source: DataSource | None,
        samples: Samples,
        sizes: Array,
        curve: VarianceCurve,
    ) -> None:
        """Write J and the scores of `samples` into the arrays of `result`, at `sizes`.

        It also writes `overflow`, `undetermined` and, if `sizes` includes μ, `truncated`.
        """
        scenario = self._problem.scenario
        space = (data_source or self._problem).space
        scores = {"variance": curve.variance if self._problem.is_noisy else np.zeros(len(sizes))}
        has_overflowed = np.isinf(scores["variance"]) & np.isfinite(curve.log10_variance)
        scores["overflow"] = np.where(has_overflowed, curve.log10_variance, np.nan)
        if self._scorer:
            scores |= self._scorer.compute_scores(
                space, data_source, samples, sizes, curve.variance
            )
            if scenario.truncate and space.dimension in sizes:
                result["truncated"] = self._scorer.compute_truncated_variance(space, samples)
        for name, values in scores.items():
            result.setdefault(name, np.full(scenario.size, np.nan))[sizes - 1] = values
        flags = result.setdefault("undetermined", np.zeros(scenario.size, np.int8))
        # On a whole domain, a built-in method starts with μ distinct points.
        if self._scheme.is_user_defined or scenario.pool or scenario.within:
            flags[sizes - 1] = _compute_undetermined_mask(space, samples.x, sizes)

    def _select_stored_samples(self, samples: Samples) -> TrialResult:
        """Return the design's points, with its weights and values if the error depends on them."""
        scheme = self._scheme
        arrays = {"x": samples.x}
        if scheme.learner["name"] == "weighted" and samples.weights is not None:
            arrays["weight"] = samples.weights
        if (scheme.needs_empirical_error or self._problem.pool_data) and samples.y is not None:
            arrays["y"] = samples.y
        size = self._problem.scenario.size
        return {name: _pad_rows(array, size) for name, array in arrays.items()}


def _compute_undetermined_mask(space: Space, points: Points, sizes: Array) -> Array:
    """Return a mask of the `sizes` that are at least μ but have fewer than μ distinct points.

    At those sizes J omits most of the error.
    """
    distinct_counts = np.maximum.accumulate(label_distinct_points(space, points)) + 1
    is_deficient = distinct_counts[np.minimum(sizes, len(points)) - 1] < space.dimension
    return np.asarray(is_deficient & (sizes >= space.dimension))


def _pad_rows(values: Array, length: int) -> Array:
    """Return `values` padded to `length` rows, with NaN for samples that a method did not use."""
    return np.concatenate([values, np.full((length - len(values), *values.shape[1:]), np.nan)])
