"""Selection of a table's columns by the user's options, with defaults and a check for overlap."""

from collections.abc import Sequence
from dataclasses import dataclass

from trigdesign._utils.errors import InputError, MessagePart
from trigdesign.io.tables.table import InputTable


@dataclass(frozen=True)
class ColumnRequest:
    """The columns that one option selects.

    Attributes
    ----------
    option
        The option, for error messages.
    specifiers
        The names or one-based numbers from the user. An entry of None stands for a required column
        that the user has not specified, and raises the error that asks for it.
    default_index
        The column to select if there are no `specifiers`.
    defaults_to_unused
        Whether to select an unused column if there are no `specifiers`. That requires exactly as
        many unused columns as such requests, to which they are assigned in order.
    allows_duplicates
        Whether `specifiers` may select a column several times, as when several value columns have
        the same column of standard deviations.
    """

    option: MessagePart
    specifiers: Sequence[str | None]
    default_index: int | None = None
    defaults_to_unused: bool = False
    allows_duplicates: bool = False


def select_columns(table: InputTable, *requests: ColumnRequest) -> list[list[int]]:
    """Return the indices of the columns for each of the `requests`.

    Raise `InputError` if a specifier matches no column or several, if a default is ambiguous, or if
    a column is selected twice.
    """
    selections = [_resolve_request(table, request) for request in requests]
    used_indices = set()
    pending = []
    for request, indices in zip(requests, selections, strict=True):
        used_indices.update(indices)
        if request.defaults_to_unused and not indices:
            pending.append((request, indices))

    unused_indices = [index for index in range(table.column_count) if index not in used_indices]
    if pending and len(pending) != len(unused_indices):
        first_request, _ = pending[0]
        raise table.build_column_required_error(first_request.option)
    for (_, indices), unused_index in zip(pending, unused_indices, strict=False):
        indices.append(unused_index)

    all_indices: list[int] = []
    for request, indices in zip(requests, selections, strict=True):
        all_indices.extend(set(indices) if request.allows_duplicates else indices)
    if len(set(all_indices)) < len(all_indices):
        raise InputError(f"{table.path}: two options name the same column")
    return selections


def _resolve_request(table: InputTable, request: ColumnRequest) -> list[int]:
    """Return the indices of the request's specifiers, or else its `default_index` if set."""
    if not request.specifiers and request.default_index is not None:
        return [request.default_index]
    return [
        table.resolve_column_index(specifier, request.option) for specifier in request.specifiers
    ]
