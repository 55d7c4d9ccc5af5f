"""Tests of the scores that trials record for adaptive methods, learners, metrics and pools."""

import numpy as np
import pytest
import xarray as xr
from support.projects import build_job_graph, build_trial_runner, read_csv_rows, run_in_process

import trigdesign as td

SPACE = td.Trigonometric(2)
USER_MODULE_SOURCE = """
import random
import numpy as np
import trigdesign as td

def evaluate_wave(x):
    return np.cos(x) + np.sin(4 * x)

def sample_grid(space, size):
    return np.arange(size) * 2 * np.pi / size

def sample_even_grid(space, size):
    assert size % 2 == 0
    return sample_grid(space, size)

def sample_fixed_grid(space, size):
    return sample_grid(space, 12)

def sample_numpy_global(space, size):
    return np.random.uniform(-3, 3, size)

def sample_python_global(space, size):
    return [random.uniform(-3, 3) for _ in range(size)]

def sample_unseeded(space, size):
    return np.random.default_rng().uniform(-3, 3, size)

GENERATOR, LEGACY_GENERATOR = np.random.default_rng(0), np.random.RandomState(0)

def sample_module_generators(space, size):
    return GENERATOR.uniform(-3, 0, size) + LEGACY_GENERATOR.uniform(0, 3, size)

def sample_grid_for_seed_2(space, size, rng):
    if rng.bit_generator.seed_seq.entropy == 2:
        return sample_grid(space, size)
    return sample_numpy_global(space, size)

def sample_single_point(space, size):
    return np.zeros(size)

def compute_max_value(space, x, y):
    return np.abs(y).max()

def compute_binary_score(space, x, model):
    return 1 + (abs(model.predict([0.3])[0]) > 0.4)

def sample_sorted(space, size, rng):
    return np.sort(rng.uniform(-3, 3, size))

def sample_with_weights(space, size, rng):
    x = rng.uniform(-3, 3, size)
    return x, (4 + x) * (x > -2.5) / size

def observe_batches(space, size, rng, observe, step=1, stop=None):
    x = rng.uniform(-np.pi, np.pi, stop or size)
    observed = [observe(x[start : start + step]) for start in range(0, len(x), step)]
    np.save("observed.npy", np.concatenate(observed))

def sample_with_reserved_option(space, size, sizes=3):
    return np.arange(size)

def sample_with_boolean_option(space, size, flag=True):
    return np.arange(size)

def fit_coefficients(space, x, y, shrink=1):
    return shrink * np.linalg.lstsq(space.basis(x), y)[0]

def fit_function(space, x, y):
    return td.fit(space, x, y).predict

def fit_lower_order(space, x, y, noise):
    return td.fit(td.Trigonometric(1), x, y, noise)

def draw_coefficients(space, x, y):
    return np.random.normal(size=space.dimension)

def compute_largest_gap(space, x):
    return np.diff(np.sort(x)).max()

def compute_rss(space, x, model, y):
    return np.sum((y - model.predict(x)) ** 2)

def select_first_rows(space, size, region):
    return region.points[:size]

def select_rows_twice(space, size, rng, region):
    return region.points[np.arange(size) // 2]
"""
TEST_GRID = np.linspace(-np.pi, np.pi, 4000, endpoint=False)


@pytest.fixture(autouse=True)
def _write_user_module(working_directory):
    (working_directory / "user_functions.py").write_text(USER_MODULE_SOURCE)


def evaluate_wave(x):
    return np.cos(x) + np.sin(4 * x)


def compute_reference_error(coefficients):
    return np.mean((SPACE.basis(TEST_GRID) @ coefficients - evaluate_wave(TEST_GRID)) ** 2)


def run_trial(scheme, seed=0, **overrides):
    trial = build_trial_runner(schemes={"a": scheme}, **overrides)
    with trial._problem.user_code:
        return trial.run_seed(seed)


def compute_curves(**overrides):
    return xr.load_dataset(run_in_process(**overrides) / "curves.nc").squeeze("order")


