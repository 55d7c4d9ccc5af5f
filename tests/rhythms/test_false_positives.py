"""The false positive rate under each kind of noise, and the power lost by controlling it."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import trigdesign as td
from benchmarks import coverage
from benchmarks.coverage import HELD_OUT_CASES, RUN_COUNT, TUNING_CASES, compute_rejection_rate

# The limits on the false positive rate, in percent, in the order of the tuning cases.
MAX_RATES = dict(zip(TUNING_CASES, [9, 17, 15, 7, 11, 7, 7, 18, 12], strict=True))
# The cases with under 1,000 samples, for which a search of every series is fast enough.
SHORT_TUNING_CASES = [name for name in TUNING_CASES if "1," not in name]


def add_sampling_margin(percent, run_count):
    """Return the rate that a true rate of `percent` exceeds in under 1% of simulations."""
    return 100 * stats.binom.ppf(0.99, run_count, percent / 100) / run_count


def build_case(name, rng):
    """Return the times, the noise series and the fit options of a benchmark case."""
    build_noise, *arguments = (TUNING_CASES | HELD_OUT_CASES)[name]
    return build_noise(rng, *arguments)


@pytest.mark.parametrize("name", TUNING_CASES)
def test_false_positive_rate_is_bounded_on_tuning_cases(name, rng):
    x, noise, _ = build_case(name, rng)
    assert compute_rejection_rate(x, noise) <= add_sampling_margin(MAX_RATES[name], RUN_COUNT)
    assert compute_rejection_rate(x, noise, independent_errors=True) > 1.5 * MAX_RATES[name]


@pytest.mark.parametrize("name", HELD_OUT_CASES)
def test_false_positive_rate_is_bounded_on_held_out_cases(name, rng):
    x, noise, options = build_case(name, rng)
    assert compute_rejection_rate(x, noise, **options) < 15


@pytest.mark.parametrize("name", SHORT_TUNING_CASES)
def test_false_positive_rate_of_period_search_is_bounded(name, rng):
    x, noise, _ = build_case(name, rng)
    rate = coverage.compute_single_rejection_rate(td.find_period, x, noise[:, :400], (0.8, 1.2))
    assert rate <= add_sampling_margin(MAX_RATES[name], 400)


@pytest.mark.parametrize("sample_count", [8, 12])
def test_period_search_has_nominal_level_on_short_white_noise(sample_count, rng):
    x, noise, _ = coverage.build_autoregression(rng, sample_count, 2, 0)
    assert 3 < coverage.compute_single_rejection_rate(td.find_period, x, noise, (0.8, 1.2)) < 7


@pytest.mark.parametrize(
    ("build_noise", "arguments"),
    [(coverage.build_autoregression, (24, 1, 0.9)), (coverage.build_batches, (6, 10, 1))],
)
def test_order_selection_adds_few_false_positives(build_noise, arguments, rng):
    x, noise, _ = build_noise(rng, *arguments)
    noise = noise[:, : coverage.SINGLE_FIT_RUN_COUNT]
    rate = coverage.compute_single_rejection_rate(td.fit_rhythm, x, noise, 1, "auto")
    assert rate <= compute_rejection_rate(x, noise) + 3


@pytest.mark.parametrize(
    ("x", "max_power_loss"),
    [
        (np.arange(24) / 24, 12),
        (np.r_[np.arange(20) / 40, 0.5625 + np.arange(4) / 8], 12),
        (np.arange(48) / 48, 6),
        (np.repeat(np.arange(6) / 6, 10), 6),
        (np.arange(300) / 100, 6),
    ],
)
def test_level_is_nominal_and_power_loss_is_bounded_under_white_noise(x, max_power_loss, rng):
    noise = rng.normal(size=(len(x), RUN_COUNT))
    assert compute_rejection_rate(x, noise) <= add_sampling_margin(5, RUN_COUNT)
    y = noise + 4.7 / np.sqrt(len(x)) * np.cos(2 * np.pi * (x[:, None] - rng.random(RUN_COUNT)))
    f_test_power = compute_rejection_rate(x, y, independent_errors=True)
    assert f_test_power > 60
    assert f_test_power - compute_rejection_rate(x, y) <= max_power_loss


@pytest.mark.parametrize(
    "name", [*list(TUNING_CASES)[1:], "7 groups with random phases, `offsets`"]
)
def test_amplitude_interval_excludes_zero_iff_p_value_is_significant(name, rng):
    x, noise, options = build_case(name, rng)
    y = noise[:, :500] + rng.exponential(0.5, 500) * np.cos(2 * np.pi * x[:, None])
    batch = td.fit_rhythm(x, y, 1, **options)
    np.testing.assert_array_equal(batch.terms[0].amplitude_low > 0, batch.p_value < 0.05)
    single = td.fit_rhythm(x, y[:, 7], 1, **options)
    assert single.p_value == pytest.approx(batch.p_value[7], rel=1e-3)
    np.testing.assert_allclose(single.standard_errors, batch.series(7).standard_errors, rtol=1e-3)


def test_wrapped_times_give_standard_errors_of_elapsed_times(rng):
    hours = np.arange(0, 1440, 2.0)
    y = 6 * np.sin(hours / 150) + 2 * np.cos(np.pi * hours / 12) + rng.normal(0, 0.5, 720)
    wrapped_fit = td.fit_rhythm(hours % 24, y, 24)
    elapsed_fit = td.fit_rhythm(hours, y, 24)
    np.testing.assert_allclose(wrapped_fit.standard_errors, elapsed_fit.standard_errors, rtol=1e-3)
    assert wrapped_fit.terms[0].amplitude_se < 0.06
    assert wrapped_fit.p_value < 1e-16
    permutation = rng.permutation(720)
    assert td.fit_rhythm(hours[permutation] % 24, y[permutation], 24).p_value < 1e-6


@pytest.fixture
def subject_table(working_directory, rng):
    """Write and return the table of eight subjects with different mean levels.

    All subjects peak at hour 15 in the column `in_phase`, and at different hours in `out_of_phase`.
    """
    subjects = np.arange(8).repeat(12)
    hours = np.tile(np.arange(0, 24, 2), 8)
    baseline = rng.normal(120, 12, 8)[subjects] + rng.normal(size=96)
    subject_peaks = np.array([0, 2, 4, 7, 9, 12, 15, 20])
    table = pd.DataFrame({"subject": subjects, "hour": hours})
    table["in_phase"] = baseline + 5 * np.cos(np.pi * (hours - 15) / 12)
    table["out_of_phase"] = baseline + 5 * np.cos(np.pi * (hours - subject_peaks[subjects]) / 12)
    table.to_csv("data.csv", index=False)
    return table


def test_common_rhythm_is_detected_despite_different_subject_levels(cli, subject_table):
    result = cli.run_json("fit data.csv --x hour --y in_phase --period 24")
    assert result["p_value"] < 1e-4
    assert result["terms"][0]["amplitude"] == pytest.approx(5, rel=0.1)


def test_group_interaction_makes_common_rhythm_nonsignificant(cli, subject_table):
    command = "fit data.csv --x hour --period 24 --offset subject --y"
    out_of_phase = cli.run_json(command, "out_of_phase")
    assert out_of_phase["p_value"] > 0.1
    assert out_of_phase["groups_differ"]
    in_phase = cli.run_json(command, "in_phase")
    assert in_phase["p_value"] < 1e-6
    assert not in_phase["groups_differ"]
    assert "--subject" in cli.run_text(command, "out_of_phase")


def test_population_mean_fit_matches_hotelling_test(cli, subject_table):
    angles = np.arange(0, 24, 2) * np.pi / 12
    design_matrix = np.c_[np.ones(12), np.cos(angles), np.sin(angles)]
    results = cli.run_json(
        "fit data.csv --x hour --y out_of_phase --y in_phase --period 24 --subject subject"
    )
    for result in results["series"]:
        values = subject_table[result["name"]].to_numpy().reshape(8, 12).T
        coefficients = np.linalg.lstsq(design_matrix, values)[0]
        means = coefficients.mean(1)
        t_squared = 8 * means[1:] @ np.linalg.solve(np.cov(coefficients[1:]), means[1:])
        (term,) = result["terms"]
        assert result["p_value"] == pytest.approx(stats.f.sf(t_squared * 6 / 14, 2, 6))
        assert [result["mean"], term["cos"], term["sin"]] == pytest.approx(means)
        standard_errors = [result["mean_se"], term["cos_se"], term["sin_se"]]
        assert standard_errors == pytest.approx(stats.sem(coefficients, 1))
        assert result["subjects"] == 8


def test_population_mean_interval_excludes_zero_iff_p_value_is_significant(rng):
    x, noise, options = coverage.build_random_phases(rng, 5, 12, "subjects")
    model = td.fit_rhythm(x, noise + np.cos(2 * np.pi * x[:, None]), 1, **options)
    np.testing.assert_array_equal(model.terms[0].amplitude_low > 0, model.p_value < 0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--period 20..28", "needs a known period"),
        ("--period 24 --order 4", "8 terms needs more subjects"),
        ("--period 4", "subject '0' cannot be fitted by itself"),
        ("--period 24 --offset out_of_phase", "omit --offset"),
        ("--period 24 --independent-errors", "cannot be combined"),
    ],
)
def test_invalid_population_mean_options_are_rejected(cli, subject_table, options, message):
    command = "fit data.csv --x hour --y in_phase --subject subject"
    assert message in cli.run_failing(command, options)


def test_short_series_is_reported_as_too_short(cli, rng):
    np.savetxt("data.csv", np.c_[np.arange(0, 24, 2), rng.normal(size=12)], delimiter=",")
    assert "too short to detect" in cli.run_text("fit data.csv --period 24")
    assert cli.run_json("fit data.csv --period 24")["too_short"]
