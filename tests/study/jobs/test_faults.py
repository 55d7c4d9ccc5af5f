"""Fault tolerance: killed runs, damaged files, failing trials and invalid or unusual input."""

import os
import resource
import shutil
import subprocess
import sys

import numpy as np
import psutil
import pytest
import xarray as xr
from support.projects import FULL_OUTPUT_FLAG, TINY_STUDY, Project, read_csv_rows

import trigdesign as td
from trigdesign._utils.netcdf import read_dataset, write_dataset

# It fails on line 4 for seed 1, unless the environment variable FIXED is set.
FAILING_METHOD = """\
import os
def flaky(space, size, rng):
    x = rng.uniform(-3, 3, size)
    assert os.getenv("FIXED") or rng.bit_generator.seed_seq.entropy != 1, "injected fault"
    return x
"""
# It fails if two jobs call it at the same time.
EXCLUSIVE_METHOD = """\
import os, time
def sample(space, size):
    os.mkdir("running")
    time.sleep(2)
    os.rmdir("running")
    return range(size)
"""
FAILING_FLOCK_SOURCE = """\
#include <errno.h>
int flock(int descriptor, int operation) { errno = ENOLCK; return -1; }
"""


def test_repeated_kills_never_recompute_a_finished_trial(project, tmp_path, rng):
    project.write_config(seeds=24, seeds_per_job=2)
    # An atomic write replaces the inode, so an unchanged inode shows that a file was kept.
    first_inodes = {}
    # Waiting for "Finished" ensures that some trials are complete, however slow the machine is.
    triggers = ["Execute", "Finished"] * 6
    for delay_seconds, trigger in zip(rng.uniform(0, 1.6, 12), triggers, strict=True):
        project.kill_workflow(delay_seconds, trigger=trigger)
        for path in project.results.glob("trials/*/*.nc"):
            inode = path.stat().st_ino
            assert first_inodes.setdefault(path, inode) == inode
    project.run_workflow("--unlock")
    project.run_workflow()
    assert first_inodes
    assert {path: path.stat().st_ino for path in first_inodes} == first_inodes

    clean = Project(tmp_path / "clean")
    clean.write_config(seeds=24)
    clean.run_workflow("--cores", "1", "results/tiny/curves.nc")
    xr.testing.assert_identical(project.load_curves(), clean.load_curves())
    assert (project.results / "figures/variance.png").exists()
    project.run_workflow("--report", "report.html")


def test_truncated_trial_file_is_reported_by_path(finished_project):
    path = finished_project.find_trial_file("two_stage")
    os.truncate(path, path.stat().st_size // 2)
    output = finished_project.run_workflow("all_tables", succeeds=False)
    assert f"{path.relative_to(finished_project.directory)} is damaged" in output
    assert "Traceback" not in output
    path.unlink()
    finished_project.run_workflow("all_tables")


@pytest.mark.skipif(not shutil.which("cc") or sys.platform != "linux", reason="needs cc on Linux")
def test_workflow_runs_on_a_file_system_without_locks(finished_project):
    finished_project.write_file("no_locks.c", FAILING_FLOCK_SOURCE)
    subprocess.run(
        ["cc", "-shared", "-fPIC", "no_locks.c", "-o", "no_locks.so"],
        cwd=finished_project.directory,
        check=True,
    )
    finished_project.write_config(seeds=4)
    finished_project.run_workflow("all_tables", env=os.environ | {"LD_PRELOAD": "./no_locks.so"})
    assert finished_project.load_curves().sizes["seed"] == 4


def test_missing_file_is_reported_as_unreadable_rather_than_damaged(tmp_path):
    with pytest.raises(td.InputError, match=r"cannot read .*: No such file"):
        read_dataset(tmp_path / "absent.nc")


def test_write_to_a_full_disk_is_reported_and_keeps_the_existing_file(tmp_path):
    path = tmp_path / "curves.nc"
    path.write_text("earlier")
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, hard_limit))
    try:
        with pytest.raises(td.InputError, match=r"cannot write .*curves\.nc"):
            write_dataset(path, xr.Dataset({"variance": ("m", np.arange(1e5))}))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "earlier"


def test_failing_seed_blocks_aggregation_but_not_other_trials(finished_project):
    finished_project.write_file("mine.py", FAILING_METHOD)
    finished_project.write_config(
        schemes=TINY_STUDY["schemes"] | {"mine": {"method": "mine:flaky"}, "passive": None}
    )
    original_curves = finished_project.load_curves()
    output = finished_project.run_workflow(succeeds=False)
    assert "seed 1: AssertionError: injected fault (mine.py, line 4)" in output
    assert finished_project.find_trial_file("passive").exists()
    xr.testing.assert_identical(finished_project.load_curves(), original_curves)
    assert finished_project.list_pending_jobs() == {"mine-flaky:2:1", "curves", "tables", "figures"}

    finished_project.run_workflow("all_curves", env=os.environ | {"FIXED": "1"})
    assert finished_project.load_curves()["variance"].sel(scheme="mine").notnull().all()


def test_special_characters_in_labels_are_not_interpreted(project):
    """The labels have the syntax of paths, shell commands, LaTeX, spreadsheets and YAML."""
    labels = ["a b/c", 'it\'s "so"', "$(touch x) $\\frac{", "=1+1", "выборка 標本", "_{x}|*", "n"]
    project.write_config(schemes={label: {"method": "passive"} for label in labels})
    project.run_workflow()
    assert project.load_curves()["scheme"].values.tolist() == labels
    rows = read_csv_rows(project.results / "summary.csv")
    csv_labels = list(dict.fromkeys(row["scheme"] for row in rows))
    assert csv_labels == [label.replace("=1", "'=1") for label in labels]
    assert not list(project.directory.rglob("x"))


def test_invalid_config_is_rejected_before_any_job_runs(project):
    project.write_config(schemes={"greedy": {"method": "two_stag"}})
    output = project.run_workflow(succeeds=False)
    message = "studies.tiny.schemes.greedy: unknown method 'two_stag'; did you mean 'two_stage'?"
    assert message in output
    assert "Traceback" not in output
    assert not project.results.exists()


def test_local_jobs_are_scheduled_within_physical_memory(project):
    project.write_file("mine.py", EXCLUSIVE_METHOD)
    scheme = {"method": "mine:sample", "nested": True, "random": False}
    project.write_config(orders=[1, 2, 3], schemes={"mine": scheme})
    job_megabytes = int(0.6 * psutil.virtual_memory().total / 1e6)
    output = project.run_workflow(
        "all_trials",
        FULL_OUTPUT_FLAG,
        "--cores=16",
        f"--set-resources=trial:mem_mb={job_megabytes}",
    )
    assert "Execute 1 jobs" in output
    assert "Execute 3 jobs" not in output
