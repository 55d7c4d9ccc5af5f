"""Each dialect of a table gives the same fit as a plain CSV file, or an error with the cause."""

from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import openpyxl
import pytest

HOURS = [0.5, 5.25, 9.75, 14.5, 19.25, 30.75, 40.5, 47.25, 290.5, 301.25]
LEVELS = [round(10 + 2 * np.cos(np.pi * (hour - 15) / 12), 9).item() for hour in HOURS]
ROWS = "".join(f"{x},{y}\n" for x, y in zip(HOURS, LEVELS, strict=True))
PLAIN_CSV = "time,level\n" + ROWS
START = datetime(2027, 3, 5)
FIT_OPTIONS = "--x time --y level --period 24"


def assert_reference_fit(result):
    """Assert that a fit used every sample and recovered the parameters of `LEVELS`."""
    term = result["terms"][0]
    assert result["n"] == len(HOURS)
    assert [result["mean"], term["amplitude"], term["peak"]] == pytest.approx([10, 2, 15])


FILE_DIALECTS = {
    "clean": PLAIN_CSV,
    "semicolons": PLAIN_CSV.replace(",", ";"),
    "decimal commas": PLAIN_CSV.replace(",", ";").replace(".", ","),
    "tabs": PLAIN_CSV.replace(",", "\t"),
    "tabs, decimal commas": PLAIN_CSV.replace(",", "\t").replace(".", ","),
    "spaces": PLAIN_CSV.replace(",", "   ").replace("\n", "\n  "),
    "spaces, decimal commas": PLAIN_CSV.replace(",", " ").replace(".", ","),
    "padded": PLAIN_CSV.replace(",", " , "),
    "quoted commas": '"'
    + PLAIN_CSV.replace(",", '";"').replace(".", ",").replace(";", ",").replace("\n", '"\n"')[:-1],
    "bom and crlf": "\ufeff" + PLAIN_CSV.replace("\n", "\r\n"),
    "trailing separators": PLAIN_CSV.replace("\n", ",,\n"),
    "trailing separators in rows": "time,level\n" + ROWS.replace("\n", ",\n"),
    "empty rows": "\n" + PLAIN_CSV.replace("5\n", "5\n\n,\n") + "\n\n",
    "title": "Cortisol, subject 4; spring\nStation,1207\n52.1,4.3\n\n" + PLAIN_CSV,
    "units": "time,level\nh,ng/ml\n" + ROWS,
    "delimiters in a label": PLAIN_CSV.replace("\n", ",S1|liver;7\n").replace(
        "S1|liver;7", "id", 1
    ),
    "an unused NA": PLAIN_CSV.replace(",", " ")
    .replace("\n", " NA\n")
    .replace("NA", "mass", 1)
    .replace("NA", "2.5", 3),
    "units among the names": "% time [h] level (m) z\n"
    + ROWS.replace(",", " ").replace("\n", " 7\n"),
    "the names in a title": "# level vs time\ntime level z\n"
    + ROWS.replace(",", " ").replace("\n", " 7\n"),
    "units with a digit": "time,level\nh,W/m2\n" + ROWS,
    "separators in a comment": PLAIN_CSV.replace("9.75", "# new bulb, lens, cable\n9.75"),
    "an unnamed note": "time,level,\n" + "".join(f"{row},ok\n" for row in ROWS.split()),
    "a note of two lines": "time,level,note\n" + ROWS.replace("\n", ',"fed\ncages 2, 3, 4"\n', 1),
    "upper case": PLAIN_CSV.upper(),
    "comments": "# made by a logger\n# " + PLAIN_CSV.replace("9.75", "# restarted, twice\n9.75"),
}


@pytest.mark.parametrize("name", FILE_DIALECTS)
@pytest.mark.parametrize("options", [FIT_OPTIONS, "--x 1 --y 2 --period 24"])
def test_fit_is_independent_of_the_file_dialect(cli, name, options):
    Path("data.csv").write_bytes(FILE_DIALECTS[name].encode())
    result = cli.run_json("fit data.csv", options)
    assert_reference_fit(result)
    assert result["left_out"] == 0


@pytest.mark.parametrize("title", ["", "Readings of spring 2027\n\n"])
def test_file_without_a_header_is_read_by_column_number(cli, title):
    Path("data.csv").write_text(title + ROWS)
    assert_reference_fit(cli.run_json("fit data.csv --x 1 --y 2 --period 24"))


