"""Line and point plots from a tidy table, with one series per value of its column ``scheme``.

No curve is invisible without notice: infinite (unresolved) values get a marker on the edge of the
panel, and a note names the curves that overlap, lie outside the y limits or are wholly unresolved.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from trigdesign._utils.arrays import Array
from trigdesign._utils.theme import FOREGROUND_COLOR, escape_plot_text
from trigdesign.study.figures.axes import apply_axis_options, has_categorical_x_axis
from trigdesign.study.figures.figure_style import FigureStyle
from trigdesign.study.figures.line_styles import LineStyle

BOUND_LINE_STYLE: dict[str, Any] = {
    "color": FOREGROUND_COLOR,
    "linewidth": 0.6,
    "zorder": 5,
}
_EDGE_MARKER_STYLE = {"marker": "^", "markersize": 5, "linestyle": "none", "clip_on": False}
#: The markers for values that cannot be drawn, by their Matplotlib group id (gid).
EDGE_MARKER_STYLES: dict[str, dict[str, Any]] = {
    "unresolved": _EDGE_MARKER_STYLE,
    "off axis": _EDGE_MARKER_STYLE | {"fillstyle": "none", "markeredgewidth": 0.8},
}
# The points of one category are spread over this fraction of the spacing between categories.
_DODGE_WIDTH = 0.6
# A marker is this many points larger than the width of its line.
_MARKER_EXTRA_SIZE = 3.4
# A curve with fewer points than this has a marker on every point.
_DENSE_CURVE_POINT_COUNT = 15
# The markers of other curves are this fraction of the panel's diagonal apart.
_MARKER_SPACING = 0.22
# Markers on the edge of a panel are thinned to at most this many per curve.
_MAX_EDGE_MARKER_COUNT = 60
# Curves within this fraction of a panel's height cannot be told apart.
_OVERLAP_TOLERANCE = 0.008
# A curve overlaps another if more than this fraction of its visible points are that close to it.
_OVERLAP_POINT_FRACTION = 0.9
# Values are clipped to this range, in axes coordinates. Beyond it a segment's slope no longer makes
# a visible difference, and Matplotlib overflows.
_CLIP_RANGE = (-3.0, 20.0)
# A note names at most this many schemes, so that it stays short.
_MAX_LISTED_LABEL_COUNT = 8
# Notes are gray, since italics would be one more font to embed in each PDF.
_NOTE_COLOR = "0.35"
# Long curves are decimated to this many bins, which exceeds the width of a panel in pixels.
_DECIMATION_BIN_COUNT = 800


class _OverlapGroup(NamedTuple):
    """Schemes whose curves overlap, and the longest curve, with y in axes coordinates."""

    labels: list[str]
    x: Array
    y: Array


def build_line_properties(style: LineStyle) -> dict[str, Any]:
    """Return the keyword arguments of a Matplotlib `Line2D` that is drawn in `style`."""
    return {
        "color": style.color,
        "linestyle": (0, style.dashes) if style.dashes else "-",
        "linewidth": style.line_width,
        "marker": style.marker,
        "markersize": _MARKER_EXTRA_SIZE + style.line_width,
        "markeredgewidth": 0,
        # Muted lines lie lowest, and wide lines under narrow ones.
        "zorder": 1 if style.is_muted else 2 + 1 / style.line_width,
    }


def draw_curves(
    axes: Axes,
    table: pd.DataFrame,
    x_column: str,
    y_column: str,
    style: FigureStyle,
    band_columns: tuple[str, str] | None = None,
) -> None:
    """Draw one line per scheme, and a note that names the lines that cannot be seen.

    Parameters
    ----------
    axes : Axes
        The panel. Its default y scale and limits must be set already.
    table : DataFrame
        One row per point, with the label of its curve in the column ``scheme``.
    x_column, y_column : str
        The columns of the coordinates. A NaN y is skipped, and an infinite y breaks the line.
    style : FigureStyle
        The line style of each scheme, and the options that override the y axis.
    band_columns : tuple of str, optional
        The columns of the lower and upper edges of a shaded band.
    """
    apply_axis_options(axes, "y", style.options, table[y_column])
    clip_range = _convert_axes_to_data_y(axes, np.array(_CLIP_RANGE))
    table = table.dropna(subset=y_column).sort_values(x_column, kind="stable")
    table = _decimate_curves(table, y_column)
    curves = table.groupby("scheme", sort=False)
    for index, (label, rows) in enumerate(curves):
        line_style = style.lines[label]
        x, y = rows[x_column].to_numpy(float), rows[y_column].to_numpy(float)
        (line,) = axes.plot(
            x,
            np.where(np.isinf(y), np.nan, y.clip(*clip_range)),
            label=escape_plot_text(line_style.name),
            gid="muted" if line_style.is_muted else None,
            scaley=False,
            **build_line_properties(line_style),
        )
        if line_style.is_muted:
            continue
        if np.isfinite(y).sum() >= _DENSE_CURVE_POINT_COUNT:  # Markers are staggered among lines.
            line.set_markevery((_MARKER_SPACING * (index + 0.5) / len(curves), _MARKER_SPACING))
        if band_columns and style.options.intervals:
            low, high = _clip_bounded_intervals(rows, band_columns, clip_range)
            if (low < high).any():
                axes.fill_between(x, low, high, color=line_style.color, alpha=0.15, linewidth=0)
        _draw_edge_markers(axes, x, y, np.isinf(y), line_style, "unresolved")
    _annotate_hidden_series(axes, table, x_column, y_column, style)


def draw_point_estimates(
    axes: Axes,
    table: pd.DataFrame,
    y_column: str,
    style: FigureStyle,
    interval_columns: tuple[str, str],
) -> None:
    """Draw a marker with an error bar for each row, at its column ``x``, without joining them.

    On a categorical axis, the schemes of one category are placed side by side. A value beyond the
    y limits has a hollow marker on the edge. The other parameters are those of `draw_curves`.
    """
    apply_axis_options(axes, "y", style.options, table[y_column])
    y_limits = np.array(axes.get_ylim())
    table = table.dropna(subset=y_column)
    if has_categorical_x_axis(axes):
        categories = table.groupby("x")["x"]
        offsets = (categories.cumcount() + 0.5) / categories.transform("size") - 0.5
        table = table.assign(x=table["x"] + _DODGE_WIDTH * offsets)
    for label, rows in table.groupby("scheme", sort=False):
        line_style = style.lines[label]
        x, y = rows["x"].to_numpy(float), rows[y_column].to_numpy(float)
        is_visible = y == y.clip(*y_limits)
        properties = build_line_properties(line_style)
        properties["linestyle"] = "none"
        if line_style.is_muted:
            properties |= {"marker": "o", "gid": "muted"}
        name = escape_plot_text(line_style.name)
        axes.plot(x, np.where(is_visible, y, np.nan), label=name, scaley=False, **properties)
        if style.options.intervals:
            low, high = _clip_bounded_intervals(rows, interval_columns, y_limits)
            axes.vlines(x, low, high, color=line_style.color, linewidth=1)
        _draw_edge_markers(axes, x, y, np.isinf(y), line_style, "unresolved")
        _draw_edge_markers(axes, x, y, ~is_visible & np.isfinite(y), line_style, "off axis")


def draw_lower_bound(axes: Axes, x: Array, y: Array) -> None:
    """Draw the lower bound `y` as a thin black line, unless it is nowhere positive."""
    if (y > 0).any():
        axes.plot(x, y, gid="bound", **BOUND_LINE_STYLE)


def annotate_panel(axes: Axes, text: str) -> None:
    """Add `text` as a small gray note, centered below the x label."""
    axes.annotate(
        text,
        xy=(0.5, 0),
        xycoords=axes.xaxis.label,
        xytext=(0, -3),
        textcoords="offset points",
        ha="center",
        va="top",
        size="x-small",
        color=_NOTE_COLOR,
        gid="note",
    )


def _describe_hidden_curves(
    axes: Axes, table: pd.DataFrame, x_column: str, y_column: str
) -> list[str]:
    """Return a note for each group of overlapping curves, and one for those outside the y limits.

    The rows of `table` must be sorted by `x_column`.
    """
    outside_labels = []
    groups: list[_OverlapGroup] = []
    # The longest curves come first, so that shorter ones are compared with their interpolants.
    curves = sorted(table.groupby("scheme", sort=False), key=lambda item: -len(item[1]))
    for label, rows in curves:
        x = rows[x_column].to_numpy(float)
        y = _convert_data_to_axes_y(axes, rows[y_column].to_numpy())
        is_visible = np.abs(y - 0.5) <= 0.5 + _OVERLAP_TOLERANCE
        if not is_visible.any():
            outside_labels.append(label)
            continue
        for group in groups:
            group_y = np.interp(x[is_visible], group.x, group.y, left=np.nan, right=np.nan)
            is_close = np.abs(y[is_visible] - group_y) < _OVERLAP_TOLERANCE
            if np.mean(is_close) > _OVERLAP_POINT_FRACTION:
                group.labels.append(label)
                break
        else:
            groups.append(_OverlapGroup([label], x, y))
    notes = [
        f"Overlapping: {_format_label_list(group.labels)}"
        for group in groups
        if len(group.labels) > 1
    ]
    if outside_labels:
        notes.append(f"Off the axis: {_format_label_list(outside_labels)}")
    return notes


def _annotate_hidden_series(
    axes: Axes, table: pd.DataFrame, x_column: str, y_column: str, style: FigureStyle
) -> None:
    """Add a note on the curves that overlap, lie outside the y limits or have no finite value."""
    names = {label: line.name for label, line in style.lines.items() if not line.is_muted}
    table = table.assign(scheme=table["scheme"].map(names))
    is_unresolved = np.isinf(table[y_column])
    notes = _describe_hidden_curves(axes, table[~is_unresolved], x_column, y_column)
    is_wholly_unresolved = is_unresolved.groupby(table["scheme"], sort=False).all()
    if unresolved_names := list(is_wholly_unresolved.index[is_wholly_unresolved]):
        notes.append(f"{style.infinity_name.capitalize()}: {_format_label_list(unresolved_names)}")
    if notes:
        annotate_panel(axes, "\n".join(notes))


def _clip_bounded_intervals(
    rows: pd.DataFrame, interval_columns: tuple[str, str], clip_range: Array
) -> Array:
    """Return the clipped lower and upper limits, with NaN for an interval that lacks an end."""
    limits = rows[list(interval_columns)].to_numpy(float).T
    return np.where(np.isinf(limits).any(0), np.nan, limits.clip(*clip_range))


def _draw_edge_markers(
    axes: Axes, x: Array, y: Array, is_marked: Array, style: LineStyle, group_id: str
) -> None:
    """Mark the points where `is_marked` on the top or the bottom edge, whichever they are beyond.

    `group_id` is a key of `EDGE_MARKER_STYLES`.
    """
    indices = np.flatnonzero(is_marked)[:: 1 + len(x) // _MAX_EDGE_MARKER_COUNT]
    if len(indices):
        axes.plot(
            x[indices],
            (y[indices] > axes.get_ylim()[0]).astype(float),
            transform=axes.get_xaxis_transform(),
            color=style.color,
            gid=group_id,
            scaley=False,
            **EDGE_MARKER_STYLES[group_id],
        )


def _decimate_curves(table: pd.DataFrame, y_column: str) -> pd.DataFrame:
    """Keep the minimum and maximum of each bin of consecutive points, if any curve is very long."""
    curves = table.groupby("scheme", sort=False)
    if (curves.size() <= 4 * _DECIMATION_BIN_COUNT).all():
        return table
    point_indices = curves.cumcount().to_numpy()
    curve_lengths = curves[y_column].transform("size").to_numpy()
    bin_indices = point_indices * _DECIMATION_BIN_COUNT // curve_lengths
    table = table.reset_index(drop=True)
    bins = table[y_column].groupby([table["scheme"], bin_indices])
    return table.loc[np.union1d(bins.idxmin(), bins.idxmax())]


def _format_label_list(labels: list[str]) -> str:
    """Return the first few `labels`, joined by semicolons, and a count of the others."""
    text = "; ".join(map(escape_plot_text, labels[:_MAX_LISTED_LABEL_COUNT]))
    if len(labels) > _MAX_LISTED_LABEL_COUNT:
        text += f"; and {len(labels) - _MAX_LISTED_LABEL_COUNT} more"
    return text


def _convert_data_to_axes_y(axes: Axes, y: Array) -> Array:
    """Return the data values `y` in axes coordinates, from 0 at the bottom to 1 at the top."""
    scale = axes.yaxis.get_transform()
    low, high = scale.transform(np.array(axes.get_ylim()))
    return np.asarray((scale.transform(y) - low) / (high - low))


def _convert_axes_to_data_y(axes: Axes, fractions: Array) -> Array:
    """Invert `_convert_data_to_axes_y`, clipping the result to finite values."""
    scale = axes.yaxis.get_transform()
    low, high = scale.transform(np.array(axes.get_ylim()))
    with np.errstate(over="ignore"):
        y = scale.inverted().transform(low + fractions * (high - low))
    return np.asarray(y.clip(-1e300, 1e300))
