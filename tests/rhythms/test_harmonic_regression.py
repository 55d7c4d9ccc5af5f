"""Harmonic regression, the periodogram and the period search, against direct least squares."""

import numpy as np
import pytest
from scipy import optimize, stats

import trigdesign as td


def build_design_matrix(x, period, order=1):
    angles = 2 * np.pi * np.outer(x, np.arange(1, order + 1)) / period
    return np.column_stack([np.ones(len(x)), np.cos(angles), np.sin(angles)])


def compute_rss(design_matrix, y, sd=1.0):
    """Return the residual sum of squares of the fit that is weighted by 1 / sd."""
    weights = np.full(len(y), 1 / sd)
    return np.linalg.lstsq(design_matrix * weights[:, None], y * weights)[1].item()


def test_p_value_and_r_squared_match_nested_least_squares_fits(rng):
    x = rng.uniform(0, 90, 40)
    sd = rng.uniform(1, 2, 40)
    groups = rng.choice(["b", "a", "c"], 40)
    y = np.cos(np.pi * x / 12) + 0.2 * x + 5 * (groups == "a") + sd * rng.normal(size=40)
    first_label, *later_labels = dict.fromkeys(groups.tolist())
    mean_column = np.ones((40, 1))
    nuisance_columns = np.column_stack([x, *(groups == label for label in later_labels)])
    design_matrix = np.c_[build_design_matrix(x, 24, 2), nuisance_columns]
    full_rss = compute_rss(design_matrix, y, sd)
    null_rss = compute_rss(np.c_[mean_column, nuisance_columns], y, sd)

    model = td.fit_rhythm(x, y, 24, 2, sd, trend=True, offsets=groups, independent_errors=True)

    assert model.p_value == pytest.approx(stats.f.sf((null_rss / full_rss - 1) * 32 / 4, 4, 32))
    assert model.r_squared == pytest.approx(1 - full_rss / compute_rss(mean_column, y, sd))
    pseudoinverse = np.linalg.pinv(design_matrix / sd[:, None])
    standard_errors = np.linalg.norm(pseudoinverse, axis=1) * (full_rss / 32) ** 0.5
    expected = np.c_[pseudoinverse @ (y / sd), standard_errors]
    np.testing.assert_allclose([model.trend, *model.offsets.values()], expected[5:])
    assert list(model.offsets) == later_labels
    assert first_label not in model.offsets


def test_offsets_confounded_with_phase_raise_input_error():
    x = np.tile([0.0, 8, 16], 4)
    with pytest.raises(td.InputError, match="the offsets"):
        td.fit_rhythm(x, np.arange(12), 24, offsets=x)


def test_order_selection_includes_nuisance_terms(rng):
    x = rng.uniform(0, 100, 80)
    y = x + np.cos(np.pi * x / 6) + 0.1 * rng.normal(size=80)
    model = td.fit_rhythm(x, y, 24, "auto", trend=True, offsets=x > 50)
    assert len(model.terms) == 2
    assert model.trend.value == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("space", "options"),
    [
        (td.Trigonometric(2, 24), {}),
        (td.Trigonometric(9, 24), {"noise": np.linspace(1, 2, 160), "rescale": True}),
        (td.Trigonometric(1, 2000), {}),
        (td.Trigonometric(2, 24), {"noise": 0.5 + np.eye(160), "prior": 2.0}),
    ],
)
def test_multi_series_fit_matches_single_series_fits(space, options, rng):
    x = rng.uniform(0, 48, 160)
    y = rng.normal(size=(160, 70))
    batch = td.fit(space, x, y, **options)
    for index in (0, 69):
        single = td.fit(space, x, y[:, index], **options)
        for name in ("coefficients", "standard_errors", "rss", "variance", "p_value", "r_squared"):
            actual = getattr(batch, name)[..., index]
            np.testing.assert_allclose(actual, getattr(single, name), rtol=1e-6)
        intervals = np.array(batch.interval(x))[..., index]
        np.testing.assert_allclose(intervals, single.interval(x), rtol=1e-6)
        np.testing.assert_allclose(batch.series(index).terms, single.terms, rtol=1e-6)


def test_q_values_exclude_constant_series(rng):
    x = np.arange(24.0)
    y = rng.normal(size=(24, 50)) + np.outer(np.cos(np.pi * x / 12), np.linspace(0, 1, 50))
    model = td.fit_rhythm(x, np.c_[y, np.full(24, 0.1)], 24)
    expected = stats.false_discovery_control(model.p_value[:50])
    np.testing.assert_allclose(model.q_value[:50], expected)
    assert np.isnan(model.q_value[50])


def test_correlation_is_estimated_per_series(rng):
    x = np.arange(300.0)
    y = rng.normal(size=(300, 3))
    y[:, 0] = y[:, 2] + np.cos(np.pi * x / 50)
    y[:, 1] = y[:, 1].cumsum()
    batch = td.fit_rhythm(x, y, 100)
    single = td.fit_rhythm(x, y[:, 1], 100)
    assert batch.correlated.tolist() == [False, True, False]
    np.testing.assert_allclose(batch.covariance[1], single.covariance, rtol=1e-4)
    assert batch.series(1).p_value == pytest.approx(single.p_value, rel=1e-4)