def test_missing_values_are_excluded_and_counted(cli):
    Path("data.csv").write_text("time,level\n1,\n" + ROWS + "2,NA\n,7\n3,n/a\n4,-999\n")
    result = cli.run_json("fit data.csv --missing=-999", FIT_OPTIONS)
    assert_reference_fit(result)
    assert result["left_out"] == 5 and "5 excluded" in cli.run_text(
        "fit data.csv --missing=-999", FIT_OPTIONS
    )


def write_dated_file(format_time, separator=","):
    """Write `LEVELS` with formatted timestamps to data.csv, and return the command to fit it."""
    rows = [
        f"{format_time(START + timedelta(hours=x))}{separator}{y}"
        for x, y in zip(HOURS, LEVELS, strict=True)
    ]
    Path("data.csv").write_text("\n".join([f"time{separator}level", *rows]))
    return "fit data.csv --x time --y level --period 24h"


@pytest.mark.parametrize("separator", [";", "\t"])
@pytest.mark.parametrize(
    "time_format",
    [
        *("%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M", "%Y/%m/%d %H:%M", "%Y-%m-%dT%H:%M:%SZ"),
        *("%d.%m.%Y %H:%M", "%d/%m/%y %H:%M", "%m/%d/%Y %I:%M %p", "%d %b %Y %H:%M"),
        *("%m/%d/%Y %I:%M\u202f%p", "%B %d, %Y at %I:%M %p", "%Y-%m-%d %H:%M:%S Z"),
        *("%d/%m/%Y - %H:%M", "%Y-%m-%d\u00a0%H:%M", "%Y-%m-%d %Hh%M"),
        *("%B %d, %Y %H:%M", "%d-%b-%Y %H:%M:%S", "%H:%M", "%I:%M:%S %p"),
    ],
)
def test_date_and_clock_formats_are_parsed(cli, time_format, separator):
    assert_reference_fit(
        cli.run_json(write_dated_file(lambda time: time.strftime(time_format), separator))
    )


@pytest.mark.parametrize(
    "time_format", ["%Y-%m-%d %H:%M", "%d %b %Y %H:%M", "%a %b %d, %Y %I:%M %p"]
)
def test_dates_with_spaces_are_one_field_in_whitespace_delimited_files(cli, time_format):
    assert_reference_fit(
        cli.run_json(write_dated_file(lambda time: time.strftime(time_format), " "))
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["Aktivität", "°C", "µg/l", "durée €"])
def test_excel_encodings_are_detected(cli, encoding, name):
    Path("data.txt").write_text(PLAIN_CSV.replace("level", name).replace(",", "\t"), encoding)
    assert_reference_fit(cli.run_json("fit data.txt --period 24 --x time --y", Path(name)))


def test_separator_option_selects_an_undetected_delimiter(cli):
    Path("data.txt").write_text(PLAIN_CSV.replace(",", "~"))
    assert "--separator" in cli.run_failing("fit data.txt", FIT_OPTIONS)
    assert_reference_fit(cli.run_json("fit data.txt --separator ~", FIT_OPTIONS))


@pytest.mark.parametrize(
    ("preamble", "footer", "excluded_count"),
    [
        ('"Title: shed"\n"#","Stamp, UTC","T, C","A","B","C","D"\n', "9,2027-04-01,,yes,,,\n", 1),
        ("Device:,a,b,c\nGain:,1,2,3\n\nCombine:,sum,mean,max\nSmoothing:,0,0,0\n\n", "", 0),
    ],
)
def test_data_logger_preambles_are_skipped(cli, preamble, footer, excluded_count):
    times = (START + timedelta(hours=x) for x in HOURS)
    rows = (
        f"1,{time},{y},,,,\n" if footer else f"{time},1,{y},1\n"
        for time, y in zip(times, LEVELS, strict=True)
    )
    Path("data.csv").write_text(preamble + "".join(rows) + footer, newline="\r\n")
    result = cli.run_json(f"fit data.csv --period 24h --x {1 + excluded_count} --y 3")
    assert_reference_fit(result)
    assert (
        sum(result["reasons"].values()) == excluded_count
        and result["first"] == "2027-03-05T00:30:00"
    )


