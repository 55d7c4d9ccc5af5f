"""Spaces under input distributions, against classical Gauss rules and SciPy's own functions."""

import numpy as np
import pytest
from scipy import integrate, special, stats

import trigdesign as td
from trigdesign.designs.bounds.lower_bound import compute_bound_constant
from trigdesign.schemes._common.definition import list_method_names

NODE_COUNT = 40
HERMITE_NODES, HERMITE_WEIGHTS = special.roots_hermitenorm(NODE_COUNT)
LAGUERRE_NODES, LAGUERRE_WEIGHTS = special.roots_laguerre(NODE_COUNT)
LEGENDRE_NODES, LEGENDRE_WEIGHTS = special.roots_legendre(NODE_COUNT)
NORMAL_SCORES = np.linspace(-35, 35, 4001)
# Each distribution, with nodes and weights that integrate polynomials of degree 60 under it.
REFERENCE_RULES = {
    "normal": (stats.norm(0.2, 0.4), 0.2 + 0.4 * HERMITE_NODES, HERMITE_WEIGHTS),
    "distant normal": (stats.Normal(mu=1e4, sigma=2), 1e4 + 2 * HERMITE_NODES, HERMITE_WEIGHTS),
    "gamma with a pole": (stats.gamma(0.3), *special.roots_genlaguerre(NODE_COUNT, -0.7)),
    "beta with poles": (stats.beta(0.1, 0.2, -1, 2), *special.roots_jacobi(NODE_COUNT, -0.8, -0.9)),
    "beta": (stats.beta(2.5, 5, -1, 2), *special.roots_jacobi(NODE_COUNT, 4, 1.5)),
    "uniform": (stats.Uniform(a=-1, b=1), LEGENDRE_NODES, LEGENDRE_WEIGHTS),
    "laplace": (
        stats.laplace(),
        np.r_[LAGUERRE_NODES, -LAGUERRE_NODES],
        np.tile(LAGUERRE_WEIGHTS, 2),
    ),
    "triangular": (
        stats.triang(0.3),
        np.r_[0.15 * (LEGENDRE_NODES + 1), 0.3 + 0.35 * (LEGENDRE_NODES + 1)],
        np.tile(LEGENDRE_WEIGHTS, 2)
        * np.r_[0.3 + 0.3 * LEGENDRE_NODES, 0.7 - 0.7 * LEGENDRE_NODES],
    ),
    "lognormal": (stats.lognorm(0.25), np.exp(NORMAL_SCORES / 4), stats.norm.pdf(NORMAL_SCORES)),
}
WEIGHTED_SPACES = {
    "normal": lambda: td.Polynomials(3, 1, distribution=stats.norm(0.2, 0.4)),
    "mixed": lambda: td.Polynomials(2, distribution=[stats.gamma(3), stats.beta(2, 5)]),
    "tensor": lambda: td.Legendre((2, 1), distribution=stats.Normal()),
    "circle": lambda: td.Trigonometric(3, distribution=stats.vonmises(2)),
    "torus": lambda: td.Frequencies([[1, 0], [1, -1], [0, 2]], 24, stats.norm(20, 6)),
    "custom": lambda: td.Custom([np.ones_like, np.sin, np.exp], distribution=stats.norm(0, 0.5)),
}


@pytest.fixture(scope="module", params=WEIGHTED_SPACES)
def space(request):
    return WEIGHTED_SPACES[request.param]()


def compute_gram_matrix(space, x, weights):
    rows = space.basis(x)
    return (rows.T * weights) @ rows / weights.sum()


@pytest.mark.parametrize("name", REFERENCE_RULES)
def test_polynomials_are_orthonormal_up_to_degree_30(name):
    distribution, x, weights = REFERENCE_RULES[name]
    gram = compute_gram_matrix(td.Polynomials(30, 1, distribution=distribution), x, weights)
    np.testing.assert_allclose(gram, np.eye(31), rtol=0, atol=1e-10)


@pytest.mark.parametrize("name", REFERENCE_RULES)
def test_quantiles_equal_those_of_scipy(name):
    distribution = REFERENCE_RULES[name][0]
    probabilities = np.array([1e-9, 0.01, 0.3, 0.5, 0.77, 0.9999])
    expected = getattr(distribution, "ppf", None) or distribution.icdf
    domain = td.Polynomials(1, 1, distribution=distribution).domain
    actual = domain.from_unit(probabilities[:, None])[:, 0]
    np.testing.assert_allclose(actual, expected(probabilities), rtol=0, atol=1e-8)


