"""End-to-end tests of `trigdesign fit`: multi-series files, nuisance terms and period searches."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import signal, stats

import trigdesign as td

SAMPLE_HOURS = np.tile(np.arange(0, 24, 4), 2)
# The names include one that a spreadsheet would evaluate and one that looks like a number.
AMPLITUDE_AND_PEAK_BY_GENE = {"g1": (3, 15), "=g2": (1, 6), "007": (0.5, 21), "none": (0, 0)}


@pytest.fixture
def genes(rng):
    """A frame with one column per gene, one row per sample, and one missing value."""
    rhythms = {
        name: amplitude * np.cos(np.pi * (SAMPLE_HOURS - peak) / 12)
        for name, (amplitude, peak) in AMPLITUDE_AND_PEAK_BY_GENE.items()
    }
    frame = pd.DataFrame(rhythms) + 10 + 0.1 * rng.normal(size=(12, 4))
    frame.iloc[3, 1] = np.nan
    return frame


def assert_matches_separate_fits(result, genes, hours=SAMPLE_HOURS):
    """Compare each series with `td.fit_rhythm`, and the q-values with SciPy's."""
    records = result["series"]
    assert [record["name"] for record in records] == list(genes)
    for record in records:
        values = genes[record["name"]]
        is_observed = values.notna()
        expected_model = td.fit_rhythm(hours[is_observed], values[is_observed], 24)
        assert record["terms"] == [pytest.approx(expected_model.terms[0]._asdict(), rel=1e-5)]
        assert record["n"] == is_observed.sum()
        assert record["left_out"] == 12 - is_observed.sum()
    expected_q_values = stats.false_discovery_control([record["p_value"] for record in records])
    np.testing.assert_allclose([record["q_value"] for record in records], expected_q_values)


def test_long_format_series_by_column_or_by_label_match_separate_fits(cli, genes):
    frame = genes.assign(hour=SAMPLE_HOURS)
    frame.to_csv("columns.csv", index=False)
    result = cli.run_json("fit columns.csv --period 24 --y g1 --y =g2 --y 3 --y none")
    assert_matches_separate_fits(result, genes)

    frame.melt("hour").sort_values("hour", kind="stable").to_csv("long.csv")
    result = cli.run_json("fit long.csv --period 24 --x hour --y value --by variable")
    assert_matches_separate_fits(result, genes)


