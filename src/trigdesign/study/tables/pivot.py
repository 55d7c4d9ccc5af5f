"""A study's pivot.csv: the outcome with a row per scheme and a column per scenario.

The LaTeX and HTML versions set the lowest value of each column in bold, together with those that
the paired signed-rank test does not find worse. See docs/results.md, "pivot.csv".
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trigdesign._utils.atomic_files import write_csv, write_text
from trigdesign._utils.latex import TableCell, format_latex_pivot
from trigdesign._utils.table_formats import format_significant_digits, write_html_table
from trigdesign.study.results.display_names import (
    format_failure_suffix,
    format_heading,
    format_scheme_name,
    format_value,
)
from trigdesign.study.results.scenario_results import ScenarioResult, select_common_outcome
from trigdesign.study.results.scheme_comparison import compare_schemes
from trigdesign.study.results.signed_rank import SIGNIFICANCE_LEVEL, WORSE

_SCHEME_HEADING = "Scheme"
_FAILURE_HEADING = "Failed trials"


class _PivotColumn(NamedTuple):
    """One scenario at `m` samples, and the values that distinguish it from the others."""

    result: ScenarioResult
    m: int
    keys: dict[str, str]


class PivotTable:
    """The outcome of each scheme in the scenarios `results` of one study, at the full size.

    A study with one scenario and explicit `checkpoints` has a column for each of those instead.

    Attributes
    ----------
    header : list of str
        The headings of pivot.csv.
    rows : list of list
        Its cells: the scheme, the unrounded values and, if any trial failed, the count of those.
    """

    def __init__(self, results: list[ScenarioResult]) -> None:
        self._results = results
        self._columns = _list_columns(results)
        self._quantity_name = select_common_outcome(results)
        self._statistic = results[0].select_statistic(self._quantity_name)
        quantity = format_heading(self._quantity_name)
        self._title = f"{self._statistic.title()} {quantity[0].lower()}{quantity[1:]}"
        labels = results[0].scheme_labels
        names = [format_scheme_name(results[0], label, {}) for label in labels]
        self._latex_names = [
            name + format_failure_suffix(results, label)
            for name, label in zip(names, labels, strict=True)
        ]
        failure_counts = [
            sum(result.count_failures(label) for result in results) for label in labels
        ]

        headings = [
            ", ".join(f"{key} {value}" for key, value in column.keys.items()) or self._title
            for column in self._columns
        ]
        self.header = [_SCHEME_HEADING, *headings]
        values = zip(*map(self._estimate_outcomes, self._columns), strict=True)
        self.rows: list[list[Any]] = [[name, *row] for name, row in zip(names, values, strict=True)]
        if any(failure_counts):
            self.header.append(_FAILURE_HEADING)
            for row, failure_count in zip(self.rows, failure_counts, strict=True):
                row.append(failure_count)

    def write_files(self, path: Path) -> None:
        """Write the CSV file `path`, and the LaTeX and HTML versions."""
        write_csv(path, self.header, self.rows)
        columns = list(map(self._format_column, self._columns))
        latex = format_latex_pivot(
            self._title,
            _SCHEME_HEADING,
            self._latex_names,
            [column.keys for column in self._columns],
            columns,
        )
        write_text(path.with_suffix(".tex"), self._format_latex_comment() + latex)
        text_rows = [
            [TableCell(row[0]), *cells, *(TableCell(str(count)) for count in row[len(cells) + 1 :])]
            for row, cells in zip(self.rows, zip(*columns, strict=True), strict=True)
        ]
        write_html_table(path, self.header, text_rows)

    def _estimate_outcomes(self, column: _PivotColumn) -> list[float]:
        """Return each scheme's mean or median in `column`, with NaN where it was not scored."""
        result = column.result
        return [
            result.compute_statistics(self._quantity_name, label)[self._statistic][column.m - 1]
            for label in result.scheme_labels
        ]

    def _format_column(self, column: _PivotColumn) -> list[TableCell]:
        result, m = column.result, column.m
        outcomes = dict(zip(result.scheme_labels, self._estimate_outcomes(column), strict=True))
        finite_labels = [label for label, value in outcomes.items() if np.isfinite(value)]
        ranked_labels = (
            sorted(finite_labels, key=outcomes.__getitem__) if self._is_ranked(column) else []
        )
        # Failures of the best scheme would hide that another is worse, so the best scheme without
        # failures is a second reference.
        complete_labels = [label for label in ranked_labels if not result.count_failures(label)]
        best_labels = [
            label
            for label in ranked_labels
            if all(
                compare_schemes(result, self._quantity_name, label, best, m).verdict != WORSE
                for best in {*ranked_labels[:1], *complete_labels[:1]}
                if outcomes[best] < outcomes[label]
            )
        ]
        return [
            TableCell("failed")
            if np.isinf(value) and result.count_failures(label)
            else TableCell(format_significant_digits(value), label in best_labels)
            for label, value in outcomes.items()
        ]

    def _format_latex_comment(self) -> str:
        """Return the facts that the table's caption needs."""
        sizes = ", ".join(dict.fromkeys(str(column.m) for column in self._columns))
        lines = [
            f"{self._title} over {self._results[0].seed_count} seed(s), with {sizes} samples.",
            "Bold: the lowest value of a column, and those that a paired Wilcoxon signed-rank test",
            f"at level {SIGNIFICANCE_LEVEL} does not find worse.",
        ]
        if not all(map(self._is_ranked, self._columns)):
            lines.append("A column with fewer samples than parameters is not ranked.")
        return "".join(f"% {line}\n" for line in [*lines, "Requires booktabs."])

    def _is_ranked(self, column: _PivotColumn) -> bool:
        """Return whether the values of `column` can be compared between schemes."""
        return column.result.is_comparable(self._quantity_name, column.m)


def _list_columns(results: list[ScenarioResult]) -> list[_PivotColumn]:
    """Return the table's columns. A key that is the same in all of them is omitted."""
    if len(results) == 1 and results[0].scenario.checkpoints:
        return [_PivotColumn(results[0], m, {"Samples": str(m)}) for m in results[0].table_sizes]
    coordinates = [{"order": result.order, **result.varied_values} for result in results]
    values_by_key = {key: {values[key] for values in coordinates} for key in coordinates[0]}
    return [
        _PivotColumn(
            result,
            result.sample_count,
            {
                format_heading(key): format_value(value, values_by_key[key])
                for key, value in values.items()
                if len(values_by_key[key]) > 1
            },
        )
        for result, values in zip(results, coordinates, strict=True)
    ]
