"""A study's growth.csv and laws.csv: how performance scales with the parameter count μ.

J is the integrated variance of the fit to m samples, and the bound is a lower bound on J over all
designs of that size. J is unresolved if it overflows or is beyond double precision.

Two quantities are measured at each order: the excess log₁₀(J / bound) at m = μ, and the smallest m
at which J is within twice the bound. Each candidate scaling law is linear in log μ after a
transformation, and is fitted by least squares to each seed separately. The confidence intervals
come from the variation between seeds, which are independent, whereas the orders of one seed are
not. See docs/results.md, "Growth".
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign._utils.table_formats import TableRecord, write_records
from trigdesign.study.config.sweeps import format_label_suffix
from trigdesign.study.results.scenario_results import ScenarioResult
from trigdesign.study.results.statistics import (
    ESTIMATE_SUFFIXES,
    compute_mean_interval,
    compute_summary_statistics,
)

#: A law has two constants, so it takes this many orders to test one.
MIN_ORDER_COUNT = 3
#: The column name of log₁₀(J / bound) at m = μ.
LOG10_EXCESS = "log10_excess"
#: The column name of the smallest m at which J is at most twice the bound.
SAMPLES_WITHIN_2X = "samples_within_2x"
# A log₁₀ excess below this is rounding error.
_EXCESS_TOLERANCE = 1e-7
# Residuals are relative to the quantity, or to this if it is larger: an excess of a factor of 2.
_MIN_RESIDUAL_SCALE = 0.3
_LN10 = np.log(10)


class ScalingLaw(NamedTuple):
    """A law with constants c and b, under which `transform(quantity)` equals log c + b log μ."""

    formula: str
    transform: Callable[[Array], Array]
    inverse_transform: Callable[[Array], Array]


#: The candidate laws for each quantity.
SCALING_LAWS = {
    LOG10_EXCESS: [
        ScalingLaw(
            "J/bound = c μ^b",
            transform=lambda excess: _LN10 * excess,
            inverse_transform=lambda transformed: transformed / _LN10,
        ),
        ScalingLaw(
            "J/bound = exp(c μ^b)",
            transform=lambda excess: np.log(_LN10 * excess),
            inverse_transform=lambda transformed: np.exp(transformed) / _LN10,
        ),
    ],
    SAMPLES_WITHIN_2X: [ScalingLaw("m = c μ^b", transform=np.log, inverse_transform=np.exp)],
}


class ScalingLawFit(NamedTuple):
    """A scaling law with its estimated constants.

    Attributes
    ----------
    law : ScalingLaw
        The functional form.
    endpoint_results : tuple of ScenarioResult
        The first and the last of the scenarios that the law was fitted to.
    prefactor, exponent : ndarray of shape (3,)
        The estimates of c and b, each followed by its lower and upper 95% confidence limits.
    max_relative_residual : float
        The maximum over the fitted orders of |predicted − observed| / max(observed, floor), where
        the floor is `_MIN_RESIDUAL_SCALE`. The observed value is the mean over the seeds of the
        transformed quantity, transformed back.
    """

    law: ScalingLaw
    endpoint_results: tuple[ScenarioResult, ScenarioResult]
    prefactor: Array
    exponent: Array
    max_relative_residual: float

    def predict_values(self, parameter_counts: Array) -> Array:
        """Return the quantity that the fitted law predicts at each of `parameter_counts`."""
        return self.law.inverse_transform(
            np.log(self.prefactor[0]) + self.exponent[0] * np.log(parameter_counts)
        )


class GrowthCurve:
    """One quantity of one scheme, as a function of the parameter count μ.

    Parameters
    ----------
    results : list of ScenarioResult
        Scenarios that differ only in their order, sorted by μ.
    scheme_label : str
        The scheme.
    quantity_name : str
        `LOG10_EXCESS` or `SAMPLES_WITHIN_2X`.

    Attributes
    ----------
    parameter_counts : ndarray of shape (order_count,)
        The parameter count of each scenario.
    values : ndarray of shape (seed_count, order_count)
        The quantity. It is inf where J is unresolved, or never comes within twice the bound.
    """

    def __init__(
        self, results: list[ScenarioResult], scheme_label: str, quantity_name: str
    ) -> None:
        self.scenario_results = results
        self.scheme_label = scheme_label
        self.quantity_name = quantity_name
        self.parameter_counts = np.array([result.parameter_count for result in results])
        compute_quantity = (
            _compute_log10_excess if quantity_name == LOG10_EXCESS else _count_samples_within_2x
        )
        self.values = np.column_stack(
            [compute_quantity(result, scheme_label) for result in results]
        )
        self._is_deterministic = np.array(
            [result.is_deterministic("variance", scheme_label).all() for result in results]
        )

    def compute_medians(self) -> Array:
        """Return the median and its lower and upper 95% limits, of shape (3, order_count)."""
        statistics = compute_summary_statistics(self.values, self._is_deterministic)
        return np.array([statistics[f"median{suffix}"] for suffix in ESTIMATE_SUFFIXES])

    def fit_scaling_law(self) -> ScalingLawFit | None:
        """Return the candidate law with the smallest maximum relative residual.

        Orders at which some trial is not finite are dropped. So are orders at which the quantity is
        0 in every trial, unless fewer than `MIN_ORDER_COUNT` orders would remain. The result is
        None if the remaining orders have fewer than `MIN_ORDER_COUNT` distinct values of μ. The
        exponential law is a candidate only if every remaining excess is positive.
        """
        is_usable = np.isfinite(self.values).all(0)
        # An order at which every trial attains the bound, such as 0, says nothing about growth.
        is_informative = is_usable & (self.values > 0).any(0)
        if np.count_nonzero(is_informative) >= MIN_ORDER_COUNT:
            is_usable = is_informative
        order_indices = np.flatnonzero(is_usable)
        if len(set(self.parameter_counts[order_indices])) < MIN_ORDER_COUNT:
            return None
        fits = [self._fit_law(law, order_indices) for law in SCALING_LAWS[self.quantity_name]]
        valid_fits = [fit for fit in fits if fit is not None]
        return min(valid_fits, key=lambda fit: fit.max_relative_residual)

    def _fit_law(self, law: ScalingLaw, order_indices: Array) -> ScalingLawFit | None:
        """Average one regression line per seed, or return None if the transform is not finite."""
        with np.errstate(divide="ignore"):
            log_dimensions = np.log(self.parameter_counts[order_indices])
            transformed = law.transform(self.values[:, order_indices])
        if not np.isfinite(transformed).all():
            return None

        # There is one row of (intercept, slope) per seed.
        coefficients = np.polynomial.polynomial.polyfit(log_dimensions, transformed.T, 1).T
        mean_coefficients = coefficients.mean(0)
        if self._is_deterministic.all():
            low = high = mean_coefficients
        else:
            low, high = compute_mean_interval(coefficients, signed=True)
        intercept, slope = np.array([mean_coefficients, low, high]).T

        observed = law.inverse_transform(transformed.mean(0))
        predicted = law.inverse_transform(intercept[0] + slope[0] * log_dimensions)
        residuals = np.abs(predicted - observed) / np.maximum(observed, _MIN_RESIDUAL_SCALE)
        with np.errstate(over="ignore"):
            prefactor = np.exp(intercept)
        first_result = self.scenario_results[order_indices[0]]
        last_result = self.scenario_results[order_indices[-1]]
        return ScalingLawFit(
            law, (first_result, last_result), prefactor, slope, float(residuals.max())
        )


def group_order_sweeps(results: list[ScenarioResult]) -> list[list[ScenarioResult]]:
    """Return the groups of scenarios that differ only in their order, each sorted by μ.

    Scenarios without a positive bound at m = μ are omitted, and so are groups that have fewer than
    `MIN_ORDER_COUNT` scenarios left.
    """
    groups = defaultdict(list)
    for result in sorted(results, key=lambda result: result.parameter_count):
        reaches_dimension = result.sample_count >= result.parameter_count
        if reaches_dimension and result.variance_bound[result.parameter_count - 1] > 0:
            groups[format_label_suffix(result.varied_values)].append(result)
    return [group for group in groups.values() if len(group) >= MIN_ORDER_COUNT]


def write_growth_tables(output_directory: Path, results: list[ScenarioResult]) -> None:
    """Write growth.csv, with the medians at each order, and laws.csv, with the fitted laws."""
    growth_rows: list[TableRecord] = []
    law_rows: list[TableRecord] = []
    for group in group_order_sweeps(results):
        for label in group[0].scheme_labels:
            curves = [GrowthCurve(group, label, name) for name in SCALING_LAWS]
            growth_rows.extend(_iter_growth_rows(curves))
            for curve in curves:
                if fit := curve.fit_scaling_law():
                    law_rows.append(_build_law_row(curve, fit))

    key_columns = ["scheme", *results[0].varied_values]
    median_columns = [name + suffix for name in SCALING_LAWS for suffix in ESTIMATE_SUFFIXES]
    growth_header = [*key_columns, "order", "dimension", *median_columns, "failed"]
    write_records(output_directory / "growth.csv", growth_rows, header=growth_header)

    constant_columns = [name + suffix for name in ("c", "b") for suffix in ESTIMATE_SUFFIXES]
    law_columns = ["quantity", "law", "first_order", "last_order", *constant_columns, "misfit"]
    write_records(output_directory / "laws.csv", law_rows, ["quantity"], key_columns + law_columns)


def _iter_growth_rows(curves: list[GrowthCurve]) -> Iterator[TableRecord]:
    """Yield one row of growth.csv per order, given one scheme's curve of each quantity."""
    medians_by_quantity = {curve.quantity_name: curve.compute_medians() for curve in curves}
    for order_index, result in enumerate(curves[0].scenario_results):
        row = {
            "scheme": curves[0].scheme_label,
            **result.varied_values,
            "order": result.order,
            "dimension": result.parameter_count,
            "failed": result.count_failures(curves[0].scheme_label),
        }
        for name, medians in medians_by_quantity.items():
            row |= _build_estimate_cells(name, medians[:, order_index])
        yield row


