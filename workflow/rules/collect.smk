# A target for each stage, such as `snakemake --cores 16 all_tables`.
STUDIES = list(JOB_GRAPH.config.studies)
LEADERBOARDS = list(JOB_GRAPH.config.leaderboards)


rule all_trials:
    input:
        [JOB_GRAPH.list_trial_files(study) for study in STUDIES],


rule all_curves:
    input:
        expand_rule_outputs(rules.curves, study=STUDIES),


rule all_tables:
    input:
        expand_rule_outputs(rules.tables, study=STUDIES),
        expand_rule_outputs(rules.leaderboard, board=LEADERBOARDS),
        expand_rule_outputs(rules.complexity, theory=THEORY_DIRECTORIES),


rule all_figures:
    input:
        [
            expand_rule_outputs(rules.figure, study=study, figure=name)
            for study, name in JOB_GRAPH.study_figures
        ],
        expand_rule_outputs(rules.leaderboard_figure, board=LEADERBOARDS),
        expand_rule_outputs(
            rules.theory_figures, theory=THEORY_DIRECTORIES, theory_figure=THEORY_FIGURES
        ),
