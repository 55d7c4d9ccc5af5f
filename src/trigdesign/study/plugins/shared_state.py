"""The values that a running job shares with the worker processes of a user's function.

They are JSON files in a temporary directory, which an environment variable names. The environment
cannot hold the values themselves, since a fork server keeps the one that it started with.
"""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_DIRECTORY_VARIABLE = "TRIGDESIGN_JOB_STATE"
# The last value written for each (directory, name), so that an unchanged value is not rewritten.
_published_values: dict[tuple[str, str], object] = {}


@contextmanager
def create_state_directory() -> Iterator[Path]:
    """Yield a temporary state directory, which child processes inherit until the context exits."""
    with tempfile.TemporaryDirectory(prefix="trigdesign-") as directory:
        os.environ[_DIRECTORY_VARIABLE] = directory
        try:
            yield Path(directory)
        finally:
            del os.environ[_DIRECTORY_VARIABLE]


def get_state_directory() -> Path | None:
    """Return the directory of the job that this process belongs to, if it belongs to one."""
    directory = os.getenv(_DIRECTORY_VARIABLE)
    return Path(directory) if directory else None


def publish_value(name: str, value: object) -> None:
    """Share `value` with the workers that start from now on. Outside a job it does nothing."""
    directory = os.getenv(_DIRECTORY_VARIABLE)
    if directory and _published_values.get((directory, name)) != value:
        Path(directory, name).write_text(json.dumps(value))
        _published_values[directory, name] = value


def read_published_value(name: str) -> Any:
    """Return the latest value published under `name`, or None."""
    path = Path(os.environ[_DIRECTORY_VARIABLE], name)
    return json.loads(path.read_text()) if path.exists() else None
