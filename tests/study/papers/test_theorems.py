"""Numerical tests of each result of the papers P1 and P2, listed in docs/mathematics.md."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.cases import build_covariance, for_each_noise, sample_spread_points
from support.oracles import compute_learning_operator, compute_reference_variance

import trigdesign as td

# The dimension μ is 7.
SPACE = td.Trigonometric(3)


def compute_fit_operator(space, x, noise):
    """Return the matrix, of shape (μ, m), by which `td.fit` maps values to coefficients."""
    columns = [td.fit(space, x, unit_vector, noise).coefficients for unit_vector in np.eye(len(x))]
    return np.array(columns).T


def test_definition_1_no_other_projection_has_less_variance(rng):
    x = sample_spread_points(SPACE, 12)
    covariance = build_covariance("correlated", 12, rng)
    design_matrix = SPACE.basis(x)
    operator = compute_fit_operator(SPACE, x, covariance)
    np.testing.assert_allclose(operator @ design_matrix, np.eye(7), atol=1e-10)
    # A perturbation that acts only on the residuals keeps the operator a left inverse.
    residual_projector = np.eye(12) - design_matrix @ np.linalg.pinv(design_matrix)
    for _ in range(50):
        perturbed = operator + 0.01 * rng.normal(size=operator.shape) @ residual_projector
        assert np.trace(perturbed @ covariance @ perturbed.T) > td.variance(SPACE, x, covariance)


@pytest.mark.parametrize("size", [4, 7, 15])
def test_p1_proposition_1_equal_noise_gives_the_pseudo_inverse(size):
    x = sample_spread_points(SPACE, size)
    np.testing.assert_allclose(
        compute_fit_operator(SPACE, x, 3.0), np.linalg.pinv(SPACE.basis(x)), atol=1e-10
    )


@given(st.integers(7, 30), st.integers(0, 10**6))
def test_p1_theorem_1_only_a_tight_design_meets_the_bound(size, seed):
    x = td.sample("passive", SPACE, size, seed)
    assert td.variance(SPACE, x, 2.0) > 2 * 7 / size * (1 + 1e-6)


def test_p1_theorem_1_on_the_icosahedron():
    """The icosahedron attains the bound μ/m on the sphere, and a distorted one does not."""
    ring = [(2 * np.pi * k / 10, (-1) ** k * np.arctan(0.5)) for k in range(10)]
    vertices = [(0, np.pi / 2), (0, -np.pi / 2), *ring]
    assert td.variance(td.Sphere(2), vertices) == pytest.approx(9 / 12, rel=1e-12)
    assert td.variance(td.Sphere(2), np.array(vertices) * [1, 0.95]) > 9 / 12 * 1.001


def test_p1_theorem_1_requires_a_constant_kernel_diagonal():
    assert td.variance(td.Legendre(1), [-1, 1]) < 2 / 2


def test_p1_lemma_1(rng):
    """The fit recovers the signal, scales noise in the range of A by 1/√m and removes the rest."""
    x = td.sample("equispaced", SPACE, 16)
    design_matrix = SPACE.basis(x)
    operator = compute_fit_operator(SPACE, x, 1.0)
    coefficients = rng.normal(size=7)
    noise = rng.normal(size=16)
    projected_noise = design_matrix @ np.linalg.lstsq(design_matrix, noise)[0]
    norm = np.linalg.norm
    np.testing.assert_allclose(operator @ design_matrix @ coefficients, coefficients)
    assert norm(design_matrix @ coefficients) == pytest.approx(4 * norm(coefficients))
    assert norm(operator @ projected_noise) == pytest.approx(norm(projected_noise) / 4)
    np.testing.assert_allclose(operator @ (noise - projected_noise), 0, atol=1e-14)


@pytest.mark.parametrize("order", [0, 4, 30, (2, 3), (1, 1, 2)])
def test_p1_theorem_2(order):
    """Equispaced points, with any shift, attain J = μ/m at every m ≥ μ."""
    space = td.Trigonometric(order)
    for size in range(space.dimension, space.dimension + 12):
        x = td.sample("equispaced", space, size) + 0.37
        assert np.sum(np.linalg.pinv(space.basis(x)) ** 2) == pytest.approx(space.dimension / size)
        assert td.variance(space, x) == pytest.approx(space.dimension / size)


def test_p1_theorem_3():
    """The replicated design attains the bound at the multiples of μ, and not between them."""
    variances = td.learning_curve(SPACE, td.sample("replicated", SPACE, 28))
    ratios_to_bound = variances * np.arange(1, 29) / 7
    np.testing.assert_allclose(ratios_to_bound[6::7], 1)
    assert ratios_to_bound[7:13].min() > 1.05


@pytest.mark.parametrize("method", ["equispaced", "replicated"])
@pytest.mark.parametrize("order", [3, 40])
def test_p1_theorem_4(method, order, rng):
    """On an optimal design, the fit is a kernel sum that needs no inverse."""
    space = td.Trigonometric(order)
    x = rng.permutation(td.sample(method, space, 3 * space.dimension) + 0.1)
    y = rng.normal(size=len(x))
    test_points = rng.uniform(-3, 3, 5)
    model = td.fit(space, x, y)
    kernel_sum = space.kernel(test_points, x) @ y / len(x)
    np.testing.assert_allclose(model.predict(test_points), kernel_sum, atol=1e-12)
    # A scalar factor shows that the tight design was detected, and no matrix was formed.
    assert isinstance(model.covariance_factor, float)


@pytest.mark.parametrize("sample_count", [3, 7, 21, 25])
def test_p1_theorem_5(sample_count, rng):
    """The μ running means of the replicated design give the least-squares fit."""
    learner = td.StreamingLearner(SPACE, 2.0)
    y = rng.normal(size=sample_count)
    x = []
    for value in y:
        x.append(learner.next_point())
        learner.add(value)
    np.testing.assert_allclose(learner.coefficients, np.linalg.pinv(SPACE.basis(x)) @ y, atol=1e-12)
    assert learner.variance == pytest.approx(td.variance(SPACE, x, 2.0))


def test_error_is_bias_plus_variance_by_monte_carlo(rng):
    x = sample_spread_points(SPACE, 5)
    covariance = build_covariance("correlated", 5, rng)
    coefficients = rng.normal(size=7)
    design_matrix = SPACE.basis(x)
    noise = rng.multivariate_normal(np.zeros(5), covariance, 40_000)
    operator = compute_fit_operator(SPACE, x, covariance)
    estimates = (design_matrix @ coefficients + noise) @ operator.T
    errors = ((estimates - coefficients) ** 2).sum(1)
    noise_free_estimate = np.linalg.pinv(design_matrix) @ design_matrix @ coefficients
    bias = np.sum((noise_free_estimate - coefficients) ** 2)
    standard_error = errors.std() / 200
    assert abs(errors.mean() - bias - td.variance(SPACE, x, covariance)) < 3 * standard_error


@for_each_noise
def test_p2_proposition_2_and_theorem_1(kind, rng):
    """Incremental updates match the batch fit, and the predicted change in J is the actual one."""
    x = sample_spread_points(SPACE, 18)
    # One point is repeated before m = μ, and one after.
    x[4] = x[1]
    x[12] = x[2]
    design_matrix = SPACE.basis(x)
    covariance = build_covariance(kind, 18, rng)
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    eigenvalues = np.where(eigenvalues > 1e-12, eigenvalues, 0)
    noise = eigenvectors @ (np.sqrt(eigenvalues) * rng.normal(size=18))
    y = design_matrix @ (rng.normal(size=7) + 1j * rng.normal(size=7)) + noise

    learner = td.IncrementalLearner(SPACE)
    previous_variance = 0
    for m in range(18):
        sample_noise = {"variance": covariance[m, m].real, "covariance": covariance[:m, m]}
        predicted_change = learner.variance_change([x[m]], **sample_noise)[0]
        learner.add(x[m], y[m], **sample_noise)
        prefix = slice(m + 1)
        batch_operator = compute_learning_operator(
            design_matrix[prefix], covariance[prefix, prefix]
        )
        batch_variance = compute_reference_variance(
            design_matrix[prefix], covariance[prefix, prefix]
        )
        np.testing.assert_allclose(learner.coefficients, batch_operator @ y[prefix], atol=1e-7)
        assert learner.variance == pytest.approx(batch_variance, abs=1e-7)
        assert predicted_change == pytest.approx(batch_variance - previous_variance, abs=1e-7)
        previous_variance = batch_variance


def test_p2_equation_21_is_too_large_by_one(rng):
    """Evaluate the published increase in J for a fifth sample, with the paper's symbols."""
    x = sample_spread_points(SPACE, 5)
    covariance = build_covariance("correlated", 5, rng)
    design_matrix = SPACE.basis(x[:4])
    psi = SPACE.basis(x[4])[0]
    u_inverse = np.linalg.inv(design_matrix @ design_matrix.T + covariance[:4, :4])
    v_pseudo_inverse = np.linalg.pinv(design_matrix.T @ u_inverse @ design_matrix, 1e-10)
    s = design_matrix @ psi + covariance[:4, 4]
    t = u_inverse @ s
    alpha = psi @ psi + covariance[4, 4] - t @ s
    xi = psi - design_matrix.T @ t
    squared_residual = psi @ (psi - np.linalg.pinv(design_matrix) @ design_matrix @ psi)
    published_increase = (alpha + xi @ v_pseudo_inverse @ xi) / squared_residual
    actual_increase = np.diff(td.learning_curve(SPACE, x, covariance))[-1]
    assert actual_increase == pytest.approx(published_increase - 1)


@pytest.mark.parametrize("kind", ["equal", "unequal", "correlated"])
def test_p2_proposition_3(kind, rng):
    """Up to m = μ, J increases and the bias decreases to zero. Afterwards J decreases."""
    x = sample_spread_points(SPACE, 20)
    covariance = build_covariance(kind, 20, rng)
    coefficients = rng.normal(size=7)
    y = SPACE.basis(x) @ coefficients
    biases = [
        np.sum((td.fit(SPACE, x[:m], y[:m], covariance[:m, :m]).coefficients - coefficients) ** 2)
        for m in range(1, 21)
    ]
    variance_changes = np.diff(td.learning_curve(SPACE, x, covariance))
    assert (variance_changes[:6] > 0).all()
    assert (variance_changes[6:] < 0).all()
    assert (np.diff(biases[:7]) < 0).all()
    assert max(biases[6:]) < 1e-20
