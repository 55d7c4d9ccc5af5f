"""Scaling benchmarks of the workflow's stages and of the commands.

The `prepare_` functions follow `benchmarks.library`, and write files in the working directory.
"""

import sys
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import seaborn as sns
import xarray as xr
from matplotlib.figure import Figure

from benchmarks import baselines
from benchmarks.measure import Benchmark
from benchmarks.tasks import build_design_matrix
from trigdesign.study.config.schema import parse_config
from trigdesign.study.execution.client import JOB_ARGUMENTS
from trigdesign.study.jobs.context import JobContext
from trigdesign.study.jobs.graph import JobGraph
from trigdesign.study.provenance.manifests import ModuleHashRecorder

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "trigdesign"]

_STUDY_ORDER = 15
_STUDY_SIZE = 90
_SEED_COUNTS = (10, 100, 1000)
_ROW_COUNTS = (100, 100_000, 1_000_000)
# The name of the function that baseline scripts import to build a design matrix.
_BASIS_NAME = build_design_matrix.__name__


def build_python_command(source):
    """Return a command that runs the Python code `source`, with `benchmarks` importable."""
    return [sys.executable, "-c", f"import sys; sys.path[0] = {str(ROOT)!r}; {source}"]


def build_job_command(settings_path, output_path):
    """Return a command that runs one job of the workflow, without Snakemake or the fork server."""
    return [sys.executable, *JOB_ARGUMENTS, settings_path, "job.log", "job.tsv", output_path]


def list_stage_jobs(job_graph, study_name, stage_name):
    """Return a study's jobs for `stage_name`: "trials", "curves", "tables" or "figures"."""
    if stage_name == "trials":
        return job_graph.get_job("curves", study_name).upstream_jobs
    if stage_name == "figures":
        return [
            job_graph.get_job("figure", study, figure)
            for study, figure in job_graph.study_figures
            if study == study_name
        ]
    return [job_graph.get_job(stage_name, study_name)]


@cache
def write_data_file(row_count):
    """Write a CSV file of a noisy 24-hour rhythm, with columns x and y, and return its path."""
    rng = np.random.default_rng(31)
    x = np.sort(rng.uniform(0, 1e5, row_count))
    y = np.cos(np.pi * x / 12) + rng.normal(size=row_count)
    path = Path(f"data{row_count}.csv").resolve()
    np.savetxt(path, np.column_stack([x, y]), fmt="%.6f", delimiter=",", header="x,y", comments="")
    return path


class _Study:
    """A study of `two_stage` with finished trials and curves, and a baseline for each stage."""

    def __init__(self, seed_count):
        self._seed_count = seed_count
        self._name = f"s{seed_count}"
        settings = {
            "orders": [_STUDY_ORDER],
            "size": _STUDY_SIZE,
            "seeds": seed_count,
            "seeds_per_job": 10,
            "schemes": {"two_stage": None},
        }
        self._job_graph = JobGraph(parse_config({"studies": {self._name: settings}}))
        self._curves_job = self._job_graph.get_job("curves", self._name)
        self._trial_files = self._job_graph.list_trial_files(self._name)
        self._module_recorder = ModuleHashRecorder()
        Path(".snakemake").mkdir(exist_ok=True)
        self.run_stage("trials")
        self.run_stage("curves")

    def run_stage(self, stage_name):
        """Execute the jobs of `stage_name` in this process, without Snakemake."""
        for job in list_stage_jobs(self._job_graph, self._name, stage_name):
            JobContext(job.request, self._module_recorder).execute_stage([job.primary_output])

    def run_trial_baseline(self):
        """Sample by rank-one updates in NumPy, and compute each learning curve by SVDs."""
        for seed in range(self._seed_count):
            points = baselines.run_two_stage(_STUDY_ORDER, _STUDY_SIZE, seed)
            baselines.compute_svd_curve(build_design_matrix((_STUDY_ORDER,), points))

    def run_curves_baseline(self):
        """Concatenate the trial files with xarray."""
        xr.concat(list(map(xr.load_dataset, self._trial_files)), "seed").to_netcdf("all.nc")

    def run_tables_baseline(self):
        """Write pandas' summary statistics of the variance at each sample count."""
        self._load_variances().groupby("m")["variance"].describe().to_csv("all.csv")

    def run_figures_baseline(self):
        """Draw as many figures as the workflow does, at the same widths and in the same formats."""
        formats_by_width = {6.4: ["pdf", "png"], 3.35: ["pdf"]}
        for name, width in product("abc", formats_by_width):
            figure = Figure((width, 4.8), dpi=150, layout="constrained")
            axes = figure.subplots()
            frame = self._load_variances()
            sns.lineplot(
                frame, x="m", y="variance", estimator="median", errorbar=("pi", 80), ax=axes
            )
            axes.set_yscale("log")
            for suffix in formats_by_width[width]:
                figure.savefig(f"{name}.{suffix}")

    def _load_variances(self):
        curves = xr.load_dataset(self._curves_job.primary_output)
        return curves["variance"].to_dataframe().reset_index()


@cache
def _create_study(seed_count):
    return _Study(seed_count)


def _prepare_stage(stage_name, run_baseline, seed_count):
    study = _create_study(seed_count)
    return partial(study.run_stage, stage_name), partial(run_baseline, study)


