"""Each job's peak memory on a cluster node against its request, for every built-in method.

A node runs the job beside two Snakemake processes, so the peak is the job's plus twice that of a
dry run. As on a node, each job starts without the fork server. The kernel cache starts empty.

Command-line arguments select the studies whose names contain one of them. The exit status is 1 if
any job exceeds its request.
"""

import json
import os
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np

from benchmarks.interfaces import build_job_command, list_stage_jobs
from benchmarks.measure import measure_process, print_table_header, print_table_row
from trigdesign._utils.errors import InputError
from trigdesign.schemes._common.definition import list_method_names
from trigdesign.study import SNAKEFILE
from trigdesign.study.config.schema import parse_config
from trigdesign.study.jobs.graph import JobGraph

_STUDY_NAME = "s"
# The number of Snakemake processes that run beside a job on a cluster node.
_SNAKEMAKE_PROCESS_COUNT = 2

SCHEMES = {name: {"method": name} for name in list_method_names()} | {
    "two_stage, all": {"method": "two_stage", "candidates": "all"},
    "two_stage, 5000": {"method": "two_stage", "candidates": 5000},
    "cohn, 2000": {"method": "cohn", "references": 2000},
}
# A lower `effort` shortens a search, but allocates the same arrays.
for name in ("anytime", "optimized"):
    SCHEMES[name]["effort"] = 0.05
# These learners hold matrices of the sample count squared, which matters only in a large study.
LEARNER_SCHEMES = {name: {"method": "passive", "learner": name} for name in ("gls", "surrogate")}
TWO_PER_PARAMETER = {"per_dimension": 2}
FIT_SETTINGS = {"target": "runge", "metrics": ["max_error", "condition"]}
POOL_SETTINGS = {"file": "pool.csv", "x": ["a", "b", "c", "d", "site"], "y": "y"}
STUDIES = {
    "smallest": {"orders": [1], "size": 5, "target": "random"},
    "order 100": {"orders": [100], "size": TWO_PER_PARAMETER},
    "order 60, fitted": {"orders": [60], "size": TWO_PER_PARAMETER} | FIT_SETTINGS,
    "correlated": {"orders": [5], "size": 600, "noise": {"length": 0.1, "shared": 0.5}},
    "sphere": {"space": "sphere", "orders": [9], "size": TWO_PER_PARAMETER},
    "torus": {"orders": [[2, 2, 2]], "size": TWO_PER_PARAMETER},
    **{
        f"{input_count} inputs": {
            "space": {"name": "polynomials", "inputs": input_count},
            "orders": [order],
            "size": TWO_PER_PARAMETER,
        }
        | FIT_SETTINGS
        for input_count, order in [(4, 4), (6, 1), (8, 2), (10, 2), (20, 1)]
    },
    "pool": {
        "space": "polynomials",
        "orders": [2],
        "size": TWO_PER_PARAMETER,
        "pool": POOL_SETTINGS,
    },
}
# Each value is (settings, the labels of the schemes that are practical at that size).
LARGE_STUDIES = {
    "order 2000": (
        {"orders": [2000], "size": TWO_PER_PARAMETER},
        ["passive", "two_stage", "equispaced", "christoffel", "leja", "jittered"],
    ),
    "order 500, fitted": ({"orders": [500], "size": 1100} | FIT_SETTINGS, ["passive", "two_stage"]),
    "3,000 samples, fitted": (
        {
            "space": {"name": "polynomials", "inputs": 6},
            "orders": [4],
            "size": 3000,
            "checkpoints": [3000],
            "target": "runge",
        },
        list(LEARNER_SCHEMES),
    ),
    "long": (
        {"orders": [5], "size": 500_000},
        ["passive", "two_stage", "christoffel", "van_der_corput", "equispaced", "volume"],
    ),
}


