"""Numbers, clock times, dates and Julian dates are converted to one axis, or are rejected."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import trigdesign as td

JULIAN_DATES = 2461195.9764 + 12.8462 * np.arange(12)
J2000_DATETIME = datetime(2000, 1, 1, 12)
J2000_JULIAN_DATE = 2451545.0
NIGHT_WINDOW_OPTIONS = "--within 2027-01-05..2027-02-04 --within 20:00..04:00"
VARIABLE_STAR_OPTIONS = "--period 4.2308d --existing jd.csv --x time"


def write_csv(file_name, header, *columns):
    rows = (",".join(map(str, row)) for row in zip(*columns, strict=True))
    Path(file_name).write_text("\n".join([header, *rows]))


def parse_iso_as_julian_date(text):
    return (datetime.fromisoformat(text) - J2000_DATETIME) / timedelta(1) + J2000_JULIAN_DATE


@pytest.fixture
def time_files(cli):
    """Write one file for each notation of times, and a file of windows."""
    write_csv("jd.csv", "time,err", JULIAN_DATES.round(4), 1 + np.arange(12) % 3)
    write_csv("mjd.csv", "time", (JULIAN_DATES - 2400000.5).round(4))
    write_csv("hours.csv", "time", [3.5, 51, 77.25])
    write_csv("clock.csv", "time", ["03:30", "09:00"])
    write_csv("dates.csv", "time", ["2026-12-20 10:00", "2026-12-29 12:07"])
    write_csv("zoned.csv", "time", ["2026-12-20T10:00-07:00", "2026-12-29T12:07-06:00"])
    write_csv(
        "nights.csv",
        "start,end",
        ["2027-01-05 21:00", "2027-01-09 02:00"],
        ["2027-01-06 03:00", "2027-01-09 23:00"],
    )


# The values of --within that are compatible with each source of existing times.
WINDOWS_BY_EXISTING_OPTION = {
    "": ["7..23 --within 31..47", "61100..61160", "-30..30"],
    "--existing hours.csv": ["80..140"],
    "--existing hours.csv --x-unit min": ["100..4000"],
    "--existing jd.csv --x time --x-unit d": ["2461410..2461413"],
    "--existing jd.csv --x time --x-unit jd": ["2461410..2461413", "2027-01-05..2027-01-07"],
    "--existing mjd.csv --x-unit mjd": ["61410..61413", "2027-01-05T00:00+09:00..2027-01-08"],
    "--existing clock.csv": ["10..70"],
    "--existing dates.csv": ["2027-01-05..2027-01-07", "nights.csv", "240h..300h"],
    "--existing zoned.csv": ["2027-01-05..2027-01-07", "nights.csv"],
    "--x-unit jd": ["nights.csv", "2461410..2461413"],
}


@st.composite
def generate_design_options(draw):
    """Return the options that `design` and `score` have in common, and a --step for `design`."""
    existing = draw(st.sampled_from(list(WINDOWS_BY_EXISTING_OPTION)))
    periods = ["24h", "12.42h", "1.37d", "7min", "12h --period 8.5h", "23h..25h"]
    period = draw(st.sampled_from(periods))
    if period == "1.37d" and "--x-unit" not in existing and "dates" not in existing:
        period = "32.88h"
    bounds = [f"--within {window}" for window in WINDOWS_BY_EXISTING_OPTION[existing]] + [
        "--span 60h"
    ]
    if ".." not in period:
        bounds.append("")
    bound = draw(st.sampled_from(bounds[:2] if existing == "--x-unit jd" else bounds))
    daily_window = draw(st.sampled_from(["", "--within 20:00..04:00", "--within 7am..11:30pm"]))
    step_option = draw(st.sampled_from(["", "--step 97s"]))
    return f"{existing} --period {period} {bound} {daily_window}", step_option


@given(generate_design_options())
@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_score_reproduces_the_value_of_a_schedule_from_design(cli, time_files, options):
    common_options, step_option = options
    plan = cli.run_json(
        "design --size 6 --effort 0.02 --output plan.csv", common_options, step_option
    )
    assert cli.run_json("score plan.csv", common_options)["value"] == pytest.approx(
        plan["value"], rel=1e-6
    )


@pytest.mark.parametrize(
    ("options", "to_julian_date"),
    [
        (f"--x-unit jd {NIGHT_WINDOW_OPTIONS}", parse_iso_as_julian_date),
        ("--x-unit d --within 2461410..2461440 --within 20:00..04:00", float),
    ],
)
def test_plan_with_existing_julian_dates_reports_its_variance(
    cli, time_files, options, to_julian_date
):
    plan = cli.run_json("design --size 5", VARIABLE_STAR_OPTIONS, options)
    times = np.array([to_julian_date(time) for time in plan["times"]])
    expected = td.variance(td.Trigonometric(1, 4.2308), np.r_[JULIAN_DATES.round(4), times])
    assert plan["variance"] == pytest.approx(expected) and expected < 0.2
    # A Julian day starts at noon.
    assert (np.abs(times % 1 * 24 - 12) <= 4 + 1e-6).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (f"{VARIABLE_STAR_OPTIONS} --x-unit d {NIGHT_WINDOW_OPTIONS}", "--x-unit jd"),
        ("--period 12.42h --existing dates.csv --within 2461410..2461440", "plain number"),
        (f"--period 12.42h --existing clock.csv {NIGHT_WINDOW_OPTIONS}", "has no date"),
        ("--period 12.42h --existing dates.csv --candidates zoned.csv", "time zone"),
        ("--period 12.42h --existing hours.csv --x-unit jd", "no date in jd"),
        ("--period 24h --within 04:00..2027-01-05", "has none"),
        ("--period 24h --x-unit jd", "a date to count from"),
        ("--period 360deg --within 07:00..09:00", "unit of time"),
        ("--period 24h --within nights.csv --output nights.csv", "overwrite"),
    ],
)
def test_incompatible_time_notations_are_rejected(cli, time_files, options, cause):
    assert cause in cli.run_failing("design --size 5", options)


def test_planned_phases_map_to_the_cycle_after_the_existing_times(cli, time_files):
    plan = cli.run_json("design --period 4.2308 --size 3 --existing jd.csv --x time")
    assert all(JULIAN_DATES[-1] < time <= JULIAN_DATES[-1] + 4.2308 for time in plan["times"])
    assert sorted(np.mod(plan["times"], 4.2308)) == pytest.approx(plan["points"], abs=1e-6)


@pytest.mark.parametrize("within", ["", "--within 2461410..2461440"])
@pytest.mark.parametrize(("option", "sd"), [("", 2), ("--sd 0.5", 0.5)])
def test_existing_points_are_weighted_without_candidates(cli, time_files, within, option, sd):
    model = f"--period 4.2308 --existing jd.csv --x time --error err {within} {option}"
    plan = cli.run_json("design --size 5 --effort 0.1 --output plan.csv", model)
    noise = np.r_[1 + np.arange(12) % 3, [sd] * 5] ** 2
    expected = td.variance(
        td.Trigonometric(1, 4.2308), np.r_[JULIAN_DATES.round(4), plan["times"]], noise
    )
    assert [plan["value"], cli.run_json("score plan.csv", model)["value"]] == pytest.approx(
        [expected] * 2
    )


def test_numeric_windows_form_a_union(cli):
    options = "--within 7..23 --within 31..47 --step 1 --no-repeats"
    times = cli.run_json("design --period 24 --size 34", options)["times"]
    assert times == [*range(7, 24), *range(31, 48)]


@pytest.mark.parametrize(
    "window", ["2027-02-27..2027-02-28", "20270227..20270228", "2027-02-27..2027-02"]
)
def test_date_window_includes_its_last_day_but_not_the_next_midnight(cli, window):
    plan = cli.run_json("design --period 24h --size 8 --step 6h --no-repeats --within", window)
    assert plan["times"][-1] == "2027-02-28T18:00:00"
    write_csv("late.csv", "time", [*plan["times"], "2027-03-01 00:00"])
    assert "line 10" in cli.run_failing("score late.csv --period 24h --within", window)


def test_windows_from_a_file_constrain_the_plan_and_are_plotted(cli, time_files):
    plan = cli.run_json("design --period 2.7d --size 7 --within nights.csv --plot plan.svg")
    windows = [("2027-01-05T21", "2027-01-06T03:00:00"), ("2027-01-09T02", "2027-01-09T23:00:00")]
    assert all(any(start <= time <= end for start, end in windows) for time in plan["times"])
    assert all(label in Path("plan.svg").read_text() for label in ("not allowed", "07 Jan", "Date"))


@pytest.mark.parametrize(
    ("full_angle", "options", "peak"),
    [
        (360, "--period 360deg", 90),
        (360, "--period 360° --x-unit degrees", 90),
        (360, "--period 2pi --x-unit deg", 90),
        (2 * np.pi, "--period 2π", np.pi / 2),
        (2 * np.pi, "--period 360deg --x-unit rad", 90),
        (np.pi / 2, "--period pi/2", np.pi / 8),
    ],
)
def test_angle_units_are_converted(cli, full_angle, options, peak):
    x = np.arange(9) / 9
    write_csv("data.csv", "angle,y", x * full_angle, np.sin(2 * np.pi * x))
    (term,) = cli.run_json("fit data.csv", options)["terms"]
    assert (term["amplitude"], term["peak"]) == pytest.approx((1, peak))


def test_data_in_radians_need_a_unit_and_windows_accept_either_unit(cli):
    write_csv("data.csv", "angle,y", np.arange(7), np.sin(np.arange(7)))
    assert "--x-unit" in cli.run_failing("fit data.csv --period 360deg")
    plans = [
        cli.run_json("design --period 2pi --size 3 --within", window)
        for window in ("-pi/2..pi/2", "-90deg..90deg")
    ]
    assert (
        plans[0]["times"]
        == plans[1]["times"]
        == pytest.approx([-np.pi / 2, 0, np.pi / 2], abs=0.01)
    )


@pytest.mark.parametrize(
    ("start", "step", "date_format"),
    [
        (datetime(1970, 1, 15), 83, "%d-%b-%y"),
        (datetime(1962, 1, 15), 83, "%d/%m/%y"),
        (datetime(1995, 1, 15), 83, "%d %b %y"),
        (datetime(2026, 1, 1), 2, "%Y%m%d"),
        (datetime(2026, 1, 1), 0.75, "%Y%m%d%H%M"),
    ],
)
def test_two_digit_years_and_compact_dates_are_parsed(cli, start, step, date_format):
    days = step * np.arange(60)
    dates = [(start + timedelta(float(day))).strftime(date_format) for day in days]
    write_csv("data.csv", "date,y", dates, 3 * np.cos(2 * np.pi * (days - 4) / 29.53))
    for unit in ("", "--x-unit d"):
        result = cli.run_json("fit data.csv --period 29.53d", unit)
        assert result["first"] == start.isoformat()
        assert [result["terms"][0][key] for key in ("amplitude", "peak")] == pytest.approx([3, 4])


def test_rollover_option_is_required_only_if_the_day_affects_the_fit(cli):
    hours = np.tile(9 + np.arange(100) / 2, 2)
    clock = [f"{int(hour % 24):02}:{int(hour % 1 * 60):02}" for hour in hours]
    y = np.cos(2 * np.pi * (hours - 3) / 12.42)
    write_csv("data.csv", "time,y,site", clock, y, ["a"] * 100 + ["b"] * 100)
    command = "fit data.csv --by site --period"
    assert all(
        fragment in cli.run_failing(command, "12.42h") for fragment in ("line 32", "--rollover")
    )
    assert "--rollover" in cli.run_failing(command, "24h --trend") and cli.run_json(command, "24h")
    for series in cli.run_json(command, "12.42h --rollover")["series"]:
        assert series["terms"][0]["peak"] == pytest.approx(3) and series["last"] == "58:30"
    assert cli.run_json(command, "12.42h --no-rollover")["series"][0]["last"] == "23:30"


def test_stopwatch_times_require_the_clock_option(cli):
    seconds = np.arange(0, 4000, 5)
    stopwatch_times = [f"{second // 60 % 60:02}:{second % 60:02}" for second in seconds]
    write_csv("data.csv", "elapsed,y", stopwatch_times, np.cos(2 * np.pi * (seconds - 20) / 70))
    assert "--clock m:ss" in cli.run_failing("fit data.csv --period 70s")
    (term,) = cli.run_json("fit data.csv --period 70s --clock m:ss --rollover")["terms"]
    assert (term["amplitude"], term["peak"]) == pytest.approx((1, 20))


@pytest.mark.parametrize(
    "options",
    [
        "--period 24h --within=-6h..6h --existing dates.csv",
        "--period 4.23d --within 61440..61450",
        "--period 24 --existing jd.csv --x time --within 07:00..23:00",
        "--period 1y --within 22:00..06:00 --span 72h --offset-at 30h",
        "--period 90min --within 7..23 --x-unit d --predict-at 09:00",
    ],
)
def test_schedule_round_trips_with_mixed_time_notations(cli, time_files, options):
    plan = cli.run_json("design --size 8 --effort 0.02 --output plan.csv", options)
    assert cli.run_json("score plan.csv", options)["value"] == pytest.approx(
        plan["value"], rel=1e-3
    )


@pytest.mark.parametrize(
    "text",
    [
        "date,start,end\n2027-02-01,20:00,04:00\n",
        "night,Start date,Start time,End date,End time\n7,2027-02-01,20:00,2027-02-02,04:00\n",
    ],
)
def test_overnight_window_is_parsed_from_a_file_or_an_option(cli, text):
    Path("night.csv").write_text(text)
    for window in ("night.csv", "2027-02-01T20:00..04:00"):
        plan = cli.run_json("design --period 24h --size 9 --step 1h --no-repeats --within", window)
        assert plan["times"][::8] == ["2027-02-01T20:00:00", "2027-02-02T04:00:00"]
    Path("night.csv").write_text("night,a,b\n1,10,14\n")
    assert "called start and end" in cli.run_failing(
        "design --period 24h --size 4 --within night.csv"
    )
