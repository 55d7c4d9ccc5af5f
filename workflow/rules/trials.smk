# Every other rule inherits its command and environment from `trial`.


rule trial:
    """One scheme at one order, for a block of seeds."""
    input:
        settings=build_settings_input("trial"),
    output:
        trials="results/{study}/trials/{trial}/{seeds}.nc",
    log:
        **build_log_paths("results/{study}", "{trial}/{seeds}"),
    priority: 1
    conda:
        CONDA_ENVIRONMENT_FILE
    resources:
        **build_resources("trial"),
    params:
        run=RUN_JOB_COMMAND,
    shell:
        "{params.run:q} {input.settings:q} {log:q} {output:q} 2>&1 | tee -a {log.messages:q}"


# All the trials of a study, in one file.
use rule trial as curves with:
    input:
        trials=lambda wildcards: JOB_GRAPH.list_trial_files(wildcards.study),
        settings=build_settings_input("curves"),
    output:
        **build_table_outputs(
            "curves", "results/{study}", "cost", curves="results/{study}/curves.nc"
        ),
    log:
        **build_log_paths("results/{study}", "curves"),
    localrule: JOB_GRAPH.can_aggregate_locally
    resources:
        **build_resources("curves"),
