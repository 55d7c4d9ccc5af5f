"""The installed command, outside the checkout and with no environment activated."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from importlib.metadata import version

import pytest
import xarray as xr
import yaml
from support.cases import ROOT

from trigdesign.study.jobs import conda_environment


def run_command(*arguments, **options):
    """Run a command, assert that it succeeds, and return its stdout followed by its stderr."""
    process = subprocess.run(arguments, capture_output=True, text=True, **options)
    output = process.stdout + process.stderr
    assert process.returncode == 0, output
    return output


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_command_runs_the_packaged_workflow(source, tmp_path):
    offline_flags = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index"]
    if source == "wheel":
        run_command(
            sys.executable, "-m", "pip", "wheel", *offline_flags, "--wheel-dir", tmp_path, ROOT
        )
        package = next(tmp_path.glob("*.whl"))
    elif (ROOT / ".git").exists():
        package = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this is not a git checkout")
    # A new virtual environment with this one's libraries, but without its editable install.
    venv_directory = tmp_path / "environment"
    work_directory = tmp_path / "my work"
    run_command(sys.executable, "-m", "venv", "--without-pip", venv_directory)
    next(venv_directory.glob("lib/*/site-packages")).joinpath("parent_environment.pth").write_text(
        sysconfig.get_path("purelib")
    )
    run_command(
        venv_directory / "bin/python",
        "-m",
        "pip",
        "install",
        *offline_flags,
        "--ignore-installed",
        package,
    )

    work_directory.mkdir()
    options = {"cwd": work_directory, "env": os.environ | {"PATH": os.defpath}}
    command = venv_directory / "bin/trigdesign"
    run_command(command, "init", **options)
    assert subprocess.run([command, "init"], capture_output=True, **options).returncode == 2
    assert "packaged" in run_command(command, "study", "--cores", "2", "--dry-run", **options)
    assert "trial" in run_command(command, "study", "-n", "--configfile", "leaderboard", **options)
    if source == "git":
        (work_directory / "config.yaml").rename(work_directory / "config.yml")
        assert "results/first" in run_command(command, "study", "-n", **options)
        profile_directory = tmp_path / "settings/snakemake/slurm"
        profile_directory.mkdir(parents=True)
        (profile_directory / "config.yaml").write_text("default-resources: {slurm_account: mine}")
        options["env"]["XDG_CONFIG_HOME"] = str(tmp_path / "settings")
        assert "slurm_account=mine" in run_command(
            command, "study", "-n", "--profile=slurm", **options
        )
    if source == "wheel":
        run_command(command, "study", "--cores", "2", **options)
        assert xr.load_dataset(work_directory / "results/first/curves.nc").sizes["seed"] == 20
        assert [path.name for path in (work_directory / "results").iterdir()] == ["first"]


def test_conda_environment_pins_every_dependency_except_snakemake_and_psutil(working_directory):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    dependency_names = {line.partition(">=")[0] for line in project["dependencies"]}
    expected_names = dependency_names - {"snakemake", "psutil"}
    environment = yaml.safe_load(conda_environment.write_environment_file().read_text())
    pins = environment["dependencies"][-1]["pip"]
    assert set(pins) == {f"{name}=={version(name)}" for name in expected_names}
    package_directory = conda_environment.create_package_directory()
    assert [path.name for path in package_directory.iterdir()] == ["trigdesign"]


@pytest.mark.conda
@pytest.mark.skipif(not shutil.which("conda"), reason="conda is not on the PATH")
def test_jobs_run_in_the_conda_environment(project):
    (project.directory / "mine.py").write_text(
        "import numpy\n"
        "def uniform(space, size, rng):\n"
        "    assert '.snakemake/conda' in numpy.__file__\n"
        "    return rng.uniform(-3, 3, size)\n"
    )
    project.write_config(seeds=2, schemes={"custom": "mine:uniform"})
    project.run_workflow("--sdm", "conda")
    assert project.load_curves().sizes["seed"] == 2 and not project.list_pending_jobs()
