"""Resolution of a study's config section into validated, normalized scenarios and schemes.

Every space, noise model, pool, metric and method is constructed once here, before any job starts.
An invalid value is thus reported with its config path, such as `studies.first.noise`.
"""

import glob
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from trigdesign._utils.errors import InputError, build_unknown_name_error, require_memory
from trigdesign._utils.signatures import PluginSignature
from trigdesign.integrated_variance.recurrence.allocation import check_work_limit
from trigdesign.noise.conversion import resolve_per_sample_noise
from trigdesign.noise.correlated import Correlated
from trigdesign.study.config import sweeps
from trigdesign.study.config.schema import StudySection
from trigdesign.study.config.scheme_expansion import (
    SchemeVariant,
    expand_schemes,
    parse_scheme_sweep,
)
from trigdesign.study.plugins.loader import UserCodeLoader, annotate_config_errors
from trigdesign.study.provenance.hashing import expand_glob
from trigdesign.study.provenance.manifests import make_portable_path
from trigdesign.study.resources.memory import count_aggregate_floats, count_min_floats
from trigdesign.study.resources.shape import ScenarioShape
from trigdesign.study.simulation.input_distributions import build_distributions
from trigdesign.study.simulation.metrics import create_metric
from trigdesign.study.simulation.pool_reader import read_pool
from trigdesign.study.simulation.quantities import get_metric_name, is_reserved_name
from trigdesign.study.simulation.scenario import (
    SPACE_REFERENCES,
    Scenario,
    Scheme,
    SimulationProblem,
    load_space_factory,
)
from trigdesign.study.simulation.targets import TARGET_NAMES, create_target

# A window may slightly exceed one period, so that rounded endpoints such as ±3.142 are accepted.
_MAX_WINDOW_PERIODS = 1.001
_POOL_FILE_KEYS = ("file", "test_file")


@dataclass(frozen=True)
class ResolvedStudy:
    """A validated study, with its sweeps expanded.

    Attributes
    ----------
    scenarios
        One scenario and its shape for each order and each combination of `sweep_grid`. The order
        varies slowest.
    sweep_grid
        The values of each key in the study's `vary`.
    scheme_variants
        The schemes by label, with one entry for each combination of a scheme's `vary`.
    baseline
        The label of the scheme that the others are compared with.
    seeds
        The seed of each trial.
    seeds_per_job
        The number of seeds in a job, or None to derive it from the estimated run time.
    dependency_paths
        The files that `depends` matches, followed by the pool files.
    """

    scenarios: list[tuple[Scenario, ScenarioShape]]
    sweep_grid: sweeps.SweepGrid
    scheme_variants: dict[str, SchemeVariant]
    baseline: str
    seeds: list[int]
    seeds_per_job: int | None
    dependency_paths: list[Path]

    def is_seed_dependent(self, scheme: Scheme) -> bool:
        """Return whether the trial results of `scheme` may differ between seeds."""
        scenario, _ = self.scenarios[0]
        has_user_metric = any(":" in reference for reference in scenario.metrics)
        return scheme.random is not False or scenario.has_values or has_user_metric

    @property
    def aggregate_float_count(self) -> float:
        """The number of floats in the arrays of the study's curves.nc."""
        schemes = [variant.scheme for variant in self.scheme_variants.values()]
        return count_aggregate_floats(self.scenarios, schemes, len(self.seeds))


def count_min_jobs(name: str, section: StudySection) -> int:
    """Return a lower bound on the job count of study `name`: one per scheme variant and scenario.

    The sweeps are counted without being expanded, so this is fast for a grid of any size.
    """
    variant_count = 0
    for label, scheme in section.schemes.items():
        with annotate_config_errors(f"studies.{name}.schemes.{label}"):
            variant_count += sweeps.count_combinations(parse_scheme_sweep(scheme))
    return variant_count * len(section.orders) * sweeps.count_combinations(section.vary)


