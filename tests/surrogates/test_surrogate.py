"""`fit_surrogate`, against exact moments, Monte Carlo and least squares."""

from unittest.mock import Mock

import numpy as np
import pytest
from scipy import stats
from support.cases import SPACES

import trigdesign as td
from trigdesign.surrogates.projection import project_function


def compute_rms(values):
    return np.sqrt(np.mean(values**2))


def evaluate_ishigami(x):
    return np.sin(x[:, 0]) * (1 + 0.1 * x[:, 2] ** 4) + 7 * np.sin(x[:, 1]) ** 2


def evaluate_smooth_function(x):
    return np.log(3 + x[:, 0] + x[:, 1] * x[:, 2]) * np.cos(x[:, 1])


@pytest.mark.parametrize("order", [3, 7])
def test_ishigami_has_its_exact_moments_and_sobol_indices(order):
    space = td.Polynomials(order, 3, box=(-np.pi, np.pi))
    x = td.sample("robust", space, 150)
    surrogate = td.fit_surrogate(space, x, evaluate_ishigami(x))
    first, second, interaction = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0.08 * np.pi**8 / 225
    variance = first + second + interaction
    assert surrogate.output_mean == pytest.approx(3.5, abs=1e-3)
    assert surrogate.output_variance == pytest.approx(variance, rel=1e-3)
    assert surrogate.sobol_first_order == pytest.approx(
        np.r_[first, second, 0] / variance, abs=1e-3
    )
    expected_total = np.r_[first + interaction, second, interaction] / variance
    assert surrogate.sobol_total == pytest.approx(expected_total, abs=1e-3)


def test_moments_and_projection_are_under_the_distribution():
    space = td.Polynomials(2, 2, distribution=stats.norm())
    x = td.sample("robust", space, 50)
    surrogate = td.fit_surrogate(space, x, np.exp(x @ [0.4, 0.2]))
    mean = np.exp(0.1)
    assert surrogate.output_mean == pytest.approx(mean, rel=1e-3)
    assert surrogate.output_variance == pytest.approx(mean**2 * np.expm1(0.2), rel=5e-3)
    expected_indices = np.expm1([0.16, 0.04]) / np.expm1(0.2)
    assert surrogate.sobol_first_order == pytest.approx(expected_indices, abs=3e-3)
    expected = mean * np.array([1, 0.4, 0.2, 0.16 / np.sqrt(2), 0.08, 0.04 / np.sqrt(2)])
    assert surrogate.coefficients == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("distribution", [None, stats.vonmises(1.5)])
def test_periodic_function_has_its_monte_carlo_moments(distribution):
    def evaluate_function(x):
        return np.exp(np.sin(x[:, 0])) * (2 + np.cos(x[:, 1]))

    space = td.Trigonometric((2, 1), distribution=distribution)
    x, test_x = td.sample("robust", space, 60), td.sample("sobol", space, 2**15)
    surrogate, test_y = td.fit_surrogate(space, x, evaluate_function(x)), evaluate_function(test_x)
    assert compute_rms(surrogate.predict(test_x + 2 * np.pi) - test_y) < 0.01
    assert surrogate.output_mean == pytest.approx(test_y.mean(), rel=2e-3)
    assert surrogate.output_variance == pytest.approx(test_y.var(), rel=5e-3)
    assert surrogate.coefficients == pytest.approx(
        td.fit(space, test_x, test_y).coefficients, abs=5e-3
    )


@pytest.mark.parametrize("name", SPACES)
def test_function_of_the_space_is_recovered(name, rng):
    space = SPACES[name]
    coefficients = rng.normal(size=space.dimension)
    x = td.sample("robust", space, 2 * space.dimension + 10)
    surrogate = td.fit_surrogate(space, x, space.basis(x) @ coefficients)
    assert surrogate.coefficients == pytest.approx(coefficients, abs=1e-4)


@pytest.mark.parametrize("function", [evaluate_smooth_function, lambda x: np.tanh(x @ [1, -2, 1])])
def test_prediction_beats_the_space_and_its_uncertainty_is_calibrated(function, rng):
    space = td.Polynomials(3, 3)
    x, test_x = td.sample("robust", space, 70), rng.uniform(-1, 1, (3000, 3))
    surrogate, test_y = td.fit_surrogate(space, x, function(x)), function(test_x)
    error = compute_rms(surrogate.predict(test_x) - test_y)
    space_error = np.sqrt(td.fit(space, test_x, test_y).rss / len(test_x))
    assert error < 0.3 * space_error
    # Leaving out a sample on the boundary extrapolates, so that error can be many times larger.
    assert 0.3 * error < np.sqrt(surrogate.loo_error) < space_error
    lower, upper = surrogate.interval(test_x, level=0.8)
    assert 0.6 < np.mean((lower < test_y) & (test_y < upper)) < 0.97


@pytest.mark.parametrize("noise", [None, 0.01, "unequal"])
def test_intervals_cover_the_function_under_noise(noise, rng):
    space, test_x = td.Polynomials(2, 3), rng.uniform(-1, 1, (300, 3))
    x, test_y = td.sample("robust", space, 80), evaluate_smooth_function(test_x)
    variances = np.where(x[:, 0] > 0, 0.02, 1e-4) if noise == "unequal" else 0.01
    coverages = []
    for _ in range(8):
        y = evaluate_smooth_function(x) + rng.normal(0, np.sqrt(variances), 80)
        surrogate = td.fit_surrogate(space, x, y, variances if noise else None)
        lower, upper = surrogate.interval(test_x)
        coverages.append(np.mean((lower < test_y) & (test_y < upper)))
        assert compute_rms(surrogate.predict(test_x) - test_y) < 0.08
    assert 0.85 < np.mean(coverages) < 0.995


