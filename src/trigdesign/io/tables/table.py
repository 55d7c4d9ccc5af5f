"""Access to a user's table: column lookup, missing values, and listwise deletion of rows."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trigdesign._utils.arrays import Array
from trigdesign._utils.errors import (
    InputError,
    MessagePart,
    Option,
    OptionError,
    build_unknown_name_error,
)
from trigdesign.io.tables.column import TableColumn
from trigdesign.io.tables.parser_options import ParserOptions
from trigdesign.io.tables.patterns import MISSING_VALUE_TOKENS, NUMBER_PATTERN
from trigdesign.io.tables.sources import SNIFF_LINE_COUNT, open_table_source

TOO_FEW_FIELDS_REASON = "too few fields"
_COMMENT_REASON = "a # before it"
# Spreadsheet error values such as #DIV/0! and #N/A do not start a comment.
_COMMENT_START_PATTERN = r"#(?![A-Z/0]+[!?]|N/A)"


class InputTable:
    """A table in a text file or a spreadsheet, whose data rows are loaded on first use.

    A *specifier* is a column's name or its one-based number, as the user wrote it. A column
    *index* is zero-based.

    Parameters
    ----------
    path
        The file to read.
    parser_options
        The user's overrides of the format detection.
    value_specifiers
        The columns that will be read as numbers or times. Their names help to detect the delimiter
        and the header.
    label_specifiers
        The columns that will be read as text. They help likewise, and are not converted to numbers.
    label_indices
        Further columns that will be read as text. Unlike a specifier, an index never matches a
        heading.

    Attributes
    ----------
    column_names
        The header, or None if there is none.
    column_count
        The number of columns, which may exceed the length of the header.
    sheet_name
        The name of the worksheet, if the file is a spreadsheet.
    """

    def __init__(
        self,
        path: Path,
        parser_options: ParserOptions,
        value_specifiers: Sequence[str | None],
        label_specifiers: Sequence[str] = (),
        label_indices: Sequence[int] = (),
    ) -> None:
        self.path = path
        self.parser_options = parser_options
        self._label_specifiers = label_specifiers
        self._explicit_label_indices = label_indices
        self._user_missing_tokens = [token.strip().casefold() for token in parser_options.missing]
        requested_names = [
            specifier.strip()
            for specifier in [*value_specifiers, *label_specifiers]
            if specifier and not specifier.isdecimal()
        ]
        self._source = open_table_source(path, parser_options, requested_names)
        self.column_names = self._source.layout.column_names
        self.column_count = self._source.layout.column_count
        self.sheet_name = self._source.sheet_name

    def has_column(self, specifier: str | None) -> bool:
        """Return whether `specifier` is a name in the header or any string of digits.

        A column number is not compared with `column_count`; `resolve_column_index` validates it.
        """
        if specifier is None:
            return False
        return specifier.isdecimal() or bool(self._find_columns_by_name(specifier))

    def resolve_column_index(self, specifier: str | None, option: MessagePart) -> int:
        """Return the index of the column that `specifier` denotes.

        A name takes precedence over a number. Raise `InputError`, citing `option`, if `specifier`
        is None or does not denote exactly one column.
        """
        if specifier is None:
            raise self.build_column_required_error(option)
        matches = self._find_columns_by_name(specifier)
        if len(matches) > 1:
            raise OptionError(
                t"{self.path} has {len(matches)} columns called {specifier!r}; "
                t"give {option} a number"
            )
        if matches:
            return matches[0]
        if not specifier.isdecimal():
            raise self._build_unknown_column_error(specifier, option)
        if not 1 <= int(specifier) <= self.column_count:
            raise self.build_column_required_error(option)
        return int(specifier) - 1

    def build_column_required_error(self, option: MessagePart) -> InputError:
        """Return the error that lists the valid specifiers for `option`."""
        remedy = t"give {option} a column's number, 1 to {self.column_count}"
        if not self.column_names:
            return OptionError(t"{self.path} has no header; {remedy}")
        names = ", ".join(self.column_names)
        return OptionError(t"{self.path} has the columns {names}; {remedy}, or its name")

    def read_column(self, index: int) -> TableColumn:
        """Return the column with one cell per row, and nulls for missing values.

        Those are the cells that match `MISSING_VALUE_TOKENS` or `parser_options.missing`.
        """
        return self._mask_missing_values(index, MISSING_VALUE_TOKENS)

    def read_categories(self, index: int) -> TableColumn:
        """Return the column as `read_column` does, except that "none" is a valid category."""
        return self._mask_missing_values(index, MISSING_VALUE_TOKENS - {"none"})

    def read_labels(self, index: int) -> TableColumn:
        """Return the column as stripped text, in which only "" and "NA" are missing.

        Other tokens, such as "none", are plausible names of groups. `parser_options.missing` does
        not apply.
        """
        cells = _convert_to_text(self._frame[index], {"", "NA"}, normalize=str)
        return self._build_column(index, cells)

    def is_column_matching(self, index: int, pattern: str) -> bool:
        """Return whether over 90% of a sample of the column's cells fully match `pattern`.

        The sample is the first `SNIFF_LINE_COUNT` data rows, without nulls and
        `MISSING_VALUE_TOKENS`. The result is False if the sample is empty.
        """
        return _is_sample_matching(self._frame[index], pattern)

    def find_complete_rows(
        self, columns: Sequence[TableColumn], required: bool = True
    ) -> tuple[Array, dict[str, Array]]:
        """Return masks of the rows that have a value in all `columns`, and of the excluded rows.

        Comments and rows with too few fields are excluded too.

        Parameters
        ----------
        columns
            Columns of this table, with one cell per row.
        required
            Whether to raise `InputError` if no row is complete.

        Returns
        -------
        complete_mask
            A Boolean array with one entry per row.
        exclusion_masks
            Disjoint masks of the other rows that contain data, keyed by the reason for exclusion.
        """
        missing_masks = {
            f"no value of {column.name!r}": ~column.nonmissing_mask for column in columns
        }
        # Empty rows are not counted as excluded, nor are comments that lack any of the values.
        remaining_mask = self._frame.notna().to_numpy().any(1)
        uncounted_mask = self._comment_mask
        if missing_masks:
            uncounted_mask = uncounted_mask & np.any(list(missing_masks.values()), axis=0)
        remaining_mask &= ~uncounted_mask

        defect_masks = {
            _COMMENT_REASON: self._comment_mask,
            TOO_FEW_FIELDS_REASON: self._short_row_mask,
            **missing_masks,
        }
        exclusion_masks = {}
        for reason, defect_mask in defect_masks.items():
            excluded_mask = remaining_mask & defect_mask
            if excluded_mask.any():
                exclusion_masks[reason] = excluded_mask
                remaining_mask = remaining_mask & ~defect_mask
        if required and not remaining_mask.any():
            causes = ", ".join(
                f"{mask.sum()} with {reason}" for reason, mask in exclusion_masks.items()
            )
            raise InputError(f"{self.path} has no row with all the values that are used: {causes}")
        return remaining_mask, exclusion_masks

    def select_complete_rows(
        self, columns: Sequence[TableColumn]
    ) -> tuple[list[TableColumn], Counter[str]]:
        """Return the `columns` without incomplete rows, and the count of those rows by reason."""
        complete_mask, exclusion_masks = self.find_complete_rows(columns)
        counts = Counter({reason: int(mask.sum()) for reason, mask in exclusion_masks.items()})
        return [column.select_rows(complete_mask) for column in columns], counts

    @cached_property
    def _frame(self) -> Any:
        """The data rows as a data frame, with one-based line numbers and zero-based column indices.

        The label columns are read as text, and so are all columns if there is a `time_format`.
        Elsewhere, a text file's column is numeric if pandas can parse all of its cells.
        """
        if self.parser_options.time_format:
            # The format may depend on leading or trailing zeros, which a number would lose.
            return self._source.read_dataframe(range(self.column_count))
        return self._source.read_dataframe(self._label_indices)

    @property
    def _label_indices(self) -> list[int]:
        """The `label_indices`, followed by the indices that `label_specifiers` denote."""
        resolved_indices = [
            self.resolve_column_index(
                specifier,
                t"{Option('by')}, {Option('offset')}, {Option('subject')} "
                t"or {Option('name_column')}",
            )
            for specifier in self._label_specifiers
        ]
        return [*self._explicit_label_indices, *resolved_indices]

    @cached_property
    def _comment_mask(self) -> Array:
        """A mask of the rows that are comments, because their first cell starts with "#".

        No row is a comment if over 90% of the sampled first cells start with "#". Nor is a
        spreadsheet error such as #N/A, "#a" in a label column, or "#2450" in a text column.
        """
        first_cells = self._frame[0]
        is_label_column = 0 in self._label_indices
        no_comments = np.zeros(len(first_cells), bool)
        if (
            first_cells.dtype.kind in "fiub"
            or not self._source.can_contain_comments
            or self.is_column_matching(0, "#.*")
        ):
            return no_comments
        if is_label_column:
            # "#a" is a label, so a comment needs whitespace after the "#".
            pattern = _COMMENT_START_PATTERN + r"(?!\S)"
        elif self.is_column_matching(0, f"#?{NUMBER_PATTERN}"):
            pattern = _COMMENT_START_PATTERN
        else:
            # In a text column, a cell such as "#2450" is an identifier.
            pattern = _COMMENT_START_PATTERN + r"(?!\d+$)"
        regex = re.compile(pattern)
        distinct_cells = first_cells.dropna().unique().tolist()
        comments = [cell for cell in distinct_cells if regex.match(str(cell))]
        return np.asarray(first_cells.isin(comments)) if comments else no_comments

    @cached_property
    def _short_row_mask(self) -> Array:
        """A mask of the rows with too few fields, whose cells may have shifted left.

        These are the rows without a last cell. The mask is all false unless the table is
        whitespace-delimited and its last column may be numeric: either over 90% of the sampled
        cells are numbers, with or without those that match `parser_options.missing`, or all of
        them are missing-value tokens.
        """
        last_index = self.column_count - 1
        can_shift = self._source.is_whitespace_delimited and (
            self.is_column_matching(last_index, NUMBER_PATTERN)
            or _is_sample_matching(self.read_column(last_index).cells, NUMBER_PATTERN)
            or self._has_only_missing_tokens(last_index)
        )
        return np.asarray(self._frame[last_index].isna() & can_shift)

    def _has_only_missing_tokens(self, index: int) -> bool:
        """Return whether the sampled cells of the column at `index` are all missing-value tokens.

        The result is False if most non-empty rows lack the cell, as in a column of optional notes.
        """
        if self.read_column(index).nonmissing_mask[:SNIFF_LINE_COUNT].any():
            return False
        sampled_rows = self._frame.iloc[:SNIFF_LINE_COUNT].dropna(how="all")
        return bool(2 * sampled_rows[index].count() >= len(sampled_rows))

    def _mask_missing_values(self, index: int, default_tokens: set[str]) -> TableColumn:
        """Return the column with nulls for `default_tokens` and for the user's tokens."""
        cells = self._frame[index]
        user_tokens = self._user_missing_tokens
        is_numeric = cells.dtype.kind in "fiu"
        if not is_numeric:
            cells = _convert_to_text(cells, {*default_tokens, *user_tokens}, normalize=str.casefold)
            # The tokens "<" and "<*" match every detection limit, such as <0.5; likewise for ">".
            prefixes = tuple({"<", ">"} & {token.removesuffix("*") for token in user_tokens})
            if prefixes:
                cells = cells.mask(cells.str.startswith(prefixes, na=False))
        # Numeric tokens are also compared by value, so that -99 matches -99.0.
        codes = pd.to_numeric([token.replace(",", ".") for token in user_tokens], errors="coerce")
        codes = codes[~np.isnan(codes)]
        if len(codes):
            normalized_cells = cells if is_numeric else cells.str.replace(",", ".")
            cells = cells.mask(pd.to_numeric(normalized_cells, errors="coerce").isin(codes))
        return self._build_column(index, cells)

    def _build_column(self, index: int, cells: Any) -> TableColumn:
        """Return `cells` as a column named by its heading, or else by its one-based number."""
        header = self.column_names or []
        heading = header[index] if index < len(header) else ""
        return TableColumn(
            cells,
            name=heading or str(index + 1),
            source_name=str(self.path),
            decimal_mark=self._source.decimal_mark,
            is_decimal_mark_explicit=bool(self.parser_options.decimal),
        )

    def _find_columns_by_name(self, name: str) -> list[int]:
        """Return the indices of the exact matches or, if none, of the case-insensitive ones."""
        header = self.column_names or []
        exact_matches = [index for index, heading in enumerate(header) if heading == name]
        folded_name = name.strip().casefold()
        return exact_matches or [
            index for index, heading in enumerate(header) if heading.casefold() == folded_name
        ]

    def _build_unknown_column_error(self, name: str, option: MessagePart) -> InputError:
        """Return the error for a `name` that is not in the header, with its likeliest cause."""
        if name.casefold() in self._source.first_column_values:
            return OptionError(
                t"{self.path}: {name!r} starts a row",
                optional_hint=t"if each row is a series, pass {Option('wide')}",
            )
        if not self.column_names:
            return self.build_column_required_error(option)
        suggestion = build_unknown_name_error("column", name, self.column_names)
        message = t"{self.path}: {option}: {suggestion}"
        if not self.sheet_name and not "".join([name, *self.column_names]).isascii():
            message += t"; if the names are garbled, pass {Option('encoding')}, such as cp1250"
        return OptionError(message)


def _is_sample_matching(cells: Any, pattern: str) -> bool:
    """Return the result of `InputTable.is_column_matching` for the Series `cells`."""
    texts = [str(cell).strip() for cell in cells.iloc[:SNIFF_LINE_COUNT].dropna()]
    matches = [
        bool(re.fullmatch(pattern, text))
        for text in texts
        if text.casefold() not in MISSING_VALUE_TOKENS
    ]
    return 10 * sum(matches) > 9 * len(matches)


def _convert_to_text(cells: Any, missing_tokens: set[str], normalize: Callable[[str], str]) -> Any:
    """Return the stripped cells as strings, with nulls where `normalize` gives a missing token."""
    # The built-in `map` is several times faster than the string methods of pandas.
    texts = list(map(str.strip, map(str, cells.to_numpy(object, na_value="").tolist())))
    is_missing = np.fromiter(
        map(missing_tokens.__contains__, map(normalize, texts)), bool, len(texts)
    )
    return pd.Series(texts, cells.index, "string").mask(is_missing)
