# A study's summary, pivot table, comparisons and growth laws, and the verdicts on the papers' claims.
use rule trial as tables with:
    input:
        curves=rules.curves.output.curves,
        settings=build_settings_input("tables"),
    output:
        **build_table_outputs(
            "tables",
            "results/{study}",
            "summary",
            "pivot",
            "comparison",
            "growth",
            "laws",
            "claims",
        ),
        claims_text="results/{study}/claims.md",
    log:
        **build_log_paths("results/{study}", "tables"),
    localrule: JOB_GRAPH.can_aggregate_locally
    resources:
        **build_resources("tables"),


# The schemes of several studies, ranked.
use rule trial as leaderboard with:
    input:
        curves=build_member_inputs("curves.nc"),
        costs=build_member_inputs("cost.csv"),
        settings=build_settings_input("leaderboard"),
    output:
        **build_table_outputs("leaderboard", "results/{board}", "leaderboard"),
        text="results/{board}/leaderboard.md",
    log:
        **build_log_paths("results/{board}", "leaderboard"),
    localrule: JOB_GRAPH.can_aggregate_locally
    resources:
        **build_resources("leaderboard"),


# The first paper's Table 1, measured.
use rule trial as complexity with:
    input:
        settings=build_settings_input("complexity"),
    output:
        **build_table_outputs("complexity", "results/{theory}", "complexity", "claims"),
        claims_text="results/{theory}/claims.md",
    log:
        **build_log_paths("results/{theory}", "complexity"),
    localrule: JOB_GRAPH.can_aggregate_locally
    resources:
        **build_resources("complexity"),
