"""The argparse definitions of the `trigdesign` commands.

This module imports no numerical library, so that `--help` and usage errors print quickly.
"""

import re
from argparse import (
    Action,
    ArgumentError,
    ArgumentParser,
    ArgumentTypeError,
    BooleanOptionalAction,
    Namespace,
    RawDescriptionHelpFormatter,
)
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any, override

from trigdesign._utils.version import __version__

_COMMAND_EXAMPLES = {
    "design": "trigdesign design --period 24h --order 2 --size 12 --within 07:00..23:00\n  "
    "trigdesign design --period 20h..28h --span 48h --replicates 3 --power 0.8 --amplitude 1",
    "score": "trigdesign score plan.csv --x time --period 24h --order 2",
    "fit": "trigdesign fit data.csv --x time --y level --period 12.42h --period 12h\n  "
    "trigdesign fit rv.csv --x bjd --x-unit jd --y rv --period 4.1d..4.3d --trend\n  "
    "trigdesign fit genes.csv --wide --period 24",
    "study": "trigdesign study --configfile mine.yaml --cores 16",
    "init": "trigdesign init",
}
_COMMAND_DESCRIPTIONS = {
    "design": "Compute the sampling times that minimize the variance of the fit.",
    "score": "Evaluate an existing sampling schedule.",
    "fit": "Test for a rhythm, and estimate its amplitude, peak time and, in a range, period.",
    "study": "Run the simulation study in this directory. Snakemake gets other arguments.",
    "init": "Write a commented config.yaml template for a study.",
}
# Options whose value can start with a minus sign.
_SIGNED_TIME_OPTIONS = {"--within", "--predict-at", "--offset-at", "--epoch"}
# The start of a negative number or of a negative multiple of π.
_NEGATIVE_VALUE_PATTERN = re.compile(r"-[\d.pπ]")


def parse_arguments(arguments: list[str]) -> Namespace:
    """Parse the command line, without the program name. Exit with status 2 on a usage error."""
    return _build_parser().parse_args(_join_negative_values(arguments))


def build_dataclass_from_options(dataclass_type: Any, options: Namespace) -> Any:
    """Return an instance of `dataclass_type`, with each field set from the option of that name.

    A field that the command has no option for keeps its default.
    """
    names = {field.name for field in fields(dataclass_type)} & vars(options).keys()
    return dataclass_type(**{name: getattr(options, name) for name in names})


def _reject_conflicting_value(action: Action, namespace: Namespace, value: object) -> None:
    """Reject an option that is repeated with another value; argparse would keep only the last."""
    first_values = vars(namespace).setdefault("first_values", {})
    first_value = first_values.setdefault(action.dest, value)
    if first_value != value:
        raise ArgumentError(action, f"is given twice, as {first_value} and {value}; give it once")


class _StoreOnceAction(Action):
    """The "store" action, except that conflicting repetitions are an error."""

    @override
    def __call__(
        self, parser: Any, namespace: Namespace, values: Any, option_string: str | None = None
    ) -> None:
        _reject_conflicting_value(self, namespace, values)
        setattr(namespace, self.dest, values)


class _BooleanOnceAction(BooleanOptionalAction):
    """A `--flag` and `--no-flag` pair, of which only one can be used."""

    @override
    def __call__(
        self, parser: Any, namespace: Namespace, values: Any, option_string: str | None = None
    ) -> None:
        _reject_conflicting_value(self, namespace, option_string)
        super().__call__(parser, namespace, values, option_string)


def _join_negative_values(arguments: list[str]) -> list[str]:
    """Rewrite `--within -1..1` as `--within=-1..1`, which argparse does not read as two options."""
    joined: list[str] = []
    for argument in arguments:
        if (
            joined
            and joined[-1] in _SIGNED_TIME_OPTIONS
            and _NEGATIVE_VALUE_PATTERN.match(argument)
        ):
            joined[-1] += f"={argument}"
        else:
            joined.append(argument)
    return joined


