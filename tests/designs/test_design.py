"""`design`, `score` and `smallest_design`: optimality, constraints and edge cases."""

import itertools

import numpy as np
import pytest
from support.cases import for_each_space
from support.oracles import build_trigonometric_row_function, compute_exact_variance

import trigdesign as td
from benchmarks.tasks import TASKS
from trigdesign.designs.bounds.lower_bound import compute_lower_bound
from trigdesign.designs.problem.batched_linalg import compute_sensitivity_matrix
from trigdesign.designs.problem.builder import build_problem
from trigdesign.designs.search.design_search import create_design_search
from trigdesign.designs.search.effort import SearchEffort

HOURS = td.Trigonometric(2, period=24)


@pytest.mark.parametrize("name", TASKS)
def test_benchmark_task_meets_its_target_variance(name):
    task = TASKS[name]
    space = td.Trigonometric(task.order)
    plan = td.design(space, task.size, task.existing, task.candidates, noise=task.noise)
    assert plan.variance == pytest.approx(task.compute_variance(plan.points))
    assert 0.95 * task.target_variance < plan.lower_bound <= plan.variance <= task.target_variance
    assert len(plan.points) == task.size and np.isin(plan.points, task.candidates).all()


def compute_gaps(x, period=24):
    """Return the distances between consecutive points on the circle."""
    phases = np.sort(np.asarray(x) % period)
    return np.diff(phases, append=phases[0] + period)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", ["repeats", "distinct", "spaced", "existing", "correlated"])
def test_plan_and_bound_agree_with_brute_force(kind, seed):
    rng = np.random.default_rng(seed)
    existing = rng.uniform(0, 24, 2 if kind == "existing" else 0)
    candidates = rng.uniform(0, 22, 11)
    size = 6 - len(existing)
    all_points = np.r_[existing, candidates]
    noise_covariance = np.diag(rng.uniform(0.5, 3, len(all_points)))
    if kind == "correlated":
        noise_covariance += np.exp(-np.abs(all_points[:, None] - all_points) / 3)
    repeats = kind in {"repeats", "existing"}
    spacing = 1.0 if kind == "spaced" else 0.0
    combine = itertools.combinations_with_replacement if repeats else itertools.combinations
    rows = HOURS.basis(all_points)
    optimum = np.inf
    for combination in combine(range(len(existing), len(all_points)), size):
        indices = [*range(len(existing)), *combination]
        if len(set(indices)) >= 5 and compute_gaps(all_points[indices]).min() >= spacing:
            noise = (
                np.diag(noise_covariance.diagonal()[indices])
                if repeats
                else noise_covariance[np.ix_(indices, indices)]
            )
            eigenvalues = np.linalg.eigvalsh(
                rows[indices].T @ np.linalg.solve(noise, rows[indices])
            )
            optimum = min(optimum, (1 / np.abs(eigenvalues)).sum())
    plan = td.design(
        HOURS, size, existing, candidates, noise=noise_covariance, repeats=repeats, spacing=spacing
    )
    assert plan.variance == pytest.approx(optimum)
    assert plan.efficiency == 1
    # A problem this small is enumerated, so the local search and the bound are called directly.
    problem = build_problem(
        HOURS, existing, candidates, None, noise_covariance, repeats=repeats, spacing=spacing
    )
    search = create_design_search(problem, size, SearchEffort.from_arguments(1, 0, iter))
    (design,) = search.find_designs()
    assert problem.evaluate_criterion(design.points, design.candidate_indices) == pytest.approx(
        optimum
    )
    if kind == "correlated":
        assert compute_lower_bound(problem, size) is None
    else:
        assert 0.3 * optimum < compute_lower_bound(problem, size) <= optimum * (1 + 1e-12)


