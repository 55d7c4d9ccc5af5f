"""Statistical power, and designs with period ranges, replicates and nuisance terms."""

import numpy as np
import pytest
from scipy import stats

import trigdesign as td
from benchmarks import coverage
from benchmarks.scorer import (
    CRITERION_FORMULAS,
    build_harmonic_rows,
    compute_min_information,
    evaluate_reference_criterion,
)
from trigdesign.designs.problem.builder import build_problem
from trigdesign.designs.search.cosinor.objective import CosinorObjective

DAILY_SPACE = td.Trigonometric(1, period=24)
CIRCADIAN_RANGE = td.PeriodRange((20, 28), span=(0, 48))
DAYTIME_CANDIDATES = np.array([hour for hour in np.arange(0, 48, 0.25) if 7 <= hour % 24 <= 23])


def simulate_f_test_power(x, frequencies, nuisance_columns, signal, sd, rng):
    """Return the fraction of 20,000 noisy series in which the F test rejects at 5%."""
    y = (signal + sd * rng.normal(size=(20_000, len(x)))) / sd
    null_matrix = nuisance_columns / sd[:, None]
    full_matrix = np.hstack([null_matrix, build_harmonic_rows(x, frequencies)[:, 1:] / sd[:, None]])
    null_rss = np.linalg.lstsq(null_matrix, y.T)[1]
    full_rss = np.linalg.lstsq(full_matrix, y.T)[1]
    term_count = 2 * len(frequencies)
    residual_dof = len(x) - full_matrix.shape[1]
    f_statistics = (null_rss - full_rss) / term_count / (full_rss / residual_dof)
    return np.mean(f_statistics > stats.f.isf(0.05, term_count, residual_dof))


def test_power_of_equispaced_designs_matches_reference_values():
    x = np.arange(0, 24, 2)
    assert td.power(DAILY_SPACE, x, 1.5) == pytest.approx(0.7938097, abs=1e-7)
    assert td.power(DAILY_SPACE, x, 0) == pytest.approx(0.05)
    assert td.power(DAILY_SPACE, x, 1e200, alpha=1e-30) == 1
    assert td.power(DAILY_SPACE, [0, 12] * 4, 5) == pytest.approx(0.05)


@pytest.mark.parametrize(
    ("order", "nuisance_options"),
    [(1, {}), (2, {}), (1, {"trend": 1}), (1, {"trend": 2, "offsets": [24]})],
)
def test_power_matches_simulation_at_worst_phase(order, nuisance_options, rng):
    x = rng.choice(DAYTIME_CANDIDATES, 20)
    sd = rng.uniform(0.5, 1.5, 20)
    frequencies = np.arange(1, order + 1) / 24
    trend_columns = np.vander(x / 48, nuisance_options.get("trend", 0) + 1)
    offset_columns = x[:, None] >= nuisance_options.get("offsets", [])
    nuisance_columns = np.hstack([trend_columns, offset_columns])
    harmonics = build_harmonic_rows(x, frequencies)[:, 1:] / 2**0.5

    whitened_harmonics = harmonics / sd[:, None]
    whitened_nuisance = nuisance_columns / sd[:, None]
    projection = whitened_nuisance @ np.linalg.lstsq(whitened_nuisance, whitened_harmonics)[0]
    directions = np.linalg.svd(whitened_harmonics - projection)[2]
    worst_signal = 1.3 * harmonics @ directions[-1]
    best_signal = 1.3 * harmonics @ directions[0]
    worst_power = simulate_f_test_power(x, frequencies, nuisance_columns, worst_signal, sd, rng)
    best_power = simulate_f_test_power(x, frequencies, nuisance_columns, best_signal, sd, rng)

    power = td.power(td.Trigonometric(order, 24), x, 1.3, sd, **nuisance_options)
    assert power == pytest.approx(worst_power, abs=0.012)
    assert power < best_power - 0.03


@pytest.mark.parametrize(("name", "order"), [*((name, 1) for name in CRITERION_FORMULAS), ("D", 2)])
def test_period_range_score_bounds_maximum_over_dense_frequency_grid(name, order, rng):
    x = rng.uniform(0, 100, 14)
    frequencies = np.linspace(1 / 30, 1 / 8, 6001)
    prediction_times = np.linspace(0, 100, 2)
    criterion = name
    max_ratio = 1.001
    if name == "At":
        prediction_times = np.array([30.0, 120.0])
        criterion = td.At(prediction_times)
    elif name == "G":
        prediction_times = np.linspace(0, 100, 2001)
        frequencies = frequencies[::10]
        max_ratio = 1.03
    harmonic_numbers = np.arange(1, order + 1)
    design_matrices = build_harmonic_rows(np.outer(frequencies, x), harmonic_numbers)
    prediction_rows = build_harmonic_rows(np.outer(frequencies, prediction_times), harmonic_numbers)
    grid_maximum = evaluate_reference_criterion(
        name, design_matrices.mT @ design_matrices, prediction_rows
    ).max()

    value = td.score(td.PeriodRange((8, 30), order, (0, 100)), x, criterion=criterion).value
    assert grid_maximum * (1 - 1e-8) <= value <= grid_maximum * max_ratio


