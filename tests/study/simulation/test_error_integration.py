"""Tests of a study's integrated errors against independent quadrature, in 1 to 20 dimensions."""

import numpy as np
import pytest
import xarray as xr
from scipy import integrate, optimize
from scipy.stats import qmc
from support.projects import build_trial_runner, read_csv_rows, run_in_process

import trigdesign as td
from trigdesign.study.results.scenario_results import load_scenario_results

USER_MODULE_SOURCE = """
import numpy as np

def evaluate_peak(x):
    x = x.reshape(len(x), -1)
    return np.exp(-np.sum((7.03 / x.shape[1] * (x - 0.4)) ** 2, 1))

def evaluate_kink(x):
    x = x.reshape(len(x), -1)
    return np.exp(-np.abs(x - 0.3) @ np.linspace(2, 0.1, x.shape[1]) / x.shape[1] ** 0.5)

def evaluate_spike(x):
    return np.exp(-30 * np.sum((x - 0.4) ** 2, 1))

def evaluate_interaction(x):
    return np.sum(x**2, 1) + x[:, 0] * x[:, 1]

def fit_function(space, x, y):
    coefficients = np.linalg.lstsq(space.basis(x), y)[0]
    return lambda points: space.basis(points) @ coefficients

def fit_nearest(space, x, y):
    return lambda points: y[(points @ x.T - np.sum(x**2, 1) / 2).argmax(1)]
"""
USER_FUNCTIONS = {}
exec(USER_MODULE_SOURCE, USER_FUNCTIONS)


@pytest.fixture(autouse=True)
def _write_user_module(working_directory):
    (working_directory / "user_functions.py").write_text(USER_MODULE_SOURCE)


def build_study(inputs, order, target, **overrides):
    return {
        "space": {"name": "polynomials", "inputs": inputs, "box": [0, 1]},
        "orders": [order],
        "size": 200,
        "noise": 0,
        "target": f"user_functions:{target}",
        "schemes": {"passive": None},
    } | overrides


def build_monomials(x, order):
    products = [x[:, [j]] * x[:, j:] for j in range(x.shape[1])] if order == 2 else []
    return np.hstack([np.ones((len(x), 1)), x, *products])


def draw_test_points(inputs):
    return qmc.Halton(inputs, rng=1).random(2**18)


@pytest.mark.parametrize("target", ["evaluate_peak", "evaluate_kink"])
@pytest.mark.parametrize(("inputs", "order"), [(1, 2), (3, 2), (6, 1), (10, 2), (12, 1), (20, 1)])
def test_error_and_bound_agree_with_independent_quasi_monte_carlo(inputs, order, target):
    trial = build_trial_runner(**build_study(inputs, order, target))
    result = trial.run_seed(0)
    function = USER_FUNCTIONS[target]
    coefficients = np.linalg.lstsq(build_monomials(result["x"], order), function(result["x"]))[0]
    points = draw_test_points(inputs)
    monomials, values = build_monomials(points, order), function(points)
    expected_error = np.mean((monomials @ coefficients - values) ** 2)
    assert [result["error"][-1], result["bias"][-1]] == pytest.approx([expected_error] * 2, 0.01)
    expected_approximation_error = np.linalg.lstsq(monomials, values)[1][0] / len(points)
    assert trial.build_dataset({0: result}).least_error == pytest.approx(
        expected_approximation_error, 0.01
    )
    assert 0 < result["integration_error"] <= 0.01


def test_the_error_estimate_covers_the_true_error():
    # Each x² leaves 1/180 outside the linear functions, and the product leaves 1/144.
    trial = build_trial_runner(**build_study(15, 1, "evaluate_interaction"))
    dataset = trial.build_dataset({0: trial.run_seed(0)})
    relative_error = abs(dataset.least_error / (15 / 180 + 1 / 144) - 1)
    assert relative_error <= dataset["integration_error"].item() <= 0.01


def test_a_tiny_residual_of_a_large_target_is_resolved(working_directory):
    (working_directory / "smooth.py").write_text(
        "import numpy as np\ndef f(x):\n    return np.exp(x)"
    )
    study = {"space": "legendre", "orders": [8], "size": 40, "noise": 0, "target": "smooth:f"}
    result = build_trial_runner(**study, schemes={"passive": None}).run_seed(0)
    fitted = np.polynomial.Polynomial.fit(result["x"][:, 0], np.exp(result["x"][:, 0]), 8)
    expected = integrate.fixed_quad(lambda x: (fitted(x) - np.exp(x)) ** 2 / 2, -1, 1, n=40)[0]
    assert expected < 1e-13
    assert result["error"][-1] == pytest.approx(expected, rel=1e-4, abs=0)


