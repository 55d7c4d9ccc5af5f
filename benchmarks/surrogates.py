"""Scaling benchmarks of input distributions, designs for misspecified models, and surrogates.

The `prepare_` functions follow `benchmarks.library`. `benchmarks.misspecification` compares
`robust` and `fit_surrogate` with other libraries.
"""

from functools import cache, partial

import numpy as np
from scipy import linalg, stats

import trigdesign as td
from benchmarks.library import SAMPLE_COUNTS, SEED
from benchmarks.measure import Benchmark

_INPUT_COUNT = 4
# These orders have 5, 35 and 330 parameters.
_ORDERS = (1, 3, 7)
_CANDIDATES_PER_PARAMETER = 10


def evaluate_test_function(x):
    """Return a smooth function with an interaction, at points with `_INPUT_COUNT` inputs."""
    return np.exp(0.7 * x[:, 0] * x[:, 1]) + np.cos(2 * x[:, 2]) / (3 + x[:, 3])


def _create_space(order):
    return td.Polynomials(order, inputs=_INPUT_COUNT)


def _prepare_sampling(method, order):
    space = _create_space(order)
    return partial(td.sample, method, space, 2 * space.dimension, SEED), None


def _prepare_fekete_points(order):
    """Both choose as many points as there are parameters."""
    space = _create_space(order)

    def run_baseline():
        shape = _CANDIDATES_PER_PARAMETER * space.dimension, _INPUT_COUNT
        candidates = np.cos(np.random.default_rng(SEED).uniform(0, np.pi, shape))
        rows = space.basis(candidates)
        normalized_rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
        return candidates[linalg.qr(normalized_rows.T, mode="r", pivoting=True)[1][: rows.shape[1]]]

    return partial(td.sample, "wafp", space, space.dimension, SEED), run_baseline


def _prepare_sobol_points(point_count):
    return (
        partial(td.sample, "sobol", _create_space(1), point_count, SEED),
        lambda: stats.qmc.Sobol(_INPUT_COUNT, rng=SEED).random(point_count),
    )


def _prepare_distribution(order):
    scales = iter(np.linspace(1, 2, 1000))  # A new distribution in each run defeats any cache.
    return lambda: td.Polynomials(order, 1, distribution=stats.gamma(3, scale=next(scales))), None


def _prepare_kernel_space(dimension):
    return partial(td.KernelSpace, lambda x, z: np.exp(-np.abs(x - z)), dimension, (0, 1)), None


def _fit_surrogate(sample_count):
    x = np.random.default_rng(SEED).uniform(-1, 1, (sample_count, _INPUT_COUNT))
    return td.fit_surrogate(_create_space(2), x, evaluate_test_function(x))


_get_cached_surrogate = cache(_fit_surrogate)


def _prepare_surrogate_fit(sample_count):
    return partial(_fit_surrogate, sample_count), None


def _prepare_sobol_indices(sample_count):
    return lambda: _fit_surrogate(sample_count).sobol_total, None


def _prepare_prediction(method_name, point_count):
    x = np.random.default_rng(SEED + 1).uniform(-1, 1, (point_count, _INPUT_COUNT))
    return partial(getattr(_get_cached_surrogate(100), method_name), x), None


BENCHMARKS = [
    Benchmark("Polynomials, distribution", "order", (1, 3, 30), _prepare_distribution),
    Benchmark("KernelSpace", "dimension", (3, 10, 100), _prepare_kernel_space),
    Benchmark("robust", "order", _ORDERS, partial(_prepare_sampling, "robust")),
    Benchmark("alice", "order", _ORDERS, partial(_prepare_sampling, "alice")),
    Benchmark("wafp", "order", _ORDERS, _prepare_fekete_points, "pivoted QR"),
    Benchmark("sobol", "points", (64, 4096, 32_768), _prepare_sobol_points, "scipy.stats.qmc"),
    Benchmark("fit_surrogate", "samples", (20, 60, 600), _prepare_surrogate_fit),
    Benchmark("fit_surrogate, .sobol_total", "samples", (20, 60, 600), _prepare_sobol_indices),
    Benchmark(
        "Surrogate.predict", "points", SAMPLE_COUNTS, partial(_prepare_prediction, "predict")
    ),
    Benchmark("Surrogate.std", "points", SAMPLE_COUNTS, partial(_prepare_prediction, "std")),
]
