"""The sample counts at which a study builds a design that is not nested and is costly."""

from typing import Any

from trigdesign.spaces.base import Space

_PARAMETER_COUNT_MULTIPLES = (1, 1.1, 1.25, 1.5, 1.75, 2, 2.5, 3, 4, 6, 10)


def list_default_budgets(
    space: Space, size: int, sizes: list[int] | None, **options: Any
) -> list[int]:
    """Return the distinct `sizes` below `size` in ascending order, followed by `size` itself.

    If `sizes` is None or empty, multiples of the parameter count are used.
    """
    budgets = sizes or [round(factor * space.dimension) for factor in _PARAMETER_COUNT_MULTIPLES]
    return sorted({size, *(budget for budget in budgets if budget < size)})