@pytest.mark.parametrize(
    ("cells", "option"),
    [
        (["-99.99"] * 2, "--missing=-99.99"),
        (["9999"], "--missing=9999"),
        (["<8.1", "< 7"], "--missing '<'"),
    ],
)
def test_errors_for_sentinels_and_detection_limits_name_the_missing_option(cli, cells, option):
    Path("data.csv").write_text(PLAIN_CSV + "".join(f"7,{cell}\n" for cell in cells))
    message = cli.run_failing("fit data.csv", FIT_OPTIONS)
    assert "line 12" in message and option in message
    assert_reference_fit(cli.run_json("fit data.csv", FIT_OPTIONS, option))


def test_keep_option_exempts_a_value_from_sentinel_detection(cli):
    Path("data.csv").write_text(PLAIN_CSV + "7,9.99\n8,99\n")
    assert cli.run_json("fit data.csv --keep 99", FIT_OPTIONS)["n"] == len(HOURS) + 2


@pytest.mark.parametrize("middle_cells", [[], ["site"]])
def test_spreadsheet_date_and_clock_columns_are_merged(cli, middle_cells):
    book = openpyxl.Workbook()
    book.active.append(["date", *middle_cells, "clock", "level"])
    for x, y in zip(HOURS, LEVELS, strict=True):
        time = START + timedelta(hours=x)
        book.active.append([time.date(), *middle_cells, time.time(), y])
    book.save("data.xlsx")
    result = cli.run_json("fit data.xlsx --x date --y level --period 24h")
    assert_reference_fit(result)
    assert result["columns"] == ["date + clock", "level"]


@pytest.mark.parametrize("separator", [",", " "])
@pytest.mark.parametrize("column", ["day", "clock"])
def test_either_a_date_or_a_clock_column_selects_both(cli, separator, column):
    write_dated_file(lambda time: time.strftime(f"%Y-%m-%d{separator}%H:%M"), separator)
    text = Path("data.csv").read_text().replace("time", f"day{separator}clock")
    Path("data.csv").write_text(text)
    result = cli.run_json(f"fit data.csv --y level --period 24h --x {column}")
    assert_reference_fit(result)
    assert result["epoch"].startswith("2027-03-05")


@pytest.mark.parametrize(
    ("header", "time_format"),
    [
        ("day,clock", "%Y%m%d,%H:%M"),
        ("day,clock", "%Y-%m-%d,%H:%M+01:00"),
        ("day,clock,half", "%d %b %Y,%I:%M,%p"),
    ],
)
def test_compact_dates_offsets_and_meridiem_columns_are_merged(cli, header, time_format):
    write_dated_file(lambda time: time.strftime(time_format))
    Path("data.csv").write_text(Path("data.csv").read_text().replace("time", header))
    assert_reference_fit(cli.run_json("fit data.csv --x day --y level --period 24h"))


def test_dates_are_forward_filled_and_hour_24_ends_the_day(cli):
    rows = "2027-03-05,06:00,1\n,12:00,5\n,24:00,5\n2027-03-06,18:00,9\n"
    Path("data.csv").write_text("day,clock,level\n" + rows)
    result = cli.run_json("fit data.csv --x day --y level --period 24h")
    assert result["n"] == 4 and result["terms"][0]["peak"] == pytest.approx(18)


def test_commented_rows_are_counted_and_infinity_can_be_missing(cli):
    Path("data.csv").write_text(PLAIN_CSV + "#3,7\n4,inf\n")
    result = cli.run_json("fit data.csv --missing inf", FIT_OPTIONS)
    assert_reference_fit(result)
    assert result["reasons"] == {"a # before it": 1, "no value of 'level'": 1}


def test_spreadsheet_clock_times_may_exceed_24_hours(cli):
    book = openpyxl.Workbook()
    for row, (x, y) in enumerate(zip(HOURS, LEVELS, strict=True), 1):
        book.active.append([x / 24, y])
        book.active.cell(row, 1).number_format = "h:mm"
    book.save("data.xlsx")
    assert_reference_fit(cli.run_json("fit data.xlsx --period 24h"))


def test_short_whitespace_delimited_row_is_excluded(cli):
    Path("data.csv").write_text(
        "time level sd\n3       0.3\n" + ROWS.replace(",", " ").replace("\n", " 0.3\n")
    )
    result = cli.run_json("fit data.csv", FIT_OPTIONS)
    assert_reference_fit(result)
    assert result["left_out"] == 1


