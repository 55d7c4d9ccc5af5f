"""Atomic file writes (write, fsync, rename), and CSV output that escapes spreadsheet formulas."""

import os
import re
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from trigdesign._utils.errors import InputError

#: The newest version of the result file format that this release reads.
FORMAT_VERSION = 3

_CSV_SPECIAL_CHARACTER_PATTERN = re.compile(r'[,"\r\n]')
# A spreadsheet evaluates a cell that starts with one of these as a formula.
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, then flush it to disk and rename it to `path`.

    Parent directories are created. On an exception the temporary file is deleted and `path` is
    unchanged. An I/O failure is raised as `InputError`.
    """
    temporary_path = path.with_name(f".{uuid.uuid4().hex[:12]}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except (OSError, RuntimeError) as error:
        # The NetCDF library reports a full disk as an HDF error, or as a permission error.
        cause = getattr(error, "strerror", None) or error
        raise InputError(
            f"cannot write {path}: {cause} (is the disk full, or read-only?)"
        ) from None
    finally:
        if temporary_path.exists():
            temporary_path.unlink()


def write_text(path: Path, text: str) -> None:
    """Write `text` atomically, encoded as UTF-8."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write a CSV file atomically, formatting every cell with `format_csv_cell`."""
    write_formatted_csv(path, header, (map(format_csv_cell, row) for row in rows))


def format_csv_cell(value: object) -> str:
    """Return `value` as a CSV field, quoted if necessary.

    None and NaN become an empty field. A string that a spreadsheet would evaluate as a formula
    gets a leading apostrophe.
    """
    if not isinstance(value, str):
        is_missing = value is None or value != value
        return "" if is_missing else str(value)
    text = f"'{value}" if value.startswith(_FORMULA_PREFIXES) else value
    if _CSV_SPECIAL_CHARACTER_PATTERN.search(text):
        return '"' + text.replace('"', '""') + '"'
    return text


def write_formatted_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[str]]) -> None:
    """Write a CSV file atomically from `rows` that `format_csv_cell` has already formatted.

    The fields are joined directly, because the csv module takes several times as long.
    """
    all_rows = chain([map(format_csv_cell, header)], rows)
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", newline="") as file,
    ):
        file.writelines(",".join(row) + "\n" for row in all_rows)
