"""Time and memory on the papers' problem and on larger ones, most of them beside a baseline.

Command-line arguments select groups of rows by their keys in `BENCHMARK_GROUPS`. The results are
in "Large jobs" of docs/performance.md. Files are written in a temporary directory.
"""

import json
import sys
import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import trigdesign as td
from benchmarks import baselines
from benchmarks.interfaces import (
    COMMAND,
    ROOT,
    build_job_command,
    build_python_command,
    write_data_file,
)
from benchmarks.library import draw_samples, run_incremental_learner
from benchmarks.measure import (
    measure_min_seconds,
    measure_peak_megabytes,
    measure_process,
    print_table_header,
    print_table_row,
)
from benchmarks.tasks import build_design_matrix

# The order of the papers' problem, for which μ = 201.
_PAPER_ORDER = 100
# The wall time of a short command is noisy, so the minimum of this many runs is reported.
_COMMAND_RUN_COUNT = 7
# The stems of the usage files of the jobs that aggregate trials or write tables.
_TABLE_JOB_NAMES = {"curves", "tables", "leaderboard", "complexity"}


def _print_comparison(name, job_seconds, baseline_seconds):
    """Print a row with both times and their ratio."""
    if job_seconds < baseline_seconds:
        ratio = f"{baseline_seconds / job_seconds:.3g}× as fast"
    else:
        ratio = f"{job_seconds / baseline_seconds:.3g}× the time"
    print_table_row(name, f"{job_seconds:.3g} s", f"{baseline_seconds:.3g} s", ratio)


def _print_usage(name, job_seconds, peak_memory_mb):
    """Print a row for a job that has no baseline."""
    print_table_row(name, f"{job_seconds:.3g} s", "", f"{peak_memory_mb:.0f} MB")


def _compare_functions(name, job, baseline_job):
    """Print the minimum wall times of two functions that take no arguments."""
    job_seconds, _ = measure_min_seconds(job)
    baseline_seconds, _ = measure_min_seconds(baseline_job)
    _print_comparison(name, job_seconds, baseline_seconds)


def _compare_commands(name, command, baseline_command):
    """Print the minimum wall times of two commands, which alternate so that both see one load."""
    job_times = []
    baseline_times = []
    for _ in range(_COMMAND_RUN_COUNT):
        job_times.append(measure_process(command).wall_seconds)
        baseline_times.append(measure_process(baseline_command).wall_seconds)
    _print_comparison(name, min(job_times), min(baseline_times))


def _build_snakemake_command(snakefile=ROOT / "Snakefile", core_count=2):
    return [sys.executable, "-m", "snakemake", "--cores", core_count, "--snakefile", snakefile]


def _prepare_study_command(name, settings):
    """Write a config file with one study, and return the command that runs it."""
    config_path = Path(f"{name}.json")
    config_path.write_text(json.dumps({"studies": {name: settings}}))
    return [*_build_snakemake_command(), "--configfile", config_path]


def measure_sampling():
    """Compare `td.sample` with rank-one updates in NumPy, and with the literal formulas."""
    space = td.Trigonometric(_PAPER_ORDER)
    size = 502
    for method, run_rank_one, run_literal in (
        ("two_stage", baselines.run_two_stage, baselines.run_literal_two_stage),
        ("cohn", baselines.run_cohn, baselines.run_literal_cohn),
    ):
        job_seconds, _ = measure_min_seconds(partial(td.sample, method, space, size))
        rank_one_seconds, _ = measure_min_seconds(partial(run_rank_one, _PAPER_ORDER, size))
        literal_seconds, _ = measure_min_seconds(partial(run_literal, _PAPER_ORDER, size))
        name = f"`{method}`, order {_PAPER_ORDER}"
        _print_comparison(f"{name}, against rank-one NumPy", job_seconds, rank_one_seconds)
        _print_comparison(f"{name}, against the literal formulas", job_seconds, literal_seconds)


