"""Grid layout of panels, saved in two versions: for the screen, and for a journal's column.

A panel is a function that draws on the axes passed to it, so it can be rendered in both. Text is
wrapped, and the legend sized, from an average character width instead of by rendering it.
"""

import math
import textwrap
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from trigdesign._utils.fonts import MissingFontWarning
from trigdesign._utils.theme import FOREGROUND_COLOR, escape_plot_text, open_figure
from trigdesign.study.config.figure_options import FigureOptions
from trigdesign.study.figures.axes import apply_axis_options
from trigdesign.study.figures.figure_style import FigureStyle
from trigdesign.study.figures.line_plots import (
    BOUND_LINE_STYLE,
    EDGE_MARKER_STYLES,
    build_line_properties,
)
from trigdesign.study.figures.line_styles import MUTED_STYLE

PanelRenderer = Callable[[Axes], object]

#: The width of a journal's column, 85 mm.
COLUMN_WIDTH_INCHES = 3.35
# The rows of the column version are compressed to this total height, to fit on a page.
_MAX_COLUMN_HEIGHT_INCHES = 7.0
# They are not compressed below this height each, to stay legible.
_MIN_ROW_HEIGHT_INCHES = 1.7
# The font size of the column version, relative to that of the screen version.
_COLUMN_FONT_SCALE = 0.8
# With more panels than this, the column version has two per row.
_MAX_STACKED_PANEL_COUNT = 4
# The average width of a character, at a font scale of 1.
_CHARACTER_WIDTH_INCHES = 0.075
# The width of the line sample before a legend label, with its padding, at a font scale of 1.
_LEGEND_HANDLE_WIDTH_INCHES = 0.75
# The height of a legend row, at a font scale of 1.
_LEGEND_ROW_HEIGHT_INCHES = 0.2
# Text is never wrapped to fewer characters, which would split ordinary words.
_MIN_LINE_LENGTH = 12
# With no-break spaces, a key stays on the line of its value.
_UNBREAKABLE_EQUALS = "\u00a0=\u00a0"


class FigureSpec(NamedTuple):
    """The content of a figure, from which each of its versions is drawn.

    Attributes
    ----------
    panels : sequence of callable
        Functions that each draw one panel, in row-major order.
    style : FigureStyle
        The line style of each legend entry, and the user's options.
    column_count : int
        The maximum number of panels in a row of the screen version.
    panel_size : tuple of float
        The width and height of a panel in the screen version, in inches.
    title : str
        The title above all panels, if any.
    single_column_panels : sequence of callable
        The panels of the column-width version. By default they are `panels`.
    height_ratios : sequence of float
        The relative heights of the rows. By default they are equal.
    """

    panels: Sequence[PanelRenderer]
    style: FigureStyle
    column_count: int = 3
    panel_size: tuple[float, float] = (3.6, 3.2)
    title: str = ""
    single_column_panels: Sequence[PanelRenderer] = ()
    height_ratios: Sequence[float] = ()


def save_figure(png_path: Path, spec: FigureSpec) -> None:
    """Save a figure as PNG and PDF, and as a column-width PDF in the directory ``column``."""
    screen_path, pdf_path, column_path = list_figure_paths(png_path)
    draw_screen_figure(spec, [screen_path, pdf_path])
    with warnings.catch_warnings(action="ignore", category=MissingFontWarning):  # It is a repeat.
        _draw_column_figure(spec, column_path)


def count_grid_columns(quantity_count: int) -> int:
    """Return the number of panels per row: `quantity_count` if it is 2 to 5, and otherwise 3."""
    return quantity_count if 1 < quantity_count < 6 else 3


def list_figure_paths(png_path: Path) -> list[Path]:
    """Return the paths of a figure's PNG, its PDF and its column-width PDF, in that order."""
    pdf_path = png_path.with_suffix(".pdf")
    return [png_path, pdf_path, pdf_path.parent / "column" / pdf_path.name]


def draw_screen_figure(spec: FigureSpec, paths: Sequence[Path] = ()) -> Figure:
    """Return the screen version of a figure, after saving it to each of `paths`."""
    panel_width, panel_height = spec.panel_size
    column_count = min(spec.column_count, len(spec.panels))
    width = max(column_count * panel_width, 6)
    height = math.ceil(len(spec.panels) / column_count) * panel_height
    if len(spec.panels) == 1:
        height *= 1.25
    with open_figure(paths, width, height) as figure:
        _populate_figure(figure, spec._replace(column_count=column_count), font_scale=1.0)
    return figure


def _draw_column_figure(spec: FigureSpec, path: Path) -> None:
    """Save the version of a figure that is `COLUMN_WIDTH_INCHES` wide to `path`."""
    panels = spec.single_column_panels or spec.panels
    column_count = 1 if len(panels) <= _MAX_STACKED_PANEL_COUNT else 2
    row_count = math.ceil(len(panels) / column_count)
    row_height = 0.7 * spec.panel_size[1]
    if not spec.height_ratios:
        row_height = min(_MAX_COLUMN_HEIGHT_INCHES / row_count, row_height)
        row_height = max(row_height, _MIN_ROW_HEIGHT_INCHES)
    font_scale = _COLUMN_FONT_SCALE if column_count == 1 else 0.85 * _COLUMN_FONT_SCALE
    with open_figure([path], COLUMN_WIDTH_INCHES, row_count * row_height, font_scale) as figure:
        _populate_figure(
            figure, spec._replace(panels=panels, column_count=column_count), font_scale
        )


