"""Order selection by BIC and by the subspace information criterion."""

import numpy as np
import pytest
from support.cases import build_covariance, for_each_space, sample_spread_points
from support.oracles import compute_learning_operator

import trigdesign as td


@pytest.mark.parametrize("is_noise_estimated", [False, True])
def test_selection_criterion_is_unbiased(is_noise_estimated, rng):
    space = td.Trigonometric(4)
    x = sample_spread_points(space, 16)
    true_coefficients = rng.normal(size=9) / (1 + space.degrees) ** 2
    covariance = np.eye(16) * 0.3 if is_noise_estimated else build_covariance("correlated", 16, rng)
    rows = space.basis(x)
    operators = [
        compute_learning_operator(rows * (space.degrees <= order), covariance) for order in range(5)
    ]
    differences = []
    for noise in rng.multivariate_normal(np.zeros(16), covariance, 1500):
        y = rows @ true_coefficients + noise
        selection = td.select_order(space, x, y, None if is_noise_estimated else covariance)
        squared_errors = [np.sum((operator @ y - true_coefficients) ** 2) for operator in operators]
        differences.append(selection.criterion - squared_errors)
    assert (np.abs(np.mean(differences, 0)) < 3.5 * np.std(differences, 0) / 1500**0.5).all()


def test_selection_finds_the_order_of_a_noiseless_signal(rng):
    x = rng.uniform(-3.2, 3.2, 60)
    assert td.select_order(td.Trigonometric(7), x, np.sin(3 * x) + np.cos(x)).order == 3


@pytest.mark.parametrize("noise", [0.0, np.ones((9, 9))])
def test_selection_finds_the_order_with_a_singular_covariance(noise):
    x = np.arange(9.0)
    assert td.select_order(td.Trigonometric(3), x, np.sin(2 * x), noise).order == 2


@pytest.mark.parametrize("noise", [None, 0.01])
def test_only_bic_reliably_finds_the_order_from_few_irregular_times(noise, rng):
    space = td.Trigonometric(8, 24)
    success_counts = {"bic": 0, "subspace": 0}
    for x in rng.uniform(0, 24, (100, 30)):
        y = np.cos(np.pi * x / 12) + 0.3 * np.sin(np.pi * x / 6) + 0.1 * rng.normal(size=30)
        success_counts["bic"] += td.select_order(space, x, y, noise).order == 2
        subspace_selection = td.select_order(space, x, y, noise, rule="subspace")
        assert subspace_selection.order == subspace_selection.criterion.argmin()
        success_counts["subspace"] += subspace_selection.order == 2
    assert success_counts["bic"] >= 95 and success_counts["subspace"] < 60


@for_each_space
@pytest.mark.parametrize("kind", [None, "unequal", "correlated"])
def test_bic_is_that_of_a_separate_fit_at_each_order(space, kind, rng):
    m = 3 * space.dimension
    x = sample_spread_points(space, m)
    y = rng.normal(size=m)
    noise = None if kind is None else build_covariance(kind, m, rng)
    cholesky_factor = np.eye(m) if noise is None else np.linalg.cholesky(noise)
    whitened_rows = np.linalg.solve(cholesky_factor, space.basis(x))
    whitened_y = np.linalg.solve(cholesky_factor, y)
    selection = td.select_order(space, x, y, noise)
    for order, bic in zip(np.unique(space.degrees), selection.bic, strict=True):
        submodel_rows = whitened_rows[:, space.degrees <= order]
        parameter_count = submodel_rows.shape[1]
        rss = np.linalg.lstsq(submodel_rows, whitened_y)[1][0]
        deviance = m * np.log(rss) if noise is None else rss
        penalty = parameter_count * np.log(m) * m / (m - parameter_count - 1)
        assert bic == pytest.approx(deviance + penalty)


def test_only_identifiable_orders_are_compared(rng):
    x = np.arange(0.0, 240, 3)
    y = np.cos(np.pi * x / 6) + 0.1 * rng.normal(size=len(x))
    selection = td.select_order(td.Trigonometric(50, 24), x, y)
    assert selection.order == 2
    assert selection.orders.tolist() == [0, 1, 2, 3]
    with pytest.raises(td.InputError, match="cannot determine the term of period 6"):
        td.select_order(td.Trigonometric(2, 6), x, y)
    with pytest.raises(td.InputError, match="2 more samples than the 3 parameters"):
        td.select_order(td.Trigonometric(2, 24), x[:4], y[:4])


def test_harmonic_common_to_two_periods_enters_at_its_lowest_order(rng):
    x = rng.uniform(0, 24, 60)
    y = np.cos(np.pi * x / 6) + 0.1 * rng.normal(size=60)
    assert td.select_order(td.Periods([24, 12], 4), x, y).order == 1


def test_selection_is_accurate_with_a_large_offset_or_common_mode_noise():
    space = td.Trigonometric(3, 24)
    x = np.arange(30) * 0.8
    assert td.select_order(space, x, 1e11 + 3 * np.cos(np.pi * x / 12)).order == 1
    # The mean has variance 1, and dropping the cosine leaves a squared bias of 1/2.
    selection = td.select_order(space, x, 0.3 + np.cos(np.pi * x / 12), td.Correlated(1))
    assert selection.criterion == pytest.approx([1.5, 1, 1, 1], abs=1e-3)
