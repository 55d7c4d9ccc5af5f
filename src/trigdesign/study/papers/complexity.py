"""The workflow stage that measures the time and memory complexity stated in P1 Table 1.

Each of the paper's three formulas for the fitted function, and `td.fit`, is benchmarked at several
sample counts M. The empirical exponent is the slope of a least-squares line on log-log axes.

P1 is Sugiyama and Ogawa's paper on optimal sampling in trigonometric polynomial spaces, and μ is
the number of parameters.
"""

import time
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign._utils.table_formats import write_table
from trigdesign.regression.least_squares import fit
from trigdesign.regression.streaming import StreamingLearner
from trigdesign.spaces.trigonometric import Trigonometric
from trigdesign.study.papers.verdicts import Claim, format_verdict, write_claims

_SPACE = Trigonometric(10)
_PREDICTION_POINT = np.zeros(1)
# A measured exponent this close to the published integer confirms it, and excludes its neighbors.
_EXPONENT_TOLERANCE = 0.35
# The kernel matrix has rank μ, so eigenvalues below this relative size are rounding error.
_PSEUDO_INVERSE_CUTOFF = 1e-10
# A benchmark is repeated until its untraced runs have taken this long, to reduce timing noise.
_MIN_TOTAL_SECONDS = 0.05
# A fast benchmark stops after this many runs instead.
_MAX_RUN_COUNT = 50
# A run that takes this long is measured only once.
_MIN_SINGLE_RUN_SECONDS = 0.2

BenchmarkFunction = Callable[[], object]


class _Benchmark(NamedTuple):
    """One way to compute the fitted function, and the sample counts at which it is measured."""

    #: Prepares the data for a sample count, and returns the computation to measure.
    build_function: Callable[[int], BenchmarkFunction]
    #: The sample counts, as multiples of μ.
    size_multiples: Array
    #: The exponent of M in Table 1, or None if the paper does not cover the method.
    published_exponent: int | None


def _build_pseudo_inverse_benchmark(sample_count: int) -> BenchmarkFunction:
    """Return P1 Equation (18) as written. Table 1 states M², but the pseudo-inverse tends to M³."""
    x, y = _draw_random_samples(sample_count)
    return lambda: (
        _SPACE.kernel(_PREDICTION_POINT, x)
        @ (np.linalg.pinv(_SPACE.kernel(x), _PSEUDO_INVERSE_CUTOFF, hermitian=True) @ y)
    )


def _build_kernel_sum_benchmark(sample_count: int) -> BenchmarkFunction:
    """Return the kernel sum of P1 Theorem 4, which needs no inverse on an optimal design."""
    x = _SPACE.build_equispaced_points(sample_count)
    y = np.random.default_rng(0).normal(size=sample_count)
    return lambda: _SPACE.kernel(_PREDICTION_POINT, x) @ y / sample_count


def _build_streaming_benchmark(sample_count: int) -> BenchmarkFunction:
    """Return the prediction from μ running means, of P1 Theorem 5."""
    learner = StreamingLearner(_SPACE)
    learner.add(np.random.default_rng(0).normal(size=sample_count))
    return lambda: learner.predict(_PREDICTION_POINT)


def _build_least_squares_benchmark(sample_count: int) -> BenchmarkFunction:
    """Return the library's general fit and prediction, on random points."""
    x, y = _draw_random_samples(sample_count)
    return lambda: fit(_SPACE, x, y).predict(_PREDICTION_POINT)


def _draw_random_samples(sample_count: int) -> tuple[Array, Array]:
    """Return uniform points on the circle and standard normal values, from a fixed seed."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-np.pi, np.pi, sample_count)
    y = rng.normal(size=sample_count)
    return x, y


_BENCHMARKS = {
    "Equation (18)": _Benchmark(_build_pseudo_inverse_benchmark, 2 ** np.array([4, 5, 6, 6.5]), 2),
    "Theorem 4": _Benchmark(_build_kernel_sum_benchmark, 2 ** np.arange(8, 14), 1),
    "Theorem 5": _Benchmark(_build_streaming_benchmark, 4 ** np.arange(2, 8), 0),
    "td.fit on any points": _Benchmark(_build_least_squares_benchmark, 2 ** np.arange(9, 15), None),
}


def _measure_time_and_memory(function: BenchmarkFunction) -> tuple[float, int]:
    """Return the minimum CPU seconds of several runs, and the peak bytes of the first run."""
    # Tracing adds a few milliseconds to a run, so untraced runs follow unless it is much longer.
    tracemalloc.start()
    durations = [_measure_cpu_seconds(function)]
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    if durations[0] > _MIN_SINGLE_RUN_SECONDS:
        return durations[0], peak_bytes
    while sum(durations[1:]) < _MIN_TOTAL_SECONDS and len(durations) < _MAX_RUN_COUNT:
        durations.append(_measure_cpu_seconds(function))
    return min(durations), peak_bytes


def _measure_cpu_seconds(function: BenchmarkFunction) -> float:
    start = time.thread_time()
    function()
    return time.thread_time() - start


def evaluate_complexity_claims(
    method_name: str, measurements: Array, published_exponent: int | None
) -> Iterator[Claim]:
    """Yield the empirical exponents of time and of memory, each compared with the published one.

    Parameters
    ----------
    method_name : str
        The name of the benchmark, for the text of the claims.
    measurements : ndarray of shape (size_count, 3)
        The sample count, CPU seconds and peak bytes of each measurement.
    published_exponent : int or None
        The exponent of M in P1 Table 1. With None, the claims have no verdict.
    """
    sample_counts, seconds, peak_bytes = measurements.T
    for resource, costs in {"time": seconds, "memory": peak_bytes}.items():
        coefficients, covariance = np.polyfit(np.log(sample_counts), np.log(costs), 1, cov=True)
        exponent = coefficients[0]
        if published_exponent is None:
            source = "ours"
            published = ""
            verdict = ""
        else:
            source = "P1 Table 1"
            published = str(published_exponent)
            verdict = format_verdict(abs(exponent - published_exponent) < _EXPONENT_TOLERANCE)
        yield Claim(
            source=source,
            claim=(
                f"{method_name}: {resource} grows as this power of M, "
                f"to within {_EXPONENT_TOLERANCE}"
            ),
            published=published,
            ours=f"{exponent:z.2f}".replace("-", "−"),
            spread=f"standard error {np.sqrt(covariance[0, 0]):.2f}",
            verdict=verdict,
        )


def run_stage(output: Path, settings: None, job: object) -> None:
    """Run the benchmarks, and write the measurements to `output` and the claims beside it."""
    rows: list[list[object]] = []
    claims: list[Claim] = []
    for name, benchmark in _BENCHMARKS.items():
        sample_counts = (_SPACE.dimension * benchmark.size_multiples).astype(int).tolist()
        # A warm-up run keeps lazy imports out of the measurements.
        benchmark.build_function(sample_counts[0])()
        measurements = []
        for sample_count in sample_counts:
            seconds, peak_bytes = _measure_time_and_memory(benchmark.build_function(sample_count))
            measurements.append([sample_count, seconds, peak_bytes])
            rows.append([name, sample_count, seconds, peak_bytes])
        claims.extend(
            evaluate_complexity_claims(name, np.array(measurements), benchmark.published_exponent)
        )
    write_table(output, ["method", "samples", "seconds", "bytes"], rows)
    write_claims(output.parent, claims)