@pytest.mark.parametrize(
    ("distribution", "max_degree", "name"),
    [(stats.cauchy(), 0, "cauchy"), (stats.t(10), 4, r"t\(10\)"), (stats.pareto(b=5), 2, "pareto")],
)
def test_distribution_without_the_moments_is_refused_by_name(distribution, max_degree, name):
    assert td.Polynomials(max_degree, 1, distribution=distribution).dimension == max_degree + 1
    with pytest.raises(td.InputError, match=f"moments.*{name}.*highest degree is {max_degree}"):
        td.Polynomials(max_degree + 1, 1, distribution=distribution)


def test_each_input_needs_only_the_moments_of_its_own_degree():
    space = td.Legendre((6, 1), distribution=[stats.norm(), stats.t(3)])
    assert space.basis([0, 1])[0, 1] == pytest.approx(1 / stats.t(3).std())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"distribution": stats.poisson(3)}, "continuous.*poisson"),
        ({"distribution": stats.Binomial(n=5, p=0.3)}, "continuous"),
        ({"distribution": stats.gamma}, "with its parameters"),
        ({"distribution": "norm"}, "continuous"),
        ({"distribution": stats.norm(0, -1)}, "invalid parameters"),
        ({"distribution": stats.norm([0, 1])}, "array parameters"),
        ({"distribution": [stats.norm()] * 2, "inputs": 3}, "lists 2 distribution"),
        ({"distribution": []}, "empty"),
        ({"distribution": stats.norm(), "box": (0, 1)}, "replaces box"),
    ],
)
def test_invalid_distribution_is_refused(options, message):
    with pytest.raises(td.InputError, match=message):
        td.Polynomials(2, **options)


def test_support_replaces_the_box():
    space = td.Polynomials(2, 1, distribution=stats.expon())
    assert np.isfinite(space.basis([0, 1e6])).all()
    with pytest.raises(td.InputError, match=r"outside the domain \[0, inf\]"):
        space.basis([-0.1])


def test_basis_is_orthonormal_for_passive_points(space):
    x = td.sample("passive", space, 400_000)
    gram = compute_gram_matrix(space, x, np.ones(len(x)))
    np.testing.assert_allclose(gram, np.eye(space.dimension), atol=0.08)


def test_christoffel_weights_restore_the_identity(space):
    x, _, weights = td.collect("christoffel", space, 60_000)
    assert weights.mean() == pytest.approx(1, abs=0.02)
    gram = compute_gram_matrix(space, x, weights)
    np.testing.assert_allclose(gram, np.eye(space.dimension), atol=0.04)


def test_passive_points_follow_the_distribution():
    distribution = stats.gumbel_r(3, 2)
    x = td.sample("passive", td.Polynomials(1, 1, distribution=distribution), 5000)
    assert stats.kstest(x, distribution.cdf).pvalue > 0.01


def test_points_within_windows_follow_the_conditional_distribution():
    space = td.Trigonometric(1, period=24, distribution=stats.norm(23, 3))
    x = td.sample("passive", space, 20_000, within=[(22, 2), (5, 6)])
    probabilities = np.diff(stats.norm(23, 3).cdf([[22, 26], [29, 30]]))[:, 0]
    is_in_second = (x >= 5) & (x <= 6)
    assert (is_in_second | (x >= 22) | (x <= 2)).all()
    assert is_in_second.mean() == pytest.approx(probabilities[1] / probabilities.sum(), rel=0.15)


@pytest.mark.parametrize(
    ("distribution", "limits"),
    [(stats.vonmises(3, 1), (1 - np.pi, 1 + np.pi)), (stats.norm(2, 1.5), (-15, 19))],
)
@pytest.mark.parametrize("order", [40, (2, 1)])
def test_harmonics_are_orthonormal_under_the_wrapped_distribution(distribution, limits, order):
    space = td.Trigonometric(order, distribution=distribution)
    nodes = np.linspace(*limits, 600, endpoint=False)
    x = np.stack(np.meshgrid(*[nodes] * space.input_count), -1).reshape(-1, space.input_count)
    gram = compute_gram_matrix(space, x, distribution.pdf(x).prod(1))
    np.testing.assert_allclose(gram, np.eye(space.dimension), atol=1e-9)


def test_distribution_on_too_little_of_the_period_is_refused():
    with pytest.raises(td.InputError, match="too little of the period"):
        td.Trigonometric(12, distribution=stats.uniform(0, 0.5))


@pytest.mark.parametrize(("order", "size"), [(2, 9), (30, 400)])
def test_no_fast_path_of_the_uniform_circle_applies(order, size):
    distribution = stats.vonmises(2)
    space, uniform_space = (
        td.Trigonometric(order, distribution=distribution),
        td.Trigonometric(order),
    )
    x = td.sample("jittered", uniform_space, size)
    nodes = np.linspace(-np.pi, np.pi, 500, endpoint=False)
    gram = compute_gram_matrix(uniform_space, nodes, distribution.pdf(nodes))
    rows = uniform_space.basis(x)
    expected = np.trace(np.linalg.solve(rows.T @ rows, gram))
    assert td.variance(space, x) == pytest.approx(expected, rel=1e-8)
    assert td.learning_curve(space, x)[-1] == pytest.approx(expected, rel=1e-8)
    assert td.fit(space, x, np.sin(x)).predict([0.3]) == pytest.approx(np.sin(0.3))