def test_period_range_design_has_higher_worst_case_power_than_single_period_design():
    plan = td.design(
        CIRCADIAN_RANGE, 27, candidates=DAYTIME_CANDIDATES, replicates=3, criterion="power"
    )
    known_period_powers = [
        td.power(CIRCADIAN_RANGE.at(period), plan.points, 1) for period in np.linspace(20, 28, 33)
    ]
    assert min(known_period_powers) > 0.826
    assert plan.efficiency > 0.93
    replicate_counts = np.unique(plan.points, return_counts=True)[1]
    assert not (replicate_counts % 3).any()
    frequencies = np.linspace(1 / 28, 1 / 20, 9999)
    assert 0.5 / plan.value == pytest.approx(compute_min_information(plan.points, frequencies))

    single_period_points = td.design(DAILY_SPACE, 27, within=[(7, 23)], replicates=3).points
    range_design_power = td.power(CIRCADIAN_RANGE, plan.points, 1)
    assert td.power(CIRCADIAN_RANGE, single_period_points, 1) < range_design_power - 0.1
    assert td.power(DAILY_SPACE, single_period_points, 1) > 0.8


@pytest.mark.parametrize(
    ("periods", "x"),
    [
        ((20, 28), np.linspace(0, 48, 12).repeat(3)),
        ((20, 28), np.linspace(0, 336, 43)),
        ((4, 28), np.sort(np.random.default_rng(0).uniform(0, 96, 50))),
    ],
)
def test_period_range_power_matches_rejection_rate_of_find_period(periods, x, rng):
    predicted_percent = 100 * td.power(td.PeriodRange(periods), x, 1)
    measured_percent = coverage.measure_worst_search_power(rng, x, periods, 25, 400)
    # 400 runs have a standard error of 2.3 percentage points.
    assert predicted_percent - 6 < measured_percent < predicted_percent + 13


def test_wide_period_range_design_has_more_information_than_published_design():
    plan = td.design(td.PeriodRange((1 / 8, 1), span=(0, 1)), 16, criterion="power", effort=0.2)
    min_information = compute_min_information(plan.points, np.linspace(1, 8, 20_000))
    assert min_information == pytest.approx(0.5 / plan.value)
    assert 0.5 / plan.value > 7.0
    assert plan.lower_bound >= 1 / 16


def test_cosinor_objective_and_gradient_match_general_criterion(rng):
    space = td.PeriodRange((3, 24), span=(1000, 1048))
    existing_times = [990.0, 1003.0]
    problem = build_problem(space, existing_times, criterion="power", replicates=2)
    x = rng.uniform(1000, 1048, (9, 1))

    def compute_log_criterion(points):
        covariance = problem.compute_covariance(problem.evaluate_whitened_rows(points))
        return np.log(problem.criterion.compute_linearization(covariance, 30).smoothed_value)

    value, gradient = CosinorObjective(problem, 9, 30)(x)
    assert value == pytest.approx(compute_log_criterion(x), abs=1e-8)
    central_differences = [
        compute_log_criterion(x + step[:, None]) - compute_log_criterion(x - step[:, None])
        for step in 1e-5 * np.eye(9)
    ]
    np.testing.assert_allclose(gradient[:, 0], np.array(central_differences) / 2e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("space", "options"),
    [
        (DAILY_SPACE, {}),
        (DAILY_SPACE, {"within": [(8, 20)], "noise": 2.0}),
        (CIRCADIAN_RANGE, {"candidates": DAYTIME_CANDIDATES, "replicates": 3}),
    ],
)
def test_smallest_design_has_minimal_size_for_target_power(space, options):
    plan = td.smallest_design(space, power=0.8, amplitude=1.2, effort=0.2, **options)
    smaller_size = len(plan.points) - options.get("replicates", 1)
    smaller_plan = td.design(space, smaller_size, criterion="power", effort=0.2, **options)
    sd = options.get("noise", 1) ** 0.5
    assert td.power(space, plan.points, 1.2, sd) >= 0.8
    assert td.power(space, smaller_plan.points, 1.2, sd) < 0.8