def test_nesting_and_randomness_are_detected_empirically():
    names = [
        "sample_grid",
        "sample_even_grid",
        "sample_fixed_grid",
        "sample_numpy_global",
        "sample_python_global",
        "sample_unseeded",
        "sample_sorted",
    ]
    curves = compute_curves(schemes={name: f"user_functions:{name}" for name in names})
    assert curves["nested"].values.tolist() == [0, 0, 0, 1, 1, 0, 0]
    distinct_counts = [len(set(variances)) for variances in curves["variance"].sel(m=12).values]
    assert distinct_counts == [1, 1, 1, 3, 3, 3, 3]
    rows = read_csv_rows(
        run_in_process(schemes={name: f"user_functions:{name}" for name in names[:3]})
        / "summary.csv"
    )
    assert [row["m"] for row in rows] == ["5", "6", "8", "10", "12", "6", "8", "10", "12", "12"]
    assert [float(row["efficiency"]) for row in rows] == pytest.approx([1] * 10)


def test_module_level_generators_are_reseeded_for_each_trial():
    designs = [
        run_trial("user_functions:sample_module_generators", seed)["x"].tolist()
        for seed in (0, 1, 1)
    ]
    assert designs[0] != designs[1] == designs[2]


@pytest.mark.parametrize("seeds_per_job", [1, 4])
def test_one_non_nested_seed_makes_the_scheme_non_nested(seeds_per_job):
    curves = compute_curves(
        seeds=4, seeds_per_job=seeds_per_job, schemes={"a": "user_functions:sample_grid_for_seed_2"}
    )
    assert not curves["nested"].item() and curves["variance"].sel(
        seed=2, m=5
    ).item() == pytest.approx(1)
    assert curves["variance"].count("seed").values.tolist() == [
        [0, 0, 0, 0, 4, 4, 0, 4, 4, 4, 0, 4]
    ]


def test_rank_deficient_design_is_ranked_worse_despite_low_variance():
    output_directory = run_in_process(
        seeds=8, schemes={"equispaced": None, "same": "user_functions:sample_single_point"}
    )
    assert {row["verdict"] for row in read_csv_rows(output_directory / "comparison.csv")} == {
        "worse"
    }
    assert {row["verdict"] for row in read_csv_rows(output_directory / "claims.csv")} == {"holds"}
    assert not read_csv_rows(run_in_process(size=4, seeds=8) / "comparison.csv")


def test_a_metric_of_the_values_needs_no_fit():
    result = run_trial(
        "passive",
        orders=[5],
        size=11,
        within=[[0, 0.1]],
        target="random",
        metrics="user_functions:compute_max_value",
    )
    assert result["error"][-1] == np.inf and result["compute_max_value"][-1] < 9


def test_coincidentally_equal_trials_are_inconclusive():
    schemes = {"replicated": None, "van_der_corput": None}
    rows = read_csv_rows(
        run_in_process(
            seeds=2, target="random", metrics="user_functions:compute_binary_score", schemes=schemes
        )
        / "comparison.csv"
    )
    assert {row["verdict"] for row in rows if row["metric"] == "compute_binary_score"} == {
        "inconclusive"
    }


def test_points_of_non_nested_designs_are_stored(working_directory):
    curves = compute_curves(
        schemes={"a": {"method": "user_functions:sample_sorted", "nested": False, "sizes": [7]}}
    )
    trial = xr.load_dataset(next(working_directory.glob("results/s/trials/*/*.nc"))).sel(seed=2)
    for x, m in ((curves["x"].sel(seed=2)[0], 12), (trial["smaller"].sel(smaller_size=7), 7)):
        assert td.variance(SPACE, x) == trial["variance"].sel(m=m)


def test_parameter_named_like_a_scheme_key_is_refused():
    with pytest.raises(td.InputError, match="parameter 'sizes', which is a key of every scheme"):
        run_trial({"method": "user_functions:sample_with_reserved_option", "sizes": 4})


def test_text_for_a_boolean_option_is_refused():
    with pytest.raises(td.InputError, match="flag must be true or false, not 'no'"):
        run_trial({"method": "user_functions:sample_with_boolean_option", "flag": "no"})


@pytest.mark.parametrize("noise", [{"shape": "step"}, {"serial": 0.7, "length": 2}])
@pytest.mark.parametrize("step", [1, 5, 12])
def test_observed_values_are_scored_for_any_batch_size(noise, step):
    settings = {"noise": noise, "target": "user_functions:evaluate_wave"}
    result = run_trial(
        {"method": "user_functions:observe_batches", "step": step, "learner": "ols"}, **settings
    )
    np.testing.assert_array_equal(result["y"], np.load("observed.npy"))
    fit = np.linalg.lstsq(SPACE.basis(result["x"]), result["y"])[0]
    assert result["error"][-1] == pytest.approx(compute_reference_error(fit))
    passive_result = run_trial({"method": "passive", "learner": "ols"}, **settings)
    np.testing.assert_allclose(result["y"], passive_result["y"], atol=1e-9)


