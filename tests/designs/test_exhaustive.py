"""Exhaustive search finds the optimum of a small problem and reports an efficiency of 1."""

import itertools
import math

import numpy as np
import pytest

import trigdesign as td
from benchmarks.scorer import CRITERION_FORMULAS, build_harmonic_rows, evaluate_reference_criterion
from trigdesign.designs.problem.builder import build_problem
from trigdesign.designs.search.exhaustive.enumeration import enumerate_designs

FREQUENCIES = np.array([1, 3]) / 24
SPACE = td.Frequencies([1, 3], period=24)


def list_reference_designs(x, size, repeats=True, spacing=0.0):
    """Return the indices into `x` of every allowed design, one per row, using itertools."""
    combine = itertools.combinations_with_replacement if repeats else itertools.combinations
    designs = np.array(list(combine(range(len(x)), size)))
    sorted_points = np.sort(x[designs])
    return designs[np.diff(sorted_points, append=sorted_points[:, :1] + 24).min(1) >= spacing]


@pytest.mark.parametrize(
    ("candidate_count", "size", "constraints"),
    [
        (9, 4, {}),
        (5, 9, {}),
        (1, 3, {}),
        (9, 4, {"repeats": False}),
        (9, 7, {"repeats": False}),
        (6, 6, {"repeats": False}),
        (14, 5, {"spacing": 2.5}),
        (14, 1, {"spacing": 30}),
    ],
)
def test_enumeration_lists_every_design_once(candidate_count, size, constraints, rng):
    x = rng.uniform(0, 24, candidate_count)
    problem = build_problem(SPACE, candidates=x, prior=1, **constraints)
    enumeration = enumerate_designs(problem, size)
    designs = [enumeration.get_design_indices(i) for i in range(enumeration.design_count)]
    if size > 1:
        expected = list_reference_designs(x, size, **constraints)
    else:
        expected = np.arange(candidate_count)[:, None]
    assert sorted(tuple(sorted(indices)) for indices in designs) == list(map(tuple, expected))
    expected_sums = [x[indices].sum() for indices in designs]
    np.testing.assert_allclose(enumeration.sum_over_designs(x), expected_sums)


@pytest.mark.parametrize("seed", range(42))
def test_random_small_problem_matches_brute_force_with_a_tight_bound(seed):
    rng = np.random.default_rng(seed)
    name = list(CRITERION_FORMULAS)[seed % 7]
    x = rng.uniform(0, 24, rng.integers(9, 14))
    existing = rng.uniform(0, 24, rng.integers(3))
    constraints = [{}, {"repeats": False}, {"spacing": rng.uniform(0.3, 1.5)}][seed % 3]
    size = 5 - len(existing) + rng.integers(3)
    prediction_points = rng.uniform(0, 24, rng.integers(1, 7))
    variances = rng.uniform(0.5, 4, len(existing) + len(x))

    rows = build_harmonic_rows(np.r_[existing, x], FREQUENCIES) / np.sqrt(variances)[:, None]
    existing_rows = rows[: len(existing)]
    designs = list_reference_designs(x, size, **constraints)
    distances = abs((x[:, None] - existing + 12) % 24 - 12).min(1, initial=99)
    is_allowed = distances >= constraints.get("spacing", 0)
    design_rows = rows[len(existing) + designs[is_allowed[designs].all(1)]]
    information = existing_rows.T @ existing_rows + design_rows.mT @ design_rows
    region = prediction_points if name == "At" else np.linspace(0, 24, 2401)
    optimum = evaluate_reference_criterion(
        name, information, build_harmonic_rows(region, FREQUENCIES)
    ).min(initial=np.inf)

    criterion = td.At(prediction_points) if name == "At" else name
    options = {"noise": variances, "criterion": criterion, **constraints}
    if optimum == np.inf:
        with pytest.raises(td.InputError):
            td.design(SPACE, size, existing, x, **options)
        return
    plan = td.design(SPACE, size, existing, x, effort=0.01, **options)
    assert plan.value == pytest.approx(optimum, rel=2e-4 if name == "G" else 1e-8)
    assert plan.efficiency == 1 and plan.lower_bound == plan.value


def test_problem_just_below_the_enumeration_limit_is_solved_exactly():
    x = np.random.default_rng(5).uniform(3, 22, 32)
    assert 900_000 < math.comb(32, 6) <= 10**6
    plan = td.design(SPACE, 6, candidates=x, repeats=False)
    rows = build_harmonic_rows(x, FREQUENCIES)
    optimum = np.inf
    designs = itertools.combinations(range(32), 6)
    for _ in range(10):
        design_rows = rows[np.array(list(itertools.islice(designs, 91_000)))]
        information = design_rows.mT @ design_rows
        # The trace is constant, so only a design with a large determinant can be optimal.
        determinants = np.linalg.det(information)
        is_competitive = determinants > 0.2 * determinants.max()
        optimum = min(optimum, evaluate_reference_criterion("I", information[is_competitive]).min())
    assert plan.efficiency == 1 and plan.value == pytest.approx(optimum)


def test_nearly_noiseless_candidate_is_not_rejected_as_singular():
    space = td.Trigonometric(1, 24)
    x = np.arange(0.0, 24, 3.5)
    variances = np.r_[1e-13, np.ones(6)]
    plan = td.design(space, 3, candidates=x, noise=variances, repeats=False)
    subsets = map(list, itertools.combinations(range(7), 3))
    optimum = min(td.variance(space, x[subset], variances[subset]) for subset in subsets)
    assert 0 in plan.points and plan.value == pytest.approx(optimum)


def test_period_range_is_solved_exactly():
    x = np.arange(0.0, 48, 4.5)
    frequencies = np.linspace(1 / 28, 1 / 20, 401)
    space = td.PeriodRange((20, 28), span=(0, 48))
    plan = td.design(space, 5, candidates=x, repeats=False, criterion="power")
    designs = list_reference_designs(x, 5, repeats=False, spacing=-np.inf)
    rows = build_harmonic_rows(np.multiply.outer(frequencies, x[designs]), [1.0])
    assert plan.efficiency == 1
    assert plan.value == pytest.approx(
        evaluate_reference_criterion("power", rows.mT @ rows).max(0).min(), rel=1e-5
    )


def test_score_uses_the_proved_optimum_as_its_bound():
    x = np.arange(7.0, 23, 2)
    plan = td.design(SPACE, 6, candidates=x)
    assert td.score(SPACE, plan.points, candidates=x).efficiency == 1
    assert td.score(SPACE, x[:6], candidates=x).lower_bound == plan.value
