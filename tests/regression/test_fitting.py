"""Batch and incremental least squares fits agree with direct dense formulas."""

import pickle

import numpy as np
import pytest
from support.cases import build_covariance, for_each_noise, for_each_space, sample_spread_points
from support.oracles import compute_learning_operator

import trigdesign as td


@for_each_space
@for_each_noise
@pytest.mark.parametrize("samples_per_parameter", [0.6, 2.5])
def test_fit_follows_the_papers_formula(space, kind, samples_per_parameter, rng):
    sample_count = max(4, int(samples_per_parameter * space.dimension))
    x = sample_spread_points(space, sample_count)
    covariance = build_covariance(kind, sample_count, rng)
    rows = space.basis(x)
    y = rows @ rng.normal(size=space.dimension) + covariance @ rng.normal(size=sample_count)
    model = td.fit(space, x, y, covariance)
    operator = compute_learning_operator(rows, covariance)
    np.testing.assert_allclose(model.coefficients, operator @ y, atol=1e-5)
    expected = operator @ covariance @ operator.conj().T
    np.testing.assert_allclose(model.noise_covariance, expected, atol=1e-5)
    np.testing.assert_allclose(model.std(x) ** 2, np.diag(rows @ expected @ rows.T).real, atol=1e-5)


@pytest.mark.parametrize("order", [30, (4, 5), (3, 3, 4)])
@pytest.mark.parametrize("noise_deviation", [1e-9, 1.0])
def test_normal_equations_agree_with_lstsq(order, noise_deviation, rng):
    space = td.Trigonometric(order, period=7)
    x = rng.uniform(0, 7000, (4000, space.input_count))
    variances = rng.uniform(1, 3, 4000)
    rows = space.basis(x)
    y = rows @ rng.normal(size=space.dimension) * (1 + 2j) + noise_deviation * rng.normal(size=4000)
    expected, rss, *_ = np.linalg.lstsq(rows / variances[:, None] ** 0.5, y / variances**0.5)
    model = td.fit(space, x, y, variances)
    np.testing.assert_allclose(model.coefficients, expected, atol=1e-10)
    np.testing.assert_allclose(model.predict(x), rows @ expected, atol=1e-9)
    assert model.rss == pytest.approx(rss[0], rel=1e-3 if noise_deviation < 1 else 1e-8, abs=0)


def test_ill_conditioned_fit_recovers_the_true_coefficients(rng):
    space = td.Trigonometric(20)
    x = rng.uniform(0, 4.8, 3000)
    true_coefficients = rng.normal(size=41)
    rows = space.basis(x)
    assert np.linalg.cond(rows) > 1e6
    model = td.fit(space, x, rows @ true_coefficients)
    np.testing.assert_allclose(model.coefficients, true_coefficients, atol=1e-7)


def test_std_is_inf_where_the_function_or_the_noise_is_undetermined():
    model = td.fit(td.Trigonometric(3), [0, 1, 1, 2], [1, 2, 3, 4], noise=4.0)
    np.testing.assert_allclose(model.std([0, 1, 1.5]), [2, 2**0.5, np.inf])
    assert np.isinf(td.fit(td.Trigonometric(1), [0, 2, 4], [1, 2, 4]).std([1])).all()


def test_noise_scale_estimate_is_unbiased(rng):
    space = td.Trigonometric(2)
    x = rng.uniform(-3, 3, 9)
    scales = [td.fit(space, x, 2 * rng.normal(size=9)).noise_scale for _ in range(2000)]
    assert abs(np.mean(scales) - 4) < 3 * np.std(scales) / 2000**0.5


def test_learner_has_bounded_rounding_error_and_memory(rng):
    space = td.Trigonometric(4)
    x = rng.uniform(-3.2, 3.2, 100_000)
    y = rng.normal(size=100_000)
    learner = td.IncrementalLearner(space)
    for index in range(len(x)):
        learner.add(x[index], y[index])
        if index % 50 == 0:
            assert learner.rank == min(index + 1, 9)
        if index == 5000:
            early_byte_count = len(pickle.dumps(learner))
    expected = np.linalg.lstsq(space.basis(x), y)[0]
    np.testing.assert_allclose(learner.coefficients, expected, atol=1e-13)
    assert len(pickle.dumps(learner)) < early_byte_count + 100


def test_learner_is_accurate_after_an_ill_conditioned_prefix(rng):
    space = td.Trigonometric(40)
    x = rng.uniform(-3.2, 3.2, 500)
    y = rng.normal(size=500)
    x[:100] = np.sort(x[:100]) / 3
    learner = td.IncrementalLearner(space)
    expected_curve = td.learning_curve(space, x)
    for index in range(500):
        learner.add(x[index], y[index])
        if index % 7 == 0:
            assert learner.variance == pytest.approx(expected_curve[index], rel=1e-6)
    expected = np.linalg.lstsq(space.basis(x), y)[0]
    np.testing.assert_allclose(learner.coefficients, expected, atol=1e-9)


def test_learner_ignores_a_perfectly_correlated_repeat():
    learner = td.IncrementalLearner(td.Trigonometric(1))
    learner.add(0.3, 1.0)
    learner.add(2.0, 5.0)
    expected = learner.coefficients
    assert learner.variance_change([2.0], covariance=[0, 1]) == 0
    learner.add(2.0, 5.0, covariance=[0, 1])
    np.testing.assert_array_equal(learner.coefficients, expected)


def test_proposed_points_attain_the_lower_bound():
    learner = td.IncrementalLearner(td.Trigonometric(3, period=24))
    for _ in range(7):
        x = learner.propose()
        learner.add(x, np.cos(x * np.pi / 12))
    assert learner.variance == pytest.approx(1)
    assert learner.predict([12]) == pytest.approx(-1)
    assert 2 <= learner.propose(within=[(2, 3)]) <= 3
    assert learner.propose([5.0, 9.0], variance=[100, 1]) == 9


def test_one_very_precise_sample_does_not_reduce_the_numerical_rank():
    model = td.fit(td.Trigonometric(1), [0, 2, 4], [1, 2, 3], [1e-24, 1, 1])
    np.testing.assert_allclose(model.predict([0, 2, 4]), [1, 2, 3])


def test_learner_rank_tolerance_covers_the_rounding_of_large_x():
    learner = td.IncrementalLearner(td.Trigonometric(1, period=1))
    for x, y in ((0.1, 1), (2460000.1, 2)):
        learner.add(x, y)
        assert learner.rank == 1
    assert learner.predict([0.1]) == pytest.approx(1.5)
