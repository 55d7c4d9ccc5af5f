"""The settings of a study's stages, as the JSON values that a job receives."""

import re
from dataclasses import replace
from typing import Any

from trigdesign.study.config.resolution import ResolvedStudy
from trigdesign.study.provenance.hashing import hash_json
from trigdesign.study.simulation.scenario import Scenario, Scheme

_MAX_READABLE_NAME_LENGTH = 60


def build_trial_settings(scenario: Scenario, scheme: Scheme) -> dict[str, Any]:
    """Return the settings from which a `TrialRunner` is built."""
    if scheme.nested and not scenario.needs_scoring:  # J is stored at every size regardless.
        scenario = replace(scenario, checkpoints=[])
    return vars(scenario) | vars(scheme)


def build_trial_directory_name(scenario: Scenario, scheme: Scheme) -> str:
    """Return the method and the order, followed by a hash of all the trial's settings."""
    readable_name = re.sub(r"[^A-Za-z0-9_]+", "-", f"{scheme.method} {scenario.order}").strip("-")
    settings_hash = hash_json(build_trial_settings(scenario, scheme))
    return f"{readable_name[:_MAX_READABLE_NAME_LENGTH]}-{settings_hash}"


def build_aggregation_settings(study: ResolvedStudy) -> dict[str, Any]:
    """Return the settings of the stage that merges the trials, except for the seeds."""
    scenarios = [scenario for scenario, _ in study.scenarios]
    schemes = [
        {
            "label": label,
            "trials": [
                build_trial_directory_name(scenario, variant.scheme) for scenario in scenarios
            ],
            "seeded": study.is_seed_dependent(variant.scheme),
            "family": variant.base_label,
            "swept": variant.sweep_values,
            **vars(variant.scheme),
        }
        for label, variant in study.scheme_variants.items()
    ]
    return {
        "scenarios": list(map(vars, scenarios)),
        "schemes": schemes,
        # These are pairs, since a hash ignores the order of a dictionary's keys.
        "vary": list(study.sweep_grid.items()),
        "baseline": study.baseline,
    }
