"""Parsing, unwrapping and formatting of clock times.

A clock time without a date has two ambiguities: the day to which it belongs, and whether "07:30"
is hours and minutes or minutes and seconds. Where either would affect a fit, the user must decide.
"""

import numpy as np
import pandas as pd

from trigdesign._utils.arrays import Array
from trigdesign._utils.errors import Option
from trigdesign.io.tables.column import TableColumn
from trigdesign.io.tables.patterns import CLOCK_PATTERN
from trigdesign.io.time.units import SECONDS_PER_DAY

# If the day does not affect the fit, a clock that decreases in a smaller fraction of the rows is
# assumed to pass midnight rather than to be unsorted. That puts the residuals in time order.
_MAX_ROLLOVER_FRACTION = 0.25
# The Nyquist period of times in whole minutes.
_MIN_RESOLVABLE_PERIOD_SECONDS = 120


def parse_clock_seconds(
    column: TableColumn, clock_format: str | None, period_seconds: float
) -> tuple[Array, float]:
    """Return the clock times in `column` in seconds, and the interval at which the clock wraps.

    Parameters
    ----------
    column
        Clock times as text, without missing cells.
    clock_format
        The meaning of a time with two fields: "h:mm" or "m:ss". None means "h:mm", but raises
        `InputError` if that is ambiguous.
    period_seconds
        The longest period of the model, which decides whether it is ambiguous.

    Returns
    -------
    seconds
        The time since midnight, or since the start of a stopwatch, for each cell.
    wrap_seconds
        An hour if all cells are minutes and seconds, and otherwise a day.
    """
    fields = column.cells.str.extract(f"^(?:{CLOCK_PATTERN})$")
    hours, minutes, seconds = (
        pd.to_numeric(fields[group].str.replace(",", ".")).to_numpy(float, na_value=np.nan)
        for group in range(3)
    )
    # Each entry is "a", "p", or "" for a 24-hour time.
    meridiem = fields[3].fillna(fields[4]).fillna("").str.lower().to_numpy(str)
    has_meridiem = meridiem != ""
    is_invalid = np.isnan(hours) | (minutes >= 60) | (seconds >= 60) | (has_meridiem & (hours > 12))
    if is_invalid.any():
        raise column.build_parse_error(is_invalid, "a clock time such as 07:30")
    hours = np.where(has_meridiem, hours % 12 + 12 * (meridiem == "p"), hours)
    total_seconds = 3600 * hours + 60 * np.nan_to_num(minutes) + np.nan_to_num(seconds)

    has_two_fields = np.isnan(seconds) & ~has_meridiem
    if (
        clock_format is None
        and has_two_fields.all()
        and is_clock_format_ambiguous(total_seconds, period_seconds)
    ):
        raise column.build_cell_error(
            total_seconds == total_seconds.max(),
            t"could be hours and minutes, or minutes and seconds; "
            t"pass {Option('clock')} h:mm or {Option('clock')} m:ss",
        )
    if clock_format != "m:ss":
        return total_seconds, SECONDS_PER_DAY
    # A stopwatch adds the field for hours only after the first hour.
    wrap_seconds = 3600 if has_two_fields.all() else SECONDS_PER_DAY
    return np.where(has_two_fields, total_seconds / 60, total_seconds), wrap_seconds


def is_clock_format_ambiguous(seconds: Array, period_seconds: float) -> bool:
    """Return whether times that were read as h:mm could plausibly be m:ss.

    That holds if whole minutes cannot resolve the period, or if the times would still span a
    period when divided by 60.
    """
    return bool(
        period_seconds < _MIN_RESOLVABLE_PERIOD_SECONDS or np.ptp(seconds) / 60 >= period_seconds
    )


def unwrap_clock_rollovers(
    column: TableColumn,
    seconds: Array,
    wrap_seconds: float,
    rollover: bool | None,
    group_indices: Array,
    affects_fit: bool,
) -> Array:
    """Return `seconds` with `wrap_seconds` added from each decrease onward, within each group.

    Nothing is added if `rollover` is False. If it is None, nothing is added if a time exceeds
    `wrap_seconds`, or if the time decreases in at least a quarter of the rows.

    Parameters
    ----------
    column
        The cells of the times, for error messages.
    seconds, wrap_seconds
        The results of `parse_clock_seconds`.
    rollover
        Whether a decrease is a wraparound of the clock, or None to infer it.
    group_indices
        The series of each row. The rows of different series may be interleaved.
    affects_fit
        Whether the fit depends on the number of wraparounds. If so, a decrease raises `InputError`
        rather than being inferred to be one.
    """
    order = np.argsort(group_indices, kind="stable")
    is_group_start = np.r_[True, np.diff(group_indices[order]) != 0]
    is_decrease = np.r_[False, np.diff(seconds[order]) < 0] & ~is_group_start
    if rollover is None:
        # A clock that exceeds `wrap_seconds` shows elapsed time, and does not wrap.
        if seconds.max() > wrap_seconds or not is_decrease.any():
            return seconds
        if affects_fit:
            raise column.build_cell_error(
                np.isin(np.arange(len(order)), order[is_decrease]),
                t"is earlier than the time before it, and the day matters here; add dates, pass "
                t"{Option('rollover')} if the clock has gone round, or "
                t"{Option('no_rollover')} if the rows are unsorted",
            )
        rollover = is_decrease.mean() < _MAX_ROLLOVER_FRACTION
    wrap_counts = (is_decrease & rollover).cumsum()
    # The count restarts at the first row of each group.
    wrap_counts -= np.maximum.accumulate(wrap_counts * is_group_start)
    return np.asarray(seconds + wrap_seconds * wrap_counts[np.argsort(order)])


def format_clock_time(seconds: float, always_show_seconds: bool = False) -> str:
    """Return `seconds` as hh:mm, or as hh:mm:ss with up to six decimals. Hours may exceed 24."""
    minutes, remaining_seconds = divmod(round(seconds, 6), 60)
    text = f"{int(minutes // 60):02}:{int(minutes % 60):02}"
    if not remaining_seconds and not always_show_seconds:
        return text
    return f"{text}:{remaining_seconds:09.6f}".rstrip("0").rstrip(".")
