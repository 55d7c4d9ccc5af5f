# A job draws one figure. These rules have the lower priority: left to the end, they keep every
# core busy.


# A figure that every study has.
use rule trial as figures with:
    input:
        curves=rules.curves.output.curves,
        settings=build_settings_input("figure"),
    output:
        **build_figure_outputs("figure", "results/{study}", "{figure}"),
    log:
        **build_log_paths("results/{study}", "{figure}"),
    wildcard_constraints:
        figure=build_name_pattern(STANDARD_FIGURES),
    priority: 0
    localrule: JOB_GRAPH.can_aggregate_locally
    resources:
        **build_resources("figure"),


# A figure that only some studies have.
use rule trial as figure with:
    input:
        curves=rules.curves.output.curves,
        settings=build_settings_input("figure"),
    output:
        **build_figure_outputs("figure", "results/{study}", "{figure}"),
    log:
        **build_log_paths("results/{study}", "{figure}"),
    wildcard_constraints:
        figure=build_name_pattern(OPTIONAL_FIGURES),
    priority: 0
    localrule: JOB_GRAPH.can_aggregate_locally
    resources:
        **build_resources("figure"),


# Efficiency against budget in several studies.
use rule trial as leaderboard_figure with:
    input:
        curves=build_member_inputs("curves.nc"),
        costs=build_member_inputs("cost.csv"),
        settings=build_settings_input("leaderboard_figure"),
    output:
        **build_figure_outputs("leaderboard_figure", "results/{board}", "leaderboard"),
    log:
        **build_log_paths("results/{board}", "figure"),
    priority: 0
    localrule: JOB_GRAPH.can_aggregate_locally
    resources:
        **build_resources("leaderboard_figure"),


# The first paper's Figure 1 or 2, or its Table 1 as measured.
use rule trial as theory_figures with:
    input:
        times=rules.complexity.output.complexity,
        settings=build_settings_input("theory_figures"),
    output:
        **build_figure_outputs("theory_figures", "results/{theory}", "{theory_figure}"),
    log:
        **build_log_paths("results/{theory}", "figures/{theory_figure}"),
    priority: 0
    localrule: JOB_GRAPH.can_aggregate_locally
    resources:
        **build_resources("theory_figures"),
