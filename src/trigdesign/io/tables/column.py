"""A table column that parses its cells as numbers and reports errors by line number."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from trigdesign._utils.arrays import Array
from trigdesign._utils.errors import MessagePart, Option, OptionError
from trigdesign.io.tables.layout_detection import AMBIGUOUS_DECIMAL_MESSAGE

MISSING_VALUE_HINT = t"if it marks a missing value, pass it to {Option('missing')}"
# The square of a smaller standard deviation is close to underflow.
_MIN_STANDARD_DEVIATION = 1e-150
# The square of a larger standard deviation is close to overflow.
_MAX_STANDARD_DEVIATION = 1e150
# The geometric mean of 1 and 1000, the factors by which the two meanings of "1.234" scale it.
_THOUSANDS_RATIO_THRESHOLD = 1000**0.5


@dataclass(frozen=True)
class TableColumn:
    """The cells of one column, with the location that error messages cite.

    Attributes
    ----------
    cells
        A pandas Series of numbers or strings, indexed by one-based line number. An index of 0
        denotes a cell that has no line, such as the value of an option.
    name
        The heading, or the one-based column number if there is none.
    source_name
        The file or the option that the cells come from.
    decimal_mark
        The decimal separator from the user or from the rest of the file, or None to detect it.
    is_decimal_mark_explicit
        Whether the user specified `decimal_mark`.
    """

    cells: Any
    name: str
    source_name: str
    decimal_mark: str | None = None
    is_decimal_mark_explicit: bool = False

    @classmethod
    def from_option(cls, text: str, label: str) -> TableColumn:
        """Return a column whose only cell is `text`, the value of the option called `label`."""
        cells = pd.Series([text.strip()], dtype="string")
        return cls(cells, name=label, source_name=label, decimal_mark=".")

    @property
    def is_text(self) -> bool:
        """Whether the cells have a non-numeric dtype."""
        return bool(self.cells.dtype.kind not in "fiu")

    @cached_property
    def nonmissing_mask(self) -> Array:
        """A Boolean array that is true for each cell that has a value."""
        return np.asarray(self.cells.notna())

    def select_rows(self, row_mask: Array) -> TableColumn:
        """Return the column restricted to the rows where `row_mask` is true."""
        return self if row_mask.all() else replace(self, cells=self.cells[row_mask])

    def build_cell_error(self, invalid_mask: Any, problem: MessagePart) -> OptionError:
        """Return an error that cites the first cell in `invalid_mask`, followed by `problem`."""
        row_index = np.argmax(invalid_mask)
        line_number = self.cells.index[row_index]
        cell_text = str(self.cells.iloc[row_index]).removesuffix(".0")
        location = self.source_name
        if line_number:
            location += f", line {line_number}, column {self.name!r}"
        return OptionError(t"{location}: {cell_text!r} {problem}")

    def build_parse_error(self, invalid_mask: Any, expected: str) -> OptionError:
        """Return an error for the first cell that is not `expected`, with the likeliest remedy."""
        invalid_mask = np.asarray(invalid_mask)
        first_character = str(self.cells.iloc[invalid_mask.argmax()])[0]
        first_valid_index = invalid_mask.argmin()
        hint = MISSING_VALUE_HINT
        if first_character in "<>":  # The cell is a detection limit, such as <0.5.
            hint = (
                t"{Option('missing')} '{first_character}' leaves out all such limits, "
                t"although that biases a fit"
            )
        elif invalid_mask[0] and not invalid_mask[first_valid_index:].any():
            # Only leading cells are invalid, so they may belong to the preamble.
            skip_count = self.cells.index[first_valid_index] - 1
            hint += t", and if it is above the table, {Option('skip')} {skip_count}"
        return self.build_cell_error(invalid_mask, t"is not {expected}; {hint}")

    def parse_numbers(self) -> Array:
        """Return the cells as floats, with NaN for missing ones.

        Raise `InputError` if any other cell is not a finite number.
        """
        numbers = self._convert_text_to_numbers() if self.is_text else self.cells
        values = numbers.to_numpy(float, na_value=np.nan)
        is_invalid = ~np.isfinite(values) & self.nonmissing_mask
        if is_invalid.any():
            raise self.build_parse_error(is_invalid, "a number")
        return np.asarray(values)

    def parse_standard_deviations(self) -> Array:
        """Return the cells as floats, with NaN for missing ones.

        Raise `InputError` if a value is outside [1e-150, 1e150], so that its square is
        representable.
        """
        values = self.parse_numbers()
        is_invalid = (values < _MIN_STANDARD_DEVIATION) | (values > _MAX_STANDARD_DEVIATION)
        if is_invalid.any():
            raise self.build_cell_error(
                is_invalid, t"is not a positive error; {MISSING_VALUE_HINT}"
            )
        return values

    def _convert_text_to_numbers(self) -> Any:
        """Return a numeric Series from localized number strings, with nulls for invalid ones."""
        texts = self.cells.fillna("").str.replace("−", "-")
        # A space or an apostrophe before three digits is a thousands separator.
        texts = texts.str.replace(r"(?<=\d)[ \u00a0\u202f'](?=\d{3}\b)", "", regex=True)
        decimal_mark = self.decimal_mark or self._detect_decimal_mark(texts)
        thousands_mark = "." if decimal_mark == "," else ","
        is_grouped = texts.str.fullmatch(
            rf"[-+]?[1-9]\d?\d?(?:[{thousands_mark}]\d{{3}})+(?:[{decimal_mark}]\d*)?"
        )
        if decimal_mark == "," and not self.is_decimal_mark_explicit:
            self._reject_ambiguous_points(texts, is_grouped)
        texts = texts.where(~is_grouped, texts.str.replace(thousands_mark, ""))
        if decimal_mark == ",":
            texts = texts.str.replace(",", ".")
        return pd.to_numeric(texts, errors="coerce")

    def _reject_ambiguous_points(self, texts: Any, is_grouped: Any) -> None:
        """Raise `InputError` if points among decimal commas are unlikely to separate thousands.

        The magnitudes decide: "1.234" is plausibly 1234 beside "987,5", but not beside "2,5".
        """
        has_comma = texts.str.contains(",")
        is_ambiguous = is_grouped & ~has_comma
        magnitudes = pd.to_numeric(texts.str.replace(",", "."), errors="coerce").abs()
        point_magnitudes = magnitudes[is_ambiguous].dropna()
        comma_magnitudes = magnitudes[~is_grouped & has_comma].dropna()
        if point_magnitudes.empty or comma_magnitudes.empty:
            return
        if comma_magnitudes.median() < _THOUSANDS_RATIO_THRESHOLD * point_magnitudes.median():
            raise self.build_cell_error(is_ambiguous, AMBIGUOUS_DECIMAL_MESSAGE)

    def _detect_decimal_mark(self, texts: Any) -> str:
        """Return "," if some comma cannot separate thousands, and otherwise ".".

        Raise `InputError` if cells such as 1,234 are ambiguous and no other cell decides.
        """
        is_grouped = texts.str.fullmatch(r"[-+]?[1-9]\d?\d?(?:,\d{3})+(?:\.\d*)?")
        if (texts.str.fullmatch(r"[-+]?[\d.]*,\d+(?:[eE].*)?") & ~is_grouped).any():
            return ","
        # "1,234" is ambiguous unless some cell has a point or a second comma.
        if is_grouped.any() and not texts.str.contains(r"\.|,.*,").any():
            raise self.build_cell_error(is_grouped, AMBIGUOUS_DECIMAL_MESSAGE)
        return "."