@pytest.mark.parametrize(
    "heading_format", ["ZT{}_r{}", "{}", "{}h rep{}", "rep{1}_T{0}", "{:02}:00", "{}_{}"]
)
@pytest.mark.parametrize("separator", ",\t")
def test_wide_format_series_match_separate_fits(cli, genes, heading_format, separator):
    headings = [
        heading_format.format(hour, 1 + index // 6) for index, hour in enumerate(SAMPLE_HOURS)
    ]
    frame = genes.T.set_axis(headings, axis=1)
    frame.insert(0, "about", "a gene")
    frame.to_csv("wide.csv", sep=separator, index_label="gene")
    # Clock times that wrap at midnight continue into the next day.
    hours = np.arange(0, 48, 4) if ":" in heading_format else SAMPLE_HOURS
    assert_matches_separate_fits(cli.run_json("fit wide.csv --wide --period 24"), genes, hours)
    assert len(cli.run_json("fit wide.csv --wide --period 24 --y G1")["series"]) == 1


@pytest.mark.parametrize(
    ("header", "options", "expected_message"),
    [
        ("gene,ZT0,ZT6,ZT12,ZT18", "--y g1 --period 24", "--wide"),
        ("gene,s1,s2,s3,s4", "--wide --period 24", "the time of each"),
        ("gene,ZT0,ZT6,ZT12,s4", "--wide --period 24", "'s4' gives no time"),
        ("gene,ZT0,ZT6,ZT12,mean_24h", "--wide --period 24", "'mean_24h'"),
        ("gene,1_0,1_6,2_0,2_6", "--wide --period 24", "either number"),
        ("gene,0,,6,", "--wide --period 24", "column 3"),
        ("gene,baseline,4h,8h,12h", "--wide --period 24", "'baseline'"),
        ("gene,ZT0,T0400,ZT8,ZT9", "--wide --period 24", "'T0400'"),
        ("gene,0h,4h30,8h,12h", "--wide --period 24", "'4h30'"),
        ("gene,ZT0.1,ZT0.2,ZT1.1,ZT1.2", "--wide --period 24", "replicate"),
        ("gene,0,1,0.1,1.1", "--wide --period 24", "replicate"),
        ("gene,D1_ZT0,D1_ZT9,D2_ZT0,D2_ZT9", "--wide --period 20", "a day and a time"),
    ],
)
def test_wide_header_with_missing_or_ambiguous_times_is_rejected(
    cli, header, options, expected_message
):
    Path("wide.csv").write_text(f"{header}\ng1,1.5,2,3,4\ng2,4,2,1.5,1\ng3,1,1,2,2\n")
    assert expected_message in cli.run_failing("fit wide.csv", options)


def test_leading_value_column_is_not_used_as_series_names(cli):
    Path("wide.csv").write_text("ZT0,ZT6,ZT12,ZT18,gene\n1,2,3,4,a\n4,2,1,1,b\n")
    assert "must name the series" in cli.run_failing("fit wide.csv --wide --period 24")


def test_all_outputs_are_written_when_one_series_fails(cli, genes):
    genes.loc[2:, "007"] = np.nan
    genes.T.set_axis(SAMPLE_HOURS, axis=1).to_csv("wide.csv")
    command = "fit wide.csv --wide --period 24"
    report = cli.run_text(command, "--output out.csv --predictions curves.nc --plot all.svg")
    records = cli.run_json(command, "--output out.nc")["series"]
    assert "too few" in records[2]["problem"]
    assert records[2]["q_value"] is None
    assert "Not fitted" in report

    table = pd.read_csv("out.csv")
    assert table["name"].tolist() == ["g1", "'=g2", "007", "none"]
    assert table["amplitude"][3] == pytest.approx(records[3]["terms"][0]["amplitude"])
    np.testing.assert_allclose(xr.load_dataset("out.nc")["q_value"], table["q_value"])
    predictions = xr.load_dataset("curves.nc").to_dataframe()
    assert predictions.groupby("name")["fit"].max()["g1"] == pytest.approx(13, abs=0.2)
    assert Path("all.svg").read_text().count("q = ") == 3


def test_autocorrelated_noise_is_not_reported_as_a_rhythm(cli, rng):
    noise = signal.lfilter([0.312], [1, -0.95], rng.normal(size=1200))[192:]
    pd.DataFrame({"hour": np.arange(1008) / 6, "level": noise}).to_csv("data.csv", index=False)
    command = "fit data.csv --period 24"
    default_fit = cli.run_json(command)
    independent_fit = cli.run_json(command, "--independent-errors")
    # The spectral density of this noise at a period of 24 hours gives a standard error of 0.21.
    assert default_fit["terms"][0]["cos_se"] == pytest.approx(0.21, rel=0.25)
    assert default_fit["p_value"] > 0.01
    assert independent_fit["terms"][0]["cos_se"] < 0.05
    assert independent_fit["p_value"] < 1e-4
    assert default_fit["terms"][0]["cos"] == independent_fit["terms"][0]["cos"]
    assert "allow for serial correlation" in cli.run_text(command)


def test_trend_and_offsets_are_reported_in_the_input_units(cli):
    months = pd.date_range("2015-01-01", periods=60, freq="MS")
    years = (months - months[0]).days / 365.25
    site = np.resize(["1.10", "1.1", "B"], 60)
    level = 40 * years + 30 * np.cos(2 * np.pi * (years - 0.7)) + 100 * (site == "1.1")
    frame = pd.DataFrame({"month": months.strftime("%Y-%m"), "level": level, "site": site})
    frame.to_csv("data.csv", index=False)
    command = "fit data.csv --period 1y --trend --offset site"
    result = cli.run_json(command, "--predictions curve.csv --plot fit.svg")

    assert [result["trend"], result["terms"][0]["amplitude"]] == pytest.approx([40, 30])
    offsets = {record["name"]: record["offset"] for record in result["offsets"]}
    assert offsets == pytest.approx({"1.1": 100, "B": 0}, abs=1e-9)
    assert "per y" in cli.run_text(command)
    assert pd.read_csv("curve.csv")["fit"].iloc[-1] == pytest.approx(level[-1])
    figure_text = Path("fit.svg").read_text()
    assert all(label in figure_text for label in ("2018", "Date", "Residual"))


def test_period_search_suggests_a_valid_design_command(cli, rng):
    days = 61300 + np.sort(rng.choice(90, 30, replace=False)) + rng.uniform(0, 0.2, 30)
    radial_velocity = 5 * np.cos(2 * np.pi * days / 4.23) + rng.normal(size=30)
    pd.DataFrame({"mjd": days, "rv": radial_velocity}).to_csv("rv.csv", index=False)
    command = "fit rv.csv --x-unit mjd --period 30h..200h"
    result = cli.run_json(command)
    report = cli.run_text(command, "--plot fit.png")
    assert abs(result["period"] - 4.23 * 24) < 3 * result["period_se"] < 1
    daily_alias_period = 24 / (1 - 1 / 4.23)
    assert result["rivals"][0]["period"] == pytest.approx(daily_alias_period, rel=0.01)

    suggested_command = re.search(r"design --period \S+", report)[0]
    plan = cli.run_json(
        suggested_command, "--existing rv.csv --x mjd --x-unit mjd --span 9d --size 2 --effort 0.1"
    )
    assert min(plan["times"]) >= days.max()


@pytest.mark.parametrize(
    ("header", "expected_hours"),
    [
        ("12 AM r1,4 AM r1,12 PM r1,8 PM r1", [0, 4, 12, 20]),
        ("t_-8h,t_-4h,t_0h,t_4h", [-8, -4, 0, 4]),
        ("ZT0:30,ZT6:30,ZT12:30,ZT18:30", [0.5, 6.5, 12.5, 18.5]),
        ("WT-0h,WT-90min,WT-12h,WT-1d", [0, 1.5, 12, 24]),
    ],
)
def test_wide_headings_are_parsed_as_hours(cli, header, expected_hours):
    y = 4 * np.cos(np.pi * (np.array(expected_hours) - 9) / 12)
    Path("wide.csv").write_text(f"gene,{header}\n#a," + ",".join(map(str, y)))
    (record,) = cli.run_json("fit wide.csv --wide --period 24h")["series"]
    term = record["terms"][0]
    assert [term["amplitude"], term["peak"]] == pytest.approx([4, 9])


def test_empty_column_does_not_prevent_other_fits(cli):
    Path("data.csv").write_text("t,a,b\n0,1,\n6,3,\n12,5,\n18,2,\n")
    result = cli.run_json("fit data.csv --x t --y a --y b --period 24")
    complete_record, empty_record = result["series"]
    assert complete_record["n"] == empty_record["left_out"] == 4
    assert "no values" in empty_record["problem"]


@pytest.mark.parametrize("hours", [[0, 0, 1, 1, 8, 8, 16, 16], [0, 1, 8, 16]])
def test_wide_heading_1_is_not_used_as_the_name_column(cli, hours):
    y = 4 * np.cos(np.pi * (np.array(hours) - 9) / 12)
    pd.DataFrame([y], index=["007"], columns=hours).to_csv("wide.csv", index_label="gene")
    (record,) = cli.run_json("fit wide.csv --wide --period 24")["series"]
    term = record["terms"][0]
    assert (record["name"], record["n"]) == ("007", len(hours))
    assert [term["amplitude"], term["peak"]] == pytest.approx([4, 9])


def test_wide_file_with_one_column_is_refused(cli):
    pd.DataFrame({"gene": [1, 2, 3]}).to_csv("wide.csv", index=False)
    assert "has only one column" in cli.run_failing("fit wide.csv --wide --period 24")
