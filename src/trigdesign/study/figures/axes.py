"""Scales, limits and ticks of axes, and the choice of the items that get a panel."""

import math
import textwrap
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import Array
from trigdesign._utils.theme import escape_plot_text
from trigdesign.study.config.figure_options import FigureOptions
from trigdesign.study.results.display_names import format_heading, format_value

type AxisName = Literal["x", "y"]

#: The factor by which a logarithmic x axis extends beyond the data at each end.
LOG_X_MARGIN = 1.3
# One row of a figure has room for this many panels.
_MAX_PANEL_COUNT = 3
# More tick labels than this would overlap.
_MAX_TICK_COUNT = 8
# An axis has room for this many characters. Tick labels that cannot be wrapped to fit are rotated.
_MAX_UNROTATED_LABEL_LENGTH = 36
# Positive values that span more than this factor get a logarithmic axis.
_LOG_SCALE_RATIO = 5
# If zero is among the values, the others must span this factor.
_SYMLOG_SCALE_RATIO = 25
# A logarithmic axis that spans less than this factor has ticks at 1, 2 and 5 in each decade.
_SUBDECADE_TICK_RATIO = 300
# The y limits serve the better half of the schemes, but at least and at most this many.
_LEADER_COUNT_RANGE = (2, 5)
# However close the leaders are, another scheme is shown if it is within this factor of them.
_MIN_HEADROOM_RATIO = 3
# Axis limits are capped here, so that Matplotlib's transforms do not overflow.
_MAX_AXIS_LIMIT = 1e280
# Data values are capped lower, so that multiplying by a margin does not overflow.
_MAX_DATA_LIMIT = 1e270
_CATEGORICAL_AXIS_ID = "categorical"
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def select_panel_items[T](items: list[T]) -> list[T]:
    """Return the first, middle and last of `items`, without repetition."""
    indices = np.linspace(0, len(items) - 1, _MAX_PANEL_COUNT).round().astype(int)
    return [items[index] for index in np.unique(indices)]


def compute_leader_limit(table: pd.DataFrame, x_column: str, y_column: str) -> float:
    """Return the highest y at which the best schemes keep about half of a logarithmic axis.

    Those are the better half by mean rank at each x, where lower is better. The result is inf if
    they have a negative value, or no positive one.
    """
    ranks = table.groupby(x_column)[y_column].rank().groupby(table["scheme"]).mean()
    leader_count = int(np.clip(math.ceil(len(ranks) / 2), *_LEADER_COUNT_RANGE))
    values = table[y_column][table["scheme"].isin(ranks.nsmallest(leader_count).index)]
    if (values < 0).any() or not values.between(0, np.inf, inclusive="neither").any():
        return np.inf
    low, high = compute_positive_range(values)
    return high * max(high / low, _MIN_HEADROOM_RATIO)


def scale_y_axis(axes: Axes, *arrays: ArrayLike, upper_limit: float = np.inf) -> None:
    """Set the y scale, and y limits that cover the values of `arrays` up to `upper_limit`.

    The scale is logarithmic if no value is negative and the positive ones span a wide range.
    Without finite values, the range is 0 to 1.
    """
    values = np.concatenate([np.ravel(array) for array in arrays])
    values = values[np.isfinite(values)]
    if not len(values):
        values = np.array([0, 1])
    values = values[values <= max(upper_limit, values.min())]
    if values.min() >= 0 and _spans_decades(values):
        low, high = compute_positive_range(values)
        margin_factor = np.exp(max(0.2, 0.04 * (np.log(high) - np.log(low))))
        high = min(high, _MAX_DATA_LIMIT) * margin_factor
        configure_log_axis(axes, low / margin_factor, high, includes_zero=values.min() == 0)
    else:
        low, high = values.min(), values.max()
        if low == high == 0:
            high = 1
        margin = 0.08 * max(high - low, 0.01 * abs(high))
        axes.set_ylim(low - margin, high + margin)


def configure_sweep_axis(axes: Axes, name: str, values: list[Any]) -> Array:
    """Set up the x axis for the `values` of the varied key `name`, and return their x positions.

    Numbers are placed on a linear scale or, if they span decades, on a logarithmic one. Other
    values are evenly spaced categories.
    """
    is_numeric = all(type(value) in {int, float} for value in values)
    positions = np.array(values if is_numeric else range(len(values)), float)
    low, high = compute_positive_range(np.abs(positions))
    if not is_numeric:
        axes.xaxis.set_gid(_CATEGORICAL_AXIS_ID)
        axes.set_xlim(-0.5, len(values) - 0.5)
    elif positions.min() >= 0 and _spans_decades(positions):
        includes_zero = positions.min() == 0
        configure_log_axis(axes, low / LOG_X_MARGIN, high * LOG_X_MARGIN, "x", includes_zero)
    elif high > _SYMLOG_SCALE_RATIO * low:
        axes.set_xscale("symlog", linthresh=low)
    if len(values) <= _MAX_TICK_COUNT or not is_numeric:
        labels = [_format_tick(value, _needs_powers(positions.tolist())) for value in positions]
        if not is_numeric:
            labels = [escape_plot_text(format_value(value, values)) for value in values]
        line_length = _MAX_UNROTATED_LABEL_LENGTH // len(values)
        if all(len(word) <= line_length for label in labels for word in label.split()):
            axes.set_xticks(positions, [textwrap.fill(label, line_length) for label in labels])
        else:
            axes.set_xticks(positions, labels, rotation=30, ha="right")
    axes.set_xlabel(escape_plot_text(format_heading(name)))
    return positions


