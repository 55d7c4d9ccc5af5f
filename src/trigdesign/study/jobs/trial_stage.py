"""The trial stage: one scheme in one scenario, for a block of seeds."""

from pathlib import Path
from typing import Any

from trigdesign._utils.netcdf import write_dataset
from trigdesign.study.jobs import seed_blocks
from trigdesign.study.jobs.context import JobContext
from trigdesign.study.jobs.progress import ProgressReporter
from trigdesign.study.jobs.seed_runner import TrialFailure, require_stateless_user_code, run_seeds
from trigdesign.study.plugins.loader import format_error
from trigdesign.study.simulation.trial_runner import TrialRunner

# File systems allow 255 bytes, of which the temporary name of an atomic write needs some.
_MAX_PARTIAL_NAME_LENGTH = 240
_MAX_REPORTED_FAILURE_COUNT = 3


def run_stage(output: Path, settings: dict[str, Any], job: JobContext) -> None:
    """Run the seeds in the name of `output`, and write their results to it.

    A seed that fails does not stop the others. Under `on_error: record` its error is stored as its
    result. Otherwise the others' results are written to a file that is named after them, unless
    that name is too long, and then `TrialFailure` is raised.
    """
    trial = TrialRunner(settings, job.user_code)
    seeds = seed_blocks.parse_block_name(output.stem)
    results, errors = run_seeds(trial, seeds, ProgressReporter(output).report_fraction)
    recorded_errors = {
        seed: errors.pop(seed) for seed in list(errors) if trial.should_record_error(errors[seed])
    }
    if repeated_count := trial.design_runner.repeated_row_count:
        method = settings["method"]
        print(f"{method} spent {repeated_count} samples on rows that it had taken before")
    stored_seeds = [seed for seed in seeds if seed not in errors]
    block_name = seed_blocks.format_block_name(stored_seeds) if errors else output.stem
    if stored_seeds and len(block_name) < _MAX_PARTIAL_NAME_LENGTH:
        dataset = trial.build_dataset(results, recorded_errors)
        is_seeded = output.stem != seed_blocks.UNSEEDED_BLOCK_NAME
        if results and job.user_code.loaded_modules and is_seeded:
            require_stateless_user_code(trial, job.user_code, seeds, results)
        # The manifest comes first, so that a kill never invalidates a complete trial file.
        job.write_manifest(output.with_stem(block_name))
        write_dataset(output.with_stem(block_name), dataset)
    if errors:
        reported = list(errors.items())[:_MAX_REPORTED_FAILURE_COUNT]
        causes = "; ".join(f"seed {seed}: {format_error(error)}" for seed, error in reported)
        first_seed, first_error = reported[0]
        message = f"{len(errors)} trial(s) of {output} failed; {causes}"
        raise TrialFailure(message, first_seed) from first_error
