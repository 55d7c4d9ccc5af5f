"""Comparison of simulated J with the values that P1 and P2 publish for order 100 and m = 201.

Each published value is a mean of ten trials. It is consistent with the simulation if it lies in the
central 95% of bootstrap means of ten. A bootstrap cannot exceed the largest trial, so rejection
uses a parametric predictive distribution instead, in which log J has Student's t tails.

P1 is Sugiyama and Ogawa's paper on optimal sampling in trigonometric polynomial spaces, and P2
theirs on two-stage incremental active learning. J is the integrated variance of the fit to m
samples, and μ the number of parameters.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from trigdesign._utils.arrays import UNDERFLOW_FLOOR, Array
from trigdesign._utils.table_formats import format_number, format_with_interval
from trigdesign.study.papers.verdicts import Claim
from trigdesign.study.results.scenario_results import ScenarioResult
from trigdesign.study.results.signed_rank import INCONCLUSIVE
from trigdesign.study.results.statistics import (
    ESTIMATE_SUFFIXES,
    compute_mean,
    compute_quantiles,
    compute_summary_statistics,
)

#: The published mean of J for each method.
PUBLISHED_VARIANCES = {"replicated": 1.0, "two_stage": 7.48, "cohn": 3.18e4, "passive": 8.75e4}
# The other methods appear in both papers.
_SOURCE_BY_METHOD = {"replicated": "P1 §4", "two_stage": "P2 §5"}
# The number of trials behind each published mean.
_PUBLISHED_TRIAL_COUNT = 10
# The relative rounding error of a value that is published to three digits.
_PUBLISHED_ROUNDING_ERROR = 0.005
# Simulated means of ten trials, enough for several to lie in each tail of the rejection test.
_RESAMPLE_COUNT = 4000
# The degrees of freedom of the t distribution of log J. They were calibrated with the next constant
# so that, in simulations, a mean from the same method is rejected under 5% of the time.
_PREDICTIVE_DOF = 8
# The probability of the rejection region on each side of the predictive distribution.
_REJECTION_TAIL_PROBABILITY = 0.002


class ReproductionResult(NamedTuple):
    """The simulated J at m = μ of one scheme, for comparison with its method's published mean.

    Attributes
    ----------
    scheme_label : str
        The scheme.
    display_name : str
        The label, followed by the eigenvalue cutoff if J comes from a truncated pseudo-inverse.
    method : str
        A key of `PUBLISHED_VARIANCES`.
    trial_variances : ndarray of shape (seed_count,)
        J in each trial.
    bootstrap_quantiles : ndarray of shape (3,)
        The 2.5%, 50% and 97.5% quantiles of the mean of ten resampled trials.
    """

    scheme_label: str
    display_name: str
    method: str
    trial_variances: Array
    bootstrap_quantiles: Array

    @property
    def is_consistent(self) -> bool:
        """Whether the published mean is in the 95% bootstrap interval, up to its rounding."""
        low = self.bootstrap_quantiles[0] * (1 - _PUBLISHED_ROUNDING_ERROR)
        high = self.bootstrap_quantiles[2] * (1 + _PUBLISHED_ROUNDING_ERROR)
        return bool(low <= PUBLISHED_VARIANCES[self.method] <= high)

    @property
    def is_rejected(self) -> bool:
        """Whether sampling variation cannot explain the difference from the published mean.

        This simulates means of ten trials in which log J has the tails of Student's t, allowing for
        the uncertainty of a location and a scale that are estimated from few trials. It is False if
        `is_consistent`, or with fewer than two trials.
        """
        log_variances = np.log(self.trial_variances.clip(UNDERFLOW_FLOOR, 1 / UNDERFLOW_FLOOR))
        trial_count = len(log_variances)
        if trial_count < 2:
            return False
        rng = np.random.default_rng(0)
        dof = trial_count - 1
        scales = log_variances.std(ddof=1) * np.sqrt(dof / rng.chisquare(dof, _RESAMPLE_COUNT))
        location_errors = rng.normal(size=_RESAMPLE_COUNT) / np.sqrt(trial_count)
        residuals = rng.standard_t(_PREDICTIVE_DOF, (_PUBLISHED_TRIAL_COUNT, _RESAMPLE_COUNT))
        simulated_logs = log_variances.mean() + scales * (location_errors + residuals)
        log_means = logsumexp(simulated_logs, 0) - np.log(_PUBLISHED_TRIAL_COUNT)
        low, high = np.quantile(
            log_means, [_REJECTION_TAIL_PROBABILITY, 1 - _REJECTION_TAIL_PROBABILITY]
        )
        return not (self.is_consistent or low <= np.log(PUBLISHED_VARIANCES[self.method]) <= high)


def is_published_scenario(result: ScenarioResult) -> bool:
    """Return whether the scenario is the papers': order 100 on the full circle, with unit noise."""
    scenario = result.scenario
    return (
        scenario.noise == {"variance": 1}
        and not (scenario.within or scenario.pool or scenario.space_options.get("distribution"))
        and scenario.space == "trigonometric"
        and scenario.order == 100
    )


