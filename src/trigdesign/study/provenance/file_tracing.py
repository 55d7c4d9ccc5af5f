"""Recording the files that users' code reads, however it reaches them.

Python's audit events (PEP 578) report what is opened, imported and listed. They leave out `stat`
and `access`, with which code asks whether a file exists or how old it is, so those are wrapped.
"""

import glob
import json
import math
import os
import re
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import wraps
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from trigdesign.study.plugins.loader import (
    IMPORT_LOOKUP_EVENT,
    is_installed_path,
    is_third_party_path,
)
from trigdesign.study.provenance.hashing import (
    GLOB_SUFFIX,
    FileHashes,
    hash_path,
    is_generated_path,
)
from trigdesign.study.provenance.manifests import TRACKED_LIBRARIES

_STAT_EVENT = "trigdesign.stat"
_STAT_FUNCTION_NAMES = ("stat", "lstat", "access")
# With any of these flags, the earlier content of a file is not read.
_OVERWRITE_FLAGS = os.O_WRONLY | os.O_TRUNC | os.O_EXCL
# For each event, a function from its arguments to a path and the flags with which it is opened.
_FILE_EVENTS: dict[str, Callable[..., tuple[Any, int]]] = {
    **dict.fromkeys(
        ["ctypes.dlopen", IMPORT_LOOKUP_EVENT, _STAT_EVENT], lambda path: (path, os.O_RDONLY)
    ),
    "open": lambda path, mode, flags: (path, flags),
    "import": lambda module, path, *_: (path, os.O_RDONLY),
    "os.rename": lambda source, path, *_: (path, os.O_WRONLY),
    "sqlite3.connect": lambda path: (path, os.O_RDWR),
}
# For each event, a function from its arguments to the directory that is searched and the pattern.
_SEARCH_EVENTS: dict[str, Callable[..., tuple[Any, Any]]] = {
    **dict.fromkeys(["os.listdir", "os.scandir"], lambda directory: (directory or ".", "*")),
    "glob.glob/2": lambda pattern, recursive, directory, _: (directory or ".", pattern),
    "pathlib.Path.glob": lambda directory, pattern: (directory, pattern),
    "pathlib.Path.rglob": lambda directory, pattern: (directory, f"**/{pattern}"),
}
_SPAWN_EVENTS = {"subprocess.Popen", "os.system", "os.posix_spawn"}
_TRACED_EVENTS = {*_FILE_EVENTS, *_SEARCH_EVENTS, *_SPAWN_EVENTS}
# The state of the machine, the caches of Python and numba, and libraries that count by version.
_IGNORED_PATH_PATTERN = re.compile(
    r"^/(proc|sys|etc)/|/__pycache__|\.nb[ic]\b|\.dist-info"
    rf"|-packages/({'|'.join(TRACKED_LIBRARIES)})\b"
)
# A file's timestamp may lag behind the system's clock by this many seconds.
_TIMESTAMP_LAG_SECONDS = 0.02


