"""Running a block of seeds so that no result depends on which other seeds share its job."""

import multiprocessing
import traceback
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from trigdesign._utils.errors import InputError
from trigdesign.study.jobs.workers import attach_worker
from trigdesign.study.plugins.loader import UserCodeLoader
from trigdesign.study.simulation.nesting_detection import NotNestedError
from trigdesign.study.simulation.trial_runner import TrialResult, TrialRunner

# A function that draws from the operating system's entropy may repeat a discrete result by chance.
_REPLAY_COUNT = 3


class TrialFailure(InputError):
    """Some seeds of a job failed. `seed` is the first, and its error is the cause of this one."""

    def __init__(self, message: str, seed: int) -> None:
        super().__init__(message)
        self.seed = seed


def run_seeds(
    trial: TrialRunner,
    seeds: list[int],
    report_fraction: Callable[[float], None] = lambda fraction: None,
    should_raise: bool = False,
) -> tuple[dict[int, TrialResult], dict[int, Exception]]:
    """Return the result of each seed that succeeds, and the error of each that fails.

    `report_fraction` is called with the fraction of the seeds that are done. With `should_raise`,
    the first error that the trial does not record propagates.
    """
    results, errors = {}, {}
    for index, seed in enumerate(seeds):
        try:
            results[seed] = trial.run_seed(seed)
        except NotNestedError:  # The earlier seeds were scored as nested, so all are run again.
            return run_seeds(trial, seeds, report_fraction, should_raise)
        except Exception as error:
            if should_raise and not trial.should_record_error(error):
                raise
            traceback.clear_frames(error.__traceback__)  # Their variables may be large.
            errors[seed] = error
        report_fraction((index + 1) / len(seeds))
    return results, errors


def require_stateless_user_code(
    trial: TrialRunner,
    user_code: UserCodeLoader,
    seeds: list[int],
    results: dict[int, TrialResult],
) -> None:
    """Raise InputError if the user's code carries state from one trial to the next.

    The first seed is run again. If its result changes, the cause is either such state or the
    operating system's entropy, which is allowed. Only state gives the first result again in a new
    process, as it would in every other job.
    """
    seed = min(results, key=seeds.index)
    repeated = TrialResult()
    with suppress(Exception):
        repeated = trial.run_seed(seed)
    changed_names = {name for name in results[seed] if not _is_equal(results[seed], repeated, name)}
    assert trial.first_result is not None
    for _ in range(_REPLAY_COUNT):
        if not changed_names:
            return
        replayed = _replay_in_new_process(trial, user_code, seeds[: seeds.index(seed) + 1])
        changed_names = {
            name for name in changed_names if _is_equal(trial.first_result, replayed, name)
        }
    if changed_names:
        raise InputError(
            f"seed {seed} gave another {min(changed_names)!r} when it was run again: your code "
            "keeps state between calls that cannot be seeded, such as a quasi-random sequence, a "
            "counter or another library's generator, so every job would repeat the same trials. "
            "Create that state inside the function; a method can seed it from `rng`"
        )


def _is_equal(first: TrialResult, second: TrialResult, name: str) -> bool:
    """Return whether both results have the variable `name` with equal values, NaN included."""
    if name not in first or name not in second:
        return False
    return np.array_equal(first[name], second[name], equal_nan=True)


def _replay_in_new_process(
    trial: TrialRunner, user_code: UserCodeLoader, seeds: list[int]
) -> TrialResult:
    """Return the result of `_compute_first_result` in a newly spawned interpreter."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        future = executor.submit(
            _compute_first_result, trial.settings, user_code.directories, seeds
        )
        return future.result()


def _compute_first_result(
    settings: dict[str, Any], code_directories: list[Path], seeds: list[int]
) -> TrialResult:
    """Run `seeds`, and return the result of the first that succeeds, or an empty result."""
    trial = TrialRunner(settings, attach_worker() or UserCodeLoader(code_directories).__enter__())
    run_seeds(trial, seeds)
    return trial.first_result or TrialResult()
