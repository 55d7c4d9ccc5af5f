"""The options of one figure: an entry of a study's `figures`, or the arguments of `plot_figure`."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, model_validator
lazy from matplotlib.colors import is_color_like

from trigdesign._utils.errors import InputError, build_unknown_name_error
from trigdesign._utils.validation import translate_validation_errors
from trigdesign.study.config.fields import ACCEPT_SCALAR, ConfigSection, StrictNumber

#: The entry of `figures` that applies to every figure of the study.
ALL_FIGURES = "all"
#: The value of `highlight` that draws every scheme in color.
HIGHLIGHT_ALL = "all"


def _validate_limits(limits: list[float | None]) -> list[float | None]:
    """Return `limits` if it is an increasing pair, in which None stands for the default."""
    if len(limits) != 2:
        raise InputError(f"limits must be a pair [low, high], not {limits}")
    low, high = limits
    if low is not None and high is not None and low >= high:
        raise InputError(f"the lower limit, {low:g}, must be below the upper one, {high:g}")
    return limits


def _validate_color(color: str) -> str:
    if not is_color_like(color):
        raise InputError(f"{color!r} is not a color; write a name such as teal, or '#0077BB'")
    return color


AxisScale = Literal["linear", "log"]
AxisLimits = Annotated[list[StrictNumber | None], AfterValidator(_validate_limits)]
LabelList = Annotated[list[str], ACCEPT_SCALAR]


class FigureOptions(ConfigSection):
    """The overrides of a figure's defaults. See docs/figures.md, "Options".

    Those of an axis apply to every panel. A scheme is named by its label, or by the label in the
    config for all the variants of its `vary`.
    """

    xscale: AxisScale | None = None
    yscale: AxisScale | None = None
    xlim: AxisLimits | None = None
    ylim: AxisLimits | None = None
    xlabel: str | None = None
    ylabel: str | None = None
    title: str | None = None
    statistic: Literal["mean", "median"] | None = None
    intervals: bool = True
    #: The horizontal variable of the figure "orders".
    x: Literal["order", "dimension", "m"] | None = None
    exclude: LabelList = []
    highlight: LabelList = []
    #: By scheme, the text of its legend entry.
    labels: dict[str, str] = {}
    colors: dict[str, Annotated[str, AfterValidator(_validate_color)]] = {}

    def get_axis_options(self, axis_name: str) -> tuple[AxisScale | None, AxisLimits | None]:
        """Return the scale and the limits of the axis "x" or "y"."""
        return (self.xscale, self.xlim) if axis_name == "x" else (self.yscale, self.ylim)

    def merge_overrides(self, overrides: FigureOptions) -> FigureOptions:
        """Return these options, with those that `overrides` sets replaced."""
        with translate_validation_errors(""):
            return FigureOptions(**self.get_set_options() | overrides.get_set_options())

    def get_set_options(self) -> dict[str, Any]:
        """Return the options that were given, as JSON values."""
        return self.model_dump(exclude_unset=True)

    def check_applicability(self, figure_name: str, family_by_label: dict[str, str]) -> None:
        """Raise InputError for an option that the figure lacks, or an unknown scheme.

        `family_by_label` has the label in the config for each of the study's expanded labels.
        """
        if self.x and figure_name not in {"orders", ALL_FIGURES}:
            raise InputError("x applies only to the figure orders")
        if self.statistic and figure_name in {"points", "growth", "published"}:
            raise InputError(f"the figure {figure_name} has no choice of statistic")
        known_names = dict.fromkeys([*family_by_label.values(), *family_by_label])
        highlighted = [name for name in self.highlight if name != HIGHLIGHT_ALL]
        for name in (*self.exclude, *highlighted, *self.labels, *self.colors):
            if name not in known_names:
                raise build_unknown_name_error("scheme", name, known_names)
        if all(set(names) & set(self.exclude) for names in family_by_label.items()):
            raise InputError("exclude leaves no scheme to draw")

    @model_validator(mode="after")
    def _require_positive_log_limits(self) -> Self:
        for axis_name in "xy":
            scale, limits = self.get_axis_options(axis_name)
            if scale == "log" and any(limit is not None and limit <= 0 for limit in limits or []):
                raise InputError(f"{axis_name}lim must be positive, since {axis_name}scale is log")
        return self
