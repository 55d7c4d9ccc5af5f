"""Validation of output paths, and serialization of results as CSV, NetCDF and JSON."""

from argparse import Namespace
from collections.abc import Iterable, Mapping, Sequence
from os.path import isfile
from pathlib import Path
from typing import Any, NamedTuple

lazy import xarray as xr

# The standard library's float formatting would take longer than fitting many series.
lazy from pydantic_core import to_json

from trigdesign._utils.atomic_files import format_csv_cell, write_formatted_csv
from trigdesign._utils.errors import InputError
lazy from trigdesign._utils.netcdf import write_dataset


class OutputColumn(NamedTuple):
    """One column of an output table. `description` becomes the `long_name` in a NetCDF file."""

    description: str
    values: Sequence[Any]


#: The columns of an output table, by name.
OutputColumns = dict[str, OutputColumn]

_INPUT_PATH_OPTIONS = ("file", "existing", "candidates", "at")
_TABLE_SUFFIXES = (".csv", ".nc")
_SUFFIXES_BY_OUTPUT_OPTION = {
    "output": _TABLE_SUFFIXES,
    "predictions": _TABLE_SUFFIXES,
    "plot": (".png", ".pdf", ".svg"),
}


def validate_output_paths(options: Namespace) -> None:
    """Raise `InputError` if an output has an unsupported suffix, or is an input or another output.

    Commands call this before any computation, so that an invalid path fails immediately.
    """
    input_paths = [getattr(options, name, None) for name in _INPUT_PATH_OPTIONS]
    window_options = getattr(options, "within", None) or []
    input_paths += [Path(text) for text in window_options if isfile(text)]  # noqa: PTH113
    reserved_paths = [(path, "an input") for path in input_paths if path]
    for option_name, suffixes in _SUFFIXES_BY_OUTPUT_OPTION.items():
        path = getattr(options, option_name, None)
        if path is None:
            continue
        for reserved_path, description in reserved_paths:
            if _is_same_file(path, reserved_path):
                raise InputError(
                    f"--{option_name} {path} would overwrite {description}; choose another name"
                )
        if path.suffix.lower() not in suffixes:
            raise InputError(f"--{option_name} {path} must end in {' or '.join(suffixes)}")
        reserved_paths.append((path, f"--{option_name}"))


def _is_same_file(first: Path, second: Path) -> bool:
    """Return whether two paths, which need not exist, are equal or link to the same file."""
    if first.resolve() == second.resolve():
        return True
    return first.exists() and second.exists() and first.samefile(second)


def write_columns(path: Path, columns: OutputColumns, metadata: Mapping[str, Any]) -> None:
    """Write `columns` atomically, as CSV or NetCDF according to the suffix of `path`.

    A NetCDF file also stores the scalar entries of `metadata` as global attributes.
    """
    if path.suffix.lower() == ".csv":
        formatted_columns = (_format_csv_column(column.values) for column in columns.values())
        write_formatted_csv(path, list(columns), zip(*formatted_columns, strict=True))
        return
    variables = {
        name: ("row", list(column.values), {"long_name": column.description})
        for name, column in columns.items()
    }
    attributes = {
        key: int(value) if isinstance(value, bool) else value  # NetCDF has no boolean type.
        for key, value in metadata.items()
        if isinstance(value, str | int | float)
    }
    write_dataset(path, xr.Dataset(variables, attrs=attributes))


def _format_csv_column(values: Sequence[Any]) -> Iterable[str]:
    """Return the CSV cells of a column. A column of floats is formatted in one JSON call.

    `DataFrame.to_csv` takes five times as long on 20,000 series, and `design` would have to import
    pandas to use it.

    In such a column, NaN becomes an empty cell and infinity becomes "inf".
    """
    if set(map(type, values)) != {float}:
        return map(format_csv_cell, values)
    json_elements = to_json(values).decode()[1:-1]
    return json_elements.replace("NaN", "").replace("Infinity", "inf").split(",")


def print_json(results: Mapping[str, Any], indent: int | None = 2) -> None:
    """Print `results` as ASCII JSON, with null for NaN and infinity."""
    print(to_json(results, indent=indent, inf_nan_mode="null", ensure_ascii=True).decode())


def format_exclusion_reasons(excluded_row_counts: Mapping[str, int]) -> str:
    """Return a suffix for a sample count, such as "; 2 excluded: 2 with no value", or ""."""
    if not excluded_row_counts:
        return ""
    reasons = ", ".join(f"{count} with {reason}" for reason, count in excluded_row_counts.items())
    return f"; {sum(excluded_row_counts.values())} excluded: {reasons}"
