"""The styles, axes and options of a study's figures, read back from the Matplotlib objects."""

import itertools
import warnings

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from support.projects import TINY_STUDY

import trigdesign as td
from trigdesign._utils.fonts import MissingFontWarning
from trigdesign.schemes._common.definition import list_method_names
from trigdesign.study.figures.axes import configure_sweep_axis, scale_y_axis
from trigdesign.study.figures.figure_style import FigureStyle
from trigdesign.study.figures.line_plots import draw_curves
from trigdesign.study.figures.line_styles import build_default_styles, get_method_color


def sample_grid(space, size):
    return np.linspace(0, 2 * np.pi, size, endpoint=False)


def sample_arc(space, size):
    return np.linspace(0, 5, size)


def fit_shrunk(space, x, y, factor=0.95):
    return factor * np.linalg.lstsq(space.basis(x), y)[0]


def fit_badly(space, x, y):
    return np.full(space.dimension, 1e4)


def run_study(schemes, **keys):
    return td.run_study(TINY_STUDY | {"schemes": schemes} | keys)


def get_legend_lines(figure):
    """Return the line of each legend entry, by its text."""
    (legend,) = figure.legends
    return {handle.get_label(): handle for handle in legend.legend_handles}


def get_colors(figure, labels):
    return {label: to_rgb(get_legend_lines(figure)[label].get_color()) for label in labels}


def find_line(axes, label):
    (line,) = (line for line in axes.lines if line.get_label() == label)
    return line


@pytest.fixture(scope="module")
def learner_study():
    schemes = {
        "shrunk": {"method": "passive", "learner": fit_shrunk},
        "halved": {"method": "passive", "learner": {"name": fit_shrunk, "factor": 0.5}},
        "bad": {"method": "passive", "learner": fit_badly},
    }
    figures = {"all": {"labels": {"bad": "Baseline"}}, "sweep": {"ylabel": "Cost in $"}}
    vary = {"noise.variance": [0, 1e-4, 1e-2, 1], "target": ["sawtooth", "random"]}
    return run_study(
        schemes, orders=[1, 2], size={"per_dimension": 8}, seeds=7, vary=vary, figures=figures
    )


def test_scheme_keeps_its_color_across_figures_and_changes_to_the_study():
    schemes = {"grid": sample_grid, "arc": sample_arc, "passive": None, "two_stage": None}
    result = run_study(schemes)
    colors = get_colors(result.plot_figure("variance"), schemes)
    assert colors == get_colors(result.plot_figure("generalization"), schemes)
    point_colors = [
        axes.collections[0].get_edgecolor()[0, :3] for axes in result.plot_figure("points").axes
    ]
    np.testing.assert_allclose(point_colors, list(colors.values()))

    edited_schemes = (
        {"cohn": None} | dict(reversed(schemes.items())) | {"two_stage": {"candidates": 9}}
    )
    assert colors == get_colors(run_study(edited_schemes).plot_figure("generalization"), schemes)
    remaining = get_colors(result.plot_figure("generalization", exclude="grid"), ["arc"])
    assert remaining["arc"] == colors["arc"]


def test_users_schemes_differ_in_color_and_in_grayscale():
    schemes = {f"method {index}": sample_grid for index in range(7)} | {"passive": None}
    lines = get_legend_lines(run_study(schemes, seeds=1).plot_figure("generalization"))
    *user_lines, passive_line = (lines[label] for label in schemes)
    colors = np.array([to_rgb(line.get_color()) for line in user_lines])
    assert np.ptp(colors, axis=1).min() > 0.3  # None is gray.
    assert min(np.linalg.norm(a - b) for a, b in itertools.combinations(colors, 2)) > 0.25
    assert len({line.get_marker() for line in [*user_lines, passive_line]}) == len(schemes)
    assert min(line.get_linewidth() for line in user_lines) > 1.5 * passive_line.get_linewidth()


