"""Tests of the general claims of P1 and P2 on each scenario that they apply to.

Inequalities that should hold in every trial are checked up to a rounding tolerance. Rankings of
schemes use Wilcoxon's signed-rank test, paired by seed. docs/mathematics.md lists the claims under
"Each result, its code and its test".

P1 is Sugiyama and Ogawa's paper on optimal sampling in trigonometric polynomial spaces, and P2
theirs on two-stage incremental active learning. J is the integrated variance of the fit to m
samples, μ the number of parameters, and the bound a lower bound on J over all designs. J is
unresolved if it overflows or is beyond double precision.
"""

from collections.abc import Iterator
from itertools import filterfalse, product

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign._utils.table_formats import format_number, format_with_interval
from trigdesign.study.papers.published_values import (
    evaluate_published_claims,
    is_published_scenario,
)
from trigdesign.study.papers.verdicts import Claim, format_verdict
from trigdesign.study.results.scenario_results import ScenarioResult
from trigdesign.study.results.scheme_comparison import compare_schemes
from trigdesign.study.results.signed_rank import (
    BETTER,
    INCONCLUSIVE,
    SIGNIFICANCE_LEVEL,
    WORSE,
    PairedComparison,
)
from trigdesign.study.results.statistics import compute_mean, compute_mean_interval
from trigdesign.study.simulation.quantities import EXPECTED_ERROR

# A violation of an equality or inequality by less than this is rounding error.
_ROUNDING_TOLERANCE = 1e-6
# Errors are so skewed that, with ten trials, even this 99.9% interval misses up to once in 100.
_MONTE_CARLO_TAIL_PROBABILITY = 5e-4
# With fewer trials, that interval is too unreliable to test the mean error.
_MIN_MONTE_CARLO_TRIAL_COUNT = 10
# An interval whose limits differ by more than this factor confirms nothing.
_MAX_INTERVAL_RATIO = 2
# The source, the method that it claims has the lower J at m = μ, and the methods that it beats.
_PUBLISHED_RANKINGS = (
    ("P1 §4", "replicated", ["cohn", "passive"]),
    ("P2 §5", "two_stage", ["cohn", "passive"]),
    ("P1 §4, P2 §5", "cohn", ["passive"]),
)


def evaluate_claims(result: ScenarioResult) -> Iterator[Claim]:
    """Yield every claim that applies to the scenario, with its evidence and verdict.

    The papers make no claims about pools, and most claims require noise and at least μ samples. A
    failed trial is no evidence about a method, so a scheme that has one is not tested.
    """
    scenario = result.scenario
    if scenario.pool:
        return
    for label in filter(result.count_failures, result.scheme_labels):
        yield Claim(
            source="",
            claim=f"Order {result.display_name}: the claims about {label}",
            published="",
            ours=f"{result.count_failures(label)} of {result.seed_count} trials failed",
            spread="",
            verdict="not tested",
        )
    result = result.select_schemes(list(filterfalse(result.count_failures, result.scheme_labels)))
    if not result.scheme_labels:
        return
    if is_published_scenario(result):
        yield from evaluate_published_claims(result)
    is_noisy = scenario.noise["variance"] != 0
    reaches_dimension = result.sample_count >= result.parameter_count
    applicability = {
        _check_rankings: is_noisy and reaches_dimension,
        _check_full_rank: is_noisy and reaches_dimension,
        _check_variance_unimodality: is_noisy,
        _check_lower_bound: is_noisy and reaches_dimension,
        _check_bound_attainment: is_noisy and reaches_dimension,
        _check_optimality: reaches_dimension,
        _check_bias_monotonicity: scenario.target,
        _check_error_decomposition: is_noisy and scenario.target,
    }
    for run_check, is_applicable in applicability.items():
        if is_applicable:
            for claim in run_check(result):
                yield claim._replace(claim=f"Order {result.display_name}: {claim.claim}")


