"""Monte Carlo estimates of interval coverage, type I error rate and power of rhythm inference.

Command-line arguments select tables by their keys in `TABLES`. The results are in "Noise models"
and "Power" of docs/mathematics.md. All rates are percentages.

Each `build_` function returns (times in cycles of the rhythm, noise of shape (m, RUN_COUNT),
keyword arguments of `td.fit_rhythm`).
"""

import sys
from functools import partial
from itertools import product

import numpy as np
from scipy import optimize

import trigdesign as td
from benchmarks.measure import print_table_header, print_table_row

# The number of simulated series per case. A rate of 5% then has a standard error of 0.34%.
RUN_COUNT = 4000
# Period searches and order selection fit one series at a time, so they use fewer.
SINGLE_FIT_RUN_COUNT = 1000
SIGNIFICANCE_LEVEL = 0.05
TARGET_POWER_PERCENT = 80
# (sample count, lag-one correlation, fraction of the variance that is correlated)
SERIAL_NOISE_CASES = [
    (12, 0, 0),
    (48, 0, 0),
    (1000, 0, 0),
    (1000, -0.5, 1),
    (1000, 0.1, 1),
    (1000, 0.5, 1),
    (1000, 0.95, 1),
    (1000, 0.95, 0.5),
    (1000, 0.95, 0.2),
    (1000, 0.95, 0.05),
    (5000, 0.95, 0.5),
    (100, 0.8, 1),
]