@for_each_space
def test_plan_is_efficient_and_its_bound_holds_on_a_fine_grid(space, rng):
    size = 3 * space.dimension
    plan = td.design(space, size, effort=0.3)
    assert plan.variance == pytest.approx(td.variance(space, plan.points))
    assert 0.95 < plan.efficiency <= 1
    # Many points approach the optimal approximate design, and so come closest to the bound.
    large_plan = td.design(
        space,
        8 * size,
        candidates=space.domain.build_grid([200 // space.input_count**3] * space.input_count),
        effort=0.05,
    )
    assert 8 * large_plan.variance >= plan.lower_bound * (1 - 1e-9)


def test_continuous_design_has_lower_variance_than_grid_design():
    grid_plan = td.design(HOURS, 8, candidates=np.arange(7, 23.1, 0.5))
    assert td.design(HOURS, 8, within=[(7, 23)]).variance < grid_plan.variance


def test_points_lie_in_wrapping_and_multiple_windows():
    wrapped, unwrapped = (td.design(HOURS, 9, within=[window]) for window in [(18, 10), (0, 16)])
    assert wrapped.variance == pytest.approx(unwrapped.variance)
    assert ((wrapped.points <= 10) | (wrapped.points >= 18)).all() and wrapped.points.max() < 24
    x = td.design(HOURS, 9, within=[(1, 4), (9, 9), (12, 20), (15, 21)]).points
    assert (((x >= 1) & (x <= 4)) | (x == 9) | ((x >= 12) & (x <= 21))).all()


@pytest.mark.parametrize("size", [6, 8, 9])
@pytest.mark.parametrize("candidates", [None, np.arange(0, 24, 0.05)])
def test_spacing_is_satisfied_up_to_the_maximum_packing(size, candidates):
    x = td.design(HOURS, size, candidates=candidates, within=[(7, 23)], spacing=2).points
    assert len(x) == size
    assert compute_gaps(x).min() >= 2 - 1e-9
    assert 7 - 1e-9 <= x.min() < x.max() <= 23 + 1e-9


def test_spacing_and_no_repeats_apply_to_existing_points():
    spaced_plan = td.design(HOURS, 6, [7, 23], within=[(7, 23)], spacing=1)
    assert compute_gaps([7, 23, *spaced_plan.points]).min() >= 1 - 1e-9
    distinct_plan = td.design(HOURS, 14, [7], within=[(7, 19)], repeats=False)
    assert compute_gaps([7, *distinct_plan.points]).min() > 0


def test_discontinuous_noise_on_a_continuous_domain_meets_its_target():
    task = TASKS["uneven-noise"]
    plan = td.design(td.Trigonometric(10), 40, noise=task.noise)
    assert 1.98 < plan.lower_bound < task.compute_variance(plan.points) < task.target_variance


@pytest.mark.parametrize("width", [1.0, 1e-3])
def test_ill_conditioned_narrow_arc_gives_an_accurate_efficient_plan(width):
    plan = td.design(td.Trigonometric(8), 20, within=[(0, width)])
    assert plan.variance == pytest.approx(
        compute_exact_variance(build_trigonometric_row_function(8), plan.points)
    )
    assert plan.variance > 1e20 and plan.efficiency > 0.85


def test_rare_candidates_needed_for_full_rank_are_selected(rng):
    candidates = np.column_stack([rng.uniform(-3, 3, 5000), np.zeros(5000)])
    candidates[1001:1007] = rng.uniform(-3, 3, (6, 2))
    assert (
        td.design(td.Trigonometric((1, 1)), 9, candidates=candidates, effort=0.1).variance < np.inf
    )


def test_same_seed_gives_the_same_plan():
    first, second = (td.design(HOURS, 7, [1, 2], seed=3).points for _ in range(2))
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("options", [{}, {"within": [(7, 23)]}, {"existing": np.arange(9.0)}])
@pytest.mark.parametrize("target", [0.31, 50])
def test_smallest_design_misses_its_target_with_one_point_fewer(options, target):
    plan = td.smallest_design(HOURS, target, **options)
    assert plan.variance <= target
    if len(plan.points) > (0 if "existing" in options else 5):
        assert td.design(HOURS, len(plan.points) - 1, **options).variance > target


def test_score_returns_the_efficiency_of_a_schedule():
    plan = td.score(HOURS, [0, 3, 6, 9, 12, 15])
    assert plan.efficiency == pytest.approx(5 / 6 / td.variance(HOURS, [0, 3, 6, 9, 12, 15]))
    assert td.score(HOURS, [0, 6, 12, 18] * 2).efficiency == 0


def test_next_point_is_optimal_after_clustered_existing_points():
    space = td.Trigonometric(3, 24)
    existing = 9 + np.arange(7) / 12
    candidates = np.arange(24.0)
    optimum = min(td.variance(space, [*existing, x]) for x in candidates)
    assert td.design(space, 1, existing, candidates).variance == pytest.approx(optimum, rel=1e-4)


def test_equal_phases_in_different_cycles_do_not_conflict():
    plan = td.design(HOURS, 5, np.arange(24), np.arange(24, 48), spacing=2)
    assert len(plan.points) == 5 and plan.points.min() >= 25


def test_correlated_candidates_may_have_equal_positions():
    noise = np.kron([[1, 0.5], [0.5, 1]], np.eye(3))
    plan = td.design(td.Trigonometric(1, 24), 6, candidates=[0, 8, 16] * 2, noise=noise)
    assert plan.variance == pytest.approx(0.75)


def test_score_agrees_with_design_and_efficiency_is_at_most_one():
    space = td.Trigonometric(1)
    options = {"candidates": [0, 0, 2, 4], "noise": [100, 1, 1, 1]}
    plan = td.design(space, 3, **options)
    assert td.score(space, plan.points, **options).variance == plan.variance
    assert 0.9 < td.score(space, [0, 2, 4], candidates=[0, 0.1, 0.2]).efficiency <= 1


@pytest.mark.parametrize("noise", [1e-200, 1e160])
def test_efficiency_is_invariant_to_the_noise_scale(noise):
    unscaled, scaled = (
        td.design(HOURS, 6, within=[(7, 20)], noise=variance) for variance in (1, noise)
    )
    assert scaled.efficiency == pytest.approx(unscaled.efficiency)


def test_plan_is_efficient_for_a_large_size_or_a_tiny_spacing():
    assert td.design(HOURS, 50_000, within=[(7, 20)]).efficiency > 0.995
    assert td.design(HOURS, 10, within=[(7, 20)], spacing=1e-8).efficiency > 0.9


@pytest.mark.parametrize("space", [HOURS, td.Frequencies([1, 3], 24)])
@pytest.mark.parametrize(
    "options",
    [
        {"candidates": [1.0, 2.0], "within": [(10, 12)]},
        {"candidates": [0.0, 3.0], "repeats": False},
        {"candidates": []},
        {"spacing": 4},
    ],
)
def test_empty_plan_is_returned_even_if_no_new_point_is_feasible(space, options):
    existing = np.arange(0.0, 24, 3)
    for plan in (
        td.design(space, 0, existing, **options),
        td.smallest_design(space, 1, existing, **options),
    ):
        assert len(plan.points) == 0 and plan.variance == pytest.approx(5 / 8)
    with pytest.raises(td.InputError, match=r"no point that the constraints allow|no room"):
        td.design(space, 1, existing, **options)


def test_low_rank_noise_is_canceled_exactly(rng):
    noise_factor = rng.normal(size=(10, 3))
    plan = td.smallest_design(
        td.Trigonometric(1), 1e-9, candidates=np.arange(10.0), noise=noise_factor @ noise_factor.T
    )
    assert len(plan.points) == 6 and plan.variance == 0


@pytest.mark.parametrize("candidates", [None, np.arange(6.0)])
def test_serial_correlation_is_rejected_before_other_noise_errors(candidates):
    noise = td.Correlated(serial=0.5)
    for replicates in (1, 2):
        with pytest.raises(td.InputError, match="serial correlation cannot apply"):
            td.design(
                td.Trigonometric(1), 6, candidates=candidates, noise=noise, replicates=replicates
            )


def test_correlated_noise_without_candidates_names_the_remedy():
    space, noise = td.Trigonometric(1), td.Correlated(length=1)
    with pytest.raises(td.InputError, match=r"noise is correlated.*pass candidates"):
        td.design(space, 4, noise=noise)
    assert len(td.design(space, 4, candidates=np.arange(6.0), noise=noise).points) == 4


def test_sensitivity_is_finite_if_a_column_is_nearly_zero():
    # A line search can clip every point to a pole, where harmonics vanish up to rounding.
    problem = build_problem(td.Sphere(5))
    corners = np.vstack([problem.region.lower, problem.region.upper])
    rows = problem.space.rows(corners.repeat(18, 0))
    rows[0] += 1e-90
    covariance = problem.compute_covariance(rows)
    assert np.isfinite(compute_sensitivity_matrix(covariance, None)).all()
