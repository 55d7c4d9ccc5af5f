"""The graph of the jobs that a config calls for."""

import itertools
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from trigdesign._utils.errors import InputError
from trigdesign.study.config import sweeps
from trigdesign.study.config.figure_selection import OPTIONAL_FIGURES, select_figures
from trigdesign.study.config.resolution import ResolvedStudy, count_min_jobs, resolve_study
from trigdesign.study.config.schema import StudySection, WorkflowConfig
from trigdesign.study.config.stage_settings import (
    build_aggregation_settings,
    build_trial_directory_name,
    build_trial_settings,
)
from trigdesign.study.jobs import seed_blocks
from trigdesign.study.jobs.specification import JobSpec
from trigdesign.study.plugins.loader import PACKAGE_DIRECTORY, UserCodeLoader
from trigdesign.study.provenance.manifests import (
    NUMERICAL_LIBRARIES,
    TRACKED_LIBRARIES,
    get_library_versions,
    make_portable_path,
)
from trigdesign.study.resources import memory, runtime
from trigdesign.study.resources.shape import ScenarioShape, uses_recurrence_kernels
from trigdesign.study.simulation.scenario import Scenario, Scheme

#: Snakemake takes minutes, and gigabytes, to plan this many jobs.
MAX_JOB_COUNT = 100_000
THEORY_FIGURES = ("mechanism", "designs", "complexity")

# The module of `trigdesign.study` that does the work of a trial job.
_TRIAL_STAGE = "jobs.trial_stage"
# For each later rule: its stage module, and its first output as a template for its wildcards.
_STAGE_AND_OUTPUT_BY_RULE = {
    "curves": ("results.aggregation", "results/{}/curves.nc"),
    "tables": ("tables.summary", "results/{}/summary.csv"),
    "figure": ("figures.dispatch", "results/{}/figures/{}.png"),
    "leaderboard": ("tables.leaderboard", "results/{}/leaderboard.csv"),
    "leaderboard_figure": ("figures.leaderboard", "results/{}/figures/leaderboard.png"),
    "complexity": ("papers.complexity", "results/{}/complexity.csv"),
    "theory_figures": ("figures.theory", "results/{}/figures/{}.png"),
}
# On a cluster a job takes about ten seconds to start, so by default it holds this much work.
_TARGET_JOB_SECONDS = 40
# On a cluster, the stages after the trials are submitted only if one needs this much memory.
_MAX_LOCAL_MEGABYTES = 4000


