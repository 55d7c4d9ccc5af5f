"""Targets with options, and targets that are drawn for each seed."""

import gc
import json
import weakref
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from support.cases import ROOT
from support.projects import build_job_graph, run_in_process

import trigdesign as td
from trigdesign._utils.netcdf import read_dataset
from trigdesign.study.results.scenario_results import split_by_scenario
from trigdesign.study.simulation import targets

LINEAR_STUDY = {
    "space": "legendre",
    "orders": [1],
    "size": 6,
    "seeds": 5,
    "schemes": {"passive": None},
}
TARGET_SOURCE = """
def f(x, rng, delta):
    return x + delta * rng.normal() * x**2
"""
#: The squared distance from x² to the linear functions, as a mean over [−1, 1].
PARABOLA_DISTANCE = 4 / 45


def evaluate_parabola(x, delta=1):
    return x + delta * x**2


def evaluate_random_parabola(x, rng):
    return x + rng.normal() * x**2


def test_an_option_can_be_swept():
    study = LINEAR_STUDY | {"target": evaluate_parabola, "vary": {"target.delta": [0, 0.5, 2]}}
    distances = td.run_study(study).curves["least_error"].squeeze()
    expected = PARABOLA_DISTANCE * np.square([[0], [0.5], [2]]) * np.ones(5)
    np.testing.assert_allclose(distances.transpose("target.delta", "seed"), expected, rtol=1e-6)


def test_a_sweep_mixes_fixed_and_seeded_targets():
    values = ["random", evaluate_parabola, {"name": "genz", "family": "gaussian"}]
    curves = td.run_study(LINEAR_STUDY | {"vary": {"target": values}}).curves
    random, fixed, seeded = curves["least_error"].squeeze().values
    assert not random.any()
    np.testing.assert_allclose(fixed, PARABOLA_DISTANCE, rtol=1e-6)
    assert len(set(seeded)) == 5


def test_each_seed_has_one_function_for_all_schemes_and_calls():
    schemes = {method: {"learner": "ols"} for method in ("passive", "equispaced")}
    study = LINEAR_STUDY | {"target": evaluate_random_parabola, "noise": 0, "schemes": schemes}
    result = td.run_study(study)
    curves = result.curves.squeeze()
    curvatures = ((curves["y"] - curves["x"]) / curves["x"] ** 2).values
    expected = curvatures[0, :, 0]
    np.testing.assert_allclose(curvatures, np.broadcast_to(expected[:, None], (2, 5, 6)), 1e-6)
    assert len(set(expected.round(6))) == 5
    distances = PARABOLA_DISTANCE * expected**2
    np.testing.assert_allclose(curves["least_error"], [distances] * 2, rtol=1e-6)
    np.testing.assert_allclose(result.summary["bound"], distances.mean(), rtol=1e-6)


def test_the_generator_is_distinct_from_those_of_the_method_and_the_noise():
    draws = {}

    def evaluate_zero(x, rng):
        draws["target"] = rng.normal(size=6)
        return 0 * x

    def sample_grid(space, size, rng):
        draws["method"] = rng.normal(size=6)
        return np.linspace(-1, 1, size)

    schemes = {"grid": {"method": sample_grid, "nested": True, "learner": "ols"}}
    study = LINEAR_STUDY | {"seeds": 1, "schemes": schemes}
    noise = td.run_study(study | {"target": evaluate_zero}).curves["y"].values.ravel()
    assert len({*draws["target"], *draws["method"], *noise}) == 18
    fixed_target_curves = td.run_study(study | {"target": lambda x: 0 * x}).curves
    np.testing.assert_array_equal(fixed_target_curves["y"].values.ravel(), noise)


def test_the_bound_on_a_median_uses_the_median_distance():
    curves = td.run_study(LINEAR_STUDY | {"target": evaluate_random_parabola}).curves
    (result,) = split_by_scenario(curves)
    np.testing.assert_allclose(
        result.compute_lower_bound("expected_error")[-1],
        result.variance_bound[-1] + np.median(curves["least_error"]),
    )


@pytest.mark.parametrize(
    ("target", "expected"), [(evaluate_parabola, True), (evaluate_random_parabola, False)]
)
def test_one_seed_of_a_seeded_target_is_not_a_deterministic_result(target, expected):
    study = LINEAR_STUDY | {"target": target, "seeds": 1, "schemes": {"equispaced": None}}
    (result,) = split_by_scenario(td.run_study(study).curves)
    assert result.is_deterministic("bias", "equispaced")[-1] == expected


