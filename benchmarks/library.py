"""Scaling benchmarks of fitting, design and sampling through the Python API.

Each `prepare_` function maps a problem size to (trigdesign's job, the baseline job); see
`Benchmark`. Work that is done before it returns is not timed.
"""

import itertools
from functools import partial

import numpy as np
from scipy.special import sph_harm_y_all
from scipy.stats import qmc

import trigdesign as td
from benchmarks import baselines
from benchmarks.measure import Benchmark
from benchmarks.tasks import build_circle_grid, build_design_matrix, draw_uniform_angles

SEED = 31
ORDERS = (4, 20, 200)
LOW_ORDERS = (2, 5, 50)
SAMPLE_COUNTS = (1000, 20_000, 200_000)
NORMAL_EQUATIONS = "normal equations"

_CURVE_ORDERS = (4, 15, 150)
_SVD_PER_PREFIX = "an SVD a prefix"
_RANK_ONE = "rank-one NumPy"
_FEDOROV = "Fedorov, 5 starts"
_ONE_CALL = "one NumPy call"
# Constrained designs are limited to the angles from −_ARC_LIMIT to _ARC_LIMIT.
_ARC_LIMIT = 2.9
_HYPERBOLIC_CROSS = td.Frequencies.hyperbolic_cross(8)
_TIDAL_PERIODS = td.Periods([12.42, 12, 23.93, 25.82], 3)


def draw_samples(sample_count):
    """Return reproducible uniform angles and standard normal observations."""
    return draw_uniform_angles(SEED, sample_count), np.random.default_rng(SEED).normal(
        size=sample_count
    )


def compute_sample_count(order):
    """Return the length of a sampling sequence at `order`, which is about 2.5μ."""
    return 5 * order + 2


def run_incremental_learner(order, x, y, read_variance=False):
    """Add the samples to an `IncrementalLearner` one at a time, and return its coefficients."""
    learner = td.IncrementalLearner(td.Trigonometric(order))
    for point, value in zip(x, y, strict=True):
        learner.add(point, value)
        if read_variance:
            _ = learner.variance
    return learner.coefficients


def _build_ar1_covariance(size):
    return 0.6 ** np.abs(np.subtract.outer(np.arange(size), np.arange(size)))


def _build_arc_candidates(order):
    """Return a grid on the arc and its design matrix."""
    x = np.linspace(-_ARC_LIMIT, _ARC_LIMIT, 40 * order + 200)
    return x, build_design_matrix((order,), x)


def _build_sinusoid_rows(angles):
    return np.hstack([np.ones((len(angles), 1)), np.cos(angles), np.sin(angles)])


def _build_spherical_harmonic_rows(x, max_degree=8):
    table = sph_harm_y_all(max_degree, max_degree, np.pi / 2 - x[:, 1], x[:, 0])
    columns = [
        table[degree, order].real if order >= 0 else table[degree, order].imag
        for degree in range(max_degree + 1)
        for order in range(-degree, degree + 1)
    ]
    return np.array(columns).T


def _build_gaussian_rows(x):
    """Return 20 Gaussian radial basis functions with centers in [0, 1]."""
    return np.exp(-200 * (np.reshape(x, (-1, 1)) - np.linspace(0, 1, 20)) ** 2)


def _prepare_variance(order):
    space = td.Trigonometric(order)
    x = draw_uniform_angles(SEED, 40 * order)
    return partial(td.variance, space, x), lambda: baselines.compute_svd_variance(
        build_design_matrix((order,), x)
    )


def _prepare_learning_curve(order, noise_kind="equal"):
    size = compute_sample_count(order)
    x = draw_uniform_angles(SEED, size)
    covariance = {
        "equal": np.eye(size),
        "unequal": np.diag(1 + x**2),
        "correlated": _build_ar1_covariance(size),
    }[noise_kind]
    noise = covariance if noise_kind == "correlated" else covariance.diagonal()

    def run_baseline():
        whitened_rows = np.linalg.solve(
            np.linalg.cholesky(covariance), build_design_matrix((order,), x)
        )
        return baselines.compute_svd_curve(whitened_rows)

    return partial(td.learning_curve, td.Trigonometric(order), x, noise), run_baseline


