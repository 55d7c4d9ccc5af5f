"""Test errors of the surrogate and of its peers, and the coverage of the surrogate's intervals.

An error cell is the median over the seeds of the root mean square test error, divided by that of
the best function in the space. A trial is one size and one seed.
"""

import itertools
import math
from fractions import Fraction
from functools import cache

import numpy as np
from scipy import stats

import trigdesign as td
from benchmarks.measure import print_table_header, print_table_row
from benchmarks.misspecification.peer_runner import GAUSSIAN_PROCESS, LARS, WAFP

SEED_COUNT = 5
# Samples per basis function. They are exact fractions, because the sizes are rounded up.
OVERSAMPLING_RATIOS = (Fraction("1.2"), Fraction(2))
SIZE_LABELS = tuple(f"{float(ratio):g}μ" for ratio in OVERSAMPLING_RATIOS)
WAFP_CANDIDATES_PER_DIMENSION = 10
INTERVAL_LEVEL = 0.95


def list_trials(problem):
    """Return the pairs (size, seed) of `problem`, sorted by size."""
    sizes = [math.ceil(ratio * problem.dimension) for ratio in OVERSAMPLING_RATIOS]
    return list(itertools.product(sizes, range(SEED_COUNT)))


def build_space(problem):
    """Return the trigdesign space of `problem`."""
    if problem.has_normal_inputs:
        return td.Polynomials(problem.order, problem.input_count, distribution=problem.marginal)
    return td.Polynomials(problem.order, problem.input_count, box=(-1, 1))


def fit_robust_surrogate(problem, size, seed):
    """Return the surrogate that is fitted to a robust design of `size` points."""
    space = build_space(problem)
    x = td.sample("robust", space, size, seed=seed)
    return td.fit_surrogate(space, x, problem.evaluate_target(x))


@cache
def fit_all_surrogates(problem):
    """Return the surrogate of each trial. The error and coverage tables share them."""
    return [fit_robust_surrogate(problem, size, seed) for size, seed in list_trials(problem)]


def compute_surrogate_errors(problem):
    """Return each trial's test error of the projection on the space, and of the whole surrogate."""
    test_basis = build_space(problem).basis(problem.test_x)
    surrogates = fit_all_surrogates(problem)
    return {
        "Ours, in the space": [
            problem.compute_test_error(test_basis @ each.coefficients) for each in surrogates
        ],
        "Ours, whole": [
            problem.compute_test_error(each.predict(problem.test_x)) for each in surrogates
        ],
    }


def compute_peer_errors(problem):
    """Return each trial's test error, by peer."""
    wafp_requests = []
    sobol_requests = []
    for size, seed in list_trials(problem):
        x = problem.sample_christoffel(WAFP_CANDIDATES_PER_DIMENSION * problem.dimension, seed)
        basis, y = problem.evaluate_basis(x), problem.evaluate_target(x)
        wafp_requests.append({"candidate_basis": basis, "candidate_y": y, "size": size})
        x = problem.sample_sobol(size, seed)
        y = problem.evaluate_target(x)
        sobol_requests.append({"x": x, "y": y, "test_x": problem.test_x, "test_y": problem.test_y})
    lars_requests = [
        request | {"has_normal_inputs": problem.has_normal_inputs} for request in sobol_requests
    ]
    test_basis = problem.evaluate_basis(problem.test_x)
    return {
        "WAFP": [
            problem.compute_test_error(test_basis @ coefficients)
            for coefficients in WAFP.run_cached("fit_coefficients", wafp_requests)
        ],
        "Gaussian process": GAUSSIAN_PROCESS.run_cached("compute_test_error", sobol_requests),
        "LARS": LARS.run_cached("compute_test_error", lars_requests),
    }


def compute_error_cells(problem, errors_by_method):
    """Return each method's median error at each size, relative to `problem.best_error`."""
    return {
        method: np.median(np.reshape(errors, (-1, SEED_COUNT)), axis=1) / problem.best_error
        for method, errors in errors_by_method.items()
    }


def format_cell(values):
    """Return the values at all sizes as one table cell, with three significant digits."""
    return " / ".join(f"{value:.3g}" for value in values)


def print_error_table(problems):
    """Print the relative errors on `problems`, and a summary of the best peer's over ours."""
    versions = ", ".join(peer.format_versions() for peer in (WAFP, GAUSSIAN_PROCESS, LARS))
    print(f"\nTest error over the best in the space, at {' / '.join(SIZE_LABELS)}. {versions}.")
    methods = ("WAFP", "Ours, in the space", "Gaussian process", "LARS", "Ours, whole")
    print_table_header("Function", *methods, "Best peer / ours")
    ratios = {}
    for problem in problems:
        peer_cells = compute_error_cells(problem, compute_peer_errors(problem))
        cells = peer_cells | compute_error_cells(problem, compute_surrogate_errors(problem))
        problem_ratios = np.min(list(peer_cells.values()), axis=0) / cells["Ours, whole"]
        method_cells = [format_cell(cells[method]) for method in methods]
        print_table_row(problem.name, *method_cells, format_cell(problem_ratios))
        for size_label, ratio in zip(SIZE_LABELS, problem_ratios, strict=True):
            ratios[f"{problem.name} at {size_label}"] = ratio
    worst_cell = min(ratios, key=ratios.get)
    print(
        f"\nBest peer / ours: geometric mean {stats.gmean(list(ratios.values())):.3g}; "
        f"worst cell {ratios[worst_cell]:.3g} ({worst_cell})."
    )


def print_coverage_table(problems):
    """Print the fraction of test values inside the surrogate's interval, averaged over seeds."""
    print(f"\nFraction of the test points inside the {INTERVAL_LEVEL:.0%} interval.")
    print_table_header("Function", *SIZE_LABELS)
    for problem in problems:
        fractions = []
        for surrogate in fit_all_surrogates(problem):
            lower, upper = surrogate.interval(problem.test_x, level=INTERVAL_LEVEL)
            fractions.append(np.mean((lower <= problem.test_y) & (problem.test_y <= upper)))
        means = np.reshape(fractions, (-1, SEED_COUNT)).mean(1)
        print_table_row(problem.name, *(f"{mean:.3f}" for mean in means))