def test_exact_values_are_interpolated(rng):
    x, y = np.linspace(-1, 1, 20), rng.normal(size=20)
    surrogate = td.fit_surrogate(td.Legendre(2), x, y, noise=0)
    assert surrogate.predict(x) == pytest.approx(y, abs=1e-5)
    assert surrogate.std(x).max() < 1e-3


@pytest.mark.parametrize(("factor", "offset"), [(1e-170, 0), (1e150, 0), (1, 1e6)])
def test_fit_does_not_depend_on_the_unit_of_y(factor, offset):
    space, x = td.Legendre(3), np.linspace(-1, 1, 15)
    prediction = td.fit_surrogate(space, x, offset + factor * np.exp(x)).predict([0.05])
    assert (prediction - offset) / factor == pytest.approx(np.exp(0.05), rel=1e-4)


@pytest.mark.parametrize("size", [1, 2, 9])
@pytest.mark.parametrize("noise", [None, 0, 1])
def test_constant_values_give_a_constant(size, noise):
    space = td.Polynomials(2, 2)
    surrogate = td.fit_surrogate(space, td.sample("robust", space, size), np.full(size, 3.0), noise)
    assert surrogate.predict([0.1, 0.2]) == pytest.approx(3)
    assert surrogate.sobol_total.tolist() == [0, 0]
    assert np.isinf(surrogate.std([0.1, 0.2])) == (size == 1)
    if noise and size > 1:
        assert surrogate.std([0.1, 0.2]) > 0.1


def test_fit_on_a_pool_projects_on_its_rows(rng):
    pool = np.c_[rng.gamma(2, size=(300, 2)), np.ones(300)]
    space = td.Polynomials(1, 3, box=(0, 20))
    x = td.sample("robust", space, 40, among=pool)
    surrogate = td.fit_surrogate(space, x, np.sqrt(x[:, 0]) + x[:, 1], among=pool)
    labels = np.sqrt(pool[:, 0]) + pool[:, 1]
    best = td.fit(space, pool, labels).predict(pool)
    assert compute_rms(space.basis(pool) @ surrogate.coefficients - best) < 0.02
    assert surrogate.output_mean == pytest.approx(labels.mean(), rel=0.01)
    assert surrogate.output_variance == pytest.approx(labels.var(), rel=0.02)
    with pytest.raises(td.InputError, match="independent inputs"):
        _ = surrogate.sobol_total


@pytest.mark.parametrize(
    ("x", "y", "noise", "message"),
    [
        (np.zeros(5001), np.zeros(5001), None, "at most 5,000 samples"),
        ([0, 1], [1], None, "one value for each"),
        ([], [], None, "at least one point"),
        ([0, 1], [1, np.nan], None, "NaN"),
        ([0, 1], [1, 1j], None, "real"),
        ([0, 2], [1, 1], None, "outside the domain"),
        ([0, 1], [1, 1], -1, "noise"),
        ([0, 1, 0], [1, 2, 3], 0, "differs between the indices 0 and 2"),
    ],
)
def test_invalid_input_is_refused(x, y, noise, message):
    with pytest.raises(td.InputError, match=message):
        td.fit_surrogate(td.Legendre(1), x, y, noise)


@pytest.mark.parametrize("noise", [None, 0])
@pytest.mark.parametrize(
    ("x", "function"),
    [
        (np.linspace(-1, 1, 6), lambda x: np.sin(4 * x)),
        (np.linspace(-1, 1, 8), lambda x: 1 / (1 + 25 * x**2)),
        (np.linspace(-0.9, 0.95, 6).repeat(2), lambda x: np.sin(4 * x + 1)),
        (np.linspace(-0.9, 0.95, 6).repeat(2) + [0, 1e-9] * 6, lambda x: np.sin(4 * x + 1)),
    ],
    ids=["odd", "even", "duplicates", "near duplicates"],
)
def test_sample_that_another_predicts_exactly_causes_no_overconfidence(x, function, noise):
    surrogate, test_x = (
        td.fit_surrogate(td.Legendre(3), x, function(x), noise),
        np.linspace(-1, 1, 200),
    )
    assert compute_rms(surrogate.predict(test_x) - function(test_x)) < 5 * compute_rms(
        surrogate.std(test_x)
    )


def test_duplicate_samples_do_not_hide_the_leave_one_out_error():
    x = np.linspace(-0.9, 0.95, 6)
    single, double = (
        td.fit_surrogate(td.Legendre(3), each, np.sin(4 * each)) for each in (x, x.repeat(2))
    )
    assert double.loo_error == pytest.approx(single.loo_error, rel=0.01)


@pytest.mark.parametrize("name", ["polynomials", "trigonometric", "custom"])
def test_coefficients_and_sobol_indices_need_one_projection(name, monkeypatch, rng):
    space = {
        "polynomials": lambda: td.Polynomials(2, 2, distribution=stats.norm()),
        "trigonometric": lambda: td.Trigonometric((1, 1)),
        "custom": lambda: td.Custom(lambda x: x, [(0, 1)] * 2),
    }[name]()
    x = rng.random((8, 2))
    surrogate = td.fit_surrogate(space, x, 100 + np.exp(x[:, 0]) * x[:, 1])
    expected = project_function(space.domain, space, surrogate.predict)
    projection_spy = Mock(wraps=project_function)
    monkeypatch.setattr("trigdesign.surrogates.surrogate.project_function", projection_spy)
    assert surrogate.sobol_total.shape == (2,)
    np.testing.assert_allclose(surrogate.coefficients, expected, atol=1e-11, rtol=0)
    assert projection_spy.call_count == 1
