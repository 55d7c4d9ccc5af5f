"""Confidence intervals and the signed-rank test, checked against SciPy and by simulation."""

import numpy as np
import pytest
from scipy import stats
from support.projects import read_csv_rows, run_in_process

import trigdesign as td
from trigdesign.study.papers.published_values import PUBLISHED_VARIANCES, ReproductionResult
from trigdesign.study.results.signed_rank import SIGNIFICANCE_LEVEL, compare_paired_samples
from trigdesign.study.results.statistics import (
    compute_mean_interval,
    compute_median_interval,
    compute_summary_statistics,
)

DISTRIBUTIONS = {
    "errors": stats.chi2(5),
    "skewed": stats.lognorm(1),
    "very skewed": stats.lognorm(1.5),
    "extremely skewed": stats.lognorm(2),
    "one squared error": stats.chi2(1),
    "signed": stats.norm(-3),
}


@pytest.mark.parametrize("distribution", DISTRIBUTIONS.values(), ids=DISTRIBUTIONS)
@pytest.mark.parametrize("trial_count", [10, 50])
def test_intervals_have_near_nominal_coverage(distribution, trial_count, rng):
    trials = distribution.rvs((trial_count, 4000), rng)
    for compute_interval, true_value, min_coverage in (
        (compute_median_interval, distribution.median(), 0.945),
        (compute_mean_interval, distribution.mean(), 0.9),
    ):
        low, high = compute_interval(trials)
        assert min_coverage < np.mean((low <= true_value) & (true_value <= high)) < 0.99


def test_mean_interval_has_no_upper_limit_if_one_trial_dominates(rng):
    low, high = compute_mean_interval(stats.lognorm(8).rvs((10, 2000), rng))
    assert np.mean(np.isinf(high)) > 0.9
    assert (low < np.exp(32)).all()


def test_interval_of_a_signed_quantity_is_not_clipped_at_zero():
    statistics = compute_summary_statistics(np.ones((3, 1)), np.array([False]), signed=True)
    assert statistics["median_low"] == -np.inf


def test_interval_of_few_trials_is_unbounded_unless_deterministic():
    trials = np.array([[1.0, 2, np.nan], [3, 2, np.nan]])
    statistics = compute_summary_statistics(trials, is_deterministic=np.array([False, True, False]))
    np.testing.assert_array_equal(statistics["median_low"], [0, 2, np.nan])
    np.testing.assert_array_equal(statistics["median_high"], [np.inf, 2, np.nan])


@pytest.mark.parametrize("seed_count", [7, 10, 31, 400])
def test_ratio_interval_inverts_the_signed_rank_test(seed_count, rng):
    values, baseline_values = rng.lognormal(size=(2, seed_count))
    comparison = compare_paired_samples(values, baseline_values)
    log_ratios = np.log(values / baseline_values)
    walsh_averages = [(a + b) / 2 for i, a in enumerate(log_ratios) for b in log_ratios[i:]]
    assert comparison.ratio == pytest.approx(np.exp(np.median(walsh_averages)), 1e-12)

    # Above 300 seeds, the limits come from the normal approximation.
    tolerance = 1e-4 if seed_count > 300 else 0
    for limit, outward_step in ((comparison.low, -1e-9), (comparison.high, 1e-9)):
        p_value_outside = stats.wilcoxon(log_ratios - np.log(limit) - outward_step).pvalue
        p_value_inside = stats.wilcoxon(log_ratios - np.log(limit) + outward_step).pvalue
        assert p_value_outside <= SIGNIFICANCE_LEVEL < p_value_inside + tolerance


def test_tied_seeds_do_not_mask_a_difference(rng):
    baseline_values = rng.lognormal(size=400)
    values = baseline_values * np.where(np.arange(400) < 50, 0.5, 1)
    comparison = compare_paired_samples(values, baseline_values)
    assert (comparison.verdict, comparison.wins, comparison.losses) == ("better", 50, 0)
    assert comparison.ratio == pytest.approx(0.5)


