"""Each baseline method satisfies the guarantee that its paper proves."""

from itertools import combinations

import numpy as np
import pytest
from scipy import stats
from scipy.stats import chisquare

import trigdesign as td


def compute_gram_eigenvalues(space, samples):
    """Return the eigenvalues of the weighted empirical Gram matrix."""
    rows = space.basis(samples.x)
    return np.linalg.eigvalsh(rows.T * samples.weights @ rows / len(rows))


def compute_gram_deviations(method, space, size, seed_count, **options):
    """Return the spectral norm of the Gram matrix minus the identity, for each seed."""
    runs = (td.collect(method, space, size, seed, **options) for seed in range(seed_count))
    return np.array(
        [np.abs(compute_gram_eigenvalues(space, samples) - 1).max() for samples in runs]
    )


def evaluate_runge(x):
    return 1 / (1 + 25 * x**2)


def compute_projection(space):
    """Return the L² projection of the Runge function: its coefficients and its squared error."""
    nodes, weights = np.polynomial.legendre.leggauss(200)
    projection = evaluate_runge(nodes) * weights / 2 @ space.basis(nodes)
    return projection, (evaluate_runge(nodes) - space.basis(nodes) @ projection) ** 2 @ weights / 2


def test_weighted_christoffel_is_stable_and_near_the_best_fit():
    space = td.Legendre(10)
    size = 1500
    # Cohen and Migliorati's Theorem 2 with r = 1: a probability of 2/size, and 1 + 4κ/log(size).
    kappa = (3 * np.log(1.5) - 1) / 4
    assert space.dimension <= kappa * size / np.log(size)
    assert compute_gram_deviations("christoffel", space, size, 60).max() <= 1 / 2
    projection, min_error = compute_projection(space)
    errors = []
    for x, _, weights in (td.collect("christoffel", space, size, seed) for seed in range(40)):
        fits = [
            td.fit(space, x, evaluate_runge(x), noise).coefficients for noise in (1 / weights, 1.0)
        ]
        errors.append(1 + ((fits - projection) ** 2).sum(1) / min_error)
    weighted, unweighted = np.mean(errors, 0)
    assert weighted < 1 + 4 * kappa / np.log(size) < unweighted


def test_boosting_raises_the_chance_of_instability_to_a_power():
    space = td.Legendre(3)
    single = compute_gram_deviations("christoffel", space, 20, 600)
    boosted = compute_gram_deviations("boosted", space, 20, 600, resamples=3)
    assert np.mean(boosted > np.quantile(single, 0.25)) == pytest.approx(0.75**3, abs=0.08)


@pytest.mark.parametrize("within", [None, [(-0.2, 0.9)]])
def test_volume_sampling_is_unbiased_and_has_its_expected_inverse(within):
    space = td.Legendre(2)
    size = 7
    low, high = (within or [(-1, 1)])[0]
    window_space = td.Legendre(2, (low, high))
    nodes, weights = np.polynomial.legendre.leggauss(200)
    nodes = low + (nodes + 1) * (high - low) / 2
    projection = evaluate_runge(nodes) * weights / 2 @ window_space.basis(nodes)
    residuals = []
    for x in (td.sample("volume", space, size, seed, within=within) for seed in range(400)):
        pseudoinverse = np.linalg.pinv(window_space.basis(x))
        residuals.append(
            [
                *(pseudoinverse @ evaluate_runge(x) - projection),
                (pseudoinverse**2).sum() - 3 / (size - 3 + 1),
            ]
        )
    assert (np.abs(np.mean(residuals, 0)) < 3.3 * np.std(residuals, 0) / 400**0.5).all()


def test_volume_sampling_draws_subsets_in_proportion_to_their_determinants():
    space = td.Legendre(1)
    pool = [-1, -0.8, 0, 0.1, 0.9]
    subsets = list(combinations(pool, 3))
    volumes = np.array([np.linalg.det(space.basis(s).T @ space.basis(s)) for s in subsets])
    drawn_subsets = [
        tuple(sorted(td.sample("volume", space, 3, s, among=pool))) for s in range(1500)
    ]
    assert (
        chisquare(list(map(drawn_subsets.count, subsets)), 1500 * volumes / volumes.sum()).pvalue
        > 0.01
    )


@pytest.mark.parametrize("size", [13, 18, 24, 60, 120])
@pytest.mark.parametrize("pool_size", [300, 5000])
def test_bss_keeps_the_spectrum_of_its_pool_within_the_proved_factor(size, pool_size, rng):
    space = td.Legendre(11)
    pool = rng.uniform(-1, 1, pool_size)
    x, _, weights = td.collect("bss", space, size, among=pool)
    rows = space.basis(x) @ np.linalg.inv(np.linalg.qr(space.basis(pool), mode="r"))
    sqrt_oversampling = (size / 12) ** 0.5
    assert (
        np.linalg.cond(rows.T * weights @ rows)
        <= ((sqrt_oversampling + 1) / (sqrt_oversampling - 1)) ** 2
    )


def test_bss_on_a_region_has_lower_gram_deviation_than_christoffel():
    space = td.Legendre(11)
    bss_deviations = compute_gram_deviations("bss", space, 24, 20)
    christoffel_deviations = compute_gram_deviations("christoffel", space, 24, 20)
    assert bss_deviations.max() < 1 < np.median(christoffel_deviations)


def test_sobol_points_are_a_net_in_the_quantiles_of_the_distribution():
    x = td.sample("sobol", td.Polynomials(1, 2, distribution=stats.norm()), 64, seed=3)
    for exponent in range(7):
        cells = np.floor(stats.norm.cdf(x) * [2**exponent, 2 ** (6 - exponent)])
        assert len(np.unique(cells, axis=0)) == 64


def test_each_wafp_point_maximizes_the_weighted_determinant(rng):
    space, pool = td.Polynomials(2, 2), rng.uniform(-1, 1, (50, 2))
    x, _, weights = td.collect("wafp", space, 14, among=pool)
    rows = np.linalg.qr(space.basis(pool))[0]
    squared_norms = (rows**2).sum(1)
    rows /= np.sqrt(squared_norms)[:, None]
    indices = [pool.tolist().index(point) for point in x.tolist()]
    np.testing.assert_allclose(weights, 6 / (50 * squared_norms[indices]))
    for count in range(1, 14):
        others = np.setdiff1d(range(50), indices[:count])
        volumes = [np.linalg.svdvals(rows[[*indices[:count], each]]).prod() for each in others]
        assert indices[count] == others[np.argmax(volumes)]


def test_alice_weights_make_the_fit_consistent_for_the_projection():
    space = td.Polynomials(2, 1, distribution=stats.norm())
    x, y, weights = td.collect("alice", space, 40_000, observe=lambda x: x**4 - 6 * x**2 + 3)
    assert np.abs(td.fit(space, x, y, 1 / weights).coefficients).max() < 0.15
    assert np.abs(td.fit(space, x, y).coefficients).max() > 0.5


def test_alice_keeps_the_design_whose_weighted_fit_has_the_least_variance():
    space = td.Polynomials(2, 1, distribution=stats.norm())

    def compute_variance(seed, density_count):
        x, _, weights = td.collect("alice", space, 12, seed, densities=density_count)
        weighted_rows = space.basis(x).T * weights
        return np.sum(np.linalg.solve(weighted_rows @ space.basis(x), weighted_rows) ** 2)

    # With one seed, the first of many designs is the only one of a single density.
    ratios = [compute_variance(seed, 11) / compute_variance(seed, 1) for seed in range(10)]
    assert max(ratios) <= 1 + 1e-9 and min(ratios) < 0.8