def resolve_study(name: str, section: StudySection, user_code: UserCodeLoader) -> ResolvedStudy:
    """Return study `name` with its sweeps expanded and each scheme validated in each scenario.

    Raises
    ------
    InputError
        If a value is invalid, or the study would exceed a memory or work limit. The message starts
        with the config path of the value.
    """
    config_path = f"studies.{name}"
    with annotate_config_errors(config_path):
        if not section.schemes:
            raise InputError("at least one scheme is required")
    with annotate_config_errors(f"{config_path}.metrics"):
        _check_metrics(section, user_code)

    swept_sections = _expand_study_sweep(config_path, section)
    problems = [
        _build_problem(swept_path, swept_section, order, user_code)
        for order in section.orders
        for swept_path, swept_section in swept_sections.items()
    ]
    scenarios = [(problem.scenario, ScenarioShape.from_problem(problem)) for problem in problems]
    with annotate_config_errors(f"{config_path}.vary"):
        if len({(bool(scenario.target), bool(scenario.pool)) for scenario, _ in scenarios}) > 1:
            raise InputError("either every value has a target or a pool, or none has")

    with annotate_config_errors(f"{config_path}.checkpoints"):
        max_size = max(scenario.size for scenario, _ in scenarios)
        if max(section.checkpoints, default=0) > max_size:
            raise InputError(f"{max(section.checkpoints)} exceeds the largest size, {max_size}")

    variants = expand_schemes(f"{config_path}.schemes", section, problems, user_code)
    with annotate_config_errors(f"{config_path}.baseline"):
        baseline = _select_baseline(section.baseline, variants)
    with annotate_config_errors(f"{config_path}.depends"):
        declared_paths = [
            path
            for pattern in section.depends
            for path in _find_matching_files(pattern, user_code.directories)
        ]
    pool_paths = dict.fromkeys(
        Path(scenario.pool[key])
        for scenario, _ in scenarios
        for key in _POOL_FILE_KEYS
        if scenario.pool and key in scenario.pool
    )

    study = ResolvedStudy(
        scenarios=scenarios,
        sweep_grid=section.vary,
        scheme_variants=variants,
        baseline=baseline,
        seeds=section.seeds,
        seeds_per_job=section.seeds_per_job,
        dependency_paths=[*declared_paths, *pool_paths],
    )
    with annotate_config_errors(config_path):
        require_memory(
            study.aggregate_float_count, "curves.nc, with these schemes, orders, seeds and size,"
        )
    return study


def _expand_study_sweep(config_path: str, section: StudySection) -> dict[str, StudySection]:
    """Return a section for each combination of `vary`, by a path such as `studies.s[noise = 1]`."""
    swept_sections = {}
    for sweep_values in sweeps.iter_combinations(section.vary):
        assignments = sweeps.format_label_suffix(sweep_values).removeprefix(", ")
        swept_path = f"{config_path}[{assignments}]" if sweep_values else config_path
        with annotate_config_errors(swept_path):
            swept_sections[swept_path] = section.apply_sweep_values(sweep_values)
    return swept_sections


def _select_baseline(requested_label: str | None, variants: dict[str, SchemeVariant]) -> str:
    """Return `requested_label`, or else the first passive scheme, or else the first scheme."""
    passive_labels = [
        label for label, variant in variants.items() if variant.scheme.method == "passive"
    ]
    baseline = requested_label or [*passive_labels, *variants][0]
    if baseline not in variants:
        raise build_unknown_name_error("scheme", baseline, variants)
    return baseline


def _check_metrics(section: StudySection, user_code: UserCodeLoader) -> None:
    """Reject a metric that needs values which the study lacks, or whose name is already in use."""
    names = list(map(get_metric_name, section.metrics))
    has_values = section.target or section.pool
    for reference, name in zip(section.metrics, names, strict=True):
        if create_metric(user_code, reference).needs_values and not has_values:
            raise InputError(f"{reference} needs values, so the study needs a target or a pool")
        shadows_variable = ":" in reference and (is_reserved_name(name) or name in section.vary)
        if names.count(name) > 1 or shadows_variable:
            raise InputError(f"the results have a {name!r} already; give the metric another name")


def _build_problem(
    config_path: str, section: StudySection, order: Any, user_code: UserCodeLoader
) -> SimulationProblem:
    """Return the validated problem for one order and one combination of sweep values."""
    with annotate_config_errors(f"{config_path}.space"):
        space_options = _resolve_space_options(section, user_code)
    with annotate_config_errors(f"{config_path}.noise"):
        noise_options = _resolve_noise_options(section)
    with annotate_config_errors(f"{config_path}.pool"):
        pool_options = _resolve_pool_options(section, user_code)
    with annotate_config_errors(f"{config_path}.orders[{order}]"):
        scenario = Scenario(
            space=section.space.name,
            space_options=space_options,
            order=order,
            size=0,  # Set below, since `per_dimension` needs the parameter count.
            within=section.within,
            noise=noise_options,
            target=section.target.name if section.target else None,
            truncate=sorted(section.truncate),
            pool=pool_options,
            metrics=sorted(section.metrics),
            checkpoints=sorted(section.checkpoints),
            integration_points=section.integration_points,
            target_options=_resolve_target_options(section),
        )
        problem = SimulationProblem(scenario, user_code)
        space = problem.space
        period = space.domain.periods[0]
        _require_trial_memory(problem, "a trial of this order")
    with annotate_config_errors(f"{config_path}.within"):
        for start, end in section.within or []:
            if period and abs(end - start) > period * _MAX_WINDOW_PERIODS:
                raise InputError(
                    f"[{start:g}, {end:g}] is longer than the period, {period:g}; set space.period"
                )
    with annotate_config_errors(f"{config_path}.noise"):
        # Evaluating the noise at the lower bounds of the region validates a user's function.
        probe_points = problem.region.map_to_user_windows(problem.region.lower)
        resolve_per_sample_noise(problem.noise, space, probe_points)
    with annotate_config_errors(f"{config_path}.target"):
        if section.target:
            requests_rng = create_target(problem).requests_rng
            problem.scenario = replace(problem.scenario, target_requests_rng=requests_rng)
    with annotate_config_errors(f"{config_path}.size"):
        size = section.size.compute_sample_count(space.dimension)
        if size < 1:
            raise InputError("a trial needs at least one sample")
        problem.scenario = replace(problem.scenario, size=size)
        _require_trial_memory(problem, "a trial of this size")
        check_work_limit(space, size)
    return problem


