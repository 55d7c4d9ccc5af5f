"""End-to-end tests of `trigdesign design` and `trigdesign score`."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import trigdesign as td

PERIOD_RANGE_OPTIONS = "--period 20h..28h --within 07:00..23:00 --span 48h --amplitude 1"
DATED_TIMES_CSV = "time\n2027-01-04 10:00\n2027-01-09 12:00\n"


@pytest.mark.parametrize(
    "options",
    [
        "--period 24 --order 3 --within 7..23",
        "--period 24h --order 3 --within 07:00..23:00",
        "--period 24 --order 2 --within 10pm..1:30pm",
        "--period 24 --order 2 --within 2..9 --within 13..20",
        "--period 360 --order 2 --within -100..150",
        "--period 12.42h --order 2",
        "--period 12.42h --order 2 --within 22:00..06:00",
        "--period 12.42 --period 24 --within 0..100",
    ],
)
def test_output_file_round_trips_through_score_and_existing(cli, options):
    plan = cli.run_json("design --size 12 --output plan.csv", options)
    assert len(plan["points"]) == 12
    assert 0.9 < plan["efficiency"] <= 1
    assert plan["gain"] > 0.9999

    scored = cli.run_json("score plan.csv --x time", options)
    assert scored["variance"] == pytest.approx(plan["variance"], rel=1e-10)
    augmented = cli.run_json("design --size 1 --existing plan.csv", options)
    assert augmented["variance"] < plan["variance"]


def test_reported_variance_is_evaluated_at_the_rounded_points(cli):
    plan = cli.run_json(
        "design --period 24h --order 3 --size 12 --within 7..23 --step 30min --sd 2"
    )
    assert not (np.array(plan["points"]) % 0.5).any()
    assert plan["times"][0] == "07:00"
    space = td.Trigonometric(3, 24)
    assert plan["variance"] == pytest.approx(td.variance(space, plan["points"], 4.0))
    assert plan["even_variance"] == pytest.approx(td.variance(space, np.linspace(7, 23, 12), 4.0))
    assert plan["worst_point"] == pytest.approx(3, abs=0.3)


def test_target_error_determines_the_sample_size(cli):
    plan = cli.run_json("design --period 24 --order 2 --target-error 0.5")
    assert len(plan["points"]) == 20


def test_points_satisfy_the_minimum_spacing(cli):
    plan = cli.run_json("design --period 24 --order 2 --size 9 --within 7..23 --spacing 1.5")
    assert np.diff(plan["points"]).min() >= 1.5 - 1e-9


def test_design_selects_low_noise_dated_candidates_inside_the_window(cli):
    candidate_times = [
        f"2027-01-0{4 + hour // 24} {hour % 24:02}:{minute}"
        for hour in range(19, 30)
        for minute in ("00", "30")
    ]
    lines = [f"{time},{10 if index < 6 else 1}" for index, time in enumerate(candidate_times)]
    Path("candidates.csv").write_text("\n".join(["time,sd", *lines]))
    options = (
        "--period 2.58h --order 2 --candidates candidates.csv --error sd --within 19:00..04:00"
    )
    plan = cli.run_json("design --size 8 --no-repeats --output plan.csv", options)
    selected_times = {time[:16].replace("T", " ") for time in plan["times"]}
    assert len(selected_times & set(candidate_times[6:19])) == 8
    assert cli.run_json("score plan.csv", options)["variance"] == pytest.approx(plan["variance"])


def test_new_times_are_in_the_cycle_after_the_last_existing_date(cli):
    Path("existing.csv").write_text(DATED_TIMES_CSV)
    plan = cli.run_json("design --period 12.42h --size 2 --existing existing.csv")
    assert all("2027-01-09T12:00" <= time < "2027-01-10T01" for time in plan["times"])


def test_clock_windows_recur_daily_for_any_period(cli):
    Path("existing.csv").write_text(DATED_TIMES_CSV)
    for options in (
        "--period 12.42h --existing existing.csv",
        "--period 7d --within 2027-02-01..2027-02-14",
    ):
        plan = cli.run_json("design --size 6 --within 09:00..17:00", options)
        assert all("09:00" <= time[11:16] <= "17:00" for time in plan["times"])
        assert plan["efficiency"] > 0.9
        assert plan["error"] < 1.5


def test_spacing_in_a_dated_window_is_measured_in_absolute_time(cli):
    window = "--within 2027-02-01T08:00..2027-02-03T18:00"
    plan = cli.run_json("design --period 24h --size 4 --spacing 10h", window)
    assert np.diff(plan["points"]).min() >= 10


def test_commensurate_periods_are_equivalent_to_harmonics(cli):
    command = "design --size 6 --within 22:00..06:00 --period 24h"
    two_period_plan = cli.run_json(command, "--period 12h")
    second_order_plan = cli.run_json(command, "--order 2")
    assert two_period_plan["worst_error"] == pytest.approx(
        second_order_plan["worst_error"], rel=1e-3
    )


def test_julian_dates_require_x_unit_and_round_trip_through_score(cli):
    lines = "".join(f"2461410.{hundredths},dark\n" for hundredths in range(30, 60))
    Path("candidates.csv").write_text(f"jd,sky\n{lines}")
    options = "--period 6.6h --candidates candidates.csv --x jd"
    assert "--x-unit" in cli.run_failing("design --size 4", options)

    plan = cli.run_json("design --size 4 --x-unit d --output plan.csv", options)
    assert all(time == round(time, 2) for time in plan["times"])
    assert plan["error"] < 0.9
    scored = cli.run_json("score plan.csv --x-unit d", options)
    assert scored["variance"] == pytest.approx(plan["variance"])


def test_design_writes_text_netcdf_and_pdf(cli):
    report = cli.run_text("design --period 24h --size 4 --output plan.nc --plot plan.pdf")
    assert "100.0%" in report
    assert len(xr.load_dataset("plan.nc")["time"]) == 4
    assert Path("plan.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("design --period 24 --order 3 --size 5", "smallest size that works is 7"),
        ("design --period 24 --size 5 --within 7-23", "START..END"),
        ("design --period 0 --size 5", "--period must be positive"),
        ("design --period 24hh --size 5", "unknown unit"),
        ("design --period 24 --size 5 --output plan.txt", "must end in"),
        ("design --period 24 --order 90000 --size 5", "GB of memory"),
        ("score absent.csv --period 24", "cannot read absent.csv"),
        ("score six.csv --period 24 --order 2", "period 12"),
    ],
)
def test_invalid_input_is_rejected_with_its_cause(cli, command, expected_message):
    Path("six.csv").write_text("0\n6\n12\n18\n24\n30\n")
    assert expected_message in cli.run_failing(command)


def test_smallest_plan_reaches_the_target_power_over_a_period_range(cli):
    plan = cli.run_json(
        "design --replicates 3 --power 0.8 --effort 0.2 --output plan.csv", PERIOD_RANGE_OPTIONS
    )
    space = td.PeriodRange((20, 28))
    x = np.array(plan["points"])
    assert 27 < len(x) < 45
    assert x.max() <= 48
    assert (abs(x % 24 - 15) <= 8).all()
    assert plan["power"] == pytest.approx(td.power(space, x, 1))
    assert plan["power"] >= 0.8
    assert td.power(space.at(plan["worst_period"]), x, 1) > plan["power"] + 0.05
    assert "--period 20h..28h" in plan["fit_command"]
    assert "independent" in plan["noise"]

    scored = cli.run_json("score plan.csv --plot power.svg", PERIOD_RANGE_OPTIONS)
    assert [scored["value"], scored["power"]] == pytest.approx([plan["value"], plan["power"]])
    assert "True period" in Path("power.svg").read_text()
    report = cli.run_text("score plan.csv --period 20..28h --amplitude 1")
    assert "0.8" in report.split("Power")[1]


@pytest.mark.parametrize(
    ("objective_options", "objective_keywords"),
    [
        ("--criterion d", {"criterion": "D"}),
        ("--criterion G", {"criterion": "G"}),
        ("--predict-at 3 --predict-at 12", {"criterion": td.At([3, 12])}),
        ("--prior 0.5", {"prior": 0.5}),
        ("--span 48 --step 0.5 --trend --offset-at 24", {"trend": 1, "offsets": [24]}),
    ],
)
def test_objective_options_match_the_library_keywords(cli, objective_options, objective_keywords):
    options = f"--period 24 --order 2 --within 7..23 {objective_options}"
    plan = cli.run_json("design --size 10 --effort 0.2 --output plan.csv --plot plan.png", options)
    expected_value = td.score(td.Trigonometric(2, 24), plan["points"], **objective_keywords).value
    scored = cli.run_json("score plan.csv", options.replace("--step 0.5", ""))
    assert [plan["value"], scored["value"]] == pytest.approx([expected_value] * 2)
    assert plan["gain"] >= 1
    assert plan["efficiency"] > 0.6


def test_saturated_plan_has_a_warning_and_a_guarded_alternative(cli):
    command = "design --period 24h --size 12 --within 07:00..23:00"
    saturated_plan = cli.run_json(command)
    guarded_plan = cli.run_json(command, "--guard")
    assert saturated_plan["distinct_times"] == 3
    assert guarded_plan["distinct_times"] >= 5
    assert saturated_plan["guarded"]["times"] == guarded_plan["times"]
    assert "guarded" not in guarded_plan
    expected_variance = td.variance(td.Trigonometric(1, 24), guarded_plan["points"])
    assert guarded_plan["variance"] == pytest.approx(expected_variance)

    report = cli.run_text(command)
    assert "lack of fit is undetectable" in report
    assert "--guard" in report
    assert "Warning" not in cli.run_text(command, "--guard")


def test_guarded_plan_reaches_the_target_error(cli):
    plan = cli.run_json("design --period 24h --within 7..23 --guard --target-error 0.5")
    assert plan["error"] <= 0.5


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ("--period 20h..28h --size 9", "--span"),
        ("--period 28h..20h --span 2d --size 9", "shorter to longer"),
        ("--period 20h..28h --period 12h --span 2d --size 9", "only --period"),
        ("--period 20h..28h --span 9d --step 12h --size 9", "cannot resolve the period 24 "),
        ("--period 24h --power 0.8", "--amplitude"),
        ("--period 24h --power 0.99 --amplitude 0.2 --spacing 2h", "out of reach"),
        ("--period 24h --size 9 --criterion Q", "unknown criterion"),
        ("--period 24h --size 10 --replicates 3", "no multiple"),
        ("--period 24 --size 9 --span 48 --within 100..200", "give one"),
    ],
)
def test_infeasible_or_conflicting_options_are_rejected(cli, options, expected_message):
    assert expected_message in cli.run_failing("design", options)


def test_predict_at_accepts_a_clock_time(cli):
    options = "--period 24h --predict-at 09:00 --size 8 --within 07:00..23:00 --effort 0.1"
    assert cli.run_json("design", options)["value"] <= 1 / 6


def test_large_times_have_no_more_decimals_than_the_step(cli):
    Path("existing.csv").write_text("t\n2460003\n2460011\n2460030.5\n")
    plan = cli.run_json(
        "design --period 20..28 --span 48 --existing existing.csv --size 6 --step 0.1 --effort 0.1"
    )
    assert plan["times"] == [round(time, 1) for time in plan["times"]]
