"""Measurement of time and peak memory, and printing of Markdown tables."""

import math
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from typing import NamedTuple

# The minimum time of a fast job is stable after this many runs.
_MAX_RUNS = 20
# A first run may take this long only to import modules and load kernels, so it is repeated.
_WARM_UP_SECONDS = 3
# A child process inherits its parent's peak memory, so the command is started by a small process.
_LAUNCHER_SCRIPT = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3)
"""


class ProcessUsage(NamedTuple):
    """The resources that a command used.

    `cpu_seconds` is the sum over the command and its descendants. `peak_memory_mb` is the peak
    resident memory of the largest of those processes, not their total.
    """

    wall_seconds: float
    cpu_seconds: float
    peak_memory_mb: float


def measure_min_seconds(job, budget_seconds=1.0):
    """Call `job` until `budget_seconds` are used; return the minimum time and the last result."""
    run_times = []
    while len(run_times) < _MAX_RUNS and (
        sum(run_times) < budget_seconds or (len(run_times) == 1 and run_times[0] < _WARM_UP_SECONDS)
    ):
        start = time.perf_counter()
        result = job()
        run_times.append(time.perf_counter() - start)
    return min(run_times), result


def measure_peak_megabytes(job):
    """Return the peak memory, in MB, that `tracemalloc` records during one call of `job`."""
    tracemalloc.start()
    job()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak_bytes / 1e6


def measure_process(command, working_directory=None):
    """Run `command`, a list of arguments, with its output discarded; return its `ProcessUsage`."""
    arguments = [sys.executable, "-S", "-c", _LAUNCHER_SCRIPT, *map(str, command)]
    output = subprocess.check_output(arguments, cwd=working_directory)
    return ProcessUsage(*map(float, output.split()))


def print_table_row(*cells):
    """Print one row of a Markdown table, with floats rounded to three significant digits."""
    texts = [f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells]
    print("|", " | ".join(texts), "|", flush=True)


def print_table_header(*column_names):
    """Print a blank line and the header of a Markdown table."""
    print()
    print_table_row(*column_names)
    print_table_row(*["---"] * len(column_names))


class Benchmark(NamedTuple):
    """One row of the scaling table.

    Attributes
    ----------
    name : str
        The printed name of the row.
    size_name : str
        The quantity that `sizes` counts, such as "order" or "samples".
    sizes : tuple of int
        Three problem sizes. The last two differ by a factor of about 10, so the base-10 logarithm
        of their time ratio estimates the exponent of the cost.
    prepare_jobs : callable
        Maps a size to (trigdesign's job, the baseline job or None). A job is a function without
        arguments, or a command as a list of arguments.
    baseline_name : str
        The printed description of the baseline.
    """

    name: str
    size_name: str
    sizes: tuple
    prepare_jobs: Callable
    baseline_name: str = ""

    def measure_table_row(self):
        """Run the jobs at every size, and return the formatted cells of the row."""
        milliseconds = []
        speedups = []
        for size in self.sizes:
            job, baseline_job = self.prepare_jobs(size)
            job_seconds = _measure_job_seconds(job)
            milliseconds.append(1e3 * job_seconds)
            if baseline_job:
                speedups.append(_measure_job_seconds(baseline_job) / job_seconds)
        # Memory is measured at the largest size only.
        memory_mb = (
            measure_peak_megabytes(job) if callable(job) else measure_process(job).peak_memory_mb
        )
        return (
            self.name,
            f"{self.size_name} {' / '.join(f'{size:,}' for size in self.sizes)}",
            " / ".join(f"{value:,.0f}" if value > 9 else f"{value:.2g}" for value in milliseconds),
            f"{memory_mb:.0f}",
            f"{math.log10(milliseconds[2] / milliseconds[1]):z.1f}",
            " / ".join(f"{value:.0f}" if value > 10 else f"{value:.1f}" for value in speedups),
            self.baseline_name,
        )


def _measure_job_seconds(job):
    """Return the minimum wall time over repeated runs of a function or a command."""
    if callable(job):
        min_seconds, _ = measure_min_seconds(job, budget_seconds=0.4)
        return min_seconds
    return min(measure_process(job).wall_seconds for _ in range(3))
