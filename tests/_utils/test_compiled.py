"""Kernels are compiled once, are never stale, run uncompiled, and are loaded only if useful."""

import os
import shutil
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.cases import ROOT

import trigdesign as td
from trigdesign._utils.compiled.calling import BoundKernelState
from trigdesign._utils.compiled.decorators import kernel
from trigdesign._utils.compiled.double_double import (
    DoubleDouble,
    compute_reciprocal,
    compute_reciprocal_sqrt,
    renormalize_scalar,
)

# It runs the smallest kernel, and prints 1/√ridge and whether the code came from the cache.
IMPORT_SCRIPT = """
import sys, trigdesign as td
from trigdesign.integrated_variance.recurrence.allocation import allocate_state, initialize_state
"""
RUN_SCRIPT = """
from trigdesign._utils.compiled.compiler import compile_kernel
bound = allocate_state(td.Trigonometric(1), float, 4.0)
dispatcher = compile_kernel(initialize_state, bound._type_description)
print(bound.state.measure.initial_value[0], "cached" if dispatcher.stats.cache_hits else "compiled")
"""
MEASURE_FILE = "trigdesign/integrated_variance/recurrence/measure.py"


def run_script(script, **environment):
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    return subprocess.check_output(
        [sys.executable, "-c", script], env=environment, text=True
    ).split()


@pytest.fixture
def source_copy(tmp_path):
    ignored = shutil.ignore_patterns("*.nb[ic]")
    return shutil.copytree(ROOT / "src", tmp_path / "src", ignore=ignored)


def test_edit_to_a_kernel_in_another_package_recompiles(source_copy):
    script = IMPORT_SCRIPT + RUN_SCRIPT
    assert run_script(script, PYTHONPATH=source_copy) == ["0.5", "compiled"]
    assert run_script(script, PYTHONPATH=source_copy) == ["0.5", "cached"]
    path = source_copy / "trigdesign/_utils/compiled/double_double.py"
    path.write_text(path.read_text().replace("return 1 / math.sqrt(", "return 3 / math.sqrt("))
    assert run_script(script, PYTHONPATH=source_copy) == ["1.5", "compiled"]


def test_edit_between_import_and_first_call_leaves_no_stale_code(source_copy):
    edit_script = f"""
from pathlib import Path
path = Path({str(source_copy / MEASURE_FILE)!r})
path.write_text(path.read_text().replace("(number, mass)", "(number, 4 * mass)"))
"""
    first_output = run_script(IMPORT_SCRIPT + edit_script + RUN_SCRIPT, PYTHONPATH=source_copy)
    assert first_output == ["0.5", "compiled"]
    assert run_script(IMPORT_SCRIPT + RUN_SCRIPT, PYTHONPATH=source_copy) == ["0.25", "compiled"]


def test_kernel_compiles_without_optimization(tmp_path):
    output = run_script(IMPORT_SCRIPT + RUN_SCRIPT, NUMBA_OPT=0, NUMBA_CACHE_DIR=tmp_path)
    assert output == ["0.5", "compiled"]


@pytest.mark.parametrize("space_code", ["td.Trigonometric(6)", "td.Legendre(10)"])
def test_kernels_run_uncompiled_with_the_same_result(space_code):
    script = f"""
import trigdesign as td
space = {space_code}
print(*td.learning_curve(space, td.sample("two_stage", space, 30)))
"""
    space = eval(space_code)
    expected = td.learning_curve(space, td.sample("two_stage", space, 30))
    actual = np.array(run_script(script, NUMBA_DISABLE_JIT=1), float)
    np.testing.assert_allclose(actual, expected, rtol=1e-9)


@kernel
def sum_first_two(state):
    return state[0][0] + state[0][1]


def test_array_that_is_not_contiguous_is_refused():
    with pytest.raises(Exception, match="C-contiguous"):
        BoundKernelState((np.arange(6.0)[::2],)).call_kernel(sum_first_two)


@pytest.mark.parametrize(
    "statement",
    [
        "main('design --period 24 --order 3 --size 9 --within 7..12'.split())",
        "main('score times.csv --x t --period 24 --order 3'.split())",
        "main('fit times.csv --period 24'.split())",
        "s = td.Trigonometric(3); td.learning_curve(s, td.sample('two_stage', s, 21))",
    ],
)
def test_commands_and_small_problems_do_not_import_numba(statement, working_directory):
    rows = "".join(f"{index / 3},{index % 5}\n" for index in range(12))
    (working_directory / "times.csv").write_text("t,y\n" + rows)
    script = f"""
import sys, trigdesign as td
from trigdesign.cli.main import main as run_command
def main(arguments):
    assert run_command(arguments) == 0
{statement}
print("numba" in sys.modules)
"""
    assert run_script(script)[-1] == "False"


def test_compiled_code_is_no_input_of_a_job_with_user_code(project, tmp_path):
    project.write_file(
        "mine.py",
        IMPORT_SCRIPT + "def sample(space, size):\n"
        "    allocate_state(space, float)\n"
        "    return range(size)\n",
    )
    project.write_config(schemes={"mine": {"method": "mine:sample", "nested": True}})
    project.run_workflow(
        "all_trials", env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    )
    assert list(tmp_path.glob("cache/*/*.nbi"))
    (manifest,) = project.results.glob("trials/*/.manifests/*.json")
    assert ".nb" not in manifest.read_text() and "recurrence/state.py" in manifest.read_text()
    assert not project.list_pending_jobs("all_trials")


def to_fraction(number):
    return Fraction(number.high) + Fraction(number.low)


double_doubles = st.floats(1e-30, 1e30).map(
    lambda value: renormalize_scalar(compute_reciprocal(DoubleDouble(value, 0.0)))
)


@given(double_doubles, double_doubles)
def test_double_double_arithmetic_has_31_digits(a, b):
    ratios = (
        to_fraction(a + b) / (to_fraction(a) + to_fraction(b)),
        to_fraction(a * b) / (to_fraction(a) * to_fraction(b)),
        to_fraction(compute_reciprocal(a)) * to_fraction(a),
        to_fraction(compute_reciprocal_sqrt(a)) ** 2 * to_fraction(a),
    )
    assert max(abs(ratio - 1) for ratio in ratios) < 3e-31
