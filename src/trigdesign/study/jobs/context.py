"""The execution of one stage, with the record of its inputs.

A stage is a module of `trigdesign.study` with a function `run_stage(output, settings, job)`.
"""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from trigdesign.study.jobs.workers import trace_job
from trigdesign.study.plugins.loader import UserCodeLoader
from trigdesign.study.provenance.file_tracing import FileAccessTracer
from trigdesign.study.provenance.hashing import FileHashes, hash_json, hash_path
from trigdesign.study.provenance.manifests import (
    DependencyManifest,
    ManifestValidator,
    ModuleHashRecorder,
    build_file_changed_error,
    get_manifest_path,
    require_consistent_hashes,
)


class JobContext:
    """Runs one job's stage, and records what it reads so that an outdated result can be detected.

    The stage receives it as `job`, to load the user's code and to register its inputs.

    Parameters
    ----------
    request
        The request of the job's `JobSpec`, which is hashed as a whole into the manifest. The keys
        used here are ``stage`` (the module name), ``settings`` (passed to `run_stage`),
        ``code_directories`` (searched for the user's modules; if empty, file access is not
        traced) and, with those, ``depends`` (files that count as read).
    module_recorder
        The recorder of the package's modules, created before the stage was imported.

    Attributes
    ----------
    user_code : UserCodeLoader
        Loads the user's functions.
    """

    def __init__(self, request: dict[str, Any], module_recorder: ModuleHashRecorder) -> None:
        self._request = request
        self._module_recorder = module_recorder
        self._upstream_outputs: list[Path] = []
        self._tracer: FileAccessTracer | None = None
        self.user_code = UserCodeLoader(request["code_directories"])

    def execute_stage(self, outputs: Sequence[Path]) -> None:
        """Run the stage, and write the manifest unless the stage has done so.

        The previous manifest is deleted first. The stage receives `outputs[0]`, the primary output.
        """
        stage = import_stage(self._request["stage"])
        manifest_path = get_manifest_path(outputs[0])
        manifest_path.unlink(missing_ok=True)
        with ExitStack() as stack:
            if self.user_code.directories:
                tracing = trace_job(self.user_code, self._request["depends"])
                self._tracer = stack.enter_context(tracing)
            with self.user_code:
                stage.run_stage(outputs[0], self._request["settings"], self)
            if not manifest_path.exists():
                self.write_manifest(outputs[0], outputs)

    def register_input(self, path: Path) -> Path:
        """Record that the job reads this primary output of an earlier job, and return it."""
        self._upstream_outputs.append(path)
        return path

    def write_manifest(self, primary_output: Path, hashed_outputs: Iterable[Path] = ()) -> None:
        """Stop tracing file access, and write the dependency manifest of `primary_output`.

        The manifest holds the hashes of the request, the imported package modules, the user's files
        that were read, the manifests of the registered inputs, and the files in `hashed_outputs`.
        The job must read none of the user's files after this.

        Raises InputError if a file that the job has read was edited meanwhile, or if the registered
        inputs were computed from different versions of a file.
        """
        input_hashes = self._tracer.stop_tracing() if self._tracer else FileHashes()
        for path in map(get_manifest_path, self._upstream_outputs):
            input_hashes[str(path)] = hash_path(path)
        manifest = DependencyManifest(
            request_hash=hash_json(self._request),
            module_hashes=self._module_recorder.hash_loaded_modules(),
            input_hashes=input_hashes,
            output_hashes={str(path): hash_path(path) for path in hashed_outputs},
        )
        if changed_names := ManifestValidator().list_changed_files(manifest):
            raise build_file_changed_error(changed_names[0])
        require_consistent_hashes(self._upstream_outputs)
        manifest.write_json(primary_output)


def import_stage(name: str) -> ModuleType:
    """Import the stage module `name`, such as "tables.summary"."""
    return import_module(f"trigdesign.study.{name}")