def _check_rankings(result: ScenarioResult) -> Iterator[Claim]:
    """Test each published ranking of J at m = μ, on every pair of schemes with those methods."""
    m = result.parameter_count
    for source, better_method, baseline_methods in _PUBLISHED_RANKINGS:
        labels = result.find_labels_by_method(better_method)
        baseline_labels = result.find_labels_by_method(*baseline_methods)
        for label, baseline_label in product(labels, baseline_labels):
            comparison = compare_schemes(result, "variance", label, baseline_label, m)
            if np.isnan(comparison.ratio):
                verdict = "unresolved"
            elif comparison.verdict == INCONCLUSIVE:
                verdict = INCONCLUSIVE
            else:
                verdict = format_verdict(comparison.verdict == BETTER)
            median = _format_location(result, "variance", label, m)
            baseline_median = _format_location(result, "variance", baseline_label, m)
            yield Claim(
                source=source,
                claim=f"{label} beats {baseline_label} at m = μ",
                published="yes",
                ours=f"median J {median} against {baseline_median}",
                spread=_format_comparison(comparison),
                verdict=verdict,
            )


def _check_full_rank(result: ScenarioResult) -> Iterator[Claim]:
    """Check that the random schemes have an invertible design matrix at m = μ in every trial."""
    labels = result.find_labels_by_method("two_stage", "cohn", "passive")
    if not labels:
        return
    m = result.parameter_count
    has_full_rank = []
    for label in labels:
        # With μ distinct points, a resolved J implies that the design matrix is invertible.
        points = np.nan_to_num(result.get_values("x", label)[:, :m])
        # Weighting the coordinates by powers of π gives each point a scalar key to sort by.
        sorted_keys = np.sort(points @ np.pi ** np.arange(points.shape[2]), axis=1)
        has_distinct_points = np.diff(sorted_keys).all(1)
        is_resolved = np.isfinite(result.get_values("variance", label)[:, m - 1])
        has_full_rank += list(has_distinct_points & is_resolved)
    yield Claim(
        source="P2 §5",
        claim="the random schemes have rank μ at m = μ",
        published="in all trials",
        ours=f"in {sum(has_full_rank)} of {len(has_full_rank)} trials",
        spread="",
        verdict="holds" if all(has_full_rank) else "not shown in every trial",
    )


def _check_variance_unimodality(result: ScenarioResult) -> Iterator[Claim]:
    """Check that each sample increases J up to m = μ, and decreases it afterwards.

    Steps to or from an unresolved J are ignored.
    """
    step_count = 0
    violation_count = 0
    expected_signs = np.where(result.sample_counts[1:] <= result.parameter_count, 1, -1)
    for label in result.find_labels_by_method("two_stage", "cohn", "passive", "replicated"):
        with np.errstate(invalid="ignore", divide="ignore"):
            signed_steps = np.diff(np.log(result.get_values("variance", label))) * expected_signs
        is_resolved = np.isfinite(signed_steps)
        step_count += int(is_resolved.sum())
        violation_count += int((is_resolved & (signed_steps < -_ROUNDING_TOLERANCE)).sum())
    if step_count:
        yield Claim(
            source="P2 Proposition 3",
            claim="J rises until m = μ, then falls",
            published="always",
            ours=f"{violation_count} exceptions in {step_count} resolved steps",
            spread="",
            verdict=format_verdict(violation_count == 0),
        )


@np.errstate(over="ignore")
def _compute_bound_ratios(result: ScenarioResult, variances: Array) -> Array:
    """Return the ratio of `variances` to the bound at each m, which is inf if it overflows."""
    return np.asarray(variances / result.variance_bound)


def _check_lower_bound(result: ScenarioResult) -> Iterator[Claim]:
    """Check that no trial of any scheme has J below the bound."""
    if not np.isfinite(result.variance_bound).any():
        return
    min_ratio = min(
        np.nanmin(_compute_bound_ratios(result, result.get_values("variance", label)))
        for label in result.scheme_labels
    )
    yield Claim(
        source="P1 Theorem 1, or our certified bound",
        claim="no design has J below the bound",
        published="ratio ≥ 1",
        ours=f"lowest ratio {min_ratio:.6g}" if min_ratio < np.inf else "unresolved",
        spread="",
        verdict=format_verdict(min_ratio >= 1 - _ROUNDING_TOLERANCE),
    )