@pytest.mark.parametrize("seed_count", [100, 1000])
def test_differences_of_equal_magnitude_reduce_to_the_sign_test(seed_count):
    for win_count in range(seed_count // 2, seed_count * 7 // 10):
        values = np.where(np.arange(seed_count) < win_count, -1.0, 1.0)
        is_significant = stats.binomtest(win_count, seed_count).pvalue <= SIGNIFICANCE_LEVEL
        verdict = compare_paired_samples(values, np.zeros(seed_count)).verdict
        assert (verdict == "better") == is_significant


@pytest.mark.parametrize("seed_count", [12, 60, 200])
@pytest.mark.parametrize(
    "distribution", [stats.bernoulli(0.3), stats.poisson(2), stats.randint(-1, 2)]
)
def test_type_1_error_is_controlled_for_discrete_metrics(distribution, seed_count, rng):
    samples = distribution.rvs((1000, 2, seed_count), random_state=rng).astype(float)
    false_positive_count = sum(
        compare_paired_samples(values, baseline_values).verdict != "inconclusive"
        for values, baseline_values in samples
    )
    assert false_positive_count <= stats.binom.ppf(0.999, len(samples), SIGNIFICANCE_LEVEL)


def test_required_seed_count_allows_for_ties():
    values = np.where(np.arange(100) < 4, 0.5, 1)
    seed_count = compare_paired_samples(values, np.ones(100)).seeds_needed
    extended_values = np.resize(values[::-1], seed_count)
    assert compare_paired_samples(extended_values, np.ones(seed_count)).verdict == "better"


def test_familywise_error_over_all_sizes_is_controlled(rng):
    """Compare two sets of ten seeds of passive sampling, whose J at m = μ spans twenty decades."""
    space = td.Trigonometric(5)
    sizes = np.array([11, 14, 16, 22, 28, 33])
    significance_levels = [SIGNIFICANCE_LEVEL / 5] * 5 + [SIGNIFICANCE_LEVEL]
    curves = np.array(
        [td.learning_curve(space, td.sample("passive", space, 33, seed)) for seed in range(600)]
    )
    has_false_positive = []
    for _ in range(1000):
        trials, baseline_trials = rng.choice(curves[:, sizes - 1], (2, 10), replace=False)
        verdicts = {
            compare_paired_samples(trials[:, index], baseline_trials[:, index], level).verdict
            for index, level in enumerate(significance_levels)
        }
        has_false_positive.append(verdicts != {"inconclusive"})
    assert 0.005 < np.mean(has_false_positive) <= 0.05


@pytest.mark.parametrize("method", ["passive", "two_stage"])
@pytest.mark.parametrize("trial_count", [3, 10, 200])
def test_false_rejection_rate_of_a_published_mean_is_controlled(
    method, trial_count, rng, monkeypatch
):
    space = td.Trigonometric(5)
    variances = [td.variance(space, td.sample(method, space, 11, seed)) for seed in range(600)]
    rejection_count = 0
    for _ in range(150):
        sample = rng.choice(variances, 10 + trial_count, replace=False)
        published_trials, simulated_trials = np.split(sample, [10])
        monkeypatch.setitem(PUBLISHED_VARIANCES, method, published_trials.mean())
        reproduction = ReproductionResult("", "", method, simulated_trials, np.zeros(3))
        rejection_count += reproduction.is_rejected
    assert rejection_count <= 0.05 * 150


def test_required_seed_count_gives_the_target_power(rng):
    def simulate_comparison(seed_count):
        return compare_paired_samples(rng.lognormal(-0.3, 1, seed_count), np.ones(seed_count))

    estimates = [simulate_comparison(40).seeds_needed for _ in range(200)]
    required_count = int(np.median([estimate for estimate in estimates if estimate]))
    power = np.mean([simulate_comparison(required_count).verdict == "better" for _ in range(200)])
    assert power > 0.75
    assert required_count < 300


@pytest.mark.parametrize(
    ("values", "baseline_values", "is_deterministic", "expected"),
    [
        ([1], [2], True, (0.5, 0.5, 0.5, "better")),
        ([1] * 6, [2] * 6, False, (0.5, 0, np.inf, "inconclusive")),
        ([1 + 1e-9] * 9, [1] * 9, True, (1, 1, 1, "inconclusive")),
        ([np.inf] * 9, [1] * 9, False, (np.inf, np.inf, np.inf, "worse")),
        ([np.inf] * 9, [np.inf] * 9, False, (np.nan, np.nan, np.nan, "inconclusive")),
        ([0] * 9, [0] * 9, False, (1, 1, 1, "inconclusive")),
        ([-2] * 9, [-1] * 9, False, (np.nan, np.nan, np.nan, "better")),
        ([-np.inf] * 9, [-1] * 9, False, (np.nan, np.nan, np.nan, "better")),
    ],
)
def test_comparison_handles_edge_cases(values, baseline_values, is_deterministic, expected):
    comparison = compare_paired_samples(
        np.array(values, float), np.array(baseline_values, float), is_deterministic=is_deterministic
    )
    actual = (comparison.ratio, comparison.low, comparison.high, comparison.verdict)
    assert actual == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("first_seed", [0, 110])
def test_underpowered_ranking_is_inconclusive(working_directory, first_seed):
    schemes = {"two_stage": None, "cohn": {"candidates": 10}}
    seeds = list(range(first_seed, first_seed + 10))
    study_directory = run_in_process(orders=[5], size=11, seeds=seeds, schemes=schemes)
    claim_rows = read_csv_rows(study_directory / "claims.csv")
    (claim_row,) = (row for row in claim_rows if "beats" in row["claim"])
    (comparison_row,) = read_csv_rows(study_directory / "comparison.csv")
    assert claim_row["verdict"] == comparison_row["verdict"] == "inconclusive"
    assert int(comparison_row["seeds_needed"]) > 10


def test_each_scheme_is_compared_with_the_baseline(working_directory):
    schemes = {"replicated": None, "equispaced": None, "passive": None}
    study_directory = run_in_process(
        size=12, seeds=12, schemes=schemes, baseline="replicated", metrics="log_det"
    )
    comparisons = {
        (row["scheme"], row["metric"], row["m"]): (float(row["ratio"]), row["verdict"])
        for row in read_csv_rows(study_directory / "comparison.csv")
    }
    # The baseline samples two of its five points three times, and the other three twice.
    variance_ratio = 25 / 12 / (2 / 3 + 3 / 2)
    assert comparisons["equispaced", "variance", "12"] == (pytest.approx(variance_ratio), "better")
    assert comparisons["equispaced", "log_det", "12"] == (pytest.approx(72**0.2 / 2.4), "better")
    assert comparisons["equispaced", "variance", "10"] == (1, "inconclusive")
    assert comparisons["passive", "variance", "5"][1] == "worse"
    assert len(comparisons) == 2 * 2 * 5