def measure_learning():
    """Measure batch fits, learning curves and incremental updates."""
    _measure_fit()
    _measure_learning_curves()
    _measure_incremental_learner()
    run_large_fit = partial(td.fit, td.Trigonometric(1000), *draw_samples(10**7))
    fit_seconds, _ = measure_min_seconds(run_large_fit)
    peak_memory_mb = measure_peak_megabytes(run_large_fit)
    _print_usage("`fit`, 10⁷ samples, order 1000", fit_seconds, peak_memory_mb)


def _measure_fit():
    x, y = draw_samples(100_000)
    build_rows = partial(build_design_matrix, (_PAPER_ORDER,), x)
    job_seconds, model = measure_min_seconds(partial(td.fit, td.Trigonometric(_PAPER_ORDER), x, y))
    baseline_seconds, coefficients = measure_min_seconds(
        lambda: baselines.solve_normal_equations(build_rows(), y)
    )
    max_difference = np.abs(model.predict(x) - build_rows() @ coefficients).max()
    name = (
        f"`fit`, 10⁵ samples, order {_PAPER_ORDER}, against the normal equations "
        f"(apart by {max_difference:.0e})"
    )
    _print_comparison(name, job_seconds, baseline_seconds)


def _measure_learning_curves():
    space = td.Trigonometric(_PAPER_ORDER)
    for method in ("van_der_corput", "passive"):
        points = td.sample(method, space, 600, seed=31)
        _compare_functions(
            f"`learning_curve`, order {_PAPER_ORDER}, 600 `{method}` points, against SVDs",
            partial(td.learning_curve, space, points),
            partial(baselines.compute_svd_curve, build_design_matrix((_PAPER_ORDER,), points)),
        )


def _measure_incremental_learner():
    x, y = draw_samples(10_000)
    _compare_functions(
        f"10⁴ `IncrementalLearner.add`, order {_PAPER_ORDER}, against plain RLS",
        partial(run_incremental_learner, _PAPER_ORDER, x, y),
        partial(baselines.run_recursive_least_squares, _PAPER_ORDER, x, y),
    )
    x, y = draw_samples(2000)
    _compare_functions(
        "2,000 of them at order 200, reading `.variance` after each",
        partial(run_incremental_learner, 200, x, y, read_variance=True),
        partial(baselines.run_recursive_least_squares, 200, x, y),
    )


def measure_candidate_sets():
    """Measure `td.design` on large candidate sets with 40 existing points, in a new process."""
    for candidate_count in (25_000, 100_000):
        for input_name, order, shape in (
            ("one input", _PAPER_ORDER, candidate_count),
            ("two inputs", (6, 7), (candidate_count, 2)),
        ):
            statements = [
                "from benchmarks.tasks import draw_uniform_angles",
                "import trigdesign as td",
                f"existing = draw_uniform_angles(2, {shape})[:40]",
                f"candidates = draw_uniform_angles(1, {shape})",
                f"td.design(td.Trigonometric({order}), 260, existing, candidates)",
            ]
            usage = measure_process(build_python_command("; ".join(statements)))
            name = f"`design`, {candidate_count:,} candidates, μ ≈ 200, {input_name}"
            _print_usage(name, usage.wall_seconds, usage.peak_memory_mb)


def measure_fit_command():
    """Compare `trigdesign fit` on a large CSV file with only reading that file."""
    path = write_data_file(1_000_000)
    _compare_commands(
        "`trigdesign fit`, 10⁶ rows, against reading them with pandas",
        [*COMMAND, "fit", path, "--period", "24", "--order", "3"],
        build_python_command(f"import pandas; pandas.read_csv({str(path)!r})"),
    )


def measure_workflow_overhead():
    """Measure the workflow's overhead on many short trials, and on a run that is up to date."""
    order = 25
    size = 153
    seed_count = 5000
    methods = ("two_stage", "passive")
    study_command = _prepare_study_command(
        "scale",
        {"orders": [order], "size": size, "seeds": seed_count, "schemes": dict.fromkeys(methods)},
    )
    loop_source = (
        f"import trigdesign as td; space = td.Trigonometric({order}); "
        f"[td.learning_curve(space, td.sample(method, space, {size}, seed)) "
        f"for method in {methods} for seed in range({seed_count})]"
    )
    loop_usage = measure_process(build_python_command(loop_source))
    study_usage = measure_process(study_command)
    _print_comparison(
        f"{len(methods) * seed_count:,} trials at order {order}: CPU time against a bare loop",
        study_usage.cpu_seconds,
        loop_usage.cpu_seconds,
    )
    Path("empty.smk").write_text("rule all:\n    input: 'empty.smk'\n")
    _compare_commands(
        "A run with nothing to do, against an empty Snakefile",
        study_command,
        _build_snakemake_command("empty.smk"),
    )
    _measure_aggregation(Path("results/scale/curves.nc"))