def _prepare_fit(sample_count, order=50, is_weighted=False, arc_fraction=1.0):
    """Points on a fraction of the circle are ill conditioned, so their baseline is `lstsq`."""
    space = td.Trigonometric(order)
    angles, y = draw_samples(sample_count)
    x = arc_fraction * angles
    root_weights = 1 + angles**2
    solve_least_squares = baselines.solve_normal_equations if arc_fraction == 1 else np.linalg.lstsq

    def run_fit():
        return td.fit(space, x, y, root_weights**-2.0 if is_weighted else None)

    def run_baseline():
        rows = build_design_matrix((order,), x)
        if is_weighted:
            return solve_least_squares(rows * root_weights[:, None], y * root_weights)
        return solve_least_squares(rows, y)

    return run_fit, run_baseline


def _prepare_correlated_fit(sample_count, is_singular=False):
    x, y = draw_samples(sample_count)
    covariance = _build_ar1_covariance(sample_count)
    if is_singular:
        covariance[0] = covariance[:, 0] = 0
    rows = build_design_matrix((10,), x)

    def run_baseline():
        if is_singular:
            weighted_transpose = rows.T @ np.linalg.pinv(rows @ rows.T + covariance, hermitian=True)
        else:
            weighted_transpose = np.linalg.solve(covariance, rows).T
        return np.linalg.solve(weighted_transpose @ rows, weighted_transpose @ y)

    return partial(td.fit, td.Trigonometric(10), x, y, covariance), run_baseline


def _prepare_fit_in_space(space, build_rows, sample_count):
    x = space.domain.random(np.random.default_rng(SEED), sample_count)
    _, y = draw_samples(sample_count)
    return partial(td.fit, space, x, y), lambda: baselines.solve_normal_equations(build_rows(x), y)


def _prepare_prediction(point_count, is_standard_error=False):
    model = td.fit(td.Trigonometric(50), *draw_samples(2000))
    x = draw_uniform_angles(SEED, point_count)
    covariance = model.covariance

    def run_baseline():
        rows = build_design_matrix((50,), x)
        if is_standard_error:
            return np.sqrt((rows @ covariance * rows).sum(1))
        return rows @ model.coefficients

    return partial(model.std if is_standard_error else model.predict, x), run_baseline


def _prepare_order_selection(order):
    x, y = draw_samples(40 * order)
    return (
        lambda: td.select_order(td.Trigonometric(order), x, y),
        partial(baselines.compute_order_criteria, order, x, y),
    )


def _prepare_auto_order_fit(sample_count):
    x, y = draw_samples(sample_count)

    def run_baseline():
        return [np.linalg.lstsq(build_design_matrix((order,), x), y)[1] for order in range(11)]

    return lambda: td.fit_rhythm(x, y, 2 * np.pi, "auto").terms, run_baseline


def _prepare_custom_space(input_count):
    def evaluate_functions(x):
        return np.column_stack([np.ones(len(x)), np.exp(3 * x)])

    def run_baseline():
        points = 2 * qmc.Sobol(input_count).random(2**15) - 1
        return np.linalg.qr(evaluate_functions(points), mode="r")

    return partial(td.Custom, evaluate_functions, [(-1, 1)] * input_count), run_baseline


def _prepare_incremental_learner(order, read_variance=False):
    x, y = draw_samples(20 * order + 1000)
    return (
        partial(run_incremental_learner, order, x, y, read_variance),
        partial(baselines.run_recursive_least_squares, order, x, y, read_variance),
    )


