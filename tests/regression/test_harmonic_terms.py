"""Amplitudes, peak times, confidence intervals and aliasing, in the API and the command line."""

import numpy as np
import pytest

import trigdesign as td

SIX_HOURLY_TIMES = np.arange(0.0, 48, 6)


@pytest.mark.parametrize(
    "space", [td.Trigonometric(2, 24), td.Periods([24, 12]), td.Frequencies([1, 2], 24)]
)
@pytest.mark.parametrize("start_time", [0, 2_400_000])
def test_sine_at_nyquist_frequency_is_undetermined(space, start_time, rng):
    x = start_time + SIX_HOURLY_TIMES
    model = td.fit(space, x, rng.normal(size=8), noise=8.0)
    assert model.undetermined.tolist() == [False, False, False, False, True]
    np.testing.assert_allclose(model.standard_errors, [1, 1, 1, 0.5**0.5, np.inf])
    assert np.isnan(model.covariance[4, :4]).all()
    assert np.isfinite(model.covariance[:4, :4]).all()
    fundamental, harmonic = model.terms
    assert fundamental.amplitude_se == pytest.approx(2**0.5)
    assert harmonic.cos_se == pytest.approx(1)
    assert np.isnan([harmonic.sin, harmonic.amplitude, harmonic.peak]).all()
    assert np.isinf([harmonic.sin_se, harmonic.amplitude_se, harmonic.peak_se]).all()
    assert td.aliased_terms(space, x) == ["period 12"]


def test_rounding_error_of_large_times_leaves_other_coefficients_determined():
    model = td.fit(td.Trigonometric(3, 1), 2460000 + np.arange(12) / 6, np.arange(12.0))
    assert model.undetermined.tolist() == [False] * 6 + [True]


def test_underdetermined_fit_has_infinite_standard_errors():
    model = td.fit(td.Legendre(3), [-0.5, 0.1, 0.7], [1, 2, 3], noise=1.0)
    assert np.isinf(model.standard_errors).all()
    assert model.variance == pytest.approx(model.noise_covariance.trace())


def test_amplitude_and_peak_standard_errors_match_monte_carlo(rng):
    x = rng.uniform(0, 14, 15)
    true_values = 3 * np.cos(2 * np.pi * (x - 7) / 24)
    y = true_values[:, None] + 0.1 * rng.normal(size=(15, 2000))
    (term,) = td.fit_rhythm(x, y, 24, errors=0.1, absolute_errors=True).terms
    for name, expected in (("amplitude", 3), ("peak", 7)):
        estimates = getattr(term, name)
        standard_errors = getattr(term, f"{name}_se")
        assert np.mean(estimates) == pytest.approx(expected, abs=0.01)
        assert np.std(estimates) == pytest.approx(np.median(standard_errors), rel=0.06)


@pytest.mark.parametrize(("noise", "quantile"), [(1.0, 1.644854), (None, 2.015048)])
def test_interval_half_width_matches_tabulated_quantile(noise, quantile, rng):
    model = td.fit(td.Trigonometric(1, 24), SIX_HOURLY_TIMES, rng.normal(size=8), noise)
    lower, upper = model.interval([5.0], level=0.9)
    assert upper - model.predict([5.0]) == pytest.approx(quantile * model.std([5.0]))
    assert (lower + upper) / 2 == pytest.approx(model.predict([5.0]))


def test_aliasing_is_detected_at_rounded_times():
    x = (np.arange(90) * 0.5175 / 2).round(3)
    space = td.Trigonometric(1, 0.5175)
    assert td.aliased_terms(space, x) == ["period 0.5175"]
    assert td.aliased_terms(space, x, rounding=0) == []
    with pytest.raises(td.InputError, match=r"period 0\.5175"):
        td.fit_rhythm(x, np.sin(x), 0.5175)


@pytest.mark.parametrize("periods", [[24], [24, 12.42]])
@pytest.mark.parametrize("error_flags", ["", "--error sd", "--error sd --absolute-errors"])
@pytest.mark.parametrize("order", [2, "auto"])
def test_fit_command_matches_fit_rhythm(cli, periods, error_flags, order, rng):
    x = rng.uniform(0, 500, 40).round(2)
    sd = rng.uniform(0.1, 0.3, 40)
    y = np.cos(np.pi * x / 12) + np.sin(np.pi * x / 4) + sd * rng.normal(size=40)
    np.savetxt("data.csv", np.c_[x, y, sd], "%.17g", ",", header="x,y,sd", comments="")
    period_flags = " ".join(f"--period {period}" for period in periods)
    report = cli.run_json(f"fit data.csv --x x --y y {period_flags} --order {order} {error_flags}")

    errors = sd if error_flags else None
    absolute_errors = "absolute" in error_flags
    model = td.fit_rhythm(x, y, periods, order, errors, absolute_errors=absolute_errors)
    assert report["terms"] == [pytest.approx(term._asdict()) for term in model.terms]
    if order == "auto":
        noise = sd**2 if error_flags else None
        space = td.Periods(periods, 10)
        selection = td.select_order(space, x, y, noise, rescale=not absolute_errors)
        assert report["order"] == selection.order == 3
