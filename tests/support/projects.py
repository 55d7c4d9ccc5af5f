"""Running studies in tests: in this process, or with Snakemake in a copy of the repository."""

import atexit
import compileall
import csv
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import xarray as xr
import yaml

from support.cases import ROOT
from trigdesign.study.config.schema import parse_config
from trigdesign.study.jobs.context import import_stage
from trigdesign.study.jobs.graph import JobGraph
from trigdesign.study.plugins.loader import UserCodeLoader
from trigdesign.study.simulation.trial_runner import TrialRunner

#: One deterministic and one random scheme, on a problem that is too small to use compiled code.
TINY_STUDY = {
    "orders": [2],
    "size": 12,
    "seeds": 3,
    "noise": 1,
    "schemes": {
        "even": {"method": "replicated"},
        "greedy": {"method": "two_stage", "candidates": 3},
    },
}
#: With this flag, a run prints Snakemake's own output instead of a progress bar.
FULL_OUTPUT_FLAG = "--logger-trigdesign-full"

# What a run of the workflow reads, apart from its config.
_WORKFLOW_DIRECTORIES = ("src/trigdesign", "workflow/rules", "workflow/report", "profiles")
_WORKFLOW_FILES = ("Snakefile", "environment.yml")
# In the output of a dry run: the method, order and seed block of a trial job.
_TRIAL_JOB_PATTERN = re.compile(r"wildcards: study=tiny, trial=(.*)-(\d+)-\w+, seeds=(\S+)")
# In the output of a dry run: the rule of a later job, and the name of its figure if it has one.
_AGGREGATION_JOB_PATTERN = re.compile(
    r"^(?:local)?rule (\w+):\n(?: .*\n)*? +wildcards: study=tiny(?:, figure=(\w+))?$", re.MULTILINE
)
# A process may fork between being listed and being killed, so the listing is repeated.
_KILL_PASS_COUNT = 3


def read_csv_rows(path):
    """Return the rows of a CSV file as dictionaries."""
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def build_job_graph(**overrides):
    """Return the job graph of a study named "s", which is `TINY_STUDY` with `overrides`."""
    return JobGraph(parse_config({"studies": {"s": TINY_STUDY | overrides}}))


def build_trial_runner(**overrides):
    """Return the runner of the first trial job of `TINY_STUDY` with `overrides`."""
    trial_job = build_job_graph(**overrides).get_job("curves", "s").upstream_jobs[0]
    with UserCodeLoader(["."]) as user_code:
        return TrialRunner(trial_job.request["settings"], user_code)


def run_in_process(**overrides):
    """Run the trials, curves and tables of `TINY_STUDY` with `overrides`, without Snakemake.

    No manifests are written. Returns the results directory, relative to the working directory.
    """
    graph = build_job_graph(**overrides)
    curves_job = graph.get_job("curves", "s")
    for job in [*curves_job.upstream_jobs, curves_job, graph.get_job("tables", "s")]:
        stage = import_stage(job.request["stage"])
        with UserCodeLoader(["."]) as user_code:
            context = SimpleNamespace(
                user_code=user_code,
                register_input=lambda path: path,
                write_manifest=lambda path: None,
            )
            stage.run_stage(job.primary_output, job.request["settings"], context)
    return Path("results/s")


