"""pivot.csv and pivot.tex, and the compilation of every LaTeX table."""

import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from support.projects import TINY_STUDY, run_in_process

import trigdesign as td
from trigdesign._utils.table_formats import format_significant_digits, write_table

requires_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is missing")


def read_latex_rows(results_directory):
    """Return the cells after the first of each row of pivot.tex, by that first cell."""
    lines = (results_directory / "pivot.tex").read_text().splitlines()
    rows = [line.removesuffix(r" \\").split(" & ") for line in lines if " & " in line]
    return {name: cells for name, *cells in rows}


def compile_latex(path):
    """Compile the table in `path` in an article with booktabs alone, and return the log."""
    document = (
        r"\documentclass{article}\usepackage{booktabs}\begin{document}"
        rf"\begin{{table}}\input{{{path.name}}}\end{{table}}\end{{document}}"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", document]
    process = subprocess.run(command, cwd=path.parent, capture_output=True, errors="replace")
    assert process.returncode == 0, process.stdout
    return process.stdout


def test_pivot_has_a_column_for_each_scenario_and_omits_constant_keys(working_directory):
    study = {"orders": [2], "vary": {"noise.variance": [1, 4], "size": [10]}}
    directory = run_in_process(**study)
    table = pd.read_csv(directory / "pivot.csv")
    assert list(table) == ["Scheme", "Noise variance 1", "Noise variance 4"]
    variances = xr.load_dataset(directory / "curves.nc")["variance"].sel(m=10).squeeze()
    np.testing.assert_allclose(table.set_index("Scheme"), variances.median("seed"))
    pd.testing.assert_frame_equal(td.run_study(TINY_STUDY | study).pivot, table)
    rows = read_latex_rows(directory)
    assert rows["Noise variance"] == ["1", "4"]
    assert rows["even"] == [r"\textbf{0.500}", r"\textbf{2.00}"]
    assert "<b>0.500</b>" in (directory / "pages/pivot.html").read_text()


def test_bold_values_are_those_that_the_signed_rank_test_does_not_separate(working_directory):
    schemes = {
        f"c{count}": {"method": "two_stage", "candidates": count} for count in (1, 2, 20, 21, 22)
    }
    directory = run_in_process(schemes=schemes, seeds=12, orders=[2, 3])
    variances = xr.load_dataset(directory / "curves.nc")["variance"].sel(m=12)
    rows = read_latex_rows(directory)
    for index in range(2):
        logs = np.log(variances[:, index].values)
        best = logs[np.median(np.exp(logs), 1).argmin()]
        expected = [
            (log == best).all() or stats.wilcoxon(log - best).pvalue > 0.025 for log in logs
        ]
        assert [r"\textbf" in rows[label][index] for label in schemes] == expected
        assert 1 < sum(expected) < len(schemes)


def test_one_scenario_has_a_column_for_each_checkpoint_and_no_bold_below_mu(working_directory):
    directory = run_in_process(checkpoints=[3, 10], seeds=8)
    rows = read_latex_rows(directory)
    assert rows["Samples"] == ["3", "10", "12"]
    assert [r"\textbf" in cell for cell in rows["even"]] == [False, True, True]


def test_failures_of_the_best_scheme_do_not_make_a_poor_one_bold(working_directory):
    (working_directory / "mine.py").write_text(
        "import numpy as np\n\ndef flaky(space, size, rng):\n    assert rng.random() > 0.3\n"
        "    return np.linspace(0, 2 * np.pi, size, endpoint=False)"
    )
    schemes = {"flaky": "mine:flaky", "even": "replicated", "passive": None}
    rows = read_latex_rows(run_in_process(schemes=schemes, seeds=8, on_error="record"))
    assert [r"\textbf" in cells[0] for cells in list(rows.values())[-3:]] == [True, True, False]


def test_scenarios_with_and_without_noise_share_one_outcome():
    result = td.run_study(TINY_STUDY | {"target": "square", "vary": {"noise": [0, 1]}})
    errors = result.curves["error"].sel(m=12).squeeze().mean("seed")
    np.testing.assert_allclose(result.pivot.set_index("Scheme"), errors)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (1, "1.00"),
        (100, "100"),
        (0.005, "0.00500"),
        (2.5e-6, "2.50e-6"),
        (1e10, "1.00e10"),
        (0, "0"),
    ],
)
def test_three_significant_digits_are_shown(value, text):
    assert format_significant_digits(value) == text


@requires_latex
def test_every_table_compiles_and_a_wide_pivot_fits_the_page(working_directory):
    (working_directory / "mine.py").write_text("def fail(space, size):\n    raise ValueError")
    schemes = {
        "[a] 50% & $_#^~<|\n\nλ": "passive",
        "*a label that is much longer than any column should be": "replicated",
        "mine:fail": None,
    }
    vary = {"noise.variance": [1e-9, 1, 1e9], "noise.shape": ["step", "smooth"]}
    directory = run_in_process(schemes=schemes, orders=[1, 2], vary=vary, on_error="record")
    logs = {path.stem: compile_latex(path) for path in list(directory.glob("*.tex"))}
    assert {"pivot", "summary", "comparison", "cost"} <= logs.keys()
    assert "Overfull" not in logs["pivot"]
    text = (directory / "pivot.tex").read_text()
    assert len(re.findall(r"& failed", text)) == 12 and "fail (36 of 36 failed)" in text


@requires_latex
def test_latex_table_escapes_special_characters(tmp_path):
    rows = [[r"[a] \input{x} 50% & $_#^~<|", -1.5e-7, -2e-7, np.inf], ["*μ λ Ω ο", 2.0, 2.0, 2.0]]
    write_table(tmp_path / "t.csv", ["label", "mean", "mean_low", "mean_high"], rows)
    text = (tmp_path / "t.tex").read_text()
    assert r"{[}a] \textbackslash{}input\{x\} 50\% \& \$\_\#" in text
    assert r"$-$1.5$\times10^{-7}$ ($-$2$\times10^{-7}$ to $\infty$) \\" in text
    compile_latex(tmp_path / "t.tex")
