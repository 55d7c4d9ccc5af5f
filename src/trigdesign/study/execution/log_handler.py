"""A Snakemake log handler that shows one progress bar, and ends with the paths of the results.

Warnings and errors are shown as Snakemake formats them. The full output is always in Snakemake's
own log file, under .snakemake/log.
"""

import logging
import sys
import threading
import time
from collections import defaultdict
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, override

from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent
from snakemake_interface_logger_plugins.settings import LogHandlerSettingsBase
from tqdm import tqdm

lazy from trigdesign.study.jobs.progress import RunProgress

_REFRESH_INTERVAL_SECONDS = 0.5
# Outside a terminal, a line is printed each time that this much more of the work is done.
_LINE_FRACTION = 0.25
_BAR_FORMAT = "{percentage:3.0f}%|{bar}| {desc} [{elapsed}<{remaining}]"
# The informational messages that still matter once the jobs' own are hidden.
_SHOWN_MESSAGE_PREFIXES = ("Nothing to be done", "Terminating", "Complete log")


@dataclass
class LogHandlerSettings(LogHandlerSettingsBase):
    """The plugin's command-line options."""

    full: bool = field(
        default=False, metadata={"help": "Show Snakemake's full output, and no progress bar."}
    )


class LogHandler(LogHandlerBase):
    """The handler. Until jobs start to run, and in a dry run, it prints what Snakemake would."""

    writes_to_stream = True
    writes_to_file = False
    has_filter = False
    has_formatter = False
    needs_rulegraph = False

    @override
    def __post_init__(self) -> None:
        options: Any = self.common_settings
        self._stream = sys.stdout if options.stdout else sys.stderr
        self._shows_everything = (
            getattr(self.settings, "full", False)
            or options.dryrun
            or options.verbose
            or options.printshellcmds
            or options.debug_dag
        )
        self._startup_records: list[logging.LogRecord] = []
        self._progress: RunProgress | None = None
        self._bar: Any = None
        self._is_stopped = threading.Event()
        self._printed_fraction = 0.0
        self._outputs_by_job_id: dict[int, list[str]] = {}
        self._result_paths: list[Path] = []
        self._has_failed = False

    @override
    def emit(self, record: logging.LogRecord) -> None:
        event, fields = getattr(record, "event", None), vars(record)
        if self._shows_everything:
            self._print_record(record)
        elif event == LogEvent.RUN_INFO:
            self._start_progress(fields["stats"]["total"])
        elif self._progress is None:
            self._handle_startup_record(record)
        elif event == LogEvent.JOB_INFO:
            self._outputs_by_job_id[fields["jobid"]] = outputs = list(map(str, fields["output"]))
            self._progress.start_job(next(iter(outputs), ""), fields["local"])
        elif event == LogEvent.JOB_FINISHED:
            self._stop_job(fields["job_id"], is_finished=True)
        elif event == LogEvent.JOB_ERROR:
            self._report_failed_job(record)
        elif record.levelno >= logging.WARNING or self._is_shown_message(record):
            self._print_record(record)

    @override
    def close(self) -> None:
        with self.lock or nullcontext():
            self._stop_progress()
            for record in self._startup_records:  # No job ran, as with --report or --unlock.
                self._print_record(record)
            self._startup_records.clear()
        super().close()

    def _handle_startup_record(self, record: logging.LogRecord) -> None:
        """Hold back information, which is dropped if jobs run, and print a problem at once."""
        if record.levelno >= logging.WARNING:
            self._print_record(record)
        elif record.getMessage().startswith("Nothing to be done"):
            self._startup_records = [record]
        else:
            self._startup_records.append(record)

    def _is_shown_message(self, record: logging.LogRecord) -> bool:
        is_needed = self._has_failed or not record.getMessage().startswith("Complete log")
        return is_needed and record.getMessage().startswith(_SHOWN_MESSAGE_PREFIXES)

    def _start_progress(self, job_count: int) -> None:
        self._stop_progress()
        self._startup_records.clear()
        self._progress = RunProgress(job_count)
        self._start_time = time.monotonic()
        if self._stream.isatty():
            self._bar = tqdm(
                total=1, file=self._stream, bar_format=_BAR_FORMAT, smoothing=0, leave=False
            )
        else:
            self._print_line(f"Running {job_count} jobs")
        self._is_stopped = threading.Event()
        threading.Thread(target=self._refresh_until, args=[self._is_stopped], daemon=True).start()

    def _refresh_until(self, is_stopped: threading.Event) -> None:
        while not is_stopped.wait(_REFRESH_INTERVAL_SECONDS):
            with self.lock or nullcontext():
                if self._progress and not is_stopped.is_set():
                    self._show_progress(self._progress)

    def _show_progress(self, progress: RunProgress) -> None:
        fraction = progress.estimate_fraction()
        job_counts = f"{progress.finished_count}/{progress.job_count} jobs"
        if self._bar is not None:
            self._bar.n = fraction
            self._bar.set_description_str(job_counts)
        elif self._printed_fraction + _LINE_FRACTION <= fraction < 1:
            self._printed_fraction = fraction
            seconds_left = (time.monotonic() - self._start_time) * (1 - fraction) / fraction
            time_left = tqdm.format_interval(seconds_left)
            self._print_line(f"{fraction:.0%} done, {job_counts}, about {time_left} left")

    def _stop_job(self, job_id: int, is_finished: bool) -> None:
        assert self._progress is not None
        outputs = self._outputs_by_job_id.get(job_id, [])
        self._progress.stop_job(next(iter(outputs), ""), is_finished)
        if is_finished:
            self._result_paths += map(Path, outputs[:1])
        if self._progress.finished_count == self._progress.job_count:
            self._stop_progress()

    def _report_failed_job(self, record: logging.LogRecord) -> None:
        """Name the log of a job of ours once. It has printed the cause itself if it ran here."""
        self._has_failed = True
        fields = vars(record)
        log_paths = [path for path in map(str, fields.get("log") or []) if path.endswith(".log")]
        if fields.get("jobid") not in self._outputs_by_job_id:  # Snakemake repeats it at the end.
            return
        self._stop_job(fields["jobid"], is_finished=False)
        del self._outputs_by_job_id[fields["jobid"]]
        if log_paths and log_paths[0].startswith("results/"):
            self._print_line(f"A job of rule {fields['rule_name']} failed; see {log_paths[0]}")
        else:
            self._print_record(record)

    def _stop_progress(self) -> None:
        """Remove the bar, and print where the results of the finished jobs are."""
        self._is_stopped.set()
        if self._bar is not None:
            self._bar.close()
            self._bar = None
        if self._progress and self._result_paths:
            progress = self._progress
            duration = tqdm.format_interval(time.monotonic() - self._start_time)
            job_counts = f"{progress.finished_count} of {progress.job_count} jobs"
            self._print_line(f"Finished {job_counts} in {duration}. Results:")
            for line in _format_result_paths(self._result_paths):
                self._print_line(f"  {line}")
            self._result_paths.clear()

    def _print_record(self, record: logging.LogRecord) -> None:
        if text := self.format(record):
            self._print_line(text)

    def _print_line(self, text: str) -> None:
        tqdm.write(text, file=self._stream)
        self._stream.flush()


def _format_result_paths(paths: list[Path]) -> list[str]:
    """Return a line for each study's directory, with the entries in it that were written."""
    paths_by_directory: dict[Path, list[Path]] = defaultdict(list)
    for path in sorted(paths):
        paths_by_directory[Path(*path.parts[:2])].append(path)
    lines = []
    for directory, members in paths_by_directory.items():
        entries: dict[str, list[Path]] = defaultdict(list)
        for path in members:
            entries["".join(path.parts[2:3])].append(path.relative_to(directory))
        names = [
            str(files[0]) if len(files) == 1 and name != "trials" else f"{name}/"
            for name, files in entries.items()
        ]
        lines.append(f"{directory}/: {', '.join(names)}" if any(entries) else str(directory))
    return lines
