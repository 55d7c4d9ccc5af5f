"""The schemes that a figure shows or highlights, with their line styles and the user's options."""

from collections.abc import Collection
from typing import NamedTuple

import pandas as pd

from trigdesign.study.config.figure_options import HIGHLIGHT_ALL, FigureOptions
from trigdesign.study.figures.line_styles import MUTED_STYLE, LineStyleMap, build_scheme_styles
from trigdesign.study.results.display_names import format_failure_suffix, format_scheme_name
from trigdesign.study.results.scenario_results import ScenarioResult, select_common_outcome

#: More curves than this cannot be followed in one panel, so only the leaders are highlighted.
MAX_CURVE_COUNT = 8
#: The number of those leaders.
LEADER_COUNT = 4


class FigureStyle(NamedTuple):
    """The line style of each scheme that is shown, and the options that override defaults."""

    lines: LineStyleMap
    options: FigureOptions = FigureOptions()
    #: The legend's word for an infinite value.
    infinity_name: str = "unresolved"

    def highlight_schemes(self, labels: Collection[str]) -> FigureStyle:
        """Return this style with every scheme muted that is not among `labels`."""
        lines = {
            label: line
            if label in labels
            else MUTED_STYLE._replace(failure_count=line.failure_count)
            for label, line in self.lines.items()
        }
        return self._replace(lines=lines)


def build_figure_style(results: list[ScenarioResult], options: FigureOptions) -> FigureStyle:
    """Return the style of the schemes that `options` does not exclude.

    The name of a scheme with failed trials includes their count.
    """
    lines: LineStyleMap = {}
    for label, line in build_scheme_styles(results).items():
        scheme_results = [result for result in results if label in result.scheme_labels]
        family = scheme_results[0].scheme_metadata[label].family
        if {label, family} & set(options.exclude):
            continue
        name = format_scheme_name(scheme_results[0], label, options.labels)
        name += format_failure_suffix(scheme_results, label)
        failure_count = sum(result.count_failures(label) for result in scheme_results)
        color = options.colors.get(label, options.colors.get(family, line.color))
        lines[label] = line._replace(name=name, color=color, failure_count=failure_count)
    has_failures = any(result.has_failures for result in results)
    return FigureStyle(lines, options, "unresolved or failed" if has_failures else "unresolved")


def highlight_leaders(style: FigureStyle, results: list[ScenarioResult]) -> FigureStyle:
    """Return `style` with only the schemes of the option `highlight` in color.

    Without that option, all are in color unless there are over `MAX_CURVE_COUNT`.
    """
    first = results[0]
    if requested := set(style.options.highlight):
        labels = [
            label
            for label in first.scheme_labels
            if {label, first.scheme_metadata[label].family} & requested
        ]
        return (
            style.highlight_schemes(labels) if labels or HIGHLIGHT_ALL not in requested else style
        )
    if len(first.scheme_labels) <= MAX_CURVE_COUNT:  # Ranking needs every scenario's statistics.
        return style
    return style.highlight_schemes(select_leaders(first, _rank_by_outcome(results)))


def select_leaders(result: ScenarioResult, ranked_labels: list[str]) -> list[str]:
    """Return the schemes to highlight, of `ranked_labels` with the best first.

    If there are too many for one panel, they are the best few and those with a user's code.
    """
    if len(ranked_labels) <= MAX_CURVE_COUNT:
        return ranked_labels
    user_labels = filter(result.uses_user_code, ranked_labels[LEADER_COUNT:])
    return [*ranked_labels[:LEADER_COUNT], *user_labels][:MAX_CURVE_COUNT]


def _rank_by_outcome(results: list[ScenarioResult]) -> list[str]:
    """Return the labels by their mean rank over the scenarios and tabulated sizes, best first."""
    name = select_common_outcome(results)
    labels = results[0].scheme_labels
    rows = [
        [
            result.compute_statistics(name, label)[result.select_statistic(name)][m - 1]
            for label in labels
        ]
        for result in results
        for m in result.table_sizes
        if result.is_comparable(name, m)
    ]
    outcomes = pd.DataFrame(rows, columns=labels, dtype=float)
    return list(outcomes.rank(axis=1).mean().sort_values(kind="stable").index)
