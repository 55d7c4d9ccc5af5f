"""Conversion of a worksheet to rows of text, so that it is parsed like a delimited file."""

from datetime import datetime, time, timedelta
from pathlib import Path
from typing import Any

import pandas as pd
lazy from python_calamine import CalamineError, SheetTypeEnum, SheetVisibleEnum

from trigdesign._utils.errors import (
    InputError,
    Option,
    OptionError,
    build_unknown_name_error,
)

# An elapsed time of 24 hours or more in a time-of-day format is read as a date after this epoch.
_SPREADSHEET_EPOCH = datetime(1899, 12, 31)
# Spreadsheets count a nonexistent 29 February 1900, which is read as 28 February. Elapsed times in
# a date format are therefore ambiguous from this instant on.
_FIRST_AMBIGUOUS_DATE = datetime(1900, 2, 28)


def read_sheet(path: Path, sheet_name: str | None) -> tuple[str, list[list[str]]]:
    """Return the name and the rows of a worksheet, by default the first visible one."""
    try:
        with pd.ExcelFile(path, engine="calamine") as workbook:
            sheet_name = sheet_name or _find_first_visible_sheet(workbook)
            if sheet_name not in workbook.sheet_names:
                raise build_unknown_name_error("sheet", sheet_name, workbook.sheet_names)
            frame = pd.read_excel(workbook, sheet_name, header=None, dtype=object, na_filter=False)
    except CalamineError as error:
        raise InputError(f"{path} is not a readable spreadsheet: {error}") from None
    columns = frame.to_numpy().T
    for column_number, column in enumerate(columns, 1):
        _reject_ambiguous_elapsed_times(column, f"{path}, column {column_number}")
    text_columns = map(_format_column, columns)
    return sheet_name, [list(row) for row in zip(*text_columns, strict=True)]


def _find_first_visible_sheet(workbook: Any) -> str:
    """Return the name of the first visible worksheet, or raise `InputError` if there is none."""
    for sheet in workbook.book.sheets_metadata:
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible:
            return str(sheet.name)
    raise OptionError(
        t"no worksheet is visible; choose one of {workbook.sheet_names} with {Option('sheet')}"
    )


def _reject_ambiguous_elapsed_times(cells: Any, location: str) -> None:
    """Raise `InputError` if elapsed times in `cells` span the nonexistent leap day of 1900."""
    dates = [cell for cell in cells if isinstance(cell, datetime) and cell.year == 1900]
    has_clock_times = any(isinstance(cell, time) for cell in cells)
    starts_before_leap_day = has_clock_times or any(date.month < 3 for date in dates)
    if starts_before_leap_day and any(date >= _FIRST_AMBIGUOUS_DATE for date in dates):
        raise InputError(
            f"{location}: its elapsed times reach day 59 in a format for the time of day, from "
            "which spreadsheets lose a day; format the column as [h]:mm, or as a number"
        )


def _format_column(cells: Any) -> list[str]:
    """Return the `cells` as text: dates in ISO format, and durations as h:mm:ss.

    Among clock times, a date in 1900 is a duration of 24 hours or more. The time of day is omitted
    if every date is at midnight.
    """
    has_clock_times = any(isinstance(cell, time) for cell in cells)
    is_date_only = all(cell.time() == time() for cell in cells if isinstance(cell, datetime))

    def format_cell(cell: object) -> str:
        match cell:
            case datetime(year=1900) if has_clock_times:
                return format_cell(cell - _SPREADSHEET_EPOCH)
            case datetime() if is_date_only:
                return str(cell.date())
            case timedelta():
                total_minutes, seconds = divmod(round(cell.total_seconds(), 6), 60)
                hours, minutes = divmod(total_minutes, 60)
                return f"{hours:.0f}:{minutes:02.0f}:{seconds:09.6f}"
            case float():
                return str(cell).removesuffix(".0")
        return str(cell)

    return list(map(format_cell, cells))
