"""End-to-end tests of `trigdesign fit` on a single series, including public reference data."""

import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from support.cases import ROOT

DATA_DIRECTORY = ROOT.parent / "shared" / "data"
requires_reference_data = pytest.mark.skipif(
    not DATA_DIRECTORY.is_dir(), reason=f"the public data sets are not in {DATA_DIRECTORY}"
)


def write_data_file(x, y, standard_deviations=None):
    """Write data.csv in the working directory, at full precision."""
    columns = {"x": x, "y": y}
    if standard_deviations is not None:
        columns["sd"] = standard_deviations
    table = np.column_stack(list(columns.values()))
    np.savetxt("data.csv", table, fmt="%.17g", delimiter=",", header=",".join(columns), comments="")


def extract_coefficients(result):
    """Return the mean, followed by the cosine and sine coefficients of each term."""
    return [result["mean"], *(term[key] for term in result["terms"] for key in ("cos", "sin"))]


@requires_reference_data
def test_enso_fit_matches_the_certified_values(cli):
    periods = "--period 12 --period 44.311088700 --period 26.887614440"
    result = cli.run_json("fit", DATA_DIRECTORY / "ENSO.dat", f"--x 2 --y 1 {periods}")
    expected = [10.510749193, 3.0762128085, 0.53280138227, -1.6231428586]
    expected += [0.52554493756, 0.21232288488, 1.4966870418]
    np.testing.assert_allclose(extract_coefficients(result), expected, atol=1e-8, rtol=0)
    assert result["n"] == 168
    assert result["rss"] == pytest.approx(788.53978668, abs=1e-7)


@requires_reference_data
def test_weighted_variable_star_fit_matches_the_reference_values(cli):
    options = f"--x t --y mag --error magerr --epoch 52650 --period {2.58014 / 24}"
    result = cli.run_json("fit", DATA_DIRECTORY / "LINEAR_11375941.csv", options)
    expected = [15.8704430068, 0.0259718387, 0.1771786712]
    np.testing.assert_allclose(extract_coefficients(result), expected, atol=1e-9, rtol=0)
    assert result["rss"] == pytest.approx(1119.63964, abs=1e-5)
    assert result["dof"] == 277


@requires_reference_data
def test_monthly_temperature_fit_matches_the_reference_and_rejects_the_nyquist_term(cli):
    path = DATA_DIRECTORY / "nottem.csv"
    options = "--x time --y value --period 1"
    result = cli.run_json("fit", path, options, "--order 2")
    expected = [49.0395833333, -11.4733253478, -1.3905398939, 1.2570833333, 0.8191156944]
    np.testing.assert_allclose(extract_coefficients(result), expected, atol=1e-9, rtol=0)
    assert "period 0.166667" in cli.run_failing("fit", path, options, "--order 6")


@pytest.mark.parametrize(
    ("x", "options", "expected_message"),
    [
        (np.arange(0, 240, 6), "--period 12", "period 12"),
        (np.arange(0, 240, 6), "--period 24 --period 6", "the mean, period 6"),
        ((2460000 + np.arange(90) / 6).round(4), "--period 1 --order 3", "period 0.333333"),
        ((np.arange(90) * 12.42 / 24 / 2).round(3), "--period 0.5175", "period 0.5175"),
        ((1920 + np.arange(120) / 12).round(2), "--period 1 --order 6", "period 0.166667"),
        (np.arange(4), "--period 24 --order 2", "4 samples are too few for 5"),
    ],
)
def test_aliased_terms_are_named_in_the_error(cli, x, options, expected_message, rng):
    write_data_file(x, rng.normal(size=len(x)))
    assert expected_message in cli.run_failing("fit data.csv", options)


def test_ill_conditioned_integer_hours_are_not_rejected_as_aliased(cli):
    x = np.arange(8.0, 19)
    write_data_file(x, np.cos(np.pi * x / 4))
    result = cli.run_json("fit data.csv --period 24 --order 3")
    assert result["terms"][2]["amplitude"] == pytest.approx(1)


def test_unix_timestamps_lose_no_phase_precision(cli, rng):
    x = rng.integers(1_700_000_000, 1_800_000_000, 50)
    write_data_file(x, 3 + 2 * np.cos(2 * np.pi * (x % 7 - 2) / 7))
    term = cli.run_json("fit data.csv --period 7")["terms"][0]
    assert (term["amplitude"], term["peak"]) == pytest.approx((2, 2), abs=1e-12)


@pytest.mark.parametrize("order", ["2", "auto"])
def test_constant_values_give_zero_amplitudes(cli, order, rng):
    write_data_file(rng.uniform(0, 24, 30), np.full(30, 0.1))
    result = cli.run_json(f"fit data.csv --period 24 --order {order}")
    assert result["mean"] == 0.1
    for term in result["terms"]:
        assert term["amplitude"] == term["amplitude_se"] == term["peak"] == 0


