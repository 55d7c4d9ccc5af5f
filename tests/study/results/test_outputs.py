"""The contents of a study's output files, checked against the library and closed forms."""

import json
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
import yaml
from support.cases import ROOT
from support.projects import build_trial_runner, read_csv_rows, run_in_process

import trigdesign as td
from trigdesign._utils.netcdf import read_dataset
from trigdesign.study.provenance.manifests import DependencyManifest
from trigdesign.study.results.scenario_results import load_scenario_results
from trigdesign.study.results.statistics import compute_quantiles


def get_variable_dims(dataset):
    return {name: variable.dims for name, variable in dataset.variables.items()}


def test_curves_match_library_results_and_the_stored_format(finished_project):
    curves = finished_project.load_curves()
    reference_curves = read_dataset(ROOT / "tests/stored/curves-format-1.nc")
    assert get_variable_dims(curves) == get_variable_dims(reference_curves)
    assert curves.attrs["format_version"] == 1

    space = td.Trigonometric(2)
    x = td.sample("two_stage", space, 12, seed=2)
    trial = curves.sel(scheme="greedy", order=2, seed=2)
    np.testing.assert_array_equal(trial["x"][:, 0], x)
    np.testing.assert_array_equal(trial["variance"], td.learning_curve(space, x))
    np.testing.assert_allclose(curves["variance"].sel(scheme="even", m=10), 0.5)

    trial_dataset = xr.load_dataset(finished_project.find_trial_file("two_stage"))
    for dataset in (curves, trial_dataset):
        assert all("long_name" in variable.attrs for variable in dataset.variables.values())
        assert {"settings", "trigdesign_version", "format_version"} <= dataset.attrs.keys()
    assert json.loads(trial_dataset.attrs["library_versions"])["numpy"] == np.__version__

    summary_rows = read_csv_rows(finished_project.results / "summary.csv")
    greedy_row = next(row for row in summary_rows if row["scheme"] == "greedy")
    variances = curves["variance"].sel(scheme="greedy", m=int(greedy_row["m"]))
    assert float(greedy_row["median"]) == np.median(variances)


def test_a_config_file_and_directory_of_ones_own(project, tmp_path):
    mixed_order_study = {
        "orders": [1, [1, 1]],
        "size": {"per_dimension": 2},
        "target": "sawtooth",
        "noise": {"shape": "smooth"},
        "schemes": {"equispaced": None, "optimized": {"effort": 0.1}, "passive": None},
    }
    # On so short an arc, J overflows.
    overflow_study = {
        "orders": [12],
        "size": 30,
        "within": [[0, 1e-9]],
        "seeds": 3,
        "schemes": {"passive": None},
    }
    paper_study = {
        "orders": [100],
        "size": 201,
        "truncate": [1e-5],
        "schemes": {"replicated": None, "passive": None},
    }
    config = {
        "studies": {"mixed": mixed_order_study, "overflow": overflow_study, "paper": paper_study},
        "theory": True,
        "leaderboards": {"board": ["mixed"]},
    }
    (tmp_path / "custom.yaml").write_text(yaml.safe_dump(config))
    arguments = ["--configfile", tmp_path / "custom.yaml", "--directory", tmp_path / "out"]
    assert "Warning" not in project.run_workflow(*arguments)
    results_directory = tmp_path / "out/results"
    expected_names = {"mixed", "overflow", "paper", "theory", "board"}
    assert {path.name for path in results_directory.iterdir()} == expected_names

    curves = xr.load_dataset(results_directory / "mixed/curves.nc")
    assert curves["variance"].sel(order="1", m=slice(7, None)).isnull().all()
    trial = curves.sel(scheme="equispaced", order="1", seed=3, axis=0, m=slice(6))
    np.testing.assert_array_equal(trial["x"], td.sample("equispaced", td.Trigonometric(1), 6))
    leaderboard_rows = read_csv_rows(results_directory / "board/leaderboard.csv")
    errors = [float(row["error"]) for row in leaderboard_rows[:3]]
    expected_errors = (curves["bias"] + curves["variance"]).sel(order="1", m=6).median("seed")
    assert errors == pytest.approx(np.sort(expected_errors))

    overflow_curves = xr.load_dataset(results_directory / "overflow/curves.nc")
    assert overflow_curves["unresolved"].sel(m=25).all()
    row = read_csv_rows(results_directory / "overflow/summary.csv")[0]
    assert (row["median"], row["unresolved"], row["efficiency"]) == ("inf", "3", "")

    paper_curves = xr.load_dataset(results_directory / "paper/curves.nc")
    trial = paper_curves.sel(order=100, seed=0, cutoff=1e-5)
    design_matrix = td.Trigonometric(100).basis(trial["x"].sel(scheme="passive")[:, 0])
    eigenvalues = np.linalg.eigvalsh(design_matrix.T @ design_matrix)
    assert trial["truncated"].sel(scheme=["replicated", "passive"]).values == pytest.approx(
        [1, (1 / eigenvalues[eigenvalues >= 1e-5]).sum()]
    )
    claim_rows = read_csv_rows(results_directory / "paper/claims.csv")
    verdicts = {row["claim"]: row["verdict"] for row in claim_rows}
    assert verdicts["J at m = 201 for replicated"] == "reproduces"
    assert verdicts["J at m = 201 for passive"] == "does not reproduce"

    memory_exponents = [
        float(row["ours"].replace("−", "-"))
        for row in read_csv_rows(results_directory / "theory/claims.csv")
        if "memory" in row["claim"]
    ]
    assert memory_exponents[:3] == pytest.approx([2, 1, 0], abs=0.2)

    project.run_workflow(*arguments, "--report", tmp_path / "report.html")
    report_html = (tmp_path / "report.html").read_text()
    for expected_text in ("summary.csv", "mechanism.png", "The squared bias and the"):
        assert expected_text in report_html


