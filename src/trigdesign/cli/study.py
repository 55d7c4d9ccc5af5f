"""`trigdesign study` and `trigdesign init`."""

import os
import subprocess
import sys
from argparse import Namespace
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from platformdirs import site_config_path, user_config_path

from trigdesign._utils.atomic_files import write_text
from trigdesign._utils.errors import InputError
from trigdesign.study import SNAKEFILE, WORKFLOW
from trigdesign.study.config.yaml_loader import read_config_file


def run_study_command(arguments: list[str]) -> int:
    """Run the packaged workflow with Snakemake's `arguments`, and return its exit status.

    On POSIX, Snakemake replaces this process, so the function does not return. A short name stands
    for a packaged profile or study, unless the user has one of that name.
    """
    arguments = [part for argument in arguments for part in _split_option(argument)]
    profile_directories = [Path(), user_config_path("snakemake"), site_config_path("snakemake")]
    for index, (option, name) in enumerate(pairwise(arguments), 1):
        if option != "--profile":
            continue
        packaged_profile = WORKFLOW / "profiles" / name
        is_user_profile = any((directory / name).exists() for directory in profile_directories)
        if packaged_profile.exists() and not is_user_profile:
            arguments[index] = str(packaged_profile)
    for index in _find_config_arguments(arguments):
        arguments[index] = _resolve_config_file(arguments[index])
    command = [sys.executable, "-P", "-m", "snakemake", "--snakefile", SNAKEFILE, *arguments]
    if os.name == "posix":
        # Replacing this process lets signals reach Snakemake directly.
        os.execv(command[0], command)
    return subprocess.call(command)


def _split_option(argument: str) -> list[str]:
    """Return `--profile=NAME` or `--configfile=NAME` as two arguments, and any other as one."""
    is_joined = argument.startswith(("--profile=", "--configfile="))
    return argument.split("=", 1) if is_joined else [argument]


def _find_config_arguments(arguments: list[str]) -> Iterator[int]:
    """Yield the index of each argument that Snakemake will read as a config file."""
    option = ""
    for index, argument in enumerate(arguments):
        if argument.startswith("-"):
            option = argument
        elif option in {"--configfile", "--configfiles"}:
            yield index


def _resolve_config_file(name: str) -> str:
    """Return the path of the config file `name`, or else of the packaged study of that name.

    Raise `InputError` if it is missing, is under results/, or cannot be parsed. It is parsed here
    because Snakemake's own errors name no line.
    """
    path = Path(name) if Path(name).is_file() else WORKFLOW / "workflow/studies" / f"{name}.yaml"
    if not path.is_file() or path.parts[0] == "results":
        raise InputError(
            f"there is no config file {name}; every argument after --configfile is read as one, so "
            "write a target before that option"
        )
    read_config_file(path)
    return str(path)


def run_init_command(options: Namespace) -> None:
    """Write the commented starter config to `options.file`, which must not exist."""
    if options.file.exists():
        raise InputError(f"{options.file} already exists; name another file, or remove it")
    write_text(options.file, (WORKFLOW / "workflow/starter.yaml").read_text(encoding="utf-8"))
    print(f"Wrote {options.file}. Run it: trigdesign study --configfile {options.file} --cores 4")
