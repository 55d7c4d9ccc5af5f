"""Pools with categorical, constant and skewed input columns."""

from pathlib import Path

import flint
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support.cases import ROOT
from support.projects import build_job_graph, build_trial_runner, run_in_process

import trigdesign as td
from trigdesign.spaces.measures.change_of_measure import orthonormalize_on_points
from trigdesign.study.simulation.pool_reader import read_pool

SHARED_DATA = ROOT.parent / "shared/data"


def build_study(x, order=1, **pool_options):
    """Return the config of a study that samples passively from the pool in data.csv."""
    return {
        "space": "polynomials",
        "orders": [order],
        "size": 40,
        "pool": {"file": "data.csv", "x": x, "y": "y"} | pool_options,
        "schemes": {"passive": None},
    }


def compute_dimension(study):
    """Run one seed of `study`, and return the dimension of its space."""
    return xr.load_dataset(run_in_process(**study | {"seeds": 1}) / "curves.nc")["dimension"].item()


@pytest.fixture
def frame(working_directory, rng):
    """Write data.csv with numeric, categorical, constant and identifier columns."""
    frame = pd.DataFrame(
        {
            "dose": rng.random(150).round(8),
            "site": rng.choice(["east", "North", "north ", "none"], 150),
            "smoker": rng.choice(["yes", "no"], 150),
            "treated": rng.random(150) < 0.5,
            "ward": rng.choice([1, 2, 7], 150),
            "inlet": 288,
            "country": "UK",
            "name": [f"row {index}" for index in range(150)],
            "y": rng.normal(size=150).round(3),
        }
    )
    frame.to_csv("data.csv", index=False)
    return frame


@pytest.mark.parametrize(
    ("x", "order", "options", "expected"),
    [
        (["dose", "site"], 1, {}, 4),
        (["dose", "site"], 2, {}, 7),
        (["dose", "smoker", "treated"], 2, {}, 8),
        (["dose", "inlet", "country", "ward"], 1, {}, 3),
        (["dose", "ward"], 1, {"categories": "ward"}, 4),
        (["dose"], 1, {"y": "smoker"}, 2),
    ],
)
def test_the_dimension_counts_the_independent_terms(frame, x, order, options, expected):
    assert compute_dimension(build_study(x, order, **options)) == expected


def test_a_tensor_space_takes_one_degree_for_each_column(frame):
    assert compute_dimension(build_study(["dose", "site"], [2, 1]) | {"space": "legendre"}) == 9


def test_categorical_inputs_match_least_squares_on_indicator_columns(frame):
    result = build_trial_runner(**build_study(["dose", "site", "inlet"])).run_seed(3)
    indicators = pd.get_dummies(frame["site"].str.strip().str.lower())
    design_matrix = np.c_[frame["dose"], indicators]
    y = frame["y"].to_numpy()
    test_indices, candidate_indices = np.split(np.random.default_rng([3, 2]).permutation(150), [45])
    train_indices = candidate_indices[np.random.default_rng(3).permutation(105)[:40]]
    coefficients = np.linalg.lstsq(design_matrix[train_indices], y[train_indices])[0]
    residuals = design_matrix[test_indices] @ coefficients - y[test_indices]
    assert result["error"][-1] == pytest.approx(np.mean(residuals**2))


def test_identifiers_and_mistyped_numbers_are_not_categories(frame):
    with pytest.raises(td.InputError, match=r"'name' has 150 different texts .* pool\.categories"):
        build_job_graph(**build_study(["dose", "name"]))
    frame["ward"] = frame["ward"].astype(str).mask(frame.index == 5, "unknown")
    frame.to_csv("data.csv", index=False)
    with pytest.raises(td.InputError, match=r"line 7, column 'ward'.* pool\.categories"):
        build_job_graph(**build_study(["dose", "ward"]))


