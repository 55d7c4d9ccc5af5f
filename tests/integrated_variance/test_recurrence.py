"""The recurrence algorithm is accurate or declines, and selects the same points as dense code."""

import copy
import pickle
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from flint import arb, ctx
from hypothesis import given, settings
from hypothesis import strategies as st
from support.oracles import (
    build_legendre_row_function,
    build_trigonometric_row_function,
    compute_exact_variance,
)

import trigdesign as td
from trigdesign._utils.compiled.calling import BoundKernelState
from trigdesign.integrated_variance import dispatch
from trigdesign.integrated_variance.recurrence import allocation
from trigdesign.integrated_variance.recurrence import curve as recurrence_curve
from trigdesign.noise.base import PerSampleNoise
from trigdesign.schemes._sequential import recurrence
from trigdesign.spaces.domains.domain import compute_gauss_legendre_rule

# Each function maps uniform points on [−1, 1] to an ill-conditioned design.
POINT_PATTERNS = {
    "random": lambda x, rng: x,
    "sorted": lambda x, rng: np.sort(x),
    "repeats": lambda x, rng: rng.choice(x[: len(x) // 2], len(x)),
    "subinterval first": lambda x, rng: x * np.where(np.arange(len(x)) < 0.6 * len(x), 0.3, 1),
    "pairs 1e-12 apart": lambda x, rng: x[::2].repeat(2) + np.resize([0, 1e-12], len(x)),
    "late pairs": lambda x, rng: np.resize(x[::2], len(x)) + 10 ** rng.uniform(-16, -6, len(x)),
    "clusters": lambda x, rng: rng.choice(x[:3], len(x)) + 10 ** rng.uniform(-13, -2) * x,
    "geometric sequence": lambda x, rng: rng.permutation(
        np.r_[x[::2], 0.3 + 0.1 ** np.arange(1, len(x) // 2 + 1)]
    ),
    "near zero": lambda x, rng: (
        x * np.where(rng.random(len(x)) < 0.2, 10 ** rng.uniform(-40, -10, len(x)), 1)
    ),
}
for_each_geometry = pytest.mark.parametrize("geometry", ["circle", "interval"])


class VarianceCase(NamedTuple):
    space: td.Space
    #: Evaluates the same basis in ball arithmetic.
    evaluate_exact_row: Callable
    x: np.ndarray
    noise_variances: np.ndarray


@pytest.fixture(autouse=True, scope="module")
def _use_recurrence_for_small_problems():
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(allocation, "_MAX_SMALL_PARAMETER_COUNT", 0)
        yield


def build_space(geometry, order):
    """Return a space of 2·order + 1 functions on [−1, 1]."""
    return td.Trigonometric(order, 2) if geometry == "circle" else td.Legendre(2 * order)


def build_case(geometry, pattern, order, noise_decades, seed):
    rng = np.random.default_rng(seed)
    x = POINT_PATTERNS[pattern](rng.uniform(-0.98, 0.98, 4 * order + 6), rng)
    noise_variances = 10 ** rng.uniform(-noise_decades / 2, noise_decades / 2, len(x))
    exact_row = (
        build_trigonometric_row_function(order, 2)
        if geometry == "circle"
        else build_legendre_row_function(2 * order)
    )
    return VarianceCase(build_space(geometry, order), exact_row, x, noise_variances)


def compute_recurrence_curve(case):
    """Return J after each sample by the recurrence alone, or None if it declines."""
    tracker = recurrence_curve.RecurrenceVarianceTracker(case.space, float(case.noise_variances[0]))
    curve = tracker.add_samples(case.x, case.noise_variances, is_final_batch=True)
    return None if curve is None else curve.variance


def compute_certified_curve(case):
    return [
        compute_exact_variance(
            case.evaluate_exact_row, case.x[:m], case.noise_variances[:m], bits=3000
        )
        for m in range(1, len(case.x) + 1)
    ]


@for_each_geometry
@pytest.mark.parametrize("pattern", POINT_PATTERNS)
@settings(max_examples=20)
@given(st.integers(0, 5), st.sampled_from([0, 2, 12, 40]), st.integers(0, 10**6))
def test_hard_points_reach_a_route_that_is_right(geometry, pattern, order, noise_decades, seed):
    case = build_case(geometry, pattern, order, noise_decades, seed)
    expected_curve = compute_certified_curve(case)
    curve = td.learning_curve(case.space, case.x, case.noise_variances)
    np.testing.assert_allclose(curve, expected_curve, rtol=1e-9)
    learner = td.IncrementalLearner(case.space)
    for point, variance, expected in zip(case.x, case.noise_variances, expected_curve, strict=True):
        learner.add(point, 0.0, variance)
        assert learner.variance == pytest.approx(expected, rel=1e-8, abs=0)


@for_each_geometry
@pytest.mark.parametrize("pattern", list(POINT_PATTERNS)[:5])
def test_recurrence_matches_the_lagrange_algorithm_at_order_40(geometry, pattern):
    case = build_case(geometry, pattern, order=40, noise_decades=6, seed=1)
    noise = PerSampleNoise(case.noise_variances)
    problem = dispatch._VarianceProblem(case.space, case.x[:, None], noise, needs_all_prefixes=True)
    expected = dispatch._solve_by_lagrange(problem).variance
    np.testing.assert_allclose(compute_recurrence_curve(case), expected, rtol=1e-9)


@for_each_geometry
def test_recurrence_is_inaccurate_without_its_rounding_error_limit(geometry, monkeypatch):
    cases = [build_case(geometry, "near zero", 3, 0, seed) for seed in range(30)]
    declined_cases = [case for case in cases if compute_recurrence_curve(case) is None]
    monkeypatch.setattr(recurrence_curve, "_MAX_ROUNDING_ERROR", np.inf)
    relative_errors = []
    for case in declined_cases:
        curve = compute_recurrence_curve(case)
        if curve is not None:
            relative_errors.append(abs(curve / compute_certified_curve(case) - 1).max())
    assert len(declined_cases) < len(cases) and max(relative_errors) > 1e-8


def test_log_variance_is_accurate_where_the_variance_overflows(rng):
    # With μ nodes, J is the sum of the squared norms of their Lagrange functions.
    space = td.Trigonometric(60)
    x = rng.uniform(0, 0.1, 121)
    with ctx.workprec(200):
        nodes = [arb(point) for point in x]
        denominators = [np.prod([((a - b) / 2).sin() for b in nodes if b is not a]) for a in nodes]
        quadrature_sum = 0
        for angle in (2 * arb.pi() * (k + 0.5) / 121 for k in range(121)):
            gaps = [((angle - node) / 2).sin() for node in nodes]
            quadrature_sum += np.prod(gaps) ** 2 * sum(
                (gap * denominator) ** -2
                for gap, denominator in zip(gaps, denominators, strict=True)
            )
        expected = float((quadrature_sum / 121).log() / arb(10).log())
    curve = dispatch.compute_variance_curve(space, x[:, None], 1.0)
    assert curve.variance[-1] == np.inf
    assert curve.log10_variance[-1] == pytest.approx(expected, abs=1e-9)


def test_variance_is_computed_above_the_dense_memory_limit():
    space = td.Trigonometric(6000)
    parameter_count = space.dimension
    x = td.sample("equispaced", space, parameter_count + 7)
    assert td.variance(space, x) == pytest.approx(parameter_count / (parameter_count + 7))
    # The rows of a lattice are orthogonal, so each adds 1/μ.
    curve = td.learning_curve(space, space.lattice()[:500])
    np.testing.assert_allclose(curve, np.arange(1, 501) / parameter_count, rtol=1e-9)


def test_variance_at_order_600_matches_the_normal_equations(rng):
    space = td.Trigonometric(600)
    x = td.sample("jittered", space, 2000)
    noise_variances = rng.uniform(1, 3, 2000)
    rows = space.basis(x)
    expected = np.linalg.inv(rows.T @ (rows / noise_variances[:, None])).trace()
    assert td.variance(space, x, noise_variances) == pytest.approx(expected, rel=1e-10)


def test_gauss_weights_are_accurate_near_the_endpoints():
    with ctx.workprec(100):
        expected = [float(arb.legendre_p_root(2000, k, weight=True)[1]) / 2 for k in range(3)]
    np.testing.assert_allclose(compute_gauss_legendre_rule(2000)[1][:3], expected, rtol=1e-9)


@pytest.mark.parametrize("noise", [1.0, td.Correlated(serial=0.3)])
def test_curve_is_invariant_under_a_large_translation_of_the_interval(noise, rng):
    x = rng.integers(0, 2**20, 14) / 2**20
    translated_curve = td.learning_curve(td.Legendre(9, (2e9, 2e9 + 1)), x + 2e9, noise)
    expected = td.learning_curve(td.Legendre(9, (0, 1)), x, noise)
    np.testing.assert_allclose(translated_curve, expected, rtol=1e-9)


def test_learner_merges_periodic_repeats_in_an_ill_conditioned_design():
    space = td.Trigonometric(8, 24)
    hours = np.linspace(7.1, 7.7, 17)
    x = np.r_[hours[:9], hours + 24, hours + 48]
    learner = td.IncrementalLearner(space)
    for point, expected in zip(x, td.learning_curve(space, x), strict=True):
        learner.add(point, 0.0)
        assert learner.variance == pytest.approx(expected, rel=1e-8)


def test_copies_of_a_learner_past_its_history_capacity_are_accurate_and_independent(rng):
    x = rng.uniform(0, 0.3, 4200)
    learner = td.IncrementalLearner(td.Trigonometric(6))
    for point in x:
        learner.add(point, 0.0)
    clones = copy.deepcopy(learner), pickle.loads(pickle.dumps(learner))
    learner.add(3.0, 0.0)
    assert learner.variance < 1e-3 * clones[0].variance
    expected = compute_exact_variance(build_trigonometric_row_function(6), x, bits=400)
    assert [clone.variance for clone in clones] == pytest.approx([expected] * 2, rel=1e-9)


SAMPLING_OPTIONS = {
    "default": {},
    "many candidates": {"candidates": 300},
    "noise function": {"noise": lambda x: 1 + 9 * (x > 0.3)},
    "per-sample noise": {"noise": np.linspace(0.1, 5, 60) ** 3},
    "windows": {"within": [(-0.9, -0.2), (0, 0.8)]},
    "zero-noise interval": {"noise": lambda x: 1.0 * (abs(x - 0.5) > 0.004)},
}


@for_each_geometry
@pytest.mark.parametrize("method", ["two_stage", "cohn"])
@pytest.mark.parametrize("options_name", SAMPLING_OPTIONS)
def test_recurrence_and_dense_updates_select_the_same_points(
    geometry, method, options_name, monkeypatch
):
    def sample_designs():
        options = SAMPLING_OPTIONS[options_name]
        return [
            td.sample(method, build_space(geometry, 7), 60, seed, **options) for seed in range(4)
        ]

    recurrence_designs = sample_designs()
    monkeypatch.setattr(recurrence, "can_use_recurrence", lambda *_: False)
    np.testing.assert_array_equal(recurrence_designs, sample_designs())


@pytest.mark.parametrize(
    ("method", "expected_sum"), [("two_stage", -12.43392825566), ("cohn", 34.14604297714)]
)
def test_seed_reproduces_the_points_of_the_first_release(method, expected_sum):
    x = td.sample(method, td.Trigonometric(100), 502, 7)
    assert x.sum() == pytest.approx(expected_sum, abs=1e-9)


def test_two_stage_selects_the_best_candidate_in_a_narrow_window():
    space = td.Trigonometric(12)
    within = [(0, 1)]
    x = td.sample("two_stage", space, 40, within=within, floor=False)
    candidates = space.restrict_domain(within).random(np.random.default_rng(0), 120).reshape(40, 3)
    for m in range(1, 25):
        variances = [
            compute_exact_variance(build_trigonometric_row_function(12), [*x[:m], candidate])
            for candidate in candidates[m]
        ]
        assert x[m] == candidates[m, np.argmin(variances)]


def test_two_stage_with_its_floor_outperforms_passive_in_a_narrow_window():
    space = td.Trigonometric(20)

    def compute_variances(method):
        designs = [td.sample(method, space, 41, seed, within=[(0, 1)]) for seed in range(9)]
        return [td.variance(space, x) for x in designs]

    assert max(compute_variances("two_stage")) < 1e-4 * np.median(compute_variances("passive"))


@for_each_geometry
@pytest.mark.parametrize(
    "options_name", ["default", "noise function", "per-sample noise", "windows"]
)
def test_continuous_search_is_as_good_as_a_fine_grid_at_every_step(geometry, options_name):
    space = build_space(geometry, 3)
    options = SAMPLING_OPTIONS[options_name]
    noise = options.get("noise", 1.0)
    x = td.sample("two_stage", space, 60, candidates="all", **options)[:20]
    region = space.restrict_domain(options.get("within"))
    grid = region.map_to_user_windows(region.build_grid([997]))[:, 0]
    learner = td.IncrementalLearner(space)
    for m, point in enumerate(x):
        variance = noise if callable(noise) else float(np.resize(noise, 60)[m])
        changes = learner.variance_change(np.r_[point, grid], variance)
        if m < space.dimension:  # Only points that increase the rank are eligible.
            changes = changes[changes > 0]
        assert changes[0] <= changes.min() + 1e-6 * abs(changes[0])
        learner.add(point, 0.0, variance)


@for_each_geometry
def test_kernels_do_not_index_out_of_bounds(geometry, monkeypatch):
    """Run as plain Python, where NumPy checks each index, the kernels select the same points."""

    def sample_designs():
        space = build_space(geometry, 2)
        return [
            td.sample("two_stage", space, 9, candidates="all", within=[(-0.9, 0), (0.1, 0.7)]),
            td.sample("two_stage", space, 9, threshold=1),
            td.sample("cohn", space, 3, references=255),
        ]

    def call_interpreted(bound_state, kernel, *arguments):
        return kernel(bound_state.state, *arguments)

    compiled_designs = sample_designs()
    monkeypatch.setattr(BoundKernelState, "call_kernel", call_interpreted)
    with np.errstate(all="ignore"):
        for actual, expected in zip(sample_designs(), compiled_designs, strict=True):
            np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_two_stage_selects_the_best_candidate_where_the_null_residual_underflows():
    space = td.Trigonometric(60)
    within = [(0, 0.05)]
    x = td.sample("two_stage", space, 121, within=within, floor=False)
    candidates = space.restrict_domain(within).random(np.random.default_rng(0), 363).reshape(121, 3)
    for m in (100, 110, 120):
        designs = [np.r_[x[:m], candidate][:, None] for candidate in candidates[m]]
        log_variances = [
            dispatch.compute_variance_curve(space, points, 1.0).log10_variance[-1]
            for points in designs
        ]
        assert min(log_variances) > 400 and x[m] == candidates[m, np.argmin(log_variances)]


@pytest.mark.parametrize(("width", "is_resolvable"), [(24, True), (0.25, False)])
def test_learner_without_recurrence_or_history_is_accurate_or_gives_inf(width, is_resolvable, rng):
    space = td.Trigonometric(5, period=24)
    x = 7 + width * rng.random(4100)
    variances = np.r_[0, np.ones(4099)]  # The exact sample rules out the recurrence.
    learner = td.IncrementalLearner(space)
    for point, variance in zip(x, variances, strict=True):
        learner.add(point, 0.0, variance)
    expected = td.variance(space, x, variances) if is_resolvable else np.inf
    assert learner.variance == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("order", [2, 4, 7])
def test_curve_is_bitwise_independent_of_array_addresses(order, rng):
    space = td.Trigonometric(order)
    distinct_curves = set()
    # Allocating and freeing these arrays varies the addresses of those that the kernels use.
    padding_arrays = []
    for _ in range(150):
        del padding_arrays[: rng.integers(3)]
        padding_arrays.extend(map(np.zeros, rng.integers(1, 20, 3)))
        x = td.sample("two_stage", space, 6 * order)
        distinct_curves.add(td.learning_curve(space, x).tobytes())
    assert len(distinct_curves) == 1


@pytest.mark.parametrize("candidates", [3, "all"])
def test_short_kernel_calls_give_the_same_result_as_one_long_call(candidates, monkeypatch):
    """Python handles Ctrl-C only between calls, so their work is limited."""
    space = td.Trigonometric(20)
    x = td.sample("two_stage", space, 100, candidates=candidates)
    expected_curve = td.learning_curve(space, x)
    call_kernel = BoundKernelState.call_kernel
    call_counts = Counter()

    def call_and_count(bound_state, kernel, *arguments):
        call_counts[kernel] += 1
        return call_kernel(bound_state, kernel, *arguments)

    monkeypatch.setattr(allocation, "_MAX_CALL_COST", 20_000)
    monkeypatch.setattr(BoundKernelState, "call_kernel", call_and_count)
    np.testing.assert_array_equal(td.sample("two_stage", space, 100, candidates=candidates), x)
    np.testing.assert_allclose(td.learning_curve(space, x), expected_curve, rtol=1e-9)
    assert sorted(call_counts.values())[-2] >= 25