def test_standard_errors_are_scaled_by_reduced_chi_squared_unless_absolute(cli, rng):
    x = rng.uniform(0, 24, 40)
    standard_deviations = rng.uniform(1, 2, 40)
    write_data_file(x, 5 * standard_deviations * rng.normal(size=40), standard_deviations)
    command = "fit data.csv --x x --y y --error sd --period 24 --independent-errors"
    scaled = cli.run_json(command)
    absolute = cli.run_json(command, "--absolute-errors")

    rows = np.column_stack([np.ones(40), np.cos(np.pi * x / 12), np.sin(np.pi * x / 12)])
    whitened_rows = rows / standard_deviations[:, None]
    covariance = np.linalg.inv(whitened_rows.T @ whitened_rows)
    assert absolute["mean_se"] == pytest.approx(covariance[0, 0] ** 0.5)
    assert scaled["mean_se"] == pytest.approx(absolute["mean_se"] * scaled["chi2_per_dof"] ** 0.5)
    assert "χ²/dof" in cli.run_text(command)


def test_auto_order_fit_writes_terms_predictions_and_plot(cli, tmp_path, rng):
    x = rng.uniform(0, 240, 200)
    write_data_file(x, np.sin(np.pi * x / 4) + 1e-3 * rng.normal(size=200))
    result = cli.run_json(
        "fit data.csv --period 24 --order auto --max-order 3",
        "--output terms.csv --predictions predictions.nc --plot fit.png",
    )
    assert result["order"] == 3
    assert result["terms"][2]["peak"] == pytest.approx(2, abs=1e-3)
    term_rows = list(csv.DictReader((tmp_path / "terms.csv").read_text().splitlines()))
    assert float(term_rows[3]["amplitude"]) == result["terms"][2]["amplitude"]
    predictions = xr.load_dataset("predictions.nc")
    expected = np.sin(np.pi * predictions["time"] / 4)
    np.testing.assert_allclose(predictions["fit"], expected, atol=1e-3)
    assert (tmp_path / "fit.png").stat().st_size > 10_000


def test_auto_order_rarely_overfits_small_irregular_samples(cli, rng):
    selected_orders = []
    for x in rng.uniform(0, 24, (40, 30)):
        signal = np.cos(np.pi * x / 12) + 0.3 * np.sin(np.pi * x / 6)
        write_data_file(x, signal + 0.1 * rng.normal(size=30))
        selected_orders.append(cli.run_json("fit data.csv --period 24 --order auto")["order"])
    assert selected_orders.count(2) >= 36


def test_output_path_that_aliases_an_input_is_rejected(cli, tmp_path):
    write_data_file(np.arange(9), np.arange(9))
    original_text = (tmp_path / "data.csv").read_text()
    (tmp_path / "link.csv").hardlink_to("data.csv")
    for output_path in ("./data.csv", "link.csv"):
        message = cli.run_failing(f"fit data.csv --period 5 --predictions {output_path}")
        assert "overwrite an input" in message
    assert (tmp_path / "data.csv").read_text() == original_text


@pytest.mark.parametrize("command", ["design", "score", "fit", "study", "init"])
def test_help_has_an_example_and_does_not_import_numpy(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "trigdesign", command, "--help"]
    completed = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert f"example:\n  trigdesign {command}" in completed.stdout
    assert "numpy" not in completed.stderr


@pytest.mark.parametrize("times_text", ["time\n3\n15\n", "3\n15\n", "3,1\n15,2\n"])
def test_prediction_times_are_read_in_long_format_despite_wide(cli, times_text):
    hours = np.arange(0, 24, 4)
    levels = 10 + 2 * np.cos(np.pi * (hours - 15) / 12)
    rows = [["gene", *hours], ["per1", *levels], ["per2", *(levels + 1)]]
    np.savetxt("w.csv", rows, fmt="%s", delimiter=",")
    Path("at.csv").write_text(times_text)
    cli.run_json("fit w.csv --wide --period 24 --at at.csv --predictions p.csv")
    predictions = np.loadtxt("p.csv", delimiter=",", skiprows=1, usecols=(1, 2))
    np.testing.assert_allclose(predictions, [[3, 8], [15, 12], [3, 9], [15, 13]])


def test_report_omits_an_inflation_factor_of_one(cli):
    x = np.arange(48.0)
    for seed in range(20):
        write_data_file(x, np.cos(x * np.pi / 12) + np.random.default_rng(seed).normal(size=48))
        if abs(cli.run_json("fit data.csv --period 24")["inflation"] - 1) < 0.005:
            break
    assert "match the classical standard errors" in cli.run_text("fit data.csv --period 24")