class FileAccessTracer:
    """A record of file accesses, from its creation until `stop_tracing`.

    Parameters
    ----------
    journal_path
        The file to which every process of the job appends its accesses.
    working_directory
        The directory to which recorded relative names refer.
    code_directories
        The existence of a directory is recorded only inside these, since one elsewhere may be
        local to a node.
    declared_files
        Files that count as read, from the config's `depends`.
    """

    def __init__(
        self,
        journal_path: Path,
        working_directory: Path,
        code_directories: Sequence[Path],
        declared_files: Sequence[str] = (),
    ) -> None:
        self._journal = journal_path.open("a+b", buffering=0)
        self._state_directory = str(journal_path.parent)
        self._working_directory = working_directory
        self._code_directories = code_directories
        self._recorded_accesses: set[tuple[str, bool]] = set()
        self._thread_state = threading.local()
        self._last_spawn_time = math.inf
        for name in declared_files:
            self._record_open(name, os.O_RDONLY)
        self._original_functions = {name: getattr(os, name) for name in _STAT_FUNCTION_NAMES}
        for name, function in self._original_functions.items():
            setattr(os, name, _add_audit_event(function))
        self._is_tracing = True
        sys.addaudithook(self._handle_event)

    def stop_tracing(self) -> FileHashes:
        """Stop tracing, and return the hash that each file had when it was first read.

        Files that the job itself created, changed or deleted are omitted. A glob pattern has the
        hash of its current matches.
        """
        self._is_tracing = False
        vars(os).update(self._original_functions)
        read_hashes, written_names = FileHashes(), set()
        with self._journal as journal:
            journal.seek(0)
            for name, is_write, file_hash in map(json.loads, journal.read().splitlines()):
                if is_write:
                    written_names.add(name)
                elif name not in written_names:
                    read_hashes.setdefault(name, file_hash)
        for name, first_hash in list(read_hashes.items()):
            current_hash = hash_path(Path(name))
            if name.endswith(GLOB_SUFFIX):
                read_hashes[name] = current_hash
            elif current_hash != first_hash and (
                name in written_names or None in (current_hash, first_hash)
            ):
                del read_hashes[name]  # The job itself changed, created or deleted it.
        return read_hashes

    def _handle_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Record the file access, directory search or subprocess start of one audit event."""
        if event not in _TRACED_EVENTS or not self._is_tracing:
            return
        if getattr(self._thread_state, "is_handling", False):  # Our own hashing raises events too.
            return
        self._thread_state.is_handling = True
        try:
            if event in _SPAWN_EVENTS:
                self._last_spawn_time = time.time() - _TIMESTAMP_LAG_SECONDS
            elif event in _SEARCH_EVENTS:
                directory, pattern = map(_decode_path, _SEARCH_EVENTS[event](*arguments))
                is_recorded = event.startswith("os.") and _is_called_by_glob_or_import()
                if directory and not (is_recorded or is_generated_path(directory)):
                    name = str(Path(glob.escape(directory), pattern)) + GLOB_SUFFIX
                    self._record_open(name, os.O_RDONLY)
            else:
                path, flags = _FILE_EVENTS[event](*arguments)
                name = _decode_path(path)
                if name and not (event == _STAT_EVENT and is_generated_path(name)):
                    self._record_open(name, flags)
        finally:
            self._thread_state.is_handling = False

    def _record_open(self, name: str, flags: int) -> None:
        """Record an access to `name` as a read, a write or both, according to its `flags`.

        The standard library, this package, `_IGNORED_PATH_PATTERN`, the job's state directory and
        external directories are skipped. Raises FileNotFoundError for the cached bytecode of a
        user's module, so that Python reads the source.
        """
        if name.endswith(".pyc") and "__pycache__" in name:
            with suppress(ValueError):
                name = source_from_cache(name)
            if not is_installed_path(name):
                # This makes Python read the source. It validates bytecode only by the source's size
                # and its timestamp in seconds, which a quick edit can leave the same.
                raise FileNotFoundError(name)
        is_stdlib_or_package = is_installed_path(name) and not is_third_party_path(name)
        if is_stdlib_or_package or _IGNORED_PATH_PATTERN.search(name):
            return
        if Path.cwd() != self._working_directory:
            name = str(Path(name).absolute())
        if name.startswith(self._state_directory) or self._is_external_directory(Path(name)):
            return
        with suppress(OSError, ValueError):
            if Path(name).stat().st_ctime > self._last_spawn_time:  # A subprocess wrote it.
                flags = os.O_WRONLY
        if not flags & _OVERWRITE_FLAGS:
            self._append_to_journal(name, is_write=False)
        if flags & (_OVERWRITE_FLAGS | os.O_RDWR):
            self._append_to_journal(name, is_write=True)

    def _is_external_directory(self, path: Path) -> bool:
        """Return whether `path` is a directory that is not strictly inside a code directory."""
        if not path.is_dir():
            return False
        parents = Path(os.path.normpath(path.absolute())).parents
        return not any(directory in parents for directory in self._code_directories)

    def _append_to_journal(self, name: str, is_write: bool) -> None:
        """Append the access, with the file's hash for a read, unless it is already recorded."""
        if (name, is_write) not in self._recorded_accesses:
            self._recorded_accesses.add((name, is_write))
            file_hash = None if is_write else hash_path(Path(name))
            self._journal.write(f"{json.dumps([name, is_write, file_hash])}\n".encode())


def _add_audit_event(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function of a path so that it raises an audit event."""

    @wraps(function)
    def call_with_event(path: Any, *arguments: Any, **options: Any) -> Any:
        sys.audit(_STAT_EVENT, path)
        return function(path, *arguments, **options)

    return call_with_event


def _decode_path(path: Any) -> str:
    """Return a path as text, or "" for a file descriptor."""
    return os.fsdecode(path) if isinstance(path, str | bytes | os.PathLike) else ""


def _is_called_by_glob_or_import() -> bool:
    """Return whether a directory is being listed for a search that has an event of its own."""
    for frame, _ in traceback.walk_stack(sys._getframe(2)):
        file, function_name = frame.f_code.co_filename, frame.f_code.co_name
        if not is_installed_path(file) or is_third_party_path(file):
            return False
        if "importlib" in file or file.endswith("glob.py") or function_name in {"glob", "rglob"}:
            return True
    return False