def _build_fit_script(*read_statements):
    """Return a command that solves the normal equations for the `frame` that is read."""
    statements = [
        "import numpy, pandas",
        f"from benchmarks.tasks import {_BASIS_NAME}",
        *read_statements,
        f"rows = {_BASIS_NAME}((3,), frame.x.values * numpy.pi / 12)",
        "numpy.linalg.solve(rows.T @ rows, rows.T @ frame.y.values)",
    ]
    return build_python_command("; ".join(statements))


def _prepare_fit_command(row_count):
    path = write_data_file(row_count)
    baseline = _build_fit_script(f"frame = pandas.read_csv({str(path)!r})")
    return [*COMMAND, "fit", path, "--period", "24", "--order", "3"], baseline


def _prepare_dated_fit_command(row_count):
    frame = pd.read_csv(write_data_file(row_count))
    frame["x"] = pd.Timestamp("2027-01-01") + pd.to_timedelta(frame["x"], "h").dt.round("s")
    frame.to_csv("dated.csv", index=False)
    baseline = _build_fit_script(
        "frame = pandas.read_csv('dated.csv', parse_dates=['x'])",
        "frame['x'] = (frame.x - frame.x[0]).dt.total_seconds() / 3600",
    )
    return [*COMMAND, "fit", "dated.csv", "--period", "24h", "--order", "3"], baseline


def _prepare_period_search_command(row_count):
    return [*COMMAND, "fit", write_data_file(row_count), "--period", "10..100"], None


def _prepare_grouped_fit_command(series_count):
    hours = np.arange(0, 48, 2)
    series_indices = np.arange(series_count).repeat(len(hours))
    columns = {
        "gene": [f"g{index}" for index in series_indices],
        "x": np.tile(hours, series_count),
        "y": np.random.default_rng(31).normal(size=len(series_indices)).round(4),
    }
    pd.DataFrame(columns).to_csv("by.csv", index=False)
    return [*COMMAND, "fit", "by.csv", "--by", "gene", "--period", "24", "--output", "o.csv"], None


def _prepare_subject_fit_command(subject_count):
    """The times are split into a date and an hour."""
    rng = np.random.default_rng(31)
    hours = np.tile(np.arange(0, 48, 2), subject_count)
    columns = {
        "subject": np.arange(subject_count).repeat(24),
        "date": np.where(hours < 24, "2027-03-01", "2027-03-02"),
        "hour": hours % 24,
        "y": (np.cos(np.pi * hours / 12) + rng.normal(size=len(hours))).round(4),
    }
    pd.DataFrame(columns).to_csv("subjects.csv", index=False)
    options = "--x date --x hour --y y --subject subject --period 24h"
    return [*COMMAND, "fit", "subjects.csv", *options.split()], None


def _prepare_period_range_design_command(day_count):
    options = f"--period 21h..27h --span {day_count}d --within 08:00..22:00 --size 14 --amplitude 1"
    return [*COMMAND, "design", *options.split()], None


def _prepare_planning_command(command_name, order):
    """Both baselines compute the lower bound; that of `design` also runs the exchange."""
    size = 3 * order + 1
    rows = f"{_BASIS_NAME}(({order},), numpy.linspace(-2.88, 2.88, {40 * order + 200}))"
    statements = ["from benchmarks.baselines import *", "import numpy"]
    if command_name == "design":
        arguments = ["design", "--size", size]
        statements.append(f"run_fedorov_exchange({rows}, {size})")
    else:
        np.savetxt("plan.csv", np.linspace(1, 23, size))
        arguments = ["score", "plan.csv"]
    statements.append(f"compute_relaxation_bound({rows})")
    command = [*COMMAND, *arguments, "--period", 24, "--order", order, "--within", "1..23"]
    return command, build_python_command("; ".join(statements))


def _build_stage_benchmark(stage_name, run_baseline, baseline_name):
    prepare_jobs = partial(_prepare_stage, stage_name, run_baseline)
    return Benchmark(f"workflow: {stage_name}", "seeds", _SEED_COUNTS, prepare_jobs, baseline_name)


BENCHMARKS = [
    _build_stage_benchmark("trials", _Study.run_trial_baseline, "rank-one NumPy and SVDs"),
    _build_stage_benchmark("curves", _Study.run_curves_baseline, "xarray.concat"),
    _build_stage_benchmark("tables", _Study.run_tables_baseline, "pandas describe"),
    _build_stage_benchmark("figures", _Study.run_figures_baseline, "seaborn.lineplot"),
    Benchmark("trigdesign fit", "rows", _ROW_COUNTS, _prepare_fit_command, "a pandas script"),
    Benchmark(
        "trigdesign fit, dates", "rows", _ROW_COUNTS, _prepare_dated_fit_command, "a pandas script"
    ),
    Benchmark(
        "trigdesign fit, range of periods", "rows", _ROW_COUNTS, _prepare_period_search_command
    ),
    Benchmark("trigdesign fit --by", "series", (10, 5000, 50_000), _prepare_grouped_fit_command),
    Benchmark("trigdesign fit --subject", "subjects", (5, 50, 500), _prepare_subject_fit_command),
    Benchmark(
        "trigdesign design, range of periods",
        "days",
        (2, 4, 40),
        _prepare_period_range_design_command,
    ),
    Benchmark(
        "trigdesign design",
        "order",
        (2, 4, 40),
        partial(_prepare_planning_command, "design"),
        "a Fedorov script",
    ),
    Benchmark(
        "trigdesign score",
        "order",
        (2, 5, 50),
        partial(_prepare_planning_command, "score"),
        "a NumPy script",
    ),
]