def test_variance_is_the_mean_prediction_variance_under_the_distribution():
    distribution = stats.gamma(3)
    x = np.array([0.1, 1, 2, 4, 7, 7.5, 12])
    covariance = np.linalg.inv(np.vander(x, 4).T @ np.vander(x, 4))

    def compute_integrand(z):
        row = np.vander([z], 4)[0]
        return row @ covariance @ row * distribution.pdf(z)

    expected = integrate.quad(compute_integrand, 0, np.inf)[0]
    assert td.variance(td.Polynomials(3, 1, distribution=distribution), x) == pytest.approx(
        expected
    )


def test_design_for_a_distribution_is_better_than_equispaced_points():
    space = td.Trigonometric(2, distribution=stats.vonmises(3))
    plan = td.design(space, 10)
    equispaced = td.sample("equispaced", space, 10)
    assert np.diff(np.sort(equispaced)) == pytest.approx(2 * np.pi / 10)
    assert plan.lower_bound <= plan.variance < 0.9 * td.variance(space, equispaced)
    assert plan.efficiency > 0.9


def test_no_bound_is_claimed_beyond_the_search_box():
    space = td.Polynomials(1, 1, distribution=stats.norm())
    plan = td.design(space, 4)
    assert np.abs(plan.points) == pytest.approx(space.domain.upper[0, 0])
    assert td.score(space, [-50, -50, 50, 50]).lower_bound is None
    assert np.isnan(compute_bound_constant(space, space.domain, 1.0))
    assert compute_bound_constant(space, space.restrict_domain([(-2, 2)]), 1.0) == pytest.approx(
        1.25, rel=1e-3
    )


@pytest.mark.parametrize("method", sorted(set(list_method_names()) - {"equispaced", "replicated"}))
def test_every_method_determines_the_fit(method, space):
    def observe_values(x):
        return np.sin(99 * space.validate_points(x).sum(1))

    x = td.sample(method, space, 4 * space.dimension, observe=observe_values)
    assert td.variance(space, x) < np.inf


def test_custom_functions_are_orthonormal_on_several_normal_inputs():
    functions = [lambda x: 1, lambda x: x, lambda x: x**2, lambda x: np.exp(x.sum(1) / 3)]
    space = td.Custom(functions, distribution=[stats.norm()] * 2)
    x = np.stack(np.meshgrid(HERMITE_NODES, HERMITE_NODES), -1).reshape(-1, 2)
    gram = compute_gram_matrix(space, x, np.outer(HERMITE_WEIGHTS, HERMITE_WEIGHTS).ravel())
    np.testing.assert_allclose(gram, np.eye(6), atol=1e-4)


def test_custom_region_may_only_repeat_the_support():
    assert td.Custom([np.ones_like], (0, 1), distribution=stats.beta(2, 2)).dimension == 1
    with pytest.raises(td.InputError, match="support of distribution"):
        td.Custom([np.ones_like], (0, 2), distribution=stats.beta(2, 2))


@pytest.mark.parametrize("skew", [-0.5, 0.5, 2])
def test_density_that_ends_inside_its_declared_support_has_all_moments(skew):
    shape = 4 / skew**2
    nodes, weights = special.roots_genlaguerre(NODE_COUNT, shape - 1)
    space = td.Polynomials(10, 1, distribution=stats.pearson3(skew))
    gram = compute_gram_matrix(space, (nodes - shape) * skew / 2, weights)
    np.testing.assert_allclose(gram, np.eye(11), atol=1e-10)


def test_only_very_heavy_tails_cannot_be_wrapped():
    assert td.Trigonometric(2, distribution=stats.t(5)).dimension == 5
    with pytest.raises(td.InputError, match=r"cauchy\(\) is too wide"):
        td.Trigonometric(2, distribution=stats.cauchy())


def test_functions_of_sines_and_cosines_name_the_distribution_as_the_obstacle():
    space, x = td.Trigonometric(1, 24, stats.norm(12, 4)), np.arange(0, 24, 2)
    for call in (
        lambda: td.power(space, x, 1),
        lambda: td.smallest_design(space, power=0.8, amplitude=1),
        lambda: td.fit(space, x, np.sin(x)).terms,
        lambda: td.design(space, 8, trend=1),
    ):
        with pytest.raises(td.InputError, match="distribution"):
            call()