def test_results_do_not_depend_on_the_seeds_that_share_a_file(working_directory):
    Path("mine.py").write_text(TARGET_SOURCE)
    study = LINEAR_STUDY | {"target": {"name": "mine:f", "delta": 2}}
    run_in_process(**study, seeds_per_job=3)
    study["seeds"] = [4, 1]
    curves = xr.load_dataset(run_in_process(**study) / "curves.nc")
    expected = td.run_study(study).curves
    xr.testing.assert_equal(curves, expected)
    assert curves.attrs["scoring"] == expected.attrs["scoring"]


def test_only_the_latest_target_stays_in_memory(monkeypatch):
    integrators = weakref.WeakSet()
    live_counts = []

    class RecordedIntegrator(targets.TargetErrorIntegrator):
        def __init__(self, *arguments):
            live_counts.append(len(integrators))
            integrators.add(self)
            super().__init__(*arguments)

    monkeypatch.setattr(targets, "TargetErrorIntegrator", RecordedIntegrator)
    gc.disable()
    try:
        td.run_study(LINEAR_STUDY | {"target": evaluate_random_parabola})
    finally:
        gc.enable()
    assert live_counts == [0] * 5


@pytest.mark.parametrize("target", [np.square, np.vectorize(lambda x: x * x), lambda x, *_: x * x])
def test_callables_without_named_parameters_are_targets(target):
    curves = td.run_study(LINEAR_STUDY | {"target": target, "seeds": 1}).curves
    assert curves["least_error"].item() == pytest.approx(PARABOLA_DISTANCE)


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ({"name": "mine:f", "delte": 1}, "unknown option 'delte'; did you mean 'delta'?"),
        ({"name": "mine:f", "delta": 1, "rng": 3}, "unknown option 'rng'"),
        ("mine:f", "the option 'delta' is required"),
        ({"delta": 1}, "the key 'name' is required"),
        ({"name": "random", "delta": 1}, "unknown option 'delta'"),
        ({"name": "runge", "delta": 1}, "unknown option 'delta'"),
        ("borehole", "borehole has 8 inputs, but the space has 3"),
        ({"name": "ishigami", "a": True}, "a must be a finite number, not True"),
        ("genz", "the option 'family' is required"),
        ({"name": "genz", "family": "gauss"}, "unknown family 'gauss'; did you mean 'gaussian'?"),
        ({"name": "genz", "family": "gaussian", "difficulty": 0}, "difficulty must be positive"),
    ],
)
def test_invalid_targets_are_rejected_before_any_job(working_directory, target, message):
    Path("mine.py").write_text(TARGET_SOURCE)
    study = LINEAR_STUDY | {"space": {"name": "polynomials", "inputs": 3}, "target": target}
    with pytest.raises(td.InputError) as raised:
        build_job_graph(**study)
    assert f"studies.s.target: {message}" in str(raised.value)


def test_time_estimates_include_a_projection_for_each_seed():
    def count_jobs(target):
        graph = build_job_graph(**LINEAR_STUDY | {"seeds": 1000, "target": target})
        return len(graph.list_trial_files("s"))

    assert count_jobs("runge") == 1 < count_jobs({"name": "genz", "family": "gaussian"})


def test_format_3_is_used_only_for_fields_that_earlier_releases_reject():
    def get_field_names(curves):
        return json.loads(curves.attrs["settings"])["orders"][0].keys()

    study = LINEAR_STUDY | {"seeds": 1}
    curves = td.run_study(study | {"target": "runge"}).curves
    assert curves.attrs["format_version"] == 1
    stored_curves = read_dataset(ROOT / "tests/stored/curves-format-2.nc")
    assert get_field_names(curves) == get_field_names(stored_curves)
    for target in (evaluate_random_parabola, {"name": evaluate_parabola, "delta": 2}):
        assert td.run_study(study | {"target": target}).curves.attrs["format_version"] == 3


def test_a_file_of_format_3_opens():
    (result,) = split_by_scenario(read_dataset(ROOT / "tests/stored/curves-format-3.nc"))
    assert result.scenario.target_options == {"family": "gaussian"}
    assert result.scenario.has_seeded_target
    assert result.compute_lower_bound("error")[-1] > result.variance_bound[-1]


def test_editing_a_target_or_its_option_reruns_the_trials(project):
    project.write_file("mine.py", TARGET_SOURCE)
    study = LINEAR_STUDY | {"target": {"name": "mine:f", "delta": 1}}
    project.write_config(**study)
    project.run_workflow("all_curves")
    assert len(np.unique(project.load_curves()["least_error"])) == 5
    project.write_config(**study, vary={"target.delta": [1, 2]})
    assert project.run_workflow("--dry-run").count("rule trial:") == 1
    project.edit_file("mine.py", "x**2", "x**3")
    assert project.run_workflow("--dry-run").count("rule trial:") == 2
