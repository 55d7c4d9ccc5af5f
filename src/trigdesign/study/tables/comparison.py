"""A study's comparison.csv: signed-rank tests of each scheme against the baseline.

The test at the full sample count has level `SIGNIFICANCE_LEVEL`, and those at the smaller counts
divide the same level among them (a Bonferroni correction). See docs/results.md, "comparison.csv".
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from trigdesign._utils.table_formats import IS_FULL_SIZE_KEY, TableRecord, write_records
from trigdesign.study.results.scenario_results import ScenarioResult
from trigdesign.study.results.scheme_comparison import compare_schemes
from trigdesign.study.results.signed_rank import SIGNIFICANCE_LEVEL, PairedComparison
from trigdesign.study.simulation.quantities import EXPECTED_ERROR

_COLUMNS_OMITTED_FROM_LATEX = ("m", "seeds", "seeds_needed", "wins", "losses")


def write_comparison_table(path: Path, results: list[ScenarioResult]) -> None:
    """Write the comparisons of all scenarios to the CSV file `path`, and as HTML and LaTeX."""
    rows = [row for result in results for row in iter_comparison_rows(result)]
    option_columns = results[0].get_option_columns(results[0].baseline_label)
    header = list_comparison_columns(results[0])
    write_records(path, rows, [*_COLUMNS_OMITTED_FROM_LATEX, *option_columns], header)


def list_comparison_columns(result: ScenarioResult) -> list[str]:
    """Return the columns of comparison.csv, for the study that `result` belongs to."""
    return [
        "scheme",
        "baseline",
        "order",
        *result.varied_values,
        "m",
        "metric",
        *PairedComparison._fields,
        "seeds",
        *result.get_option_columns(result.baseline_label),
        "failed",
    ]


def iter_comparison_rows(result: ScenarioResult) -> Iterator[TableRecord]:
    """Yield a row for each scheme other than the baseline, quantity and tabulated sample count."""
    baseline_label = result.baseline_label
    for label in result.scheme_labels:
        if label == baseline_label:
            continue
        for quantity_name in _list_compared_quantities(result, label):
            sizes = _list_compared_sizes(result, quantity_name, label)
            for m in sizes:
                is_full_size = m == result.sample_count
                test_count = 1 if is_full_size else len(sizes) - 1
                comparison = compare_schemes(
                    result, quantity_name, label, baseline_label, m, SIGNIFICANCE_LEVEL / test_count
                )
                yield {
                    "scheme": label,
                    "baseline": baseline_label,
                    "order": result.order,
                    "m": m,
                    "metric": quantity_name,
                    **comparison._asdict(),
                    "seeds": result.seed_count,
                    "failed": result.count_failures(label),
                    **result.varied_values,
                    **result.get_option_columns(label),
                    IS_FULL_SIZE_KEY: is_full_size,
                }


def _list_compared_quantities(result: ScenarioResult, label: str) -> list[str]:
    """Return the names of the quantities that are valid for both the scheme and the baseline."""
    is_analytic = (
        result.has_analytic_error(label)
        and result.has_analytic_error(result.baseline_label)
        and result.scenario.noise["variance"] != 0
    )
    names = []
    if is_analytic and result.scenario.has_values:
        names.append(EXPECTED_ERROR)
    if is_analytic:
        names.append("variance")
    if result.scenario.has_values:
        names.append("error")
    return names + result.metric_names


def _list_compared_sizes(result: ScenarioResult, quantity_name: str, label: str) -> list[int]:
    """Return the tabulated sizes at which the scheme and the baseline have comparable scores."""
    first_trial = result.get_values(quantity_name, label)[0]
    first_baseline_trial = result.get_values(quantity_name, result.baseline_label)[0]
    is_missing = np.isnan(first_trial) | np.isnan(first_baseline_trial)
    return [
        m
        for m in result.table_sizes
        if result.is_comparable(quantity_name, m) and not is_missing[m - 1]
    ]
