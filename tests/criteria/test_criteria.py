"""The contract of `Criterion`. Every criterion that has a `name` is included automatically."""

import itertools

import numpy as np
import pytest
from support.cases import SPACES

import trigdesign as td
from benchmarks.scorer import build_harmonic_rows, evaluate_reference_criterion
from trigdesign.criteria.registry import discover_criteria
from trigdesign.designs.problem.builder import build_model_space
from trigdesign.linalg.rank_two_updates import ExchangeUpdates, SingleExchangeUpdate
from trigdesign.spaces.derived.working_basis import WorkingBasis

SPACE = td.Trigonometric(2, period=24)
FREQUENCIES = np.array([1, 2]) / 24
PREDICTION_POINTS = [2.0, 3.5, 13.0]
CRITERIA = {name: criterion_class() for name, criterion_class in discover_criteria().items()}
CRITERIA["At"] = td.At(PREDICTION_POINTS)

for_each_criterion = pytest.mark.parametrize("name", CRITERIA)
for_each_trend_degree = pytest.mark.parametrize("trend_degree", [0, 1])


def bind_random_basis(name, trend_degree, rng):
    """Return the criterion bound to a random basis that is not orthonormal, and that basis."""
    space = build_model_space(SPACE, np.array([0.0, 48.0]), np.zeros((0, 1)), trend_degree, ())
    transform = np.eye(space.dimension) + 0.3 * rng.normal(size=(space.dimension, space.dimension))
    basis = WorkingBasis(space, lambda x: space.rows(x) @ transform, transform)
    return CRITERIA[name].bind_basis(basis), basis


def compute_covariance(rows):
    return np.linalg.inv(rows.mT @ rows)


def compute_reference_value(name, x, variances=1.0):
    """Return the value of a design, or of each row of `x`, from the independent scorer."""
    standard_deviations = np.sqrt(variances * np.ones(np.shape(x)))
    rows = build_harmonic_rows(np.asarray(x, float), FREQUENCIES) / standard_deviations[..., None]
    grid_size = 20_001 if np.ndim(x) == 1 else 481
    prediction_points = PREDICTION_POINTS if name == "At" else np.linspace(0, 24, grid_size)
    return evaluate_reference_criterion(
        name, rows.mT @ rows, build_harmonic_rows(np.array(prediction_points), FREQUENCIES)
    )


@for_each_criterion
@for_each_trend_degree
def test_value_is_basis_invariant_and_homogeneous(name, trend_degree, rng):
    criterion, basis = bind_random_basis(name, trend_degree, rng)
    space, transform = basis.space, basis.to_orthonormal
    orthonormal_criterion = CRITERIA[name].bind_basis(WorkingBasis(space, space.rows))
    covariances = compute_covariance(rng.normal(size=(3, 12, space.dimension)))
    expected = [
        orthonormal_criterion.compute_value(transform @ covariance @ transform.T)
        for covariance in covariances
    ]
    np.testing.assert_allclose(criterion.compute_value(7 * covariances), 7 * np.array(expected))


@for_each_criterion
@for_each_trend_degree
def test_linearization_matches_finite_difference_and_bounds_other_designs(name, trend_degree, rng):
    criterion, basis = bind_random_basis(name, trend_degree, rng)
    rows = rng.normal(size=(200, 9, basis.space.dimension))
    covariance = compute_covariance(rows[0])
    direction = compute_covariance(rows[1])
    smoothed_value, linearized_value, gram_matrix = criterion.compute_linearization(
        covariance, 12.0
    )
    if gram_matrix is None:
        gram_matrix = np.eye(basis.space.dimension)

    forward_value, backward_value = (
        criterion.compute_linearization(covariance + step * direction, 12.0).smoothed_value
        for step in (1e-7, -1e-7)
    )
    derivative = np.vdot(gram_matrix, direction) / linearized_value
    assert np.log(forward_value / backward_value) / 2e-7 == pytest.approx(derivative, 1e-5)
    assert linearized_value == pytest.approx(np.vdot(gram_matrix, covariance))
    value = criterion.compute_value(covariance)
    assert linearized_value / (1 + 1e-12) <= value <= smoothed_value * (1 + 1e-12)

    total_sensitivities = (rows @ covariance @ gram_matrix @ covariance * rows).sum((1, 2))
    lower_bounds = linearized_value**2 / total_sensitivities
    assert (criterion.compute_value(compute_covariance(rows)) >= lower_bounds * (1 - 1e-12)).all()


