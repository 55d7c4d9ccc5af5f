"""Coverage of confidence intervals by simulation, and the numerics of the noise models."""

import numpy as np
import pytest
from scipy import signal, stats

import trigdesign as td
from trigdesign.regression.inference.distributions import (
    compute_t_critical_value,
    compute_wald_critical_value,
    compute_wald_p_value,
)
from trigdesign.rhythms.noise_models import serial_correlation

RUN_COUNT = 1500
TRUE_PEAK = 5
TIME_GENERATORS = {
    "regular": lambda rng, count: np.arange(count) * 1.0,
    "scattered": lambda rng, count: np.sort(rng.uniform(0, count, count)),
    "nightly": lambda rng, count: np.sort(
        8 * rng.integers(0, count // 8, count) + rng.uniform(0, 3, count)
    ),
}


def generate_markov_noise(rng, transition_correlations, run_count=RUN_COUNT):
    """Return unit-variance Gauss-Markov noise, with a column for each run."""
    noise = rng.normal(size=(len(transition_correlations), run_count))
    for index, correlation in enumerate(transition_correlations[1:], 1):
        noise[index] = correlation * noise[index - 1] + np.sqrt(1 - correlation**2) * noise[index]
    return noise


def evaluate_cosine(x, amplitude, period):
    """Return the true rhythm at `x`, as a column."""
    return amplitude * np.cos(2 * np.pi * (np.asarray(x)[:, None] - TRUE_PEAK) / period)


def compute_term_coverages(term, true_amplitude):
    """Return the coverage of the amplitude intervals and that of the peak intervals."""
    covers_amplitude = (term.amplitude_low <= true_amplitude) & (
        true_amplitude <= term.amplitude_high
    )
    covers_peak = (TRUE_PEAK - term.peak_low) % term.period <= term.peak_high - term.peak_low
    return np.mean(covers_amplitude), np.mean(covers_peak)


def assert_near_nominal(coverages):
    assert min(coverages) >= 0.92, coverages
    assert max(coverages) <= 0.985, coverages


def check_coverage(x, noise, period, order=1):
    """Check the intervals of the curve, the amplitude and the peak, and the level of the test."""
    model = td.fit_rhythm(x, evaluate_cosine(x, 3, period) + noise, period, order)
    (lower,), (upper,) = model.interval([2.0])
    true_value = evaluate_cosine([2.0], 3, period).item()
    curve_coverage = np.mean((lower < true_value) & (true_value < upper))
    amplitude_coverage, peak_coverage = compute_term_coverages(model.terms[0], 3)
    rejection_rate = np.mean(td.fit_rhythm(x, noise, period, order).p_value < 0.05)
    assert_near_nominal([curve_coverage, amplitude_coverage, peak_coverage, 1 - rejection_rate])


@pytest.mark.parametrize("schedule", ["regular", "scattered"])
@pytest.mark.parametrize(("sample_count", "order"), [(12, 1), (12, 3), (48, 1), (1000, 2)])
def test_coverage_is_nominal_under_white_noise(schedule, sample_count, order, rng):
    x = TIME_GENERATORS[schedule](rng, sample_count)
    check_coverage(x, rng.normal(size=(sample_count, RUN_COUNT)), 12, order)


@pytest.mark.parametrize("schedule", TIME_GENERATORS)
@pytest.mark.parametrize(
    ("correlation", "correlated_fraction", "decays_with_time"),
    [(0.95, 1, True), (0.95, 1, False), (0.95, 0.5, True), (0.4, 1, False), (-0.5, 1, False)],
)
def test_coverage_is_nominal_under_serial_correlation(
    schedule, correlation, correlated_fraction, decays_with_time, rng
):
    x = TIME_GENERATORS[schedule](rng, 1000)
    if decays_with_time:
        transition_correlations = correlation ** np.diff(x, prepend=x[0])
    else:
        transition_correlations = np.full(1000, correlation)
    correlated_noise = generate_markov_noise(rng, transition_correlations)
    white_noise = rng.normal(size=(1000, RUN_COUNT))
    noise = (
        correlated_fraction**0.5 * correlated_noise + (1 - correlated_fraction) ** 0.5 * white_noise
    )
    check_coverage(x, noise, 61)


def test_noise_models_change_standard_errors_but_not_coefficients(rng):
    x = np.arange(1000.0)
    y = generate_markov_noise(rng, np.full(1000, 0.95), 1)[:, 0]
    permutation = rng.permutation(1000)
    reference = td.fit(td.Trigonometric(1, 144), x, y)
    classical = td.fit_rhythm(x, y, 144, independent_errors=True)
    model = td.fit_rhythm(x[permutation], y[permutation], 144)
    np.testing.assert_allclose(classical.covariance, reference.covariance, atol=1e-15)
    np.testing.assert_allclose(model.coefficients, reference.coefficients)

    pseudoinverse = np.linalg.pinv(reference.space.basis(x))
    noise_covariance = 0.95 ** np.abs(x[:, None] - x)
    true_errors = np.sqrt(np.diag(pseudoinverse @ noise_covariance @ pseudoinverse.T))
    np.testing.assert_allclose(model.standard_errors[1:], true_errors[1:], rtol=0.3)
    assert model.correlated
    assert not classical.correlated
    assert 3.5 < model.inflation < 6.5


def test_absolute_errors_fix_the_variance_but_not_the_correlation(rng):
    x = np.arange(2000.0)
    y = generate_markov_noise(rng, np.full(2000, 0.8), 1)[:, 0]
    model = td.fit_rhythm(x, 100 * y, 200, errors=2.0, absolute_errors=True)
    assert model.standard_errors[0] == pytest.approx(2 * (1.8 / 0.2 / 2000) ** 0.5, rel=0.3)


@pytest.mark.parametrize("time_span", [24, 11])
@pytest.mark.parametrize("amplitude", [0, 0.1, 0.3, 0.6, 1.2, 30])
def test_coverage_is_nominal_at_any_amplitude(amplitude, time_span, rng):
    x = np.linspace(0, time_span, 24, endpoint=False)
    y = evaluate_cosine(x, amplitude, 24) + rng.normal(size=(24, 3 * RUN_COUNT))
    assert_near_nominal(compute_term_coverages(td.fit_rhythm(x, y, 24).terms[0], amplitude))


@pytest.mark.parametrize("sample_count", [9, 37, 300])
def test_tree_sums_match_dense_correlation_matrices(sample_count, rng):
    x = rng.uniform(0, sample_count, sample_count).round()
    basis = np.linalg.qr(np.c_[np.ones(sample_count), rng.normal(size=sample_count)])[0]
    axis = serial_correlation.CorrelationAxis(x)
    family = serial_correlation.SerialCorrelationFamily(axis, basis)
    lags = np.abs(x[:, None] - x)
    walk_index = axis.components.random_walk_index
    correlation_matrices = {
        1: lags == 0,  # The batch effect.
        walk_index - 1: np.exp(-lags / np.ptp(x)),  # The time constant equals the time span.
        walk_index: 1 - lags / np.ptp(x),
    }
    band_sizes = family.compute_band_energies(np.eye(sample_count)).sum(0)
    for index, matrix in correlation_matrices.items():
        tolerances = {"rtol": 0.02 if index == walk_index else 1e-8, "atol": 1e-9}
        (covariance,) = family.compute_covariances(np.array([index]))
        np.testing.assert_allclose(
            np.diag(covariance), np.diag(basis.T @ matrix @ basis), **tolerances
        )
        eigenvalues, eigenvectors = np.linalg.eigh(matrix.astype(float))
        matrix_factor = eigenvectors * np.sqrt(eigenvalues.clip(0))
        energies = family.compute_band_energies(matrix_factor).sum(0)
        np.testing.assert_allclose(
            family.band_variances[index], energies / band_sizes, **tolerances
        )


@pytest.mark.parametrize("dof", [1, 2, 3, 8, 45, 1000, 1001, 10**7, np.inf])
def test_distributions_match_scipy_stats(dof):
    for level in (0.01, 0.68, 0.95, 0.99999):
        expected = stats.t.ppf((1 + level) / 2, dof)
        assert compute_t_critical_value(level, dof) == pytest.approx(expected, rel=1e-8)
    statistics = np.array([0, 0.1, 3, 50, 900, np.inf, np.nan])
    for term_count in (2, 3, 8, 40):
        if dof == np.inf:
            distribution = stats.chi2(term_count)
        else:
            distribution = stats.f(term_count, dof, scale=term_count)
        p_values = compute_wald_p_value(statistics, term_count, dof)
        np.testing.assert_allclose(p_values, distribution.sf(statistics), rtol=1e-6)
        critical_value = compute_wald_critical_value(0.05, term_count, dof)
        assert distribution.sf(critical_value) == pytest.approx(0.05)


@pytest.mark.parametrize("term_count", [2, 3, 4])
def test_wald_p_value_is_nan_without_residual_degrees_of_freedom(term_count):
    with np.errstate(divide="ignore", invalid="ignore"):
        assert np.isnan(compute_wald_p_value(np.array([0.0, 3.0]), term_count, 0)).all()


def test_small_wald_p_value_of_single_precision_statistic_does_not_underflow():
    (p_value,) = compute_wald_p_value(np.array([900], np.float32), 4, np.inf)
    assert p_value == pytest.approx(stats.chi2.sf(900, 4), rel=1e-6, abs=0)


def test_duplicate_rows_do_not_inflate_false_positive_rate(rng):
    x = np.arange(50).repeat(2)
    y = rng.normal(size=(50, 4000)).repeat(2, axis=0)
    assert 0.03 < np.mean(td.fit_rhythm(x, y, 12).p_value < 0.05) < 0.06
    assert np.mean(td.fit_rhythm(x, y, 12, independent_errors=True).p_value < 0.05) > 0.2


def test_correlation_within_simultaneous_groups_keeps_false_positive_rate(rng):
    noise = np.vstack([generate_markov_noise(rng, np.full(240, 0.9), 600) for _ in range(5)])
    x = np.tile(np.arange(240) / 2, 5)
    groups = np.arange(5).repeat(240)
    assert 0.02 < np.mean(td.fit_rhythm(x, noise, 24, offsets=groups).p_value < 0.05) < 0.08


@pytest.mark.parametrize("schedule", TIME_GENERATORS)
def test_subsampled_band_variances_approximate_exact_ones(schedule, rng, monkeypatch):
    x = TIME_GENERATORS[schedule](rng, 70_001)
    approximate = serial_correlation.CorrelationAxis(x).component_variances[0]
    monkeypatch.setattr(serial_correlation, "_MAX_EXACT_TIME_COUNT", 10**6)
    exact = serial_correlation.CorrelationAxis(x).component_variances[0]
    np.testing.assert_allclose(approximate, exact, rtol=0.2, atol=0.1)


@pytest.mark.parametrize("ar_coefficient", [0.5, 0.85, 0.99, -0.8])
def test_standard_errors_of_long_series_match_spectral_density(ar_coefficient, rng):
    x = np.arange(20_000)
    noise = signal.lfilter([1], [1, -ar_coefficient], rng.normal(size=len(x)))
    term = td.fit_rhythm(x, noise, 97, 2, trend=True).terms[0]
    spectral_density = abs(1 - ar_coefficient * np.exp(2j * np.pi / 97)) ** -2
    assert term.cos_se == pytest.approx((2 * spectral_density / len(x)) ** 0.5, rel=0.2)