def iter_reproduction_results(result: ScenarioResult) -> Iterator[ReproductionResult]:
    """Yield J at m = μ for each scheme with a published method: exact, and then for each cutoff.

    Nothing is yielded if the scenario has fewer than μ samples. The replicated method has no cutoff
    variants.
    """
    if result.sample_count < result.parameter_count:
        return
    for label in result.find_labels_by_method(*PUBLISHED_VARIANCES):
        method = result.method_by_label[label]
        variants = {label: result.get_values("variance", label)[:, result.parameter_count - 1]}
        if result.scenario.truncate and method != "replicated":
            truncated_variances = result.get_values("truncated", label).T
            for cutoff, variances in zip(
                result.scenario.truncate, truncated_variances, strict=True
            ):
                variants[f"{label}, eigenvalues below {format_number(cutoff)} dropped"] = variances
        for display_name, variances in variants.items():
            rng = np.random.default_rng(0)
            resamples = rng.choice(np.sort(variances), (_PUBLISHED_TRIAL_COUNT, _RESAMPLE_COUNT))
            quantiles = compute_quantiles(compute_mean(resamples), [0.025, 0.5, 0.975])
            yield ReproductionResult(label, display_name, method, variances, quantiles)


def evaluate_published_claims(result: ScenarioResult) -> Iterator[Claim]:
    """Yield a claim that compares each of `iter_reproduction_results` with its published mean."""
    for reproduction in iter_reproduction_results(result):
        is_deterministic = np.array(reproduction.method == "replicated")
        statistics = compute_summary_statistics(reproduction.trial_variances, is_deterministic)
        location_texts = []
        for name in ("median", "mean"):
            estimate, low, high = (float(statistics[name + suffix]) for suffix in ESTIMATE_SUFFIXES)
            location_texts.append(f"{name} {format_with_interval(estimate, low, high)}")
        first_decile = format_number(float(statistics["q10"]))
        last_decile = format_number(float(statistics["q90"]))
        trial_count = len(reproduction.trial_variances)
        yield Claim(
            source=_SOURCE_BY_METHOD.get(reproduction.method, "P1 §4, P2 §5"),
            claim=f"J at m = 201 for {reproduction.display_name}",
            published=format_number(PUBLISHED_VARIANCES[reproduction.method]),
            ours=", ".join(location_texts),
            spread=f"10% to 90% of {trial_count} trials: {first_decile} to {last_decile}",
            verdict=_decide_verdict(reproduction),
        )


def _decide_verdict(reproduction: ReproductionResult) -> str:
    """Return the verdict on a published mean. Only the replicated design can match it exactly.

    For another method, "is consistent" requires at least ten trials, "does not reproduce" requires
    `is_rejected`, and any other case is inconclusive.
    """
    if reproduction.method == "replicated":
        return "reproduces" if reproduction.is_consistent else "does not reproduce"
    if reproduction.is_consistent and len(reproduction.trial_variances) >= _PUBLISHED_TRIAL_COUNT:
        return "is consistent"
    return "does not reproduce" if reproduction.is_rejected else INCONCLUSIVE
