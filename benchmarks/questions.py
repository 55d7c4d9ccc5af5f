"""Scaling benchmarks of further design criteria and sampling methods, and of rhythm analysis.

The `prepare_` functions follow `benchmarks.library`. The baseline job is None where no short
NumPy script computes a comparable result.
"""

from functools import partial

import numpy as np
from scipy import signal, stats

import trigdesign as td
from benchmarks import baselines
from benchmarks.library import (
    LOW_ORDERS,
    NORMAL_EQUATIONS,
    SAMPLE_COUNTS,
    SEED,
    compute_sample_count,
    draw_samples,
)
from benchmarks.measure import Benchmark
from benchmarks.tasks import build_design_matrix

_NUMPY_AND_SCIPY = "NumPy and scipy.stats"


def _prepare_design(order, **objective):
    space = td.Trigonometric(order)
    return partial(td.design, space, 3 * order + 4, within=[(-2, 2.5)], **objective), None


def _prepare_period_range_design(day_count):
    space = td.PeriodRange((21, 27), span=(0, 24 * day_count))
    return partial(td.design, space, 14, criterion="power"), None


def _prepare_design_weights(row_count):
    space = td.Features(np.random.default_rng(SEED).normal(size=(row_count, 12)))
    return partial(td.design_weights, space), None


def _prepare_sampling(method, order, **options):
    size = 12 * compute_sample_count(order)
    return partial(td.sample, method, td.Trigonometric(order), size, **options), None


def _prepare_power(order):
    x, _ = draw_samples(9 * order)

    def run_baseline():
        rows = build_design_matrix((order,), x)
        max_variance = np.linalg.eigvalsh(np.linalg.inv(rows.T @ rows)[1:, 1:])[-1]
        numerator_dof = 2 * order
        denominator_dof = len(x) - 2 * order - 1
        critical_value = stats.f.isf(0.05, numerator_dof, denominator_dof)
        return stats.ncf.sf(critical_value, numerator_dof, denominator_dof, 0.5 / max_variance)

    return partial(td.power, td.Trigonometric(order), x, 1.0), run_baseline


def _prepare_noise_estimation(sample_count):
    return partial(td.estimate_noise, td.Trigonometric(5), *draw_samples(sample_count)), None


def _prepare_fit_with_prior(sample_count):
    x, y = draw_samples(sample_count)
    return (
        partial(td.fit, td.Trigonometric(50), x, y, 1.0, prior=2.0),
        lambda: baselines.solve_normal_equations(build_design_matrix((50,), x), y, ridge=0.5),
    )


def _prepare_multi_series_fit(series_count):
    sample_count = 36
    residual_dof = sample_count - 3
    x, _ = draw_samples(sample_count)
    y = np.random.default_rng(SEED).normal(size=(sample_count, series_count))

    def run_baseline():
        rows = build_design_matrix((1,), x)
        rss = ((y - rows @ baselines.solve_normal_equations(rows, y)) ** 2).sum(0)
        f_statistics = (sample_count * y.var(0) / rss - 1) * residual_dof / 2
        return stats.false_discovery_control(stats.f.sf(f_statistics, 2, residual_dof))

    return lambda: td.fit(td.Trigonometric(1), x, y).q_value, run_baseline


def _prepare_serial_noise_fit(sample_count):
    _, innovations = draw_samples(sample_count)
    y = signal.lfilter([1], [1, -0.85], innovations)
    return lambda: td.fit_rhythm(np.arange(sample_count), y, 97, 2, trend=True).terms, None


def _prepare_period_search(sample_count):
    x, noise = draw_samples(sample_count)
    return lambda: td.find_period(x, noise + np.cos(40 * x), (0.001, 1)).p_value, None


def _build_design_benchmark(objective_name, **objective):
    prepare_jobs = partial(_prepare_design, **objective)
    return Benchmark(f"design, {objective_name}", "order", (1, 2, 10), prepare_jobs)


def _build_sampling_benchmark(method, **options):
    return Benchmark(method, "order", (2, 4, 40), partial(_prepare_sampling, method, **options))


BENCHMARKS = [
    _build_design_benchmark("criterion D", criterion="D"),
    _build_design_benchmark("criterion E", criterion="E"),
    _build_design_benchmark("criterion G", criterion="G"),
    _build_design_benchmark("criterion At", criterion=td.At([2.8, 3.0])),
    _build_design_benchmark("prior and trend", prior=2.0, trend=1),
    Benchmark("design, range of periods", "days", (2, 4, 40), _prepare_period_range_design),
    Benchmark("design_weights", "rows", SAMPLE_COUNTS, _prepare_design_weights),
    Benchmark("power", "order", LOW_ORDERS, _prepare_power, _NUMPY_AND_SCIPY),
    _build_sampling_benchmark("adaptive", observe=lambda x: np.sin(x**3 * 1e3)),
    _build_sampling_benchmark("volume"),
    _build_sampling_benchmark("boosted"),
    _build_sampling_benchmark("bss"),
    Benchmark("estimate_noise", "samples", SAMPLE_COUNTS, _prepare_noise_estimation),
    Benchmark("fit, prior", "samples", SAMPLE_COUNTS, _prepare_fit_with_prior, NORMAL_EQUATIONS),
    Benchmark(
        "fit, many series", "series", SAMPLE_COUNTS, _prepare_multi_series_fit, _NUMPY_AND_SCIPY
    ),
    Benchmark("fit_rhythm, serial noise", "samples", SAMPLE_COUNTS, _prepare_serial_noise_fit),
    Benchmark("find_period", "samples", (100, 20_000, 200_000), _prepare_period_search),
]
