"""The orthonormalization of `Custom`, checked against closed-form Gram matrices.

Each case is a tuple (functions, region, Gram matrix).
"""

import itertools

import numpy as np
import pytest

import trigdesign as td


def list_exponents(input_count, degree):
    terms = itertools.combinations_with_replacement(range(input_count + 1), degree)
    return np.array([np.bincount(factors, minlength=input_count + 1)[1:] for factors in terms])


def build_product_case(transform, compute_moment, input_count, degree, bounds=(0, 1)):
    """Return the monomials in transform(x), whose kth univariate moment is compute_moment(k)."""
    exponents = list_exponents(input_count, degree)
    functions = [lambda x, e=e: (transform(x[:, e > 0]) ** e[e > 0]).prod(1) for e in exponents]
    moments = np.array([1, *map(compute_moment, range(1, 2 * degree + 1))])
    return functions, [bounds] * input_count, moments[exponents[:, None] + exponents].prod(2)


def build_intercept_case(function, region, mean, mean_square):
    """Return the constant and one function with known first and second moments."""
    return [lambda x: 1, function], region, np.array([[1, mean], [mean, mean_square]])


def build_monomial_case(input_count, degree):
    return build_product_case(np.asarray, lambda k: 1 / (k + 1), input_count, degree)


def build_exponential_case(input_count):
    return build_product_case(
        lambda x: np.exp(3 * x), lambda k: np.sinh(3 * k) / (3 * k), input_count, 1, (-1, 1)
    )


HIGH_ACCURACY_CASES = {
    "quartic on 2 inputs": build_monomial_case(2, 4),
    "quadratic on 11 inputs": build_monomial_case(11, 2),
    "linear on 17 inputs": build_monomial_case(17, 1),
    "exponentials on 3 inputs": build_exponential_case(3),
    "exponentials on 9 inputs": build_exponential_case(9),
    "exponentials on 20 inputs": build_exponential_case(20),
    "cosine with 365 cycles": build_intercept_case(
        lambda x: np.cos(2 * np.pi * x), (0, 365), 0, 0.5
    ),
    "narrow indicator": build_intercept_case(
        lambda x: np.abs(x - 0.31337) < 5e-5, (0, 1), 1e-4, 1e-4
    ),
    "undefined at the center": build_intercept_case(lambda x: x / np.abs(x), (-5, 5), 0, 1),
    "product of 8 inputs": build_intercept_case(lambda x: x.prod(1), [(-1, 1)] * 8, 0, 3.0**-8),
    "weak interaction": build_intercept_case(
        lambda x: x[:, 0] + x[:, 1] * x[:, 2] / 100, [(-1, 1)] * 4, 0, 1 / 3 + 1 / 9e4
    ),
    "endpoint singularity": build_intercept_case(np.log, (0, 1), -1, 2),
}
DISK_AREA = np.pi * 0.006**2
LOW_ACCURACY_CASES = {
    "Gaussian on 4 inputs": build_intercept_case(
        lambda x: np.exp(-(x**2).sum(1)), [(-5, 5)] * 4, np.pi**2 / 1e4, np.pi**2 / 4e4
    ),
    "hourly indicators over 30 days": (
        lambda t: np.floor(24 * t)[:, None] % 24 == np.arange(24),
        (0, 30),
        np.eye(24) / 24,
    ),
    "indicator of a small disk": build_intercept_case(
        lambda x: np.hypot(*(x - 0.47).T) < 0.006, [(0, 1)] * 2, DISK_AREA, DISK_AREA
    ),
    "steps on 6 inputs": build_product_case(lambda x: x > 0.93, lambda k: 0.07, 6, 1),
    "interaction that vanishes on the axes": build_intercept_case(
        lambda x: x[:, :3].prod(1), [(-1, 1)] * 13, 0, 1 / 27
    ),
}


def compute_gram_error(space, gram):
    return np.abs(space.transform.T @ gram @ space.transform - np.eye(len(gram))).max()


@pytest.mark.parametrize("name", HIGH_ACCURACY_CASES)
def test_gram_error_is_below_1e_9(name):
    functions, region, gram = HIGH_ACCURACY_CASES[name]
    assert compute_gram_error(td.Custom(functions, region), gram) < 1e-9


@pytest.mark.parametrize("name", LOW_ACCURACY_CASES)
def test_reported_accuracy_bounds_the_gram_error(name):
    functions, region, gram = LOW_ACCURACY_CASES[name]
    space = td.Custom(functions, region)
    assert compute_gram_error(space, gram) < 2 * space.accuracy < 1e-3


def test_small_node_count_does_not_reduce_accuracy():
    functions, region, gram = HIGH_ACCURACY_CASES["cosine with 365 cycles"]
    assert compute_gram_error(td.Custom(functions, region, nodes=20), gram) < 1e-9


def test_large_node_count_resolves_a_narrower_feature():
    functions, region, gram = build_intercept_case(
        lambda x: np.abs(x - 0.31337) < 1e-6, (0, 1), 2e-6, 2e-6
    )
    assert compute_gram_error(td.Custom(functions, region, nodes=10**6), gram) < 1e-7


@pytest.mark.parametrize(
    "arguments",
    [
        {"functions": [np.ones_like, np.reciprocal], "region": (0, 1)},
        {"functions": [np.ones_like, lambda x: x**-0.45], "region": (0, 1)},
        {
            "functions": LOW_ACCURACY_CASES["steps on 6 inputs"][0],
            "region": [(0, 1)] * 6,
            "tolerance": 1e-8,
        },
    ],
)
def test_unattainable_tolerance_raises_input_error(arguments):
    with pytest.raises(td.InputError, match="cannot be made orthonormal to the tolerance"):
        td.Custom(**arguments)


def test_linear_design_on_twenty_inputs_is_near_optimal():
    space = td.Custom(lambda x: np.c_[np.ones(len(x)), x], [(-1, 1)] * 20)
    plan = td.design(space, 24, effort=0.3)
    rows = np.c_[np.ones(24), plan.points * 3**0.5]
    assert plan.variance == pytest.approx(np.linalg.inv(rows.T @ rows).trace())
    # A Hadamard matrix is optimal, with J = (1 + 20/3)/24.
    assert 23 / 72 <= plan.variance < 1.25 * 23 / 72
