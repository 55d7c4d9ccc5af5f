"""Dependency manifests: the one mechanism that keeps results up to date.

Each job writes a manifest beside its first output, as a compiler writes a dependency file. It holds
a hash of the job's request, and of everything that the job read: the package's modules, users'
files, and the manifests of earlier jobs. A result is up to date while all of these still match.
Nothing here relies on the timestamps of results, or on `.snakemake/`.
"""

import json
import os
import platform
import sys
import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path

from trigdesign._utils.atomic_files import write_text
from trigdesign._utils.errors import InputError
from trigdesign.study.plugins.loader import PACKAGE_DIRECTORY
from trigdesign.study.provenance.hashing import GLOB_SUFFIX, FileHashes, hash_path

NUMERICAL_LIBRARIES = ("numpy", "scipy", "finufft", "numba", "llvmlite")
#: The libraries whose versions are part of a request.
TRACKED_LIBRARIES = (*NUMERICAL_LIBRARIES, "xarray", "netCDF4", "pandas", "matplotlib", "seaborn")


_get_version = cache(version)


def get_library_versions(libraries: tuple[str, ...]) -> dict[str, str]:
    """Return the installed version of each library, and Python's minor version."""
    python_version = ".".join(platform.python_version_tuple()[:2])
    return {"python": python_version} | {name: _get_version(name) for name in libraries}


class ModuleHashRecorder:
    """Hashes of the package's modules, as they were when this process imported them.

    A module is hashed after its import, and only if its file is older than the recorder, which
    must therefore be created before the imports that it is to cover.
    """

    def __init__(self) -> None:
        self._timestamps = {
            str(path): path.stat().st_ctime_ns for path in PACKAGE_DIRECTORY.rglob("*.py")
        }
        self._hashes = FileHashes()
        self._hashed_files: set[str] = set()

    def hash_loaded_modules(self) -> FileHashes:
        """Return the hash of each imported module, by its path within the package.

        The hash of a file that has changed since the recorder was created is None.
        """
        # Filtering by name avoids touching, and so copying, the memory that a fork shares.
        names = [name for name in list(sys.modules) if name.startswith(("trigdesign", "__main__"))]
        files = {getattr(sys.modules[name], "__file__", "") for name in names}
        for file in sorted((files & self._timestamps.keys()) - self._hashed_files):
            path = Path(file)
            file_hash = hash_path(path)
            is_unchanged = file_hash and path.stat().st_ctime_ns == self._timestamps[file]
            name = str(path.relative_to(PACKAGE_DIRECTORY))
            self._hashes[name] = file_hash if is_unchanged else None
            self._hashed_files.add(file)
        return dict(self._hashes)


def make_portable_path(path: str | Path) -> str:
    """Return `path` relative to the working directory if it is inside, so that both can move."""
    return os.path.relpath(path) if Path(path).is_relative_to(Path.cwd()) else str(path)


def get_manifest_path(output: Path) -> Path:
    """Return the path of the manifest of the job whose first output is `output`."""
    return output.parent / ".manifests" / f"{output.name}.json"


@dataclass(frozen=True)
class DependencyManifest:
    """The hashes of everything from which a job's outputs were computed."""

    request_hash: str
    module_hashes: FileHashes
    #: By the name under which each file was opened.
    input_hashes: FileHashes
    #: These detect an older copy of an output that has been restored.
    output_hashes: FileHashes
    working_directory: str = field(default_factory=lambda: str(Path.cwd()))
    #: This makes every manifest differ from the last, so that a forced job outdates later ones.
    created_ns: int = field(default_factory=time.time_ns)

    @classmethod
    def from_output(cls, output: Path) -> DependencyManifest | None:
        """Read the manifest of `output`, or return None if it is missing or unreadable."""
        try:
            return cls(**json.loads(get_manifest_path(output).read_bytes()))
        except OSError, ValueError, TypeError:
            return None

    def write_json(self, output: Path) -> None:
        """Write this as the manifest of `output`."""
        write_text(get_manifest_path(output), json.dumps(asdict(self)))


class ManifestValidator:
    """A comparison of manifests with the files, each of which it hashes only once."""

    def __init__(self) -> None:
        self._hash_file = cache(lambda directory, name: hash_path(Path(directory, name)))

    def list_changed_files(self, manifest: DependencyManifest) -> list[str]:
        """Return the modules, outputs and inputs whose hashes differ from those in `manifest`."""
        changed_modules = [
            name
            for name, file_hash in manifest.module_hashes.items()
            if self._hash_file(PACKAGE_DIRECTORY, name) != file_hash
        ]
        changed_outputs = [
            name
            for name, file_hash in manifest.output_hashes.items()
            if self._hash_file("", name) != file_hash
        ]
        changed_inputs = [
            name for name in manifest.input_hashes if not self._is_input_unchanged(manifest, name)
        ]
        return changed_modules + changed_outputs + changed_inputs

    def _is_input_unchanged(self, manifest: DependencyManifest, name: str) -> bool:
        """Return whether input `name` has its recorded hash, allowing for a moved directory."""
        file_hash, old_directory = manifest.input_hashes[name], manifest.working_directory
        if not Path(name).is_absolute() or old_directory == str(Path.cwd()):
            return self._hash_file("", name) == file_hash
        # The working directory was moved or copied. The user's code may hold the old path as a
        # literal, or derive it from its own location, so both paths must match where they exist.
        required, optional = name, os.path.relpath(name, old_directory)
        if Path(name).is_relative_to(old_directory):
            required, optional = optional, required
        is_required_unchanged = self._hash_file("", required) == file_hash
        return is_required_unchanged and self._hash_file("", optional) in {file_hash, None}


def require_consistent_hashes(outputs: Iterable[Path]) -> None:
    """Raise InputError if `outputs` were computed from different versions of a file."""
    first_hashes = FileHashes()
    for manifest in filter(None, map(DependencyManifest.from_output, outputs)):
        for name, file_hash in (manifest.module_hashes | manifest.input_hashes).items():
            is_consistent = first_hashes.setdefault(name, file_hash) == file_hash
            if not (is_consistent or name.endswith(GLOB_SUFFIX)):
                raise build_file_changed_error(name)


def build_file_changed_error(name: str) -> InputError:
    """Return the error for a file that was edited during a run."""
    return InputError(f"{name} changed after this run started; run again")