@pytest.mark.parametrize(("input_count", "order"), [(1, 8), (1, 14), (2, 7)])
def test_skewed_inputs_keep_every_term(input_count, order, rng):
    points = np.exp(1.5 * rng.normal(size=(300, 1)) + 0.3 * rng.normal(size=(300, input_count)))
    polynomials = td.Polynomials(order, input_count, (0, 2 * points.max()))
    space = orthonormalize_on_points(polynomials, points)
    assert space.dimension == polynomials.dimension
    design_points = td.sample("two_stage", polynomials, 100, among=points, candidates="all")
    new_points = np.median(points, 0) * [[0.5], [1.1], [2]]
    with flint.ctx.workprec(1000):

        def build_monomials(x):
            return flint.arb_mat(
                [
                    [
                        np.prod(
                            [
                                flint.arb(coordinate) ** int(power)
                                for coordinate, power in zip(point, powers, strict=True)
                            ]
                        )
                        for powers in polynomials.exponents
                    ]
                    for point in np.reshape(x, (-1, input_count))
                ]
            )

        design, pool, new_rows = map(build_monomials, (design_points, points, new_points))
        covariance = (design.transpose() * design).inv()
        expected = float((covariance * pool.transpose() * pool).trace()) / 300
        expected_variance = float((covariance * new_rows.transpose() * new_rows).trace())
    assert td.variance(space, design_points) == pytest.approx(expected, 1e-6)
    model = td.fit(space, design_points, np.zeros(100), noise=1.0)
    assert np.sum(model.std(new_points) ** 2) == pytest.approx(expected_variance, 1e-4)


@pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="the public data sets are absent")
@pytest.mark.parametrize(
    ("file", "x", "y", "expected_dimension"),
    [
        ("concrete.csv", list(range(1, 9)), "strength", 9),
        ("energy.txt", list(range(1, 9)), 9, 8),
        ("abalone.csv", list(range(1, 9)), 9, 10),
        ("mpg.csv", [*range(2, 8), "origin"], "mpg", 9),
    ],
)
def test_public_data_sets_run_without_preprocessing(
    working_directory, file, x, y, expected_dimension
):
    schemes = {"passive": None, "greedy": {"method": "two_stage", "candidates": "all"}}
    study = build_study(x, file=str(Path(SHARED_DATA, file)), y=y) | {"schemes": schemes}
    curves = xr.load_dataset(run_in_process(**study, seeds=15) / "curves.nc")
    assert curves["dimension"].item() == expected_dimension
    assert (
        curves["error"].sel(m=40).median("seed") < curves["y"].sel(scheme="passive").var()
    ).all()


def test_categories_ignore_case_spacing_and_unicode_form(working_directory):
    variants = ["café nord", "Cafe\u0301 nord", "\uff43afé  nord", "café\tnord.", "south", "South"]
    frame = pd.DataFrame({"site": variants * 2, "y": np.arange(12) / 7})
    frame.to_csv("data.csv", index=False)
    pool = read_pool("data.csv", ["site"], "y", 0.3)
    np.testing.assert_array_equal(pool.x, np.c_[[0, 0, 0, 0, 1, 1] * 2])


def test_errors_name_config_keys_without_rewriting_user_text(working_directory):
    Path("a --b.csv").write_text("dose,y --raw\n1,2\n2,3\n3,see --note\n4,5\n5,7\n")
    with pytest.raises(td.InputError) as raised:
        read_pool("a --b.csv", ["dose"], "y --raw", 0.3)
    assert str(raised.value) == (
        "a --b.csv, line 4, column 'y --raw': 'see --note' is not a number; "
        "if it marks a missing value, pass it to pool.missing"
    )


def test_errors_omit_the_hint_about_wide_format(working_directory):
    Path("data.csv").write_text("name,a,y\ndose,1,2\nage,3,4\n")
    with pytest.raises(td.InputError, match=r"'dose' starts a row$"):
        read_pool("data.csv", ["dose"], "y", 0.3)
