"""The Matplotlib style of all figures, and a context manager that creates and saves a figure."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import matplotlib as mpl
import seaborn as sns
from matplotlib.figure import Figure

from trigdesign._utils.atomic_files import write_atomically
from trigdesign._utils.fonts import DEFAULT_FONT_FAMILY, assign_fallback_fonts

#: Seaborn's colorblind-safe palette.
PALETTE = sns.color_palette("colorblind")
#: Dark gray, as a Matplotlib grayscale string.
FOREGROUND_COLOR = "0.15"


def escape_plot_text(text: object) -> str:
    """Return `text` escaped so that Matplotlib displays it literally.

    Otherwise "$" starts mathtext, and a leading underscore hides a legend entry.
    """
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


@contextmanager
def open_figure(
    paths: Iterable[Path], width: float, height: float, font_scale: float = 1.0
) -> Iterator[Figure]:
    """Yield a figure in the package's style, and save it atomically on exit.

    Parameters
    ----------
    paths : iterable of Path
        The output files. The suffix of a path selects its format.
    width, height : float
        The figure size in inches.
    font_scale : float
        A factor on all font sizes.
    """
    style = sns.axes_style("ticks") | sns.plotting_context("paper", font_scale=1.1 * font_scale)
    style |= {"axes.spines.top": False, "axes.spines.right": False}
    style |= {"font.family": DEFAULT_FONT_FAMILY}
    # Journals require TrueType (type 42). Without ps.fonttype, a PDF embeds its font twice.
    style |= {"legend.frameon": False, "pdf.fonttype": 42, "ps.fonttype": 42}
    with mpl.rc_context(style), warnings.catch_warnings():
        # `assign_fallback_fonts` gives one warning for all of them.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(width, height), dpi=150, layout="constrained")
        yield figure
        assign_fallback_fonts(figure)
        for path in paths:
            with write_atomically(path) as temporary_path:
                figure.savefig(temporary_path, format=path.suffix[1:].lower())
            # The layout dominates the saving time and is the same for every format.
            figure.set_layout_engine("none")


def preload_backends() -> None:
    """Load the PNG and PDF writers, the fonts and the mathtext parser, by drawing a tiny figure."""
    with open_figure([], width=2, height=2) as figure:
        figure.add_subplot().set(yscale="log", ylim=(1, 10))
        for file_format in ("png", "pdf"):
            figure.savefig(BytesIO(), format=file_format)
