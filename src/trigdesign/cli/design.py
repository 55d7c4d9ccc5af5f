"""The `trigdesign design` and `trigdesign score` commands, and their text report."""

import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from functools import partial
from math import isfinite
from typing import Any

lazy from tqdm import tqdm

from trigdesign._utils.table_formats import format_plain_table
from trigdesign.analysis.plan.evaluation import ScheduleEvaluation
from trigdesign.analysis.plan.inputs import ConstraintOptions
from trigdesign.analysis.plan.objective import ObjectiveOptions
from trigdesign.analysis.plan.planner import SchedulePlanner, ScheduleSearchOptions, score_schedule
from trigdesign.analysis.plan.specification import ScheduleSpecification
from trigdesign.cli.arguments import build_dataclass_from_options
from trigdesign.cli.output import (
    OutputColumn,
    format_exclusion_reasons,
    print_json,
    validate_output_paths,
    write_columns,
)
from trigdesign.designs.search.effort import ProgressWrapper
from trigdesign.io.tables.parser_options import ParserOptions
from trigdesign.io.time.calendar_axis import JulianDateAxis
from trigdesign.io.time.units import PeriodUnits
lazy from trigdesign.analysis.plots.plan import plot_plan

# The standard error is reported as constant unless its maximum exceeds its minimum by this factor.
_CONSTANT_ERROR_RATIO = 1.001


def run_design_command(options: Namespace) -> None:
    """Optimize a sampling schedule, print it, and write the requested files."""
    validate_output_paths(options)
    progress: ProgressWrapper = iter
    if sys.stderr.isatty():
        progress = partial(tqdm, desc="Searching", delay=0.5, leave=False)
    planner = SchedulePlanner(
        _build_specification(options),
        build_dataclass_from_options(ObjectiveOptions, options),
        build_dataclass_from_options(ScheduleSearchOptions, options),
        progress,
    )
    _report_schedule(options, planner.optimize_schedule())


def run_score_command(options: Namespace) -> None:
    """Evaluate the schedule in `options.file`, print the result, and write the requested files."""
    validate_output_paths(options)
    evaluation = score_schedule(
        _build_specification(options), build_dataclass_from_options(ObjectiveOptions, options)
    )
    _report_schedule(options, evaluation)


def _build_specification(options: Namespace) -> ScheduleSpecification:
    return ScheduleSpecification(
        PeriodUnits(options.period, options.x_unit),
        build_dataclass_from_options(ParserOptions, options),
        build_dataclass_from_options(ConstraintOptions, options),
    )


def _report_schedule(options: Namespace, evaluation: ScheduleEvaluation) -> None:
    """Write the `--output` and `--plot` files, then print JSON or the text report."""
    summary = evaluation.build_summary()
    if options.output:
        columns = {"time": OutputColumn("sampling time", summary["times"])}
        write_columns(options.output, columns, summary)
    if options.plot:
        plot_plan(options.plot, evaluation)
    if options.json:
        print_json(summary)
        return
    if options.command == "design":
        print(_format_sample_counts(summary["times"]), end="\n\n")
    print(format_plain_table(_iterate_report_rows(evaluation, summary)))
    if guarded_plan := summary.get("guarded"):
        # This sentence continues the "Warning" row, which ends the table.
        relative_cost = guarded_plan["value"] / summary["value"] - 1
        print(f"\nWith --guard it is detectable, at a {relative_cost:z.1%} higher criterion:\n")
        print(_format_sample_counts(guarded_plan["times"]))


def _format_sample_counts(times: list[Any]) -> str:
    """Return a table of the distinct times and the number of samples at each."""
    return format_plain_table([["Time", "Samples"], *Counter(times).items()])


def _iterate_report_rows(
    evaluation: ScheduleEvaluation, summary: dict[str, Any]
) -> Iterator[tuple[str, str]]:
    """Yield the (label, text) rows of the text report."""
    yield from _iterate_input_rows(evaluation.schedule, summary)
    yield from _iterate_performance_rows(summary, evaluation.schedule.axis.units.is_period_range)
    yield _format_worst_case_row(evaluation, summary)
    yield "Assumed noise", summary["noise"]
    yield "Fit with", summary["fit_command"]
    if evaluation.is_saturated:
        warning = (
            f"{evaluation.distinct_time_count} distinct times do not exceed the parameter count, "
            "so lack of fit is undetectable"
        )
        yield "Warning", warning


def _iterate_input_rows(
    schedule: ScheduleSpecification, summary: dict[str, Any]
) -> Iterator[tuple[str, str]]:
    """Yield the sample counts and the assumptions made in reading the input."""
    planning_input = schedule.planning_input
    sample_counts = str(len(summary["points"]))
    if len(schedule.existing_times):
        sample_counts += f", and {len(schedule.existing_times)} existing"
    yield "Samples", sample_counts + format_exclusion_reasons(planning_input.excluded_row_counts)
    if planning_input.uses_median_standard_deviation:
        standard_deviation = planning_input.default_standard_deviation
        yield "Noise SD", f"{standard_deviation:.4g} for a new sample, the existing samples' median"
    if isinstance(schedule.axis, JulianDateAxis):
        yield "Clock", "numeric times are Julian dates, and times without a zone are in UTC"


def _iterate_performance_rows(
    summary: dict[str, Any], is_period_range: bool
) -> Iterator[tuple[str, str]]:
    """Yield the error, power, criterion value, efficiency and gain over an equispaced schedule."""
    error = f"{summary['error']:.4g} (root mean square; variance {summary['variance']:.5g})"
    if is_period_range:
        error += " at the worst-case period"
    yield "Expected error", error

    if "power" in summary:
        if is_period_range:
            power = f"{summary['power']:.2f} for the period search"
        else:
            power = f"{summary['power']:.3f} or more"
        conditions = (
            f"an amplitude of {summary['amplitude']:g} at significance level {summary['alpha']:g}"
        )
        yield "Power", f"{power}, for {conditions}"

    if summary["criterion"] == "I":
        quantity_name = "variance"
    else:
        quantity_name = "value"
        yield "Criterion", f"{summary['criterion']}, with the value {summary['value']:.5g}"
    if summary["efficiency"] is not None:
        bound = f"no schedule has a {quantity_name} below {summary['lower_bound']:.5g}"
        yield "Efficiency", f"{summary['efficiency']:.1%}: {bound}"

    if isfinite(summary["gain"]):
        comparison = f"has {summary['gain']:.3g} times this {quantity_name}"
    else:
        comparison = "would not determine the fit"
    yield "Gain", f"an equispaced schedule {comparison}"


def _format_worst_case_row(
    evaluation: ScheduleEvaluation, summary: dict[str, Any]
) -> tuple[str, str]:
    """Return the row for the worst period of a range, or else for the time of maximum error."""
    axis = evaluation.schedule.axis
    if axis.units.is_period_range:
        return "Worst period", axis.units.format_quantity(summary["worst_period"], 5)
    errors = evaluation.prediction_standard_errors
    if errors.max() > errors.min() * _CONSTANT_ERROR_RATIO:
        phase = axis.format_phase(summary["worst_point"])
        return "Maximum error", f"{summary['worst_error']:.4g}, at {phase}"
    return "Maximum error", "none: the standard error is constant"