def _prepare_streaming_learner(sample_count):
    space = td.Trigonometric(50)
    x = td.sample("replicated", space, sample_count)
    _, y = draw_samples(sample_count)

    def run_learner():
        learner = td.StreamingLearner(space)
        learner.add(y)
        return learner.coefficients

    return run_learner, lambda: build_design_matrix((50,), x).T @ y / sample_count


def _prepare_arc_design(order):
    x, rows = _build_arc_candidates(order)
    size = 3 * order + 1
    return (
        lambda: td.design(td.Trigonometric(order), size, candidates=x),
        partial(baselines.run_fedorov_exchange, rows, size),
    )


def _prepare_scattered_design(candidate_count):
    x = draw_uniform_angles(SEED, (candidate_count, 2))
    return (
        lambda: td.design(td.Trigonometric((3, 3)), 70, candidates=x),
        lambda: baselines.run_fedorov_exchange(build_design_matrix((3, 3), x), 70),
    )


def _prepare_narrow_noise_design(order):
    """The noise variance is 100 times lower in one interval of width 8e-4."""

    def compute_noise_variance(x):
        return np.where(np.abs(x - 1) < 4e-4, 0.01, 1)

    grid = build_circle_grid(10_000)
    size = 3 * order + 1
    rows = build_design_matrix((order,), grid) / np.sqrt(compute_noise_variance(grid))[:, None]
    return (
        lambda: td.design(td.Trigonometric(order), size, noise=compute_noise_variance),
        partial(baselines.run_fedorov_exchange, rows, size),
    )


def _prepare_exhaustive_design(candidate_count):
    x = draw_uniform_angles(SEED, candidate_count)
    subsets = np.array(list(itertools.combinations(range(candidate_count), 6)))

    def run_baseline():
        rows = build_design_matrix((2,), x)[subsets]
        return np.linalg.inv(rows.mT @ rows).trace(axis1=1, axis2=2).argmin()

    return lambda: td.design(td.Trigonometric(2), 6, candidates=x, repeats=False), run_baseline


def _prepare_smallest_design(order):
    space = td.Trigonometric(order)
    x, rows = _build_arc_candidates(order)
    target_variance = td.design(space, 3 * order + 1, candidates=x).variance * 1.01

    def run_baseline():
        lower_size, upper_size = 2 * order, 4 * order + 2
        while upper_size - lower_size > 1:
            size = (lower_size + upper_size) // 2
            if baselines.run_fedorov_exchange(rows, size) <= target_variance:
                upper_size = size
            else:
                lower_size = size

    return partial(td.smallest_design, space, target_variance, candidates=x), run_baseline


def _prepare_score(order):
    x, rows = _build_arc_candidates(order)

    def run_baseline():
        return baselines.compute_relaxation_bound(rows) / baselines.compute_svd_variance(rows[::9])

    return lambda: td.score(td.Trigonometric(order), x[::9], candidates=x), run_baseline


def _prepare_sampling(method, sample_baseline, order, **options):
    """`sample_baseline` takes the order and the sample count."""
    size = compute_sample_count(order)
    return (
        partial(td.sample, method, td.Trigonometric(order), size, SEED, **options),
        partial(sample_baseline, order, size),
    )


def _prepare_correlated_two_stage(order):
    space = td.Trigonometric(order)
    size = compute_sample_count(order)
    return (
        lambda: td.sample("two_stage", space, size, noise=_build_ar1_covariance(size)),
        lambda: baselines.run_literal_two_stage(order, size, _build_ar1_covariance(size)),
    )


def _prepare_optimized_sampling(order):
    _, rows = _build_arc_candidates(order)
    size = 3 * order + 1
    windows = [(-_ARC_LIMIT, _ARC_LIMIT)]
    return (
        lambda: td.sample("optimized", td.Trigonometric(order), size, within=windows),
        partial(baselines.run_fedorov_exchange, rows, size),
    )


