"""The sample counts at which results are tabulated, and at which costly scores are computed."""

from trigdesign.study.simulation.scenario import Scenario

# Tables report these multiples of the parameter count, the range in which designs differ most.
_TABLE_MULTIPLES = (1, 1.25, 1.5, 2, 2.5, 3)
# Curves continue at these multiples, which are roughly evenly spaced on a logarithmic axis.
_CURVE_MULTIPLES = (4, 6, 10, 20, 50, 100, 1000)


def list_table_sizes(scenario: Scenario, parameter_count: int) -> list[int]:
    """Return the sample counts that tables report, in ascending order and ending at the full size.

    They are the scenario's `checkpoints` or, by default, `_TABLE_MULTIPLES` of `parameter_count`.
    """
    sizes = scenario.checkpoints or [round(factor * parameter_count) for factor in _TABLE_MULTIPLES]
    return sorted({scenario.size, *(size for size in sizes if size < scenario.size)})


def list_checkpoint_sizes(scenario: Scenario, parameter_count: int) -> list[int]:
    """Return the sample counts at which metrics and nonlinear learners are evaluated.

    They are the table sizes. Unless the scenario has `checkpoints`, larger multiples of
    `parameter_count` and the quarters of the full size are added, so that a learning curve can be
    plotted. Of those, sizes below `parameter_count` are omitted unless the full size is below it.
    """
    table_sizes = list_table_sizes(scenario, parameter_count)
    if scenario.checkpoints:
        return table_sizes
    multiples = (round(multiple * parameter_count) for multiple in _CURVE_MULTIPLES)
    quarters = (scenario.size * quarter // 4 for quarter in (1, 2, 3))
    min_size = parameter_count if scenario.size >= parameter_count else 1
    curve_sizes = (size for size in (*multiples, *quarters) if min_size <= size < scenario.size)
    return sorted({*table_sizes, *curve_sizes})
