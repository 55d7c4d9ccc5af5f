"""R², the F test and the power for user-defined functions, with or without a constant."""

import numpy as np
import pytest
from scipy import stats

import trigdesign as td

X = np.linspace(0.05, 2.95, 24)
INDICATORS = [lambda x, level=level: 1.0 * (np.floor(x) == level) for level in range(3)]
FUNCTIONS_WITH_CONSTANT = {
    "first": [np.ones_like, np.asarray],
    "last": [np.asarray, np.ones_like],
    "scaled": [np.asarray, lambda x: -3 + 0 * x, np.square],
    "indicators": [np.asarray, *INDICATORS],
    "combination": [lambda x: 1e-6 * x, lambda x: 1e6 * (1 - x)],
}
FUNCTIONS_WITHOUT_CONSTANT = {
    "one": [np.asarray],
    "two": [np.asarray, np.square],
    "nearly constant": [lambda x: 1e6 + x],
}
for_each_space_class = pytest.mark.parametrize("space_class", [td.Custom, td.Features])


def build_case(space_class, functions):
    """Return the space, the points that correspond to `X`, and the model matrix."""
    matrix = np.column_stack([function(X) for function in functions])
    if space_class is td.Custom:
        return td.Custom(functions, (0, 3)), X, matrix
    return td.Features(matrix), np.arange(len(X)), matrix


def compute_rss(matrix, y, variances):
    whitened_y = y / np.sqrt(variances)[:, None]
    q_factor, _ = np.linalg.qr(matrix / np.sqrt(variances)[:, None])
    return np.sum((whitened_y - q_factor @ (q_factor.T @ whitened_y)) ** 2, axis=0)


@for_each_space_class
@pytest.mark.parametrize("name", FUNCTIONS_WITH_CONSTANT)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_r_squared_and_p_value_compare_with_the_constant_fit(space_class, name, is_weighted, rng):
    space, points, matrix = build_case(space_class, FUNCTIONS_WITH_CONSTANT[name])
    y = 5 + X[:, None] / 2 + rng.normal(size=(len(X), 2))
    variances = 1 + is_weighted * X
    rss = compute_rss(matrix, y, variances)
    total = compute_rss(np.ones((len(X), 1)), y, variances)
    tested_count, dof = space.dimension - 1, len(X) - space.dimension
    expected_p_value = stats.f.sf((total - rss) / tested_count / (rss / dof), tested_count, dof)
    model = td.fit(space, points, y, variances, rescale=True)
    assert model.r_squared == pytest.approx(1 - rss / total)
    assert model.p_value == pytest.approx(expected_p_value)
    known_noise_model = td.fit(space, points, y[:, 0], variances)
    assert known_noise_model.p_value == pytest.approx(stats.chi2.sf(total - rss, tested_count)[0])


@for_each_space_class
@pytest.mark.parametrize("name", FUNCTIONS_WITHOUT_CONSTANT)
def test_all_coefficients_are_tested_without_a_constant(space_class, name, rng):
    space, points, matrix = build_case(space_class, FUNCTIONS_WITHOUT_CONSTANT[name])
    y = X / 3 + rng.normal(size=len(X))
    [rss] = compute_rss(matrix, y[:, None], np.ones(len(X)))
    dof = len(X) - space.dimension
    statistic = (y @ y - rss) / space.dimension / (rss / dof)
    model = td.fit(space, points, y)
    assert np.isnan(model.r_squared)
    assert model.p_value == pytest.approx(stats.f.sf(statistic, space.dimension, dof))
    with pytest.raises(td.InputError, match="terms need a space of sines"):
        _ = model.terms


@for_each_space_class
def test_constant_alone_has_no_test(space_class):
    space, points, _ = build_case(space_class, [np.ones_like])
    model = td.fit(space, points, X)
    assert np.isnan([model.r_squared, model.p_value]).all()


def test_function_must_be_constant_on_the_domain_too():
    space = td.Custom([lambda x: np.maximum(x, 1), np.square], region=(0, 1), domain=(0, 3))
    assert np.isnan(td.fit(space, X, np.sin(X)).r_squared)


@for_each_space_class
@pytest.mark.parametrize(
    ("functions", "projector", "tested_count"),
    [
        ([np.ones_like, np.asarray], np.diag([0, 1]), 1),
        ([np.asarray, np.ones_like], np.diag([1, 0]), 1),
        ([np.asarray, np.square], np.eye(2), 2),
        (INDICATORS, np.eye(3) - 1 / 3, 2),
    ],
)
def test_power_excludes_only_the_constant(space_class, functions, projector, tested_count):
    space, points, matrix = build_case(space_class, functions)
    covariance = np.linalg.inv(matrix[:19].T @ matrix[:19])
    max_variance = np.linalg.eigvalsh(projector @ covariance @ projector).max()
    dof = 19 - space.dimension
    expected = stats.ncf.sf(
        stats.f.isf(0.05, tested_count, dof), tested_count, dof, 1 / max_variance
    )
    assert td.power(space, points[:19], amplitude=1) == pytest.approx(expected)
