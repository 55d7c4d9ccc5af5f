"""The entry point of `trigdesign`. Each command's module is imported only when it runs."""

import sys
from collections.abc import Sequence
from io import TextIOWrapper

from trigdesign._utils.errors import InputError, Option, OptionError
from trigdesign._utils.fast_imports import import_without_gc
from trigdesign.cli.arguments import parse_arguments

# The module of `trigdesign.cli` that defines each `run_<command>_command`.
_COMMAND_MODULES = {"design": "design", "score": "design", "fit": "fit", "init": "study"}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, by default `sys.argv[1:]`, and return its exit status.

    The status is 0 on success, 1 on a broken pipe, 2 on invalid input and 130 on an interrupt.
    The command `study` returns the status of the workflow.
    """
    argv = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, TextIOWrapper):
        # Reports contain characters that the terminal's encoding may lack.
        sys.stdout.reconfigure(errors="replace")
    try:
        if argv[:1] == ["study"] and argv[1:] not in (["--help"], ["-h"]):
            return int(import_without_gc("trigdesign.cli.study").run_study_command(argv[1:]))
        options = parse_arguments(argv)
        module = import_without_gc(f"trigdesign.cli.{_COMMAND_MODULES[options.command]}")
        getattr(module, f"run_{options.command}_command")(options)
    except InputError as error:
        message = (
            error.format_message(_format_flag) if isinstance(error, OptionError) else str(error)
        )
        print(f"trigdesign: error: {message}", file=sys.stderr)
        return 2
    except BrokenPipeError:
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _format_flag(option: Option) -> str:
    """Return the command-line flag of `option`, such as "--x-unit"."""
    return "--" + option.name.replace("_", "-")
