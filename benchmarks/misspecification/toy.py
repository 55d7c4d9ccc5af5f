"""Sugiyama's toy problem: a quadratic model of noisy values, with one normal input.

The target is a quadratic plus δ times an orthonormal Hermite polynomial of higher degree. That term
is orthogonal to the model, so the excess error is the mean squared distance from the quadratic.
"""

import math
from functools import partial

import numpy as np
from numpy.polynomial import Polynomial, hermite_e
from scipy import special, stats

import trigdesign as td
from benchmarks.measure import print_table_header, print_table_row

INPUT_MEAN = 0.2
INPUT_STANDARD_DEVIATION = 0.4
NOISE_STANDARD_DEVIATION = 0.3
SAMPLE_COUNT = 100
SEED_COUNT = 200
QUADRATIC = Polynomial([1, -1, 1])
# For each column, the degree of the Hermite polynomial and its coefficient δ.
OMITTED_TERMS = {
    "δ = 0": (3, 0),
    "Cubic, 0.05": (3, 0.05),
    "Cubic, 0.5": (3, 0.5),
    "Quartic, 0.5": (4, 0.5),
}
# A second seed entry, which makes the noise independent of a design with the same seed.
NOISE_STREAM = 1003
# Three Gauss-Hermite nodes integrate the square of a quadratic exactly.
NODES, NODE_WEIGHTS = hermite_e.hermegauss(3)


def evaluate_target(x, degree, coefficient):
    """Return the quadratic plus `coefficient` times the orthonormal polynomial of `degree`."""
    standardized = (x - INPUT_MEAN) / INPUT_STANDARD_DEVIATION
    hermite = special.eval_hermitenorm(degree, standardized) / math.sqrt(math.factorial(degree))
    return QUADRATIC(x) + coefficient * hermite


def compute_excess_errors(space, x, fit_model, seed):
    """Return the excess error of `fit_model(x, y)` in `space`, for each of `OMITTED_TERMS`."""
    noise = np.random.default_rng([seed, NOISE_STREAM]).normal(0, NOISE_STANDARD_DEVIATION, len(x))
    test_x = INPUT_MEAN + INPUT_STANDARD_DEVIATION * NODES
    errors = []
    for degree, coefficient in OMITTED_TERMS.values():
        model = fit_model(x, evaluate_target(x, degree, coefficient) + noise)
        residuals = space.basis(test_x) @ model.coefficients - QUADRATIC(test_x)
        errors.append(np.average(residuals**2, weights=NODE_WEIGHTS))
    return errors


def print_toy_table():
    """Print 1000 times each method's mean excess error over the seeds, with its standard error."""
    distribution = stats.norm(INPUT_MEAN, INPUT_STANDARD_DEVIATION)
    space = td.Polynomials(2, inputs=1, distribution=distribution)
    # Every seed of the search approximates the same optimum, so only the noise is redrawn.
    optimal_points = td.design(space, SAMPLE_COUNT).points

    def run_methods(seed):
        passive = td.collect("passive", space, SAMPLE_COUNT, seed)
        alice = td.collect("alice", space, SAMPLE_COUNT, seed)
        robust_points = td.sample("robust", space, SAMPLE_COUNT, seed=seed)
        designs_and_fits = {
            "Passive": (passive.x, partial(td.fit, space)),
            "ALICE, weighted fit": (alice.x, partial(td.fit, space, noise=1 / alice.weights)),
            "`td.design` for J": (optimal_points, partial(td.fit, space)),
            "Robust, GLS": (robust_points, partial(td.fit_surrogate, space)),
        }
        return {
            method: compute_excess_errors(space, x, fit_model, seed)
            for method, (x, fit_model) in designs_and_fits.items()
        }

    results = [run_methods(seed) for seed in range(SEED_COUNT)]
    print(f"\n1000 × the mean excess error over {SEED_COUNT} seeds, ± its standard error.")
    print_table_header("Method", *OMITTED_TERMS)
    for method in results[0]:
        columns = 1000 * np.transpose([result[method] for result in results])
        print_table_row(method, *(f"{each.mean():.2f} ± {stats.sem(each):.2f}" for each in columns))