def _build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="trigdesign",
        description="Optimal sampling designs and harmonic regression for periodic functions.",
        epilog="examples:\n  " + "\n  ".join(_COMMAND_EXAMPLES.values()),
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    command_parsers = {
        command: subparsers.add_parser(
            command,
            help=description,
            description=description,
            epilog=f"example:\n  {_COMMAND_EXAMPLES[command]}",
            formatter_class=RawDescriptionHelpFormatter,
        )
        for command, description in _COMMAND_DESCRIPTIONS.items()
    }
    command_parsers["init"].add_argument("file", nargs="?", type=Path, default=Path("config.yaml"))
    for command in ("design", "score", "fit"):
        command_parser = command_parsers[command]
        command_parser.register("action", None, _StoreOnceAction)  # Replaces the default action.
        _add_model_arguments(command_parser, command)
        if command == "fit":
            _add_fit_arguments(command_parser)
        else:
            _add_constraint_arguments(command_parser)
            _add_objective_arguments(command_parser)
        if command == "design":
            _add_search_arguments(command_parser)
        _add_input_arguments(command_parser)
        _add_output_arguments(command_parser)
    return parser


def _parse_order(text: str, allow_auto: bool) -> int | str:
    """Return the non-negative integer in `text`, or "auto" if `allow_auto` permits it."""
    if allow_auto and text.lower() == "auto":
        return "auto"
    if not text.isdecimal():
        raise ArgumentTypeError(f"must be a non-negative integer, not {text!r}")
    return int(text)


def _add_model_arguments(parser: ArgumentParser, command: str) -> None:
    if command != "design":
        parser.add_argument("file", type=Path, help="a text table or a spreadsheet")
    parser.add_argument(
        "--period",
        action="append",
        required=True,
        help="such as 24, 12.42h, 360deg or 2pi; repeatable. Or a range: 20h..28h",
    )
    allow_auto = command == "fit"
    auto_help = ", or auto" if allow_auto else ""
    parser.add_argument(
        "--order",
        type=partial(_parse_order, allow_auto=allow_auto),
        default=1,
        metavar="N",
        help=f"harmonics of each period{auto_help} (default 1)",
    )


def _add_constraint_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("constraints")
    group.add_argument(
        "--within",
        action="append",
        metavar="START..END",
        help="allowed window, which may cross midnight, or a file of windows; repeatable",
    )
    group.add_argument(
        "--span", metavar="TIME", help="available duration, from 0 or the last existing time"
    )
    group.add_argument(
        "--existing", type=Path, metavar="FILE", help="times of the existing samples"
    )
    group.add_argument(
        "--candidates", type=Path, metavar="FILE", help="the finite set of allowed times"
    )
    group.add_argument(
        "--sd", type=float, help="noise standard deviation (default 1, or the median --error)"
    )
    group.add_argument(
        "--error", metavar="COLUMN", help="standard deviation at each candidate and existing time"
    )


def _add_objective_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("objective")
    criterion_group = group.add_mutually_exclusive_group()
    criterion_group.add_argument(
        "--criterion", metavar="NAME", help="I (default), A, D, E, G, or power with --amplitude"
    )
    criterion_group.add_argument(
        "--predict-at",
        action="append",
        metavar="TIME",
        help="use the prediction variance at TIME as the criterion; repeatable",
    )
    group.add_argument(
        "--amplitude", type=float, metavar="A", help="report the power to detect amplitude A"
    )
    group.add_argument(
        "--alpha", type=float, default=0.05, help="significance level of the test (default 0.05)"
    )
    group.add_argument("--trend", action="store_true", help="include a linear trend")
    group.add_argument(
        "--offset-at",
        action="append",
        metavar="TIME",
        help="include a step in the mean at TIME; repeatable",
    )
    group.add_argument(
        "--prior", type=float, metavar="V", help="prior variance of each coefficient"
    )


def _add_search_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("search")
    size_group = group.add_mutually_exclusive_group(required=True)
    size_group.add_argument("--size", type=int, help="number of new samples")
    size_group.add_argument(
        "--target-error",
        type=float,
        metavar="E",
        help="minimize the size for an error of at most E",
    )
    size_group.add_argument(
        "--power", type=float, metavar="P", help="minimize the size for power P at --amplitude"
    )
    group.add_argument(
        "--replicates", type=int, default=1, metavar="N", help="samples at each visit (default 1)"
    )
    group.add_argument("--guard", action="store_true", help="make one more harmonic detectable")
    group.add_argument(
        "--spacing", default="0", help="minimum interval between times, such as 30min"
    )
    group.add_argument("--no-repeats", action="store_true", help="use each time at most once")
    group.add_argument("--step", help="use only multiples of this (default for clock times: 1min)")
    group.add_argument(
        "--effort",
        type=float,
        default=1.0,
        help="factor on the number of search rounds (default 1)",
    )
    group.add_argument("--seed", type=int, default=0, help="random seed (default 0)")