@for_each_criterion
@for_each_trend_degree
def test_swap_decrease_matches_recomputation(name, trend_degree, rng):
    criterion, basis = bind_random_basis(name, trend_degree, rng)
    rows = rng.normal(size=(11, basis.space.dimension))
    entering_rows = rng.normal(size=(3, basis.space.dimension))
    covariance = compute_covariance(rows)
    decreases = criterion.compute_swap_decrease(ExchangeUpdates(covariance, rows, entering_rows))
    for leaving_index, entering_index in itertools.product(range(11), range(3)):
        entering_row = entering_rows[entering_index]
        swapped_rows = np.vstack([np.delete(rows, leaving_index, 0), entering_row])
        expected_covariance = compute_covariance(swapped_rows)
        decrease = decreases[leaving_index, entering_index]
        assert decrease == pytest.approx(
            criterion.compute_value(covariance) - criterion.compute_value(expected_covariance)
        )
        swap = SingleExchangeUpdate(covariance.copy(), rows[leaving_index], entering_row)
        if criterion.is_smooth:
            assert criterion.compute_swap_decrease(swap) == pytest.approx(decrease)
        swap.update_covariance()
        np.testing.assert_allclose(swap.covariance, expected_covariance, atol=1e-12)


@pytest.mark.parametrize("name", [name for name in CRITERIA if CRITERIA[name].is_smooth])
@for_each_trend_degree
def test_log_hessian_matches_finite_difference_in_weights(name, trend_degree, rng):
    criterion, basis = bind_random_basis(name, trend_degree, rng)
    rows = rng.normal(size=(10, basis.space.dimension))
    direction = rng.normal(size=10)
    log_values = []
    for step in (-1e-4, 0, 1e-4):
        weighted_rows = rows * (1 + step * direction[:, None]) ** 0.5
        log_values.append(np.log(criterion.compute_value(compute_covariance(weighted_rows))))

    covariance = compute_covariance(rows)
    _, value, gram_matrix = criterion.compute_linearization(covariance, 1.0)
    products = rows @ covariance
    hessian = criterion.compute_log_hessian(
        products @ rows.T, products @ gram_matrix @ products.T / value
    )
    second_derivative = np.diff(log_values, 2)[0] / 1e-8
    assert second_derivative == pytest.approx(direction @ hessian @ direction, 1e-4)


DESIGN_OPTIONS = {
    "windows": {"within": [(7, 13), (15, 23)]},
    "existing": {"existing": [1.0, 2.5, 9.0]},
    "candidates": {"candidates": np.random.default_rng(3).uniform(2, 22, 50)},
    "dense candidates": {"candidates": np.arange(7, 23, 0.05), "repeats": False},
    "spacing": {"within": [(5, 22)], "spacing": 1.7},
    "unequal noise": {"noise": lambda x: 1 + 5.0 * (x % 24 > 13)},
}


@for_each_criterion
@pytest.mark.parametrize("case", DESIGN_OPTIONS)
def test_design_matches_reference_value_and_outperforms_random_designs(name, case, rng):
    options = DESIGN_OPTIONS[case]
    plan = td.design(SPACE, 8, criterion=CRITERIA[name], effort=0.1, **options)
    noise = options.get("noise", lambda x: 1.0)
    existing_points = options.get("existing", [])
    spacing = options.get("spacing", 0)
    x = np.r_[existing_points, plan.points]
    assert plan.value == pytest.approx(compute_reference_value(name, x, noise(x)), rel=1e-6)
    assert plan.variance == pytest.approx(compute_reference_value("I", x, noise(x)), rel=1e-9)
    assert 0.4 * plan.value < plan.lower_bound <= plan.value

    region_points = SPACE.restrict_domain(options.get("within")).random(rng, 999).ravel()
    candidates = options.get("candidates", region_points)
    random_designs = np.sort([rng.choice(candidates, 8, replace=False) for _ in range(500)])
    feasible_designs = random_designs[np.diff(random_designs).min(1) >= spacing]
    designs = np.vstack([feasible_designs, plan.points])
    designs = np.hstack([designs, np.tile(existing_points, (len(designs), 1))])
    assert compute_reference_value(name, designs, noise(designs)).argmin() == len(designs) - 1
    assert np.diff(plan.points).min() >= spacing - 1e-8

    score_options = {key: options[key] for key in options.keys() - {"repeats", "spacing"}}
    score = td.score(SPACE, plan.points, criterion=CRITERIA[name], **score_options)
    assert score.value == pytest.approx(plan.value, rel=1e-9)
    assert score.efficiency <= 1


