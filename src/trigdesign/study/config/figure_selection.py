"""The figures that apply to a study, and the options of each."""

from trigdesign._utils.errors import build_unknown_name_error
from trigdesign.study.config import sweeps
from trigdesign.study.config.figure_options import ALL_FIGURES, FigureOptions
from trigdesign.study.config.resolution import ResolvedStudy
from trigdesign.study.plugins.loader import annotate_config_errors

#: The figures that every study has.
STANDARD_FIGURES = ("variance", "generalization", "points")
#: The figures that only some studies have.
OPTIONAL_FIGURES = ("orders", "bias", "published", "error", "metrics", "sweep", "growth")
# The growth figure needs parameter counts that span this factor.
_MIN_GROWTH_RATIO = 30


def select_figures(
    study_name: str, study: ResolvedStudy, entries: dict[str, FigureOptions]
) -> dict[str, FigureOptions]:
    """Return the options of each of the study's figures, given the `entries` of its `figures`.

    An entry for "error" adds that figure to any study. Raises InputError for an entry of another
    figure that the study lacks, or for an invalid option.
    """
    names = list(dict.fromkeys([*_list_figure_names(study), *entries.keys() & {"error"}]))
    family_by_label = {label: item.base_label for label, item in study.scheme_variants.items()}
    shared_options = entries.get(ALL_FIGURES, FigureOptions())
    options = dict.fromkeys(names, shared_options)
    for name, entry in entries.items():
        with annotate_config_errors(f"studies.{study_name}.figures.{name}"):
            if name not in {*names, ALL_FIGURES}:
                raise build_unknown_name_error("figure of this study", name, [*names, ALL_FIGURES])
            entry.check_applicability(name, family_by_label)
            if name != ALL_FIGURES:
                options[name] = shared_options.merge_overrides(entry)
    return options


def _list_figure_names(study: ResolvedStudy) -> list[str]:
    """Return the standard figures, and the optional ones that apply to the study."""
    scenarios = [scenario for scenario, _ in study.scenarios]
    variants = study.scheme_variants.values()
    parameter_counts = {shape.parameter_count for _, shape in study.scenarios}
    is_applicable = {
        "orders": len(scenarios) > sweeps.count_combinations(study.sweep_grid),
        "bias": scenarios[0].target,
        "published": scenarios[0].truncate,
        "error": (
            scenarios[0].pool
            or any(not scenario.noise["variance"] for scenario in scenarios)
            or any(variant.scheme.needs_empirical_error for variant in variants)
        ),
        "metrics": scenarios[0].metrics,
        "sweep": study.sweep_grid or any(variant.sweep_values for variant in variants),
        "growth": (
            len(parameter_counts) > 2
            and max(parameter_counts) >= _MIN_GROWTH_RATIO * min(parameter_counts)
        ),
    }
    return [*STANDARD_FIGURES, *(name for name in OPTIONAL_FIGURES if is_applicable[name])]
