"""Properties of all built-in sampling methods, and the greedy steps against reference formulas."""

import numpy as np
import pytest
from support.cases import SPACES, build_covariance, for_each_noise
from support.oracles import compute_reference_variance

import trigdesign as td
from trigdesign.schemes._common.definition import list_method_names, load_method_definition
from trigdesign.schemes._method import SamplingMethod


def sample_points(method, space, size, **options):
    """Call `td.sample` with a deterministic `observe`, which adaptive methods need."""
    return td.sample(
        method,
        space,
        size,
        observe=lambda x: np.sin(99 * space.validate_points(x).sum(1)),
        **options,
    )


for_each_method = pytest.mark.parametrize("method", list_method_names())


def test_built_in_methods_have_distinct_colors():
    colors = [load_method_definition(name).color.lower() for name in list_method_names()]
    assert len(set(colors)) == len(colors)


@for_each_method
@pytest.mark.parametrize("name", ["hours", "torus", "sphere", "legendre", "periods", "custom"])
def test_points_are_valid_reproducible_and_nested_as_declared(method, name):
    space = SPACES[name]
    sampling_method = SamplingMethod(method, {})
    size = 7 * space.dimension + 2
    try:
        x = sample_points(method, space, size, seed=1)
    except td.InputError:
        assert method in {"replicated", "equispaced"} and name not in {"hours", "torus"}
        return
    assert len(x) == size and space.domain.contains_points(space.validate_points(x)).all()
    assert td.variance(space, x) < np.inf
    assert (
        np.array_equal(x, sample_points(method, space, size, seed=2)) != sampling_method.is_random
    )
    if sampling_method.is_nested:
        for prefix_size in (5, size - 1):
            np.testing.assert_array_equal(
                sample_points(method, space, prefix_size, seed=1), x[:prefix_size]
            )


@for_each_method
@pytest.mark.parametrize("name", ["hours", "box", "sphere"])
def test_method_selects_distinct_pool_rows_or_raises_input_error(method, name, rng):
    space = SPACES[name]
    size = 55
    rows = space.domain.random(rng, 150)
    if method in {"anytime", "equispaced", "jittered", "replicated", "sobol", "van_der_corput"}:
        with pytest.raises(td.InputError, match="cannot choose from a pool"):
            sample_points(method, space, size, among=rows)
        return
    x = space.validate_points(sample_points(method, space, size, among=rows))
    assert len({*map(tuple, x)} & {*map(tuple, rows)}) == size
    if SamplingMethod(method, {}).is_nested:
        np.testing.assert_array_equal(
            space.validate_points(sample_points(method, space, 5, among=rows)), x[:5]
        )


def test_two_stage_greedily_minimizes_the_mean_variance_over_a_pool(rng):
    space = td.Polynomials(2, 2)
    pool = rng.uniform(-1, 1, (40, 2)) ** 3
    x = td.sample("two_stage", space, 15, among=pool, candidates="all")
    rows = np.linalg.qr(space.basis(pool))[0]
    selected_indices = [pool.tolist().index(point) for point in x.tolist()]
    for m in range(15):
        unused_indices = np.setdiff1d(range(40), selected_indices[:m])
        variances = [
            (np.linalg.pinv(rows[[*selected_indices[:m], row]]) ** 2).sum()
            for row in unused_indices
        ]
        assert selected_indices[m] == unused_indices[np.argmin(variances)]


@pytest.mark.parametrize("method", ["two_stage", "cohn", "volume", "bss", "leja", "adaptive"])
def test_rank_deficient_pool_with_repeated_points_is_accepted(method):
    x = sample_points(method, td.Legendre(3), 24, among=[-1, 0, 0.5] * 8)
    assert set(x) == {-1, 0, 0.5}


@pytest.mark.parametrize("method", sorted(set(list_method_names()) - {"replicated"}))
def test_points_lie_in_a_wrapping_window(method):
    x = sample_points(method, td.Trigonometric(2, period=24), 17, within=[(20, 10)])
    assert (((x >= 20) & (x <= 24)) | ((x >= 0) & (x <= 10))).all()


def draw_candidates(space, size, count, seed):
    """Return the `count` candidates that a greedy method draws at each of `size` steps."""
    return space.domain.random(np.random.default_rng(seed), size * count).reshape(size, count)


