"""Time and memory of the robust design and the surrogate, and the accuracy of Sobol indices."""

import sys
from functools import partial

import numpy as np

from benchmarks.measure import (
    measure_min_seconds,
    measure_process,
    print_table_header,
    print_table_row,
)
from benchmarks.misspecification.accuracy import SEED_COUNT, fit_robust_surrogate
from benchmarks.misspecification.functions import (
    ISHIGAMI,
    OTL_CIRCUIT,
    PEAK,
    compute_ishigami_indices,
)
from benchmarks.misspecification.peer_runner import GAUSSIAN_PROCESS

# The problems whose μ is nearest to 100.
TIMED_PROBLEMS = (ISHIGAMI, OTL_CIRCUIT, PEAK)
LARGE_DESIGN_SCRIPT = """
import trigdesign as td
td.sample("robust", td.Polynomials(4, inputs=10), 2002, seed=0)
"""
SOBOL_SAMPLE_COUNT = 150


def print_time_comparison():
    """Print our time to design and fit at 2μ points, and the Gaussian process's time to fit."""
    versions = GAUSSIAN_PROCESS.format_versions()
    print(f"\nSeconds. The peer's accuracy is that of the likeliest of three fits. {versions}.")
    print_table_header(
        "Function", "μ", "Points", "Ours, design and fit", "Peer, three fits", "Peer, one RBF fit"
    )
    for problem in TIMED_PROBLEMS:
        size = 2 * problem.dimension
        job = partial(fit_robust_surrogate, problem, size, seed=0)
        job()  # Excludes compilation from the time.
        our_seconds, _ = measure_min_seconds(job)
        x = problem.sample_sobol(size, seed=0)
        request = {"x": x, "y": problem.evaluate_target(x)}
        [peer_seconds] = GAUSSIAN_PROCESS.run_uncached("measure_fit_seconds", [request])
        print_table_row(
            problem.name, problem.dimension, size, our_seconds, sum(peer_seconds), peer_seconds[0]
        )


def print_large_design_usage():
    """Print the time and the peak memory of a large robust design in a new process."""
    usage = measure_process([sys.executable, "-c", LARGE_DESIGN_SCRIPT])
    print_table_header("Job, with imports", "Wall time (s)", "CPU time (s)", "Peak MB")
    print_table_row(
        "`robust`, 10 inputs, 1,001 terms, 2,002 points",
        usage.wall_seconds,
        usage.cpu_seconds,
        f"{usage.peak_memory_mb:.0f}",
    )


def print_sobol_index_errors():
    """Print the largest absolute error of Ishigami's Sobol indices, over inputs and seeds."""
    surrogates = [
        fit_robust_surrogate(ISHIGAMI, SOBOL_SAMPLE_COUNT, seed) for seed in range(SEED_COUNT)
    ]
    estimates = np.array([[each.sobol_first_order, each.sobol_total] for each in surrogates])
    max_errors = np.abs(estimates - compute_ishigami_indices()).max(axis=(0, 2))
    print_table_header("Largest error of the Sobol indices", "First order", "Total")
    print_table_row(f"Ishigami, {SOBOL_SAMPLE_COUNT} points, {SEED_COUNT} seeds", *max_errors)


def print_speed_tables():
    """Print the three tables. No result in them is cached."""
    print_time_comparison()
    print_large_design_usage()
    print_sobol_index_errors()
