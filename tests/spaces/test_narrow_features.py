"""Searches and bounds detect features of the noise or the basis that cover 1e-4 of the domain."""

import numpy as np
import pytest

import trigdesign as td

DAILY_SPACE = td.Trigonometric(1, period=24)
SHAPES = {
    "rectangular": lambda offset: np.abs(offset) < 0.5,
    "gaussian": lambda offset: np.exp(-4 * np.log(2) * offset**2),
}


def build_dip_noise(center, width, shape="rectangular", depth=0.99, baseline=np.ones_like):
    """Return a variance function that is reduced by the fraction `depth` at `center`."""
    return lambda x: baseline(x) * (1 - depth * SHAPES[shape]((x - center) / width))


def test_design_uses_a_two_minute_noise_dip():
    plan = td.design(DAILY_SPACE, 4, noise=build_dip_noise(19.59, 2 / 60))
    assert plan.lower_bound < plan.variance < 0.5035


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("center", np.random.default_rng(0).uniform(0, 24, 4))
@pytest.mark.parametrize("candidates", [None, np.arange(0, 24, 5e-4)])
def test_dip_of_minimum_width_is_detected(shape, center, candidates):
    noise = build_dip_noise(center, 24e-4, shape)
    reference_variance = td.variance(
        DAILY_SPACE, (round(center, 3) + np.array([0, 8, 16])) % 24, noise
    )
    plan = td.design(DAILY_SPACE, 3, candidates=candidates, noise=noise)
    assert plan.lower_bound <= plan.variance <= reference_variance * 1.002 < 0.75
    assert td.score(DAILY_SPACE, [0, 8, 16], noise=noise).lower_bound < reference_variance


def test_lower_bound_includes_a_shallow_dip_on_a_slope():
    def compute_baseline(x):
        return np.exp(np.sin(np.pi * x / 12) / 5)

    noise = build_dip_noise(11.03, 24e-4, depth=0.1, baseline=compute_baseline)
    plan = td.design(DAILY_SPACE, 60, noise=noise)
    baseline_plan = td.design(DAILY_SPACE, 60, noise=compute_baseline)
    assert plan.lower_bound < plan.variance < baseline_plan.lower_bound


@pytest.mark.parametrize("radius", [0.05, 0.02])
def test_design_uses_a_low_noise_spherical_cap(radius):
    """A cap of radius 0.02 covers 1e-4 of the sphere."""
    space = td.Sphere(1)
    cap_center = space.domain.compute_euclidean_embedding(np.array([[1.0, 0.4]]))[0]

    def compute_noise(x):
        cosines = space.domain.compute_euclidean_embedding(x) @ cap_center
        return np.where(cosines > np.cos(radius), 0.01, 1)

    plan = td.design(space, 5, noise=compute_noise)
    assert plan.lower_bound < plan.variance < 0.649


def test_design_uses_a_low_noise_strip_on_two_inputs():
    def compute_noise(x):
        return np.where(np.abs(x @ [1, 0.3] - 0.41) < 1e-4, 0.01, 1)

    plan = td.design(td.Legendre((1, 1)), 8, noise=compute_noise)
    assert compute_noise(plan.points).min() == 0.01 and plan.lower_bound < plan.variance


@pytest.mark.parametrize("shape", SHAPES)
def test_narrow_basis_function_is_sampled(shape):
    space = td.Custom(
        [np.ones_like, lambda x: x, lambda x: SHAPES[shape]((x - 0.6183) / 1e-4)], (0, 1)
    )
    plan = td.design(space, 3)
    assert plan.lower_bound <= plan.variance <= td.variance(space, [0.1, 0.6183, 0.9])
    is_in_feature = np.abs(td.sample("christoffel", space, 3000) - 0.6183) < 2e-4
    assert is_in_feature.mean() == pytest.approx(1 / 3, abs=0.03)


def test_high_frequency_custom_basis_attains_the_bound():
    functions = [np.ones_like, lambda x: np.cos(2 * np.pi * x), lambda x: np.sin(2 * np.pi * x)]
    plan = td.design(td.Custom(functions, (0, 365)), 6)
    assert plan.variance == pytest.approx(0.5, rel=2e-3) and 0.49 < plan.lower_bound <= 0.5


@pytest.mark.parametrize("method", ["two_stage", "anytime", "optimized", "propose"])
def test_every_global_search_samples_the_dip(method):
    noise = build_dip_noise(19.59, 24e-4)
    options = {"candidates": "all"} if method == "two_stage" else {}
    if method == "propose":
        x = np.array([td.IncrementalLearner(DAILY_SPACE).propose(variance=noise)])
    else:
        x = td.sample(method, DAILY_SPACE, 6, noise=noise, **options)
    assert noise(x).min() < 0.02


def test_dip_on_the_default_grid_survives_grid_extension():
    def compute_noise(x):
        is_in_dip = np.abs(x[:, None] - [21.09, 5.98, 9.37]) <= 0.05
        return np.where(is_in_dip, [0.01, 0.1, 0.01], 1).min(1)

    reference_variance = td.variance(
        DAILY_SPACE, [5.98] * 8 + [9.37] * 3 + [21.09] * 2, compute_noise
    )
    assert td.design(DAILY_SPACE, 13, noise=compute_noise).variance <= reference_variance


@pytest.mark.parametrize("within", [None, [(20, 6)]])
@pytest.mark.parametrize("method", ["two_stage", "cohn", "anytime", "optimized", "propose"])
def test_noise_function_receives_points_in_user_coordinates(method, within):
    def compute_noise(x):
        assert ((x >= 0) & (x <= 24)).all()
        return 1 + x

    if method == "propose":
        assert (
            td.IncrementalLearner(DAILY_SPACE).propose(variance=compute_noise, within=within) < 0.01
        )
    else:
        options = {"candidates": "all"} if method == "two_stage" else {}
        assert (
            len(td.sample(method, DAILY_SPACE, 6, noise=compute_noise, within=within, **options))
            == 6
        )


def test_basis_is_scanned_only_in_the_feasible_region():
    plan = td.design(td.Custom([np.ones_like, np.log], (0, 3)), 4, within=[(0.5, 3)])
    assert plan.points == pytest.approx([0.5, 0.5, 3, 3])


def test_design_selects_among_the_minima_of_many_dips(rng):
    centers = rng.uniform(0, 24, 30)
    min_variances = 10 ** rng.uniform(-3, -1, 30)

    def compute_noise(x):
        return (min_variances + ((x[:, None] - centers) / 12e-4) ** 2).min(1).clip(max=1)

    reference_variance = td.design(DAILY_SPACE, 5, candidates=centers, noise=compute_noise).variance
    assert td.design(DAILY_SPACE, 5, noise=compute_noise).variance < 1.01 * reference_variance