def test_approximation_error_decreases_with_order_and_bounds_every_fit():
    directory = run_in_process(**build_study(6, 1, "evaluate_peak", orders=[0, 1, 2, 3], seeds=2))
    final_rows = [row for row in read_csv_rows(directory / "summary.csv") if row["m"] == "200"]
    bounds = [float(row["bound"]) for row in final_rows]
    assert len(bounds) == 4 and bounds == sorted(bounds, reverse=True)
    assert all(float(row["q10"]) > float(row["bound"]) for row in final_rows)
    assert xr.load_dataset(directory / "curves.nc")["integration_error"].max() <= 0.01


def test_error_is_equal_for_coefficient_and_function_fits():
    schemes = {"a": "passive", "b": {"method": "passive", "learner": "user_functions:fit_function"}}
    directory = run_in_process(
        **build_study(6, 1, "evaluate_kink", size=30, seeds=8, schemes=schemes)
    )
    errors = xr.load_dataset(directory / "curves.nc")["error"].sel(m=30)
    np.testing.assert_allclose(errors.sel(scheme="a"), errors.sel(scheme="b"), rtol=1e-9)
    assert {row["verdict"] for row in read_csv_rows(directory / "comparison.csv")} == {
        "inconclusive"
    }


def test_error_of_a_fit_outside_the_space_matches_quasi_monte_carlo():
    schemes = {"a": {"method": "passive", "learner": "user_functions:fit_nearest"}}
    result = build_trial_runner(
        **build_study(7, 1, "evaluate_kink", size=20, schemes=schemes)
    ).run_seed(0)
    predict = USER_FUNCTIONS["fit_nearest"](None, result["x"], result["y"])
    points = draw_test_points(7)
    expected = np.mean((predict(points) - USER_FUNCTIONS["evaluate_kink"](points)) ** 2)
    assert result["error"][-1] == pytest.approx(expected, 0.01)


@pytest.mark.parametrize(
    ("inputs", "target"), [(2, "evaluate_kink"), (6, "evaluate_peak"), (12, "evaluate_kink")]
)
def test_max_error_agrees_with_a_global_optimizer(inputs, target):
    result = build_trial_runner(**build_study(inputs, 1, target, metrics=["max_error"])).run_seed(0)
    function = USER_FUNCTIONS[target]
    coefficients = np.linalg.lstsq(build_monomials(result["x"], 1), function(result["x"]))[0]

    def compute_cost(columns, sign):
        return sign * (build_monomials(columns.T, 1) @ coefficients - function(columns.T))

    options = {"vectorized": True, "updating": "deferred", "polish": False, "tol": 1e-5, "rng": 0}
    expected = -min(
        optimize.differential_evolution(compute_cost, [(0, 1)] * inputs, (sign,), **options).fun
        for sign in (-1, 1)
    )
    assert result["max_error"][-1] == pytest.approx(expected, 0.01)


def test_unresolved_target_raises_an_error_naming_integration_points():
    with pytest.raises(td.InputError, match=r"known only to .* raise the study's integration_poi"):
        build_trial_runner(**build_study(4, 1, "evaluate_spike", integration_points=2**14))
    assert (
        build_trial_runner(**build_study(4, 1, "evaluate_spike")).run_seed(0)["integration_error"]
        <= 0.01
    )


def test_biased_learner_has_no_bound_or_efficiency():
    learners = {"ols": "ols", "ridge": "ridge", "nearest": "user_functions:fit_nearest"}
    schemes = {label: {"method": "passive", "learner": name} for label, name in learners.items()}
    directory = run_in_process(
        **build_study(2, 0, "evaluate_peak", size=40, seeds=2, schemes=schemes)
    )
    rows = {row["scheme"]: row for row in read_csv_rows(directory / "summary.csv")}
    assert float(rows["nearest"]["mean"]) < float(rows["ols"]["bound"])
    assert [bool(row["bound"] or row["efficiency"]) for row in rows.values()] == [
        True,
        False,
        False,
    ]
    (scenario_results,) = load_scenario_results(directory / "curves.nc")
    assert np.isnan(scenario_results.compute_lower_bound("error")).all()