def _measure_aggregation(curves_path):
    """Rerun the job that wrote `curves_path`, and print its memory beyond that of its imports."""
    array_megabytes = xr.load_dataset(curves_path).nbytes / 1e6
    (settings_path,) = Path(".snakemake").glob("**/settings/results.aggregation-*.json")
    import_command = build_python_command("import trigdesign.study.results.aggregation")
    import_megabytes = measure_process(import_command).peak_memory_mb
    job_megabytes = measure_process(build_job_command(settings_path, curves_path)).peak_memory_mb
    result = (
        f"{job_megabytes - import_megabytes:.0f} MB above imports; "
        f"the arrays are {array_megabytes:.0f} MB"
    )
    print_table_row("Aggregating those trials", "", "", result)


def measure_high_order_study():
    """Measure the CPU time of a study at order 10,000, and the memory of its largest process."""
    settings = {"orders": [10_000], "size": 50_002, "seeds": 1, "schemes": {"two_stage": None}}
    usage = measure_process(_prepare_study_command("large", settings))
    _print_usage("`two_stage`, order 10,000, as a study", usage.cpu_seconds, usage.peak_memory_mb)


def measure_default_study():
    """Measure the default study's speedup on two cores, and its CPU time by kind of job."""
    usages = {}
    for core_count in (1, 2):
        directory = Path(f"cores{core_count}")
        directory.mkdir()
        command = _build_snakemake_command(core_count=core_count)
        usages[core_count] = measure_process(command, directory)
    _print_comparison(
        "The default study on two cores, against one",
        usages[2].wall_seconds,
        usages[1].wall_seconds,
    )
    total_seconds = usages[2].cpu_seconds
    cpu_seconds = _sum_job_cpu_seconds(Path("cores2/results"))
    cpu_seconds["imports and Snakemake"] = total_seconds - sum(cpu_seconds.values())
    fractions = [f"{kind} {seconds / total_seconds:.0%}" for kind, seconds in cpu_seconds.items()]
    print_table_row("Its CPU time", f"{total_seconds:.3g} s", "", ", ".join(fractions))


def _sum_job_cpu_seconds(results_directory):
    """Return the CPU time of each kind of job, which excludes the fork server's imports."""
    cpu_seconds = {"trials": 0.0, "figures": 0.0, "tables": 0.0}
    for path in results_directory.glob("*/benchmarks/**/*.tsv"):
        # Trials and the theory's figures are in subdirectories, and other jobs are at the top.
        if path.parent.name not in {"benchmarks", "figures"}:
            kind = "trials"
        elif path.parent.name == "benchmarks" and path.stem in _TABLE_JOB_NAMES:
            kind = "tables"
        else:
            kind = "figures"
        cpu_seconds[kind] += pd.read_csv(path, sep="\t")["cpu_time"].sum()
    return cpu_seconds


BENCHMARK_GROUPS = {
    "sampling": measure_sampling,
    "learning": measure_learning,
    "candidates": measure_candidate_sets,
    "command": measure_fit_command,
    "workflow": measure_workflow_overhead,
    "high_order": measure_high_order_study,
    "default_study": measure_default_study,
}


def main():
    """Print the rows of the groups named on the command line, or of all groups."""
    selected_names = sys.argv[1:] or BENCHMARK_GROUPS
    print_table_header("Job", "Ours", "Baseline", "Result")
    with tempfile.TemporaryDirectory() as working_directory, chdir(working_directory):
        for name, run_group in BENCHMARK_GROUPS.items():
            if name in selected_names:
                run_group()


if __name__ == "__main__":
    main()