def _prepare_christoffel_sampling(order):
    size = compute_sample_count(order)

    def run_baseline():
        x, thresholds = np.random.default_rng(0).uniform(-1, 1, (2, size * (order + 1)))
        densities = np.polynomial.legendre.legvander(x, order) ** 2 @ (2 * np.arange(order + 1) + 1)
        return x[np.abs(thresholds) * (order + 1) ** 2 < densities]

    return lambda: td.sample("christoffel", td.Legendre(order), size), run_baseline


def _build_space_benchmark(space_name, space, build_rows):
    """Return the benchmark of `td.fit` in `space`, whose design matrix `build_rows(x)` returns."""
    prepare_jobs = partial(_prepare_fit_in_space, space, build_rows)
    return Benchmark(f"fit, {space_name}", "samples", SAMPLE_COUNTS, prepare_jobs, NORMAL_EQUATIONS)


def _build_sampling_benchmark(method, sample_baseline, baseline_name, orders=ORDERS):
    prepare_jobs = partial(_prepare_sampling, method, sample_baseline)
    return Benchmark(method, "order", orders, prepare_jobs, baseline_name)


def _select_greedy_grid_points(order, size):
    return baselines.select_greedy_rows(
        build_design_matrix((order,), build_circle_grid(16 * order + 8)), size
    )


