"""The process of a job, which is run with the arguments `SETTINGS LOG BENCHMARK OUTPUT...`.

With the arguments `--serve DESCRIPTOR` it is instead the fork server, listening on that socket.
"""

import gc
import os
import resource
import socket
import sys
import time
import traceback
from contextlib import suppress
from datetime import timedelta
from functools import partial
from importlib import import_module
from pathlib import Path

from trigdesign._utils.atomic_files import write_text
from trigdesign.study.execution.fork_server import report_exit_status, serve_jobs
from trigdesign.study.jobs.context import JobContext, import_stage
from trigdesign.study.jobs.specification import get_template_key, read_request
from trigdesign.study.jobs.workers import attach_worker
from trigdesign.study.plugins.loader import format_error
from trigdesign.study.provenance.manifests import (
    TRACKED_LIBRARIES,
    ModuleHashRecorder,
    get_library_versions,
)
lazy from trigdesign._utils.netcdf import preload_netcdf
lazy from trigdesign._utils.theme import preload_backends
lazy from trigdesign.integrated_variance.preloading import preload_kernels

_BENCHMARK_COLUMNS = ("s", "h:m:s", "max_rss", "cpu_time")
# The package imports these only on first use, which nearly every job reaches.
_COMMON_LIBRARIES = ("numpy.random", "scipy.linalg", "scipy.special")


def run_job(arguments: list[str], module_recorder: ModuleHashRecorder) -> int:
    """Run the job that `arguments` describe, and return its exit status."""
    settings_file, log_path, benchmark_path, *outputs = map(Path, arguments)
    if settings_file.stat().st_mtime > time.time():  # It was dated after an output from the future.
        os.utime(settings_file)
    request = read_request(settings_file)
    start_time, start_cpu_seconds = time.monotonic(), time.process_time()
    try:
        JobContext(request, module_recorder).execute_stage(outputs)
    except Exception as error:
        _report_failure(error, settings_file, log_path)
        return 1
    cpu_seconds = time.process_time() - start_cpu_seconds
    _write_benchmark(benchmark_path, time.monotonic() - start_time, cpu_seconds)
    return 0


def _report_failure(error: Exception, settings_file: Path, log_path: Path) -> None:
    """Append the traceback to the log, and print the cause and how to debug it."""
    with suppress(OSError), log_path.open("a", encoding="utf-8") as log:
        traceback.print_exception(error, file=log)
    lines = [f"trigdesign: error: {format_error(error)}", f"The traceback is in {log_path}"]
    seed = getattr(error, "seed", None)
    if seed is not None:
        call = f"td.rerun_trial({str(settings_file)!r}, seed={seed})"
        lines += ["To debug it, run this in Python:", f"    import trigdesign as td; {call}"]
    print(*lines, sep="\n", file=sys.stderr)


def _write_benchmark(path: Path, wall_seconds: float, cpu_seconds: float) -> None:
    """Write the job's time and memory, in the columns and units of Snakemake's benchmarks."""
    max_rss = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    mebibytes = max_rss / (2**20 if sys.platform == "darwin" else 2**10)
    duration = timedelta(seconds=int(wall_seconds))
    values = f"{wall_seconds:.4f}", str(duration), f"{mebibytes:.2f}", f"{cpu_seconds:.2f}"
    write_text(path, "".join("\t".join(row) + "\n" for row in (_BENCHMARK_COLUMNS, values)))


def _read_template_key(settings_file: str) -> tuple[str, str | None]:
    return get_template_key(read_request(Path(settings_file)))


def _prepare_template(module_recorder: ModuleHashRecorder, settings_file: str) -> None:
    """Load what every job of this kind would load, and hash the modules once for all of them."""
    stage, geometry = _read_template_key(settings_file)
    import_stage(stage)
    if stage.startswith("figures."):
        preload_backends()
    if geometry:
        preload_kernels(is_periodic=geometry == "circle")
    module_recorder.hash_loaded_modules()


def _serve_jobs(descriptor: int, module_recorder: ModuleHashRecorder) -> None:
    gc.disable()  # The libraries' objects live for ever, so a collection would only take time.
    preload_netcdf()
    for name in _COMMON_LIBRARIES:
        import_module(name)
    get_library_versions(TRACKED_LIBRARIES)
    job = serve_jobs(
        socket.socket(fileno=descriptor),
        _read_template_key,
        partial(_prepare_template, module_recorder),
    )
    status = 1
    try:
        status = run_job(job.arguments, module_recorder)
    finally:
        sys.stdout.flush()
        report_exit_status(job, status)
    if not read_request(Path(job.arguments[0]))["code_directories"]:
        os._exit(status)  # Without users' code, nothing needs the interpreter's slow shutdown.
    sys.exit(status)


def main() -> None:
    """Run one job, or serve the jobs of a run."""
    module_recorder = ModuleHashRecorder()
    if sys.argv[1] == "--serve":
        _serve_jobs(int(sys.argv[2]), module_recorder)
    sys.exit(run_job(sys.argv[1:], module_recorder))


if __name__ == "__main__":
    main()
elif __name__ == "__mp_main__":  # multiprocessing imports the main module in each new worker.
    attach_worker()
