import os
import re
import sys
from functools import cache
from pathlib import Path

from snakemake.settings.types import DeploymentMethod

from trigdesign._utils.errors import InputError
from trigdesign.study.config.figure_selection import OPTIONAL_FIGURES, STANDARD_FIGURES
from trigdesign.study.config.schema import parse_config
from trigdesign.study.config.yaml_loader import find_config_file, read_config
from trigdesign.study.execution import client
from trigdesign.study.execution.launcher import JobServerLauncher
from trigdesign.study.jobs import conda_environment, seed_blocks
from trigdesign.study.jobs.graph import THEORY_FIGURES, JobGraph
from trigdesign.study.jobs.progress import register_outdated_job
from trigdesign.study.jobs.specification import StalenessChecker
from trigdesign.study.resources.memory import get_local_memory_limit


def call_or_exit(function, *arguments):
    """Call a function, and exit without a traceback if it refuses the user's input."""
    try:
        return function(*arguments)
    except InputError as error:
        sys.exit(f"trigdesign: error: {error}")


if workflow.modifier.skip_configfile:  # A `module` statement has passed a config.
    CODE_DIRECTORIES = [
        Path(path).resolve().parent for path in [*workflow.configfiles, workflow.main_snakefile]
    ]
else:
    # Snakemake would merge a --configfile into the default one, and so run its studies as well.
    CONFIG_DIRECTORIES = Path(), Path(workflow.basedir), Path(WORKFLOW_ROOT)
    CONFIG_ARGUMENTS = workflow.overwrite_configfiles or [
        call_or_exit(find_config_file, *CONFIG_DIRECTORIES)
    ]
    CONFIG_FILES = [Path(path).resolve() for path in CONFIG_ARGUMENTS]
    PARSED_CONFIG = call_or_exit(read_config, CONFIG_FILES, workflow.config_settings.config)
    if not workflow.overwrite_configfiles:

        configfile: CONFIG_FILES[0]

    config = PARSED_CONFIG
    CODE_DIRECTORIES = [path.parent for path in CONFIG_FILES]


JOB_GRAPH = call_or_exit(JobGraph, call_or_exit(parse_config, config), CODE_DIRECTORIES)
THEORY_DIRECTORIES = ["theory"] if JOB_GRAPH.config.theory else []
STARTUP_CHECKER = StalenessChecker()
REPORT_CHECKER = StalenessChecker()
SERVER_LAUNCHER = JobServerLauncher()

PYTHON_COMMAND = [sys.executable]
CONDA_ENVIRONMENT_FILE = os.path.join(WORKFLOW_ROOT, "environment.yml")
if DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method:
    CONDA_ENVIRONMENT_FILE = str(conda_environment.write_environment_file())
    CONDA_PATH_ENTRIES = [
        str(conda_environment.create_package_directory()),
        os.getenv("PYTHONPATH"),
    ]
    CONDA_PYTHON_PATH = os.pathsep.join(filter(None, CONDA_PATH_ENTRIES))
    # A bare `python` is the right one only in the environment that Snakemake activates.
    PYTHON_COMMAND = ["env", f"PYTHONPATH={CONDA_PYTHON_PATH}", "python"]
RUN_JOB_COMMAND = [*PYTHON_COMMAND, "-I", "-S", client.__file__]


@cache
def limit_local_memory():
    """Set a global limit, without which Snakemake ignores each job's mem_mb.

    Input functions call this: the executor is known by then, and the scheduler is not yet made.
    """
    if workflow.local_exec and not {"mem", "mem_mb", "mem_mib"} & set(workflow.global_resources):
        workflow.register_resource("mem_mb", get_local_memory_limit())


def prepare_job_server(job):
    """Prepare the fork server for a job, if jobs run on this machine in this process's environment."""
    is_running_jobs = workflow.is_main_process and not (workflow.dryrun or workflow.touch)
    is_local = workflow.local_exec or (JOB_GRAPH.can_aggregate_locally and job.upstream_jobs)
    if is_running_jobs and is_local and not workflow.deployment_settings.deployment_method:
        SERVER_LAUNCHER.prepare_job(job)


