"""Comparison of `td.design` with AlgDesign, pydoe and python-sensors on the reference tasks.

These peer libraries are installed under benchmarks/.peers. AlgDesign needs micromamba, mamba or
conda.
"""

import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import trigdesign as td
from benchmarks.measure import measure_min_seconds, print_table_header, print_table_row
from benchmarks.tasks import TASKS

PEERS_DIRECTORY = Path(__file__).parent / ".peers"
PEER_PYTHON = PEERS_DIRECTORY / "python/bin/python"
RSCRIPT = PEERS_DIRECTORY / "r/bin/Rscript"
TIMEOUT_SECONDS = 60
# The values of `effort` that are tried, in order, to reach AlgDesign's J.
EFFORTS = (0.01, 0.03, 0.1, 0.3, 1)
ALGDESIGN_SCRIPT = """
library(AlgDesign); set.seed(1); arguments <- commandArgs(TRUE); A <- read.table(arguments[1])
time <- system.time(d <- optFederov(~.-1, A, nTrials=as.integer(arguments[2]), criterion="A"%s))
cat(time[[1]], d$rows - 1)
"""
# For each task, the arguments with which AlgDesign does best, and the copies of each candidate.
ALGDESIGN_SETTINGS = {
    "small": (", nullify=1, nRepeats=1", 1),
    "saturated": (", nullify=1, nRepeats=1", 1),
    "torus": (", nullify=1, nRepeats=1", 1),
    "oversampled": (", nRepeats=1", 1),
    "augment": (", augment=TRUE, rows=1:25", 1),
    "waking-hours": ("", 5),
    "arc": ("", 5),
}
# The Python peers do not support existing points, and pydoe does not support weights.
UNSUPPORTED_TASKS = {
    "pydoe": {"augment", "uneven-noise"},
    "sensors": {"augment"},
    "sensors_tpgr": {"augment"},
}


class RunResult(NamedTuple):
    """The integrated variance J of a design and its run time, or the reason for a failure."""

    variance: float = np.inf
    elapsed_seconds: float = np.nan
    failure: str = ""

    def format_cell(self):
        """Return the text of this result in the table."""
        return self.failure or f"{self.variance:.5f} ({self.elapsed_seconds:.2f} s)"


def install_algdesign():
    """Create a conda environment with R and AlgDesign, unless it exists."""
    if RSCRIPT.exists():
        return
    conda = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
    if conda is None:
        sys.exit("AlgDesign is installed with micromamba, mamba or conda; none is on the PATH")
    channel_options = ["--override-channels", "-c", "conda-forge"]
    subprocess.run(
        [conda, "create", "-qy", "-p", PEERS_DIRECTORY / "r", *channel_options, "r-algdesign"],
        check=True,
    )


def install_python_packages(*packages):
    """Install `packages` in the peers' virtual environment, which is created if necessary."""
    subprocess.run([sys.executable, "-m", "venv", PEERS_DIRECTORY / "python"], check=True)
    subprocess.run([PEERS_DIRECTORY / "python/bin/pip", "install", "-q", *packages], check=True)


def run_peer(command, task, points, size):
    """Return the `RunResult` of `command`, which selects `size` of `points`.

    If `size` exceeds `task.size`, then `points` starts with the task's existing points.
    """
    with tempfile.NamedTemporaryFile("w") as matrix_file:
        np.savetxt(matrix_file, task.build_whitened_matrix(points))
        matrix_file.flush()
        arguments = [*command, matrix_file.name, str(size)]
        try:
            completed = subprocess.run(arguments, capture_output=True, timeout=TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            return RunResult(failure=f"over {TIMEOUT_SECONDS} s")
    if completed.returncode:
        return RunResult(failure="failed")
    elapsed, *indices = completed.stdout.split()
    first_new_index = size - task.size
    new_indices = [index for index in map(int, indices) if index >= first_new_index]
    return RunResult(task.compute_variance(points[new_indices]), float(elapsed))


def run_algdesign(task_name, task):
    """Return the `RunResult` of AlgDesign's `optFederov` with its best settings for the task."""
    extra_arguments, copy_count = ALGDESIGN_SETTINGS.get(task_name, ("", 1))
    points = np.array([*task.existing, *task.candidates.repeat(copy_count, axis=0)])
    source = (ALGDESIGN_SCRIPT % extra_arguments).strip().replace("\n", "; ")
    return run_peer([RSCRIPT, "-e", source], task, points, task.size + len(task.existing))


def run_python_peer(peer_name, task_name, task):
    """Return the `RunResult` of the optimizer `peer_name` in peer_worker.py."""
    if task_name in UNSUPPORTED_TASKS[peer_name]:
        return RunResult(failure="unsupported")
    command = [PEER_PYTHON, Path(__file__).with_name("peer_worker.py"), peer_name]
    return run_peer(command, task, task.candidates, task.size)


def measure_time_to_target(run_design, task, target_variance):
    """Return the run time at the lowest effort that reaches `target_variance`, or infinity.

    The time includes the lower bound and the validation of the arguments.
    """
    for effort in EFFORTS:
        elapsed, plan = measure_min_seconds(partial(run_design, effort=effort))
        if task.compute_variance(plan.points) <= target_variance * (1 + 1e-9):
            return elapsed
    return np.inf


def compare_on_task(task_name, task):
    """Print the row of one task, and return the speedups over AlgDesign, or None if it failed.

    The first speedup is at the default effort, and the second at the effort that reaches its J.
    """
    space = td.Trigonometric(task.order)
    run_design = partial(
        td.design, space, task.size, task.existing, task.candidates, noise=task.noise
    )
    elapsed, plan = measure_min_seconds(run_design, budget_seconds=6)
    algdesign_result = run_algdesign(task_name, task)
    pydoe_result = run_python_peer("pydoe", task_name, task)
    sensors_result = min(
        (run_python_peer(peer_name, task_name, task) for peer_name in ("sensors", "sensors_tpgr")),
        key=lambda result: result.variance,
    )
    speedups = None
    time_to_target_cell = ""
    if not algdesign_result.failure:
        time_to_target = measure_time_to_target(run_design, task, algdesign_result.variance)
        time_to_target_cell = f"{1e3 * time_to_target:.3g} ms"
        speedups = algdesign_result.elapsed_seconds / np.array([elapsed, time_to_target])
    print_table_row(
        task_name,
        f"{plan.lower_bound:.4f}",
        RunResult(task.compute_variance(plan.points), elapsed).format_cell(),
        algdesign_result.format_cell(),
        time_to_target_cell,
        pydoe_result.format_cell(),
        sensors_result.format_cell(),
    )
    return speedups


def main():
    """Install the peers, and print the table and the geometric means of the speedups."""
    install_algdesign()
    install_python_packages("pydoe", "python-sensors")
    print_table_header(
        "Task", "Bound", "trigdesign", "AlgDesign", "Ours, to reach that", "pydoe", "python-sensors"
    )
    results = [compare_on_task(task_name, task) for task_name, task in TASKS.items()]
    speedup_columns = np.array([speedups for speedups in results if speedups is not None]).T
    for title, speedups in zip(("At the default effort", "To its J"), speedup_columns, strict=True):
        geometric_mean = np.exp(np.log(speedups).mean())
        print(f"\n{title}, times AlgDesign's speed: {geometric_mean:.1f}, from", speedups.round(1))


if __name__ == "__main__":
    main()