def test_a_method_that_stops_early_keeps_its_last_error():
    result = run_trial(
        {"method": "user_functions:observe_batches", "stop": 8, "nested": True}, target="random"
    )
    assert np.isnan(result["x"][8:]).all() and result["error"][6] != result["error"][7]
    assert set(result["error"][7:]) == {result["error"][7]}


def test_tables_use_the_realized_error_for_adaptive_methods():
    schemes = {"passive": None, "adaptive": {"pilot": 2}}
    output_directory = run_in_process(target="random", size=20, schemes=schemes)
    last_row = read_csv_rows(output_directory / "summary.csv")[-1]
    curves = xr.load_dataset(output_directory / "curves.nc")
    assert float(last_row["mean"]) == pytest.approx(
        curves["error"].sel(scheme="adaptive", m=20).mean()
    )
    assert {row["metric"] for row in read_csv_rows(output_directory / "comparison.csv")} == {
        "error"
    }


@pytest.mark.parametrize("m", [3, 8, 12])
@pytest.mark.parametrize("learner", ["projection", "ols", "weighted", "ridge"])
def test_linear_learners_match_their_closed_forms(learner, m):
    settings = {
        "noise": {"shape": "step"},
        "target": "user_functions:evaluate_wave",
        "metrics": ["max_error"],
        "seed": 3,
    }
    learner_config = {"name": learner, "penalty": 0.7} if learner == "ridge" else learner
    result = run_trial(
        {"method": "user_functions:sample_with_weights", "learner": learner_config}, **settings
    )
    weighted_result = run_trial(
        {"method": "user_functions:sample_with_weights", "learner": "weighted"}, **settings
    )
    x, y = weighted_result["x"][:m, 0], weighted_result["y"][:m]
    weights = {"projection": np.where(x > 0, 0.1, 1), "weighted": weighted_result["weight"][:m]}
    rows = SPACE.basis(x).T * weights.get(learner, 1)
    penalty = 0.7 if learner == "ridge" else 0.0
    compute_learning_operator = (
        np.linalg.pinv(rows @ SPACE.basis(x) + penalty * np.eye(5), 1e-11) @ rows
    )
    assert result["error"][m - 1] == pytest.approx(
        compute_reference_error(compute_learning_operator @ y)
    )
    assert result["bias"][m - 1] == pytest.approx(
        compute_reference_error(compute_learning_operator @ evaluate_wave(x))
    )
    if m > 5 and learner != "projection":
        expected_variance = np.sum(compute_learning_operator**2 * np.where(x > 0, 10, 1))
        assert result["fit_variance"][m - 1] == pytest.approx(expected_variance)
    if m > 5:
        expected_max_error = np.abs(
            SPACE.basis(TEST_GRID) @ compute_learning_operator @ y - evaluate_wave(TEST_GRID)
        ).max()
        assert result["max_error"][m - 1] == pytest.approx(expected_max_error, 1e-4)


def test_a_users_learner_may_return_coefficients_a_function_or_a_model():
    def compute_errors(learner):
        return run_trial(
            {"method": "replicated", "learner": learner}, target="user_functions:evaluate_wave"
        )["error"][[4, 9]]

    for name in ("fit_coefficients", "fit_function"):
        assert compute_errors(f"user_functions:{name}") == pytest.approx(compute_errors("ols"))
    assert compute_errors(
        {"name": "user_functions:fit_coefficients", "shrink": 0}
    ) == pytest.approx([1, 1])
    assert (compute_errors("user_functions:fit_lower_order") < compute_errors("ols")).all()


def test_a_random_learner_does_not_depend_on_the_seeds_before_it():
    settings = {
        "target": "random",
        "schemes": {"replicated": {"learner": "user_functions:draw_coefficients"}},
    }
    reused_runner, new_runner = build_trial_runner(**settings), build_trial_runner(**settings)
    reused_runner.run_seed(0)
    assert reused_runner.run_seed(1)["error"][-1] == new_runner.run_seed(1)["error"][-1]


def test_reweighted_error_is_close_to_generalized_least_squares():
    def compute_mean_error(learner):
        schemes = {"van_der_corput": {"learner": learner}}
        trial = build_trial_runner(
            size=200, target="random", noise={"shape": "step", "ratio": 100}, schemes=schemes
        )
        return np.mean([trial.run_seed(seed)["error"][-1] for seed in range(100)])

    assert (
        compute_mean_error("reweighted")
        < 1.2 * compute_mean_error("projection")
        < compute_mean_error("ols") / 2
    )