def test_bias_of_a_square_wave_is_its_fourier_tail_plus_aliasing():
    runner = build_trial_runner(orders=[3], size=400, target="square", schemes={"equispaced": None})
    bias = runner.run_seed(0)["bias"]
    assert bias[-1] == pytest.approx(1 - 8 / np.pi**2 * (1 + 1 / 9), rel=1e-4)
    assert bias[6] > 1.1 * bias[-1]


@pytest.mark.parametrize("noise", [0.5, {"serial": 0.8, "shape": "step"}])
@pytest.mark.parametrize("target", ["random", "sawtooth"])
def test_mean_realized_error_is_bias_plus_variance(noise, target):
    runner = build_trial_runner(noise=noise, target=target)
    trials = [runner.run_seed(seed) for seed in range(500)]
    residuals = np.array([trial["error"] - trial["bias"] - trial["variance"] for trial in trials])
    assert (np.abs(residuals.mean(0)) < 3.7 * residuals.std(0) / 500**0.5).all()


def test_quantiles_rank_unresolved_trials_last():
    trials = np.array([[1.0, 1.0], [np.inf, np.inf], [2.0, np.inf]])
    np.testing.assert_array_equal(
        compute_quantiles(trials, [0.25, 0.5, 0.75]), [[1.5, np.inf], [2, np.inf], [np.inf, np.inf]]
    )


def test_trial_stage_imports_no_plotting_validation_or_workflow_library(finished_project):
    manifest = DependencyManifest.from_output(finished_project.find_trial_file("two_stage"))
    assert "schemes/two_stage.py" in manifest.module_hashes
    script = "import sys, trigdesign.study.jobs.trial_stage; print(*sys.modules)"
    imported_modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"matplotlib", "pydantic", "snakemake"} & set(imported_modules)


def test_scenario_results_load_from_format_1():
    (result,) = load_scenario_results(ROOT / "tests/stored/curves-format-1.nc")
    assert result.scenario.size == 12
    assert result.compute_median_variance(result.scheme_labels[0])[9] == pytest.approx(0.5)


@pytest.mark.parametrize("name", ["trial", "curves"])
def test_files_of_format_1_are_readable(name):
    dataset = read_dataset(ROOT / f"tests/stored/{name}-format-1.nc")
    x = dataset["x"].values.reshape(-1, 12)[-1]
    variances = dataset["variance"].values.reshape(-1, 12)[-1]
    np.testing.assert_allclose(variances, td.learning_curve(td.Trigonometric(2), x), rtol=1e-9)


def test_optimized_scheme_accepts_a_criterion(working_directory):
    schemes = {
        label: {"method": "optimized", "criterion": criterion, "sizes": [8]}
        for label, criterion in {"d": "D", "at": [2.0]}.items()
    }
    study_directory = run_in_process(space="legendre", orders=[3], size=8, seeds=1, schemes=schemes)
    x = xr.load_dataset(study_directory / "curves.nc")["design"].squeeze()
    np.testing.assert_allclose(np.unique(abs(x.sel(scheme="d")).round(4)), [0.4472, 1])
    assert td.score(td.Legendre(3), x.sel(scheme="at"), criterion=td.At([2])).efficiency > 0.95
    with pytest.raises(td.InputError, match="unknown criterion"):
        run_in_process(schemes={"optimized": {"criterion": "Q"}})


@pytest.mark.parametrize("order", [7, [1, 2]])
def test_equispaced_closed_form_matches_the_pseudo_inverse_at_each_size(order):
    space = td.Trigonometric(order)
    runner = build_trial_runner(orders=[order], size=33, noise=3, schemes={"equispaced": None})
    designs = (td.sample("equispaced", space, size) for size in range(1, 34))
    expected = [3 * np.sum(np.linalg.pinv(space.basis(x)) ** 2) for x in designs]
    np.testing.assert_allclose(runner.run_seed(0)["variance"], expected)


def test_high_order_equispaced_runs_with_equal_noise_and_is_rejected_otherwise():
    study = {"orders": [10_000], "size": 60_003, "schemes": {"equispaced": None}}
    assert build_trial_runner(**study).run_seed(0)["variance"][-1] == pytest.approx(1 / 3)
    with pytest.raises(td.InputError, match="would take many hours"):
        build_trial_runner(**study, noise={"shape": "step"})