def has_categorical_x_axis(axes: Axes) -> bool:
    """Return whether `configure_sweep_axis` placed values that are not numbers on `axes`."""
    return axes.xaxis.get_gid() == _CATEGORICAL_AXIS_ID


def configure_log_axis(
    axes: Axes, low: float, high: float, axis_name: AxisName = "y", includes_zero: bool = False
) -> None:
    """Make an axis logarithmic from `low` to `high`, and set its ticks.

    With `includes_zero`, a short linear segment continues from `low` to zero. `high` is clipped to
    `_MAX_AXIS_LIMIT`. The tick labels are plain text, which renders much faster than mathtext.
    """
    high = min(high, _MAX_AXIS_LIMIT)
    ticks = _list_log_ticks(low, high)
    set_scale = axes.set_yscale if axis_name == "y" else axes.set_xscale
    if includes_zero:
        set_scale("symlog", linthresh=low, linscale=0.15 * (np.log10(high) - np.log10(low)))
        low, ticks = -0.3 * low, [0, *ticks]
    else:
        set_scale("log")
    axes.set(**{f"{axis_name}lim": (low, high)})
    axis = axes.yaxis if axis_name == "y" else axes.xaxis
    axis.set_ticks(ticks)
    uses_powers = _needs_powers(ticks)
    axis.set_major_formatter(FuncFormatter(lambda value, _: _format_tick(value, uses_powers)))
    axis.set_minor_formatter(NullFormatter())
    axis.set_ticks([], minor=True)


def apply_axis_options(
    axes: Axes, axis_name: AxisName, options: FigureOptions, values: ArrayLike
) -> None:
    """Override the scale and limits of an axis that shows `values`, where `options` sets them.

    Without a requested scale, a limit that is not positive makes the axis linear.
    """
    scale, limits = options.get_axis_options(axis_name)
    if not (scale or limits) or (axis_name == "x" and has_categorical_x_axis(axes)):
        return
    axis = axes.yaxis if axis_name == "y" else axes.xaxis
    is_log = scale == "log" if scale else axis.get_scale() != "linear"
    low, high = sorted(axis.get_view_interval())
    includes_zero = is_log and bool(np.any(np.asarray(values) == 0))
    if is_log and (low <= 0 or axis.get_scale() == "linear"):
        low = compute_positive_range(values)[0] / LOG_X_MARGIN
        high = max(high * LOG_X_MARGIN, low * LOG_X_MARGIN**2)
    requested_low, requested_high = limits or (None, None)
    # A default limit yields to a requested one that lies beyond it.
    if requested_low is not None:
        low, includes_zero = requested_low, False
        high = max(high, low + 0.1 * abs(low))
    if requested_high is not None:
        high = requested_high
        low = low if low < high else high - 0.9 * (abs(high) or 1)
    if is_log and low > 0:
        configure_log_axis(axes, low, high, axis_name, includes_zero)
        return
    if axis.get_scale() != "linear":
        axes.set(**{f"{axis_name}scale": "linear"})
    axes.set(**{f"{axis_name}lim": (low, high)})


def compute_positive_range(*arrays: ArrayLike) -> tuple[float, float]:
    """Return the range of the finite positive values, or (1, 10) if there are none."""
    values = np.concatenate([np.ravel(array) for array in arrays])
    values = values[np.isfinite(values) & (values > 0)]
    if not len(values):
        return 1.0, 10.0
    return float(values.min()), float(values.max())


def _spans_decades(values: Array) -> bool:
    """Return whether the nonnegative `values` call for a logarithmic scale."""
    low, high = compute_positive_range(values)
    return high / (_SYMLOG_SCALE_RATIO if values.min() == 0 else _LOG_SCALE_RATIO) > low


def _list_log_ticks(low: float, high: float) -> list[float]:
    """Return round values between `low` and `high`: at least two, and few enough to label."""
    decade_count = np.log10(high) - np.log10(low)
    if decade_count < np.log10(_LOG_SCALE_RATIO):
        ticks = np.asarray(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high))
    elif decade_count < np.log10(_SUBDECADE_TICK_RATIO):
        powers_of_ten = 10.0 ** np.arange(np.floor(np.log10(low)), np.log10(high) + 1)
        ticks = np.outer(powers_of_ten, [1, 2, 5]).ravel()
    else:
        step = next(
            step for step in (1, 2, 5, 10, 20, 50, 100) if decade_count / step < _MAX_TICK_COUNT
        )
        ticks = 10.0 ** np.arange(np.ceil(np.log10(low) / step) * step, np.log10(high) + 1, step)
    return [tick for tick in ticks if low <= tick <= high]


def _needs_powers(ticks: list[float]) -> bool:
    """Return whether some tick has too many zeros for decimal notation."""
    return any(tick and not 1e-3 <= abs(tick) <= 1e4 for tick in ticks)


def _format_tick(value: float, uses_powers: bool) -> str:
    """Return a label such as 0.02 or, with `uses_powers`, 10⁶ or −2.5×10⁻⁵."""
    if not (uses_powers and value) or 1 <= abs(value) < 10:
        return f"{value:g}".replace("-", "−")
    mantissa, exponent = f"{value:e}".split("e")
    power = "10" + str(int(exponent)).translate(_SUPERSCRIPTS)
    return power if float(mantissa) == 1 else f"{_format_tick(float(mantissa), False)}×{power}"