def build_name_pattern(names):
    """Return a regular expression that matches exactly these names."""
    return "|".join(map(re.escape, names)) or "(?!)"


def build_settings_input(rule):
    """Return the input function for a job's settings file.

    That file counts as updated exactly when the job's result is outdated.
    """

    def get_settings_path(wildcards):
        limit_local_memory()
        job = call_or_exit(JOB_GRAPH.get_job, rule, *wildcards)
        is_outdated = workflow.is_main_process and STARTUP_CHECKER.update_settings_file(job)
        path = str(job.settings_file)
        # With several targets, Snakemake lists the directory before all of it has been written.
        workflow.iocache.exists_local[path] = True
        if is_outdated:
            register_outdated_job(job.primary_output, job.estimated_seconds)
        if is_outdated or workflow.dag_settings.forceall or workflow.dag_settings.forcerun:
            prepare_job_server(job)
        return path if is_outdated else ancient(path)

    return get_settings_path


def build_resources(rule):
    """Return a job's resources. Each retry doubles its memory and triples its time."""

    def get_megabytes(wildcards, attempt):
        overhead = JOB_GRAPH.snakemake_megabytes if workflow.non_local_exec else 0
        megabytes = JOB_GRAPH.get_job(rule, *wildcards).memory_megabytes + overhead
        return megabytes * 2 ** (attempt - 1)

    def get_minutes(wildcards, attempt):
        return JOB_GRAPH.get_job(rule, *wildcards).runtime_minutes * 3 ** (attempt - 1)

    return {"mem_mb": get_megabytes, "runtime": get_minutes}


def build_log_paths(directory, name):
    """Return a job's log, and the file to which it writes its time and memory."""
    return {
        "messages": f"{directory}/logs/{name}.log",
        "usage": f"{directory}/benchmarks/{name}.tsv",
    }


def mark_for_report(rule, path):
    """Mark an output for the report, which refuses it if it is outdated."""

    def get_category(wildcards):  # Snakemake calls this only when it makes a report.
        if not REPORT_CHECKER.is_up_to_date(JOB_GRAPH.get_job(rule, *wildcards)):
            sys.exit(f"results/{wildcards[0]} is out of date: run the workflow before --report")
        return wildcards[0]

    name, file_type = Path(path).stem, Path(path).suffix[1:]
    caption = f"../report/{name.strip('{}')}.rst"
    return report(path, caption, get_category, labels={"result": name, "kind": file_type})


def build_table_outputs(rule, directory, *names, **outputs):
    """Return `outputs`, followed by the CSV, HTML and LaTeX outputs of each table.

    The order matters, since a stage is given the first output of its rule.
    """
    for name in names:
        outputs[name] = mark_for_report(rule, f"{directory}/{name}.csv")
        outputs[f"{name}_page"] = mark_for_report(rule, f"{directory}/pages/{name}.html")
        outputs[f"{name}_latex"] = f"{directory}/{name}.tex"
    return outputs


def build_figure_outputs(rule, directory, name):
    """Return the three files of a figure."""
    return {
        "png": mark_for_report(rule, f"{directory}/figures/{name}.png"),
        "pdf": f"{directory}/figures/{name}.pdf",
        "column": f"{directory}/figures/column/{name}.pdf",
    }


def expand_rule_outputs(rule, **wildcards):
    """Return all outputs of a rule, for every combination of the wildcards' values."""
    return expand([str(path) for path in rule.output], **wildcards)


def build_member_inputs(file_name):
    """Return an input function for one file of each study of a leaderboard."""
    return lambda wildcards: [
        f"results/{study}/{file_name}" for study in JOB_GRAPH.config.leaderboards[wildcards.board]
    ]