def _build_law_row(curve: GrowthCurve, fit: ScalingLawFit) -> TableRecord:
    """Return the row of laws.csv for one scheme and quantity."""
    first_result, last_result = fit.endpoint_results
    return {
        "scheme": curve.scheme_label,
        **first_result.varied_values,
        "quantity": curve.quantity_name,
        "law": fit.law.formula,
        "first_order": first_result.order,
        "last_order": last_result.order,
        **_build_estimate_cells("c", fit.prefactor),
        **_build_estimate_cells("b", fit.exponent),
        "misfit": fit.max_relative_residual,
    }


def _build_estimate_cells(name: str, estimate_and_limits: Array) -> TableRecord:
    """Return the cells of the columns `name`, `name`_low and `name`_high."""
    return {
        name + suffix: value
        for suffix, value in zip(ESTIMATE_SUFFIXES, estimate_and_limits, strict=True)
    }


def _compute_log10_excess(result: ScenarioResult, label: str) -> Array:
    """Return log₁₀(J / bound) at m = μ, for each seed.

    An excess below `_EXCESS_TOLERANCE`, including a negative one, is set to 0.
    """
    m_index = result.parameter_count - 1
    log10_variances = result.compute_log10_variance(label)[:, m_index]
    excess = log10_variances - np.log10(result.variance_bound[m_index])
    return np.where(excess < _EXCESS_TOLERANCE, 0.0, excess)


def _count_samples_within_2x(result: ScenarioResult, label: str) -> Array:
    """Return the smallest m at which J is at most twice the bound, or inf, for each seed."""
    is_within_2x = result.get_values("variance", label) <= 2 * result.variance_bound
    return np.where(is_within_2x.any(1), is_within_2x.argmax(1) + 1.0, np.inf)
