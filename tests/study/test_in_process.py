"""`run_study` gives what the workflow gives, without files and with plain exceptions."""

import importlib
import random
import sys
import traceback
from functools import partial

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support.projects import TINY_STUDY

import trigdesign as td

USER_MODULE = """
import numpy as np
GENERATOR = np.random.default_rng(5)

def method(space, size, width=3.0):
    return GENERATOR.uniform(-width, width, size) + 0.01 * np.random.random()

def target(x):
    return np.abs(x)

def learner(space, x, y):
    return np.linalg.lstsq(space.basis(x), y)[0] / 2

def largest_gap(space, x):
    return np.diff(np.sort(x)).max()
"""


def build_study(method, target, learner, metric):
    return {
        "orders": [1, 5],
        "size": {"per_dimension": 2},
        "seeds": [4, 0, 1, 2, 3, 7],
        "target": target,
        "metrics": [metric],
        "vary": {"noise": [1, 4]},
        "schemes": {
            "mine": {"method": method, "width": 2.5, "nested": True},
            "greedy": {"method": "two_stage", "learner": learner},
            "even": "replicated",
        },
    }


def test_values_equal_those_of_the_workflow(project, monkeypatch):
    project.write_file("study_functions.py", USER_MODULE)
    names = "method", "target", "learner", "largest_gap"
    project.write_config(**build_study(*(f"study_functions:{name}" for name in names)))
    project.run_workflow("all_tables")
    monkeypatch.syspath_prepend(project.directory)
    monkeypatch.delitem(sys.modules, "study_functions", raising=False)
    module = importlib.import_module("study_functions")

    result = td.run_study(build_study(*(getattr(module, name) for name in names)))
    xr.testing.assert_identical(result.curves, project.load_curves())
    for table, name in ((result.summary, "summary"), (result.comparison, "comparison")):
        expected = pd.read_csv(project.results / f"{name}.csv")
        pd.testing.assert_frame_equal(table, expected, check_dtype=False, rtol=1e-5)


def test_study_writes_no_file_and_draws_each_of_its_figures(working_directory):
    result = td.run_study(TINY_STUDY | {"orders": (1, 2), "seeds": range(3), "target": "random"})
    assert result.figure_names == ["variance", "generalization", "points", "orders", "bias"]
    for name in result.figure_names:
        assert any(axes.lines or axes.collections for axes in result.plot_figure(name).axes)
    with pytest.raises(td.InputError, match="did you mean 'variance'"):
        result.plot_figure("varience")
    assert not list(working_directory.iterdir())


def raise_lookup_error(*arguments, order=None):
    raise LookupError("from the user")


@pytest.mark.parametrize(
    "overrides",
    [
        {"schemes": {"mine": lambda space, size: raise_lookup_error()}},
        {"target": raise_lookup_error},
        {"space": lambda order: raise_lookup_error()},
        {"noise": raise_lookup_error},
    ],
)
def test_user_exception_propagates_with_its_traceback(overrides):
    with pytest.raises(LookupError, match="from the user") as caught:
        td.run_study(TINY_STUDY | overrides)
    assert traceback.extract_tb(caught.tb)[-1].name == "raise_lookup_error"


def test_two_functions_with_one_name_stay_distinct():
    def build_method(scale):
        return lambda space, size: scale * np.arange(size)

    schemes = {"a": build_method(0.1), "b": build_method(0.5)}
    schemes["c"] = partial(lambda space, size, scale: scale * np.arange(size), scale=0.3)
    designs = td.run_study(TINY_STUDY | {"schemes": schemes}).curves["design"]
    np.testing.assert_allclose(designs.sel(m=2).squeeze(), [0.1, 0.5, 0.3])


MODULE_GENERATOR = np.random.default_rng(1)


def test_callers_generators_are_restored():
    def sample_points(space, size):
        return MODULE_GENERATOR.uniform(0, 6, size) + random.random()

    def get_states():
        numpy_state = np.random.get_state()[1].tolist()  # noqa: NPY002
        return MODULE_GENERATOR.bit_generator.state, random.getstate(), numpy_state

    states = get_states()
    study = TINY_STUDY | {"schemes": {"mine": sample_points}}
    first_curves = td.run_study(study).curves
    assert get_states() == states
    MODULE_GENERATOR.random()
    xr.testing.assert_identical(td.run_study(study).curves, first_curves)


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ({"studies": {"a": TINY_STUDY}}, "one study of a config"),
        ("config.yaml", "must be a dictionary"),
        (TINY_STUDY | {"sedes": 3}, "did you mean 'seeds'"),
        (TINY_STUDY | {"space": td.Legendre(2)}, "space: .* cannot hold a Legendre"),
    ],
)
def test_invalid_study_is_refused(study, message):
    with pytest.raises(td.InputError, match=message):
        td.run_study(study)
