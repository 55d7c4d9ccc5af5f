"""The workflow stage that writes a study's tables, and the rows of its summary.csv.

The columns are described in docs/results.md, "summary.csv". m is the number of samples, J the
integrated variance of the fit, and the bound a lower bound over all designs. An unresolved value
overflows or is beyond double precision.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from trigdesign._utils.table_formats import IS_FULL_SIZE_KEY, TableRecord, write_records
from trigdesign.study.jobs.context import JobContext
from trigdesign.study.papers.claims import evaluate_claims
from trigdesign.study.papers.verdicts import write_claims
from trigdesign.study.results.scenario_results import ScenarioResult, load_scenario_results
from trigdesign.study.results.statistics import ESTIMATE_SUFFIXES
from trigdesign.study.tables.comparison import write_comparison_table
from trigdesign.study.tables.growth import write_growth_tables
from trigdesign.study.tables.pivot import PivotTable

_DISTRIBUTION_COLUMNS = ("median", "q10", "q25", "q75", "q90", "mean")
_INTERVAL_COLUMNS = ("median_low", "median_high", "mean_low", "mean_high")
# For each factor, a column gives the smallest m at which the outcome is within it of the bound.
_BOUND_FACTORS = (2, 1.1)
# A printed page has room only for the medians and the columns that identify a row.
_PREFIXES_OMITTED_FROM_LATEX = (
    "dimension",
    "trials",
    "unresolved",
    "q",
    "bound",
    "samples_within",
    "mean_",
)


def run_stage(output: Path, settings: None, job: JobContext) -> None:
    """Write summary.csv to `output`, and the study's other tables beside it."""
    results = load_scenario_results(job.register_input(output.with_name("curves.nc")))
    rows = [row for result in results for row in iter_summary_rows(result)]
    omitted_from_latex = [
        *(column for column in rows[0] if column.startswith(_PREFIXES_OMITTED_FROM_LATEX)),
        *(f"median_{name}" for name in ("variance", "bias", "error", "fit_variance")),
        *results[0].get_option_columns(results[0].baseline_label),
    ]
    write_records(output, rows, omitted_from_latex)
    PivotTable(results).write_files(output.with_name("pivot.csv"))
    write_comparison_table(output.with_name("comparison.csv"), results)
    write_growth_tables(output.parent, results)
    write_claims(output.parent, (claim for result in results for claim in evaluate_claims(result)))


def iter_summary_rows(result: ScenarioResult) -> Iterator[TableRecord]:
    """Yield a row for each scheme and each tabulated sample count at which it was scored.

    Columns without a quantity in their name describe the primary quantity: J, or the realized
    error if that is the scenario's outcome.
    """
    primary_name = "error" if result.outcome_name == "error" else "variance"
    for label in result.scheme_labels:
        statistics = result.compute_statistics(primary_name, label)
        efficiency = result.compute_efficiency(primary_name, label)[0]
        for m in result.table_sizes:
            trial_values = result.get_values(primary_name, label)[:, m - 1]
            if np.isnan(trial_values).all():
                continue
            row: TableRecord = {
                "scheme": label,
                "order": result.order,
                **result.varied_values,
                "dimension": result.parameter_count,
                "m": m,
                "trials": len(trial_values),
                "unresolved": np.isinf(trial_values[~result.get_failure_mask(label)]).sum(),
                **{column: statistics[column][m - 1] for column in _DISTRIBUTION_COLUMNS},
                "bound": result.compute_lower_bound(primary_name, label)[m - 1],
                # An efficiency of 0 means unresolved, and its cell is left empty.
                "efficiency": efficiency[m - 1] or np.nan,
            }
            for factor in _BOUND_FACTORS:
                is_within_factor = efficiency * factor >= 1
                row[f"samples_within_{factor}x"] = (
                    int(is_within_factor.argmax()) + 1 if is_within_factor.any() else None
                )
            for name in ("bias", "error"):
                if name in result.quantity_names:
                    row[f"mean_{name}"] = result.compute_statistics(name, label)["mean"][m - 1]
            row["outcome"] = primary_name
            row |= result.get_option_columns(label)
            row |= {column: statistics[column][m - 1] for column in _INTERVAL_COLUMNS}
            for name in result.quantity_names:
                if name != "variance" or primary_name == "error":
                    row |= _build_quantity_cells(result, name, label, m)
            row["failed"] = result.count_failures(label)
            row[IS_FULL_SIZE_KEY] = m == result.sample_count
            yield row


def _build_quantity_cells(result: ScenarioResult, name: str, label: str, m: int) -> TableRecord:
    """Return the median and mean of quantity `name` at `m` samples, with their 95% limits."""
    statistics = result.compute_statistics(name, label)
    return {
        f"{location}_{name}{suffix}": statistics[location + suffix][m - 1]
        for location in ("median", "mean")
        for suffix in ESTIMATE_SUFFIXES
    }
