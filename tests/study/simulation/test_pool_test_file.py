"""Pools whose test rows are in a second file."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.projects import build_job_graph

import trigdesign as td
from trigdesign.study.simulation.pool_reader import read_pool


def build_study(x, **pool_options):
    """Return a study that samples 30 rows of train.csv, and tests on test.csv."""
    return {
        "space": "polynomials",
        "orders": [1],
        "size": 30,
        "seeds": 2,
        "pool": {"file": "train.csv", "test_file": "test.csv", "x": x, "y": "y"} | pool_options,
        "schemes": {"passive": None},
    }


@pytest.fixture
def frames(working_directory, rng):
    """Write two files with shifted doses, different sites and a different order of columns."""

    def write_frame(name, row_count, shift, sites, column_step):
        dose = shift + rng.random(row_count)
        frame = pd.DataFrame(
            {
                "dose": dose,
                "site": np.resize(sites, row_count),
                "year": 2020 + shift,
                "y": dose**2 + rng.normal(size=row_count),
            }
        ).round(6)
        frame.iloc[:, ::column_step].to_csv(name, index=False)
        return frame

    return (
        write_frame("train.csv", 30, 0, ["east", "north", "west"], 1),
        write_frame("test.csv", 12, 2, ["West", "central", "east"], -1),
    )


def build_design_matrix(frame):
    sites = frame["site"].str.lower()
    return np.c_[np.ones(len(frame)), frame["dose"], sites == "north", sites == "west"]


def test_error_and_variance_match_least_squares_on_indicator_columns(frames, capsys):
    train, test = frames
    curves = td.run_study(build_study(["dose", "site"])).curves.squeeze()
    candidates = build_design_matrix(train)
    coefficients = np.linalg.lstsq(candidates, train["y"])[0]
    residuals = build_design_matrix(test) @ coefficients - test["y"]
    assert curves["dimension"] == 4
    np.testing.assert_allclose(curves["error"].sel(m=30), np.mean(residuals**2))
    np.testing.assert_allclose(np.sort(curves["y"]), [np.sort(train["y"])] * 2)

    design = np.c_[np.ones(20), curves["x"].sel(seed=1)[:20]]
    variances = np.diag(candidates @ np.linalg.solve(design.T @ design, candidates.T))
    assert curves["variance"].sel(seed=1, m=20).item() == pytest.approx(variances.mean())
    (warning,) = capsys.readouterr().out.splitlines()
    assert warning.startswith("4 row(s) of pool.test_file have a category that pool.file lacks")


def test_the_bounding_box_covers_both_files(frames):
    train, test = frames
    pool = read_pool("train.csv", ["dose"], "y", test_file="test.csv")
    np.testing.assert_allclose(pool.bounding_box, [[train["dose"].min(), test["dose"].max()]])


def test_a_term_that_only_the_test_rows_need_is_reported(frames, capsys):
    assert td.run_study(build_study(["dose", "year"])).curves["dimension"].item() == 2
    assert "do not determine 1 term(s) that pool.test_file needs" in capsys.readouterr().out


def test_seeds_take_different_rows_among_those_with_equal_inputs(frames):
    study = build_study(["site"]) | {"size": 3, "seeds": 10}
    assert len(np.unique(td.run_study(study).curves["y"])) > 9


def test_parser_options_and_column_types_apply_to_both_files(working_directory):
    Path("train.csv").write_text("ward;y\nb;1,5\na;2,5\nb;?\na;3,5\nb;0,5\n")
    Path("test.csv").write_text("ward;y\n7;4,5\n8;?\n9;5,5\n")
    pool = read_pool("train.csv", ["ward"], "y", test_file="test.csv", missing=["?"])
    np.testing.assert_array_equal(pool.x, np.c_[[0, 0, 1, 0, 0, 1]])
    np.testing.assert_array_equal(pool.y, [4.5, 5.5, 1.5, 2.5, 3.5, 0.5])
    assert (pool.test_row_count, pool.dropped_row_count, pool.recoded_row_count) == (2, 2, 2)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("dose,y\n1,2\n", {"test": 0.3}, r"studies\.s\.pool: test_file .* takes no test$"),
        ("dose,y\n1,2\n", {"test_file": "absent.csv"}, r"there is no file absent\.csv"),
        ("dosage,y\n1,2\n2,3\n", {}, r"test\.csv: pool\.x: unknown column 'dose'"),
        ("dose,y\nlow,2\nhigh,3\n", {}, r"test\.csv, line 2, column 'dose': 'low' is not a number"),
    ],
)
def test_invalid_test_files_are_rejected(frames, text, options, message):
    Path("test.csv").write_text(text)
    with pytest.raises(td.InputError, match=message):
        build_job_graph(**build_study(["dose"], **options))


def test_editing_the_test_file_reruns_the_trials(frames, project):
    for name in ("train.csv", "test.csv"):
        project.write_file(name, Path(name).read_text())
    project.write_config(**build_study(["dose"]))
    project.run_workflow("all_curves")
    assert not project.list_pending_jobs("all_curves")
    project.edit_file("test.csv", ",2.", ",3.")
    assert project.list_pending_jobs("all_curves") == {"passive:1:0-1", "curves"}
