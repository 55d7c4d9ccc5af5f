"""The robust design, against the literal posterior variance and on misspecified models."""

import numpy as np
import pytest
from scipy import stats

import trigdesign as td
from trigdesign.schemes._kriging import selection
from trigdesign.schemes._kriging.residual_kernels import build_residual_kernel


def build_prior(space, candidate_count, rng):
    points = space.domain.random(rng, candidate_count)
    rows = space.rows(points)
    kernel = build_residual_kernel(space.domain, space, points, rows, 12)
    return selection.CandidatePrior(rows, kernel, np.full(candidate_count, 0.01))


def compute_explained_variance(prior, indices):
    """Return the decrease of the coefficients' variance from the values at `indices`."""
    indices = np.array(indices)
    cross_covariances = prior.compute_coefficient_covariances()[indices]
    covariances = prior.compute_covariances(indices, is_square=True)
    return np.vdot(cross_covariances, np.linalg.solve(covariances, cross_covariances))


for_each_kernel = pytest.mark.parametrize("space", [td.Polynomials(2, 2), td.Sphere(1)])


@for_each_kernel
@pytest.mark.parametrize("fixed_count", [0, 3])
def test_each_greedy_point_lowers_the_variance_most(space, fixed_count, rng):
    prior = build_prior(space, 40, rng)
    selected = selection.select_greedily(prior, fixed_count, 12).tolist()
    assert selected[:fixed_count] == list(range(fixed_count))
    for count in range(fixed_count, len(selected)):
        others = sorted(set(range(40)) - set(selected[:count]))
        values = [compute_explained_variance(prior, [*selected[:count], each]) for each in others]
        assert values[others.index(selected[count])] >= max(values) - 1e-6


@for_each_kernel
def test_exchange_equals_a_literal_sweep(space, rng, monkeypatch):
    monkeypatch.setattr(selection, "_MIN_RELATIVE_IMPROVEMENT", 0)
    prior = build_prior(space, 40, rng)
    expected = list(range(12))
    for slot in range(2, 12):
        kept = expected[:slot] + expected[slot + 1 :]
        others = sorted(set(range(40)) - set(kept))
        expected[slot] = max(others, key=lambda i: compute_explained_variance(prior, [*kept, i]))
    assert selection.exchange_points(prior, np.arange(12), 2).tolist() == expected


@pytest.mark.parametrize("space", [td.Legendre(4), td.Trigonometric(2), td.Sphere(1)])
def test_kernel_omits_a_mean_square_of_one(space, rng):
    points = td.sample("sobol", space, 2048).reshape(2048, -1)
    rows = space.rows(points)
    kernel = build_residual_kernel(space.domain, space, points, rows, 12)
    projections = kernel.compute_covariances(np.arange(2048), slice(None)) @ rows / 2048
    np.testing.assert_allclose(projections, kernel.projections, atol=0.01 * kernel.variances.mean())
    omitted = kernel.variances - np.vecdot(projections, rows)
    assert omitted.mean() == pytest.approx(1, abs=0.05)


def test_error_on_runges_function_falls_to_the_best_in_the_space():
    space, (nodes, weights) = td.Legendre(10), np.polynomial.legendre.leggauss(200)

    def evaluate_runge(x):
        return 1 / (1 + 25 * x**2)

    best = (weights / 2 * evaluate_runge(nodes)) @ space.basis(nodes)
    errors = []
    for size in (14, 28, 56):
        x = td.sample("robust", space, size)
        errors.append(
            np.linalg.norm(td.fit_surrogate(space, x, evaluate_runge(x)).coefficients - best)
        )
    assert errors[0] > errors[1] > errors[2]
    assert errors[2] < 1e-4


def test_design_and_fit_resist_an_omitted_cubic_that_ruins_the_variance_optimum(rng):
    space = td.Polynomials(2, 1, distribution=stats.norm())
    x, optimum = td.sample("robust", space, 100), td.design(space, 100).points
    errors = []
    for points, fit in [(x, td.fit_surrogate), (optimum, td.fit)]:
        replicates = 0.2 * (points**3 - 3 * points) + rng.normal(0, 0.3, (10, 100))
        errors.append(
            np.mean([np.sum(fit(space, points, y).coefficients ** 2) for y in replicates])
        )
    assert errors[0] < 0.006 < 1 < errors[1]


def test_new_points_complement_the_existing_ones():
    x = td.sample("robust", td.Legendre(5), 8, existing=np.linspace(-1, 0, 20))
    assert len(x) == 8 and (x > 0).sum() >= 7


def test_existing_rows_of_a_pool_are_not_chosen_again(rng):
    space, pool = td.Polynomials(1, 2), rng.uniform(-1, 1, (12, 2))
    x = td.sample("robust", space, 7, among=pool, existing=[*pool[:5], [0, 0]])
    assert sorted(x.tolist()) == sorted(pool[5:].tolist())
    with pytest.raises(td.InputError, match="only 7 rows"):
        td.sample("robust", space, 8, among=pool, existing=pool[:5])


def test_large_pool_keeps_a_rare_category(rng):
    pool = np.c_[rng.uniform(0, 1, 30_000), np.arange(30_000) == 7]
    assert td.sample("robust", td.Polynomials(1, 2, box=(0, 1)), 6, among=pool)[:, 1].sum() == 1


def test_rows_of_a_model_matrix_are_chosen_by_their_features(rng):
    x = rng.uniform(-1, 1, 200)
    indices = td.sample("robust", td.Features(np.c_[np.ones(200), x]), 10)
    assert np.diff(np.r_[-1, np.sort(x[indices]), 1]).max() < 0.6


def test_noisy_half_of_the_domain_gets_more_points():
    def compute_variances(x):
        return np.where(x > 0, 100.0, 1.0)

    x = td.sample("robust", td.Legendre(3), 40, noise=compute_variances, noise_ratio=1)
    assert (x > 0).sum() > 24


def test_too_many_points_are_refused():
    with pytest.raises(td.InputError, match="at most 5,000 points"):
        td.sample("robust", td.Legendre(3), 5001)


@pytest.mark.parametrize("distribution", [stats.lognorm(1), stats.t(9)])
@pytest.mark.parametrize("seed", range(3))
def test_heavy_tails_cause_no_numerical_breakdown(distribution, seed):
    space = td.Polynomials(4, 2, distribution=distribution)
    rows = space.basis(td.sample("robust", space, 40, seed))
    assert np.linalg.cond(rows / np.linalg.norm(rows, axis=1, keepdims=True)) < 100


@pytest.mark.parametrize("distribution", [stats.uniform(-1, 2), stats.norm(), stats.t(3)])
def test_many_points_for_a_small_space_fill_the_domain(distribution):
    x = td.sample("robust", td.Polynomials(1, 1, distribution=distribution), 30)
    assert np.diff(np.r_[0, np.sort(distribution.cdf(x)), 1]).max() < 0.2


@pytest.mark.parametrize("space", [td.Trigonometric(25), td.Sphere(5)])
def test_saturated_design_has_about_the_variance_of_fekete_points(space):
    robust, fekete = (td.sample(method, space, space.dimension) for method in ("robust", "wafp"))
    assert td.variance(space, robust) < 1.3 * td.variance(space, fekete)
