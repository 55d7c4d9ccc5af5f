"""Expansion of a study's `schemes` into one variant for each combination of swept options.

Each variant is validated against every scenario of the study.
"""

import difflib
import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from trigdesign._utils.errors import InputError, build_unknown_name_error, require_memory
from trigdesign._utils.validation import translate_validation_errors
from trigdesign.integrated_variance.recurrence.allocation import check_work_limit
from trigdesign.schemes._method import SamplingMethod
from trigdesign.study.config import sweeps
from trigdesign.study.config.schema import SchemeSection, SchemeSettings, StudySection
from trigdesign.study.plugins.loader import UserCodeLoader, annotate_config_errors
from trigdesign.study.resources.memory import count_min_floats
from trigdesign.study.resources.shape import ScenarioShape
from trigdesign.study.simulation.learners import create_learner, get_learner_class
from trigdesign.study.simulation.scenario import Scheme, SimulationProblem

# The difflib similarity from which a method's option is reported as a misspelled reserved key.
_MIN_MISSPELLING_SIMILARITY = 0.75


@dataclass(frozen=True)
class SchemeVariant:
    """A scheme at one combination of its swept options.

    Attributes
    ----------
    scheme
        The method, options and learner, with the sweep values applied.
    base_label
        The label in the config, which all variants of the scheme have in common.
    sweep_values
        The value of each option that the scheme's `vary` lists.
    """

    scheme: Scheme
    base_label: str
    sweep_values: dict[str, Any]


def parse_scheme_sweep(section: SchemeSection) -> sweeps.SweepGrid:
    """Return the values of each option that the scheme's `vary` lists."""
    vary = (section.model_extra or {}).get("vary")
    return {} if vary is None else sweeps.parse_sweep_grid(vary)


def expand_schemes(
    config_path: str,
    study: StudySection,
    problems: list[SimulationProblem],
    user_code: UserCodeLoader,
) -> dict[str, SchemeVariant]:
    """Return the variants of the schemes of `study` by label, such as `cohn, ridge = 1`.

    Each variant must be valid for all `problems`. `config_path` is the path of `schemes`, with
    which error messages start.
    """
    variants = {}
    for base_label, section in study.schemes.items():
        grid = parse_scheme_sweep(section)
        entries = {"method": section.method or base_label} | (section.model_extra or {})
        entries.pop("vary", None)
        for sweep_values in sweeps.iter_combinations(grid):
            label = base_label + sweeps.format_label_suffix(sweep_values)
            with annotate_config_errors(f"{config_path}.{label}"):
                if label in variants:
                    raise InputError("two schemes have this label")
                swept_entries = sweeps.apply_overrides(entries, sweep_values)
                scheme = _build_scheme(swept_entries, problems, user_code)
            scheme = replace(scheme, records_failures=study.on_error == "record")
            variants[label] = SchemeVariant(scheme, base_label, sweep_values)
    return variants


def _build_scheme(
    entries: dict[str, Any], problems: list[SimulationProblem], user_code: UserCodeLoader
) -> Scheme:
    """Split the config `entries` into method, settings and options, and validate the scheme."""
    name = str(entries["method"])
    is_user_defined = ":" in name
    reserved_keys = {*SchemeSettings.model_fields, "vary"}
    if is_user_defined:
        _reject_shadowed_parameters(user_code.load_function(name), reserved_keys)
    else:
        reserved_keys.remove("sizes")  # It applies only to a user's method.
    setting_keys = (reserved_keys - {"vary"}) & entries.keys()
    with translate_validation_errors(""):
        settings = SchemeSettings.model_validate({key: entries[key] for key in setting_keys})
    options = {
        key: value for key, value in entries.items() if key != "method" and key not in reserved_keys
    }
    try:
        method = SamplingMethod(user_code.load_function(name) if is_user_defined else name, options)
    except InputError:
        _reject_misplaced_settings(options, reserved_keys, settings)
        raise

    if is_user_defined:
        is_nested, is_random = settings.nested, settings.random
    else:
        is_nested, is_random = method.is_nested, method.is_random
        _reject_flag_override(name, "nested", settings.nested, is_nested)
        _reject_flag_override(name, "random", settings.random, is_random)
    learner = settings.learner.model_dump()
    with annotate_config_errors("learner"):
        create_learner(user_code, **learner)
    if learner["name"] == "weighted" and method.is_weighted is False:
        raise InputError(f"the learner is weighted, but {name} returns no weights")

    scheme = Scheme(
        method=name,
        options=method.options,
        learner=learner,
        nested=is_nested,
        random=is_random,
        observes=method.uses_observations,
        sizes=settings.sizes,
    )
    for problem in problems:
        _validate_scheme(scheme, method, problem)
    return scheme


def _reject_shadowed_parameters(function: Callable[..., Any], reserved_keys: set[str]) -> None:
    """Reject a user's method with a parameter that its scheme's config could not set."""
    for name in sorted(reserved_keys & inspect.signature(function).parameters.keys()):
        raise InputError(
            f"the method has a parameter {name!r}, which is a key of every scheme; rename it"
        )


def _reject_misplaced_settings(
    options: dict[str, Any], reserved_keys: set[str], settings: SchemeSettings
) -> None:
    """Raise a specific error if an option is a misspelled reserved key or a ridge penalty."""
    for key in sorted(options):
        if difflib.get_close_matches(key, reserved_keys, cutoff=_MIN_MISSPELLING_SIMILARITY):
            raise build_unknown_name_error("key", key, sorted(reserved_keys)) from None
        if key == "penalty" and settings.learner.name == "ridge":
            raise InputError(f"write learner: {{name: ridge, penalty: {options[key]}}}") from None


def _reject_flag_override(
    method_name: str, key: str, configured: bool | None, actual: bool | None
) -> None:
    """Reject a value of `nested` or `random` that contradicts a built-in method."""
    if configured not in {None, actual}:
        raise InputError(
            f"{key} is {sweeps.format_sweep_value(actual)} for {method_name}, and cannot be changed"
        )


def _validate_scheme(scheme: Scheme, method: SamplingMethod, problem: SimulationProblem) -> None:
    """Reject a scheme that does not support `problem`, or exceeds a work or memory limit on it.

    A scheme that observes values, or has a learner other than projection, is also rejected if there
    is neither a target nor a pool.
    """
    scenario = problem.scenario
    method.validate_settings(problem.space, scenario.size, problem.region)
    get_learner_class(scheme.learner["name"]).validate_size(problem.space, scenario.size)
    if method.is_nested is False:
        _limit_one_shot_work(method, problem)
    float_count = count_min_floats(scenario, ScenarioShape.from_problem(problem), scheme)
    require_memory(float_count, f"at order {scenario.order}, this method")
    if scheme.needs_empirical_error and not scenario.has_values:
        if method.uses_observations:
            reason = "this method observes values"
        else:
            reason = "this learner is evaluated by its fit to values"
        raise InputError(f"{reason}, so the study needs a target, such as random, or a pool")


def _limit_one_shot_work(method: SamplingMethod, problem: SimulationProblem) -> None:
    """Reject a method that is not nested if its designs of all sizes have too many samples."""
    space, scenario = problem.space, problem.scenario
    curve = method.compute_curve(space, scenario.size, problem.region, problem.noise)
    if curve is None or scenario.needs_scoring:
        budgets = method.list_budgets(space, scenario.size, scenario.checkpoints)
        check_work_limit(space, sum(budgets))
