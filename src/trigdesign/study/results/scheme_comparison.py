"""Paired comparison of two schemes at one sample count, by Wilcoxon's signed-rank test."""

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign.study.results.scenario_results import ScenarioResult
from trigdesign.study.results.signed_rank import (
    SIGNIFICANCE_LEVEL,
    PairedComparison,
    compare_paired_samples,
)
from trigdesign.study.simulation.quantities import is_higher_better


def compare_schemes(
    result: ScenarioResult,
    quantity_name: str,
    label: str,
    baseline_label: str,
    m: int,
    significance_level: float = SIGNIFICANCE_LEVEL,
) -> PairedComparison:
    """Return the comparison of scheme `label` with `baseline_label` at `m` samples, paired by seed.

    Lower values of the quantity count as better, except for "log_det". If the quantity is
    deterministic for both schemes, any difference beyond rounding error decides the verdict.
    """
    losses = _compute_losses(result, quantity_name, label, m)
    baseline_losses = _compute_losses(result, quantity_name, baseline_label, m)
    is_deterministic = all(
        result.is_deterministic(quantity_name, scheme)[m - 1] for scheme in (label, baseline_label)
    )
    return compare_paired_samples(losses, baseline_losses, significance_level, is_deterministic)


def _compute_losses(result: ScenarioResult, quantity_name: str, label: str, m: int) -> Array:
    """Return the quantity at `m` samples for each seed, transformed so that lower is better.

    Only "log_det" is transformed, to exp(−log_det / `parameter_count`).
    """
    values = result.get_values(quantity_name, label)[:, m - 1]
    if is_higher_better(quantity_name):
        return np.asarray(np.exp(-values / result.parameter_count))
    return values