def _populate_figure(figure: Figure, spec: FigureSpec, font_scale: float) -> None:
    """Draw the panels, the title and the legend, and wrap all text to the available space."""
    panels, column_count, options = spec.panels, spec.column_count, spec.style.options
    row_count = math.ceil(len(panels) / column_count)
    character_width = _CHARACTER_WIDTH_INCHES * font_scale
    characters_per_line = int(figure.get_figwidth() / character_width)
    # The subtracted characters allow for tick labels and padding.
    title_length = characters_per_line // column_count - (18 if column_count == 1 else 10)
    x_label_length = characters_per_line // column_count - 8
    y_label_length = int(figure.get_figheight() / row_count / character_width) - 4
    # Notes have a smaller font.
    note_length = int(1.15 * characters_per_line / column_count) - 8

    grid = figure.add_gridspec(row_count, column_count, height_ratios=spec.height_ratios or None)
    for index, draw_panel in enumerate(panels):
        axes = figure.add_subplot(grid[index])
        draw_panel(axes)
        _apply_options(axes, options, is_only_panel=len(panels) == 1)
        axes.set_title(_wrap_text(axes.get_title(), title_length))
        axes.set_xlabel(_wrap_text(axes.get_xlabel(), x_label_length))
        axes.set_ylabel(_wrap_text(axes.get_ylabel(), y_label_length))
        for text in axes.texts:
            if text.get_gid() == "note":
                text.set_text(_wrap_text(text.get_text(), note_length))
    if title := spec.title if options.title is None else escape_plot_text(options.title):
        figure.suptitle(_wrap_text(title, characters_per_line), size="medium")
    _add_legend(figure, spec.style, characters_per_line, font_scale)


def _apply_options(axes: Axes, options: FigureOptions, is_only_panel: bool) -> None:
    """Override the scales, limits and labels of a drawn panel, where `options` sets them."""
    limits = axes.dataLim
    apply_axis_options(axes, "x", options, [limits.xmin, limits.minposx, limits.xmax])
    if not axes.lines:  # Curves depend on the y axis, which was thus set before they were drawn.
        apply_axis_options(axes, "y", options, [limits.ymin, limits.minposy, limits.ymax])
    if options.xlabel is not None:
        axes.set_xlabel(escape_plot_text(options.xlabel))
    if options.ylabel is not None:
        axes.set_ylabel(escape_plot_text(options.ylabel))
    if options.title is not None and is_only_panel:
        axes.set_title("")


def _add_legend(
    figure: Figure, style: FigureStyle, characters_per_line: int, font_scale: float
) -> None:
    """Add a legend below the panels, and increase the figure's height to make room for it."""
    entries = [
        (line.name, build_line_properties(line))
        for line in style.lines.values()
        if not line.is_muted
    ]
    muted_name = MUTED_STYLE.name
    if failure_count := sum(line.failure_count for line in style.lines.values() if line.is_muted):
        muted_name += f" ({failure_count} trials failed)"
    # These have an entry only if some panel has an artist with that group id.
    edge_color = {"color": FOREGROUND_COLOR}
    optional_entries = {
        "muted": (muted_name, build_line_properties(MUTED_STYLE)),
        "bound": ("lower bound", BOUND_LINE_STYLE),
        "off axis": ("off the axis", EDGE_MARKER_STYLES["off axis"] | edge_color),
        "unresolved": (style.infinity_name, EDGE_MARKER_STYLES["unresolved"] | edge_color),
    }
    drawn_ids = {line.get_gid() for axes in figure.axes for line in axes.lines}
    entries += [entry for group_id, entry in optional_entries.items() if group_id in drawn_ids]
    handles = [
        Line2D(
            [], [], label=_wrap_text(escape_plot_text(name), characters_per_line - 10), **properties
        )
        for name, properties in entries
    ]
    if not handles:
        return

    label_lines = [line for handle in handles for line in str(handle.get_label()).splitlines()]
    max_label_length = max(map(len, label_lines), default=0)
    entry_length = _LEGEND_HANDLE_WIDTH_INCHES / _CHARACTER_WIDTH_INCHES + max_label_length
    column_count = max(1, min(len(handles), int(characters_per_line / entry_length)))
    row_count = math.ceil(len(handles) / column_count)
    figure.legend(handles=handles, loc="outside lower center", ncols=column_count, handlelength=3.4)
    figure.set_figheight(
        figure.get_figheight() + _LEGEND_ROW_HEIGHT_INCHES * font_scale * row_count
    )


def _wrap_text(text: str, line_length: int) -> str:
    """Wrap `text` to `line_length` characters, keeping its existing line breaks.

    `line_length` is raised to at least `_MIN_LINE_LENGTH`.
    """
    line_length = max(line_length, _MIN_LINE_LENGTH)
    lines = text.replace(" = ", _UNBREAKABLE_EQUALS).splitlines()
    wrapped_text = "\n".join(textwrap.fill(line, line_length) for line in lines)
    return wrapped_text.replace(_UNBREAKABLE_EQUALS, " = ")
