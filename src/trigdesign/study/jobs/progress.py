"""The progress of a run, weighted by the estimated time of each job.

The Snakefile registers the outdated jobs, and the logger plugin reads the estimate, both in
Snakemake's main process. A running job reports its fraction in a small file, so that this also
works on a cluster.
"""

import math
import time
from contextlib import suppress
from pathlib import Path

from trigdesign._utils.atomic_files import write_text
from trigdesign._utils.errors import InputError
from trigdesign.study.provenance.hashing import SCRATCH_DIRECTORY, hash_json

#: The time that is assumed for a stage after the trials.
DEFAULT_JOB_SECONDS = 1.0
# The time that any job takes to start and to write its files.
_MIN_JOB_SECONDS = 0.2
_PROGRESS_DIRECTORY = SCRATCH_DIRECTORY / "progress"
_REPORT_INTERVAL_SECONDS = 1.0
# A job that has not reported is assumed to advance with time, up to this fraction. It is assumed to
# take at least so long, since a user's method may be much slower than its estimate.
_MAX_ASSUMED_FRACTION = 0.9
_MIN_ASSUMED_SECONDS = 20.0

_estimated_seconds_by_output: dict[str, float] = {}


def register_outdated_job(output: Path, estimated_seconds: float) -> None:
    """Record the estimated time of a job that this run will execute."""
    _estimated_seconds_by_output[str(output)] = max(estimated_seconds, _MIN_JOB_SECONDS)


def _get_progress_path(output: str | Path) -> Path:
    return _PROGRESS_DIRECTORY / hash_json(str(output))


class ProgressReporter:
    """The writer of one job's progress, which it reports at most once per second."""

    def __init__(self, output: Path) -> None:
        self._path = _get_progress_path(output)
        self._next_report_time = time.monotonic() + _REPORT_INTERVAL_SECONDS

    def report_fraction(self, fraction: float) -> None:
        """Report that this fraction of the job is done."""
        if time.monotonic() >= self._next_report_time:
            self._next_report_time = time.monotonic() + _REPORT_INTERVAL_SECONDS
            with suppress(InputError):  # A result matters more than its progress.
                write_text(self._path, repr(fraction))


class RunProgress:
    """The progress of a run of `job_count` jobs, each identified by its first output."""

    def __init__(self, job_count: int) -> None:
        self.job_count = job_count
        self.finished_count = 0
        unregistered_count = max(job_count - len(_estimated_seconds_by_output), 0)
        self._total_seconds = (
            sum(_estimated_seconds_by_output.values()) + _MIN_JOB_SECONDS * unregistered_count
        )
        self._finished_seconds = 0.0
        self._start_times: dict[str, float] = {}
        self._max_fraction = 0.0

    def start_job(self, output: str, is_local: bool) -> None:
        """Record that a job has started, and delete any progress file from an earlier run.

        A job that is not local may wait in a queue, so it counts only once it reports.
        """
        _get_progress_path(output).unlink(missing_ok=True)
        self._start_times[output] = time.monotonic() if is_local else math.inf

    def stop_job(self, output: str, is_finished: bool) -> None:
        """Record that a job has finished or failed."""
        self._start_times.pop(output, None)
        _get_progress_path(output).unlink(missing_ok=True)
        if is_finished:
            self.finished_count += 1
            self._finished_seconds += _get_estimated_seconds(output)

    def estimate_fraction(self) -> float:
        """Return the fraction of the work that is done. It never decreases."""
        seconds = self._finished_seconds
        for output, start_time in self._start_times.items():
            estimated_seconds = _get_estimated_seconds(output)
            try:
                fraction = float(_get_progress_path(output).read_text())
            except OSError:
                elapsed_seconds = max(time.monotonic() - start_time, 0.0)
                fraction = elapsed_seconds / max(estimated_seconds, _MIN_ASSUMED_SECONDS)
                fraction = min(fraction, _MAX_ASSUMED_FRACTION)
            seconds += fraction * estimated_seconds
        self._max_fraction = min(max(self._max_fraction, seconds / self._total_seconds), 1.0)
        return self._max_fraction


def _get_estimated_seconds(output: str) -> float:
    """Return the job's registered estimate, or `_MIN_JOB_SECONDS` if it has none."""
    return _estimated_seconds_by_output.get(output, _MIN_JOB_SECONDS)
