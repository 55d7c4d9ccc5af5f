"""Extending a job to the worker processes that a user's function starts.

A forked worker inherits the job's state. Any other is a new interpreter, which has to trace the
files that it reads, import the user's modules and seed their generators, as the job does.
`multiprocessing` gets there by importing the job's main module. A library such as joblib does not
import that, and gets there by importing the root package of the user's modules.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trigdesign.study.plugins.loader import UserCodeLoader
from trigdesign.study.plugins.rng_seeding import find_generators, seed_generators
from trigdesign.study.plugins.shared_state import (
    create_state_directory,
    get_state_directory,
    publish_value,
    read_published_value,
)
from trigdesign.study.provenance.file_tracing import FileAccessTracer

_JOURNAL_NAME = "journal"
# It holds a module with the name of the root package, which calls `attach_worker`.
_BOOTSTRAP_DIRECTORY = str(Path(__file__).with_name("worker_bootstrap"))
_attached_loaders: list[UserCodeLoader] = []


@contextmanager
def trace_job(user_code: UserCodeLoader, declared_files: list[str]) -> Iterator[FileAccessTracer]:
    """Trace the files that this process and all its workers read."""
    with create_state_directory() as directory:
        publish_value("directories", list(map(str, [Path.cwd(), *user_code.directories])))
        sys.path.append(_BOOTSTRAP_DIRECTORY)
        yield FileAccessTracer(
            directory / _JOURNAL_NAME, Path.cwd(), user_code.directories, declared_files
        )


def attach_worker() -> UserCodeLoader | None:
    """Join the job that started this process, and return its loader. None if no job did."""
    directory = get_state_directory()
    if directory and not _attached_loaders:
        working_directory, *code_directories = map(Path, read_published_value("directories"))
        user_code = UserCodeLoader(code_directories).__enter__()
        _attached_loaders.append(user_code)
        FileAccessTracer(directory / _JOURNAL_NAME, working_directory, user_code.directories)
        if loaded := read_published_value("modules"):
            user_code.import_modules(Path(loaded["directory"]), loaded["files"])
        if (seed := read_published_value("seed")) is not None:
            seed_generators(seed, find_generators(user_code.loaded_modules))
    return _attached_loaders[0] if _attached_loaders else None
