"""A job as the Snakefile sees it, and the check of whether its result is up to date."""

import json
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from trigdesign._utils.atomic_files import write_text
from trigdesign.study.jobs.progress import DEFAULT_JOB_SECONDS
from trigdesign.study.provenance.hashing import SCRATCH_DIRECTORY, hash_json
from trigdesign.study.provenance.manifests import DependencyManifest, ManifestValidator


@dataclass(frozen=True, eq=False)
class JobSpec:
    """One job of the workflow, with its resources."""

    #: The first output, which has the manifest.
    primary_output: Path
    #: Everything that decides the result, except the files that the job reads.
    request: dict[str, Any]
    upstream_jobs: Sequence[JobSpec] = ()
    memory_megabytes: int = 1000
    runtime_minutes: int = 30
    #: The expected CPU time, which weights the job in the progress bar.
    estimated_seconds: float = DEFAULT_JOB_SECONDS

    @cached_property
    def request_hash(self) -> str:
        """The hash of `request`."""
        return hash_json(self.request)

    @property
    def settings_file(self) -> Path:
        """The JSON file from which the job reads `request`. It is an input of the job's rule."""
        return SCRATCH_DIRECTORY / "settings" / f"{self.request['stage']}-{self.request_hash}.json"


class StalenessChecker:
    """The check of which jobs are outdated, by the state of the files when it first reads them."""

    def __init__(self) -> None:
        self._validator = ManifestValidator()
        self._is_up_to_date_by_output: dict[Path, bool] = {}
        self._written_settings_files: set[Path] = set()

    def is_up_to_date(self, job: JobSpec) -> bool:
        """Return whether the job's manifest still matches, as do those of all jobs before it."""
        output = job.primary_output
        if output not in self._is_up_to_date_by_output:
            manifest = DependencyManifest.from_output(output)
            self._is_up_to_date_by_output[output] = (
                manifest is not None
                and manifest.request_hash == job.request_hash
                and not self._validator.list_changed_files(manifest)
                and output.exists()
                and all(map(self.is_up_to_date, job.upstream_jobs))
            )
        return self._is_up_to_date_by_output[output]

    def update_settings_file(self, job: JobSpec) -> bool:
        """Return whether the job is outdated. If so, make its settings newer than its output."""
        path, is_outdated = job.settings_file, not self.is_up_to_date(job)
        if path not in self._written_settings_files and (is_outdated or not path.exists()):
            # The time is included since Snakemake ignores a newer input that has the same bytes.
            write_text(path, json.dumps({"written": time.time_ns(), "request": job.request}))
            self._written_settings_files.add(path)
        if is_outdated:
            with suppress(FileNotFoundError):
                output_time = job.primary_output.stat().st_mtime
                if output_time >= path.stat().st_mtime:
                    os.utime(path, (output_time + 1, output_time + 1))
        return is_outdated


def read_request(settings_file: Path) -> dict[str, Any]:
    """Return the request in a job's settings file."""
    request: dict[str, Any] = json.loads(settings_file.read_bytes())["request"]
    return request


def get_template_key(request: dict[str, Any]) -> tuple[str, str | None]:
    """Return the stage and the kernels ("circle", "interval" or None) that a job preloads."""
    return request["stage"], request.get("preload")
