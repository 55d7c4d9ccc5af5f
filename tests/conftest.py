"""Fixtures, command-line options and the Hypothesis profile that all tests share."""

import json
import os
import shlex

# Small matrices gain nothing from threads, and the tests themselves run in parallel.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import pytest
from hypothesis import settings
from support.projects import Project

from trigdesign.cli.main import main

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--sequences",
        type=int,
        default=2,
        help="number of random action sequences in test_freshness.py",
    )


def pytest_generate_tests(metafunc):
    if "sequence_seed" in metafunc.fixturenames:
        metafunc.parametrize("sequence_seed", range(metafunc.config.getoption("sequences")))


class CommandLine:
    """A runner of the `trigdesign` command in this process.

    Each method splits its string arguments as a shell would. Any other argument, such as a path,
    is passed as one word.
    """

    def __init__(self, capsys):
        self._capsys = capsys

    def run_text(self, *arguments):
        """Run a command that must succeed, and return its standard output."""
        exit_status, stdout, stderr = self._run_command(arguments)
        assert exit_status == 0, stderr
        return stdout

    def run_json(self, *arguments):
        """Run a command with --json, and return its parsed output."""
        return json.loads(self.run_text(*arguments, "--json"))

    def run_failing(self, *arguments):
        """Run a command that must reject its input, and return its one-line error message."""
        exit_status, stdout, stderr = self._run_command(arguments)
        assert exit_status == 2
        assert not stdout
        assert stderr.count("\n") == 1
        return stderr

    def _run_command(self, arguments):
        argv = []
        for argument in arguments:
            argv += shlex.split(argument) if isinstance(argument, str) else [str(argument)]
        exit_status = main(argv)
        stdout, stderr = self._capsys.readouterr()
        return exit_status, stdout, stderr


@pytest.fixture
def rng():
    """Return a random generator with a fixed seed."""
    return np.random.default_rng(20)


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """Change to an empty temporary directory, and return it."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def cli(capsys, working_directory):
    """Return a `CommandLine` that runs in an empty temporary directory."""
    return CommandLine(capsys)


@pytest.fixture
def project(tmp_path):
    """Return a project without results. The space in its path tests shell quoting."""
    return Project(tmp_path / "new project")


@pytest.fixture(scope="session")
def _finished_project_template(tmp_path_factory):
    template = Project(tmp_path_factory.mktemp("finished") / "project")
    template.run_workflow()
    return template


@pytest.fixture
def finished_project(_finished_project_template, tmp_path):
    """Return a project with all results of `TINY_STUDY`, copied from where they were computed."""
    return Project(tmp_path / "moved project", _finished_project_template.directory)