class JobGraph:
    """The jobs of a config, each identified by the name of its rule and its wildcards.

    Building it validates the whole config. Users' files are looked for in the working directory,
    and then in `code_directories`.

    Attributes
    ----------
    snakemake_megabytes : int
        The memory that Snakemake's own processes take beside a job on a cluster node.
    """

    def __init__(self, config: WorkflowConfig, code_directories: Iterable[Path] = ()) -> None:
        self.config = config
        self._user_code = UserCodeLoader([Path(), *code_directories])
        self._jobs: dict[tuple[str, ...], JobSpec] = {}
        # A trial job is built from its block's name, since a cluster node builds the graph again,
        # and may by then partition the seeds differently.
        self._trial_job_builders: dict[tuple[str, ...], Callable[[str], JobSpec]] = {}

        sections = config.studies.items()
        with self._user_code:
            # These limits are quick, so that a huge config is refused before it is resolved.
            _require_job_limit(sum(itertools.starmap(count_min_jobs, sections)))
            _require_job_limit(sum(itertools.starmap(self._extrapolate_job_count, sections)))
            studies = {
                name: resolve_study(name, section, self._user_code) for name, section in sections
            }
        trial_job_count = sum(map(_count_trial_jobs, studies.values()))
        _require_job_limit(trial_job_count)
        shapes = [shape for study in studies.values() for _, shape in study.scenarios]
        self.snakemake_megabytes = memory.estimate_snakemake_megabytes(shapes, trial_job_count)

        for name, study in studies.items():
            self._add_study_jobs(name, study)
        for name, member_names in config.leaderboards.items():
            self._add_leaderboard_jobs(name, {member: studies[member] for member in member_names})
        complexity_job = self._add_job(("complexity", "theory"))
        for name in THEORY_FIGURES:
            self._add_job(("theory_figures", "theory", name), [complexity_job], name)

    def get_job(self, rule: str, *wildcards: str) -> JobSpec:
        """Return the job of `rule`, or raise InputError if the config calls for no such job."""
        if rule == "trial" and wildcards[:-1] in self._trial_job_builders:
            return self._trial_job_builders[wildcards[:-1]](wildcards[-1])
        if (rule, *wildcards) not in self._jobs:
            raise InputError(f"the config calls for no {rule} {wildcards[1]} in {wildcards[0]}")
        return self._jobs[rule, *wildcards]

    def list_trial_files(self, study: str) -> list[Path]:
        """Return the trial files from which the study's curves are merged."""
        return [job.primary_output for job in self.get_job("curves", study).upstream_jobs]

    @property
    def study_figures(self) -> list[tuple[str, ...]]:
        """The study and the name of each figure of a study."""
        return [key[1:] for key in self._jobs if key[0] == "figure"]

    @property
    def can_aggregate_locally(self) -> bool:
        """Whether the stages after the trials are small enough to run on a login node."""
        return all(job.memory_megabytes < _MAX_LOCAL_MEGABYTES for job in self._jobs.values())

    def _extrapolate_job_count(self, name: str, section: StudySection) -> int:
        """Return a study's trial job count, extrapolated from its first scenario.

        It is 0 if `seeds_per_job` is unset, or if one job for each seed, scheme and scenario would
        not exceed `MAX_JOB_COUNT`.
        """
        scenario_count = len(section.orders) * sweeps.count_combinations(section.vary)
        max_count = scenario_count * len(section.seeds) * len(section.schemes)
        if not section.seeds_per_job or max_count <= MAX_JOB_COUNT:
            return 0
        first_section = section.model_copy(update={"orders": section.orders[:1], "vary": {}})
        first_study = resolve_study(name, first_section, self._user_code)
        return scenario_count * _count_trial_jobs(first_study)

    def _add_study_jobs(self, name: str, study: ResolvedStudy) -> None:
        """Add the study's curves, tables and figure jobs, with its trial jobs upstream."""
        # Schemes that differ only in their labels share their trials.
        trial_jobs = {
            job.primary_output: job
            for variant in study.scheme_variants.values()
            for job in self._iterate_trial_jobs(name, study, variant.scheme)
        }
        scenarios = [scenario for scenario, _ in study.scenarios]
        row_count = len(study.scheme_variants) * sum(scenario.size for scenario in scenarios)
        megabytes = memory.estimate_aggregate_megabytes(
            study.aggregate_float_count, row_count, (shape for _, shape in study.scenarios)
        )
        settings = build_aggregation_settings(study)
        settings["seeds"] = seed_blocks.format_block_name(study.seeds)
        uses_user_code = any(scenario.uses_user_code for scenario in scenarios)
        curves_job = self._add_job(
            ("curves", name),
            list(trial_jobs.values()),
            settings,
            megabytes,
            study if uses_user_code else None,
        )
        self._add_job(("tables", name), [curves_job], megabytes=megabytes)
        figures = select_figures(name, study, self.config.studies[name].figures)
        obsolete_names = [figure for figure in OPTIONAL_FIGURES if figure not in figures]
        for figure, options in figures.items():
            figure_settings = {
                "name": figure,
                "options": options.get_set_options(),
                "obsolete_names": obsolete_names,
            }
            self._add_job(("figure", name, figure), [curves_job], figure_settings, megabytes)

    def _add_leaderboard_jobs(self, name: str, members: dict[str, ResolvedStudy]) -> None:
        curves_jobs = [self.get_job("curves", member) for member in members]
        float_count = sum(study.aggregate_float_count for study in members.values())
        megabytes = max(job.memory_megabytes for job in curves_jobs)
        megabytes += int(memory.MEGABYTES_PER_FLOAT * float_count)
        for rule in ("leaderboard", "leaderboard_figure"):
            self._add_job((rule, name), curves_jobs, list(members), megabytes)

    def _iterate_trial_jobs(
        self, name: str, study: ResolvedStudy, scheme: Scheme
    ) -> Iterator[JobSpec]:
        """Yield the scheme's job for each scenario and seed block, and register their builders."""
        for scenario, shape in study.scenarios:
            uses_user_code = scenario.uses_user_code or scheme.uses_user_code
            request = self._build_request(
                _TRIAL_STAGE,
                build_trial_settings(scenario, scheme),
                study if uses_user_code else None,
            )
            if uses_recurrence_kernels(scenario, shape):
                request["preload"] = "circle" if shape.is_periodic else "interval"
            directory = Path(
                "results", name, "trials", build_trial_directory_name(scenario, scheme)
            )
            build_job = partial(_build_trial_job, directory, request, scenario, shape, scheme)
            self._trial_job_builders[name, directory.name] = build_job
            block_names = [seed_blocks.UNSEEDED_BLOCK_NAME]
            if study.is_seed_dependent(scheme):
                block_names = seed_blocks.partition_seeds(
                    directory,
                    study.seeds,
                    _choose_block_size(study, scenario, scheme, shape),
                    should_balance=not study.seeds_per_job,
                )
            yield from map(build_job, block_names)

    def _add_job(
        self,
        key: tuple[str, ...],
        upstream_jobs: Sequence[JobSpec] = (),
        settings: Any = None,
        megabytes: int = 1000,
        user_study: ResolvedStudy | None = None,
    ) -> JobSpec:
        """Store and return the job for `key`, which is a rule name followed by its wildcards."""
        rule, *wildcards = key
        stage, output_template = _STAGE_AND_OUTPUT_BY_RULE[rule]
        request = self._build_request(stage, settings, user_study)
        output = Path(output_template.format(*wildcards))
        self._jobs[key] = JobSpec(output, request, upstream_jobs, megabytes)
        return self._jobs[key]

    def _build_request(
        self, stage: str, settings: Any, user_study: ResolvedStudy | None
    ) -> dict[str, Any]:
        """Return a job's request. `user_study` is its study if the job calls the user's code.

        Its keys are ``stage``, ``settings``, ``libraries`` (versions) and ``code_directories``.
        With `user_study`, it also has ``python_path`` and ``depends``.
        """
        is_numerical = stage == _TRIAL_STAGE and not user_study
        request = {
            "stage": stage,
            "settings": settings,
            "libraries": get_library_versions(
                NUMERICAL_LIBRARIES if is_numerical else TRACKED_LIBRARIES
            ),
            "code_directories": [],
        }
        if user_study:
            request["python_path"] = [
                make_portable_path(entry)
                for entry in os.getenv("PYTHONPATH", "").split(os.pathsep)
                if entry and Path(entry) != PACKAGE_DIRECTORY.parent
            ]
            request["code_directories"] = list(map(make_portable_path, self._user_code.directories))
            request["depends"] = list(map(make_portable_path, user_study.dependency_paths))
        return request