def test_built_in_methods_have_distinct_colors():
    colors = np.array([to_rgb(get_method_color(name)) for name in list_method_names()])
    assert min(np.linalg.norm(a - b) for a, b in itertools.combinations(colors, 2)) > 0.15


def test_only_the_leaders_and_users_schemes_are_highlighted_among_many():
    poor_schemes = {f"poor {index}": {"method": "cohn", "ridge": 1e3 + index} for index in range(6)}
    leaders = {"equispaced": None, "replicated": None, "van_der_corput": None, "leja": None}
    result = run_study(
        poor_schemes | leaders | {"arc": lambda space, size: np.linspace(0, 2, size)}
    )
    expected = {*leaders, "arc", "other schemes", "lower bound"}
    assert set(get_legend_lines(result.plot_figure("generalization"))) == expected
    requested = get_legend_lines(result.plot_figure("generalization", highlight=["poor 1"]))
    assert set(requested) == {"poor 1", "other schemes", "lower bound"}
    assert set(poor_schemes) < set(
        get_legend_lines(result.plot_figure("generalization", highlight="all"))
    )


def test_variance_below_the_parameter_count_does_not_select_the_leaders():
    # Below μ, a repeated point has the lowest J, because it determines the least.
    def sample_repeats_first(space, size):
        return np.r_[np.zeros(4), np.linspace(1, 5, 8)][:size]

    schemes = {f"repeats {index}": sample_repeats_first for index in range(8)}
    result = run_study(schemes | {"replicated": None}, checkpoints=[2, 3, 4])
    assert "replicated" in get_legend_lines(result.plot_figure("variance"))


def test_first_schemes_are_the_leaders_if_no_size_is_comparable():
    schemes = {f"scheme {index}": {"method": "cohn", "ridge": 1 + index} for index in range(9)}
    figure = run_study(schemes, size=4).plot_figure("variance")
    assert set(get_legend_lines(figure)) == {*list(schemes)[:4], "other schemes"}


def test_default_limits_leave_out_a_bad_baseline_and_say_so(learner_study):
    axes = learner_study.plot_figure("error").axes[-1]
    low, high = axes.get_ylim()
    for label in ("shrunk", "halved"):
        assert low < find_line(axes, label).get_ydata()[-1] < high
    assert high < 1e3
    assert "Off the axis: Baseline" in axes.texts[0].get_text()


def test_categorical_sweep_is_not_joined_and_zero_fits_a_log_axis(learner_study):
    figure = learner_study.plot_figure("sweep")
    axes_by_label = {axes.get_xlabel(): axes for axes in figure.axes}
    assert find_line(axes_by_label["Target"], "shrunk").get_linestyle() == "None"
    assert "off the axis" in get_legend_lines(figure)

    noise_axes = axes_by_label["Noise variance"]
    x = find_line(noise_axes, "shrunk").get_xdata()
    assert x.tolist() == [0, 1e-4, 1e-2, 1]
    positions = (noise_axes.transScale + noise_axes.transLimits).transform(np.c_[x, np.ones(4)])[
        :, 0
    ]
    gaps = np.diff(positions)
    assert positions[0] > 0 and positions[-1] < 1 and gaps[0] > 0.1
    assert gaps[1] == pytest.approx(gaps[2])


def test_categorical_option_sweep_is_not_joined():
    scheme = {"method": "passive", "vary": {"learner": ["ols", fit_shrunk]}}
    (axes,) = run_study({"mine": scheme}, target="random").plot_figure("sweep").axes
    assert [text.get_text() for text in axes.get_xticklabels()] == ["ols", "fit_shrunk"]
    assert {line.get_linestyle() for line in axes.lines} == {"None"}


@pytest.mark.parametrize(
    ("values", "scale"),
    [([0, 1, 3], "linear"), ([1, 10, 100], "log"), ([-100, 0, 0.1], "symlog"), ([0], "linear")],
)
def test_numeric_sweep_is_placed_at_its_values(values, scale):
    axes = Figure().subplots()
    assert configure_sweep_axis(axes, "noise", values).tolist() == values
    assert axes.get_xscale() == scale