def test_utc_offsets_may_change_within_the_file(cli):
    def format_local_time(time):
        zone = timezone(timedelta(hours=1 + (time.day > 10)))
        return (time - timedelta(hours=1)).replace(tzinfo=UTC).astimezone(zone).isoformat()

    result = cli.run_json(write_dated_file(format_local_time))
    assert_reference_fit(result)
    assert result["epoch"] == "2027-03-05T00:00:00+01:00"


def test_spreadsheet_with_a_title_is_read_and_an_unknown_sheet_is_rejected(cli):
    book = openpyxl.Workbook()
    for row in [["Cortisol"], [], ["Time", "Level", "Note"]]:
        book.active.append(row)
    for x, y in zip(HOURS, LEVELS, strict=True):
        book.active.append([START + timedelta(hours=x), y])
    book.save("data.xlsx")
    assert_reference_fit(
        cli.run_json("fit data.xlsx --x time --y level --period 24h --epoch 2027-03-01")
    )
    assert "unknown sheet" in cli.run_failing("fit data.xlsx --period 24h --sheet other")


def test_ambiguous_dates_need_an_option(cli):
    command = write_dated_file(
        lambda time: time.replace(day=time.day % 12).strftime("%d/%m/%Y %H:%M")
    )
    message = cli.run_failing(command)
    assert "line 2" in message and "--day-first" in message
    assert_reference_fit(cli.run_json(command, "--day-first"))


@pytest.mark.parametrize(
    ("text", "options", "fragments"),
    [
        (PLAIN_CSV, "--x time --y levl --period 24", ["--y", "did you mean 'level'"]),
        (PLAIN_CSV + "7,high\n", FIT_OPTIONS, ["line 12", "'high'", "--missing"]),
        ("Title\n\ntime,level\n7,high\n" + ROWS, "--period 24", ["line 4", "'high'"]),
        ("7,high\n" + ROWS, "--period 24", ["line 1", "'high'"]),
        (PLAIN_CSV + "7,inf\n", FIT_OPTIONS, ["line 12"]),
        (PLAIN_CSV + "7,1,5\n", FIT_OPTIONS, ["line 12", "more fields"]),
        ("time\tlevel\n1\t1,234\n2\t2,345\n3\t4,100\n", FIT_OPTIONS, ["line 2", "--decimal"]),
        (PLAIN_CSV, FIT_OPTIONS + "h", ["--x-unit"]),
        ("time,level\n2027-01-01,1\n2027-01-02,2\n", FIT_OPTIONS, ["needs a unit"]),
        ("time,level\n2027-01-01,1\n2027-02-30,2\n", FIT_OPTIONS + "d", ["line 3", "not a date"]),
        ("time,level\n2027-01-01 10:00Z,1\n2027-01-02 10:00,2\n", FIT_OPTIONS + "h", ["time zone"]),
        (
            "time,level\n2027-01-01 10:00 EST,1\n2027-07-02 10:00 EDT,2\n",
            FIT_OPTIONS + "h",
            ["line 2"],
        ),
        ("time;level\n1;1.234\n2;987\n3;1.100\n", FIT_OPTIONS, ["--decimal"]),
        ("time,level\n27-01-13,1\n27-01-14,2\n", FIT_OPTIONS + "h", ["start with the year"]),
        ("time;level\n0;1.234\n6;2,5\n12;3.456\n18;2.111\n", FIT_OPTIONS, ["--decimal"]),
        ("Sample ID time level\n1 0 7\n2 6 8\n3 9 1\n", FIT_OPTIONS, ["hold a space"]),
        ("time,level\n00:00,1,75\n06:00,5,5\n12:00,9,25\n", FIT_OPTIONS, ["decimal commas"]),
        (
            'time,level,note\n0,1,ok\n4,3,"\n8,7,ok\n12,9,"\n16,7,ok\n',
            FIT_OPTIONS,
            ["line 3", "quote"],
        ),
        ("time,level\n2027-01-30 00-15,1\n2027-01-30 06-15,2\n", FIT_OPTIONS + "h", ["not a date"]),
        ("time,level\n2027-01-30 12:00-13:00,1\n", FIT_OPTIONS + "h", ["interval"]),
        ("time,level\n27/01/01 03:00,1\n27/01/02 04:00,2\n", FIT_OPTIONS + "h", ["with the year"]),
        ("time,at,level\n2027-01-30,0300,1\n", "--x time --y level --period 5h", ["time of day"]),
        (
            "time,level\n0,1e200\n6,5e200\n9,0\n",
            FIT_OPTIONS + " --keep 5e200 --keep 1e200",
            ["too large"],
        ),
        ("time,level\n", FIT_OPTIONS, ["no rows"]),
        ("", FIT_OPTIONS, ["no rows"]),
    ],
)
def test_error_message_names_the_cause(cli, text, options, fragments):
    Path("data.csv").write_text(text)
    message = cli.run_failing("fit data.csv", options)
    assert all(fragment in message for fragment in fragments), message