def _require_trial_memory(problem: SimulationProblem, description: str) -> None:
    """Reject a problem whose trials exceed the memory limit with any scheme."""
    float_count = count_min_floats(problem.scenario, ScenarioShape.from_problem(problem))
    require_memory(float_count, description)


def _resolve_space_options(section: StudySection, user_code: UserCodeLoader) -> dict[str, Any]:
    """Return the options of the space, validated against the signature of its factory."""
    reference = section.space.name
    signature = PluginSignature.from_function(
        load_space_factory(reference, user_code), "space", supplied_names=["order"]
    )
    if not signature.requested_names:
        raise InputError(f"{reference} must have a parameter called order")
    options = section.space.model_extra or {}
    signature.check_options(options, "key")
    if reference in SPACE_REFERENCES:  # A user's factory receives its options unchanged.
        _check_distribution(section, options.get("distribution"))
        options = _normalize_numbers(options)
    return options


def _check_distribution(section: StudySection, entry: Any) -> None:
    """Reject a built-in space's `distribution` if it is invalid, or if the study has a pool."""
    if entry is None:
        return
    if section.pool:
        raise InputError("a pool supplies the inputs, so the space takes no distribution")
    with annotate_config_errors("distribution"):
        build_distributions(entry)


def _resolve_target_options(section: StudySection) -> dict[str, Any]:
    """Return the options of the target, if any. A user's function receives them unchanged."""
    if section.target is None:
        return {}
    options = section.target.model_extra or {}
    if section.target.name not in TARGET_NAMES:
        return options
    # A Boolean is kept, so that the target rejects it.
    return {
        key: value if isinstance(value, bool) else _normalize_numbers(value)
        for key, value in options.items()
    }


def _resolve_noise_options(section: StudySection) -> dict[str, Any]:
    """Return the noise keys that are set, after validating the correlation parameters.

    Raises InputError if the variance is 0 and the study has no target.
    """
    options = section.noise.model_dump(exclude_none=True, warnings=False)
    Correlated(**{key: options[key] for key in options.keys() - {"shape", "ratio"}})
    if not (options["variance"] or section.target):
        raise InputError("without noise J is 0 for every design, so the study needs a target")
    return options


def _resolve_pool_options(
    section: StudySection, user_code: UserCodeLoader
) -> dict[str, Any] | None:
    """Return the validated arguments of `read_pool`, or None if the study has no pool.

    The files are searched for in the code directories, and read once. Raises InputError if the
    study also sets `target`, `within`, `noise` or `truncate`.
    """
    if section.pool is None:
        return None
    for key in ("target", "within", "noise", "truncate"):
        if getattr(section, key) != StudySection.model_fields[key].default:
            raise InputError(f"a pool supplies the points and labels, so the study takes no {key}")
    options = section.pool.model_dump()
    del options["test_file" if section.pool.test_file is None else "test"]
    for key in _POOL_FILE_KEYS:
        if key in options:
            options[key] = make_portable_path(_find_pool_file(options[key], user_code.directories))
    read_pool(**options)
    return options


def _find_pool_file(name: str, directories: list[Path]) -> Path:
    """Return the file `name` in the first of `directories` that has it, or raise InputError."""
    candidate_paths = (directory / Path(name).expanduser() for directory in directories or [Path()])
    path = next(filter(Path.is_file, candidate_paths), None)
    if path is None:
        raise InputError(f"there is no file {name}")
    return path


def _normalize_numbers(value: Any) -> Any:
    """Return `value` with its numbers in canonical form, so that 24.0 and "24" both become 24."""
    if isinstance(value, dict):
        return {key: _normalize_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_normalize_numbers, value))
    with suppress(ValueError, TypeError):
        number = float(value)
        return int(number) if number.is_integer() else number
    return value


def _find_matching_files(pattern: str, directories: list[Path]) -> list[Path]:
    """Return the files that a path or glob matches, in the first of `directories` that has any.

    A directory that matches contributes all of its files, recursively. Raises InputError if no file
    matches.
    """
    for directory in directories:
        pattern_path = Path(pattern).expanduser()
        if (directory / pattern_path).exists():
            matches = [directory / pattern_path]
        else:
            matches = expand_glob(str(glob.escape(str(directory)) / pattern_path))
        descendants = [
            path for match in matches for path in expand_glob(glob.escape(str(match)) + "/**")
        ]
        if files := sorted({path for path in [*matches, *descendants] if path.is_file()}):
            return files
    raise InputError(f"no file matches {pattern!r}")