def iterate_schedules(rng, sample_count):
    """Yield equispaced, uniformly random and clustered times, at a mean spacing of about 1."""
    yield np.arange(sample_count) * 1.0
    yield np.sort(rng.uniform(0, sample_count, sample_count))
    cluster_starts = 8 * rng.integers(0, sample_count // 8 + 1, sample_count)
    yield np.sort(cluster_starts + rng.uniform(0, 3, sample_count))


def draw_markov_noise(rng, correlations):
    """Return unit-variance AR(1) noise whose sample i has `correlations[i]` with sample i − 1."""
    noise = rng.normal(size=(len(correlations), RUN_COUNT))
    for index, correlation in enumerate(correlations[1:], 1):
        noise[index] = correlation * noise[index - 1] + np.sqrt(1 - correlation**2) * noise[index]
    return noise


def iterate_noises(rng, x, correlation, correlated_fraction):
    """Yield AR(1) plus white noise, with the lag measured in samples and then in time.

    A lag in time is defined only for a positive `correlation`.
    """
    lag_arrays = [np.ones(len(x))]
    if correlation > 0:
        lag_arrays.append(np.diff(x, prepend=0))
    for lags in lag_arrays:
        correlated_noise = draw_markov_noise(rng, correlation**lags)
        white_noise = rng.normal(size=correlated_noise.shape)
        yield (
            np.sqrt(correlated_fraction) * correlated_noise
            + np.sqrt(1 - correlated_fraction) * white_noise
        )


def measure_coverage(x, noise, period, amplitude=5.0, **options):
    """Return the coverage of the 95% intervals of the amplitude, the peak time and the curve."""
    peak_time = 1.0
    y = amplitude * np.cos(2 * np.pi * (x[:, None] - peak_time) / period) + noise
    model = td.fit_rhythm(x, y, period, **options)
    (term,) = model.terms
    lower, upper = model.interval([peak_time])
    covers_amplitude = (term.amplitude_low <= amplitude) & (term.amplitude_high >= amplitude)
    covers_peak = (peak_time - term.peak_low) % period <= term.peak_high - term.peak_low
    covers_curve = (lower < amplitude) & (upper > amplitude)
    return [100 * mask.mean() for mask in (covers_amplitude, covers_peak, covers_curve)]


def print_coverage(rng):
    """Print the range of coverage over schedules and periods, for each serial correlation."""
    print_table_header(
        "Samples",
        "Correlation",
        "Correlated fraction",
        "Amplitude",
        "Peak",
        "Curve",
        "Classical, worst",
    )
    for sample_count, correlation, correlated_fraction in SERIAL_NOISE_CASES:
        periods = [6.7, 24, 144] if sample_count > 100 else [5.3, sample_count]
        coverages = []
        independent_coverages = []
        for x in iterate_schedules(rng, sample_count):
            for noise in iterate_noises(rng, x, correlation, correlated_fraction):
                for period in periods:
                    coverages.append(measure_coverage(x, noise, period))
                    independent_coverages += measure_coverage(
                        x, noise, period, independent_errors=True
                    )
        ranges = (f"{column.min():.0f} to {column.max():.0f}" for column in np.array(coverages).T)
        worst_independent = f"{min(independent_coverages):.0f}"
        print_table_row(
            f"{sample_count:,}", correlation, correlated_fraction, *ranges, worst_independent
        )


def build_random_walk(rng, sample_count, cycle_count):
    """Return a Gaussian random walk at equispaced times."""
    x = np.arange(sample_count) * cycle_count / sample_count
    return x, rng.normal(size=(sample_count, RUN_COUNT)).cumsum(0), {}


def build_autoregression(rng, sample_count, cycle_count, correlation):
    """Return stationary AR(1) noise at equispaced times."""
    x = np.arange(sample_count) * cycle_count / sample_count
    return x, draw_markov_noise(rng, np.full(sample_count, correlation)), {}


def build_noisy_nights(rng, sample_count, std_ratio=3, night_divisor=6):
    """Return heteroscedastic noise, `std_ratio` times as large in the second half of one cycle.

    That half has 1/`night_divisor` of the samples.
    """
    night_count = sample_count // night_divisor
    day_count = sample_count - night_count
    x = (
        np.r_[np.arange(day_count) / day_count, 1 + (np.arange(night_count) + 0.5) / night_count]
        / 2
    )
    standard_deviations = np.where(x > 0.5, std_ratio, 1)
    return x, rng.normal(size=(sample_count, RUN_COUNT)) * standard_deviations[:, None], {}


def build_batches(rng, time_count, replicate_count, cycle_count, batch_std=1):
    """Return unit white noise plus one random effect per time, equal for its replicates."""
    x = np.repeat(np.arange(time_count) * cycle_count / time_count, replicate_count)
    batch_effects = batch_std * rng.normal(size=(time_count, RUN_COUNT)).repeat(replicate_count, 0)
    return x, batch_effects + rng.normal(size=batch_effects.shape), {}


def build_wrapped_autoregression(rng, sample_count, cycle_count, correlation):
    """Return AR(1) noise whose times are reduced modulo the period, like times of day."""
    x, noise, _ = build_autoregression(rng, sample_count, cycle_count, correlation)
    # Quantization makes the phases of different cycles exactly equal.
    phases = x.round(9) % 1 // 1e-6 * 1e-6
    return phases, noise, {}


def build_random_phases(rng, group_count, group_size, grouping_keyword):
    """Return groups whose rhythms have independent uniform phases, so the mean rhythm is zero.

    `grouping_keyword` is "offsets" or "subjects".
    """
    x = np.tile(np.arange(group_size) / group_size, group_count)
    groups = np.arange(group_count).repeat(group_size)
    rhythms = np.cos(2 * np.pi * (x[:, None] - rng.random((group_count, RUN_COUNT))[groups]))
    return x, rhythms + rng.normal(size=rhythms.shape), {grouping_keyword: groups}


# Each case is a builder and its arguments. The noise models' priors were tuned on these cases.
TUNING_CASES = {
    "Random walk, 1,440 samples of one cycle": (build_random_walk, 1440, 1),
    "AR(0.8), 24 samples of one cycle": (build_autoregression, 24, 1, 0.8),
    "AR(0.5), 24 samples of one cycle": (build_autoregression, 24, 1, 0.5),
    "AR(0.8), 48 samples of two cycles": (build_autoregression, 48, 2, 0.8),
    "AR(0.5), 48 samples of two cycles": (build_autoregression, 48, 2, 0.5),
    "Sparse nights 3 times as noisy, 24 samples": (build_noisy_nights, 24),
    "Sparse nights 3 times as noisy, 1,000 samples": (build_noisy_nights, 1000),
    "Batch effects, 6 times × 10 in one cycle": (build_batches, 6, 10, 1),
    "Batch effects, 12 times × 4 in two cycles": (build_batches, 12, 4, 2),
}
# These cases were not used in tuning.
HELD_OUT_CASES = {
    "Random walk, 60 samples of 1.3 cycles": (build_random_walk, 60, 1.3),
    "Random walk, 700 samples of 9.4 cycles": (build_random_walk, 700, 9.4),
    "AR(0.7), 36 samples of 1.5 cycles": (build_autoregression, 36, 1.5, 0.7),
    "AR(0.3), 90 samples of 3.7 cycles": (build_autoregression, 90, 3.7, 0.3),
    "AR(0.9), 14 cycles given as 18 times of day": (build_wrapped_autoregression, 252, 14, 0.9),
    "Sparse nights 5 times as noisy, 70 samples": (build_noisy_nights, 70, 5, 7),
    "Sparse nights twice as noisy, 200 samples": (build_noisy_nights, 200, 2, 10),
    "Batch effects, 9 times × 5 in 1.5 cycles": (build_batches, 9, 5, 1.5),
    "Batch effects 30 times the noise, 8 times × 3": (build_batches, 8, 3, 1, 30),
    "7 groups with random phases, `offsets`": (build_random_phases, 7, 20, "offsets"),
    "7 groups with random phases, `subjects`": (build_random_phases, 7, 20, "subjects"),
}


def compute_rejection_rate(x, y, period=1.0, **options):
    """Return the percentage of the columns of `y` in which `td.fit_rhythm` detects a rhythm."""
    return 100 * np.mean(td.fit_rhythm(x, y, period, **options).p_value < SIGNIFICANCE_LEVEL)


def compute_single_rejection_rate(fit_model, x, y, period, order=1):
    """Return the rejection rate of `fit_model` on the first `SINGLE_FIT_RUN_COUNT` series.

    `fit_model` is called once per series. It is `td.fit_rhythm`, or `td.find_period` with a range
    as `period`.
    """
    p_values = [
        fit_model(x, series, period, order).p_value for series in y.T[:SINGLE_FIT_RUN_COUNT]
    ]
    return 100 * np.mean(np.array(p_values) < SIGNIFICANCE_LEVEL)


def print_levels(rng):
    """Print the type I error rate, that of the F test, and the coverage for a strong rhythm."""
    print_table_header("Noise", "Tuned on", "p < 0.05", "F test", "Amplitude", "Peak")
    for name, (build_case, *arguments) in (TUNING_CASES | HELD_OUT_CASES).items():
        x, noise, options = build_case(rng, *arguments)
        amplitude_coverage, peak_coverage, _ = measure_coverage(
            x, noise, period=1.0, amplitude=20 * noise.std(), **options
        )
        print_table_row(
            name,
            "yes" if name in TUNING_CASES else "no",
            f"{compute_rejection_rate(x, noise, **options):.1f}",
            f"{compute_rejection_rate(x, noise, independent_errors=True):.1f}",
            f"{amplitude_coverage:.0f}",
            f"{peak_coverage:.0f}",
        )


def measure_power_loss(x, noise, rhythms):
    """Return the percentage points of power lost at the amplitude where the F test has 80%."""

    def compute_f_test_deficit(amplitude):
        y = noise + amplitude * rhythms
        return TARGET_POWER_PERCENT - compute_rejection_rate(x, y, independent_errors=True)

    amplitude = optimize.brentq(compute_f_test_deficit, 0, 5, xtol=1e-4)
    return TARGET_POWER_PERCENT - compute_rejection_rate(x, noise + amplitude * rhythms)


def print_power(rng):
    """Print the type I error rate and the power loss when the noise is in fact white."""
    print_table_header("White noise at", "p < 0.05", "Power lost")
    schedules = {}
    equispaced_cases = [(12, 1), (24, 1), (24, 2), (48, 1), (48, 2), (100, 1), (1000, 7)]
    for sample_count, cycle_count in equispaced_cases:
        x = np.arange(sample_count) * cycle_count / sample_count
        schedules[f"{sample_count} even times of {cycle_count} cycle(s)"] = x
    for sample_count in (24, 48):
        x, _, _ = build_noisy_nights(rng, sample_count)
        schedules[f"{sample_count} times, sparse at night"] = x
    for replicate_count in (4, 10):
        x, _, _ = build_batches(rng, 6, replicate_count, 1)
        schedules[f"6 times × {replicate_count}"] = x

    for name, x in schedules.items():
        noise = rng.normal(size=(len(x), RUN_COUNT))
        rhythms = np.cos(2 * np.pi * (x[:, None] - rng.random(RUN_COUNT)))
        power_loss = measure_power_loss(x, noise, rhythms)
        print_table_row(name, f"{compute_rejection_rate(x, noise):.1f}", f"{power_loss:.1f}")


def print_search_levels(rng):
    """Print the type I error rates of a fixed model, of order selection and of a period search."""
    print_table_header("Noise", "Order 1", "Order `auto`", "Search from 0.8 to 1.2 cycles")
    cases = {
        f"White, {sample_count} samples of two cycles": (build_autoregression, sample_count, 2, 0)
        for sample_count in (8, 12, 48)
    }
    cases["AR(0.9), 24 samples of one cycle"] = (build_autoregression, 24, 1, 0.9)
    for name, (build_case, *arguments) in (cases | TUNING_CASES).items():
        x, noise, _ = build_case(rng, *arguments)
        rates = [
            compute_rejection_rate(x, noise[:, :SINGLE_FIT_RUN_COUNT]),
            compute_single_rejection_rate(td.fit_rhythm, x, noise, 1.0, order="auto"),
            compute_single_rejection_rate(td.find_period, x, noise, (0.8, 1.2)),
        ]
        print_table_row(name, *(f"{rate:.1f}" for rate in rates))


def print_search_power(rng):
    """Print the power of a period search on 24 samples of one cycle, with unit white noise."""
    print_table_header("`independent_errors`", "Power of a search at amplitude 1")
    x = np.arange(24) / 24
    rhythms = np.cos(2 * np.pi * (x[:, None] - rng.random(SINGLE_FIT_RUN_COUNT)))
    y = rhythms + rng.normal(size=rhythms.shape)
    for independent_errors in (False, True):
        find_period = partial(td.find_period, independent_errors=independent_errors)
        power = compute_single_rejection_rate(find_period, x, y, (0.8, 1.2))
        print_table_row(str(independent_errors), f"{power:.0f}")


def measure_worst_search_power(rng, x, period_range, screening_run_count, final_run_count):
    """Return the minimum power of `td.find_period` over a grid of periods and phases.

    The two worst cases of a screening pass are simulated again, which removes selection bias.
    """

    def measure_power(period, phase, run_count):
        y = np.cos(2 * np.pi * x[:, None] / period - phase) + rng.normal(size=(len(x), run_count))
        return compute_single_rejection_rate(td.find_period, x, y, period_range)

    periods = 1 / np.linspace(1 / period_range[0], 1 / period_range[1], 5)
    phases = np.arange(3) * np.pi / 3
    cases = sorted(
        product(periods, phases), key=lambda case: measure_power(*case, screening_run_count)
    )
    return min(measure_power(period, phase, final_run_count) for period, phase in cases[:2])


def print_plans(rng):
    """Print the predicted and the simulated power of the smallest plans for a power of 0.8."""
    print_table_header(
        "Periods (h)", "Span (h)", "Replicates", "Samples", "Stated power", "Achieved"
    )
    cases = [((20, 28), 48, 3), ((20, 28), 336, 1), ((4, 28), 96, 1)]
    for period_range, span, replicate_count in cases:
        space = td.PeriodRange(period_range, span=(0, span))
        x = td.smallest_design(space, power=0.8, amplitude=1, replicates=replicate_count).points
        simulated_power = measure_worst_search_power(
            rng, x, period_range, 100, SINGLE_FIT_RUN_COUNT
        )
        predicted_power = 100 * td.power(space, x, 1)
        range_name = f"{period_range[0]} to {period_range[1]}"
        print_table_row(range_name, span, replicate_count, len(x), predicted_power, simulated_power)


TABLES = {
    "coverage": print_coverage,
    "levels": print_levels,
    "power": print_power,
    "search": print_search_levels,
    "search_power": print_search_power,
    "plans": print_plans,
}

if __name__ == "__main__":
    for table_name in sys.argv[1:] or TABLES:
        TABLES[table_name](np.random.default_rng(53))
