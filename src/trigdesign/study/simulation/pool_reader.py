"""The reader of a study's pool: labeled rows from which pool-based active learning selects.

Categorical inputs are dummy-coded, with the first category in sorted order as the reference level.
The candidates' file determines the coding. No fit can estimate the effect of a category that only
the test file has, so that is coded as the reference level.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from trigdesign._utils.arrays import Array
from trigdesign._utils.errors import InputError, Option, OptionError, require_memory
from trigdesign.io.tables.column import TableColumn
from trigdesign.io.tables.parser_options import ParserOptions
from trigdesign.io.tables.patterns import is_number_or_time
from trigdesign.io.tables.selection import ColumnRequest, select_columns
from trigdesign.io.tables.sentinels import reject_sentinels
from trigdesign.io.tables.table import InputTable
from trigdesign.study.simulation.pool_data import FixedTestPoolData, PoolData

_BOOLEAN_LABELS = {"no": 0.0, "yes": 1.0, "false": 0.0, "true": 1.0, "n": 0.0, "y": 1.0}
# A text column with more distinct values than this fraction of its rows contains identifiers.
_MAX_DISTINCT_FRACTION = 0.5


class _FileRows(NamedTuple):
    """The complete rows of one file."""

    x_columns: list[TableColumn]
    #: Whether each of `x_columns` is categorical, and whether the config declares it to be.
    is_categorical: list[bool]
    is_declared: list[bool]
    y_column: TableColumn
    dropped_row_count: int


@dataclass(frozen=True)
class _NumericEncoder:
    """The conversion of a column of numbers to one input."""

    input_names: list[str]
    keep: Sequence[float]

    def encode_column(self, column: TableColumn) -> Array:
        return _parse_numeric_input(column, self.keep)[:, None]

    def find_unknown_values(self, column: TableColumn) -> Array:
        return np.zeros(len(column.cells), bool)


class _CategoryEncoder:
    """An indicator for each category of `column` except the first in sorted order.

    A column with one category gives one constant input. Unless `is_declared`, raises OptionError if
    there are more categories than both 2 and `_MAX_DISTINCT_FRACTION` of the rows.
    """

    def __init__(self, column: TableColumn, is_declared: bool) -> None:
        codes, categories = _normalize_texts(column).factorize(sort=True)
        if not is_declared and len(categories) > max(2, _MAX_DISTINCT_FRACTION * len(codes)):
            raise OptionError(
                t"{column.source_name}: the column {column.name!r} has {len(categories)} different "
                t"texts in {len(codes)} rows, as identifiers do; "
                t"remove it from x, or list it in {Option('categories')}"
            )
        self._categories = categories
        self._indicator_codes = np.arange(min(1, len(categories) - 1), len(categories))
        self.input_names = [f"{column.name} = {categories[code]}" for code in self._indicator_codes]

    def encode_column(self, column: TableColumn) -> Array:
        """Return the indicators, of shape (rows, inputs). An unknown category becomes the first."""
        codes = self._categories.get_indexer(_normalize_texts(column)).clip(0)
        require_memory(len(codes) * len(self._categories), f"the column {column.name!r}")
        return np.asarray(codes[:, None] == self._indicator_codes, float)

    def find_unknown_values(self, column: TableColumn) -> Array:
        """Return a mask of the rows whose category is unknown."""
        return np.asarray(~_normalize_texts(column).isin(self._categories))


type _ColumnEncoder = _NumericEncoder | _CategoryEncoder


def read_pool(
    file: str,
    x: list[str],
    y: str,
    test: float = 0,
    categories: Sequence[str] = (),
    test_file: str | None = None,
    **parser_options: Any,
) -> PoolData:
    """Return the complete rows of a pool. The parameters are the keys of a study's `pool`.

    Parameters
    ----------
    file
        The path of a text file or a spreadsheet.
    x, y
        The input columns and the label column, by name or by one-based number.
    test
        The fraction of the rows to hold out for testing, without a `test_file`. At least one row
        is held out, and at least one is not.
    categories
        Columns of `x` that are categorical. Columns of words are detected without being listed.
    test_file
        The path of a file with the same columns, whose rows are the test rows.
    **parser_options
        Fields of `ParserOptions`.
    """
    try:
        options = ParserOptions(**parser_options)
        rows = _read_rows(Path(file), x, y, categories, options)
        if test_file is None:
            return _build_holdout_pool(rows, test, options.keep)
        test_categories = list(compress(x, rows.is_categorical))
        test_rows = _read_rows(Path(test_file), x, y, test_categories, options)
        return _build_fixed_test_pool(rows, test_rows, options.keep)
    except OptionError as error:
        # A pool is always in long format.
        message = error.format_message(_format_config_key, unsupported_options=[Option("wide")])
        raise InputError(message) from None


def _format_config_key(option: Option) -> str:
    return f"pool.{option.name}"


def _read_rows(
    path: Path,
    x_specifiers: list[str],
    y_specifier: str,
    category_specifiers: Sequence[str],
    options: ParserOptions,
) -> _FileRows:
    """Return the rows of a file that have a value in each of the specified columns."""
    table = InputTable(path, options, [*x_specifiers, y_specifier], category_specifiers)
    x_indices, (y_index,) = select_columns(
        table, ColumnRequest(Option("x"), x_specifiers), ColumnRequest(Option("y"), [y_specifier])
    )
    declared_indices = {
        table.resolve_column_index(specifier, Option("categories"))
        for specifier in category_specifiers
    }
    if not declared_indices <= set(x_indices):
        raise InputError(
            f"categories is {list(category_specifiers)}, but only columns of x may be listed"
        )
    categorical_indices = {
        index
        for index in x_indices
        if index in declared_indices or _contains_only_words(table.read_column(index))
    }
    columns = [
        table.read_categories(index) if index in categorical_indices else table.read_column(index)
        for index in [*x_indices, y_index]
    ]
    (*x_columns, y_column), excluded_row_counts = table.select_complete_rows(columns)
    return _FileRows(
        x_columns,
        is_categorical=[index in categorical_indices for index in x_indices],
        is_declared=[index in declared_indices for index in x_indices],
        y_column=y_column,
        dropped_row_count=excluded_row_counts.total(),
    )


def _build_holdout_pool(rows: _FileRows, test_fraction: float, keep: Sequence[float]) -> PoolData:
    """Return the pool of which each seed holds out `test_fraction` of the `rows`."""
    encoders = _create_encoders(rows, keep)
    row_count = len(rows.y_column.cells)
    return PoolData(
        x=_encode_inputs(rows, encoders),
        y=_parse_labels(rows.y_column, keep),
        input_names=[name for encoder in encoders for name in encoder.input_names],
        input_counts=[len(encoder.input_names) for encoder in encoders],
        test_row_count=min(max(round(test_fraction * row_count), 1), row_count - 1),
        dropped_row_count=rows.dropped_row_count,
    )


def _build_fixed_test_pool(
    rows: _FileRows, test_rows: _FileRows, keep: Sequence[float]
) -> FixedTestPoolData:
    """Return the pool of the `test_rows`, followed by the candidate `rows`."""
    encoders = _create_encoders(rows, keep)
    unknown_masks = [
        encoder.find_unknown_values(column)
        for encoder, column in zip(encoders, test_rows.x_columns, strict=True)
    ]
    return FixedTestPoolData(
        x=np.vstack([_encode_inputs(part, encoders) for part in (test_rows, rows)]),
        y=np.concatenate([_parse_labels(part.y_column, keep) for part in (test_rows, rows)]),
        input_names=[name for encoder in encoders for name in encoder.input_names],
        input_counts=[len(encoder.input_names) for encoder in encoders],
        test_row_count=len(test_rows.y_column.cells),
        dropped_row_count=rows.dropped_row_count + test_rows.dropped_row_count,
        recoded_row_count=int(np.any(unknown_masks, axis=0).sum()),
    )


def _create_encoders(rows: _FileRows, keep: Sequence[float]) -> list[_ColumnEncoder]:
    """Return, for each column of `x`, the encoder that converts it to one or more inputs."""
    return [
        _CategoryEncoder(column, is_declared)
        if is_categorical
        else _NumericEncoder([column.name], keep)
        for column, is_categorical, is_declared in zip(
            rows.x_columns, rows.is_categorical, rows.is_declared, strict=True
        )
    ]


def _encode_inputs(rows: _FileRows, encoders: list[_ColumnEncoder]) -> Array:
    """Return the inputs of `rows`, of shape (rows, inputs)."""
    pairs = zip(encoders, rows.x_columns, strict=True)
    return np.column_stack([encoder.encode_column(column) for encoder, column in pairs])


def _contains_only_words(column: TableColumn) -> bool:
    """Return whether every cell starts with a letter, which rules out mistyped numbers."""
    if not column.is_text:
        return False
    return all(
        text[0].isalpha() and not is_number_or_time(text) for text in column.cells.dropna().unique()
    )


def _normalize_texts(column: TableColumn) -> pd.Series:
    """Return the cells without differences of case, Unicode form, spacing or a final period."""
    texts = column.cells.str.normalize("NFKC").str.casefold()
    return texts.str.replace(r"\s+", " ", regex=True).str.removesuffix(".")


def _parse_numeric_input(column: TableColumn, keep: Sequence[float]) -> Array:
    """Return the column as numbers, rejecting missing-value sentinels that are not in `keep`."""
    try:
        values = column.parse_numbers()
    except OptionError as error:
        hint = t"if the column holds categories, list it in {Option('categories')}"
        raise OptionError(t"{error.message}; {hint}") from None
    reject_sentinels(values[:, None], [column], keep)
    return values


def _parse_labels(column: TableColumn, keep: Sequence[float]) -> Array:
    """Return the values of `y`, with Boolean words such as yes and no as 1 and 0.

    Missing-value sentinels that are not in `keep` are rejected.
    """
    if column.is_text:
        booleans = _normalize_texts(column).map(_BOOLEAN_LABELS)
        if booleans.notna().all():
            return np.asarray(booleans, float)
    values = column.parse_numbers()
    reject_sentinels(values[:, None], [column], keep)
    return values