BENCHMARKS = [
    Benchmark("variance", "order", ORDERS, _prepare_variance, "SVD"),
    Benchmark("learning_curve", "order", _CURVE_ORDERS, _prepare_learning_curve, _SVD_PER_PREFIX),
    Benchmark(
        "learning_curve, unequal noise",
        "order",
        _CURVE_ORDERS,
        partial(_prepare_learning_curve, noise_kind="unequal"),
        _SVD_PER_PREFIX,
    ),
    Benchmark(
        "learning_curve, correlated noise",
        "order",
        _CURVE_ORDERS,
        partial(_prepare_learning_curve, noise_kind="correlated"),
        _SVD_PER_PREFIX,
    ),
    Benchmark("fit", "samples", SAMPLE_COUNTS, _prepare_fit, NORMAL_EQUATIONS),
    Benchmark(
        "fit, unequal noise",
        "samples",
        SAMPLE_COUNTS,
        partial(_prepare_fit, is_weighted=True),
        NORMAL_EQUATIONS,
    ),
    Benchmark(
        "fit, ill conditioned",
        "samples",
        SAMPLE_COUNTS,
        partial(_prepare_fit, arc_fraction=0.9),
        "lstsq",
    ),
    Benchmark(
        "fit, correlated noise", "samples", (50, 300, 3000), _prepare_correlated_fit, "solve"
    ),
    Benchmark(
        "fit, singular noise",
        "samples",
        (50, 200, 2000),
        partial(_prepare_correlated_fit, is_singular=True),
        "pinv",
    ),
    _build_space_benchmark(
        "Trigonometric on 2 inputs", td.Trigonometric((5, 5)), partial(build_design_matrix, (5, 5))
    ),
    _build_space_benchmark(
        "Frequencies",
        _HYPERBOLIC_CROSS,
        lambda x: _build_sinusoid_rows(x @ _HYPERBOLIC_CROSS.frequencies[1:].T),
    ),
    _build_space_benchmark(
        "Periods",
        _TIDAL_PERIODS,
        lambda x: _build_sinusoid_rows(2 * np.pi * x / _TIDAL_PERIODS.term_periods),
    ),
    _build_space_benchmark(
        "Legendre", td.Legendre(40), lambda x: np.polynomial.legendre.legvander(x[:, 0], 40)
    ),
    _build_space_benchmark("Sphere", td.Sphere(8), _build_spherical_harmonic_rows),
    _build_space_benchmark("Custom", td.Custom(_build_gaussian_rows, (0, 1)), _build_gaussian_rows),
    Benchmark("Model.predict", "points", SAMPLE_COUNTS, _prepare_prediction, "basis matrix"),
    Benchmark(
        "Model.std",
        "points",
        SAMPLE_COUNTS,
        partial(_prepare_prediction, is_standard_error=True),
        "basis matrix",
    ),
    Benchmark("select_order", "order", LOW_ORDERS, _prepare_order_selection, "a pinv an order"),
    Benchmark(
        "fit_rhythm, order auto",
        "samples",
        SAMPLE_COUNTS,
        _prepare_auto_order_fit,
        "lstsq an order",
    ),
    Benchmark("Custom", "inputs", (1, 2, 20), _prepare_custom_space, "unchecked Sobol points"),
    Benchmark(
        "IncrementalLearner.add",
        "order",
        ORDERS,
        _prepare_incremental_learner,
        "recursive least squares",
    ),
    Benchmark(
        "IncrementalLearner.add, then .variance",
        "order",
        ORDERS,
        partial(_prepare_incremental_learner, read_variance=True),
        "recursive least squares",
    ),
    Benchmark(
        "StreamingLearner", "samples", SAMPLE_COUNTS, _prepare_streaming_learner, "basis matrix"
    ),
    Benchmark("design, on an arc", "order", (2, 4, 40), _prepare_arc_design, _FEDOROV),
    Benchmark(
        "design, scattered", "candidates", (200, 1000, 10_000), _prepare_scattered_design, _FEDOROV
    ),
    Benchmark(
        "design, narrow dip in the noise",
        "order",
        (1, 2, 20),
        _prepare_narrow_noise_design,
        _FEDOROV,
    ),
    Benchmark(
        "design, solved exactly",
        "candidates",
        (10, 22, 32),
        _prepare_exhaustive_design,
        "every design",
    ),
    Benchmark(
        "smallest_design", "order", (2, 3, 30), _prepare_smallest_design, "bisection on Fedorov"
    ),
    Benchmark("score", "order", LOW_ORDERS, _prepare_score, "multiplicative weights"),
    _build_sampling_benchmark("two_stage", baselines.run_two_stage, _RANK_ONE),
    Benchmark(
        "two_stage, correlated noise",
        "order",
        LOW_ORDERS,
        _prepare_correlated_two_stage,
        "the paper's formulas",
    ),
    Benchmark(
        "two_stage, exact",
        "order",
        _CURVE_ORDERS,
        partial(_prepare_sampling, "two_stage", _select_greedy_grid_points, candidates="all"),
        "greedy on a grid",
    ),
    _build_sampling_benchmark("cohn", baselines.run_cohn, _RANK_ONE),
    _build_sampling_benchmark(
        "anytime",
        lambda order, _: baselines.optimize_anytime_sequence(order),
        "an inverse a prefix",
        orders=(1, 3, 30),
    ),
    Benchmark("optimized", "order", (2, 4, 40), _prepare_optimized_sampling, _FEDOROV),
    _build_sampling_benchmark(
        "leja",
        lambda order, size: baselines.select_leja_points(size, 64 * order + 32),
        "products on a grid",
    ),
    Benchmark("christoffel", "order", ORDERS, _prepare_christoffel_sampling, "rejection"),
    _build_sampling_benchmark(
        "van_der_corput",
        lambda _, size: qmc.Halton(1, scramble=False).random(size),
        "scipy.stats.qmc",
    ),
    _build_sampling_benchmark("passive", lambda _, size: draw_uniform_angles(0, size), _ONE_CALL),
    _build_sampling_benchmark(
        "jittered",
        lambda _, size: build_circle_grid(size) + draw_uniform_angles(0, size) / size,
        _ONE_CALL,
    ),
    _build_sampling_benchmark("equispaced", lambda _, size: build_circle_grid(size), _ONE_CALL),
    _build_sampling_benchmark(
        "replicated",
        lambda order, size: np.resize(build_circle_grid(2 * order + 1), size),
        _ONE_CALL,
    ),
]
