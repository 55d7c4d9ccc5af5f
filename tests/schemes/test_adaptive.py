"""Adaptive sampling methods, which call `observe`, and estimation of the noise variance."""

import numpy as np
import pytest

import trigdesign as td

SPACE = td.Trigonometric(5)


def compute_step_variance(x):
    """Return a piecewise constant noise variance with a ratio of 100."""
    return np.where((x > 0.77) | (x < -2.1), 100.0, 1.0)


def test_collect_returns_observed_points_in_call_order():
    def sample_points(space, size, observe):
        first_response = observe(0.5)
        observe([first_response, 2.0])[:] = 0
        observe([])

    x, y, weights = td.collect(sample_points, SPACE, 5, observe=np.square)
    assert (x.tolist(), y.tolist(), weights) == ([0.5, 0.25, 2], [0.25, 0.0625, 4], None)


def test_collect_observes_points_returned_after_a_pilot_sample():
    def sample_points(space, size, observe):
        return [1.0, *observe([1.0]), 3.0], [1, 2, 1]

    x, y, weights = td.collect(sample_points, SPACE, 3, observe=lambda x: 2 * x)
    assert (x.tolist(), y.tolist(), weights.tolist()) == ([1, 2, 3], [2, 4, 6], [1, 2, 1])


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (lambda space, size, observe: observe(np.zeros(4)), "4 points, but its budget is 3"),
        (lambda space, size, observe: (observe([1, 2, 3]), [1, 2, 3]), "must start with those"),
        (lambda space, size, observe: None, "observed 0 points"),
        (lambda space, size, observe: [observe(1.0), 2, 3], "must start with those it observed"),
        (lambda space, size, observe: observe([np.nan]), "NaN"),
        (lambda space, size: ([1, 2, 3], [1, 1]), "must return 3 weights"),
        (lambda space, size: ([1, 2, 3], [1, 1, -1]), "none negative"),
    ],
)
def test_invalid_method_output_raises_input_error(method, message):
    with pytest.raises(td.InputError, match=message):
        td.collect(method, SPACE, 3, observe=np.cos)


def test_collect_observes_the_points_of_a_nonadaptive_method():
    x, y, _ = td.collect("passive", SPACE, 3, observe=np.sin)
    np.testing.assert_array_equal(y, np.sin(x))


def test_tuple_of_two_points_is_not_parsed_as_points_and_weights():
    x = td.sample(lambda space, size: ([1, 2], [3, 4]), td.Trigonometric((1, 1)), 2)
    assert x.tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    "noise", [np.ones_like, compute_step_variance, lambda x: np.exp(2 * np.cos(x))]
)
@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_noise_estimate_is_accurate_at_any_scale(noise, scale, rng):
    x = rng.uniform(-np.pi, np.pi, 3000)
    grid = np.linspace(-3.1, 3.1, 200)
    y = scale * (50 * np.sin(3 * x) + np.sqrt(noise(x)) * rng.normal(size=len(x)))
    ratios = td.estimate_noise(SPACE, x, y)(grid) / (scale**2 * noise(grid))
    assert np.quantile(np.abs(np.log(ratios)), 0.9) < 0.35


def test_noise_estimate_is_accurate_on_several_inputs(rng):
    x = rng.uniform(-1, 1, (4000, 3))
    noise = np.where(x[:, 0] > 0.3, 9, 1) * np.exp(2 * x[:, 2])
    estimate = td.estimate_noise(td.Polynomials(1, 3), x, np.sqrt(noise) * rng.normal(size=4000))
    assert np.quantile(np.abs(np.log(estimate(x) / noise)), 0.9) < 0.4


def test_noise_estimate_is_zero_for_noiseless_responses():
    x = np.linspace(0, 6, 40)
    assert not td.estimate_noise(SPACE, x, np.sin(x))(x).any()


@pytest.mark.parametrize(
    ("noise", "max_ratio"), [(np.ones_like, 1.02), (compute_step_variance, 1.4)]
)
def test_adaptive_variance_is_near_the_optimum_for_known_noise(noise, max_ratio, rng):
    def simulate_responses(x):
        return np.sin(x) + np.sqrt(noise(x)) * rng.normal(size=len(x))

    designs = [
        td.sample("adaptive", SPACE, 330, seed, observe=simulate_responses) for seed in range(20)
    ]
    oracle_variance = td.design(SPACE, 330, noise=noise).variance
    assert np.mean([td.variance(SPACE, x, noise) for x in designs]) < max_ratio * oracle_variance