@pytest.mark.parametrize("order", [1, 3])
def test_periodogram_matches_least_squares_fit_at_each_period(order, rng, monkeypatch):
    # A small transform size splits the frequency grid into several blocks.
    monkeypatch.setattr("trigdesign.rhythms.periodogram._MAX_TRANSFORM_SIZE", 10)
    x = 2_460_000 + rng.uniform(0, 300, 50)
    y = rng.normal(size=50)
    sd = rng.uniform(1, 3, 50)
    periods, power = td.periodogram(x, y, (0.7, 90), order, sd, count=61)
    rss = [compute_rss(build_design_matrix(x - x[0], period, order), y, sd) for period in periods]
    null_rss = compute_rss(np.ones((50, 1)), y, sd)
    np.testing.assert_allclose(power, 1 - np.divide(rss, null_rss), atol=1e-5)
    np.testing.assert_allclose(1 / periods, np.linspace(1 / 90, 1 / 0.7, 61))


def test_period_search_matches_nonlinear_least_squares(rng):
    def evaluate_curve(x, mean, amplitude, peak, period, trend):
        return mean + amplitude * np.cos(2 * np.pi * (x - peak) / period) + trend * x

    true_parameters = [2, 3, 9, 23.3, 0.1]
    x = rng.uniform(100, 300, 60)
    y = evaluate_curve(x, *true_parameters) + rng.normal(size=60)
    parameters, covariance = optimize.curve_fit(
        evaluate_curve, x, y, true_parameters, ftol=1e-14, xtol=1e-14
    )
    expected = np.c_[parameters, np.sqrt(covariance.diagonal())][1:]

    result = td.find_period(x, y, (5, 60), trend=True, independent_errors=True)

    (term,) = result.terms
    actual = [
        (term.amplitude, term.amplitude_se),
        (term.peak, term.peak_se),
        (result.period, result.period_se),
        result.trend,
    ]
    np.testing.assert_allclose(actual, expected, rtol=1e-5)
    assert not result.rivals
    assert not result.at_edge
    assert result.plausible[0] < 23.3 < result.plausible[1]


def test_alias_of_nightly_schedule_is_reported_as_alternative_period(rng):
    x = rng.choice(200, 40, replace=False) + rng.normal(0, 0.004, 40)
    result = td.find_period(x, np.cos(2 * np.pi * x / 4.2) + 0.3 * rng.normal(size=40), (1.1, 10))
    periods = sorted([result.period, *(alternative.period for alternative in result.rivals)])
    assert periods == pytest.approx([1 / (1 - 1 / 4.2), 4.2], rel=0.003)
    assert result.plausible[0] < periods[0]
    assert result.plausible[1] > periods[1]


def test_longest_exact_alias_is_selected():
    x = np.arange(40.0)
    result = td.find_period(x, np.cos(2 * np.pi * x / 7.3), (0.8, 20))
    assert result.period == pytest.approx(7.3, rel=1e-12)
    assert result.rivals[0].odds > 0.99


def test_period_outside_range_sets_at_edge():
    x = np.arange(40.0)
    result = td.find_period(x, np.cos(2 * np.pi * x / 7.3), (7.5, 20))
    assert result.at_edge
    assert result.period == 7.5


@pytest.mark.parametrize("order", [1, 2])
def test_p_value_is_corrected_for_period_search(order, rng):
    x = rng.uniform(0, 100, 40)
    noise = rng.normal(size=(150, 40))
    p_values = np.array([td.find_period(x, y, (4, 30), order).p_value for y in noise])
    # Without the correction, nearly all p-values would be below 0.2.
    assert 0.1 < np.mean(p_values < 0.2) < 0.28
    assert np.mean(p_values < 0.02) < 0.05


@pytest.mark.parametrize(
    ("x", "y", "periods", "message"),
    [
        (np.arange(9.0), np.ones(9), (3, 5), "constant"),
        (np.arange(4.0), np.arange(4), (3, 5), "more samples"),
        (np.arange(9.0), np.arange(9), (1e-9, 5), "limit"),
        (np.arange(9.0), np.eye(9), (3, 5), "one series"),
    ],
)
def test_invalid_period_search_raises_input_error(x, y, periods, message):
    with pytest.raises(td.InputError, match=message):
        td.find_period(x, y, periods)


def test_multiple_of_period_is_selected_only_if_subharmonic_is_present(rng):
    x = rng.uniform(0, 100, 100)
    for noise in 0.3 * rng.normal(size=(5, 100)):
        y = np.cos(2 * np.pi * x / 7) + noise
        assert td.find_period(x, y, (3, 30), 3).period == pytest.approx(7, rel=0.01)
        y += 0.5 * np.cos(2 * np.pi * x / 14)
        assert td.find_period(x, y, (3, 30), 3).period == pytest.approx(14, rel=0.01)


def test_plausible_range_covers_true_period_despite_aliases_of_long_gap(rng):
    covered_count = 0
    for _ in range(40):
        x = rng.uniform(0, 10, 30) + np.repeat([0, 1000], 15)
        y = 3 * np.cos(2 * np.pi * x / 4.23) + rng.normal(size=30)
        min_period, max_period = td.find_period(x, y, (3, 6)).plausible
        if 3.5 < min_period < 4.23 < max_period < 5:
            covered_count += 1
    assert covered_count >= 37
