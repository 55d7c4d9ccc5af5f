"""The growth tables of a study, and the scaling laws that are fitted to them."""

from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr
from support.projects import read_csv_rows, run_in_process

import trigdesign as td
from trigdesign.study.config.figure_options import FigureOptions
from trigdesign.study.figures.dispatch import plot_study_figure
from trigdesign.study.figures.layout import save_figure
from trigdesign.study.results.scenario_results import load_scenario_results
from trigdesign.study.tables.growth import LOG10_EXCESS, GrowthCurve

DIMENSIONS = np.array([21, 61, 201, 601, 2001])


def build_stub_result(parameter_count, log10_variances):
    """Return a stub `ScenarioResult` with a bound of 1, and one log₁₀ J per seed at every m."""
    return SimpleNamespace(
        parameter_count=parameter_count,
        variance_bound=np.ones(parameter_count),
        compute_log10_variance=lambda label: np.tile(log10_variances[:, None], parameter_count),
        is_deterministic=lambda name, label: np.array(False),
    )


def fit_excess_law(log10_excess):
    """Return the law for log₁₀(J / bound), given a row per seed and a column per dimension."""
    results = [
        build_stub_result(parameter_count, column)
        for parameter_count, column in zip(DIMENSIONS, log10_excess.T, strict=True)
    ]
    return GrowthCurve(results, "scheme", LOG10_EXCESS).fit_scaling_law()


@pytest.mark.parametrize(
    ("formula", "true_exponent", "compute_excess"),
    [
        ("J/bound = c μ^b", 1.5, lambda noise: np.log10(2 * DIMENSIONS**1.5 * noise)),
        ("J/bound = exp(c μ^b)", 0.5, lambda noise: 2 * DIMENSIONS**0.5 * noise / np.log(10)),
    ],
)
def test_true_law_is_selected_and_its_intervals_cover(formula, true_exponent, compute_excess, rng):
    # The cumulative sum correlates the orders of one seed, as in a real study.
    log_noises = (rng.normal(size=(8, 5)).cumsum(1) for _ in range(400))
    fits = [fit_excess_law(compute_excess(np.exp(0.15 * log_noise))) for log_noise in log_noises]
    correct_fits = [fit for fit in fits if fit.law.formula == formula]
    assert len(correct_fits) > 380
    covers_exponent = [fit.exponent[1] <= true_exponent <= fit.exponent[2] for fit in correct_fits]
    covers_prefactor = [fit.prefactor[1] <= 2 <= fit.prefactor[2] for fit in correct_fits]
    assert 0.9 < np.mean(covers_exponent) < 0.99
    assert 0.9 < np.mean(covers_prefactor) < 0.99


def test_order_with_an_unresolved_trial_is_excluded_from_the_fit():
    excess = np.tile(np.log10(DIMENSIONS), (6, 1))
    excess[0, -1] = np.inf
    fit = fit_excess_law(excess)
    assert fit.endpoint_results[1].parameter_count == 601
    assert fit.exponent[0] == pytest.approx(1)
    excess[1, :2] = np.inf
    assert fit_excess_law(excess) is None


def test_study_with_three_orders_has_growth_tables_and_a_figure(working_directory):
    schemes = {"even": {"method": "replicated"}, "passive": {"method": "passive"}}
    study_directory = run_in_process(
        orders=[1, 4, 50], size={"per_dimension": 6}, seeds=7, schemes=schemes
    )
    space = td.Trigonometric(50)
    curves = [td.learning_curve(space, td.sample("passive", space, 606, seed)) for seed in range(7)]
    sizes_within_2x = [
        next(m for m in range(101, 607) if curve[m - 1] <= 202 / m) for curve in curves
    ]
    row = read_csv_rows(study_directory / "growth.csv")[-1]
    assert float(row["samples_within_2x"]) == np.median(sizes_within_2x)
    assert float(row["log10_excess"]) == pytest.approx(np.log10(np.median(curves, 0)[100]))

    replicated_laws = read_csv_rows(study_directory / "laws.csv")[:2]
    constants = [[float(law["c"]), float(law["b"])] for law in replicated_laws]
    np.testing.assert_allclose(constants, [[1, 0], [1, 1]], atol=1e-9)
    assert "overflow" not in xr.load_dataset(study_directory / "curves.nc")

    results = load_scenario_results(study_directory / "curves.nc")
    save_figure(
        study_directory / "figures/growth.png",
        plot_study_figure("growth", results, FigureOptions()),
    )
    assert (study_directory / "figures/column/growth.pdf").stat().st_size > 5000


def test_overflowing_variance_is_stored_as_its_logarithm(working_directory):
    schemes = {"passive": {"method": "passive"}}
    study_directory = run_in_process(orders=[60], size=121, within=[[0, 0.1]], schemes=schemes)
    curves = xr.load_dataset(study_directory / "curves.nc")
    assert (np.isinf(curves["variance"]) == (curves["overflow"] > 308)).all()
    (result,) = load_scenario_results(study_directory / "curves.nc")
    log10_variances = result.compute_log10_variance("passive")
    assert 0 < np.diff(log10_variances).min() < np.diff(log10_variances).max() < 20
    assert log10_variances.max() > 400
    assert not read_csv_rows(study_directory / "growth.csv")


def test_bound_is_skipped_at_a_high_order_with_unequal_noise(working_directory):
    schemes = {"passive": {"method": "passive"}}
    study_directory = run_in_process(
        orders=[1300], size=2601, seeds=1, noise={"shape": "step"}, schemes=schemes
    )
    curves = xr.load_dataset(study_directory / "curves.nc")
    assert curves["bound"].isnull().all()
    assert curves["variance"].notnull().all()


def test_order_that_attains_the_bound_is_excluded_from_the_fit():
    excess = np.tile(0.4 * DIMENSIONS**0.7, (6, 1))
    excess[:, 0] = 0
    fit = fit_excess_law(excess)
    assert fit.exponent[0] == pytest.approx(0.7)
    assert fit.max_relative_residual < 1e-9


def test_overflow_logarithm_is_stored_for_a_non_nested_scheme(working_directory):
    schemes = {"jittered": {"method": "jittered", "sizes": [81]}}
    study_directory = run_in_process(
        orders=[40], size=81, seeds=1, within=[[0, 0.01]], schemes=schemes
    )
    curves = xr.load_dataset(study_directory / "curves.nc")
    assert 400 < curves["overflow"].sel(m=81).item() < np.inf