def _require_job_limit(job_count: int) -> None:
    """Raise InputError if `job_count` exceeds `MAX_JOB_COUNT`."""
    if job_count > MAX_JOB_COUNT:
        raise InputError(
            f"the config calls for at least {job_count:,} jobs, and the limit is "
            f"{MAX_JOB_COUNT:,}; vary fewer values, or raise seeds_per_job"
        )


def _choose_block_size(
    study: ResolvedStudy, scenario: Scenario, scheme: Scheme, shape: ScenarioShape
) -> int:
    """Return the maximum number of seeds in one trial job.

    It is `seeds_per_job` or, by default, as many as take `_TARGET_JOB_SECONDS`, and at least 1.
    """
    trial_seconds = runtime.estimate_trial_seconds(scenario, scheme, shape)
    return study.seeds_per_job or max(1, int(_TARGET_JOB_SECONDS / trial_seconds))


def _count_trial_jobs(study: ResolvedStudy) -> int:
    """Return the number of trial jobs that the study needs if no trial file exists yet."""
    job_count = 0
    for variant, (scenario, shape) in itertools.product(
        study.scheme_variants.values(), study.scenarios
    ):
        seed_count = len(study.seeds) if study.is_seed_dependent(variant.scheme) else 1
        block_size = _choose_block_size(study, scenario, variant.scheme, shape)
        job_count += math.ceil(seed_count / block_size)
    return job_count


def _build_trial_job(
    directory: Path,
    request: dict[str, Any],
    scenario: Scenario,
    shape: ScenarioShape,
    scheme: Scheme,
    block_name: str,
) -> JobSpec:
    seed_count = len(seed_blocks.parse_block_name(block_name))
    return JobSpec(
        directory / f"{block_name}.nc",
        request,
        memory_megabytes=memory.estimate_trial_megabytes(scenario, shape, scheme, seed_count),
        runtime_minutes=runtime.estimate_trial_minutes(scenario, scheme, shape, seed_count),
        estimated_seconds=runtime.estimate_block_seconds(scenario, scheme, shape, seed_count),
    )
