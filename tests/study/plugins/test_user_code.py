"""Import resolution for users' functions, and reruns after a change to a file that they access."""

import os
import py_compile
import shutil

import pytest
from support.projects import Project

import trigdesign as td
from trigdesign.study.plugins.loader import UserCodeLoader

METHOD_TEMPLATE = """
import numpy as np
{}

def sample(space, size):
    return np.linspace(0, {}, size)
"""
# For each way to access a file: the imports, the expression that reads the width, and the file.
FILE_ACCESS_CASES = {
    "data": ("", "float(np.loadtxt('width.txt'))", "width.txt"),
    "beside": ("from pathlib import Path", "float(Path(__file__).with_name('w').read_text())", "w"),
    "globbed": ("import glob", "float(open(max(glob.glob('widths/*'))).read())", "widths/1"),
    "inserted": ("import sys; sys.path.insert(0, 'lib'); import far", "far.W", "lib/far.py"),
    "variable": ("import listed", "listed.W", "path/listed.py"),
    "by_name": ("import importlib", "importlib.import_module('la' + 'te').W", "late.py"),
    "package": ("from .near import W", "W", "sub/near.py"),
    "forked": (
        "import multiprocessing",
        "multiprocessing.get_context('fork').Pool(1).apply(np.loadtxt, ['far'])",
        "far",
    ),
    "pooled": (
        "from concurrent.futures import ProcessPoolExecutor",
        "ProcessPoolExecutor(1).submit(np.loadtxt, 'pooled').result()",
        "pooled",
    ),
    "unseen": ("import subprocess", "float(subprocess.getoutput('cat unseen'))", "unseen"),
}
RUN_OPTIONS = {"env": os.environ | {"PYTHONPATH": "path"}}


def set_width(project, name, width):
    """Write `width` to `name` with a constant size and mtime, as a fast edit or `cp -p` can."""
    project.write_file(name, f"W = {width}" if name.endswith(".py") else str(width))
    os.utime(project.directory / name, (1e9, 1e9))


def load_widths(project):
    """Return the largest design point of each scheme, which is the width that it read."""
    return project.load_curves()["design"].max(["order", "m", "axis"]).to_series().to_dict()


def test_editing_a_file_that_a_function_reads_reruns_its_trials(project, tmp_path):
    modules = {
        case_name: "sub.package" if case_name == "package" else case_name
        for case_name in FILE_ACCESS_CASES
    }
    for case_name, (imports, width, file) in FILE_ACCESS_CASES.items():
        project.write_file(
            f"{modules[case_name].replace('.', '/')}.py", METHOD_TEMPLATE.format(imports, width)
        )
        set_width(project, file, 1)
    py_compile.compile(project.directory / "late.py")
    schemes = {case_name: f"{module}:sample" for case_name, module in modules.items()}
    project.write_config(schemes=schemes, depends="uns*n")
    project.run_workflow("all_curves", **RUN_OPTIONS)

    copy = Project(tmp_path / "copy", project.directory)
    assert not copy.list_pending_jobs("all_curves", **RUN_OPTIONS)
    set_width(copy, "w", 2)
    copy.write_file("widths/2", "2")
    assert copy.list_pending_jobs("all_trials", **RUN_OPTIONS) == {
        "beside-sample:2:0-2",
        "globbed-sample:2:0-2",
    }
    for case_name in FILE_ACCESS_CASES.keys() - {"unseen"}:
        set_width(copy, FILE_ACCESS_CASES[case_name][2], 2)
    copy.run_workflow("all_curves", **RUN_OPTIONS)
    assert load_widths(copy) == dict.fromkeys(FILE_ACCESS_CASES, 2) | {"unseen": 1}
    set_width(project, "unseen", 3)
    assert "unseen-sample:2:0-2" in project.list_pending_jobs("all_trials", **RUN_OPTIONS)


def test_editing_a_file_that_the_noise_reads_updates_the_bound(project):
    project.write_file("mine.py", "def noise(x):\n    return 0 * x + float(open('level').read())")
    project.write_config(noise="mine:noise", schemes={"replicated": None})
    for level in (1, 4):
        project.write_file("level", str(level))
        project.run_workflow("all_curves")
        curves = project.load_curves().sel(m=10)
        assert [curves["variance"].mean(), curves["bound"].item()] == pytest.approx(
            [level / 2] * 2, 2e-3
        )


def test_toggling_random_does_not_reuse_stale_trials(project):
    for width, is_random in enumerate([True, False, True], 1):
        project.write_config(schemes={"mine": {"method": "mine:sample", "random": is_random}})
        project.write_file("mine.py", METHOD_TEMPLATE.format("", width))
        project.run_workflow("all_curves")
        assert (project.load_curves()["x"].max("m") == width).all()


def test_files_that_a_function_writes_are_not_dependencies(project):
    side_effects = """
import glob, os, pathlib, sqlite3, tempfile
with open('calls', 'a+') as calls:
    calls.write('x')
open('calls').read()
with tempfile.TemporaryDirectory() as directory:
    pathlib.Path(directory, 'part').touch()
    os.listdir(directory)
for iteration in range(2):
    os.system(f'echo {iteration} > {os.getpid()}.out')
    np.loadtxt(f'{os.getpid()}.out')
with sqlite3.connect('runs.db') as log:
    log.executescript('create table if not exists t (x); insert into t values (1)')
glob.glob('*.txt'), list(pathlib.Path().rglob('*.nc'))
"""
    project.write_file("mine.py", METHOD_TEMPLATE.format(side_effects, 3))
    project.write_file("data.nc", "")
    project.write_config(schemes={"mine": "mine:sample"}, orders=[1, 2], depends="**/*.nc")
    project.run_workflow("all_curves")
    project.write_file("notes.md", "")
    assert not project.list_pending_jobs("all_curves")