def test_metrics_match_reference_formulas():
    metrics = [
        "condition",
        "log_det",
        "user_functions:compute_largest_gap",
        "user_functions:compute_rss",
    ]
    result = run_trial(
        {"method": "passive", "learner": "ols"}, target="random", noise=4, metrics=metrics
    )
    for m in (5, 8, 12):
        x, y = result["x"][:m, 0], result["y"][:m]
        rows = SPACE.basis(result["x"][:m])
        expected = [
            np.linalg.cond(rows),
            np.linalg.slogdet(rows.T @ rows / 4)[1],
            np.diff(np.sort(x)).max(),
        ]
        expected.append(np.sum((y - rows @ np.linalg.lstsq(rows, y)[0]) ** 2))
        assert [result[name.split(":")[-1]][m - 1] for name in metrics] == pytest.approx(
            expected, abs=1e-9
        )


@pytest.mark.parametrize("noise", [0, "user_functions:compute_zero_variance"])
def test_without_noise_the_fit_is_least_squares(noise, working_directory):
    (working_directory / "user_functions.py").write_text(
        USER_MODULE_SOURCE + "def compute_zero_variance(x):\n    return 0 * x"
    )
    result = run_trial("two_stage", noise=noise, target="user_functions:evaluate_wave")
    for m in (3, 7, 12):
        x = result["x"][:m, 0]
        assert result["error"][m - 1] == pytest.approx(
            compute_reference_error(np.linalg.lstsq(SPACE.basis(x), evaluate_wave(x))[0])
        )
    assert not result["variance"].any()


def test_roundoff_differences_are_inconclusive():
    rows = read_csv_rows(
        run_in_process(
            noise=0, target="random", seeds=20, schemes={"replicated": None, "passive": None}
        )
        / "comparison.csv"
    )
    assert {(row["ratio"], row["verdict"]) for row in rows} == {("1.0", "inconclusive")}


def test_size_may_be_below_the_parameter_count():
    schemes = dict.fromkeys(["replicated", "equispaced", "two_stage", "bss", "volume", "jittered"])
    rows = read_csv_rows(
        run_in_process(size=3, target="random", truncate=[0.1], schemes=schemes) / "summary.csv"
    )
    assert [row["m"] for row in rows] == ["3"] * 6 and float(rows[0]["median"]) == pytest.approx(
        0.6
    )


def test_sizes_below_the_parameter_count_yield_no_claims_about_larger_sizes():
    assert np.isfinite(run_trial({"method": "jittered", "sizes": [2]}, size=4)["variance"][1])
    claims = read_csv_rows(run_in_process(size=4, target="random") / "claims.csv")
    assert claims and not any("zero from" in row["claim"] for row in claims)


@pytest.fixture(name="pool_rows")
def write_pool_file(working_directory, rng):
    pool_rows = np.c_[
        rng.integers(20, 70, 60), rng.uniform(0, 500, 60).round(1), rng.normal(size=60).round(3)
    ]
    lines = [
        "Trial 7",
        "",
        "Age;note;Dose;response",
        *("{};ok;{};{}".format(*row) for row in pool_rows),
        "33;;5;",
    ]
    (working_directory / "data.csv").write_text("\n".join(lines).replace(".", ","))
    return pool_rows


POOL_STUDY = {
    "space": "legendre",
    "orders": [[1, 1]],
    "pool": {"file": "data.csv", "x": ["age", "dose"], "y": "response"},
}


