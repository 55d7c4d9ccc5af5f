"""Sweeps, pools and leaderboards in complete runs, and the resulting files."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import yaml
from support.cases import ROOT
from support.projects import TINY_STUDY, read_csv_rows, run_in_process

import trigdesign as td
from trigdesign.study.results.scenario_results import load_scenario_results

SWEPT_SCHEMES = {"greedy": {"method": "two_stage", "vary": {"candidates": [1, 4]}}, "passive": None}


def test_swept_keys_become_coordinates_and_columns(working_directory):
    vary = {"noise": {"variance": [1, 4]}, "size": [8, {"per_dimension": 2}]}
    results_directory = run_in_process(orders=[1, 2], size=None, vary=vary, schemes=SWEPT_SCHEMES)
    curves = xr.load_dataset(results_directory / "curves.nc")
    assert curves["variance"].dims == ("scheme", "order", "noise.variance", "size", "seed", "m")
    np.testing.assert_array_equal(curves["candidates"], [1, 4, np.nan])
    assert curves["samples"].values.tolist() == [[8, 6], [8, 10]]
    assert curves["dimension"].dims == ("order",)
    space = td.Trigonometric(2)
    coordinates = {"order": 2, "noise.variance": 4, "size": "{per_dimension: 2}"}
    x = td.sample("two_stage", space, 10, 1, candidates=4)
    selection = curves.sel(coordinates).sel(scheme="greedy, candidates = 4")
    np.testing.assert_allclose(selection["variance"].sel(seed=1), td.learning_curve(space, x, 4.0))
    assert selection["bound"].sel(m=10) == 2
    for name in ("summary", "comparison"):
        row = pd.read_csv(results_directory / f"{name}.csv").query("candidates == 4").iloc[-1]
        assert row[list(coordinates)].to_dict() == coordinates and row["m"] == 10
    table = (
        td.load_results(results_directory / "curves.nc")
        .query("scheme == 'greedy, candidates = 4'")
        .iloc[-1]
    )
    assert (
        table["median"] == selection["variance"].sel(m=10).median() and table["noise.variance"] == 4
    )


def test_curves_file_of_format_2_loads():
    table = td.load_results(ROOT / "tests/stored/curves-format-2.nc")
    rows = table.query("scheme == 'even' and m == 10 and quantity == 'variance'")
    assert dict(zip(rows["noise"], rows["median"], strict=True)) == pytest.approx({1: 0.5, 4: 2})


def test_other_result_files_are_reported_as_the_wrong_file_type(working_directory):
    results_directory = run_in_process()
    assert len(td.load_results(results_directory)) == 2 * 12
    for path in (results_directory / "summary.csv", next(results_directory.glob("trials/*/*.nc"))):
        with pytest.raises(td.InputError, match=r"is not a study's curves\.nc"):
            td.load_results(path)


def test_adding_a_sweep_value_runs_only_its_trials(finished_project):
    greedy = {"method": "two_stage", "vary": {"candidates": [3, 5]}}
    finished_project.write_config(
        schemes=TINY_STUDY["schemes"] | {"greedy": greedy}, vary={"noise": [1]}
    )
    assert finished_project.run_workflow("-n").count("rule trial:") == 1
    finished_project.write_config(vary={"noise": [2, 1]})
    assert finished_project.run_workflow("-n").count("rule trial:") == 2


def test_pool_sweep_and_target_studies_produce_all_figures_and_the_leaderboard(project):
    shutil.copy(ROOT / "workflow/studies/pool.csv", project.directory)
    pool = {"file": "pool.csv", "x": ["age", "dose"], "y": "response"}
    square = {"target": "square", "noise": 1e-4, "orders": [5], "size": 66}
    studies = {
        "tiny": TINY_STUDY
        | {
            "space": "polynomials",
            "pool": pool,
            "schemes": SWEPT_SCHEMES,
            "metrics": ["max_error"],
        },
        "square": square | {"schemes": {"replicated": None, "van_der_corput": None}},
    }
    project.write_file(
        "config.yaml", yaml.safe_dump({"studies": studies, "leaderboards": {"b": list(studies)}})
    )
    assert "Warning" not in project.run_workflow()
    rows = read_csv_rows(project.directory / "results/b/leaderboard.csv")
    square_rows = [row for row in rows if row["study"] == "square"]
    # The papers' design minimizes J, but has the larger error for this target.
    assert [row["scheme"] for row in square_rows] == ["van_der_corput", "replicated"]
    assert all(row["max_error"] for row in rows if row["study"] == "tiny")
    for name in ("variance", "points", "error", "metrics", "sweep"):
        pdf_bytes = (project.results / f"figures/column/{name}.pdf").read_bytes()
        width_in_points = float(re.search(rb"MediaBox \[ 0 0 (\S+)", pdf_bytes)[1])
        assert width_in_points == pytest.approx(85 / 25.4 * 72, 0.01)
    project.edit_file("pool.csv", "\n", "\n50,50,50,50\n")
    assert project.run_workflow("-n", "all_trials").count("rule trial:") == 3


def test_bundled_pool_matches_the_output_of_its_script(tmp_path):
    shutil.copy(ROOT / "workflow/studies/problems.py", tmp_path)
    subprocess.run([sys.executable, tmp_path / "problems.py"], check=True)
    assert (tmp_path / "pool.csv").read_text() == (ROOT / "workflow/studies/pool.csv").read_text()


def test_plot_metadata_has_the_sphere_axis_names_and_the_noise_variances(working_directory):
    (results,) = load_scenario_results(
        run_in_process(space="sphere", noise={"shape": "step"}, schemes={"passive": None})
        / "curves.nc"
    )
    assert results.plot_metadata["names"] == ["Longitude (radians)", "Latitude (radians)"]
    assert results.plot_metadata["variances"] == [[1] * 32 + [10] * 32] * 32
