"""Compare the workflow with that of another checkout: `python -m benchmarks.workflow DIRECTORY`.

Each runs in its own `.venv`, one after the other, with its bytecode and kernels compiled. Further
arguments select groups of `BENCHMARK_GROUPS`.
"""

import compileall
import json
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import trigdesign as td
from benchmarks.measure import (
    measure_min_seconds,
    measure_process,
    print_table_header,
    print_table_row,
)

ROOT = Path(__file__).parents[1]
_EDIT_COUNT = 3
_METHOD_SOURCE = """
def sample(space, size, rng, region):
    return region.random(rng, size) * {scale}
"""
_EDITED_STUDY = {"orders": [5], "size": 33, "seeds": 10}
# The kernels of both versions that the default study uses.
_WARM_UP_SOURCE = """
import trigdesign as td
space = td.Trigonometric(150)
for seed in range(20):
    td.learning_curve(space, td.sample("two_stage", space, 3 * space.dimension, seed))
"""
_SMALL_CALL_SOURCE = "import trigdesign as td; td.learning_curve(td.Trigonometric(3), range(21))"


def build_python_command(checkout, *arguments, **environment):
    """Return the command that runs the Python of `checkout` with the variables `environment`."""
    assignments = [f"{name}={value}" for name, value in environment.items()]
    return ["env", *assignments, checkout / ".venv/bin/python", *arguments]


def run_workflow(checkout, directory, *targets):
    """Run the workflow of `checkout` in `directory` on two cores, and return its usage."""
    directory.mkdir(exist_ok=True)
    arguments = ["-m", "snakemake", "--snakefile", checkout / "Snakefile", "--cores", "2"]
    return measure_process(build_python_command(checkout, *arguments, *targets), directory)


def write_study(directory, study):
    """Write a config with the one study `s`."""
    directory.mkdir(exist_ok=True)
    (directory / "config.yaml").write_text(json.dumps({"studies": {"s": study}}))


def print_ratio(job, seconds, other_seconds):
    """Print a row with both times, and how many times as fast this checkout is."""
    print_table_row(job, f"{seconds:.3g} s", f"{other_seconds:.3g} s", other_seconds / seconds)


def measure_default_study(checkouts):
    """Compare the CPU time of the default study."""
    usages = [run_workflow(checkout, Path(name)) for name, checkout in checkouts.items()]
    print_ratio("The default study, CPU time", *(usage.cpu_seconds for usage in usages))
    print_ratio("Its wall time", *(usage.wall_seconds for usage in usages))


def measure_many_jobs(checkouts):
    """Compare the CPU time of a study whose trial jobs take milliseconds each."""
    study = {"orders": [10], "size": 42, "seeds": 50, "seeds_per_job": 1}
    cpu_seconds = []
    for name, checkout in checkouts.items():
        write_study(Path(name), study | {"schemes": {"two_stage": None, "passive": None}})
        cpu_seconds.append(run_workflow(checkout, Path(name)).cpu_seconds)
    print_ratio("100 trial jobs of one seed each, CPU time", *cpu_seconds)


def measure_edit_loop(checkouts):
    """Compare the wall time from an edit of a user's method to one figure."""
    wall_seconds = {name: [] for name in checkouts}
    for edit_index in range(1 + _EDIT_COUNT):
        for name, checkout in checkouts.items():
            schemes = {"mine": "mine:sample", "two_stage": None}
            write_study(Path(name), _EDITED_STUDY | {"schemes": schemes})
            Path(name, "mine.py").write_text(_METHOD_SOURCE.format(scale=1 - edit_index / 100))
            usage = run_workflow(checkout, Path(name), "results/s/figures/variance.png")
            wall_seconds[name].append(usage.wall_seconds)
    seconds, other_seconds = (min(times[1:]) for times in wall_seconds.values())
    print_ratio("From an edit to a method to one figure, wall time", seconds, other_seconds)

    def plot_in_process():
        namespace = {}
        exec(_METHOD_SOURCE.format(scale=1), namespace)
        schemes = {"mine": namespace["sample"], "two_stage": None}
        figure = td.run_study(_EDITED_STUDY | {"schemes": schemes}).plot_figure("variance")
        figure.savefig("variance.png")

    plot_in_process()
    in_process_seconds, _ = measure_min_seconds(plot_in_process, budget_seconds=5)
    print_ratio("The same by `run_study` and `plot_figure`", in_process_seconds, other_seconds)


def measure_first_run(checkouts):
    """Compare the wall time of first calls, with empty caches of compiled code."""
    sources = {
        "A first `learning_curve` at order 3": _SMALL_CALL_SOURCE,
        "Compiling for the default study": _WARM_UP_SOURCE,
    }
    for job, source in sources.items():
        wall_seconds = []
        for checkout in checkouts.values():
            cache = Path("cache").absolute()
            # The second variable is for a checkout that predates numba's own cache.
            caches = {"NUMBA_CACHE_DIR": cache, "TRIGDESIGN_CACHE": cache}
            command = build_python_command(checkout, "-c", source, **caches)
            wall_seconds.append(measure_process(command).wall_seconds)
            shutil.rmtree(cache, ignore_errors=True)
        print_ratio(job, *wall_seconds)


BENCHMARK_GROUPS = {
    "default_study": measure_default_study,
    "many_jobs": measure_many_jobs,
    "edit": measure_edit_loop,
    "first_run": measure_first_run,
}


def main():
    """Print the rows of the selected groups."""
    checkouts = {"ours": ROOT, "other": Path(sys.argv[1]).resolve()}
    for checkout in checkouts.values():
        compileall.compile_dir(checkout / "src", quiet=1)
        measure_process(build_python_command(checkout, "-c", _WARM_UP_SOURCE))
    print_table_header("Job", "This checkout", "The other", "Times as fast")
    for name in sys.argv[2:] or BENCHMARK_GROUPS:
        with tempfile.TemporaryDirectory() as directory, chdir(directory):
            BENCHMARK_GROUPS[name](checkouts)


if __name__ == "__main__":
    main()