@pytest.mark.parametrize("label", ['"{}"', "{}", "mouse{}"])
def test_row_names_without_a_heading_do_not_shift_the_columns(cli, label):
    rows = (f"{label.format(3 * index)},{row}" for index, row in enumerate(ROWS.splitlines(True)))
    Path("data.csv").write_text("time,level\n" + "".join(rows))
    assert "names 2 columns, but its rows have 3" in cli.run_failing("fit data.csv", FIT_OPTIONS)
    assert_reference_fit(cli.run_json("fit data.csv --x 2 --y 3 --period 24"))


def test_a_last_column_needs_no_heading(cli):
    Path("data.csv").write_text("time,level\n" + ROWS.replace("\n", ",7\n"))
    assert_reference_fit(cli.run_json("fit data.csv", FIT_OPTIONS))


@pytest.mark.parametrize(
    "text",
    [
        '"0","1"\n"6","3"\n"12","5"\n"18","3"\n',
        "Log\n00:00:00,1\n06:00:00,3\n12:00:00,5\n18:00:00,3\n",
        "t,460\n0,1\n6,3\n12,5\n18,3\n",
        "t,y,born\n00:00,1,1980-05-01\n06:00,3,\n12:00,5,1980-05-01\n18:00,3,1981-07-09\n",
    ],
)
def test_integer_columns_and_unused_dates_are_not_misinterpreted(cli, text):
    Path("data.csv").write_text(text)
    result = cli.run_json("fit data.csv --x 1 --y 2 --period 24")
    assert (result["n"], result["terms"][0]["amplitude"]) == (4, pytest.approx(2))


@pytest.mark.parametrize("options", ["", "--x time", "--y level"])
def test_error_column_is_excluded_from_the_default_columns(cli, options):
    Path("data.csv").write_text("time,level,sd\n" + ROWS.replace("\n", ",0.5\n"))
    result = cli.run_json("fit data.csv --period 24 --error sd", options)
    assert result["columns"] == ["time", "level", "sd"]
    assert_reference_fit(result)


@pytest.mark.parametrize(
    ("token", "last_cells"),
    [("nd", ["ND", "2.5"]), ("<", ["<0.5", "2.5"]), ("-99", ["-99", "-99"])],
)
def test_short_row_is_excluded_despite_missing_tokens_in_the_last_column(cli, token, last_cells):
    rows = [
        f"{hour} {level} {last_cells[index % 2]}"
        for index, (hour, level) in enumerate(zip(HOURS, LEVELS, strict=True))
    ]
    rows.insert(2, "7      2.5")  # The level is blank, so the mass is the second field.
    Path("data.txt").write_text("\n".join(["time level mass", *rows]))
    result = cli.run_json("fit data.txt", FIT_OPTIONS, f"--missing={token}")
    assert result["reasons"] == {"too few fields": 1}
    assert_reference_fit(result)


@pytest.mark.parametrize(("token", "options"), [("NA", ""), ("-", ""), ("ND", "--missing=nd")])
def test_short_row_is_excluded_if_the_last_column_is_entirely_missing(cli, token, options):
    rows = [f"{hour} {level} 2.5 {token}" for hour, level in zip(HOURS, LEVELS, strict=True)]
    rows.insert(2, f"7      2.5 {token}")  # The level is blank, so the mass is the second field.
    Path("data.txt").write_text("\n".join(["time level mass dose", *rows]))
    result = cli.run_json("fit data.txt", FIT_OPTIONS, options)
    assert result["reasons"] == {"too few fields": 1}
    assert_reference_fit(result)


def test_rows_are_kept_if_an_optional_last_column_has_only_a_missing_token(cli):
    rows = [f"{hour} {level}" for hour, level in zip(HOURS, LEVELS, strict=True)]
    rows[2] += " ?"
    Path("data.txt").write_text("\n".join(["time level note", *rows]))
    assert_reference_fit(cli.run_json("fit data.txt", FIT_OPTIONS))