def write_pool_file(row_count=100_000):
    """Write the pool's CSV file, with a response, four numeric inputs and a categorical one."""
    rng = np.random.default_rng(0)
    sites = rng.choice(["north", "south", "east", "west"], row_count)
    numeric_rows = rng.lognormal(size=(row_count, 5))
    lines = ["y,a,b,c,d,site"]
    for values, site in zip(numeric_rows, sites, strict=True):
        lines.append(",".join([*(f"{value:.3f}" for value in values), site]))
    Path(POOL_SETTINGS["file"]).write_text("\n".join(lines))


def build_config(study_settings, scheme_labels):
    """Return a config with one study, which runs one seed of each scheme in `scheme_labels`."""
    schemes = {label: (SCHEMES | LEARNER_SCHEMES)[label] for label in scheme_labels}
    return {"studies": {_STUDY_NAME: study_settings | {"seeds": 1, "schemes": schemes}}}


def is_applicable(study_settings, scheme_label):
    """Return whether config validation accepts the scheme in this study."""
    try:
        JobGraph(parse_config(build_config(study_settings, [scheme_label])))
    except InputError:
        return False
    return True


def measure_job_megabytes(job):
    """Run `job`, a `JobSpec`, in a new process, and return its peak memory in MB."""
    settings_path = Path("settings.json")
    settings_path.write_text(json.dumps({"request": job.request}))
    return measure_process(build_job_command(settings_path, job.primary_output)).peak_memory_mb


def measure_study(study_settings, scheme_labels):
    """Run a study in the working directory, and yield (job name, peak MB, requested MB).

    A trial job is named by its scheme. The figure jobs all request the same memory, so they are
    reported together, by their highest peak.
    """
    if "pool" in study_settings:
        write_pool_file()
    scheme_labels = [label for label in scheme_labels if is_applicable(study_settings, label)]
    config = build_config(study_settings, scheme_labels)
    Path("config.yaml").write_text(json.dumps(config))
    dry_run_command = [sys.executable, "-m", "snakemake", "--dry-run", "--snakefile", SNAKEFILE]
    snakemake_megabytes = measure_process(dry_run_command).peak_memory_mb

    graph = JobGraph(parse_config(config))
    trial_jobs = graph.get_job("curves", _STUDY_NAME).upstream_jobs
    jobs_by_name = {label: [job] for label, job in zip(scheme_labels, trial_jobs, strict=True)}
    for stage_name in ("curves", "tables", "figures"):
        jobs_by_name[stage_name] = list_stage_jobs(graph, _STUDY_NAME, stage_name)
    for name, jobs in jobs_by_name.items():
        job_megabytes = max(map(measure_job_megabytes, jobs))
        peak_megabytes = job_megabytes + _SNAKEMAKE_PROCESS_COUNT * snakemake_megabytes
        yield name, peak_megabytes, jobs[0].memory_megabytes + graph.snakemake_megabytes


def main():
    """Print the table of the selected studies, and exit with 1 if a peak exceeds its request."""
    name_filters = sys.argv[1:]
    studies = {name: (settings, SCHEMES) for name, settings in STUDIES.items()} | LARGE_STUDIES
    print_table_header("Study", "Job", "Peak MB", "Requested MB", "Ratio")
    ratios = []
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ["NUMBA_CACHE_DIR"] = cache_directory
        for study_name, (settings, scheme_labels) in studies.items():
            if name_filters and not any(text in study_name for text in name_filters):
                continue
            with tempfile.TemporaryDirectory() as working_directory, chdir(working_directory):
                for job_name, peak_mb, requested_mb in measure_study(settings, scheme_labels):
                    ratio = peak_mb / requested_mb
                    ratios.append(ratio)
                    print_table_row(study_name, job_name, round(peak_mb), requested_mb, ratio)
    print(f"\n{len(ratios)} jobs; peak over request from {min(ratios):.2f} to {max(ratios):.2f}")
    sys.exit(int(max(ratios) > 1))


if __name__ == "__main__":
    main()
