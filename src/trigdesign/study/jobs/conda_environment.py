"""The environment in which jobs run under `snakemake --sdm conda`.

Snakemake copies an environment's file elsewhere, so it cannot name the lock or this package by
their paths. And manifests hold the versions that the main process sees, so jobs need those.
"""

import json
from contextlib import suppress
from pathlib import Path

from trigdesign._utils.atomic_files import write_text
from trigdesign.study.plugins.loader import PACKAGE_DIRECTORY
from trigdesign.study.provenance.hashing import SCRATCH_DIRECTORY
from trigdesign.study.provenance.manifests import TRACKED_LIBRARIES, get_library_versions

_PARSING_LIBRARIES = (
    "annotated-types",
    "charset-normalizer",
    "pydantic",
    "python-calamine",
    "pyyaml",
)
JOB_LIBRARIES = (*TRACKED_LIBRARIES, *_PARSING_LIBRARIES, "platformdirs", "tabulate", "tqdm")


def write_environment_file() -> Path:
    """Write an environment with the versions that this process has, and return its path."""
    pins = dict(get_library_versions(JOB_LIBRARIES))
    python = f"python={pins.pop('python')}"
    libraries = {"pip": [f"{name}=={version}" for name, version in pins.items()]}
    # JSON is YAML too.
    text = json.dumps({"channels": ["conda-forge"], "dependencies": [python, "pip", libraries]})
    path = SCRATCH_DIRECTORY.absolute() / "environment.yml"
    if not path.exists() or path.read_text() != text:
        write_text(path, text)
    return path


def create_package_directory() -> Path:
    """Return a directory for `sys.path` that holds only a symbolic link to this package.

    The package's own parent directory could shadow the libraries of the conda environment.
    """
    link = SCRATCH_DIRECTORY.absolute() / "package" / PACKAGE_DIRECTORY.name
    if link.resolve() != PACKAGE_DIRECTORY.resolve():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        with suppress(FileExistsError):
            link.symlink_to(PACKAGE_DIRECTORY.resolve())
    return link.parent