@for_each_noise
def test_two_stage_takes_the_best_candidate_under_any_noise(kind, rng):
    space = td.Trigonometric(4)
    noise_covariance = build_covariance(kind, 22, rng)
    noise = (
        noise_covariance.diagonal()
        if kind in {"equal", "unequal", "some exact"}
        else noise_covariance
    )
    x = td.sample("two_stage", space, 22, seed=5, noise=noise, candidates=4)
    for m, candidates in enumerate(draw_candidates(space, 22, 4, 5)):
        variances = [
            compute_reference_variance(space.basis([*x[:m], c]), noise_covariance[: m + 1, : m + 1])
            for c in candidates
        ]
        assert variances[list(candidates).index(x[m])] <= min(variances) * (1 + 1e-6) + 1e-9


@pytest.mark.parametrize("noise", [1.0, lambda x: 1 + x**2, td.Correlated(serial=0.5, length=1.0)])
def test_two_stage_selects_the_best_candidate_across_blocks(noise):
    space = td.Trigonometric(30)
    x = td.sample("two_stage", space, 110, seed=0, noise=noise, candidates=2)
    for m, candidates in enumerate(draw_candidates(space, 110, 2, 0)):
        variances = [td.variance(space, [*x[:m], c], noise) for c in candidates]
        assert variances[list(candidates).index(x[m])] <= min(variances) * (1 + 1e-7)


def test_threshold_rejects_candidates_with_a_small_residual():
    space = td.Trigonometric(15)
    rows = space.basis(td.sample("two_stage", space, 31, candidates=1, threshold=2))
    assert (np.linalg.qr(rows.T, mode="r").diagonal() ** 2).min() > 2


@pytest.mark.parametrize("ridge", [1e-2, 1e-7])
def test_cohn_follows_its_literal_criterion(ridge):
    space = td.Trigonometric(6)
    x = td.sample("cohn", space, 60, seed=4, ridge=ridge)
    reference_points = space.domain.random(np.random.default_rng(4).spawn(1)[0], 60 * 30).reshape(
        60, 30
    )
    for m, candidates in enumerate(draw_candidates(space, 60, 3, 4)):
        design_rows = space.basis(x[:m])
        rows = space.basis(candidates)
        covariance = np.linalg.inv(ridge * np.eye(13) + design_rows.T @ design_rows)
        squared_covariances = ((space.basis(reference_points[m]) @ covariance @ rows.T) ** 2).mean(
            0
        )
        assert (
            x[m]
            == candidates[
                np.argmax(squared_covariances / (1 + np.diag(rows @ covariance @ rows.T)))
            ]
        )


@pytest.mark.parametrize("order", [10, (2, 2)])
def test_two_stage_with_all_candidates_attains_the_bound_at_mu(order):
    space = td.Trigonometric(order)
    x = td.sample("two_stage", space, space.dimension, candidates="all")
    assert td.variance(space, x) == pytest.approx(1, rel=1e-9)


def compute_worst_ratio(method, order):
    """Return the maximum of J(m) over its lower bound μ/m, for μ ≤ m ≤ 3μ."""
    space = td.Trigonometric(order)
    size = 3 * space.dimension
    curve = td.learning_curve(space, td.sample(method, space, size))
    return (curve * np.arange(1, size + 1) / space.dimension)[space.dimension - 1 :].max()


@pytest.mark.parametrize("order", [1, 2, 3, 7, 20, 50])
def test_anytime_is_near_the_bound_at_every_budget(order):
    assert compute_worst_ratio("anytime", order) < 1.08


def test_baselines_have_their_known_worst_ratios():
    assert compute_worst_ratio("replicated", 100) == pytest.approx(1.125, abs=1e-4)
    assert compute_worst_ratio("van_der_corput", 100) == pytest.approx(3.164, abs=1e-3)


def test_christoffel_density_is_the_kernel_diagonal():
    x = td.sample("christoffel", td.Legendre(1), 40_000)
    # K(x, x)/μ = (1 + 3x²)/2, under which the mean of x² is 7/15.
    assert np.mean(x**2) == pytest.approx(7 / 15, abs=0.006)