@pytest.mark.parametrize(
    "scheme", ["passive", "two_stage", "adaptive", "optimized", "user_functions:select_rows_twice"]
)
def test_the_error_on_a_pool_is_that_on_its_test_rows(pool_rows, scheme):
    result = run_trial(scheme, seed=4, **POOL_STUDY)
    test_rows, candidate_rows = np.split(
        pool_rows[np.random.default_rng([4, 2]).permutation(60)], [18]
    )
    selected_rows = np.c_[result["x"], result["y"]]
    assert {*map(tuple, selected_rows)} <= {*map(tuple, candidate_rows)}

    def build_design_matrix(table):
        return np.c_[np.ones(len(table)), table[:, :2], table[:, 0] * table[:, 1]]

    fit = np.linalg.lstsq(build_design_matrix(selected_rows), selected_rows[:, 2])[0]
    assert result["error"][-1] == pytest.approx(
        np.mean((build_design_matrix(test_rows) @ fit - test_rows[:, 2]) ** 2)
    )
    prediction_operator = build_design_matrix(candidate_rows) @ np.linalg.pinv(
        build_design_matrix(np.unique(selected_rows, axis=0))
    )
    assert result["variance"][-1] == pytest.approx((prediction_operator**2).sum(1).mean())


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"schemes": {"jittered": None}}, "schemes.jittered: this method generates its own points"),
        ({"schemes": {"a": "user_functions:sample_grid"}}, "ask for `region`"),
        ({"size": 43}, "size is 43, but there are 42 rows to choose from"),
        ({"orders": [1]}, "the pool has 2 inputs"),
        ({"space": {"name": "legendre", "box": [0, 1]}}, "outside the domain"),
        (
            {"pool": POOL_STUDY["pool"] | {"y": "note"}},
            "line 4, column 'note': 'ok' is not a number; .* pool.missing",
        ),
        ({"pool": POOL_STUDY["pool"] | {"y": "respons"}}, "did you mean 'response'"),
    ],
)
def test_invalid_pool_config_is_rejected_before_any_job(pool_rows, overrides, message):
    with pytest.raises(td.InputError, match=message):
        build_job_graph(**POOL_STUDY | {"schemes": {"passive": None}} | overrides)


@pytest.fixture(name="discrete_study")
def write_discrete_pool(working_directory, rng):
    """Many rows share their inputs, and a rare group is missing from most small designs."""
    x = np.c_[rng.integers(0, 6, 100), np.arange(100) < 6]
    np.savetxt("data.csv", np.c_[x, x @ [1, 3] + rng.normal(size=100)], "%.3f", ",", header="a,b,y")
    return {
        "space": "polynomials",
        "orders": [1],
        "pool": {"file": "data.csv", "x": ["a", "b"], "y": "y"},
    }


def test_a_design_that_leaves_a_pool_undetermined_has_the_error_of_its_fit(discrete_study):
    results = [
        [
            run_trial({"method": "passive", "learner": learner}, seed, **discrete_study)
            for seed in range(6)
        ]
        for learner in ("projection", "user_functions:fit_coefficients")
    ]
    assert any(np.isinf(result["variance"][-1]) for result in results[0])
    projection_errors, reference_errors = (
        [result["error"][-1] for result in runs] for runs in results
    )
    np.testing.assert_allclose(projection_errors, reference_errors)


def test_optimized_selects_distinct_rows_with_duplicate_inputs(discrete_study):
    optimized_result, greedy_result = (
        run_trial(scheme, size=30, **discrete_study)
        for scheme in ("optimized", {"method": "two_stage", "candidates": "all"})
    )
    assert len(set(optimized_result["y"])) == 30 and optimized_result["variance"][
        -1
    ] <= greedy_result["variance"][-1] * (1 + 1e-9)


def test_repeated_pool_row_adds_no_information(pool_rows):
    result = run_trial(
        "user_functions:select_rows_twice", metrics=["log_det"], size=16, **POOL_STUDY
    )
    assert result["log_det"][-1] == pytest.approx(
        run_trial("user_functions:select_first_rows", metrics=["log_det"], size=8, **POOL_STUDY)[
            "log_det"
        ][-1]
    )


def test_nonlinear_learner_error_is_nan_between_checkpoints():
    scheme = {
        "method": "user_functions:observe_batches",
        "stop": 7,
        "nested": True,
        "learner": "reweighted",
    }
    errors = run_trial(scheme, target="random")["error"]
    assert np.flatnonzero(np.isfinite(errors)).tolist() == [4, 5, 7, 8, 9, 11]


@pytest.mark.parametrize(
    ("scheme", "seeds", "verdict"),
    [
        ("user_functions:sample_grid", 3, "inconclusive"),
        ("user_functions:sample_grid", 7, "better"),
        ("equispaced", 1, "better"),
    ],
)
def test_constant_result_is_exact_only_with_enough_seeds_or_a_deterministic_method(
    scheme, seeds, verdict
):
    output_directory = run_in_process(
        target="square", seeds=seeds, schemes={"replicated": None, "a": scheme}
    )
    verdicts = {
        (row["metric"], row["m"]): row["verdict"]
        for row in read_csv_rows(output_directory / "comparison.csv")
    }
    assert verdicts["variance", "8"] == verdict