def test_replicates_have_equal_times_and_spacing_applies_to_distinct_times():
    plan = td.design(DAILY_SPACE, 12, [3.0], within=[(8, 20)], replicates=3, spacing=2)
    times, replicate_counts = np.unique(plan.points, return_counts=True)
    assert list(replicate_counts) == [3, 3, 3, 3]
    assert np.diff(times).min() >= 2 - 1e-9
    assert plan.value == pytest.approx(td.variance(DAILY_SPACE, [3, *plan.points]))
    assert plan.efficiency > 0.8
    assert td.design(DAILY_SPACE, 12, replicates=3).lower_bound == pytest.approx(3 / 12)


@pytest.mark.parametrize("name", ["I", "D", "power"])
def test_nuisance_terms_are_fitted_but_excluded_from_criterion(name):
    formula = CRITERION_FORMULAS["E" if name == "power" else name]

    def compute_reference_value(x):
        design_matrix = np.column_stack([build_harmonic_rows(x, [1 / 24]), x, x >= 24])
        covariance = np.linalg.inv(design_matrix.T @ design_matrix)
        return formula(covariance[1:3, 1:3], None)

    options = {"criterion": name, "trend": 1, "offsets": [24]}
    discrete_plan = td.design(DAILY_SPACE, 10, candidates=DAYTIME_CANDIDATES, **options)
    assert discrete_plan.value == pytest.approx(compute_reference_value(discrete_plan.points))
    assert discrete_plan.efficiency > 0.9
    evenly_spread_times = DAYTIME_CANDIDATES[:: len(DAYTIME_CANDIDATES) // 10][:10]
    assert discrete_plan.value < 0.9 * compute_reference_value(evenly_spread_times)

    continuous_plan = td.design(DAILY_SPACE, 10, within=[(7, 23), (31, 47)], **options)
    assert continuous_plan.value == pytest.approx(compute_reference_value(continuous_plan.points))
    assert continuous_plan.value < 1.005 * discrete_plan.value


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: td.smallest_design(DAILY_SPACE, power=1, amplitude=1), "between 0 and 1"),
        (lambda: td.smallest_design(DAILY_SPACE, power=0.8), "power and amplitude"),
        (lambda: td.smallest_design(DAILY_SPACE, power=0.8, amplitude=0), "out of reach"),
        (lambda: td.smallest_design(DAILY_SPACE, power=0.8, amplitude=1e-4), "out of reach"),
        (
            lambda: td.smallest_design(CIRCADIAN_RANGE, power=0.9, amplitude=0.5, spacing=4),
            r"power of 0.9 .* out of reach: 13 points give at best 0.1",
        ),
        (
            lambda: td.smallest_design(DAILY_SPACE, power=0.8, amplitude=1, criterion="D"),
            "criterion power",
        ),
        (
            lambda: td.design(CIRCADIAN_RANGE, 9, candidates=np.arange(0, 200, 12.0)),
            "resolve the period 24 ",
        ),
        (lambda: td.design(td.PeriodRange((20, 28), span=(0, 0.05)), 9), "cannot resolve"),
        (lambda: td.design(td.PeriodRange((0.001, 28), span=(0, 900)), 9), "narrow the range"),
        (lambda: td.design(DAILY_SPACE, 10, replicates=3), "no multiple of the 3 replicates"),
        (lambda: td.design(DAILY_SPACE, 6, replicates=3), "smallest size that works is 9"),
        (lambda: td.design(DAILY_SPACE, 9, offsets=[30]), "run from 0 to 24"),
        (lambda: td.design(td.Legendre(2), 9, trend=1), "sines and cosines"),
        (lambda: td.PeriodRange((28, 20)), "shortest, longest"),
        (
            lambda: td.fit(CIRCADIAN_RANGE, DAYTIME_CANDIDATES, DAYTIME_CANDIDATES),
            r"\.at\(period\)",
        ),
        (lambda: td.power(DAILY_SPACE, [0, 8, 16], 1), "more samples"),
        (lambda: td.power(DAILY_SPACE, DAYTIME_CANDIDATES, 1, alpha=5), "alpha"),
        (lambda: td.power(DAILY_SPACE, DAYTIME_CANDIDATES, 1, sd=0), "sd"),
    ],
)
def test_invalid_request_raises_input_error_with_cause(invalid_call, message):
    with pytest.raises(td.InputError, match=message):
        invalid_call()