def test_error_of_zero_stays_visible_on_a_log_axis():
    axes = Figure().subplots()
    scale_y_axis(axes, [0, 1e-9, 1])
    assert axes.get_yscale() == "symlog" and axes.get_ylim()[0] < 0


@pytest.mark.parametrize(
    ("x", "expected"), [("order", [1, 2]), ("dimension", [3, 5]), ("m", [24, 40])]
)
def test_convergence_is_plotted_against_the_requested_variable(learner_study, x, expected):
    line = find_line(learner_study.plot_figure("orders", x=x).axes[0], "halved")
    errors = (
        learner_study.curves["error"].sel(scheme="halved").isel(target=0, **{"noise.variance": 0})
    )
    assert line.get_xdata().tolist() == expected
    assert line.get_ydata() == pytest.approx(
        [errors.sel(order=1, m=24).mean().item(), errors.sel(order=2, m=40).mean().item()]
    )


def test_options_set_scales_limits_labels_statistic_and_schemes(learner_study):
    options = {"xscale": "log", "yscale": "linear", "ylim": [0.001, 50], "xlim": [None, 80]}
    figure = learner_study.plot_figure(
        "error",
        statistic="median",
        exclude=["halved"],
        ylabel="Test error",
        title="Mine",
        colors={"shrunk": "teal"},
        **options,
    )
    axes = figure.axes[-1]
    assert (axes.get_xscale(), axes.get_yscale()) == ("log", "linear")
    assert (axes.get_ylim(), axes.get_xlim()[1]) == ((0.001, 50), 80)
    assert (axes.get_ylabel(), figure.get_suptitle()) == ("Test error", "Mine")
    assert set(get_legend_lines(figure)) == {"shrunk", "Baseline"}
    errors = learner_study.curves["error"].sel(scheme="shrunk", order=2, m=40)[-1, -1]
    line = find_line(axes, "shrunk")
    assert line.get_ydata()[-1] == pytest.approx(errors.median()) and line.get_color() == "teal"
    assert learner_study.plot_figure("sweep").axes[0].get_ylabel() == r"Cost in \$"


def test_wider_limits_show_the_true_values_of_a_curve_that_was_off_the_axis(learner_study):
    axes = learner_study.plot_figure("error", ylim=[None, 1e10]).axes[-1]
    assert find_line(axes, "Baseline").get_ydata()[-1] == pytest.approx(5e8, rel=1e-3)
    assert not axes.texts


def test_every_figure_accepts_every_general_option(learner_study):
    options = {
        "xscale": "log",
        "yscale": "log",
        "ylim": [0.01, 3],
        "exclude": "bad",
        "highlight": "shrunk",
    }
    for name in learner_study.figure_names:
        for axes in learner_study.plot_figure(name, **options).axes:
            assert axes.get_yscale() == "log" and axes.get_ylim() == (0.01, 3)


@pytest.mark.parametrize(
    ("figures", "message"),
    [
        ({"varianse": {}}, "did you mean 'variance'"),
        ({"sweep": {}}, "unknown figure of this study 'sweep'"),
        ({"variance": {"ylims": [0, 1]}}, "did you mean 'ylim'"),
        ({"variance": {"ylim": [2, 1]}}, "must be below the upper one"),
        ({"variance": {"ylim": [1]}}, "must be a pair"),
        ({"variance": {"ylim": [0, 1]}, "all": {"yscale": "log"}}, "ylim must be positive"),
        ({"variance": {"xscale": "logarithmic"}}, "xscale must be 'linear' or 'log'"),
        ({"all": {"exclude": ["gredy"]}}, "did you mean 'greedy'"),
        ({"variance": {"exclude": ["even", "greedy"]}}, "leaves no scheme"),
        ({"variance": {"x": "m"}}, "only to the figure orders"),
        ({"points": {"statistic": "mean"}}, "no choice of statistic"),
        ({"all": {"colors": {"even": "bleu"}}}, "'bleu' is not a color"),
    ],
)
def test_invalid_figure_options_are_refused(figures, message):
    with pytest.raises(td.InputError, match=rf"studies\.study\.figures.*{message}"):
        td.run_study(TINY_STUDY | {"figures": figures})