def test_existence_checks_and_directory_listings_are_dependencies(project):
    lookup_cases = {
        "exists": ("import os", "1 + os.path.exists('flag')", "flag"),
        "access": ("import os", "1 + os.access('other_flag', os.R_OK)", "other_flag"),
        "directory": ("import os", "1 + os.path.isdir('extra')", "extra/file"),
        "deep": ("import glob", "1 + len(glob.glob('data/*/w'))", "data/a/w"),
        "listed": ("import os", "len(os.listdir('data'))", "data/_b"),
    }
    for name, (imports, width, _) in lookup_cases.items():
        project.write_file(f"{name}.py", METHOD_TEMPLATE.format(imports, width))
    project.write_file("data/a/other", "")
    project.write_config(schemes={name: f"{name}:sample" for name in lookup_cases})
    project.run_workflow("all_trials")
    for *_, file in lookup_cases.values():
        project.write_file(file, "")
    project.run_workflow("all_curves")
    assert load_widths(project) == dict.fromkeys(lookup_cases, 2)


def test_file_with_a_future_mtime_is_not_classified_as_subprocess_output(project):
    project.write_file(
        "mine.py", METHOD_TEMPLATE.format("import os; os.system('true')", "float(open('w').read())")
    )
    project.write_config(schemes={"mine": "mine:sample"})
    for width in (1, 2):
        project.write_file("w", str(width))
        os.utime(project.directory / "w", (4e9, 4e9))
        project.run_workflow("all_curves")
        assert load_widths(project) == {"mine": width}


def test_target_error_reports_its_line_without_a_traceback(project):
    project.write_file("mine.py", "def target(x):\n    return absent")
    project.write_config(target="mine:target", schemes={"passive": None})
    output = project.run_workflow("all_trials", succeeds=False)
    assert "'absent' is not defined (mine.py, line 2)" in output and "Traceback" not in output


def test_modifying_an_input_during_a_trial_fails_the_run(project):
    edit_statement = "import os; W = float(open('w').read()); os.system('echo 2 > w')"
    project.write_file(
        "mine.py",
        METHOD_TEMPLATE.format("", "W").replace("    return", f"    {edit_statement}\n    return"),
    )
    project.write_file("w", "1")
    project.write_config(
        schemes={"mine": {"method": "mine:sample", "nested": True, "random": False}}
    )
    assert "w changed after this run started" in project.run_workflow("all_curves", succeeds=False)
    project.run_workflow("all_curves")
    assert load_widths(project) == {"mine": 2}


def test_new_file_that_shadows_an_import_reruns_the_trials(project):
    project.write_file("beside/mine.py", METHOD_TEMPLATE.format("import helper", "helper.W"))
    set_width(project, "helper.py", 1)
    project.write_config(schemes={"mine": "mine:sample"})
    shutil.move(project.directory / "config.yaml", project.directory / "beside")
    for width in (1, 2):
        project.run_workflow("all_curves", "--configfile", "beside/config.yaml")
        assert load_widths(project) == {"mine": width}
        set_width(project, "beside/helper.py", 2)


@pytest.mark.parametrize("step", [1, -1])
def test_modules_of_the_same_name_are_isolated_by_directory(tmp_path, monkeypatch, step):
    # The name resembles the paths of installed code, and must not be classified as one.
    root = tmp_path / "my-packages and importlib"
    root.mkdir()
    for name in "abc":
        (root / name).mkdir()
        (root / name / "helper.py").write_text(f"NAME = {name!r}")
        (root / name / f"in_{name}.py").write_text(
            "from helper import NAME\n"
            "def list_names(inner=list):\n"
            "    inner_names = inner()\n"
            "    import helper\n"
            "    return [NAME, helper.NAME, *inner_names]\n"
        )
    monkeypatch.syspath_prepend(root / "c")
    with UserCodeLoader([root / "a", root / "b"][::step]) as user_code:
        function_a = user_code.load_function("in_a:list_names")
        function_b = user_code.load_function("in_b:list_names")
        assert function_a(function_b) == ["a", "a", "b", "b"]


def test_user_file_does_not_shadow_a_library(tmp_path):
    (tmp_path / "colorsys.py").write_text(
        "import colorsys\ndef f():\n    return colorsys.ONE_THIRD"
    )
    with UserCodeLoader([tmp_path]) as user_code:
        assert user_code.load_function("colorsys:f")() == 1 / 3


def test_import_error_names_the_line_of_the_user_file(tmp_path):
    (tmp_path / "mine.py").write_text("\nimport absent")
    with (
        UserCodeLoader([tmp_path]) as user_code,
        pytest.raises(td.InputError, match=r"absent' \(mine.py, line 2"),
    ):
        user_code.load_function("mine:f")


def test_options_keep_their_yaml_types(project):
    project.write_file(
        "mine.py",
        "def sample(space, size, start, count, name, flag=True):\n"
        "    assert repr([start, count, name, flag]) == \"[1.0, 10, '1.0', False]\"\n"
        "    return range(size)\n",
    )
    scheme = "{method: 'mine:sample', start: 1.0, count: 010, name: '1.0', flag: false}"
    project.write_file(
        "config.yaml", f"studies: {{tiny: {{orders: 2, size: 5, schemes: {{a: {scheme}}}}}}}"
    )
    project.run_workflow("all_trials")
    assert project.find_trial_file("mine-sample")
