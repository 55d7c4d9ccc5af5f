"""Times in several columns or formats, sentinels, sheets, encodings and wide headings."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

HOURS = np.arange(240)
TIMESTAMPS = pd.Timestamp("2027-02-25") + pd.to_timedelta(HOURS, "h")


def compute_level(hours, period=24):
    """Return a cosine of mean 10, amplitude 3 and peak 15, plus small deterministic noise."""
    return 10 + 3 * np.cos(2 * np.pi * (hours - 15) / period) + np.sin(hours**2.0) / 50


def assert_reference_fit(result, period=24):
    (term,) = result["terms"]
    estimates = [result["mean"], term["amplitude"], term["peak"]]
    assert estimates == pytest.approx([10, 3, 15 % period], abs=0.03)


@pytest.fixture
def time_parts_file(cli):
    """Write data.csv with each part of the timestamps in a separate column."""
    formats = {
        "year": "%Y",
        "month": "%m",
        "day": "%d",
        "hour": "%H",
        "minute": "%M",
        "doy": "%j",
        "date": "%Y-%m-%d",
        "packed": "%H%M",
        "clock": "%H:%M",
        "A": "%Y",
        "B": "%m",
        "C": "%d",
    }
    frame = pd.DataFrame(
        {name: TIMESTAMPS.strftime(time_format) for name, time_format in formats.items()}
    )
    frame.assign(days=HOURS // 24, y=compute_level(HOURS, 12.42)).to_csv("data.csv", index=False)


@pytest.mark.parametrize(
    "options",
    [
        "--x year --x month --x day --x hour",
        "--x minute --x hour --x day --x month --x year",
        "--x A --x B --x C --x hour",
        "--x year --x doy --x hour",
        "--x date --x hour",
        "--x date --x hour --x minute",
        "--x clock --x date",
        "--x days --x hour",
        "--x date --x packed --time-format %H%M",
        "--x doy --x year --x packed --time-format '%j %Y %H%M'",
    ],
)
def test_time_parts_in_several_columns_are_combined(cli, time_parts_file, options):
    assert_reference_fit(cli.run_json("fit data.csv --y y --period 12.42h", options), 12.42)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--x year --x hour", "not the parts of one time"),
        ("--x month --x day --x hour", "not the parts of one time"),
        ("--x date --x packed", "'100' is no hour from 0 to 24"),
        ("--x clock --time-format %H%M", "line 2, column 'clock': '00:00' does not fit"),
        ("--x packed", "pass --time-format %H%M"),
    ],
)
def test_incomplete_or_invalid_time_parts_are_rejected(cli, time_parts_file, options, message):
    assert message in cli.run_failing("fit data.csv --y y --period 24h", options)


def test_daily_period_requires_a_time_of_day(cli):
    frame = pd.DataFrame({"date": TIMESTAMPS.strftime("%Y-%m-%d"), "y": compute_level(HOURS)})
    frame.to_csv("data.csv", index=False)
    assert "has no time of day" in cli.run_failing("fit data.csv --period 24h")


def test_a_plan_uses_every_part_of_the_existing_times(cli, time_parts_file):
    command = "design --period 12.42h --size 1 --effort 0.01 --existing data.csv --x date --x"
    assert cli.run_json(command, "hour")["distinct_times"] > 24
    assert "--x huor is a column of none" in cli.run_failing(command, "huor")


@pytest.mark.parametrize("strip_zeros", [False, True])
def test_packed_clock_times_require_a_time_format(cli, strip_zeros):
    hours = np.arange(48) / 2
    times = [f"{int(hour):02}{int(hour % 1 * 60):02}" for hour in hours]
    frame = pd.DataFrame(
        {"t": list(map(int, times)) if strip_zeros else times, "y": compute_level(hours)}
    )
    frame.to_csv("data.csv", index=False)
    assert "--time-format %H%M" in cli.run_failing("fit data.csv --period 24")
    assert_reference_fit(cli.run_json("fit data.csv --period 24 --time-format %H%M"))


def test_dotted_clock_times_are_merged_with_their_dates(cli):
    frame = pd.DataFrame(
        {"Date": TIMESTAMPS.strftime("%d/%m/%Y"), "Time": TIMESTAMPS.strftime("%H.%M.%S")}
    )
    frame.assign(T=compute_level(HOURS)).to_csv("data.csv", sep=";", decimal=",", index=False)
    for column in ("Date", "Time"):
        assert_reference_fit(cli.run_json("fit data.csv --y T --period 24h --x", column))


@pytest.mark.parametrize("options", ["--order 1 --order 2", "--rollover --no-rollover"])
def test_repeated_or_conflicting_options_are_rejected(cli, time_parts_file, capsys, options):
    with pytest.raises(SystemExit):
        cli.run_text("fit data.csv --x days --y y --period 24", options)
    assert "is given twice" in capsys.readouterr().err


@pytest.mark.parametrize("count", [1, 30])
@pytest.mark.parametrize(
    "sentinels", [[-200], [-127], [-888], [-6999], [850], [-6999, 7999], [-888, -999]]
)
def test_sentinels_are_detected_by_their_gap_to_the_data(cli, sentinels, count):
    y = compute_level(HOURS).round(1)
    y[5 : 5 + 3 * count * len(sentinels) : 3] = sentinels * count
    np.savetxt("data.csv", np.c_[HOURS, y], "%g", ",")
    options = []
    for _ in sentinels:
        message = cli.run_failing("fit data.csv --period 24", *options)
        options += [f"--missing={code}" for code in sentinels if f"--missing={code} " in message]
    assert_reference_fit(cli.run_json("fit data.csv --period 24", *options))


def test_repeated_negative_sentinel_is_detected_in_skewed_data(cli, rng):
    y = np.where(HOURS % 7, rng.lognormal(5, 0.9, 240).round(), -200)
    np.savetxt("data.csv", np.c_[HOURS, y], "%g", ",")
    assert "--missing=-200" in cli.run_failing("fit data.csv --period 24")


@pytest.mark.parametrize("seed", range(10))
def test_skewed_discrete_and_censored_data_give_no_false_sentinels(cli, seed):
    rng = np.random.default_rng(seed)
    for y in (
        rng.lognormal(0, 1.5, 240).round(1),
        rng.negative_binomial(0.5, 0.05, 240),
        rng.standard_t(3, 240).round(),
        np.where(HOURS % 24 < 12, 0, rng.normal(900, 5, 240).round()),
        rng.normal(size=240).clip(-1, 1),
    ):
        np.savetxt("data.csv", np.c_[HOURS, y], "%g", ",")
        assert cli.run_json("fit data.csv --period 24")["n"] == 240


def write_workbook(sheets, time_format="General"):
    """Write data.xlsx from {name: (visibility, times, values)}, with the last sheet active."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, (state, x, y) in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = state
        sheet.append(["t", "y"])
        for time, value in zip(x.tolist(), y.tolist(), strict=True):
            sheet.append([time, value])
            sheet.cell(sheet.max_row, 1).number_format = time_format
    book.active = len(sheets) - 1
    book.save("data.xlsx")


