"""Module-level random state in a user's code is seeded or rejected, so no trial is duplicated."""

import shutil

import numpy as np
import pytest
import xarray as xr
from support.projects import run_in_process

import trigdesign as td

IMPORTS_SOURCE = (
    "import functools, itertools, random\nimport numpy as np\nfrom scipy import stats\n"
)
METHOD_TEMPLATE = "\ndef sample(space, size):\n    return {}\n"
# The module's statements, and the expression that draws the points.
SEEDABLE_STATE_CASES = {
    "attribute": (
        "class Sampler:\n    def __init__(self):\n        self.rng = np.random.default_rng(0)\n"
        "SAMPLER = Sampler()",
        "SAMPLER.rng.random(size)",
    ),
    "slots": (
        "class Sampler:\n    __slots__ = ['rng']\nSAMPLER = Sampler()\n"
        "SAMPLER.rng = np.random.RandomState(0)",
        "SAMPLER.rng.rand(size)",
    ),
    "class": ("class Sampler:\n    rng = np.random.default_rng(0)", "Sampler.rng.random(size)"),
    "container": ("STATE = {'a': [np.random.default_rng(0)]}", "STATE['a'][0].random(size)"),
    "default": (
        "def draw_points(size, rng=np.random.default_rng(0)):\n    return rng.random(size)",
        "draw_points(size)",
    ),
    "closure": (
        "draw_points = (lambda rng: lambda n: rng.random(n))(np.random.default_rng(0))",
        "draw_points(size)",
    ),
    "bound method": ("draw = random.Random(0).random", "[draw() for _ in range(size)]"),
    "created later": (
        "@functools.cache\ndef get_rng():\n    return np.random.default_rng(0)",
        "get_rng().random(size)",
    ),
    "distribution": (
        "DISTRIBUTION = stats.uniform()\nDISTRIBUTION.random_state = 0",
        "DISTRIBUTION.rvs(size)",
    ),
}
UNSEEDABLE_STATE_CASES = {
    "sequence": ("ENGINE = stats.qmc.Halton(1, rng=0)", "ENGINE.random(size)[:, 0]"),
    "counter": ("SEEDS = itertools.count()", "np.random.default_rng(next(SEEDS)).random(size)"),
}


def write_method(directory, statements, expression):
    """Write mine.py, which runs `statements` and whose `sample` returns `expression`."""
    (directory / "mine.py").write_text(
        IMPORTS_SOURCE + statements + METHOD_TEMPLATE.format(expression)
    )


@pytest.mark.parametrize("case_name", SEEDABLE_STATE_CASES)
def test_module_generator_gives_distinct_trials_independent_of_seeds_per_job(
    working_directory, case_name
):
    write_method(working_directory, *SEEDABLE_STATE_CASES[case_name])
    curves = []
    for seeds_per_job in (3, 9):
        directory = run_in_process(
            seeds=9, seeds_per_job=seeds_per_job, schemes={"a": "mine:sample"}
        )
        curves.append(xr.load_dataset(directory / "curves.nc"))
        shutil.rmtree(directory)
    xr.testing.assert_identical(*curves)
    assert len(np.unique(curves[0]["x"].sel(m=1))) == 9 and curves[0]["nested"].item()


@pytest.mark.parametrize("seeds_per_job", [1, 3])
@pytest.mark.parametrize("case_name", UNSEEDABLE_STATE_CASES)
def test_unseedable_state_is_rejected(working_directory, case_name, seeds_per_job):
    write_method(working_directory, *UNSEEDABLE_STATE_CASES[case_name])
    with pytest.raises(td.InputError, match="keeps state between calls"):
        run_in_process(seeds=9, seeds_per_job=seeds_per_job, schemes={"a": "mine:sample"})
    assert not list(working_directory.glob("results/s/trials/*/*.nc"))


WORKER_METHODS_SOURCE = """
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
import numpy as np
from joblib.externals.loky import get_reusable_executor

RNG = np.random.default_rng(0)

def draw_points(size):
    return float(open("width").read()) + RNG.random(size)

def sample_with_executor(space, size):
    with ProcessPoolExecutor(1) as workers:
        return workers.submit(draw_points, size).result()

def sample_with_spawn(space, size):
    with multiprocessing.get_context("spawn").Pool(1) as workers:
        return workers.apply_async(draw_points, [size]).get(60)

def sample_with_loky(space, size):
    with get_reusable_executor(1, reuse=False) as workers:
        return workers.submit(draw_points, size).result()
"""


def test_worker_processes_import_user_code_are_seeded_and_track_file_reads(project):
    project.write_file("mine.py", WORKER_METHODS_SOURCE)
    project.write_file("width", "1")
    names = ["sample_with_executor", "sample_with_spawn", "sample_with_loky"]
    schemes = {name: {"method": f"mine:{name}", "nested": True} for name in names}
    project.write_config(seeds=2, schemes=schemes)
    project.run_workflow("all_curves")
    first_points = project.load_curves()["x"].sel(m=1).squeeze()
    assert (first_points == first_points.sel(scheme="sample_with_executor")).all()
    assert len(np.unique(first_points)) == 2
    assert not project.list_pending_jobs("all_curves")
    project.write_file("width", "2")
    assert project.list_pending_jobs("all_trials") == {f"mine-{name}:2:0-1" for name in names}