@for_each_criterion
def test_smallest_design_is_minimal_for_criterion(name):
    options = {"within": [(6, 22)], "criterion": CRITERIA[name], "effort": 0.1}
    target = 1.01 * td.design(SPACE, 12, **options).value
    plan = td.smallest_design(SPACE, target, **options)
    assert plan.value <= target < td.design(SPACE, len(plan.points) - 1, **options).value


@for_each_criterion
def test_approximate_design_bounds_and_approximates_large_exact_design(name):
    options = {"within": [(6, 21)], "criterion": CRITERIA[name]}
    approximate = td.design_weights(SPACE, **options)
    exact = td.design(SPACE, 300, effort=0.05, **options)
    assert approximate.weights.sum() == pytest.approx(1)
    assert approximate.weights.min() > 0
    expected = compute_reference_value(name, approximate.points, 1 / approximate.weights)
    assert approximate.value == pytest.approx(expected, rel=1e-6)
    assert approximate.efficiency > (0.999999 if CRITERIA[name].is_smooth else 0.997)
    assert approximate.lower_bound <= 300 * exact.value < 1.03 * approximate.value


@pytest.mark.parametrize("name", discover_criteria())
@pytest.mark.parametrize("space_name", ["sphere", "box", "custom", "periods"])
def test_named_criteria_support_other_spaces(name, space_name):
    space = SPACES[space_name]
    plan = td.design(space, 3 * space.dimension, criterion=name.swapcase(), effort=0.1)
    assert 0.85 < plan.efficiency <= 1
    assert plan.variance == pytest.approx(td.variance(space, plan.points))


@pytest.mark.parametrize("name", "ADE")
def test_coefficient_criteria_use_user_basis_of_custom_and_features(name, rng):
    def evaluate_basis(x):
        return np.column_stack([np.ones_like(x), 3 * x, np.exp(x)])

    x = rng.uniform(0, 2, 7)
    expected = evaluate_reference_criterion(name, evaluate_basis(x).T @ evaluate_basis(x))
    custom = td.Custom(evaluate_basis, (0, 2))
    assert td.score(custom, x, criterion=name).value == pytest.approx(expected)
    features = td.Features(evaluate_basis(np.r_[x, np.linspace(0, 2, 30)]))
    assert td.score(features, range(7), criterion=name).value == pytest.approx(expected)


def test_d_optimality_is_accurate_in_narrow_window():
    """By Vandermonde's formula for μ points, |det A| is the product of their pairwise chords."""
    plan = td.design(td.Trigonometric(6), 13, within=[(0, 0.01)], criterion="D")
    chords = 2 * np.sin(np.abs(plan.points - plan.points[:, None]) / 2)[np.triu_indices(13, 1)]
    assert plan.value == pytest.approx(np.exp(-2 * np.log(chords).sum() / 13), rel=1e-7)
    assert plan.efficiency > 0.99


def test_unknown_criterion_error_suggests_closest_name():
    with pytest.raises(td.InputError, match="unknown criterion 'powr'; did you mean 'power'"):
        td.design(SPACE, 6, criterion="powr")


@pytest.mark.parametrize("candidate_count", [24, 96, 1440])
@pytest.mark.parametrize(
    ("order", "sample_count", "prediction_points"), [(1, 8, [9]), (2, 12, [9]), (2, 12, [9, 15])]
)
def test_design_for_few_prediction_points_is_nonsingular(
    candidate_count, order, sample_count, prediction_points
):
    """The baseline replicates the prediction points with all samples not needed for full rank."""
    space = td.Trigonometric(order, 24)
    candidates = np.arange(candidate_count) * 24 / candidate_count
    plan = td.design(
        space, sample_count, candidates=candidates, criterion=td.At(prediction_points), effort=0.3
    )
    point_count = len(prediction_points)
    replicate_count = (sample_count - space.dimension + point_count) // point_count
    assert plan.value <= (1 + 1e-9) / replicate_count
    assert plan.variance < np.inf


def test_weights_for_one_prediction_point_approach_singular_optimum():
    plan = td.design_weights(SPACE, td.At([9]))
    assert plan.lower_bound <= 1
    assert plan.value == pytest.approx(1, abs=1e-4)


def test_power_uses_user_basis_of_features():
    x = np.arange(0.0, 24, 2)
    space = td.Features(
        np.c_[np.ones(20), build_harmonic_rows(np.r_[x, np.arange(8)], [1 / 24])[:, 1:] / 2**0.5]
    )
    assert td.score(space, range(12), criterion="power").value == pytest.approx(2 / 12)
    assert td.power(space, range(12), 1.5) == pytest.approx(0.7938097)