def _check_bound_attainment(result: ScenarioResult) -> Iterator[Claim]:
    """Check that the designs of P1 Theorems 2 and 3 attain the bound at the sizes they state."""
    if not np.isfinite(result.variance_bound).any():
        return
    for label in result.find_labels_by_method("equispaced", "replicated"):
        cycle_length = _get_cycle_length(result, label)
        first_size = max(cycle_length, result.parameter_count)
        all_ratios = _compute_bound_ratios(result, result.compute_median_variance(label))
        ratios = all_ratios[first_size - 1 :: cycle_length]
        if not len(ratios):
            continue
        is_nested = result.nested_by_label[label]
        theorem_number = 3 if is_nested else 2
        size_description = f"multiple of {cycle_length}" if is_nested else "m ≥ μ"
        yield Claim(
            source=f"P1 Theorem {theorem_number} (proved for equal noise on the circle)",
            claim=f"{label} attains the bound at every {size_description}",
            published="ratio 1",
            ours=f"highest ratio {format_number(ratios.max())}",
            spread=f"lowest {format_number(ratios.min())}",
            verdict=format_verdict(ratios.max() <= 1 + _ROUNDING_TOLERANCE),
        )


def _check_optimality(result: ScenarioResult) -> Iterator[Claim]:
    """Test that no scheme beats P1's designs at the largest size that completes their cycle.

    The claim fails if any competitor is significantly better, after a Bonferroni correction. It
    holds if each competitor is worse or cannot be better.
    """
    name = EXPECTED_ERROR if result.scenario.target else "variance"
    quantity_title = "bias + J" if name == EXPECTED_ERROR else "J"
    analytic_labels = list(filter(result.has_analytic_error, result.scheme_labels))
    for label in result.find_labels_by_method("equispaced", "replicated"):
        if label not in analytic_labels:
            continue
        m = result.sample_count - result.sample_count % _get_cycle_length(result, label)
        if m == 0:
            continue
        medians = {
            other: result.estimate_location(name, other)[0, m - 1] for other in analytic_labels
        }
        competitors = [
            other for other in analytic_labels if other != label and not np.isnan(medians[other])
        ]
        if not competitors:
            continue

        significance_level = SIGNIFICANCE_LEVEL / len(competitors)
        comparisons = {
            other: compare_schemes(result, name, label, other, m, significance_level)
            for other in competitors
        }
        lower_bound = result.compute_lower_bound(name, label)[m - 1]
        attains_bound = medians[label] <= lower_bound * (1 + _ROUNDING_TOLERANCE)
        better_competitors = [other for other in competitors if comparisons[other].verdict == WORSE]
        undecided_competitors = [
            other
            for other in competitors
            if _is_possibly_worse(comparisons[other]) and not attains_bound
        ]
        if undecided_competitors and not better_competitors:
            verdict = INCONCLUSIVE
        else:
            verdict = format_verdict(not better_competitors)

        strongest_competitor = min(
            better_competitors or undecided_competitors or competitors, key=medians.__getitem__
        )
        median = _format_location(result, name, label, m)
        competitor_median = _format_location(result, name, strongest_competitor, m)
        yield Claim(
            source="P1 §3 (proved for equal, independent noise and a target in H)",
            claim=f"no scheme has a lower {quantity_title} than {label} at m = {m}",
            published="optimal",
            ours=f"{median} against {competitor_median} for {strongest_competitor}",
            spread=_format_comparison(comparisons[strongest_competitor]),
            verdict=verdict,
        )


