"""Forked jobs, failure reports and the progress display, through real Snakemake."""

import os
import pty
import re
import subprocess
import sys
import termios
import time
import traceback
from contextlib import suppress

import psutil
import pytest
import xarray as xr
from support.projects import Project

import trigdesign as td


def test_failed_trial_logs_its_traceback_and_prints_a_call_that_reruns_it(project, monkeypatch):
    project.write_file(
        "mine.py",
        "def divide(seed):\n"
        "    return 1 / (seed - 1)\n"
        "def sample(space, size, rng):\n"
        "    return rng.uniform(0, 3, size) + divide(rng.bit_generator.seed_seq.entropy)\n",
    )
    project.write_config(schemes={"mine": {"method": "mine:sample", "nested": True}})
    output = project.run_workflow("all_trials", succeeds=False)
    assert "Traceback" not in output and len(output.splitlines()) < 15
    log_path = project.directory / re.search(r"The traceback is in (.*)", output)[1]
    assert re.search(r"line 4, in sample\n(.*\n)+.*line 2, in divide", log_path.read_text())

    monkeypatch.chdir(project.directory)
    with pytest.raises(ZeroDivisionError) as caught:
        exec(re.search(r"import trigdesign.*seed=1\)", output)[0])
    assert traceback.extract_tb(caught.tb)[-1].name == "divide"
    settings_file = re.search(r"rerun_trial\('(.*)'", output)[1]
    stored_trial = xr.load_dataset(project.find_trial_file("mine-sample")).sel(seed=[2])
    xr.testing.assert_equal(td.rerun_trial(settings_file, seed=2), stored_trial)


def test_crash_of_one_forked_job_loses_no_other(project):
    project.write_file(
        "mine.py",
        "import os, signal\n"
        "def sample(space, size, rng):\n"
        "    if rng.bit_generator.seed_seq.entropy == 1:\n"
        "        os.kill(os.getpid(), signal.SIGSEGV)\n"
        "    return rng.uniform(0, 6, size)\n",
    )
    scheme = {"method": "mine:sample", "nested": True}
    project.write_config(seeds=4, seeds_per_job=1, schemes={"mine": scheme})
    output = project.run_workflow("all_trials", succeeds=False)
    assert re.search(r"the process for \S+/1\.nc crashed", output)
    assert {path.stem for path in project.results.glob("trials/*/*.nc")} == {"0", "2", "3"}


def test_forked_and_direct_jobs_give_the_same_curves_and_dependencies(project, tmp_path):
    direct_project = Project(tmp_path / "direct")
    project.run_workflow("all_curves")
    direct_project.run_workflow("all_curves", "--set-threads", "trial=2", "curves=2")
    xr.testing.assert_identical(project.load_curves(), direct_project.load_curves())
    for each_project in (project, direct_project):
        (manifest,) = each_project.results.glob("trials/replicated-*/.manifests/*")
        assert "schemes/replicated.py" in manifest.read_text()
        assert "schemes/two_stage.py" not in manifest.read_text()


def write_slow_method(project, seconds_per_seed, **overrides):
    project.write_file(
        "mine.py",
        "import os, pathlib, time\n"
        "def sample(space, size, rng):\n"
        "    pathlib.Path('results/pid').write_text(str(os.getpid()))\n"
        f"    time.sleep({seconds_per_seed})\n"
        "    return rng.uniform(0, 6, size)\n",
    )
    project.write_config(schemes={"mine": {"method": "mine:sample", "nested": True}}, **overrides)


def wait_until(is_done, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while not is_done():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_forked_job_and_server_end_with_their_client_and_run(project):
    write_slow_method(project, 600)
    run = project.start_workflow("all_trials")
    pid_path = project.directory / "results/pid"
    wait_until(lambda: pid_path.exists() and pid_path.read_text())
    descendants = psutil.Process(run.pid).children(recursive=True)
    assert int(pid_path.read_text()) in [process.pid for process in descendants]
    (client,) = (process for process in descendants if process.cmdline()[1:3] == ["-I", "-S"])
    client.kill()
    run.communicate()
    wait_until(lambda: not any(map(is_running, descendants)))


def test_output_is_a_few_lines_that_end_with_the_results(project):
    lines = project.run_workflow("all_tables").splitlines()
    assert len(lines) < 9 and not any("\r" in line for line in lines)
    assert lines[-1].strip() == "results/tiny/: curves.nc, summary.csv, trials/"
    assert "Nothing to be done" in project.run_workflow("all_tables")
    output = project.run_workflow("all_curves", "--logger-trigdesign-full", "--forcerun", "curves")
    assert "rule curves:" in output


def test_progress_bar_moves_within_one_job(project):
    write_slow_method(project, 0.25, seeds=20)
    reader, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    command = [sys.executable, "-m", "snakemake", "--cores", "1", "all_trials"]
    run = subprocess.Popen(command, cwd=project.directory, stdout=terminal, stderr=terminal)
    os.close(terminal)
    output = b""
    with suppress(OSError):  # Linux reports the end of a terminal's output as an error.
        while chunk := os.read(reader, 4096):
            output += chunk
    assert run.wait() == 0
    percentages = re.findall(r"(\d+)%\|[^|]*\| 0/2 jobs \[\d\d:\d\d<\d\d:\d\d\]", output.decode())
    assert len(set(percentages)) >= 3