class Project:
    """A temporary copy of the workflow and the package, which a test may edit and run.

    Parameters
    ----------
    directory : Path
        The directory to create.
    source_directory : Path, optional
        The directory of another project, to copy with its config and results. By default the
        project has no results, and its config has `TINY_STUDY` under the name "tiny".
    """

    def __init__(self, directory, source_directory=None):
        self.directory = directory
        shutil.copytree(source_directory or _create_project_template(), directory)
        if source_directory is None:
            self.write_config()

    @property
    def results(self):
        """The results directory of the study "tiny"."""
        return self.directory / "results/tiny"

    def write_config(self, other_studies=None, **overrides):
        """Write a config in which the study "tiny" is `TINY_STUDY` with `overrides`."""
        studies = {"tiny": TINY_STUDY | overrides} | (other_studies or {})
        text = yaml.safe_dump({"studies": studies}, sort_keys=False, allow_unicode=True)
        self.write_file("config.yaml", text)

    def write_file(self, relative_path, text):
        """Write a text file, and create its parent directories."""
        path = self.directory / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")

    def edit_file(self, relative_path, old, new):
        """Replace the first occurrence of `old`, which must exist, with `new`."""
        text = (self.directory / relative_path).read_text(encoding="utf-8")
        assert old in text, f"{relative_path} does not contain {old!r}"
        self.write_file(relative_path, text.replace(old, new, 1))

    def start_workflow(self, *arguments, **popen_options):
        """Start Snakemake and return its process, whose `stdout` includes standard error."""
        return subprocess.Popen(
            [sys.executable, "-m", "snakemake", "--cores", "2", *arguments],
            cwd=self.directory,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **popen_options,
        )

    def run_workflow(self, *arguments, succeeds=True, **popen_options):
        """Run Snakemake, check its exit status against `succeeds`, and return its output."""
        process = self.start_workflow(*arguments, **popen_options)
        output, _ = process.communicate()
        assert (process.returncode == 0) == succeeds, output
        return output

    def list_pending_jobs(self, *arguments, **popen_options):
        """Return the set of jobs of the study "tiny" that a dry run lists.

        A trial job is named "method:order:seeds", and a later job "curves" or "tables". All figure
        jobs share the name "figures".
        """
        output = self.run_workflow("--dry-run", *arguments, **popen_options)
        trial_names = {":".join(wildcards) for wildcards in _TRIAL_JOB_PATTERN.findall(output)}
        aggregation_jobs = _AGGREGATION_JOB_PATTERN.findall(output)
        assert len(aggregation_jobs) == len(set(aggregation_jobs)), output
        return trial_names | {"figures" if figure else rule for rule, figure in aggregation_jobs}

    def kill_workflow(self, delay_seconds, *arguments, trigger="Execute"):
        """Start a run, and kill all its processes with SIGKILL.

        The signal is sent `delay_seconds` after the first output line that starts with `trigger`.
        """
        # A killed run cannot remove its temporary files, such as the fork server's socket.
        with tempfile.TemporaryDirectory() as temporary_directory:
            process = self.start_workflow(
                *arguments,
                FULL_OUTPUT_FLAG,
                start_new_session=True,
                env=os.environ | {"TMPDIR": temporary_directory},
            )
            for line in process.stdout:
                if line.startswith(trigger):
                    time.sleep(delay_seconds)
                    break
            _kill_session(process.pid)
            process.communicate()
        # This has the effect of --unlock, without Snakemake's startup time.
        shutil.rmtree(self.directory / ".snakemake/locks", ignore_errors=True)

    def read_result_files(self, subdirectory="results"):
        """Return the bytes of each file in `subdirectory`, by its path within the project."""
        return {
            str(path.relative_to(self.directory)): path.read_bytes()
            for path in (self.directory / subdirectory).rglob("*")
            if path.is_file()
        }

    def load_curves(self):
        """Return the curves.nc of the study "tiny" as a dataset."""
        return xr.load_dataset(self.results / "curves.nc")

    def find_trial_file(self, method):
        """Return the first trial file of `method` in the study "tiny"."""
        return min(self.results.glob(f"trials/{method}-*/*.nc"))


@cache
def _create_project_template():
    """Return a directory with the files that every project needs, created once per session.

    It includes up-to-date bytecode. Otherwise, under PYTHONDONTWRITEBYTECODE, every process of
    every run would compile the package again. Copying keeps the timestamps that validate it.
    """
    template = Path(tempfile.mkdtemp(prefix="trigdesign-template-"))
    atexit.register(shutil.rmtree, template, ignore_errors=True)
    for name in _WORKFLOW_DIRECTORIES:
        shutil.copytree(ROOT / name, template / name)
    for name in _WORKFLOW_FILES:
        shutil.copy(ROOT / name, template)
    compileall.compile_dir(template / "src", quiet=1)
    return template


def _kill_session(session_id):
    """Kill every process of a session, including jobs that have their own process groups."""
    for _ in range(_KILL_PASS_COUNT):
        for pid in map(int, subprocess.getoutput("ps -A -o pid=").split()):
            with suppress(ProcessLookupError, PermissionError):
                if os.getsid(pid) == session_id:
                    os.kill(pid, signal.SIGKILL)
