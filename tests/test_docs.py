"""The examples in the docs run, and the links and names in the docs resolve."""

import doctest
import os
import re
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
import yaml
from support.cases import ROOT
from support.projects import TINY_STUDY

import trigdesign as td
from trigdesign._utils.table_formats import format_significant_digits
from trigdesign.schemes._common.definition import list_method_names
from trigdesign.study.config.schema import parse_config
from trigdesign.study.simulation.learners import LEARNER_CLASSES
from trigdesign.study.simulation.metrics import BUILTIN_METRICS

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def read_code_blocks(page, language):
    """Return the fenced code blocks of `language` in the Markdown file `page`, which has some."""
    text = (ROOT / page).read_text(encoding="utf-8")
    code_blocks = re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    assert code_blocks
    return code_blocks


def build_shell_environment():
    """Return the environment with a PATH of only this interpreter's and the system's programs."""
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.defpath])
    return os.environ | {"PATH": search_path}


def test_api_examples_run():
    exec("\n".join(read_code_blocks("docs/api.md", "python")), {})


def test_readme_shows_the_real_output_of_its_study():
    [study] = yaml.safe_load(read_code_blocks("README.md", "yaml")[0])["studies"].values()
    text = (ROOT / "README.md").read_text(encoding="utf-8").replace("**", "")
    for name, *values in td.run_study(study).pivot.itertuples(index=False):
        assert f"| {name} | {' | '.join(map(format_significant_digits, values))} |" in text


def test_readme_shows_the_real_output_of_its_surrogate(capsys):
    exec(read_code_blocks("README.md", "python")[0], {})
    actual, expected = (
        np.array(re.findall(r"\d\.\d*", text), float)
        for text in (capsys.readouterr().out, read_code_blocks("README.md", "text")[0])
    )
    # The points, and so the last digits, may differ between processors.
    np.testing.assert_allclose(actual, expected, atol=0.011)


def test_readme_shows_the_real_output_of_its_plan(cli):
    command, *expected_lines = read_code_blocks("README.md", "console")[0].splitlines()
    lines = cli.run_text(command.removeprefix("$ trigdesign ")).splitlines()
    assert set(expected_lines) - set(lines) == {"..."}


def test_figure_options_example_draws_its_figures():
    [study] = yaml.safe_load(read_code_blocks("docs/figures.md", "yaml")[0])["studies"].values()
    result = td.run_study(study | {"seeds": 2})
    assert result.plot_figure("orders").axes[0].get_ylabel() == "Test error"
    assert result.plot_figure("error").axes[0].get_xscale() == "log"


def test_surrogate_tutorial_prints_its_output_and_saves_its_figure(tmp_path, capsys):
    page = "docs/surrogates.md"
    with chdir(tmp_path):
        exec("\n".join(read_code_blocks(page, "python")), {})
    output, [expected] = capsys.readouterr().out, read_code_blocks(page, "text")
    # The points, and so the digits, may differ between processors.
    assert re.sub(r"\d", "0", output) == re.sub(r"\d", "0", expected)
    assert (tmp_path / "sobol.png").stat().st_size


def test_example_of_loading_results_runs(finished_project):
    with chdir(finished_project.directory):
        exec(read_code_blocks("docs/results.md", "python")[0], {})


def test_command_line_examples_produce_the_documented_output(tmp_path):
    script = "\n".join(read_code_blocks("docs/command-line.md", "sh"))
    output = subprocess.check_output(
        ["bash", "-ec", script], cwd=tmp_path, env=build_shell_environment(), text=True
    )
    assert re.search(r"24 h +[34]\.\d+ ± \S+ +\S+ to \S+ +0[89]:", output)
    assert "and 12 existing" in output
    assert {"plan.png", "fit.png", "curve.csv"} <= {path.name for path in tmp_path.iterdir()}


def test_tutorial_produces_the_documented_files(tmp_path):
    page = "docs/tutorial.md"
    method_source, analysis_source = read_code_blocks(page, "python")
    study_script, custom_rule_script = read_code_blocks(page, "sh")
    assert len(method_source.splitlines()) <= 20
    files = {
        "revisit.py": method_source,
        "config.yaml": read_code_blocks(page, "yaml")[0],
        "Snakefile": read_code_blocks(page, "snakemake")[0],
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    subprocess.run(
        ["bash", "-ec", study_script + custom_rule_script],
        cwd=tmp_path,
        env=build_shell_environment(),
        check=True,
    )
    with chdir(tmp_path):
        exec(analysis_source, {})
    assert len((tmp_path / "final.csv").read_text().splitlines()) == 5
    for name in re.findall(
        r"`([\w/]+\.(?:png|pdf|tex))`", (ROOT / page).read_text(encoding="utf-8")
    ):
        assert any((tmp_path / "results").rglob(Path(name).name)), name


def test_snakemake_module_accepts_a_config_dict(tmp_path):
    snakefile = read_code_blocks("docs/tutorial.md", "snakemake")[0].replace(
        "    snakefile: SNAKEFILE",
        f"    snakefile: SNAKEFILE\n    config: { {'studies': {'idea': TINY_STUDY}} }",
    )
    (tmp_path / "Snakefile").write_text(snakefile)
    dry_run_output = subprocess.check_output(
        [sys.executable, "-m", "snakemake", "-n", "final.csv"], cwd=tmp_path, text=True
    )
    assert "results/idea/trials/replicated-2-" in dry_run_output


def test_user_defined_method_example_runs_and_an_edit_reruns_it(finished_project):
    (finished_project.directory / "my_schemes.py").write_text(
        read_code_blocks("docs/methods.md", "python")[0]
    )
    full_config, *_ = map(yaml.safe_load, read_code_blocks("docs/studies.md", "yaml"))
    study_overrides, *_ = map(yaml.safe_load, read_code_blocks("docs/methods.md", "yaml"))
    assert parse_config(full_config).studies
    finished_project.write_config(**study_overrides)
    finished_project.run_workflow()
    assert finished_project.load_curves()["variance"].sel(scheme="mine", m=12).max() < 1.2 * 5 / 12
    finished_project.edit_file("my_schemes.py", "1e-6", "1e-5")
    assert finished_project.list_pending_jobs() == {
        "my_schemes-greedy:2:0-2",
        "curves",
        "tables",
        "figures",
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_tests_exist(page):
    text = page.read_text(encoding="utf-8")
    for target, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", text):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in {
                re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles
            }
    test_source = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("tests/**/*.py"))
    assert all(f"def {name}(" in test_source for name in re.findall(r"`(test_\w+)`", text))


def test_every_method_is_documented():
    text = (ROOT / "docs/methods.md").read_text(encoding="utf-8")
    assert all(
        f"| `{name}` |" in text
        for name in [*list_method_names(), *LEARNER_CLASSES, *BUILTIN_METRICS]
    )


@pytest.mark.parametrize("name", td.__all__)
def test_every_public_name_is_listed_and_has_an_example_that_runs(name):
    assert re.search(rf"`(td\.)?{name}[`(]", (ROOT / "docs/api.md").read_text(encoding="utf-8"))
    examples = doctest.DocTestParser().get_examples(getattr(td, name).__doc__)
    scope = {"td": td, "np": np}
    assert examples
    for example in examples:
        if example.want:
            actual = f"{eval(example.source, scope)!r}\n"
            assert doctest.OutputChecker().check_output(example.want, actual, doctest.ELLIPSIS), (
                actual
            )
        elif doctest.SKIP not in example.options:
            exec(example.source, scope)
