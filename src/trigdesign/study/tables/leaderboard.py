"""The workflow stage that ranks the schemes of several studies, in leaderboard.csv and .md.

Within each scenario, schemes are ranked by their worst efficiency (the lower bound divided by the
median J) over all sample counts or, if the study has a target or a pool, by their final error.

J is the integrated variance of the fit, and μ the number of parameters.
"""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign._utils.atomic_files import write_text
from trigdesign._utils.table_formats import (
    TableRecord,
    format_markdown_table,
    merge_interval_columns,
    write_records,
)
from trigdesign.study.jobs.context import JobContext
from trigdesign.study.results.scenario_results import ScenarioResult, load_scenario_results

_MARKDOWN_TITLES = {
    "study": "Study",
    "order": "Order",
    "scheme": "Scheme",
    "nested": "Nested",
    "at_dimension": "At μ",
    "at_twice": "At 2μ",
    "at_end": "At the end",
    "worst": "Worst",
    "seconds_per_design": "CPU seconds per design",
    "error": "Error at the end",
    "failed": "Failed trials",
}
_EFFICIENCY_COLUMNS = ("at_dimension", "at_twice", "at_end", "worst")
_COLUMNS_OMITTED_FROM_LATEX = ("nested", "at_dimension", "at_twice", "seconds_per_design")
_MARKDOWN_PREAMBLE = """\
# Leaderboard

Efficiency is the lower bound divided by the median J, so 1 cannot be beaten. "Worst" is over every
size from μ at which the scheme has a design. A scheme that is not nested is remade for each size.
Brackets hold 95% intervals.

With a target or a pool, schemes are ranked by their error at the full size, bias included, and so
is their efficiency. That is the median of bias + J or, where that does not apply to every scheme,
the mean of the actual errors, which may beat the bound by chance. The bound holds for least squares
in the space, so `ridge`, `surrogate` and user-defined learners have no efficiency. Under noise,
neither has `gls`.

"""


class LeaderboardEntry(NamedTuple):
    """One scenario of one of a leaderboard's studies.

    Attributes
    ----------
    study_name : str
        The study's key in the config.
    result : ScenarioResult
        The scenario's results.
    design_seconds : ndarray of shape (scheme_count,)
        The CPU seconds that each scheme takes for one design.
    """

    study_name: str
    result: ScenarioResult
    design_seconds: Array


def iter_leaderboard_entries(
    leaderboard_directory: Path, study_names: list[str], job: JobContext
) -> Iterator[LeaderboardEntry]:
    """Yield each scenario of the studies, whose directories are beside `leaderboard_directory`."""
    for study_name in study_names:
        study_directory = leaderboard_directory.parent / study_name
        results = load_scenario_results(job.register_input(study_directory / "curves.nc"))
        with (study_directory / "cost.csv").open(encoding="utf-8", newline="") as file:
            seconds = [float(row["seconds_per_design"] or "nan") for row in csv.DictReader(file)]
        # The rows of cost.csv are ordered by scheme, and then by scenario.
        seconds_by_scenario = np.reshape(seconds, (-1, len(results))).T
        for result, design_seconds in zip(results, seconds_by_scenario, strict=True):
            yield LeaderboardEntry(study_name, result, design_seconds)


def run_stage(output: Path, study_names: list[str], job: JobContext) -> None:
    """Write the leaderboard of `study_names` to the CSV file `output`, and as Markdown."""
    entries = list(iter_leaderboard_entries(output.parent, study_names, job))
    rows = [row for entry in entries for row in rank_schemes(entry)]
    varied_keys = [key for entry in entries for key in entry.result.varied_values]
    row_keys = [key for row in rows for key in row]
    header = list(dict.fromkeys(["study", "order", *varied_keys, *row_keys]))
    write_records(output, rows, _COLUMNS_OMITTED_FROM_LATEX, header)

    for row in rows:
        row |= {key: "unresolved" for key in _EFFICIENCY_COLUMNS if row[key] == 0}
    column_names, cells = merge_interval_columns(
        header, [[row.get(key) for key in header] for row in rows]
    )
    titles = [_MARKDOWN_TITLES.get(name, name) for name in column_names]
    write_text(output.with_suffix(".md"), _MARKDOWN_PREAMBLE + format_markdown_table(titles, cells))


def rank_schemes(entry: LeaderboardEntry) -> list[TableRecord]:
    """Return one leaderboard row per scheme of a scenario, best first. Ties keep config order.

    With a target or a pool, the lowest outcome at the full size is best. Otherwise the highest
    worst-case efficiency is best and, given at least μ samples, J at the full size breaks ties.
    """
    result = entry.result
    rows = {
        label: _build_scheme_row(entry, label, seconds)
        for label, seconds in zip(result.scheme_labels, entry.design_seconds, strict=True)
    }

    def compute_sort_key(label: str) -> tuple[float, float]:
        final_outcome = result.estimate_location(result.outcome_name, label)[0, -1]
        if result.scenario.has_values:
            return 0, final_outcome
        negated_efficiency = -np.nan_to_num(rows[label]["worst"])
        if not result.is_comparable("variance", result.sample_count):
            return negated_efficiency, 0
        # Without a bound there is no efficiency, and J at the full size decides.
        return negated_efficiency, final_outcome

    return [rows[label] for label in sorted(rows, key=compute_sort_key)]


def _build_scheme_row(entry: LeaderboardEntry, label: str, design_seconds: float) -> TableRecord:
    """Return one scheme's efficiencies, final error and final metrics, with their 95% limits."""
    result = entry.result
    # The padding gives NaN at μ and 2μ if the study has fewer samples.
    padding = np.full((3, 2 * result.parameter_count), np.nan)
    efficiency_curve = np.c_[result.compute_efficiency(result.outcome_name, label), padding]
    size_by_column = {
        "at_dimension": result.parameter_count,
        "at_twice": 2 * result.parameter_count,
        "at_end": result.sample_count,
        "worst": np.nan_to_num(efficiency_curve[0], nan=np.inf).argmin() + 1,
    }
    efficiencies = {column: efficiency_curve[:, m - 1] for column, m in size_by_column.items()}

    final_scores = {}
    if result.scenario.has_values:
        final_scores["error"] = result.estimate_location(result.outcome_name, label)[:, -1]
    for name in result.metric_names:
        final_scores[name] = result.estimate_location(name, label)[:, -1]

    row: TableRecord = {
        "study": entry.study_name,
        "order": result.order,
        "scheme": label,
        "nested": "yes" if result.nested_by_label[label] else "no",
        **{column: estimates[0] for column, estimates in efficiencies.items()},
        "seconds_per_design": design_seconds,
        **result.varied_values,
        **{column: estimates[0] for column, estimates in final_scores.items()},
    }
    for column, (_, low, high) in (efficiencies | final_scores).items():
        row[f"{column}_low"] = low
        row[f"{column}_high"] = high
    if failure_count := result.count_failures(label):
        row["failed"] = failure_count
    return row
