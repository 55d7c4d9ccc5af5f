from snakemake.utils import min_version

min_version("9.27")


include: "workflow/rules/source.smk"
include: "workflow/rules/common.smk"


report: "workflow/report/workflow.rst"


wildcard_constraints:
    study=build_name_pattern(JOB_GRAPH.config.studies),
    board=build_name_pattern(JOB_GRAPH.config.leaderboards),
    theory=build_name_pattern(THEORY_DIRECTORIES),
    theory_figure=build_name_pattern(THEORY_FIGURES),
    trial="[^/]+",
    seeds=seed_blocks.BLOCK_NAME_PATTERN,


include: "workflow/rules/trials.smk"
include: "workflow/rules/tables.smk"
include: "workflow/rules/figures.smk"
include: "workflow/rules/collect.smk"


rule all:
    default_target: True
    input:
        rules.all_curves.input,
        rules.all_tables.input,
        rules.all_figures.input,