def test_first_visible_sheet_is_read_and_reported(cli):
    y = compute_level(HOURS)
    write_workbook({"old": ("hidden", HOURS, y + 490), "new": ("visible", HOURS, y)})
    result = cli.run_json("fit data.xlsx --period 24")
    assert_reference_fit(result)
    assert result["sheet"] == "new" and "'new'" in cli.run_text("fit data.xlsx --period 24")


def test_elapsed_times_past_the_1900_leap_day_require_a_duration_format(cli):
    hours = np.arange(0, 2400, 5)
    sheets = {"data": ("visible", hours / 24, compute_level(hours, 48))}
    write_workbook(sheets, "h:mm")
    assert "format the column as [h]:mm" in cli.run_failing("fit data.xlsx --period 48h")
    write_workbook(sheets, "[h]:mm")
    assert_reference_fit(cli.run_json("fit data.xlsx --period 48h"), 48)


@pytest.mark.parametrize(("encoding", "name"), [("cp1250", "čas"), ("shift_jis", "時間")])
def test_encoding_option_selects_an_undetected_encoding(cli, encoding, name):
    frame = pd.DataFrame({name: HOURS, "y": compute_level(HOURS)})
    frame.to_csv("data.csv", index=False, encoding=encoding)
    command = f"fit data.csv --period 24 --x {name}"
    assert "--encoding" in cli.run_failing(command)
    assert_reference_fit(cli.run_json(command, "--encoding", encoding))
    for wrong_encoding in ("utf-8", "klingon"):
        assert f"with --encoding {wrong_encoding}" in cli.run_failing(
            command, "--encoding", wrong_encoding
        )


def write_wide_file(headings, hours, **leading_columns):
    """Write data.csv with three identical series, preceded by the `leading_columns`."""
    values = pd.DataFrame([compute_level(np.asarray(hours))] * 3, columns=headings)
    leading_columns = leading_columns or {"gene": ["g1", "g2", "g3"]}
    pd.concat([pd.DataFrame(leading_columns), values], axis=1).to_csv("data.csv", index=False)


@pytest.mark.parametrize(
    "heading", ["D{n}_T{hour:02}", "T{hour}_day{n}", "CT{hour}.{n}", "X{hour}{r_suffix}"]
)
def test_wide_headings_may_include_a_day_or_a_replicate(cli, heading):
    samples = [(hour, n) for hour in range(0, 24, 4) for n in (1, 2, 3)]
    # R makes duplicate names unique by appending .1, .2 and so on.
    r_suffixes = {1: "", 2: ".1", 3: ".2"}
    headings = [heading.format(hour=hour, n=n, r_suffix=r_suffixes[n]) for hour, n in samples]
    write_wide_file(headings, [hour for hour, _ in samples])
    assert_reference_fit(cli.run_json("fit data.csv --wide --period 24")["series"][0])


def test_ambiguous_wide_headings_are_rejected_or_resolved_by_an_option(cli):
    write_wide_file([f"D{n}_{hour}" for n in (1, 2) for hour in (0, 8, 16)], [0, 8, 16] * 2)
    assert "either number" in cli.run_failing("fit data.csv --wide --period 24")
    write_wide_file([f"X{hour}.{n}" for hour in range(24) for n in (1, 2)], np.arange(24).repeat(2))
    assert "--heading-suffix" in cli.run_failing("fit data.csv --wide --period 24")
    result = cli.run_json("fit data.csv --wide --period 24 --heading-suffix replicate")
    assert_reference_fit(result["series"][0])


@pytest.mark.parametrize("identifiers", [[1, 2, 3], [7157, 672, 5], ["E1", "E2", "E3"]])
def test_name_column_is_detected_after_an_identifier_column(cli, identifiers):
    hours = list(range(0, 24, 3))
    write_wide_file([f"ZT{hour}" for hour in hours], hours, id=identifiers, gene=["g1", "g2", "g3"])
    command = "fit data.csv --wide --period 24"
    (series,) = cli.run_json(command, "--y g2")["series"]
    assert_reference_fit(series)
    assert cli.run_json(command)["series"][0]["name"] == ("E1" if "E1" in identifiers else "g1")
    for column, expected in (("gene", "g1"), ("id", str(identifiers[0]))):
        assert cli.run_json(command, "--name-column", column)["series"][0]["name"] == expected