def _add_fit_arguments(parser: ArgumentParser) -> None:
    add_column_list = partial(parser.add_argument, action="append", default=[], metavar="COLUMN")
    add_column_list("--y", help="the measured values, by name or number; repeatable")
    add_column_list("--by", help="fit a series for each label in this column; repeatable")
    parser.add_argument(
        "--wide", action="store_true", help="each row is a series, and the header has the times"
    )
    parser.add_argument(
        "--name-column", metavar="COLUMN", help="with --wide, the column of the series' names"
    )
    parser.add_argument(
        "--heading-suffix",
        choices=["replicate", "decimal"],
        help="with --wide, the meaning of .1 in the heading 4.1",
    )
    parser.add_argument("--trend", action="store_true", help="include a linear trend")
    parser.add_argument(
        "--subject", metavar="COLUMN", help="subject labels, for a population-mean cosinor"
    )
    parser.add_argument(
        "--offset", metavar="COLUMN", help="fit an intercept for each label in this column"
    )
    add_column_list("--error", help="each value's standard deviation, to weight the fit")
    parser.add_argument(
        "--independent-errors", action="store_true", help="assume independent, homoscedastic noise"
    )
    parser.add_argument(
        "--absolute-errors",
        action="store_true",
        help="do not scale standard errors by the residual variance",
    )
    parser.add_argument(
        "--epoch", help="the time of phase zero (default: 0, or the first date's midnight)"
    )
    parser.add_argument(
        "--max-order",
        type=int,
        default=10,
        metavar="N",
        help="maximum for --order auto (default 10)",
    )
    parser.add_argument(
        "--predictions", type=Path, metavar="FILE", help="write the curve with 95%% intervals"
    )
    parser.add_argument(
        "--at", type=Path, metavar="FILE", help="times for --predictions (default: a grid)"
    )


def _add_input_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("input parsing")
    date_order_group = group.add_mutually_exclusive_group()
    group.add_argument(
        "--x",
        metavar="COLUMN",
        action="append",
        default=[],
        help="the times, by name or number; repeat it for the components of one time, "
        "such as date and hour",
    )
    group.add_argument(
        "--time-format", metavar="FORMAT", help="a strptime format for the times, such as %%H%%M"
    )
    group.add_argument(
        "--x-unit", metavar="UNIT", help="unit of numeric times, such as d, jd or mjd"
    )
    date_order_group.add_argument(
        "--day-first",
        dest="day_first",
        action="store_const",
        const=True,
        help="01/02/2027 is 1 February",
    )
    date_order_group.add_argument(
        "--month-first",
        dest="day_first",
        action="store_const",
        const=False,
        help="01/02/2027 is 2 January",
    )
    group.add_argument(
        "--clock", choices=["h:mm", "m:ss"], help="the format of 07:30, if it is ambiguous"
    )
    group.add_argument(
        "--rollover", action=_BooleanOnceAction, help="a decrease in clock time starts the next day"
    )
    group.add_argument(
        "--separator", metavar="CHAR", help="column delimiter, such as ; or tab or space"
    )
    group.add_argument(
        "--encoding", metavar="NAME", help="text encoding, such as cp1250 or shift_jis"
    )
    group.add_argument(
        "--decimal",
        choices=[".", ","],
        metavar="CHAR",
        help="decimal separator, if it is ambiguous",
    )
    group.add_argument(
        "--missing",
        action="append",
        default=[],
        metavar="TEXT",
        help="sentinel for a missing value",
    )
    group.add_argument(
        "--keep",
        action="append",
        default=[],
        type=float,
        metavar="NUMBER",
        help="a valid value that resembles such a sentinel",
    )
    group.add_argument("--skip", type=int, default=0, metavar="N", help="ignore the first N lines")
    group.add_argument(
        "--sheet", help="the sheet of a spreadsheet (default: the first visible one)"
    )


def _add_output_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("output")
    group.add_argument(
        "--json", action="store_true", help="print one JSON object instead of a table"
    )
    group.add_argument("--output", type=Path, metavar="FILE", help="also write a .csv or .nc file")
    group.add_argument(
        "--plot", type=Path, metavar="FILE", help="also write a .png, .pdf or .svg figure"
    )