def test_changed_options_rerun_only_their_figure(finished_project):
    original_files = finished_project.read_result_files()
    finished_project.write_config(figures={"generalization": {"xscale": "log"}})
    finished_project.run_workflow()
    files = finished_project.read_result_files()
    changed_paths = [path for path in files if files[path] != original_files.get(path)]
    assert "results/tiny/figures/generalization.png" in changed_paths
    assert all("generalization" in path for path in changed_paths)


@pytest.mark.parametrize("statistic", ["mean", "median"])
def test_lower_bound_lies_below_the_plotted_statistic_of_a_random_target(statistic):
    def target(x, rng):
        return x + np.exp(2 * rng.normal()) * x**6

    result = run_study(
        {"leja": None},
        space="legendre",
        noise=0,
        target=target,
        seeds=8,
        size=15,
        integration_points=2**14,
    )
    (axes,) = result.plot_figure("error", statistic=statistic).axes
    (bound,) = (line.get_ydata()[-1] for line in axes.lines if line.get_gid() == "bound")
    assert bound <= find_line(axes, "leja").get_ydata()[-1] < 3 * bound


def test_published_methods_keep_their_dashes_and_markers_beside_users_schemes():
    def describe_lines(**user_schemes):
        schemes = {"passive": None, "two_stage": None}
        figure = run_study(schemes | user_schemes).plot_figure("generalization")
        lines = [get_legend_lines(figure)[label] for label in schemes]
        return [(line.get_linestyle(), line.get_marker()) for line in lines]

    assert describe_lines() == describe_lines(mine=sample_arc)


def test_no_panel_has_a_legend_of_its_own_and_intervals_can_be_hidden(learner_study):
    for name in learner_study.figure_names:
        assert not any(axes.get_legend() for axes in learner_study.plot_figure(name).axes)
    assert learner_study.plot_figure("error").axes[-1].collections
    assert not learner_study.plot_figure("error", intervals=False).axes[-1].collections


def test_unbounded_interval_is_not_shaded():
    result = run_study({"passive": None}, seeds=1, figures={"error": {}})
    (axes,) = result.plot_figure("error").axes
    assert not axes.collections and "interval" not in axes.get_ylabel()


def test_label_in_another_script_uses_an_installed_font():
    """CI installs a font for Chinese."""
    result = run_study({"標本": "passive"})
    with warnings.catch_warnings(record=True, action="always") as caught:
        figure = result.plot_figure("generalization")
    if any(warning.category is MissingFontWarning for warning in caught):
        pytest.skip("no font for Chinese is installed")
    with warnings.catch_warnings(action="error"):  # Matplotlib warns of each missing glyph.
        figure.draw_without_rendering()


def test_label_without_a_font_is_reported(monkeypatch):
    monkeypatch.setattr("matplotlib.font_manager.findSystemFonts", list)
    with pytest.warns(MissingFontWarning, match="no installed font has the characters '本標'"):
        run_study({"標本 выборка": "passive"}).plot_figure("generalization")


def test_overlapping_off_axis_and_infinite_curves_are_annotated():
    levels = {"a": 1, "b": 1.001, "c": 2, "d": 50, "e": np.inf}
    table = pd.DataFrame(
        [{"scheme": label, "m": m, "y": y} for label, y in levels.items() for m in range(20)]
    )
    axes = Figure().subplots()
    axes.set_ylim(0, 3)
    draw_curves(axes, table, "m", "y", FigureStyle(build_default_styles(levels)))
    assert [text.get_text() for text in axes.texts] == [
        "Overlapping: a; b\nOff the axis: d\nUnresolved: e"
    ]
    assert len({line.get_markevery() for line in axes.lines[:4]}) == 4
