"""The workflow on Slurm: its results, its retries and its memory requests."""

import re
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import NamedTuple

import psutil
import pytest
import xarray as xr
from support.projects import TINY_STUDY, Project

# If a file named "fault" exists, the job with seed 0 deletes it and crashes, so a retry succeeds.
CRASHING_METHOD = """\
import os

def uniform(space, size, rng):
    if rng.bit_generator.seed_seq.entropy == 0 and os.path.exists("fault"):
        os.remove("fault")
        os._exit(1)
    return rng.uniform(-3, 3, size)
"""
# The lowest order that uses compiled code, whose compilation the memory requests must cover.
COMPILED_ORDER = 5
# The test cluster has no accounting database, and its jobs finish within seconds.
SLURM_ARGUMENTS = [
    "--profile=profiles/slurm",
    "--slurm-no-account",
    "--slurm-status-command=squeue",
    "--slurm-init-seconds-before-status-checks=5",
    "--latency-wait=5",
]


class SlurmJob(NamedTuple):
    """One row of the output of `squeue`."""

    job_id: str
    state: str
    requested_megabytes: int


def list_slurm_jobs():
    """Return all jobs that Slurm knows, including those that have ended."""
    output = subprocess.check_output(["squeue", "-h", "-t", "all", "-o", "%i %T %m"], text=True)
    rows = re.findall(r"(\d+) (\w+) (\d+)M", output)
    return [SlurmJob(job_id, state, int(megabytes)) for job_id, state, megabytes in rows]


def measure_job_megabytes():
    """Return the summed resident memory of the processes of each running Slurm job."""
    megabytes_by_job_id = Counter()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if job_id := process.environ().get("SLURM_JOB_ID"):
                megabytes_by_job_id[job_id] += process.memory_info().rss / 1e6
    return megabytes_by_job_id


def run_on_slurm(project):
    """Run the workflow on Slurm, and return the peak memory of each job in megabytes."""
    peak_megabytes = Counter()
    with ThreadPoolExecutor() as executor:
        future = executor.submit(project.run_workflow, *SLURM_ARGUMENTS)
        while wait([future], timeout=0.1).not_done:
            peak_megabytes |= measure_job_megabytes()
    future.result()
    return peak_megabytes


@pytest.mark.cluster
def test_slurm_run_matches_local_run_within_its_memory_requests(tmp_path, monkeypatch):
    local = Project(tmp_path / "local")
    remote = Project(tmp_path / "on the cluster")
    for project in (local, remote):
        project.write_file("mine.py", CRASHING_METHOD)
        project.write_config(
            orders=[COMPILED_ORDER],
            seeds=4,
            seeds_per_job=2,
            schemes=TINY_STUDY["schemes"] | {"it's $mine": "mine:uniform"},
        )
    local.run_workflow("all_curves")
    remote.write_file("fault", "")
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "empty cache"))
    peak_megabytes = run_on_slurm(remote)

    xr.testing.assert_identical(remote.load_curves(), local.load_curves())
    jobs = list_slurm_jobs()
    assert Counter(job.state for job in jobs) == {"COMPLETED": 5, "FAILED": 1}
    (failed_job,) = (job for job in jobs if job.state == "FAILED")
    assert max(job.requested_megabytes for job in jobs) == 2 * failed_job.requested_megabytes
    for job in jobs:
        assert 200 < peak_megabytes[job.job_id] < job.requested_megabytes, (peak_megabytes, jobs)
    assert not remote.list_pending_jobs()