def _check_bias_monotonicity(result: ScenarioResult) -> Iterator[Claim]:
    """Check that the bias never increases with m, and is zero for m ≥ μ.

    It applies to the two-stage and replicated schemes with an analytic error. Infinite values are
    ignored.
    """
    for label in result.find_labels_by_method("two_stage", "replicated"):
        if not result.has_analytic_error(label):
            continue
        bias = result.get_values("bias", label)
        with np.errstate(invalid="ignore"):
            max_increase = np.nan_to_num(np.diff(bias), posinf=0).max(initial=0)
        residual_bias = bias[:, result.parameter_count - 1 :]
        max_residual_bias = np.nan_to_num(residual_bias, posinf=0).max(initial=0)
        statement = f"the bias of {label} never rises"
        evidence = f"largest rise {format_number(max_increase)}"
        if result.sample_count >= result.parameter_count:
            statement += ", and is zero from m = μ"
            evidence += f"; largest bias from m = μ {format_number(max_residual_bias)}"
        yield Claim(
            source="P2 Proposition 3 (proved for a target in H)",
            claim=statement,
            published="always",
            ours=evidence,
            spread=f"over {len(bias)} trials",
            verdict=format_verdict(max(max_increase, max_residual_bias) < _ROUNDING_TOLERANCE),
        )


def _check_error_decomposition(result: ScenarioResult) -> Iterator[Claim]:
    """Test by Monte Carlo that the mean error is bias + J, near m = μ/2 and at the full size.

    Each trial's error is divided by that trial's bias + J, so the mean is 1 however J varies. A
    size is skipped if there are fewer than `_MIN_MONTE_CARLO_TRIAL_COUNT` trials, or if some trial
    is unresolved or has bias + J = 0.
    """
    underdetermined_size = min(result.parameter_count // 2 + 1, result.sample_count)
    for label in filter(result.has_analytic_error, result.scheme_labels):
        for m in sorted({underdetermined_size, result.sample_count}):
            errors = result.get_values("error", label)[:, m - 1]
            expected_errors = result.get_values(EXPECTED_ERROR, label)[:, m - 1]
            if len(errors) < _MIN_MONTE_CARLO_TRIAL_COUNT:
                continue
            if not (np.isfinite(errors + expected_errors) & (expected_errors > 0)).all():
                continue
            ratios = errors / expected_errors
            low, high = compute_mean_interval(
                ratios, tail_probability=_MONTE_CARLO_TAIL_PROBABILITY
            )
            covers_one = low - _ROUNDING_TOLERANCE <= 1 <= high + _ROUNDING_TOLERANCE
            is_narrow = high < _MAX_INTERVAL_RATIO * low
            yield Claim(
                source="P1 (6), P2 (16)",
                claim=f"the mean error of {label}'s noisy fits at m = {m} is bias + J",
                published="equal",
                ours=f"mean ratio {format_number(float(compute_mean(ratios)))}",
                spread=f"99.9% interval {format_number(low)} to {format_number(high)}",
                verdict=INCONCLUSIVE
                if covers_one and not is_narrow
                else format_verdict(covers_one),
            )


def _get_cycle_length(result: ScenarioResult, label: str) -> int:
    """Return the number of distinct points that a nested design cycles through, and otherwise 1.

    The papers claim optimality at the multiples of this length.
    """
    if not result.nested_by_label[label]:
        return 1
    return len(np.unique(np.nan_to_num(result.get_values("design", label)), axis=0))


def _is_possibly_worse(comparison: PairedComparison) -> bool:
    """Return whether the comparison fails to exclude that the scheme is the worse one."""
    return comparison.verdict != BETTER and comparison.high > 1


def _format_location(result: ScenarioResult, name: str, label: str, m: int) -> str:
    """Return the median of quantity `name` at `m` samples, with its interval, as text."""
    estimate, low, high = result.estimate_location(name, label)[:, m - 1]
    return format_with_interval(estimate, low, high)


def _format_comparison(comparison: PairedComparison) -> str:
    """Return the paired ratio and any required seed count as text, or "" without a ratio."""
    if np.isnan(comparison.ratio):
        return ""
    text = f"paired ratio {format_with_interval(comparison.ratio, comparison.low, comparison.high)}"
    if comparison.seeds_needed:
        text += f"; about {comparison.seeds_needed:,} seeds would give a conclusive result"
    return text
